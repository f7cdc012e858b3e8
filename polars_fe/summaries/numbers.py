"""A column as Float64 arrays, with NaN where it is missing. Nothing here runs a query."""

import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.memory import large_array

_PIECE_ROWS = 2**16
_SAMPLE_ROWS = 2**15
_MARGIN = 4.5 * 0.5 / _SAMPLE_ROWS**0.5
"""Over four standard errors of a quantile's share in the sample."""


def pieces(column: pl.Series) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows that fit the processor's cache, each with its read-only values. The next may overwrite them."""
    start, space = 0, np.empty(min(column.len(), _PIECE_ROWS))
    for chunk in column.get_chunks():
        for offset in range(0, chunk.len(), _PIECE_ROWS):
            values = _filled(chunk.slice(offset, _PIECE_ROWS), space).view()
            values.flags.writeable = False  # numba would compile again for a writable array.
            yield slice(start, start + len(values)), values
            start += len(values)


def as_array(column: pl.Series) -> Floats:
    """All the values. The array may be read-only."""
    if column.dtype == pl.Float64 and column.n_chunks() == 1 and not column.has_nulls():
        return column.to_numpy()
    array = large_array(column.len())
    for rows, values in pieces(column):
        array[rows] = values
    return array


def quantiles(column: pl.Series, count: int, shares: Sequence[float]) -> list[float]:
    """The exact linear quantiles of its `count` finite values. A sample shows where to look, so few are sorted."""
    places = [(count - 1) * share for share in shares]
    ranks = [(math.floor(place), math.ceil(place)) for place in places]
    pairs = _near_sample(column, count, ranks) if count > 8 * _SAMPLE_ROWS else None
    if pairs is None:
        values = as_array(column)
        values = values[np.isfinite(values)]
        values.sort()
        pairs = [(float(values[below]), float(values[above])) for below, above in ranks]
    results = []
    for place, (low, high) in zip(places, pairs, strict=True):
        results.append(low if low == high else (place - math.floor(place)) * (high - low) + low)
    return [result + 0.0 for result in results]


def _filled(part: pl.Series, space: Floats) -> Floats:
    part = part.cast(pl.Int64) if part.dtype.is_temporal() else part
    part = part if part.dtype == pl.Float64 else part.cast(pl.Float64)
    if not part.has_nulls() or part.len() < _PIECE_ROWS // 16:
        return part.to_numpy()
    from polars_fe.kernels.columns import with_nan_for_null

    # Several times faster than `to_numpy`.
    array, out = part.to_arrow(), space[: part.len()]
    (bits, data), (first, end) = array.buffers(), (array.offset, array.offset + part.len())
    valid = np.unpackbits(np.frombuffer(bits, np.uint8)[first // 8 : end // 8 + 1], bitorder="little")
    with_nan_for_null(np.frombuffer(data, np.float64)[first:end], valid[first % 8 :], out)
    return out


def _near_sample(column: pl.Series, count: int, ranks: Sequence[tuple[int, int]]) -> list[tuple[float, float]] | None:
    """The values of these ranks, or None if the sample misled."""
    from polars_fe.kernels.columns import gather_between

    sample = np.concatenate([values[:: count // _SAMPLE_ROWS].copy() for _, values in pieces(column)])
    sample = np.sort(sample[np.isfinite(sample)])
    bounds = np.concatenate([[-sys.float_info.max], sample, [sys.float_info.max]])
    shares = np.array(ranks) / count + [-_MARGIN, _MARGIN]
    brackets = bounds[(shares * len(bounds)).astype(np.int64).clip(0, len(bounds) - 1)]
    counts, space = np.zeros((len(ranks), 3), np.int64), np.empty(_PIECE_ROWS + 1)
    found: list[list[Floats]] = [[] for _ in ranks]
    for _, values in pieces(column):
        for (low, high), own, inside in zip(brackets, counts, found, strict=True):
            inside.append(space[: gather_between(values, low, high, own, space)].copy())
    pairs = []
    for pair, (low, high), (under, at_low, at_high), parts in zip(ranks, brackets, counts, found, strict=True):
        ordered = np.concatenate([[low], np.sort(np.concatenate(parts)), [high]])
        if pair[0] < under or pair[1] >= under + at_low + len(ordered) - 2 + (at_high if high > low else 0):
            return None
        below, above = ordered[(np.array(pair) - under - at_low + 1).clip(0, len(ordered) - 1)].tolist()
        pairs.append((below, above))
    return pairs
