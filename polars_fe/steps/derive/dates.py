"""Features from dates and times: their parts, positions on a cycle, and the time between two columns."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Annotated, Literal

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import DATES, float_dtype, kind_of
from polars_fe.columns.names import Schema, check_kinds
from polars_fe.errors import FeatureError
from polars_fe.ops.core import FLOAT, Field, Op, as_op, case, in_two_forms
from polars_fe.ops.dates import DAY, SECOND, Part, between, clock_of, days_of, local, part_of
from polars_fe.ops.in_polars import evaluate, expression
from polars_fe.ops.tables import look_up
from polars_fe.protocol.options import Positive, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Adding

_CLOCK = ("hour", "minute", "second")
_USUAL: tuple[Part, ...] = ("year", "month", "weekday", "hour")


_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_MONTHS = {"months": 1, "years": 12}
_TABULATED = 367
_WITHIN_A_DAY = ("seconds", "minutes", "hours")


class DeriveDateParts(Adding, accepts=DATES | {"time"}):
    """Add the parts of dates and times, such as the month, as Int32 columns `{column}_{part}`.

    Weekdays run from 1, Monday, to 7, and `week` is the ISO week.

    Options:

    - `parts`: A list of year, quarter, month, week, day, ordinal_day, weekday, hour, minute and second. By default it
      is the year, month, weekday and hour, as far as the dtype has them.
    - `time_zone`: The zone in which Datetimes are read; by default, their own zone at fit. If it is given, a Datetime
      without a zone is taken to be in UTC.

    >>> frame = pl.DataFrame({"day": ["2024-02-29"]}).fe.parse_dates("day")
    >>> frame.fe.derive_date_parts("day").drop("day").to_dicts()
    [{'day_year': 2024, 'day_month': 2, 'day_weekday': 4}]
    """

    parts: Sequence[Part] | None = None
    time_zone: str | None = None

    def check_options(self) -> None:
        if self.parts is not None:
            check_listed("parts", self.parts)
        if self.time_zone is not None:
            try:
                pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(self.time_zone)
            except pl.exceptions.PolarsError:
                raise FeatureError(f"`time_zone` must be a name like 'Asia/Shanghai'; got {self.time_zone!r}") from None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            for part in self.parts or ():
                if not _has_part(schema[name], part):
                    other = ", or give parse_dates `with_time=True`" if schema[name] == pl.Date else ""
                    problem = f"is {schema[name]}, which has no {part}; leave that out of `parts`{other}"
                    raise FeatureError(problem, column=name)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [
            Output(f"{name}_{part}", pl.Int32(), source=name) for name in columns for part in self._parts(schema[name])
        ]

    def operate(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Iterable[Op]:
        for name in fitted.columns:
            x, at_fit = inputs[name], fitted.schema[name]
            moment = local(x, self.time_zone or _zone(at_fit) or _zone(x.dtype))
            for part in self._parts(at_fit):
                yield part_of(moment, part) if x.dtype != pl.Null and _has_part(x.dtype, part) else as_op(None)

    def _parts(self, dtype: pl.DataType) -> Sequence[Part]:
        return self.parts or [part for part in _USUAL if _has_part(dtype, part)]


def _has_part(dtype: pl.DataType, part: Part) -> bool:
    return dtype != (pl.Date if part in _CLOCK else pl.Time)


class DeriveCyclical(Adding):
    """Add `{column}_sin` and `{column}_cos` of 2π × value / `period`, so that hour 23 lies next to hour 0.

    An infinity gives null.

    Options:

    - `period`: The length of the cycle: 24 for hours, 7 for weekdays, 12 for months.

    >>> pl.DataFrame({"hour": [0, 6, 24]}).fe.derive_cyclical("hour", period=24)["hour_sin"].to_list()
    [0.0, 1.0, 0.0]
    """

    period: Positive

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        waves = product(columns, ("sin", "cos"))
        return [Output(f"{name}_{wave}", float_dtype(schema[name]), source=name) for name, wave in waves]

    def operate(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Iterable[Op]:
        for name in fitted.columns:
            # Whole cycles go first, so that values a period apart give the very same result.
            x = inputs[name].cast(FLOAT)
            position = x - (x / self.period).floor() * self.period
            yield from (self._wave(position, wave) for wave in (Op.sin, Op.cos))

    def _wave(self, position: Op, wave: Callable[[Op], Op]) -> Op:
        def curve(position: Op) -> Op:
            return wave(position * (math.tau / self.period))

        def from_table(position: Op) -> Op:
            # Hours 1 and 23 have cosines one bit apart, and a binner may cut there. So exports get polars' own bits.
            wholes = pl.Series(np.arange(min(self.period, _TABULATED), dtype=np.float64))
            return look_up(position, wholes, evaluate(curve, wholes).extend_constant(None, 1)).fill(curve(position))

        return in_two_forms(lambda x: expression(curve(Field.of(x))).fill_nan(None), from_table, position, FLOAT)


class DeriveElapsed(Adding, accepts=DATES | {"time"}):
    """Add `{column}_{unit}_to_{until}`: the time from each column to the column `until`, negative if that is earlier.

    Months and years are counted whole, on the calendar, as for an age: someone born on 29 February is a year older on 1
    March in other years. When a Datetime is compared with a Date, only its day counts.

    Two Time columns take "hours" or a finer unit, and count as times of one day: from 22:00 to 06:00 is -16 hours. If
    such an end means the next day, add 24 hours to the negative results. Two Datetimes must both have a time zone, or
    both have none.

    Options:

    - `until`: The column of dates or times at which the elapsed time ends.
    - `unit`: "seconds", "minutes", "hours", "days" or "weeks" give Float64, with a fraction. "months" and "years" give
      Int32.

    >>> loans = pl.DataFrame({"born": ["1990-06-15"], "applied": ["2024-06-14"]}).fe.parse_dates(["born", "applied"])
    >>> loans.fe.derive_elapsed("born", until="applied", unit="years")["born_years_to_applied"].to_list()
    [33]
    """

    until: Annotated[str, Role.INPUT]
    unit: Literal["seconds", "minutes", "hours", "days", "weeks", "months", "years"] = "days"

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_kinds([self.until], schema, self.traits.accepts)
        for name in self._starts(columns):
            kinds = {kind_of(schema[name]), kind_of(schema[self.until])}
            if "time" in kinds and not kinds <= {"time", "null"}:
                problem = f"only one of it and {self.until!r} is a time of day"
                raise FeatureError(f"{problem}; give that one its date with `.dt.combine`", column=name)
            if "time" in kinds and self.unit not in _WITHIN_A_DAY:
                problem = f"times of day have no {self.unit} between them"
                raise FeatureError(f"{problem}; set `unit` to 'hours', 'minutes' or 'seconds'", column=name)
            if kinds == {"datetime", "zoned datetime"}:
                problem = f"only one of it and {self.until!r} has a time zone"
                raise FeatureError(f"{problem}; give the other its own with `.dt.replace_time_zone`", column=name)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        dtype = pl.Int32() if self.unit in _MONTHS else pl.Float64()
        return [Output(f"{name}_{self.unit}_to_{self.until}", dtype, source=name) for name in self._starts(columns)]

    def operate(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Iterable[Op]:
        return [self._elapsed(inputs[name], inputs[self.until]) for name in self._starts(fitted.columns)]

    def _elapsed(self, start: Op, end: Op) -> Op:
        if pl.Null in (start.dtype, end.dtype):
            return as_op(None)
        by_day = pl.Date in (start.dtype, end.dtype)
        if by_day or self.unit in _MONTHS:
            start, end = local(start, _zone((start if by_day else end).dtype)), local(end, _zone(end.dtype))
        if self.unit in _MONTHS:
            months = _whole_months(start, end, by_day=by_day)
            return months / _MONTHS[self.unit]  # The cast to integers rounds towards zero.
        if by_day:
            days = days_of(end) - days_of(start)
            return days if self.unit == "days" else days * DAY / (_SECONDS[self.unit] * SECOND)
        passed = clock_of(end) - clock_of(start) if start.dtype == pl.Time else between(start, end)
        return passed / (_SECONDS[self.unit] * SECOND)

    def _starts(self, columns: Sequence[str]) -> list[str]:
        """The columns at which the time starts: all but `until`, which a selector of dates matches too."""
        return [name for name in columns if name != self.until]


def _zone(dtype: pl.DataType) -> str | None:
    return getattr(dtype, "time_zone", None)


def _whole_months(start: Op, end: Op, *, by_day: bool) -> Op:
    """The calendar months from `start` to `end`, rounded towards zero."""

    def difference(part: Part) -> Op:
        return part_of(end, part) - part_of(start, part)

    months = difference("year") * 12 + difference("month")
    ahead = difference("day") if by_day else difference("day") * DAY + (clock_of(end) - clock_of(start))
    return case([(months * ahead < 0, months - months.clip(-1, 1))], months)
