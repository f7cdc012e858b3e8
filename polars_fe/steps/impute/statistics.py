"""Fills from a statistic of the column or its group, or from a constant."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import ClassVar

import polars as pl

from polars_fe.columns.checks import in_unit
from polars_fe.columns.dtypes import NUMBERS, SCALARS, TEMPORAL, float_dtype, widened_for
from polars_fe.columns.names import Schema, by_dtype
from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.errors import error_context
from polars_fe.ops.core import FLOAT, Constant, Field, Op, named, opaque
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.bases.statistic import Parameters, Statistics, StatisticStep
from polars_fe.protocol.options import Count, Names
from polars_fe.protocol.step import Fitted
from polars_fe.summaries.aggregates import MEAN, MEDIAN, MODE, Aggregate, Stats


class CentreFill(StatisticStep, accepts=NUMBERS | TEMPORAL, fills=True, columns_alike=True):
    """A fill with one aggregate that lies among numbers, dates or times."""

    min_count: Count = 1

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return dtype if dtype.is_temporal() else float_dtype(dtype)

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        (centre,) = (stats[name] for name in self.aggregates())
        return {"fill": centre.round().cast(pl.Int64).cast(dtype) if dtype.is_temporal() else centre}

    def operate(self, x: Field, stats: Parameters) -> Op:
        own = x if x.dtype.is_temporal() else x.cast(FLOAT)
        return own.fill(stats["fill"].cast(own.dtype))

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Statistics]) -> Mapping[str, Op]:
        held = dict(inputs)
        for name in fitted.columns:
            dtype = fitted.schema[name]
            if dtype.is_temporal() and inputs[name].dtype != dtype:  # The result has the unit of the fit.
                held[name] = named(name, opaque(partial(in_unit, self.verb, dtype=dtype), inputs[name], dtype))
        return super().operations(held, fitted)


class ImputeMean(CentreFill):
    """Fill missing numbers, dates or times with the mean.

    >>> pl.DataFrame({"x": [1, 2, None]}).fe.impute_mean("x")["x"].to_list()
    [1.0, 2.0, 1.5]
    """

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"mean": MEAN}


class ImputeMedian(CentreFill):
    """Fill missing numbers, dates or times with the median.

    >>> pl.DataFrame({"x": [1, 2, 90, None]}).fe.impute_median("x")["x"].to_list()
    [1.0, 2.0, 90.0, 2.0]
    """

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"median": MEDIAN}


class ImputeMode(StatisticStep, accepts=SCALARS, moves_values=True, fills=True, columns_alike=True):
    """Fill missing values with the commonest one, the smallest on a tie.

    >>> pl.DataFrame({"job": ["b", "a", "b", None]}).fe.impute_mode("job")["job"].to_list()
    ['b', 'a', 'b', 'b']
    """

    on_numbers: ClassVar[bool] = False
    min_count: Count = 1

    def aggregates(self) -> Mapping[str, Aggregate]:
        return {"fill": MODE}

    def operate(self, x: Op, stats: Parameters) -> Op:
        return x.fill(stats["fill"].cast(x.dtype))

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Statistics]) -> Mapping[str, Op]:
        stats = fitted.state.look_up(inputs, fallback=self.fallback)

        def widen_and_fill(x: Field) -> Op:
            return self.operate(x.cast(widened_for(x.dtype, fitted.state.values[x.name]["fill"])), stats(x.name))

        return self.each(inputs, fitted, widen_and_fill)


class ImputeGroupMean(ImputeMean):
    """Fill missing values with the mean of their group: `impute_mean` with `by` required.

    >>> frame = pl.DataFrame({"job": ["a", "a", "b", "b"], "age": [20, None, 50, None]})
    >>> frame.fe.impute_group_mean("age", by="job")["age"].to_list()
    [20.0, 20.0, 50.0, 50.0]
    """

    by: Names = field()


class ImputeGroupMedian(ImputeMedian):
    """Fill missing values with the median of their group: `impute_median` with `by` required.

    >>> frame = pl.DataFrame({"job": ["a", "a", "b", "c"], "age": [20, None, 50, None]})
    >>> frame.fe.impute_group_median("age", by="job")["age"].to_list()
    [20.0, 20.0, 50.0, 35.0]
    """

    by: Names = field()


class ImputeGroupMode(ImputeMode):
    """Fill missing values with the commonest one in their group: `impute_mode` with `by` required.

    >>> frame = pl.DataFrame({"town": ["p", "p", "q", "q"], "home": ["own", None, "rent", None]})
    >>> frame.fe.impute_group_mode("home", by="town")["home"].to_list()
    ['own', 'own', 'rent', 'rent']
    """

    by: Names = field()


class ImputeConstant(StatelessStep, accepts=SCALARS, moves_values=True, columns_alike=True):
    """Fill missing values with one value that you give.

    Options:

    - `value`: The value to fill with. The dtype is widened if it cannot hold it, and an Enum gains the level.

    >>> pl.DataFrame({"job": ["a", None]}).fe.impute_constant("job", value="unknown")["job"].to_list()
    ['a', 'unknown']
    """

    value: Scalar

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for dtype, names in by_dtype(columns, schema).items():
            with error_context(column=names[0]):
                as_series("value", [self.value], dtype)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return widened_for(dtype, as_series("value", [self.value], dtype))

    def operate(self, x: Field) -> Op:
        dtype = self.output_dtype(x.dtype)
        return x.cast(dtype).fill(Constant.of(as_series("value", [self.value], dtype).cast(dtype)))
