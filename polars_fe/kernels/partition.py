"""The best partition over a short list of edges, by dynamic programming.

Edges are given by their running totals, as `running` makes them. Bin `[start, end]` lies between two of them.
"""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import chi_square, exceeds
from polars_fe.kernels.jit import inlined, kernel

INFORMATION_VALUE, ENTROPY, SQUARED_ERROR = range(3)
FREE, RISING, PEAK = range(3)


class Apart(NamedTuple):
    """The `least` χ² of neighbouring bins, and what it is computed from."""

    least: float
    edges: Floats
    classes: int
    variance: float


@inlined
def _differ(apart: Apart, start: int, middle: int, end: int) -> bool:
    return not apart.least or chi_square(apart.edges, start, middle, end, apart.classes, apart.variance) >= apart.least


@kernel
def are_apart(apart: Apart, edges: Integers) -> bool:
    """Whether the bins between these edges are."""
    differ = True
    for place in range(len(edges) - 2):
        differ &= _differ(apart, edges[place], edges[place + 1], edges[place + 2])
    return differ


@kernel
def score_bins(
    edges: Floats, whole: Floats, objective: int, min_size: float, min_events: float
) -> tuple[Floats, Floats]:
    """The gain and the rate of every bin. One that is too small, or has too few events, gains minus infinity."""
    count = len(edges)
    gains, rates = np.full((count, count), -np.inf), np.zeros((count, count))
    for start in range(count):
        for end in range(start + 1, count):
            size = edges[end, -1] - edges[start, -1]
            if size <= 0 or exceeds(min_size, size):
                continue
            first, second = edges[end, 0] - edges[start, 0], edges[end, 1] - edges[start, 1]
            if min_events and exceeds(min_events, second):
                continue
            if objective == INFORMATION_VALUE:
                gain = information_value(first, second, whole[0], whole[1])
            elif objective == SQUARED_ERROR:
                gain = second / size * second / edges[-1, -1]
            else:
                gain = 0.0
                for code in range(len(whole)):
                    weight = edges[end, code] - edges[start, code]
                    if weight > 0:
                        gain += weight * np.log(weight * edges[-1, -1] / (size * edges[-1, code]))
                gain /= edges[-1, -1]
            gains[start, end], rates[start, end] = gain, second / size
    return gains, rates


@kernel
def information_value(non_events: float, events: float, all_non_events: float, all_events: float) -> float:
    """A bin's IV as its table reports it."""
    extra = 0.5 if non_events == 0 or events == 0 else 0.0
    good, bad = (non_events + extra) / all_non_events, (events + extra) / all_events
    if (events == 0 and bad > good) or (non_events == 0 and good > bad):
        return 0.0
    return float((bad - good) * np.log(bad / good))


@kernel
def best_partition(
    gains: Floats, rates: Floats, shape: int, max_bins: int, step: float, rounding: float, apart: Apart
) -> tuple[Integers, float]:
    """The inner edges of the partition of greatest gain, and that gain. Ties go to fewer bins, then earlier edges.

    Rates must change by more than `step` from bin to bin, unless the shape is free. A peak may be at either end.
    Gains within `rounding` are equal. `max_bins` 0 sets no limit.
    """
    toll = 10 * rounding  # Charged for each bin, so that a cut must gain something.
    best = _best_endings(gains, rates, shape, max_bins, step, toll, apart)
    end, falling, layer = len(gains) - 1, len(best) - 1, best.shape[3] - 1
    chosen, found = np.empty(len(gains), np.int64), 0
    total, next_rate, next_end = -np.inf, np.nan, 0
    options = np.empty((len(gains), len(best)))
    while end > 0:
        top = -np.inf
        for start in range(end):
            change = next_rate - rates[start, end]
            follows = found == 0 or shape == FREE or (-change if falling else change) > step
            follows = follows and (found == 0 or _differ(apart, start, end, next_end))
            for phase in range(len(best)):
                allowed = follows and phase <= falling and gains[start, end] > -np.inf
                options[start, phase] = best[phase, end, start, layer] if allowed else -np.inf
                top = max(top, options[start, phase])
        if found == 0:
            total = top
        if not np.isfinite(top):
            return chosen[:0].copy(), 0.0
        place = 0
        while options[place // len(best), place % len(best)] < top - rounding:
            place += 1
        start, falling = divmod(place, len(best))
        chosen[found], next_rate, next_end = start, rates[start, end], end
        end, found, layer = start, found + 1, layer - (max_bins > 0)
    return chosen[: found - 1][::-1].copy(), total


@kernel
def _best_endings(
    gains: Floats, rates: Floats, shape: int, max_bins: int, step: float, toll: float, apart: Apart
) -> Floats:
    """`[phase, end, start, k]`: the greatest gain of at most k + 1 bins whose last is `[start, end]`.

    In phase 1 the last bin is past the peak. Entries for bins that are too small are never written.
    """
    count, layers, shift, phases = len(gains), max(max_bins, 1), int(max_bins > 0), 1 + int(shape == PEAK)
    best = np.empty((phases, count, count, layers))
    leaders, starts, keys = np.empty((count + 1, layers)), np.empty(count, np.int64), np.empty(count)
    leaders[0] = -np.inf
    for end in range(1, count):
        best[0, end, 0], best[1:, end, 0] = gains[0, end] - toll, -np.inf
    for edge in range(1, count - 1):
        for phase in range(phases):
            sign = 0.0 if shape == FREE else 1.0 - 2 * phase
            # With the bins that end here in order of rate, those that a next bin may follow are a prefix.
            arrivals = 0
            for start in range(edge):
                if (
                    gains[start, edge] > -np.inf
                    and max(best[0, edge, start, -1], best[phase, edge, start, -1]) > -np.inf
                ):
                    key, place = sign * rates[start, edge], arrivals
                    while place > 0 and keys[place - 1] > key:
                        keys[place], starts[place] = keys[place - 1], starts[place - 1]
                        place -= 1
                    keys[place], starts[place] = key, start
                    arrivals += 1
            for place in range(arrivals):
                start = starts[place]
                for k in range(layers):
                    leaders[place + 1, k] = max(leaders[place, k], best[0, edge, start, k], best[phase, edge, start, k])
            place = arrivals
            for end in range(edge + 1, count):
                if gains[edge, end] == -np.inf:
                    continue
                if shape != FREE:  # The rate moves little from one end to the next.
                    key = sign * rates[edge, end]
                    while place < arrivals and key - keys[place] > step:
                        place += 1
                    while place > 0 and not key - keys[place - 1] > step:
                        place -= 1
                gain = gains[edge, end] - toll
                best[phase, end, edge, 0] = -np.inf
                if apart.least:  # Each earlier bin must now be tried.
                    best[phase, end, edge] = -np.inf
                    for start in starts[:place]:
                        if _differ(apart, start, edge, end):
                            for k in range(shift, layers):
                                earlier = max(best[0, edge, start, k - shift], best[phase, edge, start, k - shift])
                                best[phase, end, edge, k] = max(best[phase, end, edge, k], earlier + gain)
                    continue
                for k in range(shift, layers):
                    best[phase, end, edge, k] = leaders[place, k - shift] + gain
    return best
