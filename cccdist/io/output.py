"""Fill an output folder so that it is never half-written and no one else's file is lost.

Files are written to a staging folder inside it and moved up when all are done. The seal, a JSON file that
lists them, moves last: a folder without its seal is unfinished.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cccdist.errors import InputError, listing
from cccdist.io.sources import PathLike

STAGING = ".cccdist-unfinished"
_LOCK = ".cccdist-lock"
_REPLACED = "replaced-seal"


@dataclass(frozen=True)
class Seal:
    kind: str
    file_name: str
    keys: tuple[str, ...] = ()
    """The way from the top of the JSON document to our record."""

    def read(self, path: Path) -> dict[str, Any] | None:
        """Our record in the file at `path`; None if there is none."""
        try:
            record = json.loads(path.read_bytes())
            for key in self.keys:
                record = record[key]
            return record if record["program"] == "cccdist" else None
        except (OSError, ValueError, KeyError, TypeError):
            return None


@dataclass(frozen=True)
class Output:
    folder: Path
    seal: Seal

    @property
    def staging(self) -> Path:
        return self.folder / STAGING / "new"

    @property
    def scratch(self) -> Path:
        return self.folder / STAGING / "scratch"

    def staged_files(self) -> dict[str, int]:
        """Sizes by relative path, for the seal's `files`."""
        sizes = {name: (self.staging / name).stat().st_size for name in _files_in(self.staging)}
        return {name: size for name, size in sizes.items() if name != self.seal.file_name}

    def publish(self) -> None:
        """Replace the earlier result, if any, with the staged files, among which is their seal."""
        names = {path.name for path in self.staging.iterdir()}
        self.refuse_to_replace_others(names)
        seal = self.folder / self.seal.file_name
        if seal.exists():
            # Kept, so that after a crash the next run still knows which files are ours.
            seal.replace(self.folder / STAGING / _REPLACED)
        self._remove(self._listed_in(self.folder / STAGING / _REPLACED))
        for name in sorted(names - {seal.name}):
            (self.staging / name).replace(self.folder / name)
        (self.staging / seal.name).replace(seal)

    def refuse_to_replace_others(self, names: set[str]) -> None:
        seal = self.folder / self.seal.file_name
        ours = self._listed_in(seal) | ({seal.name} if self.seal.read(seal) else set())
        in_the_way = [name for name in _files_in(self.folder, names) if name not in ours]
        if in_the_way:
            raise InputError(
                f"--overwrite replaces only what cccdist wrote, and {self.folder} holds other files where the "
                f"new ones would go: {listing(in_the_way, 3)}. Move them, or choose another --out."
            )

    def clear_interrupted(self) -> None:
        """Remove what a killed run left behind."""
        replaced, staged = self.folder / STAGING / _REPLACED, self.staging / self.seal.file_name
        if not (self.folder / self.seal.file_name).exists():
            moved = {name for name in self._listed_in(staged) if not (self.staging / name).exists()}
            self._remove(self._listed_in(replaced) | moved)
        shutil.rmtree(self.folder / STAGING, ignore_errors=True)

    def _listed_in(self, seal: Path) -> set[str]:
        return set((self.seal.read(seal) or {}).get("files", ()))

    def _remove(self, names: set[str]) -> None:
        # Going by what is there, a seal that was tampered with cannot point outside the folder.
        for name in names.intersection(_files_in(self.folder, {name.split("/")[0] for name in names})):
            (self.folder / name).unlink()
            with suppress(OSError):
                for parent in list(Path(name).parents)[:-1]:
                    (self.folder / parent).rmdir()


@contextmanager
def claim_output(out: PathLike, seal: Seal, *, overwrite: bool, names: set[str]) -> Iterator[Output]:
    """Hold `out` for one run, which will write the top-level entries `names` and the seal."""
    folder = Path(out).expanduser()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--out {folder} is a file. Name a folder.")
    output, is_new = Output(folder, seal), not folder.exists()
    try:
        with _locked(folder):
            try:
                output.clear_interrupted()
                present = sorted(path.name for path in folder.iterdir() if path.name != _LOCK)
                if present and not overwrite:
                    raise InputError(
                        f"--out {folder} is not empty ({listing(present, 3)}). Choose another folder, or pass "
                        "--overwrite, which replaces only what cccdist wrote there."
                    )
                if (found := (seal.read(folder / seal.file_name) or {}).get("kind", seal.kind)) != seal.kind:
                    raise InputError(f"--out {folder} is a cccdist {found}, which no {seal.kind} may replace.")
                output.refuse_to_replace_others({*names, seal.file_name})
                output.staging.mkdir(parents=True)
                output.scratch.mkdir()
                yield output
            finally:
                output.clear_interrupted()
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"another run is writing to {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"cannot write to --out {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def _files_in(folder: Path, names: set[str] | None = None) -> list[str]:
    """Relative paths of the files at or below the entries `names` of `folder`."""
    entries = [path for path in folder.iterdir() if names is None or path.name in names]
    below = [path for entry in entries if entry.is_dir() for path in entry.rglob("*")]
    return sorted(path.relative_to(folder).as_posix() for path in entries + below if not path.is_dir())
