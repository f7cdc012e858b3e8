"""ChiMerge (Kerber, 1992) from every distinct value, followed by passes for trend, size and count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.constraints import exceeds, follows_trend
from polars_fe.kernels.jit import kernel
from polars_fe.kernels.tournament import leftmost_least, new_tournament, play, replay

Floats = NDArray[np.float64]
Positions = NDArray[np.int64]


class _Pass(NamedTuple):
    """Which adjacent pairs a pass may merge. Each default lets every pair through."""

    while_over: int = 1
    chi_square_under: float = np.inf
    against_trend: int = 0
    undersized_bins: int = 0
    min_size: float = 0.0


def chimerge(weights: Floats, threshold: float, min_bins: int, max_bins: int, min_size: float, trend: int) -> Positions:
    """The rows of a count table at which a new bin starts.

    Each pass merges its eligible pair of least χ², the leftmost on ties, until none is left. The passes take pairs
    under `threshold` while there are over `min_bins`; pairs that break or tie `trend` (1, -1, or 0 for none); pairs of
    two bins under `min_size`; pairs with one; and any pair while there are over `max_bins`.
    """
    passes = []
    if threshold > 0:
        passes.append(_Pass(while_over=min(min_bins, len(weights)), chi_square_under=float(threshold)))
    if trend:
        passes.append(_Pass(against_trend=trend))
    if min_size > 0:
        passes += [_Pass(undersized_bins=bins, min_size=float(min_size)) for bins in (2, 1)]
    passes.append(_Pass(while_over=min(max_bins, len(weights))))

    starts = None
    for rule in passes:
        weights, kept = _run_pass(weights, rule)
        starts = kept if starts is None else starts[kept]
    assert starts is not None
    return starts[1:]


def _run_pass(weights: Floats, rule: _Pass) -> tuple[Floats, Positions]:
    """The merged table, and the row of `weights` at which each of its bins starts."""
    merged, starts = np.empty(weights.shape), np.empty(len(weights), np.int64)
    bins = _merge_alike(weights, rule, merged, starts)
    merged, starts = merged[:bins], starts[:bins]
    if bins <= max(rule.while_over, 1):
        return merged, starts
    links = np.empty((bins, 2), np.int64)
    kept = _merge_least(merged, rule, links, *new_tournament(bins))
    return merged[kept], starts[kept]


@kernel
def _size(table: Floats, row: int) -> float:
    size = 0.0
    for code in range(table.shape[1]):
        size += table[row, code]
    return size


@kernel
def _cost(table: Floats, left: int, right: int, rule: _Pass) -> float:
    """Pearson's χ² of two bins, or infinity if the pass may not merge them."""
    left_size, right_size = _size(table, left), _size(table, right)
    undersized = int(exceeds(rule.min_size, left_size)) + int(exceeds(rule.min_size, right_size))
    if undersized < rule.undersized_bins:
        return np.inf
    if rule.against_trend and follows_trend(
        rule.against_trend, table[left, 0], table[left, 1], table[right, 0], table[right, 1]
    ):
        return np.inf
    chi_square = 0.0
    for code in range(table.shape[1]):
        # Whole counts give exact products, so nothing is lost in their difference.
        first, second = table[left, code] * right_size, table[right, code] * left_size
        if exceeds(max(first, second), min(first, second)):
            chi_square += (first - second) ** 2 / ((table[left, code] + table[right, code]) * left_size * right_size)
    return chi_square if chi_square < rule.chi_square_under else np.inf


@kernel
def _merge_alike(weights: Floats, rule: _Pass, merged: Floats, starts: Positions) -> int:
    """Merge the eligible pairs whose χ² is 0 into `merged`, and return the number of bins.

    They come first, and merging one makes no new one, so a single sweep takes them in the right order.
    """
    bins, spare = 0, len(weights) - rule.while_over
    for row in range(len(weights)):
        for code in range(weights.shape[1]):
            merged[bins, code] = weights[row, code]
        if bins > 0 and spare > 0 and _cost(merged, bins - 1, bins, rule) == 0:
            for code in range(weights.shape[1]):
                merged[bins - 1, code] += weights[row, code]
            spare -= 1
        else:
            starts[bins] = row
            bins += 1
    return bins


@kernel
def _merge_least(table: Floats, rule: _Pass, links: Positions, costs: Floats, levels: Positions) -> Positions:
    """Merge eligible pairs in place, least χ² first, and return the rows that remain.

    Bins form a linked list. A pair's cost is held in the tournament under its left bin.
    """
    rows = len(table)
    before, after = links[:, 0], links[:, 1]
    for row in range(rows):
        before[row], after[row] = row - 1, row + 1
        if row + 1 < rows:
            costs[row] = _cost(table, row, row + 1, rule)
    play(costs, levels)

    bins = rows
    while bins > rule.while_over:
        left = leftmost_least(costs, levels)
        if left < 0:
            break
        right = after[left]
        previous, following = before[left], after[right]
        for code in range(table.shape[1]):
            table[left, code] += table[right, code]
        after[left] = following
        bins -= 1
        if previous >= 0:
            replay(costs, levels, previous, _cost(table, previous, left, rule))
        replay(costs, levels, right, np.inf)
        if following < rows:
            before[following] = left
        replay(costs, levels, left, _cost(table, left, following, rule) if following < rows else np.inf)

    kept = np.zeros(bins, np.int64)
    for index in range(1, bins):
        kept[index] = after[kept[index - 1]]
    return kept
