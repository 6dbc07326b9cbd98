"""Array helpers that every layer needs."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def as_list(given: Any) -> list[Any]:
    """An option that takes one value or several.

    >>> as_list(None), as_list("NK"), as_list((1, 2))
    ([], ['NK'], [1, 2])
    """
    return [] if given is None else list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def offsets_of(lengths: Any) -> Array:
    """Where each run of a ragged array starts, and where the last one ends.

    >>> offsets_of([2, 0, 3]).tolist()
    [0, 2, 2, 5]
    """
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def even_slices(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices of `size`, the last one shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def weighted_slices(offsets: Array, weight: int) -> list[slice]:
    """Cut the runs of a ragged array into slices that hold about `weight` items each.

    Each cut is the last boundary of a run at or before a multiple of `weight`.

    >>> weighted_slices(np.array([0, 3, 6, 9, 12]), 7)
    [slice(0, 2, None), slice(2, 4, None)]
    """
    marks = np.arange((offsets[0] // weight + 1) * weight, offsets[-1], weight)
    cuts = {0, len(offsets) - 1, *(np.searchsorted(offsets, marks, side="right") - 1).tolist()}
    return [slice(start, stop) for start, stop in pairwise(sorted(cuts))]
