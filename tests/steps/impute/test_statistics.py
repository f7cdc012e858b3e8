import math
import statistics
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_fe as fe

ROW = st.tuples(
    st.sampled_from(["p", "q", "r", None]),
    st.sampled_from([1.0, 2.5, None, math.nan]),
    st.sampled_from([None, math.nan, math.inf, 1.0, 2.0, 2.0, 7.5, -3.0]),
)
SCHEMA = {"a": pl.String, "b": pl.Float64, "x": pl.Float64}
CENTRES = {"mean": statistics.fmean, "median": statistics.median, "mode": lambda xs: min(statistics.multimode(xs))}


def fill_by_hand(train, row, centre, min_count, fallback):
    def keys(row):
        return [None if key != key else key for key in row[:2]]

    if row[2] is not None and not math.isnan(row[2]):
        return row[2]
    for depth in (2, 1, 0):
        values = [
            r[2] for r in train if keys(r)[:depth] == keys(row)[:depth] and r[2] is not None and math.isfinite(r[2])
        ]
        if len(values) >= min_count or depth == 0 or not fallback:
            break
    return centre(values) if values else None


@pytest.mark.parametrize("name", CENTRES)
@given(st.lists(ROW, max_size=25), st.lists(ROW, max_size=8), st.integers(1, 3), st.booleans())
def test_group_fills_equal_a_direct_count(name, train, new, min_count, fallback):
    options = {"by": ["a", "b"], "min_count": min_count, "fallback": fallback}
    frame, later = (pl.DataFrame(rows, schema=SCHEMA, orient="row") for rows in (train, new))

    def expected(rows):
        return pytest.approx([fill_by_hand(train, row, CENTRES[name], min_count, fallback) for row in rows])

    pipe = getattr(fe.Pipeline(), f"impute_group_{name}")("x", **options)
    assert pipe.fit(frame).transform(later)["x"].to_list() == expected(new)
    assert pipe.fit(frame.lazy()).transform(later)["x"].to_list() == expected(new)
    native = getattr(pl.col("x").fe, f"impute_group_{name}")(**options)
    assert frame.select(native)["x"].to_list() == expected(train)


@pytest.mark.parametrize("by", [None, "g"])
def test_filling_a_constant_leaves_it_constant(by):
    frame = pl.DataFrame({"x": [14.62] * 9999 + [None], "g": [0, 1] * 5000})
    assert frame.fe.impute_mean("x", by=by)["x"].unique().to_list() == [14.62]


@pytest.mark.parametrize("verb", ["impute_mean", "impute_median"])
@pytest.mark.parametrize("start", [date(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC), timedelta(1)])
def test_dates_keep_their_dtype(verb, start):
    frame = pl.DataFrame({"x": [start, start + timedelta(4), None]})
    filled = getattr(frame.fe, verb)("x")
    assert (filled["x"][2], filled.schema) == (start + timedelta(2), frame.schema)


@pytest.mark.parametrize(
    ("dtype", "value", "widened"),
    [
        (pl.Int8, 5, pl.Int8),
        (pl.Int8, 5.0, pl.Int8),
        (pl.UInt8, -1, pl.Int64),
        (pl.UInt64, -1, pl.Int128),
        (pl.Int8, 0.5, pl.Float64),
        (pl.Float32, 0.25, pl.Float32),
        (pl.Float32, 2**40 + 1, pl.Float64),
        (pl.Enum(["b", "a"]), "new", pl.Enum(["b", "a", "new"])),
        (pl.Categorical, "new", pl.Categorical),
    ],
)
def test_a_constant_widens_only_a_dtype_that_cannot_hold_it(dtype, value, widened):
    filled = pl.Series("x", [None], dtype).to_frame().fe.impute_constant("x", value=value)["x"]
    assert (filled.dtype, filled[0]) == (widened, value)


def test_a_mode_widens_the_dtype_received():
    pipe = fe.Pipeline().impute_mode(["x", "c"]).fit(pl.DataFrame({"x": [1.5], "c": ["z"]}))
    new = pl.DataFrame({"x": [None, 2], "c": [None, "a"]}, schema={"x": pl.Int8, "c": pl.Enum(["a"])})
    assert pipe.transform(new).rows() == [(1.5, "z"), (2, "a")]


def test_a_constant_of_another_kind_is_refused():
    with pytest.raises(fe.FeatureError, match=r"impute_constant: column 'x'.*'none'"):
        pl.LazyFrame({"x": [1]}).fe.impute_constant("x", value="none")


def test_the_table_shows_groups_then_fallbacks():
    frame = pl.DataFrame({"count": ["p", "p", "q"], "x": [1, 3, None]})
    table = fe.Pipeline().impute_group_mean("x", by="count").fit(frame).steps[0].table()
    assert table.columns == ["column", "count_", "depth", "count", "fill"]
    assert table.rows() == [("x", "p", 1, 2, 2), ("x", "q", 1, 0, 2), ("x", None, 0, 2, 2)]
