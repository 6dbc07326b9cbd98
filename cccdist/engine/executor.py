"""Run the steps of a job: on Dask's threads, or on a cluster."""

import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from dask.system import CPU_COUNT
from dask.threaded import get
from threadpoolctl import threadpool_limits

from cccdist.engine import checkpoints, cluster
from cccdist.engine.checkpoints import Checkpoints, Saved
from cccdist.engine.graphs import Step
from cccdist.engine.memory import memory_budget
from cccdist.engine.progress import progress
from cccdist.errors import InputError
from cccdist.io.output import Output

Outcome = TypeVar("Outcome")

CORES: int = CPU_COUNT


@dataclass
class Executor:
    workers: int = CORES
    """Local threads."""
    memory: int = field(default_factory=lambda: memory_budget(None))
    """The budget of a process, in bytes."""
    quiet: bool = False
    client: Any = None
    scratch: Path | None = None
    """Where outcomes are saved."""
    started: float = field(default_factory=time.time)

    def here(self) -> "Executor":
        return replace(self, client=None) if self.client else self

    def inline(self) -> "Executor":
        """For steps within a task."""
        return Executor(1, self.memory, quiet=True)

    @property
    def n_threads(self) -> int:
        return sum(self.client.nthreads().values()) if self.client else self.workers

    def limit_workers(self, most: int) -> None:
        self.workers = min(self.workers, most)

    def require_visible(self, paths: Sequence[Path]) -> None:
        if self.client:
            cluster.require_visible(self.client, paths)

    def map(
        self,
        title: str,
        function: Callable[..., Outcome],
        *arguments: Iterable[Any],
        given: Step | None = None,
        saved: Saved | None = None,
    ) -> list[Outcome]:
        """`function` of each set of arguments, in their order. The outcomes of `given` are its first argument."""
        step = Step(function, arguments, given, self._checkpoints(saved))
        return list(self._run(title, step, step.outcomes()))

    def reduce(
        self,
        title: str,
        function: Callable[..., Outcome],
        *arguments: Iterable[Any],
        combine: Callable[[Outcome, Outcome], Outcome],
        saved: Saved | None = None,
    ) -> Outcome:
        step = Step(function, arguments, None, self._checkpoints(saved))
        return self._run(title, step, [step.merged(combine)])[0]

    def _checkpoints(self, saved: Saved | None) -> Checkpoints | None:
        if saved is None or self.scratch is None:
            return None
        return Checkpoints(self.scratch, saved, self.started + checkpoints.SECONDS_BEFORE_SAVING)

    def _run(self, title: str, step: Step, keys: list[Hashable]) -> Any:
        if step.n_restored and not self.quiet:
            sys.stderr.write(f"{title}: resuming, with {step.n_restored:,} of {len(step):,} partitions done.\n")
        with progress(title, len(step.tasks), quiet=self.quiet) as advance:
            if self.client:
                return cluster.run_graph(self.client, step.tasks, keys, advance)
            # Dask's shared pool would let tasks run on after one has failed, into files that are being removed.
            # BLAS's own threads would only spin beside these.
            with threadpool_limits(1), ThreadPoolExecutor(self.workers) as pool:
                return get(step.tasks, keys, pool=pool, callbacks=[(None, None, None, lambda *_: advance(), None)])


def defer(function: Callable[..., Any], *arguments: Iterable[Any]) -> Step:
    """A step whose outcomes only another step needs, and which therefore stay on the workers."""
    return Step(function, arguments)


@contextmanager
def open_executor(
    output: Output | None = None,
    *,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Iterator[Executor]:
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}; it must be at least 1.")
    budget, scratch = memory_budget(memory), output.staging.scratch if output else None
    with cluster.connect(scheduler, quiet=quiet) as client:
        executor = Executor(workers or CORES, budget, quiet, client, scratch)
        if output:
            executor.require_visible([output.staging.marker])
        yield executor
