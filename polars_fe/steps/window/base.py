"""What window verbs share: which rows a row may see, and what its features are called."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.last_time import day_in
from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.numbers import as_array
from polars_fe.columns.rounding import decimals_of
from polars_fe.columns.timeline import Timeline, Times
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.ordered import OrderedStep, Past, Seen
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.traits import Reach
from polars_fe.runtime.frames import column_of
from polars_fe.steps.window.spans import Length, Span

_ENOUGH_FOR_A_RATE = 10
_LEAST_SHARE = 0.25
"""A frame lacks its past if it has under this share of the earlier rows that its windows should find."""


class WindowStep(OrderedStep, ColumnStep[Seen], accepts=NUMBERS_AND_FLAGS, reach=lambda step: step._reach()):
    """A verb that adds columns from each entity's earlier rows. It supplies `features` and `along`.

    Options:

    - `by`: The column or columns that identify an entity, such as a customer. A row reads only the rows of its own
      entity, and the new names end in `_by_{keys}`.
    - `include_current`: Whether a row also sees itself, and the rows of its own time that come before it in the input.
    - `gap`: A length of time, such as "30d", or a number if `time` is one. A row looks back from that much earlier,
      which suits outcomes that are known late.
    - `suffix`: Text to put at the very end of the new columns' names.
    """

    include_current: bool = False
    gap: Length | None = None

    measures_lengths: ClassVar[bool] = True

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        """What is made of a column of this dtype: the middle of each name, with its dtype."""
        raise NotImplementedError

    def spans(self) -> list[Span]:
        """The lengths of time in the verb's own options."""
        return []

    def oldest(self, timeline: Timeline) -> Times | None:
        """For each row, the earliest time that it reads, if there is a limit."""
        return None

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        """The rows that each row reads, as pairs of arrays: the first row of a range, and one past its last."""
        return [(timeline.starts, self.ends(timeline))]

    def _reach(self) -> Reach:
        return Reach.OWN_AND_EARLIER if self.include_current and self._gap.is_zero else Reach.EARLIER

    def sees(self, timeline: Timeline, marked: Flags) -> Flags:
        seen = np.zeros(len(marked), bool)
        for lows, highs in self.ranges(timeline):
            seen |= count_between(marked, np.maximum(lows, timeline.starts), np.maximum(highs, timeline.starts)) > 0
        return seen

    def check_has_past(self, rows: pl.DataFrame, past: Past) -> None:
        assert self.time is not None and past.last is not None
        own = column_of(rows, Column.of(self.time, rows.schema).finite.expr.drop_nulls())
        both = pl.concat([past.last.to_frame(), own.to_frame()], how="vertical_relaxed")
        is_later = (both["value"] > both["value"][:1]).to_numpy()
        if not is_later.any():
            return
        numbers = column_of(both, Column.of("value", both.schema).number).to_numpy()
        ages, first_later = numbers[0] - numbers[1:], np.flatnonzero(is_later)[numbers[is_later].argmin()]
        timeline = Timeline.of(both[[0, int(first_later)]], [], "value", as_typed=True)
        oldest = self.oldest(timeline)
        reach = None if oldest is None else (timeline.times[0].item() - oldest[1].item()) / timeline.scale
        if (reach is None or reach >= 0) and _lacks_past(ages, is_later[1:], reach, past, timeline.dtype):
            raise FeatureError(
                f"has rows later than training, which ends at {past.last.item()}, and their windows reach back to rows "
                "that the frame lacks; give the earlier rows as `history=`, or an empty frame if there is no past",
                column=self.time,
            )

    def check_options(self) -> None:
        for span in self._lengths():
            if self.time is None and isinstance(span.given, str) and not span.is_zero:
                problem = f"`{span.option}` is a length of time, {span.given!r}"
                raise FeatureError(f"{problem}; name the column of dates or times with `time`")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        super().check_schema(schema, columns)
        for span in self._lengths():
            span.check(pl.Int64() if self.time is None else schema[self.time])

    def output_name(self, column: str) -> str:
        return self.outputs({column: pl.Float64()}, [column], None)[0].name

    def outputs(self, schema: Schema, columns: Sequence[str], state: Seen) -> list[Output]:
        keys, outputs = "_".join(as_list(self.by)), []
        ending = (f"_by_{keys}" if as_list(self.by) else "") + (self.suffix or "")
        for column in columns:
            for feature, dtype in self.features(schema[column]).items():
                outputs.append(Output(f"{column}_{feature}{ending}", dtype, source=column))
        return outputs

    def horizon(self, timeline: Timeline) -> Times:
        """For each row, the time up to which it may see."""
        return self._gap.before(timeline, round_up=self.include_current)

    def ends(self, timeline: Timeline) -> Integers:
        """For each row, one past the last row that it may see."""
        if self.time is None and self.gap is None:  # Each row's time is its place.
            return np.arange(self.include_current, len(timeline.times) + self.include_current)
        return timeline.locate(self.horizon(timeline), inclusive=self.include_current)

    @property
    def _gap(self) -> Span:
        return Span.of("gap", 0 if self.gap is None else self.gap, may_be_zero=True)

    def _lengths(self) -> list[Span]:
        return [self._gap, *self.spans()]


def _lacks_past(ages: Floats, is_later: Flags, reach: float | None, past: Past, dtype: pl.DataType) -> bool:
    """Whether a frame has too few rows of the training period to hold its own past.

    `ages` count back from the end of training, as does the `reach` of the first later row's window, if it has a limit.
    """
    assert past.last is not None
    later, day = -ages[is_later], day_in(dtype) or 0
    if len(later) == len(ages):
        return True
    if not past.span or reach == 0 or len(ages) - len(later) >= past.rows:
        return False
    span = past.span * (day / (day_in(past.last.dtype) or 1) or 1)
    reached = span if reach is None else min(reach, span)
    # Rows of the last day are where a new extract overlaps the old one, and no sign of a past.
    earlier = np.count_nonzero(ages > (min(day, reached / 2) if dtype == pl.Datetime else 0))
    if not earlier or len(later) < _ENOUGH_FOR_A_RATE:
        return not earlier
    length = 2 * float(np.median(later))
    # Rows should come at the rate of training or of the later rows, whichever is less.
    expected = min(past.rows / span, len(later) / (length or 1)) * (min(reached, length) if reach is None else reached)
    return bool(earlier < _LEAST_SHARE * expected)


def numbers(column: pl.Series) -> Floats:
    """A column as a Float64 array, with NaN for what is missing."""
    return np.require(as_array(column), requirements="W")


def finite_numbers(column: pl.Series) -> Floats:
    """A column as a Float64 array, with NaN for what is missing or infinite."""
    values = numbers(column)
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def in_decimals_of(column: pl.Series, sums: pl.Series) -> pl.Series:
    """Sums or differences of a column's values, rounded to its decimals if it is Decimal."""
    decimals = decimals_of(column.dtype)
    return sums.round(decimals) if decimals else sums


def count_between(flags: Flags, lows: Integers, highs: Integers) -> Integers:
    """How many flags are set from each of `lows` up to, but without, each of `highs`."""
    before = np.zeros(len(flags) + 1, np.int64)
    np.cumsum(flags, out=before[1:])
    return np.subtract(before[highs], before[lows])


def values_at_rows(values: Floats, rows: Integers, starts: Integers) -> pl.Series:
    """The value at each of `rows`; null where that is before the entity's start, or the value is not finite."""
    found = values.take(rows, mode="clip")
    found[(rows < starts) | np.isinf(found)] = np.nan
    return pl.Series(found, nan_to_null=True)
