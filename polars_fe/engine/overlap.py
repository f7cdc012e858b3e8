"""Finding the rows that are both in a history and among the new rows, by the ids that a pipeline declares."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.levels import plain_spelling
from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.plan import Plan
from polars_fe.engine.chain import Chain
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Step
from polars_fe.runtime.frames import collect, column_of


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
