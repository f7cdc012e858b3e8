"""Statistics of rows that have weights. A whole weight gives what repeating the row would."""

from collections.abc import Sequence

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers


def refuse_weight(weight: str | None, method: str) -> None:
    """For a method that has no weighted form, so that no weight is ignored in silence."""
    if weight is not None:
        remedy = "to count every row once, give this step `weight=None`"
        raise FeatureError(f"is the `weight`, but {method} has no weighted form; {remedy}", column=weight)


def weighted_quantiles(ascending: Floats, weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    """Linear quantiles of at least one value, each with a weight over 0."""
    return quantiles_by_group(ascending, weights, np.zeros(1, np.int64), np.asarray(shares))


def quantiles_by_group(ascending: Floats, weights: Floats, starts: Integers, share: float | Floats) -> Floats:
    """`weighted_quantiles` of the groups that begin at `starts`, within each of which the values ascend.

    Weights under 1 are scaled up together, since every row must fill at least one rank.
    """
    ends, lasts = np.cumsum(weights), np.append(starts[1:], len(weights)) - 1
    before, unit = np.append(0.0, ends[lasts[:-1]]), np.minimum(np.minimum.reduceat(weights, starts), 1)
    ranks = before + (ends[lasts] - before - unit) * share
    low = np.searchsorted(ends, ranks, side="right").clip(starts, lasts)
    past = ((ranks - ends[low]) / unit + 1).clip(0, 1)
    below, above = ascending[low], ascending[np.minimum(low + 1, lasts)]
    return np.asarray(np.where(below == above, below, below * (1 - past) + above * past))
