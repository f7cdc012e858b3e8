import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from pytest import approx
from sklearn import feature_selection as sk
from sklearn.datasets import load_breast_cancer

import polars_fe as fe

X, Y = load_breast_cancer(return_X_y=True)
NAMES = [f"x{place}" for place in range(30)]
FRAME = pl.DataFrame(X, schema=NAMES).with_columns(y=Y)


def kept_by(selector):
    return [*selector.fit(X, Y).get_feature_names_out(), "y"]


@pytest.mark.parametrize("method", ["f", sk.f_classif])
@pytest.mark.parametrize(
    ("options", "selector"),
    [
        ({"k": 7}, sk.SelectKBest(k=7)),
        ({"k": 99}, sk.SelectKBest(k="all")),
        ({"share": 0.2}, sk.SelectPercentile(percentile=20)),
        ({"alpha": 1e-3}, sk.SelectFpr(alpha=1e-3)),
    ],
)
def test_agrees_with_scikit_learn(method, options, selector):
    assert FRAME.fe.select_best(cs.all(), target="y", method=method, **options).columns == kept_by(selector)


@pytest.mark.parametrize("count", [2, 5, 6, 11, 30])
def test_a_share_keeps_the_count_of_select_percentile(count):
    for percent in (1, 10, 25, 33, 50, 60, 75, 99, 100):
        expected = sk.SelectPercentile(percentile=percent).fit(X[:, :count], Y).get_support().sum()
        assert (
            FRAME.select(*NAMES[:count], "y").fe.select_best(cs.all(), target="y", share=percent / 100).width
            == expected + 1
        )


@pytest.mark.parametrize(("threshold", "statistic", "factor"), [("median", np.median, 1), ("0.1*mean", np.mean, 0.1)])
def test_variance_relative_to_the_others(threshold, statistic, factor):
    step = fe.Pipeline().select_variance(NAMES, threshold=threshold).fit(FRAME).steps[0]
    expected = factor * statistic(X.var(axis=0))
    assert step.transform(FRAME).columns == kept_by(sk.VarianceThreshold(expected))
    assert step.table()["threshold"].to_numpy() == approx(expected)
    with pytest.raises(fe.FeatureError, match=r"select_variance.*'median'"):
        FRAME.fe.select_variance(NAMES, threshold="middle")


def test_the_inverse_is_scikit_learns():
    theirs, pipe = sk.SelectKBest(k=7).fit(X, Y), fe.Pipeline(target="y").select_best(NAMES, k=7).fit(FRAME)
    restored = pipe.inverse_transform(pipe.transform(FRAME))
    assert np.array_equal(restored.drop("y").to_numpy(), theirs.inverse_transform(theirs.transform(X)))
    with pytest.raises(fe.FeatureError, match=r"(?s)select_best.*not in the frame"):
        pipe.inverse_transform(FRAME.select("y"))


def test_variance_agrees_with_scikit_learn():
    step = fe.Pipeline().select_variance(NAMES, threshold=0.01).fit(FRAME.lazy()).steps[0]
    assert step.transform(FRAME).columns == kept_by(sk.VarianceThreshold(0.01))
    assert step.table()["score"].to_list() == approx(sorted(X.var(axis=0), reverse=True))
    assert pl.DataFrame({"a": [0, 1], "b": [0, 2]}).fe.select_variance(cs.all(), threshold=0.25).columns == ["b"]


def test_correlations_count_by_absolute_value_and_ties_go_by_name():
    frame = pl.DataFrame({"weak": [1, 3, 2, 4], "up": [1, 2, 3, 4], "down": [4, 3, 2, 1], "y": [1.0, 2, 3, 4]})
    table = (
        fe.Pipeline().select_best(cs.all(), target="y", method="spearman", threshold=0.9).fit(frame).steps[0].table()
    )
    assert table.drop("p_value").rows() == [("down", -1, 1, True), ("up", 1, 2, True), ("weak", approx(0.8), 3, False)]


def test_a_score_function_is_not_saved(tmp_path):
    pipe = fe.Pipeline().select_best(cs.all(), target="y", method=sk.chi2, k=3).fit(FRAME)
    pipe.save(tmp_path / "pipe.json")
    loaded = fe.Pipeline.load(tmp_path / "pipe.json")
    assert loaded.transform(FRAME).columns == kept_by(sk.SelectKBest(sk.chi2, k=3))
    with pytest.raises(fe.FeatureError, match=r"select_best.*chi2.*refitted"):
        loaded.fit(FRAME)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "got none"),
        ({"k": 1, "share": 0.5}, "got 'k', 'share'"),
        ({"share": 0}, "`share`"),
        ({"method": "iv", "alpha": 0.05}, "p-value"),
        ({"method": sk.r_regression, "alpha": 0.05}, "column.*no p-value"),
        ({"target": None, "k": 1}, "needs a target"),
    ],
)
def test_options_that_do_not_hold_together(options, message):
    with pytest.raises(fe.FeatureError, match=f"select_best.*{message}"):
        FRAME.fe.select_best(NAMES, **{"target": "y", **options})
