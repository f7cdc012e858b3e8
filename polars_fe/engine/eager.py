"""A verb on a DataFrame. It is what a pipeline does for one step, without the planning that several steps need."""

from functools import partial

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.errors import error_context, warn
from polars_fe.protocol.call import Call
from polars_fe.protocol.step import Context
from polars_fe.runtime import progress
from polars_fe.runtime.frames import read, schema_in
from polars_fe.summaries.base import Beside, Rows, summarize
from polars_fe.summaries.groups import places_column


def fit_and_apply(call: Call, frame: pl.DataFrame, *, streaming: bool = True) -> pl.DataFrame:
    """Resolve the columns, summarize them, finish the step, and write its outputs.

    A call from within a polars plan must not ask for `streaming`.
    """
    verb, schema = call.step.verb, schema_in(frame)
    with progress.progress_bar(verb, "auto" if streaming else False) as bar, error_context(verb):
        context = Context(report=partial(progress.report, verb), warn=partial(warn, verb))
        bound = call.prepared(schema, context)
        rows = Rows(frame, Beside(frame), partial(bar.advance, out_of=len(bound.columns) or 1))
        if bound.fits_itself:
            fitted = bound.fitted_on(read(frame, bound.fit_columns))
        else:
            fitted = bound.finished({} if bound.summary is None else summarize(frame, bound.summary, rows))

        # The outputs use what the summary has found out on its way: each row's group, and which columns are finite.
        hidden = []
        if (places := bound.places(rows.beside)) is not None:
            hidden.append(places_column(bound.step.roles.keys))
            frame, schema = frame.hstack([places.alias(hidden[0])]), {**schema, hidden[0]: places.dtype}
        plan = Plan(schema, hidden)
        plan.finite = rows.finite
        fitted.extend(plan, training=True)
        return plan.result(frame, streaming=streaming)
