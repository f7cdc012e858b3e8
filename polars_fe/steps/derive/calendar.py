"""The parts of dates and times, and positions on a cycle."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import polars as pl

from polars_fe.columns.division import divisor
from polars_fe.columns.dtypes import DATES, float_dtype
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError
from polars_fe.protocol.options import Positive, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Construction

Part = Literal["year", "quarter", "month", "week", "day", "ordinal_day", "weekday", "hour", "minute", "second"]

_CLOCK = ("hour", "minute", "second")
_USUAL: tuple[Part, ...] = ("year", "month", "weekday", "hour")


class DeriveDateParts(Construction, accepts=DATES | {"time"}):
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
                if not _has(schema[name], part):
                    other = ", or give parse_dates `with_time=True`" if schema[name] == pl.Date else ""
                    problem = f"is {schema[name]}, which has no {part}; leave that out of `parts`{other}"
                    raise FeatureError(problem, column=name)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [
            Output(f"{name}_{part}", pl.Int32(), source=name) for name in columns for part in self._parts(schema[name])
        ]

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        for name in fitted.columns:
            x, at_fit = plan.column(name), fitted.schema[name]
            zone = self.time_zone or getattr(at_fit, "time_zone", None)
            moment = x.expr.dt.convert_time_zone(zone) if zone and x.dtype == pl.Datetime else x.expr
            for part in self._parts(at_fit):
                known = x.dtype != pl.Null and _has(x.dtype, part)
                yield getattr(moment.dt, part)() if known else pl.lit(None)

    def _parts(self, dtype: pl.DataType) -> Sequence[Part]:
        return self.parts or [part for part in _USUAL if _has(dtype, part)]


def _has(dtype: pl.DataType, part: Part) -> bool:
    return dtype != (pl.Date if part in _CLOCK else pl.Time)


class DeriveCyclical(Construction):
    """Add `{column}_sin` and `{column}_cos` of 2π × value / `period`, so that hour 23 lies next to hour 0.

    An infinity gives null.

    Options:

    - `period`: The length of the cycle: 24 for hours, 7 for weekdays, 12 for months.

    >>> pl.DataFrame({"hour": [0, 6, 24]}).fe.derive_cyclical("hour", period=24)["hour_sin"].to_list()
    [0.0, 1.0, 0.0]
    """

    period: Positive

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [
            Output(f"{name}_{wave}", float_dtype(schema[name]), source=name)
            for name in columns
            for wave in ("sin", "cos")
        ]

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        for name in fitted.columns:
            # Whole cycles go first, so that values a period apart give the very same result.
            x = plan.column(name).number
            angle = x % divisor(x, self.period) * (math.tau / self.period)
            yield from (angle.sin(), angle.cos())
