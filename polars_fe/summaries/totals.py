"""The count, sum, range and spread of a column's finite values, by group. Nothing here runs a query."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.kernels import totals as kernels
from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.kernels.totals import COUNT, HIGH, LOW, REST, ROWS, SQUARES, SUM
from polars_fe.summaries.numbers import pieces

Total = Literal["count", "sum", "mean", "std", "min", "max"]

_TOO_LARGE = 1e150


def totals_of(column: pl.Series, *, spread: bool) -> Floats:
    """A table of totals, as in `kernels.totals`, with one row."""
    lanes = np.ascontiguousarray(kernels.no_totals(kernels.LANES).T)
    for _, values, valid in pieces(column):
        kernels.add_in_lanes(values, valid, *lanes[:SQUARES])
    used = np.ascontiguousarray(lanes.T[: column.len()])
    totals = merge(used, np.zeros(len(used), np.int64), 1)
    if spread:
        mean, squares = kernels.means_of(totals)[0], np.zeros((2, kernels.LANES))
        for _, values, valid in pieces(column):
            kernels.add_squares_in_lanes(values, valid, mean, *squares)
        with np.errstate(over="ignore"):
            exact = math.fsum(squares.ravel()) if np.isfinite(squares.sum()) else math.inf
        kernels.set_squares(totals, np.array([[exact, 0.0]]))
    return totals


def totals_by_group(
    column: pl.Series, weights: Floats | None, places: NDArray[np.uint32], groups: int, *, spread: bool, extremes: bool
) -> Floats:
    totals = kernels.no_totals(groups)
    for values, valid, own_weights, own_places in _weighted_pieces(column, weights, places):
        kernels.add_by_group(values, valid, own_weights, own_places, totals)
    # The extremes also give the mean of a constant that is too large to add, or that its weights would round.
    if extremes or weights is not None or not (np.abs(totals[:, SUM]) < _TOO_LARGE).all():
        for values, valid, _, own_places in _weighted_pieces(column, weights, places):
            kernels.extremes_by_group(values, valid, own_places, totals)
    else:
        totals[:, LOW], totals[:, HIGH] = -np.inf, np.inf
    if spread:
        means, squares = kernels.means_of(totals), np.zeros((groups, 2))
        for values, valid, own_weights, own_places in _weighted_pieces(column, weights, places):
            kernels.add_squares_by_group(values, valid, own_weights, own_places, means, squares)
        kernels.set_squares(totals, squares)
    return totals


def _weighted_pieces(
    column: pl.Series, weights: Floats | None, places: NDArray[np.uint32]
) -> Iterator[tuple[Floats, kernels.Bytes, Floats | None, NDArray[np.uint32]]]:
    """A row of weight 0 is not valid."""
    for rows, values, valid in pieces(column):
        if weights is None:
            yield values, valid, None, places[rows]
        else:
            yield values, frozen(valid & (weights[rows] > 0)), frozen(weights[rows]), places[rows]


def merge(parts: Floats, owners: NDArray[np.integer], groups: int) -> Floats:
    """The totals of larger groups, each of the `parts` that it owns."""
    totals = kernels.no_totals(groups)
    kernels.merge_totals(parts, np.array(owners, np.int64), totals)
    return totals


def figure(totals: Floats, total: Total, *, weighted: bool = False) -> pl.Series:
    """For each group. Without values, the count and the sum are 0 and the rest are null."""
    counts = totals[:, COUNT]
    if total == "count":
        return pl.Series(np.maximum(counts, totals[:, ROWS]) if weighted else counts.astype(np.int64))
    with np.errstate(invalid="ignore"):
        if total == "sum":
            return pl.Series(totals[:, SUM] + totals[:, REST])
        if total == "std":
            values = np.sqrt(totals[:, SQUARES] / counts)
        else:
            values = kernels.means_of(totals) if total == "mean" else totals[:, LOW if total == "min" else HIGH]
    # NaN is what an overflow leaves, and must not pass for a group without values.
    values = np.where(np.isnan(values), np.inf, values + 0.0)
    return pl.Series(np.where(counts > 0, values, np.nan), nan_to_null=True)
