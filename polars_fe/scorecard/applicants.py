"""Made-up applicants who between them fall in every bin of a card, to test another system's scores."""

import math
import random
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import free_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.ops.in_polars import expression, fields
from polars_fe.runtime.frames import collect, frame_of
from polars_fe.scorecard.sources import Source, woe_sources
from polars_fe.scorecard.step import last_card
from polars_fe.steps.binning.labels import whole_labels
from polars_fe.steps.binning.pairs import PairBins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups, as_times, rounded
from polars_fe.summaries.baselines import Baseline

_NEW_LEVEL = "(never seen)"
_CELL_DIGITS = 15


class _Case(NamedTuple):
    values: dict[str, Any]
    tested: str
    """The characteristic and the bin."""
    weight: float
    """How often other cases borrow these values: as often as training had the bin, or never."""


def card_cases(chain: Chain) -> pl.DataFrame:
    """The applicants' columns as the binners get them, then the results, and the bin that each case `tests`."""
    place, _, card = last_card(chain)
    sources = woe_sources(chain.steps[:place])
    parts = {}
    for name, part in card.characteristics.items():
        # Of an uncut column that the card does not read, nothing tells a likely value, and none matters.
        if name in chain.steps[place].schema or part.bins.partition.cuts:
            parts[name] = part
    rows, tested = _applicants([_cases(chain, sources[name]) for name in parts])
    plan = Plan(rows.schema)
    inputs, woe = fields(plan, rows.columns), {}
    for name, part in parts.items():
        binned = sources[name].state.binned(sources[name].key, inputs)
        refused = pl.Series((part.bins.counts == 0) & (part.bins.unseen == "error"))
        woe[name] = expression(part.bins.map(binned, pl.Series(part.bins.evidence).set(refused, None)))
    plan.write(woe)
    evidence = collect(plan.apply(rows, list(woe)))
    is_scored = pl.Series(np.logical_and.reduce([~np.isnan(each.to_numpy()) for each in evidence]))
    scored = chain.steps[place].transform(evidence.filter(is_scored))
    results = [*(scored[each.name] for each in chain.steps[place].outputs), tested.filter(is_scored)]
    return frame_of([*rows.filter(is_scored), *(each.alias(free_name(each.name, rows.columns)) for each in results)])


def _applicants(by_source: Sequence[list[_Case]]) -> tuple[pl.DataFrame, pl.Series]:
    """A row for each case, and what it tests. Its other columns are drawn one by one, so it is nobody's row."""
    cases, draw = [case for own in by_source for case in own], random.Random(0)
    rows: list[dict[str, Any]] = [{} for _ in cases]
    for own in by_source:
        weights = [case.weight for case in own]
        for row, usual in zip(rows, draw.choices(own, weights if any(weights) else None, k=len(rows)), strict=True):
            row |= usual.values
    for row, case in zip(rows, cases, strict=True):
        row |= case.values
    columns = (pl.Series([row[name] for row in rows], strict=False).alias(name) for name in rows[0])
    return frame_of(columns), pl.Series("tests", [case.tested for case in cases])


def _cases(chain: Chain, source: Source) -> list[_Case]:
    state, bins = source.state, source.bins
    by_slot: list[list[tuple[Any, ...]]]
    if isinstance(state, PairBins):
        first, second = (
            [*_examples(chain, source, name, axis)[: len(axis.slots.ordinary)], [None]]
            for name, axis in state.axes.items()
        )
        by_slot = []
        for top, bottom, left, right in state.rectangles:
            across = [value for cell in first[top:bottom] for value in cell]
            down = [value for cell in second[left:right] for value in cell]
            by_slot.append([(value, each) for value in across for each in down[:1]])
            by_slot[-1] += [(each, value) for value in down[1:] for each in across[:1]]
        by_slot.append([(None, None)])
    else:
        by_slot = [[(value,) for value in own] for own in _examples(chain, source, source.key, bins.partition)]
    cases = []
    for slot, (place, examples) in enumerate(zip(bins.bin_of_slot, by_slot, strict=False)):
        for number, values in enumerate(examples):
            is_usual = number == 0 and slot in bins.partition.slots.ordinary and _NEW_LEVEL not in values
            tested, weight = f"{source.key}: {bins.labels[place]}", float(bins.counts[place]) * is_usual
            cases.append(_Case(dict(zip(source.columns, values, strict=True)), tested, weight))
    return cases


def _examples(chain: Chain, source: Source, column: str, partition: Intervals | LevelGroups) -> list[list[Any]]:
    """The values to try in each slot, a typical one first. No rare level is among them."""
    if isinstance(partition, LevelGroups):
        new, hidden, found = _new_levels(partition), {..., *partition.rare}, []
        for group in [*partition.cuts, *([code] for code in partition.special)]:
            in_pool = new if ... in group and partition.pools_new else []
            found.append([level for level in group if level not in hidden][:1] or in_pool)
        return [*found, [None], new]
    # The baseline is of the pipeline's input, so it says nothing of a column that a step has rescaled.
    writers = [each.step for each in chain.steps[: source.place] if any(made.name == column for made in each.outputs)]
    baseline = chain.baselines.get(column) if all(step.traits.fills for step in writers) else None
    dtype = chain.steps[source.place].schema.get(column, pl.Float64())
    whole = dtype.is_integer() or dtype.is_temporal() or _looks_whole(partition, source.bins.labels, baseline)
    bounds = pairwise([-math.inf, *partition.cuts, math.inf])
    numbers = [_numbers(partition, lower, upper, baseline, whole=whole) for lower, upper in bounds]
    if partition.time is not None:
        return [*(as_times(own, partition.time) for own in numbers), *([code] for code in partition.special), [None]]
    return [*numbers, *([float(code)] for code in partition.special), [None]]


def _looks_whole(partition: Intervals, labels: Sequence[str], baseline: Baseline | None) -> bool:
    """Whether a column of floats held whole numbers, as a label such as `5+` tells, or else its deciles."""
    if last := whole_labels(partition.cuts, partition.closed, 0):
        return any(label.startswith(last[-1]) for label in labels)
    return not partition.cuts and baseline is not None and all(cut % 0.5 == 0 for cut in baseline.cuts)


def _numbers(
    partition: Intervals, lower: float, upper: float, baseline: Baseline | None, *, whole: bool
) -> list[float]:
    """A typical number of a bin, one on the bound that it includes, and one just short of the other bound."""
    start, end = _usual_range(partition, lower, upper, baseline)
    middle = start / 2 + end / 2
    # Three digits are as many as people give, unless the bin is narrower.
    digit = Decimal(1).scaleb(Decimal(min(abs(middle) or 1, 10 * (upper - lower))).adjusted() - 2)
    unit, step = (max(digit, Decimal(1)), Decimal(1)) if whole else (digit, min(digit, Decimal("0.01")))
    numbers = [(Decimal(middle) / unit).to_integral_value(ROUND_FLOOR) * unit]
    for bound, inward, side in [(lower, ROUND_CEILING, "left"), (upper, ROUND_FLOOR, "right")]:
        if math.isinf(bound):
            continue
        is_included, exact = partition.closed == side, Decimal(repr(float(bound)))
        if is_included and not whole:
            number = Context(prec=_CELL_DIGITS, rounding=inward).create_decimal(exact)
        else:
            number = (exact / step).to_integral_value(inward) * step
        if float(number) in partition.special or (number == exact and not is_included):
            number += step if side == "left" else -step
        numbers.append(number)
    found = list(dict.fromkeys(float(number) + 0.0 for number in numbers))
    low, high, *held = rounded([lower, upper, *found], float32=partition.float32)
    places = np.searchsorted([low, high], held, side="right" if partition.closed == "left" else "left")
    return [each for each, place in zip(found, places, strict=True) if place == 1 and each not in partition.special]


def _usual_range(partition: Intervals, lower: float, upper: float, baseline: Baseline | None) -> tuple[float, float]:
    """The part of a bin in which applicants are likely to be."""
    deciles = [] if baseline is None else baseline.cuts
    # A decile beside a special code lies between that code and the real values.
    if inside := [cut for cut in deciles if lower <= cut <= upper and (cut >= 0 or not partition.special)]:
        return inside[(len(inside) - 1) // 2], inside[len(inside) // 2]
    # An open bin may end soon after its bound, as ages do.
    start = lower if lower > -math.inf else upper - abs(upper) / 4 if upper < math.inf else 1.0
    end = upper if upper < math.inf else start + abs(start) / 4
    if baseline is None or baseline.low is None or baseline.high is None or end < baseline.low or baseline.high < start:
        return start, end
    return max(start, baseline.low), min(end, baseline.high)


def _new_levels(partition: LevelGroups) -> list[Any]:
    """One level that is in no group, if there is any."""
    if kind_of(partition.dtype) == "text":
        return [_NEW_LEVEL]
    listed = partition.listed()[0].to_list()
    if partition.dtype == pl.Boolean:
        return [flag for flag in (False, True) if flag not in listed][:1]
    return [next(number for number in count() if number not in listed)] if partition.dtype.is_numeric() else []
