"""Orders of rows and columns that follow from their values, so that the input's own cannot steer a random search."""

import numpy as np
import polars as pl

from polars_fe.columns.weights import as_counts, rows_at
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.frames import collect

_MARKS = 1000


def row_order(points: Floats) -> Integers:
    """By the first column, then the second and so on."""
    order = np.argsort(points[:, 0])
    firsts = points[order, 0]
    if (firsts[1:] > firsts[:-1]).all():
        return order
    frame = pl.DataFrame(points, orient="row")
    return collect(frame.lazy().select(pl.arg_sort_by(frame.columns))).to_series().to_numpy().astype(np.int64)


def canonical_order(points: Floats, weights: Floats | None) -> Integers:
    """An order of finite rows that does not depend on the order of the columns either."""
    counts = None if weights is None else as_counts(weights)
    marks = [_marks(column, counts) for column in points.T]
    return row_order(points[:, sorted(range(len(marks)), key=marks.__getitem__)])


def _marks(column: Floats, counts: Floats | None) -> list[float]:
    """The values at evenly spaced ranks."""
    if counts is None:
        marks = np.sort(column)[:: len(column) // _MARKS + 1]
    else:
        order, total = np.argsort(column), int(counts.sum())
        marks = column[order[rows_at(counts[order], np.arange(0, total, total // _MARKS + 1))]]
    return list(marks.tolist())
