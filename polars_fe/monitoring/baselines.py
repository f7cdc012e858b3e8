"""What a fit notes of its rows, for `check` and `monitor` to compare with: baselines of inputs, and bin counts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema, as_list
from polars_fe.engine.chain import Chain
from polars_fe.engine.dry_run import DryRun
from polars_fe.engine.fitting import fit_chain
from polars_fe.engine.passes import PlannedCalls, columns_in_use
from polars_fe.engine.tables import without_tables
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError
from polars_fe.monitoring.inputs import Route, routes_of
from polars_fe.monitoring.monitor import bins_of, count_in_bins, fitted_weight
from polars_fe.protocol.roles import DeclaredColumns, Role
from polars_fe.runtime.frames import Frame, schema_in
from polars_fe.scorecard.card import Card
from polars_fe.steps.binning.bins import Bins
from polars_fe.summaries.baselines import Baseline
from polars_fe.summaries.survey import Questions, Reading, Survey, batches_of


def fit_with_baselines(training: Training, dry_run: DryRun) -> Chain:
    """`fit_chain`, with the baselines that the same reads of the rows give."""
    training.questions = _questions(dry_run.calls, dry_run.declared, schema_in(training.source))
    chain = fit_chain(training, dry_run)
    chain = replace(chain, baselines=_baselines(training, without_tables(chain)))
    return without_tables(training.of_source(partial(_recounted, chain)) if _needs_recount(chain) else chain)


def _questions(calls: PlannedCalls, declared: DeclaredColumns, schema: Schema) -> Questions:
    """How to read each column that may turn out to be an input or a feature."""
    matched, codes, parsed, read = set[str](), set[str](), set[str](), set[str]()
    for call, context in calls:
        with suppress(FeatureError):  # Its fit will raise this, unless an earlier step makes the column.
            step, columns = call.resolve(schema, context.labels)
            read.update(step.roles.inputs(columns) if step.traits.reads_values else ())
            parsed.update(columns if step.traits.parses else ())
            matched.update(columns if step.traits.matches_values else ())
            codes.update(step.roles.named(Role.KEY), columns if step.traits.encodes else ())
            if isinstance(categorical := getattr(step, "categorical", None), str | Sequence):
                codes.update(as_list(categorical))
    wanted = set() if any(call.step.traits.drops_others for call, _ in calls) else set(schema) - set(declared.names)
    if len(wanted) < len(schema):
        wanted.update(columns_in_use(calls, schema))
    readings: dict[str, Reading] = {}
    for name, dtype in schema.items():
        if name not in wanted or isinstance(dtype, pl.Object):
            continue
        kind = kind_of(dtype)
        if kind in ("null", "other") or (kind == "text" and name in parsed):
            readings[name] = "gaps"
        elif kind == "text":
            readings[name] = "matched levels" if name in matched or name in codes else "levels"
        elif name in codes and dtype.is_integer():
            readings[name] = "levels"
        else:
            readings[name] = "amounts" if name in read else "coarse amounts"
    return Questions(readings)


def _baselines(training: Training, chain: Chain) -> dict[str, Baseline]:
    """The baseline of each column that `check` compares."""
    checked, routes = chain.checked, routes_of(chain)
    found = training.baselines([name for name in checked if name not in routes])
    if routes:
        for part in training.of_source_columns(partial(_parsed_baselines, routes), list(routes)):
            found |= part
    return {name: found[name] for name in checked if name in found}


def _parsed_baselines(routes: Mapping[str, Route], frame: Frame, names: Sequence[str]) -> dict[str, Baseline]:
    """The baselines of columns of text, by the values that their parsers make of them."""
    baselines = {}
    for name in names:
        route, survey, unreadable = routes[name], Survey(Questions({"value": "coarse amounts"})), 0
        for batch in batches_of(frame, [name]):
            parsed = route.read(batch.to_series())
            unreadable += int(parsed["unreadable"].sum())
            survey.add(parsed)
        for baseline in survey.baselines().values():
            baselines[name] = replace(baseline, parsed=route.dtype, unreadable=unreadable)
    return baselines


def _needs_recount(chain: Chain) -> bool:
    """Whether the fit counted the rows in its bins otherwise than `monitor` would.

    That is where rows had no target, were dropped or were cross-fitted, and where steps differ in their weights.
    """
    weight, altered = fitted_weight(chain), False
    for fitted in chain.steps:
        for bins in bins_of(fitted).values():
            if altered or bins.population is None or fitted.step.roles.weight != weight:
                return True
        altered |= not fitted.idle and (fitted.step.traits.drops_rows or fitted.step.traits.cross_fits)
    return False


def _recounted(chain: Chain, training: Frame) -> Chain:
    """The chain with each bin's `population` as `monitor` finds it in the training rows."""
    try:
        binned, counts = count_in_bins(chain, training.lazy(), [], None, None, None, outcomes=False)
    except FeatureError:  # A later step refuses the rows that were dropped, so they are no part of the population.
        return chain
    by_slot = np.bincount(counts["slot"].to_numpy(), counts["count"].to_numpy(), binned[-1].slots.stop)
    populations: dict[int, dict[str, Bins]] = {}
    for step, column, bins, slots, _ in binned:
        populations.setdefault(step, {})[column] = replace(bins, population=by_slot[slots].astype(np.float64))
    steps = list(chain.steps)
    for step, counted in populations.items():
        old = steps[step].state
        state = (
            replace(old, bands=counted[old.total]) if isinstance(old, Card) else replace(old, bins=old.bins | counted)
        )
        steps[step] = replace(steps[step], state=state)
    return replace(chain, steps=tuple(steps))
