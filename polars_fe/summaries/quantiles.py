"""The quantiles of the finite values of columns, for every group. Nothing here runs a query."""

from collections.abc import Sequence

import numpy as np

from polars_fe.columns.numbers import Numbers
from polars_fe.kernels.arrays import Floats, Integers, frozen
from polars_fe.kernels.quantiles import quantiles_of_columns, quantiles_of_groups
from polars_fe.kernels.totals import COUNT
from polars_fe.summaries.groups import Grouped


def quantiles_of(
    numbers: Numbers, grouped: Grouped | None, totals: Floats, shares: Sequence[float], *, only_finest: bool
) -> Floats:
    """A column for each share, and a row for each group of the first column, then of the second, and so on.

    `totals` are those of the finest groups. Without values a quantile is NaN.
    """
    found = np.full((numbers.width, grouped.groups.starts[-1] if grouped else 1, len(shares)), np.nan)
    wanted, counts = np.array(shares, np.float64), totals[:, COUNT].astype(np.int64)
    if grouped is None:
        numbers.run(quantiles_of_columns, counts, wanted, found.reshape(numbers.width, -1))
    else:
        places, ranges = frozen(grouped.places.to_numpy()), _ranges(grouped, only_finest)
        numbers.run(quantiles_of_groups, places, counts.reshape(numbers.width, -1), ranges, wanted, found)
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
