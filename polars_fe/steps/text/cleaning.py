"""Bringing text to one spelling."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import TEXT
from polars_fe.protocol.bases.column import StatelessStep

_INVISIBLE = r"[[\p{Cc}\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]--\s]"
_REPLACEMENTS = {
    # In other scripts a mark is part of the letter.
    "accents": [(r"([\p{Latin}\p{Greek}])\p{Mn}+", "${1}")],
    "punctuation": [("['\u2019]", ""), (r"[\p{P}\p{S}]", " ")],
    "digits": [(r"\d", " ")],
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

    def express(self, x: Column) -> pl.Expr:
        text = x.expr.cast(pl.String).str.replace_all(_INVISIBLE, "").str.normalize("NFKD")
        for kind in self.remove:
            for pattern, replacement in _REPLACEMENTS[kind]:
                text = text.str.replace_all(pattern, replacement)
        text = text.str.normalize("NFC").str.replace_all(r"\s{2,}|[\s-- ]", " ").str.strip_chars()
        return (text.str.to_lowercase() if self.lowercase else text).replace("", None)
