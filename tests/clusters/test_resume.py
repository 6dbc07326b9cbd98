"""Interrupted jobs, and the memory budget."""

import os
import re
import shutil
import signal
import subprocess
from collections import namedtuple
from contextlib import suppress

import anndata
import numpy as np
import pytest
from designs import gene_pairs, lineage
from helpers import assert_identical, cli, run, write_h5ad
from processes import assert_same_panel, assert_same_result, saved_partitions, slowly

import cccdist
from cccdist import InputError
from cccdist.engine import checkpoints
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor
from cccdist.sketch.values import Values


@pytest.mark.parametrize(
    ("point", "resumed"),
    [("sketch.values:row_totals:20", "Scanning cells"), ("scores.table:text_column:5", "Testing pairs")],
)
def test_the_same_command_resumes_after_kill_9(atlas_file, clean, tmp_path, point, resumed):
    command = "run", atlas_file, "--cell-type", "cell_type", "--out", tmp_path / "out"
    assert slowly(*command, KILL_AT=point).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="not a finished result"):
        cccdist.load(tmp_path / "out")
    assert slowly(*command, "--memory", "1MB").returncode == 2
    again = slowly(*command, "--workers", 3)
    assert re.search(rf"{resumed}.*: resuming, with [1-9]\d* of", again.stderr)
    assert_same_result(tmp_path / "out", clean)
    assert not list((tmp_path / "out").glob(".*"))


class Interrupted(BaseException):
    pass


@pytest.fixture
def interrupt(monkeypatch, small_blocks):
    """Runs a job until its tenth block, and then counts the blocks that it takes to finish."""
    monkeypatch.setattr(checkpoints, "SECONDS_BEFORE_SAVING", 0)
    scales, blocks = Values.scales, []

    def counting(values, block):
        blocks.append(block.rows)
        if len(blocks) == stop_at[0]:
            raise Interrupted
        return scales(values, block)

    def blocks_of(job, *, until=0):
        blocks.clear()
        stop_at[0] = until
        if until:
            with pytest.raises(Interrupted):
                job()
        else:
            job()
        return len(blocks)

    stop_at = [0]
    monkeypatch.setattr(Values, "scales", counting)
    return blocks_of


def test_panels_and_stores_resume(atlas, atlas_file, clean_panel, interrupt, tmp_path):
    jobs = {
        "panel": lambda: cccdist.reference.build(
            atlas_file, cell_type="cell_type", out=tmp_path / "panel", workers=1, overwrite=True
        ),
        "store": lambda: cccdist.ingest(atlas_file, out=tmp_path / "store", workers=1, overwrite=True),
    }
    for job in jobs.values():
        whole = interrupt(job)
        interrupt(job, until=whole * 3 // 4)
        assert 0 < interrupt(job) < 0.7 * whole
    assert_same_panel(tmp_path / "panel", clean_panel)
    assert (anndata.read_zarr(tmp_path / "store").X != atlas.X).nnz == 0


@pytest.mark.parametrize("change", ["file", "option", "database"])
def test_nothing_is_reused_after_a_change(atlas, atlas_file, interrupt, tmp_path, change):
    data, db = shutil.copy(atlas_file, tmp_path / "a.h5ad"), tmp_path / "db.csv"
    db.write_text(
        "ligand,receptor\n"
        + "".join(f"{a},{b}\n" for a, b in zip(atlas.var_names[:300], atlas.var_names[300:], strict=False))
    )
    options = {"db": db, "out": tmp_path / "out", "workers": 1}
    whole = interrupt(lambda: run(data, db=db))
    interrupt(lambda: run(data, **options), until=whole - 1)
    assert saved_partitions(tmp_path / "out")
    if change == "file":
        atlas[::-1].copy().write_h5ad(data)
    elif change == "database":
        db.write_text(db.read_text().replace("ligand,receptor", "receptor,ligand"))
    else:
        options["values"] = "normalized"
    assert interrupt(lambda: run(data, **options)) >= whole - 5
    assert_same_result(options.pop("out"), run(data, **options).interactions)


@pytest.mark.parametrize("n_tasks", [1, 2, 7, 8, 9, 70])
def test_any_interruption_of_a_tree_adds_each_part_once(tmp_path, monkeypatch, n_tasks):
    monkeypatch.setattr(checkpoints, "SECONDS_BEFORE_SAVING", 0)
    Tally, computed = namedtuple("Tally", "counts"), []

    def part(number):
        if len(computed) >= allowed:
            raise Interrupted
        computed.append(number)
        return Tally(np.eye(n_tasks)[number])

    def add_up(scratch):
        scratch.mkdir(exist_ok=True)
        options = {"combine": lambda a, b: Tally(a.counts + b.counts), "saved": Saved.as_(Tally)}
        return Executor(1, quiet=True, scratch=scratch).reduce("", part, range(n_tasks), **options)

    for allowed in range(3, n_tasks + 4, 3):  # noqa: B007
        with suppress(Interrupted):
            total = add_up(tmp_path / "interrupted")
    assert total.counts.tolist() == [1] * n_tasks
    assert sorted(computed) == list(range(n_tasks))

    computed.clear()
    add_up(tmp_path / "whole")
    assert len(list(tmp_path.glob("whole/*/*"))) <= 7, "saved sums must replace their parts"


def test_a_tight_budget_changes_nothing_but_the_threads(atlas, clean, monkeypatch):
    used = []
    run_step = Executor._run
    monkeypatch.setattr(Executor, "_run", lambda self, *step: used.append(self.workers) or run_step(self, *step))
    assert_identical(run(atlas, workers=16, memory="620MB"), clean)
    assert set(used) == {2}


@pytest.mark.servers
def test_a_full_disk_leaves_the_earlier_result(atlas, atlas_file, clean, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path], check=True)
    try:
        earlier = run(atlas[:200], out=tmp_path / "out").interactions
        room = shutil.disk_usage(tmp_path).free
        (tmp_path / "filler").write_bytes(os.urandom(room - 40_000))
        command = "run", atlas_file, "--cell-type", "cell_type", "--out", tmp_path / "out", "--overwrite"
        failed = cli(*command)
        assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
        assert "No space left" in failed.stderr
        assert_same_result(tmp_path / "out", earlier)
        (tmp_path / "filler").unlink()
        assert cli(*command).returncode == 0
        assert_same_result(tmp_path / "out", clean)
    finally:
        subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.parametrize(
    ("command", "options", "point", "step"),
    [
        (
            "windows",
            {"pseudotime": "time", "size": 40, "step": 2},
            "pseudotime.sliding:score_pairs:3",
            "Testing windows",
        ),
        ("run", {"split_by": "donor"}, "scores.samples:interaction_table:5", "Testing samples"),
    ],
)
def test_windows_and_splits_resume_after_kill_9(tmp_path, command, options, point, step):
    atlas = lineage(0, n_cells=400)
    atlas.obs["donor"] = np.arange(atlas.n_obs) % 8
    gene_pairs(30).to_csv(tmp_path / "db.csv", index=False)
    data = write_h5ad(atlas, tmp_path / "atlas.h5ad")
    options = options | {"cell_type": "cell_type", "db": tmp_path / "db.csv", "workers": 1}
    words = command, data, "--out", tmp_path / "out", *(f"--{k.replace('_', '-')}={v}" for k, v in options.items())
    assert slowly(*words, KILL_AT=point).returncode == -signal.SIGKILL
    assert re.search(rf"{step}: resuming, with [1-9]", slowly(*words).stderr)
    assert_same_result(tmp_path / "out", getattr(cccdist, command)(data, **options).interactions)


@pytest.mark.parametrize("n_parts", [1, 4, 5, 8, 12, 13, 20])
def test_a_finished_step_is_saved_whole_though_its_parts_are_too_large(tmp_path, monkeypatch, n_parts):
    for name in ("SECONDS_BEFORE_SAVING", "_ALWAYS_SAVED_BYTES", "_SAVED_BYTES_PER_SECOND"):
        monkeypatch.setattr(checkpoints, name, 0)
    kind, calls, written, save = namedtuple("Total", "total"), [], [], np.save
    monkeypatch.setattr(np, "save", lambda file, array: written.append(save(file, array)))

    def part(number):
        calls.append(number)
        return kind(np.array(number))

    options = {"combine": lambda a, b: kind(a.total + b.total), "saved": Saved.as_(kind)}
    for _ in range(2):
        assert Executor(scratch=tmp_path).reduce("", part, range(n_parts), **options).total == sum(range(n_parts))
    assert sorted(calls) == list(range(n_parts))
    assert len(written) == {1: 1, 4: 4, 5: 1, 8: 1, 12: 5, 13: 2, 20: 6}[n_parts]
