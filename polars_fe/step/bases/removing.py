"""Verbs that remove columns or training rows."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

import polars as pl

from polars_fe.columns.dtypes import ANYTHING, Kind
from polars_fe.columns.names import Schema
from polars_fe.records import Record
from polars_fe.step.protocol import Fitted, State, Step


class Removing(Step[State]):
    """A verb that removes columns or training rows. It takes any dtype, and `transform` reads nothing."""

    accepts: ClassVar[frozenset[Kind]] = ANYTHING

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return self.learns(schema, columns)

    def needed(self, columns: Sequence[str], state: State) -> list[str]:
        return []


class DroppedColumns(Record):
    dropped: list[str]
    evidence: Mapping[str, Sequence[float | None]]
    """Figures for the table, each with a value per candidate."""


class Dropping(Removing[DroppedColumns]):
    """A verb whose fit decides which of its columns go."""

    def dropped(self, columns: Sequence[str], state: DroppedColumns | None) -> Collection[str]:
        return state.dropped if state else ()

    def table(self, fitted: Fitted[DroppedColumns]) -> pl.DataFrame:
        gone = set(fitted.state.dropped)
        figures = {name: pl.Series(values, dtype=pl.Float64) for name, values in fitted.state.evidence.items()}
        return pl.DataFrame({"column": fitted.columns, **figures, "dropped": [name in gone for name in fitted.columns]})
