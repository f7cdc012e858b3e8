"""The search by cells, exact and approximate, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from polars_fe.steps.impute.knn import DonorIndex
from polars_fe.steps.numerics.neighbours import NeighbourIndex
from tests.numerics.test_neighbours import SHAPES as PLAIN_SHAPES
from tests.numerics.test_neighbours import brute_force

SHAPES = PLAIN_SHAPES | {
    "heavy tails": lambda rng, size: rng.standard_cauchy(size) ** 3,
    "unlike scales": lambda rng, size: rng.normal(size=size) * 10.0 ** np.linspace(-9, 9, size[1]),
    "far clusters": lambda rng, size: rng.normal(size=size) * 1e-3 + 1e9 * rng.integers(0, 3, (size[0], 1)),
    "piles": lambda rng, size: rng.normal(size=(9, size[1]))[rng.integers(0, 9, size[0])],
    "a far constant": lambda rng, size: np.where(np.arange(size[1]) == 0, 1e15 + 0.125, rng.normal(size=size) * 1e-9),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-100,
}
SEARCHES = {
    "size": st.sampled_from([2, 31, 33, 300, 1500]),
    "dimensions": st.sampled_from([1, 2, 7, 20]),
    "k": st.sampled_from([1, 3, 10, 100]),
    "metric": st.sampled_from(["euclidean", "manhattan"]),
    "seed": st.integers(0, 100),
}


def by(index, *, tree):
    index._tree_is_quicker = lambda k, queries: tree
    return index


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=15)
@given(**SEARCHES, new_rows=st.sampled_from([0, 0, 1, 70]))
def test_cells_give_the_bits_of_the_tree(shape, size, dimensions, k, metric, new_rows, seed):
    rng = np.random.default_rng(seed)
    points = SHAPES[shape](rng, (size, dimensions))
    new = SHAPES[shape](rng, (new_rows, dimensions)) * (1, 1, 1e40)[seed % 3] if new_rows else None
    k = min(k, size - (new is None))
    found, of_tree = (by(NeighbourIndex(points, metric), tree=tree).query(k, new) for tree in (False, True))
    assert_array_equal(found.rows, of_tree.rows)
    assert_array_equal(found.distances, of_tree.distances)
    assert_allclose(found.distances, brute_force(points, k, metric, new)[0], rtol=1e-14)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=10)
@given(**SEARCHES, probes=st.sampled_from([1, 2, 50]))
def test_probes_give_true_distances_that_are_never_too_low(shape, size, dimensions, k, metric, probes, seed):
    points, k = SHAPES[shape](np.random.default_rng(seed), (size, dimensions)), min(k, size - 1)
    index = NeighbourIndex(points, metric)
    centres, exact = index.learn_centres(seed), index.query(k)
    found = index.probing(centres, probes).query(k)
    assert (found.distances >= exact.distances).all()
    gaps = np.abs(points[found.rows] - points[:, None])
    assert_allclose(found.distances, gaps.sum(axis=2) if metric == "manhattan" else np.linalg.norm(gaps, axis=2))
    assert all(len({row, *near}) == k + 1 for row, near in enumerate(found.rows.tolist()))
    assert_array_equal(index.probing(centres, None).query(k).rows, exact.rows)


@pytest.mark.parametrize("shape", ["normal", "grid", "piles", "heavy tails", "mostly zero"])
@settings(max_examples=12)
@given(size=SEARCHES["size"], dimensions=SEARCHES["dimensions"], k=SEARCHES["k"], seed=SEARCHES["seed"])
def test_fills_by_cells_have_the_bits_of_the_tree(shape, size, dimensions, k, seed):
    rng = np.random.default_rng(seed)
    points, queries = SHAPES[shape](rng, (size, dimensions)), SHAPES[shape](rng, (60, dimensions))
    queries[rng.random(queries.shape) < 0.3] = np.nan
    classes = 3 * (seed % 2)
    values = rng.integers(0, 3, size) * 1.0 if classes else rng.normal(size=size)
    found, of_tree = (by(DonorIndex(points, values, k, classes), tree=tree).estimate(queries) for tree in (False, True))
    assert_array_equal(found, of_tree)


def test_the_tree_is_left_only_where_it_prunes_little():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(20_000, 20))
    on_a_plane = rng.normal(size=(20_000, 2)) @ rng.normal(size=(2, 20))
    assert not NeighbourIndex(wide)._tree_is_quicker(10, wide)
    assert NeighbourIndex(on_a_plane)._tree_is_quicker(10, on_a_plane)
