"""Best-KS binning: bins are cut where their events and non-events are furthest apart."""

import heapq

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import TOLERANCE, exceeds, follows_trend
from polars_fe.kernels.jit import kernel

Counts = tuple[float, float]  # Non-events and events.

_NO_BIN = (0.0, 0.0)


def best_ks(weights: Floats, max_bins: int, min_size: float, trend: int) -> Integers:
    """The rows of a two-class count table at which a new bin starts.

    The most populous bin that can be cut is cut at its own largest KS, the leftmost on ties, until there are
    `max_bins`. A cut must have a KS above 0, leave `min_size` on both sides, and keep `trend` (1, -1, or 0 for none).
    """
    rows, whole = len(weights), _totals(weights)
    starting_at = {rows: _NO_BIN, 0: whole}
    ending_at = {0: _NO_BIN, rows: whole}
    waiting = [(-1.0, 0, rows)]
    cuts: list[int] = []
    while waiting and len(cuts) + 1 < max_bins:
        _, start, end = heapq.heappop(waiting)
        neighbours = ending_at[start], starting_at[end]
        offset = _best_cut(weights[start:end], starting_at[start], *neighbours, float(min_size), trend)
        if offset == 0:
            continue  # For good: cutting its neighbours only narrows what the trend allows.
        cut = start + offset
        cuts.append(cut)
        for first, last in (start, cut), (cut, end):
            # Summed afresh, as a difference could leave a trace of a class that the bin lacks.
            starting_at[first] = ending_at[last] = counts = _totals(weights[first:last])
            share = round(sum(counts) / sum(whole) / TOLERANCE) * TOLERANCE
            heapq.heappush(waiting, (-share, first, last))
    return np.array(sorted(cuts), np.int64)


@kernel
def _totals(weights: Floats) -> Counts:
    non_events = events = 0.0
    for row in range(len(weights)):
        non_events += weights[row, 0]
        events += weights[row, 1]
    return non_events, events


@kernel
def _best_cut(weights: Floats, whole: Counts, before: Counts, after: Counts, min_size: float, trend: int) -> int:
    """The allowed cut of largest KS in one bin, which lies between the bins `before` and `after`; 0 if it has none."""
    # KS is scaled by both totals, which keeps it exact for whole counts.
    rounding = TOLERANCE * whole[0] * whole[1]
    best, to_beat = 0, rounding
    left = (0.0, 0.0)
    for row in range(len(weights) - 1):
        left = (left[0] + weights[row, 0], left[1] + weights[row, 1])
        scaled_ks = abs(left[1] * whole[0] - left[0] * whole[1])
        if scaled_ks <= to_beat:
            continue
        right = (whole[0] - left[0], whole[1] - left[1])
        if (
            not exceeds(min_size, min(left[0] + left[1], right[0] + right[1]))
            and follows_trend(trend, left, right)
            and (before == _NO_BIN or follows_trend(trend, before, left))
            and (after == _NO_BIN or follows_trend(trend, right, after))
        ):
            best, to_beat = row + 1, scaled_ks + rounding
    return best
