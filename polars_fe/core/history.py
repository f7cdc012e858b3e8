"""Letting the ordered steps of a pipeline see rows that came before those being transformed."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_fe.core.bases.ordered import OrderedStep
from polars_fe.core.columns import Column, as_selector, col
from polars_fe.core.dtypes import kind_of
from polars_fe.core.errors import FeatureError
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import in_unit, scratch_name
from polars_fe.core.lineage import Stage, sources

_FINEST_FIRST = ("ns", "us", "ms")


def transform_with_history(stages: Sequence[Stage], new: pl.LazyFrame, old: pl.LazyFrame) -> pl.LazyFrame:
    """`new` through every step. `old` goes, by itself, through just those that feed an ordered one."""
    wanted = _wanted(stages)
    for name in sorted(wanted[0] - set(old.collect_schema())):
        raise FeatureError("is not in `history`, but an ordered verb depends on it; add it", column=name)
    for stage, before, after in zip(stages, wanted, wanted[1:], strict=False):
        step = stage.fitted
        own = _padded(old.select(as_selector([*before, *stage.reads])), step, step.schema)
        if step.step.ordered and stage.live:
            new = stage.around(new, partial(_transform_after, step, old=own))
        else:
            new = stage.transform(new)
        if stage.live & after:
            old = step.transform(own)
    return new


def _wanted(stages: Sequence[Stage]) -> list[set[str]]:
    """The columns that the history must have before each step, and after the last."""
    wanted: list[set[str]] = [set()]
    for step, _, reads, _ in reversed(stages):
        names = (wanted[0] - {output.name for output in step.outputs}) | sources(step, wanted[0])
        wanted.insert(0, names | reads if step.step.ordered else names)
    return wanted


def _transform_after(step: Fitted[Any], new: pl.LazyFrame, old: pl.LazyFrame) -> pl.LazyFrame:
    """An ordered step on both, giving the rows of `new`, whose own columns keep their dtypes."""
    received = new.collect_schema()
    result = step.layout(received)
    written = {output.name for output in step.outputs}
    spares = {name: scratch_name(f"new_{name}_", result) for name in step.schema if name in received.keys() - written}
    is_new = scratch_name("is_new", result)
    new = new.with_columns(*(col(name).alias(spare) for name, spare in spares.items()), pl.lit(True).alias(is_new))
    if isinstance(step.step, OrderedStep) and not step.step.reads_own_row:
        new = _padded(new, step, set(step.columns) - set(step.step.key_columns))
    old, new = step.conformed(old.select(cs.by_name(list(step.schema)))), step.conformed(new)
    both = step.transform(_stacked(step.step.verb, old, new)).filter(is_new)
    return both.select(col(spares.get(name, name)).alias(name) for name in result)


def _padded(plan: pl.LazyFrame, step: Fitted[Any], names: Collection[str]) -> pl.LazyFrame:
    """With nulls for those of the step's inputs, among `names`, that it lacks."""
    schema = plan.collect_schema()
    return plan.with_columns(pl.lit(None, step.schema[name]).alias(name) for name in names if name not in schema)


def _stacked(verb: str, old: pl.LazyFrame, new: pl.LazyFrame) -> pl.LazyFrame:
    olds, news = old.collect_schema(), new.collect_schema()
    common = {
        name: dtype
        for name in olds
        if olds[name] != news[name] and (dtype := _holding_both(olds[name], news[name])) is not None
    }
    parts = [
        plan.with_columns(in_unit(verb, Column.of(name, schema), dtype).alias(name) for name, dtype in common.items())
        for plan, schema in ((old, olds), (new, news))
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def _holding_both(old: pl.DataType, new: pl.DataType) -> pl.DataType | None:
    """The common dtype, where polars would find none or would round to the coarser unit of time."""
    if kind_of(old) == kind_of(new) == "text":
        return new if new == pl.Categorical else pl.String()
    if isinstance(old, pl.Datetime) and isinstance(new, pl.Datetime):
        return pl.Datetime(min(old.time_unit, new.time_unit, key=_FINEST_FIRST.index), new.time_zone)
    if isinstance(old, pl.Duration) and isinstance(new, pl.Duration):
        return pl.Duration(min(old.time_unit, new.time_unit, key=_FINEST_FIRST.index))
    return None
