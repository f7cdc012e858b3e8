"""Arranging rows by entity and time, and finding times among them."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel

_MOST_INSERTED = 128


@kernel
def group_rows(entities: Integers) -> tuple[Integers, Integers]:
    """The rows by entity, each in input order, and the bounds between entities. Entities are small numbers from 0."""
    sizes = np.bincount(entities)
    free = np.cumsum(sizes) - sizes
    bounds = np.append(free[sizes > 0], len(entities))
    rows = np.empty(len(entities), np.int64)
    for row, entity in enumerate(entities):
        rows[free[entity]] = row
        free[entity] += 1
    return rows, bounds


@kernel
def sort_entities(rows: Integers, times: Integers | Floats, bounds: Integers, entities: Integers) -> None:
    """Sort the rows and times of each of `entities` by time, in place. Equal times keep their order."""
    for entity in entities:
        start, stop = bounds[entity], bounds[entity + 1]
        if stop - start > _MOST_INSERTED:
            order = start + np.argsort(times[start:stop], kind="mergesort")
            sorted_rows, sorted_times = rows[order], times[order]
            for at in range(stop - start):
                rows[start + at], times[start + at] = sorted_rows[at], sorted_times[at]
            continue
        for unsorted in range(start + 1, stop):
            row, time, at = rows[unsorted], times[unsorted], unsorted
            while at > start and times[at - 1] > time:
                rows[at], times[at] = rows[at - 1], times[at - 1]
                at -= 1
            rows[at], times[at] = row, time


@kernel
def locate(times: Integers | Floats, starts: Integers, targets: Integers | Floats, inclusive: bool) -> Integers:
    """For each row, one past its entity's last row before the target time (or at it), and never past the row itself.

    The search walks on from the last answer, either way: calendar arithmetic steps back at the ends of months.
    """
    found = np.empty(len(times), np.int64)
    at = 0
    for row, target in enumerate(targets):
        at = max(at, starts[row])
        while at <= row and (times[at] <= target if inclusive else times[at] < target):
            at += 1
        while at > starts[row] and (times[at - 1] > target if inclusive else times[at - 1] >= target):
            at -= 1
        found[row] = at
    return found
