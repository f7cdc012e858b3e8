"""Verbs that remove columns or training rows."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl

from polars_fe.columns.dtypes import ANYTHING
from polars_fe.columns.names import Schema
from polars_fe.protocol.step import Fitted, State, Step, learns
from polars_fe.records import Record


class Removing(Step[State], accepts=ANYTHING, reads_values=False):
    """A verb that removes columns or training rows. It takes any dtype, and `transform` reads nothing."""

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return learns(self, schema, columns)

    def needed(self, columns: Sequence[str], state: State) -> list[str]:
        return []


class DroppedColumns(Record):
    """What an `fe.Dropping` step learns."""

    dropped: list[str]
    """The columns that go."""
    evidence: Mapping[str, Sequence[float | None]]
    """Figures for the table, by name. Each has a value for each of the step's columns."""


class Dropping(Removing[DroppedColumns], drops_for_good=True):
    """A step whose fit decides which of its columns go.

    Supply `fit(frame, columns, context)`, which returns an `fe.DroppedColumns`. The frame may be lazy.

    >>> class DropNegative(fe.Dropping):
    ...     def fit(self, frame, columns, context):
    ...         least = frame.lazy().select(cs.by_name(columns).min()).collect().row(0, named=True)
    ...         dropped = [name for name in columns if (least[name] or 0) < 0]
    ...         return fe.DroppedColumns(dropped=dropped, evidence={"least": [least[name] for name in columns]})
    >>> fe.Pipeline().add(DropNegative(), ["a", "b"]).fit_transform(pl.DataFrame({"a": [1, 2], "b": [-1, 2]})).columns
    ['a']
    """

    def dropped(
        self, present: Collection[str], columns: Sequence[str], state: DroppedColumns | None
    ) -> Collection[str]:
        return state.dropped if state else ()

    def learned_table(self, fitted: Fitted[DroppedColumns]) -> pl.DataFrame:
        gone = set(fitted.state.dropped)
        figures = {name: pl.Series(values, dtype=pl.Float64) for name, values in fitted.state.evidence.items()}
        return pl.DataFrame({"column": fitted.columns, **figures, "dropped": [name in gone for name in fitted.columns]})
