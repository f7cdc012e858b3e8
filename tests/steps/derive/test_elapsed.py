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
