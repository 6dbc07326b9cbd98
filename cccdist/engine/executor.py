"""Build task graphs and run them on Dask."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef
from dask.threaded import get

from cccdist.engine.memory import memory_budget
from cccdist.engine.progress import progress
from cccdist.errors import InputError

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Executor:
    workers: int
    memory: int
    """The budget in bytes."""
    quiet: bool

    @classmethod
    def of(cls, *, workers: int | None = None, memory: str | int | None = None, quiet: bool = False) -> "Executor":
        if workers is not None and workers < 1:
            raise InputError(f"--workers is {workers}; it must be at least 1.")
        return cls(workers or CPU_COUNT, memory_budget(memory), quiet)

    def map(self, title: str, function: Callable[..., Outcome], *arguments: Iterable[Any]) -> list[Outcome]:
        """`function` of each set of arguments, in their order."""
        tasks = _leaves(function, arguments)
        return list(self._run(title, tasks, [task.key for task in tasks]))

    def reduce(
        self,
        title: str,
        function: Callable[..., Outcome],
        *arguments: Iterable[Any],
        combine: Callable[[Outcome, Outcome], Outcome],
    ) -> Outcome:
        """Combine the outcomes in a tree, so that few of them are alive at a time."""
        level = _leaves(function, arguments)
        tasks = list(level)
        while len(level) > 1:
            merged = [
                Task(("combine", len(tasks) + at), combine, TaskRef(left.key), TaskRef(right.key))
                for at, (left, right) in enumerate(zip(level[::2], level[1::2], strict=False))
            ]
            tasks += merged
            level = merged + level[2 * len(merged) :]
        return self._run(title, tasks, [level[0].key])[0]

    def _run(self, title: str, tasks: Sequence[Task], keys: list[Hashable]) -> Any:
        # Dask's shared pool would let tasks run on after one has failed, into files that are being removed.
        with (
            progress(title, len(tasks), quiet=self.quiet) as advance,
            ThreadPoolExecutor(self.workers) as pool,
        ):
            callbacks = [(None, None, None, lambda *_: advance(), None)]
            return get({task.key: task for task in tasks}, keys, pool=pool, callbacks=callbacks)


def _leaves(function: Callable[..., Any], arguments: Sequence[Iterable[Any]]) -> list[Task]:
    # Bound beforehand, so that Dask does not search the arguments for keys.
    calls = itertools.starmap(partial(partial, function), zip(*arguments, strict=True))
    return [Task(("part", at), call) for at, call in enumerate(calls)]
