"""A step with what it learned."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

import polars as pl
import polars.selectors as cs

from polars_fe.core.columns import Column, Schema, check_kinds, check_present, col
from polars_fe.core.dtypes import kind_of
from polars_fe.core.errors import FeatureError, blame, quote
from polars_fe.core.frames import FrameT, check_frame, like, refusing, scratch_name
from polars_fe.core.layout import layout
from polars_fe.core.levels import pick
from polars_fe.core.records import Record
from polars_fe.core.reuse import KeepsExpressions
from polars_fe.core.step import Output, State, Step

if TYPE_CHECKING:
    from polars_fe.plot.look import Chart


class Fitted(Record, KeepsExpressions, Generic[State]):
    """One of `pipe.steps`. The attributes of its state, such as a binner's `cuts`, are its attributes too."""

    step: Step[State]
    columns: list[str]
    schema: dict[str, pl.DataType]
    """The columns that `transform` reads, with their dtypes at fit."""
    state: State
    idle: bool = False
    """Whether the selector matched nothing, so that there is no state and nothing to do."""
    received: Sequence[str] = ()
    """The names of all the columns of the frame that it was fitted on."""

    def table(self) -> pl.DataFrame:
        """What the step learned."""
        return pl.DataFrame(schema={"column": pl.String}) if self.idle else self.step.table(self)

    def plot(self, columns: str | Sequence[str] | None = None) -> "Chart":
        """An Altair chart of the bins, points, scores or components: of `columns`, or else of the strongest."""
        from polars_fe.plot.steps import plot

        return plot(self, columns)

    def transform(self, frame: FrameT) -> FrameT:
        """Apply the step to any rows."""
        return self._apply(self.step.transform, frame)

    def transform_training(self, frame: FrameT) -> FrameT:
        """Apply the step to the rows that it was fitted on."""
        return self._apply(self.step.transform_training, frame)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the step."""
        with blame(self.step.verb):
            check_frame(frame)
            return frame if self.idle else like(frame, self.step.inverse(frame.lazy(), self))

    def conformed(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        """The plan with its inputs as the step will read them: present, and of the kinds that were fitted."""
        with blame(self.step.verb):
            schema = plan.collect_schema()
            check_present(self.schema, schema)
            return self._conform(plan, schema)[0].select(cs.by_name(list(schema)))

    @cached_property
    def outputs(self) -> list[Output]:
        return [] if self.idle else self.step.outputs(self.schema, self.columns, self.state)

    def layout(self, schema: Schema) -> dict[str, pl.DataType]:
        """The columns that `transform` makes of these."""
        return layout(schema, self.outputs, () if self.idle else self.step.removed(schema, self.columns, self.state))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.state, name):
            raise AttributeError(f"this fitted step has no attribute {name!r}")
        return getattr(self.state, name)

    def __repr__(self) -> str:
        return f"<fitted {self.step.describe(self.columns)}>"

    def _apply(self, method: Callable[[pl.LazyFrame, "Fitted[State]"], pl.LazyFrame], frame: FrameT) -> FrameT:
        with blame(self.step.verb):
            check_frame(frame)
            if self.idle:
                return frame
            schema = frame.collect_schema()
            check_present(self.schema, schema)
            names = list(self.layout(schema))
            plan, set_aside = self._conform(frame.lazy(), schema)
            plan = method(plan, self)
            written = {output.name for output in self.outputs}
            untouched = [pl.col(spare).alias(name) for name, spare in set_aside.items() if name not in written]
            return like(frame, (plan.with_columns(untouched) if untouched else plan).select(cs.by_name(names)))

    def _conform(self, plan: pl.LazyFrame, schema: Schema) -> tuple[pl.LazyFrame, dict[str, str]]:
        """Stand nulls in for inputs of another kind than at fit, which is allowed only if they are all null."""
        changed = [name for name, dtype in self.schema.items() if kind_of(schema[name]) != kind_of(dtype)]
        check_kinds(
            (name for name in changed if name in self.columns and self.schema[name] == pl.Null),
            schema,
            self.step.accepts,
        )
        spares = {name: scratch_name(f"received_{name}_", schema) for name in changed if self.schema[name] != pl.Null}
        for name, spare in spares.items():
            plan = plan.with_columns(col(name).alias(spare), self._nulls_for(Column.of(name, schema)).alias(name))
        return plan, spares

    def _nulls_for(self, x: Column) -> pl.Expr:
        def error(values: pl.Series) -> FeatureError:
            fitted = self.schema[x.name]
            return FeatureError(
                f"was {fitted} at fit but is now {x.dtype} ({quote(values)}); convert it", column=x.name
            )

        shown = pl.lit("...") if x.dtype == pl.Object else x.expr  # polars cannot pack objects in a struct.
        all_null = refusing(self.step.verb, shown, ~x.missing, error)
        return pick(pl.Series([None], dtype=self.schema[x.name]), (~all_null).cast(pl.UInt32))
