"""How strongly each sample expresses each side of an interaction in one cell type."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from cccdist.arrays import Array
from cccdist.scores.expression import Filter
from cccdist.scores.pool import places_of
from cccdist.scores.sides import Sides
from cccdist.sketch.ragged import power_sums


@dataclass(frozen=True, eq=False)
class Moments:
    """Of normalised values before the logarithm, whose mean does not depend on depth. Arrays are [group, gene]."""

    n_measured: Array
    n_expressing: Array
    sums: Array
    squares: Array

    @classmethod
    def of(cls, sketch: xr.Dataset) -> "Moments":
        n_bins, bins = sketch["n_bins"].values, sketch["bin"].values
        values = np.expm1(np.arange(int(bins.max(initial=0)) + 1) / sketch.attrs["bins_per_unit"])
        sums = power_sums(n_bins.ravel(), bins, sketch["count"].values, values)
        return cls(sketch["n_measured"].values, sketch["n_expressing"].values, *sums.reshape(2, *n_bins.shape))

    def take(self, groups: Array) -> "Moments":
        return Moments(self.n_measured[groups], self.n_expressing[groups], self.sums[groups], self.squares[groups])


@dataclass(frozen=True, eq=False)
class Levels:
    """The sides that one cell type expresses, over the samples of one contrast."""

    place_of_side: Array
    """The side's row below, or -1."""
    level: Array
    """[side, sample]: the mean over its subunits of log2(1 + mean); NaN where too few cells measured one."""
    noise: Array
    """[side, sample]: the variance of `level` that comes from sampling cells."""
    fraction: Array
    """[side, control or case]: the share of cells that express its rarest subunit, averaged over donors."""

    @classmethod
    def of(cls, moments: Moments, at: Array, is_case: Array, sides: Sides, rules: Filter) -> "Levels":
        """`at` has the sample of each group of `moments`, and `is_case` one flag for each sample."""
        usable, n = moments.n_measured >= rules.min_cells, np.maximum(moments.n_measured, 1)
        arms = np.array([~is_case[at], is_case[at]], float)
        fraction = arms @ (usable * moments.n_expressing / n) / np.maximum(arms @ usable, 1)
        # Going by the larger of the two would pick out genes that differ by chance. Their sum says nothing of that.
        chosen = np.flatnonzero(sides.in_use & sides.minimum(fraction.sum(axis=0) > rules.min_fraction))

        mean = moments.sums / n
        spread = np.maximum(moments.squares - moments.sums * mean, 0) * usable
        # The logarithm of a mean over few cells is too low, so a type that is rarer in one condition would seem weaker.
        level = np.log1p(mean) + spread / (2 * n * np.maximum(n - 1, 1) * (1 + mean) ** 2)
        # Pooled within a condition: a sample's own variance would give the samples that are low the most weight.
        per_cell = arms @ spread / np.maximum(arms @ (usable * (n - 1) * (1 + mean) ** 2), 1)
        by_sample = np.full((2, len(is_case), n.shape[1]), np.nan)
        by_sample[:, at] = np.where(usable, [level / math.log(2), arms.T @ per_cell / n / math.log(2) ** 2], np.nan)

        own = sides.among(chosen)
        level, noise = own.average(by_sample).swapaxes(1, 2)
        return cls(
            places_of(chosen, len(sides.subunits)),
            np.ascontiguousarray(level),
            noise / own.sizes[:, None],
            own.minimum(fraction).T,
        )
