"""Outliers of one column: values beyond a lower or an upper fence."""

import math
from collections.abc import Mapping
from typing import Literal

import polars as pl

from polars_fe.core.aggregates import MAX, MEDIAN, MIN, Aggregate, Stats, moments, quantile
from polars_fe.core.bases import StatisticStep
from polars_fe.core.columns import Column
from polars_fe.core.errors import FeatureError
from polars_fe.core.options import Positive, Share, check_ascending

_FACTORS = {"iqr": 1.5, "sigma": 3.0, "mad": 3.5}
_MAD_TO_SIGMA = 1.4826
_MAD = Aggregate(lambda x: (x - x.median()).abs().median())


class Fenced(StatisticStep):
    """Learns the fences `lower` and `upper`."""

    method: Literal["iqr", "sigma", "mad", "quantile", "range"] = "iqr"
    factor: Positive | None = None
    quantiles: tuple[Share, Share] = (0.01, 0.99)
    between: tuple[float | None, float | None] | None = None

    def check(self) -> None:
        check_ascending("quantiles", self.quantiles)
        if (self.method == "range") != (self.between is not None):
            raise FeatureError(f"method='range' and `between` go together; got {self.method!r} and {self.between!r}")
        if self.factor is not None and self.method not in _FACTORS:
            raise FeatureError(f"`factor` is for the methods 'iqr', 'sigma' and 'mad'; got {self.method!r}")
        if tuple(self.quantiles) != Fenced.quantiles and self.method != "quantile":
            raise FeatureError(f"`quantiles` is for method='quantile'; got {self.method!r}")
        check_ascending("between", self._range())

    def aggregates(self) -> Mapping[str, Aggregate]:
        low, high = self.quantiles if self.method == "quantile" else (0.25, 0.75)
        if self.method == "range":
            return {}
        if self.method == "sigma":
            return moments(grouped=bool(self.by))
        if self.method == "mad":
            return {"median": MEDIAN, "mad": _MAD}
        return {"low": quantile(low), "high": quantile(high)}

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        if self.method == "range":
            lower, upper = (pl.lit(limit, pl.Float64) for limit in self._range())
            if dtype == pl.Float32:
                lower, upper = (limit.cast(pl.Float32).cast(pl.Float64) for limit in (lower, upper))
            return {"lower": lower, "upper": upper}
        low, high, spread = self._core(stats)
        reach = (self.factor or _FACTORS.get(self.method, 0)) * spread
        # With no spread, fences would flatten a column of mostly zeros.
        flat = pl.when(spread == 0)
        return {
            "lower": flat.then(-math.inf).otherwise(low - reach),
            "upper": flat.then(math.inf).otherwise(high + reach),
        }

    def _core(self, stats: Stats) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
        """Where the two fences are measured from, and the unit."""
        if self.method == "sigma":
            return stats["mean"], stats["mean"], stats["std"]
        if self.method == "mad":
            return stats["median"], stats["median"], _MAD_TO_SIGMA * stats["mad"]
        return stats["low"], stats["high"], stats["high"] - stats["low"]

    def _range(self) -> tuple[float, float]:
        low, high = self.between or (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high


class OutlierClip(Fenced):
    """Move values beyond the fences onto them.

    | `method` | fences |
    |---|---|
    | `"iqr"` | the quartiles, less and plus `factor` (1.5) × their distance |
    | `"sigma"` | the mean ± `factor` (3) × the population standard deviation |
    | `"mad"` | the median ± `factor` (3.5) × 1.4826 × the median absolute deviation |
    | `"quantile"` | the two `quantiles` |
    | `"range"` | `between`, where None leaves a side open |

    Where the spread is zero no finite value is an outlier, and infinities go to the least or greatest value seen.
    `by` works as in `scale_standard`.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 100]}).fe.outlier_clip("x")["x"].to_list()
    [1.0, 2.0, 3.0, 4.0, 7.0]
    """

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {**super().aggregates(), **({} if self.method == "range" else {"min": MIN, "max": MAX})}

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        return {**super().parameters(stats, dtype), **{name: stats[name] for name in ("min", "max") if name in stats}}

    def express(self, x: Column, stats: Stats) -> pl.Expr:
        clipped = x.number.clip(stats["lower"], stats["upper"])
        if self.method == "range":
            return clipped
        return pl.when(clipped.is_infinite()).then(x.number.clip(stats["min"], stats["max"])).otherwise(clipped)
