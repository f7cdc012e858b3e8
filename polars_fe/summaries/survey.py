"""Gathering baselines as the training rows go by. They are the same however the rows are cut into batches."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.names import col
from polars_fe.columns.numbers import Numbers
from polars_fe.kernels.arrays import Floats
from polars_fe.kernels.totals import extremes_of
from polars_fe.runtime.frames import Frame, collect, interruptible, read, row_batches, this_thread
from polars_fe.runtime.memory import budget
from polars_fe.runtime.threads import parallel_map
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

ID_THRESHOLD = 0.99
SAMPLE_ROWS = 10_000
MOST_LEVELS = 100_000
_FEWEST_IDS = 100
_ROWS_AT_ONCE = 2**18
_ROWS_FOR_THREADS = 2**17
_ROWS_FOR_A_QUERY = 2**12
_COLUMNS_AT_ONCE = 32
_TEXT = (pl.String, pl.Categorical, pl.Enum)
_NO_NUMBERS: Floats = np.empty(0)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""A row's key is its place times this. Keys spread evenly, and keep step with no period in the rows."""

_Keys = NDArray[np.uint64]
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
            for batch in batches_of(frame, some):
                survey.add(batch)
            baselines |= survey.baselines()
        return baselines


def batches_of(frame: Frame, names: list[str]) -> Iterator[pl.DataFrame]:
    """Those columns, in batches of a size that suits a survey."""
    if isinstance(frame, pl.DataFrame):  # A slice takes no memory, so it may be longer.
        return interruptible(read(frame, names).iter_slices(4 * _ROWS_AT_ONCE))
    return interruptible(row_batches(frame, names, _ROWS_AT_ONCE))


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
        batch, self._waiting, self._waiting_bytes = pl.concat(self._waiting), [], 0
        apply = parallel_map if batch.height >= _ROWS_FOR_THREADS else map
        list(apply(lambda pair: pair[0].add(pair[1]), zip(self._tallies.values(), batch.get_columns(), strict=True)))
        if listing := [name for name, tally in self._tallies.items() if tally.levels is not None]:
            for name, levels in zip(listing, self._levels_in(batch, listing), strict=True):
                self._tallies[name].add_levels(levels)
        keys = np.arange(self._rows, self._rows + batch.height, dtype=np.uint64) * _GOLDEN
        self._rows += batch.height
        batch, keys = self._sampled(batch, keys)
        self._sample.append(batch)
        self._keys = np.concatenate([self._keys, keys])
        if len(self._keys) > 2 * SAMPLE_ROWS:
            self._thin_sample()

    def _levels_in(self, batch: pl.DataFrame, names: list[str]) -> list[pl.Series]:
        if batch.height <= _ROWS_FOR_A_QUERY:
            return [_level_sizes(batch[name])[0] for name in names]
        # In one query, so that the columns share the cores.
        distinct = (col(name).unique().drop_nulls().cast(pl.String).implode() for name in names)
        return [levels.item() for levels in collect(batch.lazy().select(distinct), streaming=self._streaming)]

    def _thin_sample(self) -> None:
        sample, self._keys = self._sampled(pl.concat(self._sample), self._keys)
        self._sample = [sample]

    def _sampled(self, rows: pl.DataFrame, keys: _Keys) -> tuple[pl.DataFrame, _Keys]:
        """The rows whose keys are among the least `SAMPLE_ROWS` or so of all so far, and those keys.

        The limit only falls as rows come, so a row that was passed over is never wanted later.
        """
        if self._rows <= SAMPLE_ROWS:
            return rows, keys
        chosen = np.flatnonzero(keys <= np.uint64((2**64 - 1) * SAMPLE_ROWS // self._rows))
        return rows if len(chosen) == rows.height else rows[chosen], keys[chosen]


class _Tally:
    """What every row so far has shown of one column.

    It calls only those methods of a Series that run no query: a query costs more than all the work on a short column.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading, self._missing = reading, 0
        self._low, self._high = math.inf, -math.inf
        self.levels = pl.Series(dtype=pl.String) if reading in ("levels", "matched levels") else None
        """None also once they are too many."""

    def add(self, values: pl.Series) -> None:
        """Note the missing values and the range of a batch. Any thread may call this."""
        nulls = values.null_count()
        self._missing += nulls
        if self._reading != "gaps" and nulls < values.len() and not isinstance(values.dtype, _TEXT):
            low, high, nans = _extremes(values)
            self._missing += nans
            # A NaN never wins, as it comes second.
            self._low, self._high = min(self._low, low), max(self._high, high)

    def add_levels(self, found: pl.Series) -> None:
        if self.levels is not None:
            levels = pl.concat([self.levels, found]).unique() if self.levels.len() else found
            self.levels = levels if levels.len() <= MOST_LEVELS else None

    def baseline(self, rows: int, sample: pl.Series) -> Baseline:
        """The baseline of a column of so many `rows`, with the bins of its `sample`."""
        if self._missing == rows:
            return Baseline(rows=rows, missing=rows, counts=[0, sample.len()])
        fields: dict[str, Any] = {}
        coarse, ascending = self._reading != "amounts", _NO_NUMBERS
        if self._low <= self._high:
            ascending = _ascending(sample)
            middle = ascending.item(len(ascending) // 2) if len(ascending) else 0.0
            fields["low"], fields["high"] = round_range(self._low, self._high, middle, coarse=coarse)
        if self._reading in ("amounts", "coarse amounts"):
            fields["cuts"] = coarse_cuts(deciles(ascending)) if coarse else deciles(ascending)
            fields["counts"] = count_numbers(ascending, fields["cuts"])
        else:
            fields |= self._fields_of_levels(rows - self._missing, sample)
        if "counts" in fields:
            fields["counts"].append(sample.len() - sum(fields["counts"]))
        return Baseline(rows=rows, missing=self._missing, **fields)

    def _fields_of_levels(self, known_rows: int, sample: pl.Series) -> dict[str, Any]:
        if self.levels is None or self.levels.len() >= max(_FEWEST_IDS, ID_THRESHOLD * known_rows):
            return {}  # Ids and free text are always new, so there is nothing to compare.
        any_spelling = self._reading == "matched levels"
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


def _extremes(values: pl.Series) -> tuple[float, float, int]:
    """The least and the greatest value, and the number of NaNs."""
    dtype = values.dtype
    if values.len() >= _ROWS_FOR_THREADS and dtype == pl.Float64:
        # polars would read the column three times. This is worth loading numba for only if the column is long.
        found = np.empty((1, 3))
        Numbers([values]).run(extremes_of, found)
        return found.item(0), found.item(1), int(found.item(2)) - values.null_count()
    numbers: Any = values.cast(pl.Int64) if dtype.is_temporal() else values
    # A sum is the quickest way to learn that there is no NaN. To polars, NaN is greater than infinity.
    has_nan = dtype.is_float() and math.isnan(numbers.sum())
    return float(numbers.min()), float(numbers.max()), (numbers > math.inf).sum() if has_nan else 0


def _ascending(values: pl.Series) -> Floats:
    """The values that are not missing, in order. Dates and times count their own unit."""
    if not isinstance(values.dtype, pl.Float64):
        values = (values.cast(pl.Int64) if values.dtype.is_temporal() else values).cast(pl.Float64)
    numbers = values.to_numpy().copy()
    numbers.sort()
    return numbers[: numbers.searchsorted(math.nan)]


def _level_sizes(values: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The levels as text, and the number of rows of each."""
    levels, sizes = values.alias("x").cast(pl.String).value_counts().get_columns()
    known = levels == levels  # Null for a null. `drop_nulls` would run a query.
    return levels.filter(known), sizes.filter(known)
