"""How well a score ranks, and whether another ranks better."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe.columns.target import Event
from polars_fe.evaluation.grouping import By
from polars_fe.evaluation.scored import Z_95, Figures, Higher, Scored, both_ways, by_group
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import Frame


def evaluate(
    frame: Frame,
    score: str,
    *,
    target: str,
    higher: Higher,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """The `count`, `events`, `auc`, `gini` and `ks` of a score, for each group of `by`.

    `score` and `target` name the columns of scores and of binary outcomes. `higher` says what a higher score means:
    `"safer"` or `"riskier"`. `event` is the value of the target that counts as the event, by default 1 or True.
    `weight` is the column that says how many rows each row counts for.

    `auc_lower` and `auc_upper` are DeLong's 95% interval. Tied scores count half. Rows without a score or a target are
    left out, and a group that lacks a class has null figures.

    >>> df = pl.DataFrame({"score": [500, 550, 600, 650], "bad": [1, 0, 1, 0]})
    >>> df.fe.evaluate("score", target="bad", higher="safer").select("count", "auc", "gini", "ks").row(0)
    (4, 0.75, 0.5, 0.5)
    """

    def summarize(rows: Scored) -> Figures:
        totals = rows.counted(higher).weights
        whole, passed = totals.sum(axis=0), shares_passed(totals)
        auc = ks = error = math.nan
        if whole.all():
            auc = float(np.trapezoid(np.append(0, passed[:, 1]), np.append(0, passed[:, 0])))
            ks = np.abs(passed[:, 1] - passed[:, 0]).max()
            error = _standard_error(_placements(totals), totals)
        lower, upper = np.clip([auc - Z_95 * error, auc + Z_95 * error], 0, 1)
        figures = {"count": whole.sum(), "events": whole[1], "auc": auc, "gini": 2 * auc - 1, "ks": ks}
        return {**figures, "auc_lower": lower, "auc_upper": upper}

    return by_group(summarize, frame, [score], target, event, weight, by)


def compare_scores(
    frame: Frame,
    scores: Sequence[str],
    *,
    target: str,
    higher: Higher | tuple[Higher, Higher],
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """DeLong's test of the two columns in `scores`, on the rows that have both. `higher` may be a pair.

    The `difference` is `auc_second` less `auc_first`. It has a 95% interval, `lower` to `upper`, and a two-sided
    `p_value`. `target`, `event`, `weight` and `by` are as in `evaluate`.

    >>> df = pl.DataFrame({"old": [1, 2, 3, 4], "new": [1, 3, 2, 4], "bad": [1, 0, 1, 0]})
    >>> df.fe.compare_scores(["old", "new"], target="bad", higher="safer").select("auc_first", "difference").row(0)
    (0.75, 0.25)
    """
    ways = both_ways(scores, higher)

    def summarize(rows: Scored) -> Figures:
        rows = rows.complete()
        totals = rows.weights[:, None] * (rows.codes[:, None] == [0, 1])
        whole, placed = totals.sum(axis=0), []
        for place, way in enumerate(ways):
            table, sign = rows.counted(way, place), -1 if way == "riskier" else 1
            placed.append(_placements(table.weights)[np.searchsorted(sign * table.values, sign * rows.numbers[place])])
        first, second = (each[:, 1] @ totals[:, 1] / whole[1] if whole.all() else math.nan for each in placed)
        difference, error = np.float64(second - first), _standard_error(placed[1] - placed[0], totals)
        return {
            "count": whole.sum(),
            "events": whole[1],
            "auc_first": first,
            "auc_second": second,
            "difference": difference,
            "lower": difference - Z_95 * error,
            "upper": difference + Z_95 * error,
            "p_value": 1.0 if difference == 0 else math.erfc(abs(difference) / error / math.sqrt(2)),
        }

    return by_group(summarize, frame, scores, target, event, weight, by)


def shares_passed(totals: Floats) -> Floats:
    """The share of non-events and of events in each row and those before."""
    passed = totals.cumsum(axis=0)
    return np.asarray(passed / passed[-1:])


def _placements(totals: Floats) -> Floats:
    """For a non-event and an event at each score, the share of the other class that it is rightly ranked against."""
    middles = shares_passed(totals) - totals / totals.sum(axis=0) / 2
    return np.column_stack([middles[:, 1], 1 - middles[:, 0]])


def _standard_error(placements: Floats, totals: Floats) -> float:
    whole = totals.sum(axis=0)
    squares = (totals * (placements - (totals * placements).sum(axis=0) / whole) ** 2).sum(axis=0)
    return float(np.sqrt((squares / (whole - 1) / whole).sum())) if (whole > 1).all() else math.nan
