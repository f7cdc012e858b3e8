"""Smoothed means of a target by level."""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.kernels.jit import kernel


@kernel
def add_by_fold(
    codes: NDArray[np.uint32],
    amounts: Floats | Flags,
    weights: Floats | Flags,
    folds: NDArray[np.uint8],
    first: int,
    totals: Floats,
) -> None:
    """Add each row's amount and weight to `totals[its fold - first, its level]`. The last line takes other folds."""
    last = np.uint64(len(totals) - 1)
    for row in range(len(codes)):
        line = min(np.uint64(folds[row]) - np.uint64(first), last)  # An earlier fold wraps round.
        totals[line, codes[row], 0] += amounts[row]
        totals[line, codes[row], 1] += weights[row]


@kernel
def fill_folds(result: Floats, means: Floats, codes: NDArray[np.uint32], folds: NDArray[np.uint8], first: int) -> None:
    """Give each row the mean of its level, if its fold has a row of `means`. Those start at fold `first`."""
    for row in range(len(codes)):
        place = np.int64(folds[row]) - first
        if 0 <= place < len(means):
            result[row] = means[place, codes[row]]


@kernel
def means_before(
    codes: NDArray[np.uint32],
    amounts: Floats | Flags,
    weights: Floats | Flags,
    rows: Integers,
    outcomes: Integers,
    known: Integers,
    smoothing: float,
) -> Floats:
    """Each row's smoothed mean of its level, from the outcomes known by then. NaN where none of those has any weight.

    Each of `rows` learns from as many of the first `outcomes` as `known` says, which never falls.
    """
    result = np.full(len(codes), np.nan)
    totals = np.zeros((np.int64(codes.max()) + 1, 2))
    all_amounts = all_weights = 0.0
    added = 0
    for place in range(len(rows)):
        for earlier in outcomes[added : known[place]]:
            totals[codes[earlier], 0] += amounts[earlier]
            totals[codes[earlier], 1] += weights[earlier]
            all_amounts += amounts[earlier]
            all_weights += weights[earlier]
        added, row = known[place], rows[place]
        if all_weights > 0:
            prior, amount, weight = all_amounts / all_weights, totals[codes[row], 0], totals[codes[row], 1]
            result[row] = (amount + smoothing * prior) / (weight + smoothing) if weight > 0 else prior
    return result
