"""Telling sampling weights from counts, so that a test of significance goes by the rows that were really seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats, Integers

_BEYOND_CHANCE = 1e-3
_SMALL_TABLE = 100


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
