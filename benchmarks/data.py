"""Generated tables, written once to Parquet in the temporary folder."""

import inspect
import os
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from benchmarks.processes import in_new_process

CACHE = Path(tempfile.gettempdir()) / "polars_fe_benchmarks"
NUMERIC = [f"x{i}" for i in range(20)]
KEYS = ["region", "product"]


def loans(rows: int, seed: int = 0) -> pl.DataFrame:
    """Twenty numeric columns of four shapes, 10% null; three text columns; the target `bad`."""
    rng = np.random.default_rng(seed)
    codes = {
        "region": rng.integers(0, 50, rows),
        "product": rng.integers(0, 8, rows),
        "branch": (rng.zipf(1.2, rows) - 1) % 10_000,
    }
    logit = -2.5 + 0.3 * np.sin(codes["region"])
    columns = {}
    for i, name in enumerate(NUMERIC):
        z = rng.normal(size=rows)
        logit += 0.5 * (-0.85) ** i * z
        score, amount, count, age = z, np.exp(8 + z).round(2), np.floor(np.exp(z)), (40 + 12 * z).round()
        values = (score, amount, count, age)[i % 4]
        columns[name] = pl.Series(np.where(rng.random(rows) < 0.1, np.nan, values), nan_to_null=True)
    for name, code in codes.items():
        columns[name] = name[0] + pl.Series(code).cast(pl.String)
    columns["bad"] = pl.Series(rng.random(rows) < 1 / (1 + np.exp(-logit))).cast(pl.Int8)
    return pl.DataFrame(columns)


def blobs(rows: int, dimensions: int, seed: int = 0) -> pl.DataFrame:
    """Eight Gaussian clusters, in random row order."""
    rng = np.random.default_rng(seed)
    centres = 3 * rng.normal(size=(8, dimensions))
    return pl.DataFrame(rng.normal(size=(rows, dimensions)) + centres[rng.integers(0, 8, rows)])


@dataclass(frozen=True)
class Table:
    """The result of `generate(rows, *arguments)`, in each contender's native form."""

    generate: Callable[..., pl.DataFrame]
    rows: int
    arguments: tuple[int, ...] = ()
    seed: int = 0
    # A table too large to generate at once is several files, each from its own seed. It can only be scanned.
    files: int = 1

    def with_rows(self, rows: int) -> Self:
        return replace(self, rows=rows)

    def path(self) -> Path:
        # The checksum retires the file when its generator is edited.
        checksum = zlib.crc32(inspect.getsource(self.generate).encode())
        stem = "-".join(map(str, [self.generate.__name__, self.rows, *self.arguments, checksum + self.seed]))
        path = CACHE / f"{stem}.parquet"
        if not path.exists():
            in_new_process(self._write, path)
        return path

    def scan(self) -> pl.LazyFrame:
        parts = [replace(self, rows=self.rows // self.files, seed=seed) for seed in range(self.files)]
        return pl.scan_parquet([part.path() for part in parts])

    def polars(self, columns: list[str] | None = None) -> pl.DataFrame:
        return pl.read_parquet(self.path(), columns=columns).rechunk()

    def numpy(self, columns: list[str] | None = None) -> np.ndarray:
        return self.polars(columns).to_numpy(order="c", writable=True)

    def _write(self, path: Path) -> None:
        CACHE.mkdir(exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        seeded = {"seed": self.seed} if self.seed else {}
        self.generate(self.rows, *self.arguments, **seeded).write_parquet(unfinished)
        unfinished.replace(path)


LOANS = Table(loans, 5_000_000)
