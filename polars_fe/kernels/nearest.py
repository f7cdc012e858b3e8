"""Exact nearest neighbours in a KD-tree.

Queries walk the tree a block at a time. One vector pass tests a node against the whole block, and a leaf stays in
cache while the block reads it, so in many dimensions the search turns into a blocked brute force by itself.

A distance is a sum of squared or absolute differences, always added in dimension order. The distance to a box then
never exceeds the distance to a point in it, even after rounding, and pruning changes no answer.
"""

from typing import Literal

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel
from polars_fe.kernels.kdtree import LEAF, MAX_DEPTH, Tree, right_child

Manhattan = Literal[True] | None
"""None for Euclidean distance. numba compiles None apart, so no loop has to test which it is."""

NO_ROW = np.iinfo(np.int64).max


@kernel
def search(
    tree: Tree, queries: Tree, first: int, own: bool, manhattan: Manhattan, best: Floats, found: Integers | None
) -> None:
    """Fill `best` with distances and `found` with rows, nearest first, for the query leaves from `first` on.

    Both are (queries, k). Without `found`, a small k is faster. Euclidean distances are left squared.
    With `own`, the queries are the tree itself and a row is not its own neighbour.
    """
    best[:] = np.inf
    if found is not None:
        found[:] = NO_ROW
    for start in range(0, len(best), LEAF):
        leaf, stop = first + start // LEAF, start + LEAF
        rows = None if found is None else found[start:stop]
        _search_block(tree, queries.blocks[leaf], leaf if own else -1, manhattan, best[start:stop], rows)


@kernel
def _search_block(
    tree: Tree, block: Floats, own_leaf: int, manhattan: Manhattan, best: Floats, found: Integers | None
) -> None:
    blocks, rows, spans, lows, highs, first_rows = tree
    count, k = best.shape
    gaps, distances, bounds = np.empty(LEAF), np.empty(LEAF), np.full(LEAF, np.nan)
    order = np.empty(LEAF, np.int64)

    def admit(near: int, leaf: int, query: int) -> None:
        if found is None:
            _insert(near, distances, best, query)
        else:
            _merge(order, _rank(near, distances, k, order), distances, rows, leaf, best, found, query)
        bounds[query] = best[query, k - 1]

    # Each query first reads the leaves around its own place, for a tight bound before the walk begins.
    reach = min(k // LEAF + 1, len(blocks))
    homes = np.empty(count, np.int64)
    for query in range(count):
        home = own_leaf if own_leaf >= 0 else _home_leaf(tree, block, query, manhattan)
        homes[query] = max(0, min(home - reach // 2, len(blocks) - reach))
        for leaf in range(homes[query], homes[query] + reach):
            near = _scan_leaf(blocks, leaf, block, query, manhattan, best[query, k - 1], distances)
            if leaf == own_leaf:
                near &= ~(1 << query)
                distances[query] = np.nan
            admit(near, leaf, query)

    stack = np.zeros(MAX_DEPTH, np.int64)
    depth, scout = 1, int(np.int64(0))
    while depth:
        depth -= 1
        node = stack[depth]
        leaf, is_leaf = spans[node, 0], spans[node, 1] - spans[node, 0] == 1
        # One query is enough to open a node, and the one that opened the last will often do.
        gaps[scout], waiting = _to_box(lows, highs, node, block, scout, manhattan), 1 << scout
        if is_leaf or not gaps[scout] < bounds[scout]:
            waiting = _scan_box(lows, highs, node, block, manhattan, bounds, gaps)
        while waiting:
            query = trailing_zeros(waiting)
            waiting &= waiting - 1
            if gaps[query] == bounds[query] and (found is None or first_rows[node] >= found[query, k - 1]):
                continue
            if not is_leaf:
                stack[depth + 1], stack[depth] = _order_children(tree, node, block, query, manhattan)
                depth, scout = depth + 2, query
                break
            if not homes[query] <= leaf < homes[query] + reach:
                near = _scan_leaf(blocks, leaf, block, query, manhattan, bounds[query], distances)
                if near:
                    admit(near, leaf, query)


@kernel
def _home_leaf(tree: Tree, block: Floats, query: int, manhattan: Manhattan) -> int:
    node = int(np.int64(0))  # Not a literal, for which numba would compile the helpers again.
    while tree.spans[node, 1] - tree.spans[node, 0] > 1:
        node, _ = _order_children(tree, node, block, query, manhattan)
    return int(tree.spans[node, 0])


@inlined
def _order_children(tree: Tree, node: int, block: Floats, query: int, manhattan: Manhattan) -> tuple[int, int]:
    """The nearer child, then the other. Only speed depends on this order."""
    _, _, spans, lows, highs, first_rows = tree
    left, right = node + 1, right_child(spans, node)
    to_left = _to_box(lows, highs, left, block, query, manhattan)
    to_right = _to_box(lows, highs, right, block, query, manhattan)
    return (left, right) if before(to_left, first_rows[left], to_right, first_rows[right]) else (right, left)


@inlined
def _to_box(lows: Floats, highs: Floats, node: int, block: Floats, query: int, manhattan: Manhattan) -> float:
    total = 0.0
    for d in range(len(block)):
        total += term(gap_to(block[d, query], lows[node, d], highs[node, d]), manhattan)
    return total


@kernel
def _clip(value: float, low: float, high: float) -> float:
    raised = value if value > low else low
    return raised if raised < high else high


@kernel
def gap_to(value: float, low: float, high: float) -> float:
    return value - _clip(value, low, high)


@kernel
def term(difference: float, manhattan: Manhattan) -> float:
    return difference * difference if manhattan is None else abs(difference)


@inlined
def _scan_box(
    lows: Floats, highs: Floats, node: int, block: Floats, manhattan: Manhattan, bounds: Floats, out: Floats
) -> int:
    """Write each query's distance to a node's box; return a bit for each that is within its bound."""
    for d in range(len(block)):
        low, high = lows[node, d], highs[node, d]
        for i in range(LEAF):
            out[i] = (out[i] if d else 0.0) + term(gap_to(block[d, i], low, high), manhattan)
    within = 0
    for i in range(LEAF):
        within |= int(out[i] <= bounds[i]) << i
    return within


@inlined
def _scan_leaf(
    blocks: Floats, leaf: int, block: Floats, query: int, manhattan: Manhattan, bound: float, out: Floats
) -> int:
    """Write a query's distance to each point of a leaf; return a bit for each within the bound, so never padding."""
    # Four dimensions a pass: the running sums are read and written a quarter as often.
    for group in range(len(block) // 4):
        d = 4 * group
        w, x, y, z = block[d, query], block[d + 1, query], block[d + 2, query], block[d + 3, query]
        for i in range(LEAF):
            total = term(w - blocks[leaf, d, i], manhattan)
            if d:
                total += out[i]
            total += term(x - blocks[leaf, d + 1, i], manhattan)
            total += term(y - blocks[leaf, d + 2, i], manhattan)
            out[i] = total + term(z - blocks[leaf, d + 3, i], manhattan)
    for d in range(len(block) // 4 * 4, len(block)):
        x = block[d, query]
        for i in range(LEAF):
            out[i] = (out[i] if d else 0.0) + term(x - blocks[leaf, d, i], manhattan)
    within = 0
    for i in range(LEAF):
        within |= int(out[i] <= bound) << i
    return within


@inlined
def _insert(near: int, distances: Floats, best: Floats, query: int) -> None:
    """Put the distances whose bits are set among a query's best. With no branch, it beats `_merge` for a small k."""
    while near:
        distance, previous = distances[trailing_zeros(near)], 0.0
        near &= near - 1
        for place in range(best.shape[1]):
            held = best[query, place]
            best[query, place] = _clip(distance, previous, held)
            previous = held


@inlined
def _rank(near: int, distances: Floats, k: int, order: Integers) -> int:
    """Write the places of the nearest k points whose bits are set to `order`, nearest first, and count them."""
    count = taken = 0
    while near:
        point, place = trailing_zeros(near), 0
        near &= near - 1
        # Counting the nearer points has no branch to mispredict, as a sort would.
        for i in range(LEAF):
            place += int(distances[i] < distances[point])
        # A leaf is in row order, so ties take the next free place.
        place += trailing_zeros(~(taken >> place))
        taken |= 1 << place
        order[place] = point
        count += 1
    return min(count, k)


@inlined
def _merge(
    order: Integers, count: int, distances: Floats, rows: Integers, leaf: int, best: Floats, found: Integers, query: int
) -> None:
    """Merge the ranked points of a leaf into a query's best, from the far end."""
    k = best.shape[1]
    old = k - 1
    while count:
        distance, row, place = distances[order[count - 1]], rows[leaf, order[count - 1]], old + count
        if old >= 0 and before(distance, row, best[query, old], found[query, old]):
            distance, row = best[query, old], found[query, old]
            old -= 1
        else:
            count -= 1
        if place < k:
            best[query, place], found[query, place] = distance, row


@kernel
def before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return distance <= other_distance and (distance < other_distance or row < other_row)
