"""Scalers of the form (x - center) / scale."""

from collections.abc import Mapping

import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.rounding import is_rounding_error
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.bases.statistic import Parameters, Statistics, StatisticStep
from polars_fe.protocol.options import Finite, Share, check_ascending
from polars_fe.protocol.step import Fitted
from polars_fe.summaries.aggregates import MAX, MEAN, MEDIAN, MIN, STD, Aggregate, Stats, quantile

# Read from text, because pow() may be one bit off.
_POWERS_OF_TEN = {exponent: float(f"1e{exponent}") for exponent in range(-324, 310)}


class LinearScaler(StatisticStep, accepts=NUMBERS_AND_FLAGS, columns_alike=True):
    def center_and_spread(self, stats: Stats) -> tuple[pl.Expr | None, pl.Expr | None]:
        """None leaves out that half. A spread of 0, or of mere rounding error, becomes a scale of 1."""
        raise NotImplementedError

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        center, spread = self.center_and_spread(stats)
        seen = pl.when(stats["count"] > 0)
        if spread is not None:
            size = stats.get("mean", pl.lit(0.0) if center is None else center)
            spread = pl.when(is_rounding_error(spread, size, dtype)).then(1.0).otherwise(spread)
        return {
            "center": seen.then(0.0) if center is None else center,
            "scale": seen.then(1.0) if spread is None else spread,
        }

    def operate(self, x: Field, stats: Parameters) -> Op:
        centred = x.number - stats["center"]
        return centred / stats["scale"] if self.by else centred.times_reciprocal(stats["scale"])

    def invert(self, y: Op, stats: Parameters) -> Op:
        return y.number * stats["scale"] + stats["center"]

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Statistics]) -> pl.LazyFrame:
        return self.invert_with(frame, fitted, self.invert)


class ScaleStandard(LinearScaler):
    """Subtract the mean and divide by the population standard deviation.

    Options:

    - `center`: Whether to subtract the mean.
    - `scale`: Whether to divide by the standard deviation.

    >>> pl.DataFrame({"x": [2, 4, None]}).fe.scale_standard("x")["x"].to_list()
    [-1.0, 1.0, None]
    """

    center: bool = True
    scale: bool = True

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"mean": MEAN, "std": STD}

    def center_and_spread(self, stats: Stats) -> tuple[pl.Expr | None, pl.Expr | None]:
        return stats["mean"] if self.center else None, stats["std"] if self.scale else None


class ScaleRobust(LinearScaler):
    """Subtract the median and divide by the distance between two quantiles.

    Options:

    - `quantiles`: The two quantiles, `(low, high)`, as shares from 0 to 1.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 103]}).fe.scale_robust("x")["x"].to_list()
    [-1.0, -0.5, 0.0, 0.5, 50.0]
    """

    quantiles: tuple[Share, Share] = (0.25, 0.75)

    def check_options(self) -> None:
        check_ascending("quantiles", self.quantiles)

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"median": MEDIAN, "low": quantile(self.quantiles[0]), "high": quantile(self.quantiles[1])}

    def center_and_spread(self, stats: Stats) -> tuple[pl.Expr | None, pl.Expr | None]:
        return stats["median"], stats["high"] - stats["low"]


class ScaleMinmax(LinearScaler):
    """Map the range seen at fit onto a fixed range, by default 0 to 1.

    Options:

    - `between`: `(low, high)` is the range to map onto. Later values may fall outside it.

    >>> pl.DataFrame({"x": [10, 15, 30]}).fe.scale_minmax("x")["x"].to_list()
    [0.0, 0.25, 1.0]
    """

    between: tuple[Finite, Finite] = (0, 1)

    def check_options(self) -> None:
        check_ascending("between", self.between)

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"min": MIN, "max": MAX}

    def center_and_spread(self, stats: Stats) -> tuple[pl.Expr | None, pl.Expr | None]:
        return stats["min"], stats["max"] - stats["min"]

    def operate(self, x: Field, stats: Parameters) -> Op:
        low, high = self.between
        share = super().operate(x, stats)
        return share if (low, high) == (0, 1) else share * (high - low) + low

    def invert(self, y: Op, stats: Parameters) -> Op:
        low, high = self.between
        return super().invert((y.number - low).times_reciprocal(high - low), stats)


class ScaleMaxabs(LinearScaler):
    """Divide by the largest absolute value, which keeps signs and zeros.

    >>> pl.DataFrame({"x": [-4, 0, 2]}).fe.scale_maxabs("x")["x"].to_list()
    [-1.0, 0.0, 0.5]
    """

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"min": MIN, "max": MAX}

    def center_and_spread(self, stats: Stats) -> tuple[pl.Expr | None, pl.Expr | None]:
        return None, pl.max_horizontal(stats["min"].abs(), stats["max"].abs())


class ScaleDecimal(ScaleMaxabs):
    """Divide by the least power of ten that brings every absolute value under 1.

    >>> pl.DataFrame({"x": [-250, 1000]}).fe.scale_decimal("x")["x"].to_list()
    [-0.025, 0.1]
    """

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        def power_of_ten(exponent: pl.Expr) -> pl.Expr:
            return exponent.replace_strict(_POWERS_OF_TEN, default=None, return_dtype=pl.Float64)

        maxabs = super().parameters(stats, dtype)
        largest = maxabs["scale"]
        nearest = largest.log10().round().cast(pl.Int64)
        # Float32's 0.01 is under Float64's, yet would be scaled to 1.
        reaches = (largest >= power_of_ten(nearest).cast(float_dtype(dtype))) & (
            (stats["min"] != 0) | (stats["max"] != 0)
        )
        return {**maxabs, "scale": power_of_ten(nearest + reaches.cast(pl.Int64))}
