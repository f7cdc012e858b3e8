"""The base of the text encoders, and those that give a column for each word, tag or hash bucket."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, TEXT, kind_of
from polars_fe.columns.names import Schema, as_list, check_kinds
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, error_context
from polars_fe.kernels.arrays import Floats
from polars_fe.ops.core import Field, Op, case, named, whole
from polars_fe.ops.models import total
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.text import count, crc32, joined, joined_items, length, replaced, struck, translated, trimmed
from polars_fe.protocol.bases.widening import Expanding
from polars_fe.protocol.options import Count, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context, Fitted, State
from polars_fe.runtime.frames import column_of, frame_of
from polars_fe.steps.derive.text import level_outside, level_text
from polars_fe.steps.text.alphabet import END, IDEOGRAPHS, START, after, changes, checked, spaced_words
from polars_fe.steps.text.terms import (
    LONGEST_RUN,
    UNSPACED,
    Terms,
    commonest,
    distinct_values,
    listed_terms,
    plain_text,
    tf_idf,
    with_rarity,
    words_in,
)
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import LevelCounts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Learned = TypeVar("Learned")
Encoded = Iterable[NDArray[Any]]
"""An array for each output, with a value for each text."""

_BETWEEN = "\x1f"
"""ASCII's unit separator, which stands between tags whatever the input had."""
_BRACKETED = r"(?s)^\s*[\[{](.*)[\]}]\s*$"
_QUOTED = """^(?:"(.*)"|'(.*)')$"""


class TextEncoder(Expanding[State], accepts=TEXT, costly=True, encodes=True):
    """A verb that encodes each distinct text of a batch once. It supplies `output_names` and `encode`."""

    def as_text(self, x: Column) -> pl.Expr:
        return x.expr.cast(pl.String)

    def encode(self, texts: pl.Series, column: str, state: State) -> Encoded:
        """The outputs for distinct texts, of which one may be null."""
        raise NotImplementedError

    def build(self, plan: Plan, fitted: Fitted[State]) -> Mapping[str, pl.Expr]:
        results: dict[str, pl.Expr] = {}
        for column in fitted.columns:
            if outputs := dict.fromkeys(self.output_names(column, fitted.state), self.output_dtype):
                inputs = {"text": self.as_text(plan.column(column))}
                results |= plan.call(self.verb, partial(self._apply, column, fitted), inputs, outputs, rowwise=True)
        return results

    def _apply(self, column: str, fitted: Fitted[State], batch: pl.DataFrame) -> pl.DataFrame:
        texts, places = distinct_values(batch["text"])
        outputs = zip(self.output_names(column, fitted.state), self.encode(texts, column, fitted.state), strict=True)
        by_text = frame_of(pl.Series(name, values).cast(self.output_dtype) for name, values in outputs)
        return by_text[places]


class VocabularyEncoder(TextEncoder[Mapping[str, Learned]]):
    """An encoder that learns from each column's distinct texts and their counts, and only then knows its outputs."""

    weight: str | None = None

    width_remedy: ClassVar[str]
    """How to get fewer outputs, for the error when there are too many."""

    def learn(self, texts: pl.Series, counts: Floats) -> Learned:
        raise NotImplementedError

    def endings(self, learned: Learned) -> Iterable[object]:
        """What follows the column's name in the name of each output."""
        raise NotImplementedError

    def summary(self, learned: Learned) -> pl.DataFrame:
        """A row of the table for each output."""
        raise NotImplementedError

    def operate(self, x: Field, learned: Learned) -> Sequence[Op]:
        """The outputs for a runtime other than polars."""
        raise NoForm("")

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Mapping[str, Learned]]) -> Mapping[str, Op]:
        results: dict[str, Op] = {}
        for column, learned in fitted.state.items():
            with error_context(column=column):
                names = self.output_names(column, fitted.state)
                made = self.operate(inputs[column], learned) if names else ()
            results.update(zip(names, (each.cast(self.output_dtype) for each in made), strict=True))
        return results

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return LevelCounts(columns, self.weight, as_rows=True)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Mapping[str, Learned]:
        state, width = {}, 0
        for name in columns:
            levels = found[name].drop_nulls("level")
            with error_context(column=name):
                texts = column_of(levels, self.as_text(Column(name, pl.col("level"), levels.schema["level"])))
                state[name] = self.learn(texts, levels["count"].to_numpy().astype(np.float64))
                width += len(self.output_names(name, state))
                self.check_width(width, self.width_remedy)
        return state

    def output_names(self, column: str, state: Mapping[str, Learned] | None) -> Sequence[str]:
        assert state is not None
        return [f"{self.stem(column)}_{ending}" for ending in self.endings(state[column])]

    def learned_table(self, fitted: Fitted[Mapping[str, Learned]]) -> pl.DataFrame:
        tables = []
        for column, learned in fitted.state.items():
            outputs = self.output_names(column, fitted.state)
            names = {"column": [column] * len(outputs), "output": outputs}
            tables.append(pl.DataFrame(names, dict.fromkeys(names, pl.String)).hstack(self.summary(learned)))
        return pl.concat(tables)


@cache
def _plain_changes() -> dict[str, str]:
    return changes(plain_text)


def _without(x: Field, text: Op, parts: Sequence[str] = ()) -> Op:
    """`text`, which fails if it has one of these parts, or a padding that only `plain_text` would remove."""
    padded = [each for space in " \t\n\r" for each in (f"{space}|", f"|{space}")]
    rest = reduce(replaced, [*parts, *padded, "\u200b", "\ufeff"], text)
    return named(x.name, checked(x, text, length(rest) < length(text)))


def _dense_columns(matrix: "csr_array") -> Encoded:
    """The columns of a sparse matrix, one at a time, so that the whole matrix is never dense."""
    by_column = matrix.tocsc()
    for start, stop in zip(by_column.indptr[:-1], by_column.indptr[1:], strict=True):
        column = np.zeros(matrix.shape[0], matrix.dtype)
        column[by_column.indices[start:stop]] = by_column.data[start:stop]
        yield column


class EncodeWords(VocabularyEncoder[pl.DataFrame]):
    """Put a Float64 column `{column}_word_{word}` for each of the commonest words in a text's place, with its TF-IDF.

    Case and punctuation do not count. In Chinese, each character and each pair of characters is a word. A row's values
    have a sum of squares of 1, or are zeros if it is missing or has none of the words. On a LazyFrame it
    fits when called. Before a row is scaled, a value is the word's count × (ln((1 + n) / (1 + d)) + 1), where d of the
    n texts have the word.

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
    width_remedy = "lower `max_words`"

    def learn(self, texts: pl.Series, counts: Floats) -> pl.DataFrame:
        return with_rarity(commonest(words_in(texts), counts, self.min_count)[: self.max_words], counts.sum())

    def encode(self, texts: pl.Series, column: str, state: Mapping[str, pl.DataFrame]) -> Encoded:
        return _dense_columns(tf_idf(words_in(texts), state[column]))

    def operate(self, x: Field, learned: pl.DataFrame) -> Sequence[Op]:
        text = named("plain", translated(x.cast(pl.String()), _plain_changes()))
        words, ideograph = spaced_words(text, after(_plain_changes())), f"[{UNSPACED}]"
        weights = []
        for term, idf, is_unspaced in learned.select("term", "idf", has=pl.col("term").str.contains(ideograph)).rows():
            if is_unspaced and term[0] == term[1:]:  # Such pairs overlap.
                times = count(replaced(text, term[0], START + END), END + START)
            else:
                times = count(text, term) if is_unspaced else count(words, f" {term} ")
            weights.append(named(term, times.fill(0.0) * idf))
        is_cut = count(struck(text, IDEOGRAPHS, START), START * (LONGEST_RUN + 1)) > 0
        size = named("size", checked(x, total([each * each for each in weights]).sqrt(), is_cut))
        return [(each / size).fill(0.0) for each in weights]

    def endings(self, learned: pl.DataFrame) -> Iterable[object]:
        return (f"word_{word}" for word in learned["term"])

    def summary(self, learned: pl.DataFrame) -> pl.DataFrame:
        return learned.rename({"term": "word"})


class EncodeTags(VocabularyEncoder[pl.DataFrame], accepts=TEXT | {"other"}):
    """Put a UInt8 column `{column}_{tag}` for each tag in the place of a List column, or of text such as `tv, wifi`.

    Brackets around the text and quotes around a tag are dropped, so `['tv', 'wifi']` is read in the same way. Case and
    padding do not count. The commonest tags come first. A missing value gives zeros, and an unseen tag is ignored. On a
    LazyFrame it fits when called.

    Options:

    - `separator`: The text between tags, or a list of such texts.
    - `min_count`: A tag that is in fewer rows than this gets no column.

    >>> pl.DataFrame({"has": ["TV, wifi", "wifi", None]}).fe.encode_tags("has").to_dict(as_series=False)
    {'has_wifi': [1, 1, 0], 'has_tv': [1, 0, 0]}
    """

    separator: str | Sequence[str] = (",", ";", "|", "，", "；", "、")
    min_count: Count = 1

    width_remedy = "raise `min_count`, use encode_hash with `words=True`"

    def check_options(self) -> None:
        check_listed("separator", as_list(self.separator))
        if "" in as_list(self.separator):
            raise FeatureError("`separator` must not be empty; give the text between tags, such as ','")

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            _check_dtype(name, schema[name])

    def as_text(self, x: Column) -> pl.Expr:
        _check_dtype(x.name, x.dtype)
        if kind_of(x.dtype) == "other":
            return x.expr.cast(pl.List(pl.String)).list.join(_BETWEEN)
        separators = sorted(as_list(self.separator), key=len, reverse=True)
        text = x.expr.cast(pl.String).str.replace(_BRACKETED, "${1}")
        return text.str.replace_all("|".join(map(pl.escape_regex, separators)), _BETWEEN)

    def learn(self, texts: pl.Series, counts: Floats) -> pl.DataFrame:
        return commonest(_tags(texts), counts, self.min_count)

    def encode(self, texts: pl.Series, column: str, state: Mapping[str, pl.DataFrame]) -> Encoded:
        return _dense_columns(_tags(texts).among(state[column]["term"]) > 0)

    def operate(self, x: Field, learned: pl.DataFrame) -> Sequence[Op]:
        if not isinstance(dtype := x.dtype, pl.List | pl.Array):
            text = self._marked(x)
        elif kind_of(dtype.inner) == "text":  # type: ignore[arg-type]
            text, x = joined(START, joined_items(x, END + START), END), named(x.name, joined_items(x, ","))
        else:
            raise NoForm(f"a list of {dtype.inner}")
        text = translated(text, _plain_changes())
        for padding in ("    ", "  ", " "):
            text = replaced(replaced(text, START + padding, START), padding + END, END)
        odd = [f"{quote}{space}" for quote in ("", "'", '"') for space in " \t\n\r"]
        text = _without(x, text, [*(START + each for each in odd), *(each[::-1] + END for each in odd)])
        results = []
        for tag in learned["term"]:
            quotes = ["'", '"'] if re.match(_QUOTED, tag) else ["", "'", '"']
            times = total([count(text, f"{START}{quote}{tag}{quote}{END}") for quote in quotes])
            results.append((times > 0).fill(False))
        return results

    def _marked(self, x: Field) -> Op:
        """The text without its brackets, and with each tag between `START` and `END`."""
        text = joined(START, trimmed(x.cast(pl.String())), END)
        opened = replaced(replaced(text, START + "{", START + "["), "}" + END, "]" + END)
        bare = replaced(replaced(opened, START + "[", START), "]" + END, END)
        text = case([((length(text) - length(bare)).eq(2), bare)], text)
        for separator in sorted(as_list(self.separator), key=len, reverse=True):
            text = replaced(text, separator, END + START)
        return text

    def endings(self, learned: pl.DataFrame) -> Iterable[object]:
        return learned["term"]

    def summary(self, learned: pl.DataFrame) -> pl.DataFrame:
        return learned.rename({"term": "tag"})


def _tags(texts: pl.Series) -> Terms:
    tag = plain_text(pl.element()).str.replace(_QUOTED, "${1}${2}").str.strip_chars()
    return Terms.of(listed_terms(texts, pl.col("text").str.split(_BETWEEN).list.eval(tag)), texts.len())


def _check_dtype(name: str, dtype: pl.DataType) -> None:
    if isinstance(dtype, pl.List | pl.Array):
        readable = dtype.inner.is_integer() or dtype.inner in (pl.String, pl.Categorical, pl.Enum, pl.Null)
    else:
        readable = kind_of(dtype) in TEXT
    if not readable:
        raise FeatureError(f"is {dtype}, but must be text, or a List of text or integers; convert it", column=name)


class EncodeHash(TextEncoder[None], accepts=SCALARS):
    """Put UInt8 columns `{column}_0`, `{column}_1`, ... in a column's place, with a 1 in the value's hash bucket.

    It learns nothing, so a new level needs no refit; but levels may share a bucket. The bucket is the CRC-32 of the
    value as trimmed, lower-case UTF-8 text, modulo `buckets`, and is the same on every machine and in every version.
    Missing or blank text gives zeros. Exports fail on the same values as those of `derive_cross`. Text is first
    normalized by NFKC, and the number 7 has the bucket of the text `7`.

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
        return _dense_columns(terms.gathered(pl.Series(hashes % self.buckets), self.buckets) > 0)

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        if self.words:
            raise NoForm("`words=True`")
        results = {}
        for column in fitted.columns:
            text = named(column, level_outside(inputs[column], inputs[column]))
            plain = _without(text, trimmed(translated(text, _plain_changes())))
            bucket = named("bucket", whole("%", crc32(plain), self.buckets).only_if(length(plain) > 0))
            for place, name in enumerate(self.output_names(column, None)):
                results[name] = bucket.eq(place).fill(False).cast(self.output_dtype)
        return results
