"""The kernels against closed forms, far beyond where permutations reach."""

import itertools
import math

import numpy as np
import pytest
from helpers import make_atlas, pairs_table, run
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cccdist
from cccdist.scores.fdr import benjamini_hochberg
from cccdist.scores.kernels.distribution import HEADER, new_lattice, null_at, survival
from cccdist.scores.kernels.joint import joint_tail
from cccdist.scores.kernels.mean_null import describe_values, mean_nulls
from cccdist.scores.kernels.quantile_null import rank_tails
from cccdist.scores.kernels.tails import combine_scores

WIDTH = 1 / 256


def mean_null(bins, cells, n):
    """The null of the mean of n cells, from a pool with `cells[i]` cells in bin `bins[i]`."""
    histogram = np.bincount(bins, cells, minlength=max(bins) + 2).astype(np.int64)
    at_least = np.ascontiguousarray(histogram[::-1].cumsum()[None, ::-1])
    described = describe_values(at_least, np.array([np.dot(bins, cells) * WIDTH]), WIDTH)
    packed, _ = mean_nulls(
        np.array([0]), np.array([sum(cells)]), np.array([n]), at_least, described, WIDTH, np.zeros(1)
    )
    return null_at(packed, 0)


@given(st.integers(2, 20_000_000), st.floats(0, 1), st.floats(0, 1), st.integers(0, 10))
def test_rank_tails_are_hypergeometric(pool, share, quantile, seed):
    n = min(max(1, int(pool**share)), pool - 1)
    rank = n - int(quantile * (n - 1))
    rng = np.random.default_rng(seed)
    centre, spread = pool * rank / n, pool / math.sqrt(n)
    around = np.concatenate([rng.normal(centre, 4 * spread, 15), centre + np.arange(-5, 5), [0, pool]])
    ms = np.unique(around.clip(0, pool).astype(np.int64))
    tails = np.empty(len(ms))
    rank_tails(ms, pool, n, rank, tails)
    draws = np.arange(rank, min(n, rank + 60 * int(math.sqrt(n)) + 60) + 1)
    for m, tail in zip(ms, tails, strict=True):
        if m * n / pool < rank + 20 * math.sqrt(n):
            assert tail == pytest.approx(np.exp(stats.hypergeom.logpmf(draws, pool, m, n)).sum(), rel=1e-5, abs=1e-290)


@pytest.mark.parametrize(
    ("cells", "n"),
    [((9_000, 700, 300), 500), ((50_000, 300, 200), 3_000), ((20, 700, 280), 200), ((4_000, 900, 100), 4_500)],
)
def test_far_tail_of_a_mean_follows_the_exact_law(cells, n):
    bins = np.array([0, 401, 733])
    low, high = np.meshgrid(np.arange(min(n, cells[1]) + 1), np.arange(min(n, cells[2]) + 1))
    possible = (n - low - high >= 0) & (n - low - high <= cells[0])
    low, high = low[possible], high[possible]
    masses = stats.multivariate_hypergeom.pmf(np.stack([n - low - high, low, high], axis=1), cells, n)
    means = (low * bins[1] + high * bins[2]) * WIDTH / n
    order = np.argsort(-means)
    tails, null = np.cumsum(masses[order]), mean_null(bins, cells, n)
    for level, tolerance in [(0.05, 0.03), (1e-3, 0.05), (1e-8, 0.2), (1e-20, 1.5), (1e-50, 7)]:
        at = np.searchsorted(tails, level)
        assert math.log10(survival(null, means[order[at]]) / tails[at]) == pytest.approx(0, abs=tolerance)


@given(st.lists(st.integers(0, 2_000), min_size=3, max_size=12), st.integers(1, 11))
def test_no_possible_mean_gets_less_than_its_own_chance(bins, n):
    n = min(n, len(bins) - 1)
    if max(bins) > 0:
        null = mean_null(bins, [1] * len(bins), n)
        best = sum(sorted(bins)[-n:]) * WIDTH / n
        assert survival(null, best) >= 0.49 / math.comb(len(bins), n)


@given(st.integers(0, 1_000), st.sampled_from([0.0, 0.5]))
def test_tails_fall_as_the_score_rises(seed, weight):
    rng = np.random.default_rng(seed)
    pool = int(10 ** rng.uniform(2, 7))

    def random_null():
        expressing = max(2, int(pool * 10 ** rng.uniform(-3, 0)))
        cells = rng.multinomial(expressing, rng.dirichlet(np.ones(30)))
        return mean_null(
            [0, *rng.integers(100, 1_500, 30)], [pool - expressing, *cells], int(pool ** rng.uniform(0, 0.99))
        )

    a, b = random_null(), random_null()
    tails = np.array([joint_tail(a, b, weight, threshold) for threshold in np.geomspace(1e-9, 50, 600)])
    assert np.all(np.isfinite(tails))
    assert tails[0] > tails[-1] == 0
    assert np.all(np.diff(tails) <= 1e-7 * tails[1:] + 1e-305)


def test_p_stays_positive_and_keeps_falling_far_beyond_any_permutation():
    rng = np.random.default_rng(0)
    labels = np.repeat(["a", "b", "c"], [400, 400, 4_000])
    genes = [f"G{step}" for step in range(12)]
    logs = np.zeros((len(labels), 13))
    logs[:, 12] = (rng.random(len(labels)) < 0.3) * 0.3
    values = rng.uniform(1, 3, 500)
    for step in range(12):  # The same 500 values, ever more of them in type a.
        inside = 70 + 30 * step
        logs[:inside, step], logs[800 : 1300 - inside, step] = values[:inside], values[inside:]
    result = run(make_atlas(logs, labels, [*genes, "R"]), db=pairs_table(*((gene, "R") for gene in genes)))
    rows = result.interactions.query("source == 'a' and target == 'b'")
    p = rows["p_mean_min_arithmetic"].to_numpy()
    assert p[0] > 1e-6
    assert p[-1] == 1e-300
    assert all(later < earlier or later == 1e-300 for earlier, later in itertools.pairwise(p))
    assert rows["z_score"].is_monotonic_increasing


def test_a_gene_of_one_type_alone_gets_the_chance_of_that_arrangement():
    logs = np.zeros((1_000, 1))
    logs[:4, 0] = 1.3, 2.9, 2.2, 1.7
    table = cccdist.markers(make_atlas(logs, ["a"] * 10 + ["b"] * 990, ["G"]), cell_type="cell_type").markers
    assert table["p_mean"].item() == pytest.approx(stats.hypergeom.pmf(4, 1_000, 4, 10), rel=0.1)


@given(st.lists(st.floats(1e-6, 1), min_size=2, max_size=16))
def test_cauchy_combination_is_the_capped_formula(p_values):
    p = np.array(p_values)[:, None]
    statistic = np.tan(np.pi * (0.5 - np.minimum(p, 1 - 1 / len(p)))).mean()
    assert combine_scores(p, p)[1].item() == pytest.approx(stats.cauchy.sf(statistic), rel=1e-6)


def test_combination_keeps_tiny_p_values_and_one_score_as_it_is():
    p = np.array([[1e-200], [1.0], [1.0], [1.0]])
    assert combine_scores(p, p)[1].item() == pytest.approx(4e-200, rel=1e-9, abs=0)
    assert combine_scores(p[:1], np.array([[0.987]]))[1].item() == 0.987


@given(st.lists(st.floats(1e-300, 1), min_size=1, max_size=40), st.integers(0, 50))
def test_q_values_are_scipys_with_filtered_tests_as_ones(p_values, n_filtered):
    expected = stats.false_discovery_control(p_values + [1.0] * n_filtered)[: len(p_values)]
    np.testing.assert_allclose(benjamini_hochberg(np.array(p_values), len(p_values) + n_filtered), expected)


@pytest.mark.parametrize("seed", range(8))
def test_a_joint_tail_on_lattices_is_the_sum_over_all_pairs_of_knots(seed):
    rng = np.random.default_rng(seed)
    nulls, knots, masses = [], [], []
    for step in (1 / 256, 1 / 256 / (1 + seed % 2)):
        masses.append(rng.dirichlet(np.ones(rng.integers(2, 150)))[1:])
        knots.append(step * (rng.integers(1, 99) + np.arange(len(masses[-1]))))
        nulls.append(new_lattice(knots[-1][0], step, len(masses[-1])))
        nulls[-1][HEADER:-1] = masses[-1][::-1].cumsum()[::-1]
    for weight, scores in [(0.5, np.add.outer(*knots) / 2), (0.0, np.outer(*knots))]:
        for threshold in [scores.min() / 2, scores.min(), *rng.choice(scores.ravel(), 20), scores.max(), 9]:
            expected = np.outer(*masses)[scores >= threshold].sum()
            assert joint_tail(*nulls, weight, float(threshold)) == pytest.approx(expected, rel=1e-7, abs=1e-15)
