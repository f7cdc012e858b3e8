import pickle
from concurrent.futures import ThreadPoolExecutor

import polars as pl
from polars.testing import assert_frame_equal

import polars_fe as fe

TRAIN = pl.DataFrame({"x": [0.0, 0.1, None, 3.0], "g": list("aabb"), "bad": [0, 1, 0, 1]})


def fitted():
    pipe = fe.Pipeline().impute_mean("x", by="g", min_count=1)
    return pipe.bin_custom("x", cuts=[0.1], target="bad", output="woe", unseen="error").fit(TRAIN)


def test_threads_may_alternate_schemas_on_one_pipeline():
    frames = [TRAIN, TRAIN.cast({"x": pl.Float32}), TRAIN.cast({"x": pl.Int64, "g": pl.Categorical}), TRAIN["g", "x"]]
    expected = [fitted().transform(frame) for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fitted().transform, frames * 5))
    for result, wanted in zip(results, expected * 5, strict=True):
        assert_frame_equal(result, wanted)


def test_a_used_pipeline_pickles_and_saves_as_an_unused_one(tmp_path):
    pipe = fitted()
    pipe.save(tmp_path / "before.json")
    result = pipe.transform(TRAIN)
    pipe.save(tmp_path / "after.json")
    assert (tmp_path / "before.json").read_text() == (tmp_path / "after.json").read_text()
    assert_frame_equal(pickle.loads(pickle.dumps(pipe)).transform(TRAIN), result)


def test_a_scorecard_takes_the_woe_columns_that_a_selector_keeps():
    frame = pl.DataFrame({"job": list("aaabbb"), "noise": list("abaaab"), "bad": [0, 0, 1, 0, 1, 1]})
    both = fe.Pipeline().encode_woe(["job", "noise"], target="bad", min_count=1)
    selected = both.select_best(["job", "noise"], target="bad", method="f", k=1).scorecard(target="bad")
    by_hand = both.scorecard("job", target="bad")
    assert_frame_equal(selected.fit_transform(frame), by_hand.fit_transform(frame))
