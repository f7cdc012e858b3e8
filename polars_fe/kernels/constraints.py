"""Comparisons of bin sizes and event rates that rounding cannot sway."""

import numpy as np

from polars_fe.kernels.arrays import Floats
from polars_fe.kernels.jit import kernel

# Two figures this close, relatively, are the same figure reached by different arithmetic.
TOLERANCE = 1e-12

Pair = tuple[float, float]  # Non-events and events, or a weight and a weighted sum.
NO_BIN = (0.0, 0.0)


@kernel
def exceeds(first: float, second: float) -> bool:
    """Whether one non-negative figure is above another by more than rounding."""
    return first > second * (1 + TOLERANCE)


@kernel
def differ(first: float, second: float) -> bool:
    """Whether two non-negative figures are further apart than rounding."""
    return abs(first - second) > TOLERANCE * first


@kernel
def follows_trend(trend: int, left: Pair, right: Pair) -> bool:
    """Whether the event rate strictly rises (trend 1) or falls (-1) between two bins of (non-events, events).

    Trend 0 allows anything. Bins of (weight, weighted sum) are likewise compared by their means, of either sign.
    """
    rise, fall = right[1] * left[0], left[1] * right[0]
    return trend == 0 or trend * (rise - fall) > TOLERANCE * abs(fall)


@kernel
def fits_trend(trend: int, before: Pair, left: Pair, right: Pair, after: Pair) -> bool:
    """Whether the two halves of a bin keep the trend, with each other and with its neighbours."""
    return (
        follows_trend(trend, left, right)
        and (before == NO_BIN or follows_trend(trend, before, left))
        and (after == NO_BIN or follows_trend(trend, right, after))
    )


@kernel
def chi_square(before: Floats, start: int, middle: int, end: int, classes: int, variance: float) -> float:
    """Pearson's χ² of two neighbouring bins, from the totals `before` each edge.

    With a `variance` that is not negative, the totals are weights and sums, and it is the square of the z of the means.
    """
    left = right = 0.0
    for code in range(classes if variance < 0 else 1):
        left, right = (
            left + before[middle, code] - before[start, code],
            right + before[end, code] - before[middle, code],
        )
    total = 0.0
    for code in range(0 if variance < 0 else 1, classes):
        first, second = before[middle, code] - before[start, code], before[end, code] - before[middle, code]
        spread = first + second if variance < 0 else variance * (left + right)
        if spread > 0:
            total += (first * right - second * left) ** 2 / (spread * left * right)
    return total


def neighbours_apart(totals: Floats, variance: float) -> Floats:
    """The `chi_square` of each bin and the next."""
    before = np.vstack([np.zeros(totals.shape[1]), totals.cumsum(axis=0)])
    return _of_neighbours(before, variance)


@kernel
def _of_neighbours(before: Floats, variance: float) -> Floats:
    found = np.empty(len(before) - 2)
    for edge in range(len(found)):
        found[edge] = chi_square(before, edge, edge + 1, edge + 2, before.shape[1], variance)
    return found
