"""Calendars, clocks and time zones in every runtime, on the days where engines differ."""

from datetime import date, datetime, time, timedelta
from functools import cache
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from polars_fe.ops.dates import Part
from tests.export.runtimes import Onnx, assert_agrees, assert_pmml_agrees

PARTS = list(get_args(Part))
UNITS = ["seconds", "hours", "days", "weeks", "months", "years"]


@cache
def moments():
    """Ends of months, leap days, the turn of ISO years, changes of the clocks, and times before 1970."""
    rng = np.random.default_rng(0)
    days = [
        date(year, 1, 1) + timedelta(day)
        for year in (1900, 1970, 2000, 2021, 2024)
        for day in (-3, -1, 0, 2, 3, 58, 59, 60)
    ]
    days += [date(2021, 3, 14), date(2021, 11, 7), date(2021, 3, 31), date(2100, 2, 28), date(1918, 3, 31)] * 3
    clocks = [time(0), time(23, 59, 59, 999_999), time(5, 59, 59), time(6), time(7), time(12, 30, 15, 250_000)]
    at = [datetime.combine(day, clocks[place % 6]) for place, day in enumerate(days)]
    frame = pl.DataFrame({"at": [*at, None], "until": [None, *rng.permutation(at).tolist()]})
    zoned = pl.all().dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York").name.suffix("_zoned")
    return frame.with_columns(pl.all().dt.date().name.suffix("_date"), pl.all().dt.time().name.suffix("_time"), zoned)


def test_the_parts_of_dates_and_times(runtime):
    pipe = (
        fe.Pipeline().derive_date_parts(["at", "at_zoned"], parts=PARTS).derive_date_parts("at_date", parts=PARTS[:7])
    )
    pipe = pipe.derive_date_parts("at_time", parts=PARTS[7:]).derive_date_parts("until", time_zone="Asia/Kathmandu")
    assert_agrees(runtime, pipe.fit(moments()), moments(), exact=True)


@pytest.mark.parametrize(
    ("starts", "until"),
    [(["at", "at_date"], "until"), (["at", "at_date", "at_zoned"], "until_date"), (["at_zoned"], "until_zoned")],
)
def test_elapsed_time(runtime, starts, until):
    pipe = fe.Pipeline().derive_elapsed("at_time", until="until_time", unit="minutes")
    for unit in UNITS:
        pipe = pipe.derive_elapsed(starts, until=until, unit=unit)
    assert_agrees(runtime, pipe.fit(moments()), moments(), exact=True)


@pytest.mark.parametrize(
    "options", [{}, {"with_time": True, "local": True}, {"with_time": True, "time_zone": "America/New_York"}]
)
def test_parsers_convert_what_is_a_date_already(runtime, options):
    columns = ["at", "at_date", "at_zoned"]
    pipe = fe.Pipeline().parse_timestamps(columns, suffix="_utc").parse_dates(columns, strict=False, **options)
    assert_agrees(runtime, pipe.fit(moments()), moments(), exact=True)


def test_arithmetic_gives_pythons_calendar_on_every_day_of_four_centuries():
    days = pl.date_range(date(1799, 1, 1), date(2201, 1, 1), eager=True).to_frame("d")
    found = Onnx().columns(fe.Pipeline().derive_date_parts("d", parts=PARTS[:7]).fit(days), days, "")
    expected = [(d.year, d.month, d.day, *d.isocalendar()[1:], d.timetuple().tm_yday) for d in days["d"]]
    names = ["year", "month", "day", "week", "weekday", "ordinal_day"]
    assert list(zip(*(found[f"d_{name}"] for name in names), strict=True)) == expected


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe", "Asia/Shanghai"])
def test_a_zone_has_the_hours_that_python_gives_it(zone):
    instants = pl.datetime_range(datetime(1986, 1, 1), datetime(1989, 1, 1), "30m", time_zone="UTC", eager=True)
    pipe = fe.Pipeline().derive_date_parts("at", parts="hour", time_zone=zone).fit(instants.to_frame("at"))
    found = Onnx().columns(pipe, instants.to_frame("at"), "")["at_hour"]
    assert found == [each.astimezone(ZoneInfo(zone)).hour for each in instants]


def test_a_card_on_ages_and_weekdays_in_pmml():
    rows = moments().with_columns(bad=pl.int_range(pl.len()) % 3 == 0)
    pipe = fe.Pipeline(target="bad").derive_date_parts("at_zoned", parts=["week", "weekday", "hour"])
    pipe = pipe.derive_elapsed("at", until="until_date", unit="months").derive_cyclical("at_zoned_hour", period=24)
    pipe = pipe.bin_quantile(pl.selectors.numeric(), bins=9, output="woe").scorecard(folds=None)
    assert_pmml_agrees(pipe.fit(rows), rows)
