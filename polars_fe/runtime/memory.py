"""The memory budget, and the temporary files that take what does not fit in it."""

import errno
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Scalar
from polars_fe.runtime.config import memory_mb, temporary_folder
from polars_fe.runtime.frames import Frame, height

_COPIES_OF_A_COLUMN = 4
"""While a column is fitted there are its values, a step's output, a kernel's work and the next column."""
_BYTES_OF_TEXT = 32
_LARGE = 2**17


def budget() -> float:
    """In bytes."""
    return memory_mb() * 2**20


def bytes_of(dtype: pl.DataType, rows: int) -> int:
    """A guess at a column's size as a step works on it."""
    return rows * (_BYTES_OF_TEXT if dtype == pl.String else 8)


def fits(size: int) -> bool:
    """Whether columns of this size can be fitted together."""
    return size * _COPIES_OF_A_COLUMN <= budget()


def column_batches(frame: Frame, columns: Sequence[str]) -> list[list[str]]:
    """`columns` in lists that can each be fitted within the budget."""
    if len(columns) < 2:
        return [list(columns)] if columns else []
    schema, rows = frame.collect_schema(), height(frame)
    batches: list[list[str]] = []
    size = 0
    for name in columns:
        own = bytes_of(schema[name], rows)
        if not batches or not fits(size + own):
            batches.append([])
            size = 0
        batches[-1].append(name)
        size += own
    return batches


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """A file to write in the block, which only its owner can open.

    It has no name, so it goes when its last reader does, however the process ends.
    """
    folder = temporary_folder()
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield file
    except (OSError, pl.exceptions.ComputeError) as error:
        causes = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
        if not any(cause in str(error) for cause in causes):
            raise
        remedy = "choose another with fe.Config(temp_dir=...), or allow more with fe.Config(memory_mb=...)"
        raise FeatureError(f"the temporary folder {folder!r} is full; {remedy}") from error


class _Spares:
    """Large arrays that were let go. Fresh memory costs more than most of what a kernel does in it."""

    users = 0
    arrays: ClassVar[list[Floats]] = []
    lock = threading.RLock()

    @classmethod
    def give(cls, array: Floats) -> None:
        with cls.lock:
            cls.arrays += [array] if cls.users else []

    @classmethod
    def take(cls, size: int) -> Floats | None:
        with cls.lock:
            suited = [(len(each), place) for place, each in enumerate(cls.arrays) if size <= len(each) <= 1.5 * size]
            if suited:
                return cls.arrays.pop(min(suited)[1])
            while 8 * sum(map(len, cls.arrays)) > budget() / 2:
                del cls.arrays[0]
            return None


@contextmanager
def reusing_arrays() -> Iterator[None]:
    with _Spares.lock:
        _Spares.users += 1
    try:
        yield
    finally:
        with _Spares.lock:
            _Spares.users -= 1
            _Spares.arrays.clear()


def pooled_array(*shape: int) -> Floats:
    """`np.empty` from Arrow's pool, which hands back memory that was used before."""
    size = math.prod(shape)
    if size < _LARGE:
        return np.empty(shape)
    import pyarrow as pa

    return np.frombuffer(pa.allocate_buffer(8 * size), np.float64).reshape(shape)


def empty_pool() -> None:
    """Hand back the memory that Arrow's pool keeps, which polars cannot use."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


def large_array(*shape: int) -> Floats:
    """`np.empty`, in a temporary file if it would take half the budget."""
    size = math.prod(shape)
    if size < _LARGE:
        return np.empty(shape)
    space = _Spares.take(size)
    if space is None:
        room = size + size // 16
        space = _array_in_file(room, np.float64) if is_too_long(room) else np.empty(room)
    array = np.frombuffer(space.data, np.float64, size)  # Every view of this keeps it alive.
    weakref.finalize(array, _Spares.give, space)
    return array.reshape(shape)


def set_aside(numbers: pl.Series) -> pl.Series:
    """Numbers without nulls, moved to a temporary file if a column of their length would take half the budget."""
    if numbers.len() < _LARGE or not is_too_long(numbers.len()):
        return numbers
    array = numbers.to_numpy()
    moved = _array_in_file(len(array), array.dtype.type)
    moved[:] = array
    return pl.Series(moved)


def is_too_long(size: int) -> bool:
    return 8 * size > budget() / 2


def _array_in_file(size: int, dtype: type[Scalar]) -> NDArray[Scalar]:
    with temporary_file() as file:
        if hasattr(os, "posix_fallocate"):  # Otherwise a full disk would kill the process as the array is written.
            os.posix_fallocate(file.fileno(), 0, size * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "w+", shape=size))
