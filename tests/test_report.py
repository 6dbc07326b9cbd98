"""The page as a file. tests/outside/test_browser.py uses it in a browser."""

import base64
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from examples import COMMANDS, TYPES, folder_of, odd_atlas, odd_database
from helpers import cli, run

import cccdist
from cccdist import InputError
from cccdist.reporting.kinds import kind_of
from cccdist.reporting.tables import embedded_tables


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.texts = path.read_text(encoding="utf-8"), [], []
        self.feed(self.source)
        self.tables = json.loads(next(text for text in self.texts if text.startswith('{"')))["tables"]
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("cccdist.reporting.pictures.pictures", lambda *_: [])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_a_page_that_stands_alone_and_keeps_names_as_text(command, tmp_path):
    result = cccdist.load(folder_of(command))
    page = Page(cccdist.report(result, out=tmp_path))
    assert [tag for tag, _ in page.tags].count("script") == 2
    for _, attributes in page.tags:
        assert not any(name.startswith("on") for name in attributes)
        assert all(attributes.get(name, "#").startswith(("#", "data:")) for name in ("src", "href"))
    assert str(result.folder.parent) not in page.text

    pictures = [attributes["src"].split(",")[1] for tag, attributes in page.tags if tag == "img"]
    assert len(pictures) >= len(kind_of(result).plots.split()) > 0
    for picture in pictures:
        assert not ElementTree.fromstring(base64.b64decode(picture)).findall(".//{*}script")
    assert all(table["rows"] == len(result[table["name"]]) for table in page.tables)

    methods, works = page.source.split("<h2>Methods</h2>")[1].split("</section>")[0].split("<ol>")
    cited = {int(number) for number in re.findall(r"\[(\d+)]", methods)}
    assert cited == set(range(1, works.count("<li>") + 1)) != set()
    assert "None" not in methods


@pytest.mark.usefixtures("no_pictures")
def test_the_page_says_what_was_run_and_what_was_left_out(tmp_path):
    atlas = odd_atlas()
    atlas.obs["cell_type"] = atlas.obs["cell_type"].where(np.arange(atlas.n_obs) >= 7)
    result = run(atlas, db=odd_database().replace({"MARCH1": "ABSENT1"}), min_cells=70, min_fraction=0.25)
    page = Page(cccdist.report(result, out=tmp_path, source=TYPES[0]))
    text = " ".join(page.text.split())
    for expected in [
        "Cells without a label 7",
        f"too few cells =1+1 ({(atlas.obs['cell_type'] == '=1+1').sum()})",
        "Database genes that the data lacks ABSENT1",
        "--min-fraction 0.25",
        "more than 25% of the cells of a type with at least 70 cells",
        f"only the rows where: source is {TYPES[0]}",
    ]:
        assert expected in text
    assert page.tables[0]["rows"] == (result.interactions["source"] == TYPES[0]).sum()
    assert "Triplets without a fit" in Page(cccdist.report(folder_of("mr screen"), out=tmp_path / "mr")).text


def test_a_page_keeps_to_its_size_and_says_what_that_cost(tmp_path, monkeypatch):
    monkeypatch.setattr("cccdist.reporting.page.LARGEST_PAGE", 70_000)
    monkeypatch.setattr("cccdist.reporting.pictures._ROOM", 0)
    path = cccdist.report(folder_of("markers"), out=tmp_path)
    page, table = Page(path), cccdist.load(folder_of("markers")).markers
    assert 50_000 < path.stat().st_size <= 70_000
    assert f"holds {page.tables[0]['rows']:,} of the {len(table):,} rows" in page.text
    assert f"of the {(table['q_value'] < 0.05).sum():,} rows at q < 0.05" in page.text
    assert "Left out, as too large for this page" in page.text


def test_a_cut_table_keeps_a_finding_of_every_sender_and_interaction(monkeypatch):
    monkeypatch.setattr("cccdist.reporting.tables.MOST_ROWS", 110)
    result = cccdist.load(folder_of("run"))
    texts = {each["name"]: each["texts"] for each in embedded_tables(result, kind_of(result), 10**7)[0]["columns"]}
    found = result.interactions.query("q_value < 0.05")
    assert found.nsmallest(110, "q_value")["interaction_id"].nunique() < found["interaction_id"].nunique()
    for name in ("source", "interaction_id"):
        assert set(texts[name]) == set(found[name])


@pytest.mark.usefixtures("no_pictures")
def test_only_an_earlier_report_is_replaced(tmp_path):
    folder = shutil.copytree(folder_of("run"), tmp_path / "result")
    assert cccdist.report(folder) == cccdist.report(folder) == folder / "report.html"
    with pytest.raises(InputError, match="--overwrite"):
        cccdist.report(folder, out=folder / "report.html")
    (folder / "report.html").write_text("<p>mine")
    with pytest.raises(InputError, match="is not a report of cccdist"):
        cccdist.report(folder, overwrite=True)
    with pytest.raises(InputError, match=r"must be an \.html"):
        cccdist.report(folder, out=tmp_path / "page.pdf")
    with pytest.raises(InputError, match="cannot write"):
        cccdist.report(folder, out=folder / "report.html" / "below.html")
    assert (folder / "report.html").read_text() == "<p>mine"
    with pytest.raises(InputError, match="Pass `out`"):
        cccdist.report(run(odd_atlas(), db=odd_database()[:1], scores="mean_min"))


@pytest.mark.usefixtures("no_pictures")
def test_the_demo_ends_with_a_report(tmp_path):
    result = cccdist.demo(out=tmp_path, quiet=True)
    assert Page(tmp_path / "report.html").tables[0]["rows"] == len(result.interactions)


def test_the_command_writes_the_same_bytes_as_the_function(tmp_path):
    folder = shutil.copytree(folder_of("xmatch"), tmp_path / "result")
    assert cli("report", folder).returncode == 0
    assert (folder / "report.html").read_bytes() == cccdist.report(folder, out=tmp_path / "again.html").read_bytes()
    refused = cli("report", tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert not (tmp_path / "report.html").exists()
