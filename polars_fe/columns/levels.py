"""Matching values to the levels or keys seen at fit, with missing as a level of its own.

A value matches the level that it equals. Failing that, text matches the one level that is spelled alike.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import count
from typing import cast

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.row_finder import RowFinder, Rows
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import Frame, collect, column_of

Keep = Callable[[pl.Expr], pl.Expr]

_FEW_SLOTS = 2**16
_FEW_LEVELS = 500
_MANY_LEVELS = 10_000
_SHORT_PATTERN = 2_000
_SPACE = "[\\s\u200b\ufeff]"
_BLANK = f"^{_SPACE}*$"
_PADDING = rf"^{_SPACE}+|{_SPACE}+$|{_SPACE}*(\|){_SPACE}*"
"""At the ends, and around the parts that `derive_cross` joins."""


def levels_of(frame: Frame, name: str) -> pl.Series:
    """The distinct values in order (an Enum's as declared), then null if any is missing. Text comes as String.

    The Series has no name, because its own methods would read one like `^a$` as a pattern.
    """
    x = Column.of(name, frame.collect_schema())
    levels = column_of(frame, x.value.unique()).alias("").sort(nulls_last=True)
    return levels.cast(pl.String) if kind_of(x.dtype) == "text" else levels


def position(x: Column, levels: pl.Series, keep: Keep = lambda places: places) -> pl.Expr:
    """Where each value is among `levels` (UInt32), or null. `levels` are distinct, and a null among them is last.

    `keep` may make a working column of the exact matches, which the search for other spellings names again.
    """
    known = levels.alias("").drop_nulls()
    found: pl.Expr
    if known.is_empty():
        found = pl.when(x.missing).then(pl.lit(None, pl.UInt32))
    elif known.dtype == pl.String:
        searched = known.extend_constant("", 1) if blank_is_missing(levels) else known
        found = _search_text(x.expr.cast(pl.String), searched, keep)
    elif pl.Float32 in (x.dtype, known.dtype) and x.dtype != known.dtype and not known.dtype.is_integer():
        found = _search_float32(x.expr.cast(pl.Float32), known)
    else:
        found = _search(exactly(x, known.dtype), known)
    return pl.when(x.missing).then(pl.lit(known.len(), pl.UInt32)).otherwise(found) if levels.has_nulls() else found


def blank_is_missing(levels: pl.Series) -> bool:
    """A file with every field in quotes has blank text in its gaps. That is missing, unless it was a level at fit."""
    return levels.dtype == pl.String and levels.has_nulls() and not levels.alias("").str.contains(_BLANK).any()


def plain_spelling(text: pl.Expr) -> pl.Expr:
    """Normalized, trimmed and in one case, so that spellings of one level are equal."""
    return text.str.normalize("NFKC").str.replace_all(_PADDING, "${1}").str.to_lowercase().str.to_uppercase()


def plain_word(text: str) -> str:
    """`plain_spelling` without a query, as a worker thread needs."""
    if text.isascii() and "|" not in text:
        return text.strip(string.whitespace).upper()
    return re.sub(_PADDING, r"\1", unicodedata.normalize("NFKC", text)).lower().upper()


def by_spelling(levels: Iterable[str]) -> dict[str, str]:
    """Each level under its plain spelling, unless another shares that."""
    plain = {level: plain_word(level) for level in levels}
    times = Counter(plain.values())
    return {spelling: level for level, spelling in plain.items() if times[spelling] == 1}


def as_written(float32: pl.Expr) -> pl.Expr:
    """The Float64 with the same shortest digits: 3.99, where a cast gives 3.990000009536743."""
    return float32.cast(pl.String).cast(pl.Float64)


def pick(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """`values[index]` on every row; null where the index is."""
    # A list, because polars moves no filter past a `gather`.
    plain = values.alias("").to_physical() if values.dtype.is_temporal() else values
    found = pl.lit({"values": plain}).struct.field("values").list.get(index)
    return found.cast(values.dtype) if values.dtype.is_temporal() else found


def exactly(x: Column, dtype: pl.DataType) -> pl.Expr:
    """Cast, with null where that would change the value: 1.5 must not match 1."""
    if x.dtype == dtype:
        return x.expr
    converted = x.expr.cast(dtype, strict=False)
    return pl.when(converted.cast(x.dtype, strict=False) == x.expr).then(converted)


def _search_text(text: pl.Expr, known: pl.Series, keep: Keep) -> pl.Expr:
    if known.len() > _MANY_LEVELS:
        return _search_hashes(text, known.rechunk())
    found, (spellings, places) = _search(text, known), _spellings(known)
    if spellings.is_empty():
        return found
    found = keep(found)
    unmatched = pl.when(found.is_null()).then(text)
    if spellings.len() <= _FEW_LEVELS and len(pattern := _may_be_among(spellings)) <= _SHORT_PATTERN:
        unmatched = pl.when(unmatched.str.contains(pattern)).then(text)
    alike = plain_spelling(unmatched).replace_strict(spellings, places, default=None, return_dtype=pl.UInt32)
    # polars skips a branch that no row takes, so clean text pays nothing.
    return pl.when(found.is_null() & text.is_not_null()).then(alike).otherwise(found)


def _may_be_among(spellings: pl.Series) -> str:
    """A pattern that rules out most other text, in a tenth of the time that `plain_spelling` takes.

    It lets through all text but simple ASCII, whose spellings differ only in case and in spaces at the ends.
    """
    simple = pl.escape_regex("\n".join(filter(str.isascii, spellings.to_list()))).replace("\n", "|")
    return f"[^ -{{]|^ *(?i-u:{simple}) *$"


def _spellings(known: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The plain spellings that only one level has, and the place of that level."""
    if known.len() <= _FEW_LEVELS and all(map(str.isascii, levels := known.to_list())):  # A query would take longer.
        places = {level: place for place, level in enumerate(levels)}
        spelled = by_spelling(levels)
        return pl.Series(list(spelled), dtype=pl.String), pl.Series(
            [places[x] for x in spelled.values()], dtype=pl.UInt32
        )
    table = known.to_frame("level").lazy().select(plain_spelling(pl.col("level"))).with_row_index()
    alone = collect(table.filter(pl.col("level").is_unique()))
    return alone["level"], alone["index"].cast(pl.UInt32)


def _search_float32(value: pl.Expr, known: pl.Series) -> pl.Expr:
    """Of the levels that round to the same Float32, a value takes the one that it is written as, or else the first."""
    narrow = pl.col("level").cast(pl.Float32)
    table = known.to_frame("level").lazy().with_row_index().filter(narrow.is_finite() | narrow.eq(pl.col("level")))
    table = table.sort(as_written(narrow) != pl.col("level").cast(pl.Float64), maintain_order=True)
    rounded = collect(table.with_columns(narrow).unique("level", keep="first"))
    return pick(rounded["index"].cast(pl.UInt32).extend_constant(None, 1), _search(value, rounded["level"]))


def _search(value: pl.Expr, known: pl.Series) -> pl.Expr:
    if known.dtype.is_integer():
        below, above = cast(int, known.min()) - 1, cast(int, known.max()) + 1
        if above - below <= max(_FEW_SLOTS, 8 * known.len()) and max(-below, above) < 2**62:
            # Integers that lie close together index a table, whose two ends stand for all values beyond them.
            slots = pl.Series(dtype=pl.UInt32).extend_constant(None, above - below + 1)
            slots.scatter(known.cast(pl.Int64) - below, pl.arange(known.len(), eager=True, dtype=pl.UInt32))
            return pick(slots, value.cast(pl.Int64, strict=False).clip(below, above) - below)
    if known.len() > _MANY_LEVELS:
        return _search_hashes(value, known.rechunk())
    if known.dtype == pl.String:
        return value.cast(pl.Enum(known), strict=False).to_physical().cast(pl.UInt32)
    return value.replace_strict(known, pl.arange(known.len(), eager=True), default=None, return_dtype=pl.UInt32)


def _search_hashes(value: pl.Expr, known: pl.Series) -> pl.Expr:
    """For many levels, which an Enum is slow to take in, and which `replace_strict` hashes again for every batch."""
    find_exactly = _finder(known)

    @cache
    def spellings() -> tuple[Callable[[pl.Series], pl.Series], pl.Series]:
        alone, places = _spellings(known)
        return _finder(alone.extend_constant(None, 1)), places.extend_constant(None, 1)

    def find(batch: pl.DataFrame) -> pl.Series:
        values = batch["value"]
        found = find_exactly(values)
        if known.dtype != pl.String or found.null_count() == values.null_count():
            return found
        find_alike, places = spellings()
        unmatched = found.is_null().arg_true()
        plain = column_of(batch[unmatched], plain_spelling(pl.col("value")))
        return found.scatter(unmatched, places.gather(find_alike(plain)))

    return map_columns("", find, {"value": value}, pl.UInt32(), rowwise=True)


def _finder(known: pl.Series) -> Callable[[pl.Series], pl.Series]:
    def hashes(values: pl.Series, seed: int) -> Rows:
        return values.hash(seed).to_numpy(writable=True)[:, None]

    # Take the first seed, nearly always 0, under which no two different levels share a hash.
    finders = ((seed, RowFinder(hashes(known, seed))) for seed in count())
    seed, finder = next(each for each in finders if (known.gather(each[1].firsts) == known).all())

    def find(values: pl.Series) -> pl.Series:
        # A hash only proposes a level, which must then equal the value.
        places = pl.Series(finder.find(hashes(values, seed)).clip(0).astype(np.uint32))
        return pl.select(pl.when(known.gather(places) == values).then(places)).to_series()

    return find
