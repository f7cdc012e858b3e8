"""A pipeline's card on some rows: on real samples, or on made-up applicants who test another system's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import free_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import Scoring
from polars_fe.errors import FeatureError
from polars_fe.ops.in_polars import expression, fields
from polars_fe.runtime.frames import Frame, check_frame, collect, frame_of
from polars_fe.scorecard.sources import Source, woe_sources
from polars_fe.scorecard.step import last_card
from polars_fe.steps.binning.pairs import PairBins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups, as_times

_NEW_LEVEL = "(never seen)"
_CELL_DIGITS = 15


def check_samples(samples: object) -> None:
    if not (isinstance(samples, Mapping) and samples and all(isinstance(name, str) for name in samples)):
        raise FeatureError('`samples` must be a dict from names to frames, such as {"test": test}')
    for frame in samples.values():
        check_frame(frame)


def through_card(chain: Chain, frame: Frame, history: Frame | None, keys: Sequence[str] = ()) -> pl.LazyFrame:
    """The rows as they leave the last card."""
    scoring = Scoring(replace(chain, steps=chain.steps[: last_card(chain)[0] + 1]), frame.lazy(), history, keys)
    return scoring.add_all().apply(scoring.source, [*scoring.plan.schema, *keys])


def card_cases(chain: Chain) -> pl.DataFrame:
    """Applicants who between them fall in every bin: the columns as the binners get them, and then the results."""
    place, _, card = last_card(chain)
    sources = woe_sources(chain.steps[:place])
    rows = _applicants([sources[name] for name in card.characteristics])
    plan = Plan(rows.schema)
    inputs, woe = fields(plan, rows.columns), {}
    for name, part in card.characteristics.items():
        binned = sources[name].state.binned(sources[name].key, inputs)
        refused = pl.Series((part.bins.counts == 0) & (part.bins.unseen == "error"))
        woe[name] = expression(part.bins.map(binned, pl.Series(part.bins.evidence).set(refused, None)))
    plan.write(woe)
    evidence = collect(plan.apply(rows, list(woe)))
    is_scored = pl.Series(np.logical_and.reduce([~np.isnan(each.to_numpy()) for each in evidence]))
    scored = chain.steps[place].transform(evidence.filter(is_scored))
    results = [scored[each.name].alias(free_name(each.name, rows.columns)) for each in chain.steps[place].outputs]
    return frame_of([*rows.filter(is_scored), *results])


def _applicants(sources: Sequence[Source]) -> pl.DataFrame:
    """A row for each bin of each source. Its other columns are in their first bins."""
    usual, cases = dict[str, Any](), list[dict[str, Any]]()
    for source in sources:
        state = source.state
        if isinstance(state, PairBins):
            first, second = ([*_examples(axis)[: len(axis.slots.ordinary)], None] for axis in state.axes.values())
            found = [(first[top], second[left]) for top, _, left, _ in state.rectangles] + [(None, None)]
        else:
            found = [(value,) for value in _examples(source.bins.partition)]
        own = [dict(zip(source.columns, values, strict=True)) for values in found if ... not in values]
        usual |= {column: value for column, value in own[0].items() if column not in usual}
        cases += own
    rows = dict.fromkeys(tuple((usual | each).values()) for each in cases)
    return frame_of(pl.Series(values, strict=False).alias(name) for name, *values in zip(usual, *rows, strict=True))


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
    """A level that is in no group, or `...` if there is none."""
    if kind_of(partition.dtype) == "text":
        return _NEW_LEVEL
    listed = partition.listed()[0].to_list()
    if partition.dtype == pl.Boolean:
        return next((flag for flag in (False, True) if flag not in listed), ...)
    return next(number for number in count() if number not in listed) if partition.dtype.is_numeric() else ...
