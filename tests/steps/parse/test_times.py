from datetime import time

import polars as pl
import pytest

import polars_fe as fe


@pytest.mark.parametrize("pattern", ["%H:%M", "%H:%M:%S", "%I:%M %p", " %I.%M%p", "%Hh%M", "%H时%M分"])
def test_every_minute_of_the_day_comes_back(pattern):
    times = [time(hour, minute) for hour in range(24) for minute in range(60)]
    parsed = pl.DataFrame({"at": [each.strftime(pattern) for each in times]}).fe.parse_times("at")
    parts = parsed.fe.derive_date_parts("at", parts=["hour", "minute"])
    assert parts.rows() == [(each, each.hour, each.minute) for each in times]


def test_other_spellings():
    typed = {"9:05": time(9, 5), "1 p.m.": time(13), "Noon": time(12), "下午三点半": time(15, 30), " ": None}
    typed |= {"13:45:30.25": time(13, 45, 30, 250_000), "\uff11\uff13\uff1a\uff14\uff15": time(13, 45)}
    assert pl.DataFrame({"at": list(typed)}).fe.parse_times("at")["at"].to_list() == list(typed.values())


@pytest.mark.parametrize(
    "text", ["24:00", "13:60", "13:45 pm", "13", "1345", "13.45", "2024-01-01 13:45", "13:45+08:00"]
)
def test_what_is_no_time_of_day_is_refused_or_null(text):
    frame = pl.DataFrame({"at": [text]})
    with pytest.raises(fe.FeatureError, match="as times of day"):
        frame.fe.parse_times("at")
    assert frame.fe.parse_times("at", strict=False).item() is None
