"""Optimal k-means in one dimension, in O(k n log n) time and O(n) memory."""

import numpy as np

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.jit import kernel


def kmeans(values: Floats, weights: Floats, clusters: int) -> Integers:
    """The rows of ascending `values` at which a new cluster starts, in the partition of least squared error."""
    values = np.ldexp(values, safe_exponent(values))
    return np.array(_starts(values, weights / weights.sum(), clusters), np.int64)


def safe_exponent(values: Floats) -> int:
    """The power of two that scales ascending values so that their squares are far from overflow and underflow."""
    return 400 - int(np.frexp(max(-values[0], values[-1]))[1])


def _starts(values: Floats, weights: Floats, clusters: int) -> list[int]:
    """Find the middle cut from both ends, then solve each side, so that no table of choices is kept (Hirschberg)."""
    rows = len(values)
    if clusters == 1 or clusters >= rows:
        return list(range(1, min(clusters, rows)))
    lower, upper = clusters // 2, clusters - clusters // 2
    errors = _least_errors(values, weights, lower)
    errors += _least_errors(values[::-1].copy(), weights[::-1].copy(), upper)[::-1]
    cut = int(np.argmax(errors <= errors.min() * (1 + TOLERANCE)))
    above = _starts(values[cut:], weights[cut:], upper)
    return [*_starts(values[:cut], weights[:cut], lower), cut, *(cut + start for start in above)]


def _least_errors(values: Floats, weights: Floats, clusters: int) -> Floats:
    """The least squared error of the first 0, 1, ..., n rows in that many clusters; infinite for too few rows."""
    errors = _one_cluster(values, weights)
    starts, moments = np.empty(len(errors), np.int64), np.empty((len(values), 3))
    for before in range(1, clusters):
        errors = _add_cluster(values, weights, errors, before, starts, moments)
    return errors


@kernel
def _one_cluster(values: Floats, weights: Floats) -> Floats:
    errors = np.full(len(values) + 1, np.inf)
    size = mean = error = 0.0
    for row in range(len(values)):
        step, share = values[row] - values[0] - mean, weights[row] / (size + weights[row])
        error += step * step * size * share
        mean += step * share
        size += weights[row]
        errors[row + 1] = error
    return errors


@kernel
def _add_cluster(
    values: Floats, weights: Floats, previous: Floats, before: int, starts: Integers, moments: Floats
) -> Floats:
    """The least errors with one more cluster than the `before` that gave `previous`. The last two are scratch space.

    The best start of the last cluster never falls as its end rises, so ends are solved at ever finer strides, each
    between the starts of its neighbours. Moments are summed outwards from a pivot inside the cluster: differences of
    running sums would lose a tight cluster that lies far from the rest.
    """
    rows = len(values)
    errors = np.full(rows + 1, np.inf)
    starts[before] = before
    stride = 1
    while 2 * stride <= rows - before:
        stride *= 2
    while stride:
        pivot = reached = -1
        centre = size = total = squares = 0.0
        for end in range(before + stride, rows + 1, 2 * stride):
            first = starts[end - stride]
            last = min(starts[end + stride], end - 1) if end + stride <= rows else end - 1
            if last > pivot:
                pivot = reached = end - 1
                centre, size, total, squares = values[pivot], 0.0, 0.0, 0.0
                _sum_back(values, weights, first, pivot, moments)
            for row in range(reached, end):
                step = values[row] - centre
                size += weights[row]
                total += weights[row] * step
                squares += weights[row] * step * step
            reached = end
            best, least = first, np.inf
            for start in range(first, last + 1):
                moment = total + moments[start, 1]
                error = previous[start] + (squares + moments[start, 2] - moment * moment / (size + moments[start, 0]))
                if error < least:
                    best, least = start, error
            starts[end], errors[end] = best, max(least, 0.0)
        stride //= 2
    return errors


@kernel
def _sum_back(values: Floats, weights: Floats, first: int, pivot: int, moments: Floats) -> None:
    """For each row from `first`, the weight, sum and sum of squares about the pivot of the rows from there to it."""
    size = total = squares = 0.0
    moments[pivot] = 0.0
    for row in range(pivot - 1, first - 1, -1):
        step = values[row] - values[pivot]
        size += weights[row]
        total += weights[row] * step
        squares += weights[row] * step * step
        moments[row, 0], moments[row, 1], moments[row, 2] = size, total, squares
