"""Every runtime behind one method: the result of a fitted pipeline on a frame."""

import json
import tempfile
from datetime import UTC, date, datetime, time
from pathlib import Path

import onnxruntime
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from polars_fe.columns.dtypes import kind_of
from polars_fe.export.record import RecordScorer
from tests.export.pmml_engines import as_counts, in_jpmml, in_pypmml


class Records:
    """`transform_one`, which may not fall back to a frame unless it is `lenient`."""

    def __init__(self, *, lenient=False):
        self.lenient = lenient

    def scorer(self, pipe):
        scorer = RecordScorer(pipe._chain)
        if not self.lenient:
            scorer._by_frame = None
        return scorer

    def columns(self, pipe, frame, table):
        records = list(map(self.scorer(pipe), frame.to_dicts()))
        return {name: [record[name] for record in records] for name in records[0]}


class Onnx:
    def columns(self, pipe, frame, table):
        expected = pipe.transform(frame.clear()).schema
        if not (pipe.inputs and any(name in expected for step in pipe.steps for name, *_ in step.outputs)):
            pytest.skip("a graph needs an input and an output")
        with tempfile.TemporaryDirectory() as folder:
            pipe.to_onnx(Path(folder) / "pipe.onnx")
            model = onnxruntime.InferenceSession(Path(folder) / "pipe.onnx")
        assert [each.name for each in model.get_inputs()] == pipe.inputs
        results = model.run(None, {name: self.tensor(frame[name]) for name in pipe.inputs})
        made = dict(zip([each.name for each in model.get_outputs()], results, strict=True))
        found = {name: made.get(f"{name}_out", made.get(name)) for name in expected}
        return {
            name: frame[name].to_list() if values is None else self.values(values, expected[name])
            for name, values in found.items()
        }

    @staticmethod
    def tensor(column):
        if kind_of(column.dtype) == "text":
            return column.cast(pl.String).fill_null("").to_numpy()
        return as_counts(column).cast(pl.Float64).to_numpy()

    @staticmethod
    def values(tensor, dtype):
        if tensor.dtype == object:
            return [each or None for each in tensor]
        column = pl.Series(tensor, nan_to_null=True)
        column = column * 1000 if dtype == pl.Time else column
        return (column.cast(pl.Int64).cast(dtype) if dtype.is_temporal() else column).to_list()


def assert_agrees(runtime, pipe, frame, *, table="loans", exact=False, lenient=False):
    """The runtime gives the names, order and values of `transform`, with null for NaN."""
    runtime = Records(lenient=True) if lenient and isinstance(runtime, Records) else runtime
    if isinstance(runtime, Onnx):  # Its missing text is "".
        frame = frame.with_columns(pl.selectors.string().replace({"": None}))
        frame = frame.drop(pipe._chain.whole.inputs - set(pipe.inputs), strict=False)  # The graph has no other input.
    frame = frame.with_columns(row=pl.int_range(pl.len()))
    expected, columns = pipe.transform(frame).fill_nan(None), runtime.columns(pipe, frame, table)
    assert list(columns) == expected.columns
    result = pl.DataFrame({name: as_fetched(values, expected[name].dtype) for name, values in columns.items()})
    expected = pl.DataFrame({column.name: column.cast(widest(column.dtype)) for column in expected})
    result = result.sort("row") if "row" in columns else result
    assert_frame_equal(result, expected, check_exact=exact, rel_tol=1e-9, abs_tol=1e-10)


def widest(dtype):
    return pl.Float64 if dtype.is_float() else pl.String if kind_of(dtype) == "text" else dtype


def as_fetched(values, dtype):
    """SQLite gives dates and lists as text, and Booleans and durations as integers. No cast may hide a fraction."""
    if dtype.is_temporal():
        kind = {pl.Date: date, pl.Time: time}.get(dtype.base_type(), datetime)
        values = [kind.fromisoformat(each) if isinstance(each, str) else each for each in values]
        if kind_of(dtype) == "zoned datetime":
            return pl.Series([each and each.astimezone(UTC) for each in values], dtype=pl.Datetime("us", "UTC")).cast(
                dtype
            )
    if dtype == pl.List:
        return pl.Series([json.loads(each) if isinstance(each, str) else each for each in values], dtype=dtype)
    if dtype == pl.Duration:
        return pl.Series(values, dtype=pl.Duration("us")).cast(dtype)
    series = pl.Series(values, strict=False)
    assert not series.dtype.is_decimal() or dtype.is_decimal()
    converted = series.cast(widest(dtype))
    assert not (dtype.is_integer() and series.dtype.is_float()) or converted.to_list() == series.to_list()
    return converted.fill_nan(None) if dtype.is_float() else converted


def in_pmml(pipe, frame):
    """The outputs that each engine gives."""
    with tempfile.TemporaryDirectory() as folder:
        pipe.to_pmml(path := Path(folder) / "card.pmml")
        return {"JPMML": in_jpmml(path, frame), "pypmml": in_pypmml(path, frame)}


def assert_pmml_agrees(pipe, frame):
    expected = pipe.transform(frame)
    for engine, result in in_pmml(pipe, frame).items():
        for name in ["prediction"] if "prediction" in expected else ["score", "probability"]:
            assert_allclose(result[name].cast(pl.Float64), expected[name], rtol=1e-12, err_msg=engine)
        for name in (name for name in expected.columns if name.startswith("reason_") or name == "grade"):
            assert result[name].to_list() == expected[name].to_list(), engine
