"""Where a step's outputs go among the columns of a frame."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, quote


class Output(NamedTuple):
    """A column that a step writes."""

    name: str
    dtype: pl.DataType
    replaces: str | None = None
    """The column whose place it takes. Without one it is added at the end."""
    source: str | None = None
    """The one of the step's `columns` that it is made from. Without one it is made from them all."""
    reads: tuple[str, ...] | None = None
    """In place of `source`, for an output of several columns: every input that it depends on."""
    after: tuple[str, ...] = ()
    """The earlier outputs of the same step that it is made from. `reads` then covers their inputs too."""
    is_code: bool = False
    """Whether its integers number things that have no order, so that a model should treat it as a category."""


def schema_of(outputs: Sequence[Output]) -> dict[str, pl.DataType]:
    return {output.name: output.dtype for output in outputs}


def unplanned_error(names: Sequence[str], verb: str) -> FeatureError:
    """An expression or a lazy plan has promised its columns before it meets the rows."""
    problem = f"these rows give the columns {quote(names)}, which an expression or a lazy plan cannot foresee"
    return FeatureError(f"{problem}; call it on a DataFrame, or in a pipeline", verb=verb)


def layout(schema: Schema, outputs: Sequence[Output], dropped: Collection[str]) -> dict[str, pl.DataType]:
    """The schema after a step. No output may overwrite a column that stays, or another output."""
    if not dropped and all(output.replaces == output.name for output in outputs):
        return {**schema, **schema_of(outputs)}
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
