"""Names for the arrays that kernels and steps exchange. This module does not import numba."""

import ctypes
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Scalar = TypeVar("Scalar", bound=np.generic)


class Marked(Protocol):
    """A long table of whole counts that is read in parts. Edge `e` lies before row `e`."""

    marks: Integers
    """Ascending edges, from the first to the last. A block is what lies between two marks."""

    @property
    def totals_at_marks(self) -> Floats: ...
    def __len__(self) -> int: ...
    def before(self, edges: Integers) -> Floats: ...
    def edges_in(self, blocks: Integers) -> Integers: ...
    def edges_at(self, rows: Floats) -> Integers: ...


def ranges(starts: Integers, ends: Integers) -> Integers:
    """The numbers from each start to before its end, one range after the other."""
    lengths = ends - starts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths))


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only view, since numba compiles again for each other kind of array."""
    view = array.view()
    view.flags.writeable = False
    return view


def array_at(address: int, count: int, dtype: type[Scalar]) -> NDArray[Scalar]:
    """The memory there, which its owner must keep alive. Kernels can call this too."""
    memory = (ctypes.c_char * int(count * np.dtype(dtype).itemsize)).from_address(int(address))
    return np.frombuffer(memoryview(memory), dtype)


def fetch_early(address: int) -> None:
    """In a kernel, ask the processor for the memory there, which need not exist, while it does other work."""
