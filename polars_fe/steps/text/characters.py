"""Cleaning the characters of a text, and counting them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import TEXT
from polars_fe.columns.names import Schema
from polars_fe.ops.core import Field, Op, in_two_forms
from polars_fe.ops.text import count, joined, length, replaced, struck, translated, trimmed
from polars_fe.protocol.bases.column import StatelessStep
from polars_fe.protocol.options import check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Adding
from polars_fe.steps.text.alphabet import (
    END,
    HANGUL,
    IDEOGRAPHS,
    START,
    after,
    changes,
    checked,
    single_spaced,
    spaced_words,
    those_in,
)
from polars_fe.steps.text.terms import LETTERS, UNSPACED

_INVISIBLE = r"[[\p{Cc}\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]--\s]"
_REPLACEMENTS = {
    # In other scripts a mark is part of the letter.
    "accents": [(r"([\p{Latin}\p{Greek}])\p{Mn}+", "${1}")],
    "punctuation": [("['\u2019]", ""), (r"[\p{P}\p{S}]", " ")],
    "digits": [(r"\d", " ")],
}

Length = Literal["characters", "words", "letters", "capitals", "digits", "punctuation", "lines"]

_COUNTED = {
    "words": f"{LETTERS}|[{UNSPACED}]",
    "letters": r"\p{L}",
    "capitals": r"\p{Lu}",
    "digits": r"\d",
    "punctuation": r"[\p{P}\p{S}]",
    "lines": r"[^\r\n]+",
}


class CleanText(StatelessStep, accepts=TEXT):
    """Bring text to one spelling: plain characters, single spaces, none at the ends, and lower case.

    Full-width and other compatible characters become the usual ones (NFKC), and invisible ones are removed. Text that
    ends up blank is null.

    Options:

    - `lowercase`: Whether to turn letters into lower case.
    - `remove`: A list of what else to remove: "accents", "punctuation" (with symbols) and "digits".

    >>> names = pl.DataFrame({"name": ["  Café   No.1 ", "CAFE no 1", "?"]})
    >>> names.fe.clean_text("name", remove=["accents", "punctuation"])["name"].to_list()
    ['cafe no 1', 'cafe no 1', None]
    """

    lowercase: bool = True
    remove: Sequence[Literal["accents", "punctuation", "digits"]] = ()

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.String()

    def operate(self, x: Field) -> Op:
        def meaning(text: Op) -> Op:
            cleaned = single_spaced(translated(text.cast(pl.String()), changes(self._cleaned)))
            return checked(x, cleaned.only_if(length(cleaned) > 0))

        return in_two_forms(lambda x: self._cleaned(x.expr.cast(pl.String)).replace("", None), meaning, x, pl.String())

    def _cleaned(self, text: pl.Expr) -> pl.Expr:
        decomposed = _unless_ascii(text).str.replace_all(_INVISIBLE, "").str.normalize("NFKD")
        as_ascii = self._removed(text.str.replace_all(_INVISIBLE, ""))
        text = self._removed(decomposed).str.normalize("NFC").fill_null(as_ascii)
        text = text.str.replace_all(r"\s{2,}|[\s-- ]", " ").str.strip_chars()
        return text.str.to_lowercase() if self.lowercase else text

    def _removed(self, text: pl.Expr) -> pl.Expr:
        for kind in self.remove:
            for pattern, replacement in _REPLACEMENTS[kind]:
                text = text.str.replace_all(pattern, replacement)
        return text


def _unless_ascii(text: pl.Expr) -> pl.Expr:
    """The text, with null for ASCII. Normalizing that changes nothing, and would take most of a verb's time."""
    return pl.when(text.str.len_bytes() != text.str.len_chars()).then(text)


class DeriveLengths(Adding, accepts=TEXT, by_column=True):
    """Add Int32 columns `{column}_{stat}` that count what a text has: by default its characters and its words.

    Spaces at the ends do not count. In Chinese, each character is a word. Missing text gives nulls.

    Options:

    - `stats`: What to count: a list of "characters", "words", "letters", "capitals", "digits", "punctuation" (with
      symbols) and "lines" (that are not empty).

    >>> notes = pl.DataFrame({"note": ["Can't pay now!", "已还款", None]})
    >>> notes.fe.derive_lengths("note").drop("note").to_dict(as_series=False)
    {'note_characters': [14, 3, None], 'note_words': [3, 3, None]}
    """

    stats: Sequence[Length] = ("characters", "words")

    def check_options(self) -> None:
        check_listed("stats", self.stats)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        return [Output(f"{name}_{stat}", pl.Int32(), source=name) for name in columns for stat in self.stats]

    def operate(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Iterable[Op]:
        for name in fitted.columns:
            text = in_two_forms(_normalized, partial(_normalized_outside, inputs[name]), inputs[name], pl.String())
            for stat in self.stats:
                yield in_two_forms(partial(_counted, stat), partial(_counted_outside, stat), text, pl.Int32())


def _normalized(x: Column) -> pl.Expr:
    text = x.expr.cast(pl.String)
    return _unless_ascii(text).str.normalize("NFKC").fill_null(text).str.strip_chars()


def _counted(stat: Length, x: Column) -> pl.Expr:
    return (x.expr.str.len_chars() if stat == "characters" else x.expr.str.count_matches(_COUNTED[stat])).cast(pl.Int32)


@cache
def _compatible() -> dict[str, str]:
    return changes(lambda text: text.str.normalize("NFKC"))


def _normalized_outside(x: Field, text: Op) -> Op:
    return checked(x, trimmed(translated(text.cast(pl.String()), _compatible())))


def _counted_outside(stat: Length, text: Op) -> Op:
    characters = after(_compatible())
    if stat == "words":
        ideographs = length(text) - length(struck(text, IDEOGRAPHS))
        found = ideographs + _runs(spaced_words(text, characters), " ")
    elif stat == "lines":
        found = _runs(replaced(text, "\r", "\n"), "\n")
    elif stat == "characters":
        found = length(text)
    else:
        rest = translated(text, dict.fromkeys(those_in(characters, _COUNTED[stat]), ""))
        found = length(text) - length(struck(rest, IDEOGRAPHS + HANGUL) if stat == "letters" else rest)
    return found.cast(pl.Int32())


def _runs(text: Op, gap: str) -> Op:
    """How many stretches without a `gap` a text has."""
    return count(replaced(replaced(joined(START, text, END), gap, END + START), START + END), START)
