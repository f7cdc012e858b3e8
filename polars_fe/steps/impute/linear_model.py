"""Linear prediction of one variable from others: least squares for a number, discriminant analysis for levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import WHOLE, Op, as_op, case, extreme
from polars_fe.ops.models import total
from polars_fe.ops.tables import pick
from polars_fe.records import Record
from polars_fe.steps.impute.variables import ModelVariable, Observed, blocks, choose
from polars_fe.steps.numerics.draws import Keys, uniform

_NEGLIGIBLE = 1e-10
"""A direction with under this share of the greatest variance is rounding error."""


class LinearModel(Record):
    """Scores are the intercept plus a term from each input. There is one score for a number, or one per class."""

    intercept: Floats
    terms: list[Floats]
    """By input. For a number, the slope and then the term of a gap; for levels, each code's term and then a gap's."""
    noise: float = 0.0
    """The deviation of a drawn number around its prediction, in units of the target's scale."""

    def predict(
        self, inputs: Sequence[ModelVariable], target: ModelVariable, rows: Floats, keys: Keys | None
    ) -> Floats:
        """The best value for each row or, with `keys`, a draw."""
        from scipy.special import ndtri

        scores = np.tile(self.intercept, (len(rows), 1))
        for variable, terms, values in zip(inputs, self.terms, rows.T, strict=True):
            if variable.is_number:
                slope, of_gap = terms
                scores += np.where(np.isnan(values)[:, None], of_gap, variable.standardized(values)[:, None] * slope)
            else:
                scores += terms[_slots(variable, values)]
        if target.is_number:
            noise = 0.0 if keys is None else self.noise * ndtri(uniform(keys))
            return target.typical + target.scale * (scores[:, 0] + noise)
        if keys is None:
            return np.asarray(scores[:, : target.common].argmax(axis=1), np.float64)
        return choose(np.exp(scores - scores.max(axis=1, keepdims=True)), keys).astype(np.float64)

    def operation(self, inputs: Sequence[ModelVariable], target: ModelVariable, row: Sequence[Op]) -> Op:
        """`predict` of the best value, with the same bits."""
        held = [
            each.standardized(x) if each.is_number else x.fill(each.classes).cast(WHOLE)
            for each, x in zip(inputs, row, strict=True)
        ]

        def score(place: int) -> Op:
            parts = [as_op(float(self.intercept[place]))]
            for variable, terms, x in zip(inputs, self.terms, held, strict=True):
                own = pl.Series(terms[:, place])
                parts.append((x * own[0]).fill(own[1]) if variable.is_number else pick(own, x))
            return total(parts)

        if target.is_number:
            return target.typical + target.scale * score(0)
        scores = [score(place) for place in range(target.common)]
        best = extreme("greatest", scores)
        return case((each.eq(best), float(code)) for code, each in enumerate(scores))


class _Moments(NamedTuple):
    """The design's means, its centred cross-products, and its cross-products with the target's columns."""

    means: Floats
    scatter: Floats
    cross: Floats


def fit_linear(observed: Observed, rng: np.random.Generator | None) -> LinearModel:
    """The best fit or, with `rng`, a fit drawn from those that the data allow."""
    inputs, target, rows, values, weights = observed
    weights = np.ones(len(rows)) if weights is None else weights / weights.mean()
    if target.is_number:
        return _least_squares(inputs, rows, target.standardized(values), weights, rng)
    # The Bayesian bootstrap: unlike resampling, it never loses a rare class.
    weights = weights if rng is None else weights * rng.exponential(size=len(rows))
    return _discriminant(inputs, rows, values.astype(np.int64), target.classes, weights / weights.mean())


def _least_squares(
    inputs: Sequence[ModelVariable], rows: Floats, values: Floats, weights: Floats, rng: np.random.Generator | None
) -> LinearModel:
    mean, noise = (values * weights).mean(), 0.0
    centred = values - mean
    moments = _moments(inputs, rows, centred, None, weights)
    root = _inverse_root(moments)
    effects = root.T @ moments.cross[:, 0]
    if rng is not None:
        # The posterior under a flat prior (Rubin, 1987): first the noise, then the coefficients given it.
        freedom = len(rows) - len(effects) - 1
        unexplained = max((centred * weights) @ centred - effects @ effects, 0.0)
        # A fit through every point says nothing about the noise, so the column's own spread stands in.
        noise = float(np.sqrt(unexplained / rng.chisquare(freedom)) if freedom > 0 else centred.std())
        effects = effects + noise * rng.standard_normal(len(effects))
        mean += noise * rng.standard_normal() / np.sqrt(len(rows))
    return _model(inputs, moments, (root @ effects)[:, None], np.array([mean]), noise)


def _discriminant(
    inputs: Sequence[ModelVariable], rows: Floats, codes: Integers, classes: int, weights: Floats
) -> LinearModel:
    moments = _moments(inputs, rows, codes.astype(np.float64), classes, weights)
    sizes = np.bincount(codes, weights, classes)
    root = _inverse_root(moments)
    centres = root.T @ moments.cross / np.where(sizes > 0, sizes, 1)
    # The floor keeps a direction that parts the classes perfectly, and so has no spread within them.
    within = np.eye(len(centres)) * (1 + 1e-8) - (centres * sizes) @ centres.T
    effects = len(rows) * np.linalg.solve(within, centres)
    with np.errstate(divide="ignore"):
        intercept = np.log(sizes / len(rows)) - (effects * centres).sum(axis=0) / 2
    return _model(inputs, moments, root @ effects, intercept)


def _moments(
    inputs: Sequence[ModelVariable], rows: Floats, values: Floats, classes: int | None, weights: Floats
) -> _Moments:
    starts = _starts(inputs)
    width = starts[-1]
    products = np.zeros((width + 1 + (classes or 1),) * 2)
    # Measuring from the first row makes a constant column exactly zero.
    origin = np.append(_design(inputs, rows[:1], 0)[:, 0], np.zeros(len(products) - width))
    for block in blocks(len(rows)):
        design = _design(inputs, rows[block], len(products) - width)
        design[width] = 1
        design[width + 1 :] = values[block] if classes is None else values[block] == np.arange(classes)[:, None]
        design -= origin[:, None]
        used = np.flatnonzero(design.any(axis=1))
        design = design[used] * np.sqrt(weights[block])
        products[np.ix_(used, used)] += design @ design.T
    sums = products[width]
    centred = products - np.outer(sums, sums) / len(rows)
    means = (origin + sums / len(rows))[:width]
    return _Moments(means, centred[:width, :width], centred[:width, width + 1 :])


def _design(inputs: Sequence[ModelVariable], rows: Floats, spare: int) -> Floats:
    """The design matrix, with a line per term and `spare` empty lines. The terms are as in `LinearModel`."""
    starts = _starts(inputs)
    design = np.zeros((starts[-1] + spare, len(rows)))
    for variable, start, values in zip(inputs, starts, rows.T, strict=False):
        if variable.is_number:
            gaps = np.isnan(values)
            design[start], design[start + 1] = np.where(gaps, 0, variable.standardized(values)), gaps
        else:
            design[start + _slots(variable, values), np.arange(len(rows))] = 1
    return design


def _inverse_root(moments: _Moments) -> Floats:
    """R such that R Rᵀ inverts the scatter, leaving out constant and redundant directions."""
    spread = np.sqrt(np.maximum(np.diag(moments.scatter), 0))
    varying = np.flatnonzero(spread)
    spread = spread[varying]
    variances, directions = np.linalg.eigh(moments.scatter[np.ix_(varying, varying)] / np.outer(spread, spread))
    kept = variances > _NEGLIGIBLE * variances.max(initial=0)
    root = np.zeros((len(moments.scatter), kept.sum()))
    root[varying] = directions[:, kept] / np.sqrt(variances[kept]) / spread[:, None]
    return root


def _model(
    inputs: Sequence[ModelVariable], moments: _Moments, coefficients: Floats, at_mean: Floats, noise: float = 0.0
) -> LinearModel:
    terms, starts = [], _starts(inputs)
    for variable, start, end in zip(inputs, starts, starts[1:], strict=False):
        own, means = coefficients[start:end].copy(), moments.means[start:end]
        # A gap or a level that the fit never met gets the input's average term.
        unmet = (means == 0) & (np.arange(end - start) >= variable.is_number)
        own[unmet] = means @ own
        terms.append(own)
    return LinearModel(intercept=at_mean - moments.means @ coefficients, terms=terms, noise=noise)


def _starts(inputs: Sequence[ModelVariable]) -> list[int]:
    """Where each input's terms begin in the design, and then where they all end."""
    return [0, *np.cumsum([2 if each.is_number else each.classes + 1 for each in inputs], dtype=np.int64).tolist()]


def _slots(variable: ModelVariable, codes: Floats) -> Integers:
    """The term of each code. A gap has the last one."""
    return np.where(np.isnan(codes), variable.classes, codes).astype(np.int64)
