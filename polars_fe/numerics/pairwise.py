"""Correlation matrices in which each pair of columns uses every row where both are finite."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from polars_fe.columns.rounding import flattened, is_flat
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.runtime.frames import Frame, height, read
from polars_fe.runtime.threads import parallel_map
from polars_fe.summaries.moments import as_block, number_batches

Correlation = Literal["pearson", "spearman", "kendall"]

MAX_PAIR_ROWS = 2 * 10**10
"""Pairs times rows, where each pair must be ranked apart: some minutes of work."""
_BLOCK_ROWS = 2**12
# A spread under this share of the sum of squares has lost too many digits to be trusted.
_CANCELLED = 1e-7


class Pairs(NamedTuple):
    correlation: Floats
    """0 where either column is constant on the shared rows, and 1 on the diagonal."""
    shared: Floats
    """How many rows each pair shares."""


def correlate(frame: Frame, columns: Sequence[str], method: Correlation) -> Pairs:
    pairs = _pearson(frame, columns) if method == "pearson" else _by_ranks(frame, columns, method)
    np.fill_diagonal(pairs.correlation, 1)
    return pairs._replace(correlation=pairs.correlation.clip(-1, 1))


def _pearson(frame: Frame, columns: Sequence[str]) -> Pairs:
    def blocks() -> Iterator[Floats]:
        return (as_block(batch) for batch in number_batches(frame, columns))

    pairs, doubtful = _from_sums(_near_zero(blocks, len(columns)), len(columns))
    for first in np.flatnonzero(np.triu(doubtful, 1).any(axis=1)):
        others = np.flatnonzero(doubtful[first, first + 1 :]) + first + 1
        x, *ys = as_block(read(frame, [columns[int(place)] for place in (first, *others)]))
        pairs.correlation[first, others] = pairs.correlation[others, first] = [_one_pair(x, y) for y in ys]
    return pairs


def _near_zero(blocks: Callable[[], Iterator[Floats]], width: int) -> Iterator[Floats]:
    """Each column less the middle one of its first finite values, in units that keep its squares in range."""
    origin, low, high = np.full(width, np.nan), np.full(width, np.inf), np.full(width, -np.inf)
    for block in blocks():
        finite = np.isfinite(block)
        low = np.minimum(low, block.min(axis=1, where=finite, initial=np.inf))
        high = np.maximum(high, block.max(axis=1, where=finite, initial=-np.inf))
        for place in np.flatnonzero(np.isnan(origin) & finite.any(axis=1)):
            origin[place] = np.quantile(block[place, finite[place]], 0.5, method="lower")
    unit = np.ldexp(1.0, -np.frexp(np.maximum(-low, high).clip(0))[1].clip(-1000))[:, None]
    flat = np.flatnonzero(is_flat(low, high))
    for block in blocks():
        block = block * unit - origin[:, None] * unit
        block[flat] = np.where(np.isfinite(block[flat]), 0.0, np.nan)
        yield block


def _from_sums(blocks: Iterable[Floats], width: int) -> tuple[Pairs, Flags]:
    """Pearson's correlations by matrix products, and the pairs whose shared rows lie too far from 0 for that."""
    shared, sums, squares, products = np.zeros((4, width, width))
    for block in blocks:
        finite = np.isfinite(block)
        gappy = ~finite.all(axis=1)
        block[~finite] = 0
        products += block @ block.T
        present = finite[gappy].astype(np.float64)
        for total, values in ((shared, finite.astype(np.float64)), (sums, block), (squares, np.square(block))):
            np.add(total, values.sum(axis=1, keepdims=True), out=total, where=~gappy)
            total[:, gappy] += values @ present.T
    means = sums / np.maximum(shared, 1)
    spread = squares - sums * means
    doubtful = (spread < _CANCELLED * squares) & (shared > 1)
    deviation = np.sqrt(spread.clip(0))
    scale = deviation * deviation.T
    correlation = np.divide(products - sums * means.T, scale, out=np.zeros_like(scale), where=scale > 0)
    return Pairs((correlation + correlation.T) / 2, shared), (doubtful | doubtful.T) & (squares > 0) & (squares.T > 0)


def _one_pair(x: Floats, y: Floats) -> float:
    both = np.array([x, y]).compress(np.isfinite(x) & np.isfinite(y), axis=1)
    both -= both[:, :1]
    sizes = np.abs(both).max(axis=1, keepdims=True)
    return float(np.corrcoef(both / sizes)[0, 1]) if sizes.all() else 0.0


def _by_ranks(frame: Frame, columns: Sequence[str], method: Correlation) -> Pairs:
    from polars_fe.kernels.rank_pairs import kendall_with, spearman_with

    width = len(columns)
    if method == "kendall":
        _check_work(width * (width - 1) // 2, height(frame))
    values = as_block(read(frame, columns))
    finite = np.isfinite(values)
    # Columns with the same gaps keep their ranks when paired, so a matrix product serves them.
    patterns: dict[bytes, int] = {}
    pattern = np.array([patterns.setdefault(np.packbits(each).tobytes(), len(patterns)) for each in finite])
    apart = np.triu((pattern != pattern[:, None]) | (method == "kendall"), 1)
    _check_work(int(apart.sum()), values.shape[1])
    codes = np.zeros(values.shape, np.uint32)

    def rank(place: int) -> int:
        _, dense, counts = np.unique(flattened(values[place, finite[place]]), return_inverse=True, return_counts=True)
        codes[place, finite[place]] = dense + 1
        values[place, finite[place]] = (counts.cumsum() - counts / 2 - len(dense) / 2)[dense]
        return len(counts)

    tops = np.array(parallel_map(rank, range(width)))
    blocks = (values[:, start : start + _BLOCK_ROWS] for start in range(0, values.shape[1], _BLOCK_ROWS))
    pairs, _ = _from_sums(blocks, width)

    def pair_up(column: int) -> None:
        others = np.flatnonzero(apart[column])
        if method == "kendall":
            order = np.argsort(codes[column])[np.count_nonzero(~finite[column]) :]
            found = kendall_with(codes, tops, column, others, order)
        else:
            found = spearman_with(codes, tops, column, others)
        pairs.correlation[column, others] = pairs.correlation[others, column] = found

    parallel_map(pair_up, np.flatnonzero(apart.any(axis=1)).tolist())
    return pairs


def _check_work(pairs: int, rows: int) -> None:
    if pairs * rows > MAX_PAIR_ROWS:
        problem = f"ranking {pairs:,} pairs of {rows:,} rows is over the limit of {MAX_PAIR_ROWS:,} pairs × rows"
        raise FeatureError(f"{problem}; take fewer rows or columns, 'pearson', or 'spearman' with the gaps filled")
