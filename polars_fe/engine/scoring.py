"""Applying a fitted chain to a frame: checking all its inputs at once, and keeping the fitted order of columns."""

from collections.abc import Collection

import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, NUMBERS, kind_of
from polars_fe.columns.names import absence_errors
from polars_fe.engine.chain import Chain
from polars_fe.engine.history import Apply, with_history
from polars_fe.engine.lineage import Lineage, Stage
from polars_fe.errors import raise_all
from polars_fe.runtime.frames import Frame, check_frame, column_of
from polars_fe.step.conform import Mismatch, no_values


def transform(chain: Chain, frame: Frame, history: Frame | None = None) -> pl.LazyFrame:
    plan, stages = prepare(chain, frame, history)
    for _, apply in stages:
        plan = apply(plan)
    return in_order(plan, chain.result_columns)


def prepare(chain: Chain, frame: Frame, history: Frame | None) -> tuple[pl.LazyFrame, list[tuple[Stage, Apply]]]:
    """The frame with its inputs checked, and each stage with what applies it."""
    lineage = chain.lineage_for(frame.collect_schema(), history=history is not None)
    plan = _checked_inputs(chain, lineage, frame)
    if history is None:
        return plan, [(stage, stage.transform) for stage in lineage.stages]
    check_frame(history)
    old = _with_text_for_parsers(chain.whole, history.lazy())
    return plan, list(zip(lineage.stages, with_history(lineage.stages, chain.whole.stages, old), strict=True))


def in_order(plan: pl.LazyFrame, fitted: Collection[str]) -> pl.LazyFrame:
    """The `fitted` columns that it has, and then any others."""
    names = plan.collect_schema().names()
    ordered = list(dict.fromkeys([*filter(set(names).__contains__, fitted), *names]))
    return plan if ordered == names else plan.select(cs.by_name(ordered))


def _checked_inputs(chain: Chain, lineage: Lineage, frame: Frame) -> pl.LazyFrame:
    """The frame, unless inputs are absent or of a wrong kind: then one error names them all."""
    plan = _with_text_for_parsers(lineage, frame.lazy())
    schema, unread = plan.collect_schema(), set(lineage.inputs)
    errors = []
    mismatched: list[Mismatch] = []
    for stage in lineage.stages:
        first_read = chain.in_order(unread & stage.reads) if not unread.isdisjoint(stage.reads) else []
        unread -= stage.reads
        inputs = stage.fitted.inputs
        for error in absence_errors(first_read, schema):
            errors.append(error.at(inputs.step.verb))
        if first_read:
            own = {name: schema[name] for name in first_read if name in schema}
            mismatched += [each for each in inputs.read(own).mismatched if each.x.dtype != pl.Null]
    if isinstance(frame, pl.DataFrame):
        values = [column_of(frame, each.shown.drop_nulls().head(10)) for each in mismatched]
        errors += [each.error(found) for each, found in zip(mismatched, values, strict=True) if found.len()]
    elif errors:
        errors += [each.error() for each in mismatched]
    raise_all(errors)
    if isinstance(frame, pl.LazyFrame) and mismatched:
        # Only the running plan can tell whether they have values.
        sound = no_values(mismatched)
        plan = plan.with_columns(pl.when(sound).then(each.x.expr).alias(each.x.name) for each in mismatched)
    return plan


def _with_text_for_parsers(lineage: Lineage, plan: pl.LazyFrame) -> pl.LazyFrame:
    """Text that is cleaned before it is parsed may come as numbers or dates, in a month when it needs no cleaning."""
    cleaned: set[str] = set()
    parsed: set[str] = set()
    for fitted in (stage.fitted for stage in reversed(lineage.stages)):
        for name in parsed.intersection(fitted.columns):
            if kind_of(fitted.schema.get(name, pl.Null())) == "text":
                cleaned.add(name)
        parsed.update(fitted.columns if fitted.step.parses else ())
    if not cleaned:
        return plan
    schema = plan.collect_schema()
    names = [name for name in cleaned & lineage.inputs if name in schema and kind_of(schema[name]) in NUMBERS | DATES]
    return plan.with_columns(Column.of(name, schema).value.cast(pl.String) for name in names)
