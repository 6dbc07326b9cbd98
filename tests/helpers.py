"""Small builders and comparisons that the tests share."""

import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cccdist

KEY = ["source", "target", "interaction_id"]
RECIPES = Path(__file__).parents[1] / "references"
V5_PATH = "ventolab/cellphonedb-data/v5.0.0/cellphonedb.zip"
_VALIDATION_DATA = Path(__file__).parents[2] / "shared/data"


def validation_file(name):
    """Public data that is too large, or not ours, to ship. Tests that need it skip without it."""
    if not (_VALIDATION_DATA / name).exists():
        pytest.skip("the validation data is not here")
    return _VALIDATION_DATA / name


def run(data, **options):
    return cccdist.run(data, **{"cell_type": "cell_type", "quiet": True, **options})


def cli(*arguments, **options):
    command = [sys.executable, "-m", "cccdist", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def assert_identical(result, expected):
    assert len(expected) > 0
    table = result if isinstance(result, pd.DataFrame) else result.interactions
    pd.testing.assert_frame_equal(table.reset_index(drop=True), expected.reset_index(drop=True), check_exact=True)


def assert_same_to_rounding(result, expected):
    table = result.interactions
    pd.testing.assert_frame_equal(table[KEY], expected[KEY])
    np.testing.assert_allclose(table["score_mean_min_arithmetic"], expected["score_mean_min_arithmetic"], atol=1e-5)
    np.testing.assert_allclose(np.log(table["p_value"]), np.log(expected["p_value"]), atol=0.01, rtol=0.01)


def logs_of(counts):
    dense = counts.toarray().astype(float) if sparse.issparse(counts) else counts.astype(float)
    return np.log1p(dense * (1e4 / np.maximum(dense.sum(axis=1, keepdims=True), 1)))


def make_atlas(matrix, labels, genes, **obs):
    index = pd.Index([f"cell{number}" for number in range(len(labels))], dtype=object)
    return anndata.AnnData(
        matrix, pd.DataFrame({"cell_type": labels, **obs}, index), pd.DataFrame(index=pd.Index(genes, dtype=object))
    )


def with_matrix(atlas, matrix, genes=None):
    var = atlas.var if genes is None else pd.DataFrame(index=pd.Index(genes, dtype=object))
    return anndata.AnnData(matrix, atlas.obs.copy(), var.copy())


def pairs_table(*pairs):
    return pd.DataFrame(pairs, columns=["ligand", "receptor"])


def write_zarr(atlas, path, zarr_format=3, chunks=None, shards=None):
    """As anndata writes it; `chunks` rewrites X with that chunk shape."""
    import zarr

    atlas = atlas.copy()
    atlas.strings_to_categoricals()
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    anndata.io.write_elem(group, "/", atlas)
    if chunks:
        anndata.io.write_elem(group, "X", atlas.X, dataset_kwargs={"chunks": chunks, "shards": shards})
    return path


def write_h5ad(atlas, path, **options):
    atlas.copy().write_h5ad(path, **options)
    return path
