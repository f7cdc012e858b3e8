"""Ridge logistic regression with coefficients of at least 0 and a free intercept, by Newton's method.

Every vector and matrix here has the intercept first.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers

_BLOCK_ROWS = 4096
# BLAS spreads a product of more multiplications over threads. A thin one then stalls on a busy machine.
_SERIAL_PRODUCT = 2**18
_THIN = 100
_MAX_STEPS = 200
# The fit ends once a step would gain under this share of the first loss. That step is taken, and doubles the digits.
_CONVERGED = 1e-15
# Keeps steps finite among collinear columns. It slows them imperceptibly, and does not move the optimum.
_DAMPING = 1e-10
# In a correlation matrix, an eigenvalue or a squared loading under this is rounding noise.
_FLAT = 1e-11


class Design(NamedTuple):
    """Rows as bin codes: the value of column j in row i is `values[j][codes[j][i]]`."""

    codes: list[NDArray[Any]]
    values: list[Floats]
    events: Flags
    weights: Floats
    is_sample: bool = False
    """Whether the weights stand for rows that were not seen."""
    entities: Integers | None = None
    """A number for each row, if some belong together."""

    @classmethod
    def of(cls, codes: list[NDArray[Any]], values: list[Floats], labels: Labels) -> "Design":
        """The design of the rows that have a target."""
        assert labels.codes is not None
        known = labels.codes >= 0
        rows = slice(None) if known.all() else known
        weights = np.ones(np.count_nonzero(known)) if labels.weights is None else labels.weights[rows]
        return cls([each[rows] for each in codes], values, labels.codes[rows] == 1, weights)

    def varying(self) -> Flags:
        """Whether each column has more than one value."""
        varies = []
        for codes, values in zip(self.codes, self.values, strict=True):
            varies.append(np.ptp(values[np.bincount(codes, minlength=len(values)) > 0]) > 0)
        return np.array(varies, bool)

    def only(self, places: Sequence[int]) -> "Design":
        return self._replace(codes=[self.codes[at] for at in places], values=[self.values[at] for at in places])

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """A few rows at a time, as a matrix with a line per column."""
        for start in range(0, len(self.events), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = np.ones((len(self.codes) + 1, len(self.events[rows])))
            for line, codes, values in zip(block[1:], self.codes, self.values, strict=True):
                values.take(codes[rows], out=line, mode="clip")
            yield rows, block


class Regression(NamedTuple):
    """The result of a fit. NaN stands for a figure that does not exist."""

    coefficients: Floats
    std_errors: Floats
    vifs: Floats
    separated: bool
    """Whether the likelihood has no maximum, so that some coefficient is merely very large."""


class _Point(NamedTuple):
    coefficients: Floats
    loss: float
    gradient: Floats
    hessian: Floats


def regress(design: Design, l2: float, allowed: Flags | bool = True, near: Floats | None = None) -> Regression:
    """Minimise the negative log-likelihood plus `l2` / 2 times the sum of squared coefficients.

    Only the `allowed` columns, and none that is constant, get a coefficient. A guess `near` the result saves steps.
    """
    varies = np.append(True, design.varying() & allowed)
    start = np.zeros(len(varies))
    start[0] = np.log(design.weights[design.events].sum() / design.weights[~design.events].sum())
    first = _measure(design, start, 0.0)
    point = first._replace(hessian=first.hessian + np.diag(_ridge(start, l2)))
    point = point if near is None else _measure(design, near, l2)
    for _ in range(_MAX_STEPS):
        step = _newton_step(point, varies)
        converged = -point.gradient @ step <= _CONVERGED * first.loss
        point = _descend(design, point, step, l2)
        if converged:
            separated = l2 == 0 and np.abs(step).max() > 0.01
            std_errors = _std_errors(point) * np.sqrt(_design_effects(design, point))
            return Regression(point.coefficients, std_errors, _vifs(first.hessian, varies), bool(separated))
    raise FeatureError(f"the regression did not converge in {_MAX_STEPS} steps; raise `l2`")


def entry_statistics(design: Design, coefficients: Floats, l2: float) -> Floats:
    """Each column's z in the score test of joining those that have a coefficient. It is under 0 for the wrong sign."""
    _, _, gradient, hessian = point = _measure(design, coefficients, l2)
    inside = np.append(True, coefficients[1:] > 0)
    regressed = np.linalg.pinv(hessian[np.ix_(inside, inside)]) @ hessian[inside]
    left = hessian.diagonal() - np.einsum("ij,ij->j", hessian[inside], regressed)
    is_new = left > _FLAT * hessian.diagonal()
    return np.where(is_new, -gradient / np.sqrt(np.where(is_new, left, 1) * _design_effects(design, point)), 0.0)[1:]


def p_value(z: float) -> float:
    """The two-sided p-value of a z statistic."""
    return math.erfc(abs(z) / math.sqrt(2))


def matching_intercept(design: Design, coefficients: Floats) -> float:
    """The intercept at which the mean probability of these rows is their event rate, given the other coefficients."""
    from scipy.optimize import brentq
    from scipy.special import expit

    offsets = np.concatenate([coefficients[1:] @ block[1:] for _, block in design.blocks()])
    events = design.weights[design.events].sum()
    even = float(np.log(events / design.weights[~design.events].sum()))

    def excess(intercept: float) -> float:
        return float(np.einsum("i,i->", design.weights, expit(offsets + intercept)) - events)

    return float(brentq(excess, even - offsets.max() - 1, even - offsets.min() + 1, xtol=1e-13))


def _ridge(coefficients: Floats, l2: float) -> Floats:
    return l2 * (np.arange(len(coefficients)) > 0).astype(np.float64)


def _measure(design: Design, coefficients: Floats, l2: float) -> _Point:
    ridge = _ridge(coefficients, l2)
    loss, gradient, hessian = ridge @ coefficients**2 / 2, ridge * coefficients, np.diag(ridge)
    for rows, block in design.blocks():
        weights, sign = design.weights[rows], 1.0 - 2.0 * design.events[rows]
        # The log-odds of the class that the row is not in: nothing cancels when the fit is nearly perfect.
        wrong = sign * (coefficients @ block)
        odds = np.exp(-np.abs(wrong))
        loss += weights @ (np.maximum(wrong, 0) + np.log1p(odds))
        gradient += block @ (weights * sign * np.where(wrong > 0, 1, odds) / (1 + odds))
        block *= np.sqrt(weights * odds) / (1 + odds)
        length = _SERIAL_PRODUCT // len(block) ** 2 if len(block) <= _THIN else _BLOCK_ROWS
        for start in range(0, block.shape[1], length):
            part = block[:, start : start + length]
            hessian += part @ part.T
    return _Point(coefficients, float(loss), gradient, hessian)


def _descend(design: Design, point: _Point, step: Floats, l2: float) -> _Point:
    """Take the step, halved until the loss does not rise by more than its rounding."""
    while (reached := _measure(design, point.coefficients + step, l2)).loss > point.loss * (1 + 1e-12):
        step = step / 2
    return reached


def _newton_step(point: _Point, varies: Flags) -> Floats:
    """The step to the minimum of the loss's quadratic model, within the bounds."""
    from scipy.linalg import cho_solve, cholesky, solve_triangular
    from scipy.optimize import nnls

    coefficients, _, gradient, hessian = point
    # The intercept is solved for, which leaves a problem in which every unknown is bounded.
    centres = hessian[0] / hessian[0, 0]
    slope = gradient - centres * gradient[0]
    free = 1 + np.flatnonzero((varies & ((coefficients > 0) | (slope < 0)))[1:])
    step = np.zeros(len(coefficients))
    if len(free):
        upper = cholesky(_centred(hessian)[np.ix_(free, free)] + np.diag(_DAMPING * hessian.diagonal()[free]))
        goal = coefficients[free] - cho_solve((upper, False), slope[free])
        if goal.min() < 0:
            goal = nnls(upper, upper @ coefficients[free] - solve_triangular(upper, slope[free], trans="T"))[0]
        step[free] = goal - coefficients[free]
    step[0] = -gradient[0] / hessian[0, 0] - centres @ step
    return step


def _centred(moments: Floats) -> Floats:
    return np.asarray(moments - np.outer(moments[0], moments[0] / moments[0, 0]))


def _std_errors(point: _Point) -> Floats:
    estimated = np.append(True, point.coefficients[1:] > 0)
    return np.sqrt(_inflation(point.hessian, estimated) / point.hessian.diagonal())


def _design_effects(design: Design, point: _Point) -> Floats:
    """The factor by which each variance grows, if a weight is not so many rows seen or an entity has several rows.

    It is the variance of a column's score between rows, or between entities, over what separate rows would give.
    """
    effects = np.ones(len(point.coefficients))
    if not design.is_sample and design.entities is None:
        return effects
    log_odds = np.concatenate([point.coefficients @ block for _, block in design.blocks()])
    residuals = design.events - (1 + np.tanh(log_odds / 2)) / 2
    centres = point.hessian[0] / point.hessian[0, 0]
    for place in range(len(effects)):
        own = residuals * (design.values[place - 1] - centres[place])[design.codes[place - 1]] if place else residuals
        scores = design.weights * own
        variance, if_separate = np.square(scores).sum(), (scores * own).sum()
        if design.entities is not None:
            variance = max(variance, np.square(np.bincount(design.entities, scores)).sum())
        if if_separate > 0:
            effects[place] = variance / if_separate
    return effects


def _vifs(moments: Floats, varies: Flags) -> Floats:
    return _inflation(_centred(moments), np.append(False, varies[1:]))


def _inflation(matrix: Floats, chosen: Flags) -> Floats:
    """The diagonal of the inverse of the `chosen` part, once scaled to a unit diagonal; infinite if collinear."""
    part = matrix[np.ix_(chosen, chosen)]
    scale = np.sqrt(part.diagonal())
    sizes, directions = np.linalg.eigh(part / np.outer(scale, scale))
    loadings, flat = directions**2, sizes < _FLAT
    result = np.full(len(matrix), np.nan)
    result[chosen] = np.where(loadings[:, flat].sum(axis=1) > _FLAT, np.inf, loadings[:, ~flat] @ (1 / sizes[~flat]))
    return result
