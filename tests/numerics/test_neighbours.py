import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from polars_fe.steps.numerics.neighbours import NeighbourIndex

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "grid": lambda rng, size: rng.integers(0, 4, size).astype(float),
    "constant": lambda rng, size: np.full(size, 7.0),
    "offset": lambda rng, size: 1.7e15 + rng.integers(0, 1000, size),
    "sorted": lambda rng, size: np.sort(rng.normal(size=size), axis=0),
    "mostly zero": lambda rng, size: rng.integers(1, 10**6, size) * (rng.random(size) < 0.1) * 1.0,
}


def brute_force(points, k, metric, new=None):
    distances = cdist(points if new is None else new, points, "cityblock" if metric == "manhattan" else metric)
    if new is None:
        np.fill_diagonal(distances, np.inf)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows


@pytest.mark.parametrize("shape", SHAPES)
@given(
    size=st.sampled_from([2, 5, 63, 64, 65, 128, 129, 400]),
    dimensions=st.sampled_from([1, 2, 3, 4, 5, 8, 11]),
    k=st.sampled_from([1, 2, 10, 63, 64, 65, 200]),
    metric=st.sampled_from(["euclidean", "manhattan"]),
    new_rows=st.sampled_from([0, 0, 1, 150]),
    seed=st.integers(0, 100),
)
def test_matches_brute_force_with_ties_to_the_smallest_row(shape, size, dimensions, k, metric, new_rows, seed):
    rng = np.random.default_rng(seed)
    points = SHAPES[shape](rng, (size, dimensions))
    new = SHAPES[shape](rng, (new_rows, dimensions)) + seed % 3 if new_rows else None
    k = min(k, size - (new is None))
    distances, rows = brute_force(points, k, metric, new)
    index = NeighbourIndex(points, metric)
    found = index.query(k, new)
    assert_array_equal(found.rows, rows)
    assert_allclose(found.distances, distances, rtol=1e-14)
    sums = index.summarize(lambda near: near.distances.sum(axis=1), k, new, with_rows=False)
    assert_array_equal(sums, found.distances.sum(axis=1))


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("manhattan", 1)])
def test_matches_scipy_when_the_work_is_shared_between_threads(metric, p):
    points, new = np.split(np.random.default_rng(0).lognormal(size=(150_000, 3)), [140_000])
    index, reference = NeighbourIndex(points, metric), KDTree(points)
    distances, rows = reference.query(points, 4, p=p)
    found = index.query(3)
    assert_array_equal(found.rows, rows[:, 1:])
    assert_allclose(found.distances, distances[:, 1:], rtol=1e-14)
    assert_array_equal(index.query(4, new).rows, reference.query(new, 4, p=p)[1])


def test_a_large_pile_of_duplicates_yields_its_first_rows():
    found = NeighbourIndex(np.ones((200_000, 2))).query(2)
    assert found.rows[:2].tolist() == [[1, 2], [0, 2]]
    assert (found.rows[2:] == [0, 1]).all()
    assert not found.distances.any()


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_squares_neither_overflow_nor_vanish(unit):
    found = NeighbourIndex(unit * np.array([[0.0, 0.0], [3.0, 4.0], [9.0, 12.0]])).query(1)
    assert_allclose(found.distances[:, 0], unit * np.array([5, 5, 10]))


def test_one_huge_value_leaves_the_other_distances_alone():
    found = NeighbourIndex(np.array([[0.0], [1.0], [3.0], [1e300]])).query(1)
    assert_allclose(found.distances[:, 0], [1, 1, 2, 1e300])


def test_the_points_are_not_changed():
    points = np.asfortranarray(np.random.default_rng(0).normal(size=(300, 2)))
    before = points.copy()
    NeighbourIndex(points).query(1, points)
    assert_array_equal(points, before)


def test_no_new_points_have_no_neighbours():
    assert NeighbourIndex(np.eye(3)).query(2, np.empty((0, 3))).rows.shape == (0, 2)


@pytest.mark.parametrize(
    ("k", "new"), [(0, None), (3, None), (4, np.eye(3)), (1, np.eye(2)), (1, np.full((1, 3), np.nan))]
)
def test_impossible_queries_are_refused(k, new):
    with pytest.raises(ValueError, match="must"):
        NeighbourIndex(np.eye(3)).query(k, new)
