"""Run graphs on a dask.distributed cluster."""

import sys
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
from dask.task_spec import Task, TaskRef

from cccdist import __version__
from cccdist.errors import InputError, listing

# Those whose objects travel between client and workers, or that decide the bits of a result.
_PACKAGES = "cccdist", "dask", "distributed", "numba", "numpy", "pandas", "pyarrow"


@contextmanager
def connect(address: str | None, *, quiet: bool) -> Iterator[Any]:
    """The client for `address`, else the active one, else one for Dask's configured address; None without any."""
    client = None if address else _active_client()
    address = address or dask.config.get("scheduler-address", None)
    if client is None and not address:
        yield None
    elif client is not None:
        yield _checked(client, quiet)
    else:
        with _new_client(address) as client:
            yield _checked(client, quiet)


def _active_client() -> Any:
    if "distributed" not in sys.modules:  # Then there is none, and importing it would cost 0.3 s.
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def _new_client(address: Any) -> Any:
    from distributed import Client

    try:
        return Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"cannot connect to the Dask scheduler at {address}: {error}. "
            "Check the address and, for tls://, Dask's certificate settings."
        ) from error


def _checked(client: Any, quiet: bool) -> Any:
    if not client.nthreads():
        if not quiet:
            sys.stderr.write("Waiting for a worker to join the cluster.\n")
        client.wait_for_workers(1)
    found = client.get_versions(packages=_PACKAGES)
    ours = found["client"]["packages"]
    for name, theirs in {"the scheduler": found["scheduler"], **found["workers"]}.items():
        for package in ("python", *_PACKAGES):
            mine, other = (_release(package, each.get(package)) for each in (ours, theirs["packages"]))
            if mine != other:
                raise InputError(
                    f"version mismatch: {name} has {package} {other or 'not at all'}, and this process has {mine}. "
                    "Install the same versions everywhere."
                )
    # An editable install keeps the metadata of the day it was made.
    for name, version in client.run(_own_version).items():
        _require_version(__version__, version, name)
    return client


def _own_version() -> str:
    return __version__


def _require_version(of_client: str, of_worker: str, worker: str) -> None:
    if of_worker != of_client:
        raise InputError(f"version mismatch: {worker} has cccdist {of_worker}, and the client has {of_client}.")


def _release(package: str, version: str | None) -> str | None:
    return ".".join(version.split(".")[:2]) if version and package == "python" else version


def require_visible(client: Any, paths: Sequence[Path]) -> None:
    for worker, missing in client.run(_missing, list(paths)).items():
        if missing:
            raise InputError(
                f"the worker {worker} cannot see {listing(missing, 3)}. Inputs and --out must be on a file system "
                "that all workers mount at the same path, or in a bucket for which they have credentials."
            )


def _missing(paths: Sequence[Path]) -> list[str]:
    def is_visible(path: Path) -> bool:
        try:
            return path.exists()
        except Exception:  # Without credentials, botocore raises errors of its own.
            return False

    return [str(path) for path in paths if not is_visible(path)]


def run_graph(client: Any, tasks: Mapping[Hashable, Task], keys: list[Hashable], advance: Callable[[], None]) -> Any:
    from distributed import KilledWorker

    topic = f"cccdist-{uuid.uuid4().hex}"
    graph = {
        key: Task(key, partial(_on_worker, __version__, topic, task.func), *(TaskRef(each.key) for each in task.args))
        for key, task in tasks.items()
    }
    client.subscribe_topic(topic, lambda _: advance())
    try:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "200MB"}):
            return client.get(graph, keys)
    except (CancelledError, KilledWorker) as error:
        cause = (
            "one task killed several workers; are they short of memory" if isinstance(error, KilledWorker) else "lost"
        )
        raise ConnectionError(f"the cluster failed ({cause}). Run the same command again to resume.") from error
    finally:
        if client.status == "running":
            client.unsubscribe_topic(topic)


def _on_worker(version: str, topic: str, function: Callable[..., Any], *inputs: Any) -> Any:
    from distributed import get_worker

    _require_version(version, __version__, get_worker().address)  # It may have joined since they were compared.
    outcome = function(*inputs)
    get_worker().log_event(topic, None)
    return outcome
