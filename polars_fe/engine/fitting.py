"""The one loop that fits steps, each on the output of those before it."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from polars_fe.columns.checks import empty_columns
from polars_fe.columns.names import absence_errors
from polars_fe.engine.chain import Chain
from polars_fe.engine.column_pass import ColumnPass, Learned, joined
from polars_fe.engine.dry_run import DryRun
from polars_fe.engine.passes import independent, next_pass, summaries_of
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError, error_context, raise_all, warn
from polars_fe.protocol.bases.final import carried_by
from polars_fe.protocol.call import Bound, Call
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime import progress
from polars_fe.runtime.frames import Frame, schema_in
from polars_fe.summaries.base import merged, parts_of
from polars_fe.summaries.baselines import kept_dtypes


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


def fit_steps(training: Training, empty: set[str]) -> None:
    """Add every step to `training.steps`. The columns in `empty` have no value."""
    empty_at_first = empty
    while (place := len(training.steps)) < len(training.calls):
        call = training.calls[place][0]
        progress.report(call.step.verb, place / len(training.calls))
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
    first, calls = len(training.steps), training.calls
    earlier, copies = tuple(training.steps), training.copies(call.step)

    def with_context(place: int) -> tuple[Call, Context]:
        own, context = calls[place]
        report = partial(_report, own.step.verb, place, len(calls))
        return call if place == first else own, replace(
            context, earlier=earlier, copies=copies, empty=empty, report=report, warn=partial(warn, own.step.verb)
        )

    members = next_pass(map(with_context, range(first, len(calls))), dict(training.plan.schema), empty)
    if members[0].fits_itself:
        return [_checked(members[0], training.own_fit(members[0]))]
    members, learned = _summarized(training, members)
    fitted = [_checked(member, member.finished(found)) for member, found in zip(members, learned.found, strict=False)]
    if learned.error is not None:
        raise learned.error
    for place, member in enumerate(members, first):
        if learned.beside and (places := member.places(learned.beside)) is not None:
            training.places[place] = places
        if learned.beside:
            training.finite[place] = learned.finite[place - first]
    return fitted


def _summarized(training: Training, members: list[Bound]) -> tuple[list[Bound], Learned]:
    """The steps that one read serves, and what it found."""
    summaries = summaries_of(members)
    if not any(summary.columns for summary in summaries):
        return members, Learned([{} for _ in members], None)
    if training.prefers_rows(summaries) and (found := _by_rows(training, independent(members))):
        return found
    lanes = ColumnPass(members, training.questions_for_pass())
    learned = joined(training.by_columns(lanes.learn, lanes.columns, lanes.beside))
    training.answers |= learned.baselines or {}
    return members, learned


def _by_rows(training: Training, members: list[Bound]) -> tuple[list[Bound], Learned] | None:
    """From parts that merge. None if one of them grew too large."""
    summaries = summaries_of(members)
    names = [name for summary in summaries for name in [*summary.columns, *summary.beside]]
    parts = training.by_rows(partial(parts_of, summaries=summaries), partial(merged, summaries), names)
    if any(part is None for part in parts):
        return None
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
    schema, context = training.plan.schema, training.calls[len(training.steps)][1]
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
