"""Task graphs: a function over arguments, and the tree that merges its outcomes."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any

from dask.task_spec import Task, TaskRef

from cccdist.engine.checkpoints import Checkpoints

# Saving every level of the tree would double the writing; saving none would keep every leaf on disk.
_SAVED_FAN_IN = 8


class Step:
    """Calls of one function. The function, with all that it binds, is one task, so it travels only once."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Iterable[Any]],
        given: "Step | None" = None,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self.tasks: dict[Hashable, Task] = {}
        self.n_restored = 0
        self._calls = list(zip(*arguments, strict=True))
        self._token, self._checkpoints = uuid.uuid4().hex, checkpoints
        self._finished = checkpoints.finished() if checkpoints else set()
        self._function, self._given = function, given
        self._shared: list[TaskRef] = []

    def __len__(self) -> int:
        return len(self._calls)

    def outcomes(self) -> list[Hashable]:
        """Add a task for each call, and return their keys."""
        return [self._node(at, 1, None) for at in range(len(self))]

    def merged(self, combine: Callable[[Any, Any], Any]) -> Hashable:
        """Add a tree that merges the outcomes, so that few are alive at a time, and return its root's key."""
        return self._node(0, 1 << (len(self) - 1).bit_length(), combine)

    def _node(self, start: int, width: int, combine: Any) -> Hashable:
        name = f"{start}+{width}"
        if self._checkpoints and name in self._finished:
            self.n_restored += min(width, len(self) - start)
            return self._add("restore", start, partial(self._checkpoints.load, name))
        if width == 1:
            # A last few that fill only half of a saved merge have no such merge.
            is_saved_later = combine is not None and start - start % _SAVED_FAN_IN + _SAVED_FAN_IN // 2 < len(self)
            # Bound beforehand, so that Dask does not search the arguments for keys.
            call = self._saving(name, [], is_saved_later, partial(_call, self._calls[start]))
            return self._add("part", start, call, *self._inputs())
        halves = [self._node(at, width // 2, combine) for at in (start, start + width // 2) if at < len(self)]
        if len(halves) == 1:
            return halves[0]
        if (width.bit_length() - 1) % (_SAVED_FAN_IN.bit_length() - 1) == 0:
            below = (f"{at}+{width // _SAVED_FAN_IN}" for at in range(start, start + width, width // _SAVED_FAN_IN))
            # Those that this job restores stay: if a worker is lost, they may be needed again.
            combine = self._saving(name, [each for each in below if each not in self._finished], False, combine)
        return self._add("combine", start, combine, *map(TaskRef, halves), width=width)

    def _saving(self, name: str, outdated: list[str], is_optional: bool, function: Any) -> Any:
        if self._checkpoints is None:
            return function
        return partial(self._checkpoints.compute, name, outdated, is_optional, function)

    def _inputs(self) -> list[TaskRef]:
        if not self._shared:
            self._shared.append(TaskRef(self._add("function", 0, partial(_itself, self._function))))
            if self._given is not None:
                keys = self._given.outcomes()
                self.tasks |= self._given.tasks
                self._shared += map(TaskRef, keys)
        return self._shared

    def _add(self, kind: str, start: int, function: Callable[..., Any], *inputs: TaskRef, width: int = 1) -> Hashable:
        key = (f"{kind}-{self._token}", start, width)
        self.tasks[key] = Task(key, function, *inputs)
        return key


def _itself(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _call(arguments: tuple[Any, ...], function: Callable[..., Any], *given: Any) -> Any:
    return function(list(given), *arguments) if given else function(*arguments)
