"""Tracing a pipeline's result back to the columns that it is made from, so that no other is asked for or computed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from polars_fe.core.bases import KernelStep, StatelessStep, StatisticStep
from polars_fe.core.bases.ordered import OrderedStep
from polars_fe.core.columns import as_selector
from polars_fe.core.fitted import Fitted
from polars_fe.core.step import Output

_COLUMN_BY_COLUMN = (StatelessStep, StatisticStep, KernelStep, OrderedStep)
"""The bases whose `transform` works as well on some of the fitted columns."""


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

    def transform(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        return self.around(plan, self.fitted.transform)

    def around(self, plan: pl.LazyFrame, apply: Callable[[pl.LazyFrame], pl.LazyFrame]) -> pl.LazyFrame:
        """`apply`, with nulls for the inputs that it can do without. polars leaves out the work on those."""
        schema = self.fitted.schema
        if len(self.reads) == len(schema):
            return apply(plan)
        blank = self.unused | (schema.keys() - self.reads - plan.collect_schema().keys())
        result = apply(plan.with_columns(pl.lit(None, schema[name]).alias(name) for name in schema if name in blank))
        return result.drop(as_selector(list(blank - self.live)))


class Lineage(NamedTuple):
    steps: Sequence[Fitted[Any]]
    stages: list[Stage]
    inputs: list[str]
    """In the order of the fitted frame."""

    @classmethod
    def of(cls, steps: Sequence[Fitted[Any]]) -> "Lineage":
        # Going backwards: the names that pass from here into the result untouched, and those that later steps read.
        passing = {name for step in steps for name in [*step.schema, *(output.name for output in step.outputs)]}
        wanted: set[str] = set()
        stages = []
        for step in reversed(steps):
            written = {output.name for output in step.outputs}
            live = written & (passing | wanted)
            # A step that writes nothing can only be there to check what it reads.
            reads = sources(step, live) if written else set(step.schema)
            passing, wanted = passing - written - _removed(step, passing), (wanted - written) | reads
            step = _narrowed(step, live)
            unused = step.schema.keys() - passing - wanted
            stages.append(Stage(step, frozenset(live), frozenset(reads), frozenset(unused)))
        order = dict.fromkeys([*(steps[0].received if steps else ()), *sorted(wanted)])
        return cls(steps, stages[::-1], [name for name in order if name in wanted])


def sources(step: Fitted[Any], names: Collection[str]) -> set[str]:
    """The columns from which a step makes those of its outputs that are among `names`."""
    made_from = {_made_from(output) for output in step.outputs if output.name in names}
    if None in made_from:
        return set(step.schema)
    return {name for each in made_from if each is not None for name in _inputs(step, each) if name in step.schema}


def _made_from(output: Output) -> str | tuple[str, ...] | None:
    return output.source if output.reads is None else output.reads


def _inputs(step: Fitted[Any], made_from: str | tuple[str, ...]) -> Sequence[str]:
    return step.step.input_columns([made_from]) if isinstance(made_from, str) else made_from


def _removed(step: Fitted[Any], names: Collection[str]) -> set[str]:
    if step.idle:
        return set()
    replaced = {output.replaces for output in step.outputs if output.replaces is not None}
    return replaced.union(step.step.removed(dict.fromkeys(names, pl.Null()), step.columns, step.state))


def _narrowed(step: Fitted[Any], live: Collection[str]) -> Fitted[Any]:
    needed = {output.source for output in step.outputs if output.name in live}
    if not isinstance(step.step, _COLUMN_BY_COLUMN) or None in needed or len(needed) == len(step.columns):
        return step
    columns = [name for name in step.columns if name in needed]
    inputs = step.step.input_columns(columns) if columns else []
    return replace(step, columns=columns, schema={name: step.schema[name] for name in inputs}, idle=not columns)
