"""A parser outside polars. It reads the shapes of text that its fit met, such as `%d/%m/%Y`, and fails on any other."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import ClassVar, NamedTuple, TypeVar

import polars as pl

from polars_fe.columns.codes import once_for_each_text
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.plan import Plan
from polars_fe.ops.core import TEXT, Field, Op, as_op, case, fail, named
from polars_fe.ops.dates import clock_of, days_of, moment
from polars_fe.ops.in_polars import evaluate
from polars_fe.ops.tables import pick
from polars_fe.ops.text import Pattern, containing, either, has_only, literally, matches, trimmed
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record
from polars_fe.runtime.frames import collect
from polars_fe.steps.parse.base import Parser

_FIRST_ROWS = 1000
_MOST_SHAPES = 30
_MOST_TEXTS = 200
_LEAST_ROWS = 5
"""A text that fewer rows have may be one person's value, so it is not saved."""
_BLANK = literally(" ").times(0, 4)
_WITHOUT_DIGITS = " -/:-~"
_PROBLEM = "has {}, which an export cannot read; correct it, or fit the pipeline on rows that are written so"


class Habits(Record):
    """How a column is written."""

    shapes: Sequence[str] = ()
    texts: Sequence[str] = ()
    """The common ones that have no shape, such as `10-20`."""


Learned = TypeVar("Learned", bound=Habits)
State = Mapping[str, Learned]


class Value(NamedTuple):
    """What a text of one shape says."""

    value: Op
    """Missing where it cannot be read."""
    is_sure: Op | None = None
    """False where `transform` may have a doubt."""


class ShapedParser(Parser[State[Learned]]):
    """A parser that has operations. No shape is used unless it reads its examples just as the full parser does."""

    words: ClassVar[Sequence[str]] = ()
    """What it can read of ASCII without a digit."""

    @property
    def usual_shapes(self) -> Sequence[str]:
        """Those of a column that had none at fit."""
        raise NotImplementedError

    def shapes_of(self, text: str, habits: Learned) -> Sequence[str]:
        """The shape of a text if it has one, and any that goes with it, as "am" does with "pm"."""
        raise NotImplementedError

    def pattern(self, shape: str) -> Pattern:
        raise NotImplementedError

    def examples(self, shape: str) -> Sequence[str]:
        raise NotImplementedError

    def read_shape(self, text: Op, shape: str, habits: Learned, examples: pl.Series) -> Value:
        """`text` has this shape, or is missing. `examples` holds the values of the shape's examples."""
        raise NotImplementedError

    def convert(self, x: Field, state: State[Learned]) -> Op:
        """The result for a column that is not text."""
        raise NotImplementedError

    def keeps_rare_texts(self) -> bool:
        return False

    def with_shapes(self, rows: pl.DataFrame, column: str, habits: Learned) -> Learned:
        """The habits, with the shapes of a column of text."""
        rest, state = rows[column].alias("text").drop_nulls(), {column: habits}
        shapes: dict[str, None] = {}
        for most in (_FIRST_ROWS, rest.len()):  # The first rows' shapes spare most others the slow masking.
            masks = _one_of_each_mask(_trimmed(rest.head(most)))
            examples = {text: found for text in masks if (found := self.shapes_of(text, habits))}
            # Letters might be a name that strayed into the column.
            worded = [text for text in examples if any(map(str.isalpha, text))]
            for text in set(worded).difference(self._readable(worded, column, state)):
                del examples[text]
            shapes |= dict.fromkeys(shape for found in examples.values() for shape in found)
            shapes = dict.fromkeys(list(shapes)[:_MOST_SHAPES])
            known = f"^{either([_BLANK, *map(self.pattern, shapes)]).regex}$"
            rest = rest.filter(~once_for_each_text(partial(_has_shape, known), rest))
        counts = dict(
            _trimmed(rest).value_counts().sort("count", "text", descending=[True, False]).head(_MOST_TEXTS).rows()
        )
        rare = self._readable(list(counts), column, state) if self.keeps_rare_texts() else []
        texts = [
            text for text, count in counts.items() if (count >= _LEAST_ROWS or text in rare) and text.isprintable()
        ]
        return replace(habits, shapes=sorted(shapes), texts=sorted(texts))

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[State[Learned]]) -> Mapping[str, Op]:
        def operate(x: Field) -> Op:
            if x.dtype == pl.Null:
                return as_op(None)
            if kind_of(x.dtype) != "text":
                return self.convert(x, fitted.state)
            text, habits = x.cast(TEXT), fitted.state[x.name]
            is_gap = matches(text, _BLANK)
            if not self.strict:
                worded = (~matches(text, containing(word)) for word in self.words)
                is_gap = reduce(operator.and_, worded, has_only(text, _WITHOUT_DIGITS))
            text = named(x.name, trimmed(text, " "))
            return self.read_text(x, text, is_gap, fitted.state, habits.shapes or self.usual_shapes)

        return self.each(inputs, fitted, operate)

    def read_text(self, x: Field, text: Op, is_gap: Op, state: State[Learned], shapes: Sequence[str]) -> Op:
        """The column's `text` by these shapes. Where `is_gap`, text in none of them is missing and no error."""
        habits, dtype = state[x.name], self.output_dtype(TEXT)
        examples = [self.examples(shape) for shape in shapes]
        known = self._in_full([*habits.texts, *(each for own in examples for each in own)], x.name, state)
        whole, start = known[: len(habits.texts)].filter(~pl.col("refused")), len(habits.texts)
        found: list[Sequence[Op]] = []
        settled = [is_gap]
        for shape, own in zip(shapes, examples, strict=True):
            expected, start = known["value"][start : start + len(own)].alias(""), start + len(own)
            read = partial(self.read_shape, shape=shape, habits=habits, examples=expected)
            if not expected.has_nulls() and _reads_alike(read, own, expected):
                fits = named(f"{x.name} fits", matches(text, self.pattern(shape)))
                value, is_sure = read(named(x.name, text.only_if(fits)))
                first, *others = (named(x.name, part(value)) for part in _parts(dtype))
                found.append([first, *(each.only_if(~first.missing) for each in others)])
                is_read = ~first.missing if self.strict else fits
                settled.append(is_read if is_sure is None else is_read & is_sure.fill(True))
        if whole.height:
            place = named(x.name, case((text.eq(each), at) for at, each in enumerate(whole["text"])))
            found.append([pick(evaluate(part, whole["value"]), place) for part in _parts(dtype)])
            settled.append(~place.missing)
        parts = [reduce(Op.fill, choices) for choices in zip(*found, strict=True)]
        return refusing(_from_parts(parts, dtype), x, ~reduce(operator.or_, settled).fill(False))

    def _in_full(self, texts: Sequence[str], column: str, state: State[Learned]) -> pl.DataFrame:
        """Each `text`, its `value` by the full parser, and whether that has `refused` it."""
        plan = Plan({"text": TEXT})
        value, _, refused = self.attempt(plan.column("text")._replace(name=column), plan, state)
        plan.write({"value": value.cast(self.output_dtype(TEXT)), "refused": refused})
        return collect(plan.apply(pl.DataFrame({"text": texts}, {"text": TEXT})))

    def _readable(self, texts: Sequence[str], column: str, state: State[Learned]) -> list[str]:
        return self._in_full(texts, column, state).drop_nulls("value")["text"].to_list() if texts else []

    def shape_table(self, fitted: Fitted[State[Learned]], **columns: pl.Series) -> pl.DataFrame:
        """For `learned_table`: each column's name, these columns, and its shapes if the fit met any."""
        shapes = [list(fitted.state[name].shapes) for name in fitted.columns]
        table = pl.DataFrame({"column": pl.Series(fitted.columns, dtype=TEXT), **columns})
        return table.with_columns(shapes=pl.Series(shapes, dtype=pl.List(TEXT))) if any(shapes) else table


def refusing(result: Op, x: Field, is_wrong: Op) -> Op:
    """`result`, unless a value of `x` is wrong."""
    return fail(result, named(f"{x.name} is wrong", ~x.missing & is_wrong), x, _PROBLEM)


def _trimmed(texts: pl.Series) -> pl.Series:
    return texts.cast(TEXT).str.strip_chars(" ")


def _has_shape(pattern: str, texts: pl.Series) -> pl.Series:
    return _trimmed(texts).str.contains(pattern)


def _one_of_each_mask(texts: pl.Series) -> Iterable[str]:
    """One of the texts that differ only in their digits, for the commonest such sets."""
    mask = pl.col("text").str.replace_many(list("012345678"), ["9"])
    sets = texts.to_frame().lazy().group_by(mask=mask).agg(pl.col("text").max(), pl.len())
    return collect(sets.sort("len", "mask", descending=True).head(_FIRST_ROWS))["text"]


def _reads_alike(read: Callable[[Op], Value], texts: Sequence[str], expected: pl.Series) -> bool:
    return evaluate(lambda text: read(text).value, pl.Series(texts)).equals(expected)


# Shapes are chosen among as plain numbers, which every engine can write.


def _parts(dtype: pl.DataType) -> Sequence[Callable[[Op], Op]]:
    if dtype.is_numeric():
        return [lambda number: number]
    return [days_of] if dtype == pl.Date else [clock_of] if dtype == pl.Time else [days_of, clock_of]


def _from_parts(parts: Sequence[Op], dtype: pl.DataType) -> Op:
    if not parts or dtype.is_numeric():
        return parts[0] if parts else as_op(None, dtype)
    zero = as_op(0.0)
    return moment(zero if dtype == pl.Time else parts[0], zero if dtype == pl.Date else parts[-1], dtype)
