"""Dealing rows into folds, for cross-fitting."""

from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.numerics.draws import splitmix64, splitmix64_at
from polars_fe.step.options import Within

Folds = Annotated[int, Within(2, 100)]

_DEALT_AT_ONCE = 2**14  # Stays in the processor's cache.


def deal_folds(rows: pl.DataFrame, folds: int, fold_by: str | None, seed: int) -> NDArray[np.uint8]:
    """Each row's fold: by a hash of its position, or the one of its entity in the column `fold_by`."""
    if fold_by is None:
        return _by_position(rows.height, folds, seed)
    key = Column.of(fold_by, rows.schema)
    # An entity is known by its rank, which depends on neither the row order nor the dtype.
    value = key.expr.cast(pl.String) if kind_of(key.dtype) in ("text", "null") else key.value
    ranks = rows.select(value.rank("dense").fill_null(0)).to_series().to_numpy()
    entities = ranks - ranks.min()
    # Shuffled and dealt out in turn, so that a few entities do not land in one fold by chance.
    shuffled = np.argsort(splitmix64(int(entities.max()) + 1, seed))
    return np.asarray((shuffled % folds).astype(np.uint8)[entities])


def _by_position(rows: int, folds: int, seed: int) -> NDArray[np.uint8]:
    """Each row's hash modulo `folds`."""
    dealt = np.empty(rows, np.uint8)
    for start in range(0, rows, _DEALT_AT_ONCE):
        hashes = splitmix64_at(np.arange(start, min(start + _DEALT_AT_ONCE, rows), dtype=np.uint64), seed)
        # numpy divides by a constant several times faster than it takes a remainder.
        dealt[start : start + _DEALT_AT_ONCE] = hashes - hashes // np.uint64(folds) * np.uint64(folds)
    return dealt
