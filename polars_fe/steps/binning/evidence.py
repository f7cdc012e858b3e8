"""What a table of totals says about the target.

Totals have a row per value or bin, and a column per class: non-events then events if the target is binary, and just
one with no target. For a continuous target the two columns are the weight and the weighted sum.
"""

import numpy as np

from polars_fe.columns.target import TargetKind
from polars_fe.kernels.arrays import Floats, Integers


def sizes(totals: Floats, kind: TargetKind | None) -> Floats:
    """The weight of each row."""
    return totals[:, 0] if kind == "continuous" else np.einsum("ij->i", totals)


def rates(totals: Floats, kind: TargetKind | None) -> Floats:
    """The event rate, or the mean of a continuous target; NaN for an empty row."""
    with np.errstate(invalid="ignore"):
        return totals[:, -1] / sizes(totals, kind)


def risk_order(totals: Floats, kind: TargetKind | None) -> Integers:
    """Rows from the lowest rate to the highest. Over two classes, along the first principal axis of their shares."""
    if totals.shape[1] <= 2:
        return np.argsort(rates(totals, kind), kind="stable")
    size = sizes(totals, kind)[:, None]
    centred = totals / size - totals.sum(axis=0) / size.sum()
    axis = np.linalg.eigh(centred.T @ (centred * size)).eigenvectors[:, -1]
    return np.argsort((centred @ axis * np.sign(axis[np.abs(axis).argmax()])).round(12), kind="stable")


def woe_and_iv(totals: Floats, whole: Floats) -> tuple[Floats, Floats]:
    """The WOE and IV of each bin, if the column's non-events and events come to `whole`. An empty bin has 0."""
    lacking = totals == 0
    shares = (totals + 0.5 * lacking.any(axis=1, keepdims=True)) / whole
    woe = np.log(shares[:, 1] / shares[:, 0])
    woe = woe.clip(np.where(lacking[:, 0], 0, -np.inf), np.where(lacking[:, 1], 0, np.inf))
    return woe, (shares[:, 1] - shares[:, 0]) * woe + 0.0


def chance(totals: Floats, kind: TargetKind | None, variance: float, inflation: float) -> float:
    """The p-value of the χ² test that these rows differ in their target only by chance."""
    from scipy.special import chdtrc

    if kind == "continuous":
        between = merit(totals, totals.sum(axis=0), kind)
        return float(chdtrc(len(totals) - 1, between / variance / inflation)) if variance else 1.0
    totals = totals[:, totals.any(axis=0)]
    if min(totals.shape) < 2:
        return 1.0
    expected = np.outer(totals.sum(axis=1), totals.sum(axis=0)) / totals.sum()
    statistic = ((totals - expected) ** 2 / expected).sum()
    if len(totals) == 2:
        # Where a row expects few events, Pearson's χ² makes too much of them, and the likelihood ratio does not.
        statistic = min(statistic, 2 * (totals * np.log(np.where(totals > 0, totals / expected, 1))).sum())
    return float(chdtrc((totals.shape[0] - 1) * (totals.shape[1] - 1), max(statistic, 0) / inflation))


def merit(totals: Floats, whole: Floats, kind: TargetKind | None) -> float:
    """How well bins explain the target: their IV, or the squared error that they remove."""
    if kind == "continuous":
        return float(np.nansum(totals[:, 0] * (rates(totals, kind) - whole[1] / whole[0]) ** 2))
    return float(woe_and_iv(totals, whole)[1].sum())


def best_merge_target(totals: Floats, extra: Floats, whole: Floats, *, keep_trend: bool) -> int:
    """The bin that loses least IV by taking in `extra`; if that is empty, the bin of the most neutral WOE."""
    woe, before = woe_and_iv(totals, whole)
    loss = before - woe_and_iv(totals + extra, whole)[1] if extra.any() else np.abs(woe)
    allowed = sizes(totals, "binary") > 0
    if keep_trend:
        old, new = rates(totals, "binary"), rates(totals + extra, "binary")
        direction = np.sign(np.diff(old))
        allowed[1:] &= np.sign(new[1:] - old[:-1]) == direction
        allowed[:-1] &= np.sign(old[1:] - new[:-1]) == direction
    return int(np.lexsort((loss, ~allowed))[0])


def sum_between(totals: Floats, starts: Integers) -> Floats:
    """The totals of the bins that begin at row 0 and at each of `starts`, which may repeat."""
    edges = np.concatenate([[0], starts, [len(totals)]]).astype(np.int64)
    filled = np.diff(edges) > 0
    sums = np.zeros((len(filled), totals.shape[1]))
    for code, column in enumerate(totals.T):  # Several times faster than along an axis.
        sums[filled, code] = np.add.reduceat(column, edges[:-1][filled])
    return sums
