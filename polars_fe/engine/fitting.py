"""The one loop that fits steps, each on the output of those before it."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from polars_fe.columns.checks import empty_columns
from polars_fe.columns.names import absence_errors
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.column_batches import ColumnPass, Learned, joined
from polars_fe.engine.dry_run import DryRun
from polars_fe.engine.passes import independent, next_pass, summaries_of
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError, error_context, raise_all
from polars_fe.protocol.bases.final import carried_by
from polars_fe.protocol.call import Bound, Call
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime import progress
from polars_fe.runtime.frames import Frame, read, schema_in
from polars_fe.summaries.aggregates import Aggregates
from polars_fe.summaries.base import Beside, Rows, merged, parts_of, summarize
from polars_fe.summaries.baselines import kept_dtypes
from polars_fe.summaries.groups import places_column


def fit_chain(training: Training, dry_run: DryRun) -> Chain:
    """The steps of a pipeline."""
    schema, (_, declared, cut_off) = schema_in(training.source), dry_run
    training.declared = declared
    fit_steps(training, training.empty_at_first())
    chain = Chain(
        steps=tuple(training.steps),
        columns=list(schema),
        declared=declared,
        dtypes=kept_dtypes(schema),
        cut_off=cut_off,
    )
    with error_context("fit"):
        made = {output.name: output.dtype for link in [*chain.links, *cut_off.after] for output in link.outputs}
        raise_all(absence_errors(declared.names, {**schema, **made}))
    _ = chain.result_columns  # Raises if a column would be overwritten.
    chain.check_labels()
    return chain


def fit_alone(call: Call, frame: Frame, *, empty: bool = False) -> Fitted[Any]:
    """A verb by itself. With `empty` it notes the columns that have no value, as it would in a pipeline."""
    training = Training(frame, [(call, Context())])
    with progress.progress_bar(call.step.verb):
        fit_steps(training, training.empty_at_first() if empty else set())
    return training.steps[0]


def fit_and_apply(call: Call, frame: pl.DataFrame, *, streaming: bool = True) -> pl.DataFrame:
    """A verb on a DataFrame: bind it, summarize its columns, finish, and write its outputs.

    A call from within a polars plan must not ask for `streaming`.
    """
    verb, schema = call.step.verb, schema_in(frame)
    with progress.progress_bar(verb, "auto" if streaming else False) as bar, error_context(verb):
        context = Context(report=partial(progress.report, verb), warn=partial(_warn, verb))
        bound, hidden = call.prepared(schema, context), []
        finite: Collection[str] = ()
        if bound.fits_itself:
            fitted = bound.with_state(bound.step.fit(read(frame, _fit_columns(bound)), bound.columns, context))
        elif bound.summary is None:
            fitted = bound.finished({})
        else:
            rows = Rows(frame, Beside(frame), partial(bar.advance, out_of=len(bound.summary.columns)))
            fitted = bound.finished(summarize(frame, bound.summary, rows))
            finite = rows.finite
            if (places := _places(bound, rows.beside)) is not None:
                hidden = [places_column(bound.step.roles.keys)]
                frame, schema = frame.hstack([places.alias(hidden[0])]), {**schema, hidden[0]: places.dtype}
        plan = Plan(schema, hidden)
        plan.finite = finite
        fitted.extend(plan, training=True)
        return plan.result(frame, streaming=streaming)


def fit_steps(training: Training, empty: set[str]) -> None:
    """Add every step to `training.steps`. The columns in `empty` have no value."""
    empty_at_first = empty
    while (place := len(training.steps)) < len(training.stops):
        call = training.stops[place][0]
        progress.report(call.step.verb, place / len(training.stops))
        if place and carried_by(training.steps[-1]) is not None:  # The columns are as they were given again.
            empty = empty_at_first.intersection(training.plan.schema)
        elif empty and place:
            empty = _still_empty(training, empty)
        try:
            fitted = _fit_pass(training, call, empty)
        except FeatureError:
            # The dtype of an empty column is only a reader's guess, so it is no reason to refuse.
            if not empty or (retry := _without_guesses(training, call, empty)) is None:
                raise
            fitted = _fit_pass(*retry, empty)
        training.steps += fitted


def _fit_pass(training: Training, call: Call, empty: set[str]) -> list[Fitted[Any]]:
    """The next step, which `call` stands for, and those that can share its read."""
    first, stops = len(training.steps), training.stops
    earlier, copies = tuple(training.steps), training.copies(call.step)

    def stop(place: int) -> tuple[Call, Context]:
        own, context = stops[place]
        report = partial(_report, own.step.verb, place, len(stops))
        return call if place == first else own, replace(
            context, earlier=earlier, copies=copies, empty=empty, report=report, warn=partial(_warn, own.step.verb)
        )

    members = next_pass(map(stop, range(first, len(stops))), dict(training.plan.schema), empty)
    if members[0].fits_itself:
        return [_checked(members[0], _fit_itself(training, members[0]))]
    members, learned = _summarized(training, members)
    fitted = [_checked(member, member.finished(found)) for member, found in zip(members, learned.found, strict=False)]
    if learned.error is not None:
        raise learned.error
    for place, member in enumerate(members, first):
        if learned.beside and (places := _places(member, learned.beside)) is not None:
            training.places[place] = places
    return fitted


def _fit_itself(training: Training, member: Bound) -> Fitted[Any]:
    step, columns, context = member.step, member.columns, member.context
    with error_context(step.verb):
        return member.with_state(training.run(lambda frame: step.fit(frame, columns, context), _fit_columns(member)))


def _fit_columns(member: Bound) -> list[str]:
    """What a step with a `fit` of its own is given."""
    roles = member.step.roles
    return [*roles.inputs(member.columns), *roles.fit_only, *member.context.copies.values()]


def _places(member: Bound, beside: Beside) -> pl.Series | None:
    """The number of each row's group, if the step's summary has found that and its outputs can use it."""
    keys = member.step.roles.keys
    is_known = keys and isinstance(member.summary, Aggregates) and not member.step.traits.drops_rows
    return beside.grouped(*keys).places if is_known else None


def _warn(verb: str, problem: str) -> None:
    warnings.warn(f"{verb}: {problem}", stacklevel=2)


def _summarized(training: Training, members: list[Bound]) -> tuple[list[Bound], Learned]:
    """The steps that one read serves, and what it found."""
    summaries = summaries_of(members)
    if not any(summary.columns for summary in summaries):
        return members, Learned([{} for _ in members], None)
    if not training.prefers_rows(summaries):
        lanes = ColumnPass(members, training.questions_for_pass())
        learned = joined(training.by_columns(lanes.learn, lanes.columns, lanes.beside))
        training.answers |= learned.baselines or {}
        return members, learned
    members = independent(members)
    summaries = summaries_of(members)
    names = [name for summary in summaries for name in [*summary.columns, *summary.beside]]
    parts = training.by_rows(partial(parts_of, summaries=summaries), partial(merged, summaries), names)
    found: list[dict[str, Any]] = []
    for member in members:
        try:
            found.append({} if member.summary is None else dict(member.summary.found(parts.pop(0))))
        except FeatureError as error:
            return members, Learned(found, error.at(member.step.verb))
    return members, Learned(found, None)


def _checked(member: Bound, fitted: Fitted[Any]) -> Fitted[Any]:
    with error_context(fitted.step.verb):
        fitted.layout(member.schema)
    return fitted


def _report(verb: str, place: int, steps: int, share: float) -> None:
    progress.report(verb, (place + share) / steps)


def _without_guesses(training: Training, call: Call, empty: Collection[str]) -> tuple[Training, Call] | None:
    """The rows with the step's empty inputs as the dtype Null, and its call by name. None if it has none."""
    schema, context = training.plan.schema, training.stops[len(training.steps)][1]
    with error_context(call.step.verb):
        step, columns = call.resolve(schema, call.skipped(context))
    guessed = [name for name in step.roles.inputs(columns) if name in empty and schema[name] != pl.Null]
    return (training.with_nulls(guessed), Call(step, None if call.columns is None else columns)) if guessed else None


def _still_empty(training: Training, empty: set[str]) -> set[str]:
    """The empty columns after a pass. A step that reads one has a pass to itself."""
    fitted, schema = training.steps[-1], training.plan.schema
    suspects = [output.name for output in fitted.outputs if not fitted.sources([output]).isdisjoint(empty)]
    kept = {name for name in empty if name in schema} - {output.name for output in fitted.outputs}
    return kept | training.run(partial(empty_columns, names=suspects), suspects) if suspects else kept
