"""The calls to features that polars marks as unstable. `tests/runtime/test_unstable.py` holds what we rely on."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import StringIO
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from polars_fe.runtime.config import client_thread, working_for
from polars_fe.runtime.interrupts import stoppable

_BAR = "│ "
_SCAN = re.compile(r"(?<!\[polars_fe\]) SCAN \[|\bDF \[")
_MOST_LINES = 80
_LONGEST_LINE = 400


def with_dtype(expr: pl.Expr, build: Callable[[pl.Expr, pl.DataType], pl.Expr]) -> pl.Expr:
    """`build(expr, its dtype)`, once polars knows that."""
    return expr.pipe_with_dtype(build)


def batches(plan: pl.LazyFrame, rows: int) -> Iterator[pl.DataFrame]:
    """The result, streamed. An empty one has no batch."""
    return iter(plan.collect_batches(chunk_size=rows, maintain_order=True))


def intervals(number: pl.Expr, cuts: Sequence[float], *, right_closed: bool) -> pl.Expr:
    """The number of the interval that holds each value. NaN is in the last."""
    return number.bin_intervals(list(cuts), labels=False, right_closed=right_closed)


def is_scalar(expr: pl.Expr) -> bool:
    try:
        return expr.meta.is_scalar()
    except pl.exceptions.PolarsError:  # polars answers without a schema, which some expressions need.
        return False


def keeps_length(expr: pl.Expr) -> bool:
    """False also where only a schema could tell."""
    try:
        return expr.meta.is_length_preserving()
    except pl.exceptions.PolarsError:
        return False


def is_row_wise(expr: pl.Expr, schema: Mapping[str, pl.DataType] | None = None) -> bool:
    """Whether each row's value depends on that row alone. Without a schema, False where only that could tell."""
    try:
        keeps_rows = expr.meta.is_length_preserving(schema=schema) or expr.meta.is_scalar(schema=schema)
        return keeps_rows and expr.meta.is_row_separable(schema=schema)
    except pl.exceptions.PolarsError:
        if schema is None:
            return False
        raise


def tree_of(expr: pl.Expr) -> Any:
    """polars' own form of an expression, as JSON values. An infinity or a NaN in it is null."""
    return json.loads(expr.meta.serialize(format="json"))


def from_tree(tree: Any) -> pl.Expr:
    return pl.Expr.deserialize(StringIO(json.dumps(tree)), format="json")


Source = Callable[[list[str], int | None], Iterator[pl.DataFrame]]
"""Gives the batches of these columns. It may stop after so many rows."""


def source(produce: Source, schema: Mapping[str, pl.DataType], detail: str | None = None) -> pl.LazyFrame:
    """A plan that starts in Python, on a thread that may run streaming queries. A later filter never reaches it.

    `explain` shows the `detail`.
    """
    client = client_thread()

    def scan(columns: list[str] | None, keep: pl.Expr | None, rows: int | None, _: object) -> Iterator[pl.DataFrame]:
        for batch in produce(list(schema) if columns is None else columns or list(schema)[:1], rows):
            if rows is not None:  # The limit counts the rows before the filter.
                batch, rows = batch.head(rows), max(rows - batch.height, 0)
            batch = batch if keep is None else batch.filter(keep)
            # A query that reads no column still counts the rows, which a frame without columns would lose.
            yield pl.DataFrame(height=batch.height) if columns == [] else batch
            if rows == 0:
                return

    def on_any_thread(*query: Any) -> Iterator[pl.DataFrame]:
        """polars may ask for each batch on another thread, and does not wait for that one when the query fails."""
        rest = scan(*query)
        while True:
            with stoppable(), working_for(client):
                batch = next(rest, None)
            if batch is None:
                return
            yield batch

    return register_io_source(on_any_thread, schema=dict(schema), explain_name="polars_fe", explain_detail=detail)


def explained(verbs: str, before: str) -> str:
    """The `detail` of a source that applies these verbs to a query, which `explain` gave as `before`.

    Of a long query it shows the last operations and the scans, or it would double with each join of a result to itself.
    """
    lines, margin = before.splitlines(), ""
    for place, line in enumerate(lines):
        if line.startswith(_BAR):  # polars indents only the first line of an earlier source's detail.
            lines[place] = margin + line
        else:
            margin = line.removesuffix(line.lstrip())
    if len(lines) > _MOST_LINES:
        scans = dict.fromkeys(line.lstrip(_BAR + "…") for line in lines[_MOST_LINES:] if _SCAN.search(line))
        lines = [*lines[:_MOST_LINES], "…", *(f"… {scan}" for scan in scans)]
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines]
    return f"\n{_BAR}".join([f"{verbs}, applied to", *shown])
