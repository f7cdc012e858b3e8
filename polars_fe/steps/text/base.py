"""What the text encoders share: each distinct text of a batch is encoded once."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import TEXT
from polars_fe.columns.names import Schema
from polars_fe.columns.plan import Plan
from polars_fe.errors import error_context
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.bases.widening import Expanding
from polars_fe.protocol.step import Context, Fitted, State
from polars_fe.runtime.frames import column_of, frame_of
from polars_fe.steps.text.terms import distinct_values
from polars_fe.summaries.base import Found, Summary
from polars_fe.summaries.values import LevelCounts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Learned = TypeVar("Learned")
Encoded = Iterable[NDArray[Any]]
"""An array for each output, with a value for each text."""


class TextEncoder(Expanding[State], accepts=TEXT, costly=True, encodes=True):
    """The verb supplies `output_names` and `encode`."""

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
        return frame_of(pl.Series(name, values[places]).cast(self.output_dtype) for name, values in outputs)


class VocabularyEncoder(TextEncoder[Mapping[str, Learned]]):
    """One that learns from each column's distinct texts and their counts, and only then knows its outputs."""

    weight: str | None = None

    def learn(self, texts: pl.Series, counts: Floats) -> Learned:
        raise NotImplementedError

    def endings(self, learned: Learned) -> Iterable[object]:
        """What follows the column's name in the name of each output."""
        raise NotImplementedError

    def summary(self, learned: Learned) -> pl.DataFrame:
        """A row of the table for each output."""
        raise NotImplementedError

    def narrowing(self) -> str:
        """How to get fewer outputs."""
        raise NotImplementedError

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
                self.check_width(width, self.narrowing())
        return state

    def output_names(self, column: str, state: Mapping[str, Learned] | None) -> Sequence[str]:
        assert state is not None
        return [f"{self.stem(column)}_{ending}" for ending in self.endings(state[column])]

    def learned_table(self, fitted: Fitted[Mapping[str, Learned]]) -> pl.DataFrame:
        tables = []
        for column, learned in fitted.state.items():
            outputs = self.output_names(column, fitted.state)
            names = pl.DataFrame(
                [[column] * len(outputs), outputs], {"column": pl.String, "output": pl.String}, orient="col"
            )
            tables.append(names.hstack(self.summary(learned)))
        return pl.concat(tables)


def dense_columns(matrix: "csr_array") -> Encoded:
    """One at a time, so that the whole matrix is never dense."""
    by_column = matrix.tocsc()
    for start, stop in zip(by_column.indptr[:-1], by_column.indptr[1:], strict=True):
        column = np.zeros(matrix.shape[0], matrix.dtype)
        column[by_column.indices[start:stop]] = by_column.data[start:stop]
        yield column
