"""What describes a cell: X, a layer, some genes or an entry of `obsm`."""

import math
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cccdist.arrays import Array, offsets_of
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.genes import ABSENT, distinct_genes, one_species
from cccdist.io.labels import CellCodes
from cccdist.io.matrices import BLOCK_VALUES, DenseMatrix, InMemory, Place
from cccdist.io.sources import Source
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.rows import gather_rows
from cccdist.sketch.values import Values, settle_features

_SAMPLED_ROWS = 100
_LARGEST = 1e100
_MOST_LEVELS = 1 << 10
_MOST_LEVELLED_VALUES = 1 << 24


@dataclass(frozen=True, eq=False)
class Features:
    atlas: Atlas
    values: list[Values]
    feature_of_column: list[Array]
    width: int
    bytes_per_cell: float
    dense: bool
    arrays: list[Place] | None
    """Dense arrays that are taken as they are. The scan would make them sparse and back, and round float64."""
    not_found: list[str]

    @classmethod
    def of_embedding(cls, atlas: Atlas, key: str) -> "Features":
        widths = set()
        for source in atlas.sources:
            if key not in source.embeddings:
                raise InputError(
                    f"--obsm {key!r} is not an array in obsm of {source.name}. Arrays there: "
                    f"{listing(source.embeddings)}."
                )
            with source.embeddings[key].open() as array:
                if len(array.shape) != 2 or array.shape[1] == 0 or array.dtype.kind not in "biuf":
                    raise InputError(f"obsm[{key!r}] of {source.name} must be a matrix of numbers. Pass another.")
                widths.add(array.shape[1])
        if len(widths) > 1:
            raise InputError(
                f"obsm[{key!r}] has {listing(sorted(widths))} columns in different inputs. Embed all together."
            )
        width, places = widths.pop(), [source.embeddings[key] for source in atlas.sources]
        values = [Values("given", False, key, source.name) for source in atlas.sources]
        size = _float_type(places).itemsize * width
        return cls(atlas, values, [np.arange(width)] * len(places), width, size, True, places, [])

    @classmethod
    def of_matrix(cls, atlas: Atlas, given_kind: str | None, genes: list[str] | None) -> "Features":
        values = [_settled(source, given_kind) for source in atlas.sources]
        if len({each.kind for each in values}) > 1:
            values = atlas.values  # Beside counts, other values must be logs on their scale.
        as_given, first = values[0].kind == "given", atlas.sources[0]
        if as_given and genes is None and len(values) == 1 and first.measured is None:
            positions, not_found = [np.arange(first.matrix.shape[1])], list[str]()
        else:
            positions, not_found = _shared_genes(atlas, genes)
        width = int(positions[0].max()) + 1
        places = [source.matrix.place for source in atlas.sources]
        all_dense = all(source.matrix.layout in ("dense", "dask") for source in atlas.sources)
        stored = max(_values_per_cell(source.matrix) for source in atlas.sources)
        dense = all_dense and not 0 < 4 * stored <= first.matrix.shape[1]
        one_to_one = all(np.count_nonzero(each >= 0) == width for each in positions)
        if dense and as_given and one_to_one and all(source.matrix.layout == "dense" for source in atlas.sources):
            return cls(atlas, values, positions, width, _float_type(places).itemsize * width, True, places, not_found)
        size = 4 * width if dense else 8 * min(width, stored)
        return cls(atlas, values, positions, width, size, dense, None, not_found)

    @property
    def peak_bytes_per_cell(self) -> float:
        return self.bytes_per_cell * (1 if self.arrays else 2)

    def load(self, rows: Array, codes: Sequence[CellCodes]) -> Any:
        """A matrix for some rising rows of the atlas, all of which have a code."""
        starts = offsets_of([source.obs.n_rows for source in self.atlas.sources])
        wanted = np.zeros(starts[-1], bool)
        wanted[rows] = True
        masks = np.split(wanted, starts[1:-1])
        if self.arrays:
            return _on_its_grid(self._read_arrays(self.arrays, masks))
        codes = [replace(each, kept=np.packbits(mask)) for each, mask in zip(codes, masks, strict=True)]
        found = gather_rows(self.atlas, codes, self.feature_of_column, self.width, values=self.values, dense=self.dense)
        return _on_its_grid(found) if self.values[0].kind == "given" else found

    def _read_arrays(self, places: list[Place], masks: list[Array]) -> Array:
        matrix, filled = np.empty((sum(map(np.count_nonzero, masks)), self.width), _float_type(places)), 0
        for place, mask, positions, values in zip(places, masks, self.feature_of_column, self.values, strict=True):
            columns, shape = np.argsort(positions)[-self.width :], (len(mask), len(positions))
            are_in_place = np.array_equal(positions, np.arange(self.width))
            with place.open() as array:
                for rows in DenseMatrix(InMemory(array), shape, math.prod(shape)).spans(BLOCK_VALUES):
                    if mask[rows].any():
                        block = np.asarray(array[rows])[mask[rows]]
                        own, filled = matrix[filled : filled + len(block)], filled + len(block)
                        own[:] = block if are_in_place else block.take(columns, axis=1)
                        _check_magnitude(own, values)
        return matrix


def _shared_genes(atlas: Atlas, genes: list[str] | None) -> tuple[list[Array], list[str]]:
    """Number the genes that every input measured, in the first one's order; and list the others."""
    one_species({name: names.species for name, names in atlas.gene_names_by_input.items()})
    names = distinct_genes(atlas.gene_names) if genes is None else _as_spelled(genes, atlas)
    positions, shared = atlas.gene_positions(names), np.ones(len(names) + 1, bool)
    for source, own in zip(atlas.sources, positions, strict=True):
        shared &= source.measured_genes(own, len(shared)).all(axis=0)
    order = list(dict.fromkeys(positions[0][shared[positions[0]]].tolist()))
    missing = [name for name, found in zip(names, shared, strict=False) if not found]
    if not order:
        raise InputError(
            f"no features are left: not every input has {listing(missing)}. The first has "
            f"{listing(atlas.gene_names[0].symbols, 4)}. Check --genes, and that the inputs name genes alike."
        )
    if missing:
        whose = "the data" if len(positions) == 1 and atlas.sources[0].measured is None else "every input"
        message = f"{len(missing):,} of {len(names):,} genes are not in {whose}, and are left out: {listing(missing)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    numbers = np.full(len(shared), ABSENT)
    numbers[order] = np.arange(len(order))
    return [numbers[each] for each in positions], missing


def _as_spelled(genes: list[str], atlas: Atlas) -> list[str]:
    """The data's own symbols for Ensembl ids, and for names in another letter case."""
    names = atlas.gene_names[0]
    known = {symbol.casefold(): symbol for symbol in names.symbols}
    known |= {each.casefold(): symbol for each, symbol in zip(names.ensembl, names.symbols, strict=True) if each}
    exact = set(names.symbols)
    keys = [(gene.partition(".")[0] if gene.startswith("ENS") else gene).casefold() for gene in genes]
    return list(
        dict.fromkeys(gene if gene in exact else known.get(key, gene) for gene, key in zip(genes, keys, strict=True))
    )


def _values_per_cell(matrix: Any) -> float:
    if matrix.layout not in ("dense", "dask"):
        return matrix.n_values / max(matrix.shape[0], 1)
    with closing(matrix.blocks(slice(0, min(matrix.shape[0], _SAMPLED_ROWS)))) as blocks:
        return max((float(np.diff(block.indptr).mean()) for block in blocks), default=0)


def _settled(source: Source, given_kind: str | None) -> Values:
    if not (given_kind or source.given_kind) and source.matrix.layout == "dense":
        with source.matrix.place.open() as array:  # The guess sees float32, in which large and tiny values are whole.
            first = np.asarray(array[:_SAMPLED_ROWS], np.float64)
        if (first != np.floor(first)).any():
            return Values("given", True, source.layer, source.name)
    return settle_features(source, given_kind)


def _float_type(places: list[Place]) -> np.dtype[Any]:
    """The narrowest that holds the values of all."""
    dtype = np.dtype(np.float32)
    for place in places:
        with place.open() as array:
            dtype = np.promote_types(dtype, array.dtype)
    return dtype


def _check_magnitude(block: Array, values: Values) -> None:
    largest = max(float(block.max()), -float(block.min()))
    if not math.isfinite(largest):
        raise InputError(
            f"{values.layer} of {values.source_name} holds NaN or infinite values. Leave those cells out with "
            "--where, or pass other features."
        )
    if largest and not 1 / _LARGEST <= largest <= _LARGEST:
        raise InputError(
            f"{values.layer} of {values.source_name} holds values of up to {largest:.3g}; distances need the largest "
            f"to be from {1 / _LARGEST:g} to {_LARGEST:g}. Change the units."
        )


def _on_its_grid(matrix: Any) -> Any:
    """Undo float32's rounding of evenly spaced levels, such as tenths, or it would decide ties, by the units."""
    is_dense = isinstance(matrix, np.ndarray)
    data = matrix.ravel() if is_dense else matrix.data
    if data.dtype != np.float32 or data.size > _MOST_LEVELLED_VALUES or len(np.unique(data[:100_000])) > _MOST_LEVELS:
        return matrix
    levels = np.unique(data if is_dense else np.append(data, 0)).astype(np.float64)
    if len(levels) < 3 or (n_steps := round(np.ptp(levels) / np.diff(levels).min())) > _MOST_LEVELS:
        return matrix
    step, origin = np.ptp(levels) / n_steps, levels[0] if is_dense else np.float64(0)
    error = np.abs(origin + step * np.round((levels - origin) / step) - levels).max()
    if not 0 < error <= 2.0**-21 * np.abs(levels).max():
        return matrix
    matrix = matrix.astype(np.float64)
    data = matrix if is_dense else matrix.data
    data[:] = origin + step * np.round((data - origin) / step)
    return matrix
