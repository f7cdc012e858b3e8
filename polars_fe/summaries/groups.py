"""The groups of `by=`, at every depth: the whole column, then `[a]`, then `[a, b]`."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import position
from polars_fe.columns.names import scratch_name
from polars_fe.kernels.arrays import Flags, Integers, frozen
from polars_fe.kernels.codes import MOST_TEXTS, Codes, mark_pairs, new_text_table, number_pairs, number_texts
from polars_fe.ops import tables
from polars_fe.ops.core import Field, Op, as_op, named, whole
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, collect, column_of, frame_of, query, schema_in
from polars_fe.runtime.threads import parallel_map

_FEW_PAIRS = 2**16
_FEW_ROWS = 2**11
_FIRST_NUMBERS = pl.Series(np.arange(_FEW_ROWS))


class GroupTier(Record):
    """The groups that one more key makes."""

    levels: pl.Series
    paths: pl.Series
    """For each group, ascending: its parent's place in the tier above × the number of levels + its level's place."""

    @property
    def parents(self) -> Integers:
        return np.asarray(self.paths.to_numpy() // max(self.levels.len(), 1))


class Groups(Record):
    """The groups seen at fit. They are numbered from 0, the whole column, tier after tier."""

    tiers: list[GroupTier]

    @cached_property
    def sizes(self) -> list[int]:
        """How many groups each tier has, after the 1 of the whole column."""
        return [1, *(tier.paths.len() for tier in self.tiers)]

    @cached_property
    def starts(self) -> list[int]:
        """The number of each tier's first group, then the number of groups."""
        return list(accumulate(self.sizes))

    def number(self, inputs: Mapping[str, Field], *, fallback: bool) -> Op:
        """The number of each row's group. An unseen group is null, or falls back to its nearest seen ancestor."""
        if not self.tiers:
            return as_op(0)
        if (known := places_column([tier.levels.name for tier in self.tiers])) in inputs:
            return named("group", whole("+", inputs[known], self.starts[-2]))
        places: list[Op] = []
        for tier in self.tiers:
            place = tables.position(inputs[tier.levels.name], tier.levels)
            if places:
                place = tables.position(whole("+", whole("*", places[-1], tier.levels.len()), place), tier.paths)
            places.append(named("place", place))
        finest, *coarser = reversed(
            [whole("+", place, start) for place, start in zip(places, self.starts, strict=False)]
        )
        return named("group", finest.fill(*coarser, 0) if fallback else finest)

    def fallback_groups(self, large_enough: Flags) -> Integers:
        """For each group, itself if it is large enough, or else its nearest ancestor that is.

        The last axis is that of the groups, so several columns can go at once.
        """
        source = np.zeros(large_enough.shape, np.int64)
        for tier, above, start, end in zip(self.tiers, [0, *self.starts], self.starts, self.starts[1:], strict=False):
            wider = source[..., above + tier.parents]
            source[..., start:end] = np.where(large_enough[..., start:end], np.arange(start, end), wider)
        return source

    def table(self) -> list[pl.DataFrame]:
        """For each tier, the keys of its groups."""
        found: list[pl.DataFrame] = []
        for tier in self.tiers:
            key = tier.levels[tier.paths % tier.levels.len()]
            found.append(frame_of([*(above[tier.parents] for table in found[-1:] for above in table), key]))
        return found


class Grouped(NamedTuple):
    groups: Groups
    places: pl.Series
    """For each row, the place of its group in the finest tier (UInt32, in one chunk)."""


def places_column(keys: Sequence[str]) -> str:
    """The hidden column in which a plan may have `Grouped.places`, so that keys are not looked up again."""
    return scratch_name(f"places{list(keys)}", ())


def group_rows(frame: Frame, keys: Sequence[str]) -> Grouped:
    """The groups of these keys, from one scan of them."""
    schema, streaming = schema_in(frame), isinstance(frame, pl.LazyFrame)
    if isinstance(frame, pl.DataFrame):
        unread = list(map(frame.get_column, keys))
    else:
        compact = [_compact(Column.of(key, schema)).alias(str(slot)) for slot, key in enumerate(keys)]
        unread = query(frame, frame.lazy().select(compact)).get_columns()
    is_long = sum(key.dtype == pl.String and not _is_short(key) for key in unread) > 1
    texts = list((parallel_map if is_long else map)(_short_texts, unread))
    levels, places = texts.pop(0) or _encoded(unread[0], streaming=streaming)
    del unread[0]
    tiers = [GroupTier(levels=levels.alias(keys[0]), paths=_counting_to(levels.len()))]
    for key in keys[1:]:
        levels, codes = texts.pop(0) or _encoded(unread[0], streaming=streaming)
        del unread[0]
        paths, places = _pairs(places, tiers[-1].paths.len(), codes, levels.len(), streaming=streaming)
        tiers.append(GroupTier(levels=levels.alias(key), paths=paths))
    return Grouped(Groups(tiers=tiers), pl.Series(places))


def _counting_to(count: int) -> pl.Series:
    return _FIRST_NUMBERS.slice(0, count) if count <= _FEW_ROWS else pl.Series(np.arange(count))


def _is_short(key: pl.Series) -> bool:
    """Whether Python numbers its values in less time than the queries would take to start."""
    return key.len() <= _FEW_ROWS and (key.dtype == pl.String or key.dtype.is_integer())


def _compact(x: Column) -> pl.Expr:
    """Text is hashed once, into categories of its own that go when the column does."""
    return x.expr.cast(pl.Categorical(pl.Categories.random())) if x.dtype == pl.String else x.value


def _encoded(key: pl.Series, *, streaming: bool) -> tuple[pl.Series, Codes]:
    """Its levels, as `levels_of` gives them, and each row's place among those."""
    if _is_short(key):
        values = key.to_list()
        in_order = [*sorted(set(values) - {None}), *[None] * key.has_nulls()]
        place_of = {value: place for place, value in enumerate(in_order)}
        return pl.Series(in_order, dtype=key.dtype), np.fromiter(map(place_of.get, values), np.uint32)
    if key.dtype == pl.String or key.dtype.is_float():
        key = column_of(key.to_frame("key"), _compact(Column.of("key", {"key": key.dtype})))
    key, is_text = key.alias(""), kind_of(key.dtype) == "text"
    whole_numbers: Any = key.to_physical()
    has_range = whole_numbers.dtype.is_integer() and not key.dtype.is_decimal()
    low, high = (whole_numbers.min() or 0, whole_numbers.max() or 0) if has_range else (0, math.inf)
    if not is_text and (high - low > max(key.len(), _FEW_PAIRS) or max(-low, high) >= 2**62):
        rows, x = key.to_frame("key").lazy(), Column.of("key", {"key": key.dtype})
        levels = collect(rows.select(x.expr.unique()), streaming=streaming).to_series().sort(nulls_last=True).alias("")
        return levels, collect(rows.select(position(x, levels)), streaming=streaming).to_series().to_numpy()
    # Numbers that lie close together index a table.
    dtype, physical, low = key.dtype, whole_numbers.dtype, 0 if 0 <= low <= _FEW_PAIRS else low
    null, shifted = int(high) - low + 1, (whole_numbers.cast(pl.Int64) - low if low else whole_numbers).cast(pl.UInt32)
    codes = (shifted.fill_null(null) if shifted.has_nulls() else shifted).to_numpy()
    key = whole_numbers = shifted = key.clear()  # Categories last only as long as a column of them does.
    seen = np.zeros((1, null + 1), bool)
    mark_pairs(_zeros(len(codes)), frozen(codes), seen)
    found = np.flatnonzero(seen)
    levels = pl.Series(found + low).cast(physical, strict=False)
    levels = levels.scatter(len(found) - 1, None) if seen[0, null] else levels
    return _in_order(levels.cat.to(dtype) if is_text else levels.cast(dtype), found, codes)


def _short_texts(key: pl.Series) -> tuple[pl.Series, Codes] | None:
    """`_encoded`, if the key is a long column of few and short texts. It runs no query."""
    if key.dtype != pl.String or _is_short(key):
        return None
    if (found := numbered_texts(key)) is None:
        return None
    levels, codes, count = found[0].to_list(), found[1], found[0].len()
    order = sorted(range(count), key=lambda code: (levels[code] is None, levels[code]))
    numbers = np.argsort(order).astype(np.uint32)[None, :]
    return pl.Series([levels[code] for code in order], dtype=pl.String), _numbered(_zeros(len(codes)), codes, numbers)


def numbered_texts(texts: pl.Series) -> tuple[pl.Series, Codes] | None:
    """The distinct values as they first occur, and each row's place among them. None if they are many or long."""
    firsts, codes, count = np.empty(MOST_TEXTS, np.int64), np.empty(texts.len(), np.uint32), 0
    table, start = new_text_table(), 0
    for chunk in filter(len, texts.get_chunks()):
        array = chunk.to_arrow(compat_level=pl.CompatLevel.newest())
        views = np.frombuffer(array.buffers()[1], np.uint64, 2 * len(array), 16 * array.offset).reshape(-1, 2)
        valid = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else np.empty(0, bool)
        count = number_texts(frozen(views), frozen(valid), start, *table, count, firsts, codes)
        if not count:
            return None
        start += len(array)
    return texts[firsts[:count]], codes


def _in_order(levels: pl.Series, found: Integers, codes: Codes) -> tuple[pl.Series, Codes]:
    """`_encoded`, from each row's code, and the `levels` of the codes that were `found`."""
    order, numbers = levels.arg_sort(nulls_last=True).to_numpy(), np.zeros((1, found.max(initial=0) + 1), np.uint32)
    numbers[0, found[order]] = np.arange(len(found))
    levels = levels[order].cast(pl.String) if kind_of(levels.dtype) == "text" else levels[order]
    return levels, _numbered(_zeros(len(codes)), codes, numbers)


def _zeros(rows: int) -> Codes:
    """The first codes of pairs that stand for one key alone."""
    return np.broadcast_to(np.uint32(0), rows)


def _pairs(parents: Codes, above: int, codes: Codes, levels: int, *, streaming: bool) -> tuple[pl.Series, Codes]:
    """A tier's `paths`, and each row's place among them."""
    if above * levels <= max(len(codes), _FEW_PAIRS):
        seen = np.zeros((above, levels), bool)
        mark_pairs(frozen(parents), frozen(codes), seen)
        numbers = (seen.cumsum(dtype=np.uint32) - np.uint32(1)).reshape(seen.shape)
        return pl.Series(np.flatnonzero(seen)), _numbered(parents, codes, numbers)
    path = pl.col("parent").cast(pl.Int64) * levels + pl.col("code")
    rows = pl.LazyFrame({"parent": parents, "code": codes}).select(path=path)
    paths = collect(rows.select(pl.col("path").unique()), streaming=streaming).to_series().sort().alias("")
    found = position(Column("path", pl.col("path"), pl.Int64()), paths)
    return paths, collect(rows.select(found), streaming=streaming).to_series().to_numpy()


def _numbered(firsts: Codes, seconds: Codes, numbers: Codes) -> Codes:
    """It overwrites `seconds` if it may."""
    places = seconds if seconds.flags.writeable else np.empty(len(seconds), np.uint32)
    number_pairs(frozen(firsts), frozen(seconds), numbers, places)
    return places
