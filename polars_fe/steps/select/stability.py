"""Keeping the columns whose distribution holds over time."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.levels import pick, position
from polars_fe.columns.names import scratch_name
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.frames import Frame, like, query
from polars_fe.step.options import Count, NonNegative
from polars_fe.step.protocol import Context
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.stability import Psi, count_slots, psi_terms
from polars_fe.steps.select.base import Selection, Selector

# Up to this many times are periods as they stand. More are moments, and are gathered into about twelve periods.
_MOST_PERIODS = 36
_GATHERED_PERIODS = 12
# By chance alone the PSI is about 2 / (rows per bin).
_ROWS_PER_BIN = 25


class SelectStable(Selector):
    """Keep the columns whose PSI against the first period is at most `threshold` in every later one.

    Up to 36 distinct times are periods as they stand; more, such as daily dates, are gathered into twelve periods of
    about equal size. The bins are the first period's deciles or levels, and missing, made coarser where a period would
    have under 25 rows in one.

    The table has the greatest PSI as `score`, and the first time of that `period`. On a LazyFrame it fits when called.

    Options:

    - `time`: The column of periods, dates or times. Rows without one are ignored during fit.
    - `threshold`: The greatest population stability index (PSI) that a kept column may have.
    - `min_rows`: Neighbouring periods are joined until each has this many rows, or only two are left, because a small
      sample shifts by chance.

    >>> frame = pl.DataFrame({"year": [2020] * 100 + [2021] * 100, "steady": [1, 2] * 100, "rising": range(200)})
    >>> frame.fe.select_stable(["steady", "rising"], time="year").columns
    ['year', 'steady']
    """

    time: str
    threshold: NonNegative = 0.25
    min_rows: Count = 250

    accepts = Psi.accepts

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        schema = frame.collect_schema()
        time = Column.of(self.time, schema)
        times, sizes = _rows_by_time(frame, time)
        starts = _period_starts(sizes, self.min_rows)
        by_time = pl.Series(np.searchsorted(starts, np.arange(len(sizes)), side="right") - 1)
        period = scratch_name("period", schema)
        plan = frame.lazy().with_columns(pick(by_time, position(time, times)).alias(period))
        plan = plan.filter(pl.col(period).is_not_null())
        most_bins = max(2, int(np.add.reduceat(sizes, starts).min()) // _ROWS_PER_BIN)
        binner = Psi(bins=min(10, most_bins), rare=1 / max(most_bins, 10))
        reference = like(frame, plan.filter(pl.col(period) == 0))  # type: ignore[type-var]
        bins = binner.fit(reference, columns, Context())
        psi = _psi_by_period(plan, period, len(starts), bins)
        scores = psi.max(axis=1)
        ranks = scores.argsort(kind="stable").argsort() + 1
        worst = times[starts[psi.argmax(axis=1) + 1]]
        return Selection.of(columns, scores, scores <= self.threshold, ranks=ranks, period=worst)


def _rows_by_time(frame: Frame, time: Column) -> tuple[pl.Series, Integers]:
    counts = query(frame, frame.lazy().group_by(time.value.alias("time")).len().drop_nulls().sort("time"))
    if counts.height < 2:
        raise FeatureError(f"needs at least two different times to compare; got {counts.height}", column=time.name)
    times = counts["time"].cast(pl.String) if time.dtype in (pl.Categorical, pl.Enum) else counts["time"]
    if times.dtype == pl.String and time.dtype != pl.Enum and not _sorts_as_time(times):
        problem = f"is text that does not sort in the order of time, as {quote(times, 3)} show"
        remedy = "read it with parse_dates (`months=True` for months), or give the order as an Enum"
        raise FeatureError(f"{problem}; {remedy}", column=time.name)
    return times, counts["len"].to_numpy().astype(np.int64)


def _sorts_as_time(times: pl.Series) -> bool:
    """ISO dates do, and texts of one shape that begin with a year (2018Q1) or hold one short number (P01)."""
    if times.str.contains(r"^[0-9]{4}-[0-9]{2}(-[0-9]{2}([T ][0-9]{2}:.*)?)?$").all():
        return True
    shapes = times.str.replace_all("[0-9]", "9")
    ordered = times.str.contains("^[^0-9]*((1[89]|2[01])[0-9]{2}|[0-9]{1,3}[^0-9]*$)")
    return shapes.n_unique() == 1 and ordered.all()


def _period_starts(sizes: Integers, min_rows: int) -> Integers:
    """The first time of each period, as a place among the times, which have these many rows."""
    before, total = sizes.cumsum() - sizes, sizes.sum()
    candidates = np.arange(1, len(sizes))
    if len(sizes) > _MOST_PERIODS:
        count = np.clip(total // min_rows, 2, _GATHERED_PERIODS)
        candidates = np.searchsorted(before, total * np.arange(1, count) // count).clip(1, len(sizes) - 1)
    starts = [0]
    for start in candidates.tolist():
        if min(before[start] - before[starts[-1]], total - before[start]) >= min_rows:
            starts.append(start)
    return np.array(starts if len(starts) > 1 else [0, np.abs(before[1:] - total / 2).argmin() + 1])


def _psi_by_period(plan: pl.LazyFrame, period: str, periods: int, bins: Mapping[str, Bins]) -> Floats:
    """For each column, the PSI of each later period against the first, from one scan."""
    schema, edges = plan.collect_schema(), np.cumsum([0, *(len(each.labels) for each in bins.values())])
    slots = {
        str(place): bins[name].position(Column.of(name, schema)) + int(edges[place]) for place, name in enumerate(bins)
    }
    found = count_slots(plan.select(period=pl.col(period), **slots), list(slots), ["period"], None)
    counts = np.zeros((periods, edges[-1]))
    counts[found["period"].to_numpy(), found["slot"].to_numpy()] = found["count"].to_numpy()
    tables = np.split(counts, edges[1:-1], axis=1)
    return np.array([[psi_terms(table[0], later).sum() for later in table[1:]] for table in tables])
