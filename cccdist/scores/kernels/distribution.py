"""A null distribution of a value X >= 0, as one float64 array: a header, then P(X >= knot, X > 0).

The last entry is 0, and what the first lacks of 1 is the mass at zero. Survival is stored, and never one minus
a sum, so that tails keep their precision down to 1e-300.

A *lattice* null (of a quantile) has its mass on evenly spaced knots. A *smooth* null (of a mean) spreads it
between knots, which are evenly spaced over the bulk and ever wider apart in the far tail.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import borrowing_kernel, inlined_kernel, kernel

SIZE, START, STEP, GROWTH, IS_LATTICE, MEAN, SD, HEADER = range(8)
BULK_CELLS = 128
CELLS = 224
SMALLEST_P = 1e-300
LOG_SMALLEST_P = -700.0
# Lattice values that differ by less than this share of a step are a tie, split only by rounding.
TIE = 1e-7


@kernel
def new_lattice(start: float, step: float, n_knots: int) -> Array:
    null = np.zeros(HEADER + n_knots + 1)
    null[SIZE], null[START], null[STEP], null[IS_LATTICE] = len(null), start, step, 1
    return null


@kernel
def new_smooth(start: float, bulk_end: float, top: float) -> Array:
    """Knots from `start`, even up to `bulk_end`; the last that may hold mass is `top`."""
    null = np.zeros(HEADER + CELLS + 1)
    step = max(min((bulk_end - start) / BULK_CELLS, (top - start) / (CELLS - 1)), 1e-12)
    growth = max((top - start) / step - (CELLS - 1), 0.0) / (CELLS - 1 - BULK_CELLS) ** 2
    if growth < 1e-6:  # Too little to invert without losing digits, so the even cells take it up.
        step, growth = max((top - start) / (CELLS - 1), 1e-12), 0.0
    null[SIZE], null[START], null[STEP], null[GROWTH] = len(null), start, step, growth
    return null


@inlined_kernel
def null_at(packed: Array, offset: int) -> Array:
    return packed[offset : offset + int(packed[offset + SIZE])]


@kernel
def pack(nulls: list[Array]) -> Array:
    size = 0
    for null in nulls:
        size += len(null)
    packed = np.empty(size)
    size = 0
    for null in nulls:
        for at in range(len(null)):
            packed[size + at] = null[at]
        size += len(null)
    return packed


class Grid(NamedTuple):
    """A null's knots, as scalars that stay in registers and spare the inner loops their divisions."""

    start: float
    step: float
    growth: float
    per_step: float
    per_growth: float
    n_cells: float
    is_lattice: bool


@borrowing_kernel
def grid_of(null: Array) -> Grid:
    growth = null[GROWTH]
    return Grid(
        null[START],
        null[STEP],
        growth,
        1 / null[STEP],
        0.5 / growth,
        float(len(null) - HEADER - 1),
        null[IS_LATTICE] > 0,
    )


@kernel
def knot(grid: Grid, index: float) -> float:
    beyond = max(index - BULK_CELLS, 0.0)
    return grid.start + grid.step * (index + grid.growth * beyond * beyond)


@kernel
def centre(grid: Grid, cell: Any) -> float:
    """Where the mass `null[HEADER + cell] - null[HEADER + cell + 1]` lies."""
    return grid.start + grid.step * cell if grid.is_lattice else knot(grid, cell + 0.5)


@kernel
def index_of(grid: Grid, x: float) -> float:
    """The inverse of `knot`."""
    index = (x - grid.start) * grid.per_step
    if index > BULK_CELLS and grid.growth > 0:
        return BULK_CELLS + (math.sqrt(1 + 4 * grid.growth * (index - BULK_CELLS)) - 1) * grid.per_growth
    return index


@kernel
def place_of(grid: Grid, x: float) -> tuple[np.uint32, float]:
    """The entry of a null at or below x, and the weight of the next one, which on a lattice is 0."""
    if grid.is_lattice:
        index = min(max((x - grid.start) * grid.per_step + (1 - TIE), 0.0), grid.n_cells)
        return np.uint32(HEADER + np.int32(index)), 0.0
    index = min(max(index_of(grid, x), 0.0), grid.n_cells)
    cell = np.int32(min(index, grid.n_cells - 1))
    return np.uint32(HEADER + cell), index - cell


@borrowing_kernel
def survival_on(grid: Grid, null: Array, x: float) -> float:
    """P(X >= x and X > 0)."""
    place, share = place_of(grid, x)
    return null[place] if grid.is_lattice else null[place] * (1 - share) + null[np.uint32(place + 1)] * share


@kernel
def survival(null: Array, x: float) -> float:
    return survival_on(grid_of(null), null, x)


@kernel
def set_moments(null: Array) -> None:
    """Fill in MEAN and SD from the masses."""
    grid, mean = grid_of(null), 0.0
    for cell in range(len(null) - HEADER - 1):
        mean += (null[HEADER + cell] - null[HEADER + cell + 1]) * centre(grid, cell)
    variance = max(1 - null[HEADER], 0.0) * mean * mean
    for cell in range(len(null) - HEADER - 1):
        variance += (null[HEADER + cell] - null[HEADER + cell + 1]) * (centre(grid, cell) - mean) ** 2
    null[MEAN], null[SD] = mean, math.sqrt(max(variance, 0.0))


@kernel
def add_convolution(a: Array, b: Array, out: Array) -> None:
    """Add the convolution of two arrays of masses to `out`. Unlike an FFT, it keeps tiny masses exact."""
    for at in range(len(a)):
        mass = a[at]
        if mass > 0:
            shifted = out[at : at + len(b)]
            for other in range(len(b)):
                shifted[other] += mass * b[other]


@kernel
def log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
