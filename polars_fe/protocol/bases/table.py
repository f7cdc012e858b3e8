"""Steps that read another table beside their own frame."""

from dataclasses import field

from polars_fe.errors import FeatureError
from polars_fe.protocol.step import State, Step
from polars_fe.runtime.frames import Frame


class NamedTable(str):
    """The name of another table, with its rows for the length of one call. It is shown and saved as the name alone."""

    rows: Frame


class TableStep(Step[State], lists_outputs=True):
    """A step that reads another table: a frame or, in a pipeline, the name under which each call is given one.

    Options:

    - `table`: The other table. On a frame, give the table itself; in a pipeline, give a name, and pass
      `tables={name: frame}` to each call.
    """

    table: str | Frame = field()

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
