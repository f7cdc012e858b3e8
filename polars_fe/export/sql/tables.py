"""Learned tables in SQL: a CASE that a reader can check while they are small, and then a search, a list or a join."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.levels import by_spelling
from polars_fe.export.sql.dialects import Term, call, case, closed, infix, listed
from polars_fe.export.sql.query import Query
from polars_fe.ops.tables import Bucketize, Closed, Lookup, Pick, Table

_FEW_LEVELS = 200
"""CASE tries its branches in turn, so past this many a join is used."""
_BRANCHES = 32
_SPACES = "\t\n\r\u00a0\u2009\u202f\u3000"
_FULL_WIDTH = 0xFEE0
_NESTED_CALLS = 12
"""SQLite's parser has a short stack."""


class Tables:
    def __init__(self, query: Query) -> None:
        self._query, self._dialect, self._literal = query, query.dialect, query.dialect.literal
        self._respelled: dict[tuple[str, tuple[str, ...]], Term] = {}

    def term(self, op: Table, x: Term) -> Term:
        """`x` is a working column."""
        if isinstance(op, Pick):
            return self._pick(x, op.values.to_list(), op.dtype)
        if isinstance(op, Lookup):
            by_level, if_missing, otherwise = op.entries()
            x = self._respell(x, tuple(level for level in by_level if isinstance(level, str)))
            first = [] if if_missing == otherwise else [(infix("{} IS NULL", x), self._literal(if_missing))]
            return self._look_up(x, by_level, first, None if otherwise is None else self._literal(otherwise))
        assert isinstance(op, Bucketize)
        ordinary, special, if_missing = op.entries()
        first = [(infix("{} IS NULL", x), self._literal(if_missing)), *self._matches(x, special)]
        if self._dialect.name == "trino" and len(op.cuts) > _BRANCHES and op.operands[0].dtype.is_float():
            cuts = np.array(op.cuts) if op.closed == "left" else np.nextafter(op.cuts, np.inf)
            # It takes only finite cuts.
            start, end = np.count_nonzero(cuts == -np.inf), np.count_nonzero(cuts < np.inf)
            first += self._matches(x, {math.inf: ordinary[-1]} if op.closed == "left" and end < len(cuts) else {})
            place = call("WIDTH_BUCKET", x, self._trino_array(cuts[start:end].tolist(), pl.Float64()))
            return case(first, self._pick(self._query.bind(place, "place"), ordinary[start : end + 1], op.dtype))
        branches, last = self._search(x, op.cuts, list(map(self._literal, ordinary)), op.closed)
        return case([*first, *branches], last)

    def _pick(self, place: Term, values: list[Any], dtype: pl.DataType) -> Term:
        if len(values) <= _BRANCHES:
            return case(self._matches(place, {at: value for at, value in enumerate(values) if value is not None}))
        if self._dialect.name == "trino" and (dtype.is_float() or dtype.is_integer()):
            return closed("ELEMENT_AT({}, {} + 1)", self._trino_array(values, dtype), place)
        terms = list(map(self._literal, values))
        if self._dialect.element and None not in values:
            return closed(self._dialect.element, listed(terms), place)
        if self._dialect.name == "trino":
            return self._query.joined(place, {at: value for at, value in enumerate(values) if value is not None})
        found = case(*self._search(place, range(1, len(values)), terms, "left"))
        return case([(infix("{} IS NOT NULL", place), found)])

    def _trino_array(self, numbers: Iterable[Any], dtype: pl.DataType) -> Term:
        """Trino compiles a query to methods of limited size, in which a text is one constant."""
        text = ",".join("" if each is None else repr(each).replace("inf", "Infinity") for each in numbers)
        converted = self._dialect.cast(Term("NULLIF(v, '')"), dtype)
        return closed("TRANSFORM(SPLIT({}, ','), v -> {})", self._literal(text), converted)

    def _look_up(
        self, x: Term, by_level: Mapping[Any, Any], first: list[tuple[Term, Term]], otherwise: Term | None
    ) -> Term:
        if len(by_level) <= _FEW_LEVELS:
            return case([*first, *self._matches(x, by_level)], otherwise)
        present = {level: value for level, value in by_level.items() if value is not None}
        if len(present) < len(by_level) and otherwise is not None:
            first = [*first, *self._matches(x, {level: None for level in by_level if level not in present})]
        if len(present) <= _FEW_LEVELS:
            return case([*first, *self._matches(x, present)], otherwise)
        if self._dialect.name == "sqlite":  # It would scan a joined list for each row, and it sorts as Python does.
            levels = sorted(present)
            results = [case(self._matches(x, {level: present[level]})) for level in levels]
            found = case(*self._search(x, levels[1:], results, "left"))
        else:
            found = self._query.joined(x, present)
        return case(first, found if otherwise is None else call("COALESCE", found, otherwise))

    def _matches(self, x: Term, by_level: Mapping[Any, Any]) -> list[tuple[Term, Term]]:
        """A branch for each value."""
        groups: dict[Any, list[Term]] = defaultdict(list)
        for level, value in by_level.items():
            groups[value].append(self._literal(level))
        branches = []
        for value, levels in groups.items():
            test = infix("{} = {}" if len(levels) == 1 else "{} IN ({})", x, listed(levels))
            branches.append((test, self._literal(value)))
        return branches

    def _search(
        self, x: Term, cuts: Sequence[Any], results: Sequence[Term], side: Closed
    ) -> tuple[list[tuple[Term, Term]], Term]:
        """The branches that find the interval of `x`, and the last result. Many cuts make a shallow tree of CASEs."""
        size = math.ceil(len(results) / _BRANCHES)
        test, branches = "{} < {}" if side == "left" else "{} <= {}", []
        for start in range(0, len(results), size):
            end = start + size
            part = (
                case(*self._search(x, cuts[start : end - 1], results[start:end], side)) if size > 1 else results[start]
            )
            if end < len(results):
                branches.append((infix(test, x, self._literal(cuts[end - 1])), part))
        return branches, part

    def _respell(self, x: Term, levels: tuple[str, ...]) -> Term:
        """`x`, or the level that it is another spelling of."""
        if (x.text, levels) not in self._respelled:
            found, spellings = x, by_spelling(levels)
            if spellings:
                is_few = len(levels) <= _FEW_LEVELS
                unknown = case([(infix("{} NOT IN ({})", x, listed(map(self._literal, levels))), x)]) if is_few else x
                plain = self._query.bind(_plain_spelling(unknown, spellings, self._query), "spelling")
                found = self._query.bind(self._look_up(plain, spellings, [], x), x.text.rpartition("_")[0])
            self._respelled[x.text, levels] = found
        return self._respelled[x.text, levels]


def _plain_spelling(text: Term, spellings: Collection[str], query: Query) -> Term:
    """The plain spelling of `text`, which is right wherever it is one of `spellings`.

    SQL has no portable way to normalize text or to fold its case beyond ASCII. So a query replaces just the characters
    that could become part of one of its levels: other cases, full-width forms, decomposed accents and unusual spaces.
    """
    single, longer = _replacements({character for spelling in spellings for character in spelling})
    text, literal = call("UPPER", text), query.dialect.literal
    if query.dialect.name == "sqlite":  # It has no TRANSLATE.
        longer = single | longer
    else:
        text = call("TRANSLATE", text, literal("".join(single)), literal("".join(single.values())))
    for count, (old, new) in enumerate(longer.items(), 1):
        text = call("REPLACE", text if count % _NESTED_CALLS else query.bind(text), literal(old), literal(new))
    return call("TRIM", text)


def _replacements(alphabet: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """What to replace: single characters by single characters, and then longer texts."""
    parts = {part for character in alphabet for part in unicodedata.normalize("NFD", character)}
    single, longer = dict.fromkeys(_SPACES, " "), {"\ufeff": "", "\u200b": ""}
    for character in sorted(alphabet | parts):
        forms = [character.lower(), "ς" if character == "Σ" else character]
        if "!" <= character <= "~":
            forms += [chr(ord(each) + _FULL_WIDTH) for each in (character, character.lower())]
        single |= {form: character for form in forms if len(form) == 1 and not form.isascii() and form != character}
        if len(decomposed := unicodedata.normalize("NFD", character)) > 1:
            longer[decomposed] = character
    if "S" in alphabet:
        longer |= dict.fromkeys("ßẞ", "SS")
    # The longest first, so that a letter with two accents is not taken for one with one.
    return single, dict(sorted(longer.items(), key=lambda pair: -len(pair[0])))
