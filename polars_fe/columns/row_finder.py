"""Finding rows of an array by their exact contents."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Integers

Rows = NDArray[np.float64] | NDArray[np.uint64]


class RowFinder:
    """Recognizes the rows of an (n, d) array, bit for bit. Threads may share it."""

    def __init__(self, rows: Rows) -> None:
        from polars_fe.kernels.row_hash import probe

        self._rows = _bits(rows)
        self._slots = np.full(2 ** (2 * len(rows)).bit_length(), -1)
        self.firsts = probe(self._rows, self._slots, self._rows, True)
        """For each row, the first that equals it."""

    def find(self, rows: Rows) -> Integers:
        """The first row that equals each of `rows`, or -1."""
        from polars_fe.kernels.row_hash import probe

        if rows.shape[1:] != self._rows.shape[1:]:  # The kernel checks no bounds.
            raise ValueError(f"rows must have {self._rows.shape[1]} columns, got {rows.shape[1]}")
        return probe(self._rows, self._slots, _bits(rows), False)


def _bits(rows: Rows) -> NDArray[np.uint64]:
    return np.ascontiguousarray(rows).view(np.uint64)
