"""Changing a fitted card by hand or by new outcomes, with its bins left as they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.names import check_present
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import Scoring
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import Frame, read
from polars_fe.scorecard.card import Card, Characteristic, whole_points
from polars_fe.scorecard.logistic import Design, regress
from polars_fe.scorecard.samples import through_card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import last_card

_NUDGE = 1e-9


def with_points(chain: Chain, points: Mapping[str, Mapping[str, float]], frame: Frame | None) -> Chain:
    """See `Pipeline.with_points`."""
    place, step, card = last_card(chain)
    steps, parts, sources = list(chain.steps), dict(card.characteristics), woe_sources(chain.steps[:place])
    for name, by_label in points.items():
        with error_context(column=name):
            if name not in parts:
                raise FeatureError(f"is not on the card; choose from {quote(parts)}")
            for label, given in by_label.items():
                step.check_whole(given)
                parts[name] = _overridden(parts[name], label, float(given))
        source = sources[name]
        binner = steps[source.place]
        bins = {**binner.state, source.key: parts[name].bins}
        steps[source.place] = replace(binner, state=replace(binner.state, bins=bins))
    changed = _with_card(replace(chain, steps=steps), replace(card, characteristics=parts))
    return changed if frame is None else _with_bands(changed, frame)


def given_by_hand(chain: Chain, points: Mapping[str, Mapping[str, float]], base: float, frame: Frame) -> Chain:
    """The chain with given points for every bin, so that nothing is left of the regression."""
    _, step, card = last_card(chain)
    step.check_whole(base)
    figures = (pl.lit(None, pl.Float64).alias(name) for name in ("coefficient", "std_error", "p_value"))
    estimates = card.estimates.with_columns(*figures, fit=pl.lit("given"))
    base_points = None if card.base_points is None else base
    return with_points(_with_card(chain, replace(card, estimates=estimates, base_points=base_points)), points, frame)


def recalibrated(chain: Chain, frame: Frame) -> Chain:
    """See `Pipeline.recalibrated`."""
    _, step, card = last_card(chain)
    rows = _scored(chain, frame)
    log_odds, codes = np.unique((step.even_score - rows["score"].to_numpy()) / step.factor, return_inverse=True)
    (shift, slope), _, _, separated = regress(Design.of([(codes, log_odds)], step.read_labels(rows)), 0.0)
    if separated or slope <= 0:
        raise FeatureError("the score separates these outcomes, or does not rank them at all; use a larger sample")
    # The new score is this, plus slope times the old one.
    added = float(step.even_score * (1 - slope) - step.factor * shift)
    base_points = None if card.base_points is None else added + float(slope) * card.base_points
    share, parts = added / len(card.characteristics) if base_points is None else 0.0, {}
    for name, part in card.characteristics.items():
        overrides = [(woe, float(share + slope * given)) for woe, given in part.overrides]
        base = float(share + slope * part.base)
        parts[name] = replace(part, base=base, slope=float(slope * part.slope), overrides=overrides)
    if step.round_points:
        design = _woe_of_rows(chain, frame)
        rate = float(np.average(design.events, weights=design.weights))
        parts, base_points = whole_points(parts, base_points, design.map(lambda rows: rows), step.scale, rate)
    is_intercept = pl.int_range(pl.len()) == 0
    estimates = card.estimates.with_columns(
        coefficient=pl.col("coefficient") * slope + is_intercept * shift,
        std_error=pl.when(~is_intercept).then(pl.col("std_error") * slope),
        p_value=pl.when(~is_intercept).then("p_value"),
        fit=pl.lit("recalibrated"),
    )
    card = replace(card, characteristics=parts, base_points=base_points, estimates=estimates)
    return _with_bands(_with_card(chain, card), frame)


def _overridden(part: Characteristic, label: str, points: float) -> Characteristic:
    bins = part.bins
    if label not in bins.labels:
        raise FeatureError(f"has no bin {label!r}; choose from {quote(bins.labels, 20)}")
    place, woe, overrides = bins.labels.index(label), bins.evidence.copy(), dict(part.overrides)
    # The card knows a bin by its WOE, so one that shares it moves by a hair.
    while np.count_nonzero(woe == woe[place]) > 1:
        woe[place] += _NUDGE
    overrides[float(woe[place])] = points
    return replace(part, bins=replace(bins, woe=woe), overrides=list(overrides.items()))


def _with_card(chain: Chain, card: Card) -> Chain:
    place, step, _ = last_card(chain)
    steps: list[Fitted[Any]] = list(chain.steps)
    schema: dict[str, pl.DataType] = dict.fromkeys(step.needed(steps[place].columns, card), pl.Float64())
    steps[place] = replace(steps[place], state=card, schema=schema)
    return replace(chain, steps=tuple(steps))


def _with_bands(chain: Chain, frame: Frame) -> Chain:
    """The chain with the deciles of this frame's scores as its card's bands."""
    _, step, card = last_card(chain)
    rows = _scored(chain, frame)
    return _with_card(chain, replace(card, bands=step.bands(rows["score"].to_numpy() * 1.0, step.read_labels(rows))))


def _woe_of_rows(chain: Chain, frame: Frame) -> Design:
    """The rows as the card receives them. A column that it does not read has a WOE of 0."""
    place, step, card = last_card(chain)
    scoring = Scoring(replace(chain, steps=chain.steps[: place + 1]), frame.lazy(), None)
    for earlier in range(place):
        scoring.add(earlier)
    names = [*chain.steps[place].schema, *step.roles.labels]
    rows = read(scoring.plan.apply(scoring.source, names), names)
    columns = []
    for name in card.characteristics:
        woe = rows[name].to_numpy() if name in rows else np.zeros(rows.height)
        distinct, places = np.unique(woe, return_inverse=True)
        columns.append((places.astype(np.min_scalar_type(len(distinct))), distinct))
    return Design.of(columns, step.read_labels(rows))


def _scored(chain: Chain, frame: Frame) -> pl.DataFrame:
    """The score and the labels of each row."""
    step, plan = last_card(chain)[1], through_card(chain, frame, None)
    check_present(step.roles.labels, plan.collect_schema())
    return read(plan.drop_nulls("score"), ["score", *step.roles.labels])  # A blank row has none.
