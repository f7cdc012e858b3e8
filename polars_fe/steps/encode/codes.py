"""Encoders that number the levels, and write that number as one column or as several of zeros and ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, widened_for
from polars_fe.columns.levels import pick
from polars_fe.columns.names import Schema, free_name
from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops.core import Field, Op, fail, named, whole
from polars_fe.ops.tables import position
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.widening import Expanding
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.steps.encode.levels import as_text, level_table, with_missing
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import LevelCounts

Declared = Sequence[Scalar | None] | Mapping[str, Sequence[Scalar | None]] | None
Levels = Mapping[str, pl.Series]

COMMON_ROWS = 20


class EncodeOrdinal(
    ColumnStep[Levels], accepts=SCALARS, matches_values=True, by_column=True, per_column=("order",), encodes=True
):
    """Number the levels from 0, as Int32.

    A level that is unseen, or not in `order`, is -1; missing stays null. `inverse_transform` gives the levels back,
    with null for -1.

    Options:

    - `order`: The levels in the order wanted: a list, or a dict by column. By default they are sorted, and an Enum
      keeps its declared order.

    >>> df = pl.DataFrame({"risk": ["low", "high", None, "mid"]})
    >>> df.fe.encode_ordinal("risk", order=["low", "mid", "high"])["risk"].to_list()
    [0, 2, None, 1]
    """

    order: Sequence[Scalar] | Mapping[str, Sequence[Scalar]] | None = None
    weight: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            _declared_levels("order", self.order, name, schema[name])

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Int32()

    def writes_codes(self, column: str, dtype: pl.DataType) -> bool:
        return self.order is None or (isinstance(self.order, dict) and column not in self.order)

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any] | None:
        return _level_counts(self._declared, schema, columns, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Levels:
        state = {}
        for name in columns:
            declared = self._declared(name, schema[name])
            state[name] = (found[name]["level"].alias("") if declared is None else declared).drop_nulls()
        return state

    def _declared(self, name: str, dtype: pl.DataType) -> pl.Series | None:
        listed = _declared_levels("order", self.order, name, dtype)
        return dtype.categories if listed is None and isinstance(dtype, pl.Enum) else listed

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Levels]) -> Mapping[str, Op]:
        def code(x: Field) -> Op:
            return position(x, fitted.state[x.name]).cast(pl.Int32()).fill(-1).only_if(~x.missing)

        return self.each(inputs, fitted, code)

    def inverse(self, frame: pl.LazyFrame, fitted: Fitted[Levels]) -> pl.LazyFrame:
        def level(x: Column) -> pl.Expr:
            levels = fitted.state[x.name]
            code = x.number.round()  # Undoing a later scaler leaves rounding errors.
            index = pl.when(code.is_between(0, levels.len() - 1)).then(code).cast(pl.UInt32)
            return pick(levels, index).cast(widened_for(fitted.schema[x.name], levels))

        return self.unwrite(frame, fitted, level)

    def learned_table(self, fitted: Fitted[Levels]) -> pl.DataFrame:
        return _code_table(fitted.state, first=0)


class Indicators(Record):
    """One column's levels, and the names of the columns made from it."""

    levels: pl.Series
    names: list[str]
    common: Sequence[int] = ()
    """The places of the levels that had `COMMON_ROWS` rows. A report names no others."""


ByColumn = Mapping[str, Indicators]


class IndicatorEncoder(Expanding[ByColumn], accepts=SCALARS, matches_values=True, encodes=True):
    """A verb that writes flags. Levels get codes from 1, or 0 if unseen, and each output is a test of the code."""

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
        return _level_counts(self.declared, schema, columns, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> ByColumn:
        known = {}
        for name in columns:
            declared = self.declared(name, schema[name])
            known[name] = _known_levels(found[name]["level"], schema[name]) if declared is None else declared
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
        listed = _declared_levels("levels", self.levels, name, dtype)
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
        tables = {}
        for name, learned in fitted.state.items():
            left_out = [None] * (learned.levels.len() - len(learned.names))
            outputs = pl.Series([*left_out, *learned.names], dtype=pl.String)
            tables[name] = pl.DataFrame({"level": learned.levels, "output": outputs})
        return level_table(tables)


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
        return _code_table({name: learned.levels for name, learned in fitted.state.items()}, first=1)


def _declared_levels(option: str, declared: Declared, name: str, dtype: pl.DataType) -> pl.Series | None:
    """The levels that an option gives for this column, if it does. A missing one goes last."""
    values = declared.get(name) if isinstance(declared, Mapping) else declared
    if values is None:
        return None
    present = [value for value in values if value is not None and value == value]
    with error_context(column=name):
        levels = as_series(option, present, dtype)
        if levels.n_unique() < levels.len():
            repeated = levels.filter(levels.is_duplicated()).unique(maintain_order=True)
            raise FeatureError(f"`{option}` repeats {quote(repeated)}; list each level once")
    return with_missing(levels) if len(present) < len(values) else levels


def _level_counts(
    declared: Callable[[str, pl.DataType], pl.Series | None], schema: Schema, columns: Sequence[str], weight: str | None
) -> LevelCounts | None:
    """The request for the levels that are not `declared`. If all are, one column is still read to check weights."""
    unknown = [name for name in columns if declared(name, schema[name]) is None]
    return LevelCounts(unknown or columns[:1], weight) if unknown or weight is not None else None


def _known_levels(seen: pl.Series, dtype: pl.DataType) -> pl.Series:
    """The levels that were seen, or every level of an Enum, whether or not a row has it."""
    if not isinstance(dtype, pl.Enum):
        return seen.alias("")
    return with_missing(dtype.categories) if seen.has_nulls() else dtype.categories


def _code_table(levels: Levels, first: int) -> pl.DataFrame:
    code = pl.int_range(first, pl.len() + first, dtype=pl.Int32)
    return level_table({name: each.to_frame("level").with_columns(code=code) for name, each in levels.items()})
