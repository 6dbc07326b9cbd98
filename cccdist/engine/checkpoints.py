"""Save the outcomes of tasks, so that an interrupted job can go on where it stopped."""

import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cccdist import __version__
from cccdist.io.paths import as_path, files_below, names_below, whole_file

# A job that ends sooner has nothing worth saving, and saving would be a tenth of its time.
SECONDS_BEFORE_SAVING = 2.0
# Beyond these, an outcome is about as quick to compute again as to save.
_ALWAYS_SAVED_BYTES, _SAVED_BYTES_PER_SECOND = 60e6, 20e6

_HOW_IT_RUNS = {"out", "overwrite", "quiet", "workers", "memory", "scheduler"}
_FILE_OPTIONS = {
    *("data", "db", "labels", "pairs", "microenvs", "panel", "map", "recipe"),
    *("table", "genotypes", "genes", "gene_sets", "covariates", "triplets"),
}


class _InMemoryError(Exception):
    """An input that may have changed without a trace."""


def fingerprint(command: str, options: Mapping[str, Any]) -> str | None:
    """Equal for two jobs only if their options and the files that they name are. None if that cannot be told."""
    if options["out"] is None:
        return None
    try:
        described = [
            (name, _describe(value, name in _FILE_OPTIONS))
            for name, value in sorted(options.items())
            if name not in _HOW_IT_RUNS
        ]
    except _InMemoryError:
        return None
    return _digest(__version__, command, described)


def _describe(value: Any, may_be_file: bool) -> Any:
    if isinstance(value, list | tuple):
        return [_describe(each, may_be_file) for each in value]
    if may_be_file and (isinstance(value, str | os.PathLike) or hasattr(value, "fs")):
        if str(value).casefold().startswith("liana:"):
            raise _InMemoryError
        path = as_path(value)
        try:
            return str(path), files_below(path)
        except Exception as error:  # Whatever is wrong with it, its reader will say so better.
            raise _InMemoryError from error
    if value is None or isinstance(value, str | int | float):
        return value
    raise _InMemoryError


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return digest.hexdigest()[:24]


class Nothing(NamedTuple):
    """The outcome of a task that only has to have happened."""


class Saved(NamedTuple):
    """Says that a step's outcomes, named tuples of arrays, may be saved."""

    kind: Any
    name: str

    @classmethod
    def as_(cls, kind: Any, *identity: Any) -> "Saved":
        """`identity` is all that tells this step, and the way it is cut into tasks, from the job's others."""
        return cls(kind, _digest(*identity))


@dataclass(frozen=True)
class Checkpoints:
    """The saved outcomes of one step, each under the range of tasks that it covers."""

    scratch: Path
    saved: Saved
    start_saving: float

    def finished(self) -> set[str]:
        return names_below(self.scratch / self.saved.name)

    def load(self, name: str) -> Any:
        with (self.scratch / self.saved.name / name).open("rb") as file:
            return self.saved.kind(*(np.load(file) for _ in self.saved.kind._fields))

    def compute(
        self, name: str, outdated: Sequence[str], is_optional: bool, function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Call `function` and save its outcome, which stands for those named `outdated`.

        It is optional if a later outcome will stand for it in turn.
        """
        start = time.time()
        outcome = function(*arguments)
        worthwhile = _ALWAYS_SAVED_BYTES + _SAVED_BYTES_PER_SECOND * (time.time() - start)
        if time.time() >= self.start_saving and not (is_optional and sum(each.nbytes for each in outcome) > worthwhile):
            with whole_file(self.scratch / self.saved.name / name, self.scratch) as file:
                for array in outcome:
                    np.save(file, array)
            for each in outdated:
                (self.scratch / self.saved.name / each).unlink(missing_ok=True)
        return outcome
