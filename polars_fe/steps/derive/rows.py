"""Statistics across the columns of each row."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.columns.rounding import decimals_of, is_flat, to_decimals
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Construction
from polars_fe.steps.numerics.statistics import COUNTS, check_statistics, quantile_share

RowStat = Literal["slope", "missing"]
"""The statistics that a row has, and a group has not."""

_COUNTS = (*COUNTS, "missing")


class DeriveRows(Construction, accepts=NUMBERS_AND_FLAGS):
    """Add `{name}_{stat}`: statistics taken across the columns of each row.

    They are as in `group_stats`, so `std` and `var` divide by n - 1. Only the counts include infinities. With too few
    values the result is null, but an empty `sum` is 0.

    Options:

    - `stats`: A list of count, n_unique, sum, mean, median, min, max, range, iqr, std, var, cv, skew, kurtosis,
      missing, slope and percentiles such as q90. `missing` counts the missing values, and `slope` is the least-squares
      change from one column to the next, in the order given.
    - `name`: The text that the new columns' names begin with.

    >>> frame = pl.DataFrame({"jan": [10], "feb": [None], "mar": [16]})
    >>> frame.fe.derive_rows(cs.all(), stats=["mean", "slope"], name="bill").select("bill_mean", "bill_slope").row(0)
    (13.0, 3.0)
    """

    stats: Sequence[str] = ("mean",)
    name: str = "row"

    def check_options(self) -> None:
        check_statistics(self.stats, get_args(RowStat))

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        dtype = float_dtype(*(schema[name] for name in columns))
        return [Output(f"{self.name}_{stat}", pl.Int64() if stat in _COUNTS else dtype) for stat in self.stats]

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        values = [plan.keep(plan.column(name).finite.expr.cast(pl.Float64), pl.Float64()) for name in fitted.columns]
        places = [pl.when(x.is_not_null()).then(float(place)) for place, x in enumerate(values)]
        # The centres are columns of their own: written into each deviation, the plan would grow as the width squared.
        mean = plan.keep(pl.mean_horizontal(values).clip(pl.min_horizontal(values), pl.max_horizontal(values)))
        middle = plan.keep(pl.mean_horizontal(places))
        deviations = [plan.keep(x - mean, pl.Float64()) for x in values]
        steps = [plan.keep(place - middle, pl.Float64()) for place in places]
        size = plan.keep(pl.sum_horizontal(x.is_not_null() for x in values).cast(pl.Float64))
        low, high = plan.keep(pl.min_horizontal(values)), plan.keep(pl.max_horizontal(values))
        missing = pl.sum_horizontal(plan.column(name).missing for name in fitted.columns).cast(pl.Int64)
        flat = is_flat(low, high)
        spread = pl.when(flat).then(0.0).otherwise(_dot(deviations, deviations) / (size - 1))
        variance = plan.keep(pl.when(size > 1).then(spread))
        std = pl.when(variance.is_infinite()).then(_huge_std(deviations, size)).otherwise(variance.sqrt())
        decimals = decimals_of(*(fitted.schema[name] for name in fitted.columns))
        stats = {
            "mean": mean,
            "median": pl.concat_list(values).list.median(),
            "min": low,
            "max": high,
            "sum": to_decimals(pl.sum_horizontal(values), decimals),
            "std": std,
            "var": variance,
            "cv": pl.when(mean != 0).then(std / mean),
            "range": to_decimals(high - low, decimals),
            "slope": _dot(steps, deviations) / _dot(steps, steps),
            "count": len(values) - missing,
            "missing": missing,
        }
        # The rest are built only if they are wanted, since a wide row makes them long.
        rest = [stat for stat in self.stats if stat not in stats]
        if "n_unique" in rest:
            stats["n_unique"] = _n_unique(plan, fitted.columns)
        if "skew" in rest or "kurtosis" in rest:
            stats |= _shapes([plan.keep(each / (high / 2 - low / 2), pl.Float64()) for each in deviations], size, flat)
        if percentiles := [stat for stat in rest if stat not in stats]:
            ascending = plan.keep(pl.concat_list(values).list.drop_nulls().list.sort(), pl.List(pl.Float64))
            stats |= {stat: _percentile(stat, ascending, size) for stat in percentiles}
        return (stats[stat] for stat in self.stats)


def _dot(left: Sequence[pl.Expr], right: Sequence[pl.Expr]) -> pl.Expr:
    return pl.sum_horizontal(a * b for a, b in zip(left, right, strict=True))


def _huge_std(deviations: Sequence[pl.Expr], size: pl.Expr) -> pl.Expr:
    """The standard deviation, for deviations whose squares overflow."""
    shrunk = [each * 2.0**-600 for each in deviations]
    return (_dot(shrunk, shrunk) / (size - 1)).sqrt() * 2.0**600


def _n_unique(plan: Plan, names: Sequence[str]) -> pl.Expr:
    columns = [plan.column(name) for name in names]
    # As floats, large integers could become equal.
    needs_floats = any(x.dtype.is_float() or x.dtype.is_decimal() or x.dtype == pl.UInt128 for x in columns)
    dtype = pl.Float64() if needs_floats else pl.Int128()
    return pl.concat_list([x.value.cast(dtype) for x in columns]).list.drop_nulls().list.n_unique().cast(pl.Int64)


def _shapes(deviations: Sequence[pl.Expr], n: pl.Expr, flat: pl.Expr) -> dict[str, pl.Expr]:
    """Skew and kurtosis, corrected for bias. The deviations are scaled to about 1, so that no power overflows."""
    squares = [each * each for each in deviations]
    spread = _dot(deviations, deviations)
    skew = n * (n - 1).sqrt() / (n - 2) * _dot(squares, deviations) / spread**1.5
    kurtosis = (n * (n + 1) * _dot(squares, squares) / spread**2 - 3 * (n - 1)) * (n - 1) / ((n - 2) * (n - 3))
    return {
        "skew": pl.when(n < 3).then(None).when(flat).then(0.0).otherwise(skew),
        "kurtosis": pl.when(n < 4).then(None).when(flat).then(0.0).otherwise(kurtosis),
    }


def _percentile(stat: str, ascending: pl.Expr, size: pl.Expr) -> pl.Expr:
    """A percentile such as "q90", or "iqr", by linear interpolation in each row's sorted list of values."""
    share = quantile_share(stat)
    if share is None:
        return _percentile("q75", ascending, size) - _percentile("q25", ascending, size)
    rank = (size - 1) * share
    below, above = (ascending.list.get(each.cast(pl.Int64), null_on_oob=True) for each in (rank.floor(), rank.ceil()))
    past = rank - rank.floor()
    return (below * (1 - past) + above * past).clip(below, above)
