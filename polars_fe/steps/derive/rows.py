"""Statistics across the columns of each row."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal

import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, Kind, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.columns.rounding import decimals_of, is_flat, to_decimals
from polars_fe.step.layout import Output
from polars_fe.step.options import check_listed
from polars_fe.step.protocol import Fitted
from polars_fe.steps.derive.base import Construction

RowStat = Literal["mean", "median", "min", "max", "sum", "std", "var", "range", "slope", "count", "missing"]

_COUNTS = ("count", "missing")


class DeriveRows(Construction):
    """Add `{name}_{stat}` for each of `stats`, taken across the columns of a row.

    `std` and `var` divide by n - 1. `slope` is the least-squares change from one column to the next, in the order
    given. `count` and `missing` count the values that are present and missing; the others skip missing and infinite
    values. With too few values the result is null, but an empty `sum` is 0.

    >>> frame = pl.DataFrame({"jan": [10], "feb": [None], "mar": [16]})
    >>> frame.fe.derive_rows(cs.all(), stats=["mean", "slope"], name="bill").select("bill_mean", "bill_slope").row(0)
    (13.0, 3.0)
    """

    stats: Sequence[RowStat] = ("mean",)
    name: str = "row"

    accepts: ClassVar[frozenset[Kind]] = NUMBERS_AND_FLAGS

    def check(self) -> None:
        check_listed("stats", self.stats)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        dtype = float_dtype(*(schema[name] for name in columns))
        return [Output(f"{self.name}_{stat}", pl.Int64() if stat in _COUNTS else dtype) for stat in self.stats]

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        values = _values(plan, fitted.columns)
        # The centres are columns of their own: written into each deviation, the plan would grow as the width squared.
        mean = plan.keep(pl.mean_horizontal(values).clip(pl.min_horizontal(values), pl.max_horizontal(values)))
        middle = plan.keep(pl.mean_horizontal(_places(values)))
        deviations = [plan.keep(x - mean, pl.Float64()) for x in values]
        steps = [plan.keep(place - middle, pl.Float64()) for place in _places(values)]
        size = plan.keep(pl.sum_horizontal(x.is_not_null() for x in values).cast(pl.Float64))
        low, high = plan.keep(pl.min_horizontal(values)), plan.keep(pl.max_horizontal(values))
        missing = pl.sum_horizontal(plan.column(name).missing for name in fitted.columns).cast(pl.Int64)
        flat = is_flat(low, high)
        variance: pl.Expr = pl.when(size > 1).then(
            pl.when(flat).then(0.0).otherwise(_dot(deviations, deviations) / (size - 1))
        )
        variance = plan.keep(variance)
        decimals = decimals_of(*(fitted.schema[name] for name in fitted.columns))
        stats = {
            "mean": mean,
            "median": pl.concat_list(values).list.median(),
            "min": low,
            "max": high,
            "sum": to_decimals(pl.sum_horizontal(values), decimals),
            "std": pl.when(variance.is_infinite()).then(_huge_std(deviations, size)).otherwise(variance.sqrt()),
            "var": variance,
            "range": to_decimals(high - low, decimals),
            "slope": _dot(steps, deviations) / _dot(steps, steps),
            "count": len(values) - missing,
            "missing": missing,
        }
        return (stats[stat] for stat in self.stats)


def _values(plan: Plan, columns: Sequence[str]) -> list[pl.Expr]:
    return [plan.keep(plan.column(name).finite.expr.cast(pl.Float64), pl.Float64()) for name in columns]


def _places(values: Sequence[pl.Expr]) -> list[pl.Expr]:
    return [pl.when(x.is_not_null()).then(float(place)) for place, x in enumerate(values)]


def _dot(left: Sequence[pl.Expr], right: Sequence[pl.Expr]) -> pl.Expr:
    return pl.sum_horizontal(a * b for a, b in zip(left, right, strict=True))


def _huge_std(deviations: Sequence[pl.Expr], size: pl.Expr) -> pl.Expr:
    """For deviations whose squares overflow."""
    shrunk = [each * 2.0**-600 for each in deviations]
    return (_dot(shrunk, shrunk) / (size - 1)).sqrt() * 2.0**600
