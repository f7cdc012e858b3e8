"""Estimates from the nearest points of a KD-tree, for queries that may lack coordinates.

A missing coordinate is left out of the distance to boxes and points alike, so one tree serves every pattern of gaps.
"""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel
from polars_fe.kernels.kdtree import LEAF, MAX_DEPTH, Tree, right_child

# Distances and votes within this ratio differ by rounding alone.
TIE = 1 + 1e-9


@kernel
def estimate(
    tree: Tree, values: Floats, copies: Floats, classes: int, k: int, queries: Floats, shortlists: Integers
) -> tuple[Floats, Integers]:
    """Each query's mean of `values` by inverse distance, or with `classes` the code that wins the vote.

    With it comes the number of points that had a say. Each point of the tree stands for its `copies`, at least 1.
    Only the leaves in a query's shortlist are read, unless that begins with -1.
    """
    out, neighbours = np.empty(len(queries)), np.empty(len(queries), np.int64)
    squares, rows = np.empty(len(values)), np.empty(len(values), np.int64)
    best, votes = np.empty(k), np.zeros(classes)
    for query in range(len(queries)):
        count = neighbours[query] = _gather(tree, copies, queries[query], shortlists[query], best, squares, rows)
        total = 0.0
        for i in range(count):
            # The squares turn into weights. Beside an exact match, all others weigh nothing.
            squares[i] = copies[rows[i]] * (np.sqrt(best[0] / squares[i]) if squares[i] else 1.0)
            total += squares[i]
        if classes:
            out[query] = _vote(values, rows[:count], squares, votes)
            continue
        # Offsets from one of the values keep the mean of equal values exact.
        nearest = values[rows[np.argmax(squares[:count])]]
        offset = 0.0
        for i in range(count):
            offset += squares[i] / total * (values[rows[i]] - nearest)
        out[query] = nearest + offset
    return out, neighbours


@kernel
def _vote(codes: Floats, rows: Integers, weights: Floats, votes: Floats) -> int:
    """The smallest of the codes with most weight. `votes` is all zeros, before and after."""
    most, winner = 0.0, len(votes)
    for i in range(len(rows)):
        votes[int(codes[rows[i]])] += weights[i]
        most = max(most, votes[int(codes[rows[i]])])
    for row in rows:
        code = int(codes[row])
        if votes[code] * TIE >= most:
            winner = min(winner, code)
        votes[code] = 0
    return winner


@kernel
def _gather(
    tree: Tree, copies: Floats, query: Floats, shortlist: Integers, best: Floats, squares: Floats, rows: Integers
) -> int:
    """Write the rows as near as the k-th with their squared distances, and count them. `best` gets the k least."""
    stack, gaps, distances = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH), np.empty(LEAF)
    blocks, leaf_rows, spans, lows, highs, _ = tree
    best[:] = bound = np.inf
    stack[0], gaps[0], depth, count = 0, 0.0, 1, 0
    while depth:
        depth -= 1
        node = stack[depth]
        if gaps[depth] > bound or not (shortlist[0] < 0 or _holds_any(spans, node, shortlist)):
            continue
        leaf = spans[node, 0]
        if spans[node, 1] - leaf > 1:
            near, far = node + 1, right_child(spans, node)
            to_near, to_far = _to_box(lows, highs, near, query), _to_box(lows, highs, far, query)
            if to_far < to_near:
                near, far, to_near, to_far = far, near, to_far, to_near
            stack[depth], gaps[depth], stack[depth + 1], gaps[depth + 1] = far, to_far, near, to_near
            depth += 2
            continue
        distances[:] = 0.0
        for d in range(len(query)):
            value = query[d]
            if not np.isnan(value):
                for i in range(LEAF):
                    distances[i] += (value - blocks[leaf, d, i]) ** 2
        for i in range(LEAF):
            if distances[i] <= bound and leaf_rows[leaf, i] >= 0:
                squares[count], rows[count] = distances[i], leaf_rows[leaf, i]
                count += 1
                for _copy in range(int(min(copies[leaf_rows[leaf, i]], len(best)))):
                    _keep_least(best, distances[i])
                bound = best[-1] * TIE
    kept = 0
    for i in range(count):
        if squares[i] <= bound:
            squares[kept], rows[kept] = squares[i], rows[i]
            kept += 1
    return kept


@kernel
def _holds_any(spans: Integers, node: int, leaves: Integers) -> bool:
    held = False
    for leaf in leaves:
        held |= spans[node, 0] <= leaf < spans[node, 1]
    return held


@kernel
def _to_box(lows: Floats, highs: Floats, node: int, query: Floats) -> float:
    total = 0.0
    for d in range(len(query)):
        if not np.isnan(query[d]):
            total += max(lows[node, d] - query[d], query[d] - highs[node, d], 0.0) ** 2
    return total


@kernel
def _keep_least(ascending: Floats, value: float) -> None:
    place = len(ascending) - 1
    if value < ascending[place]:
        while place and value < ascending[place - 1]:
            ascending[place] = ascending[place - 1]
            place -= 1
        ascending[place] = value
