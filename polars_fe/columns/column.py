"""An expression that knows its dtype."""

from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import Schema, col
from polars_fe.runtime.frames import with_columns

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


class Column(NamedTuple):
    """An expression that knows its dtype, and so which of its values are missing. It has `name`, `expr` and `dtype`.

    >>> class Tanh(fe.StatelessStep):
    ...     def express(self, x: fe.Column):
    ...         return x.number.tanh()
    >>> fe.Pipeline().add(Tanh(), "x").fit_transform(pl.DataFrame({"x": [0, None]}))["x"].to_list()
    [0.0, None]
    """

    name: str
    expr: pl.Expr
    dtype: pl.DataType

    @classmethod
    def of(cls, name: str, schema: Schema) -> "Column":
        return cls(name, col(name), schema[name])

    @property
    def value(self) -> pl.Expr:
        """In its own dtype, with NaN as null."""
        return self.expr.fill_nan(None) if self.dtype.is_float() else self.expr

    @property
    def missing(self) -> pl.Expr:
        return self.expr.is_nan().fill_null(True) if self.dtype.is_float() else self.expr.is_null()

    @property
    def number(self) -> pl.Expr:
        """As Float64, with NaN as null. Dates and times count their own unit."""
        return (self.value.to_physical() if self.dtype.is_temporal() else self.value).cast(pl.Float64)

    def counted_as(self, dtype: pl.DataType) -> pl.Expr:
        """A time as Float64 in the unit of `dtype`, even beyond its range, as the year 9999 is in nanoseconds."""
        own, wanted = (_TICKS_PER_SECOND[getattr(each, "time_unit", "ns")] for each in (self.dtype, dtype))
        return self.number * (wanted / own) if wanted > own else self.cast(dtype).number

    @property
    def finite(self) -> "Column":
        """With NaN and infinities as null: what may be learned from."""
        return self._replace(expr=pl.when(self.expr.is_finite()).then(self.expr)) if self.dtype.is_float() else self

    def cast(self, dtype: pl.DataType) -> "Column":
        return self if dtype == self.dtype else Column(self.name, self.expr.cast(dtype), dtype)

    def filled(self, fill: pl.Expr) -> pl.Expr:
        """With `fill` where it is missing. `fill` must have this dtype."""
        if self.dtype.is_float():
            return pl.when(self.expr.is_not_nan()).then(self.expr).otherwise(fill)
        return self.expr.fill_null(fill)


def present(values: pl.Series) -> pl.Series:
    """`Column.value` of a Series, which loses its name."""
    return values.alias("").fill_nan(None) if values.dtype.is_float() else values.alias("")


def without_nan(frame: pl.DataFrame) -> pl.DataFrame:
    """`Column.value` of every column, in one query."""
    return with_columns(frame, [cs.float().fill_nan(None)])
