from datetime import datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

FRAME = pl.DataFrame({"t": [datetime(2024, 1, 1) + timedelta(hours=12 * i) for i in range(30)], "x": range(1, 31)})


@pytest.mark.parametrize(
    ("verb", "option"),
    [
        ("window_stats", "windows"),
        ("window_decay", "half_life"),
        ("window_pct_change", "period"),
        ("window_lag", "gap"),
    ],
)
@pytest.mark.parametrize(
    ("length", "text"),
    [(timedelta(weeks=1), "7d"), (timedelta(hours=36), "1d12h"), (timedelta(seconds=3661.5), "1h1m1s500000us")],
)
def test_a_timedelta_stands_for_its_text(verb, option, length, text, tmp_path):
    getattr(fe.Pipeline(), verb)("x", time="t", **{option: length}).fit(FRAME).save(tmp_path / "pipe.json")
    expected = getattr(FRAME.fe, verb)("x", time="t", **{option: text})
    assert_frame_equal(fe.Pipeline.load(tmp_path / "pipe.json").transform(FRAME), expected)


@pytest.mark.parametrize("windows", [[timedelta(hours=-1)], [timedelta(0)], [timedelta(7), "7d"]])
def test_a_timedelta_is_checked_as_its_text_is(windows):
    with pytest.raises(fe.FeatureError, match="window_stats: `windows`"):
        FRAME.fe.window_stats("x", time="t", windows=windows)


@pytest.mark.parametrize("gap", ["1mo", "1mo12h"])
def test_a_gap_may_reach_back_beyond_the_first_nanosecond(gap):
    times = pl.Series([datetime(1677, 9, 22), datetime(1677, 9, 23), datetime(2020, 1, 1)], dtype=pl.Datetime("ns"))
    result = pl.DataFrame({"t": times, "x": [1, 2, 4]}).fe.window_lag("x", time="t", gap=gap)
    assert result["x_lag_1"].to_list() == [None, None, 2]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (pl.Series([datetime(2011, 12, 31, 12)]).dt.replace_time_zone("Pacific/Apia"), "2011-12-30.*UTC"),
        (pl.Series([2**31 - 1]).cast(pl.Date), "values beyond it"),
    ],
)
def test_a_time_that_the_calendar_lacks_is_refused(times, cause):
    with pytest.raises(fe.FeatureError, match=f"window_stats: `windows`.*{cause}"):
        pl.DataFrame({"t": times, "x": 1}).fe.window_stats(
            "x", time="t", windows="1d" if times.dtype != pl.Date else "1mo"
        )


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (pl.Series([Decimal(i) / 10 for i in range(-9, 30)]), 0.1),
        (pl.Series([Decimal(i) / 10 for i in range(-90, 300, 10)], dtype=pl.Decimal(38, 20)), 1),
        (pl.Series([i / 10 for i in range(39)]), 0.1),
        (pl.Series([i / 10 for i in range(39)], dtype=pl.Float32), 0.1),
        (pl.Series([2**60 + i for i in range(39)]), 1),
        (pl.Series([2**64 - 40 + i for i in range(39)], dtype=pl.UInt64), 1),
        (pl.Series([2**100 + i for i in range(39)], dtype=pl.Int128), 1),
    ],
)
@pytest.mark.parametrize(("window", "gap"), [(1, 0), (3, 2), (2.5, 0.5), (0.5, 1.75)])
@pytest.mark.parametrize("current", [False, True])
def test_numeric_times_are_counted_exactly(times, unit, window, gap, current):
    lengths = {"windows": round(window * unit, 9), "gap": round(gap * unit, 9), "include_current": current}
    frame = pl.DataFrame({"t": times, "x": 1}).fe.window_stats("x", time="t", stats="count", **lengths)
    expected = [
        sum(t - gap - window <= s < t - gap or (current and s == t - gap) for s in range(39)) for t in range(39)
    ]
    assert frame[:, -1].to_list() == expected
    assert frame.fe.window_since("x", time="t")["x_since"][1:].to_list() == [unit] * 38
