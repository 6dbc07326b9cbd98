"""Exact nearest neighbours by blocked matrix products.

Products in float32 only rule points out, by a bound on their rounding error. Whatever they leave in is measured from
its differences in float64, so neither cancellation nor the data's units can change the answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from cccdist.arrays import Array, even_slices
from cccdist.jit import inlined_kernel, kernel, summing_kernel

METRICS = "sqeuclidean", "euclidean", "cosine"
_TILE, _LEAST_TILE, _TILE_VALUES = 1024, 64, 1 << 23
_SPARSE_HEIGHT, _SPARSE_BREADTH, _STRIP = 2048, 128, 1024
_CANDIDATES_PER_TASK = 1 << 24
_SPARSE_SHARE = 1 / 8  # With more values stored, BLAS on dense tiles is faster.
# Where each row starts and stops, the columns of the values (none if dense), the values, and a factor for each row.
_Rows = tuple[Array, Array, Array, Array]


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
    rows: _Rows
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
            lengths = np.sqrt(_squared_norms(rows, centre))
            factors[:] = np.divide(1, lengths, out=np.zeros(len(chosen)), where=lengths > 0)
        if isinstance(features, np.ndarray) and factors.all():  # Any centre is right; a good one rules out more.
            some = slice(None, None, len(chosen) // 100 + 1)
            centre = np.median(features[chosen[some]] * factors[some, None], axis=0)
        norms = np.where(factors > 0, _squared_norms(rows, centre), 1)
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
            _offer(products, first, others, start <= first < stop, self.rows, state, search)
        distances = np.empty((n_queries, k))
        _finish(self.rows, state, search, distances)
        return Neighbours(found[:, :k].copy(), self._from_squares(distances))

    def to_later(self, queries: slice) -> Array:
        """The distances from each of a range of rows to all later ones: their part of SciPy's condensed matrix."""
        start, stop, _ = queries.indices(len(self))
        squares = np.empty((stop - start) * (2 * len(self) - start - stop - 1) // 2)
        _measure_later(start, stop, self.rows, np.zeros(len(self.centre)), squares)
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
                        _multiply_sparse(self.rows, first, self.unit, queries.T, products)
                    else:
                        products = (queries if first == first_query else self._tile(first, last, "C")) @ queries.T
                    yield first, first_query, products

    def _tile(self, start: int, stop: int, order: Literal["C", "F"]) -> Array:
        tile = _aligned_zeros((stop - start, len(self.centre)), order)
        _fill_tile(self.rows, start, self.centre, self.unit, tile)
        return tile


def _aligned_zeros(shape: tuple[int, int], order: Literal["C", "F"]) -> Array:
    """float32, from the start of a cache line. Vectors that straddle two lines take a third longer."""
    zeros = np.zeros(shape[0] * shape[1] + 16, np.float32)
    return zeros[-zeros.ctypes.data % 64 // 4 :][: shape[0] * shape[1]].reshape(shape, order=order)


def _room(k: int) -> int:
    return 2 * k + 32


@summing_kernel
def _compare(rows: _Rows, row: Any, point: Array) -> tuple[float, float]:
    """Over the columns that a row stores: its squared distance from a dense point, and that point's squared norm."""
    spans, indices, data, factors = rows
    values, columns = data[spans[row, 0] : spans[row, 1]], indices[spans[row, 0] : spans[row, 1]]
    apart, covered, factor = 0.0, 0.0, factors[row]
    if len(indices):
        for at in range(len(values)):
            apart += (values[at] * factor - point[columns[at]]) ** 2
            covered += point[columns[at]] ** 2
    else:
        for at in range(len(values)):
            apart += (values[at] * factor - point[at]) ** 2
    return apart, covered


@kernel
def _squared_norms(rows: _Rows, centre: Array) -> Array:
    norms = np.empty(len(rows[3]))
    for row in range(len(norms)):
        norms[row] = _compare(rows, row, centre)[0]
    return norms


@kernel
def _fill_tile(rows: _Rows, first: int, centre: Array, unit: float, tile: Array) -> None:
    spans, indices, data, factors = rows
    for row in range(first, first + len(tile)):
        values, line, factor = data[spans[row, 0] : spans[row, 1]], tile[row - first], factors[row]
        if len(indices):
            for at in range(len(values)):
                line[indices[spans[row, 0] + at]] = values[at] * factor * unit
        else:
            for at in range(len(values)):
                line[at] = (values[at] * factor - centre[at]) * unit


@kernel
def _multiply_sparse(rows: _Rows, first: int, unit: float, columns: Array, products: Array) -> None:
    """Add the products of sparse rows with `columns`, float32[width, queries], by strips that the cache holds."""
    spans, indices, data, factors = rows
    reached = np.empty(len(products), np.int64)
    for row in range(len(products)):
        reached[row] = spans[first + row, 0]
    for strip_end in range(_STRIP, len(columns) + _STRIP, _STRIP):
        for row in range(len(products)):
            at, end, factor = reached[row], spans[first + row, 1], factors[first + row] * unit
            while at + 8 <= end and indices[at] < strip_end:  # Eight at a time, as storing the sums is slow.
                a, b = _four(indices, data, at, factor), _four(indices, data, at + 4, factor)
                for q in range(products.shape[1]):
                    products[row, q] += _weighted(a, columns, q) + _weighted(b, columns, q)
                at += 8
            reached[row] = at
    for row in range(len(products)):
        for at in range(reached[row], spans[first + row, 1]):
            value, column = np.float32(data[at] * factors[first + row] * unit), indices[at]
            for q in range(products.shape[1]):
                products[row, q] += value * columns[column, q]


@inlined_kernel
def _four(indices: Array, data: Array, at: int, factor: float) -> tuple[Any, ...]:
    """Columns, and their values."""
    i, j, m, n = np.uint64(at), np.uint64(at + 1), np.uint64(at + 2), np.uint64(at + 3)
    a, b = np.float32(data[i] * factor), np.float32(data[j] * factor)
    c, d = np.float32(data[m] * factor), np.float32(data[n] * factor)
    return indices[i], indices[j], indices[m], indices[n], a, b, c, d


@inlined_kernel
def _weighted(four: tuple[Any, ...], columns: Array, q: int) -> Any:
    i, j, m, n, a, b, c, d = four
    return a * columns[i, q] + b * columns[j, q] + (c * columns[m, q] + d * columns[n, q])


@kernel
def _offer(products: Array, first: int, first_query: int, mutual: bool, rows: _Rows, state: Any, search: Any) -> None:
    """List each point of a tile with the queries that it may be near; if it is `mutual`ly a query, them with it too.

    state, for each query: its candidates, lower bounds of their distances, their number, and a distance that k
    points are known to be within. search: k, the first query, the unit of squares, lower bounds of the norms, their
    errors, for each query the steps within which k identical points follow it, and a dense row of zeros.
    """
    found, bounds, counts, limits = state
    _, start, _, norms, _, steps, _ = search
    near, flags = np.empty(products.shape[1] + 8, np.uint32), np.zeros(products.shape[1] // 8 * 8 + 8, np.uint8)
    their_norms, their_limits, by_eights = norms[first_query:], limits[first_query - start :], flags.view(np.uint64)
    for point in range(first, first + len(products)):
        line, norm, n_near = products[point - first], norms[point], np.uint64(0)
        limit, n_met = (limits[point - start], point + 1 - first_query) if mutual else (-np.inf, 0)
        for at in range(len(line)):  # Apart from the listing, so that it is vectorised.
            bound = norm + their_norms[at] - 2 * line[at]
            flags[at] = ((bound <= limit) | (bound <= their_limits[at])) & (at >= n_met)
        for word in range(len(by_eights)):
            if by_eights[word]:
                for at in range(np.uint64(8 * word), np.uint64(8 * word + 8)):
                    near[n_near] = at
                    n_near += flags[at]
        for at in near[:n_near]:
            bound, query, other = norm + their_norms[at] - 2 * line[at], first_query + at, point
            for _ in range(1 + mutual):
                own = query - start
                if bound <= limits[own] and other - query + len(norms) * (other < query) <= steps[own]:
                    found[own, counts[own]], bounds[own, counts[own]] = other, bound
                    counts[own] += 1
                    if counts[own] == found.shape[1]:
                        _prune(own, rows, state, search, np.bool_(False))
                query, other = other, query


@kernel
def _prune(own: int, rows: _Rows, state: Any, search: Any, is_last: np.bool_) -> Array:
    """Drop candidates that k others surely beat. If many are left, or at last, keep the k best; give the distances."""
    k, start, unit, norms, errors, steps, _ = search
    found, bounds, counts, limits = state[0][own], state[1][own], state[2], state[3]
    values, low, high = np.empty(counts[own]), np.inf, 0.0
    for at in range(len(values)):
        values[at] = bounds[at] + 2 * (errors[start + own] + errors[found[at]])
        low, high = min(low, values[at]), max(high, values[at])
    for _ in range(24):  # Bisection, whose counting is vectorised, beats selection.
        middle, n_within = (low + high) / 2, 0
        for at in range(len(values)):
            n_within += values[at] <= middle
        low, high = (low, middle) if n_within >= k else (middle, high)
        if n_within == k:
            break
    limits[own], n_kept = min(limits[own], high), 0
    for at in range(len(values)):
        found[n_kept], bounds[n_kept] = found[at], bounds[at]
        n_kept += bounds[at] <= limits[own]
    counts[own] = n_kept
    if is_last or 2 * n_kept > k + len(found):
        _measure(start + own, found[:n_kept], rows, search[6], values)
        _sort(start + own, found[:n_kept], values, len(norms))
        counts[own], limits[own] = k, values[k - 1] * unit * (1 + 1e-9)
        for at in range(k):
            bounds[at] = values[at] * unit - errors[start + own] - errors[found[at]]
        if values[k - 1] == 0:
            steps[own] = (found[k - 1] - start - own) % len(norms)
    return values


@kernel
def _measure(query: int, found: Array, rows: _Rows, point: Array, distances: Array) -> None:
    """Put exact squared distances in `distances`."""
    spans, indices, data, factors = rows
    for at in range(spans[query, 0], spans[query, 1]):
        point[indices[at] if len(indices) else at - spans[query, 0]] = data[at] * factors[query]
    norm = _compare(rows, query, point)[1]
    for at in range(len(found)):
        apart, covered = _compare(rows, np.int64(found[at]), point)
        distances[at] = apart + max(norm - covered, 0.0) if factors[query] and factors[found[at]] else 2.0
    for column in indices[spans[query, 0] : spans[query, 1]]:
        point[column] = 0


@kernel
def _measure_later(start: int, stop: int, rows: _Rows, point: Array, distances: Array) -> None:
    later = np.empty(len(rows[3]), np.int32)
    for row in range(len(later)):
        later[row] = row
    for query in range(start, stop):
        _measure(query, later[query + 1 :], rows, point, distances)
        distances = distances[len(later) - query - 1 :]


def tie_key(distance: Any) -> Any:
    """A distance rounded to 36 bits, so that a tie stays one in any units and any order of summing."""
    spread = distance * (2.0**17 + 1)
    return spread - (spread - distance)


_tie_key = kernel(tie_key)


@kernel
def _sort(query: int, found: Array, distances: Array, n_points: int) -> None:
    keys, gap = np.empty(len(found)), len(found)
    for at in range(len(found)):
        keys[at] = _tie_key(distances[at])
    while gap > 1:  # Shell's sort: numba's own takes seconds to compile.
        gap = gap // 3 + 1 if gap > 2 else 1
        for last in range(gap, len(found)):
            at, key, other, distance = last, keys[last], found[last], distances[last]
            while at >= gap and keys[at - gap] >= key:
                if keys[at - gap] == key and (found[at - gap] - query) % n_points < (other - query) % n_points:
                    break
                keys[at], found[at], distances[at] = keys[at - gap], found[at - gap], distances[at - gap]
                at -= gap
            keys[at], found[at], distances[at] = key, other, distance


@kernel
def _finish(rows: _Rows, state: Any, search: Any, distances: Array) -> None:
    for own in range(len(distances)):
        values = _prune(own, rows, state, search, np.bool_(True))
        for at in range(distances.shape[1]):
            distances[own, at] = values[at]
