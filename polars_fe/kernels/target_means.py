"""Smoothed means of a target by level."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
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


@kernel
def means_before(
    codes: NDArray[np.uint32], amounts: Floats, weights: Floats, order: Integers, starts: Integers, smoothing: float
) -> Floats:
    """Each row's smoothed mean of its level, from earlier times alone. NaN where none of those has any weight.

    `order` lists the rows by time, and `starts` says where in it each time begins, and where the last ends.
    """
    result = np.full(len(codes), np.nan)
    totals = np.zeros((np.int64(codes.max()) + 1, 2))
    all_amounts = all_weights = 0.0
    for time in range(len(starts) - 1):
        rows = order[starts[time] : starts[time + 1]]
        if all_weights > 0:
            prior = all_amounts / all_weights
            for row in rows:
                amount, weight = totals[codes[row], 0], totals[codes[row], 1]
                result[row] = (amount + smoothing * prior) / (weight + smoothing) if weight > 0 else prior
        for row in rows:
            totals[codes[row], 0] += amounts[row]
            totals[codes[row], 1] += weights[row]
            all_amounts += amounts[row]
            all_weights += weights[row]
    return result
