"""Fixed curves: the logarithm and the logistic function."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.division import times_reciprocal
from polars_fe.columns.dtypes import float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, error_context
from polars_fe.runtime.callbacks import raise_where
from polars_fe.step.bases import ColumnStep, StatelessStep
from polars_fe.step.options import Finite, Positive
from polars_fe.step.protocol import Context, Fitted
from polars_fe.summaries.aggregates import Aggregate, Aggregates
from polars_fe.summaries.base import Found, Summary


def expm1(x: pl.Expr) -> pl.Expr:
    """exp(x) - 1 without the cancellation near 0."""
    half = x.clip(-80) / 2
    return 2 * half.sinh() * half.exp()


def shifted_log(x: pl.Expr, shift: float) -> pl.Expr:
    """ln(x + shift), or null outside its domain."""
    return pl.when(x > -shift).then(x.log1p() if shift == 1 else (x + shift).log())


def shifted_exp(log: pl.Expr, shift: float) -> pl.Expr:
    """The inverse of `shifted_log`."""
    return expm1(log) if shift == 1 else log.exp() - shift


def check_domain(least: float | None, shift: float) -> None:
    """Refuse a column whose least value has no `shifted_log`."""
    if least is not None and least <= -shift:
        raise _outside_domain(least, shift)


def _outside_domain(least: float, shift: float) -> FeatureError:
    problem = f"holds {least:g}, but with shift={shift:g} every value must be over {0 - shift:g}"
    return FeatureError(f"{problem}; raise `shift`, make such values missing, or use scale_yeojohnson")


class ScaleLog(ColumnStep[None]):
    """The logarithm of x + `shift`, to `base`. A value without one is an error at fit, and null in `transform`.

    >>> pl.DataFrame({"x": [0, 1, 7]}).fe.scale_log("x", base=2)["x"].round(9).to_list()
    [0.0, 1.0, 3.0]
    """

    shift: Finite = 1
    base: Positive = math.e

    by_column = True

    def check(self) -> None:
        if self.base == 1:
            raise FeatureError("`base` cannot be 1; use 2, 10 or the default, e")

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return Aggregates(
            columns,
            [],
            {"least": Aggregate(lambda x: x.cast(pl.Float64).min(), "min", with_infinities=True)},
            as_numbers=True,
        )

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> None:
        for name in columns:
            with error_context(column=name):
                check_domain(found[name].table.item(), self.shift)

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        return self.write(plan, fitted, self._log)

    def native(self, x: Column, schema: Schema) -> pl.Expr:
        def error(values: pl.Series) -> FeatureError:
            return _outside_domain(cast(float, values.min()), self.shift).at(self.verb, x.name)

        wrong = x.number <= -self.shift
        return (
            pl.when(wrong)
            .then(pl.when(raise_where(self.verb, x.number, wrong, error)).then(None))
            .otherwise(self._log(x))
        )

    def _log(self, x: Column) -> pl.Expr:
        return times_reciprocal(shifted_log(x.number, self.shift), math.log(self.base))

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        def invert(y: Column) -> pl.Expr:
            return shifted_exp(y.number * math.log(self.base), self.shift).cast(float_dtype(y.dtype))

        return self.unwrite(frame, fitted, invert)


class ScaleLogistic(StatelessStep):
    """1 / (1 + exp(-x)), which lies between 0 and 1. It is flat far from 0, so standardize large values first.

    >>> pl.DataFrame({"x": [-1000, 0, 1000]}).fe.scale_logistic("x")["x"].to_list()
    [0.0, 0.5, 1.0]
    """

    def express(self, x: Column) -> pl.Expr:
        return ((-x.number).exp() + 1).pow(-1)

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        def logit(y: Column) -> pl.Expr:
            return (y.number / (1 - y.number)).log().fill_nan(None).cast(float_dtype(y.dtype))

        return self.unwrite(frame, fitted, logit)
