"""New rows in the saved bins, beside what training saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_fe.columns.names import col, free_name, scratch_name
from polars_fe.engine.chain import Chain
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.kernels.arrays import Floats
from polars_fe.monitoring.bin_counts import Watched, bins_of, count_in_bins, fitted_weight
from polars_fe.monitoring.disclosure import are_few, small_bins, without_figures
from polars_fe.runtime.frames import Frame
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.samples import check_samples
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.evidence import woe_and_iv
from polars_fe.steps.binning.stability import psi_terms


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
    watched, counts = count_in_bins(chain, grouping.plan, grouping.keys, target, weight, history)
    expected = _expected(watched, names_of_bins(chain))
    # The bin of unlisted levels shows only where training or the frame has rows in it.
    shown = np.bincount(counts["slot"].to_numpy(), minlength=expected.height) > 0
    shown |= (
        np.concatenate([np.append(np.ones(len(bins.labels) - 1), bins.baseline[-1]) for _, _, bins, *_ in watched]) > 0
    )
    if min_count:
        counts = pl.concat([counts, _real_rows(chain, grouping, counts, target, weight, history)], how="diagonal")

    def compare(group: pl.DataFrame) -> pl.DataFrame:
        table = _compare(group, watched, expected, with_evidence)
        return (_without_small_bins(table, group, watched, min_count) if min_count else table).filter(shown)

    return grouping.each(counts, compare)


def _real_rows(
    chain: Chain,
    grouping: Grouping,
    counts: pl.DataFrame,
    target: str | None,
    weight: str | None,
    history: Frame | None,
) -> pl.DataFrame:
    """The `rows` and `known_rows` behind these counts, which may be weights."""
    if counts["count"].dtype.is_float():
        schema, weight = grouping.plan.collect_schema(), weight or fitted_weight(chain)
        one, is_counted = scratch_name("one", schema), col(weight) > 0 if weight and weight in schema else pl.lit(True)
        plan = grouping.plan.with_columns(is_counted.cast(pl.Float64).alias(one))
        counts = count_in_bins(chain, plan, grouping.keys, target, one, history).counts
    return counts.select(*grouping.keys, "slot", rows="count", known_rows="known" if "known" in counts else 0)


def _without_small_bins(
    table: pl.DataFrame, group: pl.DataFrame, watched: Sequence[Watched], min_count: int
) -> pl.DataFrame:
    few, few_known = (are_few(_by_slot(group, name, table.height), min_count) for name in ("rows", "known_rows"))
    table = without_figures(table, few, ["count", "share"])
    table = without_figures(table, few | few_known, ["events", "event_rate", "woe", "iv"])
    in_training = np.concatenate([small_bins(each.bins, min_count) for each in watched])
    return without_figures(table, in_training, ["expected_share", "expected_event_rate", "expected_woe"])


def _by_slot(group: pl.DataFrame, name: str, slots: int) -> Floats:
    weights = group[name].fill_null(0).to_numpy() if name in group else np.zeros(group.height)
    return np.bincount(group["slot"].to_numpy(), weights, slots).astype(np.float64)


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
    fitted = [
        each.step.roles.target for each in chain.steps if any(bins.kind == "binary" for bins in bins_of(each).values())
    ]
    if target is None and fitted:
        chain = replace(chain, declared=replace(chain.declared, target=fitted[-1]))
    tables = []
    for name, frame in samples.items():
        table = monitor(
            chain, frame, by=by, target=target, weight=weight, history=history, with_evidence=True, min_count=min_count
        )
        table = table.rename({"sample": free_name("sample", table.columns)}, strict=False)
        tables.append(table.select(pl.lit(name).alias("sample"), pl.all()))
    return pl.concat(tables, how="vertical_relaxed")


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


def _expected(watched: Sequence[Watched], names: Mapping[tuple[int, str], str]) -> pl.DataFrame:
    """A row per slot, of what training saw."""
    return pl.concat(
        pl.DataFrame({"bin": bins.index, "label": bins.labels}).select(
            pl.lit(step, pl.Int32).alias("step"),
            pl.lit(names[step, column]).alias("column"),
            pl.all(),
            expected_share=pl.Series(bins.baseline / (bins.baseline.sum() or 1)),
            expected_event_rate=pl.Series(bins.rates) if bins.kind == "binary" else np.nan,
        )
        for step, column, bins, *_ in watched
    ).fill_nan(None)


def _compare(
    group: pl.DataFrame, watched: Sequence[Watched], expected: pl.DataFrame, with_evidence: bool
) -> pl.DataFrame:
    counts, dtype = _by_slot(group, "count", expected.height), group["count"].dtype
    table = expected.select(
        "step",
        "column",
        "bin",
        "label",
        pl.Series("count", counts).cast(dtype),
        pl.Series("share", counts / counts[watched[0].slots].sum()),
        "expected_share",
        pl.Series("psi", np.concatenate([psi_terms(each.bins.baseline, counts[each.slots]) for each in watched])),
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
    return table.hstack(pl.concat(_evidence(each.bins, totals[each.slots]) for each in watched))


def _evidence(bins: Bins, totals: Floats) -> pl.DataFrame:
    """A sample's WOE beside training's. `totals` are its non-events and events in each bin."""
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
