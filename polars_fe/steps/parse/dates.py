"""The verbs that read dates and times of day. The patterns of their text are in `spellings.py`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

import polars as pl

from polars_fe.columns.codes import without_repeats
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, NUMBERS, TEXT, kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError
from polars_fe.ops.core import Field, Op, as_op, named
from polars_fe.ops.dates import clock_of, days_of, local, moment, offset_of_local, shifted
from polars_fe.ops.text import Pattern, digits_of
from polars_fe.protocol.options import Within
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime.frames import collect, column_of
from polars_fe.steps.parse import formats
from polars_fe.steps.parse.base import Doubt, Reading, tidy
from polars_fe.steps.parse.shapes import Habits, Learned, ShapedParser, Value, refusing
from polars_fe.steps.parse.spellings import Spelling, is_iso, spell, spell_iso, time_of_day, with_first_day
from polars_fe.summaries.base import EachColumn, Found, Summary

_ORDER = "set `day_first` to True or False"
_ZONE = "set `time_zone` to the zone of the times that have no offset"
_CENTURY = "cannot tell the century of {}; if the year comes last, set `first_year` to the earliest it may be"

_ISO_TIME = "^(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9])?$"


class DateHabits(Habits):
    """None where the column's values did not show."""

    day_first: bool | None = None
    local: bool | None = None
    """Whether its times have no offset from UTC."""


class _Evidence(NamedTuple):
    """The rows that show each habit."""

    day_first: pl.Expr
    month_first: pl.Expr
    either: pl.Expr
    local: pl.Expr
    shifted: pl.Expr

    @classmethod
    def of(cls, spelling: Spelling) -> "_Evidence":
        by_day, by_month = spelling.day_first.is_not_null(), spelling.month_first.is_not_null()
        dated, dated_in_full = by_day | by_month, ~spelling.short_year.fill_null(False)
        return cls(
            day_first=by_day & ~by_month & dated_in_full,
            month_first=by_month & ~by_day & dated_in_full,
            either=(spelling.day_first != spelling.month_first) & dated_in_full,
            local=dated & spelling.offset.is_null(),
            shifted=dated & (spelling.offset.to_physical() != 0),
        )


class _ByFormat(ShapedParser[Learned]):
    def pattern(self, shape: str) -> Pattern:
        return formats.pattern_of(shape)

    def examples(self, shape: str) -> Sequence[str]:
        return formats.examples_of(shape)


class ParseDates(_ByFormat[DateHabits], accepts=NUMBERS | TEXT | DATES):
    """Read dates: `2019-07-20`, `20190720`, `20/07/2019`, `20 Jul 2019`, `2019年7月20日`, mixed in one column.

    The result is the Date as written. A value that could be read in two ways is an error, even with `strict=False`.

    It cannot read a year alone, week dates, spreadsheet serial numbers, zone abbreviations other than UTC and GMT, or a
    local time that a change of the clocks skips or repeats. Exports are limited as in `parse_numbers`. ONNX also cannot
    read a month's name that touches a digit, as in `20JUL2019`.

    Options:

    - `day_first`: Whether the day comes before the month, where the year comes last. By default the column's own values
      decide at fit; if they cannot, you must give it.
    - `with_time`: If True, the result is a Datetime. Times with an offset then become UTC, unless there is a
      `time_zone`.
    - `time_zone`: The zone of the result, and of the times that have no offset. It needs `with_time=True`.
    - `first_year`: The earliest year that a two-digit year may mean. Such a year must come last, and needs this option.
    - `months`: Whether to also read a month, such as `2019-07`, `201907` or `Jul-2019`, as its first day.
    - `local`: If True, a time is the local one that is written, and its offset is ignored. Use it for the hour of the
      day, and not for the time between events. It needs `with_time=True`, and no `time_zone`.

    >>> days = pl.DataFrame({"d": ["20/07/2019", "01/02/2019", "2019年7月20日"]}).fe.parse_dates("d")
    >>> days["d"].cast(pl.String).to_list()
    ['2019-07-20', '2019-02-01', '2019-07-20']
    """

    day_first: bool | None = None
    with_time: bool = False
    time_zone: str | None = None
    first_year: Annotated[int, Within(1, 9900)] | None = None
    months: bool = False
    local: bool = False

    def check_options(self) -> None:
        if self.local and (self.time_zone is not None or not self.with_time):
            raise FeatureError("`local` keeps times as they are written; set `with_time=True`, and give no `time_zone`")
        if self.time_zone is None:
            return
        if not self.with_time:
            raise FeatureError("`time_zone` is the zone of times; set `with_time=True`, or leave it out")
        try:
            pl.Series([0], dtype=pl.Datetime).dt.replace_time_zone(self.time_zone)
        except pl.exceptions.ComputeError:
            raise FeatureError(f"`time_zone` must be a name such as 'Asia/Shanghai'; got {self.time_zone!r}") from None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            if schema[name] == pl.Float32:
                raise FeatureError("is Float32, which rounds a number like 20190721; load it as text", column=name)

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        own_zone = dtype.time_zone if isinstance(dtype, pl.Datetime) and not self.local else None
        return pl.Datetime("us", self.time_zone or own_zone) if self.with_time else pl.Date()

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        texts = [name for name in columns if kind_of(schema[name]) == "text"]
        learns = self.day_first is None or self._needs_zone

        def habits(rows: pl.DataFrame, name: str) -> DateHabits:
            found = self._habits(rows, name) if learns else DateHabits(day_first=self.day_first)
            return self.with_shapes(rows, name, found) if context.in_pipeline else found

        return EachColumn(texts, habits) if texts and (learns or context.in_pipeline) else None

    def finish(
        self, found: Found, schema: Schema, columns: Sequence[str], context: Context
    ) -> Mapping[str, DateHabits]:
        habits = {}
        for name in columns:  # One that is not text may come as text next time.
            local = {"datetime": True, "zoned datetime": False}.get(kind_of(schema[name]))
            habits[name] = found.get(name) or DateHabits(day_first=self.day_first, local=local)
        return habits

    def learned_table(self, fitted: Fitted[Mapping[str, DateHabits]]) -> pl.DataFrame:
        orders = [fitted.state[name].day_first for name in fitted.columns]
        return self.shape_table(fitted, day_first=pl.Series(orders, dtype=pl.Boolean))

    def unreadable(self, column: str, state: Mapping[str, DateHabits]) -> str:
        order = "" if state[column].day_first is None else f" with `day_first={state[column].day_first}`"
        zone = f" that occur once in `time_zone={self.time_zone!r}`" if self.time_zone else ""
        months = "" if self.months else "set `months=True` if they are months, "
        return f"cannot read {{}} as dates{zone}{order}; correct them, {months}or use parse_timestamps for epoch counts"

    def read(self, x: Column, plan: Plan, state: Mapping[str, DateHabits]) -> Reading:
        if kind_of(x.dtype) in DATES:
            return self._read_temporal(x)
        return self._read_spelled(self._spell(_as_text(x), plan), state[x.name], plan)

    def read_usual(self, x: Column, plan: Plan, state: Mapping[str, DateHabits]) -> pl.Expr | None:
        if kind_of(x.dtype) in DATES:
            return None
        spelling = spell_iso(plan.keep(_as_text(x)), plan)
        if not self.with_time:
            return spelling.day_first
        value, _, doubts = self._read_spelled(spelling, state[x.name], plan)
        return pl.when(pl.any_horizontal(False, *(doubt.rows for doubt in doubts))).then(None).otherwise(value)

    def _read_spelled(self, spelling: Spelling, habits: DateHabits, plan: Plan) -> Reading:
        shows, doubts = _Evidence.of(spelling), []
        if self.first_year is None:
            doubts.append(Doubt(spelling.short_year, _CENTURY))
        if habits.day_first is None:
            doubts.append(Doubt(shows.either, f"cannot tell the day from the month in {{}}; {_ORDER}"))
            day = pl.coalesce(spelling.day_first, spelling.month_first)
        else:
            day = spelling.day_first if habits.day_first else spelling.month_first
        if self._needs_zone and habits.local is not None:
            unlike = shows.shifted if habits.local else shows.local
            seen = "no" if habits.local else "an"
            doubts.append(Doubt(unlike, f"had times with {seen} offset from UTC at fit, unlike {{}}; {_ZONE}"))
        return Reading(self._moment(day, spelling, plan) if self.with_time else day, spelling.present, doubts)

    @property
    def _needs_zone(self) -> bool:
        return self.with_time and self.time_zone is None and not self.local

    def _spell(self, text: pl.Expr, plan: Plan) -> Spelling:
        return spell(with_first_day(text) if self.months else text, plan, self.first_year)

    def _habits(self, rows: pl.DataFrame, name: str) -> DateHabits:
        """Learn how a column is written from its own values. Refuse it if they contradict each other."""
        x, plan = Column.of(name, rows.schema), Plan({"text": pl.String()})
        # Days repeat, so each is read once; times hardly do.
        rows = without_repeats(rows[name]).to_frame()
        texts = column_of(rows, _as_text(x) if self.with_time else _as_text(x).unique()).to_frame("text")
        spell_all = spell_iso if column_of(texts, is_iso(pl.col("text")).all()).item() else self._spell
        shows = _Evidence.of(spell_all(pl.col("text"), plan))
        plan.write({kind: pl.when(shown).then("text") for kind, shown in shows._asdict().items()})
        examples = collect(plan.apply(texts, shows._fields).min())
        by_day, by_month, either, local, shifted = examples.row(0)
        day_first = self.day_first
        if day_first is None:
            if by_day and by_month:
                problem = f"has the day first in {by_day!r} but the month in {by_month!r}; correct them, or {_ORDER}"
                raise FeatureError(problem, column=x.name)
            if either and not (by_day or by_month):
                raise FeatureError(f"cannot tell the day from the month in {either!r}; {_ORDER}", column=x.name)
            day_first = _shown(by_day, by_month)
        if self._needs_zone and local and shifted:
            raise FeatureError(f"has an offset from UTC in {shifted!r} but none in {local!r}; {_ZONE}", column=x.name)
        return DateHabits(day_first=day_first, local=_shown(local, shifted))

    def _moment(self, day: pl.Expr, spelling: Spelling, plan: Plan) -> pl.Expr:
        written = plan.keep(day.cast(pl.Datetime("us")) + spelling.time)
        if self.local:
            return written
        if self.time_zone is None:
            return pl.coalesce(written - spelling.offset, written)
        shifted = (written - spelling.offset).dt.replace_time_zone("UTC").dt.convert_time_zone(self.time_zone)
        return pl.coalesce(shifted, self._in_zone(written))

    def _in_zone(self, local: pl.Expr) -> pl.Expr:
        return local.dt.replace_time_zone(self.time_zone, ambiguous="null", non_existent="null")

    def _read_temporal(self, x: Column) -> Reading:
        if kind_of(x.dtype) == "zoned datetime":
            moment = x.expr.dt.replace_time_zone(None) if self.local else x.expr
            return Reading(moment if self.with_time else moment.dt.date())
        if self.time_zone is None:
            return Reading(x.expr.cast(self.output_dtype(x.dtype)))
        return Reading(self._in_zone(x.expr.cast(pl.Datetime("us"))), ~x.missing)

    @property
    def usual_shapes(self) -> Sequence[str]:
        return ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S"]

    def shapes_of(self, text: str, habits: DateHabits) -> Sequence[str]:
        return formats.formats_of(text, day_first=habits.day_first)

    def read_shape(self, text: Op, shape: str, habits: DateHabits, examples: pl.Series) -> Value:
        fields = formats.fields_of(text, shape)
        days, clock = formats.days_in(fields, shape, self.first_year), named("clock", formats.clock_in(fields, shape))
        offset = formats.offset_in(fields, shape)
        if "%H" in fields:
            days = days.only_if(~(clock if offset is None else clock + offset).missing)
        value = self._placed(named("days", days), clock, offset, examples.dtype)
        return Value(value, offset.eq(0)) if offset is not None and self._needs_zone and habits.local else Value(value)

    def convert(self, x: Field, state: Mapping[str, DateHabits]) -> Op:
        dtype = self.output_dtype(x.dtype)
        if x.dtype.is_numeric():
            is_whole = x.number.floor().eq(x.number) & (abs(x.number) < 1e15)
            text, is_gap = named(x.name, digits_of(x.only_if(is_whole))), is_whole & (not self.strict)
            return self.read_text(x, text, is_gap, state, list(formats.PACKED.values()))
        if zone := getattr(x.dtype, "time_zone", None):
            shown = x if self.with_time and not self.local else local(x, zone)
            return moment(days_of(shown), clock_of(shown), dtype)
        value = self._placed(days_of(x), clock_of(x), None, dtype)
        return refusing(value, x, value.missing) if self.strict and self.time_zone else value

    def _placed(self, days: Op, clock: Op, offset: Op | None, dtype: pl.DataType) -> Op:
        """The result for a moment that is written so."""
        if offset is None and self.time_zone:
            offset = offset_of_local(days, clock, self.time_zone)
        if offset is None or self.local or not self.with_time:
            return moment(days, clock, dtype)
        return shifted(days, clock, -offset, dtype)


def _as_text(x: Column) -> pl.Expr:
    return (x.number if x.dtype.is_float() else x.expr).cast(pl.String)


def _shown(example: str | None, contrary: str | None) -> bool | None:
    return True if example else False if contrary else None


class ParseTimes(_ByFormat[Habits], accepts=TEXT | {"time"}):
    """Read times of day as Time: `13:45`, `13:45:30.5`, `1:45 pm`, `1pm`, `noon`, `下午1点45分`, mixed in one column.

    `derive_date_parts` then gives the hour and the minute. It cannot read `24:00`, a time with an offset, or `1345` and
    `13.45`, which could be plain numbers.

    >>> times = pl.DataFrame({"at": ["13:45", "1:45 PM", "12am"]}).fe.parse_times("at")
    >>> times["at"].dt.to_string("%R").to_list()
    ['13:45', '13:45', '00:00']
    """

    words = ("noon", "midnight")

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Time()

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        texts = [name for name in columns if kind_of(schema[name]) == "text" and context.in_pipeline]
        return EachColumn(texts, partial(self.with_shapes, habits=Habits())) if texts else None

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Mapping[str, Habits]:
        return {name: found.get(name) or Habits() for name in columns}

    def learned_table(self, fitted: Fitted[Mapping[str, Habits]]) -> pl.DataFrame:
        return self.shape_table(fitted)

    def unreadable(self, column: str, state: Mapping[str, Habits]) -> str:
        return (
            "cannot read {} as times of day from 0:00 to 23:59, such as '13:45' or '1:45 pm'; "
            "null codes such as 'N/A' with set_missing, or use parse_dates with `with_time=True` if they have a date"
        )

    def read(self, x: Column, plan: Plan, state: Mapping[str, Habits]) -> Reading:
        if kind_of(x.dtype) != "text":
            return Reading(x.expr.cast(pl.Time))
        text = plan.keep(tidy(x.expr.cast(pl.String)).str.to_lowercase())
        return Reading((time_of_day(text, plan) * 1000).cast(pl.Time), text != "")

    def read_usual(self, x: Column, plan: Plan, state: Mapping[str, Habits]) -> pl.Expr | None:
        if kind_of(x.dtype) != "text":
            return None
        raw = plan.keep(x.expr.cast(pl.String))
        with_seconds = pl.when(raw.str.len_bytes() == 5).then(raw + ":00").otherwise(raw)
        return pl.when(raw.str.contains(_ISO_TIME)).then(with_seconds).str.to_time("%T", strict=False)

    @property
    def usual_shapes(self) -> Sequence[str]:
        return ["%H:%M", "%H:%M:%S"]

    def shapes_of(self, text: str, habits: Habits) -> Sequence[str]:
        return formats.formats_of(text, with_day=False)

    def read_shape(self, text: Op, shape: str, habits: Habits, examples: pl.Series) -> Value:
        return Value(moment(as_op(0.0), formats.clock_in(formats.fields_of(text, shape), shape), pl.Time()))

    def convert(self, x: Field, state: Mapping[str, Habits]) -> Op:
        return x
