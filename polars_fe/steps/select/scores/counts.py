"""Scores from the counts of each class at each value."""

from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.target import MAX_CLASSES, Labels
from polars_fe.kernels.arrays import Floats
from polars_fe.steps.binning.evidence import risk_order, sum_between
from polars_fe.steps.binning.partitions import CutPlacer
from polars_fe.steps.binning.supervised import BinOptimal
from polars_fe.steps.binning.tally import Tally
from polars_fe.steps.select.scores.pairs import UNRELATED, Score
from polars_fe.summaries.values import Values

FEW_VALUES = 20

_ROUNDING = 1e-12
_LARGE_SAMPLE = 10_000
"""Beyond this the finite-sample distribution of KS is slow to compute, and all but equal to its limit."""


class IvBinner(BinOptimal):
    """`bin_optimal`, except that each of a few values is a bin."""

    def find_cuts(self, tally: Tally, placer: CutPlacer) -> Floats:
        if _has_few_values(tally):
            return placer.before(tally.values, np.arange(1, len(tally.values)))
        return super().find_cuts(tally, placer)

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        if _has_few_values(tally):
            return [[levels[int(place)]] for place in tally.values]
        return super().find_groups(levels, tally)


_DEFAULT_BINNER = IvBinner(target="")


def iv(x: Values, labels: Labels, binner: IvBinner = _DEFAULT_BINNER) -> Score:
    tally = binner.count(binner.as_meant(x), labels)
    parts = binner.fill(binner.divide(tally), tally).iv
    assert parts is not None
    return Score(float(parts.sum()))


def ks(x: Values, labels: Labels) -> Score:
    tally = _tally(x, labels)
    totals = tally.totals
    if x.levels is not None and len(totals) > 1:
        totals = totals if _has_few_values(tally) else _DEFAULT_BINNER.pool(x.levels, tally).totals
        totals = totals[risk_order(totals, "binary")]
    others, events = np.cumsum(totals[:, 0]), np.cumsum(totals[:, 1])
    if len(totals) < 2 or not others[-1] or not events[-1]:
        return UNRELATED
    distance = float(np.abs(events / events[-1] - others / others[-1]).max())
    if x.levels is not None:  # Their order was chosen by the target, which the test does not allow for.
        return Score(distance)
    return Score(distance, _ks_p_value(distance, others[-1] * events[-1] / (others[-1] + events[-1])))


def chi2_independence(x: Values, labels: Labels) -> Score:
    from scipy.special import chdtrc

    table = _tally(x, labels).totals
    if x.levels is None and len(table) > MAX_CLASSES:
        table = _deciles(table)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return UNRELATED
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    excess = np.maximum(np.abs(table - expected) - (0.5 if freedom == 1 else 0), 0)
    statistic = float(np.sum(excess**2 / expected))
    return Score(statistic, float(chdtrc(freedom, statistic)), freedom)


def gain_ratio(x: Values, labels: Labels) -> Score:
    tally = _tally(x, labels)
    table = tally.totals[:, tally.totals.any(axis=0)]
    if min(table.shape) < 2:
        return Score(0.0)
    if x.levels is None and not _has_few_values(tally):
        table = _best_halves(table)
    gain = _total_entropy(table.sum(axis=0)) - _total_entropy(table).sum()
    return Score(float(np.clip(gain / _total_entropy(table.sum(axis=1)), 0, 1)))


def _tally(x: Values, labels: Labels) -> Tally:
    return Tally.of(x, labels, np.empty(0))


def _has_few_values(tally: Tally) -> bool:
    """A short column of ids has few values too, but none of them repeats."""
    return len(tally.values) <= FEW_VALUES and bool((tally.sizes != 1).any())


def _deciles(table: Floats) -> Floats:
    """Cut on both sides of a value that holds over a tenth of the rows, so that mostly zeros are still split."""
    running = np.cumsum(table.sum(axis=1))
    ends = np.searchsorted(running, running[-1] * np.arange(1, 10) / 10)
    return sum_between(table, np.union1d(ends + 1, ends[table[ends].sum(axis=1) > running[-1] / 10]))


def _total_entropy(counts: Floats) -> Floats:
    """Along the last axis: the entropy of the shares, times the total."""
    from scipy.special import entr

    totals = counts.sum(axis=-1, keepdims=True)
    return np.asarray((totals * entr(counts / totals)).sum(axis=-1))


def _best_halves(table: Floats) -> Floats:
    """The counts on either side of the cut that gains most information; the lowest, if several do."""
    below, above = np.cumsum(table, axis=0)[:-1], np.cumsum(table[::-1], axis=0)[-2::-1]
    remaining = _total_entropy(below) + _total_entropy(above)
    cut = np.argmax(remaining <= remaining.min() * (1 + _ROUNDING))
    return np.array([below[cut], above[cut]])


def _ks_p_value(distance: float, size: float) -> float:
    from scipy.special import kolmogorov
    from scipy.stats import kstwo

    if size > _LARGE_SAMPLE:
        return float(kolmogorov(distance * size**0.5 + 1 / (6 * size**0.5)))
    return float(kstwo.sf(distance, max(round(size), 1)))
