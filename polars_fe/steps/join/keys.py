"""Matching the keys of a frame to those of another table."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import levels_of, pick, plain_spelling, position
from polars_fe.errors import FeatureError, quote
from polars_fe.runtime.frames import collect, column_of

_ALIKE = [{"date", "datetime"}, {"number", "boolean"}]
_ENOUGH_KEYS = 5
"""So many keys show how a column is spelled."""


class Matches(NamedTuple):
    entities: pl.DataFrame
    """The keys that both have, as the table spells them, with a number as `entity` and the table's `rows`."""
    of_rows: pl.Series
    """For each row of the frame, its entity, or null."""


def check_comparable(name: str, own: pl.DataType, other_name: str, other: pl.DataType) -> None:
    kinds = {kind_of(own), kind_of(other)} - {"null"}
    if len(kinds) > 1 and kinds not in _ALIKE:
        problem = f"is {own}, but the other table's {other_name!r} is {other}, so no key could match"
        raise FeatureError(f"{problem}; convert one of them", column=name)


def match(rows: pl.DataFrame, names: Sequence[str], table: pl.LazyFrame, keys: Sequence[str]) -> Matches:
    """`names` are columns of `rows`, and `keys` of `table`. A missing key matches nothing."""
    counts = collect(table.group_by(keys).agg(rows=pl.len().cast(pl.Int64)).drop_nulls(), streaming=True)
    spelled = {}
    for name, key in zip(names, keys, strict=True):
        x, levels = Column.of(name, rows.schema), levels_of(counts, key)
        if levels.is_empty() or x.dtype == pl.Null:
            spelled[key] = pl.Series(dtype=levels.dtype).extend_constant(None, rows.height)
            continue
        spelled[key] = column_of(rows, pick(levels, position(x, levels)))
        if levels.dtype == pl.String and spelled[key].null_count() == rows.height:
            _check_spelling(name, levels_of(rows, name).drop_nulls(), levels)
    own = pl.DataFrame(spelled).lazy()
    entities = collect(counts.lazy().join(own, on=keys, how="semi").with_row_index("entity"))
    found = own.join(entities.lazy(), on=keys, how="left", maintain_order="left")
    return Matches(entities, collect(found.select("entity")).to_series())


def _check_spelling(name: str, own: pl.Series, others: pl.Series) -> None:
    """No key matches. That is right for new customers, and wrong if the two tables write their keys differently."""
    ours, theirs = _loosely(own), _loosely(others)
    alike = any(
        one["whole"].is_in(other[form].implode()).any()
        for one, other in [(ours, theirs), (theirs, ours)]
        for form in ("whole", "ending")
    )
    unlike = min(own.len(), others.len()) >= _ENOUGH_KEYS and not ours["signs"].is_in(theirs["signs"].implode()).any()
    if alike or unlike:
        problem = f"no key matches the other table's: it has {quote(own, 3)}, and the table has {quote(others, 3)}"
        raise FeatureError(f"{problem}; spell them alike, with the same prefix, zeros and signs", column=name)


def _loosely(keys: pl.Series) -> pl.DataFrame:
    """Each key without signs and leading zeros, its last word or number, and the kinds of character that it has."""
    plain = plain_spelling(pl.col("key")).str.replace(r"\.0+$", "")
    whole = plain.str.replace_all(r"(^|[^0-9])0+([0-9])", "${1}${2}").str.replace_all(r"[\W_]", "")
    ending = plain.str.extract(r"([0-9]+|\p{L}+)$").str.replace(r"^0+([0-9])", "${1}")
    signs = plain.str.contains("[0-9]") + 2 * plain.str.contains(r"\p{L}") + 4 * plain.str.contains(r"[\W_]")
    return collect(keys.to_frame("key").lazy().select(whole=whole, ending=ending, signs=signs))
