"""`by` as a column, a selector or a computed expression, on the verbs of groups, windows and other tables."""

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

SALES = pl.DataFrame(
    {"shop": list("aabbab"), "till": [1, 1, 1, 2, 1, 2], "day": range(1, 7), "x": [1.0, 2, 4, 8, 9, 3]}
)
REFUNDS = pl.DataFrame({"shop": list("abab"), "till": [1, 1, 1, 2], "day": [0, 1, 3, 9], "paid": [1.0, 2, 3, 4]})
CALLS = {
    "group_stats": {"columns": "x", "stats": ["mean", "frequency"]},
    "group_deviation": {"columns": "x"},
    "window_lag": {"columns": "x", "time": "day"},
    "window_diff": {"columns": "x", "time": "day"},
    "window_pct_change": {"columns": "x", "time": "day", "period": 1},
    "window_since": {"columns": "x", "time": "day"},
    "window_stats": {"columns": "x", "time": "day", "windows": 3},
    "window_decay": {"columns": "x", "time": "day", "half_life": 2},
    "join_stats": {"columns": cs.float(), "time": "day", "name": "refund"},
    "join_latest": {"columns": "paid", "time": "day", "name": "refund"},
    "join_outcome": {"time": "day", "horizon": 2},
}


def run(verb, surface, by, frame=SALES, table=REFUNDS, **options):
    options |= {**CALLS[verb], "by": by}
    if verb.startswith("join"):
        options["table"] = "refunds" if surface == "pipeline" else table
    if surface == "pipeline":
        return getattr(fe.Pipeline(), verb)(**options).fit_transform(frame, tables={"refunds": table})
    return getattr((frame.lazy() if surface == "lazy" else frame).fe, verb)(**options).lazy().collect()


@pytest.mark.parametrize("surface", ["frame", "lazy", "pipeline"])
@pytest.mark.parametrize("verb", CALLS)
def test_a_column_or_a_selector_stands_for_its_names(verb, surface):
    expected = run(verb, surface, ["shop", "till"])
    assert_frame_equal(run(verb, surface, [pl.col("shop"), "till"]), expected)
    assert_frame_equal(run(verb, surface, cs.string() | cs.starts_with("till")), expected)


@pytest.mark.parametrize("surface", ["frame", "lazy"])
@pytest.mark.parametrize("verb", CALLS)
def test_a_computed_key_is_as_good_as_its_column(verb, surface):
    key = pl.col("shop").str.to_uppercase().alias("key")
    table = REFUNDS.with_columns(key)
    expected = run(verb, surface, "key", SALES.with_columns(key), table).drop("key")
    assert_frame_equal(run(verb, surface, key, table=table), expected)


@pytest.mark.parametrize("surface", ["frame", "lazy", "pipeline"])
@pytest.mark.parametrize("verb", [verb for verb in CALLS if "time" in CALLS[verb]])
def test_a_selector_leaves_out_the_time(verb, surface):
    """With the time among the keys, no row would have a past."""
    assert_frame_equal(run(verb, surface, cs.integer()), run(verb, surface, "till"))


@pytest.mark.parametrize("surface", ["frame", "lazy"])
@pytest.mark.parametrize("verb", ["join_stats", "join_latest", "join_outcome"])
def test_a_join_computes_its_key_in_both_tables(verb, surface):
    assert_frame_equal(run(verb, surface, pl.col("till") * 10), run(verb, surface, "till"))
    tens = REFUNDS.with_columns(pl.col("till") * 10)
    found = run(verb, surface, pl.col("till") * 10, table=tens, table_by="till")
    assert_frame_equal(found, run(verb, surface, "till"))
    with pytest.raises(fe.FeatureError, match="is not in the other table"):
        run(verb, surface, pl.col("till").rank())
