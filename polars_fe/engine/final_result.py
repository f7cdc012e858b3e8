"""The result of a final step, such as a scorecard: the columns as they were given, and then its own.

It is worked out from the steps and never stored, so a slice or a sum gives back the columns that it was given.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import polars as pl

from polars_fe.columns.names import as_list, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError
from polars_fe.protocol.bases.final import carried_by
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import collect

Value = TypeVar("Value")


class FinalResult(NamedTuple):
    steps: Sequence[Fitted[Any]]
    """Those since the pipeline began, or since the last final step. The last one is final."""
    own: frozenset[str]
    """The columns that stay as the steps leave them: the last one's outputs, and labels that were made or prepared."""
    ids: Sequence[str]

    @property
    def outputs(self) -> list[str]:
        return [output.name for output in self.steps[-1].outputs]

    def result(self, given: Mapping[str, Value], now: Mapping[str, Value]) -> dict[str, Value]:
        """Of anything that is known by column, from how it was before the steps and how it is after them."""
        result = {}
        for name in self.not_dropped(given):
            if name not in self.own:
                result[name] = given[name]
            elif name in now:
                result[name] = now[name]
        return result | {name: value for name, value in now.items() if name in self.own}

    def not_dropped(self, given: Collection[str]) -> list[str]:
        """`keep` and the `drop` verbs remove a column for good, also under a new name. A selector does not."""
        origins, gone = {name: name for name in given}, set[str]()
        for fitted in self.steps:
            if fitted.step.traits.drops_others:
                gone.update(fitted.removed(given))
            elif fitted.step.traits.drops_for_good:
                gone.update(origins[name] for name in fitted.removed(origins) if name in origins)
            for output in fitted.outputs:
                if output.replaces in origins and output.replaces == output.source:
                    origins[output.name] = origins[output.replaces]
        return [name for name in given if name not in gone]

    def check_names(self, given: Collection[str]) -> None:
        new = {output.name for output in self.steps[-1].outputs if output.replaces is None}
        for name in sorted(new.intersection(self.not_dropped(given))):
            problem = "would be overwritten; rename it, or `drop` it first"
            raise FeatureError(problem, verb=self.steps[-1].step.verb, column=name)

    def blank_test(self, given: Collection[str]) -> list[str]:
        """The given ids and inputs. A row in which all are missing gets no outputs. Empty if no id is given."""
        ids = [name for name in self.ids if name in given]
        if not ids:
            return []
        inputs = set(self.outputs)
        for fitted in reversed(self.steps):
            inputs = inputs.difference(output.name for output in fitted.outputs) | fitted.sources_of(inputs)
        return [*ids, *(name for name in given if name in inputs and name not in ids)]


def final_results(steps: Sequence[Fitted[Any]], declared: DeclaredColumns) -> dict[int, FinalResult]:
    """By the place of each final step."""
    found: dict[int, FinalResult] = {}
    start, earlier = 0, set[str]()
    for place, fitted in enumerate(steps):
        if (carried := carried_by(fitted)) is not None:
            own = _own_columns(steps[start : place + 1], set(carried), declared.identifiers, earlier)
            found[place] = FinalResult(steps[start : place + 1], frozenset(own), as_list(declared.ids))
            start, earlier = place + 1, {output.name for output in fitted.outputs}
    return found


def _own_columns(
    steps: Sequence[Fitted[Any]], carried: set[str], identifiers: Collection[str], earlier: set[str]
) -> set[str]:
    """`earlier` are the outputs of the final step before. What is made of them stays, such as a first card's score."""
    own: set[str] = set()
    for fitted in steps[:-1]:
        for output in fitted.outputs:
            is_new = output.replaces != output.name
            if output.name in carried:
                if is_new or output.name not in identifiers:
                    own.add(output.name)
            elif is_new and earlier and not earlier.isdisjoint(fitted.sources([output])):
                own.add(output.name)
            else:
                own.discard(output.name)
    return own | {output.name for output in steps[-1].outputs}


def followed(
    columns: dict[str, Value],
    steps: Sequence[Fitted[Any]],
    concluded: Mapping[int, FinalResult],
    advance: Callable[[Fitted[Any], dict[str, Value]], dict[str, Value]],
) -> dict[str, Value]:
    """Something that is known by column, after the steps. `advance` gives a new dict for one step."""
    given = columns
    for place, fitted in enumerate(steps):
        columns = advance(fitted, columns)
        if place in concluded:
            given = columns = concluded[place].result(given, columns)
    return columns


class GivenColumns:
    """Hides a copy of each given column of a plan before a step changes it, while any final steps are `pending`."""

    def __init__(self, plan: Plan, pending: int) -> None:
        self.pending = pending
        self._names = dict.fromkeys(plan.schema)
        self.copies: dict[str, str] = {}

    def save(self, plan: Plan, names: Iterable[str]) -> None:
        for name in names if self.pending else ():
            if name in self._names and name not in self.copies:
                self.copies[name] = scratch_name(f"given{len(self.copies)}", plan.schema)
                plan.hide(self.copies[name], plan.column(name).expr)

    def save_from(self, plan: Plan, fitted: Fitted[Any]) -> None:
        """The columns that a step may change or remove."""
        if self.pending:
            replaced = [output.replaces for output in fitted.outputs if output.replaces is not None]
            self.save(plan, [*fitted.schema, *replaced, *sorted(fitted.removed(plan.schema))])

    def restore(self, plan: Plan, final_result: FinalResult) -> None:
        """Once the final step is in the plan."""
        final_result.check_names(self._names)
        given = {name: plan.column(self.copies.get(name, name)) for name in self._names}
        now = {name: plan.column(name).expr for name in plan.schema if name in final_result.own}
        if tested := final_result.blank_test(given):
            first, *_ = missing = [given[name].missing for name in tested]
            # polars skips a branch that no row takes, so rows that all have their id pay for one test.
            is_blank = plan.keep(pl.when(first).then(pl.all_horizontal(missing)).otherwise(False), pl.Boolean())
            now |= {name: pl.when(~is_blank).then(now[name]) for name in final_result.outputs if name in now}
        result = final_result.result({name: x.expr for name, x in given.items()}, now)
        plan.write(result)
        plan.arrange(result)
        copies = set(self.copies.values())
        plan.hidden = [name for name in plan.hidden if name not in copies]
        self.pending, self._names, self.copies = self.pending - 1, dict.fromkeys(result), {}


def final_frame(final_result: FinalResult, given: pl.DataFrame, now: pl.DataFrame) -> pl.DataFrame:
    """For steps that were applied one by one, to the rows of `given`."""
    plan = Plan(given.schema)
    columns = GivenColumns(plan, 1)
    columns.save(plan, given.columns)
    plan.arrange([])
    plan.write({x.name: pl.lit(x) for x in now if x.name in final_result.own})
    columns.restore(plan, final_result)
    return collect(plan.apply(given))
