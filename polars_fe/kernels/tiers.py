"""Kernels that start as plain Python, so that a short script on small data never waits for numba."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_helpers: list[Callable[..., Any]] = []
rows_left = 20_000
"""Python takes about as long over these as numba takes to load."""


def helper(function: Function) -> Function:
    """A function that such kernels call."""
    _helpers.append(function)
    return function


def kernel_when_needed(function: Function) -> Function:
    """Its work must be in proportion to its first array, or tuple of arrays. Both ways give the same bits."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        global rows_left
        rows_left -= sum(map(len, arguments[0])) if isinstance(arguments[0], tuple) else len(arguments[0])
        if rows_left < 0:
            return _compiled(function)(*arguments)
        with np.errstate(all="ignore"):
            return function(*arguments)

    return cast(Function, run)


@cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    from polars_fe.kernels.jit import callable_from_kernels, kernel

    for each in _helpers:
        callable_from_kernels(each)
    return kernel(function)
