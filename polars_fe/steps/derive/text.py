"""New text columns: a part of a text, and the combination of several levels."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, TEXT, kind_of
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import collect
from polars_fe.steps.derive.base import Construction, check_several


class DeriveExtract(StatelessStep, accepts=TEXT):
    r"""Take from text the part that matches a regular expression.

    Where nothing matches the result is null.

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

    def express(self, x: Column) -> pl.Expr:
        # One more group is put first, since polars lists no fields for a pattern that has none.
        groups = pl.LazyFrame({"text": [""]}).select(pl.col("text").str.extract_groups(f"()|{self.pattern}"))
        has_group = len(groups.unnest("text").collect_schema()) > 1
        return x.expr.cast(pl.String).str.extract(self.pattern, int(has_group))


class DeriveCross(Construction, accepts=SCALARS):
    r"""Add one text column with a level for each combination of the columns' levels, such as `female|3`.

    Different combinations never share a level: a missing value is written `\N`, and a `|` or `\` in a value gets a `\`
    before it. Equal numbers are written alike whatever their dtype.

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

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        levels = (_escaped(plan.column(name)).fill_null(r"\N") for name in fitted.columns)
        return [pl.concat_str(levels, separator="|")]


def _escaped(x: Column) -> pl.Expr:
    text = level_text(x)
    return text.str.replace_many(["\\", "|"], ["\\\\", "\\|"]) if kind_of(x.dtype) == "text" else text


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
