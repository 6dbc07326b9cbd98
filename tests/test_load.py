import json
import shutil

import anndata
import pandas as pd
import pytest
from examples import COMMANDS, ODD_GENES, ODD_PATHWAY, TYPES, folder_of, odd_atlas, odd_database
from helpers import assert_identical, run

import cccdist
from cccdist import InputError


@pytest.fixture(scope="module")
def table():
    return pd.read_parquet(folder_of("run") / "interactions.parquet")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_result_opens_as_pandas_reads_it_and_survives_in_an_h5ad(command, tmp_path):
    adata = anndata.AnnData()
    result = cccdist.load(folder_of(command), adata=adata)
    for name in result:
        pd.testing.assert_frame_equal(result[name], pd.read_parquet(result.folder / f"{name}.parquet"))

    adata.write_h5ad(tmp_path / "saved.h5ad")
    uns, main = anndata.read_h5ad(tmp_path / "saved.h5ad").uns, result[result.main_table]
    assert json.loads(uns["cccdist_info"].pop("manifest")) == result.manifest
    assert set(uns["cccdist_info"]) == set(result) - {result.main_table}
    saved, main = (each[list(main)].astype(object).where(pd.notna, None) for each in (uns["cccdist"], main))
    pd.testing.assert_frame_equal(saved.reset_index(drop=True), main)


@pytest.mark.parametrize("place", ["disk", "memory"])
@pytest.mark.parametrize(
    ("only", "query"),
    [
        ({"source": TYPES[0]}, "source == @TYPES[0]"),
        ({"target": TYPES[1:3], "significant": True}, f"target in {TYPES[1:3]} and q_value < 0.05"),
        ({"pathway": ODD_PATHWAY}, "pathway == @ODD_PATHWAY"),
        ({"gene": ["march1", "NOT-A-GENE"]}, "receptor_complex == 'MARCH1'"),
        ({"filters": [("score", ">", 2)], "n_source": 66}, "score > 2 and n_source == 66"),
    ],
)
def test_filters_keep_the_rows_that_pandas_keeps(table, place, only, query):
    stored = folder_of("run") if place == "disk" else run(odd_atlas(), db=odd_database())
    assert_identical(cccdist.load(stored, **only), table.query(query, engine="python"))


def test_a_gene_is_a_whole_subunit(table):
    receptor = next(each for each in table["receptor_complex"] if "_" in each)
    for gene in receptor.split("_"):
        assert_identical(cccdist.load(folder_of("run"), gene=gene), table[table["receptor_complex"] == receptor])
    assert cccdist.load(folder_of("reference query"), gene=ODD_GENES["receptor"][:-1]).interactions.empty


@pytest.mark.parametrize(("command", "name"), [("windows", "trends"), ("hierarchy", "specific_pairs")])
def test_a_ranking_follows_the_selection(command, name):
    whole = cccdist.load(folder_of(command))[name]
    chosen = cccdist.load(folder_of(command), pathway="Path 1")[name]
    assert_identical(chosen, whole[whole["pathway"] == "Path 1"])


def test_nothing_is_read_until_asked_for_and_then_in_batches(table, monkeypatch):
    read, read_table = [], cccdist.io.loading.pq.read_table
    monkeypatch.setattr("cccdist.io.loading.ROWS_PER_BATCH", 1)
    monkeypatch.setattr("pyarrow.parquet.read_table", lambda *a, **k: read.append(a) or read_table(*a, **k))
    result = cccdist.load(folder_of("run --split-by"), source=TYPES[0], significant=True)
    assert read == []
    batches = [batch.to_pandas() for batch in result.batches("interactions")]
    assert len(batches) == len(read) > 1
    assert_identical(pd.concat(batches), result.interactions)
    assert len(result.whole().interactions) == result.manifest["tables"]["interactions"]


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ({"source": "=1+2"}, r"source '=1\+2' is not in this result. Did you mean '=1\+1'"),
        ({"gene": "MARCHF1"}, "gene 'MARCHF1' is not in this result's database. Did you mean 'MARCH1'"),
        ({"pathway": "path 1"}, "Did you mean 'Path 1'"),
        ({"sender": "B"}, "no column 'sender'"),
        ({"filters": [("score", ">", "high")]}, "does not fit the table interactions"),
    ],
)
def test_a_mistyped_filter_is_refused_and_does_not_look_like_silence(only, message):
    with pytest.raises(InputError, match=message):
        cccdist.load(folder_of("run"), **only)


def test_a_damaged_result_is_refused(tmp_path):
    folder = shutil.copytree(folder_of("run"), tmp_path / "result")
    (path := folder / "database.parquet").write_bytes(bytes(path.stat().st_size))
    with pytest.raises(InputError, match=r"cannot read .*database\.parquet"):
        cccdist.load(folder)["database"]
    path.unlink()
    with pytest.raises(InputError, match=r"database\.parquet is missing"):
        cccdist.load(folder)


def test_a_table_in_place_of_its_folder_and_a_database_without_pathways(atlas):
    with pytest.raises(InputError, match=r"one table of a result\. Give the result's folder"):
        cccdist.load(folder_of("run") / "interactions.parquet")
    with pytest.raises(InputError, match="names no pathways"):
        run(atlas, scores="mean_min").select(pathway="CCL")
