"""The null of a gene's mean over n cells drawn, without replacement, from N.

Of the M cells that express the gene, the number K drawn is hypergeometric. Given K = k, the sum is that of k
of the M non-zero values: an exact convolution for small k (or small M - k), and otherwise a normal-power law
with the exact mean, variance and skew. The null is the mixture over k.
"""

import math

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import borrowing_kernel, inlined_kernel, kernel, on_stack
from cccdist.scores.kernels.distribution import (
    CELLS,
    HEADER,
    LOG_SMALLEST_P,
    MEAN,
    SD,
    Grid,
    add_convolution,
    grid_of,
    index_of,
    knot,
    log_choose,
    new_smooth,
    pack,
)

EXACT_DRAWS = 16
_VALUE_STEPS = 48
_KNOTS_PER_BLOCK = 16
_TABLE_SIZE = EXACT_DRAWS * (EXACT_DRAWS + 1) // 2 * _VALUE_STEPS + 3 * EXACT_DRAWS

# Columns of the statistics of a gene's non-zero values.
COUNT, AVERAGE, VARIANCE, THIRD_MOMENT, LOWEST, RANGE, TABLE_VARIANCE, N_STATISTICS = range(8)
# Rows of the terms of a mixture. BEST is the chance of the one best draw, whose sum is LARGEST. Below the knot FIRST,
# the sum is certain to be reached. REACH is the most standard deviations at which a term still counts.
DRAWS, WEIGHT, BEST, REACH, LARGEST, TERM_SD, SKEW, FIRST, N_ROWS = range(9)

_Z_STEPS, _Z_LOWEST, _Z_HIGHEST = 64, -6, 38
NORMAL_TAIL = np.array(
    [math.erfc(at / _Z_STEPS / math.sqrt(2)) / 2 for at in range(_Z_LOWEST * _Z_STEPS, _Z_HIGHEST * _Z_STEPS + 1)]
)


@kernel
def describe_values(at_least: Array, totals: Array, width: float) -> tuple[Array, Array, Array]:
    """What the nulls of all cell types share, for each gene.

    at_least: int64[genes, bins], the cells in each bin or above, ending in 0. totals: float64[genes].
    Returns the statistics, the sum of the values in each bin or above, and the tables of `_tabulate_sums`.
    """
    n_genes, n_bins = at_least.shape
    statistics = np.zeros((n_genes, N_STATISTICS))
    top_sums = np.zeros((n_genes, n_bins))
    tables = np.zeros((n_genes, _TABLE_SIZE))
    for gene in range(n_genes):
        cells, sums, row = at_least[gene], top_sums[gene], statistics[gene]
        if cells[1] == 0:
            continue
        lowest = highest = 0
        for at in range(n_bins - 2, 0, -1):
            sums[at] = sums[at + 1] + (cells[at] - cells[at + 1]) * at * width
            if cells[at] > cells[at + 1]:
                lowest, highest = at, max(highest, at)
        binned_mean = sums[1] / cells[1]
        shift = totals[gene] / cells[1] - binned_mean  # Makes the histogram's mean the exact one.
        row[COUNT], row[AVERAGE] = cells[1], binned_mean + shift
        row[LOWEST], row[RANGE] = lowest * width + shift, max(highest - lowest, 1) * width
        masses = np.zeros(_VALUE_STEPS + 1)
        for at in range(1, highest + 1):
            sums[at] += cells[at] * shift
            share, deviation = (cells[at] - cells[at + 1]) / cells[1], at * width - binned_mean
            row[VARIANCE] += share * deviation**2
            row[THIRD_MOMENT] += share * deviation**3
            if share > 0:
                place = (at - lowest) / max(highest - lowest, 1) * _VALUE_STEPS
                below = min(int(place), _VALUE_STEPS - 1)
                masses[below] += share * (below + 1 - place)
                masses[below + 1] += share * (place - below)
        row[VARIANCE] = max(row[VARIANCE], width**2 / 12)
        centre = (row[AVERAGE] - row[LOWEST]) / row[RANGE] * _VALUE_STEPS
        for at in range(len(masses)):
            row[TABLE_VARIANCE] += masses[at] * (at - centre) ** 2
        _tabulate_sums(masses, tables[gene])
    return statistics, top_sums, tables


@inlined_kernel
def _table_of(tables: Array, draws: int) -> Array:
    start = draws * (draws - 1) // 2 * _VALUE_STEPS + 3 * (draws - 1)
    return tables[start : start + draws * _VALUE_STEPS + 3]


@kernel
def _tabulate_sums(masses: Array, tables: Array) -> None:
    """For k = 1..EXACT_DRAWS, the survival of the sum of k draws from `masses`."""
    sum_masses = np.ones(1)
    for draws in range(1, EXACT_DRAWS + 1):
        widened = np.zeros(draws * _VALUE_STEPS + 1)
        add_convolution(masses, sum_masses, widened)
        sum_masses, table = widened, _table_of(tables, draws)
        for at in range(len(widened) - 1, -1, -1):
            table[at] = table[at + 1] + widened[at]


@borrowing_kernel
def _interpolate(table: Array, place: float) -> float:
    place = min(max(place, 0.0), len(table) - 1.5)
    below = np.int32(place)
    return table[np.uint32(below)] * (below + 1 - place) + table[np.uint32(below + 1)] * (place - below)


@kernel
def _as_normal(x: float, skew: float, three_over_skew: float) -> float:
    """The normal score with the tail that the standardised value x has under the given skew."""
    if skew < 1e-6:  # Inverting the power law would bound the upper tail, and give p = 0 beyond the bound.
        x = max(x, -abs(three_over_skew))
        return x - skew * (x * x - 1) * (1 / 6)
    root = 1 + skew * (skew + 6 * x) * (1 / 9)
    return (math.sqrt(root) - 1) * three_over_skew if root > 0 else -math.inf


@kernel
def _sum_moments(count: float, draws: float, variance: float, third_moment: float) -> tuple[float, float]:
    """Standard deviation and skew of the sum of `draws` of `count` values."""
    spread = draws * (count - draws) / max(count - 1, 1)
    sd = math.sqrt(spread * variance)
    return sd, (count - 2 * draws) * third_moment / ((count - 2) * variance * sd) if sd > 0 and count > 2 else 0.0


@borrowing_kernel
def _add_term(
    null: Array, grid: Grid, n: int, terms: Array, term: int, statistics: Array, tables: Array, knots: tuple[int, int]
) -> None:
    """Add the term's weight * P(its sum >= n * knot) at the `knots` where that probability is below 1."""
    draws, weight, least, largest = terms[DRAWS, term], terms[WEIGHT, term], terms[BEST, term], terms[LARGEST, term]
    centre, per_sd, skew = draws * statistics[AVERAGE], 1 / terms[TERM_SD, term], terms[SKEW, term]
    fewer = int(min(draws, statistics[COUNT] - draws))
    table, table_sd, table_centre = _table_of(tables, min(max(fewer, 1), EXACT_DRAWS)), 0.0, 0.0
    if fewer <= EXACT_DRAWS:
        # The tables draw with replacement, so they are narrowed to the true standard deviation.
        table_sd = math.sqrt(fewer * statistics[TABLE_VARIANCE] + 1 / 12)
        table_centre = fewer * (statistics[AVERAGE] - statistics[LOWEST]) / statistics[RANGE] * _VALUE_STEPS + 0.5
    added, sign, three_over_skew = on_stack(np.float64), 1 if fewer == draws else -1, 3 / skew
    # In blocks with no early exit, which are vectorised.
    for start in range(max(int(terms[FIRST, term]), knots[0]), knots[1] if fewer else 0, _KNOTS_PER_BLOCK):
        n_knots = min(_KNOTS_PER_BLOCK, knots[1] - start)
        for at in range(n_knots):
            total = n * knot(grid, float(np.int32(start + at)))
            x = (total - centre) * per_sd
            if fewer > EXACT_DRAWS:
                tail = _interpolate(NORMAL_TAIL, (_as_normal(x, skew, three_over_skew) - _Z_LOWEST) * _Z_STEPS)
            else:
                tail = (1 - sign) / 2 + sign * _interpolate(table, table_centre + sign * x * table_sd)
            added[at] = weight * max(tail, least) if total <= largest else 0.0
        for at in range(n_knots):
            null[np.uint64(HEADER + start + at)] += added[at]
        if total > largest or added[n_knots - 1] < 1e-5 * null[HEADER + start + n_knots - 1]:
            break


@kernel
def _mixture_terms(pool: int, n: int, statistics: Array) -> tuple[Array, int]:
    """The terms by rising k, and their number; every few k stand for their neighbours. Fills in the first four rows."""
    count = int(statistics[COUNT])
    fewest, most = max(0, n + count - pool), min(n, count)
    mode = int((n + 1.0) * (count + 1) / (pool + 2))
    sd = math.sqrt(n * (count / pool) * (1 - count / pool) * (pool - n) / max(pool - 1, 1))
    # Terms this far apart, against their own width, leave ripples of less than 0.1% in their sum.
    term_sd = _sum_moments(count, mode, statistics[VARIANCE], 0.0)[0] / statistics[AVERAGE]
    stride = max(1, int(min(max(1.6 * term_sd, sd / 16), sd / 2.5)))
    first = mode - min(mode - fewest, int(6 * sd + 6)) // stride * stride
    n_terms = min((most - first) // stride + 1, int(100 * sd + 400) // stride)
    terms = np.empty((N_ROWS, n_terms))
    log_orders, total = math.lgamma(count + 1.0), 0.0
    log_scale = math.lgamma(pool - count + 1.0) - log_choose(pool, n)
    for term in range(n_terms):
        k = first + term * stride
        ways = log_orders - math.lgamma(k + 1.0) - math.lgamma(count - k + 1.0)
        log_weight = ways + log_scale - math.lgamma(n - k + 1.0) - math.lgamma(pool - count - n + k + 1.0)
        if log_weight < LOG_SMALLEST_P and k > mode:
            n_terms = term
            break
        terms[DRAWS, term], terms[WEIGHT, term], terms[REACH, term] = k, math.exp(log_weight), log_weight
        terms[BEST, term] = math.exp(-ways) if ways < -LOG_SMALLEST_P else 0.0
        total += terms[WEIGHT, term]
    log_least = math.log(total) + LOG_SMALLEST_P
    for term in range(n_terms):
        terms[WEIGHT, term] /= total
        terms[REACH, term] = math.sqrt(2 * max(terms[REACH, term] - log_least, 0.0))
    return terms, n_terms


@borrowing_kernel
def _largest_sums(draws: Array, cells: Array, sums: Array, count: float, width: float, out: Array) -> None:
    """For rising `draws`, the sum of as many of the largest values, rounded up by what binning may have taken."""
    low = len(cells) - 2
    for term in range(len(draws)):
        k = draws[term]
        while low > 8 and cells[low - 7] < k:
            low -= 8
        while low > 1 and cells[low] < k:
            low -= 1
        value = (sums[low] - sums[low + 1]) / max(cells[low] - cells[low + 1], 1)
        out[term] = (sums[low + 1] + (k - cells[low + 1]) * value + min(k, count - k) * width) * (1 + 1e-9)


@kernel
def _mean_null(
    pool: int, n: int, statistics: Array, cells: Array, sums: Array, tables: Array, width: float, only_at: float
) -> Array:
    count, average = statistics[COUNT], statistics[AVERAGE]
    if count == 0:
        return new_smooth(0.0, width, width)
    share, mean = count / pool, count * average / pool
    gap = average - mean
    variance = share * (statistics[VARIANCE] + gap**2) + (1 - share) * mean**2
    third = share * (statistics[THIRD_MOMENT] + 3 * statistics[VARIANCE] * gap + gap**3) - (1 - share) * mean**3
    sd, skew = _sum_moments(pool, n, variance, third)
    sd /= n

    terms, n_terms = _mixture_terms(pool, n, statistics)
    draws, largest, sds, skews = terms[DRAWS, :n_terms], terms[LARGEST], terms[TERM_SD], terms[SKEW]
    _largest_sums(draws, cells, sums, count, width, largest)
    # Each in a loop of its own, so that square roots and divisions are vectorised.
    value_variance, value_third, top = statistics[VARIANCE], statistics[THIRD_MOMENT], 0.0
    for term in range(n_terms):
        sds[term], skews[term] = _sum_moments(count, draws[term], value_variance, value_third)
    for term in range(n_terms):
        z = terms[REACH, term]
        top = max(top, min(largest[term], draws[term] * average + sds[term] * (z + max(skews[term], 0.0) * z * z / 6)))
    start = max(mean - sd * (5 + 3 * max(-skew, 0.0)), 0.0)
    # Pulled in by a hair, so that rounding cannot put the last knot beyond the largest sum.
    null = new_smooth(start, mean + sd * (5.5 + 5 * max(skew, 0.0)), top / n * (1 - 1e-10))
    null[MEAN], null[SD] = mean, sd

    grid, firsts = grid_of(null), terms[FIRST]
    for term in range(n_terms):
        low = draws[term] * average - sds[term] * (4 + 4 * max(-skews[term], 0.0)) if sds[term] else largest[term]
        firsts[term] = min(max(index_of(grid, low / n) + 1, 0.0), float(CELLS))

    cell = int(min(max(index_of(grid, only_at), 0), CELLS - 1))
    knots = (cell, min(cell + 2, CELLS)) if only_at > 0 else (0, CELLS)
    # By falling k, so that a term can stop where it no longer adds to those before it.
    certain = np.zeros(CELLS + 1)
    positive = 0.0
    for term in range(n_terms - 1, -1, -1):
        if draws[term] > 0:
            positive += terms[WEIGHT, term]
            certain[int(firsts[term])] += terms[WEIGHT, term]
            if firsts[term] < knots[1]:
                _add_term(null, grid, n, terms, term, statistics, tables, knots)
    above = 0.0
    for at in range(CELLS - 1, -1, -1):
        above += certain[at + 1]
        null[HEADER + at] = min(max(null[HEADER + at] + above, null[HEADER + at + 1]), positive)
    null[HEADER] = positive
    return null


@kernel
def mean_nulls(
    genes: Array,
    pool_sizes: Array,
    sizes: Array,
    at_least: Array,
    described: tuple[Array, Array, Array],
    width: float,
    only_at: Array,
) -> tuple[Array, Array]:
    """Packed nulls of `genes`, and their lengths. `pool_sizes` and `sizes`: int64, N and n of every gene.

    only_at: float64[len(genes)]. Where positive, the null need hold only at that value, which is quicker.
    """
    statistics, top_sums, tables = described
    nulls = [np.empty(0)]
    lengths = np.empty(len(genes), np.int64)
    for at, gene in enumerate(genes):
        nulls.append(
            _mean_null(
                pool_sizes[gene],
                sizes[gene],
                statistics[gene],
                at_least[gene],
                top_sums[gene],
                tables[gene],
                width,
                only_at[at],
            )
        )
        lengths[at] = len(nulls[-1])
    return pack(nulls), lengths
