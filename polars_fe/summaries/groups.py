"""The groups of `by=`, at every depth: the whole column, then `[a]`, then `[a, b]`."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.levels import levels_of, position
from polars_fe.columns.names import scratch_name
from polars_fe.kernels.arrays import Flags, Integers
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, collect, frame_of
from polars_fe.runtime.reuse import KeepsExpressions


class GroupTier(Record):
    """The groups that one more key makes."""

    levels: pl.Series
    paths: pl.Series
    """For each group, ascending: its parent's place in the tier above × the number of levels + its level's place."""

    @property
    def parents(self) -> Integers:
        return np.asarray(self.paths.to_numpy() // max(self.levels.len(), 1))


class Groups(Record, KeepsExpressions):
    """The groups seen at fit. They are numbered from 0, the whole column, tier after tier."""

    tiers: list[GroupTier]

    @classmethod
    def seen_in(cls, frame: Frame, keys: Sequence[str]) -> "Groups":
        if not keys:
            return cls(tiers=[])
        schema = frame.collect_schema()
        distinct = collect(frame.lazy().select(Column.of(key, schema).value for key in keys).unique())
        tiers: list[GroupTier] = []
        place = np.zeros(distinct.height, np.int64)
        for key in keys:
            levels = levels_of(distinct, key)
            code = distinct.select(position(Column.of(key, schema), levels)).to_series().to_numpy()
            if tiers:
                paths, place = np.unique(place * levels.len() + code, return_inverse=True)
            else:  # Every level is a group.
                paths, place = np.arange(levels.len()), code.astype(np.int64)
            tiers.append(GroupTier(levels=levels.alias(key), paths=pl.Series(paths)))
        return cls(tiers=tiers)

    @property
    def starts(self) -> list[int]:
        """The number of each tier's first group, then the number of groups."""
        return list(accumulate((tier.paths.len() for tier in self.tiers), initial=1))

    def locate(self, frame: pl.LazyFrame) -> tuple[pl.LazyFrame, list[str]]:
        """Add a column per tier, of the row's place in it (null if unseen), and give their names."""
        schema = frame.collect_schema()
        names = [scratch_name(f"tier{depth}", schema) for depth in range(len(self.tiers))]

        def place_in(depth: int, tier: GroupTier) -> pl.Expr:
            place = position(Column.of(tier.levels.name, schema), tier.levels)
            if depth:
                path = pl.col(names[depth - 1]).cast(pl.Int64) * tier.levels.len() + place
                place = position(Column("path", path, pl.Int64()), tier.paths)
            return place.alias(names[depth])

        for place in self.expressions(schema, lambda: [place_in(*each) for each in enumerate(self.tiers)]):
            frame = frame.with_columns(place)
        return frame, names

    def number(self, frame: pl.LazyFrame, *, fallback: bool) -> tuple[pl.LazyFrame, pl.Expr]:
        """Add the number of each row's group. An unseen group is null, or falls back to its nearest seen ancestor."""
        frame, places = self.locate(frame)
        numbers = [pl.col(place) + start for place, start in zip(places, self.starts, strict=False)]
        number = pl.coalesce(*reversed(numbers), 0) if fallback else numbers[-1]
        name = scratch_name("group", frame.collect_schema())
        return frame.with_columns(number.alias(name)), pl.col(name)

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
