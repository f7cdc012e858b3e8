"""Running Python within a plan."""

from collections.abc import Callable, Mapping

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.runtime.frames import Batch, Result, _inside_plan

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

    def call(packed: pl.Series) -> pl.Series:
        return function(pl.DataFrame(dict(zip(inputs, packed.struct.unnest(), strict=True))))

    # Fields go by position, because polars reads some field names as patterns.
    packed = pl.struct(expr.alias(str(index)) for index, expr in enumerate(inputs.values()))
    return packed.map_batches(_nested(verb, call), dtype, is_elementwise=rowwise)


def map_frame(
    verb: str, function: Callable[[pl.DataFrame], pl.DataFrame], frame: pl.LazyFrame, schema: Mapping[str, pl.DataType]
) -> pl.LazyFrame:
    """A plan that calls `function` on the whole frame."""
    return frame.map_batches(
        _nested(verb, function),
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def raise_where(verb: str, value: pl.Expr, wrong: pl.Expr, error: Callable[[pl.Series], FeatureError]) -> pl.Expr:
    """True on every row, unless the plan meets rows where `wrong` holds: then it raises `error(their values)`.

    Use it as `pl.when(raise_where(...)).then(result)`. It streams.
    """

    def call(batch: pl.DataFrame) -> pl.Series:
        if batch["wrong"].any():
            raise error(batch["value"].filter(batch["wrong"]))
        return pl.repeat(True, batch.height, eager=True)

    return map_columns(verb, call, {"value": value, "wrong": wrong}, pl.Boolean(), rowwise=True).alias(CHECK)


def _nested(verb: str, function: Callable[[Batch], Result]) -> Callable[[Batch], Result]:
    def call(batch: Batch) -> Result:
        token = _inside_plan.set(True)
        try:
            return function(batch)
        except FeatureError as error:
            error.at(verb or None).remember()
            raise
        finally:
            _inside_plan.reset(token)

    return call
