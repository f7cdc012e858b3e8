"""Polynomial interpolation through the nearest known points."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import inlined, kernel


@kernel
def fill_gaps(times: Floats | Integers, values: Floats, stops: Integers, degree: int) -> None:
    """Fill each NaN that has a finite value on both sides, in its entity, which ends at the row's stop."""
    known, scratch = np.empty(len(values) + 1 if degree > 1 else 2, np.int64), np.empty((2, degree + 1))
    start = 0
    while start < len(values):
        stop, count = stops[start], 0
        for row in range(start, stop if degree > 1 else start):
            known[count] = row
            count += np.isfinite(values[row])
        before, after = -1, 0
        for row in range(start, stop):
            if not np.isfinite(values[row]):
                continue
            for gap in range(before + 1 if before >= 0 else row, row):
                if np.isnan(values[gap]) and degree > 1:
                    values[gap] = _value_at(times[gap], times, values, known[:count], after, scratch)
                elif np.isnan(values[gap]):
                    known[0], known[1] = before, row
                    values[gap] = _value_at(times[gap], times, values, known, 1, scratch)
            before, after = row, after + 1
        start = stop


@inlined
def _value_at(
    now: float, times: Floats | Integers, values: Floats, rows: Integers, after: int, scratch: Floats
) -> float:
    """The value at a time between the `rows` at `after - 1` and `after`.

    Further points are the nearest first, the earlier on a tie, and one per time. The polynomial is built in Newton's
    form, a point at a time.
    """
    low, high, point = after - 1, after, after
    scratch[0, 0], scratch[1, 0] = times[rows[low]] - now, values[rows[low]]
    total, product = values[rows[low]], 1.0
    for order in range(1, scratch.shape[1] if times[rows[low]] < times[rows[high]] else 1):
        if order > 1:
            earlier, later = _other_time(times, rows, low, -1), _other_time(times, rows, high, 1)
            if earlier >= 0 and (later == len(rows) or now - times[rows[earlier]] <= times[rows[later]] - now):
                point = low = earlier
            elif later < len(rows):
                point = high = later
            else:
                break
        scratch[0, order], scratch[1, order] = times[rows[point]] - now, values[rows[point]]
        for back in range(order - 1, -1, -1):
            scratch[1, back] = (scratch[1, back + 1] - scratch[1, back]) / (scratch[0, order] - scratch[0, back])
        product *= -scratch[0, order - 1]
        total += scratch[1, 0] * product
    return float(total)


@kernel
def _other_time(times: Floats | Integers, rows: Integers, place: int, direction: int) -> int:
    """The nearest place in that direction whose row has another time, or else one past the end."""
    same, other = place, -1 if direction < 0 else len(rows)
    step = 1
    while abs(other - same) > 1:  # The steps double while the time stays, so a long run of ties costs little.
        tried = same + direction * min(step, abs(other - same) // 2)
        if times[rows[tried]] == times[rows[place]]:
            same, step = tried, 2 * step
        else:
            other = tried
    return other
