"""Python that adds several columns to a plan."""

from collections.abc import Callable, Mapping

import polars as pl

from polars_fe.columns.names import Schema, scratch_name
from polars_fe.runtime.callbacks import map_columns


def with_struct(
    frame: pl.LazyFrame,
    verb: str,
    function: Callable[[pl.DataFrame], pl.DataFrame],
    inputs: Mapping[str, pl.Expr],
    outputs: Schema,
    *,
    rowwise: bool,
) -> pl.LazyFrame:
    """`with_columns` of the `outputs` that one call of `function` gives; otherwise as `map_columns`."""
    fields = {str(index): dtype for index, dtype in enumerate(outputs.values())}

    def call(batch: pl.DataFrame) -> pl.Series:
        result = function(batch)
        return pl.DataFrame({key: result[name] for key, name in zip(fields, outputs, strict=True)}).to_struct()

    packed = scratch_name("packed", {**frame.collect_schema(), **outputs})
    return (
        frame.with_columns(map_columns(verb, call, inputs, pl.Struct(fields), rowwise=rowwise).alias(packed))
        .with_columns(pl.col(packed).struct.field(key).alias(name) for key, name in zip(fields, outputs, strict=True))
        .drop(packed)
    )
