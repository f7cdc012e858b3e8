"""Where a step's outputs go among the columns of a frame."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import polars as pl

from polars_fe.core.columns import Schema
from polars_fe.core.errors import FeatureError
from polars_fe.core.step import Output


def schema_of(outputs: Sequence[Output]) -> dict[str, pl.DataType]:
    return {output.name: output.dtype for output in outputs}


def layout(schema: Schema, outputs: Sequence[Output], dropped: Collection[str]) -> dict[str, pl.DataType]:
    """The schema after a step. No output may overwrite a column that stays, or another output."""
    placed: dict[str | None, list[Output]] = defaultdict(list)
    for output in outputs:
        placed[output.replaces].append(output)
    gone = set(dropped)
    kept = {name: [Output(name, dtype)] for name, dtype in schema.items() if name not in gone}
    result: dict[str, pl.DataType] = {}
    for name in [*schema, None]:
        for output in placed.get(name) or (kept.get(name, []) if name is not None else []):
            if output.name in result:
                raise FeatureError(
                    "would be overwritten; rename it, or choose another name or suffix", column=output.name
                )
            result[output.name] = output.dtype
    return result
