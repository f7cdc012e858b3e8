"""The step protocol: what a verb says about itself to work on every surface, and a step with what it learned."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import cache, cached_property
from inspect import get_annotations
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, get_origin

import polars as pl

from polars_fe.columns.names import (
    Columns,
    Schema,
    check_choice,
    is_choice,
    is_expression,
    parts_of_choice,
    plain_names,
)
from polars_fe.columns.plan import Plan, Results
from polars_fe.columns.target import Labels, read_labels
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops import in_polars
from polars_fe.ops.core import Field, Op
from polars_fe.ops.simpler import NoForm
from polars_fe.protocol.distinct import build_on_distinct
from polars_fe.protocol.inputs import Inputs
from polars_fe.protocol.options import checked, lost_options
from polars_fe.protocol.outputs import Output, layout, schema_of
from polars_fe.protocol.roles import Role, Roles, names_by_role, roles_of
from polars_fe.protocol.traits import Delay, Reach, Traits
from polars_fe.records import Record, contents, once_for_each_class
from polars_fe.runtime.frames import Frame, FrameT, check_frame, like
from polars_fe.runtime.tasks import Tasks
from polars_fe.summaries.base import Found, Summary, summarize

State = TypeVar("State")
Build = Callable[[Plan, "Fitted[Any]"], Results]


@dataclass(frozen=True)
class Context:
    """What a step's fit may know of the pipeline around it."""

    earlier: Sequence["Fitted[Any]"] = ()
    copies: Mapping[tuple[int, str], str] = field(default_factory=dict)
    """For each of a `FinalStep`'s `copies_wanted`, the column of the frame that holds it."""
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
    used_once: bool = False
    """Whether it is dropped once it has transformed the rows of its fit, and so needs to learn for no others."""
    apart: bool = False
    """Whether its first key stands for the groups of `.over()` or `.agg()`, each of which is a frame of its own."""
    report: Callable[[float], None] = lambda share: None
    """Tells the progress bar which share of this step is done."""
    warn: Callable[[str], None] = lambda problem: None
    """Tells the user of a problem. It stays silent when the same step is fitted again, as for a fold."""
    tasks: Tasks = field(default_factory=Tasks)
    """Where a `FinalStep` runs whatever reads rows, since its `fit` may be called far from them."""


class Step(Record, Generic[State]):
    """A verb. Its fields are its options, and `State` is the plain data that it learns.

    A step says which columns it writes (`outputs`), what it must know of the rows (`request`), what it learns from that
    (`finish`), and what it then computes (`operations`). Every other method has a default that suits most steps. What
    the engine must know of it is in its `Traits`, and the options that name columns have a `Role`.

    A step of your own may have `fit` in place of `request` and `finish`. This one learns nothing:

    >>> class Total(fe.Step):
    ...     def outputs(self, schema, columns, state):
    ...         return [fe.Output("total", pl.Float64())]
    ...
    ...     def operations(self, inputs, fitted):
    ...         return {"total": sum(inputs[name].number.fill(0) for name in fitted.columns)}
    >>> fe.Pipeline().add(Total(), ["a", "b"]).fit_transform(pl.DataFrame({"a": [1, 2], "b": [3, None]})).rows()
    [(1, 3, 4.0), (2, None, 2.0)]
    """

    object_options: ClassVar[tuple[str, ...]] = ()
    """The options that may hold a Python object, such as an estimator. Only the fit may use it, as it is not saved."""
    _stated: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls, **traits: Any) -> None:
        _check_members(cls, traits)
        cls._stated = traits
        super().__init_subclass__()

    def __post_init__(self) -> None:
        lost, roles, has_selector_keys = lost_options(self), roles_of(type(self)), False
        with error_context(self.verb):
            for name, default in _defaults(type(self)).items():
                value = getattr(self, name)
                if value is default or name in lost:
                    continue
                value = plain_names(value) if name in roles else value
                if roles.get(name) is Role.KEY and is_expression(value):
                    value, has_selector_keys = _checked_keys(name, value), True
                else:
                    value = checked(type(self), name, value)
                if roles.get(name) is Role.INPUT and is_expression(value):
                    check_choice(value)
                object.__setattr__(self, name, value)
            if not (lost or has_selector_keys):  # Selectors become names later, and then this runs again.
                self.check_options()

    def __repr__(self) -> str:
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        return contents(self)  # Not what it has cached, so that its hash in scikit-learn survives a fit.

    @property
    def verb(self) -> str:
        """The name of its class in snake case."""
        return _snake_case(type(self).__name__)

    @cached_property
    def roles(self) -> Roles:
        return Roles.of(names_by_role(self))

    @cached_property
    def traits(self) -> Traits:
        stated = stated_traits(type(self))
        has_keys, has_target = bool(self.roles.by_role.get(Role.KEY)), self.roles.target is not None
        if not any(map(callable, stated.values())):
            return _fixed_traits(cast(Any, type(self)), has_keys, has_target)
        own = {name: each(self) if callable(each) else each for name, each in stated.items()}
        return _with_defaults(own, has_keys, has_target)

    # What it takes.

    def check_options(self) -> None:
        """Refuse options that do not hold together. Each one has been checked against its annotation."""

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        """Refuse options that do not suit these columns, whose presence and kinds have been checked."""

    def narrowed(self, *, columns: Collection[str] | None = None, outputs: Collection[str] | None = None) -> Self:
        """This step without the options that are meant for other `columns`, or that serve other `outputs`."""
        options = {}
        for name, by_column in options_by_column(self).items() if columns is not None else ():
            options[name] = {column: value for column, value in by_column.items() if column in (columns or ())}
        return changed(self, **options)

    # What it writes, drops and needs. Before the fit, `state` is None.

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        """The columns that it writes."""
        return []

    def dropped(self, present: Collection[str], columns: Sequence[str], state: State | None) -> Collection[str]:
        """The columns that it removes from a frame with those `present`, besides any that an output replaces."""
        return ()

    def needed(self, columns: Sequence[str], state: State) -> list[str]:
        """The columns that `transform` still reads after the fit: not one that it only drops."""
        return self.roles.inputs(columns)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether the data decide which columns its result has, so that a LazyFrame must be fitted at once."""
        return False

    # What it learns. It asks for a summary and finishes from that, or else it has a `fit` of its own.

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        """What it must know of the rows, if anything."""
        return None

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> State:
        """The state, from what the summary found: records, lists, dicts, scalars, arrays, Series and DataFrames."""
        return cast(State, None)

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> State:
        """The state, from a frame of its `columns` and of those that its options name."""
        schema = frame.collect_schema()
        summary = self.request(schema, columns, context)
        return self.finish({} if summary is None else summarize(frame, summary), schema, columns, context)

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        """Its target and weights as arrays, from a frame that holds them."""
        target, weight = self.roles.target, self.roles.weight
        event = getattr(self, "event", None) if target else None
        return read_labels(frame, target=target, event=event, weight=weight, kinds=self.traits.targets)

    # What it computes, and how it is shown.

    def operations(self, inputs: Mapping[str, Field], fitted: "Fitted[State]") -> Mapping[str, Op]:
        """An operation for each output, by name. Every runtime can run these."""
        return {}

    def build(self, plan: Plan, fitted: "Fitted[State]") -> Results:
        """A polars expression for each output. Override it only for what operations cannot say: exports refuse that."""
        inputs = in_polars.fields(plan, fitted.schema)
        return in_polars.expressions(self.operations(inputs, fitted), plan, self.verb)

    def inverse(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """The frame with this step undone."""
        raise FeatureError("has no inverse; call `inverse_transform` on just the steps that do, as `pipe.steps[i]`")

    def learned_table(self, fitted: "Fitted[State]") -> pl.DataFrame:
        """What it learned, for people."""
        return pl.DataFrame({"column": fitted.columns}, schema={"column": pl.String})


AnyStep = TypeVar("AnyStep", bound=Step[Any])


def changed(step: AnyStep, /, **options: Any) -> AnyStep:
    """The step with other options, or the same object if there are none."""
    return replace(step, **options) if options else step


def describe(step: Step[Any], columns: object = None) -> str:
    """The call that makes a step, without the options that are left at their defaults."""
    parts, defaults = [] if columns is None else [repr(columns)], _defaults(type(step))
    for name, value in contents(step).items():
        if defaults[name] is MISSING or repr(value) != repr(defaults[name]):
            parts.append(f"{name}={value!r}")
    return f"{step.verb}({', '.join(parts)})"


def has_own_fit(step: Step[Any]) -> bool:
    return type(step).fit is not Step.fit


def learns(step: Step[Any], schema: Schema, columns: Sequence[str]) -> bool:
    """Whether a step's fit reads rows, outside a pipeline."""
    return has_own_fit(step) or step.request(schema, columns, Context()) is not None


def options_by_column(step: Step[Any]) -> dict[str, Mapping[str, Any]]:
    """The options that were given as a dict by column."""
    return {name: value for name in step.traits.per_column if isinstance(value := getattr(step, name), Mapping)}


def planned_outputs(step: Step[Any], schema: Schema, columns: Sequence[str]) -> list[Output]:
    """A step's outputs as far as they are known before its fit. Their dtypes need not be right."""
    if step.fits_when_called(schema, columns):
        return []
    return step.outputs({} if step.traits.lists_outputs else schema, columns, None)


def sources_of(step: Step[Any], output: Output, columns: Sequence[str]) -> Sequence[str]:
    """The columns that one output of a step is made from."""
    if output.reads is not None:
        return output.reads
    return step.roles.inputs(columns if output.source is None else [output.source])


def _checked_keys(option: str, choice: Columns) -> Columns:
    for part in parts_of_choice(choice):
        if not is_choice(part):
            remedy = "make that column first, as with `derive`"
            raise FeatureError(f"in a pipeline `{option}` takes names and selectors; got {quote([part])}; {remedy}")
    return check_choice(choice)


def _check_members(cls: type, traits: Mapping[str, Any]) -> None:
    """Refuse a class whose options would hide a method, or that defines what the engine would never look at."""
    known = Traits.__dataclass_fields__
    for name in traits.keys() - known.keys():
        raise TypeError(f"{cls.__name__}: `{name}` is not a trait; see help(fe.Traits)")
    options = [name for name, hint in get_annotations(cls).items() if ClassVar not in (hint, get_origin(hint))]
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if base is cls or not issubclass(base, Step):  # A mixin has had no check of its own.
            members |= vars(base)
    for name, member in members.items():
        if name in known and name not in options and name not in getattr(cls, "__dataclass_fields__", ()):
            raise TypeError(f"{cls.__name__}: `{name}` is a trait; state it beside the bases, as `{name}=...`")
        if name in _NEVER_CALLED and name not in options and callable(member):
            raise TypeError(f"{cls.__name__}: a step has no method `{name}`; define `{_NEVER_CALLED[name]}`")
    for name in options:
        for base in cls.__mro__[1:]:
            if hasattr(vars(base).get(name), "__get__") and name not in getattr(base, "__dataclass_fields__", ()):
                raise TypeError(f"{cls.__name__}: `{name}` is a member of {base.__name__}; rename the option")


_NEVER_CALLED = {"check": "check_options", "table": "learned_table"}
_NEVER_CALLED |= dict.fromkeys(["transform", "transform_training", "build_training", "kept_rows"], "build")
"""Methods that a step might be expected to have. Ignoring one in silence would give wrong rows."""


@once_for_each_class
def stated_traits(cls: type) -> dict[str, Any]:
    """The traits that a class and its bases state. The nearest class wins."""
    stated: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        stated |= vars(base).get("_stated", {})
    return stated


@cache
def _fixed_traits(cls: type, has_keys: bool, has_target: bool) -> Traits:
    return _with_defaults(stated_traits(cls), has_keys, has_target)


def _with_defaults(stated: Mapping[str, Any], has_keys: bool, has_target: bool) -> Traits:
    """With the traits that follow from others, or from the roles."""
    ordered = stated.get("ordered", False)
    defaults = {
        "reach": Reach.NEARBY if ordered or has_keys else Reach.OWN,
        "reads_other_rows": ordered,
        "keeps_codes": stated.get("moves_values", False),
        "learns_from_target": has_target,
    }
    return Traits(**{**defaults, **stated})


@once_for_each_class
def _defaults(cls: Any) -> dict[str, Any]:
    return {option.name: option.default for option in fields(cls)}


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


class Fitted(Record, Generic[State]):
    """A step with what it learned."""

    step: Step[State]
    columns: list[str]
    schema: dict[str, pl.DataType]
    """The columns that `transform` reads, with their dtypes at fit."""
    state: State
    idle: bool = False
    """Whether the selector matched nothing, so that there is no state and nothing to do."""
    empty: Sequence[str] = ()
    """The inputs that had no value at fit."""

    def __repr__(self) -> str:
        return f"<fitted {describe(self.step, self.columns)}>"

    def table(self) -> pl.DataFrame:
        """What the step learned."""
        return pl.DataFrame(schema={"column": pl.String}) if self.idle else self.step.learned_table(self)

    def transform(self, frame: FrameT) -> FrameT:
        """Apply the step to `frame`, which may hold any rows."""
        return self._applied(frame, training=False)

    def transform_training(self, frame: FrameT) -> FrameT:
        """Apply the step to the rows that it was fitted on."""
        return self._applied(frame, training=True)

    def inverse_transform(self, frame: FrameT) -> FrameT:
        """Undo the step on `frame`."""
        with error_context(self.step.verb):
            check_frame(frame)
            return frame if self.idle else like(frame, self.step.inverse(frame.lazy(), self))

    # The columns that it reads and writes.

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.step, self.columns, self.schema, self.empty, learned=self.state is not None)

    @cached_property
    def outputs(self) -> list[Output]:
        return [] if self.idle else self.step.outputs(self.schema, self.columns, self.state)

    @property
    def passed(self) -> Sequence[str]:
        """The columns that it chose, and leaves as they are."""
        return self.step.needed(self.columns, self.state) if self.step.traits.selects and not self.idle else ()

    def sources(self, outputs: Iterable[Output]) -> set[str]:
        """The columns from which `transform` makes these outputs."""
        found: set[str] = set()
        for output in {(each.source, each.reads): each for each in outputs}.values():
            found.update(sources_of(self.step, output, self.columns))
        return {name for name in found if name in self.schema}

    def sources_of(self, names: Collection[str]) -> set[str]:
        return self.sources(output for output in self.outputs if output.name in names)

    def removed(self, names: Collection[str]) -> Collection[str]:
        """Of a frame's columns, those that it drops, besides any that an output replaces."""
        return () if self.idle else self.step.dropped(names, self.columns, self.state)

    def layout(self, schema: Schema) -> dict[str, pl.DataType]:
        """The columns that `transform` makes of these."""
        return layout(schema, self.outputs, self.removed(schema))

    # Running it.

    def extend(self, plan: Plan, *, training: bool = False, build: Build | None = None) -> None:
        """Add the step to a plan, with its inputs read as at fit and its outputs put in their places.

        `build` stands in for the step's own.
        """
        if self.idle:
            return
        with error_context(self.step.verb):
            readings, names = self.inputs.read(plan), list(self.layout(plan.schema))
            with plan.for_step(readings.expressions, self._readable(training), self._refusal, training=training):
                # The outputs of a group of columns are known to have their dtypes, which spares polars a query.
                dtypes = schema_of(self.outputs) if self.step.traits.columns_alike else {}
                results = plan.placed((build or build_on_distinct)(plan, self), dtypes)
            for name in sorted(results.keys() ^ {output.name for output in self.outputs}):
                problem = (
                    "is computed, but is not among the step's `outputs`" if name in results else "is never computed"
                )
                raise FeatureError(
                    f"{problem}; `outputs` must list exactly the columns that the step computes", column=name
                )
            for output in self.outputs if readings.left else ():
                if (source := output.source or output.replaces) in readings.left:
                    results |= plan.placed({output.name: plan.column(source).expr})
            plan.put(results)
            plan.arrange(names)

    def reading(self, plan: Plan) -> Plan:
        """A view of the plan with the inputs as the step reads them: present, and of the kinds that were fitted."""
        with error_context(self.step.verb):
            return plan.reading(self.inputs.read(plan).expressions)

    def operations(self, inputs: Mapping[str, Field]) -> Mapping[str, Op]:
        """The outputs for a runtime other than polars."""
        # A `build` may compute something else than the operations that its class inherits.
        nearest = next(vars(cls) for cls in type(self.step).__mro__ if vars(cls).keys() & {"build", "operations"})
        is_built = "operations" not in nearest and not self.step.traits.drops_rows
        if is_built or (self.outputs and nearest.get("operations", Step.operations) is Step.operations):
            raise NoForm("")
        return self.step.operations(inputs, self)

    def _applied(self, frame: FrameT, *, training: bool) -> FrameT:
        with error_context(self.step.verb):
            check_frame(frame)
            if self.idle:
                return frame
            plan = Plan(frame.collect_schema())
            self.extend(plan, training=training)
            return like(frame, plan.apply(frame))

    def _readable(self, training: bool) -> Collection[str] | None:
        """The columns that `build` may read, or None for all. A pipeline is free to leave any other out."""
        traits, roles = self.step.traits, self.step.roles
        if traits.reads_other_rows or (training and traits.reads_whole_rows):
            return None
        if training and (traits.differs_in_training or traits.drops_rows):
            return {*roles.inputs(self.columns), *roles.fit_only}
        return self.schema

    def _refusal(self, name: str) -> FeatureError:
        if name in self.step.roles.named(Role.TARGET):
            problem = "is the target, which only `fit` may read, or the label would leak into a feature"
        else:
            problem = "is read by the step, but is none of its inputs; name it in an option that has fe.Role.INPUT"
        return FeatureError(problem, column=name)
