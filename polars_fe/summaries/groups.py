"""The groups of `by=`, at every depth: the whole column, then `[a]`, then `[a, b]`."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import position
from polars_fe.columns.names import scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.kernels.arrays import Flags, Integers
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, collect, frame_of, query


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

    @property
    def starts(self) -> list[int]:
        """The number of each tier's first group, then the number of groups."""
        return list(accumulate((tier.paths.len() for tier in self.tiers), initial=1))

    def number(self, plan: Plan, *, fallback: bool) -> pl.Expr:
        """The number of each row's group. An unseen group is null, or falls back to its nearest seen ancestor."""
        if not self.tiers:
            return pl.lit(0)
        if (known := places_column([tier.levels.name for tier in self.tiers])) in plan.hidden:
            return plan.keep(plan.column(known).expr.cast(pl.Int64) + self.starts[-2])
        places: list[pl.Expr] = []
        for tier in self.tiers:
            place = position(plan.column(tier.levels.name), tier.levels)
            if places:
                path = plan.kept("path", places[-1].cast(pl.Int64) * tier.levels.len() + place, pl.Int64())
                place = position(path, tier.paths)
            places.append(plan.keep(place, pl.UInt32()))
        numbers = [place.cast(pl.Int64) + start for place, start in zip(places, self.starts, strict=False)]
        return plan.keep(pl.coalesce(*reversed(numbers), 0) if fallback else numbers[-1], pl.Int64())

    def fallback_groups(self, large_enough: Flags) -> Integers:
        """For each group, itself if it is large enough, or else its nearest ancestor that is."""
        source = np.arange(len(large_enough))
        for tier, above, start in zip(self.tiers, [0, *self.starts], self.starts, strict=False):
            rows = slice(start, start + tier.paths.len())
            source[rows] = np.where(large_enough[rows], source[rows], source[above + tier.parents])
        return source

    def table(self) -> list[pl.DataFrame]:
        """For each tier, the keys of its groups."""
        tables: list[pl.DataFrame] = []
        for tier in self.tiers:
            key = tier.levels[tier.paths % tier.levels.len()]
            tables.append(frame_of([*(above[tier.parents] for table in tables[-1:] for above in table), key]))
        return tables


class Grouped(NamedTuple):
    groups: Groups
    places: pl.Series
    """For each row, the place of its group in the finest tier (UInt32, in one chunk)."""


def places_column(keys: Sequence[str]) -> str:
    """The hidden column in which a plan may have `Grouped.places`, so that keys are not looked up again."""
    return scratch_name(f"places{list(keys)}", ())


def group_rows(frame: Frame, keys: Sequence[str]) -> Grouped:
    """The groups of these keys, from one scan of them."""
    schema, streaming = frame.collect_schema(), isinstance(frame, pl.LazyFrame)
    compact = [_compact(Column.of(key, schema)).alias(str(slot)) for slot, key in enumerate(keys)]
    unread = query(frame, frame.lazy().select(compact)).get_columns()
    tiers: list[GroupTier] = []
    for key in keys:
        levels, codes = _encoded(unread.pop(0), streaming=streaming)
        if not tiers:  # Every level is a group.
            paths, places = pl.Series(np.arange(levels.len())), codes
        else:
            path = pl.col("parent").cast(pl.Int64) * levels.len() + pl.col("code")
            rows = pl.LazyFrame({"parent": places, "code": codes}).select(path=path)
            paths = collect(rows.select(pl.col("path").unique()), streaming=streaming).to_series().sort().alias("")
            found = position(Column("path", pl.col("path"), pl.Int64()), paths)
            places = collect(rows.select(found), streaming=streaming).to_series()
        tiers.append(GroupTier(levels=levels.alias(key), paths=paths))
    return Grouped(Groups(tiers=tiers), places.rechunk())


def _compact(x: Column) -> pl.Expr:
    """Text is hashed once, into categories of its own that go when the column does."""
    return x.expr.cast(pl.Categorical(pl.Categories.random())) if x.dtype == pl.String else x.value


def _encoded(key: pl.Series, *, streaming: bool) -> tuple[pl.Series, pl.Series]:
    """Its levels, as `levels_of` gives them, and each row's place among those."""
    rows, x = key.to_frame("key").lazy(), pl.col("key")
    levels = collect(rows.select(x.unique()), streaming=streaming).to_series().sort(nulls_last=True).alias("")
    if kind_of(key.dtype) != "text":
        found = position(Column("key", x, key.dtype), levels)
    else:
        codes = levels.to_physical()
        found, levels = position(Column("key", x.to_physical(), codes.dtype), codes), levels.cast(pl.String)
    return levels, collect(rows.select(found), streaming=streaming).to_series()
