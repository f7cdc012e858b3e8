"""Columns as kernels read them. Nothing here runs a query."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.kernels import spans
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.memory import large_array
from polars_fe.runtime.threads import parallel_map

_FEW_ROWS = 2**12
_VERY_FEW_ROWS = 2**9
"""A shorter column is copied in less time than Arrow takes to show where it is."""
_VALUES_IN_A_CALL = 2**21
"""Threads are slow to take turns, and between two calls Ctrl-C is seen."""
_VALUES_FOR_A_THREAD = 2**17
_copies_left = 2**22
"""polars copies so many values in about the time that the kernel takes to load, let alone to compile."""
_KINDS: dict[type, int] = {
    pl.Float64: spans.FLOAT64,
    pl.Float32: spans.FLOAT32,
    pl.Int64: spans.INT64,
    pl.Int32: spans.INT32,
}


class Numbers:
    """Columns of one dtype and length, which kernels read in place as Float64. Dates and times count their own unit."""

    def __init__(self, columns: Sequence[pl.Series]) -> None:
        self.rows, self.width = columns[0].len(), len(columns)
        dtype = columns[0].dtype
        if dtype.is_temporal():
            columns = [each.cast(pl.Int64) for each in columns]
        elif type(dtype) not in _KINDS:
            is_narrow = dtype in (pl.Boolean, pl.Int8, pl.Int16, pl.UInt8, pl.UInt16)
            columns = [each.cast(pl.Int32 if is_narrow else pl.Float64) for each in columns]
        self._memory: Any
        if self.rows < _VERY_FEW_ROWS:
            floats = columns if isinstance(dtype, pl.Float64) else map(_as_floats, columns)
            self._memory = np.concatenate([each.to_numpy() for each in floats])
            found = [(0, len(self._memory), spans.FLOAT64, self._memory.ctypes.data, 0, 0)]
        else:
            self._memory, found, start, kind = _arrow_chunks(columns), [], 0, _KINDS[type(columns[0].dtype)]
            for chunk in filter(len, self._memory):
                (bits, values), size = chunk.buffers(), len(chunk)
                found.append((start, size, kind, values.address, bits.address if bits else 0, chunk.offset))
                start += size
        self._spans = np.array(found, np.int64)

    def run(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """Call a kernel `over_spans` for every column, on all cores."""
        values, columns = self.rows * self.width, np.arange(self.width)
        threads = min(pl.thread_pool_size(), values // _VALUES_FOR_A_THREAD)
        if threads < 2 and values <= _VALUES_IN_A_CALL:
            kernel(columns, self.rows, self._spans, *arguments)
            return
        calls = min(self.width, threads * -(-values // (threads * _VALUES_IN_A_CALL)))
        parallel_map(lambda some: kernel(some, self.rows, self._spans, *arguments), np.array_split(columns, calls))


def _arrow_chunks(columns: Sequence[pl.Series]) -> list[Any]:
    if len(columns) > 1 and all(each.n_chunks() == 1 for each in columns):
        if len({each.name for each in columns}) < len(columns):  # What a step has computed has no name.
            columns = [each.alias(str(slot)) for slot, each in enumerate(columns)]
        # As one struct they go to Arrow in a third of the time.
        return list(columns[0].to_frame().hstack(list(columns[1:])).to_struct().to_arrow().flatten())
    chunks = []
    for column in columns:
        in_crumbs = column.n_chunks() * _FEW_ROWS > column.len()
        chunks += [each.to_arrow() for each in ([column] if in_crumbs else column.get_chunks())]
    return chunks


def as_array(column: pl.Series) -> Floats:
    """With NaN where missing. That of a Float64 column may be read-only."""
    global _copies_left
    is_plain = column.n_chunks() == 1 and not column.has_nulls()
    if isinstance(column.dtype, pl.Float64) and (is_plain or column.len() < _FEW_ROWS):
        return column.to_numpy()
    _copies_left -= column.len()
    if column.len() < _FEW_ROWS or _copies_left > 0:
        return _as_floats(column).to_numpy(writable=True)
    array = large_array(column.len())
    Numbers([column]).run(spans.read_all, array)
    return array


def _as_floats(column: pl.Series) -> pl.Series:
    if isinstance(dtype := column.dtype, pl.Float64):
        return column
    return (column.cast(pl.Int64) if dtype.is_temporal() else column).cast(pl.Float64)
