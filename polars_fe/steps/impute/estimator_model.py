"""Prediction of one variable from others by a scikit-learn estimator that the user gave."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polars_fe.errors import FeatureError, error_context
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.steps.impute.variables import ModelVariable
from polars_fe.steps.numerics.draws import Keys, choose, uniform
from polars_fe.steps.numerics.estimators import explaining, seeded, sklearn

_DONORS_EACH_SIDE = 5


class Matches(NamedTuple):
    """For predictive mean matching: rows that the fit left out, in the order of their predictions."""

    predictions: Floats
    values: Floats

    def draw(self, predictions: Floats, keys: Keys) -> Floats:
        """The observed value of a row whose prediction is equal or close."""
        first = (np.searchsorted(self.predictions, predictions, "left") - _DONORS_EACH_SIDE).clip(0)
        end = (np.searchsorted(self.predictions, predictions, "right") + _DONORS_EACH_SIDE).clip(0, len(self.values))
        return np.asarray(self.values[first + (uniform(keys) * (end - first)).astype(np.int64)])


class EstimatorModel(NamedTuple):
    """It holds Python objects, so it is no `Record`, and cannot be saved."""

    estimators: list[Any]
    """One; or, where a regressor fills levels, one for the share of each."""
    flagged: Flags
    """By input: whether it had gaps at fit."""
    classes: Floats | None = None
    """The values to choose from, unless it is a regression of a number."""
    matches: Matches | None = None

    @property
    def why_not_saved(self) -> str:
        problem = "the estimator in `model` cannot be saved: `transform` needs it, and a file holds only plain data"
        return f"{problem}; use model='linear' or 'forest', or keep the pipeline with `pickle`"

    def predict(
        self, inputs: Sequence[ModelVariable], target: ModelVariable, rows: Floats, keys: Keys | None
    ) -> Floats:
        """The best value for each row or, with `keys`, a draw."""
        features, first = _features(inputs, self.flagged, rows), self.estimators[0]
        with error_context(column=target.name), explaining():
            if self.classes is None:
                best = _predicted(first, features)
                return best if keys is None or self.matches is None else self.matches.draw(best, keys)
            if len(self.estimators) > 1:
                shares = np.column_stack([_predicted(each, features) for each in self.estimators])
            elif keys is None:
                return _predicted(first, features)
            else:
                shares = first.predict_proba(features)
        chosen = shares.argmax(axis=1) if keys is None else choose(shares.clip(np.finfo(float).tiny), keys)
        return np.asarray(self.classes[chosen])


def fit_estimator(
    inputs: Sequence[ModelVariable],
    target: ModelVariable,
    rows: Floats,
    values: Floats,
    weights: Floats | None,
    estimator: Any,
    rng: np.random.Generator,
    *,
    draw: bool,
) -> EstimatorModel:
    """For draws, it is fitted on a bootstrap sample, so that it varies as the data might have."""
    flagged = np.asarray(np.isnan(rows).any(axis=0))
    features = _features(inputs, flagged, rows)
    if draw:
        sample = rng.integers(len(rows), size=len(rows))
    else:
        sample = np.arange(len(rows)) if target.is_number else np.flatnonzero(values < target.common)
    x, y, seed = features[sample], values[sample], int(rng.integers(2**31))
    classes = np.unique(y)

    def fitted(labels: Floats) -> Any:
        return seeded(estimator, seed).fit(x, labels, **({} if weights is None else {"sample_weight": weights[sample]}))

    with error_context(column=target.name), explaining():
        if len(classes) == 1:  # Many estimators refuse a constant.
            return EstimatorModel([sklearn("dummy").DummyRegressor().fit(x, y)], flagged)
        if sklearn("base").is_classifier(estimator):
            if (classes % 1).any():
                raise FeatureError("has fractions, which a classifier cannot predict; give a regressor as `model`")
            if draw and not hasattr(estimator, "predict_proba"):
                raise FeatureError("draw=True needs a classifier with `predict_proba`; choose another `model`")
            return EstimatorModel([fitted(y)], flagged, classes)
        if not target.is_number:
            by_level = [fitted((y == level).astype(np.float64)) for level in classes]
            return EstimatorModel(by_level, flagged, classes)
        model = fitted(y)
        if not draw:
            return EstimatorModel([model], flagged)
        # A flexible model is too sure of its own rows, so donors come from the others, if there are any.
        left_out = np.setdiff1d(np.arange(len(rows)), sample)
        donors = left_out if len(left_out) else sample
        predictions = _predicted(model, features[donors])
        order = np.argsort(predictions, kind="stable")
        return EstimatorModel([model], flagged, matches=Matches(predictions[order], values[donors][order]))


def _predicted(estimator: Any, features: Floats) -> Floats:
    return np.asarray(estimator.predict(features), np.float64).reshape(len(features))


def _features(inputs: Sequence[ModelVariable], flagged: Flags, rows: Floats) -> Floats:
    """What any estimator takes: numbers with the median in their gaps, and an indicator for each level and for gaps."""
    parts: list[Floats | Flags] = []
    for variable, has_flag, values in zip(inputs, flagged, rows.T, strict=True):
        gaps = np.isnan(values)
        if variable.is_number:
            parts.append(np.where(gaps, variable.typical, values))
        else:
            parts.append(values[:, None] == np.arange(variable.common))
        if has_flag:
            parts.append(gaps)
    return np.column_stack(parts).astype(np.float64, copy=False)
