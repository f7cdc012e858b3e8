"""Fitting again, without the labels of one fold, every step through which the labels reached some columns."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError
from polars_fe.protocol.bases.final import FinalStep, carried_by
from polars_fe.protocol.call import Call
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Context, Fitted, sources_of
from polars_fe.runtime.frames import Frame

Copies = Mapping[tuple[int, str], str]
"""For the place of a step and a column that it read, the name under which a frame holds what the step got."""


class Refit(NamedTuple):
    """A step whose result depends on the labels: it saw them, or it reads what such a step made or chose."""

    place: int
    fitted: Fitted[Any]
    columns: Sequence[str]
    learned: frozenset[str]
    """Its inputs that depend on the labels."""
    results: frozenset[str]
    """The columns that it makes or chooses, and that depend on the labels."""

    @property
    def given(self) -> list[str]:
        """Its other inputs, which are the same in every fold."""
        return [name for name in self.fitted.step.roles.inputs(self.columns) if name not in self.learned]

    @property
    def copied(self) -> list[str]:
        return [*self.given, *(name for name in self.fitted.step.roles.fit_only if name not in self.learned)]


def refits_of(steps: Sequence[Fitted[Any]]) -> list[Refit]:
    refits, learned = [], set[str]()
    for place, fitted in enumerate(steps):
        step, columns, written = fitted.step, fitted.columns, {output.name for output in fitted.outputs}
        results = set()
        if step.traits.learns_from_target:
            results = written.union(fitted.passed)
        elif learned:
            outputs = [each for each in fitted.outputs if not learned.isdisjoint(sources_of(step, each, columns))]
            results, sources = {each.name for each in outputs}, {each.source for each in outputs}
            if step.traits.by_column and None not in sources:
                columns = [name for name in columns if name in sources]
        if results:
            own = learned.intersection(step.roles.inputs(columns))
            refits.append(Refit(place, fitted, columns, frozenset(own), frozenset(results)))
        learned -= written
        if carried_by(fitted) is not None:  # The other columns are as they were given again.
            learned.clear()
        learned |= results
    return refits


def refits_for(steps: Sequence[Fitted[Any]], names: Collection[str]) -> list[Refit]:
    """Only those that these columns come through."""
    needed, wanted = [], set(names)
    for refit in reversed(refits_of(steps)):
        if not wanted.isdisjoint(refit.results):
            needed.append(refit)
            wanted -= refit.results
            wanted |= refit.learned
    return needed[::-1]


def without_fold(
    refits: Sequence[Refit], frame: Frame, copies: Copies, held_out: pl.Expr
) -> tuple[list[Fitted[Any]], pl.LazyFrame]:
    """The steps as they are fitted when the `held_out` rows have no target, and what they make of all rows.

    A column is absent if a selector does not choose it this time.
    """
    schema = frame.collect_schema()
    plan, steps = Plan(schema, schema.names()), []
    if any(
        refit.fitted.step.traits.reads_whole_rows for refit in refits
    ):  # It must tell apart the rows that later steps do.
        names = [copies[refit.place, name] for refit in refits for name in refit.given]
        plan.write({f"{name}_seen": plan.column(name).expr for name in names})
    for refit in refits:
        step = refit.fitted.step
        # A copy may share its name with a column that an earlier step made, and that a later one still reads.
        shadowed = {name: plan.column(name).expr for name in refit.copied if name in plan.schema}
        given = {name: plan.column(copies[refit.place, name]).expr for name in refit.copied}
        given |= {name: pl.lit(None, refit.fitted.schema[name]) for name in refit.fitted.empty if name in given}
        plan.write(given | {name: pl.when(~held_out).then(given[name]) for name in step.roles.named(Role.TARGET)})
        fitted = _fit(refit, plan, frame)
        made = set() if fitted is None else {*fitted.passed, *(output.name for output in fitted.outputs)}
        if fitted is not None and fitted.outputs:
            fitted.extend(plan, training=True)
            steps.append(fitted)
        plan.write({name: expr for name, expr in shadowed.items() if name not in refit.results})
        plan.drop(refit.results - made)
    return steps, plan.apply(frame)


def _fit(refit: Refit, plan: Plan, frame: Frame) -> Fitted[Any] | None:
    """None if it cannot do without the inputs that are absent."""
    columns = [name for name in refit.columns if name in plan.schema]
    call = Call(refit.fitted.step.narrowed(columns=columns), columns if refit.columns else None)
    cause = "it stands on steps with folds of their own"
    if not isinstance(call.step, FinalStep):
        try:
            bound = call.prepared(dict(plan.schema), Context())
            return None if bound.idle else bound.with_state(bound.step.fit(plan.apply(frame), bound.columns, Context()))
        except FeatureError as error:
            if not refit.learned <= plan.schema.keys():
                return None
            cause = error.problem if error.column is None else f"{error.column!r}: {error.problem}"
    problem = f"the earlier {call.step.verb} saw the labels, and cannot be fitted without one fold ({cause})"
    raise FeatureError(f"{problem}; fit it on other rows, as in `steps.fit(other_rows).frozen() + card`")
