"""Lags and differences by the calendar."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import polars_fe as fe

KEYS = {"by": "shop", "time": "day"}


def sales(rows=300):
    """Two shops, with days left out, in no order."""
    rng = np.random.default_rng(0)
    slots = rng.choice(400, rows, replace=False)
    days = [date(2024, 1, 1) + timedelta(int(slot) // 2) for slot in slots]
    return pl.DataFrame({"shop": slots % 2, "day": days, "x": rng.normal(size=rows), "bad": rng.integers(0, 2, rows)})


SALES = sales()
LATE = SALES["day"] >= date(2024, 6, 1)


def earlier(values, offset):
    """By a look-up in pandas."""
    shops, days = SALES["shop"].to_numpy(), pd.DatetimeIndex(SALES["day"].to_numpy())
    return pd.Series(values, index=[shops, days]).reindex(list(zip(shops, days - offset, strict=True))).to_numpy()


@pytest.mark.parametrize("include_current", [False, True])
def test_a_lag_is_the_value_so_long_before(include_current):
    result = SALES.fe.window_lag("x", lags=["1d", timedelta(7), 1], include_current=include_current, **KEYS)
    for days in (1, 7):
        assert_allclose(result[f"x_lag_{days}d_by_shop"], earlier(SALES["x"].to_numpy(), pd.Timedelta(days=days)))
    assert result["x_lag_1_by_shop"].equals(SALES.fe.window_lag("x", **KEYS)["x_lag_1_by_shop"])


@pytest.mark.parametrize("order", [1, 3])
def test_a_difference_takes_away_the_value_a_period_before(order):
    expected = SALES["x"].to_numpy()
    for _ in range(order):
        expected = expected - earlier(expected, pd.Timedelta(weeks=1))
    own = SALES.fe.window_diff("x", period="1w", order=order, include_current=True, **KEYS)
    name = f"x_diff_{order}_1w_by_shop"
    assert_allclose(own[name], expected)
    known_before = SALES.fe.window_diff("x", period="1w", order=order, **KEYS)[name]
    assert known_before.equals(own.select(pl.col(name).shift().over("shop", order_by="day"))[name])


def test_the_ends_of_months_match_and_the_last_of_a_time_is_taken():
    days = [date(2024, 1, 31), date(2024, 2, 29), date(2024, 2, 29), date(2024, 3, 31), date(2024, 5, 31), None]
    frame = pl.DataFrame({"day": days, "grade": list("abcdef")})
    assert frame.fe.window_lag("grade", time="day", lags="1mo")[:, -1].to_list() == [None, "a", "a", "c", None, None]


def test_a_gap_hides_a_lag_but_does_not_move_it():
    frame = pl.DataFrame({"day": [date(2023, month, 1) for month in (1, 2, 3)], "x": [1, 2, 3]})
    assert frame.fe.window_lag("x", time="day", lags="1mo", gap="30d")[:, -1].to_list() == [None, 1, None]
    at_the_gap = frame.fe.window_lag("x", time="day", lags="1mo", gap="1mo", include_current=True)
    assert at_the_gap[:, -1].to_list() == [None, 1, 2]


@pytest.mark.parametrize(("verb", "options"), [("window_lag", {"lags": "1mo"}), ("window_diff", {"period": "1w"})])
def test_a_history_gives_what_the_whole_frame_does(verb, options):
    old, new = SALES.filter(~LATE), SALES.filter(LATE)
    pipe = getattr(fe.Pipeline(target="bad"), verb)("bad", **options, **KEYS).fit(old)
    assert_frame_equal(pipe.transform(new, history=old), pipe.transform(SALES).filter(LATE))
    with pytest.raises(fe.FeatureError, match="give the earlier rows as `history=`"):
        pipe.transform(new)
    with pytest.raises(fe.FeatureError, match="in the windows of others"):
        pipe.transform(new.drop("bad"), history=old)


def test_only_rows_that_a_lag_reaches_are_needed():
    old = SALES.filter(~LATE)
    pipe = fe.Pipeline(target="bad").window_lag("bad", lags="1mo", **KEYS).fit(old)
    june = pl.col("day").is_between(date(2024, 6, 1), date(2024, 6, 29))
    scored = pipe.transform(SALES.filter(june).drop("bad"), history=old)
    assert scored["bad_lag_1mo_by_shop"].equals(pipe.transform(SALES).filter(june)["bad_lag_1mo_by_shop"])
    assert pipe.transform(SALES.filter(pl.col("day") > date(2024, 7, 5)))["bad_lag_1mo_by_shop"].is_null().all()


def test_a_difference_up_to_the_rows_own_label_is_refused():
    with pytest.raises(fe.FeatureError, match="'bad'"):
        fe.Pipeline(target="bad").window_diff("bad", period="1d", include_current=True, **KEYS).fit(SALES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": "1d"}, "name the column of dates or times with `time`"),
        ({"lags": "0d", **KEYS}, "longer than zero"),
        ({"lags": "1h", **KEYS}, "finer than `time`"),
        ({"lags": ["1d", timedelta(1)], **KEYS}, "each only once"),
        ({"lags": "1w", "gap": "7d", **KEYS}, "hides the value"),
        ({"lags": "1d", "gap": "1mo2d", "include_current": True, **KEYS}, "hides the value"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(fe.FeatureError, match=f"window_lag.*{message}"):
        SALES.fe.window_lag("x", **options)
