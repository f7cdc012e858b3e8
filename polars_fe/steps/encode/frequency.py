"""Encoders that go by how often each level occurs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import SCALARS, widened_for
from polars_fe.columns.names import Schema
from polars_fe.columns.scalars import Scalar, as_series
from polars_fe.errors import error_context
from polars_fe.ops.core import Field, Op
from polars_fe.ops.tables import look_up
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.options import Share
from polars_fe.protocol.step import Context, Fitted
from polars_fe.runtime.frames import frame_of
from polars_fe.steps.encode.levels import as_text, level_table
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.groups import group_rows
from polars_fe.summaries.values import LevelCounts

Counts = Mapping[str, pl.DataFrame]


class CountingEncoder(ColumnStep[Counts], accepts=SCALARS, matches_values=True, by_column=True, encodes=True):
    """A verb that learns each level's count and share."""

    weight: str | None = None

    def operate(self, x: Field, counts: pl.DataFrame, dtype: pl.DataType) -> Op:
        """The result, given the column's counts and its `dtype` at fit."""
        raise NotImplementedError

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return LevelCounts(columns, self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> Counts:
        return {name: found[name] for name in columns}

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Counts]) -> Mapping[str, Op]:
        return self.each(inputs, fitted, lambda x: self.operate(x, fitted.state[x.name], fitted.schema[x.name]))

    def learned_table(self, fitted: Fitted[Counts]) -> pl.DataFrame:
        return level_table(fitted.state)


class EncodeFrequency(CountingEncoder):
    """Replace each level with how often it occurred at fit.

    Missing is a level of its own. An unseen level is 0.

    Options:

    - `normalize`: True gives the level's share of the rows, and False its count, as Int64. With a `weight`
      the count is the total weight, as Float64.

    >>> pl.DataFrame({"job": ["a", "a", "b", None]}).fe.encode_frequency("job")["job"].to_list()
    [0.5, 0.5, 0.25, 0.25]
    """

    normalize: bool = True

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Float64() if self.normalize or self.weight is not None else pl.Int64()

    def operate(self, x: Field, counts: pl.DataFrame, dtype: pl.DataType) -> Op:
        seen = counts["share" if self.normalize else "count"]
        return look_up(x, counts["level"], pl.concat([seen, pl.Series([0], dtype=seen.dtype)]))

    def in_groups(self, values: pl.Series, groups: pl.Series) -> pl.Series:
        pairs, places = group_rows(frame_of([groups.alias("group"), values.alias("level")]), ["group", "level"])
        counts, owners = np.bincount(places.to_numpy()), pairs.tiers[1].parents
        return pl.Series(counts / np.bincount(owners, counts)[owners] if self.normalize else counts).gather(places)


class EncodeRare(CountingEncoder, keeps_codes=True):
    """Replace rare and unseen levels with one common level.

    Missing stays null. A level that already equals `other` joins the pool. The column keeps its dtype, widened to hold
    `other`; but if `other` is text and the column is not, the levels become text.

    Options:

    - `rare`: A level is rare if it had under this share of the rows at fit.
    - `other`: The value that takes the place of those levels.

    >>> pl.DataFrame({"job": ["a", "a", "b", None]}).fe.encode_rare("job", rare=0.3)["job"].to_list()
    ['a', 'a', 'other', None]
    """

    rare: Share = 0.01
    other: Scalar = "other"

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        for name in columns:
            with error_context(column=name):
                self.output_dtype(schema[name])

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        if isinstance(self.other, str) and not isinstance(dtype, pl.Enum | pl.Categorical):
            return pl.String()
        return widened_for(dtype, as_series("other", [self.other], dtype))

    def operate(self, x: Field, counts: pl.DataFrame, dtype: pl.DataType) -> Op:
        common, result = counts.filter(~self._pooled)["level"].drop_nulls(), self.output_dtype(dtype)
        kept = as_text(common) if result == pl.String else common.cast(result)
        return look_up(x, common, pl.concat([kept, pl.Series([self.other]).cast(result)])).only_if(~x.missing)

    def learned_table(self, fitted: Fitted[Counts]) -> pl.DataFrame:
        return super().learned_table(fitted).with_columns(pooled=self._pooled)

    @property
    def _pooled(self) -> pl.Expr:
        return (pl.col("share") < self.rare) & pl.col("level").is_not_null()
