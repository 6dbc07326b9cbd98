"""The values of chosen cells and genes, gathered into memory by the scan."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cccdist.arrays import Array, offsets_of
from cccdist.io.labels import CellCodes
from cccdist.jit import count_bits, kernel
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.scan import Cells, scan
from cccdist.sketch.values import Values


class _Part(NamedTuple):
    """Dense parts have no indices."""

    lengths: Array
    indices: Array
    data: Array


def gather_rows(
    atlas: Atlas,
    codes: Sequence[CellCodes],
    gene_of_column: Sequence[Array],
    n_genes: int,
    *,
    values: Sequence[Values] | None = None,
    dense: bool = False,
) -> Any:
    """The cells whose code, and the columns whose gene, is not negative, on the scale of `run`. `values` is `scan`'s.

    They come as float32[cells, genes], in the atlas's order: a canonical CSR array, or a NumPy one if `dense`.
    A cell's library size comes from all its columns. Memory peaks at twice the size of the result.
    """
    kinds = {each.kind for each in values or atlas.values}
    gathering = _Gathering(n_genes, dense, "given" in kinds)
    # Saved rows would be a second copy of the matrix, and no quicker to read.
    parts = scan(atlas, codes, gene_of_column, gathering, "Reading cells", values, resumable=False)
    part = _Part(*map(np.concatenate, zip(*parts, strict=True)))
    shape = len(part.lengths), n_genes
    if dense:
        return part.data.reshape(shape)
    indptr = offsets_of(part.lengths).astype(np.int32 if len(part.data) < 2**31 else np.int64)
    return csr_array((part.data, part.indices, indptr), shape=shape)


@dataclass(frozen=True)
class _Gathering:
    """Parts are only listed, and so copied once. The scan's tree keeps them in order."""

    n_genes: int
    dense: bool
    as_given: bool
    outcome = list

    def chunk(self, cells: Iterator[Cells]) -> list[_Part]:
        return [self._part(each) for each in cells]

    def combine(self, left: list[_Part], right: list[_Part]) -> list[_Part]:
        return left + right

    def _part(self, cells: Cells) -> _Part:
        kept, are_scaled = np.flatnonzero(cells.codes >= 0), bool(cells.scales.any())
        factors = cells.scales if are_scaled else np.ones(len(cells.scales))
        room = np.minimum(np.diff(cells.block.indptr)[kept], self.n_genes).sum() + 1
        lengths, genes, values = np.zeros(len(kept), np.int32), np.empty(room, np.int32), np.empty(room)
        are_logs, scratch = not (are_scaled or self.as_given), np.zeros(self.n_genes)
        _sort_rows(*cells.block[1:], factors, kept, cells.gene_of_column, are_logs, scratch, lengths, genes, values)
        genes, values = genes[: lengths.sum()].copy(), values[: lengths.sum()]
        values = (np.log1p(values, out=values) if are_scaled else values).astype(np.float32)
        if self.dense:
            values = csr_array((values, genes, offsets_of(lengths)), shape=(len(kept), self.n_genes)).toarray().ravel()
            genes = np.zeros(0, np.int32)
        return _Part(lengths, genes, values)


@kernel
def _sort_rows(
    indptr: Array,
    indices: Array,
    data: Array,
    factors: Array,
    rows: Array,
    gene_of_column: Array,
    are_logs: bool,
    stored: Array,
    lengths: Array,
    genes: Array,
    values: Array,
) -> None:
    """List the wanted genes of some rows, rising, with their values times the row's factor, and without zeros.

    A bit for each gene sorts them several times as fast as comparisons do. stored: float64[genes], zeros.
    """
    wanted, bits = np.empty(len(indices) + 1, np.uint32), np.zeros(len(stored) // 64 + 1, np.uint64)
    one, end = np.uint64(1), np.uint64(0)
    for number, row in enumerate(rows):
        n_wanted, start = np.uint64(0), end
        for at in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            wanted[n_wanted] = at
            n_wanted += np.uint64(gene_of_column[indices[at]] >= 0)
        for at in wanted[:n_wanted]:
            gene, value = np.uint64(np.uint32(gene_of_column[indices[at]])), np.float64(data[at])
            if are_logs and stored[gene]:  # One gene on two columns: add them as counts.
                stored[gene] = math.log1p(math.expm1(stored[gene]) + math.expm1(value))
            else:
                stored[gene] += value
            bits[gene >> np.uint64(6)] |= one << (gene & np.uint64(63))
        for word in range(len(bits)):
            left, bits[word] = bits[word], 0
            while left:
                rest = left & (left - one)
                gene, left = np.uint64(64 * word) + count_bits(left - rest - one), rest
                genes[end], values[end] = gene, stored[gene] * factors[row]
                end += np.uint64(stored[gene] != 0)
                stored[gene] = 0
        lengths[number] = end - start
