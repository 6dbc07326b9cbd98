"""`cccdist deploy slurm`: Dask workers as SLURM jobs."""

import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cccdist.engine.memory import memory_budget
from cccdist.errors import InputError, missing_extra

_LOOPBACK = "127.0.0.1"


@contextmanager
def slurm(
    *,
    workers: int = 4,
    threads: int = 4,
    memory: str = "16GB",
    walltime: int = 60,
    partition: str | None = None,
    account: str | None = None,
    interface: str | None = None,
    directive: Sequence[str] = (),
    skip_mem: bool = False,
    logs: str = "cccdist-slurm-logs",
) -> Iterator[Any]:
    """An active `distributed.Client` whose workers are `workers` SLURM jobs of `walltime` minutes each.

    Commands called inside the `with` block run on it. Jobs that end or are cancelled are replaced.
    """
    try:
        from dask_jobqueue import SLURMCluster
        from distributed import Client
    except ImportError as error:
        raise missing_extra("SLURM", "slurm") from error
    if not shutil.which("sbatch"):
        raise InputError("sbatch is not on PATH. Run this on a login node of a SLURM cluster.")
    if min(workers, threads, walltime) < 1:
        raise InputError("--workers, --threads and --walltime must be at least 1.")

    host = {"host": _LOOPBACK} if interface is None and _is_one_machine() else {}
    worker_options = [
        "--no-dashboard",
        "--dashboard-address",
        f"{_LOOPBACK}:0",
        *(["--host", _LOOPBACK] if host else []),
    ]
    # Workers retire, handing over what they hold, before SLURM kills them.
    worker_options += ["--lifetime", f"{walltime * 51}s", "--lifetime-stagger", f"{walltime * 3}s"]
    Path(logs).mkdir(parents=True, exist_ok=True)
    # A Dask cluster runs any code that reaches it, and a SLURM network is shared: so TLS, with keys for this run.
    with (
        TemporaryDirectory(prefix=".keys-", dir=Path(logs).absolute()) as keys,
        SLURMCluster(
            cores=threads,
            processes=1,
            memory=memory_budget(memory),
            walltime=str(walltime),
            queue=partition,
            account=account,
            interface=interface,
            job_name="cccdist",
            job_extra_directives=list(directive),
            job_directives_skip=["--mem"] if skip_mem else [],
            worker_extra_args=worker_options,
            log_directory=logs,
            security=True,
            shared_temp_directory=keys,
            scheduler_options={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0", **host},
        ) as cluster,
        Client(cluster) as client,
    ):
        _require_accepted(cluster.job_script())
        cluster.adapt(minimum=workers, maximum=workers)
        yield client


def _is_one_machine() -> bool:
    nodes = subprocess.run(["sinfo", "-h", "-N", "-o", "%n"], capture_output=True, text=True, check=False).stdout
    return {name.split(".")[0] for name in nodes.split()} == {socket.gethostname().split(".")[0]}


def _require_accepted(script: str) -> None:
    """Or a job that SLURM refuses would leave the command waiting for workers for ever."""
    trial = subprocess.run(["sbatch", "--test-only"], input=script, capture_output=True, text=True, check=False)
    if trial.returncode:
        raise InputError(f"SLURM refuses the workers' job: {' '.join(trial.stderr.split())}")
