"""One progress bar for whatever is running. A thread of its own draws it, so it moves while other libraries work."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from polars_fe.runtime.memory import shows_progress

Progress = bool | Literal["auto"]

SECONDS_BEFORE_SHOWING = 2.0
_SECONDS_BETWEEN_DRAWS = 0.2
_SECONDS_BETWEEN_LOGS = 5


class _Bar:
    def __init__(self, name: str) -> None:
        self.name, self.share = name, 0.0
        self.started, self.finished = time.monotonic(), threading.Event()
        self.owner = threading.get_ident()

    def draw(self, delay: float) -> None:
        if delay and self.finished.wait(delay):
            return
        from tqdm import tqdm

        watched = "ipykernel" in sys.modules or sys.stderr.isatty()
        with tqdm(total=1, initial=self.share, desc=self.name, leave=False, bar_format="{l_bar}{bar}|{postfix}") as bar:
            while not self.finished.wait(_SECONDS_BETWEEN_DRAWS if watched else _SECONDS_BETWEEN_LOGS):
                bar.n = self.share
                bar.set_description(self.name, refresh=False)
                bar.set_postfix_str(tqdm.format_interval(time.monotonic() - self.started))


_running: list[_Bar] = []
"""The first is drawn. A verb that runs inside a fit gets no bar of its own."""


@contextmanager
def progress_bar(name: str, shown: Progress = "auto") -> Iterator[None]:
    bar = _Bar(name)
    _running.append(bar)
    drawing = threading.Thread(target=bar.draw, args=[SECONDS_BEFORE_SHOWING if shown == "auto" else 0], daemon=True)
    try:
        if (shows_progress() if shown == "auto" else shown) and _running[0] is bar:
            drawing.start()
        yield
    finally:
        _running.remove(bar)
        bar.finished.set()
        if drawing.ident is not None:
            drawing.join()


def report(name: str, share: float) -> None:
    """Say what this thread's innermost bar is at."""
    for bar in reversed(_running.copy()):
        if bar.owner == threading.get_ident():
            bar.name, bar.share = name, min(max(share, bar.share), 1.0)
            return
