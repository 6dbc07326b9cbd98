"""Turn a CSC matrix into rows through scratch files, in linear time and bounded memory.

Each strip of columns is saved as CSR. A block of rows is then one range of every strip.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cccdist.arrays import Array, even_slices, offsets_of, weighted_slices
from cccdist.io.matrices import BLOCK_VALUES, Block, Matrix, side_by_side

_STRIP_VALUES = 4 * BLOCK_VALUES
_PASSED_OVER_PER_VALUE = 8


class Strip(NamedTuple):
    """A file of three 4-byte arrays, one after the other: indptr, indices, data."""

    path: Path
    shape: tuple[int, int]
    n_values: int

    def read(self, rows: slice) -> Any:
        indptr = self._words(np.int32, rows.start, rows.stop + 1)
        start, stop = (self.shape[0] + 1 + int(at) for at in indptr[[0, -1]])
        indices = self._words(np.int32, start, stop)
        data = self._words(np.float32, start + self.n_values, stop + self.n_values)
        return Block.of(rows, indptr, indices, data).to_scipy(self.shape[1])

    def _words(self, dtype: type, start: int, stop: int) -> Array:
        return np.fromfile(self.path, dtype, stop - start, offset=4 * start)


def strip_columns(lengths: Array, kept: Array, n_rows: int) -> list[slice]:
    """By column, `lengths` are the stored values and `kept` flags those that go into the strips."""
    # Every strip repeats an indptr of all rows, which must not outweigh its values.
    weights = np.where(kept, lengths, lengths // _PASSED_OVER_PER_VALUE)
    return weighted_slices(offsets_of(weights), max(_STRIP_VALUES, 8 * n_rows))


def write_strip(by_column: Iterable[Block], lengths: Array, n_rows: int, path: Path) -> Strip:
    """From the blocks of a transposed matrix. Where `lengths` has 0 for a column, it is left empty."""
    indptr, column = offsets_of(lengths), 0
    indices, data = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32)
    for block in by_column:
        own = indptr[column : (column := column + len(block.indptr) - 1) + 1]
        for at in np.flatnonzero(np.diff(own)).tolist():
            source, target = slice(*block.indptr[at : at + 2]), slice(*own[at : at + 2])
            indices[target], data[target] = block.indices[source], block.data[source]
    return save_strip(Block(slice(0, column), indptr, indices, data).to_scipy(n_rows).T.tocsr(), path)


def save_strip(strip: Any, path: Path) -> Strip:
    with path.open("wb") as file:
        for array in (strip.indptr.astype(np.int32), strip.indices.astype(np.int32, copy=False), strip.data):
            array.tofile(file)
    return Strip(path, strip.shape, strip.nnz)


@dataclass(frozen=True)
class StripMatrix(Matrix):
    strips: tuple[Strip, ...]
    layout = "csc"

    def blocks(self, rows: slice) -> Iterator[Block]:
        n_values = sum(strip.n_values for strip in self.strips)
        # Larger blocks for many strips, or opening them would cost more than reading them.
        height = max(2 * BLOCK_VALUES, len(self.strips) << 15) * self.shape[0] // max(n_values, 1) + 1
        for part in even_slices(rows.stop - rows.start, height):
            band = slice(rows.start + part.start, rows.start + part.stop)
            yield side_by_side(band, [strip.read(band) for strip in self.strips])
