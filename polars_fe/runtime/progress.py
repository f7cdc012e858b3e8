"""One progress bar for whatever is running. A thread of its own draws it, so it moves while other libraries work."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from polars_fe.runtime.config import shows_progress
from polars_fe.runtime.frames import this_thread

Progress = bool | Literal["auto"]

SECONDS_BEFORE_SHOWING = 2.0
SECONDS_WORTH_ADVICE = 120.0
_SECONDS_BETWEEN_DRAWS = 0.2
_SECONDS_BETWEEN_LOGS = 5


@dataclass
class _Task:
    """A long job within a step. Batches of rows that each start the same job add to one task."""

    name: str
    advice: str
    size: float
    done: float = 0
    started: float = field(default_factory=time.monotonic)

    def describe(self) -> str:
        from tqdm import tqdm

        if not self.done:
            return self.name
        spent = time.monotonic() - self.started
        left = spent * max(self.size - self.done, 0) / self.done
        advice = f"; {self.advice}" if self.advice and spent + left > SECONDS_WORTH_ADVICE else ""
        return f"{self.name}, {tqdm.format_interval(left)} left{advice}"


class _Bar:
    def __init__(self, name: str, rows: int) -> None:
        self.name, self.share, self.rows = name, 0.0, rows
        self.started, self.owner = time.monotonic(), threading.get_ident()
        self.waits = False
        """Whether it is to be shown once it has run for long enough."""
        self.tasks: dict[object, _Task] = {}
        self._drawing: tuple[threading.Thread, threading.Event] | None = None

    def advance(self, done: int, out_of: int) -> None:
        self.share = min(self.share + done / out_of, 1.0)

    def show(self) -> None:
        finished = threading.Event()
        thread = threading.Thread(target=self._draw, args=[finished], daemon=True)
        self.waits, self._drawing = False, (thread, finished)
        thread.start()

    def close(self) -> None:
        """It returns once the bar has left the screen."""
        if self._drawing is not None:
            thread, finished = self._drawing
            finished.set()
            thread.join()

    def _draw(self, finished: threading.Event) -> None:
        from tqdm import tqdm

        watched = "ipykernel" in sys.modules or sys.stderr.isatty()
        with tqdm(total=1, initial=self.share, desc=self.name, leave=False, bar_format="{l_bar}{bar}|{postfix}") as bar:
            while not finished.wait(_SECONDS_BETWEEN_DRAWS if watched else _SECONDS_BETWEEN_LOGS):
                tasks, notes = list(self.tasks.values()), [tqdm.format_interval(time.monotonic() - self.started)]
                bar.n = self.share
                if tasks:
                    bar.n = min(sum(each.done for each in tasks) / sum(each.size for each in tasks), 1)
                    notes.append(min(tasks, key=lambda each: each.done / each.size).describe())
                bar.set_description(self.name, refresh=False)
                bar.set_postfix_str(", ".join(notes))


_running: list[_Bar] = []
"""The first is drawn. A verb that runs inside a fit gets no bar of its own."""


_lock = threading.Lock()
_watcher: list[threading.Thread] = []


def _watch() -> None:
    """Show the first bar once it has waited. One thread serves many short calls, for which a thread each would cost."""
    while True:
        time.sleep(min(_SECONDS_BETWEEN_DRAWS, SECONDS_BEFORE_SHOWING))
        with _lock:
            if not _running:
                _watcher.clear()
                return
            if _running[0].waits and time.monotonic() - _running[0].started >= SECONDS_BEFORE_SHOWING:
                _running[0].show()


@contextmanager
def progress_bar(name: str, shown: Progress = "auto", *, rows: int = 0) -> Iterator[_Bar]:
    """`rows` is the height of a frame that is about to reach each task in batches."""
    bar = _Bar(name, rows)
    try:
        with _lock:
            _running.append(bar)
            first = _running[0]
            if first is bar and shown is True:
                bar.show()
            bar.waits = first is bar and shown == "auto" and shows_progress()
            if bar.waits and not _watcher:
                _watcher.append(threading.Thread(target=_watch, daemon=True))
                _watcher[0].start()
        yield first
    finally:
        with _lock:
            _running.remove(bar)
        bar.close()


def report(name: str, share: float) -> None:
    """Say what this thread's innermost bar is at."""
    for bar in reversed(_running.copy()):
        if bar.owner == threading.get_ident():
            bar.name, bar.share = name, min(max(share, bar.share), 1.0)
            return


@contextmanager
def task(owner: object, name: str, size: int, advice: str = "") -> Iterator[Callable[[int], None]]:
    """Show the time left for a job of this `size`. Any thread may call the result with the amount that it has done."""
    with progress_bar(name, "auto" if size > 1 else False) as bar:
        in_batches = bar.rows and this_thread.batch_rows
        key, weight = (owner, this_thread.batch_rows / size) if in_batches else (object(), 1)
        shown = bar.tasks.setdefault(key, _Task(name, advice, bar.rows if in_batches else size))

        def advance(amount: int) -> None:
            shown.done += amount * weight

        try:
            yield advance
        finally:
            if not in_batches:
                del bar.tasks[key]
