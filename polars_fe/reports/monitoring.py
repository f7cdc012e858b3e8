"""New rows in the saved bins, beside what training saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_fe.columns.names import free_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.watching import Watched, bins_of, count_in_bins
from polars_fe.kernels.arrays import Floats
from polars_fe.reports.grouping import By, Grouping
from polars_fe.reports.samples import check_samples
from polars_fe.runtime.frames import Frame
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.evidence import woe_and_iv
from polars_fe.steps.binning.stability import psi_terms
from polars_fe.steps.scorecard.card import Card


def monitor(
    chain: Chain,
    frame: Frame,
    *,
    by: By = None,
    target: str | None = None,
    weight: str | None = None,
    history: Frame | None = None,
    with_evidence: bool = False,
) -> pl.DataFrame:
    """See `Pipeline.monitor`."""
    grouping = Grouping.of(frame, by)
    watched, counts = count_in_bins(chain, grouping.plan, grouping.keys, target, weight, history)
    expected = _expected(watched, names_of_bins(chain))
    # The bin of unlisted levels shows only where training or the frame has rows in it.
    shown = np.bincount(counts["slot"].to_numpy(), minlength=expected.height) > 0
    shown |= (
        np.concatenate([np.append(np.ones(len(bins.labels) - 1), bins.baseline[-1]) for _, _, bins, *_ in watched]) > 0
    )
    return grouping.each(counts, lambda group: _compare(group, watched, expected, with_evidence).filter(shown))


def validate(
    chain: Chain, samples: Mapping[str, Frame], by: By, target: str | None, weight: str | None, history: Frame | None
) -> pl.DataFrame:
    """See `Pipeline.validate`."""
    check_samples(samples)
    fitted = [
        each.step.target_column for each in chain.steps if any(bins.kind == "binary" for bins in bins_of(each).values())
    ]
    if target is None and fitted:
        chain = replace(chain, declared=replace(chain.declared, target=fitted[-1]))
    tables = []
    for name, frame in samples.items():
        table = monitor(chain, frame, by=by, target=target, weight=weight, history=history, with_evidence=True)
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
    def by_slot(name: str) -> Floats:
        weights = group[name].fill_null(0).to_numpy() if name in group else np.zeros(group.height)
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
        pl.Series("psi", np.concatenate([psi_terms(each.bins.baseline, counts[each.slots]) for each in watched])),
    )
    if "events" not in group and not with_evidence:
        return table
    events, known = by_slot("events"), by_slot("known")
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
