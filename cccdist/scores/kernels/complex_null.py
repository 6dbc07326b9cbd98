"""Nulls of the minimum and of the average of a complex's subunits, taken as independent."""

import math

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import kernel
from cccdist.scores.kernels.distribution import (
    BULK_CELLS,
    CELLS,
    HEADER,
    IS_LATTICE,
    MEAN,
    SD,
    START,
    STEP,
    add_convolution,
    grid_of,
    knot,
    new_lattice,
    new_smooth,
    null_at,
    pack,
    set_moments,
    survival,
    survival_on,
)
from cccdist.scores.kernels.joint import joint_tail

_NO_ZEROS = 1 - 1e-10


@kernel
def _top(null: Array) -> float:
    return knot(grid_of(null), len(null) - HEADER - 2.0)


@kernel
def _bulk_end(null: Array) -> float:
    return null[START] + BULK_CELLS * null[STEP]


@kernel
def _minimum(a: Array, b: Array) -> Array:
    start, top = min(a[START], b[START]), min(_top(a), _top(b))
    if a[IS_LATTICE]:
        null = new_lattice(start, a[STEP], round((top - start) / a[STEP]) + 1)
    else:
        null = new_smooth(start, min(_bulk_end(a), _bulk_end(b)), top)
    grid, grid_a, grid_b = grid_of(null), grid_of(a), grid_of(b)
    for at in range(len(null) - HEADER - 1):
        x = knot(grid, float(at))
        null[HEADER + at] = survival_on(grid_a, a, x) * survival_on(grid_b, b, x)
    set_moments(null)
    return null


@kernel
def _masses(null: Array) -> Array:
    masses = np.empty(len(null) - HEADER - 1)
    for at in range(len(masses)):
        masses[at] = null[HEADER + at] - null[HEADER + at + 1]
    return masses


@kernel
def _lattice_average(a: Array, n_in_a: int, b: Array) -> Array:
    """Knots count whole bins, of the sum over the subunits; a zero on one side leaves the other alone."""
    first_a, first_b = round(a[START] / a[STEP]), round(b[START] / b[STEP])
    masses_a, masses_b = _masses(a), _masses(b)
    a_alone, b_alone = b[HEADER] < _NO_ZEROS, a[HEADER] < _NO_ZEROS
    first = min(first_a if a_alone else first_a + first_b, first_b if b_alone else first_a + first_b)
    step = b[STEP] / (n_in_a + 1)
    null = new_lattice(first * step, step, first_a + first_b - first + len(masses_a) + len(masses_b) - 1)
    masses = null[HEADER:]
    add_convolution(masses_a, masses_b, masses[first_a + first_b - first :])
    if a_alone:
        add_convolution(np.full(1, 1 - b[HEADER]), masses_a, masses[first_a - first :])
    if b_alone:
        add_convolution(np.full(1, 1 - a[HEADER]), masses_b, masses[first_b - first :])
    for at in range(len(masses) - 2, -1, -1):
        masses[at] += masses[at + 1]
    return null


@kernel
def _smooth_average(a: Array, n_in_a: int, b: Array) -> Array:
    weight_a, weight_b = n_in_a / (n_in_a + 1), 1 / (n_in_a + 1)
    mean = weight_a * a[MEAN] + weight_b * b[MEAN]
    sd = math.hypot(weight_a * a[SD], weight_b * b[SD])
    below = math.hypot(weight_a * (a[MEAN] - a[START]), weight_b * (b[MEAN] - b[START]))
    above = math.hypot(weight_a * (_bulk_end(a) - a[MEAN]), weight_b * (_bulk_end(b) - b[MEAN]))
    null = new_smooth(max(mean - max(below, 5 * sd), 0.0), mean + above, weight_a * _top(a) + weight_b * _top(b))
    null[MEAN], null[SD] = mean, sd
    zero_a, zero_b = max(1 - a[HEADER], 0.0), max(1 - b[HEADER], 0.0)
    null[HEADER] = a[HEADER] + zero_a * b[HEADER]
    for at in range(1, CELLS):
        x = knot(grid_of(null), float(at))
        tail = joint_tail(a, b, weight_a, x) + zero_b * survival(a, x / weight_a) + zero_a * survival(b, x / weight_b)
        if tail == 0:
            break
        null[HEADER + at] = min(tail, null[HEADER + at - 1])
    return null


@kernel
def complex_nulls(sides: Array, subunits: Array, packed: Array, offsets: Array, average: bool) -> tuple[Array, Array]:
    """Packed nulls of `sides`, and their lengths.

    subunits: int64[sides, most subunits], genes padded with -1. offsets: int64[genes], into `packed`.
    """
    nulls = [np.empty(0)]
    lengths = np.empty(len(sides), np.int64)
    for at, side in enumerate(sides):
        null = null_at(packed, offsets[subunits[side, 0]])
        for n_joined in range(1, subunits.shape[1]):
            if subunits[side, n_joined] < 0:
                break
            other = null_at(packed, offsets[subunits[side, n_joined]])
            if not average:
                null = _minimum(null, other)
            elif null[IS_LATTICE]:
                null = _lattice_average(null, n_joined, other)
            else:
                null = _smooth_average(null, n_joined, other)
        nulls.append(null)
        lengths[at] = len(null)
    return pack(nulls), lengths
