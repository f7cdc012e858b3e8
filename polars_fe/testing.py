"""The promises that every verb keeps, for checking a step of your own."""

import math
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs
from polars.testing import assert_frame_equal

from polars_fe.columns.names import Columns, col
from polars_fe.errors import FeatureError
from polars_fe.pipeline import Pipeline
from polars_fe.protocol.step import Step
from polars_fe.runtime.frames import collect, frame_of

Check = Callable[[Pipeline, pl.DataFrame], None]
"""Checks the last step of a pipeline, which has been fitted on the frame."""

CHECKS: list[Check] = []

_ROWS_ALONE = 5


def check_step(step: Step[Any], frame: pl.DataFrame, columns: Columns | None = None) -> None:
    """Fit `step` on `columns` of `frame`, and raise an AssertionError that lists each promise that it breaks.

    Give it some dozens of rows, with missing values among them.

    >>> class Halve(fe.StatelessStep):
    ...     def operate(self, x):
    ...         return x / 2
    >>> fe.testing.check_step(Halve(), pl.DataFrame({"x": [1.0, None, 4.0], "id": [1, 2, 3]}), "x")
    """
    broken = []
    for check in CHECKS:
        pipe = Pipeline().add(step, columns).fit(frame, progress=False)
        try:
            check(pipe, frame)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            broken.append(f"{check.__name__.replace('_', ' ')}: {type(error).__name__}: {reason}")
    if broken:
        raise AssertionError("\n  ".join([f"{step.verb} breaks these promises:", *broken]))


def _promise(check: Check) -> Check:
    CHECKS.append(check)
    return check


@_promise
def outputs_have_their_declared_dtypes(pipe: Pipeline, frame: pl.DataFrame) -> None:
    result, declared = pipe.transform(frame), {output.name: output.dtype for output in pipe.steps[-1].outputs}
    assert {name: result.schema[name] for name in declared} == declared, f"declared {declared}, got {result.schema}"


@_promise
def other_columns_and_the_rows_stay_as_they_are(pipe: Pipeline, frame: pl.DataFrame) -> None:
    fitted, result = pipe.steps[-1], pipe.transform(frame)
    others = cs.by_name([name for name in frame.columns if name not in fitted.columns + _written(pipe)])
    assert result.height == frame.height, f"{frame.height} rows became {result.height}"
    if not fitted.step.traits.drops_others:
        _assert_same(result.select(others), frame.select(others))


@_promise
def a_lazy_frame_gives_the_same(pipe: Pipeline, frame: pl.DataFrame) -> None:
    plan, eager = pipe.transform(frame.lazy()), pipe.transform(frame)
    assert plan.collect_schema() == eager.schema, f"planned {plan.collect_schema()}, got {eager.schema}"
    _assert_same(collect(plan, streaming=True), eager)


@_promise
def a_second_fit_on_other_chunks_learns_the_same(pipe: Pipeline, frame: pl.DataFrame) -> None:
    first, chunked = pipe.transform(frame), pl.concat(frame.iter_slices(frame.height // 7 + 1), rechunk=False)
    _assert_same(pipe.fit(chunked.lazy(), progress=False).transform(frame), first, exact=False)


@_promise
def a_row_scores_alone_as_in_its_batch(pipe: Pipeline, frame: pl.DataFrame) -> None:
    if not pipe.steps[-1].step.traits.reads_other_rows:
        rows = _some_rows(pipe, frame)
        _assert_same(pl.concat(pipe.transform(frame[row]) for row in rows), pipe.transform(frame)[rows])


@_promise
def zero_rows_give_the_full_schema(pipe: Pipeline, frame: pl.DataFrame) -> None:
    _assert_same(pipe.transform(frame.clear()), pipe.transform(frame).clear())


@_promise
def nan_is_missing_as_null_is(pipe: Pipeline, frame: pl.DataFrame) -> None:
    floats = [name for name in pipe.steps[-1].columns if frame.schema[name].is_float()]
    is_first = pl.int_range(pl.len()) == 0
    with_null, with_nan = (
        frame.with_columns(pl.when(is_first).then(gap).otherwise(col(name)).alias(name) for name in floats)
        for gap in (None, math.nan)
    )
    _assert_same(*(_without_nan(pipe.transform(rows)) for rows in (with_nan, with_null)), exact=False)


@_promise
def transform_needs_only_the_inputs(pipe: Pipeline, frame: pl.DataFrame) -> None:
    if pipe.inputs:
        made = cs.by_name(_written(pipe))
        inputs = frame.select(cs.by_name(pipe.inputs))
        _assert_same(pipe.transform(inputs).select(made), pipe.transform(frame).select(made))


@_promise
def save_and_load_are_exact(pipe: Pipeline, frame: pl.DataFrame) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pipe.save(Path(folder) / "pipeline.json")
        loaded = Pipeline.load(Path(folder) / "pipeline.json")
    _assert_same(loaded.transform(frame), pipe.transform(frame))
    _assert_same(loaded.steps[-1].table(), pipe.steps[-1].table())


@_promise
def one_record_gives_the_same(pipe: Pipeline, frame: pl.DataFrame) -> None:
    for row in _some_rows(pipe, frame):
        expected, record = pipe.transform(frame[row]), pipe.transform_one(frame.row(row, named=True))
        assert list(record) == expected.columns, f"the keys are {list(record)}"
        _assert_close([list(record.values())], expected)


@_promise
def sql_gives_the_same_or_is_refused(pipe: Pipeline, frame: pl.DataFrame) -> None:
    """In SQLite, for inputs and outputs that it can hold as they are."""
    rows = frame[_some_rows(pipe, frame)].select(cs.by_name(pipe.inputs))
    try:
        query = pipe.to_sql("rows", "sqlite", columns=rows.columns)
    except FeatureError:
        return
    expected = pipe.transform(rows)
    if not rows.width or any(
        each.select(cs.temporal() | cs.decimal() | cs.nested()).width for each in (rows, expected)
    ):
        return
    with closing(sqlite3.connect(":memory:")) as database:
        names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in rows.columns)
        database.execute(f"CREATE TABLE rows ({names})")
        database.executemany(f"INSERT INTO rows VALUES ({', '.join('?' * rows.width)})", rows.rows())
        _assert_close(database.execute(query).fetchall(), expected)


def _written(pipe: Pipeline) -> list[str]:
    return [output.name for output in pipe.steps[-1].outputs]


def _some_rows(pipe: Pipeline, frame: pl.DataFrame) -> list[int]:
    """The first, the last, and some with a missing input."""
    has_gap = frame.select(pl.any_horizontal(False, *(col(name).is_null() for name in pipe.inputs))).to_series()
    return sorted({*range(min(frame.height, 2)), frame.height - 1, *has_gap.arg_true().head(_ROWS_ALONE)})


def _without_nan(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(cs.float().fill_nan(None))


def _assert_same(found: pl.DataFrame, expected: pl.DataFrame, *, exact: bool = True) -> None:
    assert_frame_equal(found, expected, check_exact=exact, rel_tol=1e-6, abs_tol=1e-8, categorical_as_str=True)


def _assert_close(rows: list[Any], expected: pl.DataFrame) -> None:
    columns = zip(expected.schema.items(), zip(*rows, strict=True), strict=True)
    found = frame_of(pl.Series(name, values, strict=False).cast(dtype) for (name, dtype), values in columns)
    _assert_same(_without_nan(found), _without_nan(expected), exact=False)
