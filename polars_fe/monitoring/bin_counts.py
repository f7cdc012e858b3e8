"""Counting rows in the bins and score bands that fitted steps saved."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, SCALARS
from polars_fe.columns.names import as_list, check_kinds, check_present, col, scratch_name
from polars_fe.columns.target import Event, is_event
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import Scoring
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops.core import Op
from polars_fe.ops.in_polars import fields
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.callbacks import raise_where
from polars_fe.runtime.frames import Frame
from polars_fe.scorecard.card import Card
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.stability import count_slots


class Watched(NamedTuple):
    """A binned column. The bins of all such columns are numbered on from each other, as slots."""

    step: int
    column: str
    bins: Bins
    slots: slice
    working_column: str


class Counted(NamedTuple):
    watched: list[Watched]
    counts: pl.DataFrame
    """The keys, `slot` and `count`. With a target, also the weight of the `events` and of the `known` outcomes."""


def bins_of(fitted: Fitted[Any]) -> Mapping[str, Bins]:
    """Those of a binner, or a scorecard's bands."""
    if isinstance(fitted.state, Card):
        return {"score": fitted.state.bands}
    return fitted.state if isinstance(fitted.state, BinsByColumn) else {}


def fitted_weight(chain: Chain) -> str | None:
    """The weight that the last bins were counted with."""
    weights = [fitted.step.roles.weight for fitted in chain.steps if bins_of(fitted)]
    return next(filter(None, reversed(weights)), None)


def needs_baselines(chain: Chain) -> bool:
    """Whether the fit counted its bins otherwise than `monitor` would.

    That is where rows had no target, were dropped or were cross-fitted, and where steps differ in their weights.
    """
    weight, altered = fitted_weight(chain), False
    for fitted in chain.steps:
        for bins in bins_of(fitted).values():
            if altered or bins.population is None or fitted.step.roles.weight != weight:
                return True
        altered |= not fitted.idle and (fitted.step.traits.drops_rows or fitted.step.traits.cross_fits)
    return False


def with_baselines(chain: Chain, training: Frame) -> Chain:
    """With each bin's `population` as `monitor` finds it in the training rows."""
    try:
        watched, counts = count_in_bins(chain, training.lazy(), [], None, None, None, outcomes=False)
    except FeatureError:  # A later step refuses the rows that were dropped, so they are no part of the population.
        return chain
    by_slot = np.bincount(counts["slot"].to_numpy(), counts["count"].to_numpy(), watched[-1].slots.stop)
    populations: dict[int, dict[str, Bins]] = {}
    for step, column, bins, slots, _ in watched:
        populations.setdefault(step, {})[column] = replace(bins, population=by_slot[slots].astype(np.float64))
    steps = list(chain.steps)
    for step, counted in populations.items():
        old = steps[step].state
        state = replace(old, bands=counted["score"]) if isinstance(old, Card) else replace(old, bins={**old, **counted})
        steps[step] = replace(steps[step], state=state)
    return replace(chain, steps=tuple(steps))


def count_in_bins(
    chain: Chain,
    frame: pl.LazyFrame,
    keys: Sequence[str],
    target: str | None,
    weight: str | None,
    history: Frame | None,
    *,
    outcomes: bool = True,
) -> Counted:
    """`target` and `weight` must be there if they are given, and otherwise are the fit's, if those are."""
    schema = frame.collect_schema()
    binary = any(bins.kind == "binary" for fitted in chain.steps for bins in bins_of(fitted).values())
    names = {"target": target or (chain.declared.target if binary and outcomes else None)}
    names["weight"] = weight or fitted_weight(chain)
    copies = {name: scratch_name(f"label{place}_", schema) for place, name in enumerate(names.values()) if name}
    plan, watched = _watch(Scoring(chain, frame, history, keys), copies)
    copied = {name: dtype for name, copy in copies.items() if (dtype := plan.collect_schema().get(copy)) is not None}
    check_present([*as_list(target), *as_list(weight)], {**schema, **copied})
    target, weight = (name if name in copied else None for name in names.values())
    check_kinds(as_list(target), copied, SCALARS)
    check_kinds(as_list(weight), copied, NUMBERS)
    if weight is not None:
        plan = plan.with_columns(_weights(weight, copies[weight]).alias(copies[weight]))
        plan = plan.filter(pl.col(copies[weight]) > 0)
    slots, outcome = [each.working_column for each in watched], [copies[target]] if target else []
    counts = count_slots(plan, slots, [*keys, *outcome], copies[weight] if weight else None)
    if target is not None:
        with error_context(column=target):
            events = is_event(counts[copies[target]], _fitted_event(chain, target), _non_event(chain, target))
        counts = counts.with_columns(events=pl.col("count") * events, known=pl.col("count") * events.is_not_null())
    return Counted(watched, counts)


def _watch(scoring: Scoring, copies: Mapping[str, str]) -> tuple[pl.LazyFrame, list[Watched]]:
    """Run the steps, noting the slot of each binner's input and of each scorecard's score, if the result uses it.

    The columns in `copies` are copied as they come, and again as any step that has them for labels reads them.
    """
    plan, watched = scoring.plan, list[Watched]()

    def note(step: int, by_column: Mapping[str, Bins], binned: Callable[[str], Op | Column]) -> None:
        for column, bins in by_column.items():
            start, name = watched[-1].slots.stop if watched else 0, scratch_name(f"slot{len(watched)}", plan.schema)
            watched.append(Watched(step, column, bins, slice(start, start + len(bins.labels)), name))
            with error_context(column=column):
                plan.hide(name, bins.position(binned(column)) + start)

    def copy(names: Iterable[str]) -> None:
        for name in names:
            if name in copies and name in plan.schema:
                plan.hide(copies[name], plan.column(name).value)

    copy(copies)
    for place, (fitted, live, *_) in enumerate(scoring.stages):
        copy(fitted.step.roles.labels)
        if isinstance(fitted.state, BinsByColumn) and live:
            inputs = fields(fitted.reading(plan), fitted.columns)
            note(
                place,
                fitted.state.made_from(fitted.columns),
                partial(fitted.state.binned, inputs=inputs),
            )
        scoring.add(place)
        if isinstance(fitted.state, Card) and live:
            note(place, bins_of(fitted), plan.column)
    if not watched:
        raise FeatureError(
            "this pipeline has no bins to count; it needs a binner or encode_woe. `check` works on any pipeline"
        )
    return plan.apply(scoring.source, plan.hidden), watched


def _weights(name: str, copy: str) -> pl.Expr:
    def error(values: pl.Series) -> FeatureError:
        return FeatureError(f"weights must be finite and not negative; got {quote(values)}", column=name)

    weights = col(copy).cast(pl.Float64)
    sound = (weights.is_finite() & (weights >= 0)).fill_null(False)
    return pl.when(raise_where("monitor", weights, ~sound, error)).then(weights)


def _fitted_event(chain: Chain, target: str) -> Event | None:
    """The `event` of the last step with this target, or else with any."""
    supervised = [fitted.step for fitted in chain.steps if fitted.step.roles.target]
    same = [step for step in supervised if target == step.roles.target]
    return getattr((same or supervised)[-1], "event", None) if supervised else chain.declared.event


def _non_event(chain: Chain, target: str) -> Event | None:
    """This target's value other than `_fitted_event`, if any bins saved it."""
    event = _fitted_event(chain, target)
    for fitted in chain.steps:
        if fitted.step.roles.target == target and getattr(fitted.step, "event", None) == event:
            for bins in bins_of(fitted).values():
                if bins.non_event is not None:
                    return bins.non_event
    return None
