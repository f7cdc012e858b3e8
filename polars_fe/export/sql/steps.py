"""The SQL of a whole step, for the verbs that read or write several columns."""

import math
from collections.abc import Collection, Iterable
from functools import reduce, singledispatch
from operator import add, mul, sub
from typing import Any

import polars as pl

from polars_fe.columns.rounding import decimals_after, decimals_of
from polars_fe.errors import error_context
from polars_fe.export.sql.columns import express, no_sql_form
from polars_fe.export.sql.formulas import divide, formula
from polars_fe.export.sql.scope import Scope
from polars_fe.export.sql.terms import Term
from polars_fe.step.bases import ColumnStep
from polars_fe.step.bases.removing import Removing
from polars_fe.step.protocol import Fitted, Step
from polars_fe.steps.derive.formulas import Derive
from polars_fe.steps.derive.groups import TOTALS, GroupStats
from polars_fe.steps.derive.products import DeriveArithmetic, DerivePolynomial
from polars_fe.steps.encode.indicators import EncodeBinary, EncodeOnehot
from polars_fe.steps.impute.missing import DropMissingColumns
from polars_fe.steps.outliers.fences import OutlierDrop
from polars_fe.steps.reduce.linear import Projecting
from polars_fe.steps.scale.rows import ScaleRows
from polars_fe.steps.scorecard.card import Card
from polars_fe.steps.scorecard.step import Scorecard

Terms = Iterable[Term | None]
"""One per output, in order. None leaves the column of that name as it is."""


@singledispatch
def translate(step: Step[Any], fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    """Only the outputs in `live` are used."""
    raise no_sql_form()


@translate.register(ColumnStep)
def _each_column(step: Step[Any], fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    if express.dispatch(type(step)) is express.dispatch(object):
        raise no_sql_form()
    for name in fitted.columns:
        with error_context(column=name):
            yield express(step, scope.read(name, fitted), fitted, scope)


@translate.register(Removing)
@translate.register(OutlierDrop)
def _removal(step: Step[Any], fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    return [None] * len(fitted.outputs)


@translate.register
def _flags(step: DropMissingColumns, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    return [scope.read(name, fitted).term.is_null() for name in fitted.schema]


@translate.register
def _indicators(step: EncodeOnehot | EncodeBinary, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    for name in fitted.columns:
        x, learned = scope.read(name, fitted), fitted.state[name]
        code = (scope.position(x.term, learned.levels) + 1).fill_null(0)
        if isinstance(step, EncodeOnehot) and step.unseen == "error":
            code = scope.raise_where(code, code.eq(0), x, "this level was not seen at fit")
        code = scope.bind(code, name)
        for index in range(len(learned.names)):
            if isinstance(step, EncodeOnehot):
                yield scope.sql.case([(code.eq(index + 1 + step.drop_first), 1)], 0)
            else:
                yield scope.sql.case([(code % 2 ** (index + 1) >= 2**index, 1)], 0)


@translate.register
def _unit_rows(step: ScaleRows, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    numbers = [scope.read(name, fitted).number for name in fitted.columns]
    sizes = [scope.bind(scope.sql.case([(x.is_finite(), abs(x))], 0.0), "size") for x in numbers]
    norm = scope.largest(sizes)
    if step.power != math.inf:
        powers = scope.total([divide(size, norm).call("POWER", float(step.power)) for size in sizes])
        norm = scope.bind(powers.call("POWER", 1 / step.power) * norm, "norm")
    return [scope.sql.case([(size > 0, x / norm)], x) for x, size in zip(numbers, sizes, strict=True)]


@translate.register
def _formulas(step: Derive, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    known = {name: scope.read(name, fitted) for name in fitted.schema}
    for name, dtype, *_ in fitted.outputs:
        with error_context(column=name):
            result = formula(step.formulas[name], known, scope)
        known[name] = scope.stored(name, result.term, dtype)
        if result.dtype.is_decimal():  # Later formulas read it as exact.
            known[name] = known[name]._replace(dtype=result.dtype)
        yield known[name].term


@translate.register
def _products(step: DerivePolynomial, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    for term in step.terms(fitted.columns):
        product = reduce(mul, (scope.read(name, fitted).number for name in term.elements())).without_nan()
        yield scope.to_decimals(
            product, decimals_of(*(fitted.schema[each] for each in term.elements()), multiplied=True)
        )


@translate.register
def _pairs(step: DeriveArithmetic, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    operations = {"+": add, "-": sub, "*": mul, "/": divide}
    for left, op, right in step.terms(fitted.columns):
        result = operations[op](scope.read(left, fitted).number, scope.read(right, fitted).number).without_nan()
        yield scope.to_decimals(result, decimals_after(op, fitted.schema[left], fitted.schema[right]))


@translate.register
def _group_stats(step: GroupStats, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    for name in fitted.columns:
        for stat in step.stats:
            learned = fitted.state.frequencies[name] if stat == "frequency" else fitted.state.statistics
            values = learned.values[name]["count" if stat == "frequency" else stat]
            result = scope.statistic(learned, values, fitted, fallback=step.borrows(stat))
            yield result.fill_null(0) if stat in TOTALS else result


@translate.register
def _components(step: Projecting, fitted: Fitted[Any], scope: Scope, live: Collection[str]) -> Terms:
    state, numbers = fitted.state, [scope.read(name, fitted).number for name in fitted.columns]
    centred = [
        scope.bind((x - centre).only_if(x.is_finite()), "centred")
        for x, centre in zip(numbers, state.centre.tolist(), strict=True)
    ]
    for weights in (state.loadings / state.scale).tolist():
        total = scope.total([x * weight for x, weight in zip(centred, weights, strict=True)])
        yield total.only_if(total.is_finite())


@translate.register
def _scores(step: Scorecard, fitted: Fitted[Card], scope: Scope, live: Collection[str]) -> Terms:
    parts = fitted.state.characteristics
    woe = {name: scope.read(name, fitted).number for name in parts}
    score = scope.bind(scope.total([woe[name] * part.slope + part.base for name, part in parts.items()]), "score")
    yield score
    yield scope.sql.term(1.0) / (scope.exp((score - step.even_score) / step.factor) + 1.0)
    costs = {name: (scope.sql.term(parts[name].best_woe) - woe[name]) * parts[name].slope for name in sorted(parts)}
    for _ in range(step.reasons):
        costs = {name: scope.bind(cost, "cost") for name, cost in costs.items()}
        most = scope.largest(list(costs.values()))
        reason = scope.sql.case([(most <= 0, None), *((cost.eq(most), name) for name, cost in costs.items())])
        reason = scope.bind(reason.cast(pl.String()), "reason")
        yield reason
        costs = {name: scope.sql.case([(reason.eq(name), 0.0)], cost) for name, cost in costs.items()}
