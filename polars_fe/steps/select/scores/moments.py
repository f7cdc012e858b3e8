"""Scores from the means and spreads of groups."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.select.scores.correlation import linear
from polars_fe.steps.select.scores.pairs import UNRELATED, Score, paired, size_of
from polars_fe.summaries.values import Values


class GroupMoments(NamedTuple):
    """The finite values of the groups that have any."""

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
            raise FeatureError("holds values too large to square; scale it, or remove them with set_missing")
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
    (r, p_value, _), rows = linear(a, b, weights), size_of(a, weights)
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
