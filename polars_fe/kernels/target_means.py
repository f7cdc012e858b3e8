"""Smoothed means of a target by level."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats
from polars_fe.kernels.jit import kernel


@kernel
def totals_outside(
    codes: NDArray[np.uint32], amounts: Floats, weights: Floats, folds: NDArray[np.uint8], held_out: int, levels: int
) -> Floats:
    """For each level, the sums of `amounts` and of `weights` over the rows that are not in fold `held_out`.

    Those rows are never added in. Subtracting them from a total would leave their trace in its rounding.
    """
    totals = np.zeros((levels + 1, 2))
    for row in range(len(codes)):
        # A spare slot takes the held-out rows, which is faster than a branch that cannot be predicted.
        slot = levels if folds[row] == held_out else np.int64(codes[row])
        totals[slot, 0] += amounts[row]
        totals[slot, 1] += weights[row]
    return totals[:levels]


@kernel
def fill_folds(result: Floats, means: Floats, codes: NDArray[np.uint32], folds: NDArray[np.uint8], first: int) -> None:
    """Give each row the mean of its level, if its fold has a row of `means`. Those start at fold `first`."""
    for row in range(len(codes)):
        place = np.int64(folds[row]) - first
        if 0 <= place < len(means):
            result[row] = means[place, codes[row]]
