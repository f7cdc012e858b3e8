"""The two ways to divide a column, numbers into intervals and levels into groups, and where exactly a cut goes.

Dates and durations are binned as the numbers that polars stores.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from polars_fe.columns.dtypes import DATES, NUMBERS, Kind, kind_of
from polars_fe.columns.levels import plain_word
from polars_fe.columns.scalars import as_series
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Bytes, Floats, Integers, frozen
from polars_fe.ops.core import FLOAT, Op, as_op
from polars_fe.ops.tables import Closed, bucketize, look_up
from polars_fe.records import Record
from polars_fe.steps.binning.evidence import sizes
from polars_fe.steps.binning.labels import bracketed, group_label, interval_labels, time_text
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.values import Values

TIMES: frozenset[Kind] = DATES | {"duration"}

_EXPONENTS = 300
_TICKS_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_ROUND_SECONDS = (86_400, 3600, 60, 1, 1e-3, 1e-6)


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
    """Cuts between numbers, which are compared as Float64, or as Float32 if the column is, or was at fit."""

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
        """A label for each interval, with enough digits that it holds the values of its bin."""
        if self.time is not None:
            return bracketed([time_text(cut) for cut in self.shown_cuts], self.closed)
        values = tally.table.near(rounded(self.cuts, float32=self.float32)).values
        starts = self._starts(self.cuts, values)

        def is_faithful(place: int, shown: float) -> bool:
            return shown == self.cuts[place] or self._starts([shown], values)[0] == starts[place]

        return interval_labels(self.cuts, self.closed, is_faithful)

    def count(self, tally: Tally) -> Floats:
        """The totals of each slot."""
        table = tally.table.near(rounded(self.cuts, float32=self.float32))
        ordinary = table.sum_between(self._starts(self.cuts, table.values))
        return np.vstack([ordinary, tally.aside, np.zeros_like(tally.whole)])

    def _starts(self, cuts: Sequence[float], values: Floats) -> Integers:
        return np.searchsorted(values, rounded(cuts, float32=self.float32), side=self.closed)

    def slots_of_rows(self, x: Values) -> NDArray[np.int32]:
        """The slot of each row."""
        return self.slots_by_fold([self], x, np.zeros(len(x.array), np.uint8), np.int32)

    @staticmethod
    def slots_by_fold(by_fold: Sequence["Intervals"], x: Values, folds: Bytes, dtype: DTypeLike) -> NDArray[Any]:
        """The slot of each row among the intervals of its fold. The slots of a fold follow those of the one before."""
        from polars_fe.kernels.counts import place_among

        special = special_numbers(by_fold[0].special, x.dtype)
        width = 2 ** (max(len(each.cuts) for each in by_fold) + 2 * len(special) + 1).bit_length()
        bounds, slots, first = np.full((len(by_fold), width), np.nan), np.zeros((len(by_fold), width), np.int64), 0
        for fold, each in enumerate(by_fold):
            own_bounds, own_slots = each._steps(special)
            bounds[fold, : len(own_bounds)] = own_bounds
            slots[fold, : len(own_bounds) + 1] = first + np.append(each.slots.missing, own_slots)
            first += each.slots.unlisted + 1
        places = np.empty(len(x.array), dtype)
        place_among(frozen(x.array), frozen(folds), bounds, slots, places)
        return places

    def _steps(self, special: Floats) -> tuple[Floats, Integers]:
        """The values at which the slot can change, from minus infinity up, and the slot of each."""
        cuts = rounded(self.cuts, float32=self.float32)
        last_values = [*special, *(cuts if self.closed == "right" else ())]
        after = [math.nextafter(value, math.inf) for value in last_values]
        bounds = np.unique([-math.inf, *special, *after, *(cuts if self.closed == "left" else ())])
        slots = np.searchsorted(cuts, bounds, side="right" if self.closed == "left" else "left")
        for slot, code in zip(self.slots.special, special, strict=True):
            slots[bounds == code] = slot
        return bounds, slots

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
    """Groups of levels. A group that holds `...` takes every level that is in no other."""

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
        """These groups with their `others` and `rare` levels, from the rows that the fit has `seen`."""
        levels = seen.levels
        assert levels is not None
        listed, slots = self.listed()
        named = set(listed.to_list())
        pools_new |= self.pool is None
        spellings = {plain_word(level) for level in named if isinstance(level, str)}
        others = []
        for place, level in enumerate(levels.to_list() if spellings or not pools_new else []):
            if level not in named and (not pools_new or plain_word(level) in spellings):
                others.append(place)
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

    def slots_of_rows(self, x: Values) -> NDArray[np.int32]:
        """The slot of each row."""
        return self.slots_by_fold([self], x, np.zeros(len(x.array), np.uint8), np.int32)

    @staticmethod
    def slots_by_fold(by_fold: Sequence["LevelGroups"], x: Values, folds: Bytes, dtype: DTypeLike) -> NDArray[Any]:
        """The slot of each row among the groups of its fold. The slots of a fold follow those of the one before."""
        from polars_fe.kernels.counts import look_up_levels

        assert x.levels is not None
        by_level, first = np.empty((x.levels.len() + 1, len(by_fold)), dtype), 0
        for column, each in zip(by_level.T, by_fold, strict=True):
            column[:] = first + np.append(each.slots_of(x.levels), each.slots.missing)
            first += each.slots.unlisted + 1
        places = np.empty(len(x.array), dtype)
        look_up_levels(frozen(x.array), frozen(folds), by_level, places)
        return places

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


class CutPlacer(NamedTuple):
    """Places cuts so that rounding moves no value to the wrong side of one."""

    closed: Closed
    float32: bool

    def before(self, values: Floats, starts: Integers, near: Floats | None = None) -> Floats:
        """The cuts that start a bin at each of these rows of `values`: midway from the row before, or else at `near`.

        Where rounding leaves no room, the cut is the value on the closed side.
        """
        return self.between(values[starts - 1], values[starts], near)

    def between(self, below: Floats, above: Floats, near: Floats | None = None) -> Floats:
        """As `before`, given the values on both sides of each cut."""
        cuts = self.tidy(below / 2 + above / 2 if near is None else near, above / 2 - below / 2)
        return np.where((below < cuts) & (cuts < above), cuts, above if self.closed == "left" else below)

    def round_ones(self, values: Floats, digits: int) -> tuple[Integers, Floats]:
        """The rows of `values` at which a cut of so many significant digits can start a bin, and the roundest such."""
        powers = np.array([float(f"1e{exponent}") for exponent in range(-_EXPONENTS, _EXPONENTS + 1)])
        held = np.diff(np.searchsorted(values, powers)) + np.diff(np.searchsorted(values, -powers[::-1]))[::-1]
        mantissas = np.arange(10 ** (digits - 1), 10**digits + 1)
        zeros = sum(mantissas % 10**place == 0 for place in range(1, digits + 1))
        sizes = [_times_ten_to(mantissas, int(at) - _EXPONENTS - digits + 1) for at in np.flatnonzero(held)]
        cuts = rounded(np.concatenate([[0.0], *sizes, *(-each for each in sizes)]), float32=self.float32)
        roundness = np.concatenate([[digits + 1], *[np.asarray(zeros)] * (2 * len(sizes))])
        starts = np.searchsorted(values, cuts, side=self.closed)
        inside = (starts > 0) & (starts < len(values))
        starts, cuts, roundness = starts[inside], cuts[inside], roundness[inside]
        order = np.lexsort([np.abs(cuts - (values[starts - 1] / 2 + values[starts] / 2)), -roundness, starts])
        starts, firsts = np.unique(starts[order], return_index=True)
        return starts, cuts[order][firsts]

    def tidy(self, cuts: Floats, gaps: Floats | float) -> Floats:
        """The cuts at the column's precision, without noise that is tiny beside `gaps`: 0.3 for 0.1 + 0.2."""
        short = np.array([float(f"{cut:.14g}") for cut in cuts])
        noise = 1e-9 * gaps
        cuts = np.where(np.abs(cuts) <= 1e-14 * gaps, 0.0, np.where(np.abs(short - cuts) <= noise, short, cuts))
        return rounded(cuts, float32=self.float32)

    def written(self, cuts: Floats) -> list[float]:
        """The cuts with no more digits than the column's precision needs."""
        return [float(str(np.float32(cut))) if self.float32 else float(cut) for cut in cuts + 0.0]


def _times_ten_to(mantissas: Integers, exponent: int) -> Floats:
    """Each mantissa × 10^exponent, as Python would read it. Only small powers of ten are exact floats."""
    if abs(exponent) > 22:
        return np.array([float(f"{each}e{exponent}") for each in mantissas])
    return np.asarray(mantissas * 10.0**exponent if exponent >= 0 else mantissas / 10.0**-exponent)


def roundest(cuts: Floats, values: Floats, dtype: pl.DataType, closed: str) -> list[float]:
    """Cuts that part the ascending `values` as these do, each on a whole day if it can be, or else hour and so on."""
    ticks = _TICKS_A_SECOND.get(getattr(dtype, "time_unit", ""))
    units = [1.0] if ticks is None else [max(seconds * ticks, 1.0) for seconds in _ROUND_SECONDS]
    found = []
    for cut in cuts:
        place = np.searchsorted(values, cut, side="left" if closed == "left" else "right")
        below, above = values[place - 1], values[place]
        tries = [rounder(cut / unit) * unit for unit in units for rounder in (np.ceil, np.floor)]
        fitting = (each for each in tries if (below < each <= above if closed == "left" else below <= each < above))
        found.append(float(next(fitting, tries[-2])))
    return sorted(set(found))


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


def rounded(numbers: Sequence[Any] | Floats, *, float32: bool) -> Floats:
    """The numbers at the precision of the column."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32 if float32 else np.float64).astype(np.float64)


def special_numbers(codes: Sequence[Any], dtype: pl.DataType) -> Floats:
    """Special codes as the numbers that the tally of such a column holds."""
    return rounded(as_numbers(codes, dtype) if dtype.is_temporal() else codes, float32=dtype == pl.Float32)


def is_time_for(value: object, dtype: pl.DataType) -> bool:
    if dtype == pl.Duration:
        return isinstance(value, timedelta)
    return isinstance(value, date) and not (dtype == pl.Date and isinstance(value, datetime))


def as_numbers(times: Sequence[Any], dtype: pl.DataType) -> list[float]:
    """Times as polars stores them. A date among datetimes is its midnight, and the default zone is the column's."""
    if wrong := [each for each in times if not is_time_for(each, dtype)]:
        raise FeatureError(f"is {dtype}, so its cuts and special codes must be too; got {quote(wrong)}")
    zone, numbers = getattr(dtype, "time_zone", None), []
    for each in times:
        one = pl.Series([each])
        if zone and getattr(each, "tzinfo", None) is None:
            one = one.cast(pl.Datetime()).dt.replace_time_zone(zone)
        numbers.append(float(one.cast(dtype).to_physical().item()))
    return numbers


def as_times(numbers: Sequence[float], dtype: pl.DataType) -> list[Any]:
    whole = pl.Series([int(each) for each in numbers], dtype=pl.Int64)
    return whole.cast(dtype).to_list()
