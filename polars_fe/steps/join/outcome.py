"""A label from the rows of another table that came afterwards."""

from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta
from typing import ClassVar, Self

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, kind_of
from polars_fe.columns.last_time import last_time
from polars_fe.columns.names import Schema, as_list
from polars_fe.errors import FeatureError
from polars_fe.protocol.options import Finite
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import changed
from polars_fe.protocol.traits import Delay
from polars_fe.runtime.frames import column_of
from polars_fe.steps.join.base import JoinStep
from polars_fe.steps.join.tables import Condition, TableColumns, common_clock, on_clock, sweep_of, sweep_to
from polars_fe.steps.window.spans import Length, Span


class JoinOutcome(JoinStep, made_labels=lambda step: [step.name], delay=lambda step: step._delay()):
    """Add a label: whether another table has a row with the same keys in the window (t, t + horizon].

    It is null until that window has closed, even if the event has come. Otherwise the only recent loans with a label
    would be the bad ones. If either time is a date, whole days are compared.

    In a pipeline the column is a label: selectors skip it, and `transform` does not compute it.

    Options:

    - `where`: A condition that the other table's row must meet, as SQL text or a polars expression.
    - `horizon`: The length of the window, such as "12mo". It is required with `time`.
    - `name`: The name of the new column.
    - `as_of`: The time up to which the other table is complete. By default it is that table's last time, apart
      from strays far beyond the rest, such as 9999-12-31. Strays follow an empty stretch over three times as long as
      any earlier one, and are at most 2% of the rows or three different times. A date stands for its whole day.
    - `known_at`: The other table's column that says when each of its rows became known. Rows known after `as_of`, if
      that is given, do not count.
    - `gap`: A length of time, such as "30d", that moves the window later.

    >>> payments = pl.DataFrame({"id": [1, 2, 2], "day": [20, 25, 60], "days_late": [95, 0, 95]})
    >>> loans = pl.DataFrame({"id": [1, 2, 2], "day": [0, 0, 50]})
    >>> loans.fe.join_outcome(table=payments, by="id", time="day", where="days_late >= 90", horizon=30)[:, -1].to_list()
    [True, False, None]
    """

    where: Condition | None = None
    horizon: Length | None = None
    name: str = "outcome"
    as_of: date | Finite | str | None = None

    needs_time: ClassVar[tuple[str, ...]] = ("horizon", "as_of")

    def _delay(self) -> Delay | None:
        lengths = tuple(span.given for span in self._lengths() if not span.is_zero)
        return None if self.time is None else Delay(self.time, lengths, is_open_ended=self.known_at is not None)

    def check_options(self) -> None:
        super().check_options()
        if self.time is not None and self.horizon is None:
            raise FeatureError('needs a `horizon`, such as "12mo", so that old and young rows are judged alike')
        self._as_of()

    def spans(self) -> list[Span]:
        return [] if self.horizon is None else [Span.of("horizon", self.horizon)]

    def clock(self, own: pl.DataType, other: pl.DataType) -> pl.DataType:
        clock, last = common_clock(self.time or "", own, other, by_day=True), self._as_of()
        if last is None or (kind_of(clock) in DATES and kind_of(last.dtype) in DATES):
            return clock
        return common_clock(f"{self.time}", clock, last.dtype)

    def reading(self) -> TableColumns:
        return self.read_with([], [] if self.where is None else [self.where])

    def written(self, at_fit: Schema, received: Schema) -> list[Output]:
        return [Output(self.name, pl.Boolean())]

    def table_sources(self, output: str) -> list[str]:
        return []

    def narrowed(self, *, columns: Collection[str] | None = None, outputs: Collection[str] | None = None) -> Self:
        """A copy, which tells a pipeline that the step may be left out where its label is not wanted."""
        return self if outputs is None else changed(self, name=self.name)

    def prepared(self, rows: pl.DataFrame, asking: pl.DataFrame, table: pl.LazyFrame) -> pl.DataFrame:
        """`asking` with the column `closed`: whether each row's outcome is known."""
        keys = (Column.of(name, rows.schema).missing for name in as_list(self.by))
        closed = column_of(rows, ~pl.any_horizontal(keys)).to_numpy(writable=True)
        for horizon in self.spans():
            clock, last = self.clock(asking.schema["time"], table.collect_schema()["time"]), self._as_of()
            last = _complete_until(last_time(table, "time") if last is None else last, clock)
            sweep = sweep_to(asking, last, clock)
            ends = horizon.after(sweep.asking, gap=self.gap_span, round_up=True)
            closed[sweep.asking.rows] &= sweep.locate(ends) < sweep.asking.stops
        return asking.with_columns(closed=pl.Series(closed))

    def along(self, rows: pl.DataFrame, events: pl.DataFrame, at_fit: Schema) -> Iterator[pl.Series]:
        if self.where is not None:
            events = events.filter("where0")
        if self.known_at is not None and (last := self._as_of()) is not None:
            clock = self.clock(rows.schema["time"], events.schema["known"])
            events = events.filter(on_clock(events["known"], clock) <= on_clock(_complete_until(last, clock), clock))
        sweep = sweep_of(rows, events, self.clock(rows.schema["time"], events.schema["time"]))
        asking = sweep.asking
        lows, highs = asking.starts, asking.stops
        for horizon in self.spans():
            lows = sweep.locate(self.gap_span.after(asking), inclusive=True)
            highs = sweep.locate(horizon.after(asking, gap=self.gap_span), inclusive=True)
        happened = asking.restore([pl.Series(highs > lows)])[0]
        yield happened.scatter((~rows["closed"]).arg_true(), None)

    def _as_of(self) -> pl.Series | None:
        if not isinstance(self.as_of, str):
            return None if self.as_of is None else pl.Series([self.as_of])
        try:
            moment = datetime.fromisoformat(self.as_of)
            return pl.Series([moment if ":" in self.as_of else moment.date()])
        except ValueError:
            raise FeatureError(f"`as_of` must be a time, or text such as '2024-06-30'; got {self.as_of!r}") from None


def _complete_until(last: pl.Series, clock: pl.DataType) -> pl.Series:
    """The time on this clock up to which a table is complete, if `last` is its last time.

    A date stands for its whole day. A day is not complete at noon, but midnight is how many tools keep a date.
    """
    if last.dtype == pl.Date and clock == pl.Datetime:
        return last.cast(pl.Datetime("us")) + timedelta(days=1, microseconds=-1)
    if last.dtype == pl.Datetime and clock == pl.Date and last.len() and last.item().time() != time():
        return last.dt.date() - timedelta(days=1)
    return last
