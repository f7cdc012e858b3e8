from datetime import datetime, timedelta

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
