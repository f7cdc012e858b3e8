"""What the parsers share: tidy text, and the refusal of what cannot be read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.plan import Apply, Plan
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.step import Fitted, State
from polars_fe.runtime.callbacks import map_columns, raise_where
from polars_fe.runtime.frames import collect
from polars_fe.steps.text.terms import distinct_values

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
_FEW_ROWS = 500
"""Reading so many costs less than finding out which of them are distinct."""
NO_VALUE = ["n/a", "na", "#n/a", "<na>", "nan", "nat", "null", "none"]


def tidy(text: pl.Expr) -> pl.Expr:
    """The text with plain digits, signs and spaces, and no space at the ends."""
    return text.str.replace_many(_PLAIN).str.strip_chars()


def tidy_word(word: str) -> str:
    """`tidy` for the text of an option."""
    return word.translate(str.maketrans(_PLAIN)).strip()


class Captures:
    """The named groups of a pattern; null where a group took no part."""

    def __init__(self, plan: Plan, text: pl.Expr, pattern: str) -> None:
        self._struct = plan.keep(text.str.extract_groups(pattern))

    def __getitem__(self, name: str) -> pl.Expr:
        return self._struct.struct.field(name)

    def has(self, name: str) -> pl.Expr:
        return self[name].is_not_null()

    def integer(self, name: str) -> pl.Expr:
        return self[name].cast(pl.Int64, strict=False)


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


class Parser(ColumnStep[State], parses=True, by_column=True, costly=True):
    """A verb that reads values, and refuses those it cannot read.

    Options:

    - `strict`: If True, a value that cannot be read is an error; if False, it becomes null. Blank text is always
      missing. With False, an export gives null for ASCII text without a digit and for a day that does not exist, but
      fails on other unknown text.
    """

    strict: bool = True

    def read(self, x: Column, plan: Plan, state: State) -> Reading:
        raise NotImplementedError

    def read_usual(self, x: Column, plan: Plan, state: State) -> pl.Expr | None:
        """What `read` gives for the values that are quick to read and leave no doubt. The others give null.

        Only those others then go through `read`. If this returns None, all do.
        """
        return None

    def unreadable(self, column: str, state: State) -> str:
        """The message for values that cannot be read, with `{}` for the examples."""
        raise NotImplementedError

    def build(self, plan: Plan, fitted: Fitted[State]) -> Mapping[str, pl.Expr]:
        return self.write(plan, fitted, lambda x: self._parsed(x, plan, fitted))

    def attempt(self, x: Column, plan: Plan, state: State) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
        """Read without raising. Returns the value, the rows that cannot be read, and those that `build` refuses."""
        usual = self.read_usual(x, plan, state)
        if usual is None:
            return self._attempted(x, plan, state)

        def packed(x: Column, plan: Plan) -> pl.Expr:
            value, unreadable, refused = self._attempted(x, plan, state)
            return pl.struct(value=value, unreadable=unreadable, refused=refused)

        own = self.output_dtype(x.dtype)
        usual = plan.keep(usual.cast(own), own)
        dtype = pl.Struct({"value": own, "unreadable": pl.Boolean, "refused": pl.Boolean})
        rest = plan.keep(when_needed(packed, _unread(x, usual), dtype), dtype).struct
        return usual.fill_null(rest["value"]), rest["unreadable"].fill_null(False), rest["refused"].fill_null(False)

    def _attempted(self, x: Column, plan: Plan, state: State) -> tuple[pl.Expr, pl.Expr, pl.Expr]:
        reading = self.read(x, plan, state)
        value = plan.keep(reading.value)
        in_doubt = plan.keep(pl.any_horizontal(False, *(doubt.rows for doubt in reading.doubts)).fill_null(False))
        present = pl.lit(False) if reading.present is None else reading.present.fill_null(False)
        unreadable = plan.keep(in_doubt | (present & value.is_null()))
        return pl.when(~unreadable).then(value), unreadable, unreadable if self.strict else in_doubt

    def _parsed(self, x: Column, plan: Plan, fitted: Fitted[State]) -> pl.Expr:
        x, state = _with_words_as_gaps(x, fitted.schema[x.name]), fitted.state
        usual = self.read_usual(x, plan, state)
        if usual is None:
            return self._checked(x, plan, state)
        dtype = self.output_dtype(x.dtype)
        usual = plan.keep(usual.cast(dtype), dtype)
        return usual.fill_null(when_needed(partial(self._checked, state=state), _unread(x, usual), dtype, self.verb))

    def _checked(self, x: Column, plan: Plan, state: State) -> pl.Expr:
        reading = self.read(x, plan, state)
        value, faults = plan.keep(reading.value), list(reading.doubts)
        if self.strict and reading.present is not None:
            problem = f"{self.unreadable(x.name, state)}; `strict=False` makes such values null"
            faults.append(Doubt(reading.present & value.is_null(), problem))
        for rows, problem in faults:
            sound = raise_where(self.verb, x.expr, rows.fill_null(False), partial(_error, x.name, problem))
            value = plan.keep(pl.when(sound).then(value))
        return value


def _unread(x: Column, usual: pl.Expr) -> Column:
    return x._replace(expr=pl.when(usual.is_null()).then(x.expr))


def when_needed(read: Callable[[Column, Plan], pl.Expr], x: Column, dtype: pl.DataType, verb: str = "") -> pl.Expr:
    """`read(x, plan)` as `dtype`, for a long plan that gives null for null, and that most rows may not need.

    The plan is built only when a batch has a value, and it reads each distinct value of a batch once.
    """
    return map_columns(verb, _Reader(read, x.name, x.dtype, dtype), {"x": x.expr}, dtype, rowwise=True)


@dataclass
class _Reader:
    read: Callable[[Column, Plan], pl.Expr]
    column: str
    given: pl.DataType
    result: pl.DataType

    def __call__(self, batch: pl.DataFrame) -> pl.Series:
        x = batch["x"]
        if x.null_count() == x.len():
            return pl.Series(dtype=self.result).clear(x.len())
        if x.len() <= _FEW_ROWS:
            return self._values(x)
        distinct, places = distinct_values(x.drop_nulls())
        rows = x.is_not_null().arg_true()
        return self._values(distinct).gather(rows.clear(x.len()).scatter(rows, places))

    def _values(self, x: pl.Series) -> pl.Series:
        return collect(self._apply(x.to_frame("x").lazy())).to_series()

    @cached_property
    def _apply(self) -> Apply:
        plan = Plan({"x": self.given})
        x = plan.column("x")._replace(name=self.column)
        plan.put(plan.placed({"x": self.read(x, plan).cast(self.result)}, {"x": self.result}))
        return plan.compiled()


def _with_words_as_gaps(x: Column, at_fit: pl.DataType) -> Column:
    """If a column is text now but was not at fit, make words such as "NA" null, as a file reader did then."""
    if kind_of(x.dtype) != "text" or kind_of(at_fit) == "text":
        return x
    text = x.expr.cast(pl.String)
    return Column(x.name, pl.when(~tidy(text).str.to_lowercase().is_in(NO_VALUE)).then(text), pl.String())


def _error(column: str, problem: str, values: pl.Series) -> FeatureError:
    return FeatureError(problem.replace("{}", quote(dict.fromkeys(values.head(1000))), 1), column=column)
