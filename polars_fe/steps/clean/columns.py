"""Keeping and dropping whole columns."""

from collections.abc import Collection, Sequence
from typing import Any

from polars_fe.columns.names import Schema
from polars_fe.columns.weights import weighted_part
from polars_fe.protocol.bases.removing import DroppedColumns, Dropping, Removing
from polars_fe.protocol.options import Share
from polars_fe.protocol.step import Context
from polars_fe.runtime.frames import GLANCE, Frame, read
from polars_fe.steps.clean.census import Census, census, may_be_id
from polars_fe.summaries.base import Found, Summary, summarize
from polars_fe.summaries.survey import ID_THRESHOLD
from polars_fe.summaries.weights import weights_of, without_weightless


class Keep(Removing[list[str]], selects=True, drops_for_good=True, drops_others=True):
    """Keep only these columns, in the frame's order, and a pipeline's target, weight, ids and time where present.

    `transform` drops every other column, also one that the fit never saw, so nothing new can reach a model.
    A choice that matches no column is an error.

    Options:

    - `columns`: The columns to keep: a name, a list of names or a selector.

    >>> pl.DataFrame({"a": [1], "b": [2], "c": [3]}).fe.keep(["a", "c"]).columns
    ['a', 'c']
    """

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> list[str]:
        return sorted(context.carried)

    def needed(self, columns: Sequence[str], state: list[str]) -> list[str]:
        return [name for name in columns if name not in state]

    def dropped(self, present: Collection[str], columns: Sequence[str], state: list[str] | None) -> Collection[str]:
        return set(present).difference(columns, state or ())


class Drop(Dropping, takes_label_sources=True):
    """Drop these columns.

    In `transform` they may be absent.

    >>> pl.DataFrame({"a": [1], "b": [2], "c": [3]}).fe.drop("b").columns
    ['a', 'c']
    """

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> DroppedColumns:
        return DroppedColumns(dropped=list(columns), evidence={})


class DropConstant(Dropping):
    """Drop the columns in which every row has the same value.

    Missing counts as a value: an all-missing column is dropped, and a column of one value with gaps stays. On a
    LazyFrame it fits when called.

    >>> pl.DataFrame({"same": [1, 1], "gaps": [1, None], "none": [None, None]}).fe.drop_constant(cs.all()).columns
    ['gaps']
    """

    weight: str | None = None

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> DroppedColumns:
        # The first rows clear most columns, which then need not be read.
        first = read(frame.head(GLANCE), [*columns, *self.roles.labels])
        first, _ = weighted_part(first, weights_of(first, self.weight))
        suspects = [name for name in columns if first.is_empty() or Census.of(first[name]).is_constant]
        # With no suspect, one column is still read to check any weights.
        suspects = suspects or list(columns[: len(self.roles.labels)])
        counted = summarize(frame, without_weightless(census(suspects), self.weight))
        return DroppedColumns(dropped=[name for name in suspects if counted[name].is_constant], evidence={})


class DropIds(Dropping):
    """Drop the columns that identify rows rather than describe them.

    An id has at least 20 values that are not missing, and nearly all are distinct. It is text, or integers that fill
    half their range, so amounts are not ids. On a LazyFrame it fits when called.

    Options:

    - `threshold`: The least share of a column's values that must be distinct for it to be an id.
    - `weight`: The column of weights. A row of weight 0 is left out, and any other counts once, since an id stays one
      whatever its row stands for.

    >>> frame = pl.DataFrame({"loan": range(100, 130), "amount": range(1000, 4000, 100)})
    >>> frame.fe.drop_ids(cs.all()).columns
    ['amount']
    """

    threshold: Share = ID_THRESHOLD
    weight: str | None = None

    def request(self, schema: Schema, columns: Sequence[str], context: Context) -> Summary[Any]:
        return without_weightless(census([name for name in columns if may_be_id(schema[name])]), self.weight)

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> DroppedColumns:
        return DroppedColumns(
            dropped=[name for name in columns if name in found and found[name].is_id(self.threshold)],
            evidence={"distinct_share": [found[name].distinct_share if name in found else None for name in columns]},
        )
