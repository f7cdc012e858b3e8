"""Each entity's rows in the order of time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.codes import numbered_texts
from polars_fe.columns.column import Column
from polars_fe.columns.division import divide
from polars_fe.columns.names import scratch_name
from polars_fe.columns.numbers import moved
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.frames import GLANCE, collect, column_of, frame_of
from polars_fe.runtime.threads import parallel_map

Times = Integers | Floats

_MOST_DECIMALS = 9


class Timeline(NamedTuple):
    """Rows arranged by entity, then time, then input order. Each array has an entry per arranged row.

    A row with a missing key, or a time that is missing or infinite, is an entity of its own, and so has no history.
    """

    rows: Integers
    """Its place in the input."""
    starts: Integers
    """Its entity's first row."""
    stops: Integers
    """One past its entity's last row."""
    times: Times
    """Dates and times count their own unit, and a missing one is 0. Without a time column, the arranged position."""
    dtype: pl.DataType
    """That of the time column."""
    scale: int = 1
    """How many of `times` make 1 of a numeric time column."""

    @classmethod
    def of(cls, frame: pl.DataFrame, by: Sequence[str], time: str | None, *, as_typed: bool = False) -> "Timeline":
        """`as_typed` counts floats of a few decimals as the decimal numbers that they stand for."""
        if not by and time is None:
            rows = np.arange(frame.height)
            return cls(rows, np.zeros(frame.height, np.int64), np.full_like(rows, frame.height), rows, pl.Int64())
        clock, scale = (None, 1) if time is None else ticks_of(frame, time, as_typed=as_typed)
        entities = entities_of(frame, by, clock)
        if time is None or clock is None:
            rows = np.arange(frame.height)
            return cls.of_codes(entities, rows, pl.Int64())._replace(times=rows)
        times = column_of(frame, clock.fill_null(0)).to_numpy(writable=True)
        return cls.of_codes(entities, times, frame.schema[time], scale)

    @classmethod
    def of_codes(cls, entities: Integers, times: Times, dtype: pl.DataType, scale: int = 1) -> "Timeline":
        """Entities come in the order of their numbers. Each -1 is given a number of its own, after the others."""
        rows, times, bounds = by_entity_and_time(entities, times)
        sizes = bounds[1:] - bounds[:-1]
        return cls(rows, bounds[:-1].repeat(sizes), bounds[1:].repeat(sizes), times, dtype, scale)

    def locate(self, targets: Times, *, inclusive: bool = False) -> Integers:
        """For each row, one past its entity's last row before the target time (or at it), and never past itself."""
        from polars_fe.kernels.timeline import locate

        return locate(self.times, self.starts, np.arange(1, len(targets) + 1), targets, inclusive)

    def arrange(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame if self._is_input_order() else moved(frame, self.rows, self._places())

    def restore(self, arranged: list[pl.Series]) -> list[pl.Series]:
        """The columns back in the input's order. They may share a name."""
        if self._is_input_order():
            return arranged
        restored = moved(frame_of(each.alias(str(at)) for at, each in enumerate(arranged)), self._places(), self.rows)
        return [each.alias(own.name) for each, own in zip(restored, arranged, strict=True)]

    def input_rows(self, sources: Integers) -> pl.Series:
        """For each row of the input, the row of the input that it reads, or null.

        `sources` says that of the arranged rows. There, a row before the entity's start stands for none.
        """
        found = np.empty(len(sources), np.uint32)
        found[self.rows] = self.rows.take(sources, mode="clip")
        return pl.Series(found).scatter(np.sort(self.rows[sources < self.starts]), None)

    def _places(self) -> Integers:
        places = np.empty_like(self.rows)
        places[self.rows] = np.arange(len(places))
        return places

    def _is_input_order(self) -> bool:
        return self.rows is self.times or bool((self.rows[:-1] < self.rows[1:]).all())


def entities_of(frame: pl.DataFrame, by: Sequence[str], clock: pl.Expr | None = None) -> Integers:
    """For each row the number of its entity, under the frame's height, or -1 if a key or its time is missing."""
    index = scratch_name("row", frame.schema)
    row = pl.col(index).cast(pl.Int64)
    entity = pl.when((row if clock is None else clock).is_not_null()).then(_entities(frame, by, row))
    return collect(frame.lazy().with_row_index(index).select(entity.fill_null(-1))).to_series().to_numpy(writable=True)


def _entities(frame: pl.DataFrame, by: Sequence[str], row: pl.Expr) -> pl.Expr:
    """A number from 0, under the frame's height, for each combination of keys, or null where a key is missing."""
    if not by:
        return pl.lit(0, pl.Int64)
    keys = [Column.of(key, frame.schema).value for key in by]
    if len(by) == 1 and frame.schema[by[0]].is_integer():
        least, most = collect(frame.lazy().select(least=keys[0].min(), most=keys[0].max())).row(0)
        if least is not None and most - least < frame.height and max(-least, most) < 2**63:
            return keys[0].cast(pl.Int64) - int(least)  # Ids that are close together need no hashing.
    if len(by) == 1 and (texts := numbered_texts([frame[by[0]]])[0]):
        return pl.when(keys[0].is_not_null()).then(pl.lit(pl.Series(texts.codes)).cast(pl.Int64))
    return pl.when(pl.all_horizontal(key.is_not_null() for key in keys)).then(row.min().over(keys))


def by_entity_and_time(entities: Integers, times: Times) -> tuple[Integers, Times, Integers]:
    """The rows by entity and time, their times, and the bounds between entities. Each -1 is an entity of its own."""
    from polars_fe.kernels.timeline import group_rows, is_arranged, sort_entities

    if times.dtype == np.float64:
        rows, keys, bounds = by_entity_and_time(entities, _flip_negatives((times + 0.0).view(np.int64)))
        return rows, _flip_negatives(keys.view(np.int64)).view(np.float64), bounds
    alone = np.flatnonzero(entities < 0)
    entities[alone] = np.arange(len(alone)) + entities.max(initial=0) + 1
    sizes = np.bincount(entities)
    free = sizes.cumsum() - sizes
    bounds = np.concatenate([free[sizes > 0], [len(entities)]])
    if is_arranged(entities, times.view(np.int64)):
        return np.arange(len(entities)), times, bounds
    rows, moved = np.empty((2, len(entities)), np.int64)
    group_rows(entities, times.view(np.int64), free, rows, moved)

    def sort(edges: tuple[int, int]) -> None:
        own = bounds[edges[0] : edges[1] + 1]
        sort_entities(rows, moved, own, np.empty((2, (own[1:] - own[:-1]).max()), np.int64))

    threads = pl.thread_pool_size()
    shares = bounds.searchsorted([len(rows) * at // threads for at in range(threads + 1)])
    parallel_map(sort, [(first, last) for first, last in pairwise(shares.tolist()) if first < last])
    return rows, moved, bounds


def _flip_negatives(bits: Integers) -> Integers:
    """Makes the bits of floats sort as their values do, and undoes that."""
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def ticks_of(frame: pl.DataFrame, time: str, *, as_typed: bool) -> tuple[pl.Expr, int]:
    """The times, as Int64 where they can be, since Float64 would round them. Also how many ticks make 1."""
    x = Column.of(time, frame.schema)
    if x.dtype.is_decimal() or x.dtype in (pl.UInt64, pl.Int128, pl.UInt128):
        return _wide_ticks(frame, x)
    if x.dtype.is_integer() or x.dtype.is_temporal():
        return x.expr.to_physical().cast(pl.Int64), 1
    for decimals in range(_MOST_DECIMALS + 1 if as_typed and x.dtype.is_float() else 0):
        # 0.4 less 0.1 must reach 0.3, which in floats it misses.
        ticks = (x.finite.number * 10**decimals).round()
        same = (divide(ticks, pl.lit(10.0**decimals)).cast(x.dtype) == x.expr) & (ticks.abs() < 2**53)
        if all(column_of(rows, same.all()).item() for rows in (frame.head(GLANCE), frame)):
            return ticks.cast(pl.Int64), 10**decimals
    return x.finite.number, 1


def _wide_ticks(frame: pl.DataFrame, x: Column) -> tuple[pl.Expr, int]:
    """Counted from the earliest time, and without the decimals that are 0 throughout."""
    ticks, decimals = x.expr.to_physical(), getattr(x.dtype, "scale", 0)
    least, most = collect(frame.lazy().select(least=ticks.min(), most=ticks.max())).row(0)
    if least is None:
        return ticks.cast(pl.Int64), 1
    ticks, unit = ticks - ticks.min(), 1
    while (most - least) // unit >= 2**64:
        unit, decimals = 10 * unit, decimals - 1
        if decimals < 0 or most - least >= 2**127 or column_of(frame, (ticks % unit != 0).any()).item():
            problem = "has times so far apart, for their precision, that they cannot be counted exactly"
            raise FeatureError(f"{problem}; round them, or cast them to Float64", column=x.name)
    middle = pl.lit((most - least + unit) // unit // 2, pl.Int128)
    return (ticks.cast(pl.Int128) // unit - middle).cast(pl.Int64), 10**decimals
