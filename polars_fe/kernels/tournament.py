"""A tournament tree: the leftmost least of many costs, kept up to date as they change.

One array holds every level, the costs first and the overall least last. `levels` says where each level starts.
"""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import exceeds
from polars_fe.kernels.jit import inlined, kernel

# The entrants of one match fill a cache line.
_BITS = 3
_WIDTH = 1 << _BITS


def new_tournament(entrants: int) -> tuple[Floats, Integers]:
    """A tree of infinite costs, and its levels. Write the costs at its start, then `play`."""
    levels = [0]
    while entrants > 1:
        entrants = -(-entrants // _WIDTH)
        levels.append(levels[-1] + entrants * _WIDTH)
    return np.full(levels[-1] + 1, np.inf), np.array(levels, np.int64)


@inlined
def _match(tree: Floats, first: int) -> float:
    """In pairs, so that the comparisons do not wait for each other."""
    a, b = _pair(tree, first), _pair(tree, first + 2)
    c, d = _pair(tree, first + 4), _pair(tree, first + 6)
    return min(min(a, b), min(c, d))


@inlined
def _pair(tree: Floats, first: int) -> float:
    least: float = min(tree[np.uint64(first)], tree[np.uint64(first + 1)])
    return least


@kernel
def play(tree: Floats, levels: Integers) -> None:
    """Fill every level from the costs."""
    for level in range(1, len(levels)):
        for match in range((levels[level] - levels[level - 1]) // _WIDTH):
            tree[levels[level] + match] = _match(tree, levels[level - 1] + match * _WIDTH)


@inlined
def replay(tree: Floats, levels: Integers, entrant: int, cost: float) -> None:
    """Change one cost, and the matches above it as far as their results change."""
    tree[entrant] = cost
    for level in range(1, len(levels)):
        entrant //= _WIDTH
        least = _match(tree, levels[level - 1] + entrant * _WIDTH)
        if tree[levels[level] + entrant] == least:
            break
        tree[levels[level] + entrant] = least


@inlined
def leftmost_least(tree: Floats, levels: Integers) -> int:
    """The first entrant whose cost is the least but for rounding, or -1 if all are infinite."""
    least = tree[-1]
    if least == np.inf:
        return -1
    entrant = 0
    for level in range(len(levels) - 2, -1, -1):
        first = levels[level] + entrant * _WIDTH
        winner = 0
        for offset in range(_WIDTH - 1, -1, -1):
            winner = winner if exceeds(tree[np.uint64(first + offset)], least) else offset
        entrant = entrant * _WIDTH + winner
    return entrant


@inlined
def replay_three(tree: Floats, levels: Integers, first: int, second: int, third: int) -> None:
    """The matches above three ascending entrants whose costs have changed. Their paths soon join."""
    for level in range(1, len(levels)):
        below, above = levels[level - 1], levels[level]
        first, second, third = first >> _BITS, second >> _BITS, third >> _BITS
        tree[np.uint64(above + second)] = _match(tree, below + second * _WIDTH)
        if first != third:
            tree[np.uint64(above + first)] = _match(tree, below + first * _WIDTH)
            tree[np.uint64(above + third)] = _match(tree, below + third * _WIDTH)
