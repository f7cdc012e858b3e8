"""Made-up applicants who between them fall in every bin of a card, to test another system's scores."""

from typing import Any

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import free_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.cards import last_card
from polars_fe.engine.chain import Chain
from polars_fe.ops.in_polars import expression, fields
from polars_fe.runtime.frames import collect
from polars_fe.steps.binning.pairs import PairBins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.binning.times import as_times
from polars_fe.steps.scorecard.sources import woe_sources

_NEW_LEVEL = "(never seen)"


def card_cases(chain: Chain) -> pl.DataFrame:
    """Each column as its binner receives it, and then what the card makes of the row."""
    place, _, card = last_card(chain)
    sources = woe_sources(chain.steps[:place])
    usual, cases = dict[str, Any](), list[dict[str, Any]]()
    for name in card.characteristics:
        state, columns = chain.steps[sources[name].place].state, sources[name].columns
        if isinstance(state, PairBins):
            first, second = ([*_examples(axis)[: len(axis.slots.ordinary)], None] for axis in state.axes.values())
            found = [(first[top], second[left]) for top, _, left, _ in state.rectangles] + [(None, None)]
        else:
            found = [(value,) for value in _examples(sources[name].bins.partition)]
        own = [dict(zip(columns, values, strict=True)) for values in found if ... not in values]
        usual, cases = own[0] | usual, cases + own
    rows = pl.DataFrame([usual | each for each in cases], infer_schema_length=None).unique(maintain_order=True)
    inputs, woe = fields(Plan(rows.schema), rows.columns), {}
    for name, part in card.characteristics.items():
        state = chain.steps[sources[name].place].state
        binned = state.binned(name if isinstance(state, PairBins) else sources[name].columns[0], inputs)
        refused = pl.Series((part.bins.counts == 0) & (part.bins.unseen == "error"))
        woe[name] = expression(part.bins.map(binned, pl.Series(part.bins.evidence).set(refused, None)))
    evidence = collect(rows.lazy().select(**woe))
    is_scored = evidence.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    results = chain.steps[place].transform(evidence.filter(is_scored)).drop(list(woe), strict=False)
    return rows.filter(is_scored).hstack(results.rename(lambda name: free_name(name, rows.columns)))


def _examples(partition: Intervals | LevelGroups) -> list[Any]:
    """A value for each slot, or `...` if none is known. A number lies on the bound that its bin includes."""
    if isinstance(partition, LevelGroups):
        new = _NEW_LEVEL if kind_of(partition.dtype) == "text" else ...
        known = ([level for level in group if level is not ...] or [*partition.pooled, new] for group in partition.cuts)
        return [*(levels[0] for levels in known), *partition.special, None, new]
    cuts = partition.cuts
    if not cuts:
        numbers = [0.0]
    elif partition.closed == "left":
        numbers = [cuts[0] - max(1, abs(cuts[0]) / 100), *cuts]
    else:
        numbers = [*cuts, cuts[-1] + max(1, abs(cuts[-1]) / 100)]
    if partition.time is not None:
        return [*as_times(numbers, partition.time), *partition.special, None]
    # A special code may lie on a bound.
    inward = 1e-6 if partition.closed == "left" else -1e-6
    numbers = [each + inward * max(1, abs(each)) if each in partition.special else each for each in numbers]
    return [*numbers, *map(float, partition.special), None]
