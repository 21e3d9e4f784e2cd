"""What a run prints: lines for a log, and a bar on a terminal."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import rich.progress
from rich.console import Console

T = TypeVar("T")
_LOG_SECONDS = 60


class Progress:
    """Prints to standard output, unless it is ``quiet``."""

    def __init__(self, quiet: bool) -> None:
        self._console = Console(quiet=quiet, markup=False, highlight=False, emoji=False)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=quiet or not self._console.is_terminal,
        )
        self.time_left = "resuming"

    def say(self, line: str) -> None:
        """Print a line, above the bar if there is one."""
        self._console.print(line, soft_wrap=True)
        self._last_line = time.monotonic()

    @contextmanager
    def bar(self, label: str, done: int, total: int) -> Iterator[None]:
        """Show a bar for :meth:`update` to move."""
        self._task = self._bar.add_task(label, total=total, completed=done, status="")
        self._label, self._first, self._total = label, done, total
        self._began = self._last_line = time.monotonic()
        self._bar.start()
        try:
            yield
        finally:
            self._bar.live.stop()
            self._bar.remove_task(self._task)

    def update(self, done: int, status: str = "") -> None:
        """Move the bar. A log gets a line instead, when it has had none for a minute."""
        now = time.monotonic()
        left = (now - self._began) / max(1, done - self._first) * (self._total - done)
        self.time_left = f"{timedelta(seconds=round(left))} left"
        text = f"{status}, {self.time_left}" if status else self.time_left
        self._bar.update(self._task, completed=done, status=text)
        if self._bar.disable and now - self._last_line > _LOG_SECONDS:
            self.say(f"{self._label} {done}/{self._total}: {text}")

    def track(self, items: Sequence[T], label: str) -> Iterator[T]:
        """The items, under a bar."""
        if not items:
            return
        with self.bar(label, 0, len(items)):
            for done, item in enumerate(items, 1):
                yield item
                self.update(done)
