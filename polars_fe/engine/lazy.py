"""Verbs on a LazyFrame. One that learns nothing is plain expressions.

Those that learn become a source node: a place where a polars plan asks Python for its rows, and the fit then runs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import Schema, as_list
from polars_fe.engine.fitting import fit_alone, fit_steps
from polars_fe.engine.training import Training
from polars_fe.protocol.call import Call
from polars_fe.protocol.outputs import Output, layout, unplanned_error
from polars_fe.protocol.step import Context, learns
from polars_fe.runtime.callbacks import leaving_python
from polars_fe.runtime.frames import Frame, collect, height, stream
from polars_fe.runtime.memory import bytes_of, fits
from polars_fe.runtime.progress import progress_bar
from polars_fe.runtime.store import batch_rows, is_plain
from polars_fe.runtime.unstable import explained, source

_CHAIN = "_fe_chain"


class _Link(NamedTuple):
    call: Call
    outputs: Sequence[Output]
    schema: Schema
    """That of the plan before it."""


class _LazyChain(NamedTuple):
    """Verbs that follow each other, and the plan before the first. None but the last removes a column."""

    start: pl.LazyFrame
    query: str
    """`start` as text, which polars cannot see through a source node."""
    links: tuple[_Link, ...]

    def produce(self, columns: list[str], _: int | None) -> Iterator[pl.DataFrame]:
        """Each run learns afresh, from all the rows, just what these columns need."""
        with leaving_python():
            calls, inputs = self._needed_for(columns)
            start = _in_memory_if_small(self.start.select(cs.by_name(inputs)))
            training = Training(start, [(call, Context(used_once=True)) for call in calls], wanted=[*inputs, *columns])
            with progress_bar(self.links[0].call.step.verb):
                fit_steps(training, set())
            planned = {output.name for link in self.links for output in link.outputs}
            for fitted in training.steps:
                if unplanned := [output.name for output in fitted.outputs if output.name not in planned]:
                    raise unplanned_error(unplanned, fitted.step.verb)
            rows = training.rows(columns)
            del training
            yield from stream(rows, batch_rows(len(columns)))

    def _needed_for(self, columns: Sequence[str]) -> tuple[list[Call], list[str]]:
        wanted, calls = set(columns), []
        for (step, own, _), outputs, before in reversed(self.links):
            live, names = [output for output in outputs if output.name in wanted], as_list(cast(Any, own))
            if not (live or step.traits.drops_rows):
                continue
            if step.traits.by_column:
                sources = {output.source for output in live}
                names = [name for name in names if name in sources]
            step = step.narrowed(columns=names).narrowed(outputs=[output.name for output in live])
            wanted.difference_update(output.name for output in outputs)
            wanted.update(step.roles.inputs(names), step.roles.fit_only, before if step.traits.reads_whole_rows else ())
            calls.append(Call(step, None if own is None else names))
        return calls[::-1], [name for name in self.start.collect_schema() if name in wanted]


def _in_memory_if_small(plan: pl.LazyFrame) -> Frame:
    """Then it is read once, and the outputs use the groups that the fit has numbered."""
    if not is_plain(plan):
        return plan
    rows = height(plan)
    is_small = fits(sum(bytes_of(dtype, rows) for dtype in plan.collect_schema().dtypes()))
    return collect(plan) if is_small else plan


def on_plan(call: Call, plan: pl.LazyFrame) -> pl.LazyFrame:
    schema = plan.collect_schema()
    step, columns = call.bind(schema)
    if call.columns is not None and not columns:
        return plan
    call, chain = Call(step, None if call.columns is None else columns), vars(plan).get(_CHAIN)
    is_learning = learns(step, schema, columns)
    if is_learning and not step.fits_when_called(schema, columns):
        outputs = step.outputs(schema, columns, None)
        chain = chain or _LazyChain(plan, plan.explain(optimized=False), ())
        chain = chain._replace(links=(*chain.links, _Link(call, outputs, schema)))
        after = layout(schema, outputs, step.dropped(schema, columns, None))
        verbs = " → ".join(link.call.step.verb for link in chain.links)
        result = source(chain.produce, after, explained(verbs, chain.query))
    else:
        fitted = fit_alone(call, plan)
        result, after = fitted.transform_training(plan), fitted.layout(schema)
        link = _Link(call, fitted.outputs, schema)
        chain = None if is_learning or chain is None else chain._replace(links=(*chain.links, link))
    if chain is not None and all(name in after for name in schema):
        vars(result)[_CHAIN] = chain  # The next verb, if it is called on this very plan, joins the chain.
    return result
