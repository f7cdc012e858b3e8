"""The smooth model behind `bin_joint`: a logistic regression with an effect for each cell of each column.

The effects of a column have a normal prior. Along ordered cells it is a straight line in normal scores plus a random
walk. Levels, special codes and missing rows each stand alone. The variances of these parts are learned by MacKay's
update, in which each column is pulled toward all the others.

It is fitted by backfitting: a Newton step for one column at a time. So time and memory grow as rows times columns.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from polars_fe.kernels.arrays import Bytes, Floats, frozen
from polars_fe.runtime.threads import map_rows

_FIRST_VARIANCES = np.array([0.1, 0.03, 0.1, 0.5])
"""Of the line's slope, the walk over one normal score, a level, and a special or missing cell."""
_PULL = 1.0
"""The degrees of freedom that the common variance counts for in a column, and the first one in the common one."""
_LONGEST_STEP = 1.0
"""In log-odds. A Newton step that is no longer cannot raise the loss."""
_MOST_SWEEPS = 30
_TOLERANCE = 1e-3
"""The mean squared change of the rows' log-odds, summed over the columns, under which a sweep is the last."""
_ROWS_TO_A_THREAD = 200_000


class Curve:
    """One column's effects. `cells` has the cell of each row, and `totals` the non-events and events of each cell.

    The first `ordinary` cells are levels, unless they are `ordered`.
    """

    def __init__(self, cells: Bytes, totals: Floats, ordinary: int, *, ordered: bool, signs: Sequence[int]) -> None:
        from scipy.special import ndtri

        self.cells, self.totals, self.ordinary = cells, totals, ordinary
        self.signs = signs if ordered and ordinary > 1 else ()
        """The directions in which it may run, of which the fit leaves one. With none it is free."""
        self.effects, self.curvatures = np.zeros((2, len(totals)))
        self.variances = _FIRST_VARIANCES
        self.squares, self.freedom = np.zeros((2, len(_FIRST_VARIANCES)))
        """The evidence on each variance: the sum of squares of that part, and its degrees of freedom."""
        self.parts = np.zeros((len(_FIRST_VARIANCES), len(totals), len(totals)))
        """The prior covariance of the effects, for a variance of 1 in each part."""
        line, walk, levels = self.parts[:3, :ordinary, :ordinary]
        sizes = totals[:ordinary].sum(axis=1)
        if ordered and sizes.any():
            scores = ndtri(((sizes.cumsum() - sizes / 2) / sizes.sum()).clip(1e-6, 1 - 1e-6))
            scores += 1e-6 * np.arange(ordinary)  # Cuts that are given by hand may leave cells empty.
            line += np.outer(scores, scores)
            walk += (np.add.outer(abs(scores), abs(scores)) - abs(np.subtract.outer(scores, scores))) / 2
        else:
            levels += np.eye(ordinary)
        self.parts[3, ordinary:, ordinary:] = np.eye(len(totals) - ordinary)

    def step(self, gradient: Floats, curvatures: Floats, *, bounded: bool) -> Floats:
        """Move the effects, given the derivatives of the log-likelihood. Returns each cell's change in log-odds."""
        # The intercept moves along, so it takes the mean out of both derivatives.
        shares = curvatures / curvatures.sum()
        hessian = np.diag(curvatures) - np.outer(curvatures, shares)
        prior = np.einsum("p,pij->ij", self.variances, self.parts)
        # In this form neither the prior nor the Hessian is inverted, and both may be singular.
        shrinkage = np.linalg.inv(np.eye(len(prior)) + hessian @ prior)
        dual = shrinkage @ (gradient - shares * gradient.sum() + hessian @ self.effects)
        best = prior @ dual
        if not bounded:
            self.squares = self.variances**2 * (self.parts @ dual @ dual)
            self.freedom = self.variances * np.einsum("pij,ij->p", self.parts, shrinkage @ hessian)
        elif self.signs:
            best = self._monotone(best, prior @ shrinkage)
        change = best - self.effects
        in_log_odds = change - shares @ change + gradient.sum() / curvatures.sum()
        length = _LONGEST_STEP / max(abs(in_log_odds).max(), _LONGEST_STEP)
        self.effects, self.curvatures = self.effects + length * change, curvatures
        return np.asarray(length * in_log_odds)

    def _monotone(self, mean: Floats, covariance: Floats) -> Floats:
        """The likeliest monotone effects of a normal posterior, from the multipliers of the bounds on its steps."""
        from scipy.optimize import nnls

        with_steps, steps = np.diff(covariance[:, : self.ordinary]), np.diff(mean[: self.ordinary])
        of_steps = np.diff(with_steps[: self.ordinary], axis=0)
        root = np.linalg.cholesky(of_steps + 1e-9 * of_steps.max() * np.eye(len(steps)))
        whitened = np.linalg.solve(root, steps)
        tries = {sign: sign * nnls(root.T, -sign * whitened, maxiter=30 * len(steps))[0] for sign in self.signs}
        sign = min(tries, key=lambda sign: tries[sign] @ of_steps @ tries[sign])
        self.signs = [sign]
        return np.asarray(mean + with_steps @ tries[sign])


def fit_curves(curves: Sequence[Curve], weights: Floats, worth: float, report: Callable[[float], None]) -> None:
    """Learn the variances from free curves, and then bound their steps. A weight of 1 is `worth` so many rows."""
    from polars_fe.kernels.backfit import move_and_sum

    others, events = curves[0].totals.sum(axis=0)
    odds, weights = np.full(len(weights), events / others), frozen(weights)
    moved, change = curves[0], np.zeros(len(curves[0].totals))

    def summed(curve: Curve, rows: slice) -> Floats:
        sums = np.zeros(curve.totals.shape)
        move_and_sum(odds[rows], weights[rows], moved.cells[rows], np.exp(change), curve.cells[rows], sums)
        return sums

    for bounded in (False, True):
        for sweep in range(_MOST_SWEEPS):
            report((bounded + sweep / _MOST_SWEEPS) / 2)
            distance = 0.0
            for curve in curves:
                expected, spread = np.sum(map_rows(partial(summed, curve), len(odds), _ROWS_TO_A_THREAD), axis=0).T
                change = curve.step(worth * (curve.totals[:, 1] - expected), worth * spread, bounded=bounded)
                moved, distance = curve, distance + spread @ change**2 / spread.sum()
            if distance < _TOLERANCE:
                break
            if not bounded:
                _update_variances(curves)


def _update_variances(curves: Sequence[Curve]) -> None:
    squares, freedom = sum(each.squares for each in curves), sum(each.freedom for each in curves)
    common = (squares + _PULL * _FIRST_VARIANCES) / (freedom + _PULL)
    for curve in curves:
        curve.variances = (curve.squares + _PULL * common) / (curve.freedom + _PULL)
