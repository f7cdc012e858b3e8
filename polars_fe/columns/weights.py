"""Statistics of rows that have weights. A whole weight gives what repeating the row would."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers

_WIDEST_RATIO = 2.0**32
_DIGITS = 12


def refuse_weight(weight: str | None, method: str) -> None:
    """For a method that has no weighted form, so that no weight is ignored in silence."""
    if weight is not None:
        remedy = "to count every row once, give this step `weight=None`"
        raise FeatureError(f"is the `weight`, but {method} has no weighted form; {remedy}", column=weight)


def weighted_part(frame: pl.DataFrame, weights: Floats | None) -> tuple[pl.DataFrame, Floats | None]:
    """The rows whose weight is over 0, and their weights."""
    if weights is None or weights.all():
        return frame, weights
    return frame.filter(weights > 0), weights[weights > 0]


def weights_at(weights: Floats | None, rows: Any) -> Floats | None:
    return None if weights is None else weights[rows]


def row_weight(least: float, greatest: float) -> float:
    """The weight that counts as one row: 1, or the least weight over 0 if that is less and not negligible."""
    return min(max(least, greatest / _WIDEST_RATIO), 1.0) or 1.0


def as_counts(weights: Floats) -> Floats:
    """Weights over 0 as numbers of rows, of which none is under 1. So weights that sum to 1 are not a single row."""
    if not len(weights) or weights.min() >= 1:
        return weights
    counts = np.maximum(weights / row_weight(weights.min(), weights.max()), 1)
    whole = counts.round()
    return np.where(np.abs(counts - whole) < counts * 10.0**-_DIGITS, whole, counts)


def rounded_totals(totals: pl.Series, digits: int = _DIGITS) -> pl.Series:
    """Sums or shares of weights without their last digits, which vary with the order of rows and would break ties."""
    return totals.zip_with((totals % 1 == 0) | (totals < 1e-200), totals.round_sig_figs(digits))


def rows_at(counts: Floats, places: Floats | Integers) -> Integers:
    """The row at each place, if every row were repeated its count of times."""
    return np.searchsorted(np.cumsum(counts)[:-1], places, side="right")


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
