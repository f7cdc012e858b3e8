"""Verbs that rewrite each of their columns from the whole row."""

from collections.abc import Sequence

from polars_fe.columns.names import Schema
from polars_fe.step.bases.column import ColumnStep
from polars_fe.step.layout import Output


class RowStep(ColumnStep[None]):
    """A verb that learns nothing, and whose every output is made from all its columns."""

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [output._replace(source=None) for output in super().outputs(schema, columns, state)]
