"""The graph, Louvain's search and the scan of times, against dense formulas and networkx."""

import networkx as nx
import numpy as np
import pytest
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from cccdist.crosschat import nearby, stability
from cccdist.crosschat.embedding import Projection, neighbour_graph
from cccdist.crosschat.louvain import Graph, louvain
from cccdist.crosschat.partitions import adjusted_rand, variation
from cccdist.crosschat.scales import choose_levels
from cccdist.crosschat.stability import Scan, scan_times
from cccdist.engine.executor import Executor

QUIET = Executor(1, quiet=True)


def blobs(n, seed=0):
    """A graph of 6 groups, in 3 pairs."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 6
    points = rng.normal(size=(n, 9)) + 5 * np.hstack([np.eye(6)[truth], 2 * np.eye(3)[truth // 2]])
    return neighbour_graph(points, 15, 0.05, 0, QUIET), truth


def test_components_are_those_of_an_svd():
    rng = np.random.default_rng(0)
    values = (rng.random((200, 4)) ** 2 @ rng.random((4, 30)) + 0.2 * rng.random((200, 30))).astype(np.float32)
    left, lengths, _ = np.linalg.svd((values - values.mean(axis=0)) / values.std(axis=0), full_matrices=False)
    found = Projection.fit(csr_array(values)).apply(csr_array(values))
    np.testing.assert_allclose(abs(found[:, :4]), abs(left * lengths)[:, :4], atol=2e-3)


def test_the_graph_joins_nearest_neighbours_with_weights_that_sum_to_log2_k():
    points = np.random.default_rng(0).normal(size=(60, 5))
    distances, expected = cdist(points, points, "sqeuclidean"), np.zeros((60, 60))
    for row, near in enumerate(np.argsort(distances)[:, 1:9]):
        gaps = distances[row, near] - distances[row, near[0]]
        expected[row, near] = np.exp(-gaps / brentq(lambda sigma, g=gaps: np.exp(-g / sigma).sum() - 3, 1e-6, 1e3))
    found = neighbour_graph(points, 8, 0, 0, QUIET).toarray()
    np.testing.assert_allclose(found, np.maximum(expected, expected.T), atol=1e-8)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(nearby, "MOST_EXACT", 100)
    monkeypatch.setattr(nearby, "_CELLS_PER_PART", 20)
    monkeypatch.setattr(nearby, "_ROWS_PER_TASK", 500)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("kind", ["plain", "outliers", "half_identical"])
def test_approximate_neighbours_are_nearly_those_of_brute_force(kind):
    points = np.random.default_rng(0).normal(size=(1600, 6)).astype(np.float32)
    points[:10] *= 100 if kind == "outliers" else 1
    points[800:] *= kind != "half_identical"
    distances = cdist(points, points, "sqeuclidean") + np.diag(np.full(1600, np.inf))
    found = nearby.nearest_cells(points, 10, 0, QUIET)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), rtol=1e-9)
    assert (np.diff(np.sort(found.indices)) > 0).all()
    assert (found.distances <= np.sort(distances)[:, 9:10] * (1 + 1e-9)).mean() > 0.97
    np.testing.assert_array_equal(nearby.nearest_cells(points, 10, 0, Executor(3, quiet=True)).indices, found.indices)


@pytest.mark.usefixtures("small_parts")
def test_cells_that_are_all_identical_have_neighbours_and_no_hubs():
    found = nearby.nearest_cells(np.ones((700, 3), np.float32), 5, 0, QUIET)
    assert (np.bincount(found.indices.ravel()) == 5).all()


@pytest.mark.parametrize("slope", [0, 5])
def test_a_true_split_carries_no_cut_of_noise_or_depth_into_its_level(slope):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2, 3, 4], [1000, 500, 500, 990, 10])
    coarse, components = np.array([0, 1, 1, 2, 2])[truth], rng.normal(size=(3000, 10))
    components += 10 * np.eye(10)[truth]
    components[:, 9] += slope * (truth == 0) * (depths := rng.normal(size=3000))
    cut = np.where((truth == 0) & (components[:, 9] > 0), 5, truth)
    scan = Scan(None, np.array([coarse, cut], np.uint32), np.arange(2), None, None, None)
    times, levels = choose_levels(scan, [0, 1], components, depths)
    assert times.tolist() == [0, 1]
    np.testing.assert_array_equal(levels, [coarse, truth])


@pytest.mark.parametrize("resolution", [0.3, 1, 4])
def test_louvain_is_as_good_as_networkx(resolution):
    other = nx.connected_watts_strogatz_graph(120, 6, 0.2, seed=1)
    graph, rng = Graph.of(nx.to_scipy_sparse_array(other)), np.random.default_rng(0)
    ours, theirs = [], []
    for seed in range(8):
        labels = louvain(graph, resolution, rng)
        parts = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
        ours.append(nx.community.modularity(other, parts, resolution=resolution))
        inside, by_chance = graph.terms(labels)
        assert inside - resolution * by_chance == pytest.approx(ours[-1])
        parts = nx.community.louvain_communities(other, resolution=resolution, seed=seed)
        theirs.append(nx.community.modularity(other, parts, resolution=resolution))
    assert max(ours) > max(theirs) - 0.005


@pytest.mark.parametrize("exact", [False, True])
def test_stability_is_the_dense_formula_and_the_best_of_all_times(exact):
    matrix, truth = blobs(120)
    scan = scan_times(Graph.of(matrix), QUIET, 20, 3, 0, exact=exact)
    mass = matrix.sum(axis=1) / matrix.sum()
    laplacian = np.eye(120) - matrix.toarray() / matrix.sum(axis=1)[:, None]
    for time, best, value in zip(scan.times, scan.best, scan.stability, strict=True):
        steps = expm(-time * laplacian) if exact else np.eye(120) - time * laplacian
        gains = mass[:, None] * (steps - mass)
        values = [gains[labels[:, None] == labels].sum() for labels in (*scan.partitions, truth, truth // 2)]
        assert value == pytest.approx(values[best], abs=1e-8) == pytest.approx(max(values), abs=1e-8)


def test_a_coarsened_scan_loses_little(monkeypatch):
    matrix, truth = blobs(900)
    whole = scan_times(Graph.of(matrix), QUIET, 30, 3, 0)
    monkeypatch.setattr(stability, "_COARSEN_ABOVE", 100)
    monkeypatch.setattr(stability, "_CLUMP_RESOLUTIONS", (30.0, 10.0))
    coarse = scan_times(Graph.of(matrix), QUIET, 30, 3, 0)
    assert (coarse.stability > whole.stability - 0.002).all()
    for expected in (truth, truth // 2):
        assert max(adjusted_rand(labels, expected) for labels in coarse.partitions) > 0.99


def test_distances_between_partitions():
    rng = np.random.default_rng(0)
    partitions, sizes = rng.integers(0, [[2], [5], [9]], (3, 40)).astype(np.uint32), rng.integers(1, 4, 40)
    cells, found = np.repeat(partitions, sizes, axis=1), variation(partitions, sizes.astype(float))
    for first, second in np.ndindex(3, 3):
        one, other = cells[[first, second]]
        joint = entropy(np.bincount(one * 9 + other))
        assert found[first, second] == pytest.approx(
            2 - (entropy(np.bincount(one)) + entropy(np.bincount(other))) / joint, abs=1e-12
        )
        a, b = ((labels[:, None] == labels)[np.triu_indices(len(labels), 1)] for labels in (one, other))
        chance = a.mean() * b.mean()
        assert adjusted_rand(one, other) == pytest.approx(
            ((a & b).mean() - chance) / ((a.mean() + b.mean()) / 2 - chance)
        )
