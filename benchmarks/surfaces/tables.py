"""The generated tables: the columns that a verb works on, and beside them a column for each role."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

ROLES = {"target": "bad", "by": "group", "time": "time", "using": ["u", "v"], "weight": "weight", "until": "today"}
LEAST_GROUP_ROWS = 100  # In fewer, a count's quartiles may be equal, and plain polars would divide by 0.
LEAST_ROWS, LEAST_COLUMNS = 200, 3
DTYPES = {
    "Float64": pl.Float64,
    "Float32": pl.Float32,
    "Int64": pl.Int64,
    "Int32": pl.Int32,
    "String": pl.String,
    "Categorical": pl.Categorical,
}


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    groups: int = 50

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns}"

    def divided(self, factor: int) -> Self:
        """A wide table loses columns, and any other loses rows."""
        if self.columns >= 100:
            return replace(self, columns=max(self.columns // factor, LEAST_COLUMNS))
        return replace(self, rows=max(self.rows // factor, min(self.rows, LEAST_ROWS)))


SIZES = {"tall": Size(2_000_000, 8), "wide": Size(2_000, 200), "tiny": Size(200, 5)}

# A kind of column is a function of standard normal values, and of the column's position.
Kind = Callable[[pl.Expr, int], pl.Expr]


def numbers(z: pl.Expr, position: int) -> pl.Expr:
    """In turn a score, an amount, a count and an age. All are positive, as a logarithm needs."""
    return [500 + 50 * z, (8 + z).exp().round(2), z.exp().ceil(), (45 + 7 * z).round()][position % 4]


def levels(z: pl.Expr, position: int) -> pl.Expr:
    """In turn about 10, 50, 300 and 1,500 levels, of which some are rare."""
    return pl.format("level {}", (z * 6 ** (position % 4)).round().cast(pl.Int32))


def dates(z: pl.Expr, position: int) -> pl.Expr:
    return (15_000 + 1_000 * z).cast(pl.Int32).cast(pl.Date)


def moments(z: pl.Expr, position: int) -> pl.Expr:
    return (1.5e12 + 3e10 * z).cast(pl.Int64).cast(pl.Datetime("ms"))


def phrases(z: pl.Expr, position: int) -> pl.Expr:
    first, second, third = ((z * spread).cast(pl.Int32).abs() % 40 for spread in (5, 300, 20_000))
    return pl.format("Shop{}, Mr. Name{} of Town{}", first, second, third)


def as_text(kind: Kind, spelling: str | None = None) -> Kind:
    """`spelling` is the format of a date or a time."""
    if spelling:
        return lambda z, position: kind(z, position).dt.to_string(spelling)
    return lambda z, position: kind(z, position).cast(pl.String)


def drawn_from(values: pl.Series) -> Kind:
    return lambda z, position: pl.lit(values).gather((z.abs() * 1e6).cast(pl.Int64) % len(values))


@lru_cache(maxsize=8)
def _normal_values(size: Size) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Standard normal columns that say something of the target, and the columns of the roles."""
    rng = np.random.default_rng(0)
    u, v = rng.standard_normal((2, size.rows))
    groups = max(1, min(size.groups, size.rows // LEAST_GROUP_ROWS))
    roles = {
        "u": u,
        "v": v,
        "bad": (u + rng.logistic(size=size.rows) > 1.5).astype(np.int8),
        "group": "g" + pl.Series(rng.permutation(size.rows) % groups).cast(pl.String),
        "time": np.arange(size.rows),
        "weight": rng.integers(1, 4, size.rows),
    }
    normal = {f"x{i}": 0.6 * u + 0.8 * rng.standard_normal(size.rows) for i in range(size.columns)}
    return pl.DataFrame(normal), pl.DataFrame(roles).with_columns(today=pl.date(2025, 1, 1))


@lru_cache(maxsize=16)
def generate(kind: Kind, size: Size, dtype: str | None, *, nulls: bool) -> pl.DataFrame:
    """The columns `x0`, `x1` and so on, and those of `ROLES`. With `nulls`, a tenth of each `x` is null."""
    normal, roles = _normal_values(size)
    columns = []
    for position, name in enumerate(normal.columns):
        z = pl.col(name)
        column = kind(z, position)
        if nulls:
            # Digits this far down say nothing of the value.
            column = pl.when((z.abs() * 1e9).cast(pl.Int64) % 10 > 0).then(column)
        columns.append((column.cast(DTYPES[dtype]) if dtype else column).alias(name))
    return normal.select(columns).hstack(roles).rechunk()
