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
from polars_fe.summaries.numbers import NO_BITS, Piece, as_array, pieces, with_bits

Total = Literal["count", "sum", "mean", "std", "min", "max"]

_FEW_VALUES = 2**15
_SHORT = 2**16
"""The rows up to which a column is too short to be a job for a thread."""
_COLUMNS_IN_A_CALL = 16
_VALUES_AT_ONCE = 2**22
_NO_COLUMN = frozen(np.empty(0)), NO_BITS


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
    totals, rows = kernels.no_totals(len(columns) * groups), columns[0].len()
    squares = np.zeros((len(totals), 2)) if "std" in wanted else None
    extremes = "min" in wanted or "max" in wanted
    if places is not None or weights is not None:
        places = frozen(np.zeros(rows, np.uint32)) if places is None else places
        _add_by_group(columns, weights, places, totals, squares, extremes)
    elif rows > _SHORT:
        parallel_map(lambda at: _add_long_column(columns[at], at, totals, squares, extremes), range(len(columns)))
    else:
        size = _VALUES_AT_ONCE // max(rows, 1)
        for first in range(0, len(columns), size):
            _add_short_columns(columns[first : first + size], first, totals, squares, extremes)
    if squares is not None:
        kernels.set_squares(totals, squares)
    return totals


def repeated(owners: NDArray[np.integer], groups: int, columns: int) -> NDArray[np.integer]:
    """`owners`, which number so many `groups`, repeated for each of the columns in a table of totals."""
    return np.add.outer(np.arange(columns) * groups, owners.astype(np.int64)).ravel()


def _add_long_column(column: pl.Series, at: int, totals: Floats, squares: Floats | None, extremes: bool) -> None:
    for _, values, valid in pieces(column):
        kernels.add_in_lanes(values, valid, totals, at, extremes)
    if squares is not None:
        for _, values, valid in pieces(column):
            kernels.add_squares_in_lanes(values, valid, totals, squares, at)


def _add_short_columns(
    columns: Sequence[pl.Series], first: int, totals: Floats, squares: Floats | None, extremes: bool
) -> None:
    # numba compiles again for each length of a tuple, so the last call is filled up.
    arrays = [*with_bits(columns), *[_NO_COLUMN] * (-len(columns) % _COLUMNS_IN_A_CALL)]

    def add(starts: range) -> None:
        for start in starts:
            values, bits = zip(*arrays[start : start + _COLUMNS_IN_A_CALL], strict=True)
            kernels.add_columns(values, bits, first + start, totals, squares, extremes)

    starts = range(0, len(arrays), _COLUMNS_IN_A_CALL)
    threads = min(pl.thread_pool_size(), len(starts), len(columns) * columns[0].len() // _SHORT + 1)
    parallel_map(add, [starts[thread::threads] for thread in range(threads)])


def _add_by_group(
    columns: Sequence[pl.Series],
    weights: Floats | None,
    places: NDArray[np.uint32],
    totals: Floats,
    squares: Floats | None,
    extremes: bool,
) -> None:
    groups = len(totals) // len(columns)

    def add(at: int) -> None:
        own = slice(at * groups, (at + 1) * groups)
        own_squares = None if squares is None else squares[own]
        _add_groups(partial(pieces, columns[at]), weights, places, totals[own], own_squares, extremes)

    if len(places) * len(columns) <= _FEW_VALUES:  # They go end to end, as one column with more groups.
        whole = Piece.of(np.concatenate([as_array(each) for each in columns]))
        weights = None if weights is None else np.tile(weights, len(columns))
        places = frozen(repeated(places, groups, len(columns)).astype(np.uint32))
        _add_groups(lambda: [whole], weights, places, totals, squares, extremes)
    elif len(places) > _SHORT:
        parallel_map(add, range(len(columns)))
    else:
        for at in range(len(columns)):
            add(at)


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
    if extremes or weights is not None or not np.abs(totals[:, SUM]).max(initial=0) < kernels.TOO_LARGE:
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
