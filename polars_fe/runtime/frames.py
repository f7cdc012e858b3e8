"""Running queries. Only this folder calls `collect`."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

import polars as pl
import polars.selectors as cs

from polars_fe.errors import FeatureError
from polars_fe.runtime.interrupts import is_stopped, stop_all, stoppable
from polars_fe.runtime.unstable import batches

Frame = pl.DataFrame | pl.LazyFrame
FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)
Item = TypeVar("Item")

GLANCE = 1000
"""The first rows, which show most columns not to be empty or constant."""

_SECONDS_BETWEEN_LOOKS = 0.2
_COMMON: dict[type, pl.DataType] = {kind: kind() for kind in (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.String)}
_queried_by: set[int] = set()
"""The process that has run a query. A child forked from it lacks polars' threads, and would wait for them for ever."""


class _Thread(threading.local):
    holds_polars = False
    """Whether one of polars' threads is waiting for this code."""
    batch_rows = 0
    """How many rows polars has handed to this code."""
    runs_kernels = False


this_thread = _Thread()


@contextmanager
def holding_polars(batch_rows: int = 0) -> Iterator[None]:
    before = this_thread.holds_polars, this_thread.batch_rows
    this_thread.holds_polars, this_thread.batch_rows = True, batch_rows
    try:
        with stoppable():
            yield
    finally:
        this_thread.holds_polars, this_thread.batch_rows = before


def check_frame(frame: object) -> None:
    if _queried_by - {os.getpid()}:
        raise FeatureError('polars hangs in a forked process; start it with multiprocessing.get_context("spawn")')
    if not isinstance(frame, Frame):
        received = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
        raise FeatureError(f"needs a polars DataFrame or LazyFrame; got {received}. Try pl.from_pandas or pl.scan_*")


def collect(plan: Frame, *, streaming: bool = False) -> pl.DataFrame:
    """Code that polars calls back must not ask for `streaming`, and a kernel's thread may run no query at all."""
    if isinstance(plan, pl.DataFrame):
        return plan
    begin_query(streaming=streaming)
    try:
        return plan.collect(engine="auto" if streaming else "in-memory")
    except KeyboardInterrupt:
        stop_all()
        raise


def with_columns(frame: pl.DataFrame, exprs: Sequence[pl.Expr]) -> pl.DataFrame:
    """As `collect`, with the least delay."""
    begin_query(streaming=False)
    return frame.with_columns(exprs)


def query(frame: Frame, plan: pl.LazyFrame) -> pl.DataFrame:
    """A plan that starts from `frame`, streamed if that is not in memory."""
    return collect(plan, streaming=isinstance(frame, pl.LazyFrame))


def like(frame: FrameT, plan: pl.LazyFrame, *, streaming: bool = True) -> FrameT:
    """`plan`, collected if `frame` is a DataFrame."""
    return plan if isinstance(frame, pl.LazyFrame) else collect(plan, streaming=streaming)


def stream(plan: Frame, rows: int) -> Iterator[pl.DataFrame]:
    """The result in order, so many rows at a time."""
    if isinstance(plan, pl.DataFrame):
        return plan.iter_slices(rows)
    begin_query(streaming=True)
    return batches(plan, rows)


def interruptible(items: Iterable[Item]) -> Iterator[Item]:
    """`items`, until Ctrl-C. Inside a plan Python cannot see that signal, but polars raises it from any query."""
    looked = time.monotonic()
    in_plan = this_thread.holds_polars or threading.current_thread() is not threading.main_thread()
    for item in items:
        if is_stopped():
            raise KeyboardInterrupt
        if in_plan and not this_thread.runs_kernels and time.monotonic() - looked > _SECONDS_BETWEEN_LOOKS:
            collect(pl.LazyFrame({"x": [0]}).select(pl.col("x") + 1))
            looked = time.monotonic()
        yield item


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """`pl.DataFrame(columns)`, except that the empty name is kept. It also takes a third of the time."""
    return side_by_side(list({each.name: each for each in columns}.values()))


def side_by_side(columns: list[pl.Series]) -> pl.DataFrame:
    """`frame_of` columns whose names are known to differ."""
    if not columns:
        return pl.DataFrame()
    return columns[0].to_frame().hstack(columns[1:], in_place=True) if len(columns) > 1 else columns[0].to_frame()


def no_rows(schema: Mapping[str, pl.DataType]) -> pl.LazyFrame:
    """`pl.LazyFrame(schema=schema)`, which would take several times as long for each column."""
    return _no_rows(tuple(schema), tuple(schema.values()))


@lru_cache(4)
def _no_rows(names: tuple[str, ...], dtypes: tuple[pl.DataType, ...]) -> pl.LazyFrame:
    empty = {dtype: pl.Series(dtype=dtype) for dtype in set(dtypes)}
    return frame_of(empty[dtype].alias(name) for name, dtype in zip(names, dtypes, strict=True)).lazy()


def schema_in(frame: Frame) -> Mapping[str, pl.DataType]:
    """The schema. Columns of a DataFrame share the object of a common dtype, since dtypes are slow to compare."""
    if isinstance(frame, pl.LazyFrame):
        return frame.collect_schema()
    dtypes = frame.dtypes
    return dict(zip(frame.columns, map(_COMMON.get, map(type, dtypes), dtypes), strict=True))


def read(frame: Frame, names: Sequence[str]) -> pl.DataFrame:
    """Those columns in memory, from one scan, so that their rows match."""
    if isinstance(frame, pl.DataFrame) and set(frame.columns).issuperset(names):
        return frame[:, list(dict.fromkeys(names))] if names else pl.DataFrame()
    return collect(frame.select(cs.by_name(list(dict.fromkeys(names)))), streaming=True)


def column_of(frame: Frame, expr: pl.Expr) -> pl.Series:
    """The values of one expression, named `value`."""
    return query(frame, frame.lazy().select(expr.alias("value"))).to_series()


def height(frame: Frame) -> int:
    return frame.height if isinstance(frame, pl.DataFrame) else int(column_of(frame, pl.len()).item())


def row_batches(frame: Frame, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
    """Those columns, so many rows at a time, from one scan."""
    return stream(frame.select(cs.by_name(list(dict.fromkeys(names)))), rows)


def begin_query(*, streaming: bool) -> None:
    """Refuse a query that could wait for ever for the threads that wait for it."""
    if this_thread.runs_kernels or (streaming and this_thread.holds_polars):
        remedy = "work on the arrays or Series that you are given, or write a `fit` or `transform` of your own"
        raise FeatureError(f"a verb or a query cannot run inside `learn` or `apply`, as polars could hang; {remedy}")
    _queried_by.add(os.getpid())
