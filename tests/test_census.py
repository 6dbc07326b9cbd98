"""The Census reader, on a small SOMA collection with the Census's layout."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from helpers import RECIPES
from scipy import sparse

from cccdist import InputError, reference

soma = pytest.importorskip("tiledbsoma")
pytest.importorskip("cellxgene_census")


def add_frame(collection, name, frame):
    table = pa.Table.from_pandas(frame.assign(soma_joinid=np.arange(len(frame))), preserve_index=False)
    created = collection.add_new_dataframe(name, schema=table.schema, domain=[(0, len(frame) - 1)])
    created.close()
    # Categories are lost if they are written with the timestamp of the schema, as through the same handle.
    with soma.DataFrame.open(created.uri, "w") as reopened:
        reopened.write(table)


def add_matrix(collection, name, matrix, kind):
    array = collection.add_new_sparse_ndarray(name, type=kind, shape=matrix.shape)
    array.write(pa.SparseCOOTensor.from_scipy(sparse.coo_matrix(matrix)))


@pytest.fixture
def census(atlas, tmp_path, monkeypatch):
    """Data set `narrow` lacks 200 genes, `copy` repeats cells of `wide`, and every fourth cell is from the gut."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    cells = np.r_[np.arange(400), np.arange(60)]
    counts = atlas.X[cells].toarray()
    counts[250:400, 300:500] = 0
    measured = np.ones((3, atlas.n_vars), np.uint8)
    measured[0, 300:500] = 0
    obs = pd.DataFrame(
        {
            "dataset_id": pd.Categorical(["wide"] * 250 + ["narrow"] * 150 + ["copy"] * 60),
            "cell_type": atlas.obs["cell_type"].array[cells],
            "tissue_general": pd.Categorical(np.where(cells % 4, "lung", "gut")),
            "disease": "normal",
            "is_primary_data": np.arange(460) < 400,
            "nnz": (counts > 0).sum(axis=1),
        }
    )
    var = pd.DataFrame({"feature_id": [f"ENSG9{n:010d}" for n in range(atlas.n_vars)], "feature_name": atlas.var_names})
    with soma.Collection.create(str(tmp_path / "census")) as root:
        add_frame(
            root.add_new_collection("census_info"), "datasets", pd.DataFrame({"dataset_id": ["narrow", "copy", "wide"]})
        )
        experiment = root.add_new_collection("census_data").add_new_collection("homo_sapiens", soma.Experiment)
        add_frame(experiment, "obs", obs)
        rna = experiment.add_new_collection("ms").add_new_collection("RNA", soma.Measurement)
        add_frame(rna, "var", var)
        add_matrix(rna.add_new_collection("X"), "raw", counts, pa.float32())
        add_matrix(rna, "feature_dataset_presence_matrix", measured, pa.uint8())
    return tmp_path


def recipe_for(folder, *changes):
    text = (RECIPES / "lung.toml").read_text().replace('version = "2024-07-01"', 'uri = "census"')
    assert "version" not in text
    (folder / "lung.toml").write_text(text.replace(*changes) if changes else text)
    return folder / "lung.toml"


def test_cells_count_once_and_unmeasured_genes_are_not_zeros(atlas, census, monkeypatch):
    monkeypatch.setattr("cccdist.io.census.BLOCK_VALUES", 400)
    monkeypatch.setattr("cccdist.sketch.scan._TASK_VALUES", (9_000, 9_000))
    number = np.arange(400)
    wide, narrow = (atlas[(number % 4 > 0) & side] for side in (number < 250, number >= 250))
    expected = reference.build([wide, narrow[:, np.r_[:300, 500 : atlas.n_vars]]], cell_type="cell_type")
    built = reference.build(recipe=recipe_for(census), out=census / "lung.zarr")
    xr.testing.assert_equal(built, expected)
    assert built["n_cells"].sum() == 300
    assert str(census) not in (census / "lung.zarr/zarr.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("'lung'", "'nose'", "no primary cell"),
        ("disease == 'normal'", "is_primary_data == False", "no primary cell"),
        ("disease ==", "illness ==", "cannot read the Census"),
        ('cell_type = "cell_type"', 'cell_type = "label"', "no column 'label'"),
        ('uri = "census"', 'uri = "absent"', "matches no file"),
        ('uri = "census"', 'uri = "census/census_info"', "cannot read the Census"),
    ],
)
def test_bad_recipes(census, old, new, message):
    with pytest.raises(InputError, match=message):
        reference.build(recipe=recipe_for(census, old, new))
