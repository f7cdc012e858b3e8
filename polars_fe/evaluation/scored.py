"""Scores beside their outcomes, group by group: what every report on a score starts from."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import NUMBERS, NUMBERS_AND_FLAGS, SCALARS
from polars_fe.columns.names import as_list, check_kinds, check_present
from polars_fe.columns.target import Event, is_event, read_labels
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.binning.partitions import rounded
from polars_fe.steps.binning.tally import CountTable, count_table

Higher = Literal["safer", "riskier"]
Figures = Mapping[str, Any]
"""A report's columns, as arrays or single numbers. NaN becomes null."""

Z_95 = 1.959963984540054


class Scored(NamedTuple):
    """The rows of one group."""

    numbers: list[Floats]
    codes: NDArray[np.int8]
    """1 for an event, 0 for a non-event, and -1 where the outcome is not known."""
    given_weights: Floats | None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.codes)) if self.given_weights is None else self.given_weights

    def where(self, rows: Flags) -> "Scored":
        weights = None if self.given_weights is None else self.given_weights[rows]
        return Scored([each[rows] for each in self.numbers], self.codes[rows], weights)

    def complete(self) -> "Scored":
        """The rows that have an outcome, a weight and every number."""
        return self.where((self.codes >= 0) & (self.weights > 0) & ~np.isnan(self.numbers).any(axis=0))

    def counted(self, higher: Higher, place: int = 0) -> CountTable:
        """The non-events and events at each value of a score, riskiest first."""
        table = count_table(self.numbers[place], self.codes, 2, self.given_weights)
        return CountTable(table.values[::-1], table.weights[::-1]) if higher == "riskier" else table


def by_group(
    summarize: Callable[[Scored], Figures],
    frame: Frame,
    numbers: Sequence[str],
    target: str | None,
    event: Event | None,
    weight: str | None,
    by: By,
) -> pl.DataFrame:
    schema, grouping = frame.collect_schema(), Grouping.of(frame, by)
    for names, kinds in [(numbers, NUMBERS_AND_FLAGS), (as_list(target), SCALARS), (as_list(weight), NUMBERS)]:
        check_present(names, schema)
        check_kinds(names, schema, kinds)
    rows = read(grouping.plan, list(dict.fromkeys([*numbers, *as_list(target), *as_list(weight), *grouping.keys])))
    codes, weights = _outcomes(rows, target, event, weight)
    arrays = {f"number {place}": rows[name].cast(pl.Float64) for place, name in enumerate(numbers)}

    def of_group(part: pl.DataFrame) -> pl.DataFrame:
        own = None if weight is None else part["weight"].to_numpy()
        with np.errstate(invalid="ignore", divide="ignore"):
            figures = summarize(Scored([part[name].to_numpy() for name in arrays], part["code"].to_numpy(), own))
        columns = np.broadcast_arrays(*map(np.atleast_1d, figures.values()))
        summary = pl.DataFrame(dict(zip(figures, columns, strict=True)), nan_to_null=True)
        return summary if weight else summary.cast({name: pl.Int64 for name in ("count", "events") if name in summary})

    keys = {key: rows[key] for key in grouping.keys}
    return grouping.each(pl.DataFrame({**arrays, "code": codes, "weight": weights, **keys}), of_group)


def both_ways(scores: Sequence[str], higher: Higher | tuple[Higher, Higher]) -> tuple[Higher, Higher]:
    """Which way each of two scores points."""
    if len(scores) != 2:
        raise FeatureError(f"`scores` must name two columns; got {quote(scores)}")
    return (higher, higher) if isinstance(higher, str) else higher


def _outcomes(
    rows: pl.DataFrame, target: str | None, event: Event | None, weight: str | None
) -> tuple[Any, Floats | None]:
    """Unlike a fit, a report takes a sample with one class or none."""
    outcomes = pl.repeat(None, rows.height, dtype=pl.Boolean, eager=True) if target is None else rows[target].alias("")
    outcomes = outcomes.fill_nan(None) if outcomes.dtype.is_float() else outcomes
    if outcomes.drop_nulls().n_unique() > 1:
        labels = read_labels(rows, target=target, event=event, weight=weight, kinds={"binary"})
        return labels.codes, labels.weights
    with error_context(column=target):
        codes = is_event(outcomes, event).cast(pl.Int8).fill_null(-1).to_numpy()
    return codes, read_labels(rows, target=None, event=None, weight=weight, kinds=()).weights


def as_held(frame: Frame, score: str, numbers: float | Sequence[float]) -> Floats:
    """At the precision of the score, so that one on a cut-off equals it."""
    return rounded(np.atleast_1d(numbers), float32=frame.collect_schema().get(score) == pl.Float32)
