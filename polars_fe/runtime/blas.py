"""Matrix products: on one thread while several threads call them, and rounded alike in any batch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from polars_fe.kernels.arrays import Floats

_TILE = 256

_lock, _limit = Lock(), ExitStack()
_holders = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Else BLAS's threads spin against ours. The limit is the whole process's, so the last one out lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def steady_product(weights: Floats, columns: Floats, out: Floats | None = None) -> Floats:
    """`weights @ columns`, a tile at a time: BLAS rounds by the shape, so a column's bits would depend on its batch."""
    count = columns.shape[1]
    whole = count - count % _TILE
    out = np.empty((len(weights), count)) if out is None else out
    columns = np.ascontiguousarray(columns)
    np.matmul(weights, _tiles(columns[:, :whole]), out=_tiles(out[:, :whole]))
    last = np.zeros((len(columns), _TILE))
    last[:, : count - whole] = columns[:, whole:]
    out[:, whole:] = (weights @ last)[:, : count - whole]
    return out


def _tiles(matrix: Floats) -> Floats:
    return matrix.reshape(len(matrix), matrix.shape[1] // _TILE, _TILE).swapaxes(0, 1)
