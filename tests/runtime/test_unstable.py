"""What the library relies on in the features that polars marks as unstable."""

import polars as pl

from polars_fe.runtime import unstable


def test_an_expression_is_shown_its_dtype():
    named = unstable.with_dtype(pl.col("x") + 1, lambda _, dtype: pl.lit(str(dtype)))
    assert pl.DataFrame({"x": pl.Series([1], dtype=pl.Int8)}).select(named).item() == "Int8"


def test_batches_keep_their_order_and_size():
    parts = list(unstable.batches(pl.LazyFrame({"x": range(25)}), 10))
    assert [part["x"].to_list() for part in parts] == [list(range(10)), list(range(10, 20)), list(range(20, 25))]


def test_an_empty_result_has_no_batch():
    assert list(unstable.batches(pl.LazyFrame({"x": [1]}).head(0), 10)) == []


def test_intervals_close_on_the_side_asked_for_and_put_nan_last():
    frame = pl.DataFrame({"x": [0.0, 1.0, 1.5, 2.0, float("nan"), None]})
    left, right = (unstable.intervals(pl.col("x"), [1.0, 2.0], right_closed=closed) for closed in (False, True))
    assert frame.select(left).to_series().to_list() == [0, 1, 1, 2, 2, None]
    assert frame.select(right).to_series().to_list() == [0, 0, 1, 1, 2, None]


def test_row_wise_expressions_are_told_from_the_rest():
    x, schema = pl.col("x"), {"x": pl.Float64()}
    assert unstable.is_row_wise(x * 2, schema) and unstable.is_row_wise(pl.lit(1), schema)
    assert not any(unstable.is_row_wise(each, schema) for each in (x - x.mean(), x.shift(), x.drop_nulls()))
    assert unstable.is_scalar(x.mean()) and not unstable.is_scalar(x)


def test_a_source_gets_the_columns_but_never_a_filter_and_counts_rows_before_it():
    asked = []

    def produce(columns, rows):
        asked.append(sorted(columns))
        yield from pl.DataFrame({"x": range(9), "y": range(9), "z": range(9)}).select(columns).iter_slices(2)

    plan = unstable.source(produce, dict.fromkeys("xyz", pl.Int64()), "detail")
    assert plan.head(5).filter(pl.col("x") > 2).select("x").collect()["x"].to_list() == [3, 4]
    assert plan.filter(pl.col("x") > 2).head(2).select("x").collect()["x"].to_list() == [3, 4]
    assert asked == [["x"], ["x"]]
    assert "PYTHON[polars_fe]" in plan.explain() and "detail" in plan.explain()


def test_an_expression_has_a_tree_that_builds_it():
    tree = unstable.tree_of(pl.col("x") + 1)
    assert tree["BinaryExpr"]["left"] == {"Column": "x"}
    assert unstable.from_tree(tree).meta.eq(pl.col("x") + 1)
