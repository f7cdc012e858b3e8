"""The features that only pass through a graph, and other spellings of a level."""

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

PEOPLE = pl.DataFrame({"id": [1, 2, 3], "age": [30.0, None, 52.0], "job": list("aba"), "town": list("xyz"), "y": 1})


def session(pipe, folder):
    pipe.to_onnx(folder / "pipe.onnx")
    return onnxruntime.InferenceSession(folder / "pipe.onnx")


@pytest.mark.parametrize("kept", [False, True])
def test_the_inputs_are_enough_for_every_feature(kept, tmp_path):
    pipe = fe.Pipeline(target="y", ids="id").encode_ordinal("job")
    pipe = (pipe.keep(["age", "job", "town"]) if kept else pipe).fit(PEOPLE)
    assert pipe.inputs == pipe.features == ["age", "job", "town"]
    expected = pipe.transform(PEOPLE).select(pipe.features)
    assert_frame_equal(duckdb.sql(pipe.to_sql("PEOPLE", columns=pipe.inputs)).pl(), expected, check_dtypes=False)
    model = session(pipe, tmp_path)
    assert [each.name for each in model.get_outputs()] == ["age_out", "job_out", "town_out"]
    found = model.run(None, {name: PEOPLE[name].to_numpy() for name in pipe.inputs})
    assert_frame_equal(pl.DataFrame(found, pipe.features).fill_nan(None), expected, check_dtypes=False)


def test_a_feature_that_no_tensor_holds_is_refused(tmp_path):
    pipe = fe.Pipeline().encode_ordinal("job").fit(PEOPLE.with_columns(tags=[1, 2]))
    with pytest.raises(fe.FeatureError, match=r"'tags'.*`drop`"):
        pipe.to_onnx(tmp_path / "pipe.onnx")


def assert_reads_as_transform(levels, texts, folder):
    pipe = fe.Pipeline().encode_ordinal("x").fit(pl.DataFrame({"x": levels}))
    model = session(pipe, folder)
    for rows in (texts, levels[:1], []):
        (found,) = model.run(None, {"x": np.array(rows, dtype=object)})
        expected = pipe.transform(pl.DataFrame({"x": rows}, {"x": pl.String}))["x"]
        np.testing.assert_array_equal(found, expected.cast(pl.Float64).to_numpy())


def test_another_spelling_is_the_same_level(tmp_path):
    levels = ["rent", " Own home", "café", "Straße", "οδός", "a.*[b]\\", "us", "US", "北京", "a|b", "^", "-", None]
    texts = ["RENT", " Rent\t", "\u3000rent\ufeff", "\uff52ent", "own HOME", "CAFÉ", "cafe\u0301", "STRASSE", "straße"]
    texts += ["ΟΔΌΣ", "A.*[B]\\", "us", "US", " 北京", "A | b", "^ ", " -", "  "]
    unseen = ["re nt", "rents", "own  home", "cafe", "axxb", "Us", " us", "a", "rent\nrent"]
    assert_reads_as_transform(levels, texts + unseen, tmp_path)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 2000])
def test_each_of_many_levels_is_found(count, tmp_path):
    levels = [f"shop {number}" for number in range(count)]
    assert_reads_as_transform(levels, [f" {level.upper()}" for level in levels] + ["shop"], tmp_path)


def test_a_graph_loads_without_warnings(tmp_path, capfd):
    session(fe.Pipeline().parse_dates("x").fit(pl.DataFrame({"x": ["25/12/2019"]})), tmp_path)
    assert "initializer" not in capfd.readouterr().err
