from dataclasses import replace
from typing import get_args

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from gplearn.genetic import SymbolicTransformer
from sklearn.linear_model import LinearRegression, QuantileRegressor

import polars_fe as fe
from polars_fe.steps.derive.symbolic import Function

RNG = np.random.default_rng(0)
COLUMNS = ["a", "b", "c"]
FRAME = pl.DataFrame(RNG.normal([0, 1, 2], size=(100, 3)), schema=COLUMNS).with_columns(y=pl.col("a") * pl.col("b"))


def fit(frame=FRAME, **options):
    options = {"population": 60, "generations": 2, **options}
    return fe.Pipeline().derive_symbolic(COLUMNS, target="y", **options).fit(frame)


def applied(tree, frame):
    step = fit(n=1, population=2, generations=1).steps[0]
    return replace(step, state=replace(step.state, trees=[tree])).transform(frame)["symbolic_0"].to_list()


@pytest.mark.parametrize("metric", ["pearson", "spearman"])
def test_formulas_equal_gplearns_transform(metric, monkeypatch):
    searches, original = [], SymbolicTransformer.fit
    monkeypatch.setattr(SymbolicTransformer, "fit", lambda own, *rows: searches.append(own) or original(own, *rows))
    pipe = fit(n=60, generations=1, functions=get_args(Function), metric=metric)
    new = np.random.default_rng(1).choice([0, 0.001, -0.001, 0.0011, -2, 0.5, 3], size=(300, 3))
    result = pipe.transform(pl.DataFrame(new, schema=COLUMNS)).select(cs.starts_with("symbolic"))
    finalists = iter(searches[0].transform(new).T)
    for made in result:  # They are among gplearn's, and in its order.
        assert any(np.allclose(made, each, rtol=1e-7, atol=1e-9) for each in finalists)
    formulas = " ".join(pipe.steps[0].table()["formula"])
    assert all(f"{name}(" in formulas for name in get_args(Function))


def test_the_score_is_the_correlation_of_the_column():
    pipe = fit(n=3)
    result, table = pipe.transform(FRAME), pipe.steps[0].table()
    expected = [abs(np.corrcoef(result[name], result["y"])[0, 1]) for name in table["column"]]
    assert table["score"].to_list() == pytest.approx(expected)
    assert table["score"].is_sorted(descending=True)


@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_an_error_metric_finds_the_constants_too(metric):
    frame = FRAME.with_columns(y=100 * pl.col("y") + 7)
    result = fit(frame, n=1, metric=metric, population=300).transform(frame)
    np.testing.assert_allclose(result["symbolic_0"], frame["y"], atol=1e-6)


@pytest.mark.parametrize(
    ("metric", "power", "model"), [("mse", 2, LinearRegression()), ("mae", 1, QuantileRegressor(alpha=0))]
)
def test_the_score_is_the_error_and_no_line_lowers_it(metric, power, model):
    frame = FRAME.with_columns(y=100 * pl.col("y") + 30 * np.random.default_rng(2).standard_t(2, 100))
    pipe, y = fit(frame, metric=metric), frame["y"].to_numpy()
    result, table = pipe.transform(frame), pipe.steps[0].table()
    assert table["score"].is_sorted()
    for name, _, score in table.rows():
        x = result.select(name).to_numpy()
        assert score == pytest.approx(np.mean(abs(x[:, 0] - y) ** power))
        assert score == pytest.approx(np.mean(abs(model.fit(x, y).predict(x) - y) ** power), rel=1e-5)


@pytest.mark.parametrize("metric", ["mse", "mae"])
def test_constant_columns_predict_the_centre(metric):
    frame = FRAME.with_columns(a=0.1, b=0.1, c=0.1)
    centre = frame["y"].mean() if metric == "mse" else frame["y"].median()
    assert fit(frame, n=1, metric=metric).transform(frame)["symbolic_0"].to_numpy() == pytest.approx(centre)


def test_exp_is_found_and_never_overflows():
    frame = FRAME.with_columns(y=3 * pl.col("a").exp())
    pipe = fit(frame, n=1, metric="mse", functions=["exp", "add"], population=300)
    np.testing.assert_allclose(pipe.transform(frame)["symbolic_0"], frame["y"])
    assert applied(["exp", "a"], FRAME.head(1).with_columns(a=1e9)) == pytest.approx([np.exp(80)])


def test_missing_inputs_and_undefined_results_are_null():
    frame = pl.DataFrame({"a": [None, np.nan, np.inf, 1], "b": [0.0, 0, np.inf, 0], "c": None})
    assert applied(["div", "a", "b"], frame) == [None, None, None, 1]
    assert applied(["max", "a", "b"], frame) == [None, None, np.inf, 1]
    assert applied(["log", ["sub", 0.5, 0.5]], frame) == [0] * 4


def test_nested_guards_do_not_multiply():
    tree = "b"
    for _ in range(40):
        tree = ["inv", tree]
    assert applied(tree, FRAME.head(3)) == pytest.approx(FRAME["b"].head(3).to_list())


def test_a_gap_at_fit_is_named():
    with pytest.raises(fe.FeatureError, match=r"derive_symbolic.*'b'.*missing"):
        fit(FRAME.with_columns(FRAME["b"].scatter(3, None)))
