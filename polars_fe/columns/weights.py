"""Statistics of rows that have weights. A whole weight gives what repeating the row would.

Sampling weights are told from counts, so that a test of significance goes by the rows that were really seen.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers

_WIDEST_RATIO = 2.0**32
_DIGITS = 12
_BEYOND_CHANCE = 1e-3
_SMALL_TABLE = 100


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


def inflation(labels: Labels, cells: NDArray[Any]) -> float:
    """The factor by which the weights overstate a χ² or a squared z: 1 without weights, and for a table of counts.

    `cells` has each row's value in the column that is tested. The factor is Kish's design effect times the mean weight.
    """
    if labels.weights is None or is_table_of_counts(labels, cells):
        return 1.0
    known = labels.at(np.flatnonzero(labels.used(len(cells))))
    assert known.weights is not None
    terms = known.weights * _squared_residuals(known)
    return float(np.einsum("i,i->", known.weights, terms) / terms.sum()) if 0 < terms.sum() < np.inf else 1.0


def by_effective_size(codes: NDArray[Any], weights: Floats) -> Floats:
    """Weights over 0, scaled so that each class weighs as many rows as it is worth (Kish).

    That undoes the undersampling of a class, which shifts every log-odds alike, and keeps the weights within a class.
    """
    weights = weights / weights.max()
    return np.asarray(weights * np.bincount(codes, weights)[codes] / np.bincount(codes, weights**2)[codes])


def is_table_of_counts(labels: Labels, cells: NDArray[Any]) -> bool:
    """Whether each row sums up rows that were all seen, as after `group_by(...).len()`.

    Such a table has a row for each class of a cell. So its rows are spread over the classes more evenly than those of
    any sample, while the weights carry the differences. A small table may lack too many rows to show that. It is told
    by weights that mostly differ, where sampling weights would repeat.
    """
    if labels.weights is None or labels.codes is None:
        return False
    from scipy.special import chdtr

    used = labels.codes >= 0
    codes, weights = labels.codes[used], labels.weights[used]
    classes = [codes == code for code in np.flatnonzero(np.bincount(codes))]
    if (weights != np.floor(weights)).any() or all(np.ptp(weights[own]) == 0 for own in classes):
        return False
    cells = cells[used]
    distinct, sizes = np.unique(cells, return_counts=True)
    if len(codes) <= _SMALL_TABLE and len(np.unique(weights)) > len(codes) / 2 and len(codes) >= 1.5 * len(distinct):
        return True
    # The χ² distribution holds only for cells that could have rows of every class.
    large = np.column_stack([_occurrences(distinct[sizes > 1], cells[own]) for own in classes])
    totals = np.array([np.count_nonzero(own) for own in classes])
    rarest = totals.argmin()
    large = large[large.sum(axis=1) * large[:, rarest].sum() >= large.sum() / 2]
    if len(large) < 2 or not large.any(axis=0).all() or large[:, rarest].sum() < totals[rarest] / 2:
        return False
    expected = np.outer(large.sum(axis=1), large.sum(axis=0)) / large.sum()
    freedom = (large.shape[0] - 1) * (large.shape[1] - 1)
    return bool(chdtr(freedom, ((large - expected) ** 2 / expected).sum()) < _BEYOND_CHANCE)


def _occurrences(wanted: NDArray[Any], values: NDArray[Any]) -> Integers:
    ascending = np.sort(values)
    return np.searchsorted(ascending, wanted, side="right") - np.searchsorted(ascending, wanted)


def _squared_residuals(labels: Labels) -> Floats:
    """Of each row's target from the weighted mean. A class is a corner, and the mean has the classes' shares."""
    if labels.kind is None:
        return np.ones_like(labels.weights, np.float64)
    if labels.codes is None:
        with np.errstate(over="ignore"):
            return np.asarray((labels.numbers() - np.average(labels.numbers(), weights=labels.weights)) ** 2)
    totals = np.bincount(labels.codes, labels.weights)
    shares = totals / totals.sum()
    return np.asarray(1 - 2 * shares + shares @ shares)[labels.codes]
