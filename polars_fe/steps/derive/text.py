"""New text columns: a part of a text, and the combination of several levels."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, TEXT, kind_of
from polars_fe.columns.names import Schema
from polars_fe.errors import FeatureError, quote
from polars_fe.ops.core import Field, Op, case, fail, in_two_forms, named, rounded, whole
from polars_fe.ops.dates import Part, clock_of, local, part_of
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.tables import pick
from polars_fe.ops.text import digits_of, joined, replaced, split
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import collect
from polars_fe.steps.derive.base import Adding, check_several
from polars_fe.steps.text.patterns import first_group

_MOST_DECIMALS = 4
_DAY: list[tuple[Part, str]] = [("year", "-"), ("month", "-"), ("day", "-")]
_CLOCK: list[tuple[Part, str]] = [("hour", " "), ("minute", ":"), ("second", ":")]


class DeriveExtract(StatelessStep, accepts=TEXT):
    r"""Take from text the part that matches a regular expression.

    Where nothing matches the result is null. An export fails on text with a line break.

    Options:

    - `pattern`: The regular expression. The result is its first group, or the whole match if it has no group.
    - `name`: Keep the column, and add the result under this name. It is for a single column, in place of `suffix`.

    >>> frame = pl.DataFrame({"name": ["Allen, Miss. Elisabeth", "unknown"]})
    >>> frame.fe.derive_extract("name", pattern=r", (\w+)\.", name="title")["title"].to_list()
    ['Miss', None]
    """

    pattern: str
    name: str | None = None

    def check_options(self) -> None:
        if self.name is not None and self.suffix is not None:
            raise FeatureError("got both `name` and `suffix`; give one")
        try:
            collect(pl.LazyFrame({"text": [""]}).select(pl.col("text").str.extract(self.pattern, 0)))
        except pl.exceptions.PolarsError as error:
            reason = " ".join(str(error).partition("\n\n")[0].split())
            raise FeatureError(f"`pattern` must be a regular expression; got {self.pattern!r} ({reason})") from None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if self.name is not None and len(columns) > 1:
            raise FeatureError(f"`name` names one column, but got {quote(columns)}; use `suffix`")

    def output_name(self, column: str) -> str:
        return super().output_name(column) if self.name is None else self.name

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.String()

    def operate(self, x: Field) -> Op:
        # One more group is put first, since polars lists no fields for a pattern that has none.
        groups = pl.LazyFrame({"text": [""]}).select(pl.col("text").str.extract_groups(f"()|{self.pattern}"))
        has_group = len(groups.unnest("text").collect_schema()) > 1

        def in_polars(x: Column) -> pl.Expr:
            return x.expr.cast(pl.String).str.extract(self.pattern, int(has_group))

        return in_two_forms(in_polars, lambda _: first_group(x, self.pattern, has_group), x, pl.String())


class DeriveCross(Adding, accepts=SCALARS):
    r"""Add one text column with a level for each combination of the columns' levels, such as `female|3`.

    Different combinations never share a level: a missing value is written `\N`, and a `|` or `\` in a value gets a `\`
    before it. Equal numbers are written alike whatever their dtype. An export fails on a number with over four
    decimals, and on a time with a fraction of a second.

    Options:

    - `name`: The name of the new column. By default it is the columns' names joined by `_x_`.

    >>> pl.DataFrame({"sex": ["f", "m"], "class": [1, 3]}).fe.derive_cross(["sex", "class"])["sex_x_class"].to_list()
    ['f|1', 'm|3']
    """

    name: str | None = None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_several(columns)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [Output("_x_".join(columns) if self.name is None else self.name, pl.String())]

    def operate(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Iterable[Op]:
        parts: list[Op | str] = []
        for x in map(inputs.__getitem__, fitted.columns):
            level = in_two_forms(level_text, partial(level_outside, x), x, pl.String())
            level = replaced(replaced(level, "\\", "\\\\"), "|", "\\|") if kind_of(x.dtype) == "text" else level
            parts += ["|", level.fill(r"\N")]
        return [joined(*parts[1:])]


def level_outside(column: Field, x: Op) -> Op:
    """`level_text` for other runtimes. They fail on a value with more than a few decimals, as each prints its own."""
    problem = "has {}, which an export cannot write as polars does; round it first"
    match kind_of(x.dtype):
        case "text" | "null":
            return x.cast(pl.String())
        case "boolean":
            return case([(x, "true"), (~x, "false")])
        case "number" if x.dtype.is_integer():
            return digits_of(x)
        case "number":
            size = abs(x.number).only_if(abs(x.number) < 1e11)
            places = [(rounded(size, count).eq(size), count) for count in range(_MOST_DECIMALS + 1)]
            unit = named("unit", pick(pl.Series(10.0 ** np.arange(_MOST_DECIMALS + 1)), case(places)))
            decimals = joined(".", _padded(rounded((size - size.floor()) * unit, 0), unit))
            text = case([(unit > 1, joined(digits_of(size.floor()), decimals)), (unit.eq(1), digits_of(size))])
            text = case([(x.number < 0, joined("-", text))], text)
            return fail(text, text.missing & ~x.missing, column, problem)
        case "duration":
            raise NoForm("a duration")
    moment, parts = local(x, "UTC") if kind_of(x.dtype) == "zoned datetime" else x, list[Op | str]()
    for part, mark in [*_DAY * (x.dtype != pl.Time), *_CLOCK * (x.dtype != pl.Date)]:
        parts += [mark, _padded(part_of(moment, part), 10_000.0 if part == "year" else 100.0)]
    text = joined(*parts[1:], *["Z"] * (moment is not x))
    return text if x.dtype == pl.Date else fail(text, whole("%", clock_of(x), 10**6).ne(0), column, problem)


def _padded(number: Op, unit: Op | float) -> Op:
    """With as many digits as `unit` has zeros."""
    return split(digits_of(number + unit), "1")[1]


def level_text(x: Column) -> pl.Expr:
    """Text that is the same for equal values of any dtype of a kind, and differs otherwise."""
    match kind_of(x.dtype):
        case "number" if x.dtype.is_float():
            whole = pl.when(x.number == x.number.floor()).then(x.number).cast(pl.Int128, strict=False)
            return pl.coalesce(whole.cast(pl.String), x.number.cast(pl.String))
        case "number" if isinstance(x.dtype, pl.Decimal) and x.dtype.scale:
            return x.expr.cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
        case "datetime":
            return x.expr.dt.to_string("%F %T%.f")
        case "zoned datetime":
            return x.expr.dt.convert_time_zone("UTC").dt.to_string("%F %T%.fZ")
        case "time":
            return x.expr.dt.to_string("%T%.f")
        case "duration":
            return x.expr.dt.to_string("iso")
    return x.expr.cast(pl.String)
