"""The time between two columns."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.division import divide
from polars_fe.columns.dtypes import DATES, kind_of
from polars_fe.columns.names import Schema, check_kinds
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Construction

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_MONTHS = {"months": 1, "years": 12}
_WITHIN_A_DAY = ("seconds", "minutes", "hours")


class DeriveElapsed(Construction, accepts=DATES | {"time"}):
    """Add `{column}_{unit}_to_{until}`: the time from each column to the column `until`, negative if that is earlier.

    Months and years are counted whole, on the calendar, as for an age: someone born on 29 February is a year older on 1
    March in other years. When a Datetime is compared with a Date, only its day counts.

    Two Time columns take "hours" or a finer unit, and count as times of one day: from 22:00 to 06:00 is -16 hours. If
    such an end means the next day, add 24 hours to the negative results.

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

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        for name in self._starts(fitted.columns):
            start, end = plan.column(name), plan.column(self.until)
            if pl.Null in (start.dtype, end.dtype):
                yield pl.lit(None)
            elif start.dtype == pl.Time:
                yield divide(end.number - start.number, pl.lit(_SECONDS[self.unit] * 1e9))
            elif self.unit in _MONTHS:
                months = plan.keep(_whole_months(*map(plan.keep, _on_one_clock(start, end))))
                yield months.sign() * (months.abs() // _MONTHS[self.unit])
            else:
                first, last = (each.dt.epoch("us") for each in _on_one_clock(start, end))
                yield divide((last - first).cast(pl.Float64), pl.lit(_SECONDS[self.unit] * 1e6))

    def _starts(self, columns: Sequence[str]) -> list[str]:
        """A selector of dates also matches `until`."""
        return [name for name in columns if name != self.until]


def _on_one_clock(start: Column, end: Column) -> tuple[pl.Expr, pl.Expr]:
    """As Datetimes of the same unit and zone."""
    if pl.Date in (start.dtype, end.dtype):
        return start.expr.dt.date().cast(pl.Datetime("us")), end.expr.dt.date().cast(pl.Datetime("us"))
    zone = getattr(end.dtype, "time_zone", None)
    first = start.expr.dt.convert_time_zone(zone) if zone else start.expr
    return first.dt.cast_time_unit("us"), end.expr.dt.cast_time_unit("us")


def _whole_months(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """Rounded towards zero."""

    def into_month(moment: pl.Expr) -> pl.Expr:
        return moment.dt.day().cast(pl.Int64) * (_SECONDS["days"] * 10**9) + moment.dt.time().to_physical()

    months = 12 * (end.dt.year() - start.dt.year()) + end.dt.month() - start.dt.month()
    is_short = months.sign() * (into_month(end) - into_month(start)).sign() < 0
    return months - months.sign() * is_short.cast(pl.Int32)
