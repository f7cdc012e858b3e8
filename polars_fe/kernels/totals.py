"""Sums that do not depend on the order of their terms, and the other totals of a group.

A sum is kept as two floats: the rounded sum, and the rest that rounding lost (Knuth's two-sum). Together they hold
about 32 digits, so the 16 that are used are the same however the rows were ordered or split.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at
from polars_fe.kernels.lanes import LANES, Lanes, count, load, spread, store, where
from polars_fe.kernels.spans import finite, group_at, new_space, over_spans, read_lanes
from polars_fe.kernels.tiers import helper, kernel_when_needed

Places = NDArray[np.uint32]
Term = TypeVar("Term", float, Lanes)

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
def _two_sum(a: Term, b: Term) -> tuple[Term, Term]:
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
    size, total, rest = totals[group, COUNT], totals[group, SUM], totals[group, REST]
    if not size or totals[group, LOW] == totals[group, HIGH]:
        return (totals[group, LOW] if size else 0.0), 0.0
    rough = (total + rest) / size
    (a, b), (c, d), product = _halves(rough), _halves(size), rough * size
    left = (total - product) + (rest - (((a * c - product) + a * d + b * c) + b * d))
    return _two_sum(rough, left / size) if np.isfinite(left) else (rough, 0.0)


@kernel_when_needed
def means_of(totals: Floats) -> Floats:
    means = np.empty(len(totals))
    for group in range(len(totals)):
        means[group] = _mean(totals, group)[0]
    return means


@over_spans
def add_columns(
    columns: Integers, rows: int, spans: Integers, weights: Floats | None, totals: Floats, squares: bool
) -> None:
    """The totals of each column, with or without the `squares`. A row of weight 0 does not count."""
    space = new_space()
    for column in columns:
        own, present, low, high = totals[column], 0, spread(np.inf), spread(-np.inf)
        added = weighed = spread(0.0), spread(0.0)
        for row in range(0, rows, LANES):
            x, weight = _counting(read_lanes(spans, rows, column, row, space), weights, row, space)
            present += count(x == x)
            low, high = where(x < low, x, low), where(x > high, x, high)
            added = _with_terms(added, where(x == x, x * weight, 0.0))
            if weights is not None:
                weighed = _with_terms(weighed, where(x == x, weight, 0.0))
        own[COUNT], (own[SUM], own[REST]) = present, _sum_of_lanes(added, space)
        own[LOW], own[HIGH] = _range_of_lanes(low, high, space)
        if weights is not None:
            total, rest = _sum_of_lanes(weighed, space)
            own[ROWS], own[COUNT] = present, total + rest
        if squares:
            added, mean = (spread(0.0), spread(0.0)), _mean(totals, column)[0]
            for row in range(0, rows, LANES):
                x, weight = _counting(read_lanes(spans, rows, column, row, space), weights, row, space)
                added = _with_terms(added, where(x == x, (x - mean) * (x - mean) * weight, 0.0))
            total, rest = _sum_of_lanes(added, space)
            _set_squares(totals, column, total + rest)


@helper
def _counting(values: Lanes, weights: Floats | None, row: int, space: Floats) -> tuple[Lanes, Lanes]:
    """With NaN for each value that does not count, and their weights."""
    if weights is None:
        return finite(values), spread(1.0)
    for lane in range(min(LANES, len(weights) - row) if row + LANES > len(weights) else 0):
        space[lane] = weights[row + lane]
    weight = load(space.ctypes.data if row + LANES > len(weights) else weights.ctypes.data + 8 * row)
    return where(weight > 0.0, finite(values), np.nan), weight


@helper
def _with_terms(added: tuple[Lanes, Lanes], terms: Lanes) -> tuple[Lanes, Lanes]:
    total, lost = _two_sum(added[0], terms)
    return total, added[1] + lost


@helper
def _sum_of_lanes(added: tuple[Lanes, Lanes], space: Floats) -> tuple[float, float]:
    total, rest = 0.0, 0.0
    store(added[0], space.ctypes.data)
    for lane in range(LANES):
        total, lost = _two_sum(total, space[lane])
        rest += lost
    store(added[1], space.ctypes.data)
    for lane in range(LANES):
        rest += space[lane]
    return total, rest


@helper
def _range_of_lanes(lows: Lanes, highs: Lanes, space: Floats) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    store(lows, space.ctypes.data)
    for lane in range(LANES):
        low = min(low, space[lane])
    store(highs, space.ctypes.data)
    for lane in range(LANES):
        high = max(high, space[lane])
    return low + 0.0, high + 0.0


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
    """As `add_columns`, where `totals` has a table for each column. Without `extremes` a range may be open."""
    space, terms, size = new_space(), np.empty((2, LANES)), totals.shape[1]
    for column in columns:
        # Each pass has a table of its own, so that more groups fit the cache.
        own, added, weighed = totals[column], np.zeros((size, 4)), np.zeros((0 if weights is None else size, 4))
        for row in range(0, rows, LANES):
            x, weight = _counting(read_lanes(spans, rows, column, row, space), weights, row, space)
            if weights is not None:
                _add_by_group(x, weight, places, row, weighed, terms, True)
            _add_by_group(x, x * weight, places, row, added, terms, sums)
        wants_range = extremes or weights is not None
        for group in range(size):
            own[group, SUM], own[group, REST], own[group, COUNT] = added[group, 0], added[group, 1], added[group, 2]
            if weights is not None:
                own[group, ROWS], own[group, COUNT] = added[group, 2], weighed[group, 0] + weighed[group, 1]
            wants_range |= not abs(added[group, 0]) < TOO_LARGE
        ranges = np.full(2 * size, np.inf if wants_range else -np.inf)  # Of the least value, and of minus the greatest.
        for row in range(0, rows if wants_range else 0, LANES):
            store(_counting(read_lanes(spans, rows, column, row, space), weights, row, space)[0], space.ctypes.data)
            for lane in range(min(LANES, len(places) - row)):
                value, low = space[lane], np.uint64(2) * group_at(places, row + lane)
                high = low + np.uint64(1)
                if (value < ranges[low]) | (-value < ranges[high]):
                    ranges[low], ranges[high] = min(value, ranges[low]), min(-value, ranges[high])
        for group in range(size):
            own[group, LOW], own[group, HIGH] = ranges[2 * group], -ranges[2 * group + 1]
        if squares:
            added, means = np.zeros((size, 4)), np.empty(size)
            for group in range(size):
                means[group] = _mean(own, group)[0]
            for row in range(0, rows, LANES):
                x, weight = _counting(read_lanes(spans, rows, column, row, space), weights, row, space)
                for lane in range(min(LANES, len(places) - row)):
                    space[lane] = means[group_at(places, row + lane)]
                gaps = x - load(space.ctypes.data)
                _add_by_group(x, gaps * gaps * weight, places, row, added, terms, True)
            for group in range(size):
                _set_squares(own, group, added[group, 0] + added[group, 1])


@helper
def _add_by_group(x: Lanes, values: Lanes, places: Places, row: int, added: Floats, terms: Floats, sums: bool) -> None:
    """The `values` of the rows that have an `x`. `added` has a sum, its rest and a count for each group."""
    # Adding 0 for a gap is cheaper than a branch that cannot be predicted.
    store(where(x == x, values, 0.0), terms.ctypes.data)
    store(where(x == x, 1.0, 0.0), terms.ctypes.data + 8 * LANES)
    cells, one = array_at(added.ctypes.data, added.size, np.float64), np.uint64(1)
    for lane in range(min(LANES, len(places) - row)):
        at = np.uint64(4) * group_at(places, row + lane)
        if sums:
            cells[at], lost = _two_sum(cells[at], terms[0, lane])
            cells[at + one] += lost
        cells[at + one + one] += terms[1, lane]


@over_spans
def extremes_of(columns: Integers, rows: int, spans: Integers, found: Floats) -> None:
    """For each column its least and greatest value, of which infinities are two, and the number that are missing."""
    space = new_space()
    for column in columns:
        low, high, missing = spread(np.inf), spread(-np.inf), rows
        for row in range(0, rows, LANES):
            x = read_lanes(spans, rows, column, row, space)
            low, high, missing = where(x < low, x, low), where(x > high, x, high), missing - count(x == x)
        (found[column, 0], found[column, 1]), found[column, 2] = _range_of_lanes(low, high, space), missing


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
