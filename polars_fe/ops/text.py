"""Operations on text. They are the few that mean the same in every engine, whatever its locale."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Literal

from polars_fe.ops.core import FLAG, FLOAT, TEXT, WHOLE, Op, apply, as_op

DIGIT = "[0-9]"

TextFunction = Literal[
    "before",
    "after",
    "replace",
    "strike",
    "translate",
    "only",
    "trim",
    "length",
    "number",
    "decimal",
    "integer",
    "digits",
    "extract",
    "crc32",
    "join",
]


@dataclass(frozen=True)
class Pattern:
    """What a whole text may look like: as a regular expression, and as the GLOBs of SQLite, which has none."""

    regex: str
    globs: tuple[str, ...]
    stars_are_digits: bool = True

    def __add__(self, other: "Pattern") -> "Pattern":
        return Pattern(self.regex + other.regex, tuple(map("".join, product(self.globs, other.globs))))

    def times(self, least: int, most: int) -> "Pattern":
        globs = ("".join(each) for count in range(least, most + 1) for each in product(self.globs, repeat=count))
        regex = self.regex if re.fullmatch(r"\[[^]]*]", self.regex) else f"({self.regex})"
        return Pattern(regex + (f"{{{least}}}" if least == most else f"{{{least},{most}}}"), tuple(globs))


def escaped(text: str) -> str:
    """For a regular expression. Engines agree only on a backslash before these signs."""
    return re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", text)


def literally(text: str) -> Pattern:
    return Pattern(escaped(text), (re.sub(r"[*?[]", r"[\g<0>]", text),))


def one_of(characters: str) -> Pattern:
    """One character of a class such as `[0-9]`."""
    return Pattern(characters, (characters,))


def either(patterns: Iterable[Pattern]) -> Pattern:
    patterns = list(patterns)
    globs = tuple(glob for each in patterns for glob in each.globs)
    return Pattern(f"({'|'.join(each.regex for each in patterns)})", globs)


def containing(word: str) -> Pattern:
    """Printable ASCII that has this word somewhere, in any case."""
    letters = "".join(f"[{letter.upper()}{letter}]" for letter in word)
    return Pattern(f"[ -~]*{letters}[ -~]*", (f"*{letters}*",), stars_are_digits=False)


DIGITS = Pattern(f"{DIGIT}+", (f"{DIGIT}*",))
"""Any other class of a pattern that has this must hold only digits."""


class Matches(Op):
    pattern: Pattern


class Text(Op):
    """A function of one text. Those below say what `old` and `new` are."""

    function: TextFunction
    old: str = ""
    new: str = ""


def matches(x: Op, pattern: Pattern) -> Op:
    return Matches(dtype=FLAG, operands=(x,), pattern=pattern)


def has_only(x: Op, characters: str) -> Op:
    """Whether each character is in a class. That holds ranges such as `a-z`, and none of `[]^-\\` by itself."""
    return Text(dtype=FLAG, operands=(x,), function="only", old=characters)


def split(x: Op, mark: str) -> tuple[Op, Op]:
    """What comes before and after the first `mark`, which the text must have."""
    return _edited("before", x, mark), _edited("after", x, mark)


def replaced(x: Op, old: str, new: str = "") -> Op:
    return _edited("replace", x, old, new)


def struck(x: Op, characters: str, new: str = "") -> Op:
    """With `new` for each character of a class, as in `has_only`. `new` has no backslash or dollar."""
    return _edited("strike", x, characters, new) if characters else x


def translated(x: Op, mapping: Mapping[str, str]) -> Op:
    """With each of some characters replaced by a text, which holds none of them."""
    for old, new in mapping.items():
        x = replaced(x, old, new) if len(new) > 1 else x
    # As in SQL, the characters that go come last.
    single = sorted((old for old, new in mapping.items() if len(new) <= 1), key=lambda old: not mapping[old])
    return _edited("translate", x, "".join(single), "".join(map(mapping.__getitem__, single))) if single else x


def trimmed(x: Op, characters: str = " \t\n\r") -> Op:
    """Without these characters at the ends."""
    return _edited("trim", x, characters)


def joined(*parts: Op | str) -> Op:
    result, *others = (as_op(each).cast(TEXT) for each in parts)
    for each in others:
        result = apply("concat", TEXT, result, each)
    return result


def joined_items(x: Op, mark: str) -> Op:
    """The items of a list of text, with `mark` between them. Missing items are left out."""
    return _edited("join", x, new=mark)


def length(x: Op) -> Op:
    """In characters."""
    return Text(dtype=FLOAT, operands=(x,), function="length")


def count(x: Op, part: str) -> Op:
    """How often the text has `part`, without overlap."""
    return (length(x) - length(replaced(x, part))) / len(part)


def number(x: Op) -> Op:
    """The Float64 that the text spells, which it must."""
    return Text(dtype=FLOAT, operands=(x,), function="number")


def decimal(x: Op, power: int = 0) -> Op:
    """`number` of digits with at most a point, times a power of ten, and rounded only once."""
    return Text(dtype=FLOAT, operands=(x,), function="decimal", new=f"e{power}" if power else "")


def integer(x: Op) -> Op:
    """The Int64 that digits spell. It is missing where a runtime would have to round it."""
    return Text(dtype=WHOLE, operands=(x,), function="integer")


def digits_of(whole: Op) -> Op:
    """A whole number as text."""
    return _edited("digits", whole.cast(WHOLE))


def extracted(x: Op, regex: str) -> Op:
    """The only group of the first match, which cannot be empty. Of two ways to match, the earlier written wins."""
    return _edited("extract", x, regex)


def crc32(x: Op) -> Op:
    """Of its UTF-8."""
    return Text(dtype=WHOLE, operands=(x,), function="crc32")


def character_class(characters: Iterable[str]) -> str:
    """What stands between the brackets of a regular expression. A GLOB could not read its backslashes."""
    ranges: list[list[int]] = []
    for code in sorted(map(ord, characters)):
        if ranges and ranges[-1][1] == code - 1:
            ranges[-1][1] = code
        else:
            ranges.append([code, code])
    written = [[re.sub(r"[][\\^&-]", r"\\\g<0>", chr(end)) for end in dict.fromkeys(ends)] for ends in ranges]
    return "".join(map("-".join, written))


def _edited(function: TextFunction, x: Op, old: str = "", new: str = "") -> Op:
    return Text(dtype=TEXT, operands=(x,), function=function, old=old, new=new)


def in_other_functions(op: Text) -> Op | None:
    (x,) = op.operands
    match op.function:
        case "only":
            return matches(x, Pattern(f"[{op.old}]*", ()))
        case "decimal":
            return number(joined(x, op.new) if op.new else x)
        case "integer":
            return number(x).only_if(number(x) < 2.0**53).cast(WHOLE)
    return None


def by_replacement(op: Text) -> dict[str, str]:
    """The characters of a translation, under the text that they become."""
    found: dict[str, str] = defaultdict(str)
    for place, old in enumerate(op.old):
        found[op.new[place : place + 1]] += old
    return found
