import subprocess
import sys

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LinearRegression

import polars_fe as fe

DATA = load_wine()
WINE = pl.DataFrame(DATA.data, DATA.feature_names).with_columns(grape=pl.Series(DATA.target_names[DATA.target]))
MODELS = ["linear", "forest", "proximity"]


def hide(frame, names, share=0.2):
    rng = np.random.default_rng(0)
    return frame.with_columns(pl.when(pl.Series(rng.random(len(frame)) > share)).then(name) for name in names)


def test_linear_is_least_squares_with_indicators_for_levels_and_gaps():
    frame = hide(WINE, ["alcohol", "hue"])
    design = frame.select("proline", pl.col("hue").fill_null(0), gap=pl.col("hue").is_null())
    design = design.hstack(frame["grape"].to_dummies(drop_first=True)).to_numpy()
    known = frame["alcohol"].is_not_null().to_numpy()
    expected = LinearRegression(tol=1e-12).fit(design[known], DATA.data[known, 0]).predict(design)
    result = frame.fe.impute_model("alcohol", using=["proline", "hue", "grape"])["alcohol"]
    np.testing.assert_allclose(result, np.where(known, DATA.data[:, 0], expected))


def test_linear_levels_are_discriminant_analysis():
    frame, using = hide(WINE, ["grape"], 0.5), ["ash", "hue", "magnesium"]
    known = frame.drop_nulls()
    model = LinearDiscriminantAnalysis(solver="lsqr").fit(known[using].to_numpy(), known["grape"].to_numpy())
    expected = frame["grape"].fill_null(pl.Series(model.predict(frame[using].to_numpy()).tolist()))
    assert frame.fe.impute_model("grape", using=using)["grape"].to_list() == expected.to_list()


def test_chained_equations_settle_where_scikit_learns_do():
    frame = hide(WINE["alcohol", "hue", "proline", "flavanoids"], ["alcohol", "hue", "proline"], 0.1)
    expected = IterativeImputer(LinearRegression(tol=1e-12), max_iter=200, tol=1e-12).fit_transform(frame.to_numpy())
    np.testing.assert_allclose(frame.fe.impute_iterative(cs.all(), rounds=40), expected, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("verb", "options"), [("impute_model", {"using": cs.all()}), ("impute_iterative", {"rounds": 2})]
)
def test_real_data_is_filled_better_than_by_the_mean_or_mode(verb, options, model):
    numbers = ["flavanoids", "proline", "color_intensity"]
    frame = hide(WINE, [*numbers, "grape"])
    columns = [*numbers, "grape"] if verb == "impute_model" else cs.all()
    result = getattr(frame.fe, verb)(columns, model=model, trees=10, **options)
    plain = frame.fe.impute_mean(numbers).fe.impute_mode("grape")
    for name in numbers:
        assert (result[name] - WINE[name]).abs().sum() < 0.8 * (plain[name] - WINE[name]).abs().sum()
    assert (result["grape"] != WINE["grape"]).sum() < 0.5 * (plain["grape"] != WINE["grape"]).sum()


@pytest.mark.parametrize("model", ["forest", "proximity"])
def test_forests_weight_all_observed_values_by_shared_leaves(model):
    frame = hide(WINE["alcohol", "hue", "proline"], ["alcohol"])
    pipe = (
        fe.Pipeline().impute_model("alcohol", using=["hue", "proline"], model=model, trees=7, tree_rows=60).fit(frame)
    )
    (equation,), variables = pipe.steps[0].state.equations, pipe.steps[0].state.variables
    features = [variables[index].standardized(frame[variables[index].name].to_numpy()) for index in equation.inputs]
    leaves, known = equation.model.forest.leaves(np.column_stack(features)), frame["alcohol"].is_not_null().to_numpy()
    shared = leaves[:, ~known, None] == leaves[:, None, known]
    weights = (shared if model == "proximity" else shared / shared.sum(axis=2, keepdims=True)).sum(axis=0)
    expected = weights @ DATA.data[known, 0] / weights.sum(axis=1)
    np.testing.assert_allclose(pipe.transform(frame)["alcohol"].to_numpy()[~known], expected)


@pytest.mark.parametrize("model", ["linear", "forest"])
def test_the_order_of_rows_and_of_selected_columns_changes_no_draw(model):
    frame = hide(WINE["alcohol", "hue", "grape"], ["alcohol", "hue", "grape"], 0.1).unique(maintain_order=True)
    pipe = fe.Pipeline().impute_iterative(cs.all(), model=model, draw=True, trees=3, rounds=2)
    turned = pipe.fit_transform(frame.reverse()[frame.columns[::-1]])
    assert_frame_equal(turned.reverse()[frame.columns], pipe.fit_transform(frame), check_exact=True)


def test_a_column_is_filled_alike_alone_or_with_others():
    frame, options = hide(WINE, ["alcohol", "hue"]), {"using": ["proline", "ash"], "model": "forest", "trees": 3}
    assert frame.fe.impute_model(["hue", "alcohol"], **options)["hue"].equals(
        frame.fe.impute_model("hue", **options)["hue"]
    )


def test_equal_rows_get_their_own_draws_and_forests_draw_observed_values():
    frame = pl.DataFrame({"x": [*range(100), *[None] * 100], "group": ["a", "b"] * 100})
    drawn = frame.fe.impute_iterative(cs.all(), model="forest", draw=True, trees=20)["x"].tail(100)
    assert drawn.n_unique() > 30
    assert set(drawn) <= set(range(100))


@pytest.mark.parametrize("model", ["linear", "forest"])
def test_text_with_very_many_levels_stays_small(model, tmp_path):
    index = np.arange(20_000)
    frame = pl.DataFrame({"id": index.astype(str), "town": np.where(index % 2, index, 0).astype(str), "x": index % 2})
    pipe = fe.Pipeline().impute_model(cs.all(), using=cs.all(), model=model, trees=2)
    result = pipe.fit_transform(hide(frame, ["id", "town", "x"], 0.01))
    pipe.save(tmp_path / "pipe.json")
    assert (tmp_path / "pipe.json").stat().st_size < 30_000
    assert result.null_count().row(0) == (0, 0, 0)
    assert (result["x"] - frame["x"]).abs().mean() < 0.001


def test_rare_levels_are_drawn_as_often_as_they_occur():
    towns = ["city"] * 1000 + [f"village {index}" for index in range(1000)]
    drawn = pl.DataFrame({"town": towns + [None] * 2000}).fe.impute_iterative("town", draw=True)["town"].tail(2000)
    assert (drawn == "city").mean() == pytest.approx(0.5, abs=0.05)
    assert drawn.n_unique() > 500
    assert set(drawn) <= set(towns)


def test_an_unseen_level_or_gap_counts_as_average():
    train = pl.DataFrame({"job": ["a", "a", "a", "b"], "pay": [10.0, 10, 10, 50]})
    new = pl.DataFrame({"job": ["b", "c", None], "pay": [None] * 3})
    pipe = fe.Pipeline().impute_model("pay", using="job").fit(train)
    assert pipe.transform(new)["pay"].to_list() == pytest.approx([50, 20, 20])


@pytest.mark.parametrize("model", MODELS)
def test_a_large_offset_loses_nothing(model):
    step = np.arange(200.0)
    frame = hide(pl.DataFrame({"moment": 1.7e12 + step, "x": step}), ["x"])
    assert (frame.fe.impute_model("x", using="moment", model=model, trees=10)["x"] - step).abs().max() < 10


def test_a_column_cannot_be_its_own_only_input():
    with pytest.raises(fe.FeatureError, match=r"impute_model.*'hue'.*using"):
        WINE.lazy().fe.impute_model("hue", using="hue")


def test_a_loaded_forest_needs_no_scikit_learn(tmp_path):
    fe.Pipeline().impute_model("hue", using="ash", model="forest", trees=2).fit(WINE).save(tmp_path / "pipe.json")
    script = """
import sys, polars as pl, polars_fe as fe
assert fe.Pipeline.load("pipe.json").transform(pl.DataFrame({"hue": [None], "ash": [2.0]}))["hue"][0] > 0
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
