"""How well predicted log-odds match the outcomes."""

from typing import NamedTuple

import numpy as np

from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats

_MAX_STEPS = 50


class Calibration(NamedTuple):
    """The standard errors count rows, not weights, so that an undersampled table claims no more than it shows."""

    slope: float
    """Of a logistic regression of the outcomes on the log-odds: under 1, the scores are too far apart. May be NaN."""
    slope_error: float
    rate_error: float
    """The standard error of the event rate, if the probabilities were right."""
    events: int
    non_events: int

    @classmethod
    def of(cls, log_odds: Floats, labels: Labels) -> "Calibration":
        from scipy.special import expit

        known = ~np.isnan(labels.numbers())
        log_odds, outcomes = log_odds[known], labels.numbers()[known]
        weights = np.ones(len(outcomes)) if labels.weights is None else labels.weights[known]
        predicted = expit(log_odds)
        rate_error = np.sqrt((weights**2 * predicted * (1 - predicted)).sum()) / weights.sum()
        events = int(outcomes.sum())
        return cls(*slope_of(log_odds, outcomes, weights), float(rate_error), events, len(outcomes) - events)


def slope_of(log_odds: Floats, outcomes: Floats, weights: Floats) -> tuple[float, float]:
    """By Newton's method, with the sandwich error. NaN if the log-odds are constant, or separate the outcomes."""
    from scipy.special import expit

    if len(np.unique(outcomes)) < 2:
        return np.nan, np.nan
    rate = np.average(outcomes, weights=weights)
    design = np.array([np.ones(len(log_odds)), log_odds - np.average(log_odds, weights=weights)])
    coefficients = np.array([np.log(rate / (1 - rate)), 0.0])
    for _ in range(_MAX_STEPS if np.ptp(log_odds) > 0 else 0):
        predicted = expit(coefficients @ design)
        pulls = design * (weights * (outcomes - predicted))
        inverse = np.linalg.pinv((design * (weights * predicted * (1 - predicted))) @ design.T)
        step = inverse @ pulls.sum(axis=1)
        coefficients += step
        if np.abs(step).max() < 1e-9:
            return float(coefficients[1]), float(np.sqrt((inverse @ pulls @ pulls.T @ inverse)[1, 1]))
    return np.nan, np.nan
