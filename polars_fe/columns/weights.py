"""Statistics of rows that have weights. A whole weight gives what repeating the row would."""

from collections.abc import Sequence

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats


def refuse_weight(weight: str | None, method: str) -> None:
    """For a method that has no weighted form, so that no weight is ignored in silence."""
    if weight is not None:
        remedy = "to count every row once, give this step `weight=None`"
        raise FeatureError(f"is the `weight`, but {method} has no weighted form; {remedy}", column=weight)


def weighted_quantiles(ascending: Floats, weights: Floats, shares: Sequence[float] | Floats) -> Floats:
    """Linear quantiles of at least one value, each with a weight over 0.

    Weights under 1 are scaled up together, since every row must fill at least one rank.
    """
    ends = np.cumsum(weights) / min(weights.min(), 1)
    ranks = (ends[-1] - 1) * np.asarray(shares)
    low = np.searchsorted(ends, ranks, side="right").clip(max=len(ends) - 1)
    high = np.minimum(low + 1, len(ends) - 1)
    past = (ranks - (ends[low] - 1)).clip(0, 1)
    below, above = ascending[low], ascending[high]
    return np.where(below == above, below, below * (1 - past) + above * past)
