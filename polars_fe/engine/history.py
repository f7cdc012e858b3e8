"""Letting the ordered steps of a pipeline see rows that came before those being transformed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_fe.columns.checks import in_unit
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema, as_selector, col, scratch_name
from polars_fe.engine.lineage import Stage
from polars_fe.errors import FeatureError, raise_all
from polars_fe.step.bases.ordered import OrderedStep, Past
from polars_fe.step.protocol import Fitted

_FINEST_FIRST = ("ns", "us", "ms")


Apply = Callable[[pl.LazyFrame], pl.LazyFrame]


def with_history(for_new: Sequence[Stage], for_old: Sequence[Stage], old: pl.LazyFrame) -> Iterator[Apply]:
    """What applies each stage to new rows. `old` goes, by itself, through just the steps that feed an ordered one."""
    wanted = columns_of_history(for_old)
    if not old.collect_schema():  # A frame without columns says that there is no past.
        old = _padded(old, {name: dtype for each in reversed(for_old) for name, dtype in each.fitted.schema.items()})
        old = old.select(as_selector(list(wanted[0]))).clear()
    lacking = sorted(wanted[0] - set(old.collect_schema()))
    problem = "is not in `history`, but an ordered verb depends on it; add it"
    raise_all([FeatureError(problem, column=name) for name in lacking])
    for stage, whole, before, after in zip(for_new, for_old, wanted, wanted[1:], strict=False):
        step = whole.fitted
        own = _padded(old.select(as_selector([*before, *whole.reads])), step.schema)
        yield partial(_stage_after, stage, own) if step.step.ordered and stage.live else stage.transform
        if whole.live & after:  # The history needs no history of its own.
            has_past = isinstance(step.state, Past)
            old = (replace(step, state=replace(step.state, last=None)) if has_past else step).transform(own)


def columns_of_history(stages: Sequence[Stage]) -> list[set[str]]:
    """The columns that the history must have before each step, and after the last."""
    wanted: list[set[str]] = [set()]
    for stage in reversed(stages):
        step = stage.fitted
        names = (wanted[0] - {output.name for output in step.outputs}) | step.sources_of(wanted[0])
        wanted.insert(0, names | stage.reads if step.step.ordered else names)
    return wanted


def _stage_after(stage: Stage, old: pl.LazyFrame, new: pl.LazyFrame) -> pl.LazyFrame:
    absent = sorted(stage.fitted.sources_of(stage.live) - set(new.collect_schema()))
    return stage.around(new, partial(_transform_after, stage.fitted, old=old, absent=absent))


def _transform_after(step: Fitted[Any], new: pl.LazyFrame, old: pl.LazyFrame, absent: list[str]) -> pl.LazyFrame:
    """An ordered step on both, giving the rows of `new`, whose own columns keep their dtypes."""
    received = new.collect_schema()
    result = step.layout(received)
    written = {output.name for output in step.outputs}
    spares = {name: scratch_name(f"new_{name}_", result) for name in step.schema if name in received.keys() - written}
    is_new = scratch_name("is_new", result)
    new = new.with_columns(*(col(name).alias(spare) for name, spare in spares.items()), pl.lit(True).alias(is_new))
    old = step.conformed(old.select(cs.by_name(list(step.schema)))).with_columns(pl.lit(False).alias(is_new))
    both = _stacked(step.step.verb, old, step.conformed(new))
    if isinstance(step.step, OrderedStep):
        both = step.apply(partial(step.step.transform_after, is_new=is_new, absent=absent), both)
    else:
        both = step.transform(both)
    return both.filter(is_new).select(col(spares.get(name, name)).alias(name) for name in result)


def _padded(plan: pl.LazyFrame, dtypes: Schema) -> pl.LazyFrame:
    """With nulls for those of the columns that it lacks."""
    schema = plan.collect_schema()
    return plan.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in dtypes.items() if name not in schema)


def _stacked(verb: str, old: pl.LazyFrame, new: pl.LazyFrame) -> pl.LazyFrame:
    olds, news = old.collect_schema(), new.collect_schema()
    common = {
        name: dtype
        for name in olds
        if olds[name] != news[name] and (dtype := _common_dtype(olds[name], news[name])) is not None
    }
    parts = [
        plan.with_columns(in_unit(verb, Column.of(name, schema), dtype).alias(name) for name, dtype in common.items())
        for plan, schema in ((old, olds), (new, news))
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def _common_dtype(old: pl.DataType, new: pl.DataType) -> pl.DataType | None:
    """The common dtype, where polars would find none or would round to the coarser unit of time."""
    if kind_of(old) == kind_of(new) == "text":
        return new if new == pl.Categorical else pl.String()
    if isinstance(old, pl.Datetime) and isinstance(new, pl.Datetime):
        return pl.Datetime(min(old.time_unit, new.time_unit, key=_FINEST_FIRST.index), new.time_zone)
    if isinstance(old, pl.Duration) and isinstance(new, pl.Duration):
        return pl.Duration(min(old.time_unit, new.time_unit, key=_FINEST_FIRST.index))
    return None
