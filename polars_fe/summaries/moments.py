"""Means and co-moments of the complete rows, from one streaming scan."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.names import as_list
from polars_fe.columns.rounding import is_rounding_error
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.blas import serial_blas
from polars_fe.runtime.frames import Frame, read, row_batches
from polars_fe.runtime.memory import pooled_array
from polars_fe.runtime.threads import parallel_map
from polars_fe.summaries.base import Found, Summary, weights_of

# A batch fits the processor's cache, unless that would leave too few rows for a quick matrix product.
_BATCH_CELLS = 2**19
_LEAST_BATCH_ROWS = 2**12
# Taking a column out of polars has a fixed cost, which several blocks share.
_BLOCKS_PER_BATCH = 8


class Moments(NamedTuple):
    """Of some rows. Merging the moments of parts gives those of the whole, up to rounding."""

    rows: float
    """Their number, or their total weight."""
    origin: Floats
    """One of the rows. Measured from it, a large offset costs no digits and a constant is exactly 0."""
    shift: Floats
    """The mean less `origin`."""
    scatter: Floats
    """The sums of products of deviations from the mean."""
    unit: float
    """The weight that counts as one row, as in the divisor n - 1: the least weight, but at most 1."""
    effective_rows: float
    """How many rows without weights would give a mean as precise (Kish, 1965)."""

    @classmethod
    def of(cls, block: Floats, weights: Floats | None = None) -> "Moments":
        """Of a finite (columns, rows) array with at least one row, which is overwritten. Weights are over 0."""
        origin = block[:, 0].copy()
        with np.errstate(over="ignore", invalid="ignore"):
            block -= origin[:, None]
            shift = _row_sums(block) / block.shape[1] if weights is None else np.average(block, 1, weights)
            block -= shift[:, None]
            rows = effective_rows = float(block.shape[1])
            unit = 1.0
            if weights is not None:
                block *= np.sqrt(weights)
                rows, unit = float(weights.sum()), min(float(weights.min()), 1.0)
                effective_rows = 1 / float(np.square(weights / rows).sum())
            # `@` would hold the GIL, as its result is small.
            return cls(rows, origin, shift, np.dot(block, block.T), unit, effective_rows)

    def merge(self, other: "Moments") -> "Moments":
        """The update of Chan, Golub and LeVeque (1979)."""
        rows = self.rows + other.rows
        with np.errstate(over="ignore", invalid="ignore"):
            gap = other.mean_less(self)
            scatter = self.scatter + other.scatter + np.outer(gap, gap * (self.rows * other.rows / rows))
            shift = self.shift + gap * (other.rows / rows)
        effective_rows = 1 / sum((part.rows / rows) ** 2 / part.effective_rows for part in (self, other))
        return Moments(rows, self.origin, shift, scatter, min(self.unit, other.unit), effective_rows)

    def mean_less(self, other: "Moments") -> Floats:
        return (self.origin - other.origin) + (self.shift - other.shift)

    @property
    def mean(self) -> Floats:
        return self.origin + self.shift

    @property
    def deviation(self) -> Floats:
        """Each column's population deviation; exactly 0 for a constant."""
        deviation = np.sqrt(self.scatter.diagonal() / self.rows)
        return np.where(is_rounding_error(deviation, self.mean), 0.0, deviation)

    @property
    def scale(self) -> Floats:
        """`deviation`, with 1 for a constant."""
        return np.where(self.deviation > 0, self.deviation, 1.0)

    @property
    def correlation(self) -> Floats:
        """A constant has 0 throughout."""
        return self.scatter / self.rows / self.scale / self.scale[:, None]


class MomentTotals(NamedTuple):
    """What a scan finds, before it is judged. Those of parts merge into that of the whole."""

    rows: int
    """This and the next two count each row of a weight over 0 once."""
    complete: int
    gaps: Integers
    by_class: dict[float, Moments]

    def merge(self, other: "MomentTotals") -> "MomentTotals":
        by_class = _merge_classes(self.by_class, other.by_class)
        return MomentTotals(self.rows + other.rows, self.complete + other.complete, self.gaps + other.gaps, by_class)

    def checked(self, columns: Sequence[str]) -> list[Moments]:
        """The moments of each class, in order, if there is enough to learn from."""
        check_complete(columns, self.rows, self.complete, self.gaps)
        for each in self.by_class.values():
            for place in np.flatnonzero(~np.isfinite(each.scatter.diagonal())).tolist():
                raise FeatureError("has values too large to square; scale or clip it first", column=columns[place])
        return [self.by_class[key] for key in sorted(self.by_class)]


class CoMoments(Summary[MomentTotals]):
    """Finds the `Moments` of the rows that are finite in every column, which `check_complete` must find to be enough.

    They are listed under "by_class": one for each value of the column `code` in order, or else one in all.
    """

    merges = streams = True
    by_column = False
    merged_at_once = 2
    least_part_rows = 4 * _LEAST_BATCH_ROWS

    def __init__(self, columns: Sequence[str], code: str | None = None, weight: str | None = None) -> None:
        super().__init__(columns, [*as_list(code), *as_list(weight)])
        self._weight = weight

    @serial_blas()
    def part(self, rows: pl.DataFrame) -> MomentTotals:
        names, width = [*self.columns, *self.beside], len(self.columns)
        weighted = weights_of(rows, self._weight) is not None

        def of_batch(batch: pl.DataFrame) -> MomentTotals:
            parts = blocks(as_arrays(batch), np.zeros(len(names)))
            return self.merge([_of_block(block, width, weighted=weighted) for _, block in parts])

        batches = math.ceil(rows.height / _block_rows(len(names), _BLOCKS_PER_BATCH))
        size = math.ceil(rows.height / batches) if batches else 1  # Equal, so that the threads end together.
        return self.merge(parallel_map(of_batch, list(read(rows, names).iter_slices(size))))

    def merge(self, parts: Sequence[MomentTotals]) -> MomentTotals:
        return reduce(MomentTotals.merge, parts, MomentTotals(0, 0, np.zeros(len(self.columns), np.int64), {}))

    def found(self, whole: MomentTotals) -> Found:
        return {"by_class": whole.checked(self.columns)}


def number_batches(frame: Frame, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Row batches of a size that fits the cache."""
    return row_batches(frame, columns, _block_rows(len(columns)))


def as_arrays(batch: pl.DataFrame) -> list[Floats]:
    """The columns, with NaN where missing. They may be read-only."""
    return [(each if each.dtype == pl.Float64 else each.cast(pl.Float64)).to_numpy() for each in batch]


def blocks(columns: Sequence[Floats], origin: Floats) -> Iterator[tuple[slice, Floats]]:
    """Runs of rows that fit the cache, each with its (columns, rows) array less `origin`, which the next overwrites."""
    height = len(columns[0])
    size = _block_rows(len(columns))
    space = pooled_array(len(columns), min(size, height))
    for start in range(0, height, size):
        rows, block = slice(start, start + size), space[:, : height - start]
        for column, first, line in zip(columns, origin, block, strict=True):
            np.subtract(column[rows], first, out=line)
        yield rows, block


def check_complete(columns: Sequence[str], rows: int, complete: int, gaps: Integers) -> None:
    """Refuse to learn from a minority of the rows. `gaps` counts each column's missing and infinite values."""
    if rows < 2:
        raise FeatureError(f"needs at least 2 rows to learn from; got {rows}")
    if complete < max(2, rows / 2):
        raise FeatureError(
            f"is missing or infinite in {gaps.max():,} of {rows:,} rows, and only {complete:,} rows are complete, "
            "where half (and at least 2) must be; fill the gaps, as with impute_median, or leave such columns out",
            column=columns[int(gaps.argmax())],
        )


def _merge_classes(first: dict[float, Moments], second: dict[float, Moments]) -> dict[float, Moments]:
    return first | {key: first[key].merge(part) if key in first else part for key, part in second.items()}


def _block_rows(width: int, count: int = 1) -> int:
    return max(math.ceil(_BATCH_CELLS / width) * count, _LEAST_BATCH_ROWS)


def _row_sums(block: Floats) -> Floats:
    """BLAS adds twice as fast as `sum`."""
    with np.errstate(over="ignore", invalid="ignore"):
        sums: Floats = np.dot(block, np.ones(block.shape[1]))
    return sums


def _of_block(block: Floats, width: int, *, weighted: bool) -> MomentTotals:
    """The `width` columns are followed by the class, if there is one, and then by any weight."""

    def moments(part: Floats) -> Moments:
        return Moments.of(part[:width], part[-1] if weighted else None)

    if weighted and not block[-1].all():
        block = block.compress(block[-1] > 0, axis=1)
    rows, gaps = block.shape[1], np.zeros(width, np.int64)
    if not np.isfinite(_row_sums(block[:width])).all():
        finite = np.isfinite(block[:width])
        gaps, block = block.shape[1] - finite.sum(axis=1), block.compress(finite.all(axis=0), axis=1)
    if len(block) == width + weighted:
        return MomentTotals(rows, block.shape[1], gaps, {0: moments(block)} if block.size else {})
    by_class = {key: moments(block.compress(block[width] == key, axis=1)) for key in np.unique(block[width])}
    return MomentTotals(rows, block.shape[1], gaps, by_class)
