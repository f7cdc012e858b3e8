"""A key column as small integers: its levels in order, and each row's place among them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import position
from polars_fe.kernels.arrays import Integers, frozen
from polars_fe.kernels.codes import (
    Codes,
    TextTable,
    count_codes,
    mark_pairs,
    most_texts,
    number_categories,
    number_pairs,
    number_texts,
)
from polars_fe.kernels.tiers import is_worth_compiling
from polars_fe.runtime.frames import collect, column_of, height, row_batches
from polars_fe.runtime.threads import map_rows, parallel_map

Result = TypeVar("Result", pl.Series, pl.DataFrame)

FEW_SLOTS = 2**16
MANY_ROWS = 2**15
_FEW_ROWS = 2**11
_ROWS_IN_A_PART = 2**21
_FOR_A_THREAD = 2**19


class Texts(NamedTuple):
    """The distinct values of a column, numbered as they first occur."""

    firsts: Integers
    """The first row of each."""
    codes: Codes

    def sizes(self) -> Integers:
        """The number of rows of each."""
        count_codes(frozen(self.codes), sizes := np.zeros(len(self.firsts), np.int64))
        return sizes


def numbered_texts(columns: Sequence[pl.Series], *, categories: bool = True) -> list[Texts | None]:
    """None for a column that is short, that is not text, or that has many distinct values or a very long one."""
    jobs: dict[int, Callable[[], Texts | None]] = {}
    for place, each in enumerate(columns):
        if each.len() > _FEW_ROWS and each.dtype == pl.String:
            jobs[place] = partial(_numbered, each)
        elif each.len() > _FEW_ROWS and categories and kind_of(each.dtype) == "text":
            jobs[place] = partial(_numbered_categories, *_stored(each.alias("").to_physical().cast(pl.UInt32)))
    found = dict(zip(jobs, parallel_map(lambda job: job(), jobs.values()), strict=True)) if jobs else {}
    return [found.get(place) for place in range(len(columns))]


def numbered_values(values: pl.Series) -> Texts:
    """As `numbered_texts`, for any column. It runs a query."""
    first_rows = column_of(values.to_frame("x").with_row_index(), pl.col("index").first().over("x")).to_numpy()
    is_first = first_rows == np.arange(len(first_rows), dtype=first_rows.dtype)
    return Texts(np.flatnonzero(is_first), (is_first.cumsum(dtype=np.uint32) - np.uint32(1)).take(first_rows))


def repeated_texts(columns: Sequence[pl.Series]) -> list[Texts | None]:
    """`numbered_texts` of columns of one length, where it saves time to work on their distinct values alone."""
    rows = columns[0].len() if columns else 0
    if rows < MANY_ROWS or not is_worth_compiling(rows):
        return [None] * len(columns)
    return [texts if texts and len(texts.firsts) <= rows // 2 else None for texts in numbered_texts(columns)]


def without_repeats(column: pl.Series) -> pl.Series:
    """Its distinct texts if they are quick to find, and otherwise the whole column."""
    (texts,) = repeated_texts([column])
    return column if texts is None else column[texts.firsts]


def once_for_each_text(function: Callable[[pl.Series], Result], column: pl.Series) -> Result:
    """`function(column)`, for a function that goes row by row. Texts that repeat go through it once."""
    (texts,) = repeated_texts([column])
    return function(column) if texts is None else function(column[texts.firsts])[pl.Series(texts.codes)]


def _numbered(texts: pl.Series) -> Texts | None:
    """None also for a column in very many chunks or buffers, each of which costs Python some time."""
    if texts.n_chunks() > 4 + texts.len() // 2000:
        return None
    table, codes, start, count = TextTable.for_rows(texts.len()), np.empty(texts.len(), np.uint32), 0, 0
    for chunk in filter(len, texts.get_chunks()):
        array = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
        _, views, *data = array.buffers()
        if len(data) > 32 + len(array) // 100:
            return None
        words = np.frombuffer(views, np.uint64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
        valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else np.empty(0, bool)
        buffers = np.array([each.address for each in data], np.int64) if data else None
        count = number_texts(frozen(words), frozen(valid), buffers, start, table, count, codes)
        if not count:
            return None
        start += len(array)
    return Texts(table.firsts[:count], codes)


def _stored(numbers: pl.Series) -> tuple[Codes, int]:
    """The numbers that categories are stored as, and the one after the greatest, which then stands for null."""
    null = cast(int, numbers.max() or 0) + 1
    return frozen((numbers.fill_null(null) if numbers.has_nulls() else numbers).to_numpy()), null


def _numbered_categories(stored: Codes, null: int) -> Texts | None:
    firsts, codes = np.empty(most_texts(len(stored)), np.int64), np.empty(len(stored), np.uint32)
    count = number_categories(stored, np.zeros(null + 1, np.uint32), firsts, codes)
    return Texts(firsts[:count], codes) if count else None


def compact(x: Column) -> pl.Expr:
    """Text is hashed once, into categories of its own that go when the column does."""
    return x.expr.cast(pl.Categorical(pl.Categories.random())) if x.dtype == pl.String else x.value


def encoded(key: pl.Series, texts: Texts | None, *, streaming: bool) -> tuple[pl.Series, Codes]:
    """The levels, as `levels_of` gives them, and each row's place among those. `texts` are its `numbered_texts`."""
    key = key.alias("")
    if texts is None and key.dtype == pl.String and key.len() > _FEW_ROWS:
        texts = numbered_values(key)
    if texts is not None:
        return _in_order(key[texts.firsts], np.arange(len(texts.firsts)), texts.codes)
    if key.len() <= _FEW_ROWS and (key.dtype == pl.String or key.dtype.is_integer()):  # A query would take longer.
        values = key.to_list()
        in_order = [*sorted(set(values) - {None}), *[None] * key.has_nulls()]
        place_of = {value: place for place, value in enumerate(in_order)}
        return pl.Series(in_order, dtype=key.dtype), np.fromiter(map(place_of.get, values), np.uint32)
    if key.dtype.is_float():
        key = column_of(key.to_frame("key"), Column.of("key", {"key": key.dtype}).value).alias("")
    numbers: Any = key.to_physical()
    is_whole = numbers.dtype.is_integer() and not key.dtype.is_decimal()
    low, high = (numbers.min() or 0, numbers.max() or 0) if is_whole else (0, math.inf)
    if kind_of(key.dtype) == "text" or (high - low <= max(key.len(), FEW_SLOTS) and max(-low, high) < 2**62):
        return _by_table(key, numbers, 0 if 0 <= low <= FEW_SLOTS else low, int(high))
    rows, x = key.to_frame("key").lazy(), Column.of("key", {"key": key.dtype})
    levels = collect(rows.select(x.expr.unique()), streaming=streaming).to_series().sort(nulls_last=True).alias("")
    return levels, collect(rows.select(position(x, levels)), streaming=streaming).to_series().to_numpy()


def encoded_in_parts(plan: pl.LazyFrame, key: str) -> tuple[pl.Series, Codes] | None:
    """`encoded`, for a long key of String, whose texts are then never all in memory. None if many are distinct."""
    if (rows := height(plan)) <= _ROWS_IN_A_PART:
        return None
    codes, start, seen = np.empty(rows, np.uint32), 0, list[str | None]()
    for batch in row_batches(plan, [key], _ROWS_IN_A_PART):
        if (texts := _numbered(batch.to_series())) is None or len(seen) > rows // 256:
            return None
        np.add(texts.codes, len(seen), out=codes[start : start + batch.height])
        seen += batch.to_series()[texts.firsts].to_list()  # A Series would keep the whole batch alive.
        start += batch.height
    levels, places = encoded(pl.Series(seen, dtype=pl.String), None, streaming=False)
    return levels, numbered_pairs(_zeros(rows), codes, np.array(places, ndmin=2))


def _by_table(key: pl.Series, numbers: pl.Series, low: int, high: int) -> tuple[pl.Series, Codes]:
    """`encoded`, for a key that is stored as whole `numbers` which lie close together."""
    null, shifted = high - low + 1, (numbers.cast(pl.Int64) - low if low else numbers).cast(pl.UInt32)
    codes = (shifted.fill_null(null) if shifted.has_nulls() else shifted).to_numpy()
    seen = np.zeros((1, null + 1), bool)
    mark_pairs(_zeros(len(codes)), frozen(codes), seen)
    found = np.flatnonzero(seen)
    levels = pl.Series(found + low).cast(numbers.dtype, strict=False)
    levels = levels.scatter(len(found) - 1, None) if seen[0, null] else levels
    return _in_order(levels.cat.to(key.dtype) if kind_of(key.dtype) == "text" else levels.cast(key.dtype), found, codes)


def _in_order(levels: pl.Series, found: Integers, codes: Codes) -> tuple[pl.Series, Codes]:
    """`encoded`, from each row's code, and the `levels` of the codes that were `found`."""
    levels = levels.cast(pl.String) if levels.dtype == pl.Categorical else levels  # Categories are slow to compare.
    order, numbers = levels.arg_sort(nulls_last=True).to_numpy(), np.zeros((1, found.max(initial=0) + 1), np.uint32)
    numbers[0, found[order]] = np.arange(len(found))
    levels = levels[order].cast(pl.String) if kind_of(levels.dtype) == "text" else levels[order]
    if np.array_equal(numbers[0], np.arange(numbers.size)):
        return levels, codes
    return levels, numbered_pairs(_zeros(len(codes)), codes, numbers)


def _zeros(rows: int) -> Codes:
    """The first codes of pairs that stand for one key alone."""
    return np.broadcast_to(np.uint32(0), rows)


def numbered_pairs(firsts: Codes, seconds: Codes, numbers: Codes) -> Codes:
    """`numbers[firsts, seconds]`. It overwrites `seconds` if it may."""
    places = seconds if seconds.flags.writeable else np.empty(len(seconds), np.uint32)
    firsts, seconds = frozen(firsts), frozen(seconds)
    map_rows(lambda rows: number_pairs(firsts[rows], seconds[rows], numbers, places[rows]), len(places), _FOR_A_THREAD)
    return places
