"""Gathering baselines as the training rows go by. They are the same however the rows are cut into batches."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.codes import numbered_texts
from polars_fe.columns.names import col
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.kernels.tiers import would_compile
from polars_fe.runtime.frames import Frame, collect, interruptible, read, row_batches, schema_in, this_thread
from polars_fe.runtime.memory import budget
from polars_fe.summaries.base import Finite
from polars_fe.summaries.baselines import (
    Baseline,
    coarse_cuts,
    common_levels,
    count_levels,
    count_numbers,
    deciles,
    level_hashes,
    novelty,
    round_range,
    sketch_of,
)
from polars_fe.summaries.extremes import Extreme, extremes

ID_THRESHOLD = 0.99
SAMPLE_ROWS = 10_000
MOST_LEVELS = 100_000
_GLANCE = MOST_LEVELS * 9 // 8
_FEWEST_IDS = 100
_ROWS_AT_ONCE = 2**18
_ROWS_FOR_THREADS = 2**17
_ROWS_FOR_A_QUERY = 2**12
_KEYS_AT_ONCE = 2**15
_COLUMNS_AT_ONCE = 32
_TEXT = (pl.String, pl.Categorical, pl.Enum)
_NO_NUMBERS: Floats = np.empty(0)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""A row's key is its place times this. Keys spread evenly, and keep step with no period in the rows."""

Reading = Literal["amounts", "coarse amounts", "levels", "matched levels", "gaps"]
"""What is noted of a column besides its missing values. With "gaps", nothing. Unread amounts are coarse."""


class Questions(NamedTuple):
    """The columns that may turn out to be inputs or features, and how to read each."""

    readings: dict[str, Reading]

    def answered(self, frame: Frame, names: Sequence[str], finite: Finite | None = None) -> dict[str, Baseline]:
        """The baselines of these columns, from a frame that is cheap to read again and has those `finite` columns."""
        asked, baselines = [name for name in names if name in self.readings], dict[str, Baseline]()
        # The streaming engine finds levels in two thirds of the time, but must not start within another query.
        streaming = isinstance(frame, pl.DataFrame) and frame.height >= _ROWS_FOR_THREADS
        streaming = streaming and not this_thread.holds_polars
        for start in range(0, len(asked), _COLUMNS_AT_ONCE):
            some = asked[start : start + _COLUMNS_AT_ONCE]
            survey = Survey(Questions({name: self.readings[name] for name in some}), finite, streaming=streaming)
            for batch in batches_of(frame, some):
                survey.add(batch)
            baselines |= survey.baselines()
        return baselines


def batches_of(frame: Frame, names: list[str]) -> Iterator[pl.DataFrame]:
    """Those columns, in batches of a size that suits a survey."""
    if isinstance(frame, pl.DataFrame):  # A slice takes no memory, so it may be longer.
        return interruptible(read(frame, names).iter_slices(16 * _ROWS_AT_ONCE))
    return interruptible(row_batches(frame, names, _ROWS_AT_ONCE))


class Survey:
    """Missing values, ranges and levels come from every row. Only the bins come from a sample."""

    def __init__(self, questions: Questions, finite: Finite | None = None, *, streaming: bool = False) -> None:
        self._finite, self._streaming = finite or {}, streaming
        self._tallies = {name: _Tally(reading) for name, reading in questions.readings.items()}
        self._rows = 0
        self._waiting: list[pl.DataFrame] = []
        self._waiting_bytes = 0.0
        self._sample: list[pl.DataFrame] = []
        self._keys = np.empty(0, np.uint64)

    def add(self, batch: pl.DataFrame) -> None:
        """Small batches wait for more, since the work on a wide one is mostly by column."""
        if batch.height and self._tallies:
            self._waiting.append(read(batch, list(self._tallies)))
            self._waiting_bytes += batch.estimated_size()
            if self._waiting_bytes > budget() / 32 or batch.height >= _ROWS_AT_ONCE:
                self._count_waiting()

    def baselines(self) -> dict[str, Baseline]:
        """The baseline of each column, from the rows that have been added. Without rows there are none."""
        self._count_waiting()
        if not self._rows:
            return {}
        self._thin_sample()
        columns = zip(self._tallies.items(), self._sample[0].get_columns(), strict=True)
        return {name: tally.baseline(self._rows, sample) for (name, tally), sample in columns}

    def _count_waiting(self) -> None:
        if not self._waiting:
            return
        batch = pl.concat(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
        self._waiting, self._waiting_bytes = [], 0
        schema, ranged = schema_in(batch), []
        for (name, tally), nulls in zip(self._tallies.items(), batch.null_count().row(0), strict=True):
            if tally.reading == "gaps" or isinstance(schema[name], _TEXT):
                tally.add(Extreme(missing=nulls))
            elif name in self._finite and math.isfinite(self._finite[name][0]):
                tally.add(Extreme(*self._finite[name], nulls))
            else:
                ranged.append(name)
        for name, found in extremes(batch, ranged).items():
            self._tallies[name].add(found)
        if listing := [name for name, tally in self._tallies.items() if tally.levels is not None]:
            for name, levels in zip(listing, self._levels_in(batch, listing), strict=True):
                self._tallies[name].add_levels(levels)
        first, self._rows = self._rows, self._rows + batch.height
        chosen = _sampled_among(first, self._rows)
        self._sample.append(batch if len(chosen) == batch.height else batch[chosen - first])
        self._keys = np.concatenate([self._keys, chosen.astype(np.uint64) * _GOLDEN])
        if len(self._keys) > 2 * SAMPLE_ROWS:
            self._thin_sample()

    def _levels_in(self, batch: pl.DataFrame, names: list[str]) -> list[pl.Series]:
        if batch.height <= _ROWS_FOR_A_QUERY:
            return [_level_sizes(batch[name])[0] for name in names]
        columns, found = list(map(batch.get_column, names)), dict[str, pl.Series]()
        if would_compile(batch.height * len(names)):
            for column, texts in zip(columns, numbered_texts(columns), strict=True):
                found |= {column.name: column.alias("")[texts.firsts].cast(pl.String).drop_nulls()} if texts else {}
        if batch.height > 3 * _GLANCE:  # The first rows show that ids are too many, which spares hashing the others.
            first = self._distinct(batch.head(_GLANCE), [name for name in names if name not in found])
            found |= {name: levels for name, levels in first.items() if levels.len() > MOST_LEVELS}
        found |= self._distinct(batch, [name for name in names if name not in found])
        return [found[name] for name in names]

    def _distinct(self, batch: pl.DataFrame, names: list[str]) -> dict[str, pl.Series]:
        """In one query, so that the columns share the cores."""
        distinct = [col(name).unique().drop_nulls().cast(pl.String).implode() for name in names]
        lists = collect(batch.lazy().select(distinct), streaming=self._streaming) if names else pl.DataFrame()
        return {name: levels.item() for name, levels in zip(names, lists, strict=True)}

    def _thin_sample(self) -> None:
        """The limit of the keys only falls as rows come, so a row that was passed over is never wanted later."""
        sample = pl.concat(self._sample) if len(self._sample) > 1 else self._sample[0]
        chosen = np.flatnonzero(self._keys <= _limit(self._rows))
        self._sample, self._keys = [sample if len(chosen) == sample.height else sample[chosen]], self._keys[chosen]


def _limit(rows: int) -> np.uint64:
    """The greatest key in a sample of so many rows. About `SAMPLE_ROWS` are no greater."""
    return np.uint64((2**64 - 1) * min(SAMPLE_ROWS, rows) // rows)


@lru_cache(32)
def _sampled_among(first: int, rows: int) -> Integers:
    """The rows from `first` on that belong to the sample of so many. A fit from files asks again for each column."""
    if rows <= SAMPLE_ROWS:
        return np.arange(first, rows)
    limit, found = _limit(rows), []
    keys = np.arange(first, min(first + _KEYS_AT_ONCE, rows), dtype=np.uint64) * _GOLDEN
    for start in range(first, rows, _KEYS_AT_ONCE):
        found.append(start + np.flatnonzero(keys[: rows - start] <= limit))
        keys += np.uint64(_KEYS_AT_ONCE * int(_GOLDEN) % 2**64)
    return np.concatenate(found)


class _Tally:
    """What every row so far has shown of one column.

    It calls only those methods of a Series that run no query: a query costs more than all the work on a short column.
    """

    def __init__(self, reading: Reading) -> None:
        self.reading, self._extreme = reading, Extreme()
        self.levels = pl.Series(dtype=pl.String) if reading in ("levels", "matched levels") else None
        """None also once they are too many."""

    def add(self, found: Extreme) -> None:
        self._extreme = self._extreme.joined(found)

    def add_levels(self, found: pl.Series) -> None:
        if self.levels is not None:
            levels = pl.concat([self.levels, found]).unique() if self.levels.len() else found
            self.levels = levels if levels.len() <= MOST_LEVELS else None

    def baseline(self, rows: int, sample: pl.Series) -> Baseline:
        """The baseline of a column of so many `rows`, with the bins of its `sample`."""
        low, high, missing = self._extreme
        if missing == rows:
            return Baseline(rows=rows, missing=rows, counts=[0, sample.len()])
        fields: dict[str, Any] = {}
        coarse, ascending = self.reading != "amounts", _NO_NUMBERS
        if low <= high:
            ascending = _ascending(sample)
            middle = ascending.item(len(ascending) // 2) if len(ascending) else 0.0
            fields["low"], fields["high"] = round_range(low, high, middle, coarse=coarse)
        if self.reading in ("amounts", "coarse amounts"):
            fields["cuts"] = coarse_cuts(deciles(ascending)) if coarse else deciles(ascending)
            fields["counts"] = count_numbers(ascending, fields["cuts"])
        else:
            fields |= self._fields_of_levels(rows - missing, sample)
        if "counts" in fields:
            fields["counts"].append(sample.len() - sum(fields["counts"]))
        return Baseline(rows=rows, missing=missing, **fields)

    def _fields_of_levels(self, known_rows: int, sample: pl.Series) -> dict[str, Any]:
        if self.levels is None or self.levels.len() >= max(_FEWEST_IDS, ID_THRESHOLD * known_rows):
            return {}  # Ids and free text are always new, so there is nothing to compare.
        any_spelling = self.reading == "matched levels"
        levels, counts = _level_sizes(sample)
        hashes, sizes = level_hashes(levels, any_spelling=any_spelling), counts.to_numpy().astype(np.int64)
        common = common_levels(hashes, sizes)
        return {
            "seen": sketch_of(level_hashes(self.levels, any_spelling=any_spelling)),
            "any_spelling": any_spelling,
            "common": common,
            "novelty": novelty(sizes, self.levels.len(), known_rows),
            "counts": count_levels(hashes, sizes, common),
        }


def _ascending(values: pl.Series) -> Floats:
    """The values that are not missing, in order. Dates and times count their own unit."""
    if not isinstance(values.dtype, pl.Float64):
        values = (values.cast(pl.Int64) if values.dtype.is_temporal() else values).cast(pl.Float64)
    numbers = values.to_numpy(writable=True)
    numbers.sort()
    return numbers[: numbers.searchsorted(math.nan)]


def _level_sizes(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The levels as text, and the number of rows of each."""
    levels, sizes = values.alias("x").cast(pl.String).value_counts().get_columns()
    known = levels == levels  # Null for a null. `drop_nulls` would run a query.
    return levels.filter(known), sizes.filter(known)
