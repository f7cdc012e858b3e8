"""`fe.auto`: from a raw table to a pipeline.

It `joins` other tables, reads the `target`, makes its `findings` on each column, looking for `leaks`, and gives them
to the `writer`.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import polars as pl

from polars_fe.automatic.findings import ALONE, findings_of, repeating_ids
from polars_fe.automatic.joins import UNPARSED, Joins
from polars_fe.automatic.target import Sample, Target
from polars_fe.automatic.writer import Model, PipelineWriter
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.names import as_list, check_kinds, check_present
from polars_fe.columns.target import Event, read_labels
from polars_fe.engine.tables import Tables, checked_tables
from polars_fe.errors import FeatureError, error_context
from polars_fe.evaluation.kinds import UNREAD, ColumnKind
from polars_fe.pipeline import Pipeline
from polars_fe.protocol.options import Names, checked
from polars_fe.runtime.frames import Frame, check_frame, height, read
from polars_fe.runtime.store import Store, is_plain


def auto(
    frame: Frame,
    *,
    target: str | None = None,
    model: Model = "trees",
    event: Event | None = None,
    weight: str | None = None,
    ids: Names | None = None,
    time: str | None = None,
    kinds: Mapping[str, ColumnKind] | None = None,
    tables: Tables = None,
) -> Pipeline:
    """Look at the training rows, and give an unfitted pipeline of ordinary verbs that prepares them for a `model`.

    `frame` holds the training rows. It drops ids, constants and columns that give the target away, parses numbers and
    dates that were saved as text, takes dates apart and encodes levels. For "linear", every feature is finite and of a
    like size, with curves and flags for gaps. For "scorecard", the pipeline ends in a card. `target`, `event`,
    `weight`, `ids` and `time` are as in `Pipeline`. A `customer_id` or the like that repeats is added to `ids`.

    `tables={"pay": payments}` adds counts, sums, means and latest values from each table's rows before `time`. A table
    must share a key with `frame`, and have one column of dates or one named as `time`. Give `fit` the tables too.

    `pipe.decisions` says what was done with each column, and why. `kinds={"zip": "qualitative"}` overrides a
    judgement, and keeps a column that seems to leak. `pipe.to_code()` gives the pipeline as code that you can change.

    >>> loans = pl.DataFrame({"amount": ["$5", "$1,200", "$40"], "branch": "A", "bad": [0, 1, 0]})
    >>> pipe = fe.auto(loans, target="bad")
    >>> pipe.fit_transform(loans).select(pipe.features).to_dict(as_series=False)
    {'amount': [5.0, 1200.0, 40.0]}
    """
    with error_context("auto"):
        check_frame(frame)
        model, kinds = checked(auto, "model", model), checked(auto, "kinds", kinds) or {}
        declared = Pipeline(target=target, event=event, weight=weight, ids=ids, time=time)._recipe.declared
        schema = frame.collect_schema()
        target, weight, ids, time = declared.target, declared.weight, declared.ids, declared.time
        check_present(declared.names, schema)
        check_kinds(as_list(weight), schema, NUMBERS_AND_FLAGS)
        frame = _kept(frame)
        if not (rows := height(frame)):
            raise FeatureError("the frame has no rows; give it the training rows")
        if (joins := Joins.of(frame, checked_tables(tables), declared)).each:
            joining: Any = joins.added_to(Pipeline(time=time))  # `fit_transform` is typed for one kind of frame.
            frame = _kept(joining.fit_transform(frame, tables=tables, progress=False))
            schema = frame.collect_schema()
        check_present(list(kinds), schema)
        roles = read(frame, [*as_list(target), *as_list(weight)])
        outcome = None if target is None else Target.of(roles, target, event, weight)
        if model == "scorecard":
            _check_for_card(outcome, event, target)
        names = [name for name in schema if name not in declared.names]
        sample, parties = None, []
        if outcome is not None:
            parties, event = repeating_ids(frame, names, kinds), outcome.event
            ids = [*as_list(ids), *parties] if parties else ids
            sample = Sample.of(frame, names, as_list(ids), outcome.labels)
        weights = read_labels(roles, target=None, event=None, weight=weight, kinds=()).weights
        found = findings_of(frame, names, time, kinds, sample, weights, for_card=model == "scorecard")
        findings = [found[name] for name in names]
        start = joins.added_to(Pipeline(target=target, event=event, weight=weight, ids=ids, time=time))
        writer = PipelineWriter(start, findings, outcome, set(schema), rows, model)
        pipe = writer.written(None if time is None else found[time], parties)

    table = []
    unread = [each for join in joins.each for each in join.left_out]
    for each in [*findings, *unread]:
        action = ", ".join(writer.actions[each.name]) or ("kept as it is" if each.name in schema else "not read")
        table.append((each.name, each.kind, action, each.reason))
        if each.reason.startswith((UNREAD, ALONE, UNPARSED)):
            warnings.warn(f"auto: column {each.name!r}: {each.reason}", stacklevel=2)
    decisions = pl.DataFrame(table, dict.fromkeys(["column", "kind", "action", "reason"], pl.String), orient="row")
    return pipe._with(pipe._recipe._replace(decisions=decisions))


def _kept(frame: Frame) -> Frame:
    """The rows are read many times, so a costly query is run only once."""
    return Store().keep(frame) if isinstance(frame, pl.LazyFrame) and not is_plain(frame) else frame


def _check_for_card(outcome: Target | None, event: Event | None, target: str | None) -> None:
    if outcome is None or outcome.labels.kind != "binary":
        raise FeatureError("a scorecard needs a `target` with two values; compare it with a threshold", column=target)
    if event is None and outcome.event is not None:
        raise FeatureError(f"say which outcome is the bad one, as in event={outcome.event!r}", column=target)
