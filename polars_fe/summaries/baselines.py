"""What a pipeline keeps of each input column, so that `check` can compare new rows with it."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import exactly, plain_word
from polars_fe.columns.names import Schema
from polars_fe.columns.sketch import Hashes, Sketch, hashes_of, levels_in
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.records import Record

_BINS = 10
_COMMON_SHARE = 0.01
_DIGITS = 4


class Baseline(Record):
    """A column at fit. It holds no row's value: a level is known by its hash, and the range is rounded."""

    rows: int
    missing: int
    low: float | None = None
    high: float | None = None
    """Round numbers between which all its numbers lie. Dates and times count their own unit."""
    seen: Sketch | None = None
    """All its levels. None for amounts, and for ids and free text."""
    any_spelling: bool = False
    """Whether a step matches its levels, and so takes them in another spelling too."""
    cuts: Sequence[float] = ()
    """Between the bins of amounts."""
    common: Sequence[int] = ()
    """The hashes of the levels that have a bin of their own. The others share one more."""
    counts: Sequence[int] = ()
    """The sampled rows in each bin, and then those that were missing."""
    novelty: float | None = None
    """At most this share of fresh rows with a value is expected to have an unseen level. Early files lack it."""
    parsed: pl.DataType | None = None
    """For text that a parser reads, the dtype that it gives. All the figures are then of those values."""
    unreadable: int = 0
    """Of the `missing` rows, those with text that the parser could not read."""

    @property
    def expected_unseen(self) -> float:
        """`novelty`, or else its bound: no more levels can occur once than there are."""
        if self.novelty is not None or self.seen is None:
            return self.novelty or 0.0
        return min(levels_in(self.seen) / (self.rows - self.missing), 1.0)

    @property
    def was_constant(self) -> bool:
        """As far as its bins tell. A constant amount lies between two close cuts."""
        if self.seen is not None:
            return levels_in(self.seen) == 1
        return len(self.cuts) == 2 and not (self.counts[0] or self.counts[2])

    def count_numbers(self, ascending: Floats) -> Integers:
        return np.diff([0, *np.searchsorted(ascending, self.cuts), len(ascending)])

    def count_levels(self, hashes: Hashes, sizes: Integers) -> Integers:
        own = [sizes[hashes[:, 0] == each].sum() for each in self.common]
        return np.array([*own, sizes.sum() - sum(own)], np.int64)


def deciles(ascending: Floats) -> list[float]:
    """Cuts that lie well between values, so that rounding moves no row. A pile of equal values gets its own bin."""
    finite = ascending[np.isfinite(ascending)]
    if not len(finite):
        return []
    if finite[0] == finite[-1]:
        value = float(finite[0])
        margin = abs(value) * 1e-6 or 1e-300
        return [value - margin, value + margin]
    marks = finite[np.arange(1, _BINS) * len(finite) // _BINS]
    starts, ends = np.searchsorted(finite, marks), np.searchsorted(finite, marks, side="right")
    places = np.union1d(starts, ends[ends - starts >= len(finite) / _BINS])
    places = places[(places > 0) & (places < len(finite))]
    cuts: list[float] = (finite[places - 1] / 2 + finite[places] / 2).tolist()
    return cuts


def coarse_cuts(cuts: Sequence[float]) -> list[float]:
    """Each in the middle of the numbers that share its first digits, so that it tells no more of its neighbours."""
    moved = set()
    for cut in cuts:
        unit = _last_digit(cut)
        moved.add(_rounded(cut, unit, ROUND_FLOOR) + float(unit / 2) if math.isfinite(cut) else cut)
    return sorted(moved)


def round_range(low: float, high: float, middle: float, *, coarse: bool) -> tuple[float, float]:
    """Each end moves outwards by up to a fifth of its distance from the `middle`, as it is often one person's value.

    A `coarse` end, and one that is also the middle, keeps only its first digits.
    """
    ends = []
    for end, rounding in ((low, ROUND_FLOOR), (high, ROUND_CEILING)):
        room = abs(end / 5 - middle / 5)
        if not math.isfinite(room):
            room = abs(end) / 5
        if not math.isfinite(end) or end == 0:
            ends.append(end)
            continue
        power = Decimal(1).scaleb(Decimal(room).adjusted())
        unit = max((each * power for each in (1, 2, 5) if each * power <= room), default=_last_digit(end))
        ends.append(_rounded(end, max(unit, _last_digit(end)) if coarse else unit, rounding))
    return ends[0], ends[1]


def _last_digit(value: float) -> Decimal:
    return Decimal(1).scaleb(Decimal(repr(value)).adjusted() + 1 - _DIGITS)


def _rounded(value: float, unit: Decimal, rounding: str) -> float:
    return float((Decimal(repr(value)) / unit).to_integral_value(rounding) * unit)


def common_levels(hashes: Hashes, sizes: Integers) -> list[int]:
    keys, places = np.unique(hashes[:, 0], return_inverse=True)
    common: list[int] = keys[np.bincount(places, sizes) >= _COMMON_SHARE * sizes.sum()].tolist()
    return common


def novelty(sizes: Integers, levels: int, rows: int) -> float:
    """Good and Turing's estimate: new levels come as often as levels that occur once.

    A sample has a greater share of those than all the `rows`, which cannot have more of them than `levels`.
    """
    return min(float(np.count_nonzero(sizes == 1) / sizes.sum()) if len(sizes) else 1.0, levels / rows)


def as_text(x: Column, fitted: pl.DataType) -> pl.Expr:
    """Levels as they are hashed. The code 7.0 is the code 7."""
    if kind_of(x.dtype) == "text":
        return x.expr.cast(pl.String)
    return pl.coalesce(exactly(x._replace(expr=x.value), fitted).cast(pl.String), x.value.cast(pl.String))


def level_hashes(levels: pl.Series, *, any_spelling: bool) -> Hashes:
    return hashes_of(map(plain_word, levels.to_list()) if any_spelling else levels.to_list())


def kept_dtypes(schema: Schema) -> dict[str, pl.DataType]:
    """The dtypes of plain values. An Enum goes without its levels, which are data and may be many."""
    kept = {}
    for name, dtype in schema.items():
        if kind_of(dtype) != "other":
            kept[name] = pl.Enum([]) if isinstance(dtype, pl.Enum) else dtype
    return kept
