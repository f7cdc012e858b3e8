"""A user's regular expression, written so that other engines read it as polars does."""

import re
from functools import cache

import polars as pl

from polars_fe.ops.core import Field, Op
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.text import Pattern, character_class, escaped, extracted, has_only, matches
from polars_fe.steps.text.alphabet import CHARACTERS, HANGUL, IDEOGRAPHS, checked, those_in

_ANY_CASE = "(?i)"
_TOKEN = re.compile(
    r"(?P<opening>\((?:\?:|\?P?<\w+>|(?!\?)))"
    r"|(?P<repeat>(?:[*+?]|\{[0-9]+(?:,[0-9]*)?})\??(?![*+?{]))"
    r"|(?P<sign>[|)^$])"
    r"|(?P<character>\[\^?]?(?:\\.|[^][\\])*]|\\[pP]\{\w+}|\\[dDwWsSt]|\\[^\w<>]|[^][\\(){}*+?])"
)


def is_whole_match(x: Field, pattern: str) -> Op:
    regex = "".join(text.removesuffix("?") or text if kind == "repeat" else text for kind, text in _tokens(pattern))
    return _checked(x, matches(x.cast(pl.String()), Pattern(f"({regex})", ())))


def first_group(x: Field, pattern: str, has_group: bool) -> Op:
    """The first group of the first match, or else that whole match."""
    tokens = _tokens(pattern) if has_group else [("group", "("), *_tokens(pattern), ("sign", ")")]
    start = end = [kind for kind, _ in tokens].index("group")
    texts = ["(?:" if text == "(" and place != start else text for place, (_, text) in enumerate(tokens)]
    depth = 1
    while depth:
        end += 1
        depth += (tokens[end][1] == "(") - (tokens[end][1] == ")")
    if re.fullmatch("".join(texts[start : end + 1]), ""):  # Some engines give "" for no match.
        raise NoForm("a group that can be empty")
    return _checked(x, extracted(x.cast(pl.String()), "".join(texts)))


def _checked(x: Field, result: Op) -> Op:
    """Engines disagree on `$` and `.` at a line break."""
    return checked(x, result, ~has_only(x.cast(pl.String()), "\t -\uffe5"))


@cache
def _tokens(pattern: str) -> list[tuple[str, str]]:
    """The kind and the text of each part. Anything that stands for one character lists those that it matches."""
    flags, tokens = _ANY_CASE * pattern.startswith(_ANY_CASE), []
    place = len(flags)
    while place < len(pattern):
        if not (token := _TOKEN.match(pattern, place)):
            raise NoForm(f"the part {pattern[place : place + 4]!r} of `pattern`")
        if token["opening"]:
            tokens.append(("sign" if token[0] == "(?:" else "group", "("))
        else:
            tokens.append((str(token.lastgroup), _listed(flags + token[0]) if token["character"] else token[0]))
        place = token.end()
    return tokens


def _listed(one: str) -> str:
    ranges = re.findall("(.)-(.)", IDEOGRAPHS + HANGUL)
    known = [*CHARACTERS, *(chr(code) for low, high in ranges for code in range(ord(low), ord(high) + 1))]
    found = [each for each in those_in(known, one) if each not in "\n\r"]
    if not found:
        raise NoForm(f"the part {one!r} of `pattern`")
    return escaped(found[0]) if len(found) == 1 else f"[{character_class(found)}]"
