"""The end of a table's times, with and without strays."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from polars_fe.columns.last_time import last_time

START, FOREVER = date(2024, 1, 1), date(9999, 12, 31)


def days(numbers):
    return [START + timedelta(int(number)) for number in numbers]


def last(times, dtype=None):
    return last_time(pl.DataFrame({"^t$": times}, {"^t$": dtype}).lazy(), "^t$").to_list()


WEEKDAYS = [day for day in days(np.random.default_rng(0).integers(0, 700, 5000)) if day.weekday() < 5]
STRAYS = {
    "9999": [FOREVER],
    "2099": [date(2099, 12, 31)],
    "most rows": [FOREVER] * 9000,
    "next year": [date(2026, 11, 3)],
    "typing errors": [date(year, 3, 1) for year in (2027, 2034, 2042, 2052, 2204, 2924)],
    "everything": [date(1900, 1, 1)] * 50 + [date(2026, 5, 1), None] + [date(2099, 1, 1), FOREVER] * 900,
}


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms", "UTC"), pl.Int32, pl.Float64])
@pytest.mark.parametrize("strays", STRAYS.values(), ids=STRAYS)
def test_strays_are_left_out(strays, dtype):
    assert last(pl.Series(strays + WEEKDAYS).cast(dtype)) == pl.Series([max(WEEKDAYS)]).cast(dtype).to_list()


def test_a_short_table_has_strays_only_if_they_are_plain():
    assert last([START, FOREVER]) == [START]
    assert last([1, 2, 3, 2**63 - 1]) == [3]
    assert last([date(1900, 1, 1), START]) == [START]
    assert last([5, 12, 99]) == [99]
    assert last([None], pl.Date) == last([None]) == last([np.inf, np.nan]) == []


def test_honest_tables_end_at_their_last_time():
    rng = np.random.default_rng(0)
    seconds = np.delete(np.arange(400_000), slice(398_000, 399_000))
    tables = [
        WEEKDAYS,
        days([*range(400), *range(580, 590)]) * 30,  # Business went on after half a year.
        days([*range(0, 720, 30), 810]) * 30,  # Two monthly extracts are lost.
        days([*range(30), *range(1400, 1410)]) * 30,
        [datetime(2024, 1, 1) + timedelta(seconds=int(each)) for each in seconds[::7]],
        *(rng.uniform(0, 1000, rows).tolist() for rows in (2, 5, 20, 100, 3000) for _ in range(10)),
    ]
    for times in tables:
        assert last(times) == [max(times)]


@pytest.mark.parametrize("strays", STRAYS.values(), ids=STRAYS)
def test_a_stray_closes_no_loan(strays):
    loans = pl.DataFrame({"k": 1, "t": days(range(0, 700, 7))})
    labels = [
        loans.fe.join_outcome(table=pl.DataFrame({"k": 2, "t": times}), by="k", time="t", horizon="90d")["outcome"]
        for times in (WEEKDAYS, WEEKDAYS + strays)
    ]
    expected = [False if day + timedelta(90) <= max(WEEKDAYS) else None for day in loans["t"]]
    assert labels[0].to_list() == labels[1].to_list() == expected


@pytest.mark.parametrize("strays", STRAYS.values(), ids=STRAYS)
def test_a_stray_does_not_turn_off_the_check_for_a_history(strays):
    train = pl.DataFrame({"t": WEEKDAYS + strays, "x": 1})
    pipe = fe.Pipeline().window_stats("x", time="t", windows="30d", stats="count").fit(train)
    assert pipe.transform(train).height == train.height
    with pytest.raises(fe.FeatureError, match=f"ends at {max(WEEKDAYS)}.*history="):
        pipe.transform(pl.DataFrame({"t": days([705]), "x": 1}))
