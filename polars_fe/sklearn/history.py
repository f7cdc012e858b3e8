"""The training rows as the history of other rows."""

import polars as pl

from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.levels import plain_spelling
from polars_fe.columns.names import col, scratch_name
from polars_fe.runtime.frames import collect


def apart_from_history(frame: pl.DataFrame, training: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`frame`, and the training rows that are not in it: scikit-learn also transforms the rows that it fitted on.

    If all its rows are training rows, `frame` gets their labels back, for windows of past outcomes.
    """
    shared = [name for name, dtype in training.schema.items() if name in frame.schema and kind_of(dtype) in SCALARS]
    if not shared:
        return frame, training
    keys, row = [str(place) for place in range(len(shared))], scratch_name("row", {})

    def numbered(rows: pl.DataFrame) -> pl.LazyFrame:
        """Equal rows are paired in their order."""
        values = (_comparable(name, training.schema[name], frame.schema[name]) for name in shared)
        plan = rows.lazy().select(value.alias(key) for value, key in zip(values, keys, strict=True))
        return plan.with_columns(copy=pl.int_range(pl.len()).over(keys))

    old = numbered(training).with_row_index(row)
    pairs = numbered(frame).join(old, on=[*keys, "copy"], nulls_equal=True, maintain_order="left")
    repeated = collect(pairs.select(row))[row]
    if repeated.len() == frame.height:
        frame = frame.with_columns(training[name][repeated] for name in training.columns if name not in frame.schema)
    return frame, training.filter(pl.repeat(True, training.height, eager=True).scatter(repeated, False))


def _comparable(name: str, then: pl.DataType, now: pl.DataType) -> pl.Expr:
    if kind_of(then) == "text":
        return plain_spelling(col(name).cast(pl.String))
    return col(name).cast(pl.Float32 if now == pl.Float32 and then.is_numeric() else then, strict=False)
