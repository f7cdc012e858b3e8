"""Rows as an array of points: choosing the complete ones, sorting them, and scaling them to measure distances."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl

from polars_fe.columns.rounding import is_flat
from polars_fe.columns.weights import as_counts, rows_at, weighted_part, weights_at
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import Op
from polars_fe.ops.models import finite_number, total
from polars_fe.protocol.bases.matrix import as_matrix
from polars_fe.records import Record
from polars_fe.runtime.frames import collect

# A direction with less than this share of the greatest variance is rounding noise.
_FLAT = 1e-12
# Where a new point is placed if it is too far out for a float: its distances overflow, but are never NaN.
_FAR = 1e250
# A factor of this many bits multiplies whole numbers up to a million without rounding.
_FACTOR_BITS = 32
_BATCH = 2**12
_MARKS = 1000


def row_slices(count: int, size: int) -> list[slice]:
    """Slices of `size` rows that cover `count` rows."""
    return [slice(start, start + size) for start in range(0, count, size)]


def finite_rows(matrix: Floats) -> tuple[Floats, Integers | slice]:
    """The rows without a missing or infinite value, and where they are."""
    finite = np.isfinite(matrix)
    where = slice(None) if finite.all() else np.flatnonzero(finite.all(axis=1))
    return matrix[where], where


def complete_rows(frame: pl.DataFrame, columns: Sequence[str], weights: Floats | None) -> tuple[Floats, Floats | None]:
    """The finite rows of a weight over 0, and their weights."""
    frame, weights = weighted_part(frame, weights)
    points, where = finite_rows(as_matrix(frame, columns))
    return points, weights_at(weights, where)


def row_order(points: Floats) -> Integers:
    """The order that sorts the rows by the first column, then by the second and so on."""
    order = np.argsort(points[:, 0])
    firsts = points[order, 0]
    if (firsts[1:] > firsts[:-1]).all():
        return order
    frame = pl.DataFrame(points, orient="row")
    return collect(frame.lazy().select(pl.arg_sort_by(frame.columns))).to_series().to_numpy().astype(np.int64)


def canonical_order(points: Floats, weights: Floats | None) -> Integers:
    """An order of finite rows that follows from their values, so that the input's order cannot steer a search.

    Unlike `row_order`, it does not depend on the order of the columns.
    """
    counts = None if weights is None else as_counts(weights)
    marks = [_marks(column, counts) for column in points.T]
    return row_order(points[:, sorted(range(len(marks)), key=marks.__getitem__)])


def _marks(column: Floats, counts: Floats | None) -> list[float]:
    """A column's values at evenly spaced ranks, by which the columns themselves are sorted."""
    if counts is None:
        marks = np.sort(column)[:: len(column) // _MARKS + 1]
    else:
        order, total = np.argsort(column), int(counts.sum())
        marks = column[order[rows_at(counts[order], np.arange(0, total, total // _MARKS + 1))]]
    return list(marks.tolist())


class ScaledSpace(Record):
    """Standardizes points, or whitens them, so that plain distance between them is the distance that is wanted."""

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
        """Learn the space from finite points, whose weights must be over 0.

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

    def operations(self, columns: Sequence[Op]) -> list[Op]:
        """`place`, for a space that keeps no ties. An infinite value is missing."""
        parts = zip(map(finite_number, columns), self.centre.tolist(), self.scale.tolist(), strict=True)
        scaled = [((x - centre) / scale).clip(-_FAR, _FAR) for x, centre, scale in parts]
        if self.whitening is None:
            return scaled
        return [
            total([x * weight for x, weight in zip(scaled, each, strict=True)]) for each in self.whitening.T.tolist()
        ]

    def place_over(self, points: Floats) -> Floats:
        """`place`, written over the points to save memory."""
        for rows in row_slices(len(points), _BATCH):
            points[rows] = self.place(points[rows])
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
        for coordinate, weight in zip(result, weights, strict=True):
            coordinate += weight * column
    return result.T
