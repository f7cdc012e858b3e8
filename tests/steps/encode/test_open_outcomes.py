"""A target encoding reads no outcome before it is known."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import polars_fe as fe

RNG = np.random.default_rng(0)
LOANS = pl.DataFrame({"customer": RNG.integers(0, 30, 400), "day": RNG.integers(0, 300, 400)})
LATE = pl.DataFrame({"customer": RNG.integers(0, 30, 90), "paid": RNG.integers(0, 400, 90)})
OUTCOME = {"table": "late", "by": "customer", "table_time": "paid", "horizon": 40, "as_of": 500}


def by_brute_force(rows, wait, target="bad"):
    expected = []
    for customer, day in rows.select("customer", "day").rows():
        known = rows.filter(pl.col("day") + wait < day)
        prior, own = known[target].mean(), known.filter(customer=customer)[target]
        expected.append(None if prior is None else (own.sum() + 20 * prior) / (own.len() + 20))
    return expected


def encoded(pipe, loans=LOANS, late=LATE, **options):
    return pipe.encode_target("customer", suffix="_te", **options).fit_transform(loans, tables={"late": late})


@pytest.mark.parametrize(("moved", "gap", "wait"), [(None, None, 40), (7, None, 47), (7, 5, 52)])
def test_it_waits_for_the_horizon_and_both_gaps(moved, gap, wait):
    rows = encoded(fe.Pipeline(target="bad", time="day").join_outcome(**OUTCOME, gap=moved, name="bad"), gap=gap)
    assert rows["customer_te"].to_list() == approx(by_brute_force(rows, wait))


def test_a_target_made_from_two_outcomes_waits_for_the_later():
    pipe = fe.Pipeline(target="bad", time="day").join_outcome(**OUTCOME, name="soon")
    pipe = pipe.join_outcome(**OUTCOME | {"horizon": 70}, name="ever").derive({"bad": "ever and not soon"})
    rows = encoded(pipe)
    assert rows["customer_te"].to_list() == approx(by_brute_force(rows, 70))


def test_it_takes_the_time_of_its_label_unless_told_not_to():
    pipe = fe.Pipeline(target="bad").join_outcome(**OUTCOME, time="day", name="bad")
    rows = encoded(pipe)
    assert rows["customer_te"].to_list() == approx(by_brute_force(rows, 40))
    assert encoded(pipe, time=None)["customer_te"].null_count() == 0


def test_frozen_and_sliced_steps_still_tell_when_the_label_is_known():
    pipe = fe.Pipeline(target="bad", time="day").join_outcome(**OUTCOME, name="bad")
    labelled, expected = pipe.fit_transform(LOANS, tables={"late": LATE}), encoded(pipe)
    assert encoded(pipe.frozen()).equals(expected)
    assert pipe.encode_target("customer", suffix="_te")[1:].fit_transform(labelled).equals(expected)


def test_a_gap_serves_a_label_that_was_made_elsewhere():
    rows = LOANS.with_columns(bad=RNG.random(400) < 0.3)
    result = rows.fe.encode_target("customer", target="bad", time="day", gap=25)
    assert result["customer"].to_list() == approx(by_brute_force(rows, 25))


def test_a_horizon_of_days_takes_in_the_whole_of_its_last_day():
    start = datetime(2024, 1, 1, 9)
    loans = pl.DataFrame({"customer": 1, "day": [start + timedelta(hours=hours) for hours in (0, 50, 63, 999)]})
    late = pl.DataFrame({"customer": [1], "paid": [date(2024, 1, 3)]})
    options = OUTCOME | {"horizon": "2d", "as_of": date(2025, 1, 1)}
    rows = encoded(fe.Pipeline(target="bad", time="day").join_outcome(**options, name="bad"), loans, late)
    assert rows["customer_te"].to_list()[:3] == [None, None, 1.0]


def test_what_it_cannot_know_is_refused():
    pipe = fe.Pipeline(target="bad", time="day").join_outcome(**OUTCOME, known_at="booked", name="bad")
    late = LATE.with_columns(booked=pl.col("paid") + 3)
    with pytest.raises(fe.FeatureError, match=r"encode_target.*'bad'.*`gap`"):
        encoded(pipe, late=late)
    rows = encoded(pipe, late=late, gap=3)
    assert rows["customer_te"].to_list() == approx(by_brute_force(rows, 43))
    with pytest.raises(fe.FeatureError, match="time='day'"):
        encoded(pipe, LOANS.with_columns(month=pl.col("day") // 30), late, time="month", gap=3)
