"""The five rules that decide a query's rows, and their trend against the reference."""

from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array

LEVEL = 0.05
TRENDS = "up", "down", "both", "neither"
UP, DOWN, BOTH, NEITHER, NO_TREND = range(5)


class Evidence(NamedTuple):
    """One entry for each row. `is_below` and `is_above`: whether either side lies so, against its interval."""

    score: Array
    threshold_interval: tuple[Array, Array]
    passes_filter: Array
    own_p: Array
    in_reference: Array
    reference_significant: Array
    is_below: Array
    is_above: Array


def decide(rows: Evidence, *, down_needs_a_drop: bool) -> tuple[Array, Array, Array]:
    """Whether each row is significant, by which rule, and its trend.

    A row that fails the expression filter is never significant: its own p is 1, and rules 1 and 3 pass it by.
    """
    low, high = rows.threshold_interval
    was_significant = rows.in_reference & rows.reference_significant
    conditions = [
        rows.passes_filter & (rows.score > high),
        rows.score < low,
        rows.passes_filter & was_significant & ~rows.is_below,
        rows.in_reference & ~was_significant & ~rows.is_above,
    ]
    rule = np.select(conditions, [1, 2, 3, 4], 5)
    significant = np.select(conditions, [True, False, True, False], rows.own_p < LEVEL)
    is_down = was_significant & (rows.is_below | (not down_needs_a_drop))
    trend = np.select(
        [~rows.in_reference, significant & was_significant, significant, is_down], [NO_TREND, BOTH, UP, DOWN], NEITHER
    )
    return significant, rule, trend
