"""Counting new rows in the bins and score bands that fitted steps saved."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.core.columns import Column, as_list, as_selector, check_kinds, check_present, col
from polars_fe.core.dtypes import NUMBERS, SCALARS
from polars_fe.core.errors import FeatureError, blame, quote
from polars_fe.core.fitted import Fitted
from polars_fe.core.frames import Frame, refusing, scratch_name
from polars_fe.core.lineage import Lineage, Stage
from polars_fe.core.target import Event
from polars_fe.kernels.arrays import Floats
from polars_fe.reports.grouping import By, Grouping
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.evidence import rates
from polars_fe.steps.binning.stability import count_slots, psi_terms
from polars_fe.steps.scorecard.card import Card


class Watched(NamedTuple):
    """A binned column. The bins of all such columns are numbered on from each other, as slots."""

    step: int
    column: str
    bins: Bins
    slots: slice
    working_column: str


def monitor(
    steps: Sequence[Fitted[Any]], frame: Frame, *, by: By = None, target: str | None = None, weight: str | None = None
) -> pl.DataFrame:
    """See `Pipeline.monitor`."""
    schema, grouping = frame.collect_schema(), Grouping.of(frame, by)
    for names, kinds in [(as_list(target), SCALARS), (as_list(weight), NUMBERS)]:
        check_present(names, schema)
        check_kinds(names, schema, kinds)
    # Copied first, since a step may change or drop them.
    outcome, size = scratch_name("outcome", schema), scratch_name("weight", schema)
    copies = {} if target is None else {outcome: Column.of(target, schema).value}
    plan = grouping.plan.with_columns(**copies)
    if weight is not None:
        plan = plan.with_columns(_weights(weight).alias(size)).filter(pl.col(size) > 0)
    plan, watched = _watch(steps, plan)
    slots = [each.working_column for each in watched]
    counted = count_slots(plan, slots, [*grouping.keys, *copies], None if weight is None else size)
    if target is not None:
        with blame(column=target):
            is_event = _is_event(counted[outcome], _fitted_event(steps, target))
        counted = counted.with_columns(
            events=pl.col("count") * is_event, known=pl.col("count") * is_event.is_not_null()
        )

    expected = _expected(watched)
    # The bin of unlisted levels shows only where training or the frame has rows in it.
    shown = np.bincount(counted["slot"].to_numpy(), minlength=expected.height) > 0
    shown |= (
        np.concatenate([np.append(np.ones(len(each.bins.labels) - 1), each.bins.counts[-1]) for each in watched]) > 0
    )
    return grouping.each(counted, lambda group: _compare(group, watched, expected).filter(shown))


def _watch(steps: Sequence[Fitted[Any]], plan: pl.LazyFrame) -> tuple[pl.LazyFrame, list[Watched]]:
    """Run the steps, noting the slot of each binner's input and of each scorecard's score, if the result uses it."""
    watched: list[Watched] = []

    def note(plan: pl.LazyFrame, step: int, by_column: Mapping[str, Bins]) -> pl.LazyFrame:
        schema, slots = plan.collect_schema(), {}
        for column, bins in by_column.items():
            start, name = watched[-1].slots.stop if watched else 0, scratch_name(f"slot{len(watched)}", schema)
            watched.append(Watched(step, column, bins, slice(start, start + len(bins.labels)), name))
            with blame(column=column):
                slots[name] = bins.row(Column.of(column, schema)) + start
        return plan.with_columns(**slots)

    for place, stage in enumerate(Lineage.of(steps).stages):
        fitted = stage.fitted
        if isinstance(fitted.state, BinsByColumn):
            plan = note(fitted.conformed(plan), place, {name: fitted.state[name] for name in fitted.columns})
        plan = transform_keeping_scratch(stage, plan)
        if isinstance(fitted.state, Card) and stage.live:
            plan = note(plan, place, {"score": fitted.state.bands})
    if not watched:
        raise FeatureError("this pipeline has no bins to count; it needs a binner or encode_woe")
    return plan, watched


def transform_keeping_scratch(stage: Stage, plan: pl.LazyFrame) -> pl.LazyFrame:
    """`stage.transform`, except that a step such as `keep` spares the working columns."""
    if not stage.fitted.step.drops_others:
        return stage.transform(plan)
    kept = stage.fitted.layout(plan.collect_schema())
    return plan.select(as_selector(list(kept)) | cs.starts_with(scratch_name("", {})))


def _expected(watched: Sequence[Watched]) -> pl.DataFrame:
    """A row per slot, of what training saw."""
    return pl.concat(
        pl.DataFrame({"bin": bins.index, "label": bins.labels}).select(
            pl.lit(step, pl.Int32).alias("step"),
            pl.lit(column).alias("column"),
            pl.all(),
            expected_share=pl.Series(bins.counts / (bins.counts.sum() or 1)),
            expected_event_rate=pl.Series(rates(bins.totals, bins.kind)) if bins.kind == "binary" else np.nan,
        )
        for step, column, bins, *_ in watched
    ).fill_nan(None)


def _compare(group: pl.DataFrame, watched: Sequence[Watched], expected: pl.DataFrame) -> pl.DataFrame:
    def by_slot(name: str) -> Floats:
        weights = group[name].fill_null(0).to_numpy()
        return np.bincount(group["slot"].to_numpy(), weights, expected.height).astype(np.float64)

    counts, dtype = by_slot("count"), group["count"].dtype
    table = expected.select(
        "step",
        "column",
        "bin",
        "label",
        pl.Series("count", counts).cast(dtype),
        pl.Series("share", counts / counts[watched[0].slots].sum()),
        "expected_share",
        pl.Series("psi", np.concatenate([psi_terms(each.bins.counts, counts[each.slots]) for each in watched])),
    )
    if "events" not in group:
        return table
    events = pl.Series("events", by_slot("events"))
    event_rate = (events / pl.Series(by_slot("known"))).fill_nan(None).alias("event_rate")
    return table.with_columns(events.cast(dtype), event_rate, expected["expected_event_rate"])


def _weights(name: str) -> pl.Expr:
    def error(values: pl.Series) -> FeatureError:
        return FeatureError(f"weights must be finite and not negative; got {quote(values)}", column=name)

    weights = col(name).cast(pl.Float64)
    sound = (weights.is_finite() & (weights >= 0)).fill_null(False)
    return pl.when(refusing("monitor", weights, ~sound, error)).then(weights)


def _fitted_event(steps: Sequence[Fitted[Any]], target: str) -> Event | None:
    """The `event` of the last step with this target, or else with any."""
    supervised = [fitted.step for fitted in steps if getattr(fitted.step, "target", None)]
    same = [step for step in supervised if target in step.label_columns]
    return getattr((same or supervised)[-1], "event", None) if supervised else None


def _is_event(outcomes: pl.Series, event: Event | None) -> pl.Series:
    """Null where the outcome is not known. Unlike a fit, a young month may well hold one class or none."""
    values = outcomes.drop_nulls().unique().sort().to_list()
    wanted = 1 if event is None else event
    others = [value for value in values if value != wanted]
    if len(others) > 1 or any(value != 0 if event is None else _is_text(value) != _is_text(event) for value in others):
        allowed = "0 and 1, or Booleans" if event is None else f"the event {event!r} and one other value"
        raise FeatureError(f"the target must hold {allowed}, as at fit; got {quote(values)}")
    found = [value for value in values if value == wanted]
    return outcomes == found[0] if found else outcomes != outcomes


def _is_text(value: object) -> bool:
    return isinstance(value, str)
