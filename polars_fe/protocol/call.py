"""A step with the columns that it was called on: how selectors become names, and what a schema can refuse."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import NUMBERS, SCALARS
from polars_fe.columns.names import (
    Columns,
    Schema,
    absence_errors,
    as_list,
    check_kinds,
    is_expression,
    kind_errors,
    names_in,
    parts_of_choice,
    plain_names,
)
from polars_fe.errors import FeatureError, error_context, quote, raise_all
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.options import allows, lost_options
from polars_fe.protocol.outputs import layout
from polars_fe.protocol.roles import DeclaredColumns, Role, choices
from polars_fe.protocol.step import Context, Fitted, Step, changed, describe, has_own_fit, learns, options_by_column
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame
from polars_fe.summaries.aggregates import Aggregates
from polars_fe.summaries.base import Beside, Found, Summary


class Bound(NamedTuple):
    """A call that has met a schema, and is ready to be fitted."""

    step: Step[Any]
    columns: list[str]
    schema: Schema
    context: Context
    summary: Summary[Any] | None
    idle: bool = False
    """Whether its selector matched nothing."""

    @property
    def fits_itself(self) -> bool:
        return not self.idle and has_own_fit(self.step)

    @property
    def fit_columns(self) -> list[str]:
        """What a step that `fits_itself` is given."""
        return [*self.step.roles.inputs(self.columns), *self.step.roles.fit_only, *self.context.copies.values()]

    def fitted_on(self, frame: Frame) -> Fitted[Any]:
        """The fitted step, from its own `fit`."""
        with error_context(self.step.verb):
            return self.with_state(self.step.fit(frame, self.columns, self.context))

    def places(self, beside: Beside) -> pl.Series | None:
        """The number of each row's group, if the step's summary has found that and its outputs can use it."""
        keys = self.step.roles.keys
        is_known = keys and isinstance(self.summary, Aggregates) and not self.step.traits.drops_rows
        return beside.grouped(*keys).places if is_known else None

    def finished(self, found: Found) -> Fitted[Any]:
        """The fitted step, from what its summary found."""
        if self.idle:
            return Fitted(step=self.step, columns=[], schema={}, state=None, idle=True)
        with error_context(self.step.verb):
            return self.with_state(self.step.finish(found, self.schema, self.columns, self.context))

    def with_state(self, state: Any) -> Fitted[Any]:
        inputs = {name: self.schema[name] for name in self.step.needed(self.columns, state)}
        empty = [name for name in inputs if name in self.context.empty]
        return Fitted(step=self.step, columns=self.columns, schema=inputs, state=state, empty=empty)


class Call(NamedTuple):
    """A verb as the user wrote it."""

    step: Step[Any]
    columns: Columns | None
    """None for a step that finds its own inputs."""
    inherited: tuple[str, ...] = ()
    """The options that the call left to its pipeline: a target, event, weight, time or ids."""

    def __repr__(self) -> str:
        return describe(self.step, self.columns)

    def under(self, declared: DeclaredColumns) -> "Call":
        """This call, with what a pipeline declares in the options that it left open."""
        given = {option: value for option, value in contents(self.step).items() if option not in self.inherited}
        return self._replace(step=changed(self.step, **declared.options_for(type(self.step), given)))

    def skipped(self, context: Context) -> Collection[str]:
        """The columns of the pipeline that its selectors leave out."""
        return context.carried if self.step.traits.takes_label_sources else context.labels

    def resolve(self, schema: Schema, labels: Collection[str] = ()) -> tuple[Step[Any], list[str]]:
        """The step and its columns, with every selector turned into names. Nothing is checked."""
        step = self._with_named_keys(schema)
        skip = {*step.roles.keys, *step.roles.fit_only, *labels}
        columns = [] if self.columns is None else names_in(self.columns, schema, skip=skip)
        if step.traits.sorts_columns:
            columns.sort()
        inputs = {}
        for option, choice in choices(step, Role.INPUT).items():
            names = names_in(choice, schema, skip=skip)
            if allows(type(step), option, names):  # An option that holds one name keeps its form.
                inputs[option] = names
        return self._without_unready_labels(changed(step, **inputs), schema, columns), columns

    def bind(self, schema: Schema, labels: Collection[str] = ()) -> tuple[Step[Any], list[str]]:
        """`resolve`, and raise every error that the schema shows."""
        with error_context(self.step.verb):
            step, columns = self._checked(schema, labels)
            if not self._is_idle(columns) and learns(step, schema, columns):
                _check_outputs(step, schema, columns)
            return step, columns

    def prepared(self, schema: Schema, context: Context) -> Bound:
        """`bind` for a fit: with the step's request, and with what it takes from the steps before it."""
        with error_context(self.step.verb):
            call = self
            if self.columns is None and isinstance(self.step, FinalStep):
                call = self._replace(columns=self.step.default_columns(schema, context))
            step, columns = call._checked(schema, self.skipped(context))
            if self._is_idle(columns):
                return Bound(step, columns, schema, context, None, idle=True)
            step = step.completed(columns, context) if isinstance(step, FinalStep) else step
            summary = None if has_own_fit(step) else step.request(schema, columns, context)
            if summary is not None:
                summary.verb = step.verb
            if has_own_fit(step) or (summary is not None and context.in_pipeline):
                _check_outputs(step, schema, columns)
            return Bound(step, columns, schema, context, summary)

    def _is_idle(self, columns: list[str]) -> bool:
        return self.columns is not None and not columns

    def _checked(self, schema: Schema, labels: Collection[str]) -> tuple[Step[Any], list[str]]:
        for option in lost_options(self.step):
            problem = f"was loaded without its `{option}`, {getattr(self.step, option)!r}, so it cannot be refitted"
            raise FeatureError(f"{problem}; build the pipeline again with that option")
        step, columns = self.resolve(schema, labels)
        self._check_inherited(step, schema)
        _check_columns(step, columns, schema)
        if not self._is_idle(columns):
            step.check_schema(schema, columns)
        elif step.traits.drops_others:  # Doing nothing would keep every column.
            raise FeatureError("its choice matches no column, apart from any labels, ids and time; choose at least one")
        return step, columns

    def _with_named_keys(self, schema: Schema) -> Step[Any]:
        """A selector in `by` takes ids too, but no column that the call uses otherwise, such as its own `time`."""
        keys = {}
        for option, choice in choices(self.step, Role.KEY).items():
            if is_expression(choice):
                parts = [] if self.columns is None else plain_names(parts_of_choice(self.columns))
                own = [part for part in parts if isinstance(part, str)]
                used = self.step.roles.named(Role.TARGET, Role.WEIGHT, Role.TIME)
                keys[option] = names_in(choice, schema, skip=[*own, *used])
                if not keys[option]:
                    raise FeatureError(f"`{option}`, {choice}, matches no column; choose at least one")
        return changed(self.step, **keys)

    def _check_inherited(self, step: Step[Any], schema: Schema) -> None:
        """A pipeline's weight and ids must reach the steps that take them."""
        for role in (Role.WEIGHT, Role.FOLD):
            for error in absence_errors(step.roles.named(role), schema):
                for option in choices(step, role).keys() & self.inherited:
                    remedy = f"make it before this step and drop it after, or give the step `{option}=None`"
                    problem = f"{error.problem}, yet it is the step's `{option}`; {remedy}"
                    raise FeatureError(problem, column=error.column)

    def _without_unready_labels(self, step: Step[Any], schema: Schema, columns: list[str]) -> Step[Any]:
        """A step that prepares the declared target or weight, or comes before they are made, does without if it can."""
        if not step.roles.labels:
            return step
        dropped: set[str] = set()
        for role, others in [(Role.TARGET, {"event", *choices(step, Role.WEIGHT)}), (Role.WEIGHT, set())]:
            for option in choices(step, role).keys() & self.inherited:
                name = getattr(step, option)
                is_unready = name in columns or (role is Role.TARGET and name not in schema)
                if is_unready and allows(type(step), option, None):
                    dropped |= {option, *others.intersection(self.inherited)}
        return changed(step, **dict.fromkeys(dropped))


def step_names(steps: Sequence[Step[Any]]) -> list[str]:
    """Their verbs. One that repeats is numbered from 1, as by scikit-learn's `make_pipeline`."""
    totals, seen, names = Counter(step.verb for step in steps), Counter[str](), []
    for step in steps:
        seen[step.verb] += 1
        names.append(step.verb if totals[step.verb] == 1 else f"{step.verb}-{seen[step.verb]}")
    return names


def _check_columns(step: Step[Any], columns: list[str], schema: Schema) -> None:
    roles = step.roles
    others = roles.named(*Role)
    errors = absence_errors([*others, *columns], schema) + kind_errors(columns, schema, step.traits.accepts)
    raise_all(errors + kind_errors([name for name in others if name not in columns], schema, SCALARS))
    check_kinds(as_list(roles.weight), schema, NUMBERS)
    for name in set(roles.labels).intersection(roles.inputs(columns)):
        raise FeatureError("is this step's target or weight, so it cannot be a feature; leave it out", column=name)
    for name in set(roles.named(Role.TARGET)).intersection(roles.named(Role.FOLD)):
        raise FeatureError("is the target, so folds by it would give it away; fold by an id or a time", column=name)
    for option, by_column in options_by_column(step).items():
        for name in by_column.keys() - set(columns):
            raise FeatureError(f"is in `{option}` but not among this step's columns, {quote(columns)}", column=name)


def _check_outputs(step: Step[Any], schema: Schema, columns: list[str]) -> None:
    """Refuse an output that would overwrite a column now, rather than after a long fit."""
    if not step.fits_when_called(schema, columns):
        layout(schema, step.outputs(schema, columns, None), step.dropped(schema, columns, None))
