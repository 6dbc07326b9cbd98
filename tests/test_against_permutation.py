"""p-values against label permutation: our own brute force, and long runs on real data."""

import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import KEY, make_atlas, pairs_table, run, validation_file

import cccdist

GENES = list("ABCDEFGH")
PAIRS = [("A", "B"), ("C", "D"), ("E", "F_G"), ("A_C", "B_D_H"), ("G", "H")]
OVERLAPPING = [("B", "B"), ("F", "F_G"), ("C_D", "D"), ("E_G", "G_H"), ("F_G", "G_F")]


@pytest.fixture(scope="module")
def mild_signals():
    """Logs of sparse and dense genes, in types of 12 to 330 cells, with signals too weak for p to be 0."""
    rng = np.random.default_rng(3)
    labels = np.repeat(["few", "some", "many", "most"], [12, 60, 200, 330])
    detection = np.array([0.12, 0.2, 0.3, 0.5, 0.65, 0.8, 0.95, 0.4]) * np.ones((len(labels), 1))
    for cell_type in np.unique(labels):
        detection[labels == cell_type] += np.abs(rng.normal(0, 0.6, 8)) / np.sqrt(np.sum(labels == cell_type))
    values = (rng.random(detection.shape) < detection) * (0.8 + rng.gamma(4, 0.25, detection.shape))
    # Uncorrelated in this very sample, so that what is tested is the null and not the chance correlations.
    for _ in range(4_000):
        column, cell_type = rng.integers(8), rng.choice(labels)
        two = rng.choice(np.flatnonzero(labels == cell_type), 2, replace=False)
        before = np.square(np.corrcoef(values.T)).sum()
        values[two, column] = values[two[::-1], column]
        if np.square(np.corrcoef(values.T)).sum() > before:
            values[two, column] = values[two[::-1], column]
    return np.round(values * 256) / 256, labels


def compare(logs, labels, pairs, summaries, n_permutations=30_000):
    expected = oracle.permutation_table(logs, labels, GENES, pairs, n_permutations, summaries)
    table = run(make_atlas(logs, labels, GENES), db=pairs_table(*pairs), scores=list(summaries)).interactions
    both = table.merge(expected, on=KEY, suffixes=("", "_true"), validate="1:1")
    assert len(both) == len(table) == len(expected)
    return both, [name[2:] for name in expected if name.startswith("p_")]


def assert_within_noise(p, true, n_permutations, slack):
    assert np.all(np.abs(p - true) <= 4.5 * np.sqrt(p * (1 - p) / n_permutations) + slack * true + 1e-4)


def test_every_score_matches_brute_force(mild_signals):
    both, names = compare(*mild_signals, PAIRS, ("mean", "median", "q75", "q90", "q97"))
    assert len(names) == 20
    for name in names:
        np.testing.assert_allclose(both[f"score_{name}"], both[f"score_{name}_true"], atol=1e-6)
        assert both[f"p_{name}_true"].between(0.001, 0.3).sum() >= 5
        assert_within_noise(both[f"p_{name}"], both[f"p_{name}_true"], 30_000, 0.05 if "mean" in name else 0.2)
    np.testing.assert_allclose(both["z_score"], both["z_score_true"], atol=0.06)


def test_a_gene_on_both_sides_is_one_variable(mild_signals):
    both, names = compare(*mild_signals, OVERLAPPING, ("mean", "median", "q90"))
    both = both[both["source"] == both["target"]]
    assert len(both) == 20
    for name in names:
        assert_within_noise(both[f"p_{name}"], both[f"p_{name}_true"], 30_000, 0.1 if "mean" in name else 0.2)


def test_markers_match_brute_force(mild_signals):
    logs, labels = mild_signals
    drawn = oracle.shuffled_summaries(logs, labels, ("mean", "median", "q75", "q90"), 30_000)
    table = cccdist.markers(make_atlas(logs, labels, GENES), cell_type="cell_type").markers
    assert len(table) == sum(((logs[labels == each] > 0).mean(axis=0) > 0.1).sum() for each in np.unique(labels))
    for name in ("mean", "median", "q75", "q90"):
        columns = [drawn[row.cell_type, name][:, GENES.index(row.gene)] for row in table.itertuples()]
        np.testing.assert_allclose(table[f"score_{name}"], [column[0] for column in columns], atol=1e-6)
        true = np.array([oracle.share_reaching_first(column) for column in columns])
        assert_within_noise(table[f"p_{name}"], true, 30_000, 0.03 if name == "mean" else 0)


@pytest.mark.parametrize(("cells", "truth"), [("pbmc3k", "pbmc3k"), ("kang_2800", "kang")])
def test_real_data_against_long_permutation_runs(cells, truth):
    db = validation_file("databases/cellphonedb_v5.zip")
    table = run(validation_file(f"cells/{cells}.h5ad"), db=db, min_cells=1).interactions
    expected = pd.read_csv(validation_file(f"expected/{truth}_permutation.csv.gz"))
    both = table.merge(expected, on=KEY, suffixes=("", "_true"), validate="1:1")
    assert len(both) == len(table) == len(expected)
    p_values = table.filter(regex="^[pq]_").to_numpy()
    assert ((p_values > 0) & (p_values <= 1)).all()
    for name in (name[2:] for name in expected if name.startswith("p_")):
        p, true, is_mean = both[f"p_{name}"], both[f"p_{name}_true"], name.startswith("mean")
        np.testing.assert_allclose(both[f"score_{name}"], both[f"score_{name}_true"], atol=1e-4 if is_mean else 0.01)
        overlap = ((p < 0.05) & (true < 0.05)).sum() / ((p < 0.05) | (true < 0.05)).sum()
        assert overlap >= (0.993 if is_mean else 0.985)
        if is_mean:
            resolved = true.between(2e-4, 0.2)
            assert np.log10(p[resolved] / true[resolved]).abs().quantile(0.95) <= 0.15
