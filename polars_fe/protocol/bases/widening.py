"""Verbs that add many columns, and the limit on how many."""

from collections.abc import Collection, Sequence
from typing import Annotated, ClassVar

import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError
from polars_fe.protocol.options import Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import State, Step


class Widening(Step[State]):
    """A verb that can add a great many columns."""

    max_columns: Annotated[int, Within(1, 10**6)] = 5000

    def check_width(self, count: int, remedy: str, *, column: str | None = None) -> None:
        """Refuse `count` new columns if they are too many. Call it before building even their names."""
        if count > self.max_columns:
            problem = f"the step would add {count:,} columns, over max_columns={self.max_columns}"
            raise FeatureError(f"{problem}; {remedy}, or raise `max_columns`", column=column)


class Expanding(Widening[State]):
    """A verb that puts several columns in the place of each of its own, or with `suffix` adds them beside it.

    Options:

    - `suffix`: Keep the source column, and put this text after its name in the new names. By default the new columns
      take its place.
    """

    suffix: str | None = None

    output_dtype: ClassVar[pl.DataType] = pl.UInt8()

    def output_names(self, column: str, state: State | None) -> Sequence[str]:
        raise NotImplementedError

    def stem(self, column: str) -> str:
        """What the names of a column's outputs begin with."""
        return column + (self.suffix or "")

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        return [
            Output(name, self.output_dtype, replaces=None if self.suffix else column, source=column)
            for column in columns
            for name in self.output_names(column, state)
        ]

    def dropped(self, present: Collection[str], columns: Sequence[str], state: State | None) -> Collection[str]:
        return () if self.suffix else columns
