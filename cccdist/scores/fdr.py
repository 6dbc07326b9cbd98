"""False discovery rates."""

import numpy as np

from cccdist.arrays import Array


def benjamini_hochberg(p_values: Array, n_tests: int | None = None) -> Array:
    """q-values. Of `n_tests` in all, those that are not in `p_values` count as p = 1.

    >>> benjamini_hochberg(np.array([0.01, 0.04]), 4).tolist()
    [0.04, 0.08]
    """
    order = np.argsort(p_values)[::-1]
    scaled = p_values[order]
    scaled *= (len(order) if n_tests is None else n_tests) / np.arange(len(order), 0, -1)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(np.minimum(scaled, 1, out=scaled), out=scaled)
    return q_values
