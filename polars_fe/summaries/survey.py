"""Gathering baselines as the training rows go by. They are the same however the rows are cut into batches."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import col
from polars_fe.columns.sketch import sketch_of
from polars_fe.kernels.totals import LANES, extremes_in_lanes
from polars_fe.runtime.frames import Frame, collect, interruptible, row_batches, this_thread
from polars_fe.runtime.memory import budget
from polars_fe.runtime.threads import parallel_map
from polars_fe.summaries.baselines import (
    Baseline,
    coarse_cuts,
    common_levels,
    deciles,
    level_hashes,
    novelty,
    round_range,
)
from polars_fe.summaries.numbers import pieces

ID_THRESHOLD = 0.99
SAMPLE_ROWS = 10_000
MOST_LEVELS = 100_000
_FEWEST_IDS = 100
_ROWS_AT_ONCE = 2**18
_ROWS_FOR_THREADS = 2**17
_COLUMNS_AT_ONCE = 32
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""Its multiples spread evenly over the 64-bit integers, and keep step with no period in the rows."""

Reading = Literal["amounts", "coarse amounts", "levels", "matched levels", "gaps"]
"""What is noted of a column besides its missing values. With "gaps", nothing. Unread amounts are coarse."""


class Questions(NamedTuple):
    """The columns that may turn out to be inputs or features, and how to read each."""

    readings: dict[str, Reading]

    def answered(self, frame: Frame, names: Sequence[str]) -> dict[str, Baseline]:
        """The baselines of these columns, from a frame that is cheap to read again."""
        asked, baselines = [name for name in names if name in self.readings], dict[str, Baseline]()
        # The streaming engine finds levels in two thirds of the time, but must not start within another query.
        streaming = isinstance(frame, pl.DataFrame) and frame.height >= _ROWS_FOR_THREADS
        streaming = streaming and not this_thread.holds_polars
        for start in range(0, len(asked), _COLUMNS_AT_ONCE):
            some = asked[start : start + _COLUMNS_AT_ONCE]
            survey = Survey(Questions({name: self.readings[name] for name in some}), streaming=streaming)
            for batch in interruptible(row_batches(frame, some, rows_at_once(frame))):
                survey.add(batch)
            baselines |= survey.baselines()
        return baselines


def rows_at_once(frame: Frame) -> int:
    return _ROWS_AT_ONCE * (4 if isinstance(frame, pl.DataFrame) else 1)  # A slice of a frame takes no memory.


class Survey:
    """Missing values, ranges and levels come from every row. Only the bins come from a sample."""

    def __init__(self, questions: Questions, *, streaming: bool = False) -> None:
        self._streaming = streaming
        self._tallies = {name: _Tally(reading) for name, reading in questions.readings.items()}
        self._rows = 0
        self._waiting: list[pl.DataFrame] = []
        self._waiting_bytes = 0.0
        self._sample: list[pl.DataFrame] = []
        self._keys = np.empty(0, np.uint64)

    def add(self, batch: pl.DataFrame) -> None:
        """Small batches wait for more, since the work on a wide one is mostly by column."""
        if batch.height and self._tallies:
            self._waiting.append(
                batch if batch.width == len(self._tallies) else batch.select(cs.by_name(self._tallies))
            )
            self._waiting_bytes += batch.estimated_size()
            if self._waiting_bytes > budget() / 32 or batch.height >= _ROWS_AT_ONCE:
                self._count_waiting()

    def baselines(self) -> dict[str, Baseline]:
        self._count_waiting()
        if not self._rows:
            return {}
        self._thin_sample()
        return {values.name: self._tallies[values.name].baseline(self._rows, values) for values in self._sample[0]}

    def _count_waiting(self) -> None:
        if not self._waiting:
            return
        batch, self._waiting, self._waiting_bytes = pl.concat(self._waiting), [], 0
        columns = [(self._tallies[values.name], _physical(values)) for values in batch]
        apply = parallel_map if batch.height >= _ROWS_FOR_THREADS else map
        found = apply(lambda column: column[0].extremes(column[1]), columns)
        for (tally, values), extremes in zip(columns, found, strict=True):
            tally.add(values, extremes)
        # In one query, so that they share the cores.
        listing = [name for name, tally in self._tallies.items() if tally.levels is not None]
        distinct = (col(name).unique().drop_nulls().cast(pl.String).implode() for name in listing)
        for levels in collect(batch.lazy().select(distinct), streaming=self._streaming) if listing else ():
            self._tallies[levels.name].add_levels(levels.item())

        keys = np.arange(self._rows, self._rows + batch.height, dtype=np.uint64) * _GOLDEN
        self._rows += batch.height
        chosen = np.flatnonzero(keys <= self._greatest_key)
        self._sample.append(batch[chosen])
        self._keys = np.concatenate([self._keys, keys[chosen]])
        if len(self._keys) > 2 * SAMPLE_ROWS:
            self._thin_sample()

    @property
    def _greatest_key(self) -> np.uint64:
        """It only falls as rows come, so a row that was passed over is never wanted later."""
        return np.uint64((2**64 - 1) * SAMPLE_ROWS // max(self._rows, SAMPLE_ROWS))

    def _thin_sample(self) -> None:
        kept = np.flatnonzero(self._keys <= self._greatest_key)
        sample = pl.concat(self._sample)
        self._sample, self._keys = [sample if len(kept) == sample.height else sample[kept]], self._keys[kept]


class _Extremes(NamedTuple):
    low: float
    high: float
    may_have_nan: bool


def _extremes_in_one_read(values: pl.Series) -> _Extremes:
    """polars would read the column three times. This is worth loading numba for only if the column is long."""
    lows, highs, nans = np.full(LANES, np.inf), np.full(LANES, -np.inf), np.zeros(LANES)
    for piece in pieces(values):
        extremes_in_lanes(piece.values, piece.valid, lows, highs, nans)
    low, high = float(lows.min()), float(highs.max())
    return _Extremes(low, high, bool(nans.any())) if low <= high else _Extremes(np.nan, np.nan, True)


class _Tally:
    """What every row so far has shown of one column."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._missing, self._low, self._high = reading, 0, np.nan, np.nan
        self.levels = pl.Series(dtype=pl.String) if reading in ("levels", "matched levels") else None
        """None also once they are too many."""

    def extremes(self, values: Any) -> _Extremes | None:
        """It runs no query, so any thread may call it. A sum is the quickest way to learn that there is no NaN."""
        if self._reading == "gaps" or kind_of(values.dtype) == "text" or values.null_count() == values.len():
            return None
        if values.dtype == pl.Float64 and values.len() >= _ROWS_FOR_THREADS:
            return _extremes_in_one_read(values)
        return _Extremes(float(values.min()), float(values.max()), values.dtype.is_float() and math.isnan(values.sum()))

    def add(self, values: pl.Series, extremes: _Extremes | None) -> None:
        self._missing += values.null_count()
        if extremes is not None:
            self._missing += int(values.is_nan().sum()) if extremes.may_have_nan else 0
            self._low, self._high = np.fmin(self._low, extremes.low), np.fmax(self._high, extremes.high)

    def add_levels(self, found: pl.Series) -> None:
        if self.levels is not None:
            levels = pl.concat([self.levels, found]).unique()
            self.levels = levels if levels.len() <= MOST_LEVELS else None

    def baseline(self, rows: int, sample: pl.Series) -> Baseline:
        baseline, sample = Baseline(rows=rows, missing=self._missing), sample.alias("x")
        if self._missing == rows:
            return replace(baseline, counts=[0, sample.len()])
        coarse, ascending = self._reading != "amounts", np.empty(0)
        if not np.isnan(self._low):
            numbers = _physical(sample).cast(pl.Float64).to_numpy()
            ascending = np.sort(numbers[~np.isnan(numbers)])
            middle = float(ascending[len(ascending) // 2]) if len(ascending) else 0.0
            low, high = round_range(float(self._low), float(self._high), middle, coarse=coarse)
            baseline = replace(baseline, low=low, high=high)
        if self._reading in ("amounts", "coarse amounts"):
            baseline = replace(baseline, cuts=coarse_cuts(deciles(ascending)) if coarse else deciles(ascending))
            counts = baseline.count_numbers(ascending)
        elif self.levels is None or self.levels.len() >= max(_FEWEST_IDS, ID_THRESHOLD * (rows - self._missing)):
            return baseline  # Ids and free text are always new, so there is nothing to compare.
        else:
            any_spelling = self._reading == "matched levels"
            sampled = sample.drop_nulls().cast(pl.String).value_counts()
            hashes = level_hashes(sampled["x"], any_spelling=any_spelling)
            sizes = sampled["count"].to_numpy().astype(np.int64)
            seen = sketch_of(level_hashes(self.levels, any_spelling=any_spelling))
            baseline = replace(baseline, seen=seen, any_spelling=any_spelling, common=common_levels(hashes, sizes))
            baseline = replace(baseline, novelty=novelty(sizes, self.levels.len(), rows - self._missing))
            counts = baseline.count_levels(hashes, sizes)
        return replace(baseline, counts=[*counts.tolist(), sample.len() - int(counts.sum())])


def _physical(values: pl.Series) -> pl.Series:
    """Without its name, which a Series' own methods could read as a pattern."""
    return values.alias("").to_physical() if values.dtype.is_temporal() else values.alias("")
