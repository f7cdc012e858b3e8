"""Times of day."""

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import TEXT, kind_of
from polars_fe.columns.plan import Plan
from polars_fe.steps.parse.base import Parser, Reading, tidy
from polars_fe.steps.parse.spellings import time_of_day

_ISO = "^(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9])?$"


class ParseTimes(Parser[None], accepts=TEXT | {"time"}):
    """Read times of day as Time: `13:45`, `13:45:30.5`, `1:45 pm`, `1pm`, `noon`, `下午1点45分`, mixed in one column.

    `derive_date_parts` then gives the hour and the minute.

    >>> times = pl.DataFrame({"at": ["13:45", "1:45 PM", "12am"]}).fe.parse_times("at")
    >>> times["at"].dt.to_string("%R").to_list()
    ['13:45', '13:45', '00:00']
    """

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Time()

    def unreadable(self, column: str, state: None) -> str:
        return (
            "cannot read {} as times of day from 0:00 to 23:59, such as '13:45' or '1:45 pm'; "
            "null codes such as 'N/A' with set_missing, or use parse_dates with `with_time=True` if they have a date"
        )

    def read(self, x: Column, plan: Plan, state: None) -> Reading:
        if kind_of(x.dtype) != "text":
            return Reading(x.expr.cast(pl.Time))
        raw = plan.keep(x.expr.cast(pl.String))
        # The common spelling needs no slow pattern.
        iso = pl.when(raw.str.contains(_ISO)).then(raw + ":00").str.head(8)
        quick = plan.keep(iso.str.to_time("%T", strict=False))
        text = plan.keep(tidy(pl.when(quick.is_null()).then(raw)).str.to_lowercase())
        return Reading(pl.coalesce(quick, (time_of_day(text, plan) * 1000).cast(pl.Time)), text != "")
