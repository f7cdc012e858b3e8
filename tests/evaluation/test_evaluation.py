import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import polars_fe as fe
from tests.steps.scorecard.loans import make_loans

LOANS = make_loans().with_columns(pl.col("debt").round(1))
KNOWN = LOANS.drop_nulls("debt")


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("higher", "sign"), [("riskier", 1), ("safer", -1)])
def test_auc_and_ks_with_ties_weights_and_gaps(higher, sign, weight):
    result = LOANS.lazy().fe.evaluate("debt", target="bad", higher=higher, weight=weight)
    rows = KNOWN[np.repeat(np.arange(KNOWN.height), KNOWN["w"])] if weight else KNOWN
    auc = roc_auc_score(rows["bad"], sign * rows["debt"])
    ks = ks_2samp(*(part["debt"] for part in rows.partition_by("bad"))).statistic
    assert result.drop("auc_lower", "auc_upper").row(0) == approx(
        (rows.height, rows["bad"].sum(), auc, 2 * auc - 1, ks)
    )


def test_by_month():
    month = pl.col("day").dt.truncate("1mo")
    result = LOANS.fe.evaluate("debt", target="bad", higher="riskier", by=month)
    parts = KNOWN.with_columns(month).sort("day").partition_by("day")
    assert result["day"].to_list() == [part["day"][0] for part in parts]
    assert result["auc"].to_list() == approx([roc_auc_score(part["bad"], part["debt"]) for part in parts])


def test_a_group_without_a_class_or_a_score_has_null_figures():
    frame = pl.DataFrame({"count": ["a", "a", "b", None], "s": [1, 2, 3, None], "y": ["ok", "bad", "ok", "ok"]})
    options = {"target": "y", "event": "bad", "higher": "riskier", "by": "count"}
    assert frame.fe.evaluate("s", **options).select("count_", "auc").rows() == [("a", 1), ("b", None), (None, None)]
    assert frame.fe.gains("s", **options)["lift"].to_list() == [2, 0, None]


def test_gains_count_the_rows_of_each_band():
    table = LOANS.fe.gains("debt", target="bad", higher="riskier")
    assert table["share"].to_numpy() == approx(np.full(10, 0.1), abs=0.04)
    for band in table.rows(named=True):
        inside = KNOWN.filter(pl.col("debt").is_between(band["lower"], band["upper"]))["bad"]
        passed = KNOWN.filter(pl.col("debt") >= band["lower"])["bad"]
        assert (band["count"], band["events"]) == (inside.len(), inside.sum())
        assert band["lift"] == approx(inside.mean() / KNOWN["bad"].mean())
        assert band["gain"] == approx(passed.sum() / KNOWN["bad"].sum())
        assert band["cumulative_lift"] == approx(passed.mean() / KNOWN["bad"].mean())


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"score": "job"}, "'job'"),
        ({"higher": "up"}, "'safer'"),
        ({"by": "month"}, "'month'"),
        ({"target": "w"}, "'w'"),
    ],
)
def test_mistakes_are_named(options, named):
    with pytest.raises(fe.FeatureError, match=f"evaluate.*{named}"):
        LOANS.fe.evaluate(**{"score": "debt", "target": "bad", "higher": "safer", **options})
