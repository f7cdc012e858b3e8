"""The two ways to divide a column: numbers into intervals, and levels into groups."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS, kind_of
from polars_fe.columns.levels import plain_word
from polars_fe.columns.scalars import as_series
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import FLOAT, Op, as_op
from polars_fe.ops.tables import Closed, bucketize, look_up
from polars_fe.records import Record
from polars_fe.steps.binning.evidence import sizes, sum_between
from polars_fe.steps.binning.labels import bracketed, group_label, interval_labels
from polars_fe.steps.binning.tally import Tally
from polars_fe.steps.binning.times import as_numbers, as_times, time_text


def rounded(numbers: Sequence[Any] | Floats, *, float32: bool) -> Floats:
    """At the precision of the column."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32 if float32 else np.float64).astype(np.float64)


def special_numbers(codes: Sequence[Any], dtype: pl.DataType | None) -> Floats:
    """As a tally of such a column holds them."""
    is_time = dtype is not None and dtype.is_temporal()
    return rounded(as_numbers(codes, dtype) if dtype and is_time else codes, float32=dtype == pl.Float32)


class Slots(NamedTuple):
    """Where a partition puts values: in the ordinary bins, at each special code, missing, or among no listed level."""

    ordinary: range
    special: range
    missing: int
    unlisted: int

    @classmethod
    def of(cls, ordinary: int, special: int) -> "Slots":
        end = ordinary + special
        return cls(range(ordinary), range(ordinary, end), end, end + 1)


class Intervals(Record):
    """Numbers are compared as Float64, or as Float32 if the column is, or was at fit."""

    cuts: list[float]
    special: list[Any]
    closed: Closed
    float32: bool
    time: pl.DataType | None = None
    """The dtype of a date or duration. The cuts are then the numbers that it stores."""

    @property
    def shown_cuts(self) -> list[Any]:
        return list(self.cuts) if self.time is None else as_times(self.cuts, self.time)

    @property
    def slots(self) -> Slots:
        return Slots.of(len(self.cuts) + 1, len(self.special))

    def labels(self, tally: Tally) -> list[str]:
        """With enough digits that each holds the values of its bin."""
        if self.time is not None:
            return bracketed([time_text(cut) for cut in self.shown_cuts], self.closed)
        starts = self._starts(self.cuts, tally)

        def is_faithful(place: int, shown: float) -> bool:
            return shown == self.cuts[place] or self._starts([shown], tally)[0] == starts[place]

        return interval_labels(self.cuts, self.closed, is_faithful)

    def count(self, tally: Tally) -> Floats:
        """The totals of each slot."""
        ordinary = sum_between(tally.totals, self._starts(self.cuts, tally))
        return np.vstack([ordinary, tally.aside, np.zeros_like(tally.whole)])

    def _starts(self, cuts: Sequence[float], tally: Tally) -> Integers:
        return np.searchsorted(tally.values, rounded(cuts, float32=self.float32), side=self.closed)

    def map(self, x: Op, by_slot: pl.Series) -> Op:
        """The value of each row's slot."""
        if self.time is not None and x.dtype.is_temporal():
            special = as_times(special_numbers(self.special, self.time).tolist(), self.time)
            return bucketize(x, self.shown_cuts, by_slot[:-1], self.closed, special)
        if kind_of(x.dtype) not in NUMBERS:
            if self.cuts or self.special:
                raise FeatureError(f"is {x.dtype}, but its cuts and special codes are numbers; convert it")
            x = as_op(0.0).only_if(~x.missing)
        float32 = self.float32 or x.dtype == pl.Float32
        cuts, special = (rounded(each, float32=float32).tolist() for each in (self.cuts, self.special))
        return bucketize(x.cast(pl.Float32() if float32 else FLOAT), cuts, by_slot[:-1], self.closed, special)


class LevelGroups(Record):
    """A group that holds `...` takes every level that is in no other."""

    cuts: list[list[Any]]
    special: list[Any]
    dtype: pl.DataType
    others: pl.Series | None = None
    """Levels that the fit saw and that no group names. Only those are kept that must be told from a new level."""
    pools_new: bool = True
    """Whether `...` also takes the levels that are not among `others`."""
    pooled: Sequence[Any] = ()
    """In format 2, the first levels that `...` took. Its labels name them."""
    pool_size: int = 0
    rare: Sequence[Any] = ()
    """The named levels that had some rows, but under `min_count`. No page shows them."""

    @property
    def shown_cuts(self) -> list[Any]:
        return deepcopy(self.cuts)

    def knowing(self, seen: Tally, min_count: int, *, pools_new: bool) -> "LevelGroups":
        """These groups, given the rows that the fit has `seen`."""
        levels = seen.levels
        assert levels is not None
        named = set(self.listed()[0].to_list())
        pools_new |= self.pool is None
        spellings = {plain_word(level) for level in named if isinstance(level, str)}
        others = [
            place
            for place, level in enumerate(levels.to_list() if spellings or not pools_new else [])
            if level not in named and (not pools_new or plain_word(level) in spellings)
        ]
        listed, slots = self.listed()
        rows = np.bincount(seen.values.astype(np.int64), seen.sizes, levels.len() + 1)[places(listed, levels)] * 1.0
        for slot, of_code in zip(self.slots.special, sizes(seen.aside, seen.kind), strict=False):
            rows[slots[:-1] == slot] = of_code
        rare = listed[np.flatnonzero((rows > 0) & (rows < min_count))].to_list()
        return replace(self, others=levels[others] if others else None, pools_new=pools_new, rare=rare)

    @property
    def slots(self) -> Slots:
        return Slots.of(len(self.cuts), len(self.special))

    @property
    def pool(self) -> int | None:
        """The slot of the group that holds `...`."""
        return next((slot for slot, group in enumerate(self.cuts) if ... in group), None)

    def labels(self, tally: Tally) -> list[str]:
        return [group_label(group) for group in self.cuts]

    def slots_of(self, levels: pl.Series) -> Integers:
        listed, slots = self.listed()
        slot_of = np.full(levels.len(), slots[-1])
        found = places(listed, levels)
        slot_of[found[found >= 0]] = slots[:-1][found >= 0]
        return slot_of

    def count(self, tally: Tally) -> Floats:
        """The totals of each slot."""
        assert tally.levels is not None
        slot_of = self.slots_of(tally.levels)
        totals = np.zeros((self.slots.unlisted + 1, len(tally.whole)))
        np.add.at(totals, slot_of[tally.values.astype(np.int64)], tally.totals)
        totals[[*self.slots.special, self.slots.missing]] = tally.aside
        return totals

    def map(self, x: Op, by_slot: pl.Series) -> Op:
        """The value of each row's slot."""
        listed, slots = self.listed()
        return look_up(x, listed.extend_constant(None, 1), by_slot[np.insert(slots, -1, self.slots.missing)])

    def listed(self) -> tuple[pl.Series, Integers]:
        """The named levels, and the slot of each followed by the slot of all others. Special codes come first."""
        slots = {level: slot for slot, group in enumerate(self.cuts) for level in group}
        slots |= dict(zip(self.special, self.slots.special, strict=True))
        unlisted = self.slots.unlisted
        rest = slots.pop(..., unlisted)
        slots |= dict.fromkeys([] if self.others is None else self.others.to_list(), rest)
        named = as_levels("cuts", list(slots), self.dtype)
        return named, np.array([*slots.values(), rest if self.pools_new else unlisted])


def as_levels(option: str, levels: Sequence[Any], dtype: pl.DataType) -> pl.Series:
    """Levels from an option or a fit, ready to be matched with a column of `dtype`."""
    if dtype.is_integer() and all(type(level) is int for level in levels):
        return pl.Series(option, levels, pl.Int128 if dtype != pl.UInt128 else dtype)
    series = as_series(option, levels, dtype)
    return series.cast(dtype) if dtype.is_decimal() else series


def places(wanted: pl.Series, levels: pl.Series) -> Integers:
    """Where each of `wanted` is among `levels`, or -1. It runs no query, so a worker thread may call it."""
    found = dict.fromkeys(wanted.to_list(), -1)
    if found:
        found |= {level: place for place, level in enumerate(levels.to_list()) if level in found}
    return np.array([found[level] for level in wanted.to_list()], np.int64)
