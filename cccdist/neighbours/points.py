"""Exact nearest neighbours by blocked matrix products.

Products in float32 only rule points out, by a bound on their rounding error. Whatever they leave in is measured from
its differences in float64, so neither cancellation nor the data's units can change the answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from cccdist.arrays import Array, even_slices
from cccdist.neighbours import kernels

METRICS = "sqeuclidean", "euclidean", "cosine"
_TILE, _LEAST_TILE, _TILE_VALUES = 1024, 64, 1 << 23
_SPARSE_HEIGHT, _SPARSE_BREADTH = 2048, 128
_CANDIDATES_PER_TASK = 1 << 24
_SPARSE_SHARE = 1 / 8  # With more values stored, BLAS on dense tiles is faster.


class Neighbours(NamedTuple):
    """int32 and float64 [queries, k], nearest first. A point is not its own neighbour."""

    indices: Array
    distances: Array


@dataclass(frozen=True, eq=False)
class Points:
    """Finite features, dense or SciPy sparse, made ready for a metric. float32 and float64 are not copied.

    Of points at one distance, those that follow the query, counting on from the last row to the first, come first.
    So identical points do not all choose the same few. By cosine, a row of zeros is at distance 1 from every other.

    >>> points = Points.of(np.array([[0.0], [1.0], [5.0]]), "euclidean")
    >>> points.nearest(1, slice(0, 3)).indices.tolist()
    [[1], [0], [1]]
    """

    metric: str
    rows: kernels.Rows
    centre: Array
    unit: float
    """The factor that brings the largest centred norm to 1."""
    norms: Array
    """Squared, centred and in that unit."""

    @classmethod
    def of(cls, features: Any, metric: str, chosen: Array | None = None) -> "Points":
        """`chosen` are the rows to take, in their order; by default all."""
        if metric not in METRICS:
            raise ValueError(f"metric is {metric!r}; it must be one of {METRICS}")
        n_rows, width = features.shape
        chosen = np.arange(n_rows) if chosen is None else chosen
        if isinstance(features, np.ndarray):
            indptr, indices, data = np.arange(n_rows + 1) * width, np.zeros(0, np.int32), np.ravel(features)
        else:
            csr = features.tocsr()
            if not csr.has_canonical_format:
                csr = csr.copy()
                csr.sum_duplicates()
            indptr, indices, data = csr.indptr, csr.indices.astype(np.int32, copy=False), csr.data
        spans = np.column_stack([indptr[chosen], indptr[chosen + 1]]).astype(np.int64)
        data = np.require(data, np.float32 if data.dtype == np.float32 else np.float64, ["C", "W"])
        centre, factors = np.zeros(width), np.ones(len(chosen))
        rows = spans, indices.view(np.uint32), data, factors
        if metric == "cosine":
            lengths = np.sqrt(kernels.squared_norms(rows, centre))
            factors[:] = np.divide(1, lengths, out=np.zeros(len(chosen)), where=lengths > 0)
        if isinstance(features, np.ndarray) and factors.all():  # Any centre is right; a good one rules out more.
            some = slice(None, None, len(chosen) // 100 + 1)
            centre = np.median(features[chosen[some]] * factors[some, None], axis=0)
        norms = np.where(factors > 0, kernels.squared_norms(rows, centre), 1)
        largest = float(norms.max(initial=0)) or 1.0
        return cls(metric, rows, centre, largest**-0.5, norms / largest)

    def __len__(self) -> int:
        return len(self.norms)

    def ranges(self, k: int, n_workers: int) -> list[slice]:
        """Queries for each task. Few are best: two points of one range are multiplied only once."""
        n_tasks = n_workers * -(-len(self) * _room(k) // (_CANDIDATES_PER_TASK * n_workers))
        return even_slices(len(self), _TILE * -(-len(self) // (n_tasks * _TILE)))

    def nearest(self, k: int, queries: slice) -> Neighbours:
        """The `k` nearest other points of each of a range of rows. The result does not depend on the ranges."""
        if not 0 < k < len(self):
            raise ValueError(f"k is {k}; it must be from 1 to {len(self) - 1}")
        start, stop, _ = queries.indices(len(self))
        n_queries, width = stop - start, len(self.centre)
        errors = (np.diff(self.rows[0]).max() + 16) * 2.0**-23.9 * self.norms + 1e-30
        found = np.empty((n_queries, _room(k)), np.int32)
        state = found, np.empty(found.shape, np.float32), np.zeros(n_queries, np.int64), np.full(n_queries, np.inf)
        search = k, start, self.unit**2, self.norms - errors, errors, np.full(n_queries, len(self)), np.zeros(width)
        for first, others, products in self._products(start, stop):
            kernels.offer(products, first, others, start <= first < stop, self.rows, state, search)
        distances = np.empty((n_queries, k))
        kernels.finish(self.rows, state, search, distances)
        return Neighbours(found[:, :k].copy(), self._from_squares(distances))

    def to_later(self, queries: slice) -> Array:
        """The distances from each of a range of rows to all later ones: their part of SciPy's condensed matrix."""
        start, stop, _ = queries.indices(len(self))
        squares = np.empty((stop - start) * (2 * len(self) - start - stop - 1) // 2)
        kernels.measure_later(start, stop, self.rows, np.zeros(len(self.centre)), squares)
        return self._from_squares(squares)

    def _from_squares(self, squares: Array) -> Array:
        return np.sqrt(squares) if self.metric == "euclidean" else squares / 2 if self.metric == "cosine" else squares

    def _products(self, start: int, stop: int) -> Iterator[tuple[int, int, Array]]:
        """Tiles of points by queries, each with its first point and first query. Two queries meet only once."""
        width = len(self.centre)
        is_sparse = np.diff(self.rows[0]).mean() < _SPARSE_SHARE * width
        side = max(_LEAST_TILE, min(_TILE, _TILE_VALUES // width))
        height, breadth = (_SPARSE_HEIGHT, _SPARSE_BREADTH) if is_sparse else (side, side)
        for first_query in range(start, stop, breadth):
            last_query = min(first_query + breadth, stop)
            queries = self._tile(first_query, last_query, "F" if is_sparse else "C")
            for low, high in ((0, start), (start, last_query), (stop, len(self))):
                for first in range(low, high, height):
                    last = min(first + height, high)
                    if is_sparse:
                        products = _aligned_zeros((last - first, len(queries)), "C")
                        kernels.multiply_sparse(self.rows, first, self.unit, queries.T, products)
                    else:
                        products = (queries if first == first_query else self._tile(first, last, "C")) @ queries.T
                    yield first, first_query, products

    def _tile(self, start: int, stop: int, order: Literal["C", "F"]) -> Array:
        tile = _aligned_zeros((stop - start, len(self.centre)), order)
        kernels.fill_tile(self.rows, start, self.centre, self.unit, tile)
        return tile


def _aligned_zeros(shape: tuple[int, int], order: Literal["C", "F"]) -> Array:
    """float32, from the start of a cache line. Vectors that straddle two lines take a third longer."""
    zeros = np.zeros(shape[0] * shape[1] + 16, np.float32)
    return zeros[-zeros.ctypes.data % 64 // 4 :][: shape[0] * shape[1]].reshape(shape, order=order)


def _room(k: int) -> int:
    return 2 * k + 32
