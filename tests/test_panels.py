"""Building, merging, storing and importing panels."""

import json
import pickle  # noqa: TID251
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import RECIPES, V5_PATH, cli, logs_of, make_atlas, validation_file, with_matrix, write_h5ad, write_zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracle import rank_weights
from scipy import sparse

import cccdist
from cccdist import InputError, reference
from cccdist.reference.catalogue import PUBLISHED_AT, TISSUES
from cccdist.reference.recipes import Recipe


def build(data=None, **options):
    return reference.build(data, **{"cell_type": "cell_type", "quiet": True, **options})


@pytest.fixture(scope="module")
def panel(_atlas):
    return build(_atlas)


@given(
    arrays(
        np.uint16, st.tuples(st.integers(1, 6), st.integers(1, 130)), elements=st.integers(0, 4) | st.integers(0, 3_000)
    )
)
def test_ranks_follow_the_definition(counts):
    counts[:, 0] += 1
    labels, genes = (
        ["a", "b", "a", "a", "b", "b"][: len(counts)],
        [f"G{number:03d}" for number in range(counts.shape[1])],
    )
    weights = np.zeros((*counts.shape, 50))
    for cell, values in enumerate(counts):
        weights[cell, values > 0] = rank_weights(values[values > 0])
    built = build(make_atlas(sparse.csr_matrix(counts), labels, genes), min_genes=1)
    for name in set(labels):
        of_type, cells = built.sel(cell_type=name), np.array(labels) == name
        np.testing.assert_allclose(of_type["rank_sum"] / 2, weights[cells].sum(axis=0) @ np.arange(50))
        assert np.array_equal(of_type["n_expressing"], (counts[cells] > 0).sum(axis=0))
    np.testing.assert_allclose(built["rank_histogram"] / 2**24, weights.sum(axis=0)[:, 1:], atol=1e-5)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.usefixtures("small_blocks")
def test_every_form_of_the_cells_gives_one_panel(atlas, panel, tmp_path):
    rng, counts = np.random.default_rng(0), atlas.X.toarray()
    first = rng.binomial(counts.astype(int), 0.4)
    split, twice = np.hstack([first, counts - first]), [*atlas.var_names] * 2
    cccdist.ingest(atlas, out=tmp_path / "ingested.zarr")
    for data in (
        with_matrix(atlas, logs_of(counts).astype(np.float32)),
        atlas[rng.permutation(atlas.n_obs), rng.permutation(atlas.n_vars)],
        [
            write_h5ad(with_matrix(atlas, atlas.X.tocsc())[:99], tmp_path / "a.h5ad"),
            write_zarr(atlas[99:], tmp_path / "b.zarr"),
        ],
        tmp_path / "ingested.zarr",
        with_matrix(atlas, split, twice),
        with_matrix(atlas, logs_of(split), twice),
    ):
        xr.testing.assert_equal(build(data, workers=3), panel)


def test_cells_with_few_genes_are_dropped(atlas):
    counts = atlas.X.toarray()
    counts[:7] = np.arange(atlas.n_vars) < 49
    counts[7] = np.arange(atlas.n_vars) < 50
    built = build(with_matrix(atlas, counts))
    xr.testing.assert_equal(built, build(with_matrix(atlas, counts)[7:]))
    assert reference.show(built)["left_out"]["cells_with_too_few_genes"] == 7
    with pytest.raises(InputError, match="no cell expresses 50 genes"):
        build(atlas[:, :40])


def test_panels_of_parts_add_up_exactly(atlas, tmp_path):
    parts = [
        atlas[:100, :1_200],
        atlas[100:][atlas.obs["cell_type"][100:] != "Type 1"].copy()[:, :99:-1].copy(),
        atlas[:0],
        atlas[100:130],
    ]
    parts[1].var_names = parts[1].var_names.str.replace("-", ".")
    paths = [tmp_path / f"{number}.zarr" for number in (0, 1, 3)]
    for path in paths:
        build(parts[int(path.stem)], out=path)
    whole = build(parts)
    assert whole["n_measured"].sel(gene=atlas.var_names[0]).sum() == 130
    xr.testing.assert_equal(reference.merge(paths, out=tmp_path / "all.zarr"), whole)
    xr.testing.assert_equal(reference.merge([paths[2], reference.merge(paths[1::-1])]), whole)
    xr.testing.assert_equal(reference.load(tmp_path / "all.zarr"), whole)
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "all.zarr", chunks=None), whole)


def test_panels_that_cannot_be_added(atlas, panel):
    mouse = with_matrix(atlas[:99], atlas.X[:99], atlas.var_names.str.capitalize())
    for other, message in [
        (panel, "count twice"),
        (build(atlas[:99], min_genes=9), "--min-genes"),
        (build(mouse), "species"),
    ]:
        with pytest.raises(InputError, match=message):
            reference.merge([panel, other])


def test_unfinished_damaged_and_newer_panels_are_refused(atlas, tmp_path):
    path = tmp_path / "panel.zarr"
    build(atlas, out=path)
    (path / "rank_sum/c/0/0").unlink()
    with pytest.raises(InputError, match="chunk of rank_sum is missing"):
        reference.load(path)
    seal = json.loads((path / "zarr.json").read_text())
    seal["attributes"]["cccdist"]["format_version"] = 2
    (path / "zarr.json").write_text(json.dumps(seal))
    with pytest.raises(InputError, match=r"panel format 2.*Upgrade"):
        reference.load(path)
    (path / "zarr.json").unlink()
    with pytest.raises(InputError, match="unfinished"):
        reference.load(path)
    cccdist.ingest(atlas, out=tmp_path / "atlas.zarr")
    with pytest.raises(InputError, match="is a cccdist atlas"):
        reference.load(tmp_path / "atlas.zarr")
    with pytest.raises(InputError, match="is a cccdist atlas"):
        build(tmp_path / "atlas.zarr", out=tmp_path / "atlas.zarr", overwrite=True)


def test_the_local_recipe(atlas, panel, tmp_path):
    (tmp_path / "data").mkdir()
    write_h5ad(atlas[:150], tmp_path / "data/a.h5ad")
    write_h5ad(atlas[150:], tmp_path / "data/b.h5ad")
    text = (RECIPES / "local.toml").read_text()
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(text.replace('"data/*.h5ad"', '"data/*.h5ad", "data/a.h5ad"'))
    xr.testing.assert_equal(reference.build(recipe=recipe), panel)
    for old, new, message in [
        ("min_genes", "min_gene", "Did you mean 'min_genes'"),
        ("= 50", '= "50"', "of type int"),
        ("data/", "other/", "matches no file"),
        ("[files]", "[files", "cannot read the recipe"),
    ]:
        recipe.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            reference.build(recipe=recipe)


def test_there_is_a_recipe_for_each_published_tissue():
    assert len(TISSUES) == 19
    assert {path.stem for path in RECIPES.iterdir()} == {*TISSUES, "local"}
    for tissue in TISSUES:
        census = Recipe.read(RECIPES / f"{tissue}.toml").settings["census"]
        assert (census["version"], census["filter"].endswith("disease == 'normal'")) == ("2024-07-01", True)


@pytest.mark.parametrize(("tissue", "n_cells", "n_types"), [("blood", 494_519, 61), ("lung", 1_673_947, 170)])
def test_import_keeps_the_published_numbers(tissue, n_cells, n_types):
    imported = reference.import_(
        validation_file(f"panels/{tissue}"), db=validation_file("databases/cellphonedb_v5.zip")
    )
    assert (imported["n_cells"].sum(), imported.sizes["cell_type"]) == (n_cells, n_types)
    # Type means and pooled histograms come from different files, so they agree only if both were read right.
    from_histogram = (imported["rank_histogram"] * imported["rank"]).sum("rank") / 2**24
    np.testing.assert_allclose(imported["rank_sum"].sum("cell_type") / 2, from_histogram, rtol=1e-4)
    b_cells = imported.sel(cell_type="memory B cell")["rank_sum"]
    assert b_cells.sel(gene="CD22") > 20 * b_cells.sel(gene="CD8A")
    with pytest.raises(InputError, match="was imported"):
        reference.merge([imported])


def test_import_needs_the_database_that_numbered_the_genes():
    with pytest.raises(InputError, match=r"built with CPDBv5\.0\.0"):
        reference.import_(validation_file("panels/blood"), db="cellphonedb-v4")


@pytest.mark.parametrize("name", ["basic_info_dict.pkl", "interactions.pkl", "ref_mean_counts.pkl", "ref_percents.pkl"])
def test_a_pickle_of_any_other_class_is_refused(tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "made",)

    (tmp_path / "config.toml").write_text("")
    (tmp_path / "ref_hk.txt").write_text("\tref_hk\nDPM1\t1\n")
    for each in ("basic_info_dict.pkl", "interactions.pkl", "ref_mean_counts.pkl", "ref_percents.pkl"):
        (tmp_path / each).write_bytes(pickle.dumps(MakesAFolder() if each == name else {}))
    with pytest.raises(InputError, match=f"{name}.*not allowed"):
        reference.import_(tmp_path, db="cellphonedb-v4")
    assert not (tmp_path / "made").exists()


def test_a_published_panel_is_downloaded_checked_and_cached(server):
    db, blood = validation_file("databases/cellphonedb_v5.zip"), validation_file("panels/blood")
    shutil.copyfile(db, server / V5_PATH)
    for tissue in ("blood", "lung", "eye"):
        shutil.copytree(blood, server / PUBLISHED_AT / tissue, copy_function=shutil.copyfile).chmod(0o755)
    with pytest.raises(InputError, match="not the pinned one"):
        reference.load("fastccc:lung")
    (server / PUBLISHED_AT / "eye/ref_percents.pkl").write_text("<html>")
    with pytest.raises(InputError, match="cannot read"):
        reference.load("fastccc:eye")
    shutil.copyfile(blood / "ref_percents.pkl", server / PUBLISHED_AT / "eye/ref_percents.pkl")
    fetched = [reference.load(name) for name in ("fastccc:Blood", "fastccc:eye")]
    shutil.rmtree(server)
    for each in (*fetched, reference.load("fastccc:blood")):
        xr.testing.assert_equal(each, reference.import_(blood, db=db))
    assert reference.list().dropna()["panel"].tolist() == ["fastccc:blood", "fastccc:eye"]


@pytest.mark.usefixtures("server")
def test_panels_that_cannot_be_fetched():
    with pytest.raises(InputError, match="Did you mean 'bone_marrow'"):
        reference.load("fastccc:bonemarrow")
    with pytest.raises(InputError, match=r"cannot download .*heart/config\.toml"):
        reference.load("fastccc:heart")


def test_the_commands(atlas_file, tmp_path):
    def command(*arguments):
        done = cli("reference", *arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    for name, where in (("a", "cell_type == 'Type 1'"), ("b", "cell_type != 'Type 1'")):
        command("build", atlas_file, "--cell-type", "cell_type", "--where", where, "--out", name)
    assert "400 cells in 3 types" in command("merge", "a", "b", "--out", "all.zarr")
    assert "  Type 3" in command("show", "all.zarr")
    assert "fastccc:thymus" in command("list")
    assert "0 down" in command("query", atlas_file, "--panel", "all.zarr", "--cell-type", "cell_type", "--out", "out")
