"""Summaries of a column's values: its levels with their counts, or whatever a kernel learns from all of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
import polars as pl

from polars_fe.columns.codes import numbered_texts
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import as_list, col, scratch_name
from polars_fe.columns.numbers import as_array, with_extremes
from polars_fe.columns.rounding import flattened
from polars_fe.columns.target import Labels, read_labels
from polars_fe.columns.weights import rounded_totals, row_weight
from polars_fe.errors import error_context
from polars_fe.kernels.arrays import Floats
from polars_fe.kernels.tiers import is_worth_compiling
from polars_fe.runtime.frames import collect
from polars_fe.runtime.memory import reusing_arrays
from polars_fe.runtime.threads import parallel_map
from polars_fe.summaries.base import Found, Rows, Summary, weights_of
from polars_fe.summaries.groups import group_rows

Counts = dict[str, pl.DataFrame]

_MOST_PAIRS = 10_000
"""Of a value and a target. Counts of more would grow with the rows."""


class Values(NamedTuple):
    """One column, ready for a kernel."""

    name: str
    dtype: pl.DataType
    array: Floats
    """The numbers, or each row's place among `levels`; NaN where missing. It may be read-only."""
    levels: pl.Series | None
    """The distinct values in order, without null, if the column was read as levels."""
    is_spare: bool = False
    """Whether the last function to read `array` may overwrite it."""

    @classmethod
    def read(cls, column: pl.Series, *, as_levels: bool) -> "Values":
        """It runs a query only for levels."""
        if not as_levels:
            return cls(column.name, column.dtype, as_array(column), None)
        groups, places = group_rows(column.to_frame("x"), ["x"])
        levels = groups.tiers[0].levels.alias("")
        array = as_array(places)
        if levels.has_nulls():
            array[array == levels.len() - 1] = np.nan
        return cls(column.name, column.dtype, array, levels.drop_nulls())

    def finite_ascending(self, weights: Floats) -> tuple[Floats, Floats]:
        """The finite values of a weight over 0, `without_rounding_error`, and their weights."""
        rows = np.flatnonzero(np.isfinite(self.array) & (weights > 0))
        rows = rows[np.argsort(self.array[rows])]
        return flattened(self.array[rows], self.dtype), weights[rows]

    def without_rounding_error(self) -> "Values":
        """As a constant, if its finite values differ by no more than that."""
        return self if self.levels is not None else self._replace(array=flattened(self.array, self.dtype))


class _CountedLevels(NamedTuple):
    counts: Counts
    least: float = 1.0
    """This and the next are of the rows' weights over 0."""
    greatest: float = 0.0


class LevelCounts(Summary[_CountedLevels]):
    """Finds each column's `level`, in the order of `levels_of`, with its `count` and `share` of the rows.

    With a `weight` the count is the total weight, as Float64, and a level without any is left out. `as_rows` scales it
    as `as_counts` does.
    """

    merges = streams = True

    def __init__(self, columns: Sequence[str], weight: str | None = None, *, as_rows: bool = False) -> None:
        super().__init__(columns, as_list(weight))
        self._weight, self._as_rows = weight, as_rows

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        return self.found(self._counts(rows.frame, columns, weights_of(rows, self._weight)))

    def part(self, rows: pl.DataFrame) -> _CountedLevels:
        return self._counts(rows, self.columns, weights_of(rows, self._weight))

    def merge(self, parts: Sequence[_CountedLevels]) -> _CountedLevels:
        counts, least, greatest = zip(*parts, strict=True)
        totals = {name: totalled([each[name] for each in counts]) for name in counts[0]}
        return _CountedLevels(totals, min(least), max(greatest))

    def found(self, whole: _CountedLevels) -> Found:
        found, unit = {}, row_weight(whole.least, whole.greatest) if self._as_rows else 1
        for name, counted in whole.counts.items():
            levels, counts = counted.sort("level", nulls_last=True)
            # numpy rounds 7 / 100 to the 0.07 that a user types; multiplying by a reciprocal would not.
            shares = pl.Series("share", counts.to_numpy() / counts.sum())
            if self._weight is not None:
                counts, shares = rounded_totals(counts / unit), rounded_totals(shares)
            levels = levels.cast(pl.String) if kind_of(levels.dtype) == "text" else levels
            found[name] = pl.DataFrame([levels, counts, shares])
        return found

    def _counts(self, rows: pl.DataFrame, columns: Sequence[str], weights: Floats | None) -> _CountedLevels:
        counts, is_worth = {}, weights is None and is_worth_compiling(rows.height)
        numbered = numbered_texts([rows[name] for name in columns]) if is_worth else [None] * len(columns)
        for name, texts in zip(columns, numbered, strict=True):
            if texts is not None:
                levels_seen = rows[name].alias("level")[texts.firsts]
                counts[name] = pl.DataFrame([levels_seen, pl.Series("count", texts.sizes())])
                continue
            alone, count = rows[name].to_frame("level"), pl.len().cast(pl.Int64)
            if weights is not None:
                alone, count = alone.with_columns(weight=weights), pl.col("weight").sum()
            levels = alone.lazy().group_by(Column.of("level", alone.schema).value).agg(count=count)
            counts[name] = collect(levels if weights is None else levels.filter(pl.col("count") > 0))
        if weights is None:
            return _CountedLevels(counts)
        return _CountedLevels(counts, weights.min(where=weights > 0, initial=1), weights.max(initial=0))


class Labelled(Protocol):
    """A step, as far as its labels go."""

    @property
    def roles(self) -> Any: ...
    def read_labels(self, frame: pl.DataFrame) -> Labels: ...


class ColumnValues(Summary[Counts]):
    """Finds what `learn` makes of each column's values and the labels. It runs on every core.

    It is learned `from_counts` if equal rows may stand as one row with their total `weight`, and then merges,
    unless a column has many distinct values.
    """

    def __init__(
        self,
        step: Labelled,
        columns: Sequence[str],
        learn: Callable[[Values, Labels], Any],
        as_levels: Callable[[str, pl.DataType], bool],
        *,
        from_counts: bool = False,
    ) -> None:
        super().__init__(columns, [*as_list(step.roles.target), *as_list(step.roles.weight)])
        self._step, self._learn, self._as_levels, self.merges = step, learn, as_levels, from_counts

    @reusing_arrays()
    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        labels = rows.beside.labels(self._step.read_labels, *self.beside) if self.beside else Labels()
        height = rows.frame.height

        def prepared() -> Iterator[list[Values | pl.Series]]:
            for name in columns:
                rows.done(1)
                # In a list, so that the column can go once its array is made.
                yield [self._prepared(rows.take(name))]

        # One very long column stays on this thread: the allocator would keep the scratch memory of each new one.
        jobs = list(prepared()) if len(columns) == 1 else prepared()
        learned = parallel_map(lambda job: self._of_one(job, labels, rows), jobs, height)
        return dict(zip(columns, learned, strict=True))

    def part(self, rows: pl.DataFrame) -> Counts | None:
        return self._if_small([weighted_rows(self._step, rows, [name], self._total)] for name in self.columns)

    def merge(self, parts: Sequence[Counts]) -> Counts | None:
        return self._if_small([part[name] for part in parts] for name in self.columns)

    def found(self, whole: Counts) -> Found:
        weighted: Labelled = replace(cast(Any, self._step), weight=self._total)
        jobs = (([self._prepared(table[name])], weighted.read_labels(table)) for name, table in whole.items())
        return dict(zip(whole, parallel_map(lambda job: self._of_one(*job), jobs), strict=True))

    def _if_small(self, by_column: Iterable[list[pl.DataFrame]]) -> Counts | None:
        counts = {}
        for name, tables in zip(self.columns, by_column, strict=True):
            counts[name] = totalled(tables)
            if counts[name].height > _MOST_PAIRS:
                return None
        return counts

    @property
    def _total(self) -> str:
        return scratch_name("weight", [*self.columns, *self.beside])

    def _prepared(self, column: pl.Series) -> Values | pl.Series:
        """Levels take a query, and so cannot be read on a kernel's thread."""
        return Values.read(column, as_levels=True) if self._as_levels(column.name, column.dtype) else column

    def _of_one(self, job: list[Values | pl.Series], labels: Labels, rows: Rows | None = None) -> Any:
        if isinstance(x := job.pop(), pl.Series):
            array, extremes = with_extremes(x)
            if rows is not None and extremes is not None:
                rows.note_extremes(x, *extremes.tolist())
            x = Values(x.name, x.dtype, array, None)
        with error_context(column=x.name):
            return self._learn(x._replace(is_spare=True), labels)


def weighted_rows(step: Labelled, rows: pl.DataFrame, columns: Sequence[str], total: str) -> pl.DataFrame:
    """Those columns and the target, and then each row's weight as `total`."""
    # The weights are checked now, because a sum could hide a negative one.
    weights = read_labels(rows, target=None, event=None, weight=step.roles.weight, kinds=()).weights
    values = [Column.of(name, rows.schema).value for name in [*columns, *as_list(step.roles.target)]]
    return rows.select(*values, pl.lit(1.0 if weights is None else pl.Series(weights), pl.Float64).alias(total))


def totalled(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """As one table with distinct keys. In each the last column is a count, and the others are its keys."""
    *keys, count = tables[0].columns
    return collect(pl.concat(tables).lazy().group_by(map(col, keys), maintain_order=True).agg(col(count).sum()))
