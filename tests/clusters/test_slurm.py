"""A real SLURM of one node."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import cli
from processes import LOOPBACK, SLOWLY, assert_same_panel, assert_same_result, process, saved_partitions, wait_until

pytestmark = pytest.mark.servers
DEPLOY = "deploy", "slurm", "--workers", "2", "--threads", "1", "--memory", "2GB"


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


@pytest.fixture(scope="module", autouse=True)
def slurm(tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().split(".")[0]
    (folder / "munge.key").write_bytes(b"k" * 64)
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
SlurmctldHost={host}({LOOPBACK})
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
NodeName={host} NodeAddr={LOOPBACK} CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
"""
    )
    munge = [
        f"--{name}={folder}/munge.{suffix}"
        for name, suffix in (("socket", "socket"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed"))
    ]
    with pytest.MonkeyPatch.context() as patch, process("munged", "-F", "--force", *munge):
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        wait_until((folder / "munge.socket").exists)
        with process("slurmctld", "-D"), process("slurmd", "-D"):
            wait_until(lambda: ask("sinfo", "-h", "-o", "%t") == ["idle"])
            yield
            ask("scancel", "--partition=main")
            wait_until(lambda: not ask("squeue", "-h"))


def test_a_cancelled_worker_and_awkward_arguments(atlas_file, clean, tmp_path, monkeypatch):
    monkeypatch.setenv("SECONDS_A_TASK", "0.3")
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", repr([str(SLOWLY)]))
    data, out = shutil.copy(atlas_file, tmp_path / "it's an $atlas.h5ad"), tmp_path / 'the "result"'
    command = "run", data, "--cell-type", "cell_type", "--where", "cell_type != 'no \"such\" type'", "--out", out
    with process(sys.executable, SLOWLY, *DEPLOY, "--", *command, cwd=tmp_path) as job:
        wait_until(lambda: saved_partitions(out) and len(ask("squeue", "-h", "-t", "R", "-o", "%i")) == 2)
        # This network namespace holds only the processes of these tests.
        assert {
            each.laddr.ip
            for each in psutil.net_connections()
            if each.status == "LISTEN" and "slurm" not in psutil.Process(each.pid).name()
        } == {LOOPBACK}
        ask("scancel", "--signal=KILL", "--full", ask("squeue", "-h", "-o", "%i")[0])
        assert not (out / "manifest.json").exists()
        assert job.wait(180) == 0
    assert_same_result(out, clean)
    wait_until(lambda: not ask("squeue", "-h"))
    assert not list(tmp_path.glob("cccdist-slurm-logs/.keys*"))


def test_a_panel(atlas_file, clean_panel, tmp_path):
    done = cli(
        *DEPLOY,
        "--",
        "reference",
        "build",
        atlas_file,
        "--cell-type",
        "cell_type",
        "--out",
        "panel",
        cwd=tmp_path,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    assert_same_panel(tmp_path / "panel", clean_panel)


def test_the_example_script(atlas_file, clean, tmp_path, monkeypatch):
    for name, value in {"WORKERS": "1", "THREADS": "1", "MEMORY": "2GB"}.items():
        monkeypatch.setenv(name, value)
    script = Path(__file__).parents[2] / "deploy/slurm.sbatch"
    subprocess.run(["sbatch", script, atlas_file, "out"], cwd=tmp_path, check=True)
    wait_until(lambda: not ask("squeue", "-h"), 180)
    assert_same_result(tmp_path / "out", clean)


def test_a_job_that_slurm_refuses_is_an_error(tmp_path):
    done = cli(*DEPLOY, "--partition", "absent", "--", "demo", cwd=tmp_path, timeout=60)
    assert (done.returncode, "SLURM refuses" in done.stderr) == (2, True)
