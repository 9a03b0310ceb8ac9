"""Progress with a rate and the time left: a bar on a terminal, and plain lines in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.filesize import decimal
lazy from rich.live import Live
lazy from rich.progress_bar import ProgressBar
lazy from rich.table import Table

LOG_INTERVAL_S = 15.0


class Progress:
    """Reports on standard error. With `shown=False` it does nothing."""

    def __init__(self, shown: bool = False) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def stage(
        self, title: str, total: float, unit: str = "bytes", *, minor: bool = False
    ) -> Iterator[Stage]:
        """Follow one step. A `minor` one reaches a log only if it takes long."""
        stage = Stage(title, total, unit, self)
        if self._console.quiet or not self._console.is_terminal:
            yield stage
            if not minor:
                stage.log()
            return
        stage.logs = False
        with Live(stage, console=self._console, refresh_per_second=4, transient=True):
            yield stage


class Stage:
    """One step of known length. Any thread may advance it."""

    def __init__(self, title: str, total: float, unit: str, progress: Progress) -> None:
        self.logs = True
        self._title, self._total, self._unit, self._progress = title, total, unit, progress
        self._done = 0.0
        self._started = self._logged = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, amount: float, *, needed_work: bool = True) -> None:
        """Count some of the total as done. Work that was not needed does not flatter the rate."""
        with self._lock:
            if needed_work:
                self._done += amount
            else:
                self._total -= amount
        if self.logs and time.monotonic() - self._logged > LOG_INTERVAL_S:
            self.log()

    def log(self) -> None:
        self._logged = time.monotonic()
        if self._done:
            self._progress.say(f"{self._title}: {self._figures()}")

    def __rich__(self) -> Any:
        line = Table.grid(padding=(0, 1))
        line.add_row(self._title, ProgressBar(self._total or None, self._done, 20), self._figures())
        return line

    def _figures(self) -> str:
        elapsed = max(time.monotonic() - self._started, 1e-3)
        rate = self._done / elapsed
        left = timedelta(seconds=round(max(self._total - self._done, 0) / rate)) if rate else "?"
        if self._unit == "bytes":
            done, total, speed = (decimal(int(n)) for n in (self._done, self._total, rate))
            return f"{done} of {total}, {speed}/s, {left} left"
        return f"{self._done:,.0f} of {self._total:,.0f} {self._unit}, {rate:,.1f}/s, {left} left"
