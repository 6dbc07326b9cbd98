"""Counts, logs, and values that are neither."""

import numpy as np
import pytest
from helpers import assert_identical, assert_same_to_rounding, logs_of, run, with_matrix, write_h5ad, write_zarr
from scipy import sparse

from cccdist import InputError


def test_counts_logs_and_normalized_values_agree(atlas, clean):
    logs = logs_of(atlas.X)
    for matrix, options, kind in [(logs, {}, "log"), (np.expm1(logs), {"values": "normalized"}, "normalized")]:
        result = run(with_matrix(atlas, sparse.csr_matrix(matrix.astype(np.float32))), **options)
        assert_same_to_rounding(result, clean)
        assert result.manifest["inputs"][0]["values"] == kind
    assert run(atlas).manifest["inputs"][0]["values"] == "counts"


@pytest.mark.parametrize(("bad", "words"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "infinite")])
@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.usefixtures("small_blocks")
def test_bad_values_anywhere_are_refused_with_what_would_do(atlas, clean, tmp_path, bad, words, row):
    atlas.raw = with_matrix(atlas, logs_of(atlas.X))
    atlas.layers["counts"] = atlas.X.copy()
    atlas.X = atlas.X.toarray()
    atlas.X[row, -1] = bad
    atlas.layers["scaled"] = atlas.X - 1
    for data in (atlas, write_h5ad(atlas, tmp_path / "a.h5ad")):
        with pytest.raises(InputError, match=words) as refusal:
            run(data)
        assert "--layer counts (counts)" in str(refusal.value)
        assert "--layer raw (log)" in str(refusal.value)
        assert "--layer scaled" not in str(refusal.value)
    assert_identical(run(atlas, layer="counts"), clean)


def test_large_fractions_need_their_kind_named(atlas, clean):
    halved = with_matrix(atlas, atlas.X / 2)
    with pytest.raises(InputError, match=r"too large to be logs.*--values"):
        run(halved)
    assert_identical(run(halved, values="counts"), clean)
    with pytest.raises(InputError, match="too large to be logs"):
        run(atlas, values="log")
    with pytest.raises(InputError, match="one of counts, normalized, log"):
        run(atlas, values="tpm")


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.usefixtures("small_blocks")
def test_counts_mixed_with_logs_are_refused(atlas, step):
    mixed = np.vstack([atlas.X[:200].toarray().clip(0, 15), logs_of(atlas.X[200:])])[::step]
    with pytest.raises(InputError, match="whole numbers in some cells"):
        run(with_matrix(atlas, mixed))


def test_files_of_counts_and_of_logs_join_only_on_one_scale(atlas, clean):
    rest = atlas[200:]
    assert_same_to_rounding(run([atlas[:200], with_matrix(rest, logs_of(rest.X))]), clean)
    with pytest.raises(InputError, match="scaled to about 1,000,000"):
        run([atlas[:200], with_matrix(rest, np.log1p(100 * np.expm1(logs_of(rest.X))))])


@pytest.mark.parametrize("write", [lambda atlas, _: atlas, write_h5ad, write_zarr])
def test_raw_is_never_taken_silently(atlas, clean, tmp_path, write):
    empty = with_matrix(atlas[:, :50], None)
    empty.raw = atlas
    data = write(empty, tmp_path / "a")
    with pytest.raises(InputError, match=r"has no X.*--layer: raw"):
        run(data)
    with pytest.raises(InputError, match="no layer 'counts'"):
        run(data, layer="counts")
    assert_identical(run(data, layer="raw"), clean)


def test_cells_without_counts_are_cells_with_zeros(atlas):
    dense = atlas.X.toarray()
    dense[:30] = 0
    assert_same_to_rounding(run(with_matrix(atlas, dense)), run(with_matrix(atlas, logs_of(dense))).interactions)


@pytest.mark.usefixtures("small_blocks")
def test_csc_columns_outside_the_database_still_count_and_are_checked(atlas, clean):
    few = clean[["ligand_complex", "receptor_complex"]].drop_duplicates()[:20]
    counts = atlas.X.toarray()
    for matrix in (counts, logs_of(counts)):
        by_gene = with_matrix(atlas, sparse.csc_matrix(matrix))
        assert_identical(run(by_gene, db=few), run(with_matrix(atlas, matrix), db=few).interactions)
    assert atlas.var_names[-1] not in few.to_numpy()
    for bad, words in [(-1, "negative"), (np.nan, "NaN"), (0.5, "whole numbers in some cells")]:
        counts[-1, -1] = bad
        with pytest.raises(InputError, match=words):
            run(with_matrix(atlas, sparse.csc_matrix(counts)), db=few)
