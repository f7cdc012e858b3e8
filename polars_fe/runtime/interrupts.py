"""Stopping the Python that runs inside plans. After Ctrl-C or an error polars returns without waiting for it."""

import atexit
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_SECONDS_TO_WAIT = 10
_SECONDS_OF_QUIET = 0.1
"""Just before and after its turn, a thread of polars needs the interpreter but is not in `_running`."""

_running: dict[int, threading.Event] = {}
"""For each thread that is inside a plan, whether it should stop."""
_has_run = threading.Event()


@contextmanager
def stoppable() -> Iterator[None]:
    thread = threading.get_ident()
    is_outermost = thread not in _running
    _running.setdefault(thread, threading.Event())
    try:
        yield
    except KeyboardInterrupt as error:
        # Freed later, on the main thread, these frames would run finalizers just as Python meets the same signal.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        if is_outermost:
            _has_run.set()
            del _running[thread]


def is_stopped() -> bool:
    stop = _running.get(threading.get_ident())
    return stop is not None and stop.is_set()


def stop_all() -> None:
    for stop in list(_running.values()):
        stop.set()


@atexit.register
def _stop_and_wait() -> None:
    """A thread of polars that is still in Python when the interpreter ends aborts the process."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while (_running or _has_run.is_set()) and time.monotonic() < deadline:
        _has_run.clear()
        stop_all()
        time.sleep(_SECONDS_OF_QUIET)
