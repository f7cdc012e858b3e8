"""Nearest neighbours among points that are grouped in cells.

A cell is compared with its queries in Float32 blocks. That gives a lower bound of each distance, and the few pairs that
it cannot rule out are measured in Float64, just as the KD-tree measures them. So rounding decides no result.

With p and q measured from the cell's own origin, |p - q|² = |p|² - 2 p·q + |q|². The error of that sum is under a small
share of |p|² + |q|², so taking this share off both squares gives the bound.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers, fetch_early
from polars_fe.kernels.jit import inlined, kernel
from polars_fe.kernels.nearest import NO_ROW, Manhattan, before, gap_to, term
from polars_fe.kernels.simd import BLOCK, TILE, gaps_within, products_within

Singles = NDArray[np.float32]

_TOO_FAR = 2.0**100
"""A query whose size, in a cell's units, would overflow Float32."""
_UNDERFLOW = 2.0**-100


class Cells(NamedTuple):
    planes: Singles
    """(blocks, planes, BLOCK), padded with NaN. The coordinates come first. For Euclidean distance the sum of their
    squares follows or, where queries may lack coordinates, each of the squares."""
    rows: Integers
    """(blocks, BLOCK): the row that each point came from."""
    starts: Integers
    """Each cell's first block, and then the number of blocks."""
    origins: Floats
    units: Floats
    """For each cell, the power of two that brings its points within 1 of its origin."""
    lows: Floats
    highs: Floats


@inlined
def _slack(dimensions: int) -> float:
    return (2 * dimensions + 8) * 2.0**-23


@kernel
def place_rows(rows: Integers, homes: Integers, starts: Integers) -> Integers:
    """The `rows` of cells that start at these blocks."""
    placed, ends = np.full(starts[-1] * BLOCK, -1), starts * BLOCK
    for index in range(len(rows)):
        placed[ends[homes[index]]] = rows[index]
        ends[homes[index]] += 1
    return placed.reshape(-1, BLOCK)


@kernel
def fill_cells(cells: Cells, points: Floats, first: int, end: int) -> None:
    """Work out the rest of these cells from their `rows`, in which padding is -1."""
    dimensions, planes = points.shape[1], cells.planes
    kept = 1 - _slack(dimensions)
    for cell in range(first, end):
        rows = cells.rows[cells.starts[cell] : cells.starts[cell + 1]].ravel()
        rows = rows[rows >= 0]
        origin, low, high = cells.origins[cell], cells.lows[cell], cells.highs[cell]
        origin[:], low[:], high[:] = 0.0, np.inf, -np.inf
        for row in rows:
            for d in range(dimensions):
                origin[d] += points[row, d] / len(rows)
                low[d], high[d] = min(low[d], points[row, d]), max(high[d], points[row, d])
        origin[:] = np.minimum(np.maximum(origin, low), high)  # Rounding may have moved the mean out of the box.
        unit = cells.units[cell] = 2.0 ** -np.ceil(np.log2(max((high - low).max(), 2.0**-400)))
        planes[cells.starts[cell] : cells.starts[cell + 1]] = np.nan
        for place, row in enumerate(rows):
            block, lane, squares = cells.starts[cell] + place // BLOCK, place % BLOCK, 0.0
            for d in range(dimensions):
                value = (points[row, d] - origin[d]) * unit
                planes[block, d, lane] = value
                squares += value * value
                if planes.shape[1] == 2 * dimensions:
                    planes[block, dimensions + d, lane] = kept * value * value
            if planes.shape[1] == dimensions + 1:
                planes[block, dimensions, lane] = kept * squares


@kernel
def search_cells(
    cells: Cells,
    points: Floats,
    queries: Floats,
    own: Integers,
    probes: Integers,
    everywhere: bool,
    manhattan: Manhattan,
    best: Floats,
    found: Integers,
) -> None:
    """Fill `best` and `found` as `nearest.search` does, from the cells that are each query's `probes`.

    It goes on to all other cells if `everywhere`, and for a query whose probes held too few points. A query's row in
    `own` is not its neighbour. A coordinate that is NaN is left out.
    """
    best[:], found[:] = np.inf, NO_ROW
    count = len(cells.origins)
    # The nearest cell comes first, for a tight bound. Each cell is then read once, by all the queries that want it.
    for wanted in (probes[:, :1], probes[:, 1:]):
        ends = np.zeros(count + 1, np.int64)
        for query in range(len(queries)):
            for cell in wanted[query]:
                ends[cell + 1] += 1
        ends = np.cumsum(ends)
        askers = np.empty(wanted.size, np.int64)
        for query in range(len(queries)):
            for cell in wanted[query]:
                askers[ends[cell]] = query
                ends[cell] += 1
        for cell in range(count):
            asking = askers[ends[cell - 1] if cell else 0 : ends[cell]]
            if len(asking):
                _scan(cells, cell, points, queries, own, asking, manhattan, best, found)
    unfinished = np.flatnonzero((found[:, 0] == NO_ROW) | everywhere)
    asking = np.empty(len(unfinished), np.int64)
    for cell in range(count if len(unfinished) else 0):
        size = 0
        for index in range(len(unfinished)):
            asking[size], probed = unfinished[index], False
            for place in range(probes.shape[1]):
                probed |= probes[unfinished[index], place] == cell
            size += not probed
        _scan(cells, cell, points, queries, own, asking[:size], manhattan, best, found)
    _sort_heaps(best, found)


@kernel
def _sort_heaps(best: Floats, found: Integers) -> None:
    for query in range(len(best)):
        for last in range(best.shape[1] - 1, 0, -1):
            distance, row = best[query, last], found[query, last]
            best[query, last], found[query, last] = best[query, 0], found[query, 0]
            _replace_farthest(best, found, query, last, distance, row)


@kernel
def _scan(
    cells: Cells,
    cell: int,
    points: Floats,
    queries: Floats,
    own: Integers,
    asking: Integers,
    manhattan: Manhattan,
    best: Floats,
    found: Integers,
) -> None:
    """Admit a cell's points to the neighbours of these queries. Each query's are a heap, with the farthest first."""
    planes, rows, dimensions, k = cells.planes, cells.rows, points.shape[1], best.shape[1]
    weights, limits = np.zeros((planes.shape[1], TILE), np.float32), np.empty(TILE, np.float32)
    sums, masks = np.empty((TILE, BLOCK), np.float32), np.empty(TILE, np.uint32)
    tile, sizes = np.empty(TILE, np.int64), np.empty(TILE)
    origins, lows, highs, unit, slack = cells.origins, cells.lows, cells.highs, cells.units[cell], _slack(dimensions)
    waiting = 0 if cells.starts[cell] < cells.starts[cell + 1] else len(asking)
    while waiting < len(asking):
        filled = 0
        while filled < TILE and waiting < len(asking):
            query, to_box, size = asking[waiting], 0.0, 0.0
            waiting += 1
            for d in range(dimensions):
                value = queries[query, d]
                present = not np.isnan(value)
                to_box += term(gap_to(value, lows[cell, d], highs[cell, d]), manhattan) if present else 0.0
                value = (value - origins[cell, d]) * unit if present else 0.0
                size += term(value, manhattan)
                weights[d, filled] = -2 * value if manhattan is None else value
                if planes.shape[1] == 2 * dimensions:
                    weights[dimensions + d, filled] = present
            if planes.shape[1] == dimensions + 1 and dimensions > 1:
                weights[dimensions, filled] = 1
            if not size < _TOO_FAR:  # Every point then passes.
                weights[:, filled], size = 0, np.inf
            tile[filled], sizes[filled] = query, size
            limits[filled] = _limit(best[query, 0], size, unit, slack, manhattan)
            filled += to_box <= best[query, 0]
        limits[filled:] = -np.inf
        for block in range(cells.starts[cell], cells.starts[cell + 1] if filled else 0):
            if manhattan is None:
                any_within = products_within(planes, block, weights, limits, sums, masks)
            else:
                any_within = gaps_within(planes, block, weights, limits, sums, masks)
            for slot in range(filled if any_within else 0):
                # The points that passed are far apart in memory, so all are asked for before any is measured.
                mask = np.int64(masks[slot])
                while mask:
                    for d in range(0, dimensions + 7, 8):
                        fetch_early(points.ctypes.data + points.strides[0] * rows[block, trailing_zeros(mask)] + 8 * d)
                    mask &= mask - 1
            for slot in range(filled if any_within else 0):
                mask, query = np.int64(masks[slot]), tile[slot]
                while mask:
                    lane = trailing_zeros(mask)
                    mask &= mask - 1
                    row = rows[block, lane]
                    if sums[slot, lane] > limits[slot] or row == own[query]:
                        continue
                    distance = _distance(queries, query, points, row, manhattan)
                    if before(distance, row, best[query, 0], found[query, 0]):
                        _replace_farthest(best, found, query, k, distance, row)
                        limits[slot] = _limit(best[query, 0], sizes[slot], unit, slack, manhattan)


@inlined
def _limit(bound: float, size: float, unit: float, slack: float, manhattan: Manhattan) -> float:
    """What the Float32 sum of a point within `bound` cannot pass. `size` is the query's distance from the origin."""
    if size == np.inf:
        return np.inf
    if manhattan is None:
        return (bound + 1e-300) * unit * unit * (1 + slack) - size * (1 - slack) + _UNDERFLOW
    return (bound * unit + size * slack) * (1 + slack) + _UNDERFLOW


@inlined
def _distance(queries: Floats, query: int, points: Floats, row: int, manhattan: Manhattan) -> float:
    total = 0.0
    for d in range(points.shape[1]):
        part = term(queries[np.uint64(query), np.uint64(d)] - points[np.uint64(row), np.uint64(d)], manhattan)
        total += part if part > 0 else 0.0  # Not NaN.
    return total


@inlined
def _replace_farthest(best: Floats, found: Integers, query: int, size: int, distance: float, row: int) -> None:
    """In a heap of the first `size` places."""
    at, place, child = np.uint64(query), np.uint64(0), np.uint64(1)
    while child < size:
        other = min(child + np.uint64(1), np.uint64(size - 1))
        child = other if before(best[at, child], found[at, child], best[at, other], found[at, other]) else child
        if not before(distance, row, best[at, child], found[at, child]):
            break
        best[at, place], found[at, place] = best[at, child], found[at, child]
        place, child = child, np.uint64(2) * child + np.uint64(1)
    best[at, place], found[at, place] = distance, row


@kernel
def boxes_within(lows: Floats, highs: Floats, query: Floats, bound: float, manhattan: Manhattan) -> NDArray[np.bool_]:
    """Which boxes a search would have to open."""
    within = np.empty(len(lows), np.bool_)
    for box in range(len(lows)):
        total = 0.0
        for d in range(len(query)):
            total += 0.0 if np.isnan(query[d]) else term(gap_to(query[d], lows[box, d], highs[box, d]), manhattan)
        within[box] = total < bound
    return within
