"""Correlation matrices in which each pair of columns uses every row where both are finite."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import as_list, col
from polars_fe.columns.numbers import Numbers
from polars_fe.columns.rounding import flattened, is_flat
from polars_fe.columns.weights import weights_at
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.kernels.totals import HIGH, LOW
from polars_fe.runtime.blas import serial_blas
from polars_fe.runtime.frames import Frame, frame_of, height, read
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.points import row_slices
from polars_fe.summaries.base import weights_of
from polars_fe.summaries.moments import number_batches
from polars_fe.summaries.totals import totals_of

Correlation = Literal["pearson", "spearman", "kendall"]

MAX_PAIR_ROWS = 2 * 10**10
"""Pairs times rows, where each pair must be ranked apart: some minutes of work."""
_BLOCK_ROWS, _NARROW = 2**12, 32
# A spread under this share of the sum of squares has lost too many digits to be trusted.
_CANCELLED = 1e-7


class Pairs(NamedTuple):
    correlation: Floats
    """0 where either column is constant on the shared rows, and 1 on the diagonal."""
    shared: Floats
    """How many rows each pair shares, whatever they weigh."""


class _Block(NamedTuple):
    values: Floats
    """A (columns, rows) array."""
    weights: Floats | None

    @classmethod
    def of(cls, rows: pl.DataFrame, columns: Sequence[str], weight: str | None) -> "_Block":
        values = np.empty((len(columns), rows.height))
        Numbers(frame_of(rows[name].cast(pl.Float64) for name in columns)).extremes(copies=values.ravel())
        return cls(values, weights_of(rows, weight))


def correlate(frame: Frame, columns: Sequence[str], method: Correlation, weight: str | None = None) -> Pairs:
    if weight is not None:
        frame = frame.filter(col(weight).cast(pl.Float64).ne_missing(0))
    pairs = _pearson(frame, columns, weight) if method == "pearson" else _by_ranks(frame, columns, method, weight)
    np.fill_diagonal(pairs.correlation, 1)
    return pairs._replace(correlation=pairs.correlation.clip(-1, 1))


def ranked(values: Floats, weights: Floats | None) -> tuple[Integers, Floats]:
    """Each value's place among the distinct values, and the rank of each distinct value as in `mid_ranks`."""
    _, places = np.unique(values, return_inverse=True)
    counts = np.bincount(places, weights)
    return places, counts.cumsum() - counts / 2 - counts.sum() / 2


def mid_ranks(values: Floats, weights: Floats | None) -> Floats:
    """The ranks of the values, centred on 0. Ties share their mean rank, and a row fills as many as it weighs."""
    places, ranks = ranked(values, weights)
    return ranks[places]


def _pearson(frame: Frame, columns: Sequence[str], weight: str | None) -> Pairs:
    pairs, doubtful = _from_sums(_near_zero(frame, columns, weight), len(columns))
    for first in np.flatnonzero(np.triu(doubtful, 1).any(axis=1)):
        others = np.flatnonzero(doubtful[first, first + 1 :]) + first + 1
        names = [columns[int(place)] for place in (first, *others)]
        (x, *ys), weights = _Block.of(read(frame, [*names, *as_list(weight)]), names, weight)
        pairs.correlation[first, others] = pairs.correlation[others, first] = [_one_pair(x, y, weights) for y in ys]
    return pairs


def _near_zero(frame: Frame, columns: Sequence[str], weight: str | None) -> Iterator[_Block]:
    """Blocks in which each column is less a median of its first values, and scaled to keep its squares in range."""
    origin, low, high = (np.full(len(columns), start) for start in (np.nan, np.inf, -np.inf))
    for batch in number_batches(frame, columns):
        values = frame_of(each.cast(pl.Float64) for each in batch)
        ends = totals_of(Numbers(values), None, None, 1, ["min", "max"])
        low, high = np.minimum(low, ends[:, LOW]), np.maximum(high, ends[:, HIGH])
        for place in np.flatnonzero(np.isnan(origin) & (low <= high)):
            firsts = values.to_series(int(place)).to_numpy()
            origin[place] = np.quantile(firsts[np.isfinite(firsts)], 0.5, method="lower")
    unit = np.ldexp(1.0, -np.frexp(np.maximum(-low, high).clip(0))[1].clip(-1000))[:, None]
    flat = np.flatnonzero(is_flat(low, high))
    for batch in number_batches(frame, [*columns, *as_list(weight)]):
        block, weights = _Block.of(batch, columns, weight)
        block *= unit
        block -= origin[:, None] * unit
        block[flat] = np.where(np.isfinite(block[flat]), 0.0, np.nan)
        yield _Block(block, weights)


def _from_sums(blocks: Iterable[_Block], width: int) -> tuple[Pairs, Flags]:
    """Pearson's correlations by matrix products, and the pairs whose shared rows lie too far from 0 for that."""
    totals = np.zeros((5, width, width))
    # BLAS shares a wide product among the cores by itself, and the sums of all its blocks would fill the memory.
    with serial_blas() if width <= _NARROW else nullcontext():
        for own in parallel_map(_sums_of, blocks) if width <= _NARROW else map(_sums_of, blocks):
            totals += own
    shared, sizes, sums, squares, products = totals
    means = sums / np.where(sizes > 0, sizes, np.maximum(shared, 1))
    spread = squares - sums * means
    doubtful = (spread < _CANCELLED * squares) & (shared > 1)
    deviation = np.sqrt(spread.clip(0)) * (shared > 1)
    scale = deviation * deviation.T
    correlation = np.divide(products - sums * means.T, scale, out=np.zeros_like(scale), where=scale > 0)
    return Pairs((correlation + correlation.T) / 2, shared), (doubtful | doubtful.T) & (squares > 0) & (squares.T > 0)


def _sums_of(rows: _Block) -> Floats:
    """For each pair of columns, over the rows that they share: the count, weight, sum, squares and products."""
    (block, weights), finite = rows, np.isfinite(rows.values)
    shared, sizes, sums, squares, products = found = np.zeros((5, len(block), len(block)))
    gappy, present = ~finite.all(axis=1), finite.astype(np.float64)
    block.view(np.int64)[:] &= -finite.view(np.int8)  # As `block[~finite] = 0`, without a branch to guess.
    weighted, with_gaps = block if weights is None else block * weights, present if gappy.all() else present[gappy]
    products[:] = np.dot(weighted, block.T)  # `@` would hold the GIL, as its result is small.
    terms = [(shared, present), (sums, weighted), (squares, weighted * block)]
    for total, values in terms if weights is None else [*terms, (sizes, present * weights)]:
        if not gappy.all():
            total[:] = values.sum(axis=1, keepdims=True)
        total[:, gappy] = np.dot(values, with_gaps.T)
    return found


def _one_pair(x: Floats, y: Floats, weights: Floats | None) -> float:
    shared = np.isfinite(x) & np.isfinite(y)
    both = np.array([x, y]).compress(shared, axis=1)
    both -= both[:, :1]
    sizes = np.abs(both).max(axis=1, keepdims=True)
    if not sizes.all():
        return 0.0
    products = np.cov(both / sizes, ddof=0, aweights=None if weights is None else weights[shared])
    return float(products[0, 1] / np.sqrt(products[0, 0] * products[1, 1]))


def _by_ranks(frame: Frame, columns: Sequence[str], method: Correlation, weight: str | None) -> Pairs:
    from polars_fe.kernels.rank_pairs import kendall_with, spearman_with

    width = len(columns)
    if method == "kendall":
        _check_work(width * (width - 1) // 2, height(frame))
    values, weights = _Block.of(read(frame, [*columns, *as_list(weight)]), columns, weight)
    finite = np.isfinite(values)
    # Columns with the same gaps keep their ranks when paired, so a matrix product serves them.
    patterns: dict[bytes, int] = {}
    pattern = np.array([patterns.setdefault(np.packbits(each).tobytes(), len(patterns)) for each in finite])
    apart = np.triu((pattern != pattern[:, None]) | (method == "kendall"), 1)
    _check_work(int(apart.sum()), values.shape[1])
    codes = np.zeros(values.shape, np.uint32)

    def rank(place: int) -> int:
        known = finite[place]
        dense, ranks = ranked(flattened(values[place, known]), None if weights is None else weights[known])
        codes[place, known], values[place, known] = dense + 1, ranks[dense]
        return len(ranks)

    tops = np.array(parallel_map(rank, range(width)))
    blocks = (_Block(values[:, rows], weights_at(weights, rows)) for rows in row_slices(values.shape[1], _BLOCK_ROWS))
    pairs, _ = _from_sums(blocks, width)

    def pair_up(column: int) -> None:
        others = np.flatnonzero(apart[column])
        if method == "kendall":
            order = np.argsort(codes[column])[np.count_nonzero(~finite[column]) :]
            found = kendall_with(codes, tops, column, others, order, weights)
        else:
            found = spearman_with(codes, tops, column, others, weights)
        pairs.correlation[column, others] = pairs.correlation[others, column] = found

    parallel_map(pair_up, np.flatnonzero(apart.any(axis=1)).tolist())
    return pairs


def _check_work(pairs: int, rows: int) -> None:
    if pairs * rows > MAX_PAIR_ROWS:
        problem = f"ranking {pairs:,} pairs of {rows:,} rows is over the limit of {MAX_PAIR_ROWS:,} pairs × rows"
        raise FeatureError(f"{problem}; take fewer rows or columns, 'pearson', or 'spearman' with the gaps filled")
