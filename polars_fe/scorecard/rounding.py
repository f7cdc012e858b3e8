"""Whole points that leave the mean probability where it was."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from polars_fe.kernels.arrays import Floats
from polars_fe.scorecard.card import Characteristic, total
from polars_fe.scorecard.logistic import Design

_PAST_HALF = 1e-7


def whole_points(
    parts: Mapping[str, Characteristic],
    base_points: float | None,
    rows: Design,
    scale: tuple[float, float],
    rate: float | None = None,
) -> tuple[dict[str, Characteristic], float | None]:
    """These columns and base points, rounded so that the mean probability of `rows` stays, or comes to `rate`.

    `rows` have each column's WOE, and `scale` is the score at even odds and the points per unit of log-odds. The errors
    of plain rounding add up, so the points that are nearest to a half go the other way until the errors cancel. Every
    bin gets one of the two whole numbers beside its points, and a column's bins keep their order.
    """
    from scipy.special import expit

    even_score, factor = scale
    exact = [replace(part, rounded=False).points(woe) for part, woe in zip(parts.values(), rows.values, strict=True)]
    codes, shares = list(rows.codes), rows.weights / rows.weights.sum()
    if base_points is not None:
        exact.append(np.array([base_points]))
        codes.append(np.zeros(len(shares), np.uint8))

    def probabilities(points: list[Floats]) -> Floats:
        scores = total((each[own] for each, own in zip(points, codes, strict=True)), None)
        return np.asarray(expit((even_score - scores) / factor))

    rate = float(np.sum(shares * probabilities(exact))) if rate is None else rate
    nearest = probabilities([np.floor(each + 0.5) for each in exact])
    # How far the mean probability falls for one more point in a row.
    slopes = shares * nearest * (1 - nearest) / factor
    effects: list[Any] = [np.bincount(own, np.abs(slopes), len(each)) for each, own in zip(exact, codes, strict=True)]
    excess = float(np.sum(shares * nearest)) - rate
    shifts = _shifts(exact, effects, abs(excess), 1 if excess * factor > 0 else -1)

    rounded = {}
    for (name, part), shift in zip(parts.items(), shifts, strict=False):
        overrides = [(woe, _whole(given + shift)) for woe, given in part.overrides]
        rounded[name] = replace(part, base=part.base + shift, overrides=overrides, rounded=True)
    return rounded, None if base_points is None else _whole(base_points + shifts[-1])


def _whole(points: float) -> float:
    return float(np.floor(points + 0.5))


def _shifts(exact: list[Floats], effects: list[Floats], error: float, direction: int) -> list[float]:
    """For each column, what to add to its points before they are rounded: under a half, in this direction.

    `effects` say how much of the `error` goes when a bin is rounded the other way.
    """
    moves = []
    for column, points in enumerate(exact):
        distances = 0.5 - direction * (points - np.floor(points + 0.5))
        distinct, places = np.unique(distances.round(8), return_inverse=True)
        for distance, effect in zip(distinct, np.bincount(places, effects[column]), strict=True):
            if distance + _PAST_HALF < 0.5 and effect > 0:
                moves.append((float(distance), column, float(effect)))
    shifts = [0.0] * len(exact)
    too_far: dict[int, tuple[float, float]] = {}
    for distance, column, effect in sorted(moves):
        if column in too_far or effect > error:
            too_far.setdefault(column, (effect, distance))
        else:
            shifts[column], error = direction * (distance + _PAST_HALF), error - effect
    if too_far:
        column = min(too_far, key=too_far.__getitem__)
        effect, distance = too_far[column]
        if effect - error < error:
            shifts[column] = direction * (distance + _PAST_HALF)
    return shifts
