"""A fixed number of columns for any number of levels, with nothing to learn."""

import zlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, TEXT
from polars_fe.columns.names import Schema, check_kinds
from polars_fe.protocol.options import Count
from polars_fe.protocol.outputs import Output
from polars_fe.steps.derive.text import level_text
from polars_fe.steps.text.base import Encoded, TextEncoder, dense_columns
from polars_fe.steps.text.terms import Terms, listed_terms, plain_text, words_in


class EncodeHash(TextEncoder[None], accepts=SCALARS):
    """Put UInt8 columns `{column}_0`, `{column}_1`, ... in a column's place, with a 1 in the value's hash bucket.

    It learns nothing, so a new level needs no refit; but levels may share a bucket. The bucket is the CRC-32 of the
    value as trimmed, lower-case UTF-8 text, modulo `buckets`, and is the same on every machine and in every version.
    Missing or blank text gives zeros.

    Options:

    - `buckets`: The number of buckets, and so of new columns for each column.
    - `words`: If True, each word of a text marks its bucket, instead of the whole value.

    >>> pl.DataFrame({"shop": ["Aldi", "ALDI ", None]}).fe.encode_hash("shop", buckets=3).rows()
    [(0, 0, 1), (0, 0, 1), (0, 0, 0)]
    """

    buckets: Count = 32
    words: bool = False

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        self._check_count(columns)
        check_kinds(columns if self.words else [], schema, TEXT)

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        self._check_count(columns)  # A pipeline plans its outputs before it checks a schema.
        return super().outputs(schema, columns, state)

    def _check_count(self, columns: Sequence[str]) -> None:
        self.check_width(len(columns) * self.buckets, "lower `buckets`")

    def output_names(self, column: str, state: None) -> Sequence[str]:
        return [f"{self.stem(column)}_{bucket}" for bucket in range(self.buckets)]

    def as_text(self, x: Column) -> pl.Expr:
        return level_text(x)

    def encode(self, texts: pl.Series, column: str, state: None) -> Encoded:
        whole = pl.concat_list(plain_text(pl.col("text")))
        terms = words_in(texts) if self.words else Terms.of(listed_terms(texts, whole), texts.len())
        hashes = np.fromiter(map(zlib.crc32, terms.distinct.cast(pl.Binary)), np.int64, terms.distinct.len())
        return dense_columns(terms.gathered(pl.Series(hashes % self.buckets), self.buckets) > 0)
