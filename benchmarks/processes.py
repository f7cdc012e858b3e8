"""New processes, so that nobody is charged for memory that something else took."""

import multiprocessing
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


def in_new_process(function: Callable[..., None], *arguments: Any) -> None:
    with new_process() as process:
        process.submit(function, *arguments).result()


def proc_field(file: str, name: str) -> str | None:
    """A field of a file in /proc, which only Linux has."""
    try:
        match = re.search(rf"^{name}\s*:\s*(.+)", Path("/proc", file).read_text(), re.MULTILINE)
    except OSError:
        return None
    return match[1] if match else None


def proc_gigabytes(file: str, name: str) -> float:
    """A size from /proc, or 0 where there is none."""
    return int((proc_field(file, name) or "0").removesuffix(" kB")) * 1024 / 1e9
