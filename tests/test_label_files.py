"""`--labels`: each cell gets its own row, or the join is refused."""

import gzip
import pickle  # noqa: TID251
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
from helpers import assert_identical, run, write_h5ad
from hypothesis import given
from hypothesis import strategies as st

import cccdist
from cccdist.errors import DataWarning, InputError
from cccdist.io.sources import open_sources

pytestmark = pytest.mark.filterwarnings("error::cccdist.errors.DataWarning", "ignore:Observation names")


def barcodes(n, seed=0):
    return ["".join(row) + "-1" for row in np.random.default_rng(seed).choice(list("ACGT"), (n, 16))]


def cells(names):
    return anndata.AnnData(np.ones((len(names), 1)), pd.DataFrame(index=pd.Index(names, dtype=object)))


def joined(data, table, column="type"):
    values = pd.concat([source.obs.column(column).astype(object) for source in open_sources(data, None, table)])
    return [None if pd.isna(value) else value for value in values]


NAMES, TYPES = barcodes(12), ["T cell", "B, naive", "Mφ"] * 4
TABLE = pd.DataFrame({"type": TYPES}, NAMES)


def lines(row, header, end="\n"):
    return (
        end.join([*header, *(row.format(b=b, t=t, n=n) for n, (b, t) in enumerate(zip(NAMES, TYPES, strict=True), 1))])
        + end
    )


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(lines("{b}\t{t}", ["Cell\ttype"]), id="CellPhoneDB"),
        pytest.param(lines('{b},"{t}"', [",type"]), id="pandas"),
        pytest.param(lines('"{b}","s",{n},"{t}"', ['"","orig.ident","nCount_RNA","type"']), id="Seurat"),
        pytest.param(lines('"{n}","{t}","{b}"', ['"","type","id"']), id="R with row numbers"),
        pytest.param(lines('"{b}" "{t}"', ['"type"']), id="write.table"),
        pytest.param(lines("{b}\t{n}\t{t}", ["n\ttype"]), id="write.table with tabs"),
        pytest.param(
            lines("{b};{t};0,{n}", ["\ufeffMy labels;;", ";;", "Name;type;score"], "\r\n") + ";;\r\n", id="Excel"
        ),
        pytest.param(lines("{b}\t{t}", ["Labels, final", "", "Name\ttype"], "\r"), id="old Mac"),
        pytest.param(lines(" {b} ; {t} ;", ["barcode ; type"]), id="typed"),
        pytest.param(lines("{b}\t{t}", ["cell\ttype\tnote"]), id="empty last column"),
        pytest.param(2 * lines("{b}\t{t}", ["cell\ttype"]), id="pasted twice"),
        pytest.param(lines("{b}\t{t}", ["Made by:\tus", "cell\ttype", "other\tghost"]), id="notes and an extra row"),
    ],
)
@pytest.mark.parametrize("name", ["labels.txt", "labels.csv.gz"])
def test_text_as_tools_and_people_save_it(tmp_path, text, name):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    assert joined(cells(NAMES[::-1]), tmp_path / name) == TYPES[::-1]


def test_frames_and_parquet(tmp_path):
    flat = TABLE.rename_axis("cell").reset_index()
    flat.to_parquet(tmp_path / "flat.parquet")
    TABLE.astype("category").to_parquet(tmp_path / "indexed.parquet")
    for table in (TABLE, TABLE["type"], flat, flat[::-1], *tmp_path.iterdir()):
        assert joined(cells(NAMES[::-1]), table) == TYPES[::-1]


@given(
    st.lists(st.text("ab ,;|\t\"'=<>/é#", max_size=6).map(lambda text: f"a{text}z"), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([0, 1]),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(range(12)),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, labels, separator, quoting, end, order):
    table = pd.DataFrame({"type": (labels * 12)[:12], "time": np.arange(12) / 7}, NAMES)
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    table.iloc[order].to_csv(path, sep=separator, quoting=quoting, lineterminator=end)
    for column in table:
        assert joined(cells(NAMES), path, column) == table[column].tolist()


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1", "2", "NA"], [1, 2, None]),
        (["0.5", "1e-3", ""], [0.5, 0.001, None]),
        (["TRUE", "FALSE", "NA"], [True, False, None]),
        (['"NA"', "None", "NA"], ["NA", "None", None]),
        (["01", "02", "10"], None),
        (["1.1", "1.10", "2"], None),
        (["3,1", "3,2", "4"], None),
        ([f"{n},5" for n in range(12)], [n + 0.5 for n in range(12)]),
        ([f"{n + 1},500" for n in range(12)], None),
    ],
)
def test_numbers_are_numbers_and_names_stay_text(tmp_path, texts, values):
    rows = [f"{name}\t{text}\n" for name, text in zip(NAMES, texts * 4, strict=False)]
    (tmp_path / "t.tsv").write_text("cell\ttype\n" + "".join(rows))
    assert joined(cells(NAMES), tmp_path / "t.tsv") == ((values or texts) * 4)[:12]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("{}-1", "{}.1"), ("{}.1", "{}-1"), ("1:{}-1", "X1.{}.1"), ("{}-1", "{}"), ("{}", "{}-1"), ("{}-1", "pbmc_{}-1")],
)
def test_barcodes_that_a_tool_changed(ours, theirs):
    data, table = ([form.format(name[:-2]) for name in NAMES] for form in (ours, theirs))
    assert joined(cells(data), TABLE.set_axis(table)[::-1]) == TYPES


@pytest.mark.parametrize(
    "keys",
    [
        lambda sample, n, names: {"cell": names, "orig.ident": sample},
        lambda sample, n, names: {"cell": names, "batch": n},
        lambda sample, n, names: {"cell": [f"{sample}_{name}" for name in names]},
        lambda sample, n, names: {"cell": [f"{name}_{n}" for name in names]},
        lambda sample, n, names: {"cell": [f"{name[:-1]}{n}" for name in names]},
    ],
)
def test_samples_that_share_a_few_barcodes_are_told_apart(keys):
    samples = [barcodes(20, seed) + NAMES[:2] for seed in (1, 2, 3)]
    table = pd.concat(
        pd.DataFrame(keys(f"s{n}", n, names) | {"type": [f"{n}{at % 2}" for at in range(22)]})
        for n, names in enumerate(samples, 1)
    )
    shuffled = table.sample(frac=1, random_state=0).reset_index(drop=True)
    assert joined([cells(samples[2]), cells(samples[1])], shuffled) == ["30", "31"] * 11 + ["20", "21"] * 11


def test_samples_with_the_same_barcodes_need_their_files_names(tmp_path):
    names = [f"cell{n}" for n in range(12)]
    files = [write_h5ad(cells(names), tmp_path / f"{name}.h5ad") for name in ("ctrl", "stim")]
    table = pd.DataFrame({"cell": names * 2, "type": TYPES + TYPES[::-1], "sample": ["stim"] * 12 + ["ctrl"] * 12})
    prefixed = table.assign(cell=table["sample"] + "_" + table["cell"]).drop(columns="sample")
    assert joined(files, table) == joined(files, prefixed) == TYPES[::-1] + TYPES
    for unclear in (
        table.drop(columns="sample"),
        table[:12].drop(columns="sample"),
        table.assign(sample=[1] * 12 + [2] * 12),
    ):
        with pytest.raises(InputError, match=r"repeat between .*ctrl.*'cell0'.*file name"):
            joined(files, unclear)


def test_a_partial_table_gives_no_cell_the_row_of_another_sample():
    ours, theirs = barcodes(30, 1), barcodes(30, 2)
    rows = [(name, "s1", "ours") for name in ours[5:]] + [(name, "s2", "theirs") for name in [ours[0], *theirs]]
    table = pd.DataFrame(rows, columns=["cell", "orig.ident", "type"])
    with pytest.warns(DataWarning, match="5 of 30 cells are not in"):
        assert joined(cells(ours), table) == [None] * 5 + ["ours"] * 25
    unnamed = pd.DataFrame({"cell": [*table["cell"], theirs[0]], "type": ["a", "b", "c"] * 19})
    with pytest.raises(InputError, match=f"lacks some cells.*{theirs[0]}.*another sample's row"):
        joined(cells(ours), unnamed.assign(type=[*unnamed["type"][:-1], "d"]))
    # Five cells that all have a row are no accident.
    assert joined(cells(ours[5:] + theirs[:5]), table) == ["ours"] * 25 + ["theirs"] * 5


def test_a_number_keeps_its_spelling_as_a_label_and_its_value_in_where(atlas, tmp_path):
    spelled = np.array(["1.10", "1.2", "2E1", "3"])[np.arange(400) % 4]
    pd.Series(spelled, atlas.obs_names, name="sub").to_csv(tmp_path / "t.csv", index_label="cell")
    options = {"cell_type": "sub", "scores": "mean"}
    expected = run(atlas, labels=pd.Series(spelled, atlas.obs_names, name="sub"), where="sub != '3'", **options)
    assert list(expected.manifest["cell_types"]) == ["1.10", "1.2", "2E1"]
    assert_identical(
        run(atlas, labels=tmp_path / "t.csv", where="sub < 3 or sub > 3", **options), expected.interactions
    )
    cccdist.ingest([atlas[:150], atlas[150:]], labels=tmp_path / "t.csv", out=tmp_path / "a.zarr")
    assert_identical(run(tmp_path / "a.zarr", where="sub < 3 or sub > 3", **options), expected.interactions)


def test_rows_in_the_order_of_the_cells_tell_samples_apart():
    samples = [NAMES[:7], NAMES[6:11]]
    assert joined(list(map(cells, samples)), TABLE.set_axis(samples[0] + samples[1])) == TYPES


@pytest.mark.parametrize(
    ("names", "table", "message"),
    [
        ([*NAMES, NAMES[0]], TABLE, f"repeat in the AnnData.*{NAMES[0]}"),
        (["a-1", "a+1", "b-1"], TABLE[:2].set_axis(["a.1", "b.1"]), "one to one.*'a-1', 'a\\+1'"),
        (NAMES, pd.concat([TABLE, TABLE[:1].assign(type="other")]), f"rows that differ.*{NAMES[0]}"),
        (barcodes(11, 1) + NAMES[:1], TABLE, f"only 1 of the 12 cells.*Unmatched rows: '{NAMES[1]}'"),
        (list(map(str, range(12))), TABLE.set_axis(range(1, 13)), "only 0 of the 12"),
        (NAMES, TABLE[[]], "only barcodes"),
        (NAMES, TABLE[:0], "no rows"),
        (NAMES, lines("{b}\t{t}", []), "no header"),
        (NAMES, lines("{b},{t}", ["cell,type"]), "3 fields for 2 columns"),
        (NAMES, lines("{b}\t{t}", ["cell\ttype"]).replace("Mφ", '"Mφ', 1), "quote is left open"),
        (NAMES, lines("{b}\t{t}\t{n}", ["cell\ttype\ttype"]), "two columns called 'type'"),
        (NAMES, "", "needs a header"),
    ],
)
def test_refusals(tmp_path, names, table, message):
    if isinstance(table, str):
        (tmp_path / "t.csv").write_text(table)
        table = tmp_path / "t.csv"
    with pytest.raises(InputError, match=message):
        joined(cells(names), table)


def test_cells_that_the_table_lacks_are_counted_and_keep_no_old_label(atlas):
    table = atlas.obs[["cell_type"]][30:]
    with pytest.warns(DataWarning, match=f"30 of 400 cells are not in the table, such as '{atlas.obs_names[0]}'"):
        result = cccdist.markers(atlas, cell_type="cell_type", labels=table, scores="mean")
    assert (result.manifest["n_cells"], result.manifest["left_out"]["cells_without_label"]) == (370, 30)


def test_headings_match_in_any_letter_case(atlas, clean):
    table = atlas.obs.pop("cell_type").rename("Cell Type")
    assert_identical(run(atlas, labels=table, where="cell_type != 'x'"), clean)


def test_a_heading_that_nearly_replaces_a_column_is_pointed_out(atlas):
    with pytest.warns(DataWarning, match="'Cell Type' and obs has 'cell_type'"):
        open_sources(atlas, None, atlas.obs[["cell_type"]].set_axis(["Cell Type"], axis=1))


def test_ingest_keeps_the_columns_and_where_sees_them(atlas, tmp_path):
    atlas.obs["depth"] = np.arange(400)
    expected = run(atlas, where="depth >= 50").interactions
    atlas.obs[::-1].to_csv(tmp_path / "labels.csv")
    del atlas.obs["depth"], atlas.obs["cell_type"]
    files = [write_h5ad(atlas[rows], tmp_path / f"{rows.start}.h5ad") for rows in (slice(0, 150), slice(150, 400))]
    cccdist.ingest(files, labels=tmp_path / "labels.csv", where="depth >= 50", out=tmp_path / "a.zarr")
    assert_identical(run(tmp_path / "a.zarr"), expected)
    assert anndata.read_zarr(tmp_path / "a.zarr").obs["depth"].tolist() == list(range(50, 400))


def test_a_task_carries_only_its_own_rows(tmp_path):
    names = [f"cell{n}" for n in range(20_000)]
    table = pd.DataFrame({"type": ["a", "b"] * 10_000, "other": names}, names)
    (source,) = open_sources(write_h5ad(cells(names), tmp_path / "a.h5ad"), None, table)
    sent = pickle.dumps(source.obs.part(slice(101, 104), ["type"]))
    assert len(sent) < 3_000
    assert pickle.loads(sent).column("type").tolist() == ["b", "a", "b"]  # noqa: S301


@given(
    form=st.sampled_from(["{b}-1", "{b}.1", "{b}", "{s}_{b}-1", "{b}-1_{n}", "{b}-{n}", "{b}-1-{s}", "{s}.{b}.1"]),
    has_samples=st.booleans(),
    given_samples=st.permutations([1, 2, 3]).flatmap(lambda order: st.sampled_from([order[:1], order[:2], order])),
    n_shared=st.integers(0, 3),
    listed=st.sampled_from([0.5, 0.9, 1]),
    seed=st.integers(0, 9),
)
def test_no_cell_gets_the_row_of_another(form, has_samples, given_samples, n_shared, listed, seed):
    samples = {n: [name[:-2] for name in barcodes(40, n) + NAMES[:n_shared]] for n in (1, 2, 3)}
    rows = [
        (form.format(b=b, s=f"s{n}", n=n), f"s{n}", f"{n}{b.lower()}") for n, names in samples.items() for b in names
    ]
    table = pd.DataFrame(rows, columns=["cell", "sample", "type"]).sample(frac=listed, random_state=seed)
    table = table.reset_index(drop=True).drop(columns=[] if has_samples else "sample")
    says_the_sample = has_samples or "{s}" in form or "{n}" in form
    try:
        with warnings.catch_warnings(action="ignore"):
            found = joined([cells([f"{b}-1" for b in samples[n]]) for n in given_samples], table)
    except InputError:
        assert listed < 1 or not says_the_sample
    else:
        own = [f"{n}{b.lower()}" for n in given_samples for b in samples[n]]
        # A barcode that is listed once, with nothing to say whose it is, cannot be known for another sample's.
        if says_the_sample or listed == 1 or not n_shared:
            assert found == [label if label in set(table["type"]) else None for label in own]
