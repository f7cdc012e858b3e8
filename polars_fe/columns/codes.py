"""A key column as small integers: its levels in order, and each row's place among them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import position
from polars_fe.kernels.arrays import Integers, frozen
from polars_fe.kernels.codes import MOST_TEXTS, Codes, mark_pairs, new_text_table, number_pairs, number_texts
from polars_fe.runtime.frames import collect, column_of
from polars_fe.runtime.threads import map_rows, parallel_map

FEW_SLOTS = 2**16
_FEW_ROWS = 2**11
_FOR_A_THREAD = 2**19


class Texts(NamedTuple):
    """The distinct values of a column, numbered as they first occur."""

    firsts: Integers
    """The first row of each."""
    codes: Codes


def numbered_texts(columns: Sequence[pl.Series]) -> list[Texts | None]:
    """None for a column that is short, or that has other values than few and short texts."""
    places = [place for place, each in enumerate(columns) if each.len() > _FEW_ROWS and each.dtype == pl.String]
    found = dict(zip(places, parallel_map(_numbered, [columns[at] for at in places]), strict=True)) if places else {}
    return [found.get(place) for place in range(len(columns))]


def _numbered(texts: pl.Series) -> Texts | None:
    firsts, codes = np.empty(MOST_TEXTS, np.int64), np.empty(texts.len(), np.uint32)
    table, start, count = new_text_table(), 0, 0
    for chunk in filter(len, texts.get_chunks()):
        array = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
        views = np.frombuffer(array.buffers()[1], np.uint64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
        valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else np.empty(0, bool)
        count = number_texts(frozen(views), frozen(valid), start, *table, count, firsts, codes)
        if not count:
            return None
        start += len(array)
    return Texts(firsts[:count], codes)


def compact(x: Column) -> pl.Expr:
    """Text is hashed once, into categories of its own that go when the column does."""
    return x.expr.cast(pl.Categorical(pl.Categories.random())) if x.dtype == pl.String else x.value


def encoded(key: pl.Series, texts: Texts | None, *, streaming: bool) -> tuple[pl.Series, Codes]:
    """The levels, as `levels_of` gives them, and each row's place among those. `texts` are its `numbered_texts`."""
    key = key.alias("")
    if texts is not None:
        return _in_order(key[texts.firsts], np.arange(len(texts.firsts)), texts.codes)
    if key.len() <= _FEW_ROWS and (key.dtype == pl.String or key.dtype.is_integer()):  # A query would take longer.
        values = key.to_list()
        in_order = [*sorted(set(values) - {None}), *[None] * key.has_nulls()]
        place_of = {value: place for place, value in enumerate(in_order)}
        return pl.Series(in_order, dtype=key.dtype), np.fromiter(map(place_of.get, values), np.uint32)
    if key.dtype == pl.String or key.dtype.is_float():
        key = column_of(key.to_frame("key"), compact(Column.of("key", {"key": key.dtype}))).alias("")
    numbers: Any = key.to_physical()
    is_whole = numbers.dtype.is_integer() and not key.dtype.is_decimal()
    low, high = (numbers.min() or 0, numbers.max() or 0) if is_whole else (0, math.inf)
    if kind_of(key.dtype) == "text" or (high - low <= max(key.len(), FEW_SLOTS) and max(-low, high) < 2**62):
        return _by_table(key, numbers, 0 if 0 <= low <= FEW_SLOTS else low, int(high))
    rows, x = key.to_frame("key").lazy(), Column.of("key", {"key": key.dtype})
    levels = collect(rows.select(x.expr.unique()), streaming=streaming).to_series().sort(nulls_last=True).alias("")
    return levels, collect(rows.select(position(x, levels)), streaming=streaming).to_series().to_numpy()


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
