"""Operations on dates and times.

Engines disagree on weekdays, weeks and time zones. So a runtime only has to take a moment apart into its day and its
clock, and to put those together again. All the rest can be arithmetic.
"""

from functools import cache
from typing import Literal

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import FLOAT, Field, Op, Opaque, as_op, case, in_two_forms, named
from polars_fe.ops.tables import bucketize

Part = Literal["year", "quarter", "month", "week", "day", "ordinal_day", "weekday", "hour", "minute", "second"]

SECOND, DAY = 1e6, 86_400e6
"""In microseconds."""
NAIVE = pl.Datetime("us")

_DAYS_TO_1970 = 719_468
"""From 1 March of the year 0. A year that starts in March has its leap day at the end."""
_DAYS_OF_400_YEARS = 146_097
_YEARS_WITH_RULES = np.datetime64("1840-01-01"), np.datetime64("2101-01-01")
"""polars knows of no change of a zone's offset outside these."""


class Calendar(Op):
    """A part of a date or time without a zone. `days` and `clock` may also have a zone, and are then in UTC.

    Those of a Duration are those of the moment so long after the start of 1970.
    """

    part: Part | Literal["days", "clock"]


class Moment(Op):
    """A Date, Datetime or Time, from its `days` and its `clock`."""


class Civil(Op):
    """The `days` of a year, a month and a day. It is missing where there is no such day."""


def part_of(x: Op, part: Part) -> Op:
    return Calendar(dtype=pl.Int32(), operands=(x,), part=part)


def days_of(x: Op) -> Op:
    """The whole days since 1970."""
    made = _source(x)
    return made.operands[0] if isinstance(made, Moment) else Calendar(dtype=FLOAT, operands=(x,), part="days")


def clock_of(x: Op) -> Op:
    """The microseconds since midnight."""
    if x.dtype == pl.Date:
        return as_op(0.0)
    made = _source(x)
    return made.operands[1] if isinstance(made, Moment) else Calendar(dtype=FLOAT, operands=(x,), part="clock")


def _source(x: Op) -> Op:
    while isinstance(x, Field) and x.operands:
        x = x.operands[0]
    return x


def moment(days: Op, clock: Op, dtype: pl.DataType) -> Op:
    """The clock must lie within the day. The result is missing where the days are, or for a Time the clock."""
    return Moment(dtype=dtype, operands=(days, clock))


def shifted(days: Op, clock: Op, by: Op | float, dtype: pl.DataType = NAIVE) -> Op:
    """The moment so many microseconds later."""
    clock = named("clock", clock + by)
    carried = named("carried", (clock / DAY).floor())
    return moment(named("days", days + carried), named("clock", clock - carried * DAY), dtype)


def civil(year: Op, month: Op, day: Op) -> Op:
    return Civil(dtype=FLOAT, operands=(year, month, day))


def between(start: Op, end: Op) -> Op:
    """The microseconds from one Datetime to another."""
    return Opaque(
        dtype=FLOAT,
        operands=(start, end),
        in_polars=lambda both: (both[1].expr.dt.epoch("us") - both[0].expr.dt.epoch("us")).cast(FLOAT),
        meaning=lambda both: (days_of(both[1]) - days_of(both[0])) * DAY + (clock_of(both[1]) - clock_of(both[0])),
    )


def local(x: Op, zone: str | None) -> Op:
    """What the clocks of a zone show at that instant. A Datetime without a zone counts as UTC."""
    if zone is None or x.dtype != pl.Datetime:
        return x

    def in_polars(x: Column) -> pl.Expr:
        return x.expr.dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(NAIVE)

    def meaning(x: Op) -> Op:
        changes, offsets = _offsets(zone)
        days, clock = named("days", days_of(x)), named("clock", clock_of(x))
        return shifted(days, clock, _by_instant(days, clock, changes, offsets))

    return in_two_forms(in_polars, meaning, x, NAIVE)


def offset_of_local(days: Op, clock: Op, zone: str) -> Op:
    """How far a zone is ahead of UTC when its clocks show this. It is missing if they do so twice, or never."""
    changes, offsets = _offsets(zone)
    around = np.sort([offsets[:-1], offsets[1:]], axis=0)
    with_gaps = np.insert(offsets, np.arange(1, len(offsets)), np.nan)
    return _by_instant(days, clock, (changes + around).T.ravel(), with_gaps)


def _by_instant(days: Op, clock: Op, changes: Floats, offsets: Floats) -> Op:
    values = pl.Series(np.append(offsets * SECOND, np.nan), nan_to_null=True)
    return bucketize(days * 86_400 + (clock / SECOND).floor(), changes.tolist(), values)


@cache
def _offsets(zone: str) -> tuple[Floats, Floats]:
    """The instants at which polars changes a zone's offset from UTC, and the offsets around them, all in seconds."""

    def at(seconds: Floats) -> Floats:
        instants = pl.Series(seconds * 1000).cast(pl.Int64).cast(pl.Datetime("ms")).dt.convert_time_zone(zone)
        found: Floats = instants.dt.replace_time_zone(None).to_physical().to_numpy() / 1000 - seconds
        return found

    midnights = np.arange(*_YEARS_WITH_RULES).astype(np.float64) * 86_400
    before = midnights[np.flatnonzero(np.diff(at(midnights)))]
    for step in 2.0 ** np.arange(16, -1, -1):  # A search for the last second of the old offset.
        before += step * (at(before + step) == at(before))
    return before + 1, at(np.append(midnights[0], before + 1))


def in_arithmetic(op: Calendar | Civil) -> Op | None:
    """For a runtime that has no calendar."""
    if isinstance(op, Civil):
        return _days_of_civil(*op.operands)
    (x,) = op.operands
    match op.part:
        case "year" | "month" | "day":
            found = _civil_of_days(named("days", days_of(x)))[op.part]
        case "quarter":
            found = _whole(part_of(x, "month") + 2, 3)
        case "ordinal_day":
            found = days_of(x) - _first_of_month(part_of(x, "year").number - 1, 10) + 1
        case "weekday":
            found = _remainder(days_of(x) + 3, 7) + 1
        case "week":  # A week belongs to the year of its Thursday.
            thursday = moment(named("thursday", days_of(x) - part_of(x, "weekday") + 4), as_op(0.0), pl.Date())
            found = _whole(part_of(thursday, "ordinal_day") + 6, 7)
        case "hour":
            found = _whole(clock_of(x), 3600 * SECOND)
        case "minute":
            found = _remainder(_whole(clock_of(x), 60 * SECOND), 60)
        case "second":
            found = _remainder(_whole(clock_of(x), SECOND), 60)
        case _:
            return None
    return found.cast(op.dtype)


def _whole(x: Op, size: float) -> Op:
    return (x / size).floor()


def _remainder(x: Op, size: float) -> Op:
    return x - _whole(x, size) * size


def _first_of_month(year: Op, month: Op | int) -> Op:
    """The `days` of a month that counts from 0, in a year that starts in March."""
    year = named("year", year)
    leap_days = _whole(year, 4) - _whole(year, 100) + _whole(year, 400)
    return year * 365 + leap_days + _whole(as_op(month) * 153 + 2, 5) - _DAYS_TO_1970


def _days_of_civil(year: Op, month: Op, day: Op) -> Op:
    def start_of(month: Op) -> Op:
        return _first_of_month(case([(month > 2, year)], year - 1), case([(month > 2, month - 3)], month + 9))

    days = named("days", start_of(month) + day - 1)
    return days.only_if((year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (days < start_of(month + 1)))


def _civil_of_days(days: Op) -> dict[str, Op]:
    # By the mean length of a year, which is never more than one year short.
    guess = named("year", _whole((days + _DAYS_TO_1970 - 1) * 400, _DAYS_OF_400_YEARS))
    year = named("year", case([(days >= _first_of_month(guess + 1, 0), guess + 1)], guess))
    into_year = named("day", days - _first_of_month(year, 0))
    month = named("month", _whole(into_year * 5 + 2, 153))
    return {
        "year": case([(month >= 10, year + 1)], year),
        "month": case([(month >= 10, month - 9)], month + 3),
        "day": into_year - _whole(month * 153 + 2, 5) + 1,
    }
