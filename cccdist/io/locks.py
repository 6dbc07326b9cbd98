"""Let one run at a time write to a folder."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from cccdist.errors import InputError
from cccdist.io.paths import is_remote, make_folder

LOCK = ".cccdist-lock"
LEASE_SECONDS = 120.0


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if the folder is no longer held."""
    with (_lease if is_remote(folder) else _file_lock)(folder) as confirm:
        yield confirm


def _taken(folder: Path) -> InputError:
    return InputError(f"another run is writing to {folder}. Wait for it, or choose another --out.")


@contextmanager
def _file_lock(folder: Path) -> Iterator[Callable[[], None]]:
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        make_folder(folder)
        lock.acquire()
    except Timeout as error:
        raise _taken(folder) from error
    except OSError as error:
        raise InputError(f"cannot write to --out {folder}: {error.strerror}.") from error
    try:
        yield lambda: None
    finally:
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()


@contextmanager
def _lease(folder: Path) -> Iterator[Callable[[], None]]:
    """Object stores have no locks that end with their process, so the holder keeps renewing a file."""
    path, me = folder / LOCK, {"id": uuid.uuid4().hex, "host": socket.gethostname(), "pid": os.getpid()}

    def write(mode: str) -> None:
        path.fs.pipe_file(path.path, json.dumps(me | {"time": time.time()}).encode(), mode=mode)  # type: ignore[attr-defined]

    def is_mine() -> bool:
        with suppress(FileNotFoundError):
            return json.loads(path.read_bytes())["id"] == me["id"]
        return False

    def confirm() -> None:
        if not is_mine():
            raise _taken(folder)

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 8):
            with suppress(OSError):
                if is_mine():
                    write("overwrite")

    try:
        if path.exists():
            holder = json.loads(path.read_bytes())
            has_died = holder["host"] == me["host"] and not psutil.pid_exists(holder["pid"])
            if not has_died and time.time() - holder["time"] < LEASE_SECONDS:
                raise _taken(folder)
            path.unlink(missing_ok=True)
        write("create")
    except FileExistsError as error:
        raise _taken(folder) from error
    except InputError:
        raise
    except Exception as error:  # botocore's errors have no common base with Python's.
        raise InputError(f"cannot write to --out {folder}: {error}.") from error
    done = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        confirm()
        yield confirm
    finally:
        done.set()
        renewer.join()
        if is_mine():
            path.unlink()
