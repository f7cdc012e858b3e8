"""What window verbs share: which rows a row may see, and what its features are called."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from polars_fe.core.bases import ColumnStep
from polars_fe.core.bases.ordered import OrderedStep, Timeline
from polars_fe.core.columns import Schema, as_list
from polars_fe.core.dtypes import NUMBERS_AND_FLAGS, Kind
from polars_fe.core.step import Output
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.steps.window.spans import Length, Span, Times


class WindowStep(OrderedStep, ColumnStep[None]):
    """The verb supplies `features` and `along`. It always adds columns."""

    include_current: bool = False
    gap: Length | None = None

    accepts: ClassVar[frozenset[Kind]] = NUMBERS_AND_FLAGS

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        """What is made of a column of this dtype: the middle of each name, with its dtype."""
        raise NotImplementedError

    def spans(self) -> list[Span]:
        """The verb's own lengths of time."""
        return []

    @property
    def reads_own_row(self) -> bool:
        return self.include_current and self._gap.is_zero

    def check(self) -> None:
        self._lengths()

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        super().check_schema(schema, columns)
        for span in self._lengths():
            span.check(pl.Int64() if self.time is None else schema[self.time])

    def output_name(self, column: str) -> str:
        return self.outputs({column: pl.Float64()}, [column], None)[0].name

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        ending = (f"_by_{'_'.join(as_list(self.by))}" if as_list(self.by) else "") + (self.suffix or "")
        return [
            Output(f"{column}_{feature}{ending}", dtype, source=column)
            for column in columns
            for feature, dtype in self.features(schema[column]).items()
        ]

    def horizon(self, timeline: Timeline) -> Times:
        """For each row, the time up to which it may see."""
        return timeline.times if self._gap.is_zero else self._gap.before(timeline.times, timeline.dtype)

    def ends(self, timeline: Timeline) -> Integers:
        """For each row, one past the last row that it may see."""
        from polars_fe.kernels.timeline import locate

        return locate(timeline.times, timeline.starts, self.horizon(timeline), self.include_current)

    @property
    def _gap(self) -> Span:
        return Span.of("gap", 0 if self.gap is None else self.gap, may_be_zero=True)

    def _lengths(self) -> list[Span]:
        return [self._gap, *self.spans()]


def numbers(column: pl.Series) -> Floats:
    """With NaN for what is missing."""
    return column.cast(pl.Float64).to_numpy()


def finite_numbers(column: pl.Series) -> Floats:
    """With NaN for infinities too."""
    values = numbers(column)
    return np.where(np.isinf(values), np.nan, values)


def taken(values: Floats, rows: Integers, starts: Integers) -> pl.Series:
    """The value at each of `rows`; null where that is before the entity's start, or the value is not finite."""
    found = values[np.maximum(rows, 0)]
    return pl.Series(np.where((rows >= starts) & np.isfinite(found), found, np.nan), nan_to_null=True)
