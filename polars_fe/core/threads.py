"""Running kernels on every core."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in order, on as many threads as polars uses."""
    items = list(items)
    threads = min(pl.thread_pool_size(), len(items))
    if threads <= 1:
        return [function(item) for item in items]
    # A pool per call leaves no thread behind to be lost in a fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
