"""Mutual information, in nats, and the maximal information coefficient."""

import numpy as np

from polars_fe.columns.target import MAX_CLASSES, Labels
from polars_fe.columns.weights import refuse_weight
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.steps.numerics.draws import splitmix64
from polars_fe.steps.select.scores.base import Score, paired, size_of, standardized, vary
from polars_fe.summaries.values import Values

_NEIGHBOURS = 3
MIC_ROWS = 20_000

_GRID_EXPONENT = 0.6
_CLUMPS_PER_COLUMN = 15
_NUDGE = 1e-8


def mutual_info(x: Values, labels: Labels, weight: str | None = None) -> Score:
    """Counted exactly, or estimated from nearest neighbours. `weight` names the weights' column, for an error."""
    a, b, weights = paired(x, labels)
    if not vary(a, b):
        return Score(0.0)
    discrete, classes = x.levels is not None or _is_discrete(a, weights), labels.kind != "continuous"
    if discrete and classes:
        return Score(max(_exact(a, b, weights), 0.0))
    quantity = repr(x.name) if classes else "a continuous target"
    refuse_weight(weight, f"'mutual_info' of {quantity}, which goes by nearest neighbours,")
    if not (discrete or classes):
        return Score(max(_kraskov(a, b), 0.0))
    return Score(max(_ross(a, b) if classes else _ross(b, a), 0.0))


def mic(x: Values, labels: Labels) -> Score:
    a, b, _ = paired(x, labels, infinite=True)
    return Score(min(max(_best_grid(a, b), _best_grid(b, a)), 1.0) if vary(a, b) else 0.0)


def _is_discrete(values: Floats, weights: Floats | None) -> bool:
    """Whether there are two values, or few whole numbers that repeat. Counting would make ids perfect predictors."""
    distinct = np.unique(values)
    few = len(distinct) <= min(MAX_CLASSES, max(len(values), size_of(values, weights)) / 2)
    return len(distinct) == 2 or (few and bool((distinct == distinct.round()).all()))


def _exact(a: Floats, codes: Floats, weights: Floats | None) -> float:
    def entropy(values: Floats) -> float:
        counts = np.bincount(values.astype(np.int64), weights)
        shares = counts[counts > 0] / counts.sum()
        return float(-np.sum(shares * np.log(shares)))

    a = np.unique(a, return_inverse=True)[1].astype(np.float64)
    return entropy(a) + entropy(codes) - entropy(a * (codes.max() + 1) + codes)


def _ross(values: Floats, groups: Floats) -> float:
    """Between a quantity and groups (Ross, 2014). A group of one row has no neighbour, and is left out."""
    from scipy.special import digamma

    from polars_fe.kernels.dependence import count_closer, kth_distances

    order = np.lexsort((values, groups))
    sizes = np.unique(groups, return_counts=True)[1]
    values, sizes = values[order][np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
    if len(sizes) < 2 or not vary(values):
        return 0.0
    values = _untied(values, seed=0)
    for group in np.split(values, np.cumsum(sizes)[:-1]):
        group.sort()
    closer = count_closer(np.sort(values), values, kth_distances(values, sizes, _NEIGHBOURS))
    by_group = np.average(digamma(np.minimum(sizes - 1, _NEIGHBOURS)) - digamma(sizes), weights=sizes)
    return float(digamma(len(values)) + by_group - digamma(closer).mean())


def _kraskov(a: Floats, b: Floats) -> float:
    """Between two quantities: the first estimator of Kraskov, Stögbauer and Grassberger (2004)."""
    from scipy.spatial import KDTree
    from scipy.special import digamma

    from polars_fe.kernels.dependence import count_closer

    order, k = np.lexsort((b, a)), min(_NEIGHBOURS, len(a) - 1)
    a, b = a[order], b[order]
    axes = [_untied(each, seed) / (np.ptp(each) / np.ptp(standardized(each))) for seed, each in enumerate((a, b))]
    points = np.column_stack(axes)
    radii = np.ravel(KDTree(points).query(points, [k + 1], p=np.inf)[0])
    closer = sum(digamma(count_closer(np.sort(axis), axis, radii)).mean() for axis in axes)
    return float(digamma(len(a)) + digamma(k) - closer)


def _untied(values: Floats, seed: int) -> Floats:
    """Centred, and nudged to part tied values and tied distances, which would both bias the estimate.

    The nudge follows from the position, so sorted rows make it free of order.
    It is relative to each value, so that it neither rounds away on large ones nor drowns small ones.
    """
    ascending = np.sort(values)
    gaps, centred = np.diff(ascending), values - ascending[len(values) // 2]
    nudges = splitmix64(len(values), seed) / 2.0**64 - 0.5
    return np.asarray(centred + _NUDGE * nudges * (np.abs(centred) + gaps[gaps > 0].min()))


def _best_grid(a: Floats, b: Floats) -> float:
    """The greatest normalized information among grids that cut `b` into equal bands and `a` wherever is best."""
    from scipy.special import xlogy

    from polars_fe.kernels.mic import equal_parts, most_information

    cells, counts = max(len(a) ** _GRID_EXPONENT, 4), np.arange(len(a) + 1.0)
    ties, n_log_n = np.unique(a, return_counts=True)[1], xlogy(counts, counts)
    _, places, b_ties = np.unique(b[np.argsort(a)], return_inverse=True, return_counts=True)
    best = 0.0
    for wanted in range(2, int(cells / 2) + 1):
        bands, columns = equal_parts(b_ties, wanted), int(cells / wanted)
        information = most_information(_running_counts(ties, bands[places], columns), columns, n_log_n)
        sides = np.minimum(np.arange(2, columns + 1), max(bands[-1] + 1, 2))
        best = max(best, float(np.max(information[1:] / np.log(sides))))
        if bands[-1] + 1 == len(b_ties):  # Each value has its band, so later grids only have fewer columns.
            break
    return best


def _running_counts(ties: Integers, bands: Integers, columns: int) -> Integers:
    """Each band's rows before every edge that a column may have."""
    from polars_fe.kernels.mic import clump_sizes, equal_parts

    sizes, most, width = clump_sizes(ties, bands), _CLUMPS_PER_COLUMN * columns, int(bands.max()) + 1
    clumps = equal_parts(sizes, most) if len(sizes) > most else np.arange(len(sizes))
    table = np.bincount((np.repeat(clumps, sizes) + 1) * width + bands, minlength=(clumps[-1] + 2) * width)
    return table.reshape(-1, width).cumsum(axis=0)
