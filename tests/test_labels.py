"""Labels in `obs`, and `--where`."""

import numpy as np
import pandas as pd
import pytest
from helpers import KEY, assert_identical, make_atlas, run, write_h5ad, write_zarr
from scipy import sparse

import cccdist
from cccdist import InputError

STORES = [lambda atlas, _: atlas, write_h5ad, write_zarr]


def renamed(table, names):
    mapping = dict(zip(["Type 1", "Type 2", "Type 3"], names, strict=True))
    return table.assign(source=table["source"].replace(mapping), target=table["target"].replace(mapping))


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(
    ("labels", "texts"),
    [
        (np.array([1, 2, 3]), ["1", "2", "3"]),
        (np.array([1.0, 2.0, 3.0]), ["1", "2", "3"]),
        (pd.array([1, 2, 3], "Int64"), ["1", "2", "3"]),
        (pd.Categorical([1, 2, 3], [3, 7, 2, 1]), ["1", "2", "3"]),
        (np.array(["<b>T|B</b>", "=1+1", "naïve, CD4/8 [red]"], object), None),
        (pd.array(["NA", "None", "nan"], "string"), None),
    ],
)
def test_labels_stay_text(atlas, clean, tmp_path, store, labels, texts):
    atlas.obs["cell_type"] = labels[atlas.obs["cell_type"].cat.codes.to_numpy()]
    run(store(atlas, tmp_path / "a"), out=tmp_path / "out")
    assert_identical(pd.read_parquet(tmp_path / "out/interactions.parquet"), renamed(clean, texts or list(labels)))


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("missing", [np.nan, "", " "])
def test_unlabelled_cells_are_left_out_and_counted(atlas, tmp_path, store, missing):
    expected = run(atlas[40:]).interactions
    atlas.obs["cell_type"] = pd.Categorical([missing] * 40 + atlas.obs["cell_type"].tolist()[40:])
    result = run(store(atlas, tmp_path / "a"))
    assert_identical(result, expected)
    assert result.manifest["left_out"]["cells_without_label"] == 40


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_repeated_barcodes(atlas, clean, tmp_path):
    atlas.obs_names = ["AAAC-1", "AAAG-1"] * 200
    assert_identical(run(write_h5ad(atlas, tmp_path / "a.h5ad")), clean)


def test_a_small_type_is_listed_and_stays_in_the_null(atlas):
    atlas.obs["cell_type"] = ["alone", *atlas.obs["cell_type"].tolist()[1:]]
    result, with_it = run(atlas), run(atlas, min_cells=1).interactions
    assert result.manifest["left_out"]["cell_types_with_too_few_cells"] == {"alone": 1}
    others = with_it.query("source != 'alone' and target != 'alone'")
    assert len(others) < len(with_it)
    assert_identical(result.interactions.drop(columns="q_value"), others.drop(columns="q_value"))
    assert not result.interactions["p_value"].equals(run(atlas[1:]).interactions["p_value"])


def test_a_mistyped_label_in_where_is_pointed_out(atlas):
    with pytest.warns(cccdist.DataWarning, match="No cell has the cell_type 'type 1'. Did you mean 'Type 1'"):
        run(atlas, where="cell_type != 'type 1'", scores="mean")


def test_where_is_the_subset(atlas, tmp_path):
    atlas.obs["depth"] = np.arange(400.0)
    atlas.obs["my tissue"] = pd.Categorical(["lung", "gut", None, "lung"] * 100)
    parts = [write_h5ad(atlas[:150], tmp_path / "a.h5ad"), write_zarr(atlas[150:], tmp_path / "b.zarr")]
    where = "depth > depth.median() / 2 and `my tissue` == 'lung'"
    result = run(parts, where=where)
    assert_identical(result, run(atlas[atlas.obs.eval(where)]).interactions)
    assert result.manifest["left_out"]["cells_not_matching_where"] == 250


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell_type": "celltype"}, r"'celltype' is not in obs.*look like labels: cell_type, phase\. .*--cell-type"),
        ({"cell_type": "constant"}, "one cell type only"),
        ({"cell_type": "nothing"}, "no cells are left"),
        ({"cell_type": "depth"}, "Are these cell types"),
        ({"where": "phase == 'M'"}, "matches none"),
        ({"where": "phase == 'g1'"}, "matches none.*Did you mean 'G1'"),
        ({"where": "phase == G1"}, "cannot evaluate --where.*Quote text"),
        ({"where": "phase ="}, "cannot evaluate --where"),
        ({"where": "phase != 1"}, "'phase' with 1, but it holds text: 'G1'.* in quotes"),
        ({"where": "`depth` not in ['3']"}, "'depth' with '3'.*Leave out the quotes"),
        ({"where": "depth"}, "true or false"),
        ({"min_fraction": 10}, "--min-fraction"),
        ({"min_cells": 0}, "--min-cells"),
        ({"scores": "mean_max"}, "is not a score"),
        ({"workers": 0}, "--workers"),
        ({"memory": "lots"}, "not a size"),
        ({"memory": "100MB"}, r"needs about \d+ MB of memory, and the budget is 100 MB"),
    ],
)
def test_refusals_name_the_cause(atlas, options, message):
    atlas.obs = atlas.obs.assign(phase=["G1", "S"] * 200, constant="x", nothing=np.nan, depth=np.arange(400) / 7)
    with pytest.raises(InputError, match=message):
        run(atlas, **options)


def test_no_cells_and_too_many_labels(atlas):
    with pytest.raises(InputError, match="0 cells"):
        run(atlas[:0])
    barcodes = make_atlas(sparse.csr_matrix((3_000, 1)), [f"AAAC{number}" for number in range(3_000)], ["CCL5"])
    with pytest.raises(InputError, match="3,000 distinct labels; the limit is 2,000"):
        cccdist.markers(barcodes, cell_type="cell_type")


def test_no_combination_passes(atlas, tmp_path, clean):
    atlas.X = atlas.X * 0
    result = run(atlas, out=tmp_path / "out", de_filter=True)
    for table in (result.interactions, pd.read_parquet(tmp_path / "out/interactions.parquet")):
        assert table[KEY].empty
        assert list(table) == list(clean)
