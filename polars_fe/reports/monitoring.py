"""New rows in the saved bins, beside what training saw."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from polars_fe.columns.names import free_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.watching import Watched, bins_of, count_in_bins
from polars_fe.kernels.arrays import Floats
from polars_fe.reports.grouping import By, Grouping
from polars_fe.runtime.frames import Frame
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
    return grouping.each(counts, lambda group: _compare(group, watched, expected).filter(shown))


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
        pl.Series("psi", np.concatenate([psi_terms(each.bins.baseline, counts[each.slots]) for each in watched])),
    )
    if "events" not in group:
        return table
    events = pl.Series("events", by_slot("events"))
    event_rate = (events / pl.Series(by_slot("known"))).fill_nan(None).alias("event_rate")
    return table.with_columns(events.cast(dtype), event_rate, expected["expected_event_rate"])
