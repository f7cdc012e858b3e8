import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from scipy import stats

import polars_fe as fe


def test_intervals_cover_the_truth_about_95_times_in_100():
    rng, rows, covered = np.random.default_rng(0), 120, []
    for seed in range(150):
        x = rng.normal(size=rows)
        y = 1 + 0.5 * x + rng.normal(size=rows)
        # Most are missing, and mostly where x is high: draws without the parameters' uncertainty fall well short.
        frame = pl.DataFrame({"x": x, "y": np.where(x + 2 * rng.normal(size=rows) > -0.8, np.nan, y)})
        filled = [each["y"].to_numpy() for each in frame.fe.multiple_imputations(cs.all(), rounds=1, seed=seed)]
        fits = [stats.linregress(x, each) for each in filled]
        estimates = [[each.mean(), fit.slope] for each, fit in zip(filled, fits, strict=True)]
        variances = [[each.var(ddof=1) / rows, fit.stderr**2] for each, fit in zip(filled, fits, strict=True)]
        pooled, truth = fe.pool(estimates, variances, dof=rows - 2), pl.Series([1.0, 0.5])
        covered.append((pooled["lower"] < truth) & (truth < pooled["upper"]))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.04)


def test_copies_differ_only_in_the_gaps_and_follow_the_seed():
    frame = pl.DataFrame({"x": [1.0, 2, 3, 4, 5, 6], "y": [2.0, 1, None, 5, 4, 7]})
    copies = frame.fe.multiple_imputations(["x", "y"])
    assert len({each["y"][2] for each in copies}) == 5
    assert all(each.filter(pl.col("x") != 3).equals(frame.drop_nulls()) for each in copies)
    assert all(map(pl.DataFrame.equals, copies, frame.lazy().fe.multiple_imputations(["x", "y"])))
    assert not copies[0].equals(frame.fe.multiple_imputations(["x", "y"], seed=1)[0])


def test_rubins_rules_by_hand():
    # Within 8/3, between 1, total 4; a third of it is due to the gaps, so 2 * 3² degrees of freedom.
    row = fe.pool([9, 10, 11], [2, 3, 3], confidence=0.9).row(0, named=True)
    assert (row["dof"], row["missing_share"]) == pytest.approx((18, 1 / 3))
    assert (row["lower"], row["upper"]) == pytest.approx(stats.t.interval(0.9, 18, 10, 2))
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(5, 18))
    observed = 11 / 13 * 10 * 2 / 3
    assert fe.pool([9, 10, 11], [2, 3, 3], dof=10)["dof"][0] == pytest.approx(18 * observed / (18 + observed))


def test_equal_estimates_give_the_normal_interval():
    assert fe.pool([0.1] * 3, [4] * 3).select("lower", "upper").row(0) == pytest.approx(
        stats.norm.interval(0.95, 0.1, 2)
    )


def test_named_results_are_matched_by_name():
    estimates = [pd.Series({"a": 1, "b": 10}), pd.Series({"b": 12, "a": 3})]
    pooled = fe.pool(estimates, [{"b": 5, "a": 1}] * 2)
    assert pooled.select("term", "estimate", "within").rows() == [("a", 2, 1), ("b", 11, 5)]


@pytest.mark.parametrize(
    ("estimates", "variances", "problem"),
    [
        ([1], [1], "at least 2"),
        (1, 1, "each imputation"),
        ([1, 2], [1, 2, 3], "a variance for each"),
        ([1, 2], [1, -1], "negative"),
        ([1, None], [1, 1], "finite"),
        ([{"a": 1}, {"b": 1}], [1, 1], "names differ"),
        ([[1, 2], [1, 2]], [np.eye(2)] * 2, "shape"),
    ],
)
def test_pool_names_what_is_wrong(estimates, variances, problem):
    with pytest.raises(fe.FeatureError, match=f"pool.*{problem}"):
        fe.pool(estimates, variances)
