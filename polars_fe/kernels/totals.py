"""Sums that do not depend on the order of their terms, and the other totals of a group.

A sum is kept as two floats: the rounded sum, and the rest that rounding lost (Knuth's two-sum). Together they hold
about 32 digits, so the 16 that are used are the same however the rows were ordered or split.
"""

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at
from polars_fe.kernels.spans import BLOCK, groups_of, new_space, over_spans, read_block
from polars_fe.kernels.tiers import helper, kernel_when_needed

Places = NDArray[np.uint32]

COUNT, SUM, REST, LOW, HIGH, SQUARES, ROWS, WIDTH = range(8)
"""The columns of a table of totals, which has a row per group. `SQUARES` are those of the deviations from the mean.

With weights, `COUNT` is their total and `ROWS` the number of rows.
"""

TOO_LARGE = 1e150
"""From such a sum on, the range is always found: it gives the mean of a constant that is too large to add."""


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


@over_spans
def add_columns(
    columns: Integers,
    rows: int,
    spans: Integers,
    weights: Floats | None,
    totals: Floats,
    sums: bool,
    extremes: bool,
    squares: bool,
) -> None:
    """The count of each column, and the other totals that are asked for. Without `extremes` a range may be open.

    A row of weight 0 does not count.
    """
    space = new_space()
    for column in columns:
        # The extremes also give the mean of a constant that is too large to add, or that its weights would round.
        own, wants_range = totals[column], extremes or weights is not None
        while True:
            # Neighbouring rows go to different lanes, so that vector instructions can do the work.
            added, weighed, count = np.zeros(2 * BLOCK), np.zeros(2 * BLOCK), 0
            lows, highs = np.full(BLOCK, np.inf), np.full(BLOCK, -np.inf)
            for row in range(0, rows, BLOCK):
                block = _counting(read_block(spans, rows, column, row, space), weights, row)
                for lane in range(len(block)):
                    count += block[lane] == block[lane]
                if sums:
                    _add_powers(block, 0.0, 1, weights, row, added)
                if weights is not None:
                    _add_powers(block, 0.0, 0, weights, row, weighed)
                if wants_range:
                    _widen(block, lows, highs)
            own[COUNT], (own[SUM], own[REST]) = count, _sum_of_lanes(added, rows)
            if wants_range or abs(own[SUM]) < TOO_LARGE:
                break
            wants_range = True
        own[LOW], own[HIGH] = _range_of_lanes(lows, highs, rows) if wants_range or not count else (-np.inf, np.inf)
        if weights is not None:
            total, rest = _sum_of_lanes(weighed, rows)
            own[ROWS], own[COUNT] = count, total + rest
        if squares:
            added, mean = np.zeros(2 * BLOCK), _mean(totals, column)[0]
            for row in range(0, rows, BLOCK):
                block = _counting(read_block(spans, rows, column, row, space), weights, row)
                _add_powers(block, mean, 2, weights, row, added)
            total, rest = _sum_of_lanes(added, rows)
            _set_squares(totals, column, total + rest)


@helper
def _add_powers(block: Floats, origin: float, power: int, weights: Floats | None, row: int, lanes: Floats) -> None:
    """Of each value's distance from `origin`. `lanes` has a block of sums, and then a block of their rests."""
    for lane in range(len(block)):
        term = 1.0 if power == 0 else block[lane] if power == 1 else (block[lane] - origin) * (block[lane] - origin)
        if weights is not None:
            term *= weights[np.uint64(row + lane)]
        lanes[lane], lost = _two_sum(lanes[lane], term if block[lane] == block[lane] else 0.0)
        lanes[np.uint64(BLOCK + lane)] += lost


@helper
def _sum_of_lanes(lanes: Floats, rows: int) -> tuple[float, float]:
    total, rest = 0.0, 0.0
    for lane in range(min(rows, BLOCK)):
        total, lost = _two_sum(total, lanes[lane])
        rest += lost + lanes[BLOCK + lane]
    return total, rest


@helper
def _widen(block: Floats, lows: Floats, highs: Floats) -> None:
    for lane in range(len(block)):
        # With 0 added every lane is stored. Storing only those that change takes three times as long.
        value = block[lane]
        lows[lane] = (value if value < lows[lane] else lows[lane]) + 0.0
        highs[lane] = (value if value > highs[lane] else highs[lane]) + 0.0


@helper
def _range_of_lanes(lows: Floats, highs: Floats, rows: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for lane in range(min(rows, BLOCK)):
        low, high = min(low, lows[lane]), max(high, highs[lane])
    return low, high


@helper
def _set_squares(totals: Floats, group: int, squares: float) -> None:
    """From those of the deviations from the rounded mean."""
    own = squares - totals[group, COUNT] * _mean(totals, group)[1] ** 2
    totals[group, SQUARES] = 0.0 if own < 0 else own


@over_spans
def add_groups(
    columns: Integers,
    rows: int,
    spans: Integers,
    places: Places,
    weights: Floats | None,
    totals: Floats,
    sums: bool,
    extremes: bool,
    squares: bool,
) -> None:
    """As `add_columns`, where `totals` has a table for each column."""
    space, terms, counted, size = new_space(), np.empty(BLOCK), np.empty(BLOCK), totals.shape[1]
    for column in columns:
        # Each pass has a table of its own, so that more groups fit the cache.
        own, added, weighed = totals[column], np.zeros((size, 4)), np.zeros((0 if weights is None else size, 4))
        for row in range(0, rows, BLOCK):
            block, groups = _counting(read_block(spans, rows, column, row, space), weights, row), groups_of(places, row)
            for lane in range(len(block)):  # Adding 0 for a gap is cheaper than a branch that cannot be predicted.
                is_finite = block[lane] == block[lane]
                terms[lane], counted[lane] = block[lane] if is_finite else 0.0, is_finite
            if weights is not None:
                _add_by_group(len(block), counted, counted, weights, row, groups, weighed)
            if sums:
                _add_by_group(len(block), terms, counted, weights, row, groups, added)
            else:
                for lane in range(len(block)):
                    added[groups[lane], 2] += counted[lane]
        wants_range = extremes or weights is not None
        for group in range(size):
            own[group, SUM], own[group, REST], own[group, COUNT] = added[group, 0], added[group, 1], added[group, 2]
            if weights is not None:
                own[group, ROWS], own[group, COUNT] = added[group, 2], weighed[group, 0] + weighed[group, 1]
            wants_range |= not abs(added[group, 0]) < TOO_LARGE
        ranges = np.full(2 * size, np.inf if wants_range else -np.inf)  # Of the least value, and of minus the greatest.
        for row in range(0, rows if wants_range else 0, BLOCK):
            block, groups = _counting(read_block(spans, rows, column, row, space), weights, row), groups_of(places, row)
            for lane in range(len(block)):
                value, low = block[lane], np.uint64(2) * np.uint64(groups[lane])
                high = low + np.uint64(1)
                if (value < ranges[low]) | (-value < ranges[high]):
                    ranges[low], ranges[high] = min(value, ranges[low]), min(-value, ranges[high])
        for group in range(size):
            own[group, LOW], own[group, HIGH] = ranges[2 * group], -ranges[2 * group + 1]
        if squares:
            added, means = np.zeros((size, 4)), np.empty(size)
            for group in range(size):
                means[group] = _mean(own, group)[0]
            for row in range(0, rows, BLOCK):
                block, groups = (
                    _counting(read_block(spans, rows, column, row, space), weights, row),
                    groups_of(places, row),
                )
                for lane in range(len(block)):
                    terms[lane] = block[lane] - means[groups[lane]]
                for lane in range(len(block)):
                    square = terms[lane] * terms[lane]
                    terms[lane] = square if block[lane] == block[lane] else 0.0
                _add_by_group(len(block), terms, counted, weights, row, groups, added)
            for group in range(size):
                _set_squares(own, group, added[group, 0] + added[group, 1])


@helper
def _counting(block: Floats, weights: Floats | None, row: int) -> Floats:
    """With NaN for each value that does not count."""
    for lane in range(len(block)):
        block[lane] += block[lane] - block[lane]
    if weights is not None:
        for lane in range(len(block)):
            block[lane] += 0.0 if weights[np.uint64(row + lane)] > 0 else np.nan
    return block


@helper
def _add_by_group(
    size: int, terms: Floats, counted: Floats, weights: Floats | None, row: int, groups: Places, added: Floats
) -> None:
    """`added` has a sum, its rest and a count for each group."""
    cells, one = array_at(added.ctypes.data, added.size, np.float64), np.uint64(1)
    for lane in range(size):
        at = np.uint64(4) * np.uint64(groups[lane])
        total, lost = _two_sum(cells[at], terms[lane] if weights is None else weights[row + lane] * terms[lane])
        rest, count = cells[at + one] + lost, cells[at + one + one] + counted[lane]
        cells[at], cells[at + one], cells[at + one + one] = total, rest, count


@over_spans
def extremes_of(columns: Integers, rows: int, spans: Integers, found: Floats) -> None:
    """For each column its least and greatest value, of which infinities are two, and the number that are missing."""
    space = new_space()
    for column in columns:
        lows, highs, missing = np.full(BLOCK, np.inf), np.full(BLOCK, -np.inf), 0
        for row in range(0, rows, BLOCK):
            block = read_block(spans, rows, column, row, space)
            _widen(block, lows, highs)
            for lane in range(len(block)):
                missing += block[lane] != block[lane]
        (found[column, 0], found[column, 1]), found[column, 2] = _range_of_lanes(lows, highs, rows), missing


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
