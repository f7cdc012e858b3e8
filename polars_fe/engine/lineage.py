"""Tracing a pipeline's result back to the columns that it is made from, so that no other is asked for or computed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.engine.final_result import FinalResult, final_results
from polars_fe.ops.core import Op, as_op, named
from polars_fe.protocol.bases.final import spare_columns
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Build, Fitted
from polars_fe.protocol.traits import Reach


class Stage(NamedTuple):
    """A fitted step, with what the rest of the pipeline wants of it."""

    fitted: Fitted[Any]
    """Without the columns that it need not work on, where it can leave them out."""
    live: frozenset[str]
    """The outputs that reach the result, themselves or through later steps."""
    reads: frozenset[str]
    """The columns that those are made from."""
    unused: frozenset[str]
    """The step's other inputs, of which nothing reaches the result."""
    unmade: frozenset[str]
    """The labels that it writes although it lacks their inputs."""
    final_result: FinalResult | None = None

    @property
    def in_use(self) -> Fitted[Any]:
        """The step with only the inputs that it `reads`, to look at those. The others may not have been prepared."""
        schema = {name: dtype for name, dtype in self.fitted.schema.items() if name in self.reads}
        return replace(self.fitted, columns=[name for name in self.fitted.columns if name in schema], schema=schema)

    def extend(self, plan: Plan, build: Build | None = None) -> None:
        """`Fitted.extend`, with nulls for the inputs that it can do without."""
        blank, gone = self._blank_and_gone(plan.schema)
        plan.write({name: pl.lit(None, self.fitted.schema[name]) for name in blank})
        self.fitted.extend(plan, build=build)
        plan.drop(gone)

    def operations(self, columns: Mapping[str, Op]) -> dict[str, Op]:
        """Its `live` outputs, from the columns so far."""
        if self.fitted.outputs and not self.live:
            return {}
        inputs = {}
        for name, dtype in self.fitted.schema.items():
            # An input that is absent, or that the fit read as nulls, feeds nothing.
            is_read = name in self.reads and (dtype != pl.Null or columns[name].dtype == pl.Null)
            inputs[name] = named(name, columns[name] if is_read else as_op(None).cast(dtype))
        return {name: op for name, op in self.fitted.operations(inputs).items() if name in self.live}

    def names_after(self, names: Collection[str]) -> Collection[str]:
        """The columns that `extend` leaves of these."""
        blank, gone = self._blank_and_gone(names)
        after = self.fitted.layout(dict.fromkeys([*names, *blank], pl.Null()))
        for name in gone:
            after.pop(name, None)
        return after

    def _blank_and_gone(self, present: Collection[str]) -> tuple[list[str], Collection[str]]:
        schema = self.fitted.schema
        if len(self.reads) == len(schema):
            return [], ()
        blank = [name for name in schema if name in self.unused or (name not in self.reads and name not in present)]
        return blank, self.unmade.union(blank) - self.live


class Lineage(NamedTuple):
    stages: list[Stage]
    inputs: frozenset[str]

    @classmethod
    def of(
        cls,
        steps: Sequence[Fitted[Any]],
        *,
        optional: Sequence[Collection[str]] = (),
        history: bool = False,
        only: Collection[str] | None = None,
        declared: DeclaredColumns | None = None,
    ) -> "Lineage":
        """`optional` has, for each step, the columns that it leaves out of the result unless a later step reads them.

        With a `history`, a window over earlier rows needs only its keys. With `only`, no other result is wanted.
        """
        # Going backwards: the names that pass from here into the result untouched, and those that later steps read.
        passing = {name for step in steps for name in [*step.schema, *(output.name for output in step.outputs)]}
        passing = passing if only is None else set(only)
        wanted: set[str] = set()
        # The same for the given columns, which go round the steps up to a final one.
        passing_round, wanted_round = set[str](), set[str]()
        stages, concluded = [], final_results(steps, declared or DeclaredColumns())
        for place in reversed(range(len(steps))):
            step, left_out = steps[place], optional[place] if optional else ()
            if (final_result := concluded.get(place)) is not None:
                passing, wanted = passing | passing_round, wanted | wanted_round
                passing_round, wanted_round = (
                    set(final_result.not_dropped(passing - final_result.own)),
                    wanted - final_result.own,
                )
                passing, wanted = passing & final_result.own, wanted & final_result.own
                if only is None and (passing or wanted):
                    passing.update(spare_columns(step))  # So that `monitor` counts every column of a card.
            written = {output.name for output in step.outputs}
            needed = passing.difference(left_out) | wanted
            live = written & needed
            reads = _reads(step, live, needed)
            if history and live and step.step.traits.reach is Reach.EARLIER:
                reads &= set(step.step.roles.keys)
            passing = passing - (written - (written - live).intersection(left_out)) - _removed(step, passing)
            wanted = (wanted - written) | reads
            step = narrowed(step, live, reads)
            unused = step.schema.keys() - passing - wanted - step.sources_of(live)
            unmade = {output.name for output in step.outputs}.intersection(left_out) - live
            stages.append(
                Stage(step, frozenset(live), frozenset(reads), frozenset(unused), frozenset(unmade), final_result)
            )
        return cls(stages[::-1], frozenset(wanted | wanted_round))

    @property
    def final_results(self) -> Mapping[int, FinalResult]:
        return {place: stage.final_result for place, stage in enumerate(self.stages) if stage.final_result is not None}

    @property
    def made(self) -> Collection[str]:
        """The names under which the result, if it has them, holds something other than it was given."""
        made: dict[str, None] = {}
        given = made
        for stage in self.stages:
            made = made | dict.fromkeys(stage.live)
            if stage.final_result is not None:
                given = made = stage.final_result.result(given, made)
        return made


def _reads(step: Fitted[Any], live: set[str], needed: set[str]) -> set[str]:
    if step.outputs:
        return step.sources_of(live)
    # A step that neither writes nor chooses can only be there to check what it reads.
    return needed.intersection(step.passed) if step.passed else set(step.schema)


def _removed(step: Fitted[Any], names: Collection[str]) -> set[str]:
    replaced = {output.replaces for output in step.outputs if output.replaces not in (None, output.name)}
    return {name for name in [*replaced, *step.removed(names)] if name is not None}


def narrowed(step: Fitted[Any], live: Collection[str], reads: Collection[str]) -> Fitted[Any]:
    """The step without the work that is not needed."""
    if step.passed:
        return replace(step, schema={name: dtype for name, dtype in step.schema.items() if name in reads})
    if len(live) == len(step.outputs):
        return step
    needed = {output.source for output in step.outputs if output.name in live}
    options, columns = step.step.narrowed(outputs=live), step.columns
    if options.traits.by_column and None not in needed:
        columns = [name for name in columns if name in needed]
    elif options is step.step:
        return step
    inputs = options.needed(columns, step.state) if live else []
    schema = {name: step.schema[name] for name in inputs}
    return replace(step, step=options, columns=columns, schema=schema, idle=not live)
