"""The statistics that `group_stats` offers, each as the aggregates that it needs and a formula over them."""

from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import polars as pl

from polars_fe.columns.rounding import is_flat, is_rounding_error
from polars_fe.steps.numerics.statistics import quantile_share
from polars_fe.summaries.aggregates import (
    COUNT,
    MAX,
    MEAN,
    MEDIAN,
    MIN,
    MODE,
    PRESENT,
    STD,
    SUM,
    Aggregate,
    Stats,
    quantile,
)
from polars_fe.summaries.weighted import Weighted

MEAN_DEVIATION = Aggregate(lambda x: (x - MEAN.of(x)).abs().mean(), weighted=lambda x: x.average(abs(x.deviations())))


def _shape(of: Callable[[pl.Expr], pl.Expr], power: int) -> Aggregate:
    """The skew or the kurtosis, by the power of its moment. A constant has no shape; it gets 0, as in pandas."""

    def weighted(x: Weighted) -> pl.Series:
        n, moment = x.count(), x.average((x.deviations() / x.std()[x.places]) ** power)
        if power == 3:
            shape = moment * np.sqrt(n * (n - 1)) / (n - 2)
        else:
            shape = ((n + 1) * (moment - 3) + 6) * (n - 1) / ((n - 2) * (n - 3))
        low, high = (pl.lit(each.cast(pl.Float64)) for each in (x.least(), x.greatest()))
        return pl.select(of_enough(pl.lit(n), low, high, pl.lit(shape))).to_series()

    def of_enough(count: pl.Expr, low: pl.Expr, high: pl.Expr, shape: pl.Expr) -> pl.Expr:
        return pl.when(count < power).then(None).when(is_flat(low, high)).then(0.0).otherwise(shape)

    return Aggregate(lambda x: of_enough(x.count(), x.min(), x.max(), of(x)), weighted=weighted)


def _variance(learned: Stats) -> pl.Expr:
    count = learned["count"]
    std = pl.when(is_rounding_error(learned["std"], learned["mean"])).then(0.0).otherwise(learned["std"])
    return pl.when(count > 1).then(std**2 * count / (count - 1))


_OF_NUMBERS = {
    "mean": MEAN,
    "std": STD,
    "median": MEDIAN,
    "sum": SUM,
    "skew": _shape(lambda x: x.skew(bias=False), 3),
    "kurtosis": _shape(lambda x: x.kurtosis(bias=False), 4),
    "mean_deviation": MEAN_DEVIATION,
}
_AGGREGATES = {
    **{name: aggregate.on_floats() for name, aggregate in _OF_NUMBERS.items()},
    "min": MIN,
    "max": MAX,
    "mode": MODE,
    "present": PRESENT,
    "n_unique": Aggregate(
        lambda x: x.drop_nulls().n_unique().cast(pl.Int64), with_infinities=True, weighted=Weighted.n_unique
    ),
}
_COMPOUND: dict[str, tuple[list[str], Callable[[Stats], pl.Expr]]] = {
    "std": (["mean", "std"], lambda learned: _variance(learned).sqrt()),
    "var": (["mean", "std"], _variance),
    "cv": (["mean", "std"], lambda learned: _variance(learned).sqrt() / learned["mean"].replace(0, None)),
    "range": (["min", "max"], lambda learned: learned["max"].cast(pl.Float64) - learned["min"].cast(pl.Float64)),
    "iqr": (["q25", "q75"], lambda learned: learned["q75"] - learned["q25"]),
    "count": (["present"], lambda learned: learned["present"]),
}


def aggregates_for(stats: Iterable[str]) -> dict[str, Aggregate]:
    """What to learn. `count`, of the finite values, is always there."""
    names = (name for stat in stats for name in (_COMPOUND[stat][0] if stat in _COMPOUND else [stat]))
    return {"count": COUNT, **{name: _aggregate(name) for name in names}}


def _aggregate(name: str) -> Aggregate:
    return _AGGREGATES[name] if name in _AGGREGATES else quantile(cast(float, quantile_share(name))).on_floats()


def summary(stat: str, learned: Stats) -> pl.Expr:
    return _COMPOUND[stat][1](learned) if stat in _COMPOUND else learned[stat]
