"""Telling a table that has stopped from a few customers who have."""

import math
from collections.abc import Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.runtime.frames import collect
from polars_fe.steps.join.clocks import meet
from polars_fe.steps.window.spans import Span

_CHANCE = 1e-6
_MOST_ACTIVE = 0.9
"""However busy the training keys were, one in ten may have lapsed since."""
FEWEST_KEYS = math.floor(math.log(_CHANCE, 1 - _MOST_ACTIVE))


def asked_about(rows: pl.DataFrame, by: Sequence[str], time: str) -> pl.DataFrame:
    """The rows that can have a past: the place of each as `row`, its keys as `key0`..., and its `time`."""
    keys = {f"key{place}": Column.of(name, rows.schema).value for place, name in enumerate(by)}
    asked = rows.lazy().select(**keys, time=Column.of(time, rows.schema).finite.expr)
    return collect(asked.with_row_index("row").drop_nulls())


def is_blank(values: pl.Series) -> bool:
    """Whether they are all what an empty window gives."""
    values = values.alias("").drop_nulls()
    is_count = values.dtype.is_numeric() or values.dtype == pl.Boolean
    return values.is_empty() or (is_count and not values.cast(pl.Float64).to_numpy().any())


def keys_after(asked: pl.DataFrame, last: pl.Series, clock: pl.DataType, window: Span, gap: Span | None) -> int:
    """How many different keys have a row whose window opens after the `last` time."""
    as_one = pl.lit(0, pl.UInt32).alias("entity")
    sweep = meet(asked.with_columns(as_one), last.to_frame("time").with_columns(as_one), clock)
    is_late = sweep.locate(window.before(sweep.asking, gap=gap)) > sweep.asking.starts
    return asked[sweep.asking.rows[is_late]].drop("row", "time").n_unique()


def is_beyond_chance(silent: int, coverage: float, entities: int) -> bool:
    """Whether so many keys cannot all be without an event, given the `coverage` of the `entities` of training."""
    active = min(coverage * entities / (entities + 2), _MOST_ACTIVE)
    return bool((1 - active) ** silent < _CHANCE)
