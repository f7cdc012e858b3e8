import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

import polars_fe as fe

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1000, 10))
FRAME = pl.DataFrame(X, schema=list("abcdefghij")).with_columns(
    y=(pl.col("a") > 0) & (pl.col("b") > 0), z=pl.col("a") * pl.col("b"), noise=RNG.random(1000) < 0.3
)
COLUMNS = list("abcdefghij")


def watched(kind, monkeypatch):
    grown, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda model, x, y: grown.append(model) or fit(model, x, y))
    return grown


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor, GradientBoostingRegressor])
def test_leaves_are_those_of_apply(kind, monkeypatch):
    grown = watched(kind, monkeypatch)
    model = kind(n_estimators=3, max_leaf_nodes=7)
    index = FRAME.fe.derive_leaves(COLUMNS, target="z", model=model).select(cs.starts_with("leaf"))
    onehot = FRAME.fe.derive_leaves(COLUMNS, target="z", model=model, output="onehot").select(cs.starts_with("leaf"))
    expected = grown[0].apply(X)
    assert np.array_equal(index.to_numpy().T, [np.unique(tree, return_inverse=True)[1] for tree in expected.T])
    assert np.array_equal(onehot.to_numpy(), OneHotEncoder().fit_transform(expected).toarray())
    assert not hasattr(model, "estimators_")


def test_paths_are_those_of_decision_path(monkeypatch):
    grown, model = watched(RandomForestRegressor, monkeypatch), RandomForestRegressor(3, max_depth=3)
    pipe = fe.Pipeline().derive_leaves(COLUMNS, target="z", model=model, output="path").fit(FRAME)
    paths, table = pipe.transform(FRAME).select(cs.starts_with("leaf")), pipe.steps[0].table()
    assert np.array_equal(paths.to_numpy(), grown[0].decision_path(X)[0].toarray())
    for tree, node, rule in table.rows():
        holds = pl.sql_expr(rule.replace("all rows", "true").replace("missing", "false"))
        assert FRAME.with_columns(holds=holds)["holds"].cast(pl.UInt8).equals(paths[f"leaf_{tree}_{node}"])


def reached(model, target, tmp_path):
    """New rows, with gaps and with values just past each threshold, and their leaves by a loaded pipeline."""
    gappy = FRAME.with_columns(c=pl.when(pl.col("z") < 0.5).then("c"), k=pl.col("z").sign().cast(int) + pl.col("y"))
    fe.Pipeline().derive_leaves(COLUMNS, target=target, model=model).fit(gappy).save(tmp_path / "pipe.json")
    pipe, rng = fe.Pipeline.load(tmp_path / "pipe.json"), np.random.default_rng(1)
    cuts = pipe.steps[0].state.thresholds
    new = rng.choice([*cuts, *np.nextafter(cuts, np.inf), *[np.nan, np.inf, -np.inf, 0] * 5], size=X.shape)
    return new, pipe.transform(pl.DataFrame(new, schema=COLUMNS)).select(cs.starts_with("leaf")).to_numpy()


@pytest.mark.parametrize(("kind", "target"), [(LGBMRegressor, "z"), (LGBMClassifier, "y"), (LGBMClassifier, "k")])
@pytest.mark.parametrize("least", [20, 900])
def test_leaves_are_lightgbms(kind, target, least, monkeypatch, tmp_path):
    grown, model = watched(kind, monkeypatch), kind(n_estimators=4, min_child_samples=least, verbose=-1, n_jobs=1)
    new, leaves = reached(model, target, tmp_path)
    assert np.array_equal(leaves, grown[0].booster_.predict(new, pred_leaf=True).reshape(len(new), -1))


@pytest.mark.parametrize(
    ("kind", "target"), [(HistGradientBoostingRegressor, "z"), (HistGradientBoostingClassifier, "k")]
)
def test_histogram_leaves_add_up_to_the_prediction(kind, target, monkeypatch, tmp_path):
    grown = watched(kind, monkeypatch)
    new, leaves = reached(kind(max_iter=4), target, tmp_path)
    (model,) = grown
    trees = [each.nodes for by_class in model._predictors for each in by_class]
    values = np.column_stack(
        [tree["value"][tree["is_leaf"] == 1][own] for tree, own in zip(trees, leaves.T, strict=True)]
    )
    totals = values.reshape(len(new), 4, -1).sum(axis=1) + model._baseline_prediction
    np.testing.assert_allclose(totals.squeeze(), getattr(model, "decision_function", model.predict)(new), atol=1e-12)


def test_splits_on_categories_are_refused():
    model = HistGradientBoostingRegressor(max_iter=1, categorical_features=[0])
    with pytest.raises(fe.FeatureError, match=r"derive_leaves.*categories"):
        FRAME.fe.derive_leaves("y", target="z", model=model)


@pytest.mark.parametrize("model", ["boosting", "forest"])
def test_a_card_on_the_leaves_of_noise_gives_new_rows_the_event_rate(model):
    pipe = fe.Pipeline(target="noise").derive_leaves(COLUMNS, model=model).encode_woe(cs.starts_with("leaf"))
    new = pl.DataFrame(np.random.default_rng(1).normal(size=X.shape), schema=COLUMNS)
    probability = pipe.scorecard(folds=None).fit(FRAME).transform(new)["probability"]
    assert probability.to_numpy() == pytest.approx(FRAME["noise"].mean(), abs=0.01)


def auc(target, **options):
    leaves = FRAME.fe.derive_leaves(COLUMNS, target=target, output="onehot", **options).select(cs.starts_with("leaf"))
    return cross_val_score(LogisticRegression(), leaves.to_numpy(), FRAME[target].to_numpy(), scoring="roc_auc").mean()


@pytest.mark.parametrize("model", ["boosting", "forest"])
def test_built_in_trees_find_an_interaction_and_leak_no_label(model):
    assert auc("y", model=model) > 0.98
    assert auc("noise", model=model) < 0.55


@pytest.mark.parametrize("model", ["boosting", "forest"])
def test_rare_random_events_make_almost_no_split(model):
    rng = np.random.default_rng(1)
    frame = pl.DataFrame(rng.normal(size=(5000, 10))).with_columns(y=rng.random(5000) < 0.02)
    assert fe.Pipeline().derive_leaves(cs.float(), target="y", model=model).fit(frame).steps[0].table().height <= 11


def test_unpruned_trees_would_leak():
    assert auc("noise", model=GradientBoostingRegressor(n_estimators=10, min_samples_leaf=20)) > 0.6


@pytest.mark.parametrize("model", ["boosting", "forest"])
def test_being_missing_can_be_the_signal(model):
    frame = FRAME.select("y", x=pl.when(~pl.col("y")).then(pl.col("c") - 1e9 * (pl.col("d") > 2)))
    leaves = frame.fe.derive_leaves("x", target="y", model=model, trees=1)
    assert leaves.group_by("leaf_0").agg(pl.col("y").n_unique())["y"].to_list() == [1, 1]


def test_the_table_has_each_rule():
    frame = pl.DataFrame({"x": range(100), "y": [0] * 50 + [1] * 50})
    table = fe.Pipeline().derive_leaves("x", target="y", trees=1).fit(frame).steps[0].table()
    assert table.rows() == [(0, 0, "(x <= 49.5 or missing)"), (0, 1, "x > 49.5")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "tree"}, "'boosting'"),
        ({"model": Ridge()}, "decision tree"),
        ({"model": RandomForestRegressor(), "trees": 3}, "`trees`"),
        ({"model": LGBMRegressor(n_estimators=1, zero_as_missing=True, verbose=-1)}, "zero_as_missing"),
        ({"trees": 6000}, "max_columns"),
        ({"trees": 2, "output": "onehot", "max_columns": 3}, "max_columns"),
    ],
)
def test_faults_are_explained(options, message):
    with pytest.raises(fe.FeatureError, match=f"derive_leaves.*{message}"):
        FRAME.fe.derive_leaves(COLUMNS, target="y", **options)


def test_a_card_takes_leaves_that_were_grown_on_its_own_rows_or_on_others():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.normal(size=4000), "b": rng.normal(size=4000)})
    frame = frame.with_columns(y=pl.col("a") + pl.Series(rng.normal(size=4000)) > 0)
    leaves = fe.Pipeline(target="y").derive_leaves(["a", "b"], trees=2)
    card = fe.Pipeline(target="y").encode_woe(cs.exclude("a", "b")).scorecard()
    assert (leaves + card).fit(frame[:2000]).transform(frame[2000:]).select(pl.corr("probability", "y")).item() > 0.4
    scored = (leaves.fit(frame[:2000]).frozen() + card).fit(frame[2000:]).transform(frame)
    assert scored.select(pl.corr("probability", "y")).item() > 0.4
