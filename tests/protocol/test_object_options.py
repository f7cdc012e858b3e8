import statistics

import polars as pl
import pytest

import polars_fe as fe


class CentreBy(fe.Step):
    object_options = ("method",)

    method: object = "zero"

    def fit(self, frame, columns, context):
        return self.method(frame[columns[0]]) if callable(self.method) else 0

    def outputs(self, schema, columns, state):
        return [fe.Output(name, schema[name], replaces=name, source=name) for name in columns]

    def build(self, plan, fitted):
        return {name: plan.column(name).expr - fitted.state for name in fitted.columns}


FRAME = pl.DataFrame({"x": [1, 2, 9]})


def reloaded(method, path):
    fe.Pipeline().add(CentreBy(method=method), "x").fit(FRAME).save(path)
    return fe.Pipeline.load(path)


def test_a_loaded_step_transforms_and_saves_without_its_object(tmp_path):
    loaded = reloaded(statistics.median, tmp_path / "first.json")
    assert loaded.transform(FRAME)["x"].to_list() == [-1, 0, 7]
    assert "method=<median, not saved>" in repr(loaded)
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "second.json").read_bytes() == (tmp_path / "first.json").read_bytes()


def test_only_a_step_that_lost_an_object_refuses_a_refit(tmp_path):
    with pytest.raises(fe.FeatureError, match=r"centre_by.*`method`.*cannot be refitted"):
        reloaded(statistics.median, tmp_path / "pipe.json").fit(FRAME)
    assert reloaded("zero", tmp_path / "pipe.json").fit_transform(FRAME).equals(FRAME)


def test_saving_leaves_the_pipeline_its_object(tmp_path):
    pipe = fe.Pipeline().add(CentreBy(method=min), "x").fit(FRAME)
    pipe.save(tmp_path / "pipe.json")
    assert pipe.fit_transform(FRAME + 1)["x"].to_list() == [0, 1, 8]


def test_an_expression_is_still_refused(tmp_path):
    with pytest.raises(fe.FeatureError, match="expression cannot be saved"):
        reloaded(pl.col("x"), tmp_path / "pipe.json")
