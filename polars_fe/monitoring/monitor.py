"""Counting new rows in the bins that a fit saved, beside its own counts: `monitor`, `validate` and `psi`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS, SCALARS
from polars_fe.columns.names import (
    Columns,
    absence_errors,
    as_list,
    check_kinds,
    check_present,
    col,
    free_name,
    resolve_some,
    scratch_name,
)
from polars_fe.columns.target import Event, is_event
from polars_fe.engine.chain import Chain
from polars_fe.engine.fitting import fit_alone
from polars_fe.engine.scoring import Scoring
from polars_fe.errors import FeatureError, error_context, quote, raise_all
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.kernels.arrays import Floats
from polars_fe.monitoring.disclosure import are_few, small_bins, without_figures
from polars_fe.ops.core import Op
from polars_fe.ops.in_polars import fields
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import checked
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.callbacks import raise_where
from polars_fe.runtime.frames import Frame
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.samples import check_samples
from polars_fe.scorecard.sources import is_joint
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.evidence import woe_and_iv
from polars_fe.steps.binning.stability import Psi, count_slots, psi_terms
from polars_fe.steps.binning.unsupervised import BinCount


class Binned(NamedTuple):
    """A column that a step has bins for. Each bin of each such column has a number of its own: its slot."""

    step: int
    column: str
    bins: Bins
    slots: slice
    is_joint: bool
    """Whether its WOE was fitted together with that of other columns."""


def monitor(
    chain: Chain,
    frame: Frame,
    *,
    by: By = None,
    target: str | None = None,
    weight: str | None = None,
    history: Frame | None = None,
    with_evidence: bool = False,
    min_count: int = 0,
) -> pl.DataFrame:
    """See `Pipeline.monitor`. The figures of under `min_count` rows are null, but for their part of the PSI."""
    grouping = Grouping.of(frame, by)
    binned, counts = count_in_bins(chain, grouping.plan, grouping.keys, target, weight, history)
    expected = _expected(binned, names_of_bins(chain))
    # The last bin is that of unlisted levels. It shows only where training or the frame has rows in it.
    shown = np.ones(expected.height, bool)
    for each in binned:
        shown[each.slots.stop - 1] = each.bins.baseline[-1] > 0
    shown[counts["slot"].to_numpy()] = True
    if min_count:
        unweighted = counts
        if counts["count"].dtype.is_float():
            plan, one = _with_unit_weight(grouping.plan, weight or fitted_weight(chain))
            _, unweighted = count_in_bins(chain, plan, grouping.keys, target, one, history)
        rows = unweighted.select(*grouping.keys, "slot", rows="count", known_rows="known" if "known" in counts else 0)
        counts = pl.concat([counts, rows], how="diagonal")

    def compare(group: pl.DataFrame) -> pl.DataFrame:
        table = _compare(group, binned, expected, with_evidence)
        return (_without_small_bins(table, group, binned, min_count) if min_count else table).filter(shown)

    return grouping.each(counts, compare)


def validate(
    chain: Chain,
    samples: Mapping[str, Frame],
    by: By,
    target: str | None,
    weight: str | None,
    history: Frame | None,
    min_count: int = 0,
) -> pl.DataFrame:
    """See `Pipeline.validate`."""
    check_samples(samples)
    if target is None and (targets := _binary_targets(chain)):
        chain = replace(chain, declared=replace(chain.declared, target=targets[-1]))
    tables = []
    for name, frame in samples.items():
        table = monitor(
            chain, frame, by=by, target=target, weight=weight, history=history, with_evidence=True, min_count=min_count
        )
        table = table.rename({"sample": free_name("sample", table.columns)}, strict=False)
        tables.append(table.select(pl.lit(name).alias("sample"), pl.all()))
    return pl.concat(tables, how="vertical_relaxed")


def psi(frame: Frame, columns: Columns, *, reference: Frame, by: By = None, bins: BinCount = 10) -> pl.DataFrame:
    """The population stability index of each of `columns`, on the quantiles or levels of `reference`.

    `bins` is the greatest number of bins of about equal count into which numbers are cut.
    `by` gives a row per period: a column, or an expression such as `pl.col("day").dt.truncate("1mo")`. Missing is a
    bin, and so are the levels under 1% of `reference` together. New levels are one more, unless `reference` has so many
    levels of one row that new ones are to be expected. The result is always finite. Under 0.1 is commonly read as
    stable.

    >>> before, now = pl.DataFrame({"job": list("aabb")}), pl.DataFrame({"job": list("aaab")})
    >>> now.fe.psi("job", reference=before).with_columns(pl.col("psi").round(3)).rows()
    [('job', 0.275)]
    """
    names = resolve_some(columns, frame.collect_schema(), skip=Grouping.of(frame, by).names)
    raise_all(absence_errors(names, reference.collect_schema(), "`reference`"))
    step = Psi(bins=checked(psi, "bins", bins))
    fitted = fit_alone(Call(step, names), reference, empty=True)
    if not fitted.state[names[0]].counts.any():
        raise FeatureError("`reference` has no rows")
    table = monitor(Chain(steps=[fitted], columns=names, declared=DeclaredColumns()), frame, by=by)
    keys = table.columns[: table.get_column_index("step")]
    grouped = table.group_by(pl.nth(range(len(keys))), "column", maintain_order=True)
    return grouped.agg(pl.col("psi").sum())


def names_of_bins(chain: Chain) -> dict[tuple[int, str], str]:
    """A name of its own for the bins of each step and column. A scorecard has the first claim to a plain name."""
    found = [(place, column) for place, fitted in enumerate(chain.steps) for column in bins_of(fitted)]
    cards = [each for each in reversed(found) if isinstance(chain.steps[each[0]].state, Card)]
    names: dict[tuple[int, str], str] = {}
    columns, taken = {column for _, column in found}, set()
    for place, column in dict.fromkeys([*cards, *found]):
        names[place, column] = free_name(f"{column} (step {place})", columns) if column in taken else column
        taken.add(column)
    return names


def _expected(binned: Sequence[Binned], names: Mapping[tuple[int, str], str]) -> pl.DataFrame:
    """A row for each slot, with the share of rows and the event rate that training saw."""
    return pl.concat(
        pl.DataFrame({"bin": bins.index, "label": bins.labels}).select(
            pl.lit(step, pl.Int32).alias("step"),
            pl.lit(names[step, column]).alias("column"),
            pl.all(),
            expected_share=pl.Series(bins.baseline / (bins.baseline.sum() or 1)),
            expected_event_rate=pl.Series(bins.rates) if bins.kind == "binary" else np.nan,
        )
        for step, column, bins, *_ in binned
    ).fill_nan(None)


def _compare(
    group: pl.DataFrame, binned: Sequence[Binned], expected: pl.DataFrame, with_evidence: bool
) -> pl.DataFrame:
    """The table of `monitor` for one group of rows."""
    counts, dtype = _by_slot(group, "count", expected.height), group["count"].dtype
    table = expected.select(
        "step",
        "column",
        "bin",
        "label",
        pl.Series("count", counts).cast(dtype),
        pl.Series("share", counts / counts[binned[0].slots].sum()),
        "expected_share",
        pl.Series("psi", np.concatenate([psi_terms(each.bins.baseline, counts[each.slots]) for each in binned])),
    )
    if "events" not in group and not with_evidence:
        return table
    events, known = (_by_slot(group, name, expected.height) for name in ("events", "known"))
    shown = pl.Series("events", events if "events" in group else events * np.nan, nan_to_null=True)
    event_rate = (shown / pl.Series(known)).fill_nan(None).alias("event_rate")
    table = table.with_columns(shown.cast(dtype), event_rate, expected["expected_event_rate"])
    if not with_evidence:
        return table
    totals = np.column_stack([known - events, events])
    return table.hstack(pl.concat(_evidence(each, totals[each.slots]) for each in binned))


def _with_unit_weight(plan: pl.LazyFrame, weight: str | None) -> tuple[pl.LazyFrame, str]:
    """The plan with a column that weighs each counted row as 1, and the name of that column."""
    schema = plan.collect_schema()
    one, is_counted = scratch_name("one", schema), col(weight) > 0 if weight and weight in schema else pl.lit(True)
    return plan.with_columns(is_counted.cast(pl.Float64).alias(one)), one


def _without_small_bins(
    table: pl.DataFrame, group: pl.DataFrame, binned: Sequence[Binned], min_count: int
) -> pl.DataFrame:
    few, few_known = (are_few(_by_slot(group, name, table.height), min_count) for name in ("rows", "known_rows"))
    table = without_figures(table, few, ["count", "share"])
    table = without_figures(table, few | few_known, ["events", "event_rate", "woe", "iv"])
    in_training = np.concatenate([small_bins(each.bins, min_count) for each in binned])
    return without_figures(table, in_training, ["expected_share", "expected_event_rate", "expected_woe"])


def _by_slot(group: pl.DataFrame, name: str, slots: int) -> Floats:
    """The sum of a column for each slot. It is 0 if the group lacks the column."""
    weights = group[name].fill_null(0).to_numpy() if name in group else np.zeros(group.height)
    return np.bincount(group["slot"].to_numpy(), weights, slots).astype(np.float64)


def _evidence(binned: Binned, totals: Floats) -> pl.DataFrame:
    """A sample's WOE beside training's. `totals` are its non-events and events in each bin."""
    bins = binned.bins
    if binned.is_joint:  # The sample shows the column alone, so training must too.
        in_training = np.column_stack([bins.counts - bins.events, bins.events])
        bins = replace(bins, woe=woe_and_iv(in_training, in_training.sum(axis=0))[0])
    unknown, counts, whole = np.full(len(totals), np.nan), totals.sum(axis=1), totals.sum(axis=0)
    trained, woe, iv, turned = unknown if bins.woe is None else bins.woe, unknown, unknown, None
    if whole.all():
        woe = np.where(counts > 0, woe_and_iv(totals, whole)[0], np.nan)
        iv = (totals[:, 1] / whole[1] - totals[:, 0] / whole[0]) * trained
        # Missing and special bins stand outside the order, unless they are all that there is to compare.
        ordered = bins.ordinary if np.count_nonzero(counts[bins.ordinary]) > 1 else counts > 0
        excess = totals[ordered, 1] - counts[ordered] * totals[ordered, 1].sum() / counts[ordered].sum()
        turned = None if bins.woe is None else bool(excess @ trained[ordered] < -1e-9 * whole.sum())
    table = pl.DataFrame({"woe": woe, "expected_woe": trained, "iv": iv}, nan_to_null=True)
    return table.with_columns(reversed=pl.lit(turned, pl.Boolean))


def bins_of(fitted: Fitted[Any]) -> Mapping[str, Bins]:
    """The bins that a step saved, by column: those of a binner, or the bands of a scorecard's score."""
    if isinstance(fitted.state, Card):
        return {fitted.state.total: fitted.state.bands}
    return fitted.state if isinstance(fitted.state, BinsByColumn) else {}


def fitted_weight(chain: Chain) -> str | None:
    """The column of weights that the last bins were counted with, if any."""
    weights = [fitted.step.roles.weight for fitted in chain.steps if bins_of(fitted)]
    return next(filter(None, reversed(weights)), None)


def _binary_targets(chain: Chain) -> list[str | None]:
    """The target of each step whose bins count events."""
    steps = [each.step for each in chain.steps if any(bins.kind == "binary" for bins in bins_of(each).values())]
    return [step.roles.target for step in steps]


def count_in_bins(
    chain: Chain,
    frame: pl.LazyFrame,
    keys: Sequence[str],
    target: str | None,
    weight: str | None,
    history: Frame | None,
    *,
    outcomes: bool = True,
) -> tuple[list[Binned], pl.DataFrame]:
    """The binned columns, and a table of the `keys`, `slot` and `count`.

    With a target, the table also has the weight of the `events` and of the `known` outcomes. A `target` or `weight`
    that is given must be in the frame. Without one, that of the fit is used if the frame has it.
    """
    schema = frame.collect_schema()
    usual_target = chain.declared.target if outcomes and _binary_targets(chain) else None
    labels = [target or usual_target, weight or fitted_weight(chain)]
    copies = {name: scratch_name(f"label{place}_", schema) for place, name in enumerate(labels) if name}
    plan, slots = _with_slots(Scoring(chain, frame, history, keys), copies)
    copied = {name: dtype for name, copy in copies.items() if (dtype := plan.collect_schema().get(copy)) is not None}
    check_present([*as_list(target), *as_list(weight)], {**schema, **copied})
    target, weight = (name if name in copied else None for name in labels)
    check_kinds(as_list(target), copied, SCALARS)
    check_kinds(as_list(weight), copied, NUMBERS)
    if weight is not None:
        plan = plan.with_columns(_weights(weight, copies[weight]).alias(copies[weight]))
        plan = plan.filter(pl.col(copies[weight]) > 0)
    groups = [*keys, copies[target]] if target else keys
    counts = count_slots(plan, list(slots), groups, copies[weight] if weight else None)
    if target is not None:
        with error_context(column=target):
            events = is_event(counts[copies[target]], *_fitted_outcomes(chain, target))
        counts = counts.with_columns(events=pl.col("count") * events, known=pl.col("count") * events.is_not_null())
    return list(slots.values()), counts


def _with_slots(scoring: Scoring, copies: Mapping[str, str]) -> tuple[pl.LazyFrame, dict[str, Binned]]:
    """Run the steps, with a working column of slots for each binner's input and each card's score that is in use.

    It returns the plan, and what each working column counts. The columns in `copies` are copied as they come, and again
    as any step that has them for labels reads them.
    """
    plan, slots = scoring.plan, dict[str, Binned]()

    def add_slots(step: int, by_column: Mapping[str, Bins], values_of: Callable[[str], Op | Column]) -> None:
        start = max((each.slots.stop for each in slots.values()), default=0)
        joint = is_joint(scoring.stages[step].fitted.step)
        for column, bins in by_column.items():
            name, stop = scratch_name(f"slot{len(slots)}", plan.schema), start + len(bins.labels)
            with error_context(column=column):
                plan.hide(name, bins.position(values_of(column)) + start)
            slots[name], start = Binned(step, column, bins, slice(start, stop), joint), stop

    def copy(names: Iterable[str]) -> None:
        for name in names:
            if name in copies and name in plan.schema:
                plan.hide(copies[name], plan.column(name).value)

    copy(copies)
    for place, (fitted, live, *_) in enumerate(scoring.stages):
        copy(fitted.step.roles.labels)
        if isinstance(fitted.state, BinsByColumn) and live:
            fitted = scoring.stages[place].in_use
            inputs = fields(fitted.reading(plan), fitted.columns)
            add_slots(place, fitted.state.made_from(fitted.columns), partial(fitted.state.binned, inputs=inputs))
        scoring.add(place)
        if isinstance(fitted.state, Card) and live:
            add_slots(place, bins_of(fitted), plan.column)
    if not slots:
        raise FeatureError(
            "this pipeline has no bins to count; it needs a binner or encode_woe. `check` works on any pipeline"
        )
    return plan.apply(scoring.source, plan.hidden), slots


def _weights(name: str, copy: str) -> pl.Expr:
    def error(values: pl.Series) -> FeatureError:
        return FeatureError(f"weights must be finite and not negative; got {quote(values)}", column=name)

    weights = col(copy).cast(pl.Float64)
    sound = (weights.is_finite() & (weights >= 0)).fill_null(False)
    return pl.when(raise_where("monitor", weights, ~sound, error)).then(weights)


def _fitted_outcomes(chain: Chain, target: str) -> tuple[Event | None, Event | None]:
    """The `event` of the last step with this target, or else with any; and the other outcome, if any bins saved it."""
    supervised = [fitted for fitted in chain.steps if fitted.step.roles.target]
    same = [fitted for fitted in supervised if fitted.step.roles.target == target]
    event = getattr((same or supervised)[-1].step, "event", None) if supervised else chain.declared.event
    for fitted in same:
        for bins in bins_of(fitted).values():
            if bins.non_event is not None and getattr(fitted.step, "event", None) == event:
                return event, bins.non_event
    return event, None
