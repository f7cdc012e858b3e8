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
from numba.extending import register_jitable

from polars_fe.kernels import vectors  # noqa: F401  # It teaches numba the lanes and `array_at`.

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, serially and without the GIL.

    Callers spread the work over threads: numba's own `parallel=True` aborts when called from a polars thread.
    """
    return _compile(function, fastmath=False, _nrt=True)


def inlined(function: Function) -> Function:
    """A kernel for a hot loop, copied into its callers: a call costs more than its few dozen operations.

    It counts no references, which would cost as much, so it can neither make nor return an array.
    """
    return _compile(function, fastmath=False, forceinline=True, _nrt=False)


def summing(function: Function) -> Function:
    """An inlined kernel whose sums may be taken in any order, several terms at once. Last bits vary by processor."""
    return _compile(function, fastmath={"reassoc", "contract"}, forceinline=True, _nrt=True)


@cache
def callable_from_kernels(function: Callable[..., Any], inline: bool) -> None:
    """The function itself stays plain Python. One that is inlined counts no references, so it can make no array."""
    register_jitable(error_model="numpy", forceinline=inline, _nrt=not inline)(function)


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
