"""Applying a fitted chain to a frame: checking all its inputs at once, and keeping the fitted order of columns."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import polars as pl
import polars.selectors as cs

from polars_fe.columns import codes
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import DATES, TEXT, kind_of
from polars_fe.columns.names import absence_errors, scratch_name
from polars_fe.columns.plan import Apply, Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.final_result import GivenColumns
from polars_fe.engine.history import History, no_past
from polars_fe.engine.lineage import Lineage, narrowed
from polars_fe.engine.tables import without_labels
from polars_fe.errors import raise_all
from polars_fe.kernels.tiers import numba_is_loaded
from polars_fe.protocol.distinct import maps_texts
from polars_fe.protocol.inputs import Mismatch, no_values
from polars_fe.protocol.step import Fitted, changed
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame, check_frame, collect


class Scoring:
    """A frame on its way through a chain. Its `hidden` columns pass unseen.

    `later_final_steps` counts those among steps that the caller will add to the plan. A plan that is given the
    frame's rows may compute on them `at_once`.
    """

    def __init__(
        self,
        chain: Chain,
        frame: Frame,
        history: Frame | None,
        hidden: Sequence[str] = (),
        later_final_steps: int = 0,
        *,
        at_once: bool = False,
    ) -> None:
        self.source, self._history = frame.lazy(), None
        chain = without_labels(chain, frame.collect_schema())
        lineage = chain.lineage_for(frame.collect_schema(), history=history is not None)
        self.stages, self.plan = lineage.stages, Plan(frame.collect_schema(), hidden, frame if at_once else None)
        pending = len(lineage.final_results) + later_final_steps
        self.given = GivenColumns(self.plan, pending)
        self.is_sound = _check_inputs(chain, lineage, frame, self.plan, self.given)
        """Whether the dtypes alone show that the inputs can be read."""
        if history is not None:
            check_frame(history)
            old = history.lazy() if history.collect_schema() else no_past(chain.whole.stages)
            plan, column = Plan(old.collect_schema()), scratch_name("history", {*chain.columns, *self.plan.schema})
            _ready_for_cleaning(chain.whole, plan)
            self._history = History(chain, old, plan, column, frame.collect_schema())
            self.source = self._history.beside(self.source)
            self.plan = Plan(self.source.collect_schema(), [*hidden, column])
            self.given = GivenColumns(self.plan, pending)
            _check_inputs(chain, lineage, self.source, self.plan, self.given)

    def add(self, place: int) -> None:
        """The step at this place."""
        stage, build = self.stages[place], None
        if self._history is not None and stage.fitted.step.traits.ordered and stage.live:
            absent = sorted(name for name in stage.fitted.sources_of(stage.live) if name not in self.plan.schema)
            build = self._history.build_for(place, absent)
        self.given.save_from(self.plan, stage.fitted)
        stage.extend(self.plan, build)
        if stage.final_result is not None:
            self.given.restore(self.plan, stage.final_result)

    def add_all(self) -> Plan:
        for place in range(len(self.stages)):
            self.add(place)
        return self.plan


def transform(chain: Chain, frame: Frame, history: Frame | None = None, hidden: Sequence[str] = ()) -> pl.LazyFrame:
    # On few rows, building the expressions costs more than running them.
    schema = [*frame.collect_schema().items(), *hidden]
    if history is None and (apply := chain.remembered("transform", schema)):
        return cast(Apply, apply)(frame.lazy())
    scoring = Scoring(chain, frame, history, hidden)
    apply = scoring.add_all().compiled([*in_order(scoring.plan.schema, chain.result_columns), *hidden])
    if history is None and scoring.is_sound:
        chain.remember("transform", schema, apply)
    return apply(scoring.source)


def transform_in_memory(chain: Chain, frame: pl.DataFrame, history: Frame | None, *, streaming: bool) -> pl.DataFrame:
    """`transform`, collected. Steps on long columns of text are then computed for their distinct values alone."""
    is_long = frame.height >= codes.MANY_ROWS and numba_is_loaded()
    if is_long and history is None and not chain.final_results and any(map(maps_texts, chain.steps)):
        plan = Scoring(chain, frame, None, at_once=True).add_all()
        return plan.result(in_order(plan.schema, chain.result_columns), streaming=streaming)
    return collect(transform(chain, frame, history), streaming=streaming)


def transform_training(
    chain: Chain, frozen: Chain | None, steps: Sequence[Fitted[Any]], frame: Frame, hidden: Sequence[str] = ()
) -> pl.LazyFrame:
    """The rows that were fitted. `chain` is `frozen` and then `steps`, without the tables that those have been lent."""
    frozen = frozen or replace(chain, steps=())
    scoring = Scoring(frozen, frame, None, hidden, len(chain.final_results) - len(frozen.final_results))
    plan = scoring.add_all()
    plan.arrange(in_order(plan.schema, frozen.result_columns))
    for place, fitted in enumerate(steps, len(frozen.steps)):
        scoring.given.save_from(plan, fitted)
        fitted.extend(plan, training=True)
        if place in chain.final_results:
            scoring.given.restore(plan, chain.final_results[place])
    return plan.apply(frame, [*plan.schema, *hidden])


def inverse(chain: Chain, plan: pl.LazyFrame) -> pl.LazyFrame:
    """As in `transform`, a label that is absent is left out."""
    for fitted, labels in zip(reversed(chain.steps), reversed(chain.labels), strict=False):
        absent = labels - set(plan.collect_schema())
        live = [output.name for output in fitted.outputs if output.name not in absent]
        plan = narrowed(fitted, live, fitted.schema).inverse_transform(plan)
    return plan.select(cs.by_name(in_order(plan.collect_schema(), chain.columns)))


def in_order(names: Collection[str], fitted: Collection[str]) -> list[str]:
    """The `fitted` columns that are among `names`, and then any others."""
    return list(dict.fromkeys([*(name for name in fitted if name in names), *names]))


def _check_inputs(chain: Chain, lineage: Lineage, frame: Frame, plan: Plan, given: GivenColumns) -> bool:
    """If inputs are absent or of a wrong kind, one error names them all. Whether no value needs looking at."""
    given.save(plan, sorted(lineage.inputs))
    _ready_for_cleaning(lineage, plan)
    unread, places = set(lineage.inputs), {name: place for place, name in enumerate(chain.columns)}
    errors = []
    mismatched: list[Mismatch] = []
    for stage in lineage.stages:
        first_read = sorted(stage.reads & unread, key=lambda name: (places.get(name, len(places)), name))
        unread -= stage.reads
        errors += [error.at(stage.fitted.step.verb) for error in absence_errors(first_read, plan.schema)]
        readings = stage.fitted.inputs.read_present(plan, first_read)
        mismatched += [each for each in readings.mismatched if each.x.dtype != pl.Null]
    if isinstance(frame, pl.DataFrame):
        for each in mismatched:
            shown = plan.reading({each.x.name: each.shown}).apply(frame, [each.x.name])
            if (found := collect(shown.drop_nulls().head(10)).to_series()).len():
                errors.append(each.error(found))
    elif errors:
        errors += [each.error() for each in mismatched]
    raise_all(errors)
    if isinstance(frame, pl.LazyFrame) and mismatched:
        # Only the running plan can tell whether they have values.
        sound = plan.keep(no_values(mismatched))
        plan.write({each.x.name: pl.when(sound).then(each.x.expr) for each in mismatched})
    return not mismatched


def _ready_for_cleaning(lineage: Lineage, plan: Plan) -> None:
    """A parser takes text or values, but the steps that clean its column first take only the kind that they saw."""
    parsers: dict[str, Fitted[Any]] = {}
    cleaners: dict[str, list[Fitted[Any]]] = {}
    for fitted in (stage.fitted for stage in reversed(lineage.stages)):
        for name in (name for name in fitted.schema if name in parsers and name in lineage.inputs):
            cleaners.setdefault(name, []).insert(0, fitted)
        parsers |= dict.fromkeys(fitted.columns if fitted.step.traits.parses else (), fitted)
    for name in sorted(name for name in cleaners if name in plan.schema):
        then, now, parser = kind_of(cleaners[name][0].schema[name]), kind_of(plan.schema[name]), parsers[name]
        if then == "text" and now in DATES - {"null"}:
            plan.write({name: plan.column(name).expr.cast(pl.String)})
        elif (then == "text" and now == "number") or (now == "text" and then not in TEXT):
            alone = replace(parser, step=changed(parser.step, suffix=None), columns=[name])
            replace(alone, schema={name: cleaners[name][0].schema[name]}).extend(plan)
            if then == "text":
                plan.write({name: numbers_as_text(plan.column(name), parser, cleaners[name])})


def numbers_as_text(x: Column, parser: Fitted[Any], cleaners: Sequence[Fitted[Any]]) -> pl.Expr:
    """Numbers as the cleaning steps list them, such as "-999", or else as the parser reads them."""
    mark, listed = getattr(parser.step, "decimal", "."), {}
    for option in (option for each in cleaners for option in contents(each.step).values()):
        for text in option if isinstance(option, list | tuple | dict) else [option]:
            with suppress(AttributeError, ValueError):
                listed[float(text.replace(mark, "."))] = text
    number = x.expr.cast(pl.Float64)
    plain = x.expr.cast(pl.String).str.strip_suffix(".0").str.replace(".", mark, literal=True)
    return number.replace_strict(listed, default=plain, return_dtype=pl.String) if listed else plain
