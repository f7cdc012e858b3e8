"""Sums that do not depend on the order of their terms, and the other totals of a group.

A sum is kept as two floats: the rounded sum, and the rest that rounding lost (Knuth's two-sum). Together they hold
about 32 digits, so the 16 that are used are the same however the rows were ordered or split.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, array_at, fetch_early
from polars_fe.kernels.lanes import (
    ACROSS,
    LANES,
    QUARTER,
    Lanes,
    count,
    load,
    load_across,
    quarter,
    spread,
    store,
    where,
)
from polars_fe.kernels.spans import finite, group_at, new_space, over_spans, read, read_lanes
from polars_fe.kernels.tiers import helper, kernel_when_needed, long_helper

Places = NDArray[np.uint32]
Term = TypeVar("Term", float, Lanes)

COUNT, SUM, REST, LOW, HIGH, SQUARES, ROWS, WIDTH = range(8)
"""The columns of a table of totals, which has a row per group. `SQUARES` are those of the deviations from the mean.

With weights, `COUNT` is their total and `ROWS` the number of rows.
"""

TOO_LARGE = 1e150
"""From such a sum on, the range is always found: it gives the mean of a constant that is too large to add."""

_COUNTS, _SUMS, _RANGES, _SQUARES = range(4)
"""The passes over groups. Each keeps these figures for a group:

- counts and sums: a sum, its rest and a count, and with weights also their sum and its rest;
- ranges: the least value, and minus the greatest;
- squares: their sum, its rest, and the mean.
"""
_MOST_FIGURES = 5
_FIGURE = 8 * ACROSS
"""The bytes of one figure, for all the columns of a pass."""
_CACHED_BYTES = 2**19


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
    columns: Integers, rows: int, spans: Integers, weights: Floats | None, totals: Floats, sums: bool, squares: bool
) -> None:
    """The count and the range of each column, and the totals that are asked for. A row of weight 0 does not count."""
    space, zeros = new_space(), quarter(spread(0.0), 0)
    for column in columns:
        own, present, low, high = totals[column], 0, zeros + np.inf, zeros - np.inf
        added = weighed = zeros, zeros
        for row in range(0, rows, LANES):
            values, row_weights = _with_weights(read_lanes(spans, rows, column, row, space), weights, row, space)
            for at in range(4):
                x, weight = finite(quarter(values, at)), quarter(row_weights, at)
                present += count(x == x)
                low, high = where(x < low, x, low), where(x > high, x, high)
                if sums:
                    added = _with_terms(added, where(x == x, x * weight, 0.0))
                if weights is not None:
                    weighed = _with_terms(weighed, where(x == x, weight, 0.0))
        own[COUNT], (own[SUM], own[REST]) = present, _sum_of_lanes(added, space)
        own[LOW], own[HIGH] = _range_of_lanes(low, high, space)
        if weights is not None:
            total, rest = _sum_of_lanes(weighed, space)
            own[ROWS], own[COUNT] = present, total + rest
        if squares:
            added, mean = (zeros, zeros), _mean(totals, column)[0]
            for row in range(0, rows, LANES):
                values, row_weights = _with_weights(read_lanes(spans, rows, column, row, space), weights, row, space)
                for at in range(4):
                    x, weight = quarter(values, at), quarter(row_weights, at)
                    added = _with_terms(added, where(abs(x) < np.inf, (x - mean) * (x - mean) * weight, 0.0))
            total, rest = _sum_of_lanes(added, space)
            _set_squares(totals, column, total + rest)


@helper
def _with_weights(values: Lanes, weights: Floats | None, row: int, space: Floats) -> tuple[Lanes, Lanes]:
    """The values, with NaN where the weight is 0, and their weights."""
    if weights is None:
        return values, spread(1.0)
    is_last = row + LANES > len(weights)
    for lane in range(len(weights) - row if is_last else 0):
        space[lane] = weights[row + lane]
    weight = load(space.ctypes.data if is_last else weights.ctypes.data + 8 * row)
    return where(weight > 0.0, values, np.nan), weight


@helper
def _with_terms(added: tuple[Lanes, Lanes], terms: Lanes) -> tuple[Lanes, Lanes]:
    total, lost = _two_sum(added[0], terms)
    return total, added[1] + lost


@helper
def _sum_of_lanes(added: tuple[Lanes, Lanes], space: Floats) -> tuple[float, float]:
    total, rest = 0.0, 0.0
    store(added[0], space.ctypes.data)
    for lane in range(QUARTER):
        total, lost = _two_sum(total, space[lane])
        rest += lost
    store(added[1], space.ctypes.data)
    for lane in range(QUARTER):
        rest += space[lane]
    return total, rest


@helper
def _range_of_lanes(lows: Lanes, highs: Lanes, space: Floats) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    store(lows, space.ctypes.data)
    for lane in range(QUARTER):
        low = min(low, space[lane])
    store(highs, space.ctypes.data)
    for lane in range(QUARTER):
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
    room: Floats,
    sums: bool,
    extremes: bool,
    squares: bool,
) -> None:
    """As `add_columns`, where `totals` has a table for each column. Without `extremes` a range may be open.

    The totals of a few columns lie side by side, so that one instruction adds a row to them all.
    """
    size, spaces = totals.shape[1], np.zeros((ACROSS, LANES + 1))
    for first in range(0, len(columns), ACROSS):
        some, wants_range = columns[first : first + ACROSS], extremes or weights is not None
        # Each pass has a table of its own, so that more groups fit the cache.
        cells = _cells_in(room[some[0]], size, 3 if weights is None else 5, 0.0)
        _by_group(_SUMS if sums or weights is not None else _COUNTS, some, rows, spans, places, weights, cells, spaces)
        for group in range(size):
            for slot in range(len(some)):
                own = totals[some[slot], group]
                own[SUM], own[REST], own[COUNT] = cells[group, 0, slot], cells[group, 1, slot], cells[group, 2, slot]
                own[LOW], own[HIGH] = -np.inf, np.inf
                if weights is not None:
                    own[ROWS], own[COUNT] = own[COUNT], cells[group, 3, slot] + cells[group, 4, slot]
                wants_range |= not abs(own[SUM]) < TOO_LARGE
        if wants_range:
            cells = _cells_in(room[some[0]], size, 2, np.inf)
            _by_group(_RANGES, some, rows, spans, places, weights, cells, spaces)
            for group in range(size):
                for slot in range(len(some)):
                    totals[some[slot], group, LOW] = cells[group, 0, slot]
                    totals[some[slot], group, HIGH] = -cells[group, 1, slot]
        if squares:
            cells = _cells_in(room[some[0]], size, 3, 0.0)
            for slot in range(len(some)):
                own = totals[some[slot]]
                for group in range(size):
                    cells[group, 2, slot] = _mean(own, group)[0]
            _by_group(_SQUARES, some, rows, spans, places, weights, cells, spaces)
            for slot in range(len(some)):
                own = totals[some[slot]]
                for group in range(size):
                    _set_squares(own, group, cells[group, 0, slot] + cells[group, 1, slot])


def room_for(columns: int, groups: int) -> Floats:
    """Scratch space for `add_groups`. It comes from numpy, whose huge pages are quicker to fill than numba's."""
    return np.empty((columns, _MOST_FIGURES * groups * ACROSS))


@long_helper
def _cells_in(room: Floats, groups: int, figures: int, start: float) -> Floats:
    for at in range(groups * figures * ACROSS):
        room[at] = start
    return room[: groups * figures * ACROSS].reshape(groups, figures, ACROSS)


@long_helper
def _by_group(
    job: int,
    columns: Integers,
    rows: int,
    spans: Integers,
    places: Places,
    weights: Floats | None,
    cells: Floats,
    spaces: Floats,
) -> None:
    """One pass over a few columns. `cells` has for each group some figures, and for each figure those columns."""
    tile, table, stride = spaces.ctypes.data, cells.ctypes.data, cells.strides[0]
    for row in range(0, rows, LANES):
        for slot in range(len(columns)):
            space = array_at(tile + 8 * (LANES + 1) * slot, LANES + 1, np.float64)
            store(finite(read_lanes(spans, rows, columns[slot], row, space)), space.ctypes.data)
        for ahead in range(row + LANES, min(row + 2 * LANES, rows) if cells.nbytes > _CACHED_BYTES else 0):
            at = table + stride * int(np.int64(group_at(places, ahead)))
            for line in range(0, stride, 64):
                fetch_early(at + line)
        for lane in range(min(LANES, rows - row)):
            x = load_across(tile + 8 * lane, LANES + 1)
            at = table + stride * int(np.int64(group_at(places, row + lane)))
            weight = 1.0 if weights is None else weights[np.uint64(row + lane)]
            if not weight > 0:
                continue
            # Adding 0 for a gap is cheaper than a branch that cannot be predicted.
            if job <= _SUMS:
                store(load_across(at + 2 * _FIGURE, 1) + where(x == x, 1.0, 0.0), at + 2 * _FIGURE)
            if job == _SUMS:
                _add_at(at, where(x == x, x * weight, 0.0))
                if weights is not None:
                    _add_at(at + 3 * _FIGURE, where(x == x, weight, 0.0))
            elif job == _RANGES:
                low, minus_high, minus_x = load_across(at, 1), load_across(at + _FIGURE, 1), 0.0 - x
                store(where(x < low, x, low), at)
                store(where(minus_x < minus_high, minus_x, minus_high), at + _FIGURE)
            elif job == _SQUARES:
                gaps = x - load_across(at + 2 * _FIGURE, 1)
                _add_at(at, where(x == x, gaps * gaps * weight, 0.0))


@helper
def _add_at(address: int, terms: Lanes) -> None:
    total, rest = _with_terms((load_across(address, 1), load_across(address + _FIGURE, 1)), terms)
    store(total, address)
    store(rest, address + _FIGURE)


@over_spans
def extremes_of(columns: Integers, rows: int, spans: Integers, found: Floats, copies: Floats) -> None:
    """For each column its least and greatest value, of which infinities are two, and the number that are missing.

    If `copies` is not empty, it gets the values of one column after the other.
    """
    space, zeros = new_space(), quarter(spread(0.0), 0)
    for column in columns:
        low, high, missing = zeros + np.inf, zeros - np.inf, rows
        for row in range(0, rows, LANES):
            values = read_lanes(spans, rows, column, row, space)
            if len(copies) and row + LANES <= rows:
                store(values, copies.ctypes.data + 8 * (column * rows + row))
            elif len(copies):
                read(spans, column * rows + row, copies.ctypes.data + 8 * (column * rows + row), rows - row)
            for at in range(4):
                x = quarter(values, at)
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
