"""The count, sum, range and spread of the finite values of columns, by group. Nothing here runs a query."""

from collections.abc import Collection
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.numbers import Numbers
from polars_fe.kernels import totals as kernels
from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.kernels.lanes import ACROSS
from polars_fe.kernels.totals import COUNT, HIGH, LOW, REST, ROWS, SQUARES, SUM

Total = Literal["count", "sum", "mean", "variance", "std", "min", "max"]


def totals_of(
    numbers: Numbers, weights: Floats | None, places: kernels.Places | None, groups: int, wanted: Collection[Total]
) -> Floats:
    """A table as in `kernels.totals`, with a row for each group of the first column, then of the second, and so on.

    `places` has the group of each row, unless the column is one group.
    """
    totals = kernels.no_totals(numbers.width * groups)
    squares = "variance" in wanted or "std" in wanted
    sums = "sum" in wanted or "mean" in wanted or squares
    weights = None if weights is None else frozen(np.ascontiguousarray(weights))
    if places is None:
        numbers.run(kernels.add_columns, weights, totals, sums, squares)
    else:
        extremes = "min" in wanted or "max" in wanted
        tables = totals.reshape(numbers.width, groups, kernels.WIDTH), kernels.room_for(numbers.width, groups)
        numbers.run(kernels.add_groups, frozen(places), weights, *tables, sums, extremes, squares, together=ACROSS)
    return totals


def repeated(owners: NDArray[np.integer], groups: int, columns: int) -> NDArray[np.integer]:
    """`owners`, which number so many `groups`, repeated for each of the columns in a table of totals."""
    return (np.arange(columns)[:, None] * groups + owners).ravel()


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
    if total == "sum":
        with np.errstate(invalid="ignore"):
            return pl.Series(totals[:, SUM] + totals[:, REST])
    if total in ("variance", "std"):
        with np.errstate(invalid="ignore"):
            values = totals[:, SQUARES] / counts
            values = np.sqrt(values) if total == "std" else values
    else:
        values = kernels.means_of(totals) if total == "mean" else totals[:, LOW if total == "min" else HIGH]
    # NaN is what an overflow leaves, and must not pass for a group without values.
    return pl.Series(np.where(counts, np.fmin(values, np.inf) + 0.0, np.nan), nan_to_null=True)
