"""Reading frames, and running Python inside a plan. No other module calls `collect` or `map_batches`."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TypeVar

import polars as pl
import polars.selectors as cs

from polars_fe.core.columns import Column, Schema, free_name
from polars_fe.core.errors import FeatureError, blame, quote

Frame = pl.DataFrame | pl.LazyFrame
FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)
Batch = TypeVar("Batch")
Result = TypeVar("Result")

MEMORY_BUDGET = 256 * 2**20
"""Bytes of a LazyFrame's columns that a fit reads at a time, unless one column is larger."""

CHECK = "__fe_check"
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


def empty_columns(frame: Frame, names: list[str]) -> set[str]:
    """Those in which every value is missing."""
    schema = frame.collect_schema()
    if isinstance(frame, pl.DataFrame) and frame.height:
        names = [name for name in names if (first := frame[name][:1]).has_nulls() or _is_nan(first)]
    for rows in (frame.head(GLANCE), frame):
        if names:
            missing = (Column.of(name, schema).missing.all().alias(str(place)) for place, name in enumerate(names))
            all_missing = collect(rows.lazy().select(missing)).row(0)
            names = [name for name, is_empty in zip(names, all_missing, strict=True) if is_empty]
    return set(names)


def _is_nan(first: pl.Series) -> bool:
    return first.dtype.is_float() and math.isnan(first.item())


def column_batches(frame: Frame, columns: Sequence[str]) -> Iterator[list[str]]:
    """Split `columns` into lists that may each be `read` within the memory budget."""
    size = len(columns) if isinstance(frame, pl.DataFrame) else MEMORY_BUDGET // (8 * height(frame) + 1)
    size = max(size, 1)
    return (list(columns[start : start + size]) for start in range(0, len(columns), size))


def row_batches(frame: Frame, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
    """Those columns, about `rows` rows at a time and in no set order, from one scan. A LazyFrame streams."""
    if isinstance(frame, pl.DataFrame) or _inside_plan.get():  # Streaming there could deadlock, as in `collect`.
        return read(frame, names).iter_slices(rows)
    return iter(frame.select(cs.by_name(names)).collect_batches(chunk_size=rows, maintain_order=False))


def map_columns(
    verb: str,
    function: Callable[[pl.DataFrame], pl.Series],
    inputs: Mapping[str, pl.Expr],
    dtype: pl.DataType,
    *,
    rowwise: bool,
) -> pl.Expr:
    """An expression that calls `function` on a frame of `inputs`.

    A `rowwise` function streams and gets any batch of rows. Any other gets all rows, or all those of a group.
    """

    def call(packed: pl.Series) -> pl.Series:
        return function(pl.DataFrame(dict(zip(inputs, packed.struct.unnest(), strict=True))))

    # Fields go by position, because polars reads some field names as patterns.
    packed = pl.struct(expr.alias(str(index)) for index, expr in enumerate(inputs.values()))
    return packed.map_batches(_nested(verb, call), dtype, is_elementwise=rowwise)


def map_frame(
    verb: str, function: Callable[[pl.DataFrame], pl.DataFrame], frame: pl.LazyFrame, schema: Schema
) -> pl.LazyFrame:
    """A plan that calls `function` on the whole frame."""
    return frame.map_batches(
        _nested(verb, function),
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def with_struct(
    frame: pl.LazyFrame,
    verb: str,
    function: Callable[[pl.DataFrame], pl.DataFrame],
    inputs: Mapping[str, pl.Expr],
    outputs: Schema,
    *,
    rowwise: bool,
) -> pl.LazyFrame:
    """`with_columns` of the `outputs` that one call of `function` gives; otherwise as `map_columns`."""
    fields = {str(index): dtype for index, dtype in enumerate(outputs.values())}

    def call(batch: pl.DataFrame) -> pl.Series:
        result = function(batch)
        return pl.DataFrame({key: result[name] for key, name in zip(fields, outputs, strict=True)}).to_struct()

    packed = scratch_name("packed", {**frame.collect_schema(), **outputs})
    return (
        frame.with_columns(map_columns(verb, call, inputs, pl.Struct(fields), rowwise=rowwise).alias(packed))
        .with_columns(pl.col(packed).struct.field(key).alias(name) for key, name in zip(fields, outputs, strict=True))
        .drop(packed)
    )


def refusing(verb: str, value: pl.Expr, wrong: pl.Expr, error: Callable[[pl.Series], FeatureError]) -> pl.Expr:
    """True on every row, unless the plan meets rows where `wrong` holds: then it raises `error(their values)`.

    Use it as `pl.when(refusing(...)).then(result)`. It streams.
    """

    def call(batch: pl.DataFrame) -> pl.Series:
        if batch["wrong"].any():
            raise error(batch["value"].filter(batch["wrong"]))
        return pl.repeat(True, batch.height, eager=True)

    return map_columns(verb, call, {"value": value, "wrong": wrong}, pl.Boolean(), rowwise=True).alias(CHECK)


def in_unit(verb: str, x: Column, dtype: pl.DataType) -> pl.Expr:
    """`x` as `dtype`, refusing the times that its unit cannot hold."""
    if x.dtype == dtype or not x.dtype.is_temporal():
        return x.cast(dtype).expr

    def error(values: pl.Series) -> FeatureError:
        problem = f"has {quote(values.cast(pl.Int64) if x.dtype == pl.Duration else values.cast(pl.String))}"
        remedy = "give all frames one time unit that can, or make such values missing"
        return FeatureError(f"{problem}, which {dtype} cannot hold; {remedy}", column=x.name)

    converted = x.expr.cast(dtype, strict=False)
    return pl.when(refusing(verb, x.expr, converted.is_null() & ~x.missing, error)).then(converted)


def scratch_name(purpose: str, schema: Schema) -> str:
    """A name for a working column. Those that a `transform` leaves behind are dropped for it."""
    return free_name(f"__fe_{purpose}", schema)


def _nested(verb: str, function: Callable[[Batch], Result]) -> Callable[[Batch], Result]:
    def call(batch: Batch) -> Result:
        token = _inside_plan.set(True)
        try:
            with blame(verb):
                return function(batch)
        finally:
            _inside_plan.reset(token)

    return call
