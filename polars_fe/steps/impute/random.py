"""Fills drawn from the observed values."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import Annotated, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, kind_of, widened_for
from polars_fe.columns.levels import pick
from polars_fe.columns.names import Columns, Schema, as_list
from polars_fe.columns.plan import Plan
from polars_fe.columns.weights import as_counts
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.in_polars import expression, fields
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.options import Count, Names, Seed
from polars_fe.protocol.roles import Role, Roles, names_by_role
from polars_fe.protocol.step import Context, Fitted
from polars_fe.records import Record
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import collect
from polars_fe.steps.numerics.draws import splitmix64_at
from polars_fe.summaries.base import Found, Rows, Summary, weights_of
from polars_fe.summaries.groups import Groups


class ValueDeck(Record):
    """The values that one column draws from, sorted by group and value, so that each group is one stretch of them."""

    values: pl.Series
    """The distinct values of each finest group."""
    counts: Integers
    starts: Integers
    """For each group, the first row of the stretch that it draws from."""
    sizes: Integers
    salt: int
    """Follows from the values, so that two columns missing in one row draw independently."""
    per_row: int = 1
    """What a row counts for in `counts` and `sizes`. It is more than 1 so that fractional weights can be whole."""


class ValueDecks(Record):
    groups: Groups
    decks: dict[str, ValueDeck]
    labels: list[str] | None = None
    """A single row without ids draws by all its values but these. With None it draws by its position."""


class ImputeRandom(
    ColumnStep[ValueDecks],
    accepts=SCALARS,
    moves_values=True,
    fills=True,
    ordered=True,
    reads_other_rows=lambda step: not step.roles.named(Role.INPUT),
):
    """Fill each gap with a value seen at fit, drawn as often as it was seen, which keeps the column's distribution.

    Infinities are never drawn. The saved step holds the distinct values and their counts.

    The draw follows from `seed` and the row's `ids`, which a pipeline may declare, so a row gets the same value alone
    and in any batch. Without ids or `using` it follows from the row's position in the frame. A single row has no
    position to go by, so its draw then follows from its other values.

    Options:

    - `by`: The column or columns whose groups the values are drawn from (hot-deck).
    - `using`: The columns that the draw follows from, in place of `ids`. Rows that are equal in them draw alike.
    - `ids`: The column or columns that identify a row, which `transform` then needs. By default they are those that the
      pipeline declares.

    >>> frame = pl.DataFrame({"id": [1, 2, 3, 4], "town": ["p", "p", "q", "q"], "rent": [700, None, 950, None]})
    >>> frame.fe.impute_random("rent", by="town", using="id")["rent"].to_list()
    [700, 700, 950, 950]
    """

    by: Names | None = None
    min_count: Count = 1
    fallback: bool = True
    using: Columns | None = None
    ids: Annotated[Names, Role.FOLD] | None = None
    seed: Seed = 0
    weight: str | None = None

    @cached_property
    def roles(self) -> Roles:
        """The ids are inputs too, since `transform` reads them. With `using`, they are not read at all."""
        names = names_by_role(self)
        if self.using is None:
            return Roles.of(names | {Role.INPUT: names.get(Role.FOLD, [])})
        return Roles.of(names | {Role.FOLD: []})

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return _CountsByGroup(columns, self.roles.keys, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> ValueDecks:
        decks = {name: self._deck(*found[name]) for name in columns}
        labels = sorted(context.labels) if context.in_pipeline else None
        return ValueDecks(groups=found[columns[0]][1], decks=decks, labels=labels)

    def build(self, plan: Plan, fitted: Fitted[ValueDecks]) -> Mapping[str, pl.Expr]:
        group = expression(fitted.state.groups.number(fields(plan, fitted.schema), fallback=self.fallback), plan)
        names = [_as_text(plan.column(name)) for name in self.roles.named(Role.INPUT)]
        identity = pl.concat_str(names, separator="\x1f") if names else self._position(plan, fitted.state.labels)
        identity = plan.keep(identity)

        def fill(x: Column) -> pl.Expr:
            deck = fitted.state.decks[x.name]
            if deck.values.is_empty():
                return x.value
            x = x.cast(widened_for(x.dtype, deck.values))
            place = self._draw(deck, identity, pl.when(x.missing).then(group))
            return x.filled(pick(deck.values.cast(x.dtype), place))

        return self.write(plan, fitted, fill)

    def learned_table(self, fitted: Fitted[ValueDecks]) -> pl.DataFrame:
        rows = []
        for name, deck in fitted.state.decks.items():
            rows.append((name, round(deck.sizes[0] / deck.per_row), deck.values.n_unique()))
        return pl.DataFrame(rows, schema=["column", "count", "distinct"], orient="row")

    def _position(self, plan: Plan, labels: list[str] | None) -> pl.Expr:
        """Each row's number. A single row gets a hash of its values, or all such rows would draw alike."""
        if labels is None:
            return pl.int_range(pl.len())
        texts = [pl.lit("")]
        for x in map(plan.column, sorted(plan.schema.keys() - set(labels))):
            if kind_of(x.dtype) in SCALARS:
                x = x._replace(expr=x.expr.first())
                x = x.cast(pl.Float64()) if x.dtype.is_float() else x
                texts.append(pl.when(~x.missing).then(_as_text(x)))
        values = pl.concat_str(texts, separator="\x1f", ignore_nulls=True)
        hashed = map_columns(
            self.verb, lambda row: pl.Series(_as_integers(row["values"])), {"values": values}, pl.UInt64(), rowwise=True
        )
        return pl.when(pl.len() == 1).then(hashed).otherwise(pl.int_range(pl.len(), dtype=pl.UInt64))

    def _deck(self, seen: pl.DataFrame, groups: Groups, per_row: int) -> ValueDeck:
        values, counts = seen["value"], seen["len"].to_numpy().astype(np.int64)
        tiers, owners = [], seen["group"].to_numpy().astype(np.int64)
        for tier in reversed(groups.tiers):
            tiers.append(np.bincount(owners, counts, tier.paths.len()).astype(np.int64))
            owners = tier.parents[owners]
        tiers = [counts.sum(keepdims=True), *reversed(tiers)]
        sizes, starts = np.concatenate(tiers), np.concatenate([np.cumsum(tier) - tier for tier in tiers])
        source = groups.fallback_groups(sizes >= (self.min_count * per_row if self.fallback else 0))
        sample = values.gather_every(values.len() // 64 + 1)
        sample = sample.cast(pl.Float64) if values.dtype.is_numeric() else sample.to_physical()
        salt = zlib.crc32(counts.astype("<i8").tobytes(), zlib.crc32(ascii(sample.to_list()).encode()))
        return ValueDeck(
            values=values, counts=counts, starts=starts[source], sizes=sizes[source], salt=salt, per_row=per_row
        )

    def _draw(self, deck: ValueDeck, identity: pl.Expr, group: pl.Expr) -> pl.Expr:
        """A place among the deck's values, for the rows that have a `group` with values."""
        ends = np.cumsum(deck.counts)

        def draw(batch: pl.DataFrame) -> pl.Series:
            groups = batch["group"].cast(pl.Int64).fill_null(-1).to_numpy()
            rows = np.flatnonzero((groups >= 0) & (deck.sizes[groups] > 0))
            chance = splitmix64_at(_as_integers(batch["identity"].gather(rows)), self.seed << 32 | deck.salt)
            offsets = (chance % deck.sizes[groups[rows]].astype(np.uint64)).astype(np.int64)
            places = np.full(batch.height, np.nan)
            places[rows] = np.searchsorted(ends, deck.starts[groups[rows]] + offsets, side="right")
            return pl.Series(places, nan_to_null=True).cast(pl.UInt32)

        return map_columns(self.verb, draw, {"identity": identity, "group": group}, pl.UInt32(), rowwise=True)


class _CountsByGroup(Summary[None]):
    """Finds, for each column, the sorted counts of its finite values by group, the groups, and `per_row`."""

    def __init__(self, columns: Sequence[str], keys: Sequence[str], weight: str | None) -> None:
        super().__init__(columns, [*keys, *as_list(weight)])
        self._keys, self._weight = keys, weight

    def of(self, rows: Rows, columns: Sequence[str]) -> Found:
        groups, places = rows.beside.grouped(*self._keys) if self._keys else (Groups(tiers=[]), pl.lit(0))
        weights = weights_of(rows, self._weight)
        counts, per_row = (None, 1) if weights is None else _whole_counts(weights)
        found = {}
        for name in columns:
            alone = rows.frame[name].to_frame("value")
            x = Column.of("value", alone.schema).finite
            x = x.cast(pl.String()) if kind_of(x.dtype) == "text" else x
            seen, count = alone.lazy().select(group=places, value=x.expr), pl.len()
            if counts is not None:
                seen, count = seen.with_columns(count=counts).filter(pl.col("count") > 0), pl.col("count").sum()
            seen = seen.drop_nulls().group_by("group", "value").agg(len=count)
            found[name] = (collect(seen.sort("group", "value")), groups, per_row)
        return found


def _whole_counts(weights: Floats) -> tuple[pl.Series, int]:
    """Whole numbers in proportion to the weights, whose sum is exact in floats; and what one row counts for."""
    counts, used = np.zeros(len(weights)), weights > 0
    counts[used] = as_counts(weights[used])
    room = 2.0**52 / max(counts.max(initial=0) * len(counts), 1)
    per_row = max(int(min(room, 2**20)), 1) if (counts % 1).any() else 1
    return pl.Series(np.ceil(counts * min(per_row, room)).astype(np.int64)), per_row


def _as_text(x: Column) -> pl.Expr:
    """The same text for a value in any dtype of its kind."""
    value = x.expr.dt.epoch("us") if kind_of(x.dtype) in ("datetime", "zoned datetime") else x.value
    text = (x.expr.dt.total_microseconds() if x.dtype == pl.Duration else value).cast(pl.String)
    fractional = x.dtype.is_float() or x.dtype.is_decimal()
    return (text.str.replace(r"(\.\d*[1-9])0+$|\.0+$", "${1}") if fractional else text).fill_null("")


def _as_integers(identities: pl.Series) -> NDArray[np.uint64]:
    if identities.dtype != pl.String:
        return identities.to_numpy().astype(np.uint64)
    # polars' own hash changes between its versions.
    return np.frombuffer(b"".join(blake2b(text.encode(), digest_size=8).digest() for text in identities), "<u8")
