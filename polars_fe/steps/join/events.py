"""The other table as a join reads it: under working names, and a range of keys at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import Schema, absence_errors, as_list, kind_errors, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, quote, raise_all
from polars_fe.protocol.call import Call
from polars_fe.protocol.inputs import Inputs
from polars_fe.protocol.step import Context, Step
from polars_fe.runtime.frames import collect
from polars_fe.runtime.memory import budget, bytes_of
from polars_fe.runtime.store import in_parts
from polars_fe.steps.derive.formulas import Derive
from polars_fe.steps.join.keys import Matches

Condition = str | pl.Expr

_BYTES_TO_SORT = 128
"""For each event, while it is arranged and swept."""


class TableColumns(NamedTuple):
    """The table's columns. In a plan they are `key0`..., `time`, `known`, `value0`... and `where0`..."""

    keys: Sequence[str]
    time: str | None
    known: str | None
    values: Sequence[str]
    conditions: Sequence[Condition]

    @property
    def key_names(self) -> list[str]:
        return [f"key{place}" for place in range(len(self.keys))]

    def columns(self) -> list[str]:
        tested = [name for each in self.conditions for name in columns_read(each)]
        return list(dict.fromkeys([*self.keys, *as_list(self.time), *as_list(self.known), *self.values, *tested]))

    def schema_in(self, table: Schema) -> dict[str, pl.DataType]:
        """That of its columns, which must be there."""
        errors = absence_errors(self.columns(), table, "the other table")
        for place, error in enumerate(errors):
            problem = error.problem
            if error.column == self.time or error.column in self.keys:
                problem += f". `{'table_time' if error.column == self.time else 'table_by'}` gives its name there"
            errors[place] = FeatureError(problem, column=error.column)
            errors[place].cause = error.cause
        raise_all(errors + kind_errors([*self.keys, *self.values], table, SCALARS))
        return {name: table[name] for name in self.columns()}

    def plan(self, step: Step[Any], table: pl.LazyFrame, at_fit: Schema) -> pl.LazyFrame:
        """Its columns are read as at fit. Without a time, every event has the time 0."""
        plan = Plan(table.collect_schema())
        self.schema_in(plan.schema)
        plan.write(Inputs(step, [], {name: at_fit[name] for name in self.columns()}, (), True).read(plan).expressions)
        made = {key: plan.column(name).value for key, name in zip(self.key_names, self.keys, strict=True)}
        made["time"] = pl.lit(0, pl.Int64) if self.time is None else plan.column(self.time).finite.expr
        if self.known is not None:
            made["known"] = plan.column(self.known).finite.expr
        made |= {f"value{place}": plan.column(name).expr for place, name in enumerate(self.values)}
        made |= {f"where{place}": _test(each, plan) for place, each in enumerate(self.conditions)}
        for key, name in zip(self.key_names, self.keys, strict=True):
            if plan.schema[name] in (pl.Categorical, pl.Enum):
                made[key] = made[key].cast(pl.String)
        plan.write(made)
        return plan.apply(table, made)

    def received(self, plan: pl.LazyFrame) -> dict[str, pl.DataType]:
        """The dtypes that the values have in that plan."""
        schema = plan.collect_schema()
        return {name: schema[f"value{place}"] for place, name in enumerate(self.values)}


def by_ranges(
    rows: pl.DataFrame, table: pl.LazyFrame, matches: Matches, keys: Sequence[str]
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Some of the rows, numbered as `row`, with all the events of their entities: as many as the budget allows."""
    schema, rows = table.collect_schema(), rows.with_row_index("row")
    size = _BYTES_TO_SORT + 2 * sum(bytes_of(dtype, 1) for dtype in schema.dtypes())
    counts = matches.sizes
    ranges, parts = np.unique((np.cumsum(counts) - counts) // max(budget() // size, 1), return_inverse=True)
    part_of = pl.Series(parts, dtype=pl.UInt32)
    found = matches.keys.with_columns(part=part_of.gather(matches.keys["entity"]))
    timed = table.drop_nulls([name for name in ("time", "known") if name in schema])
    events = timed.join(found.lazy(), on=keys, maintain_order="left").drop(keys)
    if len(ranges) <= 1:
        yield rows, collect(events, streaming=True)
        return
    own = rows.with_columns(part=part_of.gather(rows["entity"]).fill_null(0)).partition_by("part", as_dict=True)
    for part, each in enumerate(in_parts(events, "part", len(ranges))):
        yield own.pop((part,)), each


def columns_read(condition: Condition) -> list[str]:
    try:
        return Derive({"where": condition}).reads("where")
    except FeatureError as error:
        raise FeatureError(f"`where`: {error.problem}") from None


def _test(condition: Condition, plan: Plan) -> pl.Expr:
    """A row for which it is not known does not match."""
    name = scratch_name("where", plan.schema)
    try:
        Call(Derive({name: condition}), None).prepared(plan.schema, Context()).finished({}).extend(plan)
    except FeatureError as error:
        raise FeatureError(f"`where`: {error.problem}") from None
    if plan.schema[name] not in (pl.Boolean, pl.Null):
        problem = f"`where` must be true or false, but {quote([str(condition)])} is {plan.schema[name]}"
        raise FeatureError(f"{problem}; compare it with something, as in 'days_late > 0'")
    return plan.column(name).expr.cast(pl.Boolean).fill_null(False)
