"""What only a few steps need of the engine. Each says so by a base, and `Step` is spared the methods."""

from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Any, Self

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError
from polars_fe.runtime.frames import Frame
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Context, Fitted, State, Step


class Following(Step[State]):
    """A step that builds on earlier steps of its pipeline, as a scorecard does on binners."""

    def default_columns(self, schema: Schema, context: Context) -> list[str]:
        """The columns to take when the call gives none."""
        raise NotImplementedError

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        """This step with the options that it takes from earlier ones."""
        raise NotImplementedError

    def copies_wanted(self, earlier: Sequence[Fitted[Any]]) -> Collection[tuple[int, str]]:
        """The columns that its fit wants as they reached an earlier step, each with the place of that step."""
        raise NotImplementedError

    def spare(self, fitted: Fitted[State]) -> Collection[str]:
        """Those of its columns that turned out not to matter, and are made only if the frame has their inputs."""
        raise NotImplementedError


class Listing(Step[State]):
    """A step whose options list its outputs, one by one."""

    def planned_outputs(self, columns: Sequence[str]) -> list[Output]:
        """`outputs`, without the work of finding their dtypes."""
        raise NotImplementedError

    def only_making(self, outputs: Collection[str]) -> Self:
        """This step without the options that serve other outputs."""
        raise NotImplementedError


class NamedTable(str):
    """The name of another table, with its rows for the length of one call. It is shown and saved as the name alone."""

    rows: Frame


class Joining(Listing[State]):
    """A step that reads another table: a frame or, in a pipeline, the name under which each call is given one.

    Options:

    - `table`: The other table. On a frame, give the table itself; in a pipeline, give a name, and pass
      `tables={name: frame}` to each call.
    """

    table: str | Frame = field()  # type: ignore[assignment]

    @property
    def rows(self) -> Frame | None:
        if isinstance(self.table, str):
            return self.table.rows if isinstance(self.table, NamedTable) else None
        return self.table

    def other_rows(self) -> Frame:
        if self.rows is None:
            remedy = (
                f"in a pipeline pass tables={{{self.table!r}: frame}}; on a frame, give the table itself as `table`"
            )
            raise FeatureError(f"needs the rows of {self.table!r}; {remedy}")
        return self.rows

    def table_columns(self) -> list[str]:
        """Those that it reads of the other table."""
        raise NotImplementedError

    def table_sources(self, output: str) -> list[str]:
        """The columns of the other table whose values make an output."""
        raise NotImplementedError


class Discarding(Step[State]):
    """A step whose selector also takes the sources of a target, which are better gone once that is made."""


def planned_outputs(step: Step[Any], schema: Schema, columns: Sequence[str]) -> list[Output]:
    """The outputs as far as they are known before the fit. Their dtypes need not be right."""
    if isinstance(step, Listing):
        return step.planned_outputs(columns)
    return [] if step.fits_when_called(schema, columns) else step.outputs(schema, columns, None)


def only_making(step: Step[Any], outputs: Collection[str]) -> Step[Any]:
    return step.only_making(outputs) if isinstance(step, Listing) else step


def skipped_by(step: Step[Any], context: Context) -> Collection[str]:
    """The columns of the pipeline that a step's selectors leave out."""
    return context.carried if isinstance(step, Discarding) else context.labels
