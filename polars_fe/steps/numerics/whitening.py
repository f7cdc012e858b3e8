"""Putting columns on a common footing before distances are measured."""

from typing import Self

import numpy as np

from polars_fe.columns.rounding import is_flat
from polars_fe.columns.weights import as_counts
from polars_fe.kernels.arrays import Floats
from polars_fe.records import Record

# A direction with less than this share of the greatest variance is rounding noise.
_FLAT = 1e-12
# Where a new point is placed if it is too far out for a float: its distances overflow, but are never NaN.
_FAR = 1e250
# A factor of this many bits multiplies whole numbers up to a million without rounding.
_FACTOR_BITS = 32
_BATCH = 2**12


class ScaledSpace(Record):
    """Coordinates in which plain distance is the distance that is wanted."""

    centre: Floats
    scale: Floats
    whitening: Floats | None = None
    keeps_ties: bool = False
    """Whether equal gaps between whole numbers stay exactly equal. That moves the origin, and rounds the scale."""

    @classmethod
    def learn(
        cls,
        points: Floats,
        weights: Floats | None = None,
        *,
        standardize: bool,
        whiten: bool = False,
        keep_ties: bool = False,
    ) -> Self:
        """From finite points, with any weights over 0.

        Whitening makes Euclidean distance Mahalanobis distance, and implies standardizing.
        """
        if not (len(points) and (standardize or whiten)):
            return cls(centre=np.zeros(points.shape[1]), scale=np.ones(points.shape[1]))
        centre, scale = _centre_and_scale(points, weights)
        plain = cls(centre=centre, scale=scale, keeps_ties=keep_ties and not whiten)
        if not whiten:
            return plain
        return cls(centre=centre, scale=scale, whitening=_whitening_matrix(plain.place(points), weights))

    def place(self, points: Floats) -> Floats:
        """The coordinates of finite points. Equal rows get exactly equal coordinates, in any batch."""
        if self.centre.any() or (self.scale != 1).any():
            with np.errstate(over="ignore"):
                points = self._standardize(points).clip(-_FAR, _FAR)
        return points if self.whitening is None else _project(points, self.whitening)

    def place_over(self, points: Floats) -> Floats:
        """`place`, written over the points to save memory."""
        for start in range(0, len(points), _BATCH):
            points[start : start + _BATCH] = self.place(points[start : start + _BATCH])
        return points

    def _standardize(self, points: Floats) -> Floats:
        if not self.keeps_ties:
            return (points - self.centre) / self.scale
        mantissa, exponent = np.frexp(self.scale)
        origin = np.ldexp(np.trunc(np.ldexp(self.centre, -exponent)), exponent)
        factor = np.round(2**_FACTOR_BITS / mantissa) / 2**_FACTOR_BITS
        return np.asarray(np.ldexp(points - origin, -exponent) * factor)


def _centre_and_scale(points: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each column's mean and population deviation. A constant column has its own value and 1."""
    centres, scales = np.empty((2, points.shape[1]))
    for position, column in enumerate(points.T):
        low, high = column.min(), column.max()
        # In units of a power of two, squares neither overflow nor vanish.
        exponent = np.frexp(max(-low, high))[1]
        units = np.ldexp(column, -exponent)
        mean = np.average(units, weights=weights)
        units -= mean
        moments = np.ldexp([mean, np.sqrt(np.average(np.square(units, out=units), weights=weights))], exponent)
        centres[position], scales[position] = moments if not is_flat(low, high) and moments[1] > 0 else (low, 1.0)
    return centres, scales


def _whitening_matrix(standardized: Floats, weights: Floats | None) -> Floats:
    """The matrix after which Euclidean distance is Mahalanobis distance, by the sample covariance.

    A direction in which the points do not vary keeps scale 1, as a constant column does. Among the points
    themselves that equals the pseudo-inverse, and a new point that leaves their plane is still seen to be far.
    """
    rows: float = len(standardized)
    if weights is not None:
        counts = as_counts(weights)
        standardized, rows = standardized * np.sqrt(counts)[:, None], counts.sum()
    covariance = standardized.T @ standardized / (rows - 1 or 1)
    variances, directions = np.linalg.eigh(covariance)
    return np.asarray(directions / np.sqrt(np.where(variances > _FLAT * variances[-1], variances, 1.0)))


def _project(points: Floats, matrix: Floats) -> Floats:
    """`points @ matrix`, rounded alike for every row: with BLAS, a row's result depends on its batch."""
    result = np.zeros((matrix.shape[1], len(points)))
    for column, weights in zip(np.ascontiguousarray(points.T), matrix, strict=True):
        for total, weight in zip(result, weights, strict=True):
            total += weight * column
    return result.T
