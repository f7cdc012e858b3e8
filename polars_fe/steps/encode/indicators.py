"""Encoders that turn one column into several of zeros and ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from polars_fe.columns.dtypes import SCALARS
from polars_fe.columns.names import Schema, free_name
from polars_fe.ops.core import Field, Op, fail, named, whole
from polars_fe.ops.tables import position
from polars_fe.protocol.bases.widening import Expanding
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.steps.encode.levels import (
    Declared,
    as_text,
    counted_levels,
    declared_levels,
    known_levels,
    level_table,
    with_missing,
)
from polars_fe.summaries.base import Found, Summary


class Indicators(Record):
    """One column's levels, and the names of the columns made from it."""

    levels: pl.Series
    names: list[str]
    common: Sequence[int] = ()
    """The places of the levels that had `COMMON_ROWS` rows. A report names no others."""


ByColumn = Mapping[str, Indicators]

COMMON_ROWS = 20


class IndicatorEncoder(Expanding[ByColumn], accepts=SCALARS, matches_values=True, encodes=True):
    """Levels get codes from 1, with 0 for unseen, and each output is a test of the code."""

    weight: str | None = None

    def declared(self, name: str, dtype: pl.DataType) -> pl.Series | None:
        """The levels of a column, if they are known without reading it."""
        return None

    def width(self, levels: int) -> int:
        raise NotImplementedError

    def names(self, stem: str, levels: pl.Series, taken: Collection[str]) -> list[str]:
        raise NotImplementedError

    def indicator(self, code: Op, index: int) -> Op:
        raise NotImplementedError

    def code(self, x: Field, levels: pl.Series) -> Op:
        return whole("+", position(x, levels), 1).fill(0).cast(pl.UInt32())

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        unknown = [name for name in columns if self.declared(name, schema[name]) is None]
        return counted_levels(unknown, columns, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> ByColumn:
        known = {}
        for name in columns:
            declared = self.declared(name, schema[name])
            known[name] = known_levels(found[name]["level"], schema[name]) if declared is None else declared
        widths = {name: self.width(levels.len()) for name, levels in known.items()}
        remedy = "pool levels with encode_rare, use encode_target"
        self.check_width(sum(widths.values()), remedy, column=max(widths, key=widths.__getitem__))
        taken, state = set(schema), {}
        for name, levels in known.items():
            counted = self.declared(name, schema[name]) is None and self.roles.weight is None
            enough = set(found[name].filter(pl.col("count") >= COMMON_ROWS)["level"]) if counted else set()
            common = [place for place, level in enumerate(levels) if level in enough]
            state[name] = Indicators(levels=levels, names=self.names(self.stem(name), levels, taken), common=common)
            taken.update(state[name].names)
        return state

    def output_names(self, column: str, state: ByColumn | None) -> Sequence[str]:
        assert state is not None
        return state[column].names

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[ByColumn]) -> Mapping[str, Op]:
        results = {}
        for column in fitted.columns:
            learned = fitted.state[column]
            code = named(column, self.code(inputs[column], learned.levels))
            for index, name in enumerate(learned.names):
                results[name] = self.indicator(code, index).cast(pl.UInt8())
        return results


class EncodeOnehot(IndicatorEncoder, per_column=("levels",)):
    """Put a UInt8 column `{column}_{level}` for each level in the column's place, and `{column}_null` for missing.

    On a LazyFrame it fits when called, unless the levels are declared: by `levels`, or by an Enum, which always gets
    the column for missing.

    Options:

    - `drop_first`: Whether to leave out the first level's column (dummy coding).
    - `levels`: The levels that get a column, instead of those seen at fit: a list, or a dict by column. None in the
      list asks for the column for missing.
    - `unseen`: What any other value gives: `"zeros"` in all the columns, or an `"error"`.

    >>> pl.DataFrame({"job": ["b", "a", None]}).fe.encode_onehot("job").to_dict(as_series=False)
    {'job_a': [0, 1, 0], 'job_b': [1, 0, 0], 'job_null': [0, 0, 1]}
    """

    drop_first: bool = False
    levels: Declared = None
    unseen: Literal["zeros", "error"] = "zeros"

    def declared(self, name: str, dtype: pl.DataType) -> pl.Series | None:
        listed = declared_levels("levels", self.levels, name, dtype)
        return with_missing(dtype.categories) if listed is None and isinstance(dtype, pl.Enum) else listed

    def width(self, levels: int) -> int:
        return max(levels - self.drop_first, 0)

    def names(self, stem: str, levels: pl.Series, taken: Collection[str]) -> list[str]:
        names = [f"{stem}_{text}" for text in as_text(levels.drop_nulls())]
        if levels.has_nulls():
            names.append(free_name(f"{stem}_null", {*names, *taken}))
        return names[self.drop_first :]

    def indicator(self, code: Op, index: int) -> Op:
        return code.eq(index + 1 + self.drop_first)

    def code(self, x: Field, levels: pl.Series) -> Op:
        code, problem = super().code(x, levels), 'has the unseen {}; list it in `levels`, or use unseen="zeros"'
        return fail(code, code.eq(0), x, problem) if self.unseen == "error" else code

    def learned_table(self, fitted: Fitted[ByColumn]) -> pl.DataFrame:
        def rows(learned: Indicators) -> pl.DataFrame:
            left_out = [None] * (learned.levels.len() - len(learned.names))
            return pl.DataFrame(
                {"level": learned.levels, "output": pl.Series([*left_out, *learned.names], dtype=pl.String)}
            )

        return level_table({name: rows(learned) for name, learned in fitted.state.items()})


class EncodeBinary(IndicatorEncoder):
    """Number the levels from 1, and put the bits in the column's place as UInt8 `{column}_0`, `{column}_1`, ...

    The low bit comes first. Missing is the last level, and an unseen level is all zeros. On a LazyFrame it
    fits when called.

    >>> pl.DataFrame({"job": ["a", "b", "c"]}).fe.encode_binary("job").to_dict(as_series=False)
    {'job_0': [1, 0, 1], 'job_1': [0, 1, 1]}
    """

    def width(self, levels: int) -> int:
        return levels.bit_length()

    def names(self, stem: str, levels: pl.Series, taken: Collection[str]) -> list[str]:
        return [f"{stem}_{bit}" for bit in range(self.width(levels.len()))]

    def indicator(self, code: Op, index: int) -> Op:
        return whole("%", code, 2 ** (index + 1)) >= 1 << index

    def learned_table(self, fitted: Fitted[ByColumn]) -> pl.DataFrame:
        tables = {name: learned.levels.to_frame("level") for name, learned in fitted.state.items()}
        code = pl.int_range(1, pl.len() + 1, dtype=pl.Int32)
        return level_table({name: table.with_columns(code=code) for name, table in tables.items()})
