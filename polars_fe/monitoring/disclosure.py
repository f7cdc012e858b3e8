"""What a report or a workbook may show: no level, and no figure, of fewer than `min_count` rows."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.evaluation.ranking import Higher, risk_sign
from polars_fe.evaluation.strategy import cutoffs
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.protocol.step import Fitted
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import last_card
from polars_fe.scorecard.stepwise import why_held
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.labels import bracketed, distinct, group_label, special_label
from polars_fe.steps.binning.pairs import PairBins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.encode.codes import COMMON_ROWS, EncodeOnehot, IndicatorEncoder
from polars_fe.steps.text.encoders import EncodeTags, EncodeWords

USUAL_MIN_COUNT = BinningStep.min_count
RARE = "(rare)"

_FIGURES = ("count", "share", "mean", "estimate", "events", "event_rate", "woe", "iv")


def min_count_of(chain: Chain) -> int:
    """The greatest `min_count` of the binners. It holds for their bins, and for the samples counted in them."""
    limits = [each.step.min_count for each in chain.steps if isinstance(each.step, BinningStep)]
    return max(limits, default=USUAL_MIN_COUNT)


def are_few(rows: Floats, min_count: int) -> Flags:
    """Which of these numbers of rows are too small to show. A count of 0 gives nobody away."""
    return (rows > 0) & (rows < min_count)


def small_bins(bins: Bins, min_count: int) -> Flags:
    return are_few(bins.counts if bins.rows is None else bins.rows, min_count)


def without_figures(table: pl.DataFrame, hidden: Flags, names: Sequence[str] = _FIGURES) -> pl.DataFrame:
    """The table with null for these figures in the `hidden` rows."""
    is_shown = pl.Series(~hidden[: table.height])
    return table.with_columns(pl.when(is_shown).then(name) for name in names if name in table)


def bin_lines(bins: Bins, min_count: int) -> pl.DataFrame:
    return without_figures(bins.table(), small_bins(bins, min_count))


def card_lines(fitted: Fitted[Card], min_count: int) -> pl.DataFrame:
    """The card's table. A small bin keeps its points, since nobody could score without them."""
    hidden = [small_bins(part.bins, min_count)[: part.table().height] for part in fitted.state.characteristics.values()]
    return without_figures(fitted.table(), np.concatenate([*hidden, [False]]))


def card_levels(chain: Chain) -> pl.DataFrame:
    """The `column`, `level`, `label` and `points` of each common level on the card, as a label names only a few."""
    place, _, card = last_card(chain)
    sources, rows = woe_sources(chain.steps[:place]), []
    for name, part in card.characteristics.items():
        bins, partition = part.bins, part.bins.partition
        if isinstance(partition, LevelGroups) and len(sources[name].columns) == 1:
            hidden = {..., *partition.rare}
            for group, position in zip(partition.cuts, bins.bin_of_slot, strict=False):
                label, points = bins.labels[position], part.points(float(bins.evidence[position]))
                rows += [(name, str(level), label, points) for level in group if level not in hidden]
    return pl.DataFrame(rows, ["column", "level", "label", "points"], orient="row")


def held_at_zero(card: Card) -> dict[str, str]:
    """The columns whose coefficient is 0, each with the reason."""
    return {name: why_held(vif) for name, vif in card.estimates[1:].filter(coefficient=0)["column", "vif"].rows()}


def plain_labels(bins: Bins) -> Bins:
    """The bins, with words for the interval that holds every number."""
    if not isinstance(bins.partition, Intervals):
        return bins
    (everything,) = bracketed([], bins.partition.closed)
    return replace(bins, labels=[label.replace(everything, "any value") for label in bins.labels])


def without_rare_labels(chain: Chain) -> Chain:
    """A chain that scores the same, with no pooled or rare level in a bin's label, and all the `rare` ones marked."""
    min_count, steps = min_count_of(chain), list[Fitted[Any]]()
    for fitted in chain.steps:
        state = fitted.state
        if isinstance(state, PairBins):
            state = _relabelled_pair(state)
        elif isinstance(state, BinsByColumn):
            state = replace(state, bins={name: _relabelled(bins, min_count) for name, bins in state.items()})
        elif isinstance(state, Card):
            sources, parts = woe_sources(steps), dict(state.characteristics)
            for name, part in parts.items():
                bins = sources[name].bins if name in sources else _relabelled(part.bins, min_count)
                parts[name] = replace(part, bins=bins)
            state = replace(state, characteristics=parts, bands=plain_labels(state.bands))
        steps.append(replace(fitted, state=state))
    return replace(chain, steps=tuple(steps))


def _relabelled(bins: Bins, min_count: int) -> Bins:
    partition = bins.partition
    if not isinstance(partition, LevelGroups):
        return plain_labels(bins)
    rare, is_small = set(partition.rare), small_bins(bins, min_count)
    # Format 2 does not mark rare levels, but those of a small bin must be.
    for group, place in zip([*partition.cuts, *([code] for code in partition.special)], bins.bin_of_slot, strict=False):
        rare.update(level for level in group if is_small[place] and level is not ...)
    labels = list(bins.labels)
    for place, (group, shown) in enumerate(zip(partition.cuts, _common_groups(partition.cuts, rare), strict=True)):
        label = group_label(group, partition.pooled, partition.pool_size)
        if labels[place].startswith(label):
            labels[place] = group_label(shown) + labels[place].removeprefix(label)
    for code, slot in zip(partition.special, partition.slots.special, strict=True):
        if code in rare:
            place = bins.bin_of_slot[slot]
            labels[place] = labels[place].replace(special_label(code), special_label(RARE))
    return replace(bins, partition=replace(partition, rare=list(rare)), labels=distinct(labels))


def _relabelled_pair(state: PairBins) -> PairBins:
    axes = dict(state.axes)
    for name, axis in axes.items():
        if isinstance(axis, LevelGroups):
            axes[name] = replace(axis, cuts=_common_groups(axis.cuts, set(axis.rare)), pooled=(), pool_size=0)
    labels = replace(state, axes=axes).labels
    return replace(state, bins={name: replace(bins, labels=labels) for name, bins in state.items()})


def _common_groups(groups: list[list[Any]], rare: set[Any]) -> list[list[Any]]:
    """The groups of levels, in which one `RARE` stands for all the rare levels."""
    shown = []
    for group in groups:
        common = [level for level in group if level not in rare]
        shown.append(common if len(common) == len(group) else [*common, RARE])
    return shown


def renaming(*chains: Chain) -> Callable[[str], str]:
    """A function that takes rare levels out of the names of columns, such as one-hot ones, wherever a text has them."""
    names: dict[str, str] = {}
    for chain, fitted in [(each, fitted) for each in chains for fitted in each.steps]:
        if isinstance(fitted.step, EncodeOnehot | EncodeTags | EncodeWords) and not fitted.idle:
            table = fitted.table().with_columns(number=pl.int_range(1, pl.len() + 1).over("column"))
            hidden = table.filter(~is_common(fitted, table, chain)).drop_nulls("output")
            for column, output, number in hidden["column", "output", "number"].rows():
                names[output] = f"{column}_(level {number})"
    if not names:
        return str
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\W_])(?:{longest_first})(?![^\W_])")
    return lambda text: pattern.sub(lambda found: names[found[0]], text)


def is_common(fitted: Fitted[Any], table: pl.DataFrame, chain: Chain) -> pl.Series:
    """Which levels or groups in a step's table are known to have had enough rows. A sum of weights does not tell."""
    if isinstance(fitted.step, IndicatorEncoder) and min_count_of(chain) <= COMMON_ROWS:
        flags = [np.isin(np.arange(each.levels.len()), each.common) for each in fitted.state.values()]
        return pl.Series(np.concatenate(flags))
    if "count" not in table or fitted.step.roles.weight is not None:
        return pl.repeat(False, table.height, eager=True)
    return table["count"] >= max(min_count_of(chain), USUAL_MIN_COUNT)


def spaced(cutoffs: pl.Series, scores: pl.Series, higher: Higher, min_count: int) -> list[float]:
    """Those of the cut-offs that leave `min_count` scores between any two, and as many or none after the last."""
    sign = risk_sign(higher)
    risks, kept, before = np.sort(sign * scores.to_numpy()), [], 0
    for risk in np.unique(sign * cutoffs.drop_nulls().to_numpy()):
        approved = int(np.searchsorted(risks, risk, side="right"))
        if approved - before >= min_count and not 0 < len(risks) - approved < min_count:
            kept.append(sign * float(risk))
            before = approved
    return kept


def wide_bands(
    report: Callable[..., pl.DataFrame], rows: pl.DataFrame, score: str, way: Higher, min_count: int, **options: Any
) -> pl.DataFrame:
    """The table of `gains` or `calibration`, with small bands joined to their neighbours. All `rows` must count."""
    table = report(rows, score, **options)
    if options["weight"] is None and (table["count"] >= min_count).all():
        return table
    edges = spaced(table["lower" if way == "safer" else "upper"], rows[score], way, min_count)
    return table if len(edges) == table.height else report(rows, score, edges=edges[:-1], **options)


def pooled(whole: pl.DataFrame, shown: pl.DataFrame, known: float) -> pl.DataFrame:
    """One column's lines of `validate`, and one more that sums those whose figures are hidden, so that they add up.

    `whole` hides nothing. `known` is the count of the sample's outcomes, or 0 if they are too few to show. The smallest
    of the other bins joins the pool, or a single small bin would be all of it.
    """
    hidden = shown["count"].is_null() | shown["expected_share"].is_null() | (shown["events"].is_null() & bool(known))
    shown = without_figures(shown, np.full(shown.height, not known), ["events", "event_rate", "woe", "iv", "reversed"])
    if not hidden.any():
        return shown
    can_join = ~hidden & (shown["event_rate"].is_not_null() if known else shown["count"] > 0)
    if can_join.any():
        hidden[int(np.where(can_join, whole["count"], np.inf).argmin())] = True
    pool = whole.filter(hidden).select(
        pl.first("sample", "step", "column"),
        # More digits of these two sums would give the parts away.
        pl.sum("psi", *["iv"] * bool(known)).round(3),
        pl.sum("count", "share", *["events"] * bool(known)),
        label=pl.lit(f"the {hidden.sum()} bins without figures, pooled"),
    )
    if known and math.isclose(known, whole["count"].sum()):
        pool = pool.with_columns(event_rate=pl.col("events") / pl.col("count"))
    return pl.concat([without_figures(shown, hidden.to_numpy(), [*_FIGURES, "psi"]), pool], how="diagonal_relaxed")


def wide_cutoffs(rows: pl.DataFrame, scores: pl.Series, min_count: int, **options: Any) -> pl.DataFrame:
    """The table of `cutoffs`, without those so near another that the difference is a few of the `scores`."""
    table = cutoffs(rows, "score", **options)
    return table.filter(pl.col("cutoff").is_in(spaced(table["cutoff"], scores, options["higher"], min_count)))
