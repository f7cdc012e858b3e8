"""Matching the keys of a frame to those of another table."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import levels_of, plain_spelling, position
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.bases.ordered import spelled_once
from polars_fe.runtime.frames import collect, column_of

_ENOUGH_KEYS = 5
"""So many keys show how a column is spelled."""


class Matches(NamedTuple):
    keys: pl.DataFrame
    """Those that the frame has too, as the table spells them, with the number of their `entity`."""
    sizes: Integers
    """How many rows each entity has in the table."""
    of_rows: pl.Series
    """For each row of the frame, its entity, or null."""


def check_comparable(name: str, own: pl.DataType, other_name: str, other: pl.DataType) -> None:
    kinds = {kind_of(own), kind_of(other)} - {"null"}
    if len(kinds) > 1 and kinds != {"date", "datetime"}:
        problem = f"is {own}, but the other table's {other_name!r} is {other}, so no key could match"
        raise FeatureError(f"{problem}; convert one of them", column=name)


def loose_keys(rows: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """The text keys in which no two values differ only by spelling. There, all spellings of a value are one entity."""
    return [name for name in names if kind_of(rows.schema[name]) == "text" and spelled_once(rows, name)]


def match(
    rows: pl.DataFrame, names: Sequence[str], loose: Collection[str], table: pl.LazyFrame, keys: Sequence[str]
) -> Matches:
    """`names` are columns of `rows`, and `keys` of `table`. A missing key matches nothing."""
    counts = collect(table.group_by(keys).agg(rows=pl.len().cast(pl.Int64)).drop_nulls(), streaming=True)
    ours, theirs = {}, {}
    for name, key in zip(names, keys, strict=True):
        own, others = rows[name].to_frame("key"), counts[key].to_frame("key")
        is_text = kind_of(own["key"].dtype) == kind_of(others["key"].dtype) == "text"
        if is_text and name in loose:
            own, others = (each.select(plain_spelling(pl.col("key").cast(pl.String))) for each in (own, others))
        levels, code = levels_of(others, "key"), f"{key}_code"
        ours[code], theirs[code] = (_places(each, levels) for each in (own, others))
        if is_text and ours[code].null_count() == rows.height:
            _check_spelling(name, levels_of(rows, name).drop_nulls(), levels_of(counts, key))
    codes, asked, counted = list(ours), pl.LazyFrame(ours), counts.with_columns(**theirs).lazy()
    sizes = counted.group_by(codes).agg(pl.col("rows").sum())
    # In the frame's order: the results for a frame that is sorted by key then need no moving.
    entities = asked.unique(maintain_order=True).join(sizes, on=codes, maintain_order="left")
    numbered = collect(entities.with_row_index("entity"))
    of_rows = asked.join(numbered.lazy(), on=codes, how="left", maintain_order="left").select("entity")
    found = counted.join(numbered.lazy(), on=codes).select(*keys, "entity")
    return Matches(collect(found), numbered["rows"].to_numpy(), collect(of_rows).to_series())


def _places(values: pl.DataFrame, levels: pl.Series) -> pl.Series:
    if levels.is_empty() or values["key"].dtype == pl.Null:
        return pl.Series(dtype=pl.UInt32).extend_constant(None, values.height)
    return column_of(values, position(Column.of("key", values.schema), levels))


def _check_spelling(name: str, own: pl.Series, others: pl.Series) -> None:
    """No key matches. That is right for new customers, and wrong if the two tables write their keys differently."""
    ours, theirs = _forms(own), _forms(others)

    def shared(form: str, other_form: str | None = None) -> pl.Series:
        return ours[form].is_in(theirs[other_form or form].implode())

    many = min(own.len(), others.len()) >= _ENOUGH_KEYS
    if shared("signs").any():
        respelled = shared("parts").any() or (many and not shared("prefix").any() and shared("ending").all())
    else:
        forms = [("parts", "parts"), ("bare", "bare"), ("parts", "ending"), ("ending", "parts")]
        respelled = many or any(shared(*pair).any() for pair in forms)
    if respelled:
        problem = f"no key matches the other table's: it has {quote(own, 3)}, and the table has {quote(others, 3)}"
        raise FeatureError(f"{problem}; spell them alike, with the same prefix, zeros and signs", column=name)


def _forms(keys: pl.Series) -> pl.DataFrame:
    """Each key's words and numbers without leading zeros, and which `signs` it has: digits, letters and others."""
    plain = plain_spelling(pl.col("key")).str.replace(r"\.0+$", "")
    parts = plain.str.replace_all(r"(^|[^0-9])0+([0-9])", "${1}${2}").str.extract_all(r"[0-9]+|\p{L}+")
    forms = {
        "parts": parts.list.join(" "),
        "prefix": parts.list.first(),
        "ending": parts.list.last(),
        "bare": plain.str.replace_all(r"[\W_]", ""),
        "signs": plain.str.contains("[0-9]") + 2 * plain.str.contains(r"\p{L}") + 4 * plain.str.contains(r"[\W_]"),
    }
    return collect(keys.to_frame("key").lazy().select(**forms))
