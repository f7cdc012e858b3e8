"""What the parsers share: tidy text, working columns, and the refusal of what cannot be read."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.names import Schema, scratch_name
from polars_fe.errors import FeatureError, quote
from polars_fe.runtime.callbacks import raise_where
from polars_fe.step.bases.column import ColumnStep
from polars_fe.step.protocol import Fitted, State

# Not NFKC, which would turn 10² into 102.
_PLAIN = {
    **{chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)},
    **dict.fromkeys("\t\n\r\u00a0\u202f\u205f\u3000", " "),
    **dict.fromkeys(map(chr, range(0x2000, 0x200B)), " "),
    **dict.fromkeys("\u200b\u200e\u200f\u202a\u202c\u2060\ufeff", ""),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\ufe63", "-"),
    "\u2019": "'",
    "\uffe1": "£",
    "\uffe5": "¥",
}
_NO_VALUE = ["n/a", "na", "#n/a", "<na>", "nan", "nat", "null", "none"]


def tidy(text: pl.Expr) -> pl.Expr:
    """With plain digits, signs and spaces, and none at the ends."""
    return text.str.replace_many(_PLAIN).str.strip_chars()


def tidy_word(word: str) -> str:
    """`tidy` for the text of an option."""
    return word.translate(str.maketrans(_PLAIN)).strip()


class Stages:
    """The working columns of one parse. Each is computed once, so that no expression holds copies of another."""

    def __init__(self, schema: Schema, number: int = 0) -> None:
        self._schema, self._number = schema, number
        self.columns: list[pl.Expr] = []

    def keep(self, value: pl.Expr) -> pl.Expr:
        name = scratch_name(f"parse_{self._number}_{len(self.columns)}", self._schema)
        self.columns.append(value.alias(name))
        return pl.col(name)

    def match(self, text: pl.Expr, pattern: str) -> "Captures":
        return Captures(self.keep(text.str.extract_groups(pattern)))


class Captures:
    """The named groups of a pattern; null where a group took no part."""

    def __init__(self, struct: pl.Expr) -> None:
        self._struct = struct

    def __getitem__(self, name: str) -> pl.Expr:
        return self._struct.struct.field(name)

    def has(self, name: str) -> pl.Expr:
        return self[name].is_not_null()

    def integer(self, name: str) -> pl.Expr:
        return self[name].cast(pl.Int64, strict=False)


def staged(plan: pl.LazyFrame, parses: Sequence[Stages]) -> pl.LazyFrame:
    """The plan with the working columns of several parses, which advance side by side."""
    for columns in zip_longest(*(each.columns for each in parses)):
        plan = plan.with_columns(column for column in columns if column is not None)
    return plan


class Doubt(NamedTuple):
    """Rows that could be read in two ways. They are an error even with `strict=False`."""

    rows: pl.Expr
    problem: str
    """The message, with `{}` for the examples."""


class Reading(NamedTuple):
    value: pl.Expr
    """Null where the input is missing or unreadable."""
    present: pl.Expr | None = None
    """Whether there was something to read. None if nothing can be unreadable."""
    doubts: Sequence[Doubt] = ()


class Parser(ColumnStep[State]):
    """A verb that reads values, and refuses those it cannot read."""

    strict: bool = True

    parses = True

    def read(self, x: Column, stages: Stages, state: State) -> Reading:
        raise NotImplementedError

    def unreadable(self, column: str, state: State) -> str:
        """The message for values that cannot be read, with `{}` for the examples."""
        raise NotImplementedError

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[State]) -> pl.LazyFrame:
        schema = frame.collect_schema()
        parses = {name: Stages(schema, number) for number, name in enumerate(fitted.columns)}
        columns = {name: _as_reader_saw_it(Column.of(name, schema), fitted.schema[name]) for name in parses}
        values = {name: self._checked(columns[name], each, fitted.state) for name, each in parses.items()}
        return self.write(staged(frame, list(parses.values())), fitted, lambda x: values[x.name])

    def _checked(self, x: Column, stages: Stages, state: State) -> pl.Expr:
        reading = self.read(x, stages, state)
        value, faults = stages.keep(reading.value), list(reading.doubts)
        if self.strict and reading.present is not None:
            problem = f"{self.unreadable(x.name, state)}; `strict=False` makes such values null"
            faults.append(Doubt(reading.present & value.is_null(), problem))
        for rows, problem in faults:
            sound = raise_where(self.verb, x.expr, rows.fill_null(False), partial(_error, x.name, problem))
            value = stages.keep(pl.when(sound).then(value))
        return value


def _as_reader_saw_it(x: Column, at_fit: pl.DataType) -> Column:
    """A column that was not text at fit had its gaps as nulls. As text, it has the usual words for them."""
    if kind_of(x.dtype) != "text" or kind_of(at_fit) == "text":
        return x
    text = x.expr.cast(pl.String)
    return Column(x.name, pl.when(~tidy(text).str.to_lowercase().is_in(_NO_VALUE)).then(text), pl.String())


def _error(column: str, problem: str, values: pl.Series) -> FeatureError:
    return FeatureError(problem.replace("{}", quote(dict.fromkeys(values.head(1000))), 1), column=column)
