"""The exact null of a gene's order statistic over n cells drawn, without replacement, from N.

The r-th largest of the n is in a bin or above exactly when at least r of them are among the m cells in that
bin or above. That chance depends on the gene only through m, so one table over m serves all genes.
"""

import math

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import kernel
from cccdist.scores.kernels.distribution import HEADER, LOG_SMALLEST_P, log_choose, new_lattice, pack


@kernel
def order_statistics(starts: Array, bins: Array, counts: Array, ranks: Array) -> Array:
    """int64: the bin of the `ranks[i]`-th largest value of ragged histogram i; 0 if that is a zero."""
    found = np.zeros(len(ranks), np.int64)
    for histogram in range(len(ranks)):
        left = ranks[histogram]
        for entry in range(starts[histogram + 1] - 1, starts[histogram] - 1, -1):
            left -= counts[entry]
            if left <= 0:
                found[histogram] = bins[entry]
                break
    return found


@kernel
def pool_histograms(starts: Array, bins: Array, counts: Array, place_of_gene: Array, at_least: Array) -> None:
    """Sum ragged histograms in (group, gene) order over groups, into the cells in each bin or above.

    place_of_gene: int64[genes], the gene's row of `at_least`, or negative. at_least: zeros, int64[rows, bins].
    """
    for histogram in range(len(starts) - 1):
        place = place_of_gene[histogram % len(place_of_gene)]
        if place >= 0:
            for entry in range(starts[histogram], starts[histogram + 1]):
                at_least[place, bins[entry]] += counts[entry]
    for place in range(at_least.shape[0]):
        for at in range(at_least.shape[1] - 2, -1, -1):
            at_least[place, at] += at_least[place, at + 1]


@kernel
def _log_mass(pool: int, n: int, rank: int, m: int) -> float:
    """log P(the `rank`-th largest of the n drawn is the m-th largest of the pool)."""
    return log_choose(m - 1, rank - 1) + log_choose(pool - m, n - rank) - log_choose(pool, n)


@kernel
def _hypergeometric_tail(pool: int, n: int, rank: int, m: int, mass: float) -> float:
    """P(at least `rank` of the n are among the m), summed from the side on which its terms fall."""
    term = mass * m / rank
    rest = pool - m - n
    if rank * float(pool) >= n * float(m):
        tail = term
        for k in range(rank, min(n, m)):
            term *= float(m - k) * (n - k) / (float(k + 1) * (rest + k + 1))
            tail += term
            if term < 1e-13 * tail:
                break
        return tail
    below = 0.0
    for k in range(rank, max(0, -rest), -1):
        term *= float(k) * (rest + k) / (float(m - k + 1) * (n - k + 1))
        below += term
        if term < 1e-13 * below:
            break
    return 1 - below


@kernel
def rank_tails(ms: Array, pool: int, n: int, rank: int, tails: Array) -> None:
    """For rising m, write P(at least `rank` of n cells drawn from `pool` are among m given ones) to `tails`."""
    mode = (rank - 1.0) * pool / max(n - 1, 1)
    low, high = 0, len(ms)
    while low < high:
        middle = (low + high) // 2
        m = ms[middle]
        too_rare = m < rank or (m < min(mode, pool - n + rank) and _log_mass(pool, n, rank, m) < LOG_SMALLEST_P)
        low, high = (middle + 1, high) if too_rare else (low, middle)

    # Stepping m up by one is cheap; a long way, such as between the m of a few genes, is better jumped.
    longest_walk = 100 + int(2 * math.sqrt(n))
    at, mass, tail = -pool - longest_walk, 1.0, 0.0
    for index in range(len(ms)):
        m = ms[index]
        if index < low:
            tail = 0.0
        elif m >= pool - n + rank or (at > mode and mass < 1e-20):
            tail = 1.0
        elif m - at > longest_walk:
            at, mass = m, math.exp(_log_mass(pool, n, rank, m))
            tail = max(tail, _hypergeometric_tail(pool, n, rank, m, mass))
        else:
            while at < m:
                mass *= float(at) * (pool - at - n + rank) / (float(at - rank + 1) * (pool - at))
                tail += mass
                at += 1
        tails[index] = min(tail, 1.0)


@kernel
def quantile_nulls(genes: Array, tail_of_bin: Array, tails: Array, width: float) -> tuple[Array, Array]:
    """Packed nulls of `genes`, and their lengths. tail_of_bin: int32[genes, bins], positions in `tails`."""
    nulls = [np.empty(0)]
    lengths = np.empty(len(genes), np.int64)
    for at, gene in enumerate(genes):
        places = tail_of_bin[gene]
        positive = tails[places[1]]
        first = 1
        while positive > 0 and tails[places[first + 1]] >= positive * (1 - 1e-10):
            first += 1
        end = first
        while tails[places[end]] > 0:
            end += 1
        null = new_lattice(first * width, width, max(end - first, 1))
        for number in range(first + 1, end):
            null[HEADER + number - first] = tails[places[number]]
        null[HEADER] = positive
        nulls.append(null)
        lengths[at] = len(null)
    return pack(nulls), lengths
