"""Telling a column that gives the label away from one that is only strong."""

import math

import numpy as np
import polars as pl

from polars_fe.kernels.arrays import Flags, Floats, Integers

_FEWEST_ROWS = 20
_FEWEST_ROWS_TO_CUT = 200
"""In fewer, an honest measurement may well part two classes."""
_ERRORS_LEFT = 0.02
_GAPS_TELL = 0.93
_BY_CHANCE = 1e-15
_COPY = 0.9995


def leak_in(values: pl.Series, y: Floats, *, classes: bool) -> str | None:
    """Why the column seems to be made from the outcome, if it does. `y` has no gaps, and the rows are shuffled."""
    if len(y) < _FEWEST_ROWS or y.min() == y.max():
        return None
    known = values.is_not_null().to_numpy()
    codes = codes_of(values)
    are_levels, has_order = codes.max() <= len(y) / 5, values.dtype.is_numeric() or values.dtype.is_temporal()
    if not classes:
        if has_order and known.sum() >= max(_FEWEST_ROWS, len(y) / 2) and _is_copy(codes[known], y[known]):
            return "it rises or falls exactly with the target"
        return "its levels are bands of the target" if are_levels and _are_bands(codes[known], y[known]) else None
    outcomes = y.astype(np.int64)
    others = len(y) - np.bincount(outcomes).max()
    if are_levels and others >= 5 and _errors(codes, outcomes) <= _ERRORS_LEFT * others:
        return "its value tells the target in nearly every row"
    changes = np.count_nonzero(np.diff(outcomes[np.argsort(codes, kind="stable")])) - (len(np.unique(outcomes)) - 1)
    if has_order and len(y) >= _FEWEST_ROWS_TO_CUT and others >= _FEWEST_ROWS and changes <= _ERRORS_LEFT * others:
        return "a cut in it tells the target in nearly every row"
    if values.dtype.is_numeric():
        nonzero = (values.cast(pl.Float64) != 0).fill_null(False).to_numpy()
        if any(_only_in(outcomes == each, nonzero) for each in np.flatnonzero(np.bincount(outcomes) <= others)):
            return "it is 0 for every outcome but one"
    return "it is filled in, or left empty, according to the outcome" if _gaps_tell(known, outcomes) else None


def codes_of(values: pl.Series) -> Integers:
    """Ranks from 1, with 0 for what is missing."""
    return values.to_physical().rank("dense").fill_null(0).to_numpy().astype(np.int64)


def _errors(codes: Integers, outcomes: Integers) -> int:
    """Of guessing each level's commonest outcome. A level of one row tells nothing."""
    classes = outcomes.max() + 1
    table = np.bincount(codes * classes + outcomes, minlength=(codes.max() + 1) * classes).reshape(-1, classes)
    guesses = np.where(table.sum(axis=1) > 1, table.argmax(axis=1), table.sum(axis=0).argmax())
    return int(np.count_nonzero(guesses[codes] != outcomes))


def _gaps_tell(known: Flags, outcomes: Integers) -> bool:
    """A lifeboat's number is known for survivors, and a recovery only for defaults."""
    for outcome in np.unique(outcomes):
        own = outcomes == outcome
        if own.sum() >= _FEWEST_ROWS <= (~own).sum():
            right = (known[own].mean() + 1 - known[~own].mean()) / 2
            if max(right, 1 - right) >= _GAPS_TELL or _only_in(own, known):
                return True
    return False


def _only_in(own: Flags, marked: Flags) -> bool:
    """Whether the marked rows all have one outcome, and are too many for that to be chance."""
    return bool(own.any() and not marked[~own].any() and marked.sum() * math.log(own.mean()) < math.log(_BY_CHANCE))


def _is_copy(codes: Integers, y: Floats) -> bool:
    ranks = [pl.Series(each).rank().to_numpy() for each in (codes, y)]
    return all(np.ptp(each) for each in ranks) and bool(abs(np.corrcoef(ranks[0], ranks[1])[0, 1]) >= _COPY)


def _are_bands(codes: Integers, y: Floats) -> bool:
    ranges = (
        pl.DataFrame({"code": codes, "y": y}).group_by("code").agg(low=pl.min("y"), high=pl.max("y"), rows=pl.len())
    )
    lows, highs, rows = ranges.sort("low", "high").drop("code").to_numpy().T
    return len(rows) > 1 and rows.sum() - rows.max() >= _FEWEST_ROWS and bool((highs[:-1] < lows[1:]).all())
