"""`by=` in reports: columns, or expressions such as the month of a date."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import check_kinds, check_present, col, free_name, scratch_name, single_outputs
from polars_fe.errors import FeatureError
from polars_fe.runtime.frames import Frame

By = str | pl.Expr | Sequence[str | pl.Expr] | None


class Grouping(NamedTuple):
    plan: pl.LazyFrame
    """The frame, with a working column per key, which no step will touch."""
    keys: list[str]
    names: list[str]
    """What the report calls each key."""

    @classmethod
    def of(cls, frame: Frame, by: By) -> "Grouping":
        plan, schema = frame.lazy(), frame.collect_schema()
        given = [] if by is None else [by] if isinstance(by, str | pl.Expr) else by
        check_present((each for each in given if isinstance(each, str)), schema)
        columns: list[Column] = []
        for expr in (col(each) if isinstance(each, str) else each for each in given):
            check_present(expr.meta.root_names(), schema)
            made = plan.select(expr).collect_schema()
            check_kinds(made, made, SCALARS)
            columns += map(Column, made, single_outputs(expr, schema).values(), made.values())
        if given and not columns:
            raise FeatureError(f"`by`, {by}, matches no column; choose at least one")
        keys = {scratch_name(f"key{place}", schema): x.value for place, x in enumerate(columns)}
        return cls(plan.with_columns(**keys), list(keys), [x.name for x in columns])

    def each(self, rows: pl.DataFrame, summarize: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
        """The summary of each group of `rows`, after its keys and in their order."""
        if rows.is_empty():
            raise FeatureError("the frame has no rows to count")
        if not self.keys:
            return summarize(rows)
        parts = rows.partition_by(self.keys)
        tables = [summarize(part) for part in parts]
        keyed = [part[self.keys][[0] * table.height].hstack(table) for part, table in zip(parts, tables, strict=True)]
        names: dict[str, str] = {}
        for key, name in zip(self.keys, self.names, strict=True):
            names[key] = free_name(name, [*tables[0].columns, *names.values()])
        return pl.concat(keyed).sort(self.keys, nulls_last=True, maintain_order=True).rename(names)
