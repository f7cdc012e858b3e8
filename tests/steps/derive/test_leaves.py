import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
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


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor, GradientBoostingRegressor])
def test_leaves_are_those_of_apply(kind, monkeypatch):
    grown, fit = [], kind.fit
    monkeypatch.setattr(kind, "fit", lambda model, x, y: grown.append(model) or fit(model, x, y))
    model = kind(n_estimators=3, max_leaf_nodes=7)
    index = FRAME.fe.derive_leaves(COLUMNS, target="z", model=model).select(cs.starts_with("leaf"))
    onehot = FRAME.fe.derive_leaves(COLUMNS, target="z", model=model, output="onehot").select(cs.starts_with("leaf"))
    expected = grown[0].apply(X)
    assert np.array_equal(index.to_numpy().T, [np.unique(tree, return_inverse=True)[1] for tree in expected.T])
    assert np.array_equal(onehot.to_numpy(), OneHotEncoder().fit_transform(expected).toarray())
    assert not hasattr(model, "estimators_")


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
        ({"trees": 6000}, "max_columns"),
        ({"trees": 2, "output": "onehot", "max_columns": 3}, "max_columns"),
    ],
)
def test_faults_are_explained(options, message):
    with pytest.raises(fe.FeatureError, match=f"derive_leaves.*{message}"):
        FRAME.fe.derive_leaves(COLUMNS, target="y", **options)
