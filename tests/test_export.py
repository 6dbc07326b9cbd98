import csv
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from examples import COMMANDS, LEVELS, TYPES, folder_of, odd_atlas, odd_database
from helpers import KEY, cli, logs_of, run, validation_file

import cccdist
from cccdist import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore:this format has no place")
IN_HEADERS = dict(zip(TYPES, [TYPES[0], "'=1+1", 'γδ "T", a_b/c', TYPES[3]], strict=True))


def read(folder, name):
    return pd.read_csv(folder / f"statistical_analysis_{name}.txt", sep="\t", float_precision="round_trip")


def by_cell_type(statistic, atlas):
    logs = pd.DataFrame(logs_of(atlas.X), columns=atlas.var_names)
    return logs.groupby(atlas.obs["cell_type"].to_numpy(object)).apply(statistic)


def assert_no_formula(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        fields = {field for row in csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t") for field in row}
    assert [field for field in fields if re.match(r"\s*([=+@]|-(?![\d.]|inf$))", field)] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_csv_holds_every_table_of_every_command(command, tmp_path):
    result = cccdist.load(folder_of(command))
    paths = cccdist.export(result, format="csv", out=tmp_path).paths
    assert {path.stem for path in paths} == set(result)
    for path in paths:
        assert_no_formula(path)
        expected, texts = result[path.stem], pd.read_csv(path, dtype=str, keep_default_na=False)
        assert (list(texts), len(texts)) == (list(expected), len(expected))
        for name, column in expected.items():
            if column.dtype.kind in "iuf":
                np.testing.assert_allclose(texts[name].replace("", "nan").astype(float), column, 1e-6, 1e-299)
            elif pd.api.types.infer_dtype(column) == "string":
                assert list(texts[name].str.removeprefix("'")) == list(column.fillna(""))


def test_csv_guards_what_a_spreadsheet_would_change_and_no_p_is_zero(tmp_path):
    labels = ["SEPT2", "007", "1-2", " =A1", "'quoted", "two\nlines", "TRUE", "1e5", "7", "NK"]
    atlas = odd_atlas()
    atlas.obs["cell_type"] = np.resize(labels, atlas.n_obs)
    result = run(atlas, db=odd_database()[:1], scores="mean_min_arithmetic")
    cccdist.export(result, format="csv", out=tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    written = pd.read_csv(tmp_path / "table.csv", dtype=str)
    assert set(written["source"]) == {"two\nlines", "7", "NK", *(f"'{each}" for each in labels[:5] + labels[6:8])}
    assert set(written["receptor_complex"]) == {"'MARCH1"}

    zeros = cccdist.Result(result.manifest, None, {"interactions": [_with_zero_p(result)]})
    assert (cccdist.export(zeros, format="csv")["interactions.csv"]["p_value"] == 1e-300).all()


def _with_zero_p(result):
    table = next(result.batches("interactions")).drop_columns("p_value")
    return table.append_column("p_value", [np.zeros(len(table))])


def test_cellphonedb_files_hold_the_means_of_the_cells_and_the_runs_p_values(tmp_path):
    with pytest.warns(DataWarning, match="Rename them alike"):
        paths = cccdist.export(folder_of("run"), format="cellphonedb", out=tmp_path).paths
    for path in paths:
        assert_no_formula(path)
    result, of_genes = cccdist.load(folder_of("run")), by_cell_type(pd.DataFrame.mean, odd_atlas())
    means, pvalues, significant = (read(tmp_path, name) for name in ("means", "pvalues", "significant_means"))
    assert means.shape == (len(result.database), 13 + len(TYPES) ** 2)
    assert means["id_cp_interaction"].is_unique
    tested = result.interactions.set_index(KEY)["p_mean_min_arithmetic"]
    for at, pair in enumerate(result.database.itertuples()):
        ligand, receptor = (
            of_genes[side.split("_")].min(axis=1) for side in (pair.ligand_complex, pair.receptor_complex)
        )
        for source, target in pd.MultiIndex.from_product([TYPES, TYPES]):
            header, sides = f"{IN_HEADERS[source]}|{IN_HEADERS[target]}", (ligand[source], receptor[target])
            p_value = tested.get((source, target, pair.interaction_id), 1)
            assert means[header][at] == pytest.approx(np.mean(sides) * all(sides), abs=1e-5)
            assert pvalues[header][at] == p_value > 0
            assert (significant[header][at] == means[header][at]) == (p_value <= 0.05)

    percents = read(tmp_path, "deconvoluted_percents")
    shares = by_cell_type(lambda cells: (cells > 0).mean(), odd_atlas()).loc[TYPES]
    sides = percents["complex_name"].fillna(percents["gene"]).str.removeprefix("'").str.split("_")
    expected = [shares[genes].min(axis=1) for genes in sides]
    np.testing.assert_allclose(percents[list(IN_HEADERS.values())], expected, atol=1e-6)


def test_cellphonedb_files_describe_interactions_as_its_own_output_does():
    db, published = validation_file("databases/cellphonedb_v5.zip"), validation_file("formats/cellphonedb_v5_output")
    result = run(validation_file("cells/pbmc3k.h5ad"), db=db, scores="mean_min_arithmetic")
    ours = cccdist.export(result, format="cellphonedb")["statistical_analysis_means.txt"].iloc[:, :13]
    theirs = pd.read_csv(next(published.glob("degs_analysis_means*")), sep="\t").iloc[:, :13]
    assert list(ours) == list(theirs)
    ours, theirs = (each.set_index("id_cp_interaction").where(pd.notna, None) for each in (ours, theirs))
    both = ours.index.intersection(theirs.index)
    assert len(both) > 250
    pd.testing.assert_frame_equal(ours.loc[both], theirs.loc[both], check_dtype=False)


def test_a_split_run_gets_a_folder_for_each_level_inside_out(tmp_path):
    cccdist.export(folder_of("run --split-by"), format="cellphonedb", out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    folders = {unquote(path.name): path for path in (tmp_path / "out").iterdir() if path.is_dir()}
    assert set(folders) == set(LEVELS)
    for level, folder in folders.items():
        alone = run(odd_atlas(), db=odd_database(), scores="mean_min", where=f"condition == {level!r}")
        for name, table in cccdist.export(alone, format="cellphonedb").items():
            numbers = pd.read_csv(folder / name, sep="\t").iloc[:, -len(TYPES) :]
            np.testing.assert_allclose(numbers, table.iloc[:, -len(TYPES) :], rtol=1e-5)


def test_what_was_not_asked_for_is_left_out_of_a_matrix_and_not_called_insignificant(monkeypatch):
    whole = cccdist.export(folder_of("run"), format="cellphonedb")["statistical_analysis_pvalues.txt"]
    monkeypatch.setattr("cccdist.exporting.cellphonedb.CELLS_PER_BLOCK", 7)
    chosen = cccdist.export(folder_of("run"), format="cellphonedb", source=TYPES[0], target=TYPES[3])
    asked = cccdist.export(run(odd_atlas(), db=odd_database(), pairs=[(TYPES[0], TYPES[3])]), format="cellphonedb")
    for export in (chosen, asked):
        table = export["statistical_analysis_pvalues.txt"].set_index("id_cp_interaction").iloc[:, 12:]
        assert list(table) == [f"{TYPES[0]}|{TYPES[3]}"]
        pd.testing.assert_frame_equal(table, whole.set_index("id_cp_interaction").loc[table.index, list(table)])


def test_blocks_change_no_file(tmp_path, monkeypatch):
    def written(folder):
        return [path.read_bytes() for path in cccdist.export(folder_of("run"), format="fastccc", out=folder).paths]

    expected = written(tmp_path / "whole")
    monkeypatch.setattr("cccdist.exporting.sheets.CELLS_PER_BLOCK", 50)
    assert written(tmp_path / "blocks") == expected


@pytest.mark.parametrize("command", ["run", "run --split-by"])
def test_lianas_table_names_the_lowest_subunit(command, tmp_path):
    assert_no_formula(cccdist.export(folder_of(command), format="liana", out=tmp_path).paths[0])
    table, atlas = cccdist.export(folder_of(command), format="liana")["liana.csv"], odd_atlas()
    if "condition" in table:
        table, atlas = table[table["condition"] == LEVELS[1]], atlas[atlas.obs["condition"] == LEVELS[1]]
    means, shares = by_cell_type(pd.DataFrame.mean, atlas), by_cell_type(lambda cells: (cells > 0).mean(), atlas)
    assert table["receptor_complex"].str.contains("_").any()
    for row in table.itertuples():
        lowest = means.loc[row.target, row.receptor_complex.split("_")].idxmin()
        assert (row.ligand, row.receptor) == (row.ligand_complex, lowest)
        assert row.receptor_props == pytest.approx(shares.loc[row.target, lowest])
        assert row.lr_means == pytest.approx(
            (means.loc[row.source, row.ligand] + means.loc[row.target, lowest]) / 2, 1e-5
        )
        assert row.cellphone_pvals == row.p_mean_min_arithmetic


@pytest.mark.parametrize("command", ["reference query", "windows", "compare", "mr screen", "hierarchy"])
def test_other_results_have_lianas_key(command, tmp_path):
    result = cccdist.load(folder_of(command))
    table = pd.read_csv(cccdist.export(result, format="liana", out=tmp_path).paths[0])
    assert list(table)[:4] == ["source", "target", "ligand_complex", "receptor_complex"]
    assert list(table["target"].str.removeprefix("'")) == list(result[result.main_table]["target"])


def test_fastcccs_tables_hold_the_runs_numbers(tmp_path):
    significant, *matrices = cccdist.export(folder_of("run"), format="fastccc", out=tmp_path).paths
    table = cccdist.load(folder_of("run")).interactions
    pairs = table["source"].map(IN_HEADERS) + "|" + table["target"].map(IN_HEADERS)
    for path, name in zip(matrices, ("p_value", "score"), strict=True):
        assert_no_formula(path)
        cells = pd.read_csv(path, sep="\t", index_col=0).rename(columns=lambda each: each.removeprefix("'")).stack()
        np.testing.assert_allclose(cells[list(zip(pairs, table["interaction_id"], strict=True))], table[name], 1e-6)
    rows = pd.read_csv(significant, sep="\t")
    assert list(rows) == ["sender_celltype", "receiver_celltype", "LRI_ID", "ligand", "receptor", "p-value"]
    np.testing.assert_allclose(rows["p-value"], table.query("p_value < 0.05")["p_value"])


def test_a_query_has_fastcccs_columns_and_words():
    theirs = pd.read_csv(validation_file("expected/pbmc3k_blood_fastccc.tsv.gz"), sep="\t")
    table = cccdist.load(folder_of("reference query")).interactions
    ours = cccdist.export(folder_of("reference query"), format="fastccc")["query_infer_results.tsv"]
    assert list(ours) == list(theirs)
    assert set(ours["trend_vs_ref"].dropna()) <= set(theirs["trend_vs_ref"])
    assert list(ours["trend_vs_ref"] == "Up") == list(table["trend"] == "up")
    assert list(ours["is_significant_ref"].isna()) == list(~table["in_reference"])
    np.testing.assert_allclose(
        ours["sig_threshold_CI"].str.split("-").str[1].astype(float), table["threshold_high"], 1e-5
    )


@pytest.mark.parametrize("form", ["cellphonedb", "liana", "fastccc", "csv"])
def test_a_selection_without_rows_is_exported_as_headers(form, tmp_path):
    nothing = cccdist.load(folder_of("run"), filters=[("score", "<", 0)])
    assert cccdist.export(nothing, format=form, out=tmp_path).paths[0].read_text().count("\n") == 1


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ("run", {"format": "cellphone"}, "Did you mean 'cellphonedb'"),
        ("compare", {"format": "cellphonedb"}, "no cellphonedb form.*Use --format liana or csv"),
        ("xmatch", {"format": "liana"}, "Use --format csv"),
        ("run", {"format": "cellphonedb"}, "writes 5 files.*Name a folder"),
        ("run", {"format": "cellphonedb", "db": "absent.zip"}, "cannot read CellPhoneDB's tables from absent.zip"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_leaves_nothing(command, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        cccdist.export(folder_of(command), out=tmp_path / "out.txt", **options)
    assert list(tmp_path.iterdir()) == []


def test_only_an_earlier_export_is_overwritten(tmp_path):
    def export(out, **options):
        return cccdist.export(folder_of("run"), format="csv", out=out, **options)

    (mine := tmp_path / "interactions.csv").write_text("my,own\n")
    for out, message in [
        (mine, "only what cccdist wrote"),
        (tmp_path, "only what cccdist wrote"),
        (folder_of("run"), "result"),
        (tmp_path / "rows.xlsx", "Name a .csv"),
    ]:
        with pytest.raises(InputError, match=message):
            export(out, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my,own\n"]
    for out in (tmp_path / "ours.csv", tmp_path / "ours"):
        export(out)
        with pytest.raises(InputError, match="--overwrite"):
            export(out)
        assert pd.read_csv(export(out, significant=True, overwrite=True).paths[0])["q_value"].max() < 0.05


def test_the_command(tmp_path):
    export = "export", folder_of("run"), "--format", "csv", "--out", tmp_path / "rows.tsv"
    refused = cli(*export, "--source", "nobody")
    assert (refused.returncode, refused.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert cli(*export, "--source", TYPES[2], "--source", TYPES[3]).returncode == 0
    assert set(pd.read_csv(tmp_path / "rows.tsv", sep="\t")["source"]) == set(TYPES[2:])
