"""A one-dimensional Gaussian mixture with one shared variance, by EM from the optimal k-means."""

import math

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.jit import kernel
from polars_fe.kernels.kmeans import kmeans, safe_exponent

_MOST_CELLS = 2048
_MOST_ITERATIONS = 500
_LEAST_PROGRESS = 1e-6  # In log-likelihood per row.


def mixture_boundaries(values: Floats, weights: Floats, components: int) -> Floats:
    """Where the likeliest component changes, ascending, within the range of more than `components` sorted values."""
    exponent = safe_exponent(values)
    values, weights = np.ldexp(values, exponent), weights / weights.sum()
    centre = values[len(values) // 2]
    values -= centre
    cells, sizes, within = _pool(values, weights, _cell_starts(values, weights))
    means, shares, variance = _mixture(cells, sizes, within, components, by_em=True)
    boundaries = _boundaries(means[shares > 0], shares[shares > 0], variance)
    inside = (values[0] < boundaries) & (boundaries < values[-1])
    unscaled: Floats = np.ldexp(boundaries[inside] + centre, -exponent)
    return unscaled


def best_count(values: Floats, weights: Floats, most: int, *, by_em: bool) -> int:
    """The number of components, up to `most`, of least BIC. Without `by_em` they are the clusters of k-means."""
    # Weights count rows. Smaller ones are scaled up, since every value was seen at least once.
    rows = weights.sum() / min(weights.min(), 1)
    values, weights = np.ldexp(values, safe_exponent(values)), weights / weights.sum()
    # The variance that rounding to the smallest gap hides. Without it, a component on each value is infinitely likely.
    least_variance = max(np.diff(values).min() ** 2 / 12, np.finfo(np.float64).tiny)
    values -= values[len(values) // 2]
    cells, sizes, within = _pool(values, weights, _cell_starts(values, weights))
    criteria = []
    for count in range(1, min(most, len(cells)) + 1):
        means, shares, variance = _mixture(cells, sizes, within, count, by_em=by_em)
        variance = max(variance, least_variance)
        with np.errstate(divide="ignore", over="ignore"):
            log_odds = np.log(shares) - (cells[:, None] - means) ** 2 / (2 * variance)
        likelihood = (sizes * np.logaddexp.reduce(log_odds, axis=1)).sum()
        likelihood -= (math.log(variance) + within / variance) / 2
        parameters = 2 * count  # The means, all shares but one, and the variance.
        criteria.append(parameters * math.log(rows) - 2 * rows * likelihood)
    return int(np.argmin(criteria)) + 1


def _mixture(cells: Floats, sizes: Floats, within: float, count: int, *, by_em: bool) -> tuple[Floats, Floats, float]:
    """The means, shares and variance of the k-means clusters, which EM may then improve."""
    means, shares, between = _pool(cells, sizes, kmeans(cells, sizes, count))
    variance = within + between
    return means, shares, _maximise(cells, sizes, within, means, shares, variance) if by_em else variance


def _cell_starts(values: Floats, weights: Floats) -> Integers:
    """EM runs on cells that are small both in count and in width, so its cost does not grow with the rows."""
    if len(values) <= _MOST_CELLS:
        return np.arange(1, len(values))
    steps = np.linspace(0, 1, _MOST_CELLS // 2, endpoint=False)
    by_count = np.searchsorted(np.cumsum(weights), steps)
    by_width = np.searchsorted(values, values[0] + steps * (values[-1] - values[0]))
    # Piles can swallow nearly all the steps by count, and an outlier those by width.
    by_rank = np.arange(0, len(values), len(values) // 256)
    starts = np.unique(np.concatenate([by_count, by_width, by_rank]))
    return starts[(starts > 0) & (starts < len(values))]


def _pool(values: Floats, weights: Floats, starts: Integers) -> tuple[Floats, Floats, float]:
    """The mean and weight of each run of rows, and the squared error within them all."""
    firsts = np.concatenate([[0], starts])
    lengths = np.diff(firsts, append=len(values))
    sizes = np.add.reduceat(weights, firsts)
    steps = values - np.repeat(values[firsts], lengths)
    shifts = np.add.reduceat(weights * steps, firsts) / sizes
    steps -= np.repeat(shifts, lengths)
    return values[firsts] + shifts, sizes, float((weights * steps * steps).sum())


@kernel
def _maximise(cells: Floats, sizes: Floats, within: float, means: Floats, shares: Floats, variance: float) -> float:
    """Improve `means` and `shares` in place, and return the variance. `within` is the variance inside the cells."""
    count = len(means)
    odds, log_shares = np.empty(count), np.empty(count)
    previous = -np.inf
    for _ in range(_MOST_ITERATIONS):
        if variance <= 0:
            break
        for each in range(count):
            log_shares[each], shares[each] = np.log(shares[each]), 0.0
        shifts, squares = np.zeros(count), within
        likelihood = -0.5 * (math.log(variance) + within / variance)
        for cell in range(len(cells)):
            top, total = -np.inf, 0.0
            for each in range(count):
                odds[each] = log_shares[each] - (cells[cell] - means[each]) ** 2 / (2 * variance)
                top = max(top, odds[each])
            for each in range(count):
                odds[each] = math.exp(odds[each] - top) if odds[each] - top > -40 else 0.0
                total += odds[each]
            likelihood += sizes[cell] * (top + math.log(total))
            for each in range(count):
                weight, step = odds[each] * (sizes[cell] / total), cells[cell] - means[each]
                shares[each] += weight
                shifts[each] += weight * step
                squares += weight * step * step
        for each in range(count):
            if shares[each] > 0:
                means[each] += shifts[each] / shares[each]
                squares -= shifts[each] ** 2 / shares[each]
        variance = max(squares, 0.0)
        if likelihood - previous < _LEAST_PROGRESS:
            break
        previous = likelihood
    return variance


def _boundaries(means: Floats, shares: Floats, variance: float) -> Floats:
    """Walk up from the lowest component to whichever overtakes it first. One that is nowhere likeliest is passed."""
    boundaries, current = [], means.argmin()
    while len(above := np.flatnonzero(means > means[current])):
        pull = variance * np.log(shares[current] / shares[above]) / (means[above] - means[current])
        crossings = (means[above] + means[current]) / 2 + pull
        boundaries.append(crossings.min())
        current = above[crossings.argmin()]
    return np.sort(np.array(boundaries, np.float64))
