"""Columns as kernels read them. Nothing here runs a query."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from polars_fe.kernels import spans
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.totals import extremes_of
from polars_fe.runtime.frames import side_by_side
from polars_fe.runtime.memory import large_array, pooled_array
from polars_fe.runtime.threads import parallel_map

_FEW_ROWS = 2**12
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
_NO_COPIES = np.empty(0)
_ArrowArray = ctypes.c_int64 * 10
_CHILD_COUNT, _CHILDREN, _RELEASE = 4, 6, 8
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_GetNext = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_Release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class Numbers:
    """Columns of one dtype, which kernels read in place as Float64. Dates and times count their own unit."""

    def __init__(self, columns: pl.DataFrame) -> None:
        self._borrowed: list[Any] = []
        (self.rows, self.width), parts = columns.shape, columns.get_columns()
        dtype = parts[0].dtype
        if type(dtype) not in _KINDS:
            is_narrow = dtype in (pl.Boolean, pl.Int8, pl.Int16, pl.UInt8, pl.UInt16, pl.Date)
            dtype = pl.Int32() if is_narrow else pl.Int64() if dtype.is_temporal() else pl.Float64()
            columns = side_by_side(parts := [each.cast(dtype) for each in parts])
        # A frame comes in one piece, but polars would copy any chunks together for that.
        is_whole = max(map(pl.Series.n_chunks, parts)) == 1
        chunks = self._borrow(columns) if is_whole else np.concatenate([self._borrow(each) for each in parts])
        self._spans = spans.spans_of(chunks, _KINDS[type(dtype)])

    def extremes(self, copies: Floats = _NO_COPIES) -> Floats:
        """For each column its least value, its greatest, and how many are missing. It also fills any `copies`."""
        found = np.empty((self.width, 3))
        self.run(extremes_of, found, copies)
        return found

    def _borrow(self, source: pl.DataFrame | pl.Series) -> Integers:
        """The address of each chunk, by Arrow's C stream interface. pyarrow takes ten times as long for a column."""
        capsule, chunks = source.__arrow_c_stream__(), list[int]()
        stream = _pointer_in(capsule, b"arrow_array_stream")
        get_next = _GetNext(ctypes.c_int64.from_address(stream + 8).value)
        while True:
            if code := get_next(stream, array := _ArrowArray()):
                raise OSError(code, "polars could not hand over a column")
            if not array[_RELEASE]:
                return np.array(chunks, np.int64)
            self._borrowed.append((_Release(array[_RELEASE]), array))
            if array[_CHILD_COUNT]:
                return np.frombuffer(ctypes.string_at(array[_CHILDREN], 8 * array[_CHILD_COUNT]), np.int64).copy()
            chunks.append(ctypes.addressof(array))

    def __del__(self) -> None:
        for release, array in self._borrowed:
            release(array)

    def run(self, kernel: Callable[..., None], *arguments: Any, together: int = 1) -> None:
        """Call a kernel `over_spans` for every column, on all cores. It is fastest on so many columns `together`."""
        values, columns = self.rows * self.width, np.arange(self.width)
        threads = min(pl.thread_pool_size(), values // _VALUES_FOR_A_THREAD)
        if threads < 2 and values <= _VALUES_IN_A_CALL:
            kernel(columns, self.rows, self._spans, *arguments)
            return
        turns = min(-(-values // (threads * _VALUES_IN_A_CALL)), -(-self.width // (threads * together)))
        calls = min(self.width, threads * turns)
        parallel_map(lambda some: kernel(some, self.rows, self._spans, *arguments), np.array_split(columns, calls))


def as_array(column: pl.Series) -> Floats:
    """With NaN where missing. That of a Float64 column may be read-only."""
    return with_extremes(column)[0]


def as_new_array(column: pl.Series) -> Floats:
    """`as_array`, to be written to and handed back to polars."""
    if column.len() < _FEW_ROWS:
        return _as_floats(column).to_numpy(writable=True)
    Numbers(column.to_frame()).extremes(copies=(array := pooled_array(column.len())))
    return array


def with_extremes(column: pl.Series) -> tuple[Floats, Floats | None]:
    """`as_array`, and the column's `Numbers.extremes` if a kernel has found them on its way."""
    global _copies_left
    is_plain = column.n_chunks() == 1 and not column.has_nulls()
    if isinstance(column.dtype, pl.Float64) and (is_plain or column.len() < _FEW_ROWS):
        return column.to_numpy(), None
    _copies_left -= column.len()
    if column.len() < _FEW_ROWS or _copies_left > 0:
        return _as_floats(column).to_numpy(writable=True), None
    array = large_array(column.len())
    return array, Numbers(column.to_frame()).extremes(array)[0]


def moved(columns: pl.DataFrame, sources: Integers, places: Integers) -> pl.DataFrame:
    """`columns[sources]`, where `places` is the inverse order. Long floats are scattered, in a fraction of the time."""
    names = [each.name for each in columns if each.dtype == pl.Float64 and each.len() > _VALUES_FOR_A_THREAD]
    if not names:
        return columns[sources]
    arrays = [np.empty(columns.height) for _ in names]
    Numbers(columns[:, names]).run(spans.scatter_all, places, np.array([each.ctypes.data for each in arrays]))
    found = {}
    for name, made in zip(names, parallel_map(lambda each: pl.Series(each, nan_to_null=True), arrays), strict=True):
        if made.null_count() == columns[name].null_count():  # Otherwise a NaN has become null.
            found[name] = made.alias(name)
    if others := [name for name in columns.columns if name not in found]:
        found |= columns[:, others][sources].to_dict()
    return side_by_side([found[name] for name in columns.columns])


def _as_floats(column: pl.Series) -> pl.Series:
    if isinstance(dtype := column.dtype, pl.Float64):
        return column
    return (column.cast(pl.Int64) if dtype.is_temporal() else column).cast(pl.Float64)
