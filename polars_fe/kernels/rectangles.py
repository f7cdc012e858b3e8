"""The rectangles of greatest IV in a grid of counts, among all that straight cuts through and through can make."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import exceeds
from polars_fe.kernels.jit import kernel
from polars_fe.kernels.partition import information_value


def best_rectangles(
    counts: Floats, whole: Floats, max_bins: int, min_size: float, min_events: float, toll: float
) -> list[tuple[int, int, int, int]]:
    """Each as its first row, the row after its last, and likewise its columns. Each costs `toll` of IV.

    `counts` is (rows, columns, 2). If no rectangle meets the limits, there is one of all the cells.
    """
    rows, columns, _ = counts.shape
    before = np.pad(counts.cumsum(axis=0).cumsum(axis=1), [(1, 0), (1, 0), (0, 0)])
    gains, choices = _solve(before, whole, min(max_bins, rows * columns), min_size, min_events, toll)
    found, pending = [], [(0, rows, 0, columns, int(gains[0, rows, 0, columns].argmax()))]
    while pending:
        top, bottom, left, right, cuts = pending.pop()
        at, first = choices[top, bottom, left, right, cuts].tolist()
        if not cuts:
            found.append((top, bottom, left, right))
        elif at > 0:
            pending += [(top, at, left, right, first), (at, bottom, left, right, cuts - 1 - first)]
        else:
            pending += [(top, bottom, left, -at, first), (top, bottom, -at, right, cuts - 1 - first)]
    return sorted(found)


@kernel
def _solve(
    before: Floats, whole: Floats, bins: int, min_size: float, min_events: float, toll: float
) -> tuple[Floats, Integers]:
    """For each rectangle and number of cuts, its greatest gain and the first cut.

    A cut is a row, or less than 0 a column, and then the number of cuts in the part before it.
    """
    rows, columns = before.shape[0] - 1, before.shape[1] - 1
    gains = np.full((rows + 1, rows + 1, columns + 1, columns + 1, bins), -np.inf)
    choices = np.zeros((rows + 1, rows + 1, columns + 1, columns + 1, bins, 2), np.int16)
    for top in range(rows - 1, -1, -1):
        for bottom in range(top + 1, rows + 1):
            for left in range(columns - 1, -1, -1):
                for right in range(left + 1, columns + 1):
                    others = (
                        before[bottom, right, 0]
                        - before[top, right, 0]
                        - before[bottom, left, 0]
                        + before[top, left, 0]
                    )
                    events = (
                        before[bottom, right, 1]
                        - before[top, right, 1]
                        - before[bottom, left, 1]
                        + before[top, left, 1]
                    )
                    others, events = max(others, 0.0), max(events, 0.0)
                    if others + events <= 0 or exceeds(min_size, others + events) or exceeds(min_events, events):
                        continue
                    own, chosen = gains[top, bottom, left, right], choices[top, bottom, left, right]
                    own[0] = information_value(others, events, whole[0], whole[1]) - toll
                    for at in range(top + 1, bottom):
                        _try(own, chosen, gains[top, at, left, right], gains[at, bottom, left, right], at)
                    for at in range(left + 1, right):
                        _try(own, chosen, gains[top, bottom, left, at], gains[top, bottom, at, right], -at)
    return gains, choices


@kernel
def _try(own: Floats, chosen: Integers, one: Floats, other: Floats, at: int) -> None:
    for first in range(len(own) - 1):
        if one[first] == -np.inf:
            break
        for second in range(len(own) - 1 - first):
            if other[second] == -np.inf:
                break
            if one[first] + other[second] > own[first + second + 1]:
                own[first + second + 1] = one[first] + other[second]
                chosen[first + second + 1, 0], chosen[first + second + 1, 1] = at, first
