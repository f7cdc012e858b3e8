"""The sums of a regression on binned rows: the value of column j in row i is `values[j, codes[j, i]]`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.kernels.jit import kernel, summing

_BLOCK = 496
"""So many rows are turned into floats at a time, and stay in the processor's cache."""
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(12, -1, -1))
"""The series of 2^x, highest power first. For |x| <= 1/2 its error is that of rounding."""


@summing
def add_derivatives(
    codes: NDArray[Any],
    values: Floats,
    events: Flags | Floats,
    weights: Floats,
    is_linear: bool,
    coefficients: Floats,
    lines: int,
    gradient: Floats,
    hessian: Floats,
) -> float:
    """Return the negative log-likelihood, and add up its derivatives. The intercept is first.

    Of the `hessian`, whose size is a multiple of 3, it fills the diagonal and what is right of it in so many `lines`.
    If it `is_linear`, the `events` are amounts, and the loss is half their squared error.
    """
    block, loss = np.zeros((len(hessian), _BLOCK)), 0.0
    log_odds, odds, slopes, roots = np.zeros(_BLOCK), np.zeros(_BLOCK), np.zeros(_BLOCK), np.zeros(_BLOCK)
    for start in range(0, len(events), _BLOCK):
        is_event, weight = events[start : start + _BLOCK], weights[start : start + _BLOCK]
        rows = len(weight)
        for row in range(_BLOCK):
            block[0, row], log_odds[row], slopes[row], roots[row] = 1.0, coefficients[0], 0.0, 0.0
        for column in range(len(codes)):
            line, own, table = block[column + 1], codes[column, start : start + _BLOCK], values[column]
            for row in range(rows):
                line[row] = table[own[row]]
            coefficient = coefficients[column + 1]
            for row in range(rows if coefficient else 0):
                log_odds[row] += coefficient * line[row]
        for row in range(rows if is_linear else 0):
            error = log_odds[row] - is_event[row]
            slopes[row], roots[row] = weight[row] * error, np.sqrt(weight[row])
            loss += slopes[row] * error / 2
        for row in range(0 if is_linear else rows):
            # The log-odds of the class that the row is not in: nothing cancels when the fit is nearly perfect.
            sign = -1.0 if is_event[row] else 1.0
            wrong = log_odds[row] = sign * log_odds[row]
            odds[row] = _lesser_odds(wrong)
            share = 1 / (1 + odds[row])
            slopes[row] = weight[row] * sign * (1.0 if wrong > 0 else odds[row]) * share
            roots[row] = np.sqrt(weight[row] * odds[row]) * share
        loss += 0.0 if is_linear else _loss(log_odds, odds, weight)
        for place in range(len(gradient)):
            slope, curvature = _weigh(block[place], slopes, roots)
            gradient[place] += slope
            if place >= lines + -lines % 3:
                hessian[place, place] += curvature
        for top in range(0, lines, 3):
            for left in range(top, len(block), 3):
                _add_tile(block, top, left, hessian)
    return loss


@kernel
def add_values(codes: NDArray[Any], values: Floats, totals: Floats) -> None:
    """Add each row's values to its total, in the order of the columns."""
    for start in range(0, len(totals), 8 * _BLOCK):
        part = totals[start : start + 8 * _BLOCK]
        for column in range(len(codes)):
            own, table = codes[column, start : start + 8 * _BLOCK], values[column]
            for row in range(len(part)):
                part[row] += table[own[row]]


@summing
def expected_events(log_odds: Floats, shift: float, weights: Floats) -> float:
    """The weighted sum of the rows' probabilities, once `shift` is added to their log-odds."""
    total = 0.0
    for row in range(len(weights)):
        odds = _lesser_odds(log_odds[row] + shift)
        total += weights[row] * (1.0 if log_odds[row] + shift > 0 else odds) / (1 + odds)
    return total


@summing
def _lesser_odds(log_odds: float) -> float:
    """exp(-|log_odds|), but at least exp(-700). Unlike a call of `exp`, this is compiled for several rows at once."""
    exponent = max(-abs(log_odds), -700.0) * (1 / math.log(2))
    twos, series = np.floor(exponent + 0.5), 0.0
    for term in _TAYLOR:
        series = series * (exponent - twos) + term
    power_of_two: float = np.int64((np.int32(twos) + 1023) << 52).view(np.float64)
    return series * power_of_two


@summing
def _loss(wrong: Floats, odds: Floats, weights: Floats) -> float:
    """Rows of weight 1 share one logarithm: that of the product of their `1 + odds`, which is kept less 1."""
    loss = product = 0.0
    for row in range(len(weights)):
        loss += weights[row] * max(wrong[row], 0.0)
        if weights[row] == 1:
            product = product * (1 + odds[row]) + odds[row]
        else:
            loss += weights[row] * math.log1p(odds[row])
    return loss + math.log1p(product)


@summing
def _weigh(line: Floats, slopes: Floats, roots: Floats) -> tuple[float, float]:
    """Multiply a column by the roots of the rows' curvatures, and return its own first and second derivative."""
    slope = curvature = 0.0
    for row in range(len(line)):
        slope += line[row] * slopes[row]
        line[row] *= roots[row]
        curvature += line[row] * line[row]
    return slope, curvature


@summing
def _add_tile(block: Floats, top: int, left: int, products: Floats) -> None:
    """Add the products of three lines with three others. Nine sums fit in registers, and BLAS takes thrice as long."""
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for row in range(block.shape[1]):
        a, b, c = block[top, row], block[top + 1, row], block[top + 2, row]
        x, y, z = block[left, row], block[left + 1, row], block[left + 2, row]
        ax, ay, az = ax + a * x, ay + a * y, az + a * z
        bx, by, bz = bx + b * x, by + b * y, bz + b * z
        cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
    for place, total in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
        products[top + place // 3, left + place % 3] += total
