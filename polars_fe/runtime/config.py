"""`fe.Config`, and which of its settings a thread goes by."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from polars_fe.errors import FeatureError

_in_force: list["Config"] = []
"""In the order of their calls. A block takes out only its own, so blocks may end in any order."""
_lock = threading.Lock()


class _Thread(threading.local):
    client: int | None = None
    """The thread whose work this one is doing."""


_this_thread = _Thread()


class Config:
    """Set how much memory a fit aims to use, and where its temporary files go. In a `with` block the change ends there.

    `memory_mb` is 1024 at first, and `temp_dir` the system's folder. A fit holds at least one whole column.
    `progress=False` hides the bars that long verbs show by themselves.

    >>> with fe.Config(memory_mb=4096):
    ...     pipe = fe.Pipeline().impute_median("x").fit(pl.LazyFrame({"x": [1, None, 3]}))
    """

    def __init__(
        self,
        *,
        memory_mb: float | None = None,
        temp_dir: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
    ) -> None:
        self._changes: dict[str, Any] = {}
        if memory_mb is not None:
            if isinstance(memory_mb, bool) or not (isinstance(memory_mb, int | float) and memory_mb > 0):
                raise FeatureError(f"`memory_mb` must be a number over 0; got {memory_mb!r}", verb="Config")
            self._changes["memory_mb"] = memory_mb
        if temp_dir is not None:
            if not (isinstance(temp_dir, str | os.PathLike) and Path(temp_dir).expanduser().is_dir()):
                raise FeatureError(f"`temp_dir` must be a folder that exists; got {temp_dir!r}", verb="Config")
            self._changes["temp_dir"] = str(Path(temp_dir).expanduser().absolute())
        if progress is not None:
            self._changes["progress"] = bool(progress)
        self._thread = threading.get_ident()
        with _lock:
            blocks = [each for each in _in_force if each._block is each and each._thread == self._thread]
            self._block: Config | None = blocks[-1] if blocks else None
            """The block that it ends with."""
            _in_force.append(self)

    def __enter__(self) -> Self:
        with _lock:
            self._block, self._thread = self, threading.get_ident()
            if self not in _in_force:
                _in_force.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            _in_force[:] = [each for each in _in_force if each._block is not self]


def client_thread() -> int:
    """The thread that started the work which this one is doing."""
    return _this_thread.client or threading.get_ident()


@contextmanager
def working_for(thread: int) -> Iterator[None]:
    """For polars' threads and those of kernels, which go by the blocks of the `client_thread` of their work."""
    before, _this_thread.client = _this_thread.client, thread
    try:
        yield
    finally:
        _this_thread.client = before


def memory_mb() -> float:
    return float(_setting("memory_mb", 1024))


def temporary_folder() -> str:
    return _setting("temp_dir", None) or tempfile.gettempdir()


def shows_progress() -> bool:
    return bool(_setting("progress", True))


def _setting(name: str, default: object) -> Any:
    """From this thread's own blocks, or else from its client's, or else from the latest call in the process."""
    calls = [each for each in _in_force.copy() if name in each._changes]
    for thread in (threading.get_ident(), _this_thread.client):
        if own := [each for each in calls if each._block and each._thread == thread]:
            return own[-1]._changes[name]
    return calls[-1]._changes[name] if calls else default
