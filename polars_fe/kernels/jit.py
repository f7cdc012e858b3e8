"""The one way a kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, serially and without the GIL.

    Callers spread the work over threads: numba's own `parallel=True` aborts when called from a polars thread.
    """
    return _compile(function, forceinline=False)


def inlined(function: Function) -> Function:
    """A kernel for a hot loop, copied into its callers: a call costs more than its few dozen operations."""
    return _compile(function, forceinline=True)


def _compile(function: Function, *, forceinline: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", forceinline=forceinline)(function)
    with suppress(RuntimeError):  # A read-only install has nowhere to cache, and compiles in every process.
        compiled.enable_caching()
    return cast(Function, compiled)
