"""A verb on a DataFrame. It is what a pipeline does for one step, without the planning that several steps need."""

from functools import partial

import polars as pl

from polars_fe.columns.plan import Plan
from polars_fe.errors import error_context, warn
from polars_fe.protocol.call import Call
from polars_fe.protocol.step import Context
from polars_fe.runtime import progress
from polars_fe.runtime.frames import begin_query, read, schema_in
from polars_fe.summaries.base import Beside, Rows, summarize
from polars_fe.summaries.groups import places_column

_FEW_ROWS = 2**16
"""On a frame no longer than this, the streaming engine of polars only adds a cost for each column."""


def fit_and_apply(call: Call, frame: pl.DataFrame, *, streaming: bool = True, apart: bool = False) -> pl.DataFrame:
    """Resolve the columns, summarize them, finish the step, and write its outputs.

    A call from within a polars plan must not ask for `streaming`. `apart` is as in `Context`.
    """
    begin_query(streaming=False)  # Even if these rows need none, others would.
    verb, schema = call.step.verb, schema_in(frame)
    with progress.progress_bar(verb, "auto" if streaming else False) as bar, error_context(verb):
        context = Context(report=partial(progress.report, verb), warn=partial(warn, verb), used_once=True, apart=apart)
        bound = call.prepared(schema, context)
        rows = Rows(frame, Beside(frame), partial(bar.advance, out_of=len(bound.columns) or 1))
        if bound.fits_itself:
            fitted = bound.fitted_on(read(frame, bound.fit_columns))
        else:
            fitted = bound.finished({} if bound.summary is None else summarize(frame, bound.summary, rows))

        # The outputs use what the summary has found out on its way: each row's group, and which columns are finite.
        plan = Plan(schema, rows=frame)
        if (places := bound.places(rows.beside)) is not None:
            plan.hide(places_column(bound.step.roles.keys), places)
        plan.finite = rows.finite
        fitted.extend(plan, training=True)
        # polars' two engines add across columns in different orders, so such a step streams, as `transform` does.
        is_short = frame.height <= _FEW_ROWS and bound.step.traits.by_column
        return plan.result(streaming=streaming and not is_short)
