"""The statistics that groups, windows and joins share: their names, and the columns that each suits."""

import re
from collections.abc import Sequence

import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, SCALARS, TEMPORAL, float_dtype, kind_of
from polars_fe.errors import FeatureError
from polars_fe.protocol.options import check_listed

SHARED = (
    "count",
    "n_unique",
    "sum",
    "mean",
    "median",
    "min",
    "max",
    "range",
    "iqr",
    "std",
    "var",
    "cv",
    "skew",
    "kurtosis",
)
IN_TIME = ("mode", "first", "last", "since", "slope")
OF_GROUPS = ("mode", "mean_deviation", "frequency")

COUNTS = ("count", "n_unique", "frequency")
PICKED = ("first", "last", "mode")
_QUANTILE = re.compile("q[0-9]{1,2}")


def check_statistics(stats: Sequence[str], own: Sequence[str]) -> None:
    """Refuse an unknown statistic. `own` are those that the verb has beside the shared ones."""
    check_listed("stats", stats)
    for stat in stats:
        if stat not in SHARED and stat not in own and quantile_share(stat) is None:
            choices = ", ".join(map(repr, [*SHARED, *own]))
            raise FeatureError(f"`stats` must be among {choices}, or a percentile such as 'q90'; got {stat!r}")


def quantile_share(stat: str) -> float | None:
    """The share of a quantile, such as 0.9 for "q90". None for any other statistic."""
    if stat == "median":
        return 0.5
    return int(stat[1:]) / 100 if _QUANTILE.fullmatch(stat) else None


def suits(stat: str, dtype: pl.DataType) -> bool:
    if stat in (*COUNTS, *PICKED, "since"):
        return kind_of(dtype) in SCALARS
    return kind_of(dtype) in (NUMBERS_AND_FLAGS | TEMPORAL if stat in ("min", "max") else NUMBERS_AND_FLAGS)


def statistic_dtype(stat: str, dtype: pl.DataType) -> pl.DataType:
    if stat in COUNTS:
        return pl.Int64()
    if stat == "since":
        return pl.Float64()
    return dtype if dtype.is_temporal() or (stat in PICKED and dtype != pl.Null) else float_dtype(dtype)
