"""Progress on standard error: a bar on a terminal, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

SECONDS_BEFORE_BAR = 1.0
SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def progress(title: str, total: int, *, quiet: bool) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each of `total` steps. Short work shows nothing."""
    if quiet:
        yield lambda: None
        return
    with ExitStack() as stack:
        yield _Reporter(title, total, stack).advance


class _Reporter:
    def __init__(self, title: str, total: int, stack: ExitStack) -> None:
        self._title, self._total, self._stack = title, total, stack
        self._done = 0
        self._since = time.monotonic()
        self._bar: Any = None

    def advance(self) -> None:
        self._done += 1
        waited = time.monotonic() - self._since
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            if waited >= SECONDS_BEFORE_BAR:
                self._draw()
        elif waited >= SECONDS_BETWEEN_LINES:
            self._since = time.monotonic()
            sys.stderr.write(f"{self._title}: {self._done / self._total:.0%}\n")

    def _draw(self) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = self._stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            self._bar.add_task(self._title, total=self._total)
        self._bar.update(self._bar.task_ids[0], completed=self._done)
