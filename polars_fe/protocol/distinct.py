"""A long column of text mostly has few distinct values. A step that goes row by row is computed once for each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns import codes
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.plan import Plan, Results
from polars_fe.errors import FeatureError
from polars_fe.runtime.frames import collect, frame_of, schema_in, with_columns

Fitted = Any
"""That of `step.py`, which imports this module."""
_Numbered = Mapping[str, tuple[pl.Series, codes.Texts]]

_MOST_OUTPUTS = 16
"""For each column. With more, as in one-hot encoding, to gather them takes longer than to compute them."""


def build_on_distinct(plan: Plan, fitted: Fitted) -> Results:
    """The step's `build`. Columns of text that the plan holds in memory go through it without their repeats."""
    numbered = _numbered(plan, fitted) if (plan.height or 0) >= codes.MANY_ROWS else {}
    others = [name for name in fitted.columns if name not in numbered] if numbered else []
    results = None
    if numbered and (fitted.step.traits.by_column or not others):
        results = _gathered(_only(fitted, list(numbered)), numbered, training=plan.training)
    if results is None:
        return dict(fitted.step.build(plan, fitted))
    return {**results, **(fitted.step.build(plan, _only(fitted, others)) if others else {})}


def _numbered(plan: Plan, fitted: Fitted) -> _Numbered:
    traits, outputs = fitted.step.traits, fitted.outputs
    if traits.reads_other_rows or (plan.training and (traits.differs_in_training or traits.drops_rows)):
        return {}
    has_one_source = list(fitted.schema) == fitted.columns and all(each.source is not None for each in outputs)
    if not (traits.reads_values and has_one_source and 0 < len(outputs) <= _MOST_OUTPUTS * len(fitted.columns)):
        return {}
    held = [plan.values([name]) for name in fitted.columns if kind_of(plan.schema[name]) == "text"]
    columns = [each.to_series() for each in held if each is not None]
    found = zip(columns, codes.repeated_texts(columns), strict=True)
    return {column.name: (column, texts) for column, texts in found if texts is not None}


def _only(fitted: Fitted, names: Sequence[str]) -> Fitted:
    return replace(fitted, columns=names, schema={name: fitted.schema[name] for name in names})


def _gathered(fitted: Fitted, numbered: _Numbered, *, training: bool) -> Results | None:
    """None if the step looks at other rows, or refuses a value: that error must wait until its output is needed."""
    height = max(len(texts.firsts) for _, texts in numbered.values())
    rows = frame_of(column[np.resize(texts.firsts, height)] for column, texts in numbered.values())
    plan = Plan(schema_in(rows))
    try:
        fitted.extend(plan, training=training)
        if not plan.is_row_wise():
            return None
        values = collect(plan.apply(rows, [each.name for each in fitted.outputs]))
    except (FeatureError, pl.exceptions.PolarsError):
        return None
    places = {name: f"codes {place}" for place, name in enumerate(numbered)}
    all_codes = frame_of(pl.Series(places[name], texts.codes) for name, (_, texts) in numbered.items())
    gathers: list[pl.Expr] = []
    for output, column in zip(fitted.outputs, values, strict=True):
        gathers.append(pl.lit(column.alias(str(len(gathers)))).gather(pl.col(places[output.source])))
    return dict(zip(values.columns, with_columns(all_codes, gathers).get_columns()[len(places) :], strict=True))
