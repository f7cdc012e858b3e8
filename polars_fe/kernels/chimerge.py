"""ChiMerge (Kerber, 1992) from every distinct value, followed by passes for trend, size and count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import differ, exceeds, follows_trend
from polars_fe.kernels.jit import inlined, kernel
from polars_fe.kernels.tournament import leftmost_least, new_tournament, play, replay

Codes = tuple[np.uint64, np.uint64] | NDArray[np.uint64]
"""The columns of a table. A pair has its length in its type, so loops over a binary target's are unrolled."""


class _Pass(NamedTuple):
    """Which adjacent pairs a pass may merge. Each default lets every pair through."""

    while_over: int = 1
    chi_square_under: float = np.inf
    against_trend: int = 0
    undersized_bins: int = 0
    min_size: float = 0.0


def chimerge(weights: Floats, threshold: float, min_bins: int, max_bins: int, min_size: float, trend: int) -> Integers:
    """The rows of a count table at which a new bin starts.

    Each pass merges its eligible pair of least χ², the leftmost on ties, until none is left. The passes take pairs
    under `threshold` while there are over `min_bins`; pairs that break or tie `trend` (1, -1, or 0 for none); pairs of
    two bins under `min_size`; pairs with one; and any pair while there are over `max_bins`.
    """
    if len(weights) < 2:
        return np.empty(0, np.int64)
    min_bins, max_bins = (min(max(bins, 1), len(weights)) for bins in (min_bins, max_bins))
    passes = []
    if threshold > 0:
        passes.append(_Pass(while_over=min_bins, chi_square_under=float(threshold)))
    if trend:
        passes.append(_Pass(against_trend=trend))
    if min_size > 0:
        passes += [_Pass(undersized_bins=bins, min_size=float(min_size)) for bins in (2, 1)]
    passes.append(_Pass(while_over=max_bins))

    table, starts = weights, None
    for rule in passes:
        table, kept = _run_pass(table, rule)
        starts = kept if starts is None else starts[kept]
    assert starts is not None
    return starts[1:]


def _run_pass(weights: Floats, rule: _Pass) -> tuple[Floats, Integers]:
    """The merged table, and the row of `weights` at which each of its bins starts."""
    # Large arrays come from numpy, which asks for huge pages. Pages that are never written cost nothing.
    starts, classes = np.empty(len(weights), np.int64), weights.shape[1]
    codes: Codes = (np.uint64(0), np.uint64(1)) if classes == 2 else np.arange(classes, dtype=np.uint64)
    # A bin's links follow its counts, so that one read from memory brings both.
    table = np.empty((len(weights), classes + 1))
    bins = _join_alike(weights, codes, rule, starts, table)
    table, kept = table[:bins], np.empty(bins + 2, np.int64)
    bins = _merge_least(table, codes, rule, table.view(np.int32)[:, -2:], *new_tournament(bins), kept)
    return table[:bins, :-1].copy(), starts[kept[:bins]]


@inlined
def _size(table: Floats, codes: Codes, row: int | np.uint64) -> float:
    size = 0.0
    for code in codes:
        size += table[row, code]
    return size


@inlined
def _small_enough(left_size: float, right_size: float, rule: _Pass) -> bool:
    return int(exceeds(rule.min_size, left_size)) + int(exceeds(rule.min_size, right_size)) >= rule.undersized_bins


@inlined
def _cost(table: Floats, codes: Codes, left: np.uint64, right: np.uint64, rule: _Pass) -> float:
    """Pearson's χ² of two bins, or infinity if the pass may not merge them."""
    left_size, right_size = _size(table, codes, left), _size(table, codes, right)
    eligible = _small_enough(left_size, right_size, rule)
    if rule.against_trend:
        eligible &= not follows_trend(
            rule.against_trend, (table[left, 0], table[left, 1]), (table[right, 0], table[right, 1])
        )
    chi_square = 0.0
    for code in codes:
        # Whole counts give exact products, so nothing is lost in their difference.
        first, second = table[left, code] * right_size, table[right, code] * left_size
        if differ(first, second):
            chi_square += (first - second) ** 2 / ((table[left, code] + table[right, code]) * left_size * right_size)
    return chi_square if eligible & (chi_square < rule.chi_square_under) else np.inf


@kernel
def _join_alike(weights: Floats, codes: Codes, rule: _Pass, starts: Integers, table: Floats) -> int:
    """Write the bins, and where they start, once the eligible pairs whose χ² is 0 are merged. Returns how many.

    Such pairs go first, and merging one changes no class shares, so a single sweep takes them in the right order.
    """
    starts[0], bins = 0, 1
    spare = len(weights) - rule.while_over
    bin_size = last_size = _size(weights, codes, 0)
    first, second = weights[0, 0], weights[0, 1]  # Two classes stay in registers, which is twice as fast.
    for code in codes:
        table[0, code] = weights[0, code]
    for row in range(1, len(weights)):
        size = _size(weights, codes, np.uint64(row))
        joins = spare > 0
        for code in codes:
            joins &= not differ(weights[np.uint64(row - 1), code] * size, weights[np.uint64(row), code] * last_size)
        if rule.undersized_bins:  # Only then does a row have to wait for the one before.
            joins &= _small_enough(bin_size, size, rule)
            bin_size = bin_size * joins + size
        # Arithmetic stands in for a branch that cannot be predicted.
        starts[np.uint64(bins)], last = row, np.uint64(bins - 1)
        bins, spare, last_size = bins + (not joins), spare - joins, size
        own, at = np.uint64(bins - 1), np.uint64(row)
        first, second = first * joins + weights[at, 0], second * joins + weights[at, 1]
        table[own, 0], table[own, 1] = first, second
        for code in range(2, len(codes)):
            table[own, code] = table[last, code] * joins + weights[at, code]
    return bins


@kernel
def _merge_least(
    table: Floats, codes: Codes, rule: _Pass, links: NDArray[np.int32], costs: Floats, levels: Integers, kept: Integers
) -> int:
    """Merge eligible pairs in place, least χ² first. Returns how many bins are left.

    Those end up at the top of the table, and `kept` gets the rows that they had. Until then each bin `links` to the
    one before and the one after. A pair's cost is held in the tournament under its left bin.
    """
    rows, changed = len(table), kept  # Until the end, its memory is free.
    for row in range(rows):
        links[row, 0], links[row, 1] = row - 1, row + 1
        if row + 1 < rows:
            costs[row] = _cost(table, codes, np.uint64(row), np.uint64(row + 1), rule)
    play(costs, levels)

    bins = rows
    while bins > rule.while_over and costs[-1] < np.inf:
        left, least, count = np.uint64(leftmost_least(costs, levels, table)), costs[-1], 0
        right = np.uint64(links[left, 1])
        previous, following = links[left, 0], links[right, 1]
        while True:
            for code in codes:
                table[left, code] += table[right, code]
            costs[right], changed[count] = np.inf, right
            bins, count = bins - 1, count + 1
            previous_cost = _cost(table, codes, np.uint64(previous), left, rule) if previous >= 0 else np.inf
            own_cost = _cost(table, codes, left, np.uint64(following), rule) if following < rows else np.inf
            if bins <= rule.while_over or not exceeds(least, min(previous_cost, own_cost)):
                break
            # Every other pair costs more, and the next merge changes both of these, so the tournament can wait.
            if exceeds(previous_cost, own_cost):
                right = np.uint64(following)
                following = links[right, 1]
            else:
                left, right = np.uint64(previous), left
                previous = links[left, 0]
        links[left, 1], costs[left] = following, own_cost
        if following < rows:
            links[following, 0] = left
        if previous >= 0:
            costs[previous] = previous_cost
        changed[count], changed[count + 1] = left, max(previous, 0)
        replay(costs, levels, changed, count + 2)

    kept[0] = 0
    for index in range(1, bins):
        kept[index] = row = links[kept[index - 1], 1]
        for code in codes:
            table[index, code] = table[row, code]
    return bins
