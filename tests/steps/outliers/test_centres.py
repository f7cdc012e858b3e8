import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans


def test_mahalanobis_agrees_with_scipy_and_ignores_redundant_columns():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)) + 1e6
    expected = cdist(points, [points.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(points.T)))[:, 0]
    for matrix in (points, np.column_stack([points, points[:, 0] - points[:, 1], np.ones(300)])):
        assert_allclose(pl.DataFrame(matrix).fe.outlier_mahalanobis(cs.all())["mahalanobis_score"], expected, rtol=1e-6)


@pytest.mark.parametrize(("offset", "size", "tolerance"), [(0, 200, 1e-6), (1e10, 200, 1e-3), (0, 20_000, 0.1)])
def test_a_small_cluster_is_measured_from_the_large_ones(offset, size, tolerance):
    centres = np.repeat(30 * np.eye(4, 5), [size, size, size, size // 20], axis=0)
    points = centres + np.random.default_rng(1).normal(size=centres.shape)
    peer = KMeans(4, n_init=3, random_state=0).fit(points)
    large = peer.cluster_centers_[np.bincount(peer.labels_) == size]
    scores = pl.DataFrame(points + offset).fe.outlier_cluster(cs.all(), clusters=4, standardize=False)["cluster_score"]
    assert_allclose(scores, cdist(points, large).min(axis=1), atol=tolerance)


def test_there_may_be_more_clusters_than_distinct_rows():
    frame = pl.DataFrame({"x": [0] * 10 + [4] * 10 + [9]})
    assert frame.fe.outlier_cluster("x", standardize=False)["cluster_score"].to_list() == [0] * 20 + [5]


def test_the_names_of_columns_move_no_score():
    points = np.random.default_rng(0).normal(size=(300, 3)).round(1)
    scores = [
        pl.DataFrame(points, schema=list(names)).fe.outlier_cluster(list(names))[:, -1] for names in ("abc", "zya")
    ]
    np.testing.assert_allclose(*scores, rtol=1e-9)
