"""Ridge logistic regression with coefficients of at least 0 and a free intercept, by Newton's method.

For amounts it is least squares, which the same method solves in one step.
Every vector and matrix here has the intercept first.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers, frozen
from polars_fe.runtime.frames import GLANCE
from polars_fe.runtime.tasks import Parts, Result, Tasks
from polars_fe.runtime.threads import map_rows

Coded = tuple[NDArray[Any], Floats]
"""A column as a code for each row, and the value of each code."""

_SLICE = 2**15
"""The fewest rows that are worth a thread."""
_SAMPLE_STEP, _LEAST_SAMPLE = 32, 2000
_MAX_STEPS = 200
# The fit ends once a step would gain under this share of the first loss. That step is taken, and doubles the digits.
_CONVERGED = 1e-15
# A shorter step changes only the last digits of the derivatives, so the rows are not read again.
_NEGLIGIBLE = 1e-11
# Keeps steps finite among collinear columns. It slows them imperceptibly, and does not move the optimum.
_DAMPING = 1e-10
# In a correlation matrix, an eigenvalue or a squared loading under this is rounding noise.
_FLAT = 1e-11


class Design(NamedTuple):
    """Rows as bin codes: the value of column j in row i is `values[j][codes[j][i]]`."""

    codes: list[NDArray[Any]]
    values: list[Floats]
    events: Flags | Floats
    """Floats are amounts."""
    weights: Floats
    is_sample: bool = False
    """Whether the weights stand for rows that were not seen."""
    entities: Integers | None = None
    """A number for each row, if some belong together."""

    @classmethod
    def of(cls, columns: Sequence[Coded], labels: Labels) -> "Design":
        """The design of the rows that have a target."""
        known = labels.used(labels.size)
        rows = slice(None) if known.all() else known
        weights = np.ones(np.count_nonzero(known)) if labels.weights is None else labels.weights[rows]
        events = labels.numbers()[rows] if labels.codes is None else labels.codes[rows] == 1
        return cls([codes[rows] for codes, _ in columns], [values for _, values in columns], events, weights)

    @property
    def is_linear(self) -> bool:
        return self.events.dtype != bool

    def standardized(self, mean: float, deviation: float) -> "Design":
        """Of amounts and their means by bin. It leaves the slopes as they are, and frees the penalty of the unit."""
        values = [(each - mean) / deviation for each in self.values]
        return self._replace(values=values, events=(self.events - mean) / deviation)

    def varying(self) -> Flags:
        """Whether each column has more than one value. The first rows mostly show that."""
        varies = []
        for codes, values in zip(self.codes, self.values, strict=True):
            varies.append(any(np.ptp(values[part]) > 0 for part in (codes[:GLANCE], codes)))
        return np.array(varies, bool)

    def first_row(self) -> list[float]:
        return [values[codes[0]] for codes, values in zip(self.codes, self.values, strict=True)]

    def class_weights(self) -> tuple[float, float]:
        """The total weight of the events, and that of the other rows."""
        rest = 1 - self.events if self.is_linear else self.events == 0
        events, others = (float(np.einsum("i,i->", self.weights, rows)) for rows in (self.events, rest))
        return events, others

    def only(self, places: Sequence[int]) -> "Design":
        return self._replace(codes=[self.codes[at] for at in places], values=[self.values[at] for at in places])

    def map(self, job: Callable[["Design"], Result]) -> Parts[Result]:
        """`job` of each block of rows, of which this is the only one."""
        return Parts(Tasks(), [job(self)])

    def log_odds(self, coefficients: Floats) -> Floats:
        terms = [coefficient * values for coefficient, values in zip(coefficients[1:], self.values, strict=True)]
        return row_totals(self.codes, terms, coefficients[0]) if terms else np.full(len(self.events), coefficients[0])


class Blocks(NamedTuple):
    """A design whose rows lie in blocks, each with whole entities. Only sums over a block leave its worker."""

    designs: Parts[Design]
    places: list[int]
    varies: Flags
    totals: tuple[float, float]
    is_linear: bool

    @classmethod
    def of(cls, designs: Parts[Design]) -> "Blocks":
        weights = np.array(designs.map(Design.class_weights).results())
        designs = Parts(designs.tasks, [held for held, own in zip(designs.held, weights, strict=True) if own.any()])
        glances = designs.map(lambda own: (own.varying(), own.first_row(), own.is_linear))
        within, firsts, (is_linear, *_) = zip(*glances.results(), strict=True)
        varies = np.any(within, axis=0) | (np.ptp(firsts, axis=0) > 0)
        return cls(designs, list(range(len(varies))), varies, tuple(weights.sum(axis=0).tolist()), is_linear)

    def varying(self) -> Flags:
        return self.varies[self.places]

    def class_weights(self) -> tuple[float, float]:
        return self.totals

    def only(self, places: Sequence[int]) -> "Blocks":
        return self._replace(places=[self.places[at] for at in places])

    def map(self, job: Callable[[Design], Result]) -> Parts[Result]:
        places = self.places
        return self.designs.map(lambda design: job(design.only(places)))


Rows = Design | Blocks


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


def regress(design: Rows, l2: float, allowed: Flags | bool = True, near: Floats | None = None) -> Regression:
    """Minimise the negative log-likelihood plus `l2` / 2 times the sum of squared coefficients.

    Only the `allowed` columns, and none that is constant, get a coefficient. A guess `near` the result saves steps.
    """
    varies = np.append(True, design.varying() & allowed)
    start, (events, others) = np.zeros(len(varies)), design.class_weights()
    start[0] = events / (events + others) if design.is_linear else np.log(events / others)
    first = _measure(design, start, 0.0)
    point = first._replace(hessian=first.hessian + np.diag(_ridge(start, l2)))
    near = design.map(lambda block: _guess(block, l2, allowed)).results()[0] if near is None else near
    if near is not None and (guessed := _measure(design, near, l2)).loss < point.loss:
        point = guessed
    for _ in range(_MAX_STEPS):
        step = _newton_step(point, varies)
        converged = -point.gradient @ step <= _CONVERGED * first.loss
        point = _descend(design, point, step, l2)
        if converged:
            separated = l2 == 0 and not design.is_linear and np.abs(step).max() > 0.01
            std_errors = _std_errors(point) * np.sqrt(_design_effects(design, point))
            return Regression(point.coefficients, std_errors, _vifs(first.hessian, varies), bool(separated))
    raise FeatureError(f"the regression did not converge in {_MAX_STEPS} steps; raise `l2`")


def entry_statistics(design: Rows, coefficients: Floats, l2: float) -> Floats:
    """Each column's z in the score test of joining those that have a coefficient. It is under 0 for the wrong sign."""
    # Those columns go first, since only their lines of the Hessian are needed.
    order, inside = np.argsort(coefficients[1:] <= 0, stable=True), 1 + int(np.count_nonzero(coefficients[1:] > 0))
    design = design.only(order.tolist())
    _, _, gradient, hessian = point = _measure(design, coefficients[np.append(0, order + 1)], l2, lines=inside)
    regressed = np.linalg.pinv(hessian[:inside, :inside]) @ hessian[:inside]
    left = hessian.diagonal() - np.einsum("ij,ij->j", hessian[:inside], regressed)
    is_new = left > _FLAT * hessian.diagonal()
    z = np.where(is_new, -gradient / np.sqrt(np.where(is_new, left, 1) * _design_effects(design, point)), 0.0)
    return z[1 + np.argsort(order)]


def p_value(z: float) -> float:
    """The two-sided p-value of a z statistic."""
    return math.erfc(abs(z) / math.sqrt(2))


def matching_intercept(design: Rows, coefficients: Floats) -> float:
    """The intercept at which the mean probability of these rows is their event rate, given the other coefficients."""
    rows = design.map(lambda block: (block.log_odds(np.append(0.0, coefficients[1:])), block.weights))
    events, others = design.class_weights()
    if design.is_linear:
        return float(events - sum(rows.map(lambda block: np.einsum("i,i->", *block)).results())) / (events + others)
    return intercept_for(rows, events / (events + others), events + others)


def intercept_for(rows: Parts[tuple[Floats, Floats]], rate: float, weight: float) -> float:
    """What to add to log-odds so that their mean probability is `rate`. `rows` has them and their weights."""
    from scipy.optimize import brentq

    ends = np.array(rows.map(lambda block: (block[0].min(), block[0].max())).results())
    even, events = math.log(rate / (1 - rate)), rate * weight

    def excess(intercept: float) -> float:
        expected = sum(rows.map(lambda block: _expected_events(*block, intercept)).results())
        return math.log(expected / events)  # Nearly a straight line, whose root takes half as many steps.

    return float(brentq(excess, even - ends.max() - 1, even - ends.min() + 1, xtol=1e-13))


def _expected_events(offsets: Floats, weights: Floats, intercept: float) -> float:
    from polars_fe.kernels.logistic import expected_events

    weights = frozen(weights)
    return sum(map_rows(lambda at: expected_events(offsets[at], intercept, weights[at]), len(offsets), _SLICE))


def row_totals(codes: Sequence[NDArray[Any]], values: Sequence[Floats], base: float = 0.0) -> Floats:
    """Each row's sum of `values[j][codes[j]]` and `base`. They are added in that order, as a card adds its points."""
    from polars_fe.kernels.logistic import add_values

    totals, table = np.zeros(len(codes[0])), _table(values)
    map_rows(lambda rows: add_values(_stacked(codes, rows, table), table, totals[rows]), len(totals), _SLICE)
    totals += base
    return totals


def _table(values: Sequence[Floats]) -> Floats:
    """The values as a matrix, with a line for each column."""
    table = np.zeros((len(values), max(map(len, values), default=1)))
    for line, own in zip(table, values, strict=True):
        line[: len(own)] = own
    return table


def _stacked(codes: Sequence[NDArray[Any]], rows: slice, table: Floats) -> NDArray[Any]:
    """The codes of these rows as a matrix, of bytes unless a line of the `table` is too long."""
    dtype = np.uint8 if table.shape[1] <= 256 else np.uint32
    return np.array([each[rows] for each in codes], dtype, ndmin=2)[: len(codes)]


def _guess(design: Design, l2: float, allowed: Flags | bool) -> Floats | None:
    """The coefficients of a sample of many rows. None without a penalty, where the start may decide the result."""
    rows = slice(None, None, _SAMPLE_STEP)
    events, weights = design.events[rows].copy(), design.weights[rows] * _SAMPLE_STEP
    if not l2 or design.is_linear or len(events) < _LEAST_SAMPLE:
        return None
    sample = Design([codes[rows].copy() for codes in design.codes], design.values, events, weights)
    with suppress(FeatureError):
        return regress(sample, l2, allowed).coefficients if min(sample.class_weights()) > 0 else None
    return None


def _ridge(coefficients: Floats, l2: float) -> Floats:
    return l2 * (np.arange(len(coefficients)) > 0).astype(np.float64)


def _measure(design: Rows, coefficients: Floats, l2: float, lines: int | None = None) -> _Point:
    """The loss and its derivatives. With `lines`, the Hessian has only so many lines, their mirror and its diagonal."""
    ridge, parts = _ridge(coefficients, l2), design.map(lambda block: _derivatives(block, coefficients, lines))
    loss, gradient, upper = map(sum, zip(*parts.results(), strict=True))
    hessian = np.triu(upper) + np.triu(upper, 1).T + np.diag(ridge)
    return _Point(coefficients, float(loss + ridge @ coefficients**2 / 2), gradient + ridge * coefficients, hessian)


def _derivatives(design: Design, coefficients: Floats, lines: int | None) -> list[Any]:
    """The loss, the gradient and the upper half of the Hessian, without a penalty."""
    from polars_fe.kernels.logistic import add_derivatives

    size, table = len(coefficients), _table(design.values)

    def of_part(rows: slice) -> tuple[float, Floats, Floats]:
        gradient, hessian = np.zeros(size), np.zeros((size + -size % 3,) * 2)
        events: Any = design.events[rows]
        own = _stacked(design.codes, rows, table), table, frozen(events), frozen(design.weights[rows])
        loss = add_derivatives(*own, design.is_linear, coefficients, lines or size, gradient, hessian)
        return loss, gradient, hessian[:size, :size]

    return [*map(sum, zip(*map_rows(of_part, len(design.events), _SLICE), strict=True))]


def _descend(design: Rows, point: _Point, step: Floats, l2: float) -> _Point:
    """Take the step, halved until the loss does not rise by more than its rounding."""
    if np.abs(step).max() < _NEGLIGIBLE:
        return point._replace(coefficients=point.coefficients + step, gradient=point.gradient + point.hessian @ step)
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


def _design_effects(design: Rows, point: _Point) -> Floats:
    """The factor by which each variance grows, if a weight is not so many rows seen or an entity has several rows.

    It is the variance of a column's score between rows, or between entities, over what separate rows would give.
    For amounts it also brings in the variance of the errors, which need not be the same in all rows.
    """
    by_block = design.map(lambda block: _score_variances(block, point)).results()
    between_rows, between_entities, if_separate = np.sum(by_block, axis=0)
    variances = np.maximum(between_rows, between_entities)
    return np.asarray(np.divide(variances, if_separate, out=np.ones_like(variances), where=if_separate > 0))


def _score_variances(design: Design, point: _Point) -> Floats:
    """A line each for rows, for entities, and for separate rows. All are 0 where there is no design effect."""
    variances = np.zeros((3, len(point.coefficients)))
    are_separate = not design.is_sample and design.entities is None
    if are_separate and not design.is_linear:
        return variances
    log_odds = design.log_odds(point.coefficients)
    residuals = design.events - (log_odds if design.is_linear else (1 + np.tanh(log_odds / 2)) / 2)
    centres = point.hessian[0] / point.hessian[0, 0]
    for place in range(len(centres)):
        own = residuals * (design.values[place - 1] - centres[place])[design.codes[place - 1]] if place else residuals
        scores = design.weights * own
        by_entity = 0 if design.entities is None else np.bincount(design.entities, scores)
        variances[:, place] = np.square(scores).sum(), np.square(by_entity).sum(), (scores * own).sum()
    if design.is_linear:
        variances[0] = np.maximum(variances[2 if are_separate else 0], _FLAT**2)
        for place in range(len(centres)):
            squares = np.square(design.values[place - 1] - centres[place]) if place else np.ones(1)
            sizes = np.bincount(design.codes[place - 1], design.weights, len(squares)) if place else design.weights
            variances[2, place] = (squares * sizes).sum()
    return variances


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
