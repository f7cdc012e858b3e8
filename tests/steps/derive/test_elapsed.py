from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe


def elapsed(frame, unit):
    return frame.fe.derive_elapsed(cs.temporal(), until="b", unit=unit).drop("a", "b")[f"a_{unit}_to_b"].to_list()


def months(start, end):
    if end < start:
        return -months(end, start)
    return 12 * (end.year - start.year) + end.month - start.month - (end.timetuple()[2:6] < start.timetuple()[2:6])


@pytest.mark.parametrize(("first", "step"), [(date(1960, 1, 1), timedelta(1)), (datetime(1960, 1, 1), timedelta(0.25))])
def test_it_agrees_with_python(first, step):
    steps = np.random.default_rng(0).integers(0, 9000, (2000, 2)).tolist()
    pairs = [(first + start * step, first + end * step) for start, end in steps]
    frame = pl.DataFrame(pairs, ["a", "b"], orient="row")
    assert elapsed(frame, "days") == [(end - start) / timedelta(1) for start, end in pairs]
    assert elapsed(frame, "months") == [months(*pair) for pair in pairs]
    assert elapsed(frame, "years") == [int(months(*pair) / 12) for pair in pairs]


def test_a_birthday_counts_from_its_first_minute():
    ends = [datetime(2023, 2, 28, 23), datetime(2023, 3, 1), datetime(2024, 2, 29), None, datetime(9999, 12, 31)]
    assert elapsed(pl.DataFrame({"a": date(2000, 2, 29), "b": ends}), "years") == [22, 23, 24, None, 7999]


def test_zones_are_compared_as_instants_and_must_be_on_both_sides():
    noon = pl.Series([datetime(2024, 1, 1, 12)])
    frame = pl.DataFrame({"a": noon.dt.replace_time_zone("Asia/Tokyo"), "b": noon.cast(pl.Datetime("ns", "UTC"))})
    assert elapsed(frame, "hours") == [9]
    with pytest.raises(fe.FeatureError, match=r"'a'.*time zone"):
        elapsed(frame.with_columns(a=noon), "hours")


def test_times_of_day_are_of_one_day():
    frame = pl.DataFrame({"a": ["9:00", "22:00", None, "0:00"], "b": ["5:30 pm", "6:00", "1:00", "0:00:00.5"]})
    times = frame.fe.parse_times(["a", "b"])
    assert elapsed(times, "seconds") == [30_600, -57_600, None, 0.5]
    assert elapsed(times[:3], "minutes") == [510, -960, None]
    pipe = fe.Pipeline().parse_times(["a", "b"]).derive_elapsed("a", until="b", unit="hours").fit(frame)
    assert pipe.transform(frame[:3])["a_hours_to_b"].to_list() == [8.5, -16, None]
    assert pipe.transform(frame.with_columns(b=None))["a_hours_to_b"].null_count() == 4


def test_times_of_day_need_a_fine_unit_and_each_other():
    times = pl.DataFrame({"a": ["9:00"], "b": ["10:00"]}).fe.parse_times(["a", "b"])
    for unit in ("days", "weeks", "months", "years"):
        with pytest.raises(fe.FeatureError, match=r"'a'.*set `unit`"):
            elapsed(times, unit)
    for name in "ab":
        with pytest.raises(fe.FeatureError, match=r"'a'.*is a time of day"):
            elapsed(times.with_columns(pl.lit(datetime(2024, 1, 1)).alias(name)), "hours")
