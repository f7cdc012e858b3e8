import math

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe


def test_keep_spares_labels_and_drops_what_the_fit_never_saw():
    train = pl.DataFrame({"y": [0, 1] * 20, "w": 1, "a": range(40), "b": 0})
    pipe = fe.Pipeline().keep("a").bin_tree("a", target="y", weight="w")
    assert pipe.fit_transform(train).columns == ["y", "w", "a"]
    assert pipe.transform(pl.DataFrame({"new": [1], "a": [3]})).columns == ["a"]
    with pytest.raises(fe.FeatureError, match=r"keep.*'a'"):
        pipe.transform(train.drop("a"))


def test_keep_does_not_demand_a_target_that_it_names():
    train = pl.DataFrame({"y": [0, 1] * 20, "a": range(40)})
    pipe = fe.Pipeline().bin_tree("a", target="y").keep(["a", "y"]).fit(train)
    assert pipe.transform(train.drop("y")).columns == ["a"]


def test_keep_leaves_rows_and_values():
    frame = pl.DataFrame({"a": [3, None, 1], "b": 0, "c": [[1], [], None]})
    assert frame.fe.keep(["c", "a"]).equals(frame.drop("b"))


@pytest.mark.parametrize("lazy", [False, True])
def test_constants(lazy):
    late = pl.int_range(2000) == 1999
    frame = pl.select(
        late=late,
        gap=pl.when(~late).then(1),
        same=pl.lit("a"),
        nested=pl.lit([1, 2]),
        empty=pl.when(late).then(math.nan),
        huge=late.cast(pl.Int64) + 2**60,
    )
    pipe = fe.Pipeline().drop_constant(cs.all()).fit(frame.lazy() if lazy else frame)
    assert pipe.transform(frame).columns == ["late", "gap", "huge"]
    assert pipe.steps[0].table()["dropped"].to_list() == [False, False, True, True, True, False]


@pytest.mark.parametrize(
    ("values", "is_id"),
    [
        (range(20), True),
        (range(19), False),
        ([*range(19), 39], True),
        ([*range(19), 40], False),
        ([*range(99), 0], True),
        ([*range(98), 0, 0], False),
        ([*range(30), None, None], True),
        ([*range(5), *[None] * 30], False),
        (pl.Series([*range(-128, 128)], dtype=pl.Int8), True),
        ([float(each) for each in range(30)], False),
        (pl.Series([f"L{each}" for each in range(30)], dtype=pl.Categorical), True),
    ],
)
def test_ids(values, is_id):
    frame = pl.DataFrame({"x": values}).with_columns(other=0)
    assert ("x" not in frame.fe.drop_ids(cs.all())) == is_id
    assert (frame.fe.profile()["kind"][0] == "id") == is_id


@pytest.mark.parametrize("pair", [(1, 2), ("a", "b"), (None, 1.5), (math.nan, 1.5), (True, None), ([1], [2])])
def test_a_nearly_constant_column_of_any_type_is_dropped(pair):
    rows = pl.DataFrame({name: [pair[0]] * most + [pair[1]] * (20 - most) for name, most in [("a", 19), ("b", 18)]})
    pipe = fe.Pipeline().drop_constant(cs.all(), share=0.95).fit(rows.lazy())
    assert pipe.steps[0].table().rows() == [("a", 0.95, True), ("b", 0.9, False)]
    weighted = rows.with_columns(w=pl.Series([0.1] * 18 + [0.0, 0.1]))
    assert weighted.fe.drop_constant(["a", "b"], share=0.95, weight="w").columns == ["a", "b", "w"]
    assert weighted.fe.drop_constant(["a", "b"], share=0.94, weight="w").columns == ["w"]
