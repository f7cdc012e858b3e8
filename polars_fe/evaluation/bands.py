"""A score in bands: the lift table, rating grades, and how well its probabilities are calibrated."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.target import Event, Labels
from polars_fe.engine.fitting import fit_alone
from polars_fe.errors import FeatureError
from polars_fe.evaluation.grouping import By
from polars_fe.evaluation.ranking import Figures, Higher, Scored, as_held, by_group, risk_sign, shares_passed
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import Count, Finite, PValue, Share, Within
from polars_fe.protocol.step import changed
from polars_fe.runtime.frames import Frame
from polars_fe.steps.binning.supervised import BinOptimal
from polars_fe.steps.binning.tables import CountTable

Bands = Annotated[int, Within(1, 100_000)]

_MAX_STEPS = 50


def gains(
    frame: Frame,
    score: str,
    *,
    target: str,
    higher: Higher,
    bins: Bands = 10,
    edges: Sequence[Finite] | None = None,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """The lift table: at most `bins` bands of about equal count, riskiest first. Equal scores share a band.

    With `edges` the bands are yours, and a score on an edge is in the safer one. `lower` and `upper` are a band's least
    and greatest score. `lift` is its event rate over that of all rows, and `gain` is the share of all events in it and
    the bands before. `score`, `target`, `higher`, `event`, `weight` and `by` are as in `evaluate`.

    >>> df = pl.DataFrame({"score": [500, 550, 600, 650], "bad": [1, 1, 0, 0]})
    >>> df.fe.gains("score", target="bad", higher="safer", bins=2).select("upper", "lift", "gain").rows()
    [(550.0, 2.0, 1.0), (650.0, 0.0, 1.0)]
    """
    edges = edges and as_held(frame, score, edges).tolist()

    def summarize(rows: Scored) -> Figures:
        _, figures, totals = _banded(rows.counted(higher), higher, bins, edges)
        share, events, passed = figures["share"], figures["events"], shares_passed(totals)
        return {
            **figures,
            "lift": events / events.sum() / share,
            "cumulative_share": share.cumsum(),
            "gain": passed[:, 1],
            "cumulative_lift": passed[:, 1] / share.cumsum(),
            "ks": np.abs(passed[:, 1] - passed[:, 0]),
        }

    return by_group(summarize, frame, [score], target, event, weight, by)


def calibration(
    frame: Frame,
    probability: str = "probability",
    *,
    target: str,
    bins: Bands = 10,
    edges: Sequence[Finite] | None = None,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """The `predicted` rate beside the `event_rate`, in bands of the probability as in `gains`.

    `rate_lower` and `rate_upper` are the exact binomial 95% interval of the event rate, and `p_value` is the chance of
    at least so many events if the prediction were right. Each row also has its group's `brier` score and `slope`, which
    is under 1 if the probabilities are too far apart.

    `probability` names the column of predictions. `bins` is the greatest number of bands, and `edges` gives your own
    instead. `target`, `event`, `weight` and `by` are as in `evaluate`.

    >>> df = pl.DataFrame({"probability": [0.25] * 4 + [0.5] * 4, "bad": [0, 0, 0, 1, 0, 1, 1, 1]})
    >>> df.fe.calibration(target="bad", bins=2).select("predicted", "event_rate").rows()
    [(0.5, 0.75), (0.25, 0.25)]
    """
    edges = edges and as_held(frame, probability, edges).tolist()

    def summarize(rows: Scored) -> Figures:
        from scipy.special import logit

        rows = rows.complete()
        predicted, figures = rows.numbers[0], _tested(rows, "riskier", bins, edges, probability)
        slope, _ = _slope(logit(predicted.clip(1e-15, 1 - 1e-15)), rows.codes.astype(np.float64), rows.weights)
        return {**figures, "brier": rows.weights @ (predicted - rows.codes) ** 2 / rows.weights.sum(), "slope": slope}

    return by_group(summarize, frame, [probability], target, event, weight, by)


def grades(
    frame: Frame,
    score: str,
    *,
    target: str,
    higher: Higher,
    probability: str = "probability",
    max_grades: Count = 10,
    min_size: Share = 0.05,
    max_pvalue: PValue | None = 0.05,
    edges: Sequence[Finite | None] | None = None,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """Rating grades: bands of the score whose event rates rise from grade 1, each with the figures of `calibration`.

    They are cut as by `bin_optimal`, on all rows, so that groups of `by` share them. `cutoff` is the riskiest score
    of a grade; give these as `edges` to test the same grades on another sample.

    There are at most `max_grades`. Each holds at least the share `min_size` of the rows, and differs from the next by a
    χ² test at `max_pvalue`. `probability` names the column of predictions. `score`, `target`, `higher`, `event` and
    `weight` are as in `evaluate`.

    >>> df = pl.DataFrame({"score": [500, 600] * 50, "probability": [0.8, 0.1] * 50, "bad": [1, 0] * 45 + [0, 1] * 5})
    >>> df.fe.grades("score", target="bad", higher="safer").select("grade", "cutoff", "event_rate").rows()
    [(1, 550.0, 0.1), (2, None, 0.9)]
    """
    if edges is None:
        limits: dict[str, Any] = {"max_bins": max_grades, "min_bin_size": min_size, "max_pvalue": max_pvalue}
        binner = BinOptimal(target=target, event=event, weight=weight, **limits)
        binner = changed(binner, monotonic="descending" if higher == "safer" else "ascending")
        edges = fit_alone(Call(binner, [score]), frame).state.cuts[score]
    # The riskiest grade has no cutoff.
    cuts = np.unique(as_held(frame, score, [edge for edge in edges if edge is not None])).tolist()
    cutoffs = np.append(np.nan, cuts[:: -risk_sign(higher)])

    def summarize(rows: Scored) -> Figures:
        figures = {"cutoff": cutoffs, **_tested(rows.complete(), higher, 0, cuts, probability)}
        numbers = figures.pop("band")
        return {"grade": numbers} | {name: values[::-1] for name, values in figures.items()}  # Safest first.

    return by_group(summarize, frame, [score, probability], target, event, weight, by)


def _banded(
    table: CountTable, higher: Higher, bins: int, edges: Sequence[float] | None
) -> tuple[Integers, dict[str, Any], Floats]:
    """The band of each score, the figures that every table of bands has, and the non-events and events of each band."""
    if edges is not None:
        cuts = np.unique(-risk_sign(higher) * np.array(edges, np.float64))
        band, count = np.searchsorted(cuts, -risk_sign(higher) * table.values, side="right"), len(cuts) + 1
    else:
        sizes = table.weights.sum(axis=1)
        # A score goes to the band that holds the middle of its rows.
        middles = (bins * (sizes.cumsum() - sizes / 2) / sizes.sum()).astype(np.int64).clip(max=bins - 1)
        filled, band = np.unique(middles, return_inverse=True)
        count = len(filled)
    totals = np.column_stack([np.bincount(band, each, count) for each in table.weights.T]).astype(np.float64)
    counts, lower, upper = totals.sum(axis=1), np.full(count, np.nan), np.full(count, np.nan)
    np.fmin.at(lower, band, table.values)
    np.fmax.at(upper, band, table.values)
    figures = {"band": np.arange(1, count + 1), "lower": lower, "upper": upper, "count": counts}
    rates = {"share": counts / counts.sum(), "events": totals[:, 1], "event_rate": totals[:, 1] / counts}
    return band, figures | rates, totals


def _tested(rows: Scored, higher: Higher, bins: int, edges: Sequence[float] | None, probability: str) -> dict[str, Any]:
    """The figures of each band, with its event rate tested against its probabilities, the last of the numbers."""
    from scipy.special import betainc, betaincinv

    table, chances = rows.counted(higher), rows.numbers[-1]
    if ((chances < 0) | (chances > 1)).any():
        raise FeatureError("must hold probabilities, from 0 to 1; name that column", column=probability)
    band, figures, totals = _banded(table, higher, bins, edges)
    (others, events), counts = totals.T, figures["count"]
    predicted = np.bincount(band[rows.places_in(table, higher)], rows.weights * chances, len(counts)) / counts
    tests = {
        "rate_lower": np.where(events > 0, betaincinv(events, others + 1, 0.025), 0.0),
        "rate_upper": np.where(others > 0, betaincinv(events + 1, others, 0.975), 1.0),
        "predicted": predicted,
        "p_value": np.where(events > 0, betainc(events, others + 1, predicted), 1.0),
    }
    return figures | {name: np.where(counts > 0, values, np.nan) for name, values in tests.items()}


class Calibration(NamedTuple):
    """How well predicted log-odds match the outcomes, as the model report shows it.

    The standard errors count rows, not weights, so that an undersampled table claims no more than it shows.
    """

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
        return cls(*_slope(log_odds, outcomes, weights), float(rate_error), events, len(outcomes) - events)


def _slope(log_odds: Floats, outcomes: Floats, weights: Floats) -> tuple[float, float]:
    """`Calibration.slope` and its sandwich error. NaN if the log-odds are constant, or separate the outcomes."""
    from scipy.special import expit

    if len(np.unique(outcomes)) < 2 or not np.ptp(log_odds) > 0:
        return np.nan, np.nan
    rate = np.average(outcomes, weights=weights)
    design = np.array([np.ones(len(log_odds)), log_odds - np.average(log_odds, weights=weights)])
    coefficients = np.array([np.log(rate / (1 - rate)), 0.0])
    for _ in range(_MAX_STEPS):  # Newton's method.
        predicted = expit(coefficients @ design)
        pulls = design * (weights * (outcomes - predicted))
        inverse = np.linalg.pinv((design * (weights * predicted * (1 - predicted))) @ design.T)
        step = inverse @ pulls.sum(axis=1)
        coefficients += step
        if np.abs(step).max() < 1e-9:
            return float(coefficients[1]), float(np.sqrt((inverse @ pulls @ pulls.T @ inverse)[1, 1]))
    return np.nan, np.nan
