"""Changing a fitted card by hand or by new outcomes, with its bins left as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.names import as_list, check_present
from polars_fe.columns.target import read_labels
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import Scoring
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import Frame, read
from polars_fe.runtime.tasks import Parts, Tasks
from polars_fe.scorecard.card import Card, Characteristic, whole_points
from polars_fe.scorecard.logistic import Design, intercept_for, regress
from polars_fe.scorecard.samples import through_card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import last_card
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.labels import interval_labels, special_label, whole_labels
from polars_fe.steps.binning.partitions import Intervals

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
    rows = _scored(chain, frame, step.roles.labels)
    log_odds, codes = np.unique((step.even_score - rows[card.total].to_numpy()) / step.factor, return_inverse=True)
    design, mean, deviation = Design.of([(codes, log_odds)], step.read_labels(rows)), 0.0, 1.0
    if design.is_linear:
        mean, deviation = float(design.events.mean()), float(design.events.std())
        design = design.standardized(mean, deviation)
    (shift, slope), _, _, separated = regress(design, 0.0)
    shift = deviation * shift + mean * (1 - slope)
    if separated or slope <= 0:
        raise FeatureError("the score separates these outcomes, or does not rank them at all; use a larger sample")
    # The new score is this, plus slope times the old one.
    added = float(step.even_score * (1 - slope) - step.factor * shift)
    card = _moved(card, [added / len(card.characteristics)] * len(card.characteristics), float(shift), float(slope))
    if step.round_points:
        design = _woe_of_rows(chain, frame)
        rate = float(np.average(design.events, weights=design.weights))
        blocks = design.map(lambda rows: rows)
        parts, base_points = whole_points(card.characteristics, card.base_points, blocks, step.scale, rate)
        card = replace(card, characteristics=parts, base_points=base_points)
    return _with_bands(_with_card(chain, card), frame)


def at_event_rate(chain: Chain, frame: Frame, rate: float) -> Chain:
    """The chain with the same points added to every score, so that the mean probability of `frame` is `rate`."""
    _, step, card = last_card(chain)
    if step.is_for_amount:
        raise FeatureError("a card for an amount has no `event_rate`; leave it out, and give a frame with outcomes")
    rows = _scored(chain, frame, as_list(step.weight))
    weights = read_labels(rows, target=None, event=None, weight=step.weight, kinds=()).weights
    weights = np.ones(rows.height) if weights is None else weights
    if not weights.any():
        raise FeatureError("the frame has no rows to score; give rows like those that the rate is for")
    log_odds = (step.even_score - rows["score"].to_numpy()) / step.factor
    added = -step.factor * intercept_for(Parts(Tasks(), [(log_odds, weights)]), rate, float(weights.sum()))
    count = len(card.characteristics)
    shares = [added / count] * count
    if step.round_points:  # Rounding all points again would change the order of the rows.
        added = round(added)
        shares = [float(added // count + (place < added % count)) for place in range(count)]
    card = _moved(card, shares, -added / step.factor, 1.0)
    return _with_card(chain, replace(card, bands=_shifted(card.bands, added, whole=step.round_points), event_rate=rate))


def _moved(card: Card, shares: Sequence[float], shift: float, slope: float) -> Card:
    """The card whose log-odds are `shift` plus `slope` times its own. `shares` are the points that the columns gain."""
    base_points, parts = None if card.base_points is None else sum(shares) + slope * card.base_points, {}
    for (name, part), share in zip(card.characteristics.items(), shares, strict=True):
        share = share if base_points is None else 0.0
        overrides = [(woe, share + slope * given) for woe, given in part.overrides]
        parts[name] = replace(part, base=share + slope * part.base, slope=slope * part.slope, overrides=overrides)
    is_intercept = pl.int_range(pl.len()) == 0
    estimates = card.estimates.with_columns(
        coefficient=pl.col("coefficient") * slope + is_intercept * shift,
        std_error=pl.when(~is_intercept).then(pl.col("std_error") * slope),
        p_value=pl.when(~is_intercept).then("p_value"),
        fit=pl.lit("recalibrated"),
    )
    return replace(card, characteristics=parts, base_points=base_points, estimates=estimates, event_rate=None)


def _shifted(bands: Bins, added: float, *, whole: bool) -> Bins:
    """The bands of the same rows, once their scores have moved."""
    old = bands.partition
    assert isinstance(old, Intervals)
    new = replace(old, cuts=[cut + added for cut in old.cuts], special=[code + added for code in old.special])
    labels = (whole and whole_labels(new.cuts, new.closed, -1)) or interval_labels(
        new.cuts, new.closed, lambda *_: True
    )
    labels += map(special_label, new.special)
    return replace(bands, partition=new, labels=[*labels, *bands.labels[len(labels) :]])


def _overridden(part: Characteristic, label: str, points: float) -> Characteristic:
    bins = part.bins
    if label not in bins.labels:
        raise FeatureError(f"has no bin {label!r}; choose from {quote(bins.labels, 20)}")
    place, woe, overrides = bins.labels.index(label), bins.evidence.copy(), dict(part.overrides)
    # The card knows a bin by its WOE, so one that shares it moves by a hair.
    while np.count_nonzero(woe == woe[place]) > 1:
        woe[place] += _NUDGE * max(1, abs(woe[place]))
    overrides[float(woe[place])] = points
    bins = replace(bins, woe=woe) if bins.means is None else replace(bins, means=woe)
    return replace(part, bins=bins, overrides=list(overrides.items()))


def _with_card(chain: Chain, card: Card) -> Chain:
    place, step, _ = last_card(chain)
    steps: list[Fitted[Any]] = list(chain.steps)
    schema: dict[str, pl.DataType] = dict.fromkeys(step.needed(steps[place].columns, card), pl.Float64())
    steps[place] = replace(steps[place], state=card, schema=schema)
    return replace(chain, steps=tuple(steps))


def _with_bands(chain: Chain, frame: Frame) -> Chain:
    """The chain with the deciles of this frame's scores as its card's bands."""
    _, step, card = last_card(chain)
    rows = _scored(chain, frame, step.roles.labels)
    bands = step.bands(rows[card.total].to_numpy() * 1.0, step.read_labels(rows))
    return _with_card(chain, replace(card, bands=bands))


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


def _scored(chain: Chain, frame: Frame, labels: Sequence[str]) -> pl.DataFrame:
    """The score and these labels of each row."""
    step, plan = last_card(chain)[1], through_card(chain, frame, None)
    check_present(labels, plan.collect_schema())
    return read(plan.drop_nulls(step.total), [step.total, *labels])  # A blank row has none.
