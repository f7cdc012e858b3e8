"""The one way a kernel is compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, serially and without the GIL.

    Callers spread the work over threads: numba's own `parallel=True` aborts when called from a polars thread.
    """
    return _compile(function, forceinline=False)


def inlined(function: Function) -> Function:
    """A kernel for a hot loop, copied into its callers: a call costs more than its few dozen operations."""
    return _compile(function, forceinline=True)


@cache
def callable_from_kernels(function: Callable[..., Any]) -> None:
    """The function itself stays plain Python."""
    register_jitable(error_model="numpy", forceinline=True)(function)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba stamps a function with its own file only, but the compiled code also holds the kernels that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest_of_kernels()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # On a full disk, the kernel is compiled again by the next process.
            super().save_overload(sig, data)


@cache
def _digest_of_kernels() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def _compile(function: Function, *, forceinline: bool) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", forceinline=forceinline)(function)
    with suppress(RuntimeError, OSError):  # A read-only install has nowhere to cache, and compiles in every process.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)
