import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from statsmodels.stats.outliers_influence import variance_inflation_factor

import polars_fe as fe
from polars_fe.scorecard.logistic import Design, regress
from tests.steps.scorecard.loans import FEATURES, binned, make_loans

LOANS = make_loans()


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_regression_agrees_with_statsmodels(weight):
    pipe = binned(weight=weight).scorecard(target="bad", weight=weight, l2=0, folds=None).fit(LOANS)
    rows = pipe.transform(LOANS[np.repeat(np.arange(LOANS.height), LOANS["w"])] if weight else LOANS)
    x = sm.add_constant(pipe[:"scorecard"].transform(rows)[FEATURES].to_numpy())
    model = sm.Logit(rows["bad"].to_numpy(), x).fit(disp=0, tol=1e-12)
    ours = pipe.steps[-1].coefficients()
    assert ours["column"].to_list() == ["(intercept)", *FEATURES]
    assert ours["coefficient"].to_numpy() == approx(model.params, rel=1e-10)
    assert ours["std_error"].to_numpy() == approx(model.bse, rel=1e-9)
    assert ours["p_value"].to_numpy() == approx(model.pvalues, rel=1e-6, abs=0)
    assert ours["vif"][1:].to_list() == approx([variance_inflation_factor(x, place) for place in (1, 2, 3)])
    assert rows["probability"].to_numpy() == approx(model.predict(x))


def test_the_penalty_is_scikit_learns():
    pipe = binned().scorecard(target="bad", l2=25, folds=None).fit(LOANS)
    model = LogisticRegression(C=1 / 25, tol=1e-12, solver="newton-cholesky")
    model.fit(pipe[:"scorecard"].transform(LOANS)[FEATURES].to_numpy(), LOANS["bad"])
    assert pipe.steps[-1].coefficients()["coefficient"].to_list() == approx([*model.intercept_, *model.coef_[0]])


@pytest.mark.parametrize("seed", range(60))
def test_the_optimum_meets_the_kkt_conditions(seed):
    rng = np.random.default_rng(seed)
    codes, values = list(rng.integers(0, 4, (6, 300))), list(rng.normal(size=(6, 4)) * 3)
    codes[5], values[5] = codes[0], values[0] * (1 + seed % 2)
    x = np.column_stack([np.ones(300), *(each[code] for each, code in zip(values, codes, strict=True))])
    signal = x @ (np.abs(rng.normal(size=7)) if seed % 5 == 0 else rng.normal(size=7))
    noise = rng.logistic(size=300) * (seed % 5 > 0)
    events, weights, l2 = signal + noise > np.median(signal), rng.exponential(size=300), [0, 1e-3, 1][seed % 3]
    beta = regress(Design(codes, values, events, weights), l2).coefficients
    gradient = x.T @ (weights * (expit(x @ beta) - events)) + l2 * np.append(0, beta[1:])
    assert beta[1:].min() >= 0
    assert gradient[np.append(True, beta[1:] > 0)] == approx(0, abs=1e-8)
    assert gradient.min() > -1e-8


def test_separation_is_finite_and_warned_of_without_a_penalty():
    frame = pl.DataFrame({"x": range(100), "bad": [0] * 50 + [1] * 50})
    with pytest.warns(UserWarning, match="separate"):
        scored = binned("x").scorecard(target="bad", l2=0, folds=None).fit_transform(frame)
    assert scored["score"].is_finite().all()
    assert scored["probability"].to_numpy() == approx(frame["bad"].to_numpy(), abs=1e-9)


def test_copies_share_a_coefficient_and_a_constant_gets_none():
    frame, options = LOANS.with_columns(copy="age", flat=1).with_row_index(), {"l2": 0, "fold_by": "index"}
    alone = binned("age").scorecard(target="bad", **options).fit(frame).steps[-1].coefficients()["coefficient"][1]
    table = binned(["age", "copy", "flat"]).scorecard(target="bad", **options).fit(frame).steps[-1].coefficients()
    assert table["coefficient"][1:3].sum() == approx(alone, rel=1e-9)
    assert table["vif"].to_list() == [None, np.inf, np.inf, None]
    assert table.row(3)[1:4] == (0, None, None)


def test_scores_and_reasons_follow_from_the_table_also_for_unseen_values():
    new = pl.concat([LOANS, LOANS.head(2).with_columns(job=pl.Series(["pilot", None]), age=None)])
    pipe = binned(unseen="worst").scorecard(target="bad", reasons=4).fit(LOANS)
    table, scored = pipe.steps[-1].table(), pipe.transform(new)
    labels = binned(output="label").fit(LOANS).transform(new)[FEATURES].cast(pl.String).fill_null("unlisted")
    points = {(column, label): each for column, label, each in table.select("column", "label", "points").rows()}
    best = dict(table.group_by("column").agg(pl.max("points")).rows())
    for row, result in zip(labels.rows(named=True), scored.rows(named=True), strict=True):
        own = {name: points[name, label] for name, label in row.items()}
        assert result["score"] == own["debt"] + own["age"] + own["job"]
        costly = sorted((name for name in own if own[name] < best[name]), key=lambda name: own[name] - best[name])
        assert [result[f"reason_{rank}"] for rank in (1, 2, 3, 4)] == [*costly, None, None, None, None][:4]


def test_the_scale():
    scored = binned().scorecard(target="bad", base_score=500, base_odds=20, pdo=40).fit_transform(LOANS)
    risk = scored["probability"].to_numpy()
    assert scored["score"].to_numpy() == approx(500 + 40 * np.log2((1 - risk) / risk / 20))


def test_the_default_columns_are_the_woe_that_survives():
    pipe = binned(suffix="_woe").scale_standard(["debt", "age_woe"]).scale_standard("job_woe", suffix="_z")
    pipe = pipe.bin_width("w").encode_woe("job", target="bad").scorecard(target="bad").fit(LOANS)
    assert pipe.steps[-1].columns == ["job", "debt_woe", "job_woe"]


def test_a_dropped_column_is_not_taken():
    class Drop(fe.Step):
        def fit(self, frame, columns, context):
            return None

        def dropped(self, present, columns, state):
            return columns

    assert binned().add(Drop(), "age").scorecard(target="bad").fit(LOANS).steps[-1].columns == ["debt", "job"]


@pytest.mark.parametrize(
    ("pipe", "message"),
    [
        (binned(output="index").scorecard(target="bad"), "no WOE column"),
        (binned(suffix="_woe").scorecard("age", target="bad"), "'age'.*'age_woe'"),
        (binned(event=0).scorecard(target="bad"), "same `event`"),
        (binned().scorecard(target="bad").scorecard(target="bad"), "no WOE column"),
        (binned().scorecard(target="bad") + binned().scorecard(target="bad"), "'score'.*overwritten"),
    ],
)
def test_mistakes_are_named(pipe, message):
    with pytest.raises(fe.FeatureError, match=f"scorecard.*{message}"):
        pipe.fit(LOANS)


def test_a_wide_card():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.integers(0, 2, (400, 300))).with_columns(bad=rng.integers(0, 2, 400))
    scored = fe.Pipeline().bin_custom(cs.all(), cuts=[1], target="bad", output="woe").scorecard(target="bad", reasons=1)
    assert scored.fit_transform(frame)["probability"].mean() == approx(frame["bad"].mean())
