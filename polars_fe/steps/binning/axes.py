"""The cells of one side of a pair's grid."""

from itertools import pairwise

import numpy as np

from polars_fe.columns.target import Labels
from polars_fe.steps.binning.evidence import risk_order
from polars_fe.steps.binning.labels import MISSING, bracketed, group_label, number_text
from polars_fe.steps.binning.optimal import BinOptimal
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.binning.stability import Psi
from polars_fe.summaries.values import Values

Axis = Intervals | LevelGroups

_DIGITS = 6


def axis_of(x: Values, labels: Labels, cells: int) -> Axis:
    """Numbers in parts of equal size. Levels from the safest to the riskiest, with the rare ones together."""
    if x.levels is None:
        binner = Psi(bins=cells)
        return binner.divide(binner.count(x, labels))
    pooler = BinOptimal(target="")
    tally = pooler.count(x, labels)
    if not len(tally.values):
        return LevelGroups(cuts=[[...]], special=[], dtype=x.levels.dtype)
    pooled = pooler.pool(x.levels, tally)
    order = risk_order(pooled.totals, "binary")
    edges = np.unique(np.linspace(0, len(order), cells + 1).round().astype(np.int64))
    groups = [[pooled.levels[place] for place in order[start:end]] for start, end in pairwise(edges)]
    seen = tally if labels.weights is None else pooler.count_rows(x, labels, tally)
    return LevelGroups(cuts=groups, special=[], dtype=x.levels.dtype).knowing(seen, pooler.min_count, pools_new=True)


def span_label(axis: Axis, start: int, end: int) -> str:
    """Of the cells from `start` to before `end`."""
    if start == axis.slots.missing:
        return MISSING
    if end - start == axis.slots.missing:
        return "any"
    if isinstance(axis, LevelGroups):
        return group_label([level for group in axis.cuts[start:end] for level in group], axis.pooled, axis.pool_size)
    ends = [axis.cuts[place] for place in (start - 1, end - 1) if 0 <= place < len(axis.cuts)]
    return bracketed([number_text(cut, _DIGITS) for cut in ends], axis.closed)[start > 0]
