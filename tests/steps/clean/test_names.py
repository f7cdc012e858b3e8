import lightgbm
import polars as pl
import polars.selectors as cs

import polars_fe as fe


def test_names_are_plain_distinct_and_keep_their_places(tmp_path):
    names = {"a b": "a_b_2", "a_b": "a_b", "a:b": "a_b_3", "x_(-inf, -5)": "x_minus_inf_minus_5", "年 龄": "年_龄"}
    names |= {"*": "column_2", "x_10+": "x_10_plus", "a-1": "a_1", '"{}"': "column"}
    frame = pl.DataFrame({name: [place, 0] for place, name in enumerate(names)})
    fe.Pipeline().clean_names(cs.all()).fit(frame).save(tmp_path / "pipe.json")
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")
    cleaned = pipe.transform(frame)
    assert cleaned.columns == list(names.values()) and cleaned.rows() == frame.rows()
    assert pipe.transform_one(frame.row(0, named=True)) == cleaned.row(0, named=True)
    assert (
        lightgbm.Dataset(cleaned.to_pandas(), [0, 1], params={"verbose": -1}).construct().feature_name
        == cleaned.columns
    )


def test_no_two_names_differ_only_by_case():
    frame = pl.DataFrame({name: [0] for name in ["job_b", "job_B", "Job b", "y"]})
    assert frame.fe.clean_names(cs.all()).columns == ["job_b_3", "job_B", "Job_b_2", "y"]
