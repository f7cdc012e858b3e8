"""The best partition over a short list of edges, by dynamic programming.

Edges are given by their running totals, as `running` makes them. Bin `[start, end]` lies between two of them.
"""

import math
from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import chi_square, exceeds
from polars_fe.kernels.jit import kernel

INFORMATION_VALUE, ENTROPY, SQUARED_ERROR = range(3)
FREE, RISING, PEAK = range(3)


class Apart(NamedTuple):
    """The `least` χ² of neighbouring bins, and what it is computed from."""

    least: float
    edges: Floats
    classes: int
    variance: float


@kernel
def _differ(apart: Apart, start: int, middle: int, end: int) -> bool:
    return chi_square(apart.edges, start, middle, end, apart.classes, apart.variance) >= apart.least


@kernel
def are_apart(apart: Apart, edges: Integers) -> bool:
    """Whether the bins between these edges are."""
    differ = True
    for place in range(len(edges) - 2):
        differ &= _differ(apart, edges[place], edges[place + 1], edges[place + 2])
    return differ


def score_bins(
    edges: Floats, whole: Floats, objective: int, min_size: float, min_events: float
) -> tuple[Floats, Floats]:
    """The gain and the rate of every bin. One that is too small, or has too few events, gains minus infinity."""
    gains, rates = np.full((len(edges), len(edges)), -np.inf), np.zeros((len(edges), len(edges)))
    _score_bins(edges, whole, objective, min_size, min_events, gains, rates)
    return gains, rates


@kernel
def _score_bins(
    edges: Floats, whole: Floats, objective: int, min_size: float, min_events: float, gains: Floats, rates: Floats
) -> None:
    count = len(edges)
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
                        gain += weight * math.log(weight * edges[-1, -1] / (size * edges[-1, code]))
                gain /= edges[-1, -1]
            gains[start, end], rates[start, end] = gain, second / size


@kernel
def information_value(non_events: float, events: float, all_non_events: float, all_events: float) -> float:
    """A bin's IV as its table reports it."""
    extra = 0.5 if non_events == 0 or events == 0 else 0.0
    good, bad = (non_events + extra) / all_non_events, (events + extra) / all_events
    if (events == 0 and bad > good) or (non_events == 0 and good > bad):
        return 0.0
    return (bad - good) * math.log(bad / good)


def best_partition(
    gains: Floats, rates: Floats, shape: int, max_bins: int, step: float, rounding: float, apart: Apart | None
) -> tuple[Integers, float]:
    """The inner edges of the partition of greatest gain, and that gain. Ties go to fewer bins, then earlier edges.

    Rates must change by more than `step` from bin to bin, unless the shape is free. A peak may be at either end.
    Gains within `rounding` are equal. `max_bins` 0 sets no limit.
    """
    toll = 10 * rounding  # Charged for each bin, so that a cut must gain something.
    count, layers, phases = len(gains), max(max_bins, 1), 1 + (shape == PEAK)
    # Arrays are made here, because making them in a kernel takes long to compile.
    best, leaders = np.empty((phases, count, count, layers)), np.empty((count + 1, layers))
    edges, shift, sign = np.empty(count, np.int64), int(max_bins > 0), float(shape != FREE)
    _fill_endings(gains, rates, sign, shift, step, toll, apart, best, leaders, edges, np.empty(count))
    found, total = _trace_back(gains, rates, sign, shift, step, rounding, apart, best, edges, np.empty(2 * count))
    return edges[:found][::-1].copy(), total


@kernel
def _trace_back(
    gains: Floats,
    rates: Floats,
    rising: float,
    shift: int,
    step: float,
    rounding: float,
    apart: Apart | None,
    best: Floats,
    chosen: Integers,
    options: Floats,
) -> tuple[int, float]:
    """Write the inner edges of the best partition, the last first. Returns how many there are, and their gain."""
    end, falling, layer, phases = len(gains) - 1, len(best) - 1, best.shape[3] - 1, len(best)
    last, found, total, next_rate, next_end = end, -1, 0.0, 0.0, end
    while end > 0:
        top = -np.inf
        for start in range(end):
            change = (next_rate - rates[start, end]) * (1 - 2 * falling)
            follows = (gains[start, end] > -np.inf) & ((end == last) | (rising == 0) | (change > step))
            if apart is not None:
                follows = follows and (end == last or _differ(apart, start, end, next_end))
            for phase in range(phases):
                option = best[phase, end, start, layer] if follows & (phase <= falling) else -np.inf
                options[start * phases + phase], top = option, _greater(top, option)
        if not abs(top) < np.inf:
            return 0, 0.0
        place = 0
        while options[place] < top - rounding:
            place += 1
        start, falling = place // phases, place % phases
        total = top if end == last else total
        found, next_rate, next_end = found + 1, rates[start, end], end
        chosen[found], end, layer = start, start, layer - shift
    return found, total


@kernel
def _greater(first: float, second: float) -> float:
    return second if second > first else first


@kernel
def _fill_endings(
    gains: Floats,
    rates: Floats,
    rising: float,
    shift: int,
    step: float,
    toll: float,
    apart: Apart | None,
    best: Floats,
    leaders: Floats,
    starts: Integers,
    keys: Floats,
) -> None:
    """Write `best[phase, end, start, k]`: the greatest gain of at most k + 1 bins whose last is `[start, end]`.

    In phase 1 the last bin is past the peak. Entries for bins that are too small are never written. `rising` is 0 for
    a free shape and otherwise 1, and `shift` is 1 if the bins are counted. The last three arrays are space to work in.
    """
    count, layers = len(gains), best.shape[3]
    for k in range(layers):
        leaders[0, k] = -np.inf
        for end in range(1, count):
            best[-1, end, 0, k] = -np.inf
            best[0, end, 0, k] = gains[0, end] - toll
    for edge in range(1, count - 1):
        for phase in range(len(best)):
            sign = rising * (1 - 2 * phase)
            # With the bins that end here in order of rate, those that a next bin may follow are a prefix.
            arrivals = 0
            for start in range(edge):
                if gains[start, edge] == -np.inf:
                    continue
                if _greater(best[0, edge, start, -1], best[phase, edge, start, -1]) > -np.inf:
                    key, place = sign * rates[start, edge], arrivals
                    while place > 0 and keys[place - 1] > key:
                        keys[place], starts[place] = keys[place - 1], starts[place - 1]
                        place -= 1
                    keys[place], starts[place] = key, start
                    arrivals += 1
            for place in range(arrivals):
                start = starts[place]
                for k in range(layers):
                    ending = _greater(best[0, edge, start, k], best[phase, edge, start, k])
                    leaders[place + 1, k] = _greater(leaders[place, k], ending)
            place = arrivals
            for end in range(edge + 1, count):
                if gains[edge, end] == -np.inf:
                    continue
                if rising:  # The rate moves little from one end to the next.
                    key = sign * rates[edge, end]
                    while place < arrivals and key - keys[place] > step:
                        place += 1
                    while place > 0 and not key - keys[place - 1] > step:
                        place -= 1
                gain = gains[edge, end] - toll
                if apart is None:
                    best[phase, end, edge, 0] = -np.inf
                    for k in range(shift, layers):
                        best[phase, end, edge, k] = leaders[place, k - shift] + gain
                    continue
                best[phase, end, edge] = -np.inf
                for start in starts[:place]:  # With a limit on χ², each earlier bin must be tried.
                    if _differ(apart, start, edge, end):
                        for k in range(shift, layers):
                            ending = _greater(best[0, edge, start, k - shift], best[phase, edge, start, k - shift])
                            best[phase, end, edge, k] = _greater(best[phase, end, edge, k], ending + gain)
