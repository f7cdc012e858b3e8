"""A frame's columns beside the baselines of a fit."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import plain_word
from polars_fe.columns.sketch import Sketch, holds
from polars_fe.engine.baselines import Baseline, as_text, level_hashes
from polars_fe.engine.chain import Chain
from polars_fe.runtime.frames import Frame, column_of, interruptible, row_batches
from polars_fe.runtime.memory import budget
from polars_fe.step.conform import CONVERTIBLE
from polars_fe.steps.binning.stability import psi_terms

_EXAMPLES = 5
_CANDIDATES = 1000
"""The unseen levels that are counted on, from batch to batch, as possible examples."""
_SCHEMA: dict[str, Any] = {
    "column": pl.String,
    "problem": pl.String,
    "dtype_then": pl.String,
    "dtype_now": pl.String,
    "missing_then": pl.Float64,
    "missing_now": pl.Float64,
    "unseen": pl.Float64,
    "examples": pl.List(pl.String),
    "out_of_range": pl.Float64,
    "psi": pl.Float64,
}


def check(chain: Chain, frame: Frame) -> pl.DataFrame:
    """See `Pipeline.check`."""
    schema, dtypes = frame.collect_schema(), chain.dtypes_after(0)
    parsed = {name for fitted in chain.steps if fitted.step.parses for name in fitted.columns}
    comparisons = {}
    for name in chain.checked:
        comparisons[name] = _Comparison(dtypes.get(name), schema.get(name), chain.baselines.get(name), name in parsed)
    for batch in _batches(frame, [name for name in comparisons if name in schema]):
        for values in batch:
            comparisons[values.name].add(values.alias("x").to_frame())
    return pl.DataFrame([{"column": name, **each.row()} for name, each in comparisons.items()], schema=_SCHEMA)


def _batches(frame: Frame, names: list[str]) -> Iterator[pl.DataFrame]:
    if names:
        rows = 2**20 if isinstance(frame, pl.DataFrame) else int(np.clip(budget() / 128 / len(names), 2**10, 2**18))
        yield from interruptible(row_batches(frame, names, rows))


class _Comparison:
    """One column, batch by batch. `then` is None if the pipeline does not know it, and `now` if the frame lacks it."""

    def __init__(
        self, then: pl.DataType | None, now: pl.DataType | None, baseline: Baseline | None, parsed: bool
    ) -> None:
        self._then, self._now, self._baseline, self._parsed = then, now, baseline, parsed
        self._rows = self._missing = self._unseen = self._outside = 0
        self._counts = np.zeros(len(baseline.counts) - 1 if baseline and baseline.counts else 0, np.int64)
        self._examples = Counter[str]()

    def add(self, batch: pl.DataFrame) -> None:
        x, baseline = Column.of("x", batch.schema), self._baseline
        missing = int(column_of(batch, x.missing.sum()).item())
        self._rows += batch.height
        self._missing += missing
        if baseline is None or not baseline.counts or missing == batch.height:
            return
        if self._was_empty:
            self._counts += batch.height - missing
        elif self._then is None or not self._is_same_kind:
            return
        elif baseline.seen is not None:
            self._add_levels(column_of(batch, as_text(x, self._then).drop_nulls()), baseline, baseline.seen)
        else:
            self._add_numbers(column_of(batch, _as_numbers(x, self._then)), baseline)

    def row(self) -> dict[str, Any]:
        baseline, rows = self._baseline, self._rows
        row: dict[str, Any] = {"problem": self._problem, "dtype_then": _name(self._then), "dtype_now": _name(self._now)}
        row["missing_then"] = None if baseline is None else baseline.missing / baseline.rows
        row["missing_now"] = 1.0 if self._now is None else self._missing / rows if rows else None
        if baseline is None or not baseline.counts or not rows or self._counts.sum() + self._missing < rows:
            return row
        if baseline.seen is not None:
            row |= {"unseen": self._unseen / rows, "examples": [level for level, _ in self._commonest(_EXAMPLES)]}
        elif baseline.low is not None:
            row["out_of_range"] = self._outside / rows
        now = np.append(self._counts, self._missing).astype(np.float64)
        return row | {"psi": float(psi_terms(np.array(baseline.counts, np.float64), now).sum())}

    def _add_levels(self, levels: pl.Series, baseline: Baseline, seen: Sketch) -> None:
        counted = levels.value_counts()
        hashes = level_hashes(counted["value"], any_spelling=baseline.any_spelling)
        sizes = counted["count"].to_numpy().astype(np.int64)
        for place in np.flatnonzero(~holds(seen, hashes)).tolist():
            level, size = counted["value"][place], int(sizes[place])
            if baseline.any_spelling and not plain_word(level):  # The steps read a blank as missing.
                self._missing += size
                sizes[place] = 0
            else:
                self._unseen += size
                self._examples[level] += size
        self._counts += baseline.count_levels(hashes, sizes)
        self._examples = Counter(dict(self._commonest(_CANDIDATES)))

    def _add_numbers(self, values: pl.Series, baseline: Baseline) -> None:
        numbers = np.sort(values.drop_nulls().to_numpy())
        self._counts += baseline.count_numbers(numbers)
        # 3.99 is the same number in Float32 and in Float64.
        precision = np.float32 if pl.Float32 in (self._then, self._now) else np.float64
        with np.errstate(over="ignore"):
            rounded, (low, high) = numbers.astype(precision), np.array([baseline.low, baseline.high], precision)
        self._outside += int(np.count_nonzero((rounded < low) | (rounded > high)))

    def _commonest(self, most: int) -> list[tuple[str, int]]:
        return sorted(self._examples.items(), key=lambda each: (-each[1], each[0]))[:most]

    @property
    def _was_empty(self) -> bool:
        return self._then == pl.Null or (self._baseline is not None and self._baseline.missing == self._baseline.rows)

    @property
    def _is_same_kind(self) -> bool:
        if self._then is None or self._now is None:
            return True
        kinds = kind_of(self._then), kind_of(self._now)
        return kinds[0] == kinds[1] or kinds in CONVERTIBLE or kinds[::-1] in CONVERTIBLE

    @property
    def _problem(self) -> str | None:
        if self._now is None:
            return "absent"
        if self._missing == self._rows:
            return "empty" if self._rows and not self._was_empty else None
        return None if self._is_same_kind or self._parsed or self._was_empty else "other type"


def _as_numbers(x: Column, then: pl.DataType) -> pl.Expr:
    """In the unit of the fit. A time of day is no new date."""
    if pl.Date in (then, x.dtype):
        return x.cast(then).number
    return x.counted_as(then) if then.is_temporal() else x.number


def _name(dtype: pl.DataType | None) -> str | None:
    if dtype is None:
        return None
    if isinstance(dtype, pl.Datetime):
        return f"Datetime({', '.join(filter(None, [dtype.time_unit, dtype.time_zone]))})"
    return dtype.base_type().__name__
