import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from polars_fe.core.whitening import centre_and_scale, project, whitening_matrix


def whiten(points):
    centre, scale = centre_and_scale(points)
    standardized = (points - centre) / scale
    return project(standardized, whitening_matrix(standardized))


@pytest.fixture
def points():
    rng = np.random.default_rng(0)
    return rng.normal(size=(80, 3)) @ rng.normal(size=(3, 3))


@pytest.mark.parametrize("unit", [1, 1e-300, 1e300])
def test_moments_hold_at_any_magnitude(points, unit):
    assert_allclose(centre_and_scale(points * unit), [points.mean(axis=0) * unit, points.std(axis=0) * unit])


def test_a_constant_column_is_centred_exactly_and_has_scale_one():
    assert_array_equal(centre_and_scale(np.full((7, 1), 0.1)), [[0.1], [1.0]])


def test_whitened_distance_is_mahalanobis_whatever_the_units(points):
    assert_allclose(pdist(whiten(points * [1e-9, 1, 1e9])), pdist(points, "mahalanobis"))


def test_constant_and_dependent_columns_add_nothing(points):
    padded = np.column_stack([points, points[:, 0] - 2 * points[:, 1], np.full(len(points), 0.1)])
    assert_allclose(pdist(whiten(padded)), pdist(points, "mahalanobis"))


def test_a_row_is_projected_alone_as_in_its_batch(points):
    assert_array_equal(project(points[5:6], points[:3]), project(points, points[:3])[5:6])
    assert_allclose(project(points, points[:3]), points @ points[:3])
