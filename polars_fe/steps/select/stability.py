"""Keeping the columns whose distribution holds over time."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.columns.levels import pick, position
from polars_fe.columns.names import as_list, col, scratch_name
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import inflation, is_table_of_counts
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.protocol.options import Count, NonNegative
from polars_fe.protocol.step import Context
from polars_fe.runtime.frames import Frame, column_of, like, query, read
from polars_fe.runtime.memory import column_batches
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.stability import Psi, count_slots, psi_terms
from polars_fe.steps.numerics.draws import Fingerprints
from polars_fe.steps.select.base import Selection, Selector

# Up to this many times are periods as they stand. More are moments, and are gathered into about twelve periods.
_MOST_PERIODS = 36
_GATHERED_PERIODS = 12
# By chance alone the PSI is about 2 / (rows per bin).
_ROWS_PER_BIN = 25


class SelectStable(Selector, accepts=NUMBERS_AND_FLAGS | TEXT):
    """Keep the columns whose PSI against the first period is at most `threshold` in every later one.

    Up to 36 distinct times are periods as they stand; more, such as daily dates, are gathered into twelve periods of
    about equal size. The bins are the first period's deciles or levels, and missing, made coarser where a period would
    have under 25 rows in one.

    The table has the greatest PSI as `score`, and the first time of that `period`. On a LazyFrame it fits when called.

    Options:

    - `time`: The column of periods, dates or times. Rows without one are ignored during fit.
    - `threshold`: The greatest population stability index (PSI) that a kept column may have.
    - `min_rows`: Neighbouring periods are joined until each has this many rows, or only two are left, because a small
      sample shifts by chance. Sampling weights do not add to the rows, though a table's counts do.

    >>> frame = pl.DataFrame({"year": [2020] * 100 + [2021] * 100, "steady": [1, 2] * 100, "rising": range(200)})
    >>> frame.fe.select_stable(["steady", "rising"], time="year").columns
    ['year', 'steady']
    """

    time: str
    threshold: NonNegative = 0.25
    min_rows: Count = 250
    weight: str | None = None

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Selection:
        time = Column.of(self.time, frame.collect_schema())
        weight, worth = None, 1.0
        if self.weight is not None:
            weight = scratch_name("weight", frame.collect_schema())
            frame, worth = self._weighted(frame, columns, time, weight)
        schema = frame.collect_schema()
        times, sizes = _rows_by_time(frame, time, weight)
        starts = _period_starts(sizes, self.min_rows * worth)
        by_time = pl.Series(np.searchsorted(starts, np.arange(len(sizes)), side="right") - 1)
        period = scratch_name("period", schema)
        plan = frame.lazy().with_columns(pick(by_time, position(time, times)).alias(period))
        plan = plan.filter(pl.col(period).is_not_null())
        most_bins = max(2, int(np.add.reduceat(sizes, starts).min() / worth) // _ROWS_PER_BIN)
        binner = Psi(bins=min(10, most_bins), rare=1 / max(most_bins, 10), weight=weight)
        reference = like(frame, plan.filter(pl.col(period) == 0))  # type: ignore[type-var]
        bins = binner.fit(reference, columns, Context())
        psi = _psi_by_period(plan, period, len(starts), bins, weight)
        scores = psi.max(axis=1)
        ranks = scores.argsort(kind="stable").argsort() + 1
        worst = times[starts[psi.argmax(axis=1) + 1]]
        return Selection.of(columns, scores, scores <= self.threshold, ranks=ranks, period=worst)

    def _weighted(self, frame: Frame, columns: Sequence[str], time: Column, weight: str) -> tuple[Frame, float]:
        """The rows that count, with their weights as `weight`; and how much weight is worth one row as evidence."""
        assert self.weight is not None
        self.read_labels(read(frame, [self.weight]))
        given = col(self.weight).cast(pl.Float64)
        frame = frame.filter(given > 0, ~time.missing)
        rows = read(frame, [self.weight, self.time])
        weights, periods = column_of(rows, given).to_numpy(), column_of(rows, time.value.rank("dense") - 1).to_numpy()
        if not len(weights):
            return frame.with_columns(given.alias(weight)), 1.0
        # An empty bin gets half a row, which would swamp weights that are shares.
        unit = min(float(weights.mean()), 1)
        frame = frame.with_columns((given / unit).alias(weight))
        if periods.max() <= np.iinfo(np.int8).max:
            candidates = (each for batch in column_batches(frame, columns) for each in read(frame, batch))
            cells = Fingerprints.of(candidates, len(weights)).named
            by_period = Labels("classes", codes=periods.astype(np.int8), weights=weights)
            if len(np.unique(cells)) * (periods.max() + 1) <= 4 * len(cells) and is_table_of_counts(by_period, cells):
                return frame, 1.0
        return frame, inflation(Labels(weights=weights / unit), periods)


def _rows_by_time(frame: Frame, time: Column, weight: str | None) -> tuple[pl.Series, Floats]:
    """The distinct times in order, and the number or the weight of the rows at each."""
    size = pl.len() if weight is None else col(weight).sum()
    counts = query(frame, frame.lazy().group_by(time.value.alias("time")).agg(len=size).drop_nulls().sort("time"))
    if counts.height < 2:
        raise FeatureError(f"needs at least two different times to compare; got {counts.height}", column=time.name)
    times = counts["time"].cast(pl.String) if time.dtype in (pl.Categorical, pl.Enum) else counts["time"]
    if times.dtype == pl.String and time.dtype != pl.Enum and not _sorts_as_time(times):
        problem = f"is text that does not sort in the order of time, as {quote(times, 3)} show"
        remedy = "read it with parse_dates (`months=True` for months), or give the order as an Enum"
        raise FeatureError(f"{problem}; {remedy}", column=time.name)
    return times, counts["len"].to_numpy().astype(np.float64)


def _sorts_as_time(times: pl.Series) -> bool:
    """Whether text sorts by time: ISO dates, or one shape that starts with a year (2018Q1) or short number (P01)."""
    if times.str.contains(r"^[0-9]{4}-[0-9]{2}(-[0-9]{2}([T ][0-9]{2}:.*)?)?$").all():
        return True
    shapes = times.str.replace_all("[0-9]", "9")
    ordered = times.str.contains("^[^0-9]*((1[89]|2[01])[0-9]{2}|[0-9]{1,3}[^0-9]*$)")
    return shapes.n_unique() == 1 and ordered.all()


def _period_starts(sizes: Floats, min_rows: float) -> Integers:
    """The place of each period's first time among the distinct times, which have `sizes` rows each."""
    before, total = sizes.cumsum() - sizes, sizes.sum()
    candidates = np.arange(1, len(sizes))
    if len(sizes) > _MOST_PERIODS:
        count = int(np.clip(total // min_rows, 2, _GATHERED_PERIODS))
        candidates = np.searchsorted(before, total * np.arange(1, count) // count).clip(1, len(sizes) - 1)
    starts = [0]
    for start in candidates.tolist():
        if min(before[start] - before[starts[-1]], total - before[start]) >= min_rows:
            starts.append(start)
    return np.array(starts if len(starts) > 1 else [0, np.abs(before[1:] - total / 2).argmin() + 1])


def _psi_by_period(
    plan: pl.LazyFrame, period: str, periods: int, bins: Mapping[str, Bins], weight: str | None
) -> Floats:
    """For each column, the PSI of each later period against the first, from one scan."""
    schema, edges = plan.collect_schema(), np.cumsum([0, *(len(each.labels) for each in bins.values())])
    slots = {
        str(place): bins[name].position(Column.of(name, schema)) + int(edges[place]) for place, name in enumerate(bins)
    }
    plan = plan.select(*map(col, as_list(weight)), period=pl.col(period), **slots)
    found = count_slots(plan, list(slots), ["period"], weight)
    counts = np.zeros((periods, edges[-1]))
    counts[found["period"].to_numpy(), found["slot"].to_numpy()] = found["count"].to_numpy()
    tables = np.split(counts, edges[1:-1], axis=1)
    return np.array([[psi_terms(table[0], later).sum() for later in table[1:]] for table in tables])
