"""One operation for all the numeric columns of a dtype, for a step that treats `columns_alike`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import polars as pl

from polars_fe.columns.names import by_dtype
from polars_fe.columns.plan import Plan, Results
from polars_fe.ops.core import Alike, Field, Op
from polars_fe.ops.in_arrays import computed
from polars_fe.ops.in_polars import for_each_column
from polars_fe.protocol.step import Fitted, Step


class KnownGroups(NamedTuple):
    """The group of each row, for a kernel. It counts from the `first` of a column's learned values."""

    places: pl.Series | None = None
    first: int = 0


def build_alike(
    plan: Plan,
    fitted: Fitted[Any],
    operate: Callable[[Field, list[str]], Op],
    groups: KnownGroups | None = KnownGroups(),  # noqa: B008
) -> Results:
    """The outputs of a `ColumnStep`, where `operate` gets a placeholder for some columns, and their names.

    `groups` is None if only polars can find them. Any other column has its own `operations`.
    """
    step, outputs = fitted.step, dict(zip(fitted.columns, fitted.outputs, strict=True))
    alike, others = _split(plan, fitted)
    results = dict(Step.build(step, plan, replace(fitted, columns=others))) if others else {}
    for (dtype, may_be_nan), names in alike.items():
        inputs: list[pl.Expr] = []  # Only polars needs them.
        result = operate(cast(Field, Alike(dtype=dtype, expr_at=inputs.__getitem__, may_be_nan=may_be_nan)), names)
        result = result if step.traits.moves_values else result.value.cast(outputs[names[0]].dtype)
        made: Sequence[pl.Expr | pl.Series] | None = None
        if groups is not None and (values := plan.values(names)) is not None:
            made = computed(result, values, *groups)
        if made is None:
            inputs += [plan.column(name).expr for name in names]
            made = for_each_column(result, len(names), plan, step.verb)
        for name, each in zip(names, made, strict=True):
            results[outputs[name].name] = each
    return results


def _split(plan: Plan, fitted: Fitted[Any]) -> tuple[dict[tuple[pl.DataType, bool], list[str]], list[str]]:
    """The numbers that came as at fit, by dtype and by whether they may hold NaN, and then the other columns."""
    alike: dict[tuple[pl.DataType, bool], list[str]] = {}
    others: list[str] = []
    for dtype, names in by_dtype(fitted.columns, plan.schema).items():
        is_number = dtype.is_float() or dtype.is_integer()
        clean, unknown = alike.setdefault((dtype, False), []), alike.setdefault((dtype, dtype.is_float()), [])
        for name in names:
            if not (is_number and (fitted.schema[name] is dtype or fitted.schema[name] == dtype)):
                others.append(name)
            else:
                (clean if name in plan.finite else unknown).append(name)
    return {kind: names for kind, names in alike.items() if names}, others
