"""The characters that the text verbs handle outside polars, where engines disagree on case, spaces and Unicode.

polars is asked what a verb makes of each of them, and an export then says just that. It fails on any other character.
"""

from collections.abc import Callable, Iterable

import polars as pl

from polars_fe.ops.core import Field, Op, fail, named
from polars_fe.ops.text import character_class, has_only, joined, replaced, struck, translated
from polars_fe.runtime.frames import column_of

_BLOCKS = (
    "\t\n", "\r\r", " ~", "\u00a0\u017f", "ȘȝΆΆΈΊΌΌΎΡΤώЀџ", "\u2000\u200b", "‐‧", "\u202f‰", "€€™™", "\u3000〄〈】",
    "\ufeff\ufeff！～￥￥",
)  # fmt: skip
CHARACTERS = "".join(
    chr(code)
    for ends in _BLOCKS
    for first, last in zip(ends[::2], ends[1::2], strict=True)
    for code in range(ord(first), ord(last) + 1)
)
"""Latin, Greek and Cyrillic letters and the usual signs. Σ is left out, as its lower case depends on its place."""
IDEOGRAPHS = "一-鿿ぁ-ゖァ-ヺ"
"""Chinese and Japanese. No verb changes these, and each is a word."""
HANGUL = "가-힣"
START, END = "\ue000", "\ue001"
"""Marks that no checked text holds."""


def checked(x: Field, result: Op, *unusual: Op) -> Op:
    """`result`, unless the text has another character, or one of the `unusual` tests is true."""
    is_wrong = ~has_only(x.cast(pl.String()), character_class(CHARACTERS) + IDEOGRAPHS + HANGUL)
    for test in unusual:
        is_wrong = is_wrong | test
    problem = "has {}, with a character or a padding that an export cannot handle; remove it first"
    return fail(result, named(f"{x.name} is unusual", is_wrong), x, problem)


def changes(function: Callable[[pl.Expr], pl.Expr]) -> dict[str, str]:
    """What a function of text makes of each character that it changes, where that stands between two letters."""
    rows = pl.DataFrame({"text": [f"x{each}x" for each in CHARACTERS]})
    results = column_of(rows, function(pl.col("text")))
    return {old: new[1:-1] for old, new in zip(CHARACTERS, results, strict=True) if new[1:-1] != old}


def those_in(characters: Iterable[str], pattern: str) -> list[str]:
    """Those that match a regular expression of polars."""
    each = pl.Series(sorted(set(characters)))
    return each.filter(each.str.contains(f"^(?:{pattern})$")).to_list()


def after(mapping: dict[str, str]) -> set[str]:
    """The characters that are left, or made, by `changes`."""
    return set("".join(mapping.get(each, each) for each in CHARACTERS))


def single_spaced(text: Op) -> Op:
    """With one space for each run of them, and none at the ends."""
    words = replaced(replaced(joined(START, text, END), " ", END + START), START + END)
    return replaced(replaced(replaced(words, END + START, " "), START), END)


def spaced_words(text: Op, characters: Iterable[str]) -> Op:
    """The words of `terms.LETTERS` in a text of these characters, each with a space of its own on either side."""
    others = set(characters).difference(those_in(characters, r"\w"), " '")
    text = struck(translated(text, dict.fromkeys(sorted(others), " ") | {"’": "'"}), IDEOGRAPHS, " ")
    text = joined(" ", text, " ")
    for loose in ("''", " '", "' "):
        text = replaced(text, loose, "  ")
    return named("words", replaced(text, " ", "  "))
