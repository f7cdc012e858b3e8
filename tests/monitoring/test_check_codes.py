"""`check` of rows without any value, and of columns that hold only codes."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

RNG = np.random.default_rng(0)
TRAIN = pl.DataFrame(
    {
        "id": range(1000),
        "a": np.where(RNG.random(1000) < 0.1, -999, RNG.normal(size=1000)),
        "job": RNG.choice(["x", "y", "?"], 1000),
        "rare": RNG.random(1000) < 0.01,
        "day": [date(2024, 1, 1) + timedelta(each // 3) for each in range(1000)],
    }
)


class NegativeAsMissing(fe.StatelessStep, moves_values=True, matches_values=True):
    categorical: bool = False  # A binner's option of this name holds columns.

    def express(self, x):
        return pl.when(x.expr > -100).then(x.expr)


def problems(pipe, frame):
    return dict(pipe.check(frame).drop_nulls("problem")["column", "problem"].rows())


def test_rows_that_are_wholly_empty():
    pipe = fe.Pipeline(ids="id").impute_mean("a").fit(TRAIN["id", "a", "job"])
    new = pl.read_csv(b'id,a,job\n1,0.5,x\n2,,\n\n,NaN,""\n', schema_overrides=pipe.schema)
    for frame in (new, new.lazy()):
        assert pipe.check(frame)["column", "problem", "missing_now"].row(-1) == (None, "empty rows", 0.5)
    assert not problems(pipe, new[:2])


@pytest.mark.parametrize(
    "pipe",
    [
        fe.Pipeline().set_missing("a", values=[-999, -998]).impute_mean("a"),
        fe.Pipeline().set_missing("a", between=(-9, 9)),
        fe.Pipeline().clean_names(cs.all()).map_values("a", mapping={-999: None, -998: None}),
        fe.Pipeline().set_missing("a", values=-998).bin_quantile("a", special=[-999]),
        fe.Pipeline().bin_quantile("a", special=[-999, -998], merge={"a": {-998: 0}}),
        fe.Pipeline().add(NegativeAsMissing(), "a"),
    ],
    ids=range(6),
)
def test_a_column_of_codes(pipe):
    pipe.fit(TRAIN)
    assert not problems(pipe, TRAIN)
    assert problems(pipe, TRAIN[:3].with_columns(a=pl.Series([-999, -998, None]))) == {"a": "only codes"}
    assert not problems(pipe, TRAIN[:3].with_columns(a=pl.Series([-999, -998, 1])))


def test_a_column_of_one_value():
    pipe = fe.Pipeline().scale_standard("a").fit(TRAIN)
    for value in ({"a": -999}, {"a": 0}, {"job": "?"}, {"day": date(9999, 12, 31)}, {"day": date(1900, 1, 1)}):
        stuck = TRAIN[:40].with_columns(**{name: pl.lit(each) for name, each in value.items()})
        assert problems(pipe, stuck) == dict.fromkeys(value, "one value")
        assert not problems(pipe, stuck[:2])
    assert not problems(pipe, TRAIN[:200].with_columns(rare=False, day=date(2025, 1, 1)))
