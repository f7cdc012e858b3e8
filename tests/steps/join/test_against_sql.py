"""The joins agree with DuckDB's range joins, and nothing at or after a row's time reaches its features."""

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.steps.join.tables import KEYS, loans_and_payments

IN_SQL = {
    "count": "count(x)",
    "n_unique": "count(distinct x)",
    "sum": "coalesce(sum(x), 0)",
    "mean": "avg(x)",
    "median": "quantile_cont(x, 0.5)",
    "mode": "list_min(list_filter(list(x), lambda v: list_count(list_filter(list(x), lambda u: u = v)) = {}))".format(
        "list_max(map_values(histogram(x)))"
    ),
    "q90": "quantile_cont(x, 0.9)",
    "iqr": "quantile_cont(x, 0.75) - quantile_cont(x, 0.25)",
    "min": "min(x)",
    "max": "max(x)",
    "range": "max(x) - min(x)",
    "std": "stddev_samp(x)",
    "var": "var_samp(x)",
    "cv": "stddev_samp(x) / avg(x)",
    "skew": "case when count(x) > 2 and min(x) = max(x) then 0 else skewness(x) end",
    "kurtosis": "case when count(x) > 3 and min(x) = max(x) then 0 else kurtosis(x) end",
    "first": "arg_min(x, place)",
    "last": "arg_max(x, place)",
    "since": "min(applied - paid) filter (x is not null)",
    "slope": "regr_slope(x, paid - date '2024-01-01')",
}
tables = st.builds(
    loans_and_payments, st.integers(0, 999), st.integers(0, 30), st.sampled_from([0, 5, 200]), st.integers(1, 5)
)


def range_join(loans, payments, select, x, on, order="paid"):
    loans, payments = loans.with_row_index(), payments.with_row_index()  # DuckDB finds them by name.
    return duckdb.sql(
        f"""with p as (select *, {x} as x, row_number() over (order by {order}, index) as place from payments)
        select {select} from loans l left join p on l.customer = p.customer and {on}
        group by l.index order by l.index"""
    ).pl()


def window(length, gap, late):
    end = f"applied - interval {gap or 0} day"
    opens = {"all": "true", "1mo": f"paid >= {end} - interval 1 month", "9d": f"paid >= {end} - interval 9 day"}
    return f"paid < {end} and {opens[length]} and {'booked < applied' if late else 'true'}"


def assert_alike(ours, theirs):
    theirs = theirs.rename(dict(zip(theirs.columns, ours.columns, strict=True))).fill_nan(None)
    assert_frame_equal(ours, theirs, check_dtypes=False, rel_tol=1e-7, abs_tol=1e-7)


@settings(max_examples=40)
@given(tables, st.sampled_from(["all", "1mo", "9d"]), st.sampled_from([None, 5]), st.booleans(), st.booleans())
def test_statistics(tables, length, gap, late, small_memory):
    loans, payments = tables
    options = {"windows": length, "gap": gap and f"{gap}d", "known_at": "booked" if late else None}
    with fe.Config(memory_mb=0.005 if small_memory else 1024):
        ours = loans.fe.join_stats(
            "amount", table=payments, **KEYS, **options, stats=list(IN_SQL), where={"late": "days_late > 0"}
        )
    assert_frame_equal(ours[loans.columns], loans)
    for ending, x in [("", "amount"), ("_late", "case when days_late > 0 then amount end")]:
        select, order = ", ".join(IN_SQL.values()), "paid, booked" if late else "paid"
        theirs = range_join(loans, payments, select, x, window(length, gap, late), order)
        assert_alike(ours[[f"amount_{stat}_{length}{ending}" for stat in IN_SQL]], theirs)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("column", "stats"),
    [
        ("channel", ["count", "n_unique", "mode", "first", "last", "since"]),
        ("booked", ["count", "mode", "min", "max", "last"]),
    ],
)
def test_text_and_dates_take_the_statistics_that_suit_them(column, stats, late):
    loans, payments = loans_and_payments()
    known_at = "booked" if late else None
    ours = loans.fe.join_stats(column, table=payments, **KEYS, windows="1mo", stats=[*stats, "mean"], known_at=known_at)
    select, order = ", ".join(IN_SQL[stat] for stat in stats), "paid, booked" if late else "paid"
    assert_alike(ours.drop(loans.columns), range_join(loans, payments, select, column, window("1mo", 0, late), order))


@settings(max_examples=20)
@given(tables, st.sampled_from(["all", "9d"]), st.booleans())
def test_the_latest_row_even_if_its_value_is_missing(tables, age, late):
    loans, payments = tables
    options = {"max_age": None if age == "all" else age, "known_at": "booked" if late else None}
    ours = loans.fe.join_latest("channel", table=payments, **KEYS, **options, where={"late": "days_late > 0"})
    select = "arg_max_null(x, place), arg_max_null(x, place) filter (days_late > 0)"
    theirs = range_join(loans, payments, select, "channel", window(age, 0, late), "paid, booked" if late else "paid")
    assert_alike(ours.drop(loans.columns), theirs)


@settings(max_examples=20)
@given(tables, st.sampled_from([None, "2024-05-01"]), st.sampled_from([0, 7]), st.booleans())
def test_outcomes(tables, as_of, gap, late):
    loans, payments = tables
    options = {"as_of": as_of, "gap": f"{gap}d", "known_at": "booked" if late else None}
    ours = loans.fe.join_outcome(table=payments, **KEYS, where="days_late >= 90", horizon="1mo", **options)
    start = f"applied + interval {gap} day"
    end, last = f"{start} + interval 1 month", f"date '{as_of}'" if as_of else "(select max(paid) from p)"
    known = "true" if not late else f"booked <= {last}" if as_of else "booked is not null"
    select = f"case when any_value({end}) <= {last} and any_value(l.customer) is not null then count(x) > 0 end"
    on = f"paid > {start} and paid <= {end} and days_late >= 90 and {known}"
    assert_alike(ours.drop(loans.columns), range_join(loans, payments, select, "1", on))


@settings(max_examples=15)
@given(st.integers(0, 999), st.booleans())
def test_rows_at_or_after_the_time_change_no_feature(seed, late):
    (loans, payments), (_, others) = loans_and_payments(seed), loans_and_payments(seed + 1)
    now, known_at = loans["applied"].drop_nulls()[0], "booked" if late else None
    hidden = (pl.col("paid") >= now) | (pl.col(known_at or "paid") >= now)
    changed = pl.concat([others.filter(hidden), payments.filter(~hidden), others.filter(hidden).with_columns(paid=now)])

    def features(table):
        options = {"table": table, **KEYS, "known_at": known_at}
        rows = loans.filter(pl.col("applied") <= now).fe.join_latest(["amount", "channel"], **options)
        return rows.fe.join_stats(["amount", "channel"], windows=["9d", "all"], stats=list(IN_SQL), **options)

    assert_frame_equal(features(changed), features(payments), rel_tol=1e-12, abs_tol=1e-12)


@pytest.mark.parametrize("gap", [None, "3d"])
def test_a_window_is_the_join_of_a_table_with_itself(gap):
    _, payments = loans_and_payments()
    options = {"by": "customer", "time": "paid", "windows": ["1mo"], "stats": list(IN_SQL), "gap": gap}
    windows = payments.fe.window_stats("amount", **options)
    assert_alike(payments.fe.join_stats("amount", table=payments, **options), windows)
