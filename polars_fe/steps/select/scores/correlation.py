"""Correlations between two quantities, and scores from the means and spreads of groups."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.numerics.pairwise import mid_ranks, ranked
from polars_fe.steps.select.scores.base import UNRELATED, Score, paired, size_of, standardized, vary
from polars_fe.summaries.values import Values

TOO_LARGE = "holds values too large to square; scale it, or remove them with set_missing"


def pearson(x: Values, labels: Labels) -> Score:
    return _pearson_test(*paired(x, labels))


def spearman(x: Values, labels: Labels) -> Score:
    a, b, weights = paired(x, labels, infinite=True)
    return _pearson_test(mid_ranks(a, weights), mid_ranks(b, weights), weights)


def kendall(x: Values, labels: Labels) -> Score:
    from scipy.stats import kendalltau

    a, b, weights = paired(x, labels, infinite=True)
    if not vary(a, b):
        return UNRELATED
    if weights is not None:
        return _weighted_kendall(a, b, weights)
    result = kendalltau(a, b)
    return Score(float(result.statistic), float(result.pvalue))


def distance_correlation(x: Values, labels: Labels) -> Score:
    from polars_fe.kernels.dependence import distance_products

    a, b, weights = paired(x, labels)
    if not vary(a, b):
        return Score(0.0)
    order, rows = np.argsort(a), len(a)
    shares = np.full(rows, 1 / rows) if weights is None else weights[order] / weights.sum()
    a, b = standardized(a[order], shares), standardized(b[order], shares)
    by_b, ranks = np.argsort(b), np.empty(rows, np.int64)
    ranks[by_b] = np.arange(rows)
    from_a, from_b = _mean_distances(a, shares), _mean_distances(b[by_b], shares[by_b])[ranks]

    def centred(mean_product: float, one: Floats, other: Floats) -> float:
        return float(mean_product - 2 * np.sum(shares * one * other) + np.sum(shares * one) * np.sum(shares * other))

    covariance = centred(distance_products(a, b, ranks, shares), from_a, from_b)
    # The mean squared distance between standardized values is 2.
    variances = centred(2, from_a, from_a) * centred(2, from_b, from_b)
    return Score(float(np.sqrt(np.clip(covariance / np.sqrt(variances), 0, 1))))


def _pearson_test(a: Floats, b: Floats, weights: Floats | None) -> Score:
    """Pearson's r, with the two-sided p-value of its t-test."""
    from scipy.special import betainc

    if not vary(a, b):
        return UNRELATED
    a, b, rows = standardized(a, weights), standardized(b, weights), size_of(a, weights)
    wa, wb = (a, b) if weights is None else (weights * a, weights * b)
    r = float(np.clip(np.sum(wa * b) / np.sqrt(np.sum(wa * a) * np.sum(wb * b)), -1, 1))
    return Score(r, float(betainc(rows / 2 - 1, 0.5, (1 - r) * (1 + r))) if rows > 2 else 1.0)


def _weighted_kendall(a: Floats, b: Floats, weights: Floats) -> Score:
    """The p-value is the normal one, from the variance over all pairings of the values (Daniels, 1944)."""
    from scipy.special import ndtr

    from polars_fe.kernels.rank_pairs import kendall_with

    rows, pairs, triples = float(weights.sum()), 1.0, 1.0
    codes = np.empty((2, len(a)), np.uint32)
    for line, values in enumerate((a, b)):
        places, ranks = ranked(values, weights)
        counts = np.bincount(places, weights)
        untied = np.sum(counts * (rows - counts))
        pairs, triples = pairs * untied, triples * (4 * np.sum(counts * ranks**2) - untied)
        codes[line] = places + 1
    tops, order = codes.max(axis=1).astype(np.int64), np.argsort(codes[0])
    tau = float(np.clip(kendall_with(codes, tops, 0, np.array([1]), order, weights)[0], -1, 1))
    if rows <= 2:
        return Score(tau, 1.0)
    variance = (2 + 4 * max(triples, 0) / pairs / (rows - 2)) / (rows * (rows - 1))
    return Score(tau, float(2 * ndtr(-abs(tau) / np.sqrt(variance))))


def _mean_distances(ascending: Floats, shares: Floats) -> Floats:
    """For each of the sorted values, its weighted mean distance from them all."""
    running = np.cumsum(shares * ascending)
    return np.asarray((2 * np.cumsum(shares) - 1) * ascending + running[-1] - 2 * running)


class GroupMoments(NamedTuple):
    """The sums of squares of an analysis of variance, over the groups that have finite values."""

    sizes: Floats
    mean: float
    between: float
    """The squared distance from each row's group mean to `mean`, summed."""
    within: float
    """The squared distance from each row to its group mean, summed."""

    @classmethod
    def of(cls, values: Floats, groups: NDArray[np.signedinteger], weights: Floats | None) -> "GroupMoments":
        from polars_fe.kernels.dependence import group_sums

        if weights is None:
            return cls._of_sums(group_sums(values, groups, int(groups.max(initial=0)) + 1))
        kept = np.isfinite(values) & (groups >= 0)
        values, groups, weights = values[kept], groups[kept], weights[kept]
        origins = np.zeros(int(groups.max(initial=-1)) + 1)
        origins[groups] = values
        steps = values - origins[groups]
        with np.errstate(over="ignore"):
            sums = [np.bincount(groups, weights * steps**power) for power in range(3)]
        return cls._of_sums(np.column_stack([origins, *sums]))

    @classmethod
    def _of_sums(cls, sums: Floats) -> "GroupMoments":
        """A row for each group: one of its values, its size, and the sum and sum of squares about that value."""
        firsts, sizes, totals, squares = sums[sums[:, 1] > 0].T
        if not len(sizes):
            return cls(sizes, 0.0, 0.0, 0.0)
        if not np.isfinite(squares).all():
            raise FeatureError(TOO_LARGE)
        means = firsts - firsts[0] + totals / sizes
        mean = np.average(means, weights=sizes)
        within = max(float(np.sum(squares - totals * (totals / sizes))), 0.0)
        return cls(sizes, firsts[0] + mean, float(sizes @ (means - mean) ** 2) if len(sizes) > 1 else 0.0, within)


def variance(x: Values, labels: Labels) -> Score:
    groups = np.zeros(len(x.array), np.int8) if labels.kind is None else labels.used(len(x.array)).view(np.int8) - 1
    whole = GroupMoments.of(x.array, groups, labels.weights)
    return Score(whole.within / float(whole.sizes.sum()) if whole.within else 0.0)


def f(x: Values, labels: Labels) -> Score:
    if labels.codes is not None:
        if x.levels is not None:
            raise FeatureError("is text, which 'f' scores only against a continuous target; use 'chi2_independence'")
        return _anova(GroupMoments.of(x.array, labels.codes, labels.weights))
    a, b, weights = paired(x, labels)
    if x.levels is not None:
        return _anova(GroupMoments.of(b, a.astype(np.int64), weights))
    (r, p_value, _), rows = _pearson_test(a, b, weights), size_of(a, weights)
    if rows <= 2:
        return UNRELATED
    return Score(r * r / (1 - r * r) * (rows - 2) if abs(r) < 1 else math.inf, p_value)


def chi2(x: Values, labels: Labels) -> Score:
    from scipy.special import chdtrc

    assert labels.codes is not None
    if len(negative := x.array[(x.array < 0) & (labels.codes >= 0)]):
        raise FeatureError(f"holds {negative.min():g}, but 'chi2' takes counts, which are not negative; use 'f'")
    classes = GroupMoments.of(x.array, labels.codes, labels.weights)
    freedom = max(len(classes.sizes) - 1, 0)
    if not classes.between:
        return UNRELATED._replace(dof=freedom)
    # A class has a total of size × its mean, where size × the overall mean is expected.
    statistic = classes.between / classes.mean
    return Score(statistic, float(chdtrc(freedom, statistic)), freedom)


def _anova(groups: GroupMoments) -> Score:
    from scipy.special import fdtrc

    between, within = len(groups.sizes) - 1, float(groups.sizes.sum()) - len(groups.sizes)
    if not groups.between or within <= 0:
        return UNRELATED
    statistic = groups.between / between / (groups.within / within) if groups.within else math.inf
    return Score(statistic, float(fdtrc(between, within, statistic)))
