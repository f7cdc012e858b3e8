"""`fe.auto` with other tables."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from tests.export.runtimes import Records

START = date(2022, 1, 1)


def loans_and_payments(rows=600):
    """A loan goes bad if its customer has paid late. After a bad loan, every payment is huge."""
    rng = np.random.default_rng(0)
    applied, risk = rng.integers(400, 700, rows), rng.random(rows)
    bad = rng.random(rows) < risk
    loans = pl.DataFrame({"loan_id": range(rows), "customer_id": [f"c{each}" for each in range(rows)], "bad": bad})
    loans = loans.with_columns(
        applied=pl.lit(START) + pl.duration(days=pl.Series(applied)), age=rng.normal(40, 9, rows)
    )
    who, day = rng.integers(0, rows, 20 * rows), rng.integers(0, 800, 20 * rows)
    payments = pl.DataFrame(
        {
            "customer_id": loans["customer_id"][who],
            "loan_id": rng.integers(0, 2, len(who)) * rows + rows + who,
            "paid": [START + timedelta(int(each)) for each in day],
            "amount": rng.lognormal(size=len(who)) + 1000 * (bad[who] & (day >= applied[who])),
            "late": rng.random(len(who)) < risk[who],
            "channel": rng.choice(["app", "shop", "bank"], len(who)),
        }
    )
    return loans, payments


LOANS, PAYMENTS = loans_and_payments()
ROLES = {"target": "bad", "time": "applied"}


@pytest.mark.parametrize("model", ["trees", "linear", "scorecard"])
def test_it_learns_from_the_past_alone(model):
    loans, tables = LOANS.with_columns(pl.col("applied").dt.to_string("%d %b %Y")), {"pay": PAYMENTS}
    pipe = fe.auto(loans, **ROLES, model=model, tables=tables).fit(loans, tables=tables)
    made = pipe.transform(loans, tables=tables)
    past = PAYMENTS.join(LOANS["customer_id", "applied"], on="customer_id").filter(pl.col("paid") < pl.col("applied"))
    assert_frame_equal(pipe.transform(loans, tables={"pay": past}), made)
    signal = "probability" if model == "scorecard" else "pay_late_mean_all"
    assert made.select(pl.corr(signal, "bad")).item() > 0.4
    assert Records().scorer(pipe)(loans.row(0, named=True), tables) == pytest.approx(made.row(0, named=True))
    again = eval(pipe.to_code(), {"fe": fe, "pl": pl, "cs": cs}).fit(loans, tables=tables)
    assert_frame_equal(again.transform(loans, tables=tables), made)


def test_a_window_has_the_payments_of_its_days():
    tables = {"pay": PAYMENTS.lazy()}
    pipe = fe.auto(LOANS.lazy(), **ROLES, ids=["loan_id", "customer_id"], tables=tables)
    made = pipe.fit_transform(LOANS, tables=tables)
    for row in made.head(20).iter_rows(named=True):
        days = pl.col("paid").is_between(row["applied"] - timedelta(90), row["applied"], closed="left")
        found = PAYMENTS.filter(days, customer_id=row["customer_id"])
        assert row["pay_paid_count_90d"] == found.height
        assert row["pay_amount_sum_90d"] == pytest.approx(found["amount"].sum())


def test_a_table_that_holds_the_target_only_gives_counts():
    earlier = LOANS.with_columns(pl.col("applied") - pl.duration(days=pl.col("loan_id")), lost=pl.col("bad") * 9.5)
    tables = {"old": pl.concat([earlier, earlier.head(99)]).drop("loan_id")}
    pipe = fe.auto(LOANS, **ROLES, tables=tables).fit(LOANS, tables=tables)
    assert pipe.tables == {"old": ["customer_id", "applied"]}
    assert pipe.decisions.filter(column="old.lost")["kind", "action"].rows() == [("leak", "not read")]


def test_amounts_as_text_are_left_with_a_warning():
    with pytest.warns(UserWarning, match=r"'pay\.amount'.*parse_numbers"):
        fe.auto(LOANS, **ROLES, tables={"pay": PAYMENTS.with_columns(amount=pl.format("${}", "amount"))})


@pytest.mark.parametrize(
    ("table", "time", "message"),
    [
        (PAYMENTS, None, "needs `time`"),
        (PAYMENTS.drop("loan_id").rename({"customer_id": "who"}), "applied", "whose each row of 'pay' is"),
        (PAYMENTS.cast({"paid": pl.String}), "applied", "'pay' has no dates.*parse_dates"),
        (PAYMENTS.with_columns(due="paid"), "applied", "which of 'paid', 'due' is the time of 'pay'"),
        (PAYMENTS.with_columns(applied=START), "applied", "'paid': is later than 'applied'"),
        (PAYMENTS.with_columns(settled=pl.col("paid").cast(str)), "applied", "'settled': holds dates as text"),
        (PAYMENTS.unique("customer_id"), "applied", "'pay' has one row for each key, so it may hold values from after"),
        (PAYMENTS.with_columns(applied=1).drop("paid"), "applied", "cannot be compared"),
    ],
)
def test_a_key_or_time_that_cannot_be_found_is_refused(table, time, message):
    with pytest.raises(fe.FeatureError, match=message):
        fe.auto(LOANS, target="bad", time=time, tables={"pay": table})


def test_a_time_with_offsets_is_refused():
    loans = LOANS.with_columns(pl.col("applied").dt.to_string("%FT21:00:00-05:00"))
    with pytest.raises(fe.FeatureError, match=r"'applied': has offsets.*time_zone"):
        fe.auto(loans, **ROLES, tables={"pay": PAYMENTS})


@pytest.mark.parametrize(("name", "values", "ids"), [("branch_id", 7, None), ("id", 10**6, "id")])
def test_the_key_is_the_customer_and_not_a_branch_or_a_row_number(name, values, ids):
    other = (pl.int_range(pl.len()) % values).alias(name)
    payments = PAYMENTS.select("customer_id", "paid", other)
    code = fe.auto(LOANS.with_columns(other), **ROLES, ids=ids, tables={"pay": payments}).to_code()
    assert 'by=["customer_id"]' in code


@pytest.mark.parametrize("names", [("card_id", "branch_id"), ("id", "account_id")])
def test_a_key_is_not_guessed(names):
    keys = [pl.int_range(pl.len()).alias(names[0]), (pl.int_range(pl.len()) % 7).alias(names[1])]
    loans = LOANS.select("bad", "applied", *keys).drop("account_id", strict=False)
    with pytest.raises(fe.FeatureError, match="whose each row"):
        fe.auto(loans, **ROLES, tables={"pay": PAYMENTS.select("paid", *keys)})
