"""Sums that do not depend on the order of their terms, and the other totals of a group.

A sum is kept as two floats: the rounded sum, and the rest that rounding lost (Knuth's two-sum). Together they hold
about 32 digits, so the 16 that are used are the same however the rows were ordered or split.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.tiers import helper, kernel_when_needed

Bytes = NDArray[np.uint8]

COUNT, SUM, REST, LOW, HIGH, SQUARES, ROWS, WIDTH = range(8)
"""The columns of a table of totals, which has a row per group. `SQUARES` are those of the deviations from the mean.

With weights, `COUNT` is their total and `ROWS` the number of rows.
"""

TOO_LARGE = 1e150
"""From such a sum on, the range is always found: it gives the mean of a constant that is too large to add."""

LANES = 128
"""Without groups, neighbouring rows are added to different totals, so that vector instructions can do it."""
_IN_EACH_BYTE, _A_BIT_OF_EACH_BYTE = np.uint64(0x0101010101010101), np.uint64(0x8040201008040201)


def no_totals(groups: int) -> Floats:
    totals = np.zeros((groups, WIDTH))
    totals[:, LOW], totals[:, HIGH] = np.inf, -np.inf
    return totals


@helper
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@helper
def _or_zero(value: float, wanted: bool) -> float:
    """By its bits, or the compiler would branch."""
    return np.int64(np.float64(value).view(np.int64) * np.int64(wanted)).view(np.float64)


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
    if not count or totals[group, LOW] == totals[group, HIGH]:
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


@helper
def _add_in_lanes(values: Floats, valid: Bytes, totals: Floats, group: int, extremes: bool) -> None:
    """Add all the values to the totals of one group. Without `extremes`, its range may be left open."""
    own, count, sums, rests = totals[group], 0, np.zeros(LANES), np.zeros(LANES)
    for start in range(0, len(values), LANES):
        row, present = values[start : start + LANES], valid[start : start + LANES]
        for lane in range(len(row)):
            finite = (abs(row[lane]) < np.inf) & (present[lane] != 0)
            sums[lane], lost = _two_sum(sums[lane], row[lane] if finite else 0.0)
            rests[lane] += lost
            count += finite
    own[COUNT] += count
    for lane in range(min(LANES, len(values))):
        own[SUM], lost = _two_sum(own[SUM], sums[lane])
        own[REST] += lost + rests[lane]
    if extremes or not abs(own[SUM]) < TOO_LARGE:
        _widen_range(values, valid, own)
    elif count:
        own[LOW], own[HIGH] = -np.inf, np.inf


@helper
def _widen_range(values: Floats, valid: Bytes, own: Floats) -> None:
    lows, highs = np.full(LANES, np.inf), np.full(LANES, -np.inf)
    for start in range(0, len(values), LANES):
        row, present = values[start : start + LANES], valid[start : start + LANES]
        for lane in range(len(row)):
            finite = (abs(row[lane]) < np.inf) & (present[lane] != 0)
            # With 0 added every lane is stored. Storing only those that change takes three times as long.
            lows[lane] = min(lows[lane], row[lane] if finite else np.inf) + 0.0
            highs[lane] = max(highs[lane], row[lane] if finite else -np.inf) + 0.0
    own[LOW], own[HIGH] = min(own[LOW], lows.min()), max(own[HIGH], highs.max())


@kernel_when_needed
def extremes_in_lanes(values: Floats, valid: Bytes, lows: Floats, highs: Floats, nans: Floats) -> None:
    """Infinities count as values."""
    for start in range(0, len(values), LANES):
        row, present = values[start : start + LANES], valid[start : start + LANES]
        for lane in range(len(row)):
            value, known = row[lane], present[lane] != 0
            lows[lane] = value if known & (value < lows[lane]) else lows[lane]
            highs[lane] = value if known & (value > highs[lane]) else highs[lane]
            nans[lane] += 1.0 if known & np.isnan(value) else 0.0


@kernel_when_needed
def add_by_group(
    values: Floats, valid: Bytes, weights: Floats | None, groups: NDArray[np.uint32], totals: Floats
) -> None:
    """Only the counts and sums."""
    cells = totals.reshape(-1)
    for row in range(len(values)):
        value, at = values[row], np.uint64(groups[row]) * np.uint64(WIDTH)
        # Adding 0 for a gap is cheaper than a branch that cannot be predicted.
        finite = (abs(value) < np.inf) & (valid[row] != 0)
        weight = 1.0 if weights is None else weights[row]
        cells[at + np.uint64(SUM)], lost = _two_sum(cells[at + np.uint64(SUM)], _or_zero(weight * value, finite))
        cells[at + np.uint64(REST)] += lost
        cells[at + np.uint64(COUNT)] += _or_zero(weight, finite)
        if weights is not None:
            cells[at + np.uint64(ROWS)] += _or_zero(1.0, finite)


@kernel_when_needed
def extremes_by_group(values: Floats, valid: Bytes, groups: NDArray[np.uint32], totals: Floats) -> None:
    for row in range(len(values)):
        value, group = values[row], groups[row]
        if valid[row] and abs(value) < np.inf:
            totals[group, LOW], totals[group, HIGH] = min(value, totals[group, LOW]), max(value, totals[group, HIGH])


@helper
def _add_squares_in_lanes(values: Floats, valid: Bytes, totals: Floats, squares: Floats, group: int) -> None:
    """`add_squares_by_group`, where all the values are of one group."""
    mean, sums, rests = _mean(totals, group)[0], np.zeros(LANES), np.zeros(LANES)
    for start in range(0, len(values), LANES):
        row, present = values[start : start + LANES], valid[start : start + LANES]
        for lane in range(len(row)):
            deviation = row[lane] - mean if (abs(row[lane]) < np.inf) & (present[lane] != 0) else 0.0
            sums[lane], lost = _two_sum(sums[lane], deviation * deviation)
            rests[lane] += lost
    for lane in range(min(LANES, len(values))):
        squares[group, 0], lost = _two_sum(squares[group, 0], sums[lane])
        squares[group, 1] += lost + rests[lane]


add_in_lanes, add_squares_in_lanes = kernel_when_needed(_add_in_lanes), kernel_when_needed(_add_squares_in_lanes)


@kernel_when_needed
def add_columns(
    columns: tuple[Floats, ...],
    bits: tuple[Bytes, ...],
    first: int,
    totals: Floats,
    squares: Floats | None,
    extremes: bool,
) -> None:
    """The totals of short columns, from the row `first` on. One call takes many, since threads are slow to take turns.

    `bits` tell which values are valid, as in Arrow. Without any, all are.
    """
    words = np.empty(len(columns[0]) // 8 + 1, np.uint64)
    for at in range(len(columns)):
        if len(columns[at]):
            words[:] = _IN_EACH_BYTE
            for byte in range(len(bits[at])):
                words[byte] = (np.uint64(bits[at][byte]) * _IN_EACH_BYTE) & _A_BIT_OF_EACH_BYTE
            _add_in_lanes(columns[at], words.view(np.uint8), totals, first + at, extremes)
            if squares is not None:
                _add_squares_in_lanes(columns[at], words.view(np.uint8), totals, squares, first + at)


@kernel_when_needed
def add_squares_by_group(
    values: Floats, valid: Bytes, weights: Floats | None, groups: NDArray[np.uint32], means: Floats, squares: Floats
) -> None:
    """`squares` has a sum and a rest for each group."""
    for row in range(len(values)):
        value, group = values[row], groups[row]
        deviation = _or_zero(value - means[group], (abs(value) < np.inf) & (valid[row] != 0))
        weight = 1.0 if weights is None else weights[row]
        squares[group, 0], lost = _two_sum(squares[group, 0], weight * deviation * deviation)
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
        totals[owner, ROWS] += parts[part, ROWS]
        totals[owner, LOW] = min(totals[owner, LOW], parts[part, LOW])
        totals[owner, HIGH] = max(totals[owner, HIGH], parts[part, HIGH])
    for part in range(len(parts)):
        if parts[part, COUNT]:
            (own, own_rest), (whole, whole_rest) = _mean(parts, part), _mean(totals, owners[part])
            gap = (own - whole) + (own_rest - whole_rest)
            totals[owners[part], SQUARES] += parts[part, SQUARES] + parts[part, COUNT] * gap * gap


@kernel_when_needed
def with_nan_for_null(values: Floats, valid: Bytes, out: Floats) -> None:
    for row in range(len(values)):
        out[row] = values[row] if valid[row] else np.nan
