"""How long a text is, and what it is made of."""

from collections.abc import Iterable, Sequence
from typing import Literal

import polars as pl

from polars_fe.columns.dtypes import TEXT
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.protocol.options import check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.steps.derive.base import Construction
from polars_fe.steps.text.terms import LETTERS, UNSPACED

Length = Literal["characters", "words", "letters", "capitals", "digits", "punctuation", "lines"]

_COUNTED = {
    "words": f"{LETTERS}|[{UNSPACED}]",
    "letters": r"\p{L}",
    "capitals": r"\p{Lu}",
    "digits": r"\d",
    "punctuation": r"[\p{P}\p{S}]",
    "lines": r"[^\r\n]+",
}


class DeriveLengths(Construction, accepts=TEXT):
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

    def express(self, plan: Plan, fitted: Fitted[None]) -> Iterable[pl.Expr]:
        for name in fitted.columns:
            text = plan.keep(plan.column(name).expr.cast(pl.String).str.normalize("NFKC").str.strip_chars())
            for stat in self.stats:
                yield text.str.len_chars() if stat == "characters" else text.str.count_matches(_COUNTED[stat])
