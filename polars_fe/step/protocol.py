"""The step protocol: what a verb must say about itself to work on every surface."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Generic, TypeVar, cast

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, error_context
from polars_fe.ops.core import Field, Op
from polars_fe.ops.in_polars import expressions, fields
from polars_fe.ops.simpler import NoForm
from polars_fe.records import Record, is_ours
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.step.conform import Inputs
from polars_fe.step.layout import Output, layout
from polars_fe.step.roles import Delay, Reach, Role
from polars_fe.step.settings import Settings
from polars_fe.summaries.base import Found, Summary, summarize

State = TypeVar("State")
Build = Callable[[Plan, "Fitted[Any]"], Mapping[str, pl.Expr]]


@dataclass(frozen=True)
class Context:
    """What a step may know of the pipeline around it."""

    earlier: Sequence["Fitted[Any]"] = ()
    copies: Mapping[tuple[int, str], str] = field(default_factory=dict)
    """For each of `copies_wanted`, the column of the frame that holds it."""
    labels: Collection[str] = ()
    """What a selector skips: the targets, the columns that those are made from, weights, ids and the time."""
    carried: Collection[str] = ()
    """The `labels` that must go on past this step: not the sources of a target that has been made."""
    delays: Mapping[str, Sequence[Delay]] = field(default_factory=dict)
    """For each column that is made from later events, when it is known."""
    empty: Collection[str] = ()
    """The columns in which every value is missing."""
    in_pipeline: bool = False
    """Whether the fitted step will meet other rows."""
    report: Callable[[float], None] = lambda share: None
    """Tells the progress bar which share of this step is done."""


class Step(Settings, Generic[State]):
    """A verb: its fields are its options, and `State` is the plain data that it learns.

    Options are checked against their annotations. Those that name columns have a `Role`. A step says which `outputs` it
    writes, what it must know of the rows (`request` and `finish`), and what it then computes (`operations`). Every
    other method has a default that suits most steps.
    """

    @property
    def reach(self) -> Reach:
        return Reach.NEARBY if self.ordered or self.named(Role.KEY) else Reach.OWN

    @property
    def reads_other_rows(self) -> bool:
        """Whether `transform` of a row needs the rest of its frame."""
        return self.ordered

    @property
    def learns_from_target(self) -> bool:
        """Whether a training row's own target has a part in what becomes of that row."""
        return self.target_column is not None

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        """The columns written. `state` is None before the fit, which only happens unless `fits_when_called`."""
        return []

    def passed(self, columns: Sequence[str], state: State | None) -> Sequence[str]:
        """The columns that it chooses, and leaves as they are."""
        return ()

    def dropped(self, columns: Sequence[str], state: State | None) -> Collection[str]:
        """The columns removed, besides those that an output replaces."""
        return ()

    def needed(self, columns: Sequence[str], state: State) -> list[str]:
        """Those of `input_columns` that `transform` still demands after the fit: not one that it only drops."""
        return self.input_columns(columns)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether the columns of its result depend on the data, so that a LazyFrame must be fitted at once."""
        return False

    def learns(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether its fit reads rows, outside a pipeline."""
        return self.overrides("fit") or self.request(schema, columns, Context()) is not None

    # A step asks for a summary and finishes from it, or else has a `fit` of its own.

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        """What it must know of the rows, if anything."""
        return None

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> State:
        """The state, from what the summary found."""
        return cast(State, None)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> State:
        """Learn plain data: records, lists, dicts, scalars, arrays, Series and DataFrames."""
        schema = frame.collect_schema()
        summary = self.request(schema, columns, context)
        return self.finish({} if summary is None else summarize(frame, summary), schema, columns, context)

    def warnings(self, state: State) -> Iterable[str]:
        """What the user should know of a fit."""
        return ()

    # It gives an operation for each output, which every runtime can run. Failing that it gives a polars expression for
    # each, or has a `transform` of its own.

    def operations(self, inputs: Mapping[str, Field], fitted: "Fitted[State]") -> Mapping[str, Op]:
        """The outputs by name."""
        return {}

    def build(self, plan: Plan, fitted: "Fitted[State]") -> Mapping[str, pl.Expr]:
        """The outputs by name, from `plan.column` of the inputs."""
        return expressions(self.operations(fields(plan, fitted.schema), fitted), plan, self.verb)

    def build_training(self, plan: Plan, fitted: "Fitted[State]") -> Mapping[str, pl.Expr]:
        """`build` for the rows that were fitted, where they differ."""
        return self.build(plan, fitted)

    def kept_rows(self, plan: Plan, fitted: "Fitted[State]") -> pl.Expr | None:
        """The training rows that stay, for a step that `drops_rows`."""
        return None

    def transform(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """Add the outputs to the frame. Arranging and dropping columns, working ones included, is done afterwards."""
        return _with_outputs(frame, partial(self.build, fitted=fitted))

    def transform_training(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """`transform` for the rows that were fitted, where they differ. They may now come in another order."""
        if self.overrides("build_training"):
            return _with_outputs(frame, partial(self.build_training, fitted=fitted))
        return self.transform(frame, fitted)

    def overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Step, method)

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


class Keeping(Step[State]):
    """A step that drops every column but some, also those that its fit never saw."""

    def kept(self, columns: Sequence[str], state: State) -> Collection[str]:
        raise NotImplementedError


class Fitted(Record, Generic[State]):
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
        if self.idle:
            return pl.DataFrame(schema={"column": pl.String})
        return type(self.step).table(self.step, self)  # A join also has an option of that name.

    def plot(self, columns: str | Sequence[str] | None = None) -> Any:
        """An Altair chart of the bins, points, scores or components: of `columns`, or else of the strongest."""
        from polars_fe.plot.steps import plot

        return plot(self, columns)

    def transform(self, frame: FrameT) -> FrameT:
        """Apply the step to `frame`, which may hold any rows."""
        return self.apply(frame)

    def transform_training(self, frame: FrameT) -> FrameT:
        """Apply the step to the rows that it was fitted on."""
        return self.apply(frame, training=True)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the step on `frame`."""
        with error_context(self.step.verb):
            check_frame(frame)
            return frame if self.idle else like(frame, self.step.inverse(frame.lazy(), self))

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
        return layout(schema, self.outputs, self.removed(schema))

    def removed(self, names: Collection[str]) -> Collection[str]:
        """Of a frame's columns, those that it drops, besides any that an output replaces."""
        if self.idle:
            return ()
        if isinstance(self.step, Keeping):
            return set(names).difference(self.step.kept(self.columns, self.state))
        return self.step.dropped(self.columns, self.state)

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

    def selection(self) -> pl.DataFrame:
        """Of a scorecard with `select`: each `step`, its `column` and `action`, and the `reason` that one is out."""
        table: pl.DataFrame = self._learned("selection")()
        return table

    def penalty_path(self) -> pl.DataFrame:
        """Of `select_model` with `penalties`: each `alpha` or `C`, the number `kept` at it, and those `columns`."""
        table: pl.DataFrame = self._learned("penalty_path")()
        return table

    def _learned(self, name: str) -> Any:
        if not hasattr(self.state, name):
            raise AttributeError(f"a fitted {self.step.verb} has no `{name}`; see its `table()` and `state`")
        return getattr(self.state, name)

    def __repr__(self) -> str:
        return f"<fitted {self.step.describe(self.columns)}>"

    def apply(self, frame: FrameT, *, training: bool = False, streaming: bool = True) -> FrameT:
        with error_context(self.step.verb):
            check_frame(frame)
            if self.idle:
                return frame
            plan = Plan(frame.collect_schema())
            self.extend(plan, training=training)
            return like(frame, plan.apply(frame), streaming=streaming)

    def extend(self, plan: Plan, *, training: bool = False, build: Build | None = None) -> None:
        """Add the step to a plan, with its inputs read as at fit and its outputs put in their places.

        `build` stands in for the step's own.
        """
        if self.idle:
            return
        with error_context(self.step.verb):
            step, readings = self.step, self.inputs.read(plan)
            names = list(self.layout(plan.schema))
            left = {each.name: name for each in self.outputs if (name := each.source or each.replaces) in readings.left}
            if build or (is_ours(type(step)) and not step.overrides("transform")):
                view = plan.reading(readings.expressions)
                build = build or (step.build_training if training else step.build)
                results, kept = build(view, self), step.kept_rows(view, self) if training else None
            else:
                results, kept = self._by_names(plan, readings.expressions, training=training), None
            if kept is not None:
                kept = plan.keep(kept)
            plan.write({**results, **{name: plan.column(source).expr for name, source in left.items() if source}})
            plan.arrange(names)
            if kept is not None:
                plan.filter(kept)

    def operations(self, inputs: Mapping[str, Field]) -> Mapping[str, Op]:
        """The outputs for another runtime."""
        step, theirs = self.step, [cls for cls in type(self.step).__mro__ if not is_ours(cls)]
        # A user's own `build` or `transform` may compute something else than the operations that it inherits.
        is_own = any(method in vars(cls) for cls in theirs for method in ("build", "transform"))
        if is_own or (self.outputs and not step.overrides("operations")):
            raise NoForm("")
        return step.operations(inputs, self)

    def reading(self, plan: Plan) -> Plan:
        """A view of the plan with the inputs as the step reads them: present, and of the kinds that were fitted."""
        with error_context(self.step.verb):
            return plan.reading(self.inputs.read(plan).expressions)

    def _by_names(self, plan: Plan, converted: Mapping[str, pl.Expr], *, training: bool) -> dict[str, pl.Expr]:
        """A user's step may read columns by their names, so it gets a frame. Only cross-fitting may see the target."""
        step = self.step
        sees_target = training and (step.overrides("transform_training") or step.overrides("build_training"))
        unseen = [] if sees_target else [name for name in step.named(Role.TARGET) if name in plan.schema]
        try:
            return plan.through(
                lambda frame: (step.transform_training if training else step.transform)(frame, self),
                converted,
                unseen,
                [output.name for output in self.outputs],
            )
        except (pl.exceptions.ColumnNotFoundError, KeyError) as error:
            for name in (name for name in unseen if name in str(error).partition("\n")[0]):
                problem = "is the target, which only `fit` may read, or the label would leak into a feature"
                raise FeatureError(problem, column=name) from None
            raise


def _with_outputs(frame: pl.LazyFrame, build: Callable[[Plan], Mapping[str, pl.Expr]]) -> pl.LazyFrame:
    plan = Plan(frame.collect_schema())
    plan.write(build(plan))
    return plan.apply(frame)
