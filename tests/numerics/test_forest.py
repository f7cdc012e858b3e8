from dataclasses import replace

import numpy as np
import pytest
from sklearn import ensemble, neighbors, tree

import polars_fe as fe
from polars_fe.steps.numerics.forest import Forest
from polars_fe.storage.codec import decode, encode

ROWS = np.random.default_rng(0).normal(size=(2500, 4))
CLASSES = np.digitize(ROWS[:, 0] + ROWS[:, 1] * ROWS[:, 2], [-0.5, 0.5])


def assert_same_leaves(model, rows):
    forest = decode(encode(Forest.of(model)))
    members = np.array(getattr(model, "estimators_", [model]), object).ravel()
    start = 0
    for member, leaves in zip(members, forest.leaves(rows), strict=True):
        nodes = np.flatnonzero(member.tree_.children_left < 0)
        np.testing.assert_array_equal(nodes[leaves - start], member.apply(rows))
        start += len(nodes)
    assert forest.leaf_count == start


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestRegressor(3, max_leaf_nodes=40, random_state=0),
        ensemble.ExtraTreesClassifier(3, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
    ],
)
def test_leaves_are_scikit_learns_even_beside_a_threshold(model):
    thresholds = Forest.of(model.fit(ROWS, CLASSES)).thresholds
    rng = np.random.default_rng(1)
    close = rng.choice(thresholds, (5000, 4)) * (1 + rng.choice([-1e-7, -1e-9, 0, 1e-9, 1e-7], (5000, 4)))
    assert_same_leaves(model, np.vstack([ROWS, close]))


@pytest.mark.parametrize("gaps_at_fit", [True, False])
def test_missing_values_go_where_scikit_learn_sends_them(gaps_at_fit):
    gappy = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.1 + 0.2 * CLASSES[:, None], np.nan, ROWS)
    model = ensemble.RandomForestClassifier(4, random_state=0).fit(gappy if gaps_at_fit else ROWS, CLASSES)
    assert_same_leaves(model, gappy)


def test_trees_without_a_split():
    assert_same_leaves(ensemble.RandomForestRegressor(2).fit(ROWS, np.ones(len(ROWS))), ROWS)


def test_arrays_that_would_mislead_the_kernel_are_refused():
    forest = Forest.of(ensemble.RandomForestRegressor(2, max_depth=3, random_state=0).fit(ROWS, CLASSES))
    for damage in [
        {"features": forest.features + 4},
        {"features": forest.features - 4},
        {"thresholds": forest.thresholds[1:]},
        {"roots": forest.roots + 1000},
        {"children": np.zeros_like(forest.children)},
        {"children": forest.children * 2},
        {"children": forest.children.astype(float)},
    ]:
        with pytest.raises(ValueError, match="forest"):
            replace(forest, **damage)
    with pytest.raises(fe.FeatureError, match="4 features"):
        forest.leaves(ROWS[:, :3])


@pytest.mark.parametrize("model", [ensemble.BaggingRegressor(), neighbors.KNeighborsRegressor()])
def test_other_models_are_refused(model):
    with pytest.raises(fe.FeatureError, match="random forest"):
        Forest.of(model.fit(ROWS[:50], CLASSES[:50]))
