"""Running Python within a plan."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.runtime.config import client_thread, working_for
from polars_fe.runtime.frames import holding_polars

CHECK = "__fe_check"


def map_columns(
    verb: str,
    function: Callable[[pl.DataFrame], pl.Series],
    inputs: Mapping[str, pl.Expr],
    dtype: pl.DataType,
    *,
    rowwise: bool,
) -> pl.Expr:
    """An expression that calls `function` on a frame of `inputs`.

    A `rowwise` function streams and gets any batch of rows. Any other gets all rows, or all those of a group.
    """
    client = client_thread()

    def call(packed: pl.Series) -> pl.Series:
        with holding_polars(packed.len()), working_for(client), leaving_python(verb):
            return function(pl.DataFrame(dict(zip(inputs, packed.struct.unnest(), strict=True))))

    # Fields go by position, because polars reads some field names as patterns.
    packed = pl.struct(expr.alias(str(index)) for index, expr in enumerate(inputs.values()))
    packed = packed.alias(verb) if verb else packed  # So that `explain` shows it.
    return packed.map_batches(call, dtype, is_elementwise=rowwise)


def watched(rows: pl.LazyFrame, see: Callable[[int], None]) -> pl.LazyFrame:
    """The rows, which tell `see` the height of each batch. A filter might see a Parquet dictionary instead."""

    def call(batch: pl.DataFrame) -> pl.DataFrame:
        see(batch.height)
        return batch

    return rows.map_batches(call, streamable=True, projection_pushdown=True)


def raise_where(verb: str, value: pl.Expr, wrong: pl.Expr, error: Callable[[pl.Series], FeatureError]) -> pl.Expr:
    """True on every row, unless the plan meets rows where `wrong` holds: then it raises `error(their values)`.

    Use it as `pl.when(raise_where(...)).then(result)`. It streams.
    """

    def call(batch: pl.DataFrame) -> pl.Series:
        if batch["wrong"].any():
            raise error(batch["value"].filter(batch["wrong"]))
        return pl.repeat(True, batch.height, eager=True)

    return map_columns(verb, call, {"value": value, "wrong": wrong}, pl.Boolean(), rowwise=True).alias(CHECK)


@contextmanager
def leaving_python(verb: str = "") -> Iterator[None]:
    """For code whose errors pass through polars."""
    try:
        yield
    except FeatureError as error:
        error.at(verb or None).remember()
        raise
