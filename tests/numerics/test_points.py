import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from polars_fe.steps.numerics.points import ScaledSpace


def whiten(points):
    return ScaledSpace.learn(points, standardize=False, whiten=True).place(points)


@pytest.fixture
def points():
    rng = np.random.default_rng(0)
    return rng.normal(size=(80, 3)) @ rng.normal(size=(3, 3))


@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_moments_hold_at_any_magnitude(points, unit):
    space = ScaledSpace.learn(points * unit, standardize=True)
    assert_allclose([space.centre, space.scale], [points.mean(axis=0) * unit, points.std(axis=0) * unit])


def test_a_constant_column_is_centred_exactly_and_has_scale_one():
    space = ScaledSpace.learn(np.full((7, 1), 0.1), standardize=True)
    assert_array_equal([space.centre, space.scale], [[0.1], [1.0]])


def test_whitened_distance_is_mahalanobis_whatever_the_units(points):
    assert_allclose(pdist(whiten(points * [1e-9, 1, 1e9])), pdist(points, "mahalanobis"))


def test_constant_and_dependent_columns_add_nothing(points):
    padded = np.column_stack([points, points[:, 0] - 2 * points[:, 1], np.full(len(points), 0.1)])
    assert_allclose(pdist(whiten(padded)), pdist(points, "mahalanobis"))


def test_a_new_point_off_the_plane_of_dependent_columns_is_far():
    space = ScaledSpace.learn(np.array([[-1.0, -1.0], [1.0, 1.0]]), standardize=True, whiten=True)
    assert_allclose(np.linalg.norm(space.place(np.array([[30.0, -30.0]]))), np.hypot(30, 30))


def test_a_row_is_placed_alone_as_in_its_batch(points):
    space = ScaledSpace.learn(points, standardize=True, whiten=True)
    assert_array_equal(np.vstack([space.place(row[None]) for row in points]), space.place(points))
