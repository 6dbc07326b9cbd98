"""Every kind of `--db`."""

import hashlib
import shutil
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import V5_PATH, run, validation_file

from cccdist import InputError
from cccdist.io import databases
from cccdist.io.databases import read_databases

EXPECTED = [(("CCL5",), ("CCR1",), "CCL"), (("TGFB1",), ("TGFBR1", "TGFBR2"), "TGFb")]


def content(db):
    (database,) = read_databases(db)
    return list(database.interactions[["ligand", "receptor", "pathway"]].itertuples(index=False, name=None))


@pytest.fixture
def cellphonedb(tmp_path):
    folder = tmp_path / "tables"
    folder.mkdir()
    genes = ["CCL5", "CCR1", "TGFB1", "TGFBR2", "TGFBR1"]
    tables = {
        "gene": {
            "protein_id": range(5),
            "hgnc_symbol": genes,
            "gene_name": genes,
            "ensembl": [f"ENSG{n:011d}" for n in range(5)],
        },
        "protein": {"id_protein": range(5), "protein_multidata_id": range(10, 15)},
        "complex_composition": {"complex_multidata_id": [20, 20], "protein_multidata_id": [13, 14]},
        "interaction": {
            "id_cp_interaction": ["CPI-1", "CPI-2"],
            "multidata_1_id": [10, 12],
            "multidata_2_id": [11, 20],
            "classification": ["CCL", "TGFb"],
        },
    }
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}_table.csv", index=False)
    return folder


def test_cellphonedb_folder_and_zips(cellphonedb, tmp_path):
    flat = shutil.make_archive(tmp_path / "flat", "zip", cellphonedb)
    nested = shutil.make_archive(tmp_path / "nested", "zip", tmp_path, "tables")
    assert content(cellphonedb) == content(flat) == content(nested) == EXPECTED
    (cellphonedb / "protein_table.csv").unlink()
    with pytest.raises(InputError, match=r"protein_table\.csv"):
        content(cellphonedb)


def test_download_is_checked_and_happens_once(cellphonedb, server, monkeypatch):
    with pytest.raises(InputError, match="cannot download"):
        content("cellphonedb-v5")
    shutil.make_archive((server / V5_PATH).with_suffix(""), "zip", cellphonedb)
    with pytest.raises(InputError, match="not the pinned one"):
        content("cellphonedb-v5")
    monkeypatch.setattr(databases, "V5_SHA256", hashlib.sha256((server / V5_PATH).read_bytes()).hexdigest())
    assert content("cellphonedb-v5") == EXPECTED
    (server / V5_PATH).unlink()
    assert content("cellphonedb-v5") == EXPECTED


def test_the_pinned_hash_is_the_published_files(server):
    shutil.copy(validation_file("databases/cellphonedb_v5.zip"), server / V5_PATH)
    assert len(content("cellphonedb-v5")) == 2_911


def test_cellchat_folder_with_two_species(atlas, tmp_path):
    for species, case in (("a_mouse", str.capitalize), ("human", str.upper)):
        (tmp_path / f"interaction_{species}.csv").write_text(
            "interaction_name,pathway_name,ligand,receptor,ligand.symbol\n"
            f"one,CCL,{case('ccl5')},{case('ccr1')},x\ntwo,TGFb,{case('tgfb1')},TGFbR1_R2,y\n"
        )
        (tmp_path / f"complex_{species}.csv").write_text(
            f'"","subunit_1","subunit_2","subunit_3"\n"TGFbR1_R2","{case("tgfbr1")}","{case("tgfbr2")}",""\n'
        )
    result = run(atlas, db=tmp_path)
    assert result.manifest["database"]["name"].endswith("interaction_human.csv")
    assert result.database.to_numpy().tolist() == [
        ["one", "CCL5", "CCR1", "CCL"],
        ["two", "TGFB1", "TGFBR1_TGFBR2", "TGFb"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "ligand,receptor,pathway\nCCL5,CCR1,CCL\nTGFB1,TGFBR1_TGFBR2,TGFb\nCCL5,CCR1,CCL\n",
        "\ufeffMy pairs\r\n\r\nPathway; Ligand ;RECEPTOR;note\r\n"
        "CCL;CCL5 ;CCR1;a, b\r\n;;;\r\nTGFb;TGFB1;TGFBR1_TGFBR2\r\n",
        '"ligand"\t"receptor"\t"pathway"\n"1"\t"CCL5"\t"CCR1"\t"CCL"\n"2"\t"TGFB1"\t"TGFBR1_TGFBR2"\t"TGFb"\n',
        '"","ligand","receptor","pathway"\n"1","CCL5","CCR1","CCL"\n"2","TGFB1","TGFBR1_TGFBR2","TGFb"\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "db.csv").write_text(text, encoding="utf-8", newline="")
    assert content(tmp_path / "db.csv") == EXPECTED


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"from,to\nCCL5,CCR1\n", "needs a header with the columns ligand and receptor"),
        (b"", "needs a header"),
        (b"ligand,receptor\n", "has 0 interactions"),
        (b"ligand,receptor\nCCL5,CCR1\nCCL3,\n", "line 3 .* has no receptor"),
        (b"ligand,receptor\nCCL5,CCR1\nTGFB1,TGFBR1,TGFBR2\n", "line 3 .* has 3 fields"),
        (b"ligand,receptor,interaction_id\nCCL5,CCR1,x\nCCL3,CCR1,x\n", "one interaction_id to different pairs: x"),
        ("ligand,receptor\nCCL5,CCR1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_tables(tmp_path, data, message):
    (tmp_path / "db.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        content(tmp_path / "db.csv")


def test_a_pathway_in_several_letter_cases_is_one_and_a_missing_id_is_none():
    table = pd.DataFrame({"ligand": list("ABCD"), "receptor": "R", "pathway": ["wnt", "WNT", "WNT", "#N/A"]})
    assert [pathway for *_, pathway in content(table.assign(interaction_id="NA"))] == ["WNT", "WNT", "WNT", None]


def test_unknown_names_and_folders(tmp_path):
    with pytest.raises(InputError, match="cellphonedb-v4, cellphonedb-v5"):
        content("cellphonedb-v6")
    with pytest.raises(InputError, match="holds neither"):
        content(tmp_path)


def test_liana_resources(monkeypatch):
    monkeypatch.setitem(sys.modules, "liana.resource", None)
    with pytest.raises(InputError, match="pip install liana"):
        content("liana:consensus")
    table = pd.DataFrame({"ligand": ["TGFB1"], "receptor": ["TGFBR1_TGFBR2"]})
    resource = SimpleNamespace(show_resources=lambda: ["consensus"], select_resource={"consensus": table}.get)
    monkeypatch.setitem(sys.modules, "liana.resource", resource)
    assert content("liana:consensus") == [(("TGFB1",), ("TGFBR1", "TGFBR2"), None)]
    with pytest.raises(InputError, match="It has: consensus"):
        content("liana:other")
