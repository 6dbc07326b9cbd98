"""The nearest neighbours of many cells, in time that grows with their number.

k-means cuts the cells into parts. Each cell belongs to the nearest part, and is a guest of the next nearest.
Its neighbours are the exact ones among the members and the guests of its own part.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from cccdist.arrays import Array, even_slices, offsets_of
from cccdist.engine.executor import Executor
from cccdist.jit import kernel
from cccdist.neighbours.points import Neighbours, Points

MOST_EXACT = 20_000
_CELLS_PER_PART, _PARTS_PER_CELL = 512, 16
_SAMPLED_PER_PART, _LLOYD_STEPS = 40, 6
_ROWS_PER_TASK, _ROWS_PER_PRODUCT = 1 << 14, 256


def nearest_cells(features: Array, k: int, seed: int, executor: Executor) -> Neighbours:
    """By squared distance. Among up to `MOST_EXACT` cells, they are exact."""
    if len(features) <= MOST_EXACT:
        points = Points.of(features, "sqeuclidean")
        found = executor.map("Finding neighbours", partial(points.nearest, k), points.ranges(k, executor.workers))
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))
    parts = _parts(features, k, np.random.default_rng([seed, 6]), replace(executor.here(), quiet=True))
    members, guests = zip(*parts, strict=True)
    found = executor.map("Finding neighbours", partial(_search, features, k), members, guests)
    order = np.argsort(np.concatenate(members))
    return Neighbours(*(np.concatenate(each)[order] for each in zip(*found, strict=True)))


def _search(features: Array, k: int, members: Array, guests: Array) -> Neighbours:
    chosen = np.concatenate([members, guests])
    indices, distances = Points.of(features, "sqeuclidean", chosen).nearest(k, slice(0, len(members)))
    return Neighbours(chosen[indices], distances)


def _parts(features: Array, k: int, rng: np.random.Generator, executor: Executor) -> list[tuple[Array, Array]]:
    """The members and the guests of each."""
    n_parts = len(features) // _CELLS_PER_PART
    sample = features[rng.permutation(len(features))[: _SAMPLED_PER_PART * n_parts]]
    centres = sample[:n_parts]
    for _ in range(_LLOYD_STEPS):
        own = _nearest_centres(sample, centres, 1, executor).ravel()
        members = csr_array((np.ones(len(own)), (np.unique(own, return_inverse=True)[1], np.arange(len(own)))))
        centres = (members @ sample / members.sum(axis=1)[:, None]).astype(features.dtype)
    sizes = np.bincount(_nearest_centres(features, centres, 1, executor).ravel(), minlength=len(centres))
    centres = centres[sizes > k]  # Outliers have few guests, and so need neighbours from a larger part.
    nearest = _nearest_centres(features, centres, min(_PARTS_PER_CELL, len(centres)), executor)
    return [
        (some, guests)
        for own, guests in zip(*(_cells_of(each, len(centres)) for each in np.hsplit(nearest, [1])), strict=True)
        if len(own)
        # No centres can part identical cells.
        for some in np.array_split(own, len(own) // (_CELLS_PER_PART * _PARTS_PER_CELL) + 1)
    ]


def _cells_of(parts: Array, n_parts: int) -> list[Array]:
    """From the parts of each cell, the cells of each part."""
    arrays = np.ones(parts.size, bool), parts.ravel(), offsets_of(np.full(len(parts), parts.shape[1]))
    by_part = csr_array(arrays, shape=(len(parts), n_parts)).tocsc()
    return np.split(by_part.indices.astype(np.int32), by_part.indptr[1:-1])


def _nearest_centres(features: Array, centres: Array, n: int, executor: Executor) -> Array:
    """int32[cells, n], the nearest first. The blocks are fixed, as they decide the products' rounding."""
    nearest, halves = np.empty((len(features), n), np.int32), (centres**2).sum(axis=1) / 2

    def fill(rows: slice) -> None:
        for some in even_slices(rows.stop - rows.start, _ROWS_PER_PRODUCT):
            _list_least(halves - features[rows][some] @ centres.T, nearest[rows][some])

    executor.map("Parting cells", fill, even_slices(len(features), _ROWS_PER_TASK))
    return nearest


@kernel
def _list_least(values: Array, columns: Array) -> None:
    """Fill each row of `columns` with those of the row's least values, rising. The first wins a tie."""
    least = np.empty(columns.shape[1])
    for row in range(len(values)):
        least[:], limit = np.inf, np.inf
        for column in range(values.shape[1]):
            if values[row, column] < limit:
                at = len(least) - 1
                while at and least[at - 1] > values[row, column]:
                    least[at], columns[row, at] = least[at - 1], columns[row, at - 1]
                    at -= 1
                least[at], columns[row, at] = values[row, column], column
                limit = least[-1]
