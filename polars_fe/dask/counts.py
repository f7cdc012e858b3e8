"""Count tables that merge: a column's distinct pairs of value and target, each with its total weight."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import col
from polars_fe.columns.target import read_labels
from polars_fe.runtime.frames import read
from polars_fe.step.protocol import Step


def count_tables(step: Step[Any], columns: Sequence[str], total: str, plan: pl.LazyFrame) -> dict[str, pl.DataFrame]:
    """A table for each column, whose last column is the weight, named `total`."""
    rows, target = read(plan, [*columns, *step.label_columns]), step.target_column
    # Checked now, because a sum could hide a negative weight.
    weights = read_labels(rows, target=None, event=None, weight=step.weight_column, kinds=()).weights
    rows = rows.with_columns(pl.lit(1.0 if weights is None else pl.Series(weights), pl.Float64).alias(total))

    def table(*keys: str) -> pl.DataFrame:
        return merge_counts([rows.select(*(Column.of(key, rows.schema).value for key in keys), total)])

    return {name: table(name) if target is None else table(name, target) for name in columns}


def merge_counts(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    *keys, total = tables[0].columns
    return pl.concat(tables).group_by(map(col, keys), maintain_order=True).agg(pl.col(total).sum())
