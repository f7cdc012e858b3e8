"""A column as Float64 arrays. Nothing here runs a query."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.kernels.totals import with_nan_for_null
from polars_fe.runtime.memory import large_array

_PIECE_ROWS = 2**19
_FEW_ROWS = 2**12
NO_BITS = frozen(np.empty(0, np.uint8))


class Piece(NamedTuple):
    """Some rows of a column. Its arrays are read-only."""

    rows: slice
    values: Floats
    valid: NDArray[np.uint8]
    """0 for a null, whose value may be anything."""

    @classmethod
    def of(cls, values: Floats) -> "Piece":
        """Of a short array with NaN where missing."""
        return cls(slice(0, len(values)), frozen(values), frozen(_all_valid()[: len(values)]))


def pieces(column: pl.Series) -> Iterator[Piece]:
    """A Float64 column is read in place, which is several times faster than `to_numpy` if it has nulls."""
    if column.n_chunks() == 1 and 0 < column.len() <= _PIECE_ROWS:
        yield _piece(column, 0)
        return
    start = 0
    for chunk in column.get_chunks():
        for offset in range(0, chunk.len(), _PIECE_ROWS):
            part = chunk.slice(offset, _PIECE_ROWS)
            yield _piece(part, start)
            start += part.len()


def _piece(part: pl.Series, start: int) -> Piece:
    values, valid = _buffers(_as_floats(part))
    return Piece(slice(start, start + len(values)), frozen(values), frozen(valid))


def with_bits(columns: Sequence[pl.Series]) -> Iterator[tuple[Floats, NDArray[np.uint8]]]:
    """The values of short columns of one dtype, each with Arrow's bits for the valid ones, or else with NaN."""
    rows = columns[0].len()
    if not isinstance(columns[0].dtype, pl.Float64):
        columns = [_as_floats(each) for each in columns]
    if rows < _FEW_ROWS:
        yield from ((frozen(each.to_numpy()), NO_BITS) for each in columns)
        return
    # As one struct they go to Arrow in a third of the time.
    struct = columns[0].to_frame().hstack(list(columns[1:])).to_struct().to_arrow()
    buffers = struct.buffers()
    for at, (column, bits, data) in enumerate(zip(columns, buffers[1::2], buffers[2::2], strict=True)):
        if bits is None or struct.offset or struct.field(at).offset:
            yield frozen(column.to_numpy()), NO_BITS
        else:
            yield _read_only(data, np.float64, rows), _read_only(bits, np.uint8, (rows + 7) // 8)


def _read_only(buffer: Any, dtype: type, count: int) -> Any:
    array: NDArray[Any] = np.frombuffer(buffer, dtype, count)
    return frozen(array) if array.flags.writeable else array


def _as_floats(column: pl.Series) -> pl.Series:
    if isinstance(dtype := column.dtype, pl.Float64):
        return column
    return (column.cast(pl.Int64) if dtype.is_temporal() else column).cast(pl.Float64)


def as_array(column: pl.Series) -> Floats:
    """With NaN where missing. The array may be read-only."""
    is_short = column.len() < _FEW_ROWS
    if isinstance(column.dtype, pl.Float64) and (is_short or (column.n_chunks() == 1 and not column.has_nulls())):
        return column.to_numpy()
    array = large_array(column.len())
    for rows, values, valid in pieces(column):
        if len(values) < _FEW_ROWS:
            array[rows] = values
        else:
            with_nan_for_null(values, valid, array[rows])
    return array


def _buffers(part: pl.Series) -> tuple[Floats, NDArray[np.uint8]]:
    if not part.has_nulls() or part.len() < _FEW_ROWS:
        return part.to_numpy(), _all_valid()[: part.len()]
    array = part.to_arrow()
    (bits, data), (first, end) = array.buffers(), (array.offset, array.offset + part.len())
    valid = np.unpackbits(np.frombuffer(bits, np.uint8)[first // 8 : end // 8 + 1], bitorder="little")
    return np.frombuffer(data, np.float64)[first:end], valid[first % 8 :][: part.len()]


@cache
def _all_valid() -> NDArray[np.uint8]:
    return np.ones(_PIECE_ROWS, np.uint8)
