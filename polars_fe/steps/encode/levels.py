"""The levels that encoders work from: counted in the data, or declared by an option or an Enum."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import levels_of
from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.runtime.frames import Frame, collect

Declared = Sequence[Scalar | None] | Mapping[str, Sequence[Scalar | None]] | None


def count_levels(frame: Frame, name: str) -> pl.DataFrame:
    """`level`, in the order of `levels_of`, with its `count` and `share` of the rows."""
    x = Column.of(name, frame.collect_schema())
    counted = collect(frame.lazy().group_by(x.value.alias("level")).agg(count=pl.len().cast(pl.Int64)))
    levels, counts = counted.sort("level", nulls_last=True)
    # numpy rounds 7 / 100 to the 0.07 that a user types; multiplying by a reciprocal would not.
    shares = pl.Series("share", counts.to_numpy() / counts.sum())
    return pl.DataFrame([levels.cast(pl.String) if kind_of(x.dtype) == "text" else levels, counts, shares])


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


def known_levels(frame: Frame, name: str) -> pl.Series:
    """As `levels_of`, but with every level of an Enum, whether or not a row has it."""
    dtype, seen = frame.collect_schema()[name], levels_of(frame, name)
    if not isinstance(dtype, pl.Enum):
        return seen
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
