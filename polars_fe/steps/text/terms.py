"""Cutting texts into terms, which are words, runs of characters or tags, and counting those."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.codes import numbered_values
from polars_fe.columns.levels import plain_spelling
from polars_fe.columns.weights import rounded_totals
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.frames import collect, column_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
"""The scripts that put no spaces between words."""
LETTERS = rf"[\w--{UNSPACED}]+(?:['’][\w--{UNSPACED}]+)*"
"""A word of any other script, such as `don't`."""
LONGEST_RUN = 100
"""A longer run of characters is cut in pieces, since the time to slice it grows with the square of its length."""

_TERM = pl.col("term")


class Terms(NamedTuple):
    """Which terms some texts have."""

    distinct: pl.Series
    counts: "csr_array"
    """A row for each text, and a column for each distinct term."""

    @classmethod
    def of(cls, found: pl.LazyFrame, texts: int) -> "Terms":
        """Count the terms of so many texts, from the `row` and `term` of each occurrence."""
        from scipy.sparse import csr_array

        rows, terms = collect(found.select("row", "term"))
        distinct, places = distinct_values(terms)
        ones = np.ones(len(places), np.float32)
        return cls(distinct, csr_array((ones, (rows.to_numpy(), places)), shape=(texts, distinct.len())))

    def among(self, vocabulary: pl.Series) -> "csr_array":
        """The counts with a column for each term of `vocabulary`."""
        return self.gathered(_places(self.distinct, vocabulary), vocabulary.len())

    def gathered(self, places: pl.Series, width: int) -> "csr_array":
        """The counts with each distinct term added to the column at its place, or left out if that is null."""
        from scipy.sparse import csr_array

        known = places.is_not_null().arg_true().to_numpy()
        entries = np.ones(len(known), np.float32), (known, places.drop_nulls().to_numpy())
        counts: csr_array = self.counts @ csr_array(entries, shape=(places.len(), width))
        return counts


def distinct_values(values: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct values, null among them, and the place of each value among those."""
    firsts, places = numbered_values(values)
    return values.alias("")[firsts], places.astype(np.int64)


def plain_text(text: pl.Expr) -> pl.Expr:
    """The text in lower case, with one spelling for all those that match one level."""
    # Most text is ASCII, and is spared the slow steps.
    is_odd = text.str.contains("[^ -{]")
    return pl.coalesce(plain_spelling(pl.when(is_odd).then(text)), text.str.strip_chars()).str.to_lowercase()


def listed_terms(texts: pl.Series, lists: pl.Expr) -> pl.LazyFrame:
    """A `row` and `term` for each item of `lists`, an expression of `text`."""
    rows = texts.to_frame("text").lazy().with_row_index("row")
    return rows.select("row", term=lists).explode("term").filter(_TERM != "")


def words_in(texts: pl.Series, word: str = LETTERS) -> Terms:
    """The matches of the pattern `word`. In a script without spaces, each character and each pair is a word."""
    plain = column_of(texts.to_frame("text"), plain_text(pl.col("text")).str.replace_all("’", "'", literal=True))
    found = listed_terms(plain, pl.col("text").str.extract_all(word))
    if plain.str.contains(f"[{UNSPACED}]").any():
        runs = listed_terms(plain, pl.col("text").str.extract_all(f"[{UNSPACED}]{{1,{LONGEST_RUN}}}"))
        found = pl.concat([found, _slices(runs, (1, 2))])
    return Terms.of(found, texts.len())


def ngrams_in(texts: pl.Series) -> Terms:
    """The runs of 3 and 4 characters in each word of the texts, where a word has a space at either end."""
    words = words_in(texts, rf"[^\s{UNSPACED}]{{1,{LONGEST_RUN}}}")
    # Texts share most of their words, so each distinct word is cut only once.
    padded = words.distinct.to_frame("term").lazy().with_row_index("row").with_columns(term=" " + _TERM + " ")
    ngrams = Terms.of(_slices(padded, (3, 4)), words.distinct.len())
    return Terms(ngrams.distinct, words.counts @ ngrams.counts)


def commonest(terms: Terms, weights: Floats, min_count: int = 1) -> pl.DataFrame:
    """Each `term` and the `count` of rows that have it, commonest first. A text stands for `weights` rows."""
    counts = pl.Series((terms.counts > 0).T @ weights, dtype=pl.Float64)
    # A text's weight is rounded already, so the sum has fewer good digits.
    counts = rounded_totals(counts, digits=10)
    table = pl.DataFrame({"term": terms.distinct, "count": counts})
    return table.filter(counts >= min_count).sort("count", "term", descending=[True, False])


def with_rarity(vocabulary: pl.DataFrame, rows: float) -> pl.DataFrame:
    """The vocabulary with each term's `idf` (inverse document frequency), as if one more row had every term."""
    return vocabulary.with_columns(idf=pl.Series(np.log((1 + rows) / (1 + vocabulary["count"].to_numpy())) + 1))


def tf_idf(terms: Terms, vocabulary: pl.DataFrame) -> "csr_array":
    """Each term's count times its `idf`, in rows of length 1."""
    matrix: csr_array = terms.among(vocabulary["term"]).astype(np.float64)
    matrix.sort_indices()  # Sums then take the same order, whichever texts share the batch.
    matrix.data *= vocabulary["idf"].to_numpy()[matrix.indices]
    lengths = np.sqrt(matrix.power(2) @ np.ones(matrix.shape[1]))
    matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
    return matrix


def _slices(found: pl.LazyFrame, sizes: Iterable[int]) -> pl.LazyFrame:
    """Every run of so many characters in each `term`, with its `row`."""
    parts = []
    for size in sizes:
        starts = pl.int_ranges(_TERM.str.len_chars().cast(pl.Int64) - size + 1)
        spread = found.with_columns(start=starts).explode("start").drop_nulls("start")
        parts.append(spread.select("row", _TERM.str.slice(pl.col("start"), size)))
    return pl.concat(parts)


def _places(terms: pl.Series, vocabulary: pl.Series) -> pl.Series:
    known = vocabulary.to_frame("term").lazy().with_row_index()
    return collect(terms.to_frame("term").lazy().join(known, on="term", how="left", maintain_order="left"))["index"]
