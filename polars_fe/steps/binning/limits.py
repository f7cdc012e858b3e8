"""The limits on supervised bins, and merging bins until those on their evidence hold."""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Integers
from polars_fe.steps.binning.evidence import chance
from polars_fe.steps.binning.tally import Tally

_BEYOND_DOUBT = 1e-4
"""A p-value, which is shared among the cuts that could have been made."""


class Limits(NamedTuple):
    """What the ordinary bins must satisfy together."""

    max_bins: int
    min_size: float
    trend: str | None
    """The column's `monotonic`. Only `split_either_way` has to deal with "auto"."""
    min_events: float = 0.0
    min_chi_square: float = 0.0
    """The least χ² between two neighbouring bins."""

    @property
    def direction(self) -> int:
        return {None: 0, "ascending": 1, "descending": -1}[self.trend]


def within_limits(tally: Tally, starts: Integers, limits: Limits) -> Integers:
    """The `starts` that are left once the limits on events and χ² hold. A merge keeps all the other limits."""
    if not (limits.min_events or limits.min_chi_square):
        return starts
    from polars_fe.kernels.constraints import TOLERANCE, neighbours_apart

    totals = tally.table.sum_between(starts)
    variance = tally.variance if tally.kind == "continuous" else -1.0
    while len(starts):
        apart = neighbours_apart(totals, variance)
        lacking = (totals[:, -1] * (1 + TOLERANCE) < limits.min_events) & (limits.min_events > 0)
        wrong = lacking[:-1] | lacking[1:] if lacking.any() else apart < limits.min_chi_square
        if not wrong.any():
            break
        place = int(np.where(wrong, apart, np.inf).argmin())
        totals[place] += totals[place + 1]
        totals, starts = np.delete(totals, place + 1, axis=0), np.delete(starts, place)
    return starts


def beyond_doubt(tally: Tally, starts: Integers) -> Integers:
    """The `starts` that are left once the neighbouring bins that chance could explain are merged, likeliest first."""
    while len(starts):
        totals = tally.table.sum_between(starts)
        pairs = (totals[place : place + 2] for place in range(len(starts)))
        chances = [chance(pair, tally.kind, tally.variance, tally.inflation) for pair in pairs]
        if max(chances) < _BEYOND_DOUBT / min(tally.table.height - 1, 1000):
            break
        starts = np.delete(starts, np.argmax(chances))
    return starts
