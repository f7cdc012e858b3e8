"""The one way a kernel is compiled."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps
from numba.extending import intrinsic, overload, register_jitable

from polars_fe.kernels.arrays import array_at, fetch_early
from polars_fe.kernels.simd import prefetch

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, serially and without the GIL.

    Callers spread the work over threads: numba's own `parallel=True` aborts when called from a polars thread.
    """
    return _compile(function, fastmath=False)


def inlined(function: Function) -> Function:
    """A kernel for a hot loop, copied into its callers: a call costs more than its few dozen operations."""
    return _compile(function, fastmath=False, forceinline=True)


def summing(function: Function) -> Function:
    """An inlined kernel whose sums may be taken in any order, several terms at once. Last bits vary by processor."""
    return _compile(function, fastmath={"reassoc", "contract"}, forceinline=True)


@cache
def callable_from_kernels(function: Callable[..., Any], inline: bool) -> None:
    """The function itself stays plain Python."""
    register_jitable(error_model="numpy", forceinline=inline)(function)


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.int64), generate


@overload(array_at, jit_options={"forceinline": True})
def _array_at(address, count, dtype):  # type: ignore[no-untyped-def]  # numba wants the lambda's very signature.
    return lambda address, count, dtype: numba.carray(_pointer(address), count, dtype)


@overload(fetch_early, jit_options={"forceinline": True})
def _fetch_early(address):  # type: ignore[no-untyped-def]
    return lambda address: prefetch(numba.carray(_pointer(address), (1, 1), numba.uint8), 0, 0)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Damaged machine code may load and then crash, so each entry holds its key and a checksum."""

    def save(self, key: Any, data: Any) -> None:
        content = dumps((key, data))
        super().save(key, (hashlib.sha256(content).digest(), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # A damaged pickle can raise anything.
            entry = super().load(key)
            if entry is None:
                return None
            checksum, content = entry
            if hashlib.sha256(content).digest() == checksum:
                saved_key, data = pickle.loads(content)
                if saved_key == key:
                    return data
        self.flush()  # The kernel is compiled again, and saved under a sound index.
        return None


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba stamps a function with its own file only, but the compiled code also holds the kernels that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, _digest_of_kernels())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        # On a full disk, or past a damaged index that cannot be replaced, the next process compiles the kernel again.
        with suppress(Exception):
            super().save_overload(sig, data)


@cache
def _digest_of_kernels() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def _compile(function: Function, **options: Any) -> Function:
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError, OSError):  # A read-only install has nowhere to cache, and compiles in every process.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)
