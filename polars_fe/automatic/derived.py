"""Leaks that show only in what is made from the columns: the parts of a date, and the difference of two columns."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain, combinations, islice

import numpy as np
import polars as pl

from polars_fe.automatic.calendar import days_of, parts_of
from polars_fe.automatic.leaks import leak_in
from polars_fe.automatic.sample import Sample
from polars_fe.kernels.arrays import Floats

_MOST_PAIRS_OF_DATES = 200
_MOST_PAIRS_OF_NUMBERS = 20
_ALIKE = 0.5


def derived_leaks(
    columns: Mapping[str, pl.Series], time: str | None, trusted: Collection[str], sample: Sample
) -> dict[str, str]:
    """The columns to drop, and why. `columns` are numbers and times in the rows of the `sample`.

    Of a pair, one must go: with both, a model or a search would make the leak again.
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


def standard_ranks(values: pl.Series) -> Floats:
    """With a mean of 0, which is also what gaps get, and a length of 1. A product of two is a rank correlation."""
    ranks = values.to_physical().rank().cast(pl.Float64).to_numpy()
    centred = np.nan_to_num(ranks - (values.count() + 1) / 2)
    return np.asarray(centred / (np.linalg.norm(centred) or 1))


def _dates(columns: Mapping[str, pl.Series], time: str | None) -> Iterator[tuple[str, str, str, Floats]]:
    """The suspect is the date that runs later, as a payment does after it is due."""
    names = [name for name in sorted(columns) if columns[name].dtype in (pl.Date, pl.Datetime)]
    days = {name: days_of(columns[name]).to_numpy() for name in sorted(names, key=lambda name: name != time)}
    for first, second in islice(combinations(days, 2), _MOST_PAIRS_OF_DATES):
        between = days[second] - days[first]
        if np.isfinite(between).any():
            is_later = first == time or np.nanquantile(between, [0.01, 0.99]).sum() >= 0
            suspect, other = (second, first) if is_later else (first, second)
            yield suspect, other, "the time between it and", between


def _numbers(
    columns: Mapping[str, pl.Series], time: str | None, sample: Sample
) -> Iterator[tuple[str, str, str, Floats]]:
    """Those that are most alike, as an amount paid is like the amount due. The suspect is closer to the target."""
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
