"""The step protocol: what a verb must say about itself to work on every surface."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema, as_selector, col, scratch_name
from polars_fe.errors import FeatureError, error_context
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.runtime.reuse import KeepsExpressions
from polars_fe.step.cluster import Cluster
from polars_fe.step.conform import Inputs
from polars_fe.step.layout import Output, layout
from polars_fe.step.roles import Reach, Role
from polars_fe.step.settings import Settings

State = TypeVar("State")


@dataclass(frozen=True)
class Context:
    """What a step may know of the pipeline around it."""

    earlier: Sequence["Fitted[Any]"] = ()
    received: Mapping[int, Frame] = field(default_factory=dict)
    """The training rows as they reached those of the `earlier` steps that say `refitted_later`, by position."""
    labels: Collection[str] = ()
    """What a selector skips: the targets, the columns that those are made from, weights, ids and the time."""
    carried: Collection[str] = ()
    """The `labels` that must go on past this step: not the sources of a target that has been made."""
    empty: Collection[str] = ()
    """The columns in which every value is missing."""
    in_pipeline: bool = False
    """Whether the fitted step will meet other rows."""
    report: Callable[[float], None] = lambda share: None
    """Tells the progress bar which share of this step is done."""
    cluster: Cluster | None = None
    """The machines that read the frame, if this one does not."""


class Step(Settings, Generic[State]):
    """A verb: its fields are its options, and `State` is the plain data that it learns.

    Options are checked against their annotations. Those that name columns have a `Role`.
    """

    def default_columns(self, schema: Schema, context: Context) -> list[str] | None:
        """The columns to take when a pipeline gives none."""
        return None

    def skipped(self, context: Context) -> Collection[str]:
        """The columns of the pipeline that its selectors leave out."""
        return context.labels

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        """This step with the options that it takes from earlier ones."""
        return self

    def check_no_columns(self) -> None:
        """Refuse a choice that matches no column, if it would be wrong to do nothing then."""

    @property
    def reach(self) -> Reach:
        return Reach.NEARBY if self.ordered or self.named(Role.KEY) else Reach.OWN

    @property
    def refitted_later(self) -> bool:
        """Whether a later step may want the rows that this one was fitted on, to fit it again by folds."""
        return False

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        """The columns written. `state` is None before the fit, which only happens unless `fits_when_called`."""
        return []

    def planned_outputs(self, schema: Schema, columns: Sequence[str]) -> list[Output]:
        """The outputs as far as they are known before the fit. Their dtypes need not be right."""
        return [] if self.fits_when_called(schema, columns) else self.outputs(schema, columns, None)

    def passed(self, columns: Sequence[str], state: State | None) -> Sequence[str]:
        """The columns that it chooses, and leaves as they are."""
        return ()

    def dropped(self, columns: Sequence[str], state: State | None) -> Collection[str]:
        """The columns removed, besides those that an output replaces."""
        return ()

    def removed(self, schema: Schema, columns: Sequence[str], state: State) -> Collection[str]:
        """`dropped`, once fitted, for the frame that `transform` receives."""
        return self.dropped(columns, state)

    def needed(self, columns: Sequence[str], state: State) -> list[str]:
        """Those of `input_columns` that `transform` still demands after the fit: not one that it only drops."""
        return self.input_columns(columns)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether the columns of its result depend on the data, so that a LazyFrame must be fitted at once."""
        return False

    def learns(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether its fit reads rows, outside a pipeline."""
        return True

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> State:
        """Learn plain data: records, lists, dicts, scalars, arrays, Series and DataFrames."""
        raise NotImplementedError

    def transform(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """Add the outputs to the plan. Arranging and dropping columns, working ones included, is done afterwards."""
        return frame

    def transform_training(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """`transform` for the rows that were fitted, where they differ. They may now come in another order."""
        return self.transform(frame, fitted)

    def inverse(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        raise FeatureError("has no inverse; call `inverse_transform` on just the steps that do, as `pipe.steps[i]`")

    def table(self, fitted: "Fitted[State]") -> pl.DataFrame:
        """What was learned, for people."""
        return pl.DataFrame({"column": fitted.columns}, schema={"column": pl.String})

    def native(self, x: Column, schema: Schema) -> pl.Expr | None:
        """Learning and applying as one polars expression, if there is one. `schema` holds the keys."""
        return None

    def sources(self, output: Output, columns: Sequence[str]) -> Sequence[str]:
        """The columns that an output is made from."""
        if output.reads is not None:
            return output.reads
        return self.input_columns(columns if output.source is None else [output.source])

    def only_making(self, outputs: Collection[str]) -> Self:
        """This step without the options that serve other outputs, if it can leave them out."""
        return self


class Fitted(Record, KeepsExpressions, Generic[State]):
    """One of `pipe.steps`: a step with what it learned."""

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

    def plot(self, columns: str | Sequence[str] | None = None) -> Any:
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
        with error_context(self.step.verb):
            check_frame(frame)
            return frame if self.idle else like(frame, self.step.inverse(frame.lazy(), self))

    def conformed(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        """The plan with its inputs as the step will read them: present, and of the kinds that were fitted."""
        with error_context(self.step.verb):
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

    @property
    def bins(self) -> Mapping[str, Any]:
        """Of a binner: each column's `Bins`."""
        bins: Mapping[str, Any] = self._learned("bins")
        return bins

    @property
    def cuts(self) -> dict[str, list[Any]]:
        """Of a binner: each column's cuts or lists of levels, as `cuts=` takes them."""
        cuts: dict[str, list[Any]] = self._learned("cuts")
        return cuts

    @property
    def selected(self) -> list[str]:
        """Of a selector: the columns that stay, best first."""
        selected: list[str] = self._learned("selected")
        return selected

    def coefficients(self) -> pl.DataFrame:
        """Of a scorecard: the intercept and each column's `coefficient`, `std_error`, `p_value` and `vif`."""
        table: pl.DataFrame = self._learned("coefficients")()
        return table

    def _learned(self, name: str) -> Any:
        if not hasattr(self.state, name):
            raise AttributeError(f"a fitted {self.step.verb} has no `{name}`; see its `table()` and `state`")
        return getattr(self.state, name)

    def __repr__(self) -> str:
        return f"<fitted {self.step.describe(self.columns)}>"

    def apply(self, method: Callable[[pl.LazyFrame, "Fitted[State]"], pl.LazyFrame], frame: FrameT) -> FrameT:
        """One of the step's ways to transform, with its inputs read as at fit and its outputs put in their places."""
        with error_context(self.step.verb):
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


def keeping_scratch(
    fitted: Fitted[Any], plan: pl.LazyFrame, apply: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> pl.LazyFrame:
    """`apply`, which runs the step, except that a step such as `keep` spares the working columns."""
    if not fitted.step.drops_others:
        return apply(plan)
    kept = fitted.layout(plan.collect_schema())
    return plan.select(as_selector(list(kept)) | cs.starts_with(scratch_name("", {})))
