"""Write the Zarr store of `ingest`, in AnnData's layout."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr

from cccdist.arrays import Array
from cccdist.io.frames import SPELLINGS
from cccdist.io.labels import label_text
from cccdist.io.paths import for_zarr
from cccdist.io.zarr_writer import EVERY_CHUNK, ZarrWriter

STORE_ENTRIES = {"X", "obs", "var", "obsm", "varm", "layers", "obsp", "varp", "uns"}
CHUNK_VALUES = 1 << 20
_LONGEST_NAME = 255


class StoreWriter(ZarrWriter):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _encoding("anndata", "0.1.0"))
        for name in sorted(STORE_ENTRIES - {"X", "obs", "var"}):
            self.group(name, _encoding("dict", "0.1.0"))

    def array_attributes(self, dtype: Any) -> dict[str, Any]:
        return super().array_attributes(dtype) | _encoding("string-array" if dtype is str else "array", "0.2.0")

    def started_matrix(self) -> Any:
        """The type of the values of an X that an interrupted job created; None without one."""
        return self.root["X/data"].dtype.type if "X/indices" in self.root else None

    def start_matrix(self, indptr: Array, n_genes: int, dtype: type) -> None:
        """Create X, whose `data` and `indices` tasks then fill with `write_values`."""
        attributes = _encoding("csr_matrix", "0.1.0") | {"shape": [len(indptr) - 1, n_genes]}
        self.group("X", attributes)
        # anndata hands these to SciPy as they are stored, and SciPy works with no narrower indices.
        self.create("X/indptr", indptr.shape, np.int32 if indptr[-1] < 2**31 else np.int64)[:] = indptr
        for name, each in (("data", dtype), ("indices", np.int32)):
            self.create(f"X/{name}", (int(indptr[-1]),), each, CHUNK_VALUES)

    def write_frame(
        self, key: str, n_rows: int, index: Iterable[pd.Series], columns: Iterable[tuple[str, pd.Series]]
    ) -> list[str]:
        """Write a data frame from its index in pieces and its columns one by one. Returns those that it left out."""
        group = self.group(key)
        self.write_rows(f"{key}/_index", (n_rows,), str, (piece.astype(str).to_numpy(object) for piece in index))
        names, left_out = list[str](), []
        for name, column in columns:
            if _can_be_a_key(name, names):
                self._write_column(f"{key}/{name}", column)
                names.append(name)
            else:
                left_out.append(f"{key} {name}")
        group.attrs.update(_encoding("dataframe", "0.2.0") | {"_index": "_index", "column-order": names})
        return left_out

    def _write_column(self, key: str, column: pd.Series) -> None:
        if column.dtype == object:
            column = column.convert_dtypes()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            parts = {"": column.to_numpy()}
        elif column.dtype.kind == "f":
            parts = {"": column.to_numpy(float, na_value=np.nan)}
        elif column.dtype.kind in "biu":
            kind = "nullable-boolean" if column.dtype.kind == "b" else "nullable-integer"
            self.group(key, _encoding(kind, "0.1.0"))
            parts = {
                "/values": column.to_numpy(column.dtype.numpy_dtype, na_value=0),
                "/mask": column.isna().to_numpy(),
            }
        else:
            labels = column.astype("category").cat
            categories = labels.categories.to_numpy()
            if categories.dtype.kind not in "biuf":
                labels = column.map(label_text, na_action="ignore").astype("category").cat
                categories = labels.categories.to_numpy(object)
            self.group(key, _encoding("categorical", "0.2.0") | {"ordered": bool(labels.ordered)})
            parts = {"/codes": labels.codes.to_numpy(), "/categories": categories}
        for suffix, values in parts.items():
            self.write(key + suffix, values)
        if SPELLINGS in column.attrs:
            self.root[key].attrs[SPELLINGS] = column.attrs[SPELLINGS]


def _can_be_a_key(name: str, taken: list[str]) -> bool:
    """Zarr makes folders of a name. Writing `CD4` would remove `CD4/CD8`, which lies inside it."""
    parts = _folders(name)
    if not parts or any(part in (".", "..", "zarr.json") or len(part.encode()) > _LONGEST_NAME for part in parts):
        return False
    return not any(other[: len(parts)] == parts[: len(other)] for other in map(_folders, taken))


def _folders(name: str) -> list[str]:
    return re.findall(r"[^/\\]+", name)


def write_values(folder: Path, start: int, indices: Array, data: Array) -> None:
    """Write whole chunks of X from position `start`. Each chunk must have one writer, or values are lost."""
    for name, values in (("indices", indices), ("data", data)):
        array = zarr.open_array(**for_zarr(folder / "X" / name), mode="r+").with_config(EVERY_CHUNK)
        array[start : start + len(values)] = values


def _encoding(kind: str, version: str) -> dict[str, Any]:
    return {"encoding-type": kind, "encoding-version": version}
