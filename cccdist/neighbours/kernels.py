"""Kernels of the exact search."""

from typing import Any

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import STACK_ITEMS, inlined_kernel, kernel, on_stack

_STRIP = 1024
# Where each row starts and stops, the columns of the values (none if dense), the values, and a factor for each row.
Rows = tuple[Array, Array, Array, Array]


@kernel
def _compare(rows: Rows, row: Any, point: Array) -> tuple[float, float]:
    """Over the columns that a row stores: its squared distance from a dense point, and that point's squared norm.

    Sums run side by side. Left to the compiler's order, their last bits would differ between processes.
    """
    spans, indices, data, factors = rows
    values, columns = data[spans[row, 0] : spans[row, 1]], indices[spans[row, 0] : spans[row, 1]]
    apart, covered, factor = on_stack(np.float64), on_stack(np.float64), factors[row]
    for lane in range(STACK_ITEMS):
        apart[lane] = covered[lane] = 0
    for start in range(0, len(values), STACK_ITEMS):
        n_lanes = min(STACK_ITEMS, len(values) - start)
        if len(indices):
            for lane in range(n_lanes):
                other = point[columns[np.uint64(start + lane)]]
                apart[lane] += (values[np.uint64(start + lane)] * factor - other) ** 2
                covered[lane] += other**2
        else:
            for lane in range(n_lanes):
                apart[lane] += (values[np.uint64(start + lane)] * factor - point[np.uint64(start + lane)]) ** 2
    all_apart, all_covered = 0.0, 0.0
    for lane in range(STACK_ITEMS):
        all_apart, all_covered = all_apart + apart[lane], all_covered + covered[lane]
    return all_apart, all_covered


@kernel
def squared_norms(rows: Rows, centre: Array) -> Array:
    norms = np.empty(len(rows[3]))
    for row in range(len(norms)):
        norms[row] = _compare(rows, row, centre)[0]
    return norms


@kernel
def fill_tile(rows: Rows, first: int, centre: Array, unit: float, tile: Array) -> None:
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
def multiply_sparse(rows: Rows, first: int, unit: float, columns: Array, products: Array) -> None:
    """Add the products of sparse rows with `columns`, float32[width, queries], by strips that the cache holds."""
    spans, indices, data, factors = rows
    reached = np.empty(len(products), np.int64)
    for row in range(len(products)):
        reached[row] = spans[first + row, 0]
    for strip_end in range(_STRIP, len(columns) + _STRIP, _STRIP):
        for row in range(len(products)):
            at, end, factor = reached[row], spans[first + row, 1], factors[first + row] * unit
            while at + 8 <= end and indices[at] < strip_end:  # Eight at a time, as storing the sums is slow.
                a, b = _terms(indices, data, at, factor), _terms(indices, data, at + 4, factor)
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
def _four(items: Array, at: int) -> tuple[Any, ...]:
    return items[np.uint64(at)], items[np.uint64(at + 1)], items[np.uint64(at + 2)], items[np.uint64(at + 3)]


@inlined_kernel
def _terms(indices: Array, data: Array, at: int, factor: float) -> tuple[Any, ...]:
    """Four columns, and their values."""
    a, b, c, d = _four(data, at)
    values = np.float32(a * factor), np.float32(b * factor), np.float32(c * factor), np.float32(d * factor)
    return _four(indices, at), values


@inlined_kernel
def _weighted(terms: tuple[Any, ...], columns: Array, q: int) -> Any:
    (i, j, m, n), (a, b, c, d) = terms
    return a * columns[i, q] + b * columns[j, q] + (c * columns[m, q] + d * columns[n, q])


@kernel
def offer(products: Array, first: int, first_query: int, mutual: bool, rows: Rows, state: Any, search: Any) -> None:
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
def _prune(own: int, rows: Rows, state: Any, search: Any, is_last: np.bool_) -> Array:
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
def _measure(query: int, found: Array, rows: Rows, point: Array, distances: Array) -> None:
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
def measure_later(start: int, stop: int, rows: Rows, point: Array, distances: Array) -> None:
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
def finish(rows: Rows, state: Any, search: Any, distances: Array) -> None:
    for own in range(len(distances)):
        values = _prune(own, rows, state, search, np.bool_(True))
        for at in range(distances.shape[1]):
            distances[own, at] = values[at]
