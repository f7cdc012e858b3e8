"""What a report or a workbook may show: no level, and no figure, of fewer than `min_count` rows."""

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
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import Bins, BinsByColumn
from polars_fe.steps.binning.labels import distinct, group_label, special_label
from polars_fe.steps.binning.pairs import PairBins
from polars_fe.steps.binning.partitions import LevelGroups
from polars_fe.steps.encode.codes import COMMON_ROWS, EncodeOnehot, IndicatorEncoder
from polars_fe.steps.text.encoders import EncodeTags, EncodeWords

USUAL_MIN_COUNT = BinningStep.min_count
RARE = "(rare)"

_FIGURES = ("count", "share", "mean", "events", "event_rate", "woe", "iv")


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
            state = replace(state, characteristics=parts)
        steps.append(replace(fitted, state=state))
    return replace(chain, steps=tuple(steps))


def _relabelled(bins: Bins, min_count: int) -> Bins:
    partition = bins.partition
    if not isinstance(partition, LevelGroups):
        return bins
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


def renaming(chain: Chain) -> Callable[[str], str]:
    """A function that takes rare levels out of the names of columns, such as one-hot ones, wherever a text has them."""
    names: dict[str, str] = {}
    for fitted in chain.steps:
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


def wide_cutoffs(rows: pl.DataFrame, scores: pl.Series, min_count: int, **options: Any) -> pl.DataFrame:
    """The table of `cutoffs`, without those so near another that the difference is a few of the `scores`."""
    table = cutoffs(rows, "score", **options)
    return table.filter(pl.col("cutoff").is_in(spaced(table["cutoff"], scores, options["higher"], min_count)))
