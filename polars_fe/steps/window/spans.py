"""Lengths of time: a timedelta or text such as "7d" or "1y6mo" for dates and times; numbers for a numeric time."""

import math
import re
from collections.abc import Sequence
from datetime import timedelta
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.timeline import Timeline, Times
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.options import NonNegative

Length = str | timedelta | NonNegative

_MONTHS = {"y": 12, "q": 3, "mo": 1}
_DAYS = {"w": 7, "d": 1}
_NANOSECONDS = {"h": 3600 * 10**9, "ms": 10**6, "m": 60 * 10**9, "s": 10**9, "us": 1000, "ns": 1}
_DAY = 24 * _NANOSECONDS["h"]
_UNITS = [*_MONTHS, *_DAYS, *_NANOSECONDS]
_PART = re.compile(rf"([0-9]{{1,20}})({'|'.join(_UNITS)})")
_MOST_YEARS = 100
_LONGEST = 1e300


class Span(NamedTuple):
    """A length of time, and the option that gave it."""

    option: str
    given: str | float
    months: int = 0
    days: int = 0
    nanoseconds: int = 0

    @classmethod
    @lru_cache(typed=True)  # A join asks for its spans again for each record.
    def of(cls, option: str, given: Length, *, may_be_zero: bool = False) -> "Span":
        if isinstance(given, timedelta):
            given = _as_text(given)
        span, parts = cls(option, given), _PART.findall(given) if isinstance(given, str) else []
        if isinstance(given, str) and (not parts or _PART.sub("", given)):
            raise span._error(f"must be a number, or whole numbers with units ({', '.join(_UNITS)}) such as '7d'")
        months, days, nanoseconds = (
            sum(int(count) * sizes.get(unit, 0) for count, unit in parts) for sizes in (_MONTHS, _DAYS, _NANOSECONDS)
        )
        span = cls(option, given, months, days, nanoseconds)
        if months / 12 + (days + nanoseconds / _DAY) / 366 > _MOST_YEARS:
            raise span._error(f"must be at most {_MOST_YEARS} years")
        if span.is_zero and not may_be_zero:
            raise span._error("must be longer than zero")
        return span

    @property
    def is_zero(self) -> bool:
        return not (self.months or self.days or self.nanoseconds) if isinstance(self.given, str) else not self.given

    @property
    def parts(self) -> tuple[int, int]:
        """A length with units as its months, and the rest in nanoseconds."""
        return self.months, self.days * _DAY + self.nanoseconds

    def check(self, dtype: pl.DataType) -> None:
        """Refuse a length that a time column of this dtype cannot measure."""
        if self.is_zero or dtype == pl.Null:
            return
        if dtype.is_numeric():
            if isinstance(self.given, str):
                raise self._error(f"must be a number, since time is counted in {dtype}")
        elif not isinstance(self.given, str):
            raise self._error(f"needs a unit, as in '{self.given}d', since `time` is {dtype}")
        elif self.months and dtype not in (pl.Date, pl.Datetime):
            raise self._error(f"cannot be in months or years, since `time` is {dtype}")
        elif self.nanoseconds % _tick(dtype):
            raise self._error(f"is finer than `time`, which is {dtype} ('m' is minutes and 'mo' months)")

    def check_fixed(self) -> None:
        if self.months:
            raise self._error("needs a fixed length, which months and years lack; give days, as in '90d'")

    def ticks(self, timeline: Timeline) -> Fraction:
        """The length without its months, in the unit of the timeline's times."""
        if isinstance(self.given, str):
            return Fraction((self.days * _DAY + self.nanoseconds) // _tick(timeline.dtype))
        return Fraction(str(min(self.given, _LONGEST))) * timeline.scale

    def before(self, timeline: Timeline, *, gap: "Span | None" = None, round_up: bool = False) -> Times:
        """Each time, minus the `gap` and this length. Months, and the days of a time zone, go by the calendar.

        Between whole times, a fraction of a tick is dropped unless `round_up`.
        """
        return self._moved(timeline, -1, gap, round_up)

    def after(self, timeline: Timeline, *, gap: "Span | None" = None, round_up: bool = False) -> Times:
        """Each time, plus the `gap` and this length. See `before`."""
        return self._moved(timeline, 1, gap, round_up)

    def _moved(self, timeline: Timeline, sign: int, gap: "Span | None", round_up: bool) -> Times:
        if self.is_zero and gap is None:
            return timeline.times
        times, dtype, ticks = timeline.times, timeline.dtype, self.ticks(timeline)
        if gap is not None and dtype.is_temporal():
            times = gap._moved(timeline, sign, None, False)
        elif gap is not None:
            ticks += gap.ticks(timeline)
        zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, "UTC")
        if dtype.is_temporal() and (self.months or (zoned and self.days)):
            times, ticks = self._by_calendar(times, dtype, sign), Fraction(self.nanoseconds // _tick(dtype))
        if times.dtype.kind == "f":
            return np.add(times, sign * float(ticks))
        whole = min(math.ceil(ticks) if round_up else math.floor(ticks), 2**64 - 1)
        # Without wrapping: the length is an unsigned integer, which holds any.
        if sign > 0:
            return (np.minimum(times, 2**63 - 1 - whole).view(np.uint64) + np.uint64(whole)).view(np.int64)
        return (np.maximum(times, whole - 2**63).view(np.uint64) - np.uint64(whole)).view(np.int64)

    def month_end_before(self, timeline: Timeline) -> Times:
        """`before`, except that the last day of a month goes to the last day of the earlier month."""
        times, earlier = timeline.times, self.before(timeline)
        now, then = (_as_ticks(pl.Series(each).cast(timeline.dtype).dt.month_end()) for each in (times, earlier))
        return np.where(now == times, then, earlier)

    def _by_calendar(self, times: Times, dtype: pl.DataType, sign: int) -> Integers:
        """The times, moved by the months and days of this length."""
        try:
            moved = pl.Series(times).cast(dtype).dt.offset_by(f"{'-' * (sign < 0)}{self.months}mo{self.days}d")
        except pl.exceptions.ComputeError as error:
            cause = str(error).partition(". ")[0]
            raise self._error(f"leads to no time ({cause}), so convert `time` to UTC") from None
        if moved.has_nulls():
            raise self._error("goes by the calendar, but `time` has values beyond it, so make those missing")
        ticks = _as_ticks(moved)
        # Nanoseconds wrap round before 1677 and after 2262.
        return np.where(ticks < times, 2**63 - 1, ticks) if sign > 0 else np.where(ticks > times, -(2**63), ticks)

    def _error(self, problem: str) -> FeatureError:
        return FeatureError(f"`{self.option}` {problem}; got {self.given!r}")


def listed_lengths(given: Length | Sequence[Length]) -> Sequence[Length]:
    """The value of an option that takes one length or several, as a list."""
    return [given] if isinstance(given, str | timedelta | int | float) else given


def ticks_per_day(timeline: Timeline) -> int:
    """How many units of the timeline's times make a day. For a numeric time, a day is 1."""
    return _DAY // _tick(timeline.dtype) if timeline.dtype.is_temporal() else timeline.scale


def _as_text(length: timedelta) -> str:
    """The length as text, such as "1d12h"."""
    minutes, seconds = divmod(length.seconds, 60)
    counts = {"d": length.days, "h": minutes // 60, "m": minutes % 60, "s": seconds, "us": length.microseconds}
    return "".join(f"{count}{unit}" for unit, count in counts.items() if count) or "0d"


def _tick(dtype: pl.DataType) -> int:
    """The nanoseconds in one unit of a time column."""
    return _DAY if dtype == pl.Date else _NANOSECONDS[getattr(dtype, "time_unit", "ns")]


def _as_ticks(times: pl.Series) -> Integers:
    return times.to_physical().cast(pl.Int64).to_numpy()
