"""Every window verb against a direct count, and against changes to the rows that it must not see."""

import calendar
import math
import statistics
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

STATS = {
    "sum": math.fsum,
    "mean": statistics.mean,
    "min": min,
    "max": max,
    "std": lambda values: statistics.stdev(values) if len(values) > 1 else None,
    "median": statistics.median,
    "q25": lambda values: np.quantile(values, 0.25),
    "q75": lambda values: np.quantile(values, 0.75),
}
VERBS = {
    "window_stats": {"windows": [3, 40], "stats": ["count", *STATS]},
    "window_lag": {"lags": [1, 3]},
    "window_diff": {"order": 2},
    "window_pct_change": {"period": 2},
    "window_decay": {"half_life": 2.5},
    "window_since": {},
}


def events(rows=260):
    """Unsorted, with tied times, gaps everywhere and one entity that is too long for the insertion sort."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows).round(1)
    x[:12] = [math.nan, math.inf, -math.inf, 0] * 3
    columns = {"g": rng.choice([5, 6, 9], rows, p=[0.7, 0.25, 0.05]), "t": rng.integers(0, 70, rows), "x": x}
    gaps = {name: rng.choice(rows, 8, replace=False) for name in columns}
    return pl.DataFrame({name: pl.Series(values).scatter(gaps[name], None) for name, values in columns.items()})


def finite(value):
    return value is not None and math.isfinite(value)


def seen(rows, at, include_current, gap):
    """The (time, value, place) of each row that row `at` may see, in order."""
    g, t, x = rows[at]
    if g is None or t is None:
        return [(0, x, at)] if include_current and not gap else []
    own = [(u, value, i) for i, (h, u, value) in enumerate(rows) if h == g and u is not None]
    past = [(u, x, i) for u, x, i in own if u < t - gap or (include_current and u == t - gap and (gap or i <= at))]
    return sorted(past, key=lambda row: row[0])


def summary(values):
    usable = [value for value in values if finite(value)]
    count = sum(value is not None and not math.isnan(value) for value in values)
    return [count, *(compute(usable) if usable or stat == "sum" else None for stat, compute in STATS.items())]


def direct(verb, past, now, gap, at):
    values = [x for _, x, _ in past]
    if verb == "window_stats":
        return [each for window in (3, 40) for each in summary([x for t, x, _ in past if t >= now - gap - window])]
    if verb == "window_lag":
        others = [None] * 3 + [None if x != x else x for _, x, i in past if i != at]
        return [others[-1], others[-3]]
    if verb == "window_diff":
        a, b, c = ([None] * 3 + values)[-3:]
        return [a - 2 * b + c if all(map(finite, (a, b, c))) else None]
    if verb == "window_pct_change":
        base = [None, *(x for t, x, _ in past if t == past[-1][0] - 2)][-1]
        return [values[-1] / base - 1 if base and finite(base) and finite(values[-1]) else None]
    if verb == "window_decay":
        pairs = [(x, 0.5 ** ((now - t) / 2.5)) for t, x, _ in past if finite(x)]
        return [statistics.fmean(*zip(*pairs, strict=True)) if pairs else None]
    return [min((now - t for t, x, _ in past if x and x == x), default=None)]


def features(frame, verb, **options):
    return getattr(frame.fe, verb)("x", time="t", **options).drop(frame.columns)


@pytest.mark.parametrize(("include_current", "gap"), [(False, 0), (True, 0), (False, 4), (True, 4), (False, 1.5)])
@pytest.mark.parametrize("verb", VERBS)
def test_agrees_with_a_direct_count(verb, include_current, gap):
    frame = events()
    rows = frame.rows()
    result = features(frame, verb, by="g", include_current=include_current, gap=gap, **VERBS[verb])
    for at, (g, t, _) in enumerate(rows):
        now = 0 if g is None or t is None else t
        expected = direct(verb, seen(rows, at, include_current, gap), now, gap, at)
        assert list(result.row(at)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("verb", VERBS)
def test_no_bit_depends_on_the_present_the_future_or_another_entity(verb):
    frame = events().with_columns(pl.col("x") * math.pi)
    hidden = (pl.col("t") >= 35) | (pl.col("g") != 6)
    changed = frame.with_columns(x=pl.when(hidden).then(1e300).otherwise("x"))
    longer = pl.concat([changed, changed.filter(hidden)])
    rows = frame.with_row_index().filter(pl.col("t") <= 35, g=6)["index"]
    assert 35 in frame["t"][rows]
    before, after = (features(each, verb, by="g", **VERBS[verb])[rows] for each in (frame, longer))
    assert_frame_equal(before, after, check_exact=True)


@pytest.mark.parametrize("wild", [1e300, -1e18, math.inf])
def test_a_wild_value_leaves_no_trace(wild):
    frame = pl.DataFrame({"t": range(60), "x": np.random.default_rng(0).normal(size=60)})
    spoiled = frame.with_columns(x=pl.when(t=5).then(wild).otherwise("x"))
    clean, result = (features(each, "window_stats", windows=9, stats=list(STATS))[15:] for each in (frame, spoiled))
    assert_frame_equal(result, clean, check_exact=True)


def test_the_deviation_survives_a_large_offset_and_is_zero_for_a_constant():
    frame = pl.DataFrame({"t": range(7), "x": [1e9 + 1, 1e9 + 2, 1e9 + 3, 0.1, 0.1, 0.1, 0]})
    assert features(frame, "window_stats", windows=3, stats="std")["x_std_3"][[3, 6]].to_list() == [1, 0]


def month_before(time):
    year, month = divmod(time.year * 12 + time.month - 2, 12)
    return time.replace(year, month + 1, min(time.day, calendar.monthrange(year, month + 1)[1]))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_calendar_months_step_back_at_month_ends(unit):
    times = [datetime(2023, 1, 20) + timedelta(hours=7 * step) for step in range(280)]
    frame = pl.DataFrame({"t": pl.Series(times, dtype=pl.Datetime(unit)), "x": np.sin(np.arange(280))})
    result = features(frame, "window_stats", windows="1mo", gap="1mo", stats=["count", *STATS])
    for time, row in zip(times, result.rows(), strict=True):
        end = month_before(time)
        assert list(row) == pytest.approx(summary([x for t, x in frame.rows() if month_before(end) <= t < end]))


@pytest.mark.parametrize("start", [datetime(2024, 3, 30, tzinfo=UTC), datetime(2024, 10, 26, tzinfo=UTC)])
def test_a_day_follows_the_clocks_of_the_zone(start):
    times = [start + timedelta(hours=hour) for hour in range(72)]
    frame = pl.DataFrame({"t": times, "x": 1}).with_columns(pl.col("t").dt.convert_time_zone("Europe/Paris"))
    result = features(frame, "window_stats", windows=["1d", "24h"], stats="count")
    clocks = [time.astimezone(ZoneInfo("Europe/Paris")) for time in times]
    # Of an hour that came twice, polars takes the one with the row's own offset.
    openings = [(clock - timedelta(1)).replace(fold=not clock.dst()).astimezone(UTC) for clock in clocks]
    expected = [sum(opening <= t < time for t in times) for opening, time in zip(openings, times, strict=True)]
    assert result["x_count_1d"].to_list() == expected
    assert result["x_count_24h"].to_list() == [min(hour, 24) for hour in range(72)]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "UTC"), pl.Duration("us")])
@pytest.mark.parametrize("verb", ["window_stats", "window_pct_change", "window_decay", "window_since"])
def test_days_agree_with_numbers(verb, dtype):
    frame = events()
    days = pl.duration(days="t") if dtype == pl.Duration else pl.col("t").cast(pl.Date)
    lengths = {"windows": ["72h", "5w5d"], "period": "2d", "half_life": "2d"}
    numeric = {name: 2 if name == "half_life" else value for name, value in VERBS[verb].items()}
    dated = {name: lengths.get(name, value) for name, value in numeric.items()}
    result = features(frame.with_columns(t=days.cast(dtype)), verb, gap="1d", **dated)
    assert result.rows() == features(frame, verb, gap=1, **numeric).rows()


def test_nanoseconds_and_extreme_integers_are_exact():
    ticks = pl.Series([1_700_000_000 * 10**9 + step for step in range(4)])
    for time, window in [(ticks.cast(pl.Datetime("ns")), "2ns"), (pl.Series([-(2**63) + n for n in range(4)]), 2)]:
        result = features(pl.DataFrame({"t": time, "x": 1}), "window_stats", windows=window, stats="count")
        assert result.to_series().to_list() == [0, 1, 2, 2]


def test_month_ends_match_each_other_and_a_skipped_month_is_null():
    days = [date(2023, 1, 31), date(2023, 2, 28), date(2023, 3, 31), date(2023, 4, 30), date(2023, 6, 30)]
    frame = pl.DataFrame({"t": [*days, date(2024, 2, 29)], "x": [1, 2, 6, 3, 9, 10]})
    monthly, yearly = (
        features(frame, "window_pct_change", period=each, include_current=True) for each in ("1mo", "1y")
    )
    assert monthly["x_pct_change_1mo"].to_list() == [None, 1, 2, -0.5, None, None]
    assert yearly["x_pct_change_1y"].to_list() == [None] * 5 + [4]


def test_since_the_previous_row():
    frame = pl.DataFrame({"t": [0, 3, 3, 7]})
    assert frame.fe.window_since("t", time="t")["t_since"].to_list() == [None, 3, 3, 4]


@pytest.mark.parametrize("ids", [[-128, 127], [0, 2**64 - 1], [2**64 - 2, 2**64 - 1], [2**53, 2**53 + 1]])
def test_integer_keys_stay_apart(ids):
    frame = pl.DataFrame({"g": pl.Series(ids * 150, dtype=pl.Int8 if ids[0] < 0 else pl.UInt64), "x": range(300)})
    assert frame.fe.window_lag("x", by="g")["x_lag_1_by_g"].to_list() == [None, None, *range(298)]


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("window_stats", {"windows": [7]}, "needs a unit"),
        ("window_stats", {"windows": ["3m"]}, "'mo' months"),
        ("window_stats", {"windows": ["-7d"]}, "whole numbers with units"),
        ("window_stats", {"windows": ["0d"]}, "longer than zero"),
        ("window_stats", {"windows": ["900y"]}, "at most 100 years"),
        ("window_stats", {"windows": []}, "at least one"),
        ("window_stats", {"stats": ["sum", "sum"]}, "only once"),
        ("window_stats", {"time": "x"}, "must be a number"),
        ("window_stats", {"gap": -1}, "`gap`"),
        ("window_lag", {"lags": [0]}, "`lags`"),
        ("window_lag", {"lags": range(1, 6000)}, "max_columns"),
        ("window_decay", {"half_life": "1mo"}, "fixed length"),
    ],
)
def test_bad_options_are_refused_at_the_call(verb, options, message):
    plan = pl.LazyFrame({"t": [date(2024, 1, 1)], "x": [1]})
    with pytest.raises(fe.FeatureError, match=f"{verb}.*{message}"):
        getattr(plan.fe, verb)("x", **{"time": "t", **options})


@pytest.mark.parametrize(
    "times",
    [
        range(20),
        range(-(10**15), 10**15, 10**12 + 7),
        [-(2**63), -1, 0, 1, 2**63 - 1],
        [-1e308, -2.5, -5e-324, -0.0, 0.0, 5e-324, 0.1, 2.5, 1e308],
    ],
)
def test_equal_times_keep_their_input_order_in_entities_of_every_size(times):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"g": rng.permutation(np.repeat([0, 1, 2, 3], [50, 65, 900, 30_000]))}).with_row_index("x")
    frame = frame.with_columns(t=rng.choice(list(times), frame.height))
    expected = frame.sort("t", "x").with_columns(x_lag_1_by_g=pl.col("x").shift().over("g")).sort("x")
    assert_frame_equal(frame.fe.window_lag("x", by="g", time="t", include_current=True), expected)


@pytest.mark.parametrize(
    ("options", "sums"),
    [({}, [0, 1, 3, 0]), ({"include_current": True}, [1, 3, 7, 8]), ({"gap": "1mo"}, [0, 0, 0, 0])],
)
def test_a_window_may_reach_back_beyond_the_first_nanosecond(options, sums):
    days = pl.Series([date(1677, 9, 22), date(1677, 9, 23), date(1677, 9, 24), date(2020, 1, 1)])
    frame = pl.DataFrame({"t": days.cast(pl.Datetime("ns")), "x": [1, 2, 4, 8]})
    result = frame.fe.window_stats("x", time="t", windows="1mo", stats="sum", **options)
    assert result["x_sum_1mo"].to_list() == sums


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Int16, pl.Boolean, pl.String, pl.Categorical, pl.Date])
def test_the_mode_is_the_least_of_the_commonest(dtype):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"id": rng.integers(0, 9, 600), "day": rng.integers(0, 90, 600), "x": rng.integers(-1, 7, 600)})
    x = pl.col("x").replace(-1, None)
    rows = rows.with_columns((x.cast(pl.String) if dtype == pl.Categorical else x).cast(dtype))
    expected, listed = [], rows.rows()
    for key, day, _ in listed:
        seen = [x for other, then, x in listed if other == key and day - 15 <= then < day and x is not None]
        expected.append(min(statistics.multimode(seen), default=None))
    found = rows.fe.window_stats("x", by="id", time="day", windows=15, stats="mode")["x_mode_15_by_id"]
    assert found.to_list() == expected and found.dtype == dtype
