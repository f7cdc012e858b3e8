"""Letting the ordered steps of a pipeline see rows that came before those being transformed.

A row that is both in that history and among the new rows counts once. The ids that the pipeline declares tell which.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.checks import in_unit
from polars_fe.columns.column import Column, present
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.levels import plain_spelling
from polars_fe.columns.names import Schema, absence_errors, as_list, scratch_name
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.engine.final_result import GivenColumns
from polars_fe.engine.lineage import Stage
from polars_fe.errors import raise_all
from polars_fe.protocol.bases.ordered import OrderedStep, Past
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Build, Fitted, Step
from polars_fe.runtime.frames import collect, column_of, frame_of

_FINEST_FIRST = ("ns", "us", "ms")


class History:
    """The earlier rows, as each ordered step reads them. They go by themselves through just the steps that feed one.

    They travel beside the new rows as one value, in the hidden `column`, so no other step meets them.
    """

    def __init__(self, chain: Chain, old: pl.LazyFrame, plan: Plan, column: str, new: Schema) -> None:
        """`plan` is one of `old`, and `new` the schema of the new rows."""
        stages = chain.whole.stages
        wanted, self.column = columns_of_history(stages), column
        self._overlap = Overlap.of(chain, plan, new)
        self._marks = {name: f"{column}_{name}" for name in self._overlap.old} if self._overlap else {}
        if self._overlap:
            for name, mark in self._overlap.old.items():
                plan.hide(self._marks[name], mark)
        raise_all(absence_errors(sorted(wanted[0]), plan.schema, "`history`"))
        self._fields: dict[int, dict[str, str]] = {}
        self._latest: dict[str, str] = {}
        plan.arrange([name for name in plan.schema if name in wanted[0]])
        given = GivenColumns(plan, sum(stage.final_result is not None for stage in stages))
        for place, (stage, before, after) in enumerate(zip(stages, wanted, wanted[1:], strict=False)):
            step = stage.fitted
            given.save(plan, list(plan.schema))
            plan.arrange([name for name in plan.schema if name in before or name in stage.reads])
            plan.write({name: pl.lit(None, dtype) for name, dtype in step.schema.items() if name not in plan.schema})
            if step.step.traits.ordered and stage.live:
                view = step.reading(plan)
                self._fields[place] = {name: self._field_for(view.column(name), plan, place) for name in step.schema}
            if stage.live & after:  # The history needs no history of its own.
                has_past = isinstance(step.state, Past)
                (replace(step, state=replace(step.state, last=None)) if has_past else step).extend(plan)
            if stage.final_result is not None:
                given.restore(plan, stage.final_result)
        self._rows = plan.apply(old, plan.hidden)
        self._dtypes = {field: plan.column(field).dtype for field in plan.hidden}

    def _field_for(self, x: Column, plan: Plan, place: int) -> str:
        """The hidden column that holds `x`. Steps share it until the column changes, since each unpacks them all."""
        field = self._latest.get(x.name)
        if field is None or not plan.column(field).expr.meta.eq(x.expr):
            field = self._latest[x.name] = f"{self.column}{place}_{x.name}"
            plan.hide(field, x.expr)
        return field

    def beside(self, new: pl.LazyFrame) -> pl.LazyFrame:
        """With the history in the first row of `column`, and in every row the marks that it is known by."""
        if not self._fields:
            return new.with_columns(pl.lit(None).alias(self.column))
        whole, is_row = self._rows.select(pl.struct(pl.all()).implode().alias(self.column)), f"{self.column}_row"
        both = pl.concat([new.with_columns(pl.lit(True).alias(is_row)), whole], how="horizontal_extend")
        marks = [mark.alias(self._marks[name]) for name, mark in self._overlap.new.items()] if self._overlap else []
        packed = pl.struct(pl.col(self.column).alias("past"), *marks).alias(self.column)
        return both.filter(is_row).drop(is_row).with_columns(packed)

    def build_for(self, place: int, absent: Collection[str]) -> Build:
        """What gives an ordered step's outputs for new rows, which do not have the `absent` columns."""

        def build(plan: Plan, step: Fitted[Any]) -> Mapping[str, pl.Expr]:
            fields = {name: self._fields[place][name] for name in step.schema}
            no_rows = pl.LazyFrame(schema={name: self._dtypes[field] for name, field in fields.items()})

            def call(new: pl.DataFrame) -> pl.DataFrame:
                packed = new.drop_in_place(self.column).struct.unnest()
                held = packed["past"].drop_nulls()
                if held.is_empty():
                    return collect(_after(step, no_rows, new.lazy(), absent))
                past = held[0].struct.unnest()
                old = frame_of(past[field].alias(name) for name, field in fields.items())
                if self._overlap and isinstance(step.state, Past) and step.state.counts_once:
                    marks = [
                        frame_of(each[at].alias(name) for name, at in self._marks.items()) for each in (past, packed)
                    ]
                    pairs = self._overlap.pairs(step.step, (old, new), marks)
                    if pairs.height:
                        return _after_overlap(step, old, new, pairs, absent)
                return collect(_after(step, old.lazy(), new.lazy(), absent))

            inputs = [plan.column(name) for name in step.schema]
            outputs = _after(
                step, no_rows, pl.LazyFrame(schema={x.name: x.dtype for x in inputs}), absent
            ).collect_schema()
            exprs = {x.name: x.expr for x in [*inputs, plan.column(self.column)]}
            return plan.call(step.step.verb, call, exprs, outputs, rowwise=False)

        return build


def no_past(stages: Sequence[Stage]) -> pl.LazyFrame:
    """What a history without columns stands for."""
    dtypes = {name: dtype for each in reversed(stages) for name, dtype in each.fitted.schema.items()}
    return pl.LazyFrame(schema={name: dtypes[name] for name in sorted(columns_of_history(stages)[0])})


def columns_of_history(stages: Sequence[Stage]) -> list[set[str]]:
    """The columns that the history must have before each step, and after the last."""
    wanted: list[set[str]] = [set()]
    for stage in reversed(stages):
        step = stage.fitted
        names = (wanted[0] - {output.name for output in step.outputs}) | step.sources_of(wanted[0])
        wanted.insert(0, names | stage.reads if step.step.traits.ordered else names)
    return wanted


def _after(step: Fitted[Any], old: pl.LazyFrame, new: pl.LazyFrame, absent: Collection[str]) -> pl.LazyFrame:
    """An ordered step on both, giving its outputs for the rows of `new`."""
    is_new = scratch_name("is_new", step.layout(step.schema))
    old, new = (rows.with_columns(pl.lit(rows is new).alias(is_new)) for rows in (old, new))
    return _of_new_rows(step, _stacked(step.step.verb, old, new), is_new, absent)


def _after_overlap(
    step: Fitted[Any], old: pl.DataFrame, new: pl.DataFrame, pairs: pl.DataFrame, absent: Collection[str]
) -> pl.DataFrame:
    """`_after`, where a new row takes the place of its pair in `old`, and fills its gaps from it."""
    both = collect(_stacked(step.step.verb, old.lazy(), new.lazy()))
    places = np.arange(old.height, both.height)
    places[pairs["new"].to_numpy()] = pairs["old"].to_numpy()
    staying = np.union1d(np.arange(old.height), places)
    sources = np.arange(both.height)
    sources[places] = np.arange(old.height, both.height)
    is_new, own, was = scratch_name("is_new", step.layout(step.schema)), both[sources[staying]], both[staying]
    rows = frame_of(present(x).fill_null(was[x.name].alias("")).alias(x.name) for x in own)
    rows = rows.with_columns(pl.Series(is_new, sources[staying] >= old.height))
    outputs = collect(_of_new_rows(step, rows.lazy(), is_new, () if pairs.height == new.height else absent))
    return outputs[np.argsort(np.argsort(places))]


def _of_new_rows(step: Fitted[Any], both: pl.LazyFrame, is_new: str, absent: Collection[str]) -> pl.LazyFrame:
    plan = Plan(both.collect_schema(), [is_new])
    build = partial(step.step.build_after, is_new=is_new, absent=absent) if isinstance(step.step, OrderedStep) else None
    step.extend(plan, build=build)
    return plan.apply(both, [*(output.name for output in step.outputs), is_new]).filter(is_new).drop(is_new)


def _stacked(verb: str, old: pl.LazyFrame, new: pl.LazyFrame) -> pl.LazyFrame:
    olds, news = old.collect_schema(), new.collect_schema()
    common = {
        name: dtype
        for name in olds
        if olds[name] != news[name] and (dtype := _common_dtype(olds[name], news[name])) is not None
    }
    parts = [
        plan.with_columns(in_unit(verb, Column.of(name, schema), dtype).alias(name) for name, dtype in common.items())
        for plan, schema in ((old, olds), (new, news))
    ]
    return pl.concat(parts, how="diagonal_relaxed")


def _common_dtype(old: pl.DataType, new: pl.DataType) -> pl.DataType | None:
    """The common dtype, where polars would find none or would round to the coarser unit of time."""
    if kind_of(old) == kind_of(new) == "text":
        return new if new == pl.Categorical else pl.String()
    if isinstance(old, pl.Datetime) and isinstance(new, pl.Datetime):
        return pl.Datetime(min(old.time_unit, new.time_unit, key=_FINEST_FIRST.index), new.time_zone)
    if isinstance(old, pl.Duration) and isinstance(new, pl.Duration):
        return pl.Duration(min(old.time_unit, new.time_unit, key=_FINEST_FIRST.index))
    return None


class Overlap(NamedTuple):
    """The marks of a row on each side: its ids as `id0`..., and hashes of its `labels` and of its other `values`."""

    ids: list[str]
    old: dict[str, pl.Expr]
    new: dict[str, pl.Expr]

    @classmethod
    def of(cls, chain: Chain, plan: Plan, new: Schema) -> "Overlap | None":
        """`plan` is one of the history. None without ids that both sides have."""
        old = plan.schema
        shared = [name for name in chain.columns if name in old and name in new and kind_of(old[name]) in SCALARS]
        ids = [name for name in _sources(chain, as_list(chain.declared.ids)) if name in shared]
        if not ids:
            return None
        labels = [name for name in shared if name in chain.labels[0] and name not in ids]
        values = [name for name in shared if name not in labels and name not in ids]

        def marks(column: Callable[[str], Column], other: Schema) -> dict[str, pl.Expr]:
            read = {name: comparable(column(name), other[name]) for name in shared}
            made = {f"id{place}": read[name] for place, name in enumerate(ids)}
            if values:
                made["values"] = _hash([read[name] for name in values])
            if labels:
                known = pl.all_horizontal(read[name].is_not_null() for name in labels)
                made["labels"] = pl.when(known).then(_hash([read[name] for name in labels]))
            return made

        return cls(as_list(chain.declared.ids), marks(plan.column, new), marks(partial(Column.of, schema=new), old))

    def pairs(self, step: Step[Any], rows: Sequence[pl.DataFrame], marks: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """The places, as `old` and `new`, of each row that is on both sides. `rows` are as the step reads them.

        Such a row has the same ids, keys and time. An id may be a customer's, who buys twice on one day, so the other
        columns must agree too, but for labels that the new row lacks. They need not if the ids name single rows.
        """
        ids = [name for name in marks[0].columns if name.startswith("id")]
        keys = {name: f"key{place}" for place, name in enumerate(step.roles.keys)}
        sides = []
        for own, other, marked in zip(rows, rows[::-1], marks, strict=True):
            read = {
                key: column_of(own, comparable(Column.of(name, own.schema), other.schema[name]))
                for name, key in keys.items()
            }
            sides.append(marked.with_columns(**read).with_row_index("row").drop_nulls(ids))
        old, new, same = *sides, [*ids, *keys.values()]
        times = [keys[name] for name in step.roles.named(Role.TIME)]
        old = collect(old.lazy().join(new.lazy(), on=times, how="semi", maintain_order="left")) if times else old
        found = pl.DataFrame(schema={"old": old["row"].dtype, "new": new["row"].dtype})
        if old.is_empty():
            return found
        texts = [plain_spelling(pl.col(name)) for name in same if old.schema[name] == pl.String]
        old, new = old.with_columns(texts), new.with_columns(texts)
        is_entity = set(self.ids) <= set(step.roles.keys)
        if not is_entity and not any(side.select(ids).is_duplicated().any() for side in sides):
            return equal_rows(old, new, same)
        if not times:  # Rows that look alike may then be years apart.
            return found
        same += ["values"] if "values" in old.columns else []
        if "labels" not in old.columns:
            return equal_rows(old, new, same)
        found = equal_rows(old, new.drop_nulls("labels"), [*same, "labels"])
        others = old.filter(~pl.col("row").is_in(found["old"].implode()))
        return pl.concat([found, equal_rows(others, new.filter(pl.col("labels").is_null()), same)])


def equal_rows(old: pl.DataFrame, new: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The `row` of each side, as `old` and `new`, where these columns agree. Equal rows are paired in their order."""
    olds, news = (each.lazy().with_columns(copy=pl.int_range(pl.len()).over(names)) for each in (old, new))
    pairs = news.join(olds, on=[*names, "copy"], nulls_equal=True, maintain_order="left")
    return collect(pairs.select(old="row_right", new="row"))


def comparable(x: Column, other: pl.DataType) -> pl.Expr:
    """A column in a form in which it equals the same values of the `other` dtype."""
    dtypes = (x.dtype, other)
    if all(isinstance(each, pl.Datetime) or each == pl.Date for each in dtypes) and x.dtype != other:
        return x.expr.dt.epoch("us")
    if pl.Duration in dtypes:
        return x.expr.cast(pl.Duration("ns"), strict=False)
    if all(each.is_numeric() or each == pl.Boolean for each in dtypes) and x.dtype != other:
        exact = all(each.is_integer() for each in dtypes)
        return x.value.cast(pl.Int128 if exact else pl.Float32 if pl.Float32 in dtypes else pl.Float64, strict=False)
    return x.value if x.dtype == other and kind_of(other) != "text" else x.value.cast(pl.String)


def _hash(columns: Sequence[pl.Expr]) -> pl.Expr:
    return pl.struct(each.alias(str(place)) for place, each in enumerate(columns)).hash()


def _sources(chain: Chain, names: Collection[str]) -> list[str]:
    """The columns of the fitted frame that these are, or that a step makes them from."""
    wanted = set(names)
    for fitted in reversed(chain.steps):
        wanted |= fitted.sources_of(wanted - set(chain.columns))
    return chain.in_order(wanted)
