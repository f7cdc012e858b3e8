"""Features from the group that a row belongs to, and the aggregates from which each statistic is made."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from itertools import product
from typing import Any, Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import Schema, scratch_name
from polars_fe.columns.rounding import decimals_of, is_flat, is_rounding_error, to_decimals
from polars_fe.errors import FeatureError
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.bases.statistic import Parameters, Statistics, StatisticStep, check_finite, plain
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Count, Names, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.frames import frame_of, read
from polars_fe.steps.numerics.statistics import (
    COUNTS,
    OF_GROUPS,
    check_statistics,
    quantile_share,
    statistic_dtype,
    suits,
)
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
    Aggregates,
    quantile,
)
from polars_fe.summaries.base import Found, Rows, Summary, summarize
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


def _variance() -> pl.Expr:
    """The variance over n - 1, from a table of the groups' aggregates."""
    count, std = pl.col("count"), pl.col("std")
    std = pl.when(is_rounding_error(std, pl.col("mean"))).then(0.0).otherwise(std)
    return pl.when(count > 1).then(std**2 * count / (count - 1))


_AGGREGATES = {
    "mean": MEAN.on_floats(),
    "std": STD.on_floats(),
    "median": MEDIAN.on_floats(),
    "sum": SUM.on_floats(),
    "skew": _shape(lambda x: x.skew(bias=False), 3).on_floats(),
    "kurtosis": _shape(lambda x: x.kurtosis(bias=False), 4).on_floats(),
    "mean_deviation": MEAN_DEVIATION.on_floats(),
    "count": COUNT,
    "min": MIN,
    "max": MAX,
    "mode": MODE,
    "present": PRESENT,
    "n_unique": Aggregate(
        lambda x: x.drop_nulls().n_unique().cast(pl.Int64), with_infinities=True, weighted=Weighted.n_unique
    ),
}
_COMPOUND = {
    "std": _variance().sqrt(),
    "var": _variance(),
    "cv": _variance().sqrt() / pl.col("mean").replace(0, None),
    "range": pl.col("max").cast(pl.Float64) - pl.col("min").cast(pl.Float64),
    "iqr": pl.col("q75") - pl.col("q25"),
    "count": pl.col("present"),
}
"""The statistics that are computed from other aggregates. The aggregate `count` is of the finite values alone."""
_TOTALS = (*COUNTS, "sum")
"""These grow with the group, so a larger group's value is no estimate of them."""


class GroupSummaries(Record):
    dtypes: dict[str, pl.DataType]
    """The dtypes of the columns and the weight at fit, which `transform` may not receive."""
    statistics: Statistics
    frequencies: dict[str, Statistics]
    """For each column, the `count` of the rows in groups whose last key is that column."""


class GroupStats(Widening[GroupSummaries], accepts=SCALARS, by_column=lambda step: "frequency" not in step.stats):
    """Add `{column}_{stat}_by_{keys}`: statistics of the row's group, as they were at fit.

    The statistics agree with pandas: `std`, `var` and `cv` (std / mean) divide by n - 1, `skew` and `kurtosis` (excess)
    are corrected for bias, and quantiles are linear. `mean_deviation` is the mean distance from the mean, and
    `frequency` the number of the group's rows that have the row's value. Only the counts include infinities. Any dtype
    has counts and a `mode`; dates also have `min` and `max`.

    `count`, `n_unique`, `frequency` and `sum` never come from a wider group: they are 0 for an unseen group. With a
    `weight` of floats, `count` and `frequency` are floats.

    Options:

    - `stats`: A list of count, n_unique, sum, mean, median, mode, min, max, range, iqr, std, var, cv, skew, kurtosis,
      mean_deviation, frequency and percentiles such as q90.

    >>> frame = pl.DataFrame({"shop": ["a", "a", "b"], "sale": [1, 3, 8]})
    >>> frame.fe.group_stats("sale", by="shop", stats=["mean", "count"])["sale_mean_by_shop"].to_list()
    [2.0, 2.0, 8.0]
    """

    by: Names
    stats: Sequence[str] = ("mean",)
    min_count: Count = 1
    fallback: bool = True
    weight: str | None = None

    def check_options(self) -> None:
        check_listed("by", self.roles.keys)
        check_statistics(self.stats, OF_GROUPS)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        self.check_width(len(columns) * len(self.stats), "choose fewer columns or `stats`")
        for name in columns:
            for stat in self.stats:
                if not suits(stat, schema[name]):
                    problem = f"is {schema[name]}, which has no {stat}"
                    raise FeatureError(f"{problem}; convert it or leave it out", column=name)

    def outputs(self, schema: Schema, columns: Sequence[str], state: GroupSummaries | None) -> list[Output]:
        keys, dtypes = "_".join(self.roles.keys), schema if state is None else state.dtypes
        outputs, is_whole = [], self.weight is None or dtypes.get(self.weight, pl.Null()).is_integer()
        for name, stat in product(columns, self.stats):
            adds_fractions = stat in ("count", "frequency") and not is_whole
            dtype = pl.Float64() if adds_fractions else statistic_dtype(stat, dtypes[name])
            outputs.append(Output(f"{name}_{stat}_by_{keys}", dtype, source=name))
        return outputs

    def needed(self, columns: Sequence[str], state: GroupSummaries) -> list[str]:
        return self.roles.inputs(columns if "frequency" in self.stats else [])

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        wanted = {"count": COUNT}
        for statistic in self._from_aggregates():
            for name in sorted(statistic.meta.root_names()):
                share = None if name in _AGGREGATES else quantile_share(name)
                wanted[name] = _AGGREGATES[name] if share is None else quantile(share).on_floats()
        enough = self.min_count if context.used_once else math.inf
        aggregates = Aggregates(columns, self.roles.keys, wanted, as_numbers=False, weight=self.weight, enough=enough)
        return _WithFrequencies(aggregates) if "frequency" in self.stats else aggregates

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> GroupSummaries:
        stats, values, frequencies = self._from_aggregates(), {}, {}
        exact = ["sum", "range"] if self.weight is None else ["range"]
        for name in columns:
            aggregated, *counted = found[name] if "frequency" in self.stats else [found[name]]
            groups, table = aggregated.groups, aggregated.table
            if counted:
                frequencies[name] = counted[0]
            check_finite(table, name)
            to_round = cs.by_name(exact, require_all=False).as_expr()
            own = table.select(stats).with_columns(to_decimals(to_round, decimals_of(schema[name])))
            wider = own[groups.fallback_groups(table["count"].to_numpy() >= self.min_count)]
            values[name] = pl.DataFrame(
                [plain((wider if self.falls_back(stat) else own)[stat]) for stat in own.columns]
            )
        dtypes = {name: schema[name] for name in [*columns, *self.roles.labels]}
        statistics = Statistics(groups=groups, values=values)
        return GroupSummaries(dtypes=dtypes, statistics=statistics, frequencies=frequencies)

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[GroupSummaries]) -> Mapping[str, Op]:
        found, results = {}, []
        for falls_back in sorted({self.falls_back(stat) for stat in self.stats}):
            found[falls_back] = fitted.state.statistics.look_up(inputs, fallback=falls_back)
        for name in fitted.columns:
            stats = {falls_back: look_up(name) for falls_back, look_up in found.items()}
            for stat in self.stats:
                if stat == "frequency":
                    result = fitted.state.frequencies[name].look_up(inputs, fallback=False)(name)["count"]
                else:
                    result = stats[self.falls_back(stat)][stat]
                results.append(result.fill(0) if stat in _TOTALS else result)
        return {output.name: result.cast(output.dtype) for result, output in zip(results, fitted.outputs, strict=True)}

    def learned_table(self, fitted: Fitted[GroupSummaries]) -> pl.DataFrame:
        return fitted.state.statistics.table()

    def falls_back(self, stat: str) -> bool:
        """Whether a small or unseen group takes this statistic from a wider group."""
        return self.fallback and stat not in _TOTALS

    def _from_aggregates(self) -> list[pl.Expr]:
        """For `count` and each statistic but `frequency`, an expression over a table of the groups' aggregates."""
        stats = dict.fromkeys(["count", *self.stats])
        return [_COMPOUND.get(stat, pl.col(stat)).alias(stat) for stat in stats if stat != "frequency"]


class _WithFrequencies(Summary[None]):
    """Adds to each column's aggregates the `Statistics` that count each of its values within each group."""

    def __init__(self, aggregates: Aggregates) -> None:
        super().__init__(aggregates.columns, aggregates.beside)
        self._aggregates = aggregates

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        found, keys = dict(self._aggregates.of(rows, columns)), read(rows.beside.frame, self.beside)
        for name in columns:
            marked, row = frame_of([*keys, rows.frame[name]]), scratch_name("row", [*self.beside, name])
            by, weight = [*self._aggregates.keys, name], self._aggregates.weight
            counts = Aggregates([row], list(dict.fromkeys(by)), {"count": PRESENT}, as_numbers=False, weight=weight)
            counted = summarize(marked.with_columns(pl.lit(True).alias(row)), counts)[row]
            found[name] = (found[name], Statistics(groups=counted.groups, values={name: counted.table}))
        return found


class GroupDeviation(StatisticStep, columns_alike=True):
    """Subtract from each value the mean or median that its group had at fit.

    Options:

    - `center`: What is subtracted: the `"mean"` or the `"median"`.

    >>> frame = pl.DataFrame({"shop": ["a", "a", "b"], "sale": [1, 3, 8]})
    >>> frame.fe.group_deviation("sale", by="shop")["sale"].to_list()
    [-1.0, 1.0, 0.0]
    """

    by: Names = field()
    center: Literal["mean", "median"] = "mean"
    min_count: Count = 1

    def check_options(self) -> None:
        check_listed("by", self.roles.keys)

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {self.center: MEAN if self.center == "mean" else MEDIAN}

    def operate(self, x: Field, stats: Parameters) -> Op:
        return x.number - stats[self.center]

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Statistics]) -> pl.LazyFrame:
        return self.invert_with(frame, fitted, lambda x, stats: x.number + stats[self.center])
