"""Start and stop the processes of the cluster tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import xarray as xr
from helpers import assert_identical

import cccdist

DASK = sys.executable, "-m", "dask"
CCCDIST = sys.executable, "-m", "cccdist"
LOOPBACK = "127.0.0.1"
SLOWLY = Path(__file__).with_name("slowly.py")


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return outcome


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def process(*command, env=None, **options):
    """Ends, with its children, when the block does."""
    words = [str(word) for word in command]
    started = subprocess.Popen(words, env=os.environ | (env or {}), start_new_session=True, text=True, **options)
    try:
        yield started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


def scheduler(port, *options):
    return process(
        *DASK, "scheduler", "--host", LOOPBACK, "--port", port, "--dashboard-address", f"{LOOPBACK}:0", *options
    )


def worker(address, *options, **more):
    own = "--host", LOOPBACK, "--dashboard-address", f"{LOOPBACK}:0", "--nthreads", 1, "--no-nanny"
    return process(*DASK, "worker", address, *own, *options, **more)


def saved_partitions(out):
    return list(out.glob(".cccdist-unfinished/*/scratch/*/*+*"))


def assert_same_result(folder, expected):
    assert_identical(cccdist.load(folder), expected)
    assert_identical(pd.read_parquet(f"{folder}/interactions.parquet"), expected)


def assert_same_panel(path, expected):
    xr.testing.assert_equal(cccdist.reference.load(path), expected)


def slowly(*arguments, **env):
    done = [sys.executable, SLOWLY, *map(str, arguments)]
    return subprocess.run(done, env=os.environ | env, capture_output=True, text=True, check=False)
