"""The count, sum, range and spread of the finite values of columns, by group. Nothing here runs a query."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.kernels import totals as kernels
from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.kernels.totals import COUNT, HIGH, LOW, REST, ROWS, SQUARES, SUM
from polars_fe.runtime.threads import parallel_map
from polars_fe.summaries.numbers import Piece, as_array, pieces

Total = Literal["count", "sum", "mean", "std", "min", "max"]

_TOO_LARGE = 1e150
_FEW_VALUES = 2**15
_ROWS_FOR_A_THREAD = 2**18


def totals_of(
    columns: Sequence[pl.Series],
    weights: Floats | None,
    places: NDArray[np.uint32] | None,
    groups: int,
    wanted: Sequence[Total],
) -> Floats:
    """A table as in `kernels.totals`, with a row for each group of the first column, then of the second, and so on.

    `places` has the group of each row, unless the column is one group.
    """
    totals, squares = kernels.no_totals(len(columns) * groups), np.zeros((len(columns) * groups, 2))
    spread, extremes, rows = "std" in wanted, "min" in wanted or "max" in wanted, columns[0].len()
    if places is None and weights is not None:
        places = frozen(np.zeros(rows, np.uint32))

    def add(some: range) -> None:
        for at in some:
            if places is None:
                _add_column(columns[at], totals, squares if spread else None, at)
            else:
                own = slice(at * groups, (at + 1) * groups)
                _add_groups(
                    partial(pieces, columns[at]),
                    weights,
                    places,
                    totals[own],
                    squares[own] if spread else None,
                    extremes,
                )

    if (
        places is not None and rows * len(columns) <= _FEW_VALUES
    ):  # Short columns go end to end, as one column with more groups.
        all_places = frozen(repeated(places, groups, len(columns)).astype(np.uint32))
        all_weights = None if weights is None else np.tile(weights, len(columns))
        whole = Piece.of(np.concatenate([as_array(each) for each in columns]))
        _add_groups(lambda: [whole], all_weights, all_places, totals, squares if spread else None, extremes)
    else:
        size, everything = _ROWS_FOR_A_THREAD // max(rows, 1) + 1, range(len(columns))
        parallel_map(add, [everything[start : start + size] for start in everything[::size]])
    if spread:
        kernels.set_squares(totals, squares)
    return totals


def repeated(owners: NDArray[np.integer], groups: int, columns: int) -> NDArray[np.integer]:
    """`owners`, which number so many `groups`, repeated for each of the columns in a table of totals."""
    return (np.arange(columns)[:, None] * groups + owners).ravel()


def _add_column(column: pl.Series, totals: Floats, squares: Floats | None, at: int) -> None:
    # A short column is read once for both passes. A long one may need converting, which should go piece by piece.
    parts = list(pieces(column)) if column.len() <= _ROWS_FOR_A_THREAD else None
    for _, values, valid in parts or pieces(column):
        kernels.add_in_lanes(values, valid, totals, at)
    if squares is not None:
        for _, values, valid in parts or pieces(column):
            kernels.add_squares_in_lanes(values, valid, totals, squares, at)


def _add_groups(
    read: Callable[[], Iterable[Piece]],
    weights: Floats | None,
    places: NDArray[np.uint32],
    totals: Floats,
    squares: Floats | None,
    extremes: bool,
) -> None:
    def parts() -> Iterator[tuple[Floats, kernels.Bytes, Floats | None, NDArray[np.uint32]]]:
        for rows, values, valid in read():
            if weights is None:
                yield values, valid, None, places[rows]
            else:  # A row of weight 0 is not valid.
                yield values, frozen(valid & (weights[rows] > 0)), frozen(weights[rows]), places[rows]

    for part in parts():
        kernels.add_by_group(*part, totals)
    # The extremes also give the mean of a constant that is too large to add, or that its weights would round.
    if extremes or weights is not None or not np.abs(totals[:, SUM]).max(initial=0) < _TOO_LARGE:
        for values, valid, _, own_places in parts():
            kernels.extremes_by_group(values, valid, own_places, totals)
    else:
        totals[:, LOW : HIGH + 1] = -np.inf, np.inf
    if squares is not None:
        means = kernels.means_of(totals)
        for part in parts():
            kernels.add_squares_by_group(*part, means, squares)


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
    if total == "std":
        with np.errstate(invalid="ignore"):
            values = np.sqrt(totals[:, SQUARES] / counts)
    else:
        values = kernels.means_of(totals) if total == "mean" else totals[:, LOW if total == "min" else HIGH]
    values = values + 0.0
    values[values != values] = np.inf  # NaN is what an overflow leaves, and must not pass for a group without values.
    values[counts == 0] = np.nan
    return pl.Series(values, nan_to_null=True)
