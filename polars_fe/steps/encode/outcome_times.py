"""Which outcomes are known at each row's time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.timeline import Timeline
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Integers
from polars_fe.steps.window.spans import Length, Span


class TimeOrder(NamedTuple):
    rows: Integers
    """Those that have a time, from the earliest."""
    outcomes: Integers
    """The same rows, in the order in which their outcomes become known."""
    known: Integers
    """For each of `rows`, how many of `outcomes` were known before its time."""


def in_time_order(rows: pl.DataFrame, time: str, delays: Sequence[Sequence[Length]], gap: Length | None) -> TimeOrder:
    """An outcome is known once the longest of the `delays` has passed, and then the `gap`."""
    timeline = Timeline.of(rows, [], time, as_typed=bool(delays) or gap is not None)
    dated = slice(timeline.stops[0] if rows.height else 0)  # A row without a time is an entity of its own.
    timeline = timeline._replace(rows=timeline.rows[dated], times=timeline.times[dated])
    if not len(timeline.times) or timeline.times[0] == timeline.times[-1]:
        problem = "has fewer than two different times, so no row has an earlier one to learn from"
        raise FeatureError(f"{problem}; give `time=None` to use folds", column=time)
    ends = timeline
    if delays:
        ends = ends._replace(times=np.max([_horizon_end(timeline, lengths).times for lengths in delays], axis=0))
    if gap is not None:
        ends = ends._replace(times=Span.of("gap", gap, may_be_zero=True).after(ends))
    order = np.argsort(ends.times, kind="stable")
    return TimeOrder(timeline.rows, timeline.rows[order], np.searchsorted(ends.times[order], timeline.times))


def _horizon_end(timeline: Timeline, lengths: Sequence[Length]) -> Timeline:
    spans = [Span.of("horizon", length, may_be_zero=True) for length in lengths]
    for span in spans:
        timeline = timeline._replace(times=span.after(timeline))
    if isinstance(timeline.dtype, pl.Datetime) and not any(span.nanoseconds for span in spans):
        # If the events have only dates, the horizon takes in the whole of its last day.
        days = pl.Series(timeline.times).cast(timeline.dtype).dt.truncate("1d").dt.offset_by("1d")
        timeline = timeline._replace(times=days.to_physical().to_numpy() - 1)
    return timeline
