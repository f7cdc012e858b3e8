"""A join on one record gives what it gives on a frame."""

from datetime import timedelta

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe
from tests.export.runtimes import Records
from tests.steps.join.tables import loans_and_payments

LOANS, PAYMENTS = loans_and_payments(loans=200, payments=1500, customers=30)
PAY = {"table": "pay", "by": "customer", "table_time": "paid"}
STATS = ["count", "n_unique", "sum", "mean", "std", "max", "q90", "first", "last", "since", "slope"]
TIMES = cs.by_name("applied", "paid", "booked", require_all=False)
FORMS = {
    "as they are": (lambda rows: rows, ["1mo", "all"]),
    "whole keys": (lambda rows: rows.with_columns(pl.col("customer").str.slice(1).cast(pl.Int32)), ["9d"]),
    "categories": (lambda rows: rows.cast({cs.string(): pl.Categorical}), ["9d"]),
    "numbers as times": (lambda rows: rows.with_columns(TIMES.cast(pl.Date).cast(pl.Int32) / 10), [0.7]),
    "Float32 times": (lambda rows: rows.with_columns((TIMES.cast(pl.Date).cast(int) / 10).cast(pl.Float32)), [0.7]),
    "a zone": (lambda rows: rows.with_columns(TIMES.cast(pl.Datetime("ns", "Asia/Tokyo"))), ["1mo"]),
    "dates and datetimes": (
        lambda rows: rows.with_columns((TIMES - cs.by_name("paid", require_all=False)).cast(pl.Datetime)),
        ["9d"],
    ),
}


def assert_records_agree(pipe, rows, table, *, lenient=False):
    scorer = Records(lenient=lenient).scorer(pipe)
    for record, expected in zip(rows.to_dicts(), pipe.transform(rows, tables={"pay": table}).to_dicts(), strict=True):
        near = {name: pytest.approx(x, nan_ok=True) if isinstance(x, float) else x for name, x in expected.items()}
        assert scorer(record, {"pay": table}) == near


@pytest.mark.parametrize("form", FORMS)
def test_a_record_needs_no_frame(form):
    change, windows = FORMS[form]
    late = pl.col("paid") + pl.when(pl.col("days_late") > 30).then(timedelta(9)).otherwise(timedelta(0))
    loans, table = change(LOANS.drop_nulls()), change(PAYMENTS.with_columns(booked=late))
    pipe = fe.Pipeline(time="applied").join_latest(["channel", "amount"], **PAY, known_at="booked")
    pipe = pipe.join_stats(["amount", "channel"], **PAY, windows=windows, stats=STATS, where={"late": "days_late > 0"})
    pipe = pipe.impute_mean("pay_amount").fit(loans, tables={"pay": table})
    known = loans.join(table, on="customer", how="semi").head(8)
    assert_records_agree(pipe, known, table)
    assert_records_agree(pipe, known.head(1), table.lazy())
    assert_records_agree(pipe, known.head(1), table.clear())


def test_keys_match_as_on_a_frame():
    table = pl.DataFrame({"k": ["ab", " AB", "cd", "Ef", None], "x": [1, 2, 4, 8, 16]})
    rows = pl.DataFrame({"k": ["ab", "AB", "CD", "ef", "gh", None]})
    for keys in (["ab", "cd"], ["ab", "AB"]):
        pipe = fe.Pipeline().join_stats("x", table="pay", by="k", stats=["sum", "last"])
        pipe = pipe.fit(pl.DataFrame({"k": keys}), tables={"pay": table})
        assert_records_agree(pipe, rows, table, lenient=True)
        assert_records_agree(pipe, rows, table.cast({"x": pl.Float64}), lenient=True)
    with pytest.raises(fe.FeatureError, match="no key matches"):
        pipe.transform_one({"k": "007"}, tables={"pay": pl.DataFrame({"k": ["7"], "x": [1]})})
    with pytest.raises(fe.FeatureError, match="join_stats: column 'x'"):
        pipe.transform_one({"k": "ab"}, tables={"pay": table.drop("x")})
    with pytest.raises(fe.FeatureError, match="needs the rows of 'pay'"):
        pipe.transform_one({"k": "ab"})
