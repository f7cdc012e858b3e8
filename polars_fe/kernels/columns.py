"""Scans of a column's own buffers."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel


@kernel
def with_nan_for_null(values: Floats, valid: NDArray[np.uint8], out: Floats) -> None:
    """`valid` has a byte for each value."""
    for row in range(len(values)):
        out[row] = values[row] if valid[row] else np.nan


@kernel
def gather_between(values: Floats, low: float, high: float, counts: Integers, inside: Floats) -> int:
    """Copy the values strictly between two finite ones to `inside`, and return how many there are.

    `counts` gains the number of finite values under `low`, of those that equal it, and of those that equal `high`.
    """
    under = at_low = at_high = found = 0
    for value in values:
        under += (value < low) & (value > -np.inf)
        at_low += value == low
        at_high += value == high
    counts[0] += under
    counts[1] += at_low
    counts[2] += at_high
    for value in values:
        # An unwanted value is overwritten by the next, which is cheaper than a branch that cannot be predicted.
        inside[np.uint64(found)] = value
        found += (value > low) & (value < high)
    return found
