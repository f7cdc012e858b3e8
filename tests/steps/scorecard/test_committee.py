"""Selection, whole points, reasons and changes to a signed card, against statsmodels and plain arithmetic."""

import math

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal

import polars_fe as fe


def loans(seed=0, rows=4000):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, rows)).round(2)
    job = rng.choice(["clerk", "nurse", "driver"], rows)
    gone = rng.random(rows) < 0.1
    risk = a + 0.6 * b + 0.3 * c + 0.7 * (job == "driver") + gone - 2
    columns = {"a": np.where(gone, np.nan, a), "b": b, "c": c, "near": b + rng.normal(0, 0.2, rows), "noise": noise}
    frame = pl.DataFrame({**columns, "job": job, "flat": 1.0, "bad": rng.random(rows) < 1 / (1 + np.exp(-risk))})
    return frame.fill_nan(None)


LOANS = loans()
BINS = fe.Pipeline(target="bad").bin_optimal(cs.all(), max_bins=5, output="woe")
WHOLE = BINS.scorecard(select="stepwise", round_points=True, points=True, reasons=2).fit(LOANS)


def logit(woe, columns):
    return sm.Logit(LOANS["bad"].to_numpy() * 1.0, sm.add_constant(woe[columns].to_numpy())).fit(disp=0)


def test_backward_selection_is_that_of_statsmodels():
    woe, left = BINS.fit(LOANS).transform(LOANS), ["a", "b", "c", "noise", "job"]
    pipe = BINS.scorecard(left, select="backward", max_pvalue=0.001, folds=None, l2=0).fit(LOANS)
    while (found := logit(woe, left)).pvalues[1:].max() > 0.001:
        left.pop(found.pvalues[1:].argmax())
    table = pipe.steps[-1].coefficients()
    assert table["column"].to_list()[1:] == left == ["a", "b", "c", "job"]
    np.testing.assert_allclose(table["coefficient"], found.params, rtol=1e-6)


@pytest.mark.parametrize("select", ["stepwise", "forward", "backward"])
def test_selection_keeps_its_limits_and_says_why_each_column_is_out(select):
    pipe = BINS.scorecard(select=select, max_pvalue=0.01, max_vif=2, max_columns=3, keep="c").fit(LOANS)
    table, path = pipe.steps[-1].coefficients()[1:], pipe.steps[-1].selection()
    assert sorted(pipe.inputs) == sorted(table["column"]) and table.height == 3 and {"a", "c"} < set(pipe.inputs)
    assert table["vif"].max() <= 2 and table["p_value"].max() <= 0.01
    out = path.filter(pl.col("action").is_in(["removed", "left out"]))
    assert sorted([*out["column"], *pipe.inputs]) == sorted(LOANS.drop("bad").columns)
    assert not out["reason"].has_nulls()
    assert_frame_equal(pipe.transform(LOANS.select(pipe.inputs)), pipe.transform(LOANS).select(pipe.features))


def test_selection_on_noise_says_so():
    with pytest.raises(fe.FeatureError, match="no column predicts"):
        BINS.scorecard(["noise", "flat"], select="forward", max_pvalue=0.001).fit(LOANS)


def test_a_column_without_a_coefficient_is_no_input():
    pipe = BINS.scorecard(reasons=2).fit(LOANS)
    assert "flat" not in pipe.inputs
    scored = pipe.transform(LOANS.select(pipe.inputs))
    assert scored["score"].equals(pipe.transform(LOANS)["score"])
    assert pipe.transform_one(LOANS.select(pipe.inputs).row(0, named=True)) == scored.row(0, named=True)


@pytest.mark.parametrize("higher", ["safer", "riskier"])
@pytest.mark.parametrize("base_apart", [False, True])
def test_whole_points_are_those_of_the_table_and_add_up(higher, base_apart):
    options = {"higher": higher, "base_apart": base_apart, "points": True, "reasons": 1}
    pipe, exact = (BINS.scorecard(["a", "job"], round_points=each, **options).fit(LOANS) for each in (True, False))
    scored, table = pipe.transform(LOANS), pipe.steps[-1].table()
    assert scored["score"].dtype == table["points"].dtype == pl.Int64
    assert scored.select(pl.sum_horizontal(cs.ends_with("_points"))).to_series().to_list() == scored["score"].to_list()
    assert set(scored["a_points"]) == set(table.filter(column="a")["points"])
    assert (scored["score"] - exact.transform(LOANS)["score"]).abs().max() <= 1.5
    odds = 50 * 2 ** ((scored["score"].to_numpy() - 600) / 20 * (1 if higher == "safer" else -1))
    np.testing.assert_allclose(scored["probability"], 1 / (1 + odds))
    usual = BINS.scorecard(["a", "job"], reasons=1).fit(LOANS).transform(LOANS)
    assert_frame_equal(exact.transform(LOANS)["probability", "reason_1"], usual["probability", "reason_1"])


def test_a_prior_shifts_the_odds():
    plain, shifted = (BINS.scorecard(prior=prior).fit(LOANS).transform(LOANS)["score"] for prior in (None, 0.02))
    rate = LOANS["bad"].mean()
    np.testing.assert_allclose(shifted - plain, 20 * math.log2(rate / (1 - rate) / (0.02 / 0.98)))


@pytest.mark.parametrize("baseline", ["best", "mean", {"a": 0.0, "b": 0.0, "c": 0.0, "job": "nurse"}])
def test_reasons_are_the_greatest_shortfalls_of_the_lenders_codes(baseline):
    columns = ["a", "b", "c", "job"]
    options = {"reason_codes": {"R1": ["b", "c"]}, "missing_codes": {"a": "R9"}, "reason_texts": {"R9": "No record"}}
    pipe = BINS.scorecard(
        columns, reasons=2, baseline=baseline, min_shortfall=5, shortfalls=True, points=True, **options
    )
    scored = pipe.fit(LOANS).transform(LOANS)
    points = scored.select(f"{name}_points" for name in columns).to_numpy()
    if isinstance(baseline, dict):
        usual = pipe.transform(pl.DataFrame([baseline | {"near": 0.0, "noise": 0.0, "flat": 1.0}]))
        yardstick = usual.select(cs.ends_with("_points")).to_numpy()
    else:
        yardstick = points.mean(axis=0) if baseline == "mean" else points.max(axis=0)
    for (a, b, c, job), value, row in zip((yardstick - points)[:300], LOANS["a"], scored.to_dicts(), strict=False):
        costs = {"R9" if value is None else "a": a, "R1": b + c, "job": job}
        ranked = sorted((code for code in costs if costs[code] >= 5), key=costs.get, reverse=True) + [None] * 2
        assert [row["reason_1"], row["reason_2"]] == ranked[:2]
        assert row["reason_1_shortfall"] == pytest.approx(costs.get(ranked[0]))
        assert row["reason_1_text"] == ("No record" if ranked[0] == "R9" else ranked[0])


def test_a_frozen_card_is_graded_on_another_sample(tmp_path):
    later = loans(1)
    graded = WHOLE.frozen().bin_quantile("score", bins=4, suffix="_grade").fit(later)
    assert_frame_equal(graded.transform(LOANS).drop("score_grade"), WHOLE.transform(LOANS))
    alone = fe.Pipeline().bin_quantile("score", bins=4).fit(WHOLE.transform(later))
    assert graded.steps[-1].cuts == alone.steps[0].cuts and len(graded) == 3
    graded.save(tmp_path / "card.json")
    assert_frame_equal(fe.Pipeline.load(tmp_path / "card.json").transform(later), graded.fit_transform(later))
    with pytest.raises(fe.FeatureError, match="frozen"):
        graded.to_sklearn().fit(later.drop("bad"), later["bad"])


def test_selectors_skip_the_labels_of_frozen_steps():
    frame = pl.DataFrame({"dpd": [0, 100, 5, 200], "x": [1.0, 2, 3, 4]})
    signed = fe.Pipeline(target="bad").derive({"bad": "dpd >= 90"}).fit(frame).frozen()
    assert signed.scale_minmax(cs.numeric()).fit(frame).steps[-1].columns == ["x"]


def test_an_override_changes_one_bin_and_is_marked(tmp_path):
    changed = WHOLE.with_points({"job": {"missing": 3}}, LOANS)
    changed.save(tmp_path / "card.json")
    changed = fe.Pipeline.load(tmp_path / "card.json")
    assert changed.steps[-1].table().filter("overridden").select("column", "label", "points").rows() == [
        ("job", "missing", 3)
    ]
    rows = LOANS.head(3).with_columns(job=pl.Series([None, "new", "nurse"]))
    assert changed.transform(rows)["job_points"].to_list() == [3, *WHOLE.transform(rows)["job_points"][1:]]
    with pytest.raises(fe.FeatureError, match="whole points"):
        WHOLE.with_points({"job": {"missing": 3.5}})


@pytest.mark.parametrize("options", [{}, {"base_apart": True, "higher": "riskier"}])
def test_recalibration_is_a_logistic_regression_on_the_score(options):
    pipe, later = BINS.scorecard(**options).fit(LOANS), loans(1).filter(pl.col("bad") | (pl.col("noise") > 0))
    found = sm.Logit(later["bad"].to_numpy() * 1.0, sm.add_constant(pipe.transform(later)["score"].to_numpy())).fit(
        disp=0
    )
    changed = pipe.recalibrated(later)
    np.testing.assert_allclose(changed.transform(later)["probability"], found.predict(), rtol=1e-6)
    assert changed.steps[0].cuts == pipe.steps[0].cuts


def test_a_card_is_built_from_its_table():
    rows = [("a", -math.inf, None, 300), ("a", 0.5, None, 250), ("a", None, None, 240)]
    rows += [("job", None, ["clerk", "nurse"], 280), ("job", None, ["driver"], 260), ("job", None, None, 255)]
    table = pl.DataFrame(rows, ["column", "lower", "levels", "points"], orient="row")
    pipe = fe.Pipeline(target="bad").with_card(table, LOANS, reasons=1)
    new = pl.DataFrame({"a": [0.5, 0.49, None], "job": ["nurse", "pilot", "driver"]})
    assert pipe.transform(new)["score", "reason_1"].rows() == [(530, "a"), (555, "job"), (500, "a")]
    assert pipe.monitor(LOANS)["psi"].abs().max() < 1e-12


def test_a_missing_number_has_its_code_although_training_had_none():
    pipe = BINS.scorecard("b", reasons=1, missing_codes={"b": "M"}).fit(LOANS)
    assert pipe.transform(LOANS[:2].with_columns(b=pl.Series([None, 9.0])))["reason_1"].to_list() == ["M", "b"]
    with pytest.warns(UserWarning, match="missing 'job'"):
        BINS.scorecard("job", reasons=1, missing_codes={"job": "M"}).fit(LOANS)


def test_reasons_of_a_given_card_follow_its_own_points():
    table = pl.DataFrame(
        {"column": "b", "lower": [None, 0, 10, None], "upper": [0, 10, None, None], "points": [10, 20, 90, 0]}
    )
    new, start = pl.DataFrame({"b": [-1.0, 1.0]}), fe.Pipeline(target="bad")
    best, mean = (start.with_card(table, LOANS, reasons=1, shortfalls=True, baseline=each) for each in ("best", "mean"))
    assert best.transform(new)["reason_1_shortfall"].to_list() == [80, 70]
    assert mean.transform(new)["reason_1_shortfall"].to_list() == [pytest.approx(10 * (LOANS["b"] >= 0).mean()), None]


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("values", [pl.col("b").round(1), pl.col("b").round()])
def test_a_cards_own_table_gives_its_scores(closed, values):
    frame, start = LOANS.with_columns(values), fe.Pipeline(target="bad")
    pipe = start.bin_custom("b", cuts=[0, 1], closed=closed, output="woe").scorecard().fit(frame)
    assert (
        start.with_card(pipe.steps[-1].table(), frame).transform(frame)["score"].equals(pipe.transform(frame)["score"])
    )


def test_a_given_card_may_group_integer_codes():
    table = pl.DataFrame({"column": "n", "levels": [[1, 3], [2], None], "points": [1, 2, 4]})
    pipe = fe.Pipeline(target="bad").with_card(table, LOANS.with_columns(n=pl.int_range(pl.len()) % 3 + 1))
    assert pipe.transform(pl.DataFrame({"n": [3, 2, 7]}))["score"].to_list() == [1, 2, 4]
