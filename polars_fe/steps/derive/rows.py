"""Statistics across the columns of each row."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, get_args

import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import decimals_of, is_flat
from polars_fe.ops.core import FLOAT, Field, Op, case, to_decimals
from polars_fe.ops.models import by_halves
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Adding
from polars_fe.steps.numerics.rows import Row, count_distinct, count_present
from polars_fe.steps.numerics.statistics import COUNTS, check_statistics, quantile_share

RowStat = Literal["slope", "missing"]
"""The statistics that a row has, and a group has not."""

_COUNTS = (*COUNTS, "missing")


class DeriveRows(Adding, accepts=NUMBERS_AND_FLAGS):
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

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        row, results = _Statistics([inputs[name] for name in fitted.columns]), {}
        decimals = decimals_of(*(fitted.schema[name] for name in fitted.columns))
        for stat, output in zip(self.stats, fitted.outputs, strict=True):
            share = None if stat == "median" else quantile_share(stat)
            result = getattr(row, stat) if share is None else row.quantile(share)
            result = to_decimals(result, decimals) if stat in ("sum", "range") else result
            results[output.name] = result.cast(output.dtype).value
        return results


class _Statistics(Row):
    """It has a member for each of `stats`, but for the percentiles."""

    @cached_property
    def count(self) -> Op:
        return count_present(self.columns)

    @property
    def missing(self) -> Op:
        return len(self.columns) - self.count

    @property
    def n_unique(self) -> Op:
        # As floats, large integers could become equal.
        needs_floats = any(x.dtype.is_float() or x.dtype.is_decimal() or x.dtype == pl.UInt128 for x in self.columns)
        return count_distinct([x.value.cast(FLOAT if needs_floats else pl.Int128()) for x in self.columns])

    @property
    def range(self) -> Op:
        return self.max - self.min

    @property
    def iqr(self) -> Op:
        return self.quantile(0.75) - self.quantile(0.25)

    @cached_property
    def mean(self) -> Op:
        return (self.sum / self.size).clip(self.min, self.max)

    @cached_property
    def var(self) -> Op:
        return self._unless_flat(_dot(self._deviations, self._deviations) / (self.size - 1), least=2)

    @cached_property
    def std(self) -> Op:
        shrunk = [each * 2.0**-600 for each in self._deviations]  # For those whose squares overflow.
        return case([(self.var.finite, self.var.sqrt())], (_dot(shrunk, shrunk) / (self.size - 1)).sqrt() * 2.0**600)

    @property
    def cv(self) -> Op:
        return self.std / self.mean

    @property
    def skew(self) -> Op:
        n, (scaled, squares, spread) = self.size, self._powers
        return self._unless_flat(
            n * (n - 1).sqrt() / (n - 2) * _dot(squares, scaled) / (spread * spread.sqrt()), least=3
        )

    @property
    def kurtosis(self) -> Op:
        n, (_, squares, spread) = self.size, self._powers
        biased = n * (n + 1) * _dot(squares, squares) / spread**2 - 3 * (n - 1)
        return self._unless_flat(biased * (n - 1) / ((n - 2) * (n - 3)), least=4)

    @property
    def slope(self) -> Op:
        present = [(~x.missing).cast(FLOAT) for x in self.values]
        middle = by_halves([place * each for place, each in enumerate(present)]) / self.size
        steps = [(place - middle) * each for place, each in enumerate(present)]
        return _dot(steps, self._deviations) / _dot(steps, steps)

    @cached_property
    def _deviations(self) -> list[Op]:
        return [x.fill(self.mean) - self.mean for x in self.values]

    @cached_property
    def _powers(self) -> tuple[list[Op], list[Op], Op]:
        """The deviations scaled to about 1, so that no power overflows; their squares; and the sum of those."""
        unit = self.max / 2 - self.min / 2
        scaled = [each / unit for each in self._deviations]
        squares = [each * each for each in scaled]
        return scaled, squares, by_halves(squares)

    def _unless_flat(self, result: Op, least: int) -> Op:
        """0 for equal values, and missing for under `least` of them."""
        return case([(self.size < least, None), (is_flat(self.min, self.max), 0.0)], result)


def _dot(left: Sequence[Op], right: Sequence[Op]) -> Op:
    return by_halves([a * b for a, b in zip(left, right, strict=True)])
