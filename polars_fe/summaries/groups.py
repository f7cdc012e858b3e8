"""The groups of `by=`, at every depth: the whole column, then `[a]`, then `[a, b]`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.codes import FEW_SLOTS, compact, encoded, encoded_in_parts, numbered_pairs, numbered_texts
from polars_fe.columns.column import Column
from polars_fe.columns.levels import position
from polars_fe.columns.names import scratch_name
from polars_fe.kernels.arrays import Flags, Integers, frozen
from polars_fe.kernels.codes import Codes, mark_pairs
from polars_fe.ops import tables
from polars_fe.ops.core import Field, Op, as_op, named, whole
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, collect, frame_of, query, schema_in
from polars_fe.runtime.memory import column_batches

_FEW_GROUPS = 2**11
_FIRST_NUMBERS = pl.Series(np.arange(_FEW_GROUPS))


class GroupTier(Record):
    """The groups that one more key makes."""

    levels: pl.Series
    paths: pl.Series
    """For each group, ascending: its parent's place in the tier above × the number of levels + its level's place."""

    @cached_property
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
    """The groups of these keys. Each read of the frame must give its rows in the same order."""
    streaming, coded = isinstance(frame, pl.LazyFrame), _encoded_keys(frame, keys)
    levels, places = next(coded)
    tiers = [GroupTier(levels=levels.alias(keys[0]), paths=_counting_to(levels.len()))]
    for key in keys[1:]:
        levels, codes = next(coded)
        paths, places = _pairs(places, tiers[-1].paths.len(), codes, levels.len(), streaming=streaming)
        tiers.append(GroupTier(levels=levels.alias(key), paths=paths))
    return Grouped(Groups(tiers=tiers), pl.Series(places))


def _encoded_keys(frame: Frame, keys: Sequence[str]) -> Iterator[tuple[pl.Series, Codes]]:
    """Long keys are read one at a time, so that the next takes the memory of the one before."""
    schema, streaming = schema_in(frame), isinstance(frame, pl.LazyFrame)
    for batch in column_batches(frame, keys) if streaming else [keys]:
        if isinstance(frame, pl.DataFrame):
            unread = list(map(frame.get_column, batch))
        elif len(batch) == 1 and schema[batch[0]] == pl.String and (found := encoded_in_parts(frame, batch[0])):
            yield found
            del found  # Its memory is free for the next key.
            continue
        else:
            columns = [compact(Column.of(key, schema)).alias(str(slot)) for slot, key in enumerate(batch)]
            unread = query(frame, frame.select(columns)).get_columns()
        texts = numbered_texts(unread, categories=False)  # `encoded` takes those with less memory.
        while unread:
            yield encoded(unread.pop(0), texts.pop(0), streaming=streaming)


def _counting_to(count: int) -> pl.Series:
    return _FIRST_NUMBERS.slice(0, count) if count <= _FEW_GROUPS else pl.Series(np.arange(count))


def _pairs(parents: Codes, above: int, codes: Codes, levels: int, *, streaming: bool) -> tuple[pl.Series, Codes]:
    """A tier's `paths`, and each row's place among them."""
    if above * levels <= max(len(codes), FEW_SLOTS):
        seen = np.zeros((above, levels), bool)
        mark_pairs(frozen(parents), frozen(codes), seen)
        numbers = (seen.cumsum(dtype=np.uint32) - np.uint32(1)).reshape(seen.shape)
        return pl.Series(np.flatnonzero(seen)), numbered_pairs(parents, codes, numbers)
    path = pl.col("parent").cast(pl.Int64) * levels + pl.col("code")
    rows = pl.LazyFrame({"parent": parents, "code": codes}).select(path=path)
    paths = collect(rows.select(pl.col("path").unique()), streaming=streaming).to_series().sort().alias("")
    found = position(Column("path", pl.col("path"), pl.Int64()), paths)
    return paths, collect(rows.select(found), streaming=streaming).to_series().to_numpy()
