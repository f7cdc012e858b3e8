"""The columns between two steps, and what translations do with them: read, look up, add up and write."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import blank_is_missing, by_spelling
from polars_fe.export.sql.query import Query
from polars_fe.export.sql.spelling import plain_spelling
from polars_fe.export.sql.terms import Term
from polars_fe.step.bases import Statistics
from polars_fe.step.protocol import Fitted
from polars_fe.summaries.groups import Groups

FLOAT = pl.Float64()

_FEW_LEVELS = 200
"""CASE tries its branches in turn, so past this many a join is used."""
_BRANCHES = 16
_OPERANDS = 100
"""Engines limit the depth of an expression and the arguments of a function."""
_FLOAT32_LIMIT = 2.0**128 - 2.0**103


class Value(NamedTuple):
    """A column with its dtype at fit. It is never NaN, and a float is a double."""

    name: str
    term: Term
    dtype: pl.DataType

    @property
    def number(self) -> Term:
        if self.dtype.is_float():
            return self.term
        flag = self.dtype == pl.Boolean  # PostgreSQL casts no Boolean to a double.
        return (self.term.sql.case([(self.term, 1), (~self.term, 0)]) if flag else self.term).cast(FLOAT)


class Scope:
    def __init__(self, query: Query, names: Iterable[str]) -> None:
        self.query, self.sql, self.bind = query, query.sql, query.bind
        self.columns = {name: query.source(name) for name in names}
        self._clean: dict[str, Term] = {}
        self._groups: dict[tuple[Groups, bool], Term] = {}

    def read(self, name: str, fitted: Fitted[Any]) -> Value:
        """A step's input. One that is absent feeds nothing in the result."""
        dtype = fitted.schema[name]
        if name not in self._clean:
            self._clean[name] = self.bind(_cleaned(self.columns.get(name, self.sql.term(None)), dtype), name)
        return Value(name, self._clean[name], dtype)

    def stored(self, name: str, term: Term, dtype: pl.DataType) -> Value:
        """`term` as a working column of that dtype."""
        term = self.bind(term.cast(FLOAT) if dtype.is_float() else term, name)
        return Value(name, self.bind(self.as_float32(term), name) if dtype == pl.Float32 else term, dtype)

    def advance(self, names: Collection[str], written: Mapping[str, Term]) -> None:
        """Go on to the columns after a step."""
        self._clean = {name: term for name, term in {**self._clean, **written}.items() if name in names}
        known = {**self.columns, **written}
        self.columns = {name: known[name] for name in names if name in known}

    def lookup(self, x: Term, pairs: Iterable[tuple[object, object]], dtype: pl.DataType, other: object = None) -> Term:
        """The value that is first paired with `x`, or else `other`. The key None stands for missing."""
        found: dict[object, object] = {}
        for key, value in pairs:
            found.setdefault(key, value)
        return self._exact_lookup(self.respelled(x, found), found, dtype, other)

    def respelled(self, x: Term, levels: Iterable[object]) -> Term:
        """`x`, or the level of text that it is another spelling of."""
        texts = [level for level in levels if isinstance(level, str)]
        spellings = by_spelling(texts)
        if not spellings:
            return x
        unknown = x.only_if(~x.is_in(texts)) if len(texts) <= _FEW_LEVELS else x
        plain = self.bind(plain_spelling(unknown, spellings, self.bind), "spelling")
        return self.bind(self._exact_lookup(plain, {**spellings}, pl.String(), x), "level")  # type: ignore[dict-item]

    def _exact_lookup(self, x: Term, found: dict[object, object], dtype: pl.DataType, other: object) -> Term:
        branches = [(x.is_null(), found.pop(None))] if None in found else []
        if nulls := [key for key, value in found.items() if value is None]:
            branches.append((x.is_in(nulls), None))
        found = {key: value for key, value in found.items() if value is not None}
        if len(found) <= _FEW_LEVELS:
            result = self.sql.case([*branches, *((x.eq(key), value) for key, value in found.items())], other)
        elif self.sql.name == "sqlite":  # It would scan a joined list for each row, and it sorts as Python does.
            keys: list[Any] = list(found)
            keys.sort()
            hits = [self.sql.term(found[key]).only_if(x.eq(key)) for key in keys]
            result = self.sql.case(branches, self.search(x, keys[1:], hits).fill_null(other))
        else:
            result = self.sql.case(branches, self.query.joined(x, found).fill_null(other))
        return result if isinstance(other, Term) else result.cast(dtype)

    def position(self, x: Term, levels: pl.Series) -> Term:
        """Where `x` is among `levels`, or null."""
        return self.by_level(x, levels, range(len(levels)), pl.Int64())

    def by_level(
        self, x: Term, levels: pl.Series, values: Iterable[object], dtype: pl.DataType, other: object = None
    ) -> Term:
        """`lookup` of the levels of a fit, with a null among them last."""
        pairs = list(zip(levels.to_list(), values, strict=True))
        return self.lookup(x, [*pairs, ("", pairs[-1][1])] if blank_is_missing(levels) else pairs, dtype, other)

    def search(self, x: Term, cuts: Sequence[float], values: Sequence[object], *, closed: str = "left") -> Term:
        """The value of the interval that holds `x`, which is not null. Many cuts make a shallow tree of CASEs."""
        size = math.ceil(len(values) / _BRANCHES)
        starts = range(0, len(values), size)
        parts = [
            self.search(x, cuts[at : at + size - 1], values[at : at + size], closed=closed) if size > 1 else values[at]
            for at in starts
        ]
        tests = [x < cuts[at - 1] if closed == "left" else x <= cuts[at - 1] for at in starts[1:]]
        return self.sql.case(zip(tests, parts, strict=False), parts[-1])

    def statistic(self, learned: Statistics, values: pl.Series, fitted: Fitted[Any], *, fallback: bool) -> Term:
        """The entry of `values` for each row's group."""
        if not learned.groups.tiers:
            only = self.sql.term(values.item())
            return only.cast(values.dtype) if values.has_nulls() else only
        key = (learned.groups, fallback)
        if key not in self._groups:
            self._groups[key] = self._group(learned.groups, fitted, fallback=fallback)
        pairs = [(group, value) for group, value in enumerate(values.to_list()) if value is not None]
        return self.bind(self.lookup(self._groups[key], pairs, values.dtype), values.name)

    def to_decimals(self, x: Term, decimals: int | None) -> Term:
        """As `rounding.to_decimals`, for values that are never near a half."""
        if not decimals:
            return x
        x, unit = self.bind(x), 10.0**decimals
        return self.sql.case([(abs(x) < 2.0**52 / unit, (x * unit + 0.5).call("FLOOR").cast(FLOAT) / unit)], x)

    def total(self, terms: Sequence[Term]) -> Term:
        """Added from the left, as `transform` does."""
        result = terms[0]
        for start in range(1, len(terms), _OPERANDS):
            result = self.bind(reduce(add, terms[start : start + _OPERANDS], result), "total")
        return result

    def largest(self, terms: Sequence[Term]) -> Term:
        """Of 0 and `terms`, which are not null."""
        result, function = self.sql.term(0.0), "MAX" if self.sql.name == "sqlite" else "GREATEST"
        for start in range(0, len(terms), _OPERANDS):
            result = self.bind(result.call(function, *terms[start : start + _OPERANDS]), "largest")
        return result

    def exp(self, x: Term) -> Term:
        """Without the errors that some engines raise at either end."""
        x = self.bind(x, "exponent")
        return self.sql.case([(x > 709.78, math.inf), (x < -708.0, 0.0)], x.call("EXP"))

    def as_float32(self, x: Term) -> Term:
        """A double rounded to 24 bits by Veltkamp's split, as several engines have no narrower float."""
        wide = x * (2.0**29 + 1)
        return self.sql.case([(abs(x) >= _FLOAT32_LIMIT, x * math.inf)], wide - (wide - x))

    def raise_where(self, result: Term, wrong: Term, x: Value, problem: str) -> Term:
        """`result`, unless a row is `wrong`: then the query fails, with `problem` and the value in its message."""
        message = self.sql.term(f"column {x.name!r}: {problem}: ").concat(x.term.cast(pl.String()).fill_null("null"))
        # SQL cannot raise an error, but it can be asked for the impossible.
        failure = self.sql.term("{}").call("JSON_EXTRACT", message) if self.sql.name == "sqlite" else message
        return result.only_if(self.sql.case([(wrong, failure.cast(pl.Int64()))], 0).eq(0))

    def _group(self, groups: Groups, fitted: Fitted[Any], *, fallback: bool) -> Term:
        """The number that `Groups.number` gives."""
        places: list[Term] = []
        for tier in groups.tiers:
            place = self.position(self.read(tier.levels.name, fitted).term, tier.levels.alias(""))
            if places:
                place = self.position(self.bind(places[-1].cast(pl.Int64()) * len(tier.levels) + place), tier.paths)
            places.append(self.bind(place, "place"))
        numbers = [place + start for place, start in zip(places, groups.starts, strict=False)]
        return self.bind(numbers[-1].fill_null(*reversed(numbers[:-1]), 0) if fallback else numbers[-1], "group")


def _cleaned(column: Term, dtype: pl.DataType) -> Term:
    if dtype.is_float():
        return column.cast(FLOAT).without_nan()
    if dtype.is_numeric() and column.sql.name != "sqlite":  # Whole numbers at fit may be floats in the table.
        return column.only_if(~column.cast(FLOAT).without_nan().is_null())
    return column.cast(dtype) if kind_of(dtype) == "text" else column
