import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from cccdist.neighbours.points import METRICS, Points


def features(kind):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1100, 9))
    return {
        "plain": noise,
        "far_apart": noise + 1e5 * rng.integers(3, size=(1100, 1)),
        "tiny": noise * 1e-30,
        "ties": rng.integers(1, 3, size=(1100, 3)) * 0.1,
        "mostly_zero": np.where(noise > 0.8, noise, 0) + np.eye(9)[rng.integers(9, size=1100)],
    }[kind].astype(np.float32)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["plain", "far_apart", "tiny", "ties", "mostly_zero"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_neighbours_are_those_of_brute_force_for_any_ranges(metric, kind, layout):
    x = features(kind)
    expected = cdist(x, x, metric)
    np.fill_diagonal(expected, np.inf)
    points = Points.of(layout(x), metric)
    found = points.nearest(12, slice(0, 1100))
    close = {"rtol": 1e-9, "atol": 1e-14 * (metric == "cosine")}
    np.testing.assert_allclose(found.distances, np.sort(expected)[:, :12], **close)
    np.testing.assert_allclose(found.distances, np.take_along_axis(expected, found.indices, 1), **close)
    assert (np.diff(np.sort(found.indices)) > 0).all()
    np.testing.assert_array_equal(points.nearest(12, slice(70, 200)).indices, found.indices[70:200])


def test_identical_points_choose_those_that_follow_them():
    found = Points.of(np.ones((300, 2), np.float32), "euclidean").nearest(3, slice(0, 300))
    np.testing.assert_array_equal(found.indices, (np.arange(300)[:, None] + [1, 2, 3]) % 300)


def test_by_cosine_a_row_of_zeros_is_at_one_from_all():
    found = Points.of(np.float32([[0, 0], [1, 0], [-1, 0]]), "cosine").nearest(2, slice(0, 3))
    assert found.distances.tolist() == [[1, 1], [1, 2], [1, 2]]
