"""A tournament tree: the leftmost least of many costs, kept up to date as they change.

One array holds every level, the costs first and the overall least last. `levels` says where each level starts.
A match is written as vector instructions, which LLVM would not choose itself.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from polars_fe.kernels.arrays import Floats, Integers, fetch_early
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.jit import inlined, kernel

_BITS = 4
_WIDTH = 1 << _BITS
_FLOATS_A_LINE = 8
_INT, _MATCH = ir.IntType(32), ir.VectorType(ir.DoubleType(), _WIDTH)


def new_tournament(entrants: int) -> tuple[Floats, Integers]:
    """A tree of infinite costs, and its levels. Write the costs at its start, then `play`."""
    levels = [0]
    while entrants > 1 or len(levels) == 1:
        entrants = -(-entrants // _WIDTH)
        levels.append(levels[-1] + entrants * _WIDTH)
    return np.full(levels[-1] + 1, np.inf), np.array(levels, np.int64)


@kernel
def play(tree: Floats, levels: Integers) -> None:
    """Fill every level from the costs."""
    for level in range(1, len(levels)):
        for match in range((levels[level] - levels[level - 1]) // _WIDTH):
            tree[levels[level] + match] = _least(tree, levels[level - 1] + match * _WIDTH)


@inlined
def replay(tree: Floats, levels: Integers, changed: Integers, count: int) -> None:
    """Play the matches above the first `count` entrants of `changed`, which it overwrites. Their paths soon join."""
    for level in range(1, len(levels)):
        below, above, kept, last = levels[level - 1], levels[level], 0, -1
        for place in range(count):
            match = changed[place] >> _BITS
            tree[np.uint64(above + match)] = _least(tree, below + match * _WIDTH)
            changed[np.uint64(kept)] = match
            kept, last = kept + (match != last), match
        count = kept


@inlined
def leftmost_least(tree: Floats, levels: Integers, table: Floats) -> int:
    """The first entrant whose cost is the least but for rounding, or -1 if all are infinite.

    `table` has a row for each entrant. The rows near the winner are fetched from memory while its match is still
    read, and so are those near the next entrant of that cost, which is likely to win next.
    """
    limit, match = tree[-1] * (1 + TOLERANCE), 0
    if limit == np.inf:
        return -1
    tie, tie_level = 0, 0
    for level in range(len(levels) - 2, 0, -1):
        within = _within(tree, levels[np.uint64(level)] + match * _WIDTH, limit)
        others = within & (within - 1)
        if others:
            tie, tie_level = match * _WIDTH + trailing_zeros(others), level
        match = match * _WIDTH + trailing_zeros(within)
    _fetch(tree, table, match)
    if tie_level:
        for level in range(tie_level - 1, 0, -1):
            tie = tie * _WIDTH + trailing_zeros(_within(tree, levels[np.uint64(level)] + tie * _WIDTH, limit))
        _fetch(tree, table, tie)
    winner: int = match * _WIDTH + trailing_zeros(_within(tree, match * _WIDTH, limit))
    return winner


@inlined
def _fetch(tree: Floats, table: Floats, match: int) -> None:
    first, columns = match * _WIDTH, table.shape[1]
    for cell in range((first - 2) * columns, (first + _WIDTH + 4) * columns, _FLOATS_A_LINE):
        fetch_early(table.ctypes.data + table.strides[1] * cell)
    for entrant in range(first, first + _WIDTH + 1, _FLOATS_A_LINE):
        fetch_early(tree.ctypes.data + tree.itemsize * entrant)


def _load_match(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The costs that the first two arguments name: the tree, and where a match starts."""
    address = builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])
    return builder.load(builder.bitcast(address, _MATCH.as_pointer()), align=8, typ=_MATCH)


@intrinsic  # type: ignore[untyped-decorator]
def _least(_: Any, tree: Any, first: Any) -> Any:
    """The least cost in the match that starts at `first`."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        kind, name = ir.FunctionType(_MATCH.element, [_MATCH]), f"llvm.vector.reduce.fmin.v{_WIDTH}f64"
        least = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(least, [_load_match(context, builder, *call)], fastmath=("nnan", "nsz"))

    return types.float64(tree, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _within(_: Any, tree: Any, first: Any, limit: Any) -> Any:
    """A bit for each cost in that match, which is set if the cost is at most `limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty, lanes = ir.Constant(_MATCH, ir.Undefined), ir.Constant(ir.VectorType(_INT, _WIDTH), None)
        limits = builder.shuffle_vector(builder.insert_element(empty, arguments[2], _INT(0)), empty, lanes)
        within = builder.fcmp_ordered("<=", _load_match(context, builder, signature, arguments), limits)
        return builder.zext(builder.bitcast(within, ir.IntType(_WIDTH)), ir.IntType(64))

    return types.int64(tree, types.int64, types.float64), generate
