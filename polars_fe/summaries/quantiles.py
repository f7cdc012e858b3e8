"""The quantiles of the finite values of columns, for every group. Nothing here runs a query."""

from collections.abc import Sequence

import numpy as np

from polars_fe.columns.numbers import Numbers
from polars_fe.kernels.arrays import Floats, Integers, frozen
from polars_fe.kernels.quantiles import DEVIATION, quantiles_of_columns, quantiles_of_groups
from polars_fe.summaries.groups import Grouped


def quantiles_of(
    numbers: Numbers, grouped: Grouped | None, counts: Integers, shares: Sequence[float], *, only_finest: bool
) -> Floats:
    """A column for each share, and a row for each group of the first column, then of the second, and so on.

    `counts` has a row for each column, with the finite values of each finest group. Without any, a quantile is NaN.
    """
    found = np.full((numbers.width, grouped.groups.starts[-1] if grouped else 1, len(shares)), np.nan)
    wanted = np.array(shares, np.float64)
    if grouped is None and DEVIATION not in shares:
        numbers.run(quantiles_of_columns, counts.ravel(), wanted, found.reshape(numbers.width, -1))
    else:
        places = grouped.places.to_numpy() if grouped else np.zeros(numbers.rows, np.uint32)
        ranges = _ranges(grouped, only_finest) if grouped else np.array([[0, 0, 1]])
        numbers.run(quantiles_of_groups, frozen(places), counts, ranges, wanted, found)
    return found.reshape(-1, len(shares))


def _ranges(grouped: Grouped, only_finest: bool) -> Integers:
    """For each group its number, its first finest group and the one after its last. The finest come first."""
    groups, ranges = grouped.groups, []
    bounds = np.arange(groups.sizes[-1] + 1)
    for depth in range(len(groups.tiers), -1, -1):
        numbers = np.arange(groups.starts[depth] - groups.sizes[depth], groups.starts[depth])
        ranges.append(np.column_stack([numbers, bounds[:-1], bounds[1:]]))
        if only_finest or not depth:
            break
        bounds = bounds[groups.tiers[depth - 1].parents.searchsorted(np.arange(groups.sizes[depth - 1] + 1))]
    return np.concatenate(ranges)
