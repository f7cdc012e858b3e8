"""Sums that do not depend on the order of their terms, and the other totals of a group.

A sum is kept as two floats: the rounded sum, and the rest that rounding lost (Knuth's two-sum). Together they hold
about 32 digits, so the 16 that are used are the same however the rows were ordered or split.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.tiers import helper, kernel_when_needed

COUNT, SUM, REST, LOW, HIGH, SQUARES = range(6)
"""The columns of a table of totals, which has a row per group. `SQUARES` are those of the deviations from the mean."""

LANES = 128
"""Without groups, neighbouring rows are added to different totals, so that vector instructions can do it."""


def no_totals(groups: int) -> Floats:
    totals = np.zeros((groups, 6))
    totals[:, LOW], totals[:, HIGH] = np.inf, -np.inf
    return totals


@helper
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@helper
def _halves(value: float) -> tuple[float, float]:
    """Two floats of 26 bits each, whose products are exact (Dekker)."""
    scaled = value * 134217729.0
    upper = scaled - (scaled - value)
    return upper, value - upper


@helper
def _mean(totals: Floats, group: int) -> tuple[float, float]:
    """The mean, and the rest that rounding lost."""
    count, total, rest = totals[group, COUNT], totals[group, SUM], totals[group, REST]
    if totals[group, LOW] >= totals[group, HIGH]:
        return (totals[group, LOW] if count else 0.0), 0.0
    rough = (total + rest) / count
    (a, b), (c, d), product = _halves(rough), _halves(count), rough * count
    left = (total - product) + (rest - (((a * c - product) + a * d + b * c) + b * d))
    return _two_sum(rough, left / count) if np.isfinite(left) else (rough, 0.0)


@kernel_when_needed
def means_of(totals: Floats) -> Floats:
    means = np.empty(len(totals))
    for group in range(len(totals)):
        means[group] = _mean(totals, group)[0]
    return means


@kernel_when_needed
def add_in_lanes(values: Floats, counts: Floats, sums: Floats, rests: Floats, lows: Floats, highs: Floats) -> None:
    for start in range(0, len(values), LANES):
        row = values[start : start + LANES]
        for lane in range(len(row)):
            value = row[lane]
            finite = abs(value) < np.inf
            sums[lane], lost = _two_sum(sums[lane], value if finite else 0.0)
            rests[lane] += lost
            counts[lane] += 1.0 if finite else 0.0
            lows[lane] = value if finite & (value < lows[lane]) else lows[lane]
            highs[lane] = value if finite & (value > highs[lane]) else highs[lane]


@kernel_when_needed
def add_by_group(values: Floats, groups: NDArray[np.uint32], totals: Floats) -> None:
    for row in range(len(values)):
        value, group = values[row], groups[row]
        if abs(value) < np.inf:
            totals[group, SUM], lost = _two_sum(totals[group, SUM], value)
            totals[group, REST] += lost
            totals[group, COUNT] += 1
            if value < totals[group, LOW]:
                totals[group, LOW] = value
            if value > totals[group, HIGH]:
                totals[group, HIGH] = value


@kernel_when_needed
def add_squares_in_lanes(values: Floats, mean: float, sums: Floats, rests: Floats) -> None:
    for start in range(0, len(values), LANES):
        row = values[start : start + LANES]
        for lane in range(len(row)):
            deviation = row[lane] - mean if abs(row[lane]) < np.inf else 0.0
            sums[lane], lost = _two_sum(sums[lane], deviation * deviation)
            rests[lane] += lost


@kernel_when_needed
def add_squares_by_group(values: Floats, groups: NDArray[np.uint32], means: Floats, squares: Floats) -> None:
    """`squares` has a sum and a rest for each group."""
    for row in range(len(values)):
        value, group = values[row], groups[row]
        if abs(value) < np.inf:
            squares[group, 0], lost = _two_sum(squares[group, 0], (value - means[group]) ** 2)
            squares[group, 1] += lost


@kernel_when_needed
def set_squares(totals: Floats, squares: Floats) -> None:
    """From those of the deviations from each rounded mean."""
    for group in range(len(totals)):
        excess = totals[group, COUNT] * _mean(totals, group)[1] ** 2
        own = squares[group, 0] + squares[group, 1] - excess
        totals[group, SQUARES] = 0.0 if own < 0 else own


@kernel_when_needed
def merge_totals(parts: Floats, owners: Integers, totals: Floats) -> None:
    """Add each row of `parts` to that of its owner. Squares merge as Chan, Golub and LeVeque (1979) describe."""
    for part in range(len(parts)):
        owner = owners[part]
        totals[owner, SUM], lost = _two_sum(totals[owner, SUM], parts[part, SUM])
        totals[owner, REST] += lost + parts[part, REST]
        totals[owner, COUNT] += parts[part, COUNT]
        totals[owner, LOW] = min(totals[owner, LOW], parts[part, LOW])
        totals[owner, HIGH] = max(totals[owner, HIGH], parts[part, HIGH])
    for part in range(len(parts)):
        if parts[part, COUNT]:
            (own, own_rest), (whole, whole_rest) = _mean(parts, part), _mean(totals, owners[part])
            gap = (own - whole) + (own_rest - whole_rest)
            totals[owners[part], SQUARES] += parts[part, SQUARES] + parts[part, COUNT] * gap * gap
