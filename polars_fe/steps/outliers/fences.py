"""Outliers of one column: values beyond a lower or an upper fence."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import float_dtype, widened_for
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.columns.rounding import is_rounding_error
from polars_fe.columns.scalars import as_series
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import FLOAT, Constant, Field, Op, case
from polars_fe.ops.in_polars import expression, expressions, fields
from polars_fe.protocol.bases.statistic import Parameters, Statistics, StatisticStep, as_parameters
from polars_fe.protocol.options import Count, Finite, Names, Positive, Share, check_ascending
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.records import contents
from polars_fe.summaries.aggregates import (
    MAX,
    MEAN,
    MEDIAN,
    MEDIAN_DEVIATION,
    MIN,
    MODE,
    STD,
    Aggregate,
    Stats,
    quantile,
)
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.weighted import Weighted

_FACTORS = {"iqr": 1.5, "sigma": 3.0, "mad": 3.5}
_CENTRES = {"mean": MEAN.on_floats(), "median": MEDIAN.on_floats(), "mode": MODE}
_MAD_TO_SIGMA = 1.4826


class FenceOptions(Step[Statistics]):
    """Where the fences go.

    Options:

    - `method`: Where the fences go: `"iqr"` is `factor` × the IQR outside the quartiles, `"sigma"` the mean ± `factor`
      × the population standard deviation, and `"mad"` the median ± `factor` × 1.4826 × the median absolute deviation.
      `"quantile"` puts them at `quantiles`, and `"range"` at `between`.
    - `factor`: How far out the fences are. By default it is 1.5 for `"iqr"`, 3 for `"sigma"` and 3.5 for `"mad"`.
    - `quantiles`: The quantiles of the lower and the upper fence, for `method="quantile"`.
    - `between`: The fences `(low, high)`, for `method="range"`. None leaves a side open.
    """

    method: Literal["iqr", "sigma", "mad", "quantile", "range"] = "iqr"
    factor: Positive | None = None
    quantiles: tuple[Share, Share] = (0.01, 0.99)
    between: tuple[float | None, float | None] | None = None

    def check_options(self) -> None:
        check_ascending("quantiles", self.quantiles)
        if (self.method == "range") != (self.between is not None):
            raise FeatureError(f"method='range' and `between` go together; got {self.method!r} and {self.between!r}")
        if self.factor is not None and self.method not in _FACTORS:
            raise FeatureError(f"`factor` is for the methods 'iqr', 'sigma' and 'mad'; got {self.method!r}")
        if tuple(self.quantiles) != FenceOptions.quantiles and self.method != "quantile":
            raise FeatureError(f"`quantiles` is for method='quantile'; got {self.method!r}")
        check_ascending("between", self._range())

    def _range(self) -> tuple[float, float]:
        low, high = self.between or (None, None)
        return -math.inf if low is None else low, math.inf if high is None else high


class Fenced(FenceOptions, StatisticStep):
    """A verb that learns a `lower` and an `upper` fence for each column."""

    def aggregates(self) -> Mapping[str, Aggregate]:
        if self.method == "range":
            return {}
        if self.method == "sigma":
            return {"mean": MEAN, "std": STD}
        if self.method == "mad":
            return {"median": MEDIAN, "mad": MEDIAN_DEVIATION}
        low, high = self.quantiles if self.method == "quantile" else (0.25, 0.75)
        return {"low": quantile(low), "high": quantile(high)}

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        if self.method == "range":
            lower, upper = (pl.lit(limit, pl.Float64) for limit in self._range())
            if dtype == pl.Float32:
                lower, upper = (limit.cast(pl.Float32).cast(pl.Float64) for limit in (lower, upper))
            return {"lower": lower, "upper": upper}
        if self.method == "sigma":
            low, high, spread = stats["mean"], stats["mean"], stats["std"]
        elif self.method == "mad":
            low, high, spread = stats["median"], stats["median"], _MAD_TO_SIGMA * stats["mad"]
        else:
            low, high, spread = stats["low"], stats["high"], stats["high"] - stats["low"]
        reach = (self.factor or _FACTORS.get(self.method, 0)) * spread
        # With no spread, fences would flatten a column of mostly zeros.
        flat = pl.when(is_rounding_error(spread, low, dtype))
        return {
            "lower": flat.then(-math.inf).otherwise(low - reach),
            "upper": flat.then(math.inf).otherwise(high + reach),
        }

    def _is_outlier(self, x: Op, fences: Parameters) -> Op:
        """False where the value or the fences are missing."""
        number = x.number
        beyond = (number < fences["lower"]) | (number > fences["upper"])
        return (beyond if self.method == "range" else beyond | abs(number).eq(math.inf)).fill(False)


class OutlierClip(Fenced, columns_alike=True):
    """Clip values to a lower and an upper limit, which are called the fences.

    Where the spread is zero no finite value is an outlier, and infinities go to the least or greatest value seen.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 100]}).fe.outlier_clip("x")["x"].to_list()
    [1.0, 2.0, 3.0, 4.0, 7.0]
    """

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {**super().aggregates(), **({} if self.method == "range" else {"min": MIN, "max": MAX})}

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        return {**super().parameters(stats, dtype), **{name: stats[name] for name in ("min", "max") if name in stats}}

    def operate(self, x: Field, stats: Parameters) -> Op:
        fences = stats["lower"], stats["upper"]
        clipped = x.clip(*fences)
        if self.method == "range" or all(fence.is_bounded for fence in fences):
            return clipped
        return case([(abs(clipped).eq(math.inf), x.clip(stats["min"], stats["max"]))], clipped)


class OutlierFlag(Fenced, columns_alike=True):
    """Add a Boolean `{column}_outlier`: whether the value is beyond the fences of `outlier_clip`.

    A value on a fence is no outlier, and neither is a missing one.

    Options:

    - `suffix`: The ending of the new column's name. With None the result replaces the column.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 100, None]}).fe.outlier_flag("x")["x_outlier"].to_list()
    [False, False, False, False, True, False]
    """

    suffix: str | None = "_outlier"

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Boolean()

    def operate(self, x: Field, stats: Parameters) -> Op:
        return self._is_outlier(x, stats)


class OutlierDrop(FenceOptions, drops_rows=True):
    """Drop the rows in which any of the columns is beyond the fences of `outlier_clip`.

    Missing values stay. All fences are learned before a row is dropped. A pipeline drops rows in `fit` and
    `fit_transform`, so that later steps do not learn from them, and never in `transform`.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 100, None]}).fe.outlier_drop("x")["x"].to_list()
    [1, 2, 3, 4, None]
    """

    by: Names | None = None
    min_count: Count = StatisticStep.min_count
    fallback: bool = True
    weight: str | None = None

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return self._flag.request(schema, columns, context)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Statistics:
        return self._flag.finish(found, schema, columns, context)

    def needed(self, columns: Sequence[str], state: Statistics) -> list[str]:
        return []

    def build(self, plan: Plan, fitted: Fitted[Statistics]) -> Mapping[str, pl.Expr]:
        if not plan.training:
            return {}
        inputs = fields(plan, self.roles.inputs(fitted.columns))
        stats, flag = fitted.state.look_up(inputs, fallback=self.fallback), self._flag
        flags = expressions({name: flag.operate(inputs[name], stats(name)) for name in fitted.columns}, plan, self.verb)
        plan.filter(~pl.any_horizontal(flags.values()))
        return {}

    def learned_table(self, fitted: Fitted[Statistics]) -> pl.DataFrame:
        return fitted.state.table()

    @property
    def _flag(self) -> OutlierFlag:
        return OutlierFlag(**contents(self))


class OutlierReplace(Fenced, moves_values=True, columns_alike=lambda step: not isinstance(step.value, str)):
    """Replace the values that are beyond the fences of `outlier_clip`.

    Missing values stay. The mean and median give floats; the rest keep the dtype, widened if it cannot hold the value.

    Options:

    - `value`: None, a number, or the `"mean"`, `"median"` or `"mode"` of the values within the fences (with `by`, of
      those in the group). Where there are no such values it is null.

    >>> pl.DataFrame({"x": [1, 2, 3, 4, 100]}).fe.outlier_replace("x", value="mean")["x"].to_list()
    [1.0, 2.0, 3.0, 4.0, 2.5]
    """

    on_numbers: ClassVar[bool] = False  # The mode of large integers must be one of them.
    value: Finite | Literal["mean", "median", "mode"] | None = None

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        if isinstance(self.value, int | float):
            return widened_for(dtype, as_series("value", [self.value], dtype))
        return float_dtype(dtype) if self._averages else dtype

    def aggregates(self) -> Mapping[str, Aggregate]:
        aggregates = {name: each.on_floats() for name, each in super().aggregates().items()}
        if isinstance(self.value, str):
            aggregates["fill"] = self._of_inliers(self.value, pl.Float64())
            if self.method == "range":  # Those fences depend on the dtype, which an aggregate does not see.
                aggregates["fill32"] = self._of_inliers(self.value, pl.Float32())
        return aggregates

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        fill = "fill32" if dtype == pl.Float32 and "fill32" in stats else "fill"
        return {**super().parameters(stats, dtype), **({"fill": stats[fill]} if fill in stats else {})}

    def operate(self, x: Op, stats: Parameters) -> Op:
        dtype = FLOAT if self._averages else self.output_dtype(x.dtype)
        if dtype == pl.Null:  # The in-memory engine would make Float64 of the choice below.
            return x
        fill = stats["fill"] if isinstance(self.value, str) else Constant.of(pl.Series([self.value]))
        return case([(self._is_outlier(x, stats), None if self.value is None else fill.cast(dtype))], x.cast(dtype))

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Statistics]) -> Mapping[str, Op]:
        stats = fitted.state.look_up(inputs, fallback=self.fallback)

        def replace(x: Field) -> Op:
            own = x.cast(widened_for(x.dtype, fitted.state.values[x.name]["fill"])) if self.value == "mode" else x
            replaced = self.operate(own, stats(x.name))
            return replaced.cast(float_dtype(fitted.schema[x.name])) if self._averages else replaced

        return self.each(inputs, fitted, replace)

    @property
    def _averages(self) -> bool:
        return self.value in ("mean", "median")

    def _of_inliers(self, centre: str, dtype: pl.DataType) -> Aggregate:
        """The aggregate that gives the mean, median or mode of the values within the fences."""

        def of(x: pl.Expr) -> pl.Expr:
            number = x.cast(pl.Float64)
            stats = {name: each.of(number) for name, each in Fenced.aggregates(self).items()}
            fences = as_parameters(Fenced.parameters(self, stats, dtype))
            outlier = expression(self._is_outlier(Field(name="", dtype=FLOAT, expr=number), fences))
            return _CENTRES[centre].of(pl.when(~outlier).then(x))

        def weighted(x: Weighted) -> Floats | pl.Series:
            stats = {name: each.weighted(x) for name, each in Fenced.aggregates(self).items() if each.weighted}
            table = pl.DataFrame({"group": np.arange(x.groups), **stats})
            fences = table.with_columns(**Fenced.parameters(self, {name: pl.col(name) for name in stats}, dtype))
            lower, upper = (fences[name].to_numpy()[x.places] for name in ("lower", "upper"))
            return _CENTRES[centre].weighted(x.only((lower <= x.numbers) & (x.numbers <= upper)))  # type: ignore[misc]

        return Aggregate(of, weighted=weighted)
