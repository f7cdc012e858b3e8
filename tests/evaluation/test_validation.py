"""Intervals, bands, cut-offs and validation, against brute force, scipy and statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats

import polars_fe as fe

RNG = np.random.default_rng(0)
RISK = RNG.normal(size=800).round(1)
ROWS = pl.DataFrame(
    {
        "risk": RISK,
        "score": (-RISK + RNG.normal(size=800)).round(1),
        "probability": 1 / (1 + np.exp(1 - RISK)),
        "bad": RNG.random(800) < 1 / (1 + np.exp(1 - RISK)),
        "amount": RNG.integers(1, 100, 800),
        "w": RNG.integers(0, 4, 800),
    }
)
REPORTS = {
    "evaluate": lambda f, **more: f.fe.evaluate("score", target="bad", higher="safer", **more),
    "compare": lambda f, **more: f.fe.compare_scores(
        ["risk", "score"], target="bad", higher=("riskier", "safer"), **more
    ),
    "calibration": lambda f, **more: f.fe.calibration(target="bad", **more),
    "grades": lambda f, **more: f.fe.grades("risk", target="bad", higher="riskier", edges=[-1, 1], **more),
    "cutoffs": lambda f, **more: f.fe.cutoffs(
        "score", target="bad", higher="safer", amount="amount", gain=1, loss=2, **more
    ),
    "swaps": lambda f, **more: f.fe.swaps(
        ["risk", "score"], at=(0, 0), target="bad", higher=("riskier", "safer"), **more
    ),
}


def wins(risk):
    bad = ROWS["bad"].to_numpy()
    return (np.sign(risk[bad][:, None] - risk[~bad]) + 1) / 2


def delong(pairs):
    return np.sqrt(pairs.mean(1).var(ddof=1) / pairs.shape[0] + pairs.mean(0).var(ddof=1) / pairs.shape[1])


def test_intervals_are_delongs():
    first, second = wins(RISK), wins(-ROWS["score"].to_numpy())
    row = REPORTS["evaluate"](ROWS).row(0, named=True)
    assert (row["auc_lower"], row["auc_upper"]) == approx(stats.norm.interval(0.95, second.mean(), delong(second)))
    row, gap = REPORTS["compare"](ROWS).row(0, named=True), second - first
    assert (row["lower"], row["upper"]) == approx(stats.norm.interval(0.95, gap.mean(), delong(gap)))
    assert row["p_value"] == approx(2 * stats.norm.sf(abs(gap.mean()) / delong(gap)))


@pytest.mark.parametrize("report", REPORTS.values(), ids=REPORTS)
def test_weights_are_repeated_rows(report):
    repeated = ROWS[np.repeat(np.arange(800), ROWS["w"])]
    assert_frame_equal(report(ROWS, weight="w"), report(repeated), check_dtypes=False)


@pytest.mark.parametrize("report", REPORTS.values(), ids=REPORTS)
@pytest.mark.parametrize("outcome", [False, None])
def test_a_sample_with_one_class_or_none_stops_nothing(report, outcome):
    young = ROWS.with_columns(bad=pl.lit(outcome, pl.Boolean), part=2)
    both = report(pl.concat([ROWS.with_columns(part=1), young]), by="part")
    assert_frame_equal(both.filter(part=1).drop("part"), report(ROWS))
    assert_frame_equal(both.filter(part=2).drop("part"), report(young))


def test_calibration_is_binomial():
    table = REPORTS["calibration"](ROWS)
    for band in table.to_dicts():
        own = ROWS.filter(pl.col("probability").is_between(band["lower"], band["upper"]))
        events, predicted = own["bad"].sum(), own["probability"].mean()
        assert (band["rate_lower"], band["rate_upper"]) == approx(stats.binomtest(events, own.height).proportion_ci())
        assert band["p_value"] == approx(stats.binomtest(events, own.height, predicted, "greater").pvalue)
    assert table["brier"][0] == approx(((ROWS["probability"] - ROWS["bad"]) ** 2).mean())
    assert table["slope"][0] == approx(
        sm.Logit(ROWS["bad"].to_numpy() * 1.0, sm.add_constant(RISK)).fit(disp=0).params[1]
    )


@pytest.mark.parametrize(("score", "higher", "sign"), [("risk", "riskier", 1), ("score", "safer", -1)])
def test_grades_rise_in_risk_and_take_their_cutoffs(score, higher, sign):
    table = ROWS.fe.grades(score, target="bad", higher=higher)
    assert table.height > 2 and table["event_rate"].is_sorted() and table["grade"].is_sorted()
    assert table["count"].cum_sum()[:-1].to_list() == [
        (sign * ROWS[score] <= sign * cut).sum() for cut in table["cutoff"][:-1]
    ]


def test_gains_keeps_given_edges_and_empty_bands():
    table = ROWS.fe.gains("score", target="bad", higher="safer", edges=[0, 99])
    assert table["count"].to_list() == [(ROWS["score"] < 0).sum(), (ROWS["score"] >= 0).sum(), 0]
    assert table["event_rate"][2] is None


def test_cutoffs_are_those_of_a_filter():
    for row in REPORTS["cutoffs"](ROWS).to_dicts():
        approved = ROWS.filter(pl.col("score") >= row["cutoff"])
        assert (row["approval_rate"], row["event_rate"]) == approx((approved.height / 800, approved["bad"].mean()))
        assert row["events_avoided"] == approx(1 - approved["bad"].sum() / ROWS["bad"].sum())
        assert row["profit"] == approx((approved["amount"] * (1 - 3 * approved["bad"].cast(int))).sum())
    every = REPORTS["cutoffs"](ROWS, at=ROWS["score"].unique().to_list())
    assert (
        REPORTS["cutoffs"](ROWS, approval_rate=0.7)["cutoff"].item()
        == every.filter(pl.col("approval_rate") >= 0.7)["cutoff"].max()
    )
    assert (
        REPORTS["cutoffs"](ROWS, event_rate=0.2)["cutoff"].item()
        == every.filter(pl.col("event_rate") <= 0.2)["cutoff"].min()
    )


def test_swaps_count_each_pair_of_decisions():
    row = REPORTS["swaps"](ROWS).filter(approved_by="first").row(0, named=True)
    own = ROWS.filter(pl.col("risk") <= 0, pl.col("score") < 0)
    assert (row["count"], row["events"]) == (own.height, own["bad"].sum())


def test_validation_of_a_loaded_pipeline(tmp_path):
    fe.Pipeline().bin_optimal(["risk", "score"], target="bad", max_bins=4, output="woe").fit(ROWS).save(
        tmp_path / "bins.json"
    )
    pipe = fe.Pipeline.load(tmp_path / "bins.json")
    samples = {"same": ROWS.lazy(), "turned": ROWS.with_columns(-pl.col("risk")), "young": ROWS.drop("bad")}
    table = pipe.validate(samples | {"good": ROWS.with_columns(bad=False)})
    same, trained = table.filter(pl.col("count") > 0, sample="same"), pipe.steps[0].table().filter(pl.col("count") > 0)
    assert_frame_equal(same["woe", "iv"], trained["woe", "iv"])
    assert table.filter("reversed").select("sample", "column").unique().rows() == [("turned", "risk")]
    assert table.filter(sample="turned", column="risk")["iv"].sum() < 0
    unknown = table.filter(pl.col("sample").is_in(["young", "good"]))
    assert unknown["woe", "iv", "reversed"].count().row(0) == (0, 0, 0) and not unknown["psi"].has_nulls()


def test_a_float32_score_on_the_cutoff_is_approved():
    frame = pl.DataFrame({"s": [0.1, 0.7], "bad": [1, 0]}, schema_overrides={"s": pl.Float32})
    assert frame.fe.cutoffs("s", at=0.7, higher="safer")["count"].item() == 1
    assert frame.fe.gains("s", target="bad", edges=[0.7], higher="safer")["count"].to_list() == [1, 1]
    assert frame.fe.swaps(["s", "s"], at=(0.7, 0.7), higher="safer")["count"].to_list() == [1, 0, 0, 1]
