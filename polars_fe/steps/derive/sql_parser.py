"""Parsing a formula in polars' SQL into a tree. polars itself has already accepted the text.

The parser understands only enough to find the operands of each operator. It keeps all other words as they are.
"""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

Kind = Literal["column", "word", "literal", "brackets", "call", "case", "prefix", "operators", "test", "other"]

_TOKEN = re.compile(
    r"""\s+ | --[^\n]* | /\*.*?\*/
    | (?P<token> [eE]'(?:[^'\\]|\\.|'')*' | [bBnNrRxX]?'(?:[^']|'')*' | "(?:[^"]|"")*" | `(?:[^`]|``)*`
    | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ | 0x[0-9a-fA-F]+ | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?
    | (?:[^\W\d]|[@#](?=\w))[\w$@#]* | <=> | ->> | \#>> | !?~~?\*?
    | -> | \#> | <> | [<>!=]= | \|\| | // | :: | \^@ | . )""",
    re.VERBOSE | re.DOTALL,
)
_COMPARISONS = ["=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>"]
_TEXT_MATCHES = ["^@", "~", "~*", "!~", "!~*", "~~", "~~*", "!~~", "!~~*"]
_BINARY = {
    **dict.fromkeys(["*", "/", "%", "//", "||"], 40),
    **dict.fromkeys(["+", "-"], 30),
    "XOR": 24,
    "&": 23,
    "^": 22,
    "|": 21,
    **dict.fromkeys(_COMPARISONS + _TEXT_MATCHES, 20),
    **dict.fromkeys(["->", "->>", "#>", "#>>"], 16),
    "AND": 10,
    "OR": 5,
}
"""How tightly each operator binds, as in the parser that polars uses."""
_TESTS = {"IN": 20, "BETWEEN": 20, **dict.fromkeys(["LIKE", "ILIKE", "RLIKE", "REGEXP"], 19), "IS": 17}
_POSTFIX = {".": 100, "::": 50, "[": 50, "AT": 41, "ISNULL": 17, "NOTNULL": 17}
_PREFIX = {"-": 40, "+": 40, "~": 30, "NOT": 15}
_KEYWORDS = {"WHEN", "THEN", "ELSE", "END", "FROM", "FOR", "IN", "AS", "TO", "ESCAPE", "PLACING", ","}
_TYPE_WORDS = {"PRECISION", "VARYING", "UNSIGNED", "WITH", "WITHOUT", "TIME", "ZONE", "LARGE", "OBJECT"}
_LONG_RUN = 2 * 24 + 1
_CLOSING = {"(": ")", "[": "]"}


class Node(NamedTuple):
    kind: Kind
    parts: list["Node | str"]
    """Its operands and its own tokens, as they were written. "operators" are applied from left to right."""

    @property
    def operands(self) -> list["Node"]:
        return [part for part in self.parts if isinstance(part, Node)]

    @property
    def words(self) -> list[str]:
        return [part for part in self.parts if isinstance(part, str)]


def parse(formula: str, columns: Collection[str]) -> Node:
    """The tree of a formula. `columns` are the names that polars reads as columns in it."""
    parts = _Parser(_tokens(formula), columns).sequence("")
    assert isinstance(parts[0], Node)
    return parts[0]  # What follows can only be an alias.


def short_pieces(formula: str) -> list[str]:
    """The formula cut into texts without a long run of operators, which polars would parse in cubic time."""
    pieces: list[str] = []

    def text_of(node: Node) -> str:
        parts = [text_of(part) if isinstance(part, Node) else part for part in node.parts]
        if node.kind != "operators" or len(parts) <= _LONG_RUN:
            return " ".join(parts)
        pieces.extend(" ".join(parts[start : start + _LONG_RUN]) for start in range(0, len(parts) - 1, _LONG_RUN - 1))
        return "NULL"

    try:
        whole = _Parser(_tokens(formula), ()).sequence("")
    except IndexError:
        return [formula]  # polars will say what is wrong.
    rest = " ".join(text_of(part) if isinstance(part, Node) else part for part in whole)
    return [*pieces, rest] if pieces else [formula]


def _tokens(formula: str) -> list[str]:
    return [match["token"] for match in _TOKEN.finditer(formula) if match["token"]]


class _Parser:
    def __init__(self, tokens: list[str], columns: Collection[str]) -> None:
        self._unread, self._columns = tokens[::-1], set(columns)

    def sequence(self, end: str) -> list[Node | str]:
        """Expressions, with the commas and keywords between them, up to and including `end`."""
        parts: list[Node | str] = []
        while self._unread and self._next() != end:
            follows_operand = bool(parts) and isinstance(parts[-1], Node)
            if self._next() in _KEYWORDS and (follows_operand or self._unread[-1] not in self._columns):
                parts.append(self._take())
                if parts[-1].upper() in ("AS", "TO"):  # type: ignore[union-attr]
                    parts += self._tokens_before(end)
            else:
                parts.append(self._expression(0))
        return [*parts, self._take()] if end else parts

    def _expression(self, floor: int) -> Node:
        left = self._operand()
        while True:
            token = self._next(1) if self._next() == "NOT" else self._next()
            if _BINARY.get(token, 0) > floor:
                left = left if left.kind == "operators" else Node("operators", [left])
                left.parts.extend([self._take().upper(), self._expression(_BINARY[token])])
            elif _TESTS.get(token, 0) > floor and (self._next() != "IN" or self._next(1) == "("):  # Not POSITION's IN.
                left = Node("test", [left, *self._test(token)])
            elif _POSTFIX.get(token, 0) > floor:
                left = Node("other", [left, *self._postfix(token)])
            else:
                return left

    def _operand(self) -> Node:
        word, token = self._next(), self._take()
        name = token[1:-1].replace(token[0] * 2, token[0]) if token[0] in '"`' else token
        if word in _PREFIX and not (word == "NOT" and name in self._columns and self._next() in {*_BINARY, ""}):
            return Node("prefix", [word, self._expression(_PREFIX[word])])
        if token in _CLOSING:
            return Node("brackets" if token == "(" else "other", [token, *self.sequence(_CLOSING[token])])
        if word == "CASE":
            return Node("case", [token, *self.sequence("END")])
        if token[-1] in "'$" or token[0] in ".0123456789":
            return Node("literal", [token])
        if self._next() == "(":
            # The first word of EXTRACT is a part of a date, even if a column has that name.
            start = [token, self._take(), *([self._take()] if word == "EXTRACT" else [])]
            return Node("other" if word in ("ANY", "ALL", "SOME") else "call", [*start, *self.sequence(")")])
        if self._next().endswith("'") and word not in ("BOTH", "LEADING", "TRAILING"):  # As in DATE '2024-01-31'.
            return Node("literal", [token, self._take()])
        return Node("column", [name]) if name in self._columns else Node("word", [token])

    def _test(self, test: str) -> list[Node | str]:
        parts: list[Node | str] = [self._take() for _ in range(1 + (self._next() == "NOT"))]
        if test == "BETWEEN":
            return [*parts, self._expression(_TESTS[test]), self._take(), self._expression(_TESTS[test])]
        if test == "IN":
            return [*parts, self._take(), *self.sequence(")")]
        if test != "IS":
            return [*parts, self._expression(_TESTS[test])]
        parts += [self._take() for _ in range(1 + (self._next() == "NOT"))]
        return [*parts, self._take(), self._expression(_TESTS[test])] if parts[-1].upper() == "DISTINCT" else parts  # type: ignore[union-attr]

    def _postfix(self, token: str) -> list[Node | str]:
        parts: list[Node | str] = [self._take()]
        if token == "[":
            return [*parts, *self.sequence("]")]
        parts += [self._take() for _ in range({"AT": 3, ".": 1, "::": 1}.get(token, 0))]
        while token == "::" and self._next() in {*_TYPE_WORDS, *_CLOSING}:
            parts.append(opening := self._take())
            parts += [*self._tokens_before(_CLOSING[opening]), self._take()] if opening in _CLOSING else []
        return parts

    def _tokens_before(self, end: str) -> list[str]:
        tokens, depth = [], 0
        while self._unread and (depth or self._next() != end):
            tokens.append(self._take())
            depth += (tokens[-1] in _CLOSING) - (tokens[-1] in _CLOSING.values())
        return tokens

    def _next(self, later: int = 0) -> str:
        return self._unread[-1 - later].upper() if len(self._unread) > later else ""

    def _take(self) -> str:
        return self._unread.pop()
