"""The sketch: for each group of cells and each gene, a histogram, a sum and a count, all in integers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from cccdist.arrays import Array
from cccdist.io.datasets import dataset
from cccdist.io.labels import Labels
from cccdist.sketch import kernels
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.coverage import Coverage
from cccdist.sketch.ragged import Histograms, histogram_totals
from cccdist.sketch.scan import Cells, scan

_BUFFERED_KEYS = 1 << 22
_HISTOGRAMS_PER_BUFFER = 1 << 17


class PartialSketch(NamedTuple):
    sizes: Array
    """The cells that have each code of a `Coverage`."""
    sums: Array
    n_bins: Array
    bins: Array
    counts: Array


@dataclass(frozen=True)
class SketchReduction:
    n_codes: int
    n_groups: int
    n_genes: int
    outcome = PartialSketch

    def chunk(self, cells: Iterator[Cells]) -> PartialSketch:
        sizes, sums = np.zeros(self.n_codes, np.int64), np.zeros((self.n_groups, self.n_genes), np.int64)
        histograms = Histograms.with_room(sums.size, 0)
        keys, n_keys = np.empty(0, np.uint64), 0
        # Emptying the buffer visits every histogram and all its entries, so with many it is larger.
        room = _BUFFERED_KEYS * min(1 + sums.size // _HISTOGRAMS_PER_BUFFER, 8)
        for block, scales, codes, gene_of_column in cells:
            for groups in np.ascontiguousarray(np.atleast_2d(codes.T)):
                if n_keys + len(block.data) > len(keys):
                    if n_keys:
                        histograms, n_keys = histograms.plus_keys(keys[:n_keys]), 0
                    if len(block.data) + room // 2 > len(keys):
                        keys = np.empty(len(block.data) + room, np.uint64)
                n_keys += kernels.bin_values(*block[1:], scales, groups, gene_of_column, sums, keys[n_keys:])
                np.add.at(sizes, groups[groups >= 0], 1)
        return PartialSketch(sizes, sums, *histograms.plus_keys(keys[:n_keys]))

    def combine(self, left: PartialSketch, right: PartialSketch) -> PartialSketch:
        histograms = Histograms(*left[2:]).plus(Histograms(*right[2:]))
        return PartialSketch(left.sizes + right.sizes, left.sums + right.sums, *histograms)


def sketch_atlas(atlas: Atlas, labels: Labels, genes: Sequence[str], gene_of_column: Sequence[Array]) -> xr.Dataset:
    """Scan the atlas into a sketch. docs/method.md describes its variables."""
    coverage = Coverage.of(atlas, labels, len(genes), gene_of_column)
    reduction = SketchReduction(coverage.n_codes, len(labels.names), len(genes))
    sizes, sums, n_bins, bins, counts = scan(
        atlas, coverage.codes, gene_of_column, reduction, "Scanning cells", outcome_size=len(labels.names) * len(genes)
    )
    by_gene = "group", "gene"
    variables = {
        "n_cells": ("group", labels.sizes),
        "n_measured": (by_gene, coverage.count_measured(sizes)),
        "n_expressing": (by_gene, histogram_totals(n_bins, counts).reshape(sums.shape)),
        "value_sum": (by_gene, sums),
        "n_bins": (by_gene, n_bins.reshape(sums.shape)),
        "bin": ("entry", bins),
        "count": ("entry", counts),
    }
    coordinates = {"group": labels.names, "gene": genes}
    return dataset(variables, coordinates, {"bins_per_unit": kernels.BINS_PER_UNIT, "sum_units": kernels.SUM_UNITS})
