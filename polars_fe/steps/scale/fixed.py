"""Scalers with a fixed formula: the logarithm, the logistic function, and the norm of a row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, cast

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, error_context
from polars_fe.ops.core import FLOAT, Divisor, Field, Op, case, extreme, named
from polars_fe.ops.in_polars import expression
from polars_fe.ops.models import total, weighted_sum
from polars_fe.protocol.bases.column import RowStep, StatelessStep
from polars_fe.protocol.options import Finite, Positive
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime.callbacks import raise_where
from polars_fe.summaries.base import Found, Summary, without_weightless
from polars_fe.summaries.extremes import Extremes

_POWERS_OF_NORMS: dict[str, float] = {"l1": 1, "l2": 2, "max": math.inf}


def shifted_log(x: Op, shift: float) -> Op:
    """ln(x + shift), or missing outside its domain."""
    log = x.log1p() if shift == 1 else (x + shift).ln()
    return replace(log, may_be_nan=False).only_if(x > -shift)


def shifted_exp(log: Op, shift: float) -> Op:
    """The inverse of `shifted_log`."""
    return log.expm1() if shift == 1 else log.exp() - shift


def check_domain(least: float | None, shift: float) -> None:
    """Refuse a column whose least value has no `shifted_log`."""
    if least is not None and least <= -shift:
        raise _outside_domain(least, shift)


def _outside_domain(least: float, shift: float) -> FeatureError:
    problem = f"holds {least:g}, but with shift={shift:g} every value must be over {0 - shift:g}"
    return FeatureError(f"{problem}; raise `shift`, make such values missing, or use scale_yeojohnson")


class ScaleLog(StatelessStep, columns_alike=True):
    """Replace each value x with the logarithm of x + `shift`.

    A value that has no logarithm is an error at fit, and null in `transform`.

    Options:

    - `shift`: The number added first. The default, 1, lets the column hold zeros.
    - `base`: The base of the logarithm; by default, e.
    - `weight`: The column of weights. A value in a row of weight 0 is never an error.

    >>> pl.DataFrame({"x": [0, 1, 7]}).fe.scale_log("x", base=2)["x"].round(9).to_list()
    [0.0, 1.0, 3.0]
    """

    shift: Finite = 1
    base: Positive = math.e
    weight: str | None = None

    def check_options(self) -> None:
        if self.base == 1:
            raise FeatureError("`base` cannot be 1; use 2, 10 or the default, e")

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return without_weightless(Extremes(columns), self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> None:
        for name in columns:
            with error_context(column=name):
                check_domain(found[name].low, self.shift)

    def native(self, x: Column) -> pl.Expr | None:
        if self.weight is not None:
            return None

        def error(values: pl.Series) -> FeatureError:
            return _outside_domain(cast(float, values.min()), self.shift).at(self.verb, x.name)

        wrong = x.number <= -self.shift
        return (
            pl.when(wrong)
            .then(pl.when(raise_where(self.verb, x.number, wrong, error)).then(None))
            .otherwise(expression(self.operate(Field.of(x))))
        )

    def operate(self, x: Field) -> Op:
        return shifted_log(x.number, self.shift).times_reciprocal(math.log(self.base))

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        return self.unscaled(frame, fitted, lambda y: shifted_exp(y.number * math.log(self.base), self.shift))


class ScaleLogistic(StatelessStep, columns_alike=True):
    """Replace each value x with 1 / (1 + exp(-x)), which lies between 0 and 1.

    The curve is flat far from 0, so standardize large values first.

    >>> pl.DataFrame({"x": [-1000, 0, 1000]}).fe.scale_logistic("x")["x"].to_list()
    [0.0, 0.5, 1.0]
    """

    def operate(self, x: Field) -> Op:
        return x.number.logistic()

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        return self.unscaled(frame, fitted, lambda y: case([(y.eq(1), math.inf)], (y / (1 - y)).ln()))


class ScaleRows(RowStep):
    """Divide the values in each row by their norm.

    Missing and infinite values stay as they are and add nothing to the norm. A row of zeros stays zeros.

    Options:

    - `norm`: `"l2"` (the length), `"l1"` (the sum of absolute values), `"max"` (the largest of those), or any p over 0.

    >>> pl.DataFrame({"a": [3, 0], "b": [-4, 0]}).fe.scale_rows(["a", "b"]).rows()
    [(0.6, -0.8), (0.0, 0.0)]
    """

    norm: Literal["l1", "l2", "max"] | Positive = "l2"

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        numbers = {name: inputs[name].cast(FLOAT) for name in fitted.columns}
        sizes = [replace(case([(x.finite, abs(x))], 0.0), may_be_nan=False) for x in numbers.values()]
        power = _POWERS_OF_NORMS[self.norm] if isinstance(self.norm, str) else self.norm
        unit = Divisor.or_one("largest", extreme("greatest", sizes))
        if power == math.inf:
            return self.each(inputs, fitted, lambda x: numbers[x.name] / unit)
        # Relative to the largest, the powers neither overflow nor vanish.
        shares = [replace(size / unit, may_be_nan=False) for size in sizes]
        relative = Divisor.or_one("relative norm", total([share**power for share in shares]) ** (1 / power))
        norm = Divisor.or_one("norm", weighted_sum(sizes, [1.0] * len(sizes)) if power == 1 else relative * unit)
        is_finite = named("has norm", norm < math.inf)

        def scaled(x: Field) -> Op:
            return case([(is_finite, numbers[x.name] / norm)], numbers[x.name] / unit / relative)

        return self.each(inputs, fitted, scaled)
