"""Made-up applicants who between them fall in every bin of a card, to test another system's scores."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import free_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.ops.in_polars import expression, fields
from polars_fe.runtime.frames import collect, frame_of
from polars_fe.scorecard.changes import last_card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.steps.binning.pairs import PairBins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.steps.binning.times import as_times

_NEW_LEVEL = "(never seen)"
_CELL_DIGITS = 15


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
        usual |= {column: value for column, value in own[0].items() if column not in usual}
        cases += own
    distinct = dict.fromkeys(tuple((usual | each)[name] for name in usual) for each in cases)
    rows = frame_of(pl.Series(values, strict=False).alias(name) for name, *values in zip(usual, *distinct, strict=True))
    plan = Plan(rows.schema)
    inputs, woe = fields(plan, rows.columns), {}
    for name, part in card.characteristics.items():
        state = chain.steps[sources[name].place].state
        binned = state.binned(name if isinstance(state, PairBins) else sources[name].columns[0], inputs)
        refused = pl.Series((part.bins.counts == 0) & (part.bins.unseen == "error"))
        woe[name] = expression(part.bins.map(binned, pl.Series(part.bins.evidence).set(refused, None)))
    plan.write(woe)
    evidence = collect(plan.apply(rows, list(woe)))
    is_scored = pl.Series(np.logical_and.reduce([~np.isnan(each.to_numpy()) for each in evidence]))
    scored = chain.steps[place].transform(evidence.filter(is_scored))
    results = [scored[each.name].alias(free_name(each.name, rows.columns)) for each in chain.steps[place].outputs]
    return frame_of([*rows.filter(is_scored), *results])


def _examples(partition: Intervals | LevelGroups) -> list[Any]:
    """A value for each slot, or `...` if none is known. No rare level is among them.

    A number lies on the bound that its bin includes, or as near as the digits of a spreadsheet's cell allow.
    """
    if isinstance(partition, LevelGroups):
        new, hidden, found = _new_level(partition), {..., *partition.rare}, []
        for group in [*partition.cuts, *([code] for code in partition.special)]:
            in_pool = new if ... in group and partition.pools_new else ...
            found.append(next((level for level in group if level not in hidden), in_pool))
        return [*found, None, new]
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
    cell = Context(prec=_CELL_DIGITS, rounding=ROUND_CEILING if partition.closed == "left" else ROUND_FLOOR)
    return [*(float(cell.create_decimal(repr(float(each)))) for each in numbers), *map(float, partition.special), None]


def _new_level(partition: LevelGroups) -> Any:
    """One that is in no group, or `...`."""
    if kind_of(partition.dtype) == "text":
        return _NEW_LEVEL
    listed = partition.listed()[0].to_list()
    if partition.dtype == pl.Boolean:
        return next((flag for flag in (False, True) if flag not in listed), ...)
    return next(number for number in count() if number not in listed) if partition.dtype.is_numeric() else ...
