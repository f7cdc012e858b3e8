"""Reading frames. No other module calls `collect`."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

import polars as pl
import polars.selectors as cs

from polars_fe.errors import FeatureError
from polars_fe.runtime.unstable import batches

Frame = pl.DataFrame | pl.LazyFrame
FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)
Batch = TypeVar("Batch")
Result = TypeVar("Result")

MEMORY_BUDGET = 256 * 2**20
"""Bytes of a LazyFrame's columns that a fit reads at a time, unless one column is larger."""

GLANCE = 1000
"""The first rows, which show most columns not to be empty or constant."""

_SECONDS_BETWEEN_LOOKS = 0.2
_inside_plan = ContextVar("inside_plan", default=False)
_queried_by: set[int] = set()
"""The process that has run a query. A child forked from it lacks polars' threads, and would wait for them for ever."""


def check_frame(frame: object) -> None:
    if _queried_by - {os.getpid()}:
        raise FeatureError('polars hangs in a forked process; start it with multiprocessing.get_context("spawn")')
    if not isinstance(frame, Frame):
        received = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        raise FeatureError(f"needs a polars DataFrame or LazyFrame; got {received}. Try pl.from_pandas or pl.scan_*")


def collect(plan: Frame) -> pl.DataFrame:
    if isinstance(plan, pl.DataFrame):
        return plan
    _queried_by.add(os.getpid())
    # A streaming query started inside another can wait for ever for the threads that wait for it.
    return plan.collect(engine="in-memory" if _inside_plan.get() else "auto")


def interruptible(items: Iterable[Batch]) -> Iterator[Batch]:
    """`items`, until Ctrl-C. Inside a plan Python cannot see that signal, but polars raises it from any query."""
    looked = time.monotonic()
    for item in items:
        if _inside_plan.get() and time.monotonic() - looked > _SECONDS_BETWEEN_LOOKS:
            collect(pl.LazyFrame({"x": [0]}).select(pl.col("x") + 1))
            looked = time.monotonic()
        yield item


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """`pl.DataFrame(columns)`, except that the empty name is kept."""
    return pl.DataFrame({each.name: each for each in columns})


def like(frame: FrameT, plan: pl.LazyFrame) -> FrameT:
    """`plan`, collected if `frame` is a DataFrame."""
    return plan if isinstance(frame, pl.LazyFrame) else collect(plan)


def read(frame: Frame, names: Sequence[str]) -> pl.DataFrame:
    """Those columns in memory, from one scan, so that their rows match."""
    return collect(frame.select(cs.by_name(list(dict.fromkeys(names)))))


def column_of(frame: Frame, expr: pl.Expr) -> pl.Series:
    """The values of one expression, named `value`."""
    return collect(frame.lazy().select(expr.alias("value"))).to_series()


def height(frame: Frame) -> int:
    return frame.height if isinstance(frame, pl.DataFrame) else int(collect(frame.select(pl.len())).item())


def column_batches(frame: Frame, columns: Sequence[str]) -> Iterator[list[str]]:
    """Split `columns` into lists that may each be `read` within the memory budget."""
    size = len(columns) if isinstance(frame, pl.DataFrame) else MEMORY_BUDGET // (8 * height(frame) + 1)
    size = max(size, 1)
    return (list(columns[start : start + size]) for start in range(0, len(columns), size))


def row_batches(frame: Frame, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
    """Those columns, about `rows` rows at a time and in no set order, from one scan. A LazyFrame streams."""
    if isinstance(frame, pl.DataFrame) or _inside_plan.get():  # Streaming there could deadlock, as in `collect`.
        return read(frame, names).iter_slices(rows)
    return batches(frame.select(cs.by_name(names)), rows, in_order=False)
