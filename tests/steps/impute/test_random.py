import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

TRAIN = pl.DataFrame(
    {"g": list("aaaabbbbc"), "h": [0, 0, 0, 1, 0, 0, 1, 1, 0], "x": [1, 1, 2, 3, 4, 4, 4, None, None], "id": range(9)}
)


def gaps(g="a", h=0, rows=20_000):
    return pl.select(id=pl.int_range(rows), g=pl.lit(g), h=h, x=pl.lit(None, pl.Int64))


@pytest.mark.parametrize("using", [None, "id"])
@pytest.mark.parametrize(
    ("g", "h", "options", "counts"),
    [
        ("a", 0, {}, {1: 2, 2: 1}),
        ("a", 9, {}, {1: 2, 2: 1, 3: 1}),
        ("a", 1, {"min_count": 2}, {1: 2, 2: 1, 3: 1}),
        ("b", 1, {}, {4: 1}),
        ("c", 0, {}, {1: 2, 2: 1, 3: 1, 4: 3}),
        ("new", 0, {}, {1: 2, 2: 1, 3: 1, 4: 3}),
        ("c", 0, {"fallback": False}, {None: 1}),
        ("new", 0, {"fallback": False}, {None: 1}),
    ],
)
def test_draws_follow_the_group(g, h, options, counts, using):
    drawn = fe.Pipeline().impute_random("x", by=["g", "h"], using=using, **options).fit(TRAIN).transform(gaps(g, h))
    expected = {value: count / sum(counts.values()) for value, count in counts.items()}
    assert dict(drawn["x"].value_counts(normalize=True).rows()) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64, pl.Decimal(12, 2)])
def test_with_an_identity_a_row_gets_its_value_in_any_batch(dtype):
    pipe, frame = fe.Pipeline().impute_random("x", using="id").fit(TRAIN), gaps(rows=300)
    some = [250, 3, 100, *range(40, 10, -1)]
    assert pipe.transform(frame[some].cast({"id": dtype}))["x"].equals(pipe.transform(frame)["x"][some])


def test_streaming_does_not_restart_the_draws():
    pipe, frame = fe.Pipeline().impute_random("x").fit(TRAIN), gaps()
    chunks = pl.concat(part.lazy() for part in frame.iter_slices(999))
    assert_frame_equal(pipe.transform(chunks).collect(), pipe.transform(frame))


def test_columns_and_seeds_draw_independently():
    frame = pl.DataFrame(np.vstack([np.random.default_rng(0).normal(size=(500, 2)), np.full((5000, 2), np.nan)]))
    first, second = (frame.fe.impute_random(frame.columns, seed=seed)[500:] for seed in (0, 1))
    assert np.abs(np.corrcoef(np.hstack([first, second]).T) - np.eye(4)).max() < 0.05
