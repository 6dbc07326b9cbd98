"""Pseudobulks: for each group of cells and each gene, the sum of its counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.io.labels import Labels
from cccdist.jit import kernel
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.budget import fit_to_budget
from cccdist.sketch.scan import Cells, scan

UNITS = 1 << 12
"""Sums are integers in these parts of a count, which makes them exact in any order."""
# Genes that count towards the library only take turns at a few columns; with one, each sum would wait for the last.
_LIBRARY_COLUMNS = 8
# Logs in float32 give a count back to a few parts in a million.
_ROUNDING = 1e-4
_LARGEST_COUNT = 1e6


class Pseudobulks(NamedTuple):
    groups: Array
    """Those that have cells, rising. A part of an atlas often holds only a few donors."""
    sums: Array
    """int64[groups, genes and then the rest of the library], in UNITS."""

    @property
    def library_sizes(self) -> Array:
        return self.sums.sum(axis=1) / UNITS


@kernel
def _add_rows(indptr: Array, indices: Array, data: Array, codes: Array, gene_of_column: Array, sums: Array) -> None:
    for row in range(len(codes)):
        if codes[row] >= 0:
            own, columns, values = sums[codes[row]], indices[indptr[row] :], data[indptr[row] : indptr[row + 1]]
            for at in range(len(values)):
                gene = gene_of_column[np.uint32(columns[at])]
                if gene >= 0:
                    own[np.uint32(gene)] += np.int64(np.float64(values[at]) * UNITS + 0.5)


@kernel
def _restore_counts(indptr: Array, data: Array, scaled: Array) -> None:
    """In the rows `scaled`, if every value is a multiple of the smallest, take that for one count. data: float32."""
    for row in range(len(scaled)):
        values, unit, are_multiples = data[indptr[row] : indptr[row + 1]], np.inf, True
        if not scaled[row]:
            continue
        for value in values:
            unit = min(unit, value if value > 0 else np.inf)
        for value in values:
            count = value / unit
            are_multiples &= abs(count - np.rint(count)) <= _ROUNDING * count <= _ROUNDING * _LARGEST_COUNT
        for at in range(len(values) if are_multiples else 0):
            values[at] = np.rint(values[at] / unit)


@dataclass(frozen=True)
class PseudobulkReduction:
    n_groups: int
    n_columns: int
    outcome = Pseudobulks

    def chunk(self, cells: Iterator[Cells]) -> Pseudobulks:
        # Pages of zeros cost nothing until a group's first cell is added.
        sums, seen = np.zeros((self.n_groups, self.n_columns), np.int64), np.zeros(self.n_groups, bool)
        for each in cells:
            _add_rows(each.block.indptr, each.block.indices, _counts(each), each.codes, each.gene_of_column, sums)
            seen[each.codes[each.codes >= 0]] = True
        return Pseudobulks(np.flatnonzero(seen), sums if seen.all() else sums[seen])

    def combine(self, left: Pseudobulks, right: Pseudobulks) -> Pseudobulks:
        if np.array_equal(left.groups, right.groups):
            return Pseudobulks(left.groups, left.sums + right.sums)
        groups = np.union1d(left.groups, right.groups)
        sums = np.zeros((len(groups), self.n_columns), np.int64)
        sums[np.searchsorted(groups, left.groups)] = left.sums
        for at, row in zip(np.searchsorted(groups, right.groups), right.sums, strict=True):
            sums[at] += row
        return Pseudobulks(groups, sums)


def _counts(cells: Cells) -> Array:
    """A block's counts, recovered where its cells were normalised: the scale is then 1, or 0 for logs."""
    data, scaled = cells.block.data, (cells.scales == 0) | (cells.scales == 1)
    if not scaled.any():
        return data
    data = np.expm1(data, dtype=np.float32) if cells.scales[0] == 0 else data.astype(np.float32)
    _restore_counts(cells.block.indptr, data, scaled)
    return data


def sum_counts(atlas: Atlas, labels: Labels, n_genes: int, gene_of_column: Sequence[Array]) -> Pseudobulks:
    """Scan the atlas. A column whose gene is `n_genes` or more counts only towards the library size."""
    reduction = PseudobulkReduction(len(labels.names), n_genes + _LIBRARY_COLUMNS)
    size = 8 * reduction.n_groups * reduction.n_columns
    fit_to_budget(atlas, 3 * size, 2 * size, f"summing {n_genes:,} genes in {reduction.n_groups:,} groups of cells")
    columns = [
        np.where(each < n_genes, each, n_genes + np.arange(len(each)) % _LIBRARY_COLUMNS) for each in gene_of_column
    ]
    return scan(atlas, labels.codes, columns, reduction, "Summing cells by donor", outcome_size=size // 8)
