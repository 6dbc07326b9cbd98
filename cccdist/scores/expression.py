"""What a sketch says of each gene in each cell type, and where it is enough to test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from cccdist.arrays import Array, offsets_of
from cccdist.errors import InputError, listing
from cccdist.io.labels import Labels
from cccdist.scores.definitions import MEAN, Summary
from cccdist.scores.kernels.quantile_null import order_statistics


@dataclass(frozen=True)
class Filter:
    min_cells: int
    min_fraction: float

    def __post_init__(self) -> None:
        if self.min_cells < 1:
            raise InputError(f"--min-cells is {self.min_cells}; it must be at least 1.")
        if not 0 <= self.min_fraction < 1:
            raise InputError(f"--min-fraction is {self.min_fraction}; it must be at least 0 and below 1, such as 0.1.")

    def testable(self, n_measured: Array, pool_sizes: Array | None = None) -> Array:
        """bool[group, gene]. The pool of a gene is by default the cells of all the groups that measured it."""
        return (n_measured >= self.min_cells) & (
            n_measured < (n_measured.sum(axis=0) if pool_sizes is None else pool_sizes)
        )

    def require_types(self, labels: Labels, column: str) -> None:
        if len(labels.names) < 2:
            raise InputError(
                f"column {column!r} leaves one cell type only ({labels.names[0]}), and the test needs at least two. "
                "To report only one type's signals, keep the cells of the others and choose among the results."
            )
        self.require_enough_cells(labels, column)

    def require_enough_cells(self, labels: Labels, column: str) -> None:
        if labels.sizes.max() < self.min_cells:
            raise InputError(
                f"no type of column {column!r} has the {self.min_cells} cells of --min-cells: {len(labels.names):,} "
                f"labels ({listing(labels.names, 3)}) have at most {labels.sizes.max()} each. Are these cell types?"
            )

    def cells_left_out(self, labels: Labels) -> dict[str, Any]:
        """For a manifest."""
        sizes = dict(zip(labels.names, labels.sizes.tolist(), strict=True))
        small = {name: size for name, size in sizes.items() if size < self.min_cells}
        return labels.left_out() | {"cell_types_with_too_few_cells": small}


@dataclass(frozen=True, eq=False)
class Expression:
    """Arrays are [cell type, gene]; `values` is [summary, cell type, gene], with the mean first."""

    summaries: list[Summary]
    values: Array
    n_measured: Array
    fraction: Array
    testable: Array
    """Enough cells of the type measured the gene, and some cells of another type did."""
    expressed: Array

    @classmethod
    def of(
        cls, sketch: xr.Dataset, summaries: Sequence[Summary], rules: Filter, pool_sizes: Array | None = None
    ) -> "Expression":
        n_measured = sketch["n_measured"].values
        n = np.maximum(n_measured, 1)
        ragged = ragged_histograms(sketch)
        values = [
            sketch["value_sum"].values / sketch.attrs["sum_units"] / n
            if summary == MEAN
            else order_statistics(*ragged, summary.rank_from_top(n).ravel()).reshape(n.shape)
            / sketch.attrs["bins_per_unit"]
            for summary in summaries
        ]
        fraction = sketch["n_expressing"].values / n
        testable = rules.testable(n_measured, pool_sizes)
        return cls(
            list(summaries),
            np.array(values),
            n_measured,
            fraction,
            testable,
            testable & (fraction > rules.min_fraction),
        )

    @classmethod
    def join(cls, parts: Sequence["Expression"]) -> "Expression":
        """The groups of all parts, one after another."""
        fields = zip(*(part._arrays for part in parts), strict=True)
        return cls(parts[0].summaries, *(np.concatenate(field, axis=-2) for field in fields))

    def take(self, groups: Array) -> "Expression":
        return Expression(self.summaries, *(array[..., groups, :] for array in self._arrays))

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.values, self.n_measured, self.fraction, self.testable, self.expressed

    @property
    def mean(self) -> Array:
        return self.values[0]


def ragged_histograms(sketch: xr.Dataset) -> tuple[Array, Array, Array]:
    return offsets_of(sketch["n_bins"].values.ravel()), sketch["bin"].values, sketch["count"].values
