"""Genes as files name them."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from helpers import (
    KEY,
    assert_identical,
    assert_same_to_rounding,
    logs_of,
    make_atlas,
    pairs_table,
    run,
    validation_file,
    with_matrix,
    write_h5ad,
)
from scipy import sparse

import cccdist
from cccdist import DataWarning, InputError
from cccdist.io.databases import bundled_database


@pytest.fixture
def ids(atlas):
    """Ensembl ids for `atlas`; made-up ones for genes that GENCODE lacks under that symbol."""
    known = pd.read_csv(files("cccdist.io") / "data/ensembl_human.csv.gz").drop_duplicates("symbol")
    found = known.set_index("symbol")["ensembl"].reindex(atlas.var_names)
    return [f"ENSG9{number:010d}" if pd.isna(each) else each for number, each in enumerate(found)]


@pytest.mark.parametrize("version", ["", ".12"])
@pytest.mark.parametrize("column", [None, "feature_name", "Gene_Symbols"])
def test_ensembl_ids(atlas, ids, version, column):
    by_id = with_matrix(atlas, atlas.X, [each + version for each in ids])
    if column:
        by_id.var[column] = atlas.var_names
    else:
        atlas.var_names = [
            each if each.startswith("ENSG9") else name for each, name in zip(ids, atlas.var_names, strict=True)
        ]
    assert_identical(run(by_id), run(atlas).interactions)


def test_a_cellxgene_file(atlas, clean, ids, tmp_path):
    raw = with_matrix(atlas, atlas.X, ids)
    raw.var["feature_name"] = pd.Categorical(
        [
            f"{name}_{each}" if at % 9 == 0 else name
            for at, (name, each) in enumerate(zip(atlas.var_names, ids, strict=True))
        ]
    )
    published = with_matrix(raw[:, :300], logs_of(atlas.X)[:, :300])
    published.raw = raw
    published.obs["is_primary_data"] = np.arange(400) >= 25
    path = write_h5ad(published, tmp_path / "a.h5ad")
    with pytest.warns(DataWarning, match="25 cells have is_primary_data False"):
        assert_identical(run(path, layer="raw"), clean)
    assert_identical(run(path, layer="raw", where="is_primary_data == True"), run(atlas[25:]).interactions)


def test_census_numbers_its_genes(atlas, clean, ids):
    numbered = with_matrix(atlas, atlas.X, [str(number) for number in range(atlas.n_vars)])
    numbered.var["feature_id"], numbered.var["feature_name"] = ids, atlas.var_names
    assert_identical(run(numbered), clean)


def test_names_as_r_writes_them_and_renamed_genes():
    counts = np.random.default_rng(0).poisson(1, (60, 4))
    labels, db = ["a", "b"] * 30, pairs_table(("HLA-A", "CD8A"), ("RARRES2", "GPR1"))
    expected = run(make_atlas(counts, labels, ["HLA-A", "CD8A", "RARRES2", "GPR1"]), db=db).interactions
    assert len(expected) == 8
    assert_identical(run(make_atlas(counts, labels, ["HLA.A", "CD8A", "RARRES2", "CMKLR2"]), db=db), expected)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("suffix", ["", "-1", ".1"])
def test_one_gene_on_two_columns_is_summed_as_counts(atlas, clean, suffix):
    counts = atlas.X.toarray()
    first = np.random.default_rng(0).binomial(counts.astype(int), 0.4) * (np.arange(atlas.n_vars) % 2)
    split, names = np.hstack([first, counts - first]), [*atlas.var_names, *(atlas.var_names + suffix)]
    assert_identical(run(with_matrix(atlas, sparse.csr_matrix(split), names)), clean)
    assert_same_to_rounding(run(with_matrix(atlas, logs_of(split), names)), clean)


def test_mouse_data_gets_the_mouse_database(atlas):
    genes = bundled_database("mouse").genes
    mouse = with_matrix(atlas, atlas.X[:, : len(genes)], genes)
    result = run(mouse)
    assert result.manifest["database"]["name"] == "cellphonedb-v4 (mouse)"
    assert len(result.interactions) > 0
    human = pd.read_csv(files("cccdist.io") / "data/cellphonedb_v4_human.csv")
    with pytest.raises(InputError, match=r"\d+ of the 1,212 genes .* another species \(the data looks mouse\)"):
        run(mouse, db=human)
    with pytest.raises(InputError, match="another species"):
        run([atlas, mouse])


def test_real_mouse_data():
    mouse = validation_file("cells/baron_mouse.h5ad")
    assert (run(mouse).interactions["q_value"] < 0.05).sum() > 100
    with pytest.raises(InputError, match="another species"):
        run(mouse, db=validation_file("databases/cellphonedb_v5.zip"))


def test_no_database_gene(atlas):
    with pytest.raises(InputError, match="no database gene was found"):
        run(atlas[:, atlas.var_names.str.startswith("FILLER")])
    with pytest.raises(InputError, match="Only human Ensembl ids"):
        run(with_matrix(atlas, atlas.X, [f"ENSMUSG{number:011d}" for number in range(atlas.n_vars)]))
    with pytest.raises(InputError, match=r"no interaction of .* has all its genes"):
        run(atlas, db=pairs_table(("CCL5", "ABSENT")))


def test_a_gene_that_a_file_lacks_is_not_zero_there():
    rng = np.random.default_rng(0)
    logs = rng.uniform(0.5, 3, (300, 4)) * (rng.random((300, 4)) < 0.6)
    labels = np.array(["a", "b"] * 100 + ["a", "c"] * 50)
    whole = make_atlas(logs, labels, ["L", "R", "M", "S"])
    db = pairs_table(("L", "R"), ("M", "S"))
    result = run([whole[:200], whole[200:, ["M", "S"]]], db=db)

    numbers = [name for name in result.interactions if name != "q_value"]
    for name, measured in (("L:R", whole[:200]), ("M:S", whole)):
        rows, expected = (
            each.interactions.query(f"interaction_id == '{name}'") for each in (result, run(measured, db=db))
        )
        assert_identical(rows[numbers], expected[numbers])
    assert result.manifest["left_out"]["genes_measured_in_too_few_cells"] == {"L": ["c"], "R": ["c"]}
    assert result.manifest["tests"]["measured"] == len(result.interactions[KEY]) == 4 + 9
    assert "measured in too few" in cccdist.explain(result, source="c", target="a", ligand="L", receptor="R").reasons[0]
