"""Local paths and the URLs of object stores, behind one interface."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

from cccdist.errors import InputError, missing_extra

PathLike: TypeAlias = str | os.PathLike[str]

# Other processes write to the same prefixes, so a remembered listing would be wrong.
REMOTE_OPTIONS: dict[str, Any] = {"use_listings_cache": False}


def as_path(place: Any) -> Path:
    """An absolute `Path`, or for a URL a `UPath`, which has the same methods."""
    text = str(place)
    if "://" not in text:
        return Path(place).expanduser().absolute()
    if text.startswith("file://"):
        return Path(text.removeprefix("file://"))
    require_no_credentials(text)
    try:
        from upath import UPath

        path: Any = UPath(text.rstrip("/"), **REMOTE_OPTIONS)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise missing_extra(f"cannot open {text}: {error}. S3", "s3") from error
    return path


def require_no_credentials(url: str) -> None:
    """Addresses go into manifests and logs. This one is not repeated in the message, for the same reason."""
    if "@" in url or "?" in url:
        raise InputError(
            "an address holds '@' or '?', as if with credentials. Put those in the environment "
            "(AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_ENDPOINT_URL), on the workers too."
        )


def is_remote(path: Path) -> bool:
    return hasattr(path, "fs")


def for_zarr(path: Path) -> dict[str, Any]:
    """The arguments with which Zarr opens `path`."""
    return {"store": str(path), "storage_options": REMOTE_OPTIONS} if is_remote(path) else {"store": path}


def files_below(path: Path) -> dict[str, tuple[int, str]]:
    """The size and a stamp of the last change of each file in a folder, by relative path; "" is a file itself."""
    if is_remote(path):
        prefix = path.path.rstrip("/")  # type: ignore[attr-defined]
        found = path.fs.find(prefix, detail=True)  # type: ignore[attr-defined]
        return {
            name.removeprefix(prefix).lstrip("/"): (each["size"], str(each.get("ETag") or each.get("mtime")))
            for name, each in sorted(found.items())
            if each["type"] == "file" and not name.endswith("/")
        }
    stats = {"": path.stat()} if path.is_file() else {name: entry.stat() for name, entry in _walk(str(path), "")}
    return {name: (each.st_size, str(each.st_mtime_ns)) for name, each in sorted(stats.items())}


def names_below(folder: Path) -> set[str]:
    """The keys of `files_below`, without the cost of looking at each file."""
    return set(files_below(folder)) if is_remote(folder) else {name for name, _ in _walk(str(folder), "")}


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
            elif entry.is_file():
                yield prefix + entry.name, entry


def make_folder(path: Path) -> None:
    if not is_remote(path):  # Object stores have no folders, and making one there can make a bucket.
        path.mkdir(parents=True, exist_ok=True)


def remove_tree(path: Path) -> None:
    if is_remote(path):
        with suppress(FileNotFoundError):
            path.fs.rm(path.path, recursive=True)  # type: ignore[attr-defined]
    else:
        shutil.rmtree(path, ignore_errors=True)


def move_file(source: Path, target: Path) -> None:
    if is_remote(source):
        source.fs.cp_file(source.path, target.path)  # type: ignore[attr-defined]
        source.unlink()
    else:
        make_folder(target.parent)
        source.replace(target)


@contextmanager
def whole_file(path: Path, scratch: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all, even if its writer is killed or is not the only one."""
    if is_remote(path):
        with path.fs.open(path.path, "wb", autocommit=False) as upload:  # type: ignore[attr-defined]
            yield upload
        upload.commit()
    else:
        aside = scratch / f"{uuid.uuid4().hex}.partial"
        try:
            with aside.open("wb") as file:
                yield file
            move_file(aside, path)
        finally:
            aside.unlink(missing_ok=True)
