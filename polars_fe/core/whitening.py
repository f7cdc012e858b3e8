"""Putting columns on a common footing before distances are measured."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# A direction with less than this share of the greatest variance is rounding noise.
_FLAT = 1e-12


def centre_and_scale(points: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and population deviation. A constant column has its own value and 1."""
    centres, scales = np.empty((2, points.shape[1]))
    for position, column in enumerate(points.T):
        low, high = column.min(), column.max()
        # In units of a power of two, squares neither overflow nor vanish.
        exponent = np.frexp(max(-low, high))[1]
        units = np.ldexp(column, -exponent)
        moments = np.ldexp([units.mean(), units.std()], exponent)
        centres[position], scales[position] = moments if low < high and moments[1] > 0 else (low, 1.0)
    return centres, scales


def whitening_matrix(standardized: Floats) -> Floats:
    """The matrix after which Euclidean distance is Mahalanobis distance, by the sample covariance.

    A direction in which the points do not vary keeps scale 1, as a constant column does. Among the points
    themselves that equals the pseudo-inverse, and a new point that leaves their plane is still seen to be far.
    """
    covariance = standardized.T @ standardized / max(len(standardized) - 1, 1)
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions / np.sqrt(np.where(variances > _FLAT * variances[-1], variances, 1.0)))


def project(points: Floats, matrix: Floats) -> Floats:
    """`points @ matrix`, rounded alike for every row: with BLAS, a row's result depends on its batch."""
    result = np.zeros((matrix.shape[1], len(points)))
    for column, weights in zip(np.ascontiguousarray(points.T), matrix, strict=True):
        for total, weight in zip(result, weights, strict=True):
            total += weight * column
    return result.T
