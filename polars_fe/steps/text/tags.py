"""A column for each tag, of a list or of delimited text."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import TEXT, kind_of
from polars_fe.columns.names import Schema, as_list
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.options import Count, check_listed
from polars_fe.steps.text.base import Encoded, VocabularyEncoder, dense_columns
from polars_fe.steps.text.terms import Terms, commonest, listed_terms, plain_text

_BETWEEN = "\x1f"
"""ASCII's unit separator, which stands between tags whatever the input had."""
_BRACKETED = r"(?s)^\s*[\[{](.*)[\]}]\s*$"
_QUOTED = """^(?:"(.*)"|'(.*)')$"""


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
        return dense_columns(_tags(texts).among(state[column]["term"]) > 0)

    def endings(self, learned: pl.DataFrame) -> Iterable[object]:
        return learned["term"]

    def summary(self, learned: pl.DataFrame) -> pl.DataFrame:
        return learned.rename({"term": "tag"})

    def narrowing(self) -> str:
        return "raise `min_count`, use encode_hash with `words=True`"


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
