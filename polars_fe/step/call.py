"""A step together with the columns it was called on, before it meets data."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, cast

from polars_fe.columns.dtypes import NUMBERS, SCALARS
from polars_fe.columns.names import Columns, Schema, absence_errors, as_list, check_kinds, kind_errors, names_in
from polars_fe.errors import FeatureError, error_context, quote, raise_all
from polars_fe.records import contents
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.kinds import Following, skipped_by
from polars_fe.step.layout import layout
from polars_fe.step.options import Names, allows
from polars_fe.step.protocol import Context, Fitted, Keeping, Step
from polars_fe.step.roles import Role
from polars_fe.summaries.base import Found, Summary


class Bound(NamedTuple):
    """A step that is ready to be fitted."""

    step: Step[Any]
    columns: list[str]
    schema: Schema
    context: Context
    summary: Summary[Any] | None
    idle: bool = False

    @property
    def fits_itself(self) -> bool:
        return not self.idle and self.step.overrides("fit")

    def finished(self, found: Found) -> Fitted[Any]:
        if self.idle:
            return Fitted(step=self.step, columns=[], schema={}, state=None, idle=True)
        with error_context(self.step.verb):
            return self.with_state(self.step.finish(found, self.schema, self.columns, self.context))

    def with_state(self, state: Any) -> Fitted[Any]:
        inputs = {name: self.schema[name] for name in self.step.needed(self.columns, state)}
        empty = [name for name in inputs if name in self.context.empty]
        return Fitted(step=self.step, columns=self.columns, schema=inputs, state=state, empty=empty)


class Call(NamedTuple):
    step: Step[Any]
    columns: Columns | None
    """None for a step that finds its own inputs."""
    inherited: frozenset[str] = frozenset()
    """The options that the call left to its pipeline: a target, event, weight, time or ids."""

    def under(self, declared: DeclaredColumns) -> "Call":
        """This call, with what a pipeline declares in the options that it left open."""
        given = {option: value for option, value in contents(self.step).items() if option not in self.inherited}
        return self._replace(step=self.step.changed(**declared.options_for(type(self.step), given)))

    def resolve(self, schema: Schema, labels: Collection[str] = ()) -> tuple[Step[Any], list[str]]:
        """Turn selectors into names, without checking them."""
        step = self.step
        skip = {*step.key_columns, *step.fit_only_columns, *labels}
        columns = [] if self.columns is None else names_in(self.columns, schema, skip=skip)
        if step.sorts_columns:
            columns.sort()
        inputs = {option: names_in(choice, schema, skip=skip) for option, choice in step.choices(Role.INPUT).items()}
        # An option that holds one name keeps its form.
        inputs = {option: names for option, names in inputs.items() if allows(type(step), option, names)}
        return self._without_unready_labels(step.changed(**inputs), schema, columns), columns

    def bind(self, schema: Schema, labels: Collection[str] = ()) -> tuple[Step[Any], list[str]]:
        """`resolve`, and raise every error that the schema shows."""
        with error_context(self.step.verb):
            for option in self.step.lost_options:
                problem = f"was loaded without its `{option}`, {getattr(self.step, option)!r}, so it cannot be refitted"
                raise FeatureError(f"{problem}; build the pipeline again with that option")
            step, columns = self.resolve(schema, labels)
            self._check_inherited(step, schema)
            _check_columns(step, columns, schema)
            if self._is_idle(columns):
                if isinstance(step, Keeping):  # Doing nothing would keep every column.
                    raise FeatureError(
                        "its choice matches no column, apart from any labels, ids and time; choose at least one"
                    )
                return step, columns
            step.check_schema(schema, columns)
            if step.learns(schema, columns) and not step.fits_when_called(schema, columns):
                layout(schema, step.outputs(schema, columns, None), step.dropped(columns, None))
        return step, columns

    def prepared(self, schema: Schema, context: Context) -> "Bound":
        """`bind`, with what the step takes from those before it."""
        with error_context(self.step.verb):
            chosen = self.columns
            if chosen is None and isinstance(self.step, Following):
                chosen = self.step.default_columns(schema, context)
            step, columns = self._replace(columns=chosen).bind(schema, skipped_by(self.step, context))
            if self._is_idle(columns):
                return Bound(step, columns, schema, context, None, idle=True)
            step = step.completed(columns, context) if isinstance(step, Following) else step
            summary = None if step.overrides("fit") else step.request(schema, columns, context)
            if summary is not None:
                summary.verb = step.verb
            return Bound(step, columns, schema, context, summary)

    def __repr__(self) -> str:
        return self.step.describe(self.columns)

    def _is_idle(self, columns: list[str]) -> bool:
        return self.columns is not None and not columns

    def _check_inherited(self, step: Step[Any], schema: Schema) -> None:
        for option, choice in (step.choices(Role.WEIGHT) | step.choices(Role.FOLD)).items():
            for error in absence_errors(as_list(cast(Names, choice)), schema) if option in self.inherited else ():
                remedy = f"make it before this step and drop it after, or give the step `{option}=None`"
                raise FeatureError(f"{error.problem}, yet it is the step's `{option}`; {remedy}", column=error.column)

    def _without_unready_labels(self, step: Step[Any], schema: Schema, columns: list[str]) -> Step[Any]:
        """A step that prepares the declared target or weight, or comes before they are made, does without if it can."""
        dropped: set[str] = set()
        for role, others in [(Role.TARGET, {"event", *step.choices(Role.WEIGHT)}), (Role.WEIGHT, set())]:
            for option in self.inherited & step.choices(role).keys():
                name = getattr(step, option)
                unready = name in columns or (role is Role.TARGET and name not in schema)
                if unready and allows(type(step), option, None):
                    dropped |= {option, *(others & self.inherited)}
        return step.changed(**dict.fromkeys(dropped))


def step_names(steps: Sequence[Step[Any]]) -> list[str]:
    """Their verbs. One that repeats is numbered from 1, as by scikit-learn's `make_pipeline`."""
    totals, seen, names = Counter(step.verb for step in steps), Counter[str](), []
    for step in steps:
        seen[step.verb] += 1
        names.append(step.verb if totals[step.verb] == 1 else f"{step.verb}-{seen[step.verb]}")
    return names


def _check_columns(step: Step[Any], columns: list[str], schema: Schema) -> None:
    others = step.named(*Role)
    errors = absence_errors([*others, *columns], schema) + kind_errors(columns, schema, step.accepts)
    raise_all(errors + kind_errors([name for name in others if name not in columns], schema, SCALARS))
    check_kinds(as_list(step.weight_column), schema, NUMBERS)
    for name in set(step.label_columns).intersection(step.input_columns(columns)):
        raise FeatureError("is this step's target or weight, so it cannot be a feature; leave it out", column=name)
    for name in set(step.named(Role.TARGET)).intersection(step.named(Role.FOLD)):
        raise FeatureError("is the target, so folds by it would give it away; fold by an id or a time", column=name)
    for option, by_column in step.options_by_column().items():
        for name in by_column.keys() - set(columns):
            raise FeatureError(f"is in `{option}` but not among this step's columns, {quote(columns)}", column=name)
