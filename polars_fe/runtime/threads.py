"""Running kernels on every core."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

import polars as pl

from polars_fe.runtime.config import client_thread, working_for
from polars_fe.runtime.frames import interruptible, this_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_SLICES = 32
_FEW_ROWS, _QUICK_SECONDS = 2**13, 0.001
"""The work on so short a column is mostly Python, in which threads only wait for each other."""


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item], rows: float = math.inf) -> list[Result]:
    """Map in order, on as many threads as polars uses. Give the `rows` of items that are columns, which may be short.

    `function` may build a Series but may run no query: inside a plan, polars' threads may all be waiting here.
    `items` is drawn on the calling thread, just ahead of the work, so a generator may run queries and bounds memory.
    """
    threads = pl.thread_pool_size()
    if rows < _FEW_ROWS:
        return _while_quick(function, iter(items))
    if threads == 1 or (isinstance(items, Sized) and len(items) == 1):
        return [_as_kernel(function, item) for item in interruptible(items)]
    client = client_thread()

    def work(item: Item) -> Result:
        with working_for(client):
            return _as_kernel(function, item)

    futures: list[Future[Result]] = []
    unfinished: set[Future[Result]] = set()
    ahead = 2 * threads if isinstance(items, Sized) else threads  # Then no thread waits for its next item.
    # A pool per call leaves no thread behind to be lost in a fork.
    with ThreadPoolExecutor(threads) as pool:
        for item in interruptible(items):
            if len(unfinished) == ahead:
                finished, unfinished = wait(unfinished, return_when=FIRST_COMPLETED)
                if any(future.exception() for future in finished):
                    break
            futures.append(pool.submit(work, item))
            unfinished.add(futures[-1])
    return [future.result() for future in futures]


def _while_quick(function: Callable[[Item], Result], items: Iterator[Item]) -> list[Result]:
    """On this thread, until an item takes long enough for threads to repay their cost."""
    results = []
    for item in interruptible(items):
        start = time.perf_counter()
        results.append(_as_kernel(function, item))
        if time.perf_counter() - start > _QUICK_SECONDS:
            return results + parallel_map(function, items)
    return results


def _as_kernel(function: Callable[[Item], Result], item: Item) -> Result:
    before, this_thread.runs_kernels = this_thread.runs_kernels, True
    try:
        return function(item)
    finally:
        this_thread.runs_kernels = before


def map_rows(function: Callable[[slice], Result], rows: int, least: int) -> list[Result]:
    """`parallel_map` over slices of at `least` so many rows. They are the same on any machine, and so is their sum."""
    count = min(max(rows // least, 1), _MOST_SLICES)
    slices = [slice(rows * at // count, rows * (at + 1) // count) for at in range(count)]
    # A thread gets all its slices at once, since a short one is done before the next could be handed over.
    length = math.ceil(count / pl.thread_pool_size())
    shares = [slices[start : start + length] for start in range(0, count, length)]
    return [result for results in parallel_map(lambda share: [*map(function, share)], shares) for result in results]
