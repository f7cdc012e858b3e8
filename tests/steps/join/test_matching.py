"""Keys and times that two tables write differently."""

from datetime import date, datetime

import polars as pl
import pytest

import polars_fe as fe


def sums(own, others, **options):
    table = pl.DataFrame({"k": others}).with_columns(x=2 ** pl.int_range(pl.len()))
    return pl.DataFrame({"k": own}).fe.join_stats("x", table=table, by="k", stats="sum", **options)[:, -1].to_list()


def seen(now, times, known=None, **options):
    """The places of the rows that count."""
    table = pl.DataFrame({"t": times, **({} if known is None else {"known": known})})
    table = table.with_columns(k=1, x=2 ** pl.int_range(pl.len()))
    options |= {"by": "k", "time": "t", "stats": "sum", "known_at": None if known is None else "known"}
    total = int(pl.DataFrame({"k": 1, "t": now}).fe.join_stats("x", table=table, **options)[0, -1])
    return [place for place in range(table.height) if total >> place & 1]


def zoned(times, zone, unit="us"):
    return pl.Series(times, dtype=pl.Datetime(unit)).dt.replace_time_zone(zone)


@pytest.mark.parametrize(
    ("own", "others", "expected"),
    [
        ([" AB", "ab", "ａｂ", "cd", None], ["ab", "ab", None], [3, 3, 3, 0, 0]),
        (["ab", "AB", "Ab"], ["ab", "AB"], [1, 2, 0]),
        ([0.0, float("inf"), None], [-0.0, 0.0, float("inf"), float("nan"), None], [3, 4, 0]),
        ([False, None], [False, True, None], [1, 0]),
        (pl.Series([2**64, 0], dtype=pl.Int128), pl.Series([0, 2**64, 2**65], dtype=pl.Int128), [2, 1]),
        ([1.0, 1.5, float("nan")], [1, 2], [1, 0, 0]),
        ([2**60, 2**60 + 1], pl.Series([2**60 + 1], dtype=pl.UInt64), [0, 1]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])), [2, 1]),
        ([date(2024, 1, 1)], [datetime(2024, 1, 1), datetime(2024, 1, 1, 9)], [1]),
        (["ab"], ["AB", "AB", "ab "], [7]),
        (["089-01413"], ["014-00013", "089-00002"], [0]),
        (["B7", "C9"], ["A7"], [0, 0]),
        ([None], ["a"], [0]),
        (["a"], [None], [0]),
    ],
)
def test_keys_match_as_levels_do(own, others, expected):
    assert sums(own, others) == expected


@pytest.mark.parametrize(
    ("own", "others"),
    [
        ([7], ["7"]),
        (["007"], ["7"]),
        (["7.0"], ["7"]),
        (["C-7"], ["7"]),
        (["7"], ["CUST0007"]),
        (["ab-12"], ["AB12"]),
        (["123-45"], ["12345"]),
        ([f"CUST{each}" for each in range(9)], [f"C{each}" for each in range(9)]),
        (list("abcde"), list("12345")),
    ],
)
def test_keys_that_are_written_differently_are_an_error(own, others):
    with pytest.raises(fe.FeatureError, match=r"join_stats: column 'k'.*no key"):
        sums(own, others)


def test_several_keys_with_other_names():
    table = pl.DataFrame({"a": [1, 1, 2], "*": ["x", "y", "x"], "^v$": [10, 20, 30]})
    rows = pl.DataFrame({"row": [2, 1, 2], "time": ["x", "y", "y"]})
    found = rows.fe.join_latest("^v$", table=table, by=["row", "time"], table_by=["a", "*"])
    assert found["^v$"].to_list() == [30, 20, None]


def test_a_date_and_a_time_of_day_never_let_a_later_row_in():
    around_midnight = [datetime(2024, 3, 1, 23, 59), datetime(2024, 3, 2), datetime(2024, 3, 2, 9)]
    days, noon = [date(2024, 3, 1), date(2024, 3, 2)], [datetime(2024, 3, 2, 12)]
    assert seen(days[1:], around_midnight) == seen(days[1:], zoned(around_midnight, "Asia/Tokyo")) == [0]
    assert seen(noon, days) == seen(zoned(noon, "America/Los_Angeles"), days) == [0]
    assert seen(noon, around_midnight[:2], known=days) == [0]
    assert seen(noon, days[:1] * 2, known=[datetime(2024, 3, 2, 11), datetime(2024, 3, 2, 13)]) == [0]


def test_time_zones_and_units_compare_as_instants():
    noon_in_tokyo = zoned([datetime(2024, 3, 2, 12)], "Asia/Tokyo", "ms")
    in_london = zoned([datetime(2024, 3, 2, 2, 59, 59, 999_999), datetime(2024, 3, 2, 3)], "Europe/London", "ns")
    assert seen(noon_in_tokyo, in_london) == [0]
    with pytest.raises(fe.FeatureError, match="time zone"):
        seen([datetime(2024, 3, 2)], in_london)


def test_numbers_as_times():
    assert seen([0.4], [0.2, 0.3, 0.4], windows=0.1) == [1]
    assert seen([3], [2.5, 3.0, float("nan")]) == [0]
    assert seen([0.3], pl.Series([0.2, 0.3], dtype=pl.Float32)) == [0]


def test_an_outcome_between_a_date_and_times_of_day_goes_by_whole_days():
    table = pl.DataFrame({"k": [1, 2, 3], "t": [datetime(2024, 3, day, 9) for day in (1, 8, 9)]})
    rows = pl.DataFrame({"k": [1, 2, 3], "t": date(2024, 3, 1)})
    assert rows.fe.join_outcome(table=table, by="k", time="t", horizon="1w")[:, -1].to_list() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"windows": "7d"}, "need `time`"),
        ({"known_at": "t"}, "needs `time`"),
        ({"time": "t", "windows": 7}, "needs a unit"),
        ({"time": "t", "table_time": "when"}, "not in the other table"),
        ({"table_by": ["k", "x"]}, "a column for each"),
        ({"where": {"big": "x + 1"}}, "true or false"),
        ({"where": {"big": "y > 1"}}, "'y'.*not in the other table"),
        ({"where": {"big": "x > avg(x)"}}, "one row"),
        ({"stats": "average"}, "'mean'"),
        ({"table": "pay"}, "needs the rows of 'pay'"),
    ],
)
def test_a_mistake_is_named_at_the_call(options, message):
    rows = pl.LazyFrame({"k": [1], "t": [date(2024, 1, 1)], "x": [1]})
    with pytest.raises(fe.FeatureError, match=f"join_stats.*{message}"):
        rows.fe.join_stats("x", **{"table": rows, "by": "k", **options})


def test_a_last_day_is_complete_only_if_it_is_given_as_a_date():
    def outcome(now, times, **options):
        table = pl.DataFrame({"k": 1, "t": times, "known": times})
        rows = pl.DataFrame({"k": 1, "t": now})
        return rows.fe.join_outcome(table=table, by="k", time="t", horizon="30d", **options)[0, -1]

    day, moment, last_morning = [date(2024, 1, 1)], [datetime(2024, 1, 1, 12)], [datetime(2024, 1, 31, 9)]
    assert outcome(day, last_morning) is None
    assert outcome(day, [datetime(2024, 1, 31)]) is True
    for as_of in (date(2024, 1, 31), "2024-01-31"):
        assert (
            outcome(day, last_morning, as_of=as_of)
            is outcome(moment, last_morning, as_of=as_of, known_at="known")
            is True
        )
    in_chile = [zoned(each, "America/Santiago") for each in (moment, last_morning)]
    assert outcome(*in_chile, as_of=date(2024, 9, 8)) is True  # That day has no midnight.
