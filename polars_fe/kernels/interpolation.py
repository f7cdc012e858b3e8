"""Polynomial interpolation through the nearest known points."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel


@kernel
def interpolate(
    times: Floats | Integers,
    values: Floats,
    wanted: Floats | Integers,
    afters: Integers,
    starts: Integers,
    stops: Integers,
    degree: int,
) -> Floats:
    """The value at each `wanted` time, which lies between the points `after - 1` and `after`.

    Further points come from `start` to `stop`, where times ascend: the nearest first, the earlier on a tie, and one
    per time. The polynomial is built in Newton's form, a point at a time.
    """
    result = np.empty(len(wanted))
    offsets, differences = np.empty(degree + 1), np.empty(degree + 1)
    for gap in range(len(wanted)):
        now, start, stop = wanted[gap], starts[gap], stops[gap]
        low, high = afters[gap] - 1, afters[gap]
        offsets[0], differences[0] = times[low] - now, values[low]
        total, product, point = values[low], 1.0, high
        for order in range(1, degree + 1 if times[low] < times[high] else 1):
            if order > 1:
                earlier = start + np.searchsorted(times[start:low], times[low]) - 1
                later = high + np.searchsorted(times[high:stop], times[high], side="right")
                if earlier >= start and (later == stop or now - times[earlier] <= times[later] - now):
                    point = low = earlier
                elif later < stop:
                    point = high = later
                else:
                    break
            offsets[order], differences[order] = times[point] - now, values[point]
            for back in range(order - 1, -1, -1):
                differences[back] = (differences[back + 1] - differences[back]) / (offsets[order] - offsets[back])
            product *= -offsets[order - 1]
            total += differences[0] * product
        result[gap] = total
    return result
