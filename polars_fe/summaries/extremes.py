"""The least and the greatest value of numbers, dates and times, and how many are missing. Nothing here runs a query."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import by_dtype
from polars_fe.columns.numbers import Numbers, as_array
from polars_fe.kernels.tiers import numba_is_loaded
from polars_fe.runtime.frames import schema_in
from polars_fe.summaries.base import Found, Rows, Summary


class Extreme(NamedTuple):
    """Infinities are values here. Without a value, `low` is over `high`."""

    low: float = math.inf
    high: float = -math.inf
    missing: int = 0

    def joined(self, other: "Extreme") -> "Extreme":
        return Extreme(min(self.low, other.low), max(self.high, other.high), self.missing + other.missing)


def extremes(frame: pl.DataFrame, columns: Sequence[str]) -> dict[str, Extreme]:
    found = {}
    for names in by_dtype(columns, schema_in(frame)).values():
        if numba_is_loaded():
            table = Numbers(frame[:, names]).extremes()
        else:
            table = np.empty((len(names), 3))
            for own, x in zip(table, map(as_array, frame[:, names]), strict=True):
                low, high = np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)
                own[:] = low + 0.0, high + 0.0, np.count_nonzero(x != x)
        for name, (low, high, missing) in zip(names, table.tolist(), strict=True):
            found[name] = Extreme(low, high, int(missing))
    return found


class Extremes(Summary[Found]):
    """Finds an `Extreme` for each column."""

    merges = streams = True

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        found = extremes(rows.frame, columns)
        for name, own in found.items():
            rows.note_extremes(rows.frame.get_column(name), *own)
        rows.done(len(columns))
        return found

    def part(self, rows: pl.DataFrame) -> Found:
        return extremes(rows, self.columns)

    def merge(self, parts: Sequence[Found]) -> Found:
        return {name: reduce(Extreme.joined, (part[name] for part in parts)) for name in self.columns}

    def found(self, whole: Found) -> Found:
        return whole
