"""The cross-match test: what it reads, refuses and writes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import cli, logs_of, make_atlas, with_matrix, write_h5ad, write_zarr
from scipy import sparse

import cccdist
from cccdist import DataWarning, InputError
from cccdist.crossmatch import schedule

GENES = [f"G{number}" for number in range(30)]
COUNTS = np.random.default_rng(0).poisson(1.0, (120, 30)).astype(np.float32)
ATLAS = make_atlas(sparse.csr_matrix(COUNTS), np.tile(["T", "B"], 60), GENES, dose=np.repeat([0, 1, 10], 40))
TABLE = pd.DataFrame(logs_of(COUNTS), ATLAS.obs_names, GENES).assign(dose=ATLAS.obs["dose"])


def xmatch(data, **options):
    return cccdist.xmatch(data, **{"group": "dose", "control": 0, "k": 10, "quiet": True, **options})


def assert_same(result, expected):
    for name in ("tests", "matches"):
        pd.testing.assert_frame_equal(result[name], expected[name], rtol=1e-5)


@pytest.fixture(scope="module")
def clean():
    return xmatch(TABLE)


def test_every_container_gives_the_same(clean, tmp_path):
    annotated = with_matrix(ATLAS, np.zeros(ATLAS.shape, np.float32))
    annotated.layers["counts"], annotated.obsm["X_logs"] = ATLAS.X, logs_of(COUNTS)
    without_x = with_matrix(ATLAS, None)
    without_x.obsm = {"frame": TABLE[GENES], "sparse": sparse.csr_matrix(logs_of(COUNTS))}
    TABLE.to_parquet(tmp_path / "a.parquet")
    for data, options in [
        (ATLAS, {}),
        ([ATLAS[:50], ATLAS[50:, ::-1]], {}),
        (with_matrix(ATLAS, COUNTS.astype(int)), {}),
        (with_matrix(ATLAS, sparse.csc_matrix(logs_of(COUNTS))), {}),
        (with_matrix(ATLAS, logs_of(COUNTS) - 5), {}),
        (with_matrix(ATLAS, np.expm1(logs_of(COUNTS))), {"values": "normalized"}),
        (write_zarr(annotated, tmp_path / "a.zarr"), {"layer": "counts"}),
        (write_h5ad(annotated, tmp_path / "a.h5ad"), {"obsm": "X_logs"}),
        (write_h5ad(without_x, tmp_path / "b.h5ad"), {"obsm": "frame"}),
        (without_x, {"obsm": "sparse"}),
        (write_zarr(with_matrix(ATLAS, logs_of(COUNTS).astype(np.float32)), tmp_path / "b.zarr", chunks=(7, 11)), {}),
        (tmp_path / "a.parquet", {}),
        (ATLAS.to_df().assign(dose=ATLAS.obs["dose"]), {}),
    ]:
        assert_same(xmatch(data, **options), clean)
    np.testing.assert_array_equal(ATLAS.X.toarray(), COUNTS)


def test_tables_as_people_save_them(clean, tmp_path):
    path, noted = tmp_path / "cells.csv", TABLE.assign(note="fine", empty=None)
    for text in [
        noted.to_csv(),
        noted.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
        TABLE.to_csv(sep="\t", index_label=False),
        "Morphology, day 3\n\n" + noted.rename(columns={"dose": "Dose"}).to_csv(index_label="Cell ID") + ",,,\n\n",
        noted.rename_axis("cell").reset_index().to_csv(index_label="No."),
    ]:
        path.write_text(text, encoding="utf-8-sig", newline="")
        assert_same(xmatch(path), clean)


@pytest.mark.parametrize(("value", "words"), [("", "missing"), ("1.2.3", "'1.2.3'"), ("n.d.", "'n.d.'")])
def test_a_bad_number_is_named(value, words, tmp_path):
    table = TABLE.astype({"G3": object})
    table.iloc[6, 3] = value
    table.to_csv(tmp_path / "cells.csv")
    with pytest.raises(InputError, match=f"'G3'.*{words}.*row 7"):
        xmatch(tmp_path / "cells.csv")
    assert xmatch(tmp_path / "cells.csv", genes="G1,G2").manifest["n_features"] == 2


def test_a_few_columns_of_whole_numbers_are_measurements():
    table = pd.DataFrame(COUNTS[:, :3].astype(int) + 40).assign(dose=TABLE["dose"].to_numpy())
    assert_same(xmatch(table), xmatch(table.assign(**{"shifted": 0.5})))
    assert xmatch(table, values="counts").manifest["inputs"][0]["values"] == "counts"


def test_a_text_table_may_hold_thousands_of_genes(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2_100))).add_prefix("G").assign(dose=[0, 1] * 4)
    table.to_csv(tmp_path / "wide.csv")
    assert_same(xmatch(tmp_path / "wide.csv"), xmatch(table))


def test_a_first_column_called_gene_holds_groups_or_genes(clean, tmp_path):
    TABLE.set_index("dose").rename_axis("gene").to_csv(tmp_path / "screen.csv")
    pd.testing.assert_frame_equal(xmatch(tmp_path / "screen.csv", group="gene").tests, clean.tests)
    ATLAS.to_df().T.to_csv(tmp_path / "counts.txt", sep="\t", index_label="Gene")
    assert_same(xmatch(tmp_path / "counts.txt", labels=ATLAS.obs), clean)


def test_rest_names_all_other_cells():
    assert_same(xmatch(ATLAS, control="rest"), xmatch(ATLAS, control=None))


def test_a_gene_set_is_normalised_by_all_genes(tmp_path):
    chosen = GENES[3:15]
    expected = xmatch(TABLE[[*chosen, "dose"]])
    (tmp_path / "list.txt").write_text("\n".join(chosen).lower())
    (tmp_path / "sets.gmt").write_text("other\t\tG1\nours\tabout\t" + "\t".join(chosen))
    for options in ({"genes": tmp_path / "list.txt"}, {"genes": str(tmp_path / "sets.gmt"), "gene_set": "ours"}):
        assert_same(xmatch(ATLAS, **options), expected)
    with pytest.warns(DataWarning, match="1 of 13 genes.*ABSENT"):
        assert_same(xmatch(TABLE, genes=[*chosen, "ABSENT"]), expected)


def test_a_gene_that_one_input_lacks_is_not_a_zero_there():
    logs = with_matrix(ATLAS, logs_of(COUNTS))
    with pytest.warns(DataWarning, match="G0"):
        assert_same(xmatch([logs[:40], logs[40:, 1:]]), xmatch(logs[:, 1:]))


def test_strata_are_tests_of_their_own_however_they_are_scheduled(monkeypatch):
    together = xmatch(ATLAS, within="cell_type", workers=3)
    alone = xmatch(ATLAS, where="cell_type == 'T'", workers=1).matches
    pd.testing.assert_frame_equal(together.matches.query("within == 'T'").iloc[:, 1:].reset_index(drop=True), alone)
    monkeypatch.setattr(schedule, "_BATCH_BYTES", 0)
    assert_same(xmatch(ATLAS, within="cell_type"), together)


def test_what_cannot_be_tested_is_listed():
    atlas = ATLAS.copy()
    atlas.obs["dose"] = [None, *ATLAS.obs["dose"][1:-1], 99]
    left_out = xmatch(atlas).manifest["left_out"]
    assert left_out["cells_without_label"] == 1
    assert left_out["tests_with_too_few_cells"] == [{"within": None, "group": "99", "n_group": 1, "n_control": 39}]


@pytest.mark.filterwarnings("ignore:.*could pair")
@pytest.mark.parametrize("options", [{}, {"rank": True}])
def test_sparse_input_stays_sparse(options):
    n, width = 1_500, 20_000
    matrix = sparse.random(n, width, 0.001, "csr", np.float32, np.random.default_rng(0))
    atlas = make_atlas(matrix, ["T"] * n, [f"G{number}" for number in range(width)], dose=np.arange(n) % 2)
    xmatch(atlas[:30], genes="G1,G2")  # Compiling takes memory too.
    tracemalloc.start()
    xmatch(atlas, workers=1, **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * n * width / 3


def test_a_full_graph_that_cannot_fit_is_refused_with_numbers():
    table = pd.DataFrame({"dose": np.arange(100_000) % 2, "size": 0.5})
    with pytest.raises(InputError, match=r"100,000 cells\) needs about 40.9 GB.*budget is 8.0 GB.*-k 100"):
        xmatch(table, k=100, full=True, memory="8GB")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"group": "does"}, "'does' is not in obs.*--group"),
        ({"within": "type"}, "'type' is not in obs.*--within"),
        ({"control": "100"}, "Did you mean '10'"),
        ({"where": "dose == 0"}, "only the group 0"),
        ({"min_cells": 50}, "nothing can be tested"),
        ({"k": 1}, "counts the cell itself"),
        ({"full": True}, "different graphs"),
        ({"metric": "euclidian"}, "Did you mean 'euclidean'"),
        ({"metric": lambda u, v: np.nan}, "no finite distance"),
        ({"metric": "cosine", "genes": "G1"}, "no finite distance"),
        ({"obsm": "X_pca"}, "not an array in obsm"),
        ({"genes": "CD4"}, "no features are left"),
        ({"gene_set": "ours"}, "GMT"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        xmatch(ATLAS, **options)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_missing_values_are_refused(layout):
    matrix = logs_of(COUNTS)
    matrix[50, 2] = np.nan
    with pytest.raises(InputError, match="NaN"):
        xmatch(with_matrix(ATLAS, layout(matrix)))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_that_cannot_be_squared_are_refused(unit):
    with pytest.raises(InputError, match="Change the units"):
        xmatch(with_matrix(ATLAS, logs_of(COUNTS) * unit))


def test_the_command(clean, tmp_path):
    options = "--group", "dose", "--control", "0", "-k", "10", "--out", tmp_path / "out"
    done = cli("xmatch", write_h5ad(ATLAS, tmp_path / "a.h5ad"), *options)
    assert (done.returncode, done.stdout) == (0, "")
    assert "120 cells; 30 features: counts" in done.stderr
    assert_same({name: pd.read_parquet(tmp_path / f"out/{name}.parquet") for name in clean}, clean)


def test_the_command_refuses_with_one_message_and_no_result(tmp_path):
    TABLE.to_csv(tmp_path / "cells.csv")
    done = cli("xmatch", tmp_path / "cells.csv", "--group", "dose", "--control", "ctrl", "--out", tmp_path / "out")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "--control 'ctrl' has no cells" in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_cluster_gives_the_same(clean, tmp_path):
    from distributed import Client

    path = write_h5ad(ATLAS, tmp_path / "a.h5ad")
    expected = xmatch(path, control=None, metric=lambda u, v: abs(u - v).max())
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        assert_same(xmatch(path, out=tmp_path / "out"), clean)
        assert_same(xmatch(path, control=None, metric=lambda u, v: abs(u - v).max()), expected)
