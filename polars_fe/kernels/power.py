"""The moments of a power transform, which are all that its likelihood needs."""

import math

from polars_fe.kernels.arrays import Floats
from polars_fe.kernels.jit import kernel

_REACH = 1e-3  # Within this, five terms of the series for expm1 are exact in Float64.
_LONGEST_RUN = 1024


@kernel
def power_moments(logs: Floats, power: float, anchor: float, weights: Floats | None = None) -> tuple[float, float]:
    """The mean and variance of expm1(power × (log - anchor)) / power, over all of the ascending `logs`.

    Neighbours are so close that a run of them needs one exponential, and a short series for the steps from there.
    """
    mean, squares, before, start = 0.0, 0.0, 0.0, 0
    reach = _REACH / abs(power)
    while start < len(logs):
        first, stop, limit = logs[start], start + 1, min(start + _LONGEST_RUN, len(logs))
        size, total, total_squares = 1.0 if weights is None else weights[start], 0.0, 0.0
        while stop < limit and logs[stop] - first < reach:
            step = logs[stop] - first
            z = power * step
            rise = step * (1 + z * (1 / 2 + z * (1 / 6 + z * (1 / 24 + z * (1 / 120)))))
            weight = 1.0 if weights is None else weights[stop]
            size += weight
            total += weight * rise
            total_squares += weight * rise * rise
            stop += 1
        after, distance = before + size, first - anchor
        slope = math.exp(power * distance)
        level = math.expm1(power * distance) / power if power else distance
        shift = level + slope * total / size - mean
        mean += shift * size / after
        squares += slope * slope * (total_squares - total * total / size) + shift * shift * before * size / after
        start, before = stop, after
    return mean, squares / before
