"""The commands, as real processes."""

import inspect
import subprocess
import sys

import pandas as pd
import pytest
from helpers import assert_identical, cli

import cccdist
from cccdist.cli import app
from cccdist.engine import progress


def test_ingest_inspect_run_explain_markers(atlas_file, clean, tmp_path):
    assert cli("ingest", atlas_file, "--out", "a.zarr", cwd=tmp_path).returncode == 0
    described = cli("inspect", "a.zarr", "--verify", cwd=tmp_path).stdout
    for words in ("400 cells by 1,400 genes", "values: counts", "species: human", "cell_type (3 labels)", "verified"):
        assert words in described

    done = cli("run", "a.zarr", "--cell-type", "cell_type", "--out", "out", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "")
    assert f"{len(clean):,} combinations tested" in done.stderr
    assert_identical(pd.read_parquet(tmp_path / "out/interactions.parquet"), clean)

    row = clean.iloc[0]
    sides = "--ligand", row["ligand_complex"], "--receptor", row["receptor_complex"]
    explained = cli("explain", "out", "--source", row["source"], "--target", row["target"], *sides, cwd=tmp_path)
    assert f"p_value {row['p_value']:.3g}" in explained.stdout

    quiet = cli("markers", "a.zarr", "--cell-type", "cell_type", "--out", "markers", "--quiet", cwd=tmp_path)
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")
    assert len(pd.read_parquet(tmp_path / "markers/markers.parquet")) > 0


def test_demo_can_be_run_twice(tmp_path):
    (tmp_path / "cccdist-demo").mkdir()
    done = cli("demo", cwd=tmp_path)
    assert done.stdout.count(" yes") >= 5
    assert str(tmp_path / "cccdist-demo-2") in done.stdout
    assert cccdist.load(tmp_path / "cccdist-demo-2").manifest["tests"]["significant"] >= 10


def test_bad_input_is_status_2_and_one_message(atlas_file, tmp_path):
    done = cli("run", atlas_file, "--cell-type", "[bold]x", "--out", tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: column '[bold]x' is not in obs")
    assert done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cccdist", "--help"], capture_output=True, text=True, check=True
    )
    assert "ingest" in done.stdout
    assert not {"numpy", "pandas", "dask", "numba"} & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def commands(group, module):
    for name, each in group.commands.items():
        if not hasattr(each, "commands"):
            yield each, getattr(module, name)
        elif name != "deploy":
            yield from commands(each, getattr(module, name))


def test_commands_and_functions_have_the_same_options():
    pairs = list(commands(app.app, cccdist))
    assert len(pairs) >= 20
    for command, function in pairs:
        parameters = inspect.signature(function).parameters
        parsed = command.make_context(command.name, [], resilient_parsing=True).params
        assert set(parsed) == set(parameters), command
        for name, value in parsed.items():
            assert value == parameters[name].default or parameters[name].default is inspect.Parameter.empty, name


@pytest.mark.parametrize("terminal", [False, True])
def test_long_work_shows_progress(capsys, monkeypatch, terminal):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    for quiet in (False, True):
        with progress.progress("Scanning", 2, quiet=quiet) as advance:
            advance()
        shown = capsys.readouterr().err
        assert ("Scanning" in shown and "50%" in shown) != quiet


def test_an_interrupt_is_status_130(monkeypatch):
    def interrupted(**_):
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(cccdist), "inspect", interrupted)
    with pytest.raises(SystemExit, match="130"):
        app.app(["inspect", "atlas.h5ad"])
