"""Operations on text in SQL. SQLite has no regular expressions, so it gets GLOBs and walks over the characters."""

import re
import zlib
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

from polars_fe.export.sql.dialects import BREAK, Term, call, case, closed, infix
from polars_fe.export.sql.query import Query
from polars_fe.ops.core import FLOAT, TEXT, WHOLE
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.text import DIGIT, Matches, Text

_ALL_BITS = 2**32 - 1


class _Templates(NamedTuple):
    matches: str
    anchored: str = "{}"
    """The regular expression for a whole text. In Java, `$` would also match before a last line break."""
    place: str = "STRPOS({}, {})"
    strike: str = "REGEXP_REPLACE({}, {}, {})"
    trim: str = "TRIM({}, {})"
    join: str = "ARRAY_TO_STRING({}, {})"
    extract: str | None = None
    """None where the longest match wins, as in POSIX."""
    crc32: str | None = None


def _crc32(hexadecimal: str, place: str) -> str:
    """For an engine without it: a walk over the halves of the bytes, the lower first."""

    def xor(left: str, right: str) -> str:
        return f"(({left} | {right}) - ({left} & {right}))"

    half = f"({place}('0123456789ABCDEF', SUBSTR(bytes, done + 2 - done % 2 * 2, 1)) - 1)"
    table = (zlib.crc32(bytes([each << 4]), _ALL_BITS) ^ _ALL_BITS for each in range(16))
    entry = f"CASE {xor('crc % 16', half)} {' '.join(f'WHEN {at} THEN {each}' for at, each in enumerate(table))} END"
    return (
        f"(WITH RECURSIVE walk(bytes, done, crc) AS (SELECT {hexadecimal}, 0, CAST({_ALL_BITS} AS BIGINT) UNION ALL "
        f"SELECT bytes, done + 1, {xor('(crc >> 4)', entry)} FROM walk WHERE done < LENGTH(bytes)) "
        f"SELECT {_ALL_BITS} - crc FROM walk WHERE done = LENGTH(bytes))"
    )


_EVERYWHERE = "REGEXP_REPLACE({}, {}, {}, 'g')"
_ARRAY_JOIN = "ARRAY_JOIN({}, {})"
# SQLite holds a list as a JSON array.
_JSON_JOIN = "(SELECT GROUP_CONCAT(item.value, {1}) FROM JSON_EACH({0}) AS item)"
_EXTRACT = "REGEXP_EXTRACT({}, {}, 1)"
_SPARK = _Templates(
    "({} RLIKE {})",
    r"\A({})\z",
    "INSTR({}, {})",
    trim="BTRIM({}, {})",
    join=_ARRAY_JOIN,
    extract=_EXTRACT,
    crc32="CRC32({})",
)
_TEMPLATES: Mapping[str, _Templates] = {
    "duckdb": _Templates(
        "REGEXP_FULL_MATCH({}, {})", strike=_EVERYWHERE, extract=_EXTRACT, crc32=_crc32("HEX({})", "STRPOS")
    ),
    "postgres": _Templates(
        "({} ~ {})",
        "^({})$",
        strike=_EVERYWHERE,
        trim="BTRIM({}, {})",
        crc32=_crc32("UPPER(ENCODE(CONVERT_TO({}, 'UTF8'), 'hex'))", "STRPOS"),
    ),
    "sqlite": _Templates("({} GLOB {})", place="INSTR({}, {})", join=_JSON_JOIN, crc32=_crc32("HEX({})", "INSTR")),
    "spark": _SPARK,
    "databricks": _SPARK,
    "trino": _Templates(
        "REGEXP_LIKE({}, {})", r"\A({})\z", join=_ARRAY_JOIN, extract=_EXTRACT, crc32="CRC32(TO_UTF8({}))"
    ),
    "bigquery": _Templates("REGEXP_CONTAINS({}, {})", "^({})$", extract="REGEXP_EXTRACT({}, {})"),
    "snowflake": _Templates("REGEXP_LIKE({}, {})", place="POSITION({1}, {0})"),
}
_WALK = (
    "(WITH RECURSIVE walk(rest, done) AS (SELECT {0}, '' UNION ALL SELECT SUBSTR(rest, 2), done || {1} "
    "FROM walk WHERE rest <> '') SELECT done FROM walk WHERE rest = '')"
)
_FIRST = Term("SUBSTR(rest, 1, 1)")
_EXACT_DIGITS = 15


class Texts:
    def __init__(self, query: Query) -> None:
        self._query, self._dialect, self._literal = query, query.dialect, query.dialect.literal
        self._sql = _TEMPLATES[query.dialect.name]
        self._signs: dict[Term, Term] = {}

    def matches(self, op: Matches, x: Term) -> Term:
        """`x` is a working column, here and in `function`."""
        if self._dialect.name != "sqlite":
            return closed(self._sql.matches, x, self._literal(self._sql.anchored.format(op.pattern.regex)))
        if not op.pattern.globs:
            raise NoForm("`pattern`, in this dialect,")
        tests = []
        for glob in op.pattern.globs:
            tests.append(closed(self._sql.matches, x, self._literal(glob)))
            if op.pattern.stars_are_digits and f"{DIGIT}*" in glob:
                # A star took only digits if the text has no other signs than the pattern.
                signs = re.sub(r"\[[0-9]-[0-9]]\*?", "", glob)
                tests[-1] = closed("({} AND {} GLOB {})", tests[-1], self._without_digits(x), self._literal(signs))
        return infix(f"{BREAK}OR ".join(["{}"] * len(tests)), *tests)

    def function(self, op: Text, x: Term) -> Term | None:
        old, new, cast = self._literal(op.old), self._literal(op.new), self._dialect.cast
        if self._dialect.name == "sqlite" and (found := self._in_sqlite(op, x)):
            return found
        match op.function:
            case "before":
                return closed("SUBSTR({}, 1, {} - 1)", x, closed(self._sql.place, x, old))
            case "after":
                return closed(f"SUBSTR({{}}, {{}} + {len(op.old)})", x, closed(self._sql.place, x, old))
            case "replace" | "translate":
                return call(op.function.upper(), x, old, new)
            case "strike":
                return closed(self._sql.strike, x, self._literal(f"[{op.old}]"), new)
            case "trim":
                return closed(self._sql.trim, x, old)
            case "extract" if self._sql.extract:
                return closed("NULLIF({}, '')", closed(self._sql.extract, x, old))
            case "crc32" if self._sql.crc32:
                return closed(self._sql.crc32, x)
            case "extract" | "crc32":
                raise NoForm(f"{'a CRC-32' if op.function == 'crc32' else '`pattern`'}, in this dialect,")
            case "join":
                return closed(self._sql.join, x, new)
            case "length":
                return cast(call("LENGTH", x), FLOAT)
            case "number" | "integer" | "digits":
                return cast(x, {"number": FLOAT, "integer": WHOLE, "digits": TEXT}[op.function])
        return None

    def _in_sqlite(self, op: Text, x: Term) -> Term | None:
        old, new = self._literal(op.old), self._literal(op.new)
        match op.function:
            case "only":
                return infix("{} NOT GLOB {}", x, self._literal(f"*[^{op.old}]*"))
            case "strike":
                is_struck = infix("{} GLOB {}", _FIRST, self._literal(f"[{op.old}]"))
                return closed(_WALK, x, case([(is_struck, new)], _FIRST))
            case "translate":
                place = call("INSTR", old, _FIRST)
                return closed(_WALK, x, case([(place, closed("SUBSTR({}, {}, 1)", new, place))], _FIRST))
            case "decimal":  # It may read a decimal one bit off, but it divides whole numbers exactly.
                digits = self._query.bind(closed("REPLACE({}, '.', '')", x))
                decimals = closed("MAX(LENGTH({0}) - INSTR({0} || '.', '.'), 0)", x)
                power = self._query.bind(infix(f"{op.new[1:] or 0} - {{}}", decimals))
                exact = "CAST({0} AS REAL) * POWER(10, MAX({1}, 0)) / POWER(10, MAX(-{1}, 0))"
                is_short = infix(f"LENGTH({{}}) <= {_EXACT_DIGITS}", digits)
                return case([(is_short, infix(exact, digits, power))], closed("CAST({} || {} AS REAL)", x, new))
        return None

    def _without_digits(self, x: Term) -> Term:
        if x not in self._signs:
            signs = reduce(lambda text, digit: closed(f"REPLACE({{}}, '{digit}', '')", text), range(10), x)
            self._signs[x] = self._query.bind(signs, "signs")
        return self._signs[x]
