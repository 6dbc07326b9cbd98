"""`reference query`."""

import json

import anndata
import numpy as np
import pandas as pd
import panel_accuracy as experiments
import pytest
from helpers import KEY, assert_identical, make_atlas, pairs_table, validation_file, with_matrix
from oracle import rank_weights
from scipy import stats

import cccdist
from cccdist import DataWarning, InputError, reference


@pytest.fixture(scope="module")
def tissue():
    return cccdist.simulate(n_cells=3_000, n_types=5, n_genes=6_000, type_spread=0.8, seed=2)


@pytest.fixture(scope="module")
def panel(tissue):
    return reference.build(tissue, cell_type="cell_type")


@pytest.fixture
def sample(tissue):
    return tissue[::4].copy()


@pytest.fixture(scope="module")
def blood():
    db = validation_file("databases/cellphonedb_v5.zip")
    options = {"db": db, "map": validation_file("expected/pbmc3k_blood_map.json")}
    cells = anndata.read_h5ad(validation_file("cells/pbmc3k.h5ad"))
    return cells, reference.import_(validation_file("panels/blood"), db=db), options


def query(data, panel, **options):
    return reference.query(data, panel=panel, **{"cell_type": "cell_type", "quiet": True, **options})


def test_without_alignment_it_agrees_with_fastccc(blood):
    cells, panel, options = blood
    with pytest.warns(DataWarning, match=r"'Platelet' \(perhaps 'platelet'\)"):
        result = query(cells, panel, align="none", **options)
    theirs = pd.read_csv(validation_file("expected/pbmc3k_blood_fastccc.tsv.gz"), sep="\t")
    theirs[["source", "target"]] = theirs["sender|receiver"].str.split("|", expand=True)
    both = result.interactions.merge(theirs, left_on=KEY, right_on=["source", "target", "LRI_ID"])
    assert len(both) >= 0.99 * max(len(theirs), len(result.interactions))
    assert result.manifest["k_estimated"] == pytest.approx(2.69, abs=0.05)
    assert result.manifest["k"] == 3
    assert both["score"].corr(both["comm_score"]) >= 0.995
    assert (
        both["threshold"].corr(both["sig_threshold_CI"].str.split("-", expand=True).astype(float).mean(axis=1)) >= 0.995
    )
    assert (both["significant"] == both["is_significant"])[both["rule"] <= 4].mean() >= 0.97


def test_healthy_blood_is_not_down_from_healthy_blood_but_a_cut_ligand_is(blood):
    cells, panel, options = blood
    assert experiments.share_down(experiments.query(cells, panel, **options)) <= 0.15
    assert experiments.share_down(experiments.after_cuts(cells, panel, np.random.default_rng(1), **options)) >= 0.8


@pytest.mark.parametrize("real", [False, True])
def test_thinning_is_not_down(tissue, real):
    atlas = anndata.read_h5ad(validation_file("cells/kang_2800.h5ad")) if real else tissue
    panel, rng = reference.build(atlas, cell_type="cell_type"), np.random.default_rng(0)
    shallow = experiments.thinned(experiments.sample_of(atlas, rng), 0.3, rng)
    assert experiments.share_down(experiments.query(shallow, panel)) <= 0.02
    assert experiments.share_down(experiments.query(shallow, panel, align="none")) > 0.1


def test_a_silenced_ligand_is_down_and_an_induced_one_is_up(tissue, panel, sample):
    signal = tissue.uns["planted"].iloc[0]
    other = next(name for name in sample.obs["cell_type"] if name not in (signal["source"], signal["target"]))
    counts, column = sample.X.toarray(), sample.var_names.get_loc(signal["ligand"])
    counts[sample.obs["cell_type"] == signal["source"], column] = 0
    counts[sample.obs["cell_type"] == other, column] = 30
    table = query(with_matrix(sample, counts), panel).interactions
    rows = table[table["interaction_id"] == signal["interaction_id"]].set_index(["source", "target"])
    silenced = rows.loc[signal["source"], signal["target"]]
    assert (silenced["trend"], silenced["passes_filter"], silenced["score"]) == ("down", False, 0)
    assert rows.loc[other]["significant"].all()
    assert "up" in set(table.query("source == @other and ligand_complex == @signal.ligand")["trend"])


def test_related_types_recover_the_whole_atlas_better_with_a_panel(blood):
    cells, panel, options = blood
    for related in (["Naive CD4 T", "Memory CD4 T", "CD8 T"], ["CD14+ Mono", "FCGR3A+ Mono", "DC"]):
        published = experiments.recovery(cells, related, panel, **options)
        own = experiments.recovery(cells, related, reference.build(cells, cell_type="cell_type"), options["db"])
        assert own["with the panel"] > published["with the panel"] > published["alone"]


@pytest.mark.parametrize("align", ["depth", "none"])
def test_each_row_follows_its_rule(panel, sample, align):
    sample.obs["cell_type"] = sample.obs["cell_type"].cat.rename_categories({"Type 1": "Type 2 ", "Type 2": "new"})
    with pytest.warns(DataWarning, match="'new'"):
        result = query(experiments.thinned(sample, 0.6, np.random.default_rng(0)), panel, align=align)
    table = result.interactions
    assert set(table["rule"]) == {1, 2, 3, 4, 5}
    np.testing.assert_allclose(table["threshold_high"], table["threshold"] * (1 + 1.96 / result.manifest["k"]))
    for row in table.itertuples():
        reaches = row.ligand_mean >= row.ligand_low and row.receptor_mean >= row.receptor_low
        stays = row.ligand_mean <= row.ligand_high and row.receptor_mean <= row.receptor_high
        if not row.passes_filter:
            assert row.reference_significant
            expected = row.rule, False
        elif row.score > row.threshold_high or row.score < row.threshold_low:
            expected = (1, True) if row.score > row.threshold_high else (2, False)
        elif row.in_reference and (reaches if row.reference_significant else stays):
            expected = (3, True) if row.reference_significant else (4, False)
        else:
            expected = 5, row.query_p_value < 0.05
        assert (row.rule, row.significant) == expected
        assert row.in_reference == ("new" not in (row.source, row.target)) == pd.notna(row.trend)
        if row.in_reference:
            lost = "down" if align == "none" or not reaches else "neither"
            assert row.trend == [["neither", lost], ["up", "both"]][row.significant][row.reference_significant]


def test_thresholds_are_the_95th_percentile_of_draws_from_the_panel(tissue, panel, sample):
    rng = np.random.default_rng(0)
    small = sample[
        np.r_[
            np.flatnonzero(sample.obs["cell_type"] == "Type 1")[:15],
            np.flatnonzero(sample.obs["cell_type"] == "Type 2"),
        ]
    ]
    rows = query(small, panel, align="none").interactions.query("source != target")
    rows = pd.concat([rows.sample(12, random_state=0), rows[rows["receptor_complex"].str.contains("_")].head(4)])

    def draw(side, n):
        shares = panel["rank_histogram"].sel(gene=side.split("_")).values / 2**24 / tissue.n_obs
        return np.min(
            [
                rng.multinomial(n, [*each, max(1 - each.sum(), 0)], 40_000)[:, :-1] @ np.arange(1, 50) / n
                for each in shares
            ],
            axis=0,
        )

    for row in rows.itertuples():
        a, b = draw(row.ligand_complex, row.n_source), draw(row.receptor_complex, row.n_target)
        assert np.mean((a + b) / 2 * (a * b > 0) > row.threshold) == pytest.approx(0.05, abs=0.006)


def test_scores_are_mean_ranks(panel, sample):
    row = query(sample, panel).interactions.query("passes_filter and not ligand_complex.str.contains('_')").iloc[0]
    cells, column = (
        sample[sample.obs["cell_type"] == row["source"]].X.toarray(),
        sample.var_names.get_loc(row["ligand_complex"]),
    )
    ranks = [
        rank_weights(cell[cell > 0])[np.count_nonzero(cell[:column])] @ np.arange(50) for cell in cells if cell[column]
    ]
    assert row["ligand_mean"] == pytest.approx(sum(ranks) / len(cells))
    assert row["score"] == pytest.approx((row["ligand_mean"] + row["receptor_mean"]) / 2)


def test_a_single_cell_type_and_any_database(tissue, panel, sample):
    signal = tissue.uns["planted"].iloc[0]
    db = pairs_table(
        (signal["ligand"], signal["ligand"]), *((signal["ligand"], f"FILLER{n}") for n in range(0, 200, 2)), ("X", "Y")
    )
    alone = query(sample, panel, db=db, where=f"cell_type == '{signal['source']}'").interactions
    assert alone.iloc[0][["receptor_complex", "significant", "trend"]].tolist() == [signal["ligand"], True, "both"]
    assert (alone["query_p_value"] == 1).all()
    among_all = query(sample, panel, db=db).interactions.merge(alone, on=KEY)
    assert stats.pearsonr(among_all["threshold_x"], among_all["threshold_y"]).statistic > 0.999


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.json", json.dumps({"Type 1": "joined", "Type 2": "joined", "Type 3": 3})),
        ("map.json", "\ufeff" + json.dumps({"joined": ["Type 1", "Type 2"], "3": ["Type 3"]})),
        ("map.csv", "Our map\r\nQuery;Reference\r\njoined;Type 1\r\n\r\njoined;Type 2\r\n3;Type 3\r\n;Type 4\r\n"),
        ("map.tsv", "Type 1\tjoined\nType 2\tjoined\nType 3\t3\n"),
    ],
)
def test_a_map_merges_types_as_if_the_panel_had_them_joined(tissue, panel, sample, tmp_path, name, text):
    def relabelled(atlas):
        labels = atlas.obs["cell_type"].astype(str).replace({"Type 1": "joined", "Type 2": "joined", "Type 3": "3"})
        return make_atlas(atlas.X, labels.to_numpy(), atlas.var_names)

    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    expected = query(relabelled(sample), reference.build(relabelled(tissue), cell_type="cell_type"), align="none")
    mapped = query(relabelled(sample), panel, map=tmp_path / name, align="none")
    pd.testing.assert_frame_equal(mapped.interactions, expected.interactions, rtol=1e-6)


def test_results_do_not_depend_on_workers_or_parts(panel, sample, tmp_path, monkeypatch):
    expected = query(sample, panel, workers=1).interactions
    monkeypatch.setattr("cccdist.reference.pipeline._ROWS_PER_PART", 10)
    query(sample[::-1], panel, workers=3, out=tmp_path)
    assert_identical(pd.read_parquet(tmp_path / "interactions.parquet"), expected)


def test_suggestions(blood):
    cells, panel, options = blood
    with pytest.warns(DataWarning):
        result = query(cells, panel, db=options["db"])
    suggested = result.manifest["suggested_matches"]
    assert "natural killer cell" in suggested["NK"]
    assert "classical monocyte" in suggested["CD14+ Mono"]
    assert result.interactions["trend"].isna().all()


def test_refusals_name_the_cause(panel, sample):
    few = sample[:, sample.var_names.str.startswith("FILLER") | (np.arange(sample.n_vars) < 1_212)]
    mouse = with_matrix(sample, sample.X, sample.var_names.str.capitalize())
    for data, options, message in [
        (mouse, {}, "the panel is human; the AnnData is mouse"),
        (few, {}, r"only \d\d housekeeping genes"),
        (sample, {"map": {"Tipe 1": "Type 1"}}, "the panel lacks: 'Tipe 1'. Did you mean 'Type 1'"),
        (sample, {"map": {"Type 1": "mine"}}, "the query lacks: 'mine'"),
        (sample, {"align": "quantile"}, "one of depth, none"),
    ]:
        with pytest.raises(InputError, match=message):
            query(data, panel, **options)
