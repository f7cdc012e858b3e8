from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import vl_convert
from hypothesis import given
from hypothesis import strategies as st

import polars_fe as fe
from polars_fe.columns.column import Column
from polars_fe.plot.counting import Cells
from tests.plot.reading import AWKWARD, tables, texts

CHARTS = {
    "missing": lambda plot: plot.missing(),
    "histogram": lambda plot: plot.distribution("debt", by="bad"),
    "levels": lambda plot: plot.distribution("job"),
    "box": lambda plot: plot.box(["debt", "age"], by="job"),
    "scatter": lambda plot: plot.scatter("debt", "age"),
    "correlations": lambda plot: plot.correlations(),
}


@pytest.mark.parametrize("draw", CHARTS.values(), ids=CHARTS)
def test_many_lazy_rows_make_a_small_chart_that_renders(loans, draw):
    chart = draw(pl.concat([loans] * 30).lazy().fe.plot)
    assert sum(table.height for table in tables(chart)) < 5000
    assert vl_convert.vegalite_to_png(chart.to_dict(), allowed_base_urls=[]).startswith(b"\x89PNG")


def test_missing_counts_null_and_nan():
    frame = pl.DataFrame({"full": [1, 2, 3, 4], "gaps": [1.0, None, np.nan, np.inf], "lists": [[1], None, [], [2]]})
    assert frame.fe.plot.missing().data.rows() == [("gaps", 2, 0.5), ("lists", 1, 0.25), ("full", 0, 0.0)]


def test_a_chart_says_what_it_leaves_out():
    frame = pl.DataFrame({f"x{n}": [None if n > 54 else 1, 1] for n in range(60)})
    shown = texts(frame.fe.plot.missing())
    assert {"Showing 50 of 60 columns: the worst", "x59"} <= set(shown)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Decimal(10, 1)])
def test_values_on_an_edge_start_their_bar(dtype):
    frame = pl.DataFrame({"x": [n / 10 for n in range(31)]}).cast(dtype)
    data = frame.fe.plot.distribution("x", bins=30).data
    assert data.select("lower", "count").rows() == [(n / 10, 1) for n in range(31)]


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=5), st.integers(1, 400))
def test_edges_cover_the_values(values, bins):
    frame = pl.DataFrame({"x": values})
    edges = Cells.of(frame, Column.of("x", frame.schema), bins).edges
    assert edges[0] <= min(values) and max(values) < edges[-1]
    assert (np.diff(edges) > 0).all() and len(edges) <= bins + 3


def test_histograms_by_group_match_direct_counts(loans):
    chart = loans.lazy().fe.plot.distribution("debt", by="job")
    for table in tables(chart):
        values = loans.filter(job=table["group"][0])["debt"].to_numpy()
        counts = [((values >= low) & (values < high)).sum() for low, high in table.select("lower", "upper").rows()]
        assert table["count"].to_list() == counts
        assert table["share"].sum() == pytest.approx(np.isfinite(values).mean())
    assert f"6,000 rows, of which {loans['debt'].is_nan().sum()} missing or infinite" in texts(chart)


def test_rare_levels_share_a_bar_and_missing_is_not_the_text_missing():
    frame = pl.DataFrame({"x": ["a"] * 3 + ["missing"] * 2 + ["b", "c", None]})
    data = frame.fe.plot.distribution("x", bins=2).data
    assert data.select("label", "count").rows() == [("a", 3), ("'missing'", 2), ("2 other levels", 2), ("missing", 1)]


@pytest.mark.parametrize("start", [date(2024, 1, 1), datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)])
def test_dates_are_drawn_as_dates(start):
    chart = pl.DataFrame({"day": [start + timedelta(n) for n in range(700)]}).fe.plot.distribution("day")
    assert chart.data["count"].sum() == 700
    assert "2025" in texts(chart)


def test_boxes_match_numpy(loans):
    (table,) = tables(loans.lazy().fe.plot.box("debt", by="job"))
    assert table["label"].to_list() == ["clerk", "nurse", "pilot"]
    for row in table.iter_rows(named=True):
        values = loans.filter(job=row["label"])["debt"].drop_nans().to_numpy()
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        inside = values[(values >= q1 - 1.5 * (q3 - q1)) & (values <= q3 + 1.5 * (q3 - q1))]
        expected = [values.min(), inside.min(), q1, median, q3, inside.max(), values.max(), len(values) - len(inside)]
        names = ["min", "low", "q1", "median", "q3", "high", "max", "outliers"]
        assert [row[name] for name in names] == pytest.approx(expected)


def test_the_grid_counts_every_row(loans):
    data = loans.fe.plot.scatter("debt", "age").data
    debt, age = loans["debt"].to_numpy(), loans["age"].to_numpy()
    assert data["count"].sum() == np.isfinite(debt).sum()
    for count, x, x2, y, y2 in data.rows():
        assert count == ((debt >= x) & (debt < x2) & (age >= y) & (age < y2)).sum()


def test_few_rows_are_points(loans):
    few = loans[:500]
    expected = few.select("debt", "age").filter(pl.col("debt").is_not_nan()).rows()
    assert Counter(few.fe.plot.scatter("debt", "age").data.rows()) == Counter(expected)


def test_correlations_match_numpy(loans):
    complete = loans.select("debt", "age", "bad").drop_nans()
    data = complete.fe.plot.correlations().data
    np.testing.assert_allclose(data["r"].to_numpy().reshape(3, 3), np.corrcoef(complete.to_numpy().T), atol=1e-12)


def test_names_and_levels_stay_text():
    frame = pl.DataFrame({name: [1.0, 2.0, 4.0, None] for name in AWKWARD})
    for chart in [frame.fe.plot.missing(), frame.fe.plot.correlations(), frame.fe.plot.box(AWKWARD[:8])]:
        assert set(AWKWARD[:8]) <= set(texts(chart))
    levels = pl.DataFrame({"level": [*AWKWARD, "bell\x07\nring"], "x": 1})
    for chart in [levels.fe.plot.distribution("level"), levels.fe.plot.box("x", by="level")]:
        assert {*AWKWARD, "bell\\x07\\nring"} <= set(texts(chart))


@pytest.mark.parametrize("name", [*AWKWARD, "if"])
def test_axis_titles_stay_text(name):
    frame = pl.DataFrame({name: [1, 2], "y": [3, 4]})
    assert name in texts(frame.fe.plot.scatter(name, "y"))


def test_a_heading_that_is_a_word_of_javascript():
    frame = pl.DataFrame({"if": ["if", "toString"], "constructor": [1, 2]})
    assert texts(frame.fe.plot.distribution("if")).count("if") == 2
    assert "constructor" in texts(frame.fe.plot.box("constructor", by="if"))


def test_constant_and_empty_columns():
    frame = pl.DataFrame({"flat": [7, 7], "none": pl.Series([None, None], dtype=pl.Float64), "null": [None, None]})
    assert frame.fe.plot.distribution("flat").data.select("lower", "upper", "count").rows() == [(7, 8, 2)]
    assert frame.fe.plot.distribution("null").data.select("label", "count").rows() == [("missing", 2)]
    for chart in [frame.fe.plot.box(["flat", "none"]), frame.fe.plot.correlations()]:
        assert "none" in texts(chart) and "NaN" not in texts(chart)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda df: df.fe.plot.distribution("dept"), "distribution: column 'dept'.*did you mean 'debt'"),
        (lambda df: df.fe.plot.distribution("debt", bins=0), "`bins` must be"),
        (lambda df: df.fe.plot.distribution("debt", by="age"), "62 groups, over the limit of 12"),
        (lambda df: df.fe.plot.box("job"), "column 'job': is String"),
        (lambda df: df.with_columns(debt=np.inf).fe.plot.scatter("age", "debt"), "column 'debt': has no finite value"),
        (lambda df: df.clear().fe.plot.missing(), "no rows"),
        (lambda df: df.clear().fe.plot.box("age"), "no rows"),
        (lambda df: pl.DataFrame(np.eye(61)).fe.plot.correlations(), "at most 60 columns; got 61"),
    ],
)
def test_refusals(loans, draw, message):
    with pytest.raises(fe.FeatureError, match=message):
        draw(loans)


def test_whole_numbers_stored_as_floats_get_bars_one_wide():
    bars = pl.DataFrame({"family": [1.0, 1.0, 2.0, 4.0, None]}).fe.plot.distribution("family").data
    assert bars.select("lower", "upper", "count").rows() == [(1, 2, 2), (2, 3, 1), (4, 5, 1)]


def test_the_level_that_encode_rare_makes_is_not_quoted():
    assert "other" in texts(pl.DataFrame({"job": ["other", "clerk"]}).fe.plot.distribution("job"))
