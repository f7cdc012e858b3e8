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

_ROWS_AGAIN = 100
"""So many are computed twice, to tell whether the step is random."""
_MOST_OUTPUTS = 16
"""For each column. With more, as in one-hot encoding, to gather them takes longer than to compute them."""


def build_on_distinct(plan: Plan, fitted: Fitted) -> Results:
    """The step's `build`. Columns of text that the plan holds in memory go through it without their repeats."""
    is_worth = (plan.height or 0) >= codes.MANY_ROWS and maps_texts(fitted, training=plan.training)
    numbered = _numbered(plan, fitted) if is_worth else {}
    results = _gathered(_only(fitted, list(numbered)), numbered, training=plan.training) if numbered else None
    if results is None:
        return dict(fitted.step.build(plan, fitted))
    others = [name for name in fitted.columns if name not in numbered]
    return {**results, **(fitted.step.build(plan, _only(fitted, others)) if others else {})}


def maps_texts(fitted: Fitted, *, training: bool = False) -> bool:
    """Whether each output follows from one column's value alone, and takes more work than a look for gaps."""
    traits, outputs = fitted.step.traits, fitted.outputs
    if traits.reads_other_rows or (training and (traits.differs_in_training or traits.drops_rows)):
        return False
    if fitted.step.roles.inputs([]) or not (traits.by_column or len(fitted.columns) == 1):
        return False
    if list(fitted.schema) != fitted.columns or any(each.source is None or each.reads for each in outputs):
        return False
    reads_characters = traits.matches_values or traits.parses or "number" not in traits.accepts
    has_text = any(kind_of(dtype) == "text" for dtype in fitted.schema.values())
    return has_text and reads_characters and 0 < len(outputs) <= _MOST_OUTPUTS * len(fitted.columns)


def _numbered(plan: Plan, fitted: Fitted) -> _Numbered:
    held = [plan.values([name]) for name in fitted.columns if kind_of(plan.schema[name]) == "text"]
    columns = [each.to_series() for each in held if each is not None]
    found = zip(columns, codes.repeated_texts(columns), strict=True)
    return {column.name: (column, texts) for column, texts in found if texts is not None}


def _only(fitted: Fitted, names: Sequence[str]) -> Fitted:
    return replace(fitted, columns=names, schema={name: fitted.schema[name] for name in names})


def _gathered(fitted: Fitted, numbered: _Numbered, *, training: bool) -> Results | None:
    """None if the step looks at other rows, is random, or refuses a value, which is an error only if it is needed."""
    # Each column's distinct values repeat up to one height, so a row of these means nothing.
    height = max(len(texts.firsts) for _, texts in numbered.values())
    rows = frame_of(column[np.resize(texts.firsts, height)] for column, texts in numbered.values())
    plan = Plan(schema_in(rows))
    try:
        fitted.extend(plan, training=training)
        if not plan.is_row_wise():
            return None
        apply = plan.compiled(each.name for each in fitted.outputs)
        values = collect(apply(rows.lazy()))
        if not collect(apply(rows.head(_ROWS_AGAIN).lazy())).equals(values.head(_ROWS_AGAIN)):
            return None
    except (FeatureError, pl.exceptions.PolarsError):
        return None
    places = {name: f"codes {place}" for place, name in enumerate(numbered)}
    all_codes = frame_of(pl.Series(places[name], texts.codes) for name, (_, texts) in numbered.items())
    gathers: list[pl.Expr] = []
    for output, column in zip(fitted.outputs, values, strict=True):
        gathers.append(pl.lit(column.alias(str(len(gathers)))).gather(pl.col(places[output.source])))
    return dict(zip(values.columns, with_columns(all_codes, gathers).get_columns()[len(places) :], strict=True))
