"""New rows that reach back into the training period, or that are in the history too."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

CLOCKS = {
    "numbers": (lambda day: day, 30),
    "dates": (lambda day: date(2024, 1, 1) + timedelta(day), "30d"),
    "datetimes": (lambda day: datetime(2024, 1, 1) + timedelta(day), "30d"),
}


@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize(("clock", "window"), CLOCKS.values(), ids=CLOCKS)
def test_a_few_old_rows_are_no_history(clock, window, bounded):
    def rows(days):
        return pl.DataFrame({"t": [clock(day) for day in days], "x": 1.0})

    start = fe.Pipeline(time="t")
    pipe = (start.window_stats("x", windows=[window]) if bounded else start.window_lag("x")).fit(rows(range(100)))
    for days in ([99, 100], [99] * 50 + [100], range(99, 110), [3, *range(100, 120)], range(98, 130)):
        with pytest.raises(fe.FeatureError, match="history="):
            pipe.transform(rows(days))
    for days in (range(110), range(5000), range(70, 110), range(0, 130, 3), [20, 101], [99], range(50, 100)):
        assert pipe.transform(rows(days)).height == len(days)


def test_an_earlier_hour_of_the_last_day_is_no_history():
    train = pl.DataFrame({"t": [datetime(2024, 1, 1) + timedelta(hours=each) for each in range(2400)], "x": 1})
    new = train.tail(9).with_columns(pl.col("t") + timedelta(hours=3))
    with pytest.raises(fe.FeatureError, match="history="):
        fe.Pipeline().window_stats("x", time="t", windows="30d").fit(train).transform(new)
    assert fe.Pipeline().window_stats("x", time="t", windows="2h").fit(train).transform(new).height == 9


def purchases(rows=300):
    """Many look alike."""
    rng = np.random.default_rng(0)
    columns = {"customer": rng.choice(list("abc"), rows), "t": np.sort(rng.integers(0, 30, rows))}
    return pl.DataFrame({**columns, "x": rng.integers(1, 3, rows) * 1.0, "bad": rng.integers(0, 2, rows)})


def windows(**declared):
    pipe = fe.Pipeline(target="bad", time="t", **declared).window_stats("bad", by="customer", windows=[9], stats="sum")
    pipe = pipe.window_stats("x", by="customer", windows=[9], stats=["count", "sum"], include_current=True)
    return pipe.window_lag("x_sum_9_by_customer", by="customer")


@pytest.mark.parametrize("ids", ["row", "customer", ["customer", "row"]], ids=str)
@pytest.mark.parametrize("until", [20, 25, 30])
def test_a_row_on_both_sides_counts_once(ids, until, tmp_path):
    whole = purchases() if ids == "customer" else purchases().with_row_index("row")
    windows(ids=ids).fit(whole.filter(pl.col("t") < 20)).save(tmp_path / "pipe.json")
    pipe, is_new = fe.Pipeline.load(tmp_path / "pipe.json"), whole["t"] >= 20
    history, expected = whole.filter(pl.col("t") < until), pipe.transform(whole).filter(is_new)
    assert_frame_equal(pipe.transform(whole.filter(is_new), history=history), expected)
    other = history.cast({"customer": pl.Categorical, "t": pl.Int16, "x": pl.Float32}).with_columns(source=1)
    assert_frame_equal(pipe.transform(whole.filter(is_new).lazy(), history=other.lazy()).collect(), expected)


@pytest.mark.parametrize("ids", ["row", "customer"])
def test_the_history_gives_an_outcome_that_the_new_row_lacks(ids):
    whole = purchases().with_row_index("row")
    pipe = windows(ids=ids).fit(whole)
    for new in (whole[:199:-1].drop("bad"), whole[:199:-1].with_columns(bad=None)):
        assert_frame_equal(
            pipe.transform(new, history=whole)[pipe.features], pipe.transform(whole)[:199:-1][pipe.features]
        )


def sums(ids, history, new, columns=("id", "t", "x", "shop"), **options):
    old, new = (pl.DataFrame(each, list(columns), orient="row") for each in (history, new))
    pipe = fe.Pipeline(ids=ids, time="t").window_stats("x", windows=[9], stats="sum", **options).fit(old)
    return pipe.transform(new, history=old)[-1, -1]


def test_events_that_only_look_alike_all_count():
    first, later = (7, 1, 10, "a"), (7, 2, 0, "a")
    assert sums("id", [first], [first, later], by="id") == 10
    assert sums("id", [first, first], [first, later], by="id") == 20
    assert sums("id", [first], [first, first, later], by="id") == 20
    assert sums("id", [first], [(7, 1, 5, "a"), later], by="id") == 15
    assert sums("id", [first], [(7, 1, 10, "b"), later]) == 20
    assert sums("id", [first], [(8, 1, 10, "a"), later]) == 20
    assert sums("id", [(None, 1, 10, "a"), (1, 0, 0, "a")], [(None, 1, 10, "a"), later]) == 20
    assert sums(None, [first], [first, later]) == 20


def test_a_corrected_row_replaces_the_one_with_its_id():
    assert sums("id", [(1, 1, 10, "a")], [(1, 1, 12, "b"), (2, 2, 0, "a")]) == 12


def test_without_a_time_only_ids_of_single_rows_match():
    rows = pl.DataFrame({"Loan Id": [1, 2, 3], "k": 7, "x": [1, 2, 3]})
    pipe = fe.Pipeline(ids="Loan_Id").clean_names("Loan Id").window_lag("x").fit(rows)
    assert pipe.transform(rows[1:], history=rows)["x_lag_1"].to_list() == [1, 2]
    pipe = fe.Pipeline(ids="k").window_lag("x", by="k").fit(rows)
    assert pipe.transform(rows[1:], history=rows)["x_lag_1_by_k"].to_list() == [3, 2]


def test_a_step_of_an_earlier_format_counts_as_it_did():
    rows = pl.DataFrame({"id": [1, 2], "t": [1, 2], "x": 1})
    pipe = fe.Pipeline(ids="id").window_stats("x", time="t", windows=[9], stats="sum").fit(rows)
    step = pipe.steps[0]
    old = replace(step, state=type(step.state)(last=step.state.last, loose_keys=[]))
    assert (
        pipe._with(pipe._recipe._replace(fitted=replace(pipe._chain, steps=(old,)))).transform(rows, history=rows)[
            "x_sum_9"
        ][1]
        == 2
    )


def test_no_name_is_a_pattern():
    rows = pl.DataFrame({"^i.*$": 7, "*": [1, 2, 3], "^x$": 1, "row": [datetime(2024, 1, 1)] * 3})
    pipe = fe.Pipeline(ids="^i.*$", time="*").window_stats("^x$", windows=[9], stats="sum").fit(rows)
    assert pipe.transform(rows[1:], history=rows)["^x$_sum_9"].to_list() == [1, 2]
    assert pipe.to_sklearn().fit(rows).transform(rows[1:])["^x$_sum_9"].to_list() == [1, 2]
    assert pipe.check(rows)["problem"].null_count() == 3
