"""Verbs that learn from each column's values as an array, then apply native expressions."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import levels_of, position
from polars_fe.columns.rounding import flattened
from polars_fe.columns.target import Labels
from polars_fe.errors import error_context
from polars_fe.kernels.arrays import Floats
from polars_fe.runtime.frames import Frame, collect, column_batches, read
from polars_fe.runtime.threads import parallel_map
from polars_fe.step.bases.column import ColumnStep
from polars_fe.step.protocol import Context, Fitted, Step

Learned = TypeVar("Learned")


class Values(NamedTuple):
    """One column, ready for a kernel."""

    name: str
    dtype: pl.DataType
    array: Floats
    """The numbers, or each row's place among `levels`; NaN where missing. It may be read-only."""
    levels: pl.Series | None
    """The distinct values in order, without null, if the column was read as levels."""

    @classmethod
    def read(cls, column: pl.Series, *, as_levels: bool) -> "Values":
        frame, x = column.to_frame(), Column.of(column.name, {column.name: column.dtype})
        levels = levels_of(frame, x.name).drop_nulls() if as_levels else None
        numbers = column.alias("").to_physical() if column.dtype.is_temporal() else column
        if levels is not None:
            numbers = collect(frame.lazy().select(position(x, levels).cast(pl.Float64))).to_series()
        numbers = numbers.alias("").cast(pl.Float64)
        # `to_numpy` would fill them too, but several times more slowly.
        filled = numbers.fill_null(math.nan) if numbers.has_nulls() else numbers
        return cls(x.name, x.dtype, filled.to_numpy(), levels)

    def without_rounding_error(self) -> "Values":
        """As a constant, if its finite values differ by no more than that."""
        return self if self.levels is not None else self._replace(array=flattened(self.array, self.dtype))


def learn_columns(
    step: Step[Any],
    frame: Frame,
    columns: Sequence[str],
    context: Context,
    learn: Callable[[Values, Labels], Learned],
    as_levels: Callable[[pl.DataType], bool] = lambda dtype: kind_of(dtype) == "text",
) -> dict[str, Learned]:
    """`learn` from each column, on every core, reading a few columns at a time beside the step's labels."""
    if context.cluster:
        return context.cluster.learn_columns(step, columns, learn, as_levels)  # type: ignore[no-any-return]

    def prepared(names: list[str]) -> Iterator[tuple[Values, Labels]]:
        batch = read(frame, [*names, *step.label_columns])
        labels = step.read_labels(batch)
        for name in names:
            context.report(places[name] / len(columns))
            yield Values.read(batch.drop_in_place(name), as_levels=as_levels(schema[name])), labels

    def work(item: tuple[Values, Labels]) -> Learned:
        with error_context(column=item[0].name):
            return learn(*item)

    schema, places = frame.collect_schema(), {name: place for place, name in enumerate(columns)}
    learned = [each for names in column_batches(frame, columns) for each in parallel_map(work, prepared(names))]
    return dict(zip(columns, learned, strict=True))


class KernelStep(ColumnStep[Mapping[str, Learned]]):
    """The verb supplies what to learn from one column's array, and an expression from what was learned."""

    def as_levels(self, dtype: pl.DataType) -> bool:
        """Whether such a column is read as levels rather than as numbers."""
        return kind_of(dtype) == "text"

    def learn(self, x: Values, labels: Labels) -> Learned:
        """Runs on a worker thread, so it must run no polars query (see `parallel_map`)."""
        raise NotImplementedError

    def express(self, x: Column, learned: Learned) -> pl.Expr:
        raise NotImplementedError

    def summary(self, learned: Learned) -> pl.DataFrame:
        """One column's rows of the table."""
        raise NotImplementedError

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Mapping[str, Learned]:
        return learn_columns(self, frame, columns, context, self.learn, self.as_levels)

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[Mapping[str, Learned]]) -> pl.LazyFrame:
        return self.write(frame, fitted, lambda x: self.express(x, fitted.state[x.name]), reuse=True)

    def table(self, fitted: Fitted[Mapping[str, Learned]]) -> pl.DataFrame:
        tables = {name: self.summary(learned) for name, learned in fitted.state.items()}
        named = [
            table.select(pl.repeat(name, table.height).alias("column"), pl.all()) for name, table in tables.items()
        ]
        return pl.concat(named, how="diagonal_relaxed")
