"""A step with what it learned."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

import polars as pl
import polars.selectors as cs

from polars_fe.core.columns import Schema, col
from polars_fe.core.conform import Inputs
from polars_fe.core.errors import blame
from polars_fe.core.frames import FrameT, check_frame, like, scratch_name
from polars_fe.core.layout import layout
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
    empty: Sequence[str] = ()
    """The inputs that had no value at fit."""

    def table(self) -> pl.DataFrame:
        """What the step learned."""
        return pl.DataFrame(schema={"column": pl.String}) if self.idle else self.step.table(self)

    def plot(self, columns: str | Sequence[str] | None = None) -> "Chart":
        """An Altair chart of the bins, points, scores or components: of `columns`, or else of the strongest."""
        from polars_fe.plot.steps import plot

        return plot(self, columns)

    def transform(self, frame: FrameT) -> FrameT:
        """Apply the step to any rows."""
        return self.apply(self.step.transform, frame)

    def transform_training(self, frame: FrameT) -> FrameT:
        """Apply the step to the rows that it was fitted on."""
        return self.apply(self.step.transform_training, frame)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the step."""
        with blame(self.step.verb):
            check_frame(frame)
            return frame if self.idle else like(frame, self.step.inverse(frame.lazy(), self))

    def conformed(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        """The plan with its inputs as the step will read them: present, and of the kinds that were fitted."""
        with blame(self.step.verb):
            schema = plan.collect_schema()
            self.inputs.check_present(schema)
            return plan.with_columns(expr.alias(name) for name, expr in self.inputs.read(schema).expressions.items())

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.step, self.columns, self.schema, self.empty, learned=self.state is not None)

    @cached_property
    def outputs(self) -> list[Output]:
        return [] if self.idle else self.step.outputs(self.schema, self.columns, self.state)

    @property
    def passed(self) -> Sequence[str]:
        """The columns that it chose, and leaves as they are."""
        return () if self.idle else self.step.passed(self.columns, self.state)

    def sources(self, outputs: Iterable[Output]) -> set[str]:
        """The columns from which `transform` makes these outputs."""
        distinct = {(output.source, output.reads): output for output in outputs}.values()
        return {name for each in distinct for name in self.step.sources(each, self.columns) if name in self.schema}

    def sources_of(self, names: Collection[str]) -> set[str]:
        return self.sources(output for output in self.outputs if output.name in names)

    def layout(self, schema: Schema) -> dict[str, pl.DataType]:
        """The columns that `transform` makes of these."""
        return layout(schema, self.outputs, () if self.idle else self.step.removed(schema, self.columns, self.state))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.state, name):
            raise AttributeError(f"this fitted step has no attribute {name!r}")
        return getattr(self.state, name)

    def __repr__(self) -> str:
        return f"<fitted {self.step.describe(self.columns)}>"

    def apply(self, method: Callable[[pl.LazyFrame, "Fitted[State]"], pl.LazyFrame], frame: FrameT) -> FrameT:
        """One of the step's ways to transform, with its inputs read as at fit and its outputs put in their places."""
        with blame(self.step.verb):
            check_frame(frame)
            if self.idle:
                return frame
            schema = frame.collect_schema()
            self.inputs.check_present(schema)
            names, readings = list(self.layout(schema)), self.inputs.read(schema)
            if not (converted := readings.expressions):
                return like(frame, method(frame.lazy(), self).select(cs.by_name(names)))
            # The step gets the converted inputs. Those that it does not rewrite go on as they came.
            spares = {name: scratch_name(f"received_{name}_", schema) for name in converted}
            plan = frame.lazy().with_columns(
                *(col(name).alias(spare) for name, spare in spares.items()),
                *(expr.alias(name) for name, expr in converted.items()),
            )
            restored = {name: name for name in converted.keys() - {output.name for output in self.outputs}}
            for output in self.outputs if readings.left else ():
                if (source := output.source or output.replaces) is not None and source in readings.left:
                    restored[output.name] = source
            plan = method(plan, self).with_columns(col(spares[old]).alias(new) for new, old in restored.items())
            return like(frame, plan.select(cs.by_name(names)))
