"""Monotone curves from mean ranks in a panel to mean ranks in a query."""

from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.io.panels import TOP_RANK

STRAYS = 0.05
_GENES_PER_KNOT = 30


class Curve(NamedTuple):
    """At some mean ranks of the panel: the mean rank expected in the query, and how far genes stray from it.

    `low` and `high` are multiples of `expected`, beyond each of which a share STRAYS of the genes lies.
    """

    theirs: Array
    expected: Array
    low: Array
    high: Array

    @classmethod
    def fit(cls, theirs: Array, ours: Array) -> "Curve":
        """Through both ends of the scale, and the centres of runs of genes."""
        order = np.argsort(theirs, kind="stable")
        x, y = theirs[order], ours[order]
        runs = _rising_runs(x, y)
        knots, expected = (np.array([0, *(values[run].mean() for run in runs), TOP_RANK]) for values in (x, y))
        ratios = y / np.maximum(np.interp(x, knots, expected), 1e-9)
        bounds = np.array([np.quantile(ratios[run], [STRAYS, 1 - STRAYS]) for run in (runs[0], *runs, runs[-1])])
        return cls(knots, expected, *bounds.T)

    def carry(self, means: Array) -> Array:
        return np.interp(means, self.theirs, self.expected)

    def carry_with_bounds(self, means: Array) -> Array:
        """The expected, low and high values, stacked."""
        expected = self.carry(means)
        return np.array([expected, *(expected * np.interp(means, self.theirs, each) for each in (self.low, self.high))])


UNCHANGED = Curve(np.array([0.0, TOP_RANK]), np.array([0.0, TOP_RANK]), np.ones(2), np.ones(2))


def _rising_runs(x: Array, y: Array) -> list[slice]:
    """Runs of sorted x, each spanning a fifth of its value or more. Neighbours whose mean y would fall are pooled."""
    runs: list[slice] = []
    stop = len(x)
    while stop >= _GENES_PER_KNOT and x[stop - 1] > 0:  # From the top, where genes are few.
        start = min(stop - _GENES_PER_KNOT, int(np.searchsorted(x, 0.8 * x[stop - 1])))
        runs.append(slice(start, stop))
        while len(runs) > 1 and y[runs[-1]].mean() >= y[runs[-2]].mean():
            runs[-2:] = [slice(runs[-1].start, runs[-2].stop)]
        stop = start
    return runs[::-1]
