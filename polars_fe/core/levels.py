"""Matching values to the levels or keys seen at fit: by exact value, with missing as a level of its own."""

from itertools import count
from typing import cast

import numpy as np
import polars as pl

from polars_fe.core.columns import Column
from polars_fe.core.dtypes import kind_of
from polars_fe.core.frames import Frame, collect, map_columns
from polars_fe.core.row_finder import RowFinder, Rows

_FEW_SLOTS = 2**16
_MANY_LEVELS = 10_000


def levels_of(frame: Frame, name: str) -> pl.Series:
    """The distinct values in order (an Enum's as declared), then null if any is missing. Text comes as String.

    The Series has no name, because its own methods would read one like `^a$` as a pattern.
    """
    x = Column.of(name, frame.collect_schema())
    levels = collect(frame.lazy().select(x.value.unique().alias(""))).to_series().sort(nulls_last=True)
    return levels.cast(pl.String) if kind_of(x.dtype) == "text" else levels


def position(x: Column, levels: pl.Series) -> pl.Expr:
    """Where each value is among `levels` (UInt32), or null. `levels` are distinct, and a null among them is last."""
    known = levels.alias("").drop_nulls()
    found: pl.Expr
    if known.is_empty():
        found = pl.when(x.missing).then(pl.lit(None, pl.UInt32))
    else:
        found = _search(x.expr.cast(pl.String) if known.dtype == pl.String else exactly(x, known.dtype), known)
    return pl.when(x.missing).then(pl.lit(known.len(), pl.UInt32)).otherwise(found) if levels.has_nulls() else found


def pick(values: pl.Series, index: pl.Expr) -> pl.Expr:
    """`values[index]` on every row; null where the index is."""
    return pl.lit(values).gather(index)


def exactly(x: Column, dtype: pl.DataType) -> pl.Expr:
    """Cast, with null where that would change the value: 1.5 must not match 1."""
    if x.dtype == dtype:
        return x.expr
    converted = x.expr.cast(dtype, strict=False)
    return pl.when(converted.cast(x.dtype, strict=False) == x.expr).then(converted)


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

    def hashes(values: pl.Series, seed: int) -> Rows:
        return values.hash(seed).to_numpy(writable=True)[:, None]

    # Take the first seed, nearly always 0, under which no two different levels share a hash.
    finders = ((seed, RowFinder(hashes(known, seed))) for seed in count())
    seed, finder = next(each for each in finders if (known.gather(each[1].firsts) == known).all())

    def find(batch: pl.DataFrame) -> pl.Series:
        # A hash only proposes a level, which must then equal the value.
        places = pl.Series(finder.find(hashes(batch["value"], seed)).clip(0).astype(np.uint32))
        return pl.select(pl.when(known.gather(places) == batch["value"]).then(places)).to_series()

    return map_columns("", find, {"value": value}, pl.UInt32(), rowwise=True)
