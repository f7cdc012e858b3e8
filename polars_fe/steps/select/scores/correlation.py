"""Scores between two quantities."""

import numpy as np

from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.step.bases import Values
from polars_fe.steps.select.scores.pairs import UNRELATED, Score, paired, standardized, vary


def pearson(x: Values, labels: Labels) -> Score:
    return linear(*paired(x, labels))


def spearman(x: Values, labels: Labels) -> Score:
    return linear(*map(_ranks, paired(x, labels, infinite=True)))


def kendall(x: Values, labels: Labels) -> Score:
    from scipy.stats import kendalltau

    a, b = paired(x, labels, infinite=True)
    if not vary(a, b):
        return UNRELATED
    result = kendalltau(a, b)
    return Score(float(result.statistic), float(result.pvalue))


def distance_correlation(x: Values, labels: Labels) -> Score:
    from polars_fe.kernels.dependence import distance_products

    a, b = paired(x, labels)
    if not vary(a, b):
        return Score(0.0)
    order, rows = np.argsort(a), len(a)
    a, b = standardized(a[order]), standardized(b[order])
    by_b, ranks = np.argsort(b), np.empty(rows, np.int64)
    ranks[by_b] = np.arange(rows)
    from_a, from_b = _mean_distances(a), _mean_distances(b[by_b])[ranks]

    def centred(mean_product: float, one: Floats, other: Floats) -> float:
        return float(mean_product - 2 * np.mean(one * other) + one.mean() * other.mean())

    covariance = centred(distance_products(a, b, ranks) / rows**2, from_a, from_b)
    # The mean squared distance between standardized values is 2.
    variances = centred(2, from_a, from_a) * centred(2, from_b, from_b)
    return Score(float(np.sqrt(np.clip(covariance / np.sqrt(variances), 0, 1))))


def linear(a: Floats, b: Floats) -> Score:
    """Pearson's r, with the two-sided p-value of its t-test."""
    from scipy.special import betainc

    if not vary(a, b):
        return UNRELATED
    a, b = standardized(a), standardized(b)
    r = float(np.clip(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b)), -1, 1))
    return Score(r, float(betainc(len(a) / 2 - 1, 0.5, (1 - r) * (1 + r))) if len(a) > 2 else 1.0)


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - (counts - 1) / 2)[places]
    return ranks


def _mean_distances(ascending: Floats) -> Floats:
    rows, running = len(ascending), np.cumsum(ascending)
    return np.asarray(((2 * np.arange(1, rows + 1) - rows) * ascending + running[-1] - 2 * running) / rows)
