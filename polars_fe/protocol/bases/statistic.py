"""Verbs that learn plain statistics, for the whole column or by group."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, cast

import numpy as np
import polars as pl

from polars_fe.columns import levels
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import float_dtype, kind_of
from polars_fe.columns.names import Schema, by_dtype, free_name
from polars_fe.columns.plan import Plan, Results
from polars_fe.errors import FeatureError
from polars_fe.ops.core import UNKNOWN, Alike, Constant, Field, Op, Opaque
from polars_fe.ops.in_polars import expression, fields
from polars_fe.ops.tables import pick
from polars_fe.protocol.bases.alike import KnownGroups, build_alike
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.options import Count, Names
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.frames import frame_of
from polars_fe.summaries.aggregates import COUNT, Aggregate, Aggregated, Aggregates, Stats, stacked
from polars_fe.summaries.base import Found
from polars_fe.summaries.groups import Groups, places_column

Parameters = Mapping[str, Op]


class _Tables(Mapping[str, pl.DataFrame]):
    """The table of each column, cut from that of its dtype only when it is asked for."""

    def __init__(self, columns: Mapping[str, Aggregated]) -> None:
        self.columns = columns

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.columns[name].table

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    def __repr__(self) -> str:
        return repr(dict(self))


class Statistics(Record):
    groups: Groups
    values: Mapping[str, pl.DataFrame]
    """For each column, a row per group: its own `count`, and the parameters that it uses."""

    def look_up(self, inputs: Mapping[str, Field], *, fallback: bool) -> Callable[[str], Parameters]:
        """A function that gives a column's parameters in each row's group."""
        if not self.groups.tiers:
            return lambda column: {each.name: Constant.of(each) for each in self.values[column]}
        group = self.groups.number(inputs, fallback=fallback)
        return lambda column: {each.name: pick(each, group) for each in self.values[column]}

    def of_columns(self, names: Sequence[str], group: pl.Expr | None, first: int) -> Parameters:
        """The parameters of columns of one dtype, for one operation on them all.

        `group` is the number of each row's group, less that of the `first` which it can be.
        """
        if isinstance(self.values, _Tables):
            table = stacked([self.values.columns[name] for name in names])
        else:
            table = pl.concat([self.values[name] for name in names], rechunk=True)
        size = self.groups.starts[-1]
        if group is None:
            return {each.name: Alike.constants(each) for each in table.get_columns()}

        def picked(values: pl.Series, at: int) -> pl.Expr:
            own = values.slice(at * size + first, size - first)
            # `gather` is quicker, but polars moves no filter past it. No filter follows a fit's own groups.
            return pl.lit(own).gather(group) if first else levels.pick(own, group)

        return {
            each.name: Alike(dtype=each.dtype, values=each, expr_at=partial(picked, each))
            for each in table.get_columns()
        }

    def table(self) -> pl.DataFrame:
        """The finest groups first. `depth` counts the keys of a row; coarser rows serve unseen groups."""
        tiers = self.groups.table()
        values = [table.select(pl.lit(name).alias("column"), pl.all()) for name, table in self.values.items()]
        values = _stackable(values)
        if not tiers:
            return pl.concat(values, how="vertical_relaxed")
        starts = self.groups.starts
        keys = pl.concat(
            [frame_of(pl.Series(key.name, [None], key.dtype) for key in tiers[-1]), *tiers], how="diagonal"
        )
        taken = {"depth", *values[0].columns}
        keys.columns = [free_name(key, taken | set(keys.columns)) if key in taken else key for key in keys.columns]
        depth = pl.Series("depth", starts).search_sorted(pl.arange(starts[-1], eager=True), side="right")
        tables = [frame_of([table["column"], *keys, depth, *table.drop("column")]) for table in values]
        return pl.concat(
            (table.sort("depth", descending=True, maintain_order=True) for table in tables), how="vertical_relaxed"
        )


class StatisticStep(ColumnStep[Statistics], by_column=True, fits_apart=True):
    """A step that learns statistics of each column, overall or by group. Supply two methods:

    - `aggregates()` names the statistics to learn. `fe.Aggregate` lists them.
    - `operate(x, stats)` returns an `fe.Op`. `stats` holds each statistic of the row's group, under its name.

    The step gets the options `by` and `weight`. A group with fewer than `min_count` (20) values takes the statistics
    of a wider group. That is wrong for a sum, so there declare `fallback: bool = False`.

    >>> class AboveMedian(fe.StatisticStep):
    ...     def aggregates(self):
    ...         return {"median": fe.MEDIAN}
    ...
    ...     def operate(self, x, stats):
    ...         return x - stats["median"]
    >>> fe.Pipeline().add(AboveMedian(), "x").fit_transform(pl.DataFrame({"x": [1, 2, 9]}))["x"].to_list()
    [-1.0, 0.0, 7.0]
    """

    by: Names | None = None
    min_count: Count = 20
    fallback: bool = True
    weight: str | None = None

    on_numbers: ClassVar[bool] = True
    """Whether aggregates get Float64, or the column's own dtype."""

    def aggregates(self) -> Mapping[str, Aggregate]:
        """What to learn. `count` is always there."""
        raise NotImplementedError

    def parameters(self, stats: Stats, dtype: pl.DataType) -> Stats:
        """What to keep of the aggregates: the table shows it, and `operate` gets it. Null if there were no values."""
        return {name: stats[name] for name in self.aggregates()}

    def operate(self, x: Field, stats: Parameters) -> Op:
        raise NotImplementedError

    def express(self, x: Column, stats: Stats) -> pl.Expr:
        """In place of `operate`, for what only polars can run."""
        return expression(self.operate(Field.of(x), as_parameters(stats)), verb=self.verb)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Aggregates:
        wanted = {"count": COUNT, **self.aggregates()}
        keys, weight = self.roles.keys, self.roles.weight
        falls_back = self.fallback and not (context.apart and len(keys) == 1)
        enough = self.min_count * falls_back if context.used_once else math.inf
        return Aggregates(columns, keys, wanted, as_numbers=self.on_numbers, weight=weight, enough=enough)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Statistics:
        groups, values = found[columns[0]].groups, {}
        size = groups.starts[-1]
        for dtype, names in by_dtype(columns, schema).items():
            # One table holds all the columns of a dtype, so that one query finds their parameters.
            table = stacked([found[name] for name in names])
            count, starts = table.get_column("count"), np.arange(0, table.height, size)[:, None]
            if context.apart and size > 1:  # The whole column means nothing, and must not be refused.
                table = table[(np.maximum(np.arange(size), 1) + starts).ravel()]
            check_finite(table, *names)
            if self.fallback and groups.tiers and cast(float, count.min()) < self.min_count:
                is_enough = count.to_numpy().reshape(-1, size) >= self.min_count
                is_enough[:, : groups.starts[1]] |= context.apart
                table = table[(groups.fallback_groups(is_enough) + starts).ravel()]
            parameters = self.parameters({name: pl.col(name) for name in table.columns}, dtype)
            if all(each.meta.is_column() for each in parameters.values()):
                learned = [table.get_column(each.meta.output_name()).alias(name) for name, each in parameters.items()]
            else:
                learned = table.select(pl.col("count").alias(""), **parameters).get_columns()[1:]
            table = frame_of([count, *map(plain, learned)])
            check_finite([each for each in learned if each.name == "scale"], *names)
            for at, name in enumerate(names):
                values[name] = Aggregated(groups, table, at)
        return Statistics(groups=groups, values=_Tables({name: values[name] for name in columns}))

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Statistics]) -> Mapping[str, Op]:
        look_up = fitted.state.look_up(inputs, fallback=self.fallback)

        def operate(x: Field) -> Op:
            stats = look_up(x.name)
            if type(self).express is StatisticStep.express:
                return self.operate(x, stats)

            def in_polars(columns: Sequence[Column]) -> pl.Expr:
                return self.express(
                    columns[0], {name: each.expr for name, each in zip(stats, columns[1:], strict=True)}
                )

            return Opaque(dtype=UNKNOWN, operands=(x, *stats.values()), in_polars=in_polars)

        return self.each(inputs, fitted, operate)

    def build(self, plan: Plan, fitted: Fitted[Statistics]) -> Results:
        if not self.traits.columns_alike or type(self).express is not StatisticStep.express:
            return super().build(plan, fitted)
        state, groups = fitted.state, fitted.state.groups
        if (hidden := places_column(self.roles.keys)) in plan.hidden:
            group, first, known = plan.column(hidden).expr, groups.starts[-2], plan.values([hidden])
            in_arrays = None if known is None else KnownGroups(known.to_series(), first)
        elif groups.tiers:
            group = plan.keep(expression(groups.number(fields(plan, self.roles.keys), fallback=self.fallback), plan))
            first, in_arrays = 0, None
        else:
            group, first, in_arrays = None, 0, KnownGroups()
        return build_alike(
            plan, fitted, lambda x, names: self.operate(x, state.of_columns(names, group, first)), in_arrays
        )

    def invert_with(
        self, frame: pl.LazyFrame, fitted: Fitted[Statistics], invert: Callable[[Field, Parameters], Op]
    ) -> pl.LazyFrame:
        """`inverse` for a verb that has one."""
        plan = Plan(frame.collect_schema())
        keys = replace(fitted, schema={key: fitted.schema[key] for key in self.roles.keys})
        stats = fitted.state.look_up(fields(keys.reading(plan), keys.schema), fallback=self.fallback)
        return self.undone(plan, fitted, lambda x: invert(x, stats(x.name)).cast(float_dtype(x.dtype))).apply(frame)

    def learned_table(self, fitted: Fitted[Statistics]) -> pl.DataFrame:
        return fitted.state.table()


def as_parameters(stats: Stats) -> Parameters:
    """Statistics that polars has yet to compute."""
    return {name: Field(name=name, dtype=UNKNOWN, expr=stat) for name, stat in stats.items()}


def check_finite(aggregates: pl.DataFrame | Sequence[pl.Series], *columns: str) -> None:
    """Refuse an overflow in the aggregates of these columns, each of which has an equal share of the rows."""
    for each in aggregates:
        if each.dtype.is_float():
            values = each.to_numpy()
            if np.count_nonzero(np.isfinite(values)) < each.len() - each.null_count():
                row = np.flatnonzero(~np.isfinite(values) & each.is_not_null().to_numpy())[0]
                problem = f"holds values so large that its {each.name} overflows Float64"
                column = columns[row * len(columns) // each.len()]
                raise FeatureError(f"{problem}; rescale it, or make them missing if they are codes", column=column)


def _stackable(tables: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Parameters of different kinds as text: stacked as they are, a date beside a number would show as a number."""
    mixed = [name for name in tables[0].columns if len({kind_of(each[name].dtype) for each in tables} - {"null"}) > 1]
    return [table.with_columns(_text(table[name]) for name in mixed) for table in tables] if mixed else tables


def _text(values: pl.Series) -> pl.Series:
    return values.dt.to_string("polars") if values.dtype == pl.Duration else values.cast(pl.String)


def plain(values: pl.Series) -> pl.Series:
    """With text as String, the form in which it is saved."""
    return values.cast(pl.String) if kind_of(values.dtype) == "text" else values
