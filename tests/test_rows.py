import numpy as np
import pytest
from helpers import logs_of, make_atlas
from scipy import sparse

from cccdist.engine.executor import Executor
from cccdist.io.labels import read_labels
from cccdist.sketch import scan
from cccdist.sketch.atlas import open_atlas
from cccdist.sketch.rows import gather_rows
from cccdist.sketch.values import settle_features

COUNTS = np.random.default_rng(0).poisson(0.8, (90, 6)).astype(np.float32)
GENE_OF_COLUMN = np.array([2, -1, 0, 1, 0, -1])
KEPT = np.flatnonzero(np.arange(90) % 4)


def gathered(matrix, layout, *, as_features=False, dense=False):
    labels = np.array([None, "a", "b", "a"])[np.arange(90) % 4]
    parts = [make_atlas(layout(matrix[rows]), labels[rows], list("uvwxyz")) for rows in (slice(50), slice(50, 90))]
    with open_atlas(parts, Executor(quiet=True), layer=None, values=None, check_values=False) as atlas:
        values = [settle_features(source, None) for source in atlas.sources] if as_features else None
        codes = read_labels(atlas.sources, "cell_type").codes
        return gather_rows(atlas, codes, [GENE_OF_COLUMN] * 2, 3, values=values, dense=dense)


def by_gene(matrix):
    return (matrix @ (GENE_OF_COLUMN[:, None] == np.arange(3)))[KEPT]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("matrix", [COUNTS, logs_of(COUNTS)])
def test_rows_are_logs_in_the_order_of_the_atlas(layout, matrix, monkeypatch):
    monkeypatch.setattr(scan, "task_values", lambda *_: 40)
    found = gathered(matrix, layout)
    np.testing.assert_allclose(found.toarray(), np.log1p(by_gene(np.expm1(logs_of(COUNTS)))), rtol=1e-6)
    assert found.has_canonical_format


def test_features_that_are_not_counts_stay_as_given():
    found = gathered(100 * COUNTS - 50, np.asarray, as_features=True, dense=True)
    np.testing.assert_array_equal(found, by_gene(100 * COUNTS - 50))
