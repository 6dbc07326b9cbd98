"""Open the inputs of a command, whatever holds them, without reading their matrices."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from cccdist.arrays import Array
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.contents import Contents, names_only
from cccdist.io.features import only_columns, other_features
from cccdist.io.frames import Frame, FrameInMemory, stored_frame, whole_frame
from cccdist.io.matrices import AsArray, InMemory, Matrix, Place, Stored, matrix_in_memory, stored_matrix
from cccdist.io.paths import PathLike, as_path, is_remote
from cccdist.io.records import require_format
from cccdist.io.stores import ATLAS_FORMAT, RECORD_ATTRIBUTE, damaged, is_group, open_store
from cccdist.io.tables import Table

if TYPE_CHECKING:
    from anndata import AnnData

Data: TypeAlias = "PathLike | AnnData | Sequence[PathLike | AnnData]"

_FORMATS = "an AnnData, or the path of an .h5ad file, a Zarr store, a 10x .h5 file or folder, or a counts text file"
# For a job that reads only `obs` and `obsm`. No layer can have this name.
NO_LAYER = "/"
MOST_CELLS = 2**31 - 1
# Where `ingest` records which input each cell came from, and which genes each input measured.
ORIGIN_COLUMN = "cccdist_input"
MEASURED_KEY = "cccdist_measured"


@dataclass(frozen=True, eq=False)
class Source:
    """One input: the chosen matrix with its `obs` and `var`."""

    name: str
    path: Path | None
    layer: str
    matrix: Matrix
    obs: Frame
    var: Frame
    others: Mapping[str, Callable[[], Matrix]]
    """The matrices that were not chosen, by their `--layer` name."""
    embeddings: Mapping[str, Place]
    """The arrays of `obsm`."""
    measured: pd.DataFrame | None
    """Genes by original inputs, if this is a join of inputs that measured different genes."""
    given_kind: str | None
    """The `--values` that `ingest` was given for this matrix."""
    labels: Mapping[str, Any] | None = None
    """For a manifest: the `--labels` table that was joined to `obs`, and how many cells it lacks."""

    def measured_columns(self) -> Array:
        """bool[origins, columns]. Most inputs have one origin, which measured every column."""
        return np.ones((1, self.matrix.shape[1]), bool) if self.measured is None else self.measured.to_numpy(bool).T

    def measured_genes(self, gene_of_column: Array, n_genes: int) -> Array:
        """bool[origins, genes]. A column whose gene is negative is none of them."""
        return np.array([np.isin(np.arange(n_genes), gene_of_column[columns]) for columns in self.measured_columns()])

    @property
    def origin_codes(self) -> dict[str, int] | None:
        """The row of `measured_columns` for each value of obs[ORIGIN_COLUMN]."""
        return None if self.measured is None else {name: at for at, name in enumerate(self.measured.columns)}


def open_sources(data: Data, layer: str | None, labels: Table | None = None) -> list[Source]:
    items = list(data) if isinstance(data, list | tuple) else [data]
    if not items:
        raise InputError(f"no input was given. Pass {_FORMATS}.")
    sources = [
        open_source(item, layer, f"AnnData {number}" if items[1:] else "the AnnData")
        for number, item in enumerate(items, 1)
    ]
    paths = pd.Series([source.path for source in sources]).dropna()
    if paths.duplicated().any():
        raise InputError(f"{paths[paths.duplicated()].iloc[0]} is given twice, so its cells would count twice.")
    n_cells = sum(source.matrix.shape[0] for source in sources)
    if not 0 < n_cells <= MOST_CELLS:
        names = listing(source.name for source in sources)
        raise InputError(f"{names}: {n_cells:,} cells. There must be from 1 to {MOST_CELLS:,}.")
    if labels is None:
        return sources
    from cccdist.io.label_files import join_labels

    joined = join_labels(labels, [source.name for source in sources], [source.obs for source in sources])
    return [replace(source, obs=obs, labels=record) for source, (obs, record) in zip(sources, joined, strict=True)]


def open_source(item: Any, layer: str | None, name: str) -> Source:
    if isinstance(item, Source):
        return item
    if isinstance(item, str | os.PathLike) or hasattr(item, "fs"):
        name, path = str(item), _file_in(as_path(item))
        contents = _file_contents(path)
    elif hasattr(item, "obs") and hasattr(item, "layers"):
        path, contents = None, _anndata_contents(item)
    else:
        raise InputError(f"cannot read a {type(item).__name__}. Pass {_FORMATS}.")

    if layer == NO_LAYER:
        nothing = matrix_in_memory(np.zeros((contents.obs.n_rows, 0), np.float32))
        return Source(name, path, layer, nothing, contents.obs, names_only([]), {}, contents.embeddings, None, None)
    layer = layer or "X"
    others = {key: opener for key, opener in contents.matrices.items() if key != layer}
    if layer not in contents.matrices:
        remedy = f"Pass one of these with --layer: {listing(others)}." if others else "It holds no matrix at all."
        raise InputError(f"{name} has no {'X' if layer == 'X' else f'layer {layer!r}'}. {remedy}")
    matrix = contents.matrices[layer]()
    var = contents.raw_var if layer == "raw" and contents.raw_var else contents.var
    if matrix.shape != (contents.obs.n_rows, var.n_rows):
        raise damaged(name, f"the matrix is {matrix.shape}, for {contents.obs.n_rows} cells and {var.n_rows} genes")
    if var.n_rows == 0:
        raise InputError(f"{name} has no genes.")
    measured = contents.measured if var is contents.var else None
    if measured is not None and ORIGIN_COLUMN not in contents.obs.columns:
        raise InputError(
            f"{name} joins inputs that measured different genes, but obs[{ORIGIN_COLUMN!r}], which says which "
            "cell is from which, is gone. Restore that column or ingest the inputs again."
        )
    given_kind = contents.given_kind if layer == "X" else None
    source = Source(name, path, layer, matrix, contents.obs, var, others, contents.embeddings, measured, given_kind)
    return _genes_only(source)


def _genes_only(source: Source) -> Source:
    others = other_features(source.var)
    if others.empty:
        return source
    warnings.warn(f"features that are not genes are left out: {listing(others.unique())}.", DataWarning, stacklevel=2)
    genes = np.setdiff1d(np.arange(source.var.n_rows), others.index)
    return replace(
        source,
        matrix=only_columns(source.matrix, genes),
        var=FrameInMemory(whole_frame(source.var).iloc[genes]),
        measured=None if source.measured is None else source.measured.iloc[genes],
    )


def _file_in(path: Path) -> Path:
    """The Matrix Market file of a folder that is no Zarr store; otherwise `path`."""
    if path.suffix in (".zarr", ".h5ad") or not path.is_dir() or (path / "obs").exists():
        return path
    from cccdist.io.tenx import find_mtx

    return find_mtx(path) or path


def _file_contents(path: Path) -> Contents:
    suffix = Path(path.name.casefold().removesuffix(".gz")).suffix
    if suffix in (".rds", ".rdata", ".rda", ".h5seurat", ".loom"):
        raise InputError(
            f"{path} is not in a format that cccdist reads. Write it as .h5ad, or as a 10x folder and a table "
            "for --labels."
        )
    if suffix == ".mtx":
        from cccdist.io.tenx import read_mtx

        return read_mtx(path)
    if suffix in (".txt", ".tsv", ".csv", ".tab"):
        from cccdist.io.counts_text import read_counts_text

        return read_counts_text(path)
    return _stored_contents(path)


def _stored_contents(path: Path) -> Contents:
    with open_store(path) as root:
        if "obs" not in root:
            from cccdist.io.tenx import read_h5

            if contents := read_h5(path, root):
                return contents
        record = _ingest_record(path, root)
        obs, var = (stored_frame(Stored(path, key)) for key in ("obs", "var"))
        if obs is None or var is None:
            return _legacy_contents(path, root)
        keys = {"X": "X", "raw": "raw/X"} | {name: f"layers/{name}" for name in _members(root, "layers")}
        matrices = {
            name: partial(stored_matrix, Stored(path, key))
            for name, key in keys.items()
            if key in root and root[key].attrs.get("encoding-type") != "null"
        }
        has_raw = "raw" in matrices and keys["raw"] == "raw/X"
        embeddings: dict[str, Place] = {
            name: AsArray(Stored(path, key)) if is_group(root[key]) else Stored(path, key)
            for name, key in ((name, f"obsm/{name}") for name in _members(root, "obsm"))
        }
        measured = None
        if MEASURED_KEY in _members(root, "varm") and (frame := stored_frame(Stored(path, f"varm/{MEASURED_KEY}"))):
            measured = pd.DataFrame({name: frame.column(name) for name in frame.columns})
    raw_var = stored_frame(Stored(path, "raw/var")) if has_raw else None
    given_kind = record["values"] if record.get("values_given") else None
    return Contents(matrices, obs, var, raw_var, embeddings, measured, given_kind)


def _members(root: Any, key: str) -> list[str]:
    return sorted(root[key].keys()) if key in root else []


def _ingest_record(path: Path, root: Any) -> dict[str, Any]:
    record = dict(root.attrs.get(RECORD_ATTRIBUTE, {}))
    if record:
        require_format(path, record, "atlas", ATLAS_FORMAT)
    return record


def _legacy_contents(path: Path, root: Any) -> Contents:
    import anndata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # anndata's advice on old files and repeated names does not apply.
        if is_remote(path):
            raise InputError(f"{path} was written by an anndata before 0.8. Copy it to a disk, or write it again.")
        if path.is_dir():
            return _anndata_contents(anndata.read_zarr(path))
        adata = anndata.read_h5ad(path, backed="r")
    try:
        keys = {"X": "X", "raw": "raw/X" if "raw" in root else "raw.X"}
        in_file = {name: partial(stored_matrix, Stored(path, key)) for name, key in keys.items() if key in root}
        return _anndata_contents(adata, in_file)
    finally:
        adata.file.close()


def _anndata_contents(adata: Any, in_file: Mapping[str, Callable[[], Matrix]] | None = None) -> Contents:
    def opener(get: Callable[[], Any]) -> Callable[[], Matrix]:
        return lambda: matrix_in_memory(get())

    matrices = dict(in_file or {})
    if in_file is None:
        # Asking a view for X would copy it.
        whole = adata._adata_ref if adata.is_view else adata
        has_x = "X" in adata.file if adata.isbacked else whole.X is not None
        if has_x:
            matrices["X"] = opener(lambda: adata.X)
        if adata.raw is not None:
            matrices["raw"] = opener(lambda: adata.raw.X)
    names = [name for name in adata.layers if name is not None]
    matrices |= {name: opener(partial(adata.layers.__getitem__, name)) for name in names}
    raw_var = _frame(adata.raw.var) if adata.raw is not None and "raw" not in names else None
    embeddings: dict[str, Place] = {
        name: InMemory(value) if isinstance(value, np.ndarray) else AsArray(InMemory(value))
        for name, value in adata.obsm.items()
    }
    return Contents(matrices, _frame(adata.obs), _frame(adata.var), raw_var, embeddings, adata.varm.get(MEASURED_KEY))


def _frame(frame: Any) -> Frame:
    return FrameInMemory(frame.to_memory() if hasattr(frame, "to_memory") else frame)
