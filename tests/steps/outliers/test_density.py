import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import LocalOutlierFactor

import polars_fe as fe


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "mahalanobis"])
def test_agrees_with_scikit_learn_on_training_and_new_rows(metric):
    train, new = np.split(np.random.default_rng(0).normal(size=(700, 3)) ** 3 * [1, 10, 100], [600])
    pipe = fe.Pipeline().outlier_lof(cs.all(), metric=metric)
    scale = train.std(axis=0)
    options = {"metric_params": {"V": np.cov((train / scale).T)}} if metric == "mahalanobis" else {}
    peer = LocalOutlierFactor(metric=metric, novelty=True, **options).fit(train / scale)
    assert_allclose(pipe.fit_transform(pl.DataFrame(train))["lof_score"], -peer.negative_outlier_factor_, rtol=1e-7)
    assert_allclose(pipe.transform(pl.DataFrame(new))["lof_score"], -peer.score_samples(new / scale), rtol=1e-7)


def by_definition(points, scale, k):
    rows, place, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    distances = np.sqrt((((rows[:, None] - rows) / scale) ** 2).sum(axis=2))
    near = np.argsort(distances, axis=1, kind="stable")[:, : k + 1]  # The row itself comes first.
    distances = np.take_along_axis(distances, near, axis=1)
    weights = counts[near] - (np.arange(k + 1) == 0)
    density = 1 / np.average(np.maximum(distances, distances[:, -1][near]), weights=weights, axis=1)
    return (np.average(density[near], weights=weights, axis=1) / density)[place]


@pytest.mark.parametrize("standardize", [True, False])
def test_duplicates_are_weighted_and_ties_go_to_the_smallest_row(standardize):
    points = np.random.default_rng(1).poisson([4, 9], (2000, 2))
    expected = by_definition(points, points.std(axis=0) if standardize else 1, k=5)
    for order in (slice(None), slice(None, None, -1)):
        scores = pl.DataFrame(points[order]).fe.outlier_lof(cs.all(), k=5, standardize=standardize)["lof_score"]
        assert_allclose(scores, expected[order], rtol=1e-7)


def test_a_pile_and_the_rows_beside_it_score_near_one():
    x = np.concatenate([np.zeros(5000), np.random.default_rng(2).normal(size=300), [30]])
    scores = pl.DataFrame({"x": x}).fe.outlier_lof("x")["lof_score"].to_numpy()
    assert_allclose(scores[np.abs(x) < 0.2], 1, atol=0.5)
    assert scores.argmax() == len(x) - 1


def test_one_distinct_row_is_ordinary_and_any_other_is_not():
    pipe = fe.Pipeline().outlier_lof("x")
    assert pipe.fit_transform(pl.DataFrame({"x": [7, 7, 7]}))["lof_score"].to_list() == [1, 1, 1]
    assert pipe.transform(pl.DataFrame({"x": [7, 8]}))["lof_score"].to_list() == [1, np.inf]


def test_too_few_distinct_rows_are_refused():
    with pytest.raises(fe.FeatureError, match=r"outlier_lof.*21 distinct rows.*got 3"):
        pl.DataFrame({"x": [1, 2, 3] * 50}).fe.outlier_lof("x")
