"""Every way to store one matrix gives the same bits, and a damaged one is refused."""

import shutil

import anndata
import h5py
import numpy as np
import pytest
import zarr
from helpers import assert_identical, make_atlas, run, validation_file, with_matrix, write_h5ad, write_zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from cccdist import InputError
from cccdist.engine.executor import Executor
from cccdist.io.labels import read_labels
from cccdist.io.stores import ForwardReader
from cccdist.sketch.atlas import open_atlas
from cccdist.sketch.histograms import sketch_atlas


def unsorted_with_stored_zeros(x):
    x = (x + sparse.random(*x.shape, density=0.05, random_state=0, format="csr") * 1e-3).tocsr()
    x.data = np.round(x.data)
    rng = np.random.default_rng(0)
    order = np.concatenate([start + rng.permutation(n) for start, n in zip(x.indptr, np.diff(x.indptr), strict=False)])
    return sparse.csr_matrix((x.data[order], x.indices[order], x.indptr), x.shape)


LAYOUTS = {
    "csr": lambda x: x,
    "csc": lambda x: x.tocsc(),
    "dense": lambda x: x.toarray(),
    "unsorted": unsorted_with_stored_zeros,
}
CONTAINERS = {
    "memory": lambda atlas, _: atlas,
    "h5ad": lambda atlas, folder: write_h5ad(atlas, folder / "a.h5ad"),
    "gzip": lambda atlas, folder: write_h5ad(atlas, folder / "a.h5ad", compression="gzip"),
    "lzf": lambda atlas, folder: write_h5ad(atlas, folder / "a.h5ad", compression="lzf"),
    "backed": lambda atlas, folder: anndata.read_h5ad(write_h5ad(atlas, folder / "a.h5ad"), backed="r"),
    "zarr2": lambda atlas, folder: write_zarr(atlas, folder / "a.zarr", 2),
    "zarr3": lambda atlas, folder: write_zarr(atlas, folder / "a.zarr", 3),
    "sharded": lambda atlas, folder: write_zarr(
        atlas, folder / "a.zarr", 3, *[((300,), (3_000,)), ((20, 100), (100, 700))][not sparse.issparse(atlas.X)]
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.usefixtures("small_blocks")
def test_layouts_and_containers(atlas, clean, tmp_path, layout, container):
    assert_identical(run(CONTAINERS[container](with_matrix(atlas, LAYOUTS[layout](atlas.X)), tmp_path)), clean)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int32", "uint64", "float64"])
def test_number_types(atlas, clean, dtype):
    x = sparse.csr_array(atlas.X.astype(dtype))
    x.indices, x.indptr = x.indices.astype(np.int64), x.indptr.astype(np.int64)
    assert_identical(run(with_matrix(atlas, x)), clean)
    assert_identical(run(with_matrix(atlas, np.asfortranarray(x.toarray()))), clean)


@pytest.mark.parametrize("workers", [1, 2, 5])
@pytest.mark.usefixtures("small_blocks")
def test_row_order_column_order_and_workers(atlas, clean, workers):
    rng = np.random.default_rng(workers)
    view = atlas[rng.permutation(atlas.n_obs), rng.permutation(atlas.n_vars)]
    assert_identical(run(view, workers=workers), clean)
    assert view.is_view


@pytest.mark.parametrize("chunks", [(333,), (10**6,), (37, 211)])
@pytest.mark.usefixtures("small_blocks")
def test_zarr_chunk_sizes(atlas, clean, tmp_path, chunks):
    atlas.X = atlas.X.toarray() if len(chunks) == 2 else atlas.X
    assert_identical(run(write_zarr(atlas, tmp_path / "a.zarr", chunks=chunks)), clean)


def test_backed_view_and_dask_array(atlas, atlas_file):
    import dask.array

    expected = run(atlas[50:]).interactions
    assert_identical(run(anndata.read_h5ad(atlas_file, backed="r")[50:]), expected)
    lazy = dask.array.from_array(atlas.X[50:].toarray(), chunks=(60, 500))
    assert_identical(run(with_matrix(atlas[50:], lazy)), expected)


def test_several_files_are_one_atlas(atlas, clean, tmp_path):
    first, second, third = atlas[:100].copy(), atlas[100:250, ::-1].copy(), atlas[250:].copy()
    second.obs_names = third.obs_names = [f"cell{number}" for number in range(150)]
    second.obs["cell_type"] = second.obs["cell_type"].cat.reorder_categories(["Type 3", "Type 1", "Type 2"])
    parts = [write_h5ad(first, tmp_path / "a.h5ad"), write_zarr(second, tmp_path / "b.zarr"), third]
    assert_identical(run(parts), clean)
    with pytest.raises(InputError, match="given twice"):
        run([parts[0], parts[0]])


def test_the_anndata_is_not_changed(atlas):
    atlas.X = unsorted_with_stored_zeros(atlas.X)
    before = atlas.copy()
    run(atlas)
    assert np.array_equal(atlas.X.indices, before.X.indices)
    assert np.array_equal(atlas.X.data, before.X.data)
    assert atlas.obs.equals(before.obs)
    assert atlas.uns.keys() == before.uns.keys()


@given(arrays(np.uint8, st.tuples(st.integers(1, 30), st.just(5)), elements=st.integers(0, 20)), st.integers(0, 99))
def test_the_sketch_is_numpys_histogram(counts, seed):
    labels = np.random.default_rng(seed).choice(["a", "b", "c"], len(counts))
    data = make_atlas(sparse.csr_matrix(counts), labels, list("VWXYZ"))
    halves = [data[: len(counts) // 2].copy(), data[len(counts) // 2 :].copy()]
    with open_atlas(halves, Executor(), layer=None, values=None) as atlas:
        sketch = sketch_atlas(
            atlas, read_labels(atlas.sources, "cell_type"), ["X", "V"], atlas.gene_positions(["X", "V"])
        )
    logs = np.log1p(counts * 1e4 / np.maximum(counts.sum(axis=1, keepdims=True), 1))[:, [2, 0]]
    columns = [logs[labels == group, gene] for group in np.unique(labels) for gene in (0, 1)]
    histograms = [np.unique(np.floor(each[each > 0] * 256 + 0.5), return_counts=True) for each in columns]
    assert sketch["bin"].values.tolist() == [number for bins, _ in histograms for number in bins]
    assert sketch["count"].values.tolist() == [count for _, tally in histograms for count in tally]
    assert sketch["n_expressing"].values.ravel().tolist() == [np.count_nonzero(each) for each in columns]
    np.testing.assert_allclose(sketch["value_sum"].values.ravel() / 2**24, [each.sum() for each in columns], rtol=1e-6)


@given(
    st.lists(st.integers(0, 500), min_size=2, max_size=9),
    st.integers(1, 200),
    st.booleans(),
    st.sampled_from(["<i4", ">f8"]),
)
def test_forward_reader_inflates_as_h5py_does(cuts, chunk, shuffle, dtype):
    with h5py.File("in-memory", "w", driver="core", backing_store=False) as file:
        values = (np.arange(500) * 7919 % 1013).astype(dtype)
        reader = ForwardReader(
            file.create_dataset("a", data=values, chunks=(chunk,), compression="gzip", shuffle=shuffle)
        )
        for start, stop in zip(sorted(cuts), sorted(cuts)[1:], strict=False):
            assert np.array_equal(reader.read(start, stop), values[start:stop])


def test_old_h5ad_and_published_zarr():
    old = validation_file("formats/pbmc68k_reduced_legacy.h5ad")
    with pytest.warns(Warning):
        modern = anndata.read_h5ad(old).raw.to_adata()
    assert_identical(run(old, cell_type="bulk_labels", layer="raw"), run(modern, cell_type="bulk_labels").interactions)
    v2, v3 = (validation_file(f"formats/pbmc600_v{version}.zarr") for version in (2, 3))
    assert_identical(run(v2), run(anndata.read_zarr(v3)).interactions)
    with pytest.raises(InputError, match=r"ventolab_no_X\.h5ad has no X"):
        run(validation_file("formats/ventolab_no_X.h5ad"), cell_type="cell_labels")


def test_a_truncated_or_foreign_file_is_named(atlas_file, tmp_path):
    (tmp_path / "cut.h5ad").write_bytes(atlas_file.read_bytes()[:-20_000])
    (tmp_path / "text.h5ad").write_text("gene,count")
    (tmp_path / "empty.zarr").mkdir()
    h5py.File(tmp_path / "other.h5", "w").close()
    for name in ("cut.h5ad", "text.h5ad", "empty.zarr", "other.h5", "absent.h5ad"):
        with pytest.raises(InputError, match=name):
            run(tmp_path / name)


@pytest.mark.parametrize(
    ("chunks", "lost"),
    [((5_000,), "X/data/c/2"), ((5_000,), "X/indices/c/1"), ((150,), "X/indptr/c/1"), ((100, 700), "X/c/1/0")],
)
def test_a_missing_chunk_is_refused(atlas, tmp_path, chunks, lost):
    atlas.X = atlas.X.toarray() if len(chunks) == 2 else atlas.X
    store = write_zarr(atlas, tmp_path / "a.zarr", chunks=chunks)
    (store / lost).unlink()
    with pytest.raises(InputError, match=r"a\.zarr: a chunk of X.* is missing"):
        run(store)


@pytest.mark.parametrize(("zarr_format", "chunk"), [(2, "X/data/2"), (3, "X/data/c/2")])
@pytest.mark.parametrize("length", [0, 400])
def test_a_chunk_cut_short_is_refused(atlas, tmp_path, zarr_format, chunk, length):
    store = write_zarr(atlas, tmp_path / "a.zarr", zarr_format, chunks=(5_000,))
    (store / chunk).write_bytes((store / chunk).read_bytes()[:length])
    with pytest.raises(InputError, match=r"cannot read .*a\.zarr"):
        run(store)


def test_a_lost_chunk_of_labels_is_told_from_an_empty_one(atlas, clean, tmp_path):
    def store_of(data, name):
        store = write_zarr(data, tmp_path / name)
        obs = zarr.open_group(store / "obs", mode="r+", use_consolidated=False)
        anndata.io.write_elem(
            obs, "cell_type", data.obs["cell_type"].array, dataset_kwargs={"chunks": (25,), "shards": None}
        )
        return store

    in_order = store_of(atlas[np.argsort(atlas.obs["cell_type"].to_numpy(str))].copy(), "sorted.zarr")
    assert not (in_order / "obs/cell_type/codes/c/0").exists()
    assert_identical(run(in_order), clean)
    (store_of(atlas, "mixed.zarr") / "obs/cell_type/codes/c/3").unlink()
    with pytest.raises(InputError, match="codes is missing"):
        run(tmp_path / "mixed.zarr")


@pytest.mark.parametrize(
    ("name", "at", "value", "message"),
    [
        ("indptr", 7, 0, "does not rise"),
        ("indptr", -1, 9, "do not fit"),
        ("indices", 900, 5_000, "outside"),
        ("indices", slice(2_000, 4_000), 0, "run of zeros"),
    ],
)
def test_a_broken_csr_structure_is_refused(atlas_file, tmp_path, name, at, value, message):
    with h5py.File(shutil.copy(atlas_file, tmp_path / "a.h5ad"), "r+") as file:
        file["X"][name][at] = value
    with pytest.raises(InputError, match=message):
        run(tmp_path / "a.h5ad")
