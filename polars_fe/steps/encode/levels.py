"""The levels that encoders work from: counted in the data, or declared by an option or an Enum."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.summaries.values import LevelCounts

Declared = Sequence[Scalar | None] | Mapping[str, Sequence[Scalar | None]] | None


def declared_levels(option: str, declared: Declared, name: str, dtype: pl.DataType) -> pl.Series | None:
    """The levels that an option gives for this column, if it does. A missing one goes last."""
    values = declared.get(name) if isinstance(declared, Mapping) else declared
    if values is None:
        return None
    present = [value for value in values if value is not None and value == value]
    with error_context(column=name):
        levels = as_series(option, present, dtype)
        if levels.n_unique() < levels.len():
            repeated = levels.filter(levels.is_duplicated()).unique(maintain_order=True)
            raise FeatureError(f"`{option}` repeats {quote(repeated)}; list each level once")
    return with_missing(levels) if len(present) < len(values) else levels


def counted_levels(unknown: Sequence[str], columns: Sequence[str], weight: str | None) -> LevelCounts | None:
    """The request for the levels that are not declared. If all are, one column is still read to check weights."""
    if not unknown and weight is None:
        return None
    return LevelCounts(unknown or columns[:1], weight)


def known_levels(seen: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The levels that were seen, or every level of an Enum, whether or not a row has it."""
    if not isinstance(dtype, pl.Enum):
        return seen.alias("")
    return with_missing(dtype.categories) if seen.has_nulls() else dtype.categories


def with_missing(levels: pl.Series) -> pl.Series:
    return levels.extend_constant(None, 1)


def as_text(levels: pl.Series) -> pl.Series:
    """Levels for names and tables. Missing stays null."""
    if levels.dtype.is_float():
        # Zero is one level, whichever sign came first.
        levels = levels.abs().zip_with((levels == 0).fill_null(False), levels)
    return levels.dt.to_string("iso") if levels.dtype == pl.Duration else levels.cast(pl.String)


def level_table(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """The tables of several columns as one. Each has a `level`, which becomes text."""
    return pl.concat(
        table.with_columns(as_text(table["level"])).select(pl.repeat(name, table.height).alias("column"), pl.all())
        for name, table in tables.items()
    )
