"""Telling a column that gives the label away from one that is only strong. Every test allows a few stray rows."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, combinations, islice

import numpy as np
import polars as pl

from polars_fe.automatic.calendar import days_of, parts_of
from polars_fe.automatic.target import Sample
from polars_fe.kernels.arrays import Flags, Floats, Integers

_FEWEST_ROWS = 20
_FEWEST_ROWS_TO_CUT = 200
"""In fewer, an honest measurement may well part two classes."""
_ROWS_TO_A_LEVEL = 5
_ERRORS_LEFT = 0.02
_VALUES_TELL = 0.975
_GAPS_TELL = 0.93
_PURE = 0.95
_PURE_IF_USUAL = 0.8
"""For values that most of the class has."""
_TIMES_AS_OFTEN = 50
_BY_CHANCE = 1e-15
_COPY = 0.9995
_OUT_OF_BAND = 0.03
_MOST_PAIRS_OF_DATES = 200
_MOST_PAIRS_OF_NUMBERS = 20
_ALIKE = 0.5

_Pair = tuple[str, str, str, Floats]
"""The suspect column, the other one, the words for how they are combined, and the combined values."""


def leak_in(values: pl.Series, sample: Sample) -> str | None:
    """Why the column seems to be made from the outcome, if it does. It holds the rows of the `sample`."""
    if sample.seen.sum() < _FEWEST_ROWS or sample.y.min() == sample.y.max():
        return None
    codes = codes_of(values)
    are_levels = codes.max() <= sample.seen.sum() / _ROWS_TO_A_LEVEL
    has_order = values.dtype.is_numeric() or values.dtype.is_temporal()
    if sample.has_classes:
        return _leak_of_classes(codes, sample, are_levels=are_levels, has_order=has_order)
    known = codes > 0
    if sample.seen[known].sum() < _FEWEST_ROWS:
        return None
    rows = codes[known], codes_of(pl.Series(sample.y[known])), sample.weights[known]
    if has_order and np.average(known, weights=sample.weights) >= 0.5 and _is_copy(*rows):
        return "it rises or falls exactly with the target"
    others = sample.seen[known].sum() - np.bincount(codes[known], sample.seen[known]).max()
    return "its levels are bands of the target" if are_levels and others >= _FEWEST_ROWS and _are_bands(*rows) else None


def derived_leaks(
    columns: Mapping[str, pl.Series], time: str | None, trusted: Collection[str], sample: Sample
) -> dict[str, str]:
    """The columns that leak through a part of a date or beside another column, each with the reason.

    `columns` are numbers and times in the rows of the `sample`. Of a pair, one must go: with both, a model or a search
    would make the leak again.
    """
    leaks: dict[str, str] = {}
    for name, values in columns.items():
        for part in () if name in trusted else parts_of(values.dtype):
            if leak_in(getattr(values.dt, part)(), sample):
                leaks[name] = f"its {part} tells the target"
    for suspect, other, how, made in chain(_dates(columns, time), _numbers(columns, time, sample)):
        if suspect in trusted or suspect in leaks or (other in leaks and other != time):
            continue
        if leak_in(pl.Series(np.where(np.isfinite(made), made, np.nan), nan_to_null=True), sample):
            leaks[suspect] = f"{how} {other!r} tells the target"
    return leaks


def codes_of(values: pl.Series) -> Integers:
    """Ranks from 1, with 0 for what is missing."""
    return values.to_physical().rank("dense").fill_null(0).to_numpy().astype(np.int64)


def standard_ranks(values: pl.Series) -> Floats:
    """Ranks with a mean of 0, which gaps get too, and a length of 1. A product of two is a rank correlation."""
    ranks = values.to_physical().rank().cast(pl.Float64).to_numpy()
    centred = np.nan_to_num(ranks - (values.count() + 1) / 2)
    return np.asarray(centred / (np.linalg.norm(centred) or 1))


def _leak_of_classes(codes: Integers, sample: Sample, *, are_levels: bool, has_order: bool) -> str | None:
    outcomes = sample.y.astype(np.int64)
    classes = np.bincount(outcomes) > 0
    cells, shape = codes * len(classes) + outcomes, (codes.max() + 1, len(classes))
    # Tables with a row for each class, and a column for missing and then for each value.
    weights, seen = (
        np.bincount(cells, each, math.prod(shape)).reshape(shape).T[classes] for each in (sample.weights, sample.seen)
    )
    totals, others = weights.sum(axis=1), seen.sum() - seen.sum(axis=1).max()
    can_cut = seen.sum() >= _FEWEST_ROWS_TO_CUT and others >= _FEWEST_ROWS
    if are_levels and others >= 5:
        is_right = _errors(weights, seen).sum() <= _ERRORS_LEFT * (totals.sum() - totals.max())
        if is_right or (can_cut and _tells_classes(_errors(weights / totals[:, None], seen) * totals, totals, seen)):
            return "its value tells the target in nearly every row"
    if has_order and can_cut:
        is_cut = len(totals) == 2 and _tells_classes(_errors_of_cut(weights), totals, seen)
        if is_cut or _changes(seen) <= _ERRORS_LEFT * others:
            return "a cut in it tells the target in nearly every row"
    known = np.arange(shape[0]) > 0
    if known.any():
        unusual = known & (np.arange(shape[0]) != weights[:, 1:].sum(axis=0).argmax() + 1)
        if _marks_a_class(unusual, weights, seen, totals <= totals.sum() / 2):
            return "it has one value, such as 0, for every outcome but one"
    if _gaps_tell(weights, seen) or _marks_a_class(known, weights, seen, totals > 0):
        return "it is filled in, or left empty, according to the outcome"
    return None


def _errors(weights: Floats, seen: Floats) -> Floats:
    """The weight in each class that is missed by guessing a level's commonest class from its other rows."""
    without_own = weights * (1 - 1 / np.maximum(seen, 1))
    second, first = np.sort(weights, axis=0)[-2:]
    rival = np.where(weights == first, second, first)
    is_right = without_own > rival
    commonest = seen.sum(axis=1).argmax()
    is_right[commonest] |= rival[commonest] == 0  # A level of one row tells nothing.
    return np.asarray((weights * ~is_right).sum(axis=1))


def _errors_of_cut(weights: Floats) -> Floats:
    """The weight in each of two classes that falls on the wrong side of the best cut. Missing may go either way."""
    totals, below = weights.sum(axis=1), np.cumsum(weights, axis=1)
    below = np.hstack([below, below - weights[:, :1]]) / totals[:, None]
    first, second = below[:, np.abs(below[0] - below[1]).argmax()]
    return np.asarray(totals * ([1 - first, second] if first > second else [first, 1 - second]))


def _tells_classes(errors: Floats, totals: Floats, seen: Floats) -> bool:
    """Whether a guess with these errors has a balanced accuracy that only a leak would have.

    So stray rows of a common class do not hide a rare one. Each class is charged one more error, since a small one may
    be told by luck. The guess must also beat always guessing the commonest class, which a segment that merely holds all
    the events does not.
    """
    missed = errors / totals + 1 / seen.sum(axis=1)
    return bool(1 - missed.mean() >= _VALUES_TELL and errors.sum() < totals.sum() - totals.max())


def _changes(seen: Floats) -> float:
    """How often the class changes along the values, more than it must. Ties are taken in a random order."""
    seen = seen[:, seen.any(axis=0)]
    shares = seen / seen.sum(axis=0)
    within, between = (seen * (1 - shares)).sum(), (1 - (shares[:, 1:] * shares[:, :-1]).sum(axis=0)).sum()
    return float(within + between) - (len(seen) - 1)


def _gaps_tell(weights: Floats, seen: Floats) -> bool:
    """Whether being missing tells a class from the others, as a lifeboat's number is known only for survivors."""
    totals, gaps, rows = weights.sum(axis=1), weights[:, 0], seen.sum(axis=1)
    right = (gaps / totals + 1 - (gaps.sum() - gaps) / (totals.sum() - totals)) / 2
    are_many = np.minimum(rows, rows.sum() - rows) >= _FEWEST_ROWS
    return bool((are_many & (np.maximum(right, 1 - right) >= _GAPS_TELL)).any())


def _marks_a_class(marked: Flags, weights: Floats, seen: Floats, suspects: Flags) -> bool:
    """Whether the `marked` values belong to one class, as recoveries do to defaults, far beyond chance.

    A safe segment has hardly any defaults either, so the commonest class is allowed no stray rows.
    """
    totals, inside = weights.sum(axis=1), weights @ marked
    rows, marked_rows = seen.sum(axis=1), seen @ marked
    own = (inside / totals).argmax()
    strays, rest = np.delete(inside, own).sum(), totals.sum() - totals[own]
    share = inside[own] / totals[own]
    purity = _PURE_IF_USUAL if share >= 0.5 else _PURE
    is_pure = inside[own] >= purity * inside.sum() and share >= _TIMES_AS_OFTEN * strays / rest
    if not (suspects[own] and inside[own] and (strays == 0 or (is_pure and totals[own] <= rest))):
        return False
    # Chernoff's bound on the chance that so many of the marked rows are of this class.
    found = np.array([marked_rows[own], np.delete(marked_rows, own).sum()])
    expected = found.sum() * np.array([rows[own], rows.sum() - rows[own]]) / rows.sum()
    return bool((found * np.log(np.where(found > 0, found / expected, 1))).sum() > -math.log(_BY_CHANCE))


def _is_copy(codes: Integers, y: Integers, weights: Floats) -> bool:
    """Whether the rank correlation with the target is nearly perfect, without the rows whose ranks differ most."""
    whole = _rank_correlation(codes, y, weights)
    if not 0.9 < abs(whole) < _COPY:
        return abs(whole) >= _COPY
    distances = codes_of(pl.Series(np.abs(_ranks(codes, weights) * np.sign(whole) - _ranks(y, weights))))
    as_far = np.cumsum(np.bincount(distances, weights)[::-1])[::-1]
    near = as_far[distances] > _ERRORS_LEFT * (weights.sum() - np.bincount(y, weights).max())
    return abs(_rank_correlation(codes[near], y[near], weights[near])) >= _COPY


def _ranks(codes: Integers, weights: Floats) -> Floats:
    """The weighted rank of each row, measured from the middle rank."""
    sizes = np.bincount(codes, weights)
    return np.asarray((np.cumsum(sizes) - sizes / 2 - sizes.sum() / 2)[codes])


def _rank_correlation(first: Integers, second: Integers, weights: Floats) -> float:
    if not (np.ptp(first) and np.ptp(second)):
        return 0.0
    moments = np.cov(_ranks(first, weights), _ranks(second, weights), aweights=weights, ddof=0)
    return float(moments[0, 1] / math.sqrt(moments[0, 0] * moments[1, 1]))


def _are_bands(codes: Integers, y: Integers, weights: Floats) -> bool:
    """Whether, with the levels in the order of their targets, nearly every row's rank lies in its level's range."""
    sizes, ranks = np.bincount(codes, weights), _ranks(y, weights)
    order = np.argsort(np.bincount(codes, ranks * weights) / np.where(sizes > 0, sizes, 1), kind="stable")
    ends = np.empty(len(sizes))
    ends[order] = np.cumsum(sizes[order]) - sizes.sum() / 2
    # Rows that share a target fill a range of ranks, of which a part may be outside.
    width = np.bincount(y, weights)[y]
    inside = np.minimum(ranks + width / 2, ends[codes]) - np.maximum(ranks - width / 2, (ends - sizes)[codes])
    return bool(weights @ (1 - inside.clip(0) / width) <= _OUT_OF_BAND * (sizes.sum() - sizes.max()))


def _dates(columns: Mapping[str, pl.Series], time: str | None) -> Iterator[_Pair]:
    """The time between each two dates. The suspect is the one that runs later, as a payment does after it is due."""
    names = [name for name in sorted(columns) if columns[name].dtype in (pl.Date, pl.Datetime)]
    days = {name: days_of(columns[name]).to_numpy() for name in sorted(names, key=lambda name: name != time)}
    for first, second in islice(combinations(days, 2), _MOST_PAIRS_OF_DATES):
        between = days[second] - days[first]
        if np.isfinite(between).any():
            is_later = first == time or np.nanquantile(between, [0.01, 0.99]).sum() >= 0
            suspect, other = (second, first) if is_later else (first, second)
            yield suspect, other, "the time between it and", between


def _numbers(columns: Mapping[str, pl.Series], time: str | None, sample: Sample) -> Iterator[_Pair]:
    """The difference and ratio of the numbers that are most alike. The suspect is the one closer to the target."""
    names = [name for name in sorted(columns) if columns[name].dtype.is_numeric() and name != time]
    if len(names) < 2:
        return
    ranks = np.array([standard_ranks(columns[name]) for name in names], np.float32)
    to_target, alike = np.abs(ranks @ standard_ranks(pl.Series(sample.y))), np.triu(ranks @ ranks.T, 1).round(3)
    pairs = np.argwhere(alike >= _ALIKE)
    for pair in pairs[np.argsort(-alike[alike >= _ALIKE], kind="stable")[:_MOST_PAIRS_OF_NUMBERS]]:
        other, suspect = (names[place] for place in sorted(pair, key=lambda place: to_target[place].round(4)))
        x, base = (columns[name].cast(pl.Float64) for name in (suspect, other))
        yield suspect, other, "its difference from", (x - base).round_sig_figs(9).to_numpy()
        yield suspect, other, "its ratio to", (x / base).round_sig_figs(9).to_numpy()
