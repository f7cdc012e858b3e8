"""The one loop that fits steps, each on the output of those before it."""

import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from polars_fe.columns.checks import empty_columns
from polars_fe.columns.names import absence_errors
from polars_fe.engine.baselines import Baseline, kept_dtypes
from polars_fe.engine.chain import Chain
from polars_fe.engine.lanes import Lanes, Learned, joined
from polars_fe.engine.parsed_survey import parsed_baselines
from polars_fe.engine.parsing import routes_of
from polars_fe.engine.passes import independent, next_pass, summaries_of
from polars_fe.engine.rehearsal import Rehearsal
from polars_fe.engine.survey import Questions
from polars_fe.engine.tables import without_tables
from polars_fe.engine.training import Training
from polars_fe.engine.watching import needs_baselines, with_baselines
from polars_fe.errors import FeatureError, error_context, raise_all
from polars_fe.records import is_ours
from polars_fe.runtime import progress
from polars_fe.runtime.frames import Frame
from polars_fe.step.call import Bound, Call
from polars_fe.step.concluding import carried_by
from polars_fe.step.kinds import skipped_by
from polars_fe.step.protocol import Context, Fitted
from polars_fe.summaries.aggregates import Aggregates
from polars_fe.summaries.base import merged, parts_of


def fit_chain(training: Training, rehearsal: Rehearsal) -> Chain:
    """The steps of a pipeline."""
    schema, (stops, declared, around) = training.source.collect_schema(), rehearsal
    training.questions, training.declared = Questions.of(stops, declared, schema), declared
    fit_steps(training, training.empty_at_first())
    chain = Chain(
        steps=tuple(training.steps), columns=list(schema), declared=declared, dtypes=kept_dtypes(schema), around=around
    )
    with error_context("fit"):
        made = {output.name: output.dtype for link in [*chain.links, *around.after] for output in link.outputs}
        raise_all(absence_errors(declared.names, {**schema, **made}))
    _ = chain.result_columns  # Raises if a column would be overwritten.
    chain.check_labels()
    chain = replace(chain, baselines=_baselines(training, without_tables(chain)))
    return without_tables(training.of_source(partial(with_baselines, chain)) if needs_baselines(chain) else chain)


def _baselines(training: Training, chain: Chain) -> dict[str, Baseline]:
    checked, routes = chain.checked, routes_of(chain)
    found = training.baselines([name for name in checked if name not in routes])
    if routes:
        for part in training.of_source_columns(partial(parsed_baselines, routes), list(routes)):
            found |= part
    return {name: found[name] for name in checked if name in found}


def fit_alone(call: Call, frame: Frame, *, empty: bool = False) -> Fitted[Any]:
    """A verb by itself. With `empty` it notes the columns that have no value, as it would in a pipeline."""
    training = Training(frame, [(call, Context())])
    with progress.progress_bar(call.step.verb):
        fit_steps(training, training.empty_at_first() if empty else set())
    return training.steps[0]


def fit_and_apply(call: Call, frame: pl.DataFrame, *, streaming: bool = True) -> pl.DataFrame:
    """A frame verb. One that polars calls back must not ask for `streaming`."""
    training = Training(frame, [(call, Context())])
    with progress.progress_bar(call.step.verb, "auto" if streaming else False), error_context(call.step.verb):
        fit_steps(training, set())
        return training.result(streaming=streaming)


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
        for each in fitted:
            for problem in () if each.idle else each.step.warnings(each.state):
                warnings.warn(f"{each.step.verb}: {problem}", stacklevel=2)


def _fit_pass(training: Training, call: Call, empty: set[str]) -> list[Fitted[Any]]:
    """The next step, which `call` stands for, and those that can share its read."""
    first, stops = len(training.steps), training.stops
    earlier, copies = tuple(training.steps), training.copies(call.step)

    def stop(place: int) -> tuple[Call, Context]:
        own, context = stops[place]
        report = partial(_report, own.step.verb, place, len(stops))
        return call if place == first else own, replace(
            context, earlier=earlier, copies=copies, empty=empty, report=report
        )

    members = next_pass(map(stop, range(first, len(stops))), dict(training.plan.schema), empty)
    if members[0].fits_itself:
        return [_checked(members[0], _fit_itself(training, members[0]))]
    members, learned = _summarized(training, members)
    fitted = [_checked(member, member.finished(found)) for member, found in zip(members, learned.found, strict=False)]
    if learned.error is not None:
        raise learned.error
    for place, member in enumerate(members, first):
        if learned.beside and isinstance(member.summary, Aggregates) and not member.step.drops_rows:
            training.note_places(place, member.step, learned.beside)
    return fitted


def _fit_itself(training: Training, member: Bound) -> Fitted[Any]:
    step, columns, context = member.step, member.columns, member.context
    with error_context(step.verb):
        names = [*member.schema, *context.copies.values()]
        if is_ours(type(step)):
            names = [*step.input_columns(columns), *step.fit_only_columns, *context.copies.values()]
        return member.with_state(training.run(lambda frame: step.fit(frame, columns, context), names))


def _summarized(training: Training, members: list[Bound]) -> tuple[list[Bound], Learned]:
    """The steps that one read serves, and what it found."""
    summaries = summaries_of(members)
    if not any(summary.columns for summary in summaries):
        return members, Learned([{} for _ in members], None)
    if not training.prefers_rows(summaries):
        lanes = Lanes(members, training.questions_for_pass())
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
        step, columns = call.resolve(schema, skipped_by(call.step, context))
    guessed = [name for name in step.input_columns(columns) if name in empty and schema[name] != pl.Null]
    return (training.with_nulls(guessed), Call(step, None if call.columns is None else columns)) if guessed else None


def _still_empty(training: Training, empty: set[str]) -> set[str]:
    """The empty columns after a pass. A step that reads one has a pass to itself."""
    fitted, schema = training.steps[-1], training.plan.schema
    suspects = [output.name for output in fitted.outputs if not fitted.sources([output]).isdisjoint(empty)]
    kept = {name for name in empty if name in schema} - {output.name for output in fitted.outputs}
    return kept | training.run(partial(empty_columns, names=suspects), suspects) if suspects else kept
