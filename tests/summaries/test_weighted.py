"""Fractional weights, against numpy and statsmodels. The contract suite compares whole ones with repeated rows."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from statsmodels.stats.weightstats import DescrStatsW

import polars_fe as fe
from polars_fe.summaries.aggregates import Aggregate

RNG = np.random.default_rng(0)
FRAME = pl.DataFrame({"x": RNG.normal(size=900), "g": RNG.integers(0, 3, 900), "w": 1 + RNG.random(900) * 9})


def test_group_statistics_agree_with_statsmodels():
    result = FRAME.fe.group_stats("x", by="g", weight="w", stats=["count", "sum", "mean", "std"])
    for part in result.partition_by("g"):
        theirs = DescrStatsW(part["x"].to_numpy(), part["w"].to_numpy(), ddof=1)
        assert part.row(0)[3:] == approx((theirs.nobs, theirs.sum, theirs.mean, theirs.std))


@pytest.mark.parametrize("verb", ["scale_standard", "scale_robust", "outlier_clip", "group_deviation"])
def test_equal_tiny_weights_change_nothing(verb):
    frame = FRAME.with_columns(w=1 / 900)
    assert_frame_equal(getattr(frame.fe, verb)("x", by="g", weight="w"), getattr(frame.fe, verb)("x", by="g"))


def test_the_median_has_half_the_weight_on_each_side():
    fill = fe.Pipeline(weight="w").impute_median("x").fit(FRAME).steps[0].table()["fill"].item()
    assert FRAME.filter(pl.col("x") < fill)["w"].sum() == approx(FRAME["w"].sum() / 2, abs=10)


def test_a_constant_stays_exact_and_a_row_of_no_weight_is_ignored():
    frame = FRAME.with_columns(x=pl.when(pl.col("g") == 0).then(1e9).otherwise(0.1), w=pl.col("w") * pl.col("g"))
    table = fe.Pipeline(weight="w").scale_standard("x").fit(frame).steps[0].table()
    assert table.select("center", "scale").row(0) == (0.1, 1)


def test_weighted_totals_stream(no_memory, tmp_path):
    FRAME.write_csv(tmp_path / "rows.csv")
    pipe = fe.Pipeline(weight="w").scale_standard("x", by="g")
    assert "streamed" in pipe.explain(pl.scan_csv(tmp_path / "rows.csv"))
    assert_frame_equal(pipe.fit(pl.scan_csv(tmp_path / "rows.csv")).transform(FRAME), pipe.fit_transform(FRAME))


class LessFirst(fe.StatisticStep):
    def aggregates(self):
        return {"first": Aggregate(pl.Expr.first)}

    def operate(self, x, stats):
        return x - stats["first"]


def test_a_users_aggregate_is_refused_until_the_step_declines_the_weight():
    with pytest.raises(fe.FeatureError, match=r"less_first.*'w'.*`weight=None`"):
        fe.Pipeline(weight="w").add(LessFirst(), "x").fit(FRAME)
    assert fe.Pipeline(weight="w").add(LessFirst(), "x", weight=None).fit_transform(FRAME)["x"][0] == 0


def test_a_sum_gives_its_weight_to_the_steps_that_named_none():
    steps = fe.Pipeline().scale_standard("x").scale_standard("g", weight=None)
    assert [each.step.weight for each in (fe.Pipeline(weight="w") + steps).fit(FRAME).steps] == ["w", None]


def test_a_weight_that_is_gone_is_named_with_the_remedy():
    with pytest.raises(fe.FeatureError, match=r"scale_standard.*'w'.*`weight=None`"):
        fe.Pipeline(weight="w").drop("w").scale_standard("x").fit(FRAME)
