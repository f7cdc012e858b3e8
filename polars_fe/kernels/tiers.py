"""Kernels that start as plain Python, so that a short script on small data never waits for numba."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_helpers: dict[Callable[..., Any], bool] = {}
rows_left = 20_000
"""Python takes about as long over these as numba takes to load."""


def helper(function: Function) -> Function:
    """A function that such kernels call. It is copied into each, and can neither make nor return an array."""
    _helpers[function] = True
    return function


def long_helper(function: Function) -> Function:
    """A function that such kernels call outside their innermost loops."""
    _helpers[function] = False
    return function


def kernel_when_needed(function: Function, work: Callable[..., int] = lambda first, *_: len(first)) -> Function:
    """`work` gives the rows that its arguments hold. Both ways give the same bits."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        global rows_left
        if rows_left >= 0:
            rows_left -= work(*arguments)
        if rows_left < 0:
            return _compiled(function)(*arguments)
        with np.errstate(all="ignore"):
            return function(*arguments)

    return cast(Function, run)


def would_compile(rows: int) -> bool:
    """Whether a kernel over so many rows would run in numba."""
    return rows > rows_left


def is_worth_compiling(rows: int) -> bool:
    """For work that polars can do too: whether numba is loaded already, or so many rows repay the wait for it."""
    return would_compile(rows // 500)


def numba_is_loaded() -> bool:
    """Whether these kernels run in numba already. Work that polars or numpy can do in their place is no reason to."""
    return rows_left < 0


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from polars_fe.kernels.jit import callable_from_kernels, kernel

    for each, inline in list(_helpers.items()):
        callable_from_kernels(each, inline)
    return kernel(function)
