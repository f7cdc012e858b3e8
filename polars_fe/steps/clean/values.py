"""Blanking, mapping and rounding values. A value that the user typed is compared in the column's own dtype."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from operator import or_
from types import EllipsisType
from typing import Annotated, Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, TEXT, Kind, kind_of, widened_for
from polars_fe.columns.levels import exactly
from polars_fe.columns.names import Schema, check_kinds
from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops.core import FLAG, FLOAT, Constant, Field, Op, as_op, case, fail, in_two_forms, rounded
from polars_fe.ops.models import finite_number
from polars_fe.ops.tables import look_up
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.options import Within
from polars_fe.steps.text.patterns import is_whole_match

Limit = int | float | Decimal | date | time | timedelta | None
Values = Scalar | Sequence[Scalar | None] | None


class Matching(StatelessStep, accepts=SCALARS, moves_values=True, matches_values=True):
    """A verb whose options hold values of the column's kind."""

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        checked = set()
        for name in columns:
            if schema[name] not in checked:
                checked.add(schema[name])
                with error_context(column=name):
                    self.operate(Field.of(Column.of(name, schema)))


class SetMissing(Matching, columns_alike=True):
    """Turn wrong values into null.

    A value is wrong if it breaks any of the rules given. The dtype stays. Text also matches in another case, or
    with spaces at its ends. A list may mix kinds, as in `[-999, "N/A"]`: each column takes those of its own kind. For a
    Float32 column, your values are rounded to its precision.

    Options:

    - `values`: The wrong values, such as codes that stand for "unknown".
    - `allowed`: The only right values.
    - `between`: `(low, high)` is the right range, ends included. None leaves a side open.
    - `pattern`: A regular expression that right text matches from its start to its end. An export fails on text with a
      line break.

    >>> pl.DataFrame({"age": [30, 99, 200]}).fe.set_missing("age", values=[99], between=(0, 120))["age"].to_list()
    [30, None, None]
    """

    values: Values = None
    allowed: Values = None
    between: tuple[Limit, Limit] | None = None
    pattern: str | None = None

    def check_options(self) -> None:
        if all(rule is None for rule in (self.values, self.allowed, self.between, self.pattern)):
            raise FeatureError("needs a rule; give `values`, `allowed`, `between` or `pattern`")
        limits: list[Any] = [limit for limit in self.between or () if limit is not None]
        if len({kind_of(pl.Series([limit]).dtype) for limit in limits}) > 1 or limits != sorted(limits):
            raise FeatureError(f"`between` must be (low, high), of one kind and in that order; got {self.between!r}")
        if self.pattern is not None:
            try:
                pl.Series([""]).str.contains(self.pattern)
            except pl.exceptions.ComputeError as error:
                raise FeatureError(f"`pattern` must be a regular expression; got {self.pattern!r}: {error}") from None

    def operate(self, x: Field) -> Op:
        if x.dtype == pl.Null:
            return x
        wrong = [x.missing]
        if self.values is not None:
            wrong.append(_is_listed(x, "values", self.values))
        if self.allowed is not None:
            wrong.append(~_is_listed(x, "allowed", self.allowed))
        for limit, upper in zip(self.between or (None, None), (False, True), strict=True):
            if limit is not None:
                wrong.append(_beyond(x, limit, upper=upper))
        if self.pattern is not None:
            check_kinds([x.name], {x.name: x.dtype}, TEXT)
            wrong.append(~_matches_whole(x, self.pattern))
        return x.only_if(~reduce(or_, wrong))


def _matches_whole(x: Field, pattern: str) -> Op:
    def in_polars(text: Column) -> pl.Expr:
        return text.expr.cast(pl.String).str.contains(rf"\A(?:{pattern})\z")

    return in_two_forms(in_polars, lambda _: is_whole_match(x, pattern), x, FLAG)


def _is_listed(x: Op, option: str, given: Any) -> Op:
    """Whether `x` is among the values of an option, which holds one value or several."""
    values = [value for value in (given if isinstance(given, list | tuple) else [given]) if value is not None]
    kinds = _kinds_by_type(values)
    own = [value for value in values if kinds[type(value)] == kind_of(x.dtype)]
    # With none of the column's kind, the others are passed on to be refused.
    return _is_among(x, option, own or values)


def _is_among(x: Op, option: str, values: Sequence[Scalar]) -> Op:
    return _matched(x, option, values, pl.Series([True] * len(values) + [False, False]))


class MapValues(Matching):
    """Replace values with others, by a dict.

    New values of the column's kind keep its dtype, widened if need be, and an Enum's levels are mapped in their order.
    New values of another kind give their own dtype; an unmapped value then cannot stay, and is an error unless there is
    a `default`.

    Options:

    - `mapping`: `{old: new}`, where old text matches as in `set_missing`. Missing stays unless None is a key.
    - `default`: What unmapped values become, which may be None. Without it they stay.

    >>> frame = pl.DataFrame({"sex": ["M", "male", "f", None]})
    >>> frame.fe.map_values("sex", mapping={"M": "m", "male": "m"})["sex"].to_list()
    ['m', 'm', 'f', None]
    >>> frame.fe.map_values("sex", mapping={"f": 1}, default=0)["sex"].to_list()
    [0, 0, 1, None]
    """

    mapping: Mapping[Scalar | None, Scalar | None]
    default: Scalar | EllipsisType | None = ...

    def check_options(self) -> None:
        new = [value for value in self._new_values() if value is not None]
        if len(set(_kinds_by_type(new).values())) > 1:
            examples = quote({type(value): value for value in new}.values())
            raise FeatureError(f"the values of `mapping` and `default` must be of one kind; got {examples}")

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        given = [value for value in self._new_values() if value is not None]
        new = as_series("mapping", given, pl.Null())
        if given and kind_of(new.dtype) != kind_of(dtype):
            return new.dtype
        if isinstance(dtype, pl.Enum):
            levels = (self.mapping.get(old, old if self.default is ... else self.default) for old in dtype.categories)
            return pl.Enum([str(level) for level in dict.fromkeys([*levels, *given]) if level is not None])
        return widened_for(dtype, as_series("mapping", given, dtype)) if given else dtype

    def operate(self, x: Field) -> Op:
        dtype = self.output_dtype(x.dtype)
        keys = [key for key in self.mapping if key is not None]
        new = pl.Series(self._new_values(), strict=False).cast(dtype)
        if x.dtype == pl.Null:
            return Constant.of(new[-2:-1]).only_if(x.missing)
        mapped = _matched(x, "mapping", keys, new)
        if self.default is not ...:
            return mapped
        stays = kind_of(dtype) == kind_of(x.dtype)
        same = (x.cast(pl.String()) if isinstance(dtype, pl.Enum) else x).cast(dtype, strict=False)
        if stays and not new[: len(keys)].has_nulls() and not dtype.is_float():  # One search then tells all.
            return mapped.fill(same)
        unmapped = ~x.missing & ~_is_among(x, "mapping", keys)
        if stays:
            return case([(unmapped, same)], mapped)
        remedy = "add them to `mapping`, or give `default`"
        return fail(mapped, unmapped, x, f"has {{}}, which cannot stay among {dtype} values; {remedy}")

    def _new_values(self) -> list[Scalar | None]:
        """The new value for each key, then that for missing values, and then that for unmapped ones."""
        by_key = [value for key, value in self.mapping.items() if key is not None]
        return [*by_key, self.mapping.get(None), None if isinstance(self.default, EllipsisType) else self.default]


class RoundValues(StatelessStep, columns_alike=True):
    """Round numbers, by default to whole numbers.

    Halves go to the even neighbour, as in numpy.

    Options:

    - `digits`: The number of decimals to keep; -2 rounds to hundreds.
    - `significant`: The number of significant figures to keep, in place of `digits`.

    >>> frame = pl.DataFrame({"x": [1234.567, 0.01234]})
    >>> frame.fe.round_values("x", digits=1)["x"].to_list(), frame.fe.round_values("x", significant=2)["x"].to_list()
    ([1234.6, 0.0], [1200.0, 0.012])
    """

    digits: Annotated[int, Within(-22, 22)] | None = None
    significant: Annotated[int, Within(1, 17)] | None = None

    def check_options(self) -> None:
        if self.digits is not None and self.significant is not None:
            raise FeatureError(f"takes `digits` or `significant`, not both; got {self.digits} and {self.significant}")

    def operate(self, x: Field) -> Op:
        if self.significant is not None:
            return _to_significant(x.cast(FLOAT), self.significant)
        digits = self.digits or 0
        if digits < 0:
            return rounded(x.number / 10.0**-digits, 0) * 10.0**-digits
        return _decimal_rounded(x, digits) if x.dtype.is_decimal() else rounded(x.number, digits)


def _decimal_rounded(x: Op, digits: int) -> Op:
    """A Decimal's halves are exact. Outside polars, the float that is nearest to a half stands for it."""

    def meaning(x: Op) -> Op:
        unit = 10.0**digits
        half = (x * unit).floor() + 0.5
        return rounded(case([(x.number.eq(half / unit), half)], x * unit), 0) / unit

    return in_two_forms(lambda exact: exact.expr.round(digits, mode="half_to_even").cast(FLOAT), meaning, x, FLOAT)


def _to_significant(x: Op, figures: int) -> Op:
    """Round to so many figures. polars' `round_sig_figs` gives 99999.99999999999 for 100000."""
    # Right at a power of ten either exponent will do. An export would make a long table of `floor` to settle it.
    digits = figures - 1 - rounded(abs(x).ln() / math.log(10) - 0.5, 0)
    # Negative powers of ten are inexact, so only positive ones are used. Those over 308 are no floats.
    power = as_op(10.0) ** abs(digits).only_if(digits <= 308)
    up, down = case([(digits < 0, 1.0)], power), case([(digits < 0, power)], 1.0)
    return finite_number(rounded(x * up / down, 0) * down / up).fill(x)


def _kinds_by_type(values: Sequence[Scalar]) -> dict[type, Kind]:
    examples = {type(value): value for value in values}
    return {cls: kind_of(pl.Series([value]).dtype) for cls, value in examples.items()}


def _matched(x: Op, option: str, values: Sequence[Scalar], results: pl.Series) -> Op:
    """The result for the first of `values` that `x` matches. The last two are for a missing `x`, and for any other."""
    levels, places = _levels(option, x.dtype, *values)
    found = look_up(x, levels, results.gather(places))
    if_missing, otherwise = results[-2:].to_list()
    return found if if_missing == otherwise else case([(x.missing, Constant.of(results[-2:-1]))], found)


@lru_cache(4, typed=True)
def _levels(option: str, dtype: pl.DataType, *values: Scalar) -> tuple[pl.Series, pl.Series]:
    """The distinct values that `dtype` can hold, and the place of each one's result, and then that for other values.

    Neighbouring columns often share their dtype, so the last few answers are kept.
    """
    known = _as_dtype(option, values, dtype).drop_nulls().unique("value", keep="first", maintain_order=True)
    return known["value"], known["index"].extend_constant(len(values) + 1, 1)


def _beyond(x: Op, limit: Any, *, upper: bool) -> Op:
    """Whether `x` is over an upper or under a lower limit."""
    typed = as_series("between", [limit], x.dtype)
    if x.dtype.is_float():
        typed = typed.cast(x.dtype)
    elif isinstance(x.dtype, pl.Datetime) and x.dtype.time_zone:
        typed = typed.dt.convert_time_zone(x.dtype.time_zone)
    elif x.dtype.is_numeric():
        typed = _as_dtype("between", [_on_grid(limit, x.dtype, upper=upper)], x.dtype)["value"]
        if typed.has_nulls():  # The limit is outside the dtype's range, so all values lie on one side of it.
            return as_op((limit < 0) == upper)
    edge = Constant.of(typed)
    return x > edge if upper else x < edge


def _on_grid(limit: float | Decimal, dtype: pl.DataType, *, upper: bool) -> Scalar:
    """The nearest number within the limit that has no more decimals than `dtype`."""
    if math.isinf(limit):
        return limit
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    steps = (math.floor if upper else math.ceil)(Fraction(str(limit)) * 10**scale)
    if abs(steps) >= 10**38:
        return float(limit)
    return Decimal(f"{steps}e-{scale}") if scale else steps


def _as_dtype(option: str, values: Sequence[Scalar], dtype: pl.DataType) -> pl.DataFrame:
    """The `index` of each value, and the `value` as `dtype`, or null if that cannot hold it."""
    common = pl.String() if kind_of(dtype) == "text" else dtype
    parts = [pl.DataFrame(schema={"index": pl.UInt32(), "value": common})]
    # One type at a time: a float in the list would round the large integers beside it.
    places: dict[type, list[int]] = defaultdict(list)
    for index, value in enumerate(values):
        places[type(value)].append(index)
    for cls, indices in places.items():
        alike = [values[index] for index in indices]
        as_series(option, alike[:1], dtype)
        typed = pl.Series(alike, dtype=pl.Int128 if cls is int else None)
        part = pl.DataFrame({"index": pl.Series(indices, dtype=pl.UInt32), "value": typed})
        parts.append(part.with_columns(value=_converted(Column.of("value", part.schema), common)))
    return pl.concat(parts)


def _converted(x: Column, dtype: pl.DataType) -> pl.Expr:
    if dtype != pl.Float32:
        return exactly(x, dtype)
    rounded = x.expr.cast(dtype)
    return pl.when(rounded.is_finite() == x.number.is_finite()).then(rounded)
