"""Best-KS binning: bins are cut where their events and non-events are furthest apart."""

import heapq

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.constraints import exceeds, follows_trend
from polars_fe.kernels.jit import kernel

Floats = NDArray[np.float64]
Counts = tuple[float, float]


def best_ks(weights: Floats, max_bins: int, min_size: float, trend: int) -> NDArray[np.int64]:
    """The rows of a two-class count table at which a new bin starts.

    The most populous bin that can be cut is cut at its own largest KS, the leftmost on ties, until there are
    `max_bins`. A cut must have a KS above 0, leave `min_size` on both sides, and keep `trend` (1, -1, or 0 for none).
    """
    rows = len(weights)
    whole = _totals(weights, 0, rows)
    starting_at, ending_at = {0: whole}, {rows: whole}
    waiting = [(0.0, 0, rows)]
    # Outer bins are compared with the most extreme neighbour there could be.
    ending_at[0], starting_at[rows] = _NO_BIN, _NO_BIN
    cuts: list[int] = []
    while waiting and len(cuts) + 1 < max_bins:
        # A bin that cannot be cut is dropped for good: cutting its neighbours only narrows what the trend allows.
        _, start, end = heapq.heappop(waiting)
        cut = _best_cut(
            weights[start:end], starting_at[start], ending_at[start], starting_at[end], float(min_size), trend
        )
        if cut:
            cuts.append(start + cut)
            for first, last in ((start, start + cut), (start + cut, end)):
                starting_at[first] = ending_at[last] = counts = _totals(weights, first, last)
                heapq.heappush(waiting, (-sum(counts), first, last))
    return np.array(sorted(cuts), np.int64)


_NO_BIN = (0.0, 0.0)


@kernel
def _totals(weights: Floats, start: int, end: int) -> Counts:
    non_events = events = 0.0
    for row in range(start, end):
        non_events += weights[row, 0]
        events += weights[row, 1]
    return non_events, events


@kernel
def _best_cut(weights: Floats, whole: Counts, before: Counts, after: Counts, min_size: float, trend: int) -> int:
    best, best_gap = 0, 0.0
    non_events = events = 0.0
    for cut in range(1, len(weights)):
        non_events += weights[cut - 1, 0]
        events += weights[cut - 1, 1]
        gap = abs(events * whole[0] - non_events * whole[1])
        if not exceeds(gap, best_gap):
            continue
        r0, r1 = whole[0] - non_events, whole[1] - events
        if (
            not exceeds(min_size, min(non_events + events, r0 + r1))
            and follows_trend(trend, non_events, events, r0, r1)
            and (before == _NO_BIN or follows_trend(trend, before[0], before[1], non_events, events))
            and (after == _NO_BIN or follows_trend(trend, r0, r1, after[0], after[1]))
        ):
            best, best_gap = cut, gap
    return best
