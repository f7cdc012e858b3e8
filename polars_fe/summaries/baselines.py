"""What a pipeline keeps of each input column, so that `check` can compare new rows with it.

The levels that were seen are remembered without being kept: in a Bloom filter, over hashes that no release will change.
"""

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import plain_word
from polars_fe.columns.names import Schema
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.records import Record

_BINS = 10
_COMMON_SHARE = 0.01
_DIGITS = 4
_ONE = Decimal(1)
_FINITE_RANGE = np.array([np.finfo(np.float64).min, np.inf])
Hashes = NDArray[np.uint32]
"""Two for each level."""
Sketch = NDArray[np.uint8]
_BITS_PER_LEVEL = 10
_PROBES = 7
_SPARE_BYTES = 256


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
        """Whether it had one value, as far as its bins tell. A constant amount lies between two close cuts."""
        if self.seen is not None:
            return levels_in(self.seen) == 1
        return len(self.cuts) == 2 and not (self.counts[0] or self.counts[2])


def count_numbers(ascending: Floats, cuts: Sequence[float]) -> list[int]:
    """The number of values in each bin."""
    places = [0, *ascending.searchsorted(cuts).tolist(), len(ascending)]
    return [stop - start for start, stop in pairwise(places)]


def count_levels(hashes: Hashes, sizes: Integers, common: Sequence[int]) -> list[int]:
    """The number of rows of each `common` level, and then of all the others."""
    own = [int(sizes[hashes[:, 0] == each].sum()) for each in common]
    return [*own, int(sizes.sum()) - sum(own)]


def deciles(ascending: Floats) -> list[float]:
    """Cuts that lie well between values, so that rounding moves no row. A pile of equal values gets its own bin."""
    first, stop = ascending.searchsorted(_FINITE_RANGE).tolist()
    finite, size = ascending[first:stop], stop - first
    if not size:
        return []
    if (value := finite.item(0)) == finite.item(-1):
        margin = abs(value) * 1e-6 or 1e-300
        return [value - margin, value + margin]
    marks = finite[_tenths_of(size)]
    starts, ends = finite.searchsorted(marks).tolist(), finite.searchsorted(marks, "right").tolist()
    pile_ends = [end for start, end in zip(starts, ends, strict=True) if (end - start) * _BINS >= size]
    places = sorted({*starts, *pile_ends} - {0, size})
    return [finite.item(place - 1) / 2 + finite.item(place) / 2 for place in places]


@lru_cache(maxsize=8)
def _tenths_of(size: int) -> Integers:
    return np.arange(1, _BINS) * size // _BINS


def coarse_cuts(cuts: Sequence[float]) -> list[float]:
    """Each cut, moved to the middle of the numbers that share its first digits, so that it tells less of a value."""
    moved = set()
    for cut in cuts:
        digits = Decimal(repr(cut))
        unit = _last_digit(digits)
        moved.add(_rounded(digits, unit, ROUND_FLOOR) + float(unit / 2) if math.isfinite(cut) else cut)
    return sorted(moved)


def round_range(low: float, high: float, middle: float, *, coarse: bool) -> tuple[float, float]:
    """Each end moves outwards by up to a fifth of its distance from the `middle`, as it is often one person's value.

    A `coarse` end, and one that is also the middle, keeps only its first digits.
    """
    return _round_end(low, middle, ROUND_FLOOR, coarse), _round_end(high, middle, ROUND_CEILING, coarse)


def _round_end(end: float, middle: float, rounding: str, coarse: bool) -> float:
    if not math.isfinite(end) or end == 0:
        return end
    room, digits = abs(end / 5 - middle / 5), Decimal(repr(end))
    if not math.isfinite(room):
        room = abs(end) / 5
    unit = _round_unit(Decimal(room)) if room else _last_digit(digits)
    return _rounded(digits, max(unit, _last_digit(digits)) if coarse else unit, rounding)


def _round_unit(room: Decimal) -> Decimal:
    """The greatest of 1, 2, 5, 10, 20... and 0.5, 0.2, 0.1... that fits in `room`."""
    power = _ONE.scaleb(room.adjusted())
    return 5 * power if 5 * power <= room else 2 * power if 2 * power <= room else power


def _last_digit(value: Decimal) -> Decimal:
    return _ONE.scaleb(value.adjusted() + 1 - _DIGITS)


def _rounded(value: Decimal, unit: Decimal, rounding: str) -> float:
    return float((value / unit).to_integral_value(rounding) * unit)


def common_levels(hashes: Hashes, sizes: Integers) -> list[int]:
    keys, places = np.unique(hashes[:, 0], return_inverse=True)
    common: list[int] = keys[np.bincount(places, sizes) >= _COMMON_SHARE * sizes.sum()].tolist()
    return common


def novelty(sizes: Integers, levels: int, rows: int) -> float:
    """Good and Turing's estimate: new levels come as often as levels that occur once.

    A sample has a greater share of those than all the `rows`, which cannot have more of them than `levels`.
    """
    return min(float(np.count_nonzero(sizes == 1) / sizes.sum()) if len(sizes) else 1.0, levels / rows)


def level_hashes(levels: pl.Series, *, any_spelling: bool) -> Hashes:
    return hashes_of(map(plain_word, levels.to_list()) if any_spelling else levels.to_list())


def kept_dtypes(schema: Schema) -> dict[str, pl.DataType]:
    """The dtypes of plain values. An Enum goes without its levels, which are data and may be many."""
    kept = {}
    for name, dtype in schema.items():
        if kind_of(dtype) != "other":
            kept[name] = pl.Enum([]) if isinstance(dtype, pl.Enum) else dtype
    return kept


# With these, under 1% of new levels pass for known ones. The spare bytes make that far rarer among few levels.


def hashes_of(levels: Iterable[str]) -> Hashes:
    digests = b"".join(blake2b(level.encode(), digest_size=8).digest() for level in levels)
    return np.frombuffer(digests, "<u4").reshape(-1, 2)


def sketch_of(hashes: Hashes) -> Sketch:
    bits = np.zeros(8 * (_SPARE_BYTES + _BITS_PER_LEVEL * len(hashes) // 8), bool)
    bits[_places(hashes, len(bits))] = True
    return np.packbits(bits)


def levels_in(sketch: Sketch) -> int:
    """How many levels it was made of."""
    return -(-8 * (len(sketch) - _SPARE_BYTES) // _BITS_PER_LEVEL)


def holds(sketch: Sketch, hashes: Hashes) -> Flags:
    """True for every level that the sketch was made of, and for hardly any other."""
    bits = np.unpackbits(sketch)
    found: Flags = np.asarray(bits[_places(hashes, len(bits))].all(axis=1))
    return found


def _places(hashes: Hashes, bits: int) -> NDArray[np.int64]:
    start, stride = hashes.astype(np.int64).T[:, :, None]
    probes = np.arange(_PROBES)
    places: NDArray[np.int64] = (start + probes * stride + probes**3) % bits
    return places
