"""The statistics that `group_stats` offers, each as the aggregates that it needs and a formula over them."""

from collections.abc import Callable, Iterable
from typing import cast

import polars as pl

from polars_fe.columns.rounding import is_flat, is_rounding_error
from polars_fe.numerics.statistics import quantile_share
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

MEAN_DEVIATION = Aggregate(lambda x: (x - MEAN.of(x)).abs().mean())


def _shape(of: Callable[[pl.Expr], pl.Expr], fewest: int) -> Aggregate:
    """A constant has no shape; it gets 0, as in pandas."""
    return Aggregate(
        lambda x: pl.when(x.count() < fewest).then(None).when(is_flat(x.min(), x.max())).then(0.0).otherwise(of(x))
    )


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
    "n_unique": Aggregate(lambda x: x.drop_nulls().n_unique().cast(pl.Int64), with_infinities=True),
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
