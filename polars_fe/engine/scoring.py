"""Applying a fitted chain to a frame: checking all its inputs at once, and keeping the fitted order of columns."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import DATES, TEXT, kind_of
from polars_fe.columns.names import absence_errors, col
from polars_fe.engine.chain import Chain
from polars_fe.engine.history import Apply, with_history
from polars_fe.engine.lineage import Lineage, Stage, narrowed
from polars_fe.errors import raise_all
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame, check_frame, column_of
from polars_fe.step.conform import Mismatch, no_values
from polars_fe.step.protocol import Fitted


def transform(chain: Chain, frame: Frame, history: Frame | None = None) -> pl.LazyFrame:
    plan, stages = prepare(chain, frame, history)
    for _, apply in stages:
        plan = apply(plan)
    return in_order(plan, chain.result_columns)


def inverse(chain: Chain, plan: pl.LazyFrame) -> pl.LazyFrame:
    """As in `transform`, a label that is absent is left out."""
    for fitted, labels in zip(reversed(chain.steps), reversed(chain.labels), strict=False):
        absent = labels - set(plan.collect_schema())
        live = [output.name for output in fitted.outputs if output.name not in absent]
        plan = narrowed(fitted, live, fitted.schema).inverse_transform(plan)
    return in_order(plan, chain.columns)


def prepare(chain: Chain, frame: Frame, history: Frame | None) -> tuple[pl.LazyFrame, list[tuple[Stage, Apply]]]:
    """The frame with its inputs checked, and each stage with what applies it."""
    lineage = chain.lineage_for(frame.collect_schema(), history=history is not None)
    plan = _checked_inputs(chain, lineage, frame)
    if history is None:
        return plan, [(stage, stage.transform) for stage in lineage.stages]
    check_frame(history)
    old = _ready_for_cleaning(chain.whole, history.lazy())
    return plan, list(zip(lineage.stages, with_history(lineage.stages, chain.whole.stages, old), strict=True))


def in_order(plan: pl.LazyFrame, fitted: Collection[str]) -> pl.LazyFrame:
    """The `fitted` columns that it has, and then any others."""
    names = plan.collect_schema().names()
    ordered = list(dict.fromkeys([*filter(set(names).__contains__, fitted), *names]))
    return plan if ordered == names else plan.select(cs.by_name(ordered))


def _checked_inputs(chain: Chain, lineage: Lineage, frame: Frame) -> pl.LazyFrame:
    """The frame, unless inputs are absent or of a wrong kind: then one error names them all."""
    plan = _ready_for_cleaning(lineage, frame.lazy())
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


def _ready_for_cleaning(lineage: Lineage, plan: pl.LazyFrame) -> pl.LazyFrame:
    """A parser takes text or values, but the steps that clean its column first take only the kind that they saw."""
    parsers: dict[str, Fitted[Any]] = {}
    cleaners: dict[str, list[Fitted[Any]]] = {}
    for fitted in (stage.fitted for stage in reversed(lineage.stages)):
        for name in parsers.keys() & fitted.schema.keys() & lineage.inputs:
            cleaners.setdefault(name, []).insert(0, fitted)
        parsers |= dict.fromkeys(fitted.columns if fitted.step.parses else (), fitted)
    schema = plan.collect_schema() if cleaners else {}
    for name in sorted(cleaners.keys() & schema.keys()):
        then, now, parser = kind_of(cleaners[name][0].schema[name]), kind_of(schema[name]), parsers[name]
        alone = replace(parser, step=parser.step.changed(suffix=None), columns=[name])
        parse = replace(alone, schema={name: cleaners[name][0].schema[name]}).transform
        if then == "text" and now == "number":
            plan = parse(plan).with_columns(_as_text(name, parser, cleaners[name]))
        elif then == "text" and now in DATES:
            plan = plan.with_columns(col(name).cast(pl.String))
        elif now == "text" and then not in TEXT:
            plan = parse(plan)
    return plan


def _as_text(name: str, parser: Fitted[Any], cleaners: Sequence[Fitted[Any]]) -> pl.Expr:
    """Numbers as the cleaning steps list them, such as "-999", or else as the parser reads them."""
    mark, listed = getattr(parser.step, "decimal", "."), {}
    for option in (option for each in cleaners for option in contents(each.step).values()):
        for text in option if isinstance(option, list | tuple | dict) else [option]:
            with suppress(AttributeError, ValueError):
                listed[float(text.replace(mark, "."))] = text
    number = col(name).cast(pl.Float64)
    plain = col(name).cast(pl.String).str.strip_suffix(".0").str.replace(".", mark, literal=True)
    return number.replace_strict(listed, default=plain, return_dtype=pl.String) if listed else plain
