"""What a cut-off on a score would approve, and what another score would swap."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe.columns.names import as_list
from polars_fe.columns.target import Event
from polars_fe.errors import FeatureError
from polars_fe.evaluation.grouping import By
from polars_fe.evaluation.ranking import Figures, Higher, Scored, as_held, both_ways, by_group, risk_sign
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.protocol.options import Finite, NonNegative, Share
from polars_fe.runtime.frames import Frame

_USUAL_RATES = np.arange(1, 21) / 20
_ROUNDING = 1e-12


def cutoffs(
    frame: Frame,
    score: str,
    *,
    higher: Higher,
    target: str | None = None,
    at: Finite | Sequence[Finite] | None = None,
    approval_rate: Share | Sequence[Share] | None = None,
    event_rate: Share | Sequence[Share] | None = None,
    amount: str | None = None,
    gain: NonNegative | None = None,
    loss: NonNegative | None = None,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """For each `cutoff`: the `approval_rate`, the `event_rate` among the approved, and the share of `events_avoided`.

    A score on the cut-off is approved. Give the cut-offs `at`; or an `approval_rate`, for the strictest that reaches
    it; or an `event_rate`, for the most lenient that keeps within it. By default they approve 5%, 10% and so on.

    With `gain` and `loss` it adds the `profit`: each approved non-event gains `gain` × its `amount` (or 1), and each
    event loses `loss` × that. Rows without an outcome count only in `count` and `approval_rate`, and rows without a
    score nowhere.

    `score`, `higher`, `target`, `event`, `weight` and `by` are as in `evaluate`.

    >>> df = pl.DataFrame({"score": [500, 520, 540, 560], "bad": [1, 1, 0, 1]})
    >>> df.fe.cutoffs("score", target="bad", higher="safer", approval_rate=0.5).select("cutoff", "event_rate").row(0)
    (540.0, 0.5)
    """
    if sum(each is not None for each in (at, approval_rate, event_rate)) > 1:
        raise FeatureError("give only one of `at`, `approval_rate` and `event_rate`")
    if (gain is None) != (loss is None) or (amount is not None and gain is None):
        raise FeatureError("a profit needs both `gain` and `loss`")

    def summarize(rows: Scored) -> Figures:
        rows, sign = rows.where(~np.isnan(rows.numbers[0]) & (rows.weights > 0)), risk_sign(higher)
        risks, places = np.unique(sign * rows.numbers[0], return_inverse=True)

        def approved(values: Floats | Flags | float) -> Floats:
            """The sum over none of the scores, over the safest, over the two safest and so on."""
            return np.append(0.0, np.bincount(places, rows.weights * values, len(risks)).cumsum())

        counts, known, events = approved(1.0), approved(rows.codes >= 0), approved(rows.codes == 1)
        if at is not None:
            chosen = np.atleast_1d(np.array(at, np.float64))
            taken = np.searchsorted(risks, sign * as_held(frame, score, at), side="right")
        else:
            taken = _solved(counts, events / known, approval_rate, event_rate)
            chosen = sign * np.append(np.nan, risks)[taken]
        has_outcomes = 1.0 if known[-1] else np.nan
        figures = {
            "cutoff": chosen,
            "count": counts[taken],
            "approval_rate": counts[taken] / counts[-1],
            "events": events[taken] * has_outcomes,
            "event_rate": events[taken] / known[taken],
            "events_avoided": 1 - events[taken] / events[-1],
        }
        if gain is None or loss is None:
            return figures
        amounts = 1.0 if amount is None else rows.numbers[1]
        profits = np.where(rows.codes >= 0, amounts * np.where(rows.codes == 1, -loss, gain), 0.0)
        if not np.isfinite(profits).all():
            raise FeatureError("is missing or infinite in a row that has an outcome; fill it first", column=amount)
        return figures | {"profit": approved(profits)[taken] * has_outcomes}

    return by_group(summarize, frame, [score, *as_list(amount)], target, event, weight, by)


def swaps(
    frame: Frame,
    scores: Sequence[str],
    *,
    at: tuple[Finite, Finite],
    higher: Higher | tuple[Higher, Higher],
    target: str | None = None,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """The rows that both scores approve, only the first, only the second and neither, each `at` its own cut-off.

    Rows that lack a score are left out. `scores` names the two columns. `higher`, `target`, `event`, `weight` and `by`
    are as in `cutoffs`.

    >>> df = pl.DataFrame({"old": [1, 2, 3, 4], "new": [1, 3, 2, 4], "bad": [1, 0, 1, 0]})
    >>> df.fe.swaps(["old", "new"], at=(3, 3), higher="safer", target="bad").select("approved_by", "event_rate").rows()
    [('both', 0.0), ('first', 1.0), ('second', 0.0), ('neither', 1.0)]
    """
    signs = [risk_sign(way) for way in both_ways(scores, higher)]
    cuts = [as_held(frame, score, cut) for score, cut in zip(scores, at, strict=True)]

    def summarize(rows: Scored) -> Figures:
        rows = rows.where(~np.isnan(rows.numbers[0]) & ~np.isnan(rows.numbers[1]))
        declined = [sign * score > sign * cut for score, cut, sign in zip(rows.numbers, cuts, signs, strict=True)]
        cells, counted = 2 * declined[0] + declined[1], (True, rows.codes >= 0, rows.codes == 1)
        counts, known, events = (np.bincount(cells, rows.weights * each, 4) * 1.0 for each in counted)
        return {
            "approved_by": np.array(["both", "first", "second", "neither"]),
            "count": counts,
            "share": counts / counts.sum(),
            "events": events if known.any() else np.nan,
            "event_rate": events / known,
        }

    return by_group(summarize, frame, scores, target, event, weight, by)


def _solved(
    counts: Floats,
    rates: Floats,
    approval_rate: float | Sequence[float] | None,
    event_rate: float | Sequence[float] | None,
) -> Integers:
    """How many of the distinct scores to approve, for each wish."""
    if event_rate is not None:
        within = (np.flatnonzero(rates <= most + _ROUNDING) for most in np.atleast_1d(event_rate))
        return np.array([each.max(initial=0) for each in within], np.int64)
    wanted = _USUAL_RATES if approval_rate is None else np.atleast_1d(approval_rate)
    taken = np.searchsorted(counts, wanted * counts[-1] * (1 - _ROUNDING))
    return np.unique(taken) if approval_rate is None else taken
