"""Earlier values, and the changes between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from datetime import timedelta
from typing import Annotated

import numpy as np
import polars as pl

from polars_fe.columns.column import without_nan
from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import Schema
from polars_fe.columns.numbers import as_array
from polars_fe.columns.timeline import Timeline, Times
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Integers, frozen
from polars_fe.protocol.bases.ordered import Seen
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Within, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import with_columns
from polars_fe.runtime.memory import pooled_array, reusing_arrays
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.window.base import WindowStep, in_decimals_of, numbers
from polars_fe.steps.window.spans import Length, Span, listed_lengths, ticks_per_day

Lag = Annotated[int, Within(1, 10**9)] | str | timedelta
"""A number of rows, or a length of time."""


class WindowLag(WindowStep, Widening[Seen], accepts=SCALARS, moves_values=True):
    """Add `{column}_lag_{k}`: the value k rows back, among the rows of strictly earlier times.

    The dtype is kept. A lag that is a length of time goes by the calendar: it is the value exactly that long before the
    row's `time`. It is null if no row has that time, or if `gap` hides it. The ends of months match as in
    `window_pct_change`. If several rows have the earlier time, the last in the input is used. A number in `lags` always
    counts rows, also with a numeric time.

    Options:

    - `lags`: One lag or a list. Each is a number of rows, or a length of time such as "1d" or "1mo".
    - `include_current`: Whether the rows of the same time that come before the row in the input count too.

    >>> frame = pl.DataFrame({"month": [3, 1, 2], "grade": ["C", "A", "B"]})
    >>> frame.fe.window_lag("grade", time="month", lags=[1, 2]).row(0)
    (3, 'C', 'B', 'A')
    >>> frame = pl.DataFrame({"day": ["2024-05-01", "2024-05-02", "2024-05-04"], "sales": [5, 7, 9]})
    >>> frame.fe.parse_dates("day").fe.window_lag("sales", time="day", lags="1d")["sales_lag_1d"].to_list()
    [None, 5, None]
    """

    lags: Lag | Sequence[Lag] = (1,)

    def check_options(self) -> None:
        super().check_options()
        check_listed("lags", self._names)
        for span in self.spans():
            if self._is_always_hidden(span):
                problem = f"`gap` hides the value at a lag of {span.given!r} from every row"
                raise FeatureError(f"{problem}; take a lag that is longer than the gap")

    def spans(self) -> list[Span]:
        return [lag for lag in self._lags if isinstance(lag, Span)]

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        self._check_count(columns)
        super().check_schema(schema, columns)

    def outputs(self, schema: Schema, columns: Sequence[str], state: Seen) -> list[Output]:
        self._check_count(columns)  # A pipeline plans its outputs before it checks a schema.
        return super().outputs(schema, columns, state)

    def _check_count(self, columns: Sequence[str]) -> None:
        self.check_width(len(columns) * len(self._lags), "take fewer columns or lags")

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {f"lag_{name}": dtype for name in self._names}

    def written(self, received: Schema, fitted: Fitted[Seen]) -> list[Output]:
        return self.outputs(received, fitted.columns, None)

    def in_input_order(self, rows: pl.DataFrame, timeline: Timeline) -> Iterable[pl.Series]:
        counts = [lag for lag in self._lags if isinstance(lag, int)]
        moves = [pl.all().shift(count) for count in counts]  # A shift copies nothing.
        if self.roles.keys or len(counts) < len(self._lags) or self.gap is not None:
            moves = [pl.all().gather(timeline.input_rows(places)) for places in self._sources(timeline)]
        rows = without_nan(rows)
        lagged = [with_columns(rows, [move]) for move in moves]
        return [each[name] for name in rows.columns for each in lagged]

    def oldest(self, timeline: Timeline) -> Times | None:
        if len(self.spans()) < len(self._lags):  # The row before may be of any age.
            return None
        oldest: Times = np.minimum.reduce([span.before(timeline) for span in self.spans()])
        return oldest

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        return [(rows, rows + 1) for rows in self._sources(timeline)]

    def _sources(self, timeline: Timeline) -> Iterator[Integers]:
        """For each lag, the row that each row reads. A row before its entity's start stands for none."""
        ends = np.minimum(self.ends(timeline), np.arange(len(timeline.times)))
        for lag in self._lags:
            if isinstance(lag, Span):
                rows = _rows_before(timeline, lag)
                yield np.where(rows < ends, rows, -1)
            else:
                yield ends - lag

    def _is_always_hidden(self, lag: Span) -> bool:
        if lag.parts == self._gap.parts:
            return not self.include_current
        return all(ours <= hidden for ours, hidden in zip(lag.parts, self._gap.parts, strict=True))

    @property
    def _lags(self) -> list[int | Span]:
        return [lag if isinstance(lag, int) else Span.of("lags", lag) for lag in listed_lengths(self.lags)]

    @property
    def _names(self) -> list[str | float]:
        return [lag.given if isinstance(lag, Span) else lag for lag in self._lags]


class WindowDiff(WindowStep):
    """Add `{column}_diff_{order}`: the latest earlier value minus the one before it.

    For the row's own value minus the previous one, pass `include_current=True`. The result is null if a value that it
    needs is missing or infinite.

    Options:

    - `order`: How many times the difference is taken: 2 gives the change in the change.
    - `period`: A length such as "1d" or "1y", to subtract the value exactly that long before, as in
      `window_pct_change`. The name is then `{column}_diff_{order}_{period}`.

    >>> frame = pl.DataFrame({"month": [1, 2, 3], "debt": [10, 30, 35]})
    >>> frame.fe.window_diff("debt", time="month")["debt_diff_1"].to_list()
    [None, None, 20.0]
    >>> frame.fe.window_diff("debt", time="month", include_current=True)["debt_diff_1"].to_list()
    [None, 20.0, 5.0]
    """

    order: Annotated[int, Within(1, 10)] = 1
    period: Length | None = None

    def spans(self) -> list[Span]:
        return [] if self.period is None else [Span.of("period", self.period)]

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        period = "".join(f"_{span.given}" for span in self.spans())
        return {f"diff_{self.order}{period}": self.output_dtype(dtype)}

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        changes = _changes(arranged, timeline, self.ends(timeline) - 1, self._bases(timeline), order=self.order)
        return map(in_decimals_of, arranged, changes)

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        return _steps_back(timeline, self.ends(timeline) - 1, self._bases(timeline), self.order)

    def _bases(self, timeline: Timeline) -> Integers:
        """For each row, the row whose value is subtracted from its own, or -1."""
        if self.period is not None:
            return _rows_before(timeline, self.spans()[0])
        previous = np.arange(-1, len(timeline.times) - 1)
        previous[previous < timeline.starts] = -1
        return previous


class WindowPctChange(WindowStep):
    """Add `{column}_pct_change_{period}`: (x - x₀) / x₀, where x₀ is the value exactly one `period` before x.

    x is the latest earlier value, or the row's own with `include_current=True`. The result is null if no row has the
    time of x₀, or x₀ is 0.

    Options:

    - `period`: A length by the calendar: "1mo" is month on month, and "1y" year on year. A month's last day that finds
      no row on the same day takes the earlier month's last day.

    >>> frame = pl.DataFrame({"month": [1, 2, 4], "sales": [100, 150, 300]})
    >>> frame.fe.window_pct_change("sales", time="month", period=1, include_current=True)[:, -1].to_list()
    [None, 0.5, None]
    """

    time: str = field()
    period: Length = "1mo"

    def spans(self) -> list[Span]:
        return [Span.of("period", self.period)]

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {f"pct_change_{self.spans()[0].given}": self.output_dtype(dtype)}

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        bases = _rows_before(timeline, self.spans()[0])
        return _changes(arranged, timeline, self.ends(timeline) - 1, bases, is_relative=True)

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        return _steps_back(timeline, self.ends(timeline) - 1, _rows_before(timeline, self.spans()[0]), 1)


class WindowSince(WindowStep, accepts=SCALARS):
    """Add `{column}_since`: the time since the last earlier event, in days, or in its own unit if `time` is a number.

    An event is True, a number other than 0, or any other value that is not missing; so naming the `time` column gives
    the time since the previous row. It is null before the first event. `gap` hides recent events, and the time is still
    counted up to the row.

    >>> frame = pl.DataFrame({"day": [1, 4, 6, 9], "late": [True, False, True, False]})
    >>> frame.fe.window_since("late", time="day")["late_since"].to_list()
    [None, 3.0, 5.0, 3.0]
    """

    time: str = field()

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {"since": pl.Float64()}

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        ends, rows = self.ends(timeline), np.arange(arranged.height)
        unit = ticks_per_day(timeline)
        for name in columns:
            column = arranged[name]
            counted = name != self.time and (column.dtype.is_numeric() or column.dtype == pl.Boolean)
            events = np.abs(numbers(column)) > 0 if counted else column.is_not_null().to_numpy()
            last = np.maximum.accumulate(np.append(-1, np.where(events, rows, -1)))[ends]
            ages = (timeline.times - timeline.times[last]) / unit
            yield pl.Series(np.where(last < timeline.starts, np.nan, ages), nan_to_null=True)


def _rows_before(timeline: Timeline, period: Span) -> Integers:
    """For each row, the row one period before it, or -1."""
    if timeline.times.dtype.kind == "i" and period.ticks(timeline).denominator > 1:
        return np.full(len(timeline.times), -1)
    rows = _last_at(timeline, period.before(timeline))
    if timeline.dtype.is_temporal() and period.months and not (period.days or period.nanoseconds):
        rows = np.where(rows < 0, _last_at(timeline, period.month_end_before(timeline)), rows)
    return rows


@reusing_arrays()
def _changes(
    arranged: pl.DataFrame,
    timeline: Timeline,
    latest: Integers,
    bases: Integers,
    *,
    order: int = 1,
    is_relative: bool = False,
) -> list[pl.Series]:
    """For each column, the change from the base of each row's `latest` row to that row."""
    from polars_fe.kernels.windows import write_changes

    def of(column: pl.Series) -> pl.Series:
        values = as_array(column)
        for rows in [*(np.arange(len(values)) for _ in range(order - 1)), latest]:
            before, values = frozen(values), pooled_array(len(rows))
            write_changes(before, rows, bases, timeline.starts, is_relative, values)
        return pl.Series(values, nan_to_null=True)

    return parallel_map(of, arranged.get_columns(), arranged.height)


def _steps_back(timeline: Timeline, latest: Integers, bases: Integers, steps: int) -> list[tuple[Integers, Integers]]:
    """The ranges of one row each that a change reads: the `latest`, its base, the base of that, and so on."""
    rows = [latest]
    for _ in range(steps):
        rows.append(np.where(rows[-1] < timeline.starts, -1, bases[rows[-1]]))
    return [(each, each + 1) for each in rows]


def _last_at(timeline: Timeline, targets: Times) -> Integers:
    """For each row, its entity's last row at exactly the target time, or -1."""
    rows = timeline.locate(targets, inclusive=True) - 1
    return np.where((rows >= timeline.starts) & (timeline.times[rows] == targets), rows, -1)
