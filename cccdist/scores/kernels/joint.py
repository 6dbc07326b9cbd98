"""The tail of the average or the product of two independent nulls: a sum over the cells of one, A.

Sums run in a fixed order, or side by side, so that their last bits are not left to the compiler.
"""

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import STACK_ITEMS, borrowing_kernel, kernel, on_stack
from cccdist.scores.kernels.distribution import (
    HEADER,
    IS_LATTICE,
    MEAN,
    START,
    STEP,
    TIE,
    centre,
    grid_of,
    index_of,
    knot,
    place_of,
    survival_on,
)

# A sum stops when all that is left could not change it by more than this share.
_NEGLIGIBLE = 1e-8


@borrowing_kernel
def joint_tail(a: Array, b: Array, weight_a: float, threshold: float) -> float:
    """P(A > 0, B > 0, and their combination >= threshold).

    The combination is weight_a * A + (1 - weight_a) * B, or A * B if `weight_a` is 0.
    """
    is_product = weight_a == 0
    # Summing over the narrower null leaves the interpolation to the smoother one. The choice does not depend
    # on the threshold, so the tail falls as the threshold rises.
    if a[IS_LATTICE]:
        swap = len(a) > len(b)
    elif is_product:
        swap = a[STEP] * b[MEAN] > b[STEP] * a[MEAN]
    else:
        swap = a[STEP] * weight_a > b[STEP] * (1 - weight_a)
    if swap:
        a, b, weight_a = b, a, 1 - weight_a
    if not a[IS_LATTICE]:
        return _smooth_tail(a, b, weight_a, threshold, is_product)
    if weight_a == 0.5 and a[STEP] == b[STEP]:
        return _even_lattice_tail(a, b, 2 * threshold)
    return _lattice_tail(a, b, weight_a, threshold, is_product)


@borrowing_kernel
def _smooth_tail(a: Array, b: Array, weight_a: float, threshold: float, is_product: bool) -> float:
    (first, end), grid_a, grid_b = _open_cells(a, b, weight_a, threshold, is_product), grid_of(a), grid_of(b)
    places, lower, upper = on_stack(np.uint32), on_stack(np.float64), on_stack(np.float64)
    lower_sum = upper_sum = 0.0
    for start in range(first, end, STACK_ITEMS):
        if _at_most(a, b, start) < _NEGLIGIBLE * lower_sum:
            break
        n_lanes = min(STACK_ITEMS, end - start)
        for lane in range(n_lanes):
            needed = _needed(centre(grid_a, np.int32(start + lane)), weight_a, threshold, is_product)
            mass, (place, share) = _mass(a, start + lane), place_of(grid_b, needed)
            places[lane], lower[lane], upper[lane] = place, mass * (1 - share), mass * share
        # Neighbours are read quicker one cell at a time than by two of the processor's gathers.
        for lane in range(n_lanes):
            lower_sum += lower[lane] * b[places[lane]]
            upper_sum += upper[lane] * b[np.uint64(places[lane]) + np.uint64(1)]
    return _at_most(a, b, end) + lower_sum + upper_sum


@borrowing_kernel
def _lattice_tail(a: Array, b: Array, weight_a: float, threshold: float, is_product: bool) -> float:
    (first, end), grid_a, grid_b = _open_cells(a, b, weight_a, threshold, is_product), grid_of(a), grid_of(b)
    sums = on_stack(np.float64)
    _clear(sums)
    for start in range(first, end, STACK_ITEMS):
        if _at_most(a, b, start) < _NEGLIGIBLE * (sums[0] + sums[STACK_ITEMS - 1]):
            break
        for lane in range(min(STACK_ITEMS, end - start)):
            needed = _needed(centre(grid_a, np.int32(start + lane)), weight_a, threshold, is_product)
            sums[lane] += _mass(a, start + lane) * survival_on(grid_b, b, needed)
    return _at_most(a, b, end) + _total(sums)


@borrowing_kernel
def _even_lattice_tail(a: Array, b: Array, total: float) -> float:
    """Of A + B on lattices of one step, where each knot up in A is one down in B."""
    n_a, n_b = len(a) - HEADER - 1, len(b) - HEADER - 1
    reach = int(min(max((total - a[START] - b[START]) / a[STEP] + (1 - TIE), 0.0), n_a + n_b))
    sums, end = on_stack(np.float64), min(reach, n_a)
    _clear(sums)
    for start in range(max(reach - n_b, 0), end, STACK_ITEMS):
        if _at_most(a, b, start) < _NEGLIGIBLE * (sums[0] + sums[STACK_ITEMS - 1]):
            break
        for lane in range(min(STACK_ITEMS, end - start)):
            sums[lane] += _mass(a, start + lane) * b[np.uint64(HEADER + reach - start - lane)]
    return _at_most(a, b, end) + _total(sums)


@borrowing_kernel
def _open_cells(a: Array, b: Array, weight_a: float, threshold: float, is_product: bool) -> tuple[int, int]:
    """Below the first of these cells of A no B reaches the threshold, and from the second on every B does."""
    grid_a, grid_b = grid_of(a), grid_of(b)
    too_low = _needed(knot(grid_b, grid_b.n_cells), 1 - weight_a, threshold, is_product)
    ample = _needed(grid_b.start, 1 - weight_a, threshold, is_product)
    first = int(min(max(index_of(grid_a, too_low) - 1, 0.0), grid_a.n_cells))
    end = int(min(max(index_of(grid_a, ample) + 2, 0.0), grid_a.n_cells))
    # A few more cells cost less than a loop over the last ones alone.
    whole_vectors = end - first + (first - end) % (STACK_ITEMS // 2)
    end = min(first + whole_vectors, int(grid_a.n_cells))
    return max(end - whole_vectors, 0), end


@kernel
def _needed(value: float, weight: float, threshold: float, is_product: bool) -> float:
    """What the other side must be to reach the threshold, beside a value of this weight."""
    return threshold / value if is_product else (threshold - weight * value) * (1 / (1 - weight))


@borrowing_kernel
def _at_most(a: Array, b: Array, cell: int) -> float:
    """What the cells of A from this one on add, if every B reaches the threshold."""
    return a[HEADER + cell] * b[HEADER]


@borrowing_kernel
def _mass(null: Array, cell: int) -> float:
    return null[np.uint64(HEADER + cell)] - null[np.uint64(HEADER + cell + 1)]


@kernel
def _clear(sums: Array) -> None:
    for lane in range(STACK_ITEMS):
        sums[lane] = 0


@kernel
def _total(sums: Array) -> float:
    total = 0.0
    for lane in range(STACK_ITEMS // 2):
        total += sums[lane] + sums[STACK_ITEMS // 2 + lane]
    return total
