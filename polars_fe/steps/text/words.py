"""A column for each common word."""

from collections.abc import Iterable, Mapping

import polars as pl

from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.options import Count
from polars_fe.steps.text.base import Encoded, VocabularyEncoder, dense_columns
from polars_fe.steps.text.terms import commonest, tf_idf, with_rarity, words_in


class EncodeWords(VocabularyEncoder[pl.DataFrame]):
    """Put a Float64 column `{column}_word_{word}` for each of the commonest words in a text's place, with its TF-IDF.

    Case and punctuation do not count. In Chinese, each character and each pair of characters is a word. A row's values
    have a sum of squares of 1, or are zeros if it is missing or has none of the words. On a LazyFrame it
    fits when called.

    Options:

    - `max_words`: The greatest number of words to take from a column. It takes those that are in the most rows.
    - `min_count`: A word that is in fewer rows than this gets no column.

    >>> jobs = pl.DataFrame({"job": ["Head nurse", "nurse", "Driver, bus", "driver", None]})
    >>> jobs.fe.encode_words("job").to_dict(as_series=False)
    {'job_word_driver': [0.0, 0.0, 1.0, 1.0, 0.0], 'job_word_nurse': [1.0, 1.0, 0.0, 0.0, 0.0]}
    """

    max_words: Count = 100
    min_count: Count = 2

    output_dtype = pl.Float64()

    def learn(self, texts: pl.Series, counts: Floats) -> pl.DataFrame:
        return with_rarity(commonest(words_in(texts), counts, self.min_count)[: self.max_words], counts.sum())

    def encode(self, texts: pl.Series, column: str, state: Mapping[str, pl.DataFrame]) -> Encoded:
        return dense_columns(tf_idf(words_in(texts), state[column]))

    def endings(self, learned: pl.DataFrame) -> Iterable[object]:
        return (f"word_{word}" for word in learned["term"])

    def summary(self, learned: pl.DataFrame) -> pl.DataFrame:
        return learned.rename({"term": "word"})

    def narrowing(self) -> str:
        return "lower `max_words`"
