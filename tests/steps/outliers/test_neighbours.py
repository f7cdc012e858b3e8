import math

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import polars_fe as fe
from polars_fe.steps.numerics import neighbours


def scores(frame, **options):
    return frame.fe.outlier_knn(cs.all(), **options)["knn_score"].to_list()


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("aggregate", ["kth", "mean"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "mahalanobis"])
def test_matches_scikit_learn_on_training_and_new_rows(metric, aggregate, standardize):
    rng = np.random.default_rng(0)
    train, new = np.split(rng.lognormal(size=(400, 3)) @ rng.normal(size=(3, 3)) * [1, 10, 1000], [300])
    train[:20] = train[20:40]
    new[0] = train[50]
    scale = StandardScaler(with_std=standardize).fit(train).transform
    covariance = {"VI": np.linalg.inv(np.cov(scale(train).T))} if metric == "mahalanobis" else None
    model = NearestNeighbors(n_neighbors=4, metric=metric, metric_params=covariance).fit(scale(train))

    pipe = fe.Pipeline().outlier_knn(cs.all(), k=4, metric=metric, aggregate=aggregate, standardize=standardize)
    results = pipe.fit_transform(pl.DataFrame(train)), pipe.transform(pl.DataFrame(new))
    for result, (distances, _) in zip(results, [model.kneighbors(), model.kneighbors(scale(new))], strict=True):
        assert_allclose(result["knn_score"], distances[:, -1] if aggregate == "kth" else distances.mean(axis=1))


def test_a_streamed_frame_is_indexed_once_and_scored_exactly(monkeypatch):
    points = np.random.default_rng(0).normal(size=(250_000, 2))
    built, build = [], neighbours.build_tree
    monkeypatch.setattr(neighbours, "build_tree", lambda rows, shift=0: built.append(len(rows)) or build(rows, shift))
    pipe = fe.Pipeline().outlier_knn(cs.all(), k=2, standardize=False)
    result = pipe.fit_transform(pl.LazyFrame(points)).collect()
    assert_allclose(result["knn_score"], KDTree(points).query(points, 3)[0][:, 2])
    pipe.transform(pl.DataFrame(points[:1]))
    assert built == [250_000, 1]


def test_a_training_row_that_rounds_differently_is_still_not_its_own_neighbour():
    frame = pl.DataFrame({"x": [0.0, 1.0, 3.0]})
    step = fe.Pipeline().outlier_knn("x", k=1, standardize=False).fit(frame).steps[0]
    assert_allclose(step.transform_training(frame * (1 + 1e-15))["knn_score"], [1, 1, 2])


def test_incomplete_rows_score_null_and_are_nobodys_neighbour():
    frame = pl.DataFrame({"x": [0.0, 0.1, 0.1, 0.1, 2.0], "y": [0.0, None, math.nan, math.inf, 0.0]})
    assert scores(frame, k=1) == [2, None, None, None, 2]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "mahalanobis"])
def test_constant_columns_score_zero(metric):
    assert scores(pl.DataFrame({"x": [0.1] * 7, "y": [1e9] * 7}), metric=metric) == [0] * 7


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_a_large_offset_changes_nothing(metric):
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 100, (200, 2)))
    assert_allclose(scores(frame + 1_700_000_000_000, metric=metric), scores(frame, metric=metric), rtol=1e-9)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_new_row_too_far_to_measure_scores_infinity(standardize):
    pipe = fe.Pipeline().outlier_knn("x", k=1, standardize=standardize).fit(pl.DataFrame({"x": [0.0, 0.001]}))
    assert pipe.transform(pl.DataFrame({"x": [1.7e308, 0.0]}))["knn_score"].to_list() == [math.inf, 0]


def test_too_few_complete_rows_are_refused():
    with pytest.raises(fe.FeatureError, match=r"outlier_knn: k=2 needs at least 3 rows.*'x'.*got 2\. Lower `k`"):
        scores(pl.DataFrame({"x": [1, 2, None]}), k=2)


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 1.5}, {"metric": "cosine"}, {"aggregate": "max"}])
def test_impossible_options_are_refused(options):
    with pytest.raises(fe.FeatureError, match=f"outlier_knn: `{next(iter(options))}`"):
        fe.Pipeline().outlier_knn("x", **options)


def test_the_table_shows_how_columns_were_standardized():
    pipe = fe.Pipeline().outlier_knn(["x", "y"], k=1).fit(pl.DataFrame({"x": [1, 5], "y": [3, 3]}))
    assert pipe.steps[0].table().rows() == [("x", 3, 2), ("y", 3, 1)]
