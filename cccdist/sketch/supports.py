"""Supports: the cells that express a gene or all subunits of a complex, as bits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import kernel
from cccdist.sketch.kernels import gather_row, gathering_scratch
from cccdist.sketch.scan import Cells

WORD = 64


class Supports(NamedTuple):
    bits: Array
    """uint64[words, sides]. Each cell has one place in every column; some places belong to no cell."""
    sums: Array
    """For each entry of `summed`, the sum of its gene over its side's support."""


@dataclass(frozen=True, eq=False)
class SupportReduction:
    subunits: Array
    """int64[sides, most subunits], padded by repeating one."""
    summed: Any
    """CSR [sides, genes]."""
    threshold: float
    outcome = Supports

    def chunk(self, cells: Iterator[Cells]) -> Supports:
        order = np.argsort(self.subunits[:, 0], kind="stable")
        led = np.searchsorted(self.subunits[order, 0], np.arange(self.summed.shape[1] + 1)), order
        summed = self.summed.indptr.astype(np.int64), self.summed.indices.astype(np.int64)
        sums, parts = np.zeros(self.summed.nnz), [np.zeros((0, len(order)), np.uint64)]
        n_filled = 0  # Of the last word, which the next block goes on with.
        for each in cells:
            n_places = n_filled + np.count_nonzero(each.codes >= 0)
            bits = np.zeros((-(-n_places // WORD), len(order)), np.uint64)
            if n_filled:
                bits[0], parts[-1] = parts[-1][-1], parts[-1][:-1]
            given = *each.block[1:], each.scales, each.codes, each.gene_of_column
            _mark(*given, self.subunits, *led, *summed, float(self.threshold), n_filled, bits, sums)
            parts.append(bits)
            n_filled = int(n_places) % WORD
        return Supports(np.concatenate(parts), sums)

    def combine(self, left: Supports, right: Supports) -> Supports:
        return Supports(np.concatenate([left.bits, right.bits]), left.sums + right.sums)


@kernel
def _mark(
    indptr: Array,
    indices: Array,
    data: Array,
    scales: Array,
    codes: Array,
    gene_of_column: Array,
    subunits: Array,
    led_starts: Array,
    led: Array,
    summed_starts: Array,
    summed: Array,
    threshold: float,
    place: int,
    bits: Array,
    sums: Array,
) -> None:
    """`led` lists, for each gene, the sides whose first subunit it is."""
    scratch = gathering_scratch(indptr, gene_of_column)
    stored, genes = np.zeros(len(led_starts) - 1), np.empty(len(led_starts) - 1, np.uint32)
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        columns, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        expressed = genes[: gather_row(columns, values, gene_of_column, scales[row] == 0, scratch, stored, genes)]
        if scales[row]:
            for gene in expressed:
                stored[gene] = np.float32(math.log1p(stored[gene] * scales[row]))  # As a file of logs would hold it.
        for gene in expressed:
            for side in led[led_starts[gene] : led_starts[gene + 1]]:
                least = stored[gene]
                for at in range(1, subunits.shape[1]):
                    least = min(least, stored[subunits[side, at]])
                if least > threshold:
                    bits[place // WORD, side] |= np.uint64(1) << np.uint64(place % WORD)
                    for at in range(summed_starts[side], summed_starts[side + 1]):
                        sums[at] += stored[summed[at]]
        for gene in expressed:
            stored[gene] = 0
        place += 1
