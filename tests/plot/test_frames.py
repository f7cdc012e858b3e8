from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import vl_convert
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gaussian_kde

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
    "scatter by": lambda plot: plot.scatter("debt", "age", by=["job", "month", "bad"]),
    "density": lambda plot: plot.distribution(["debt", "age"], by="job", density=True),
    "several columns": lambda plot: plot.distribution(["job", "month"], by="bad"),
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


@pytest.mark.parametrize("shape", ["normal", "lognormal", "poisson"])
@pytest.mark.parametrize("rows", [5, 20_000])
def test_the_density_of_each_group_is_scipys(shape, rows):
    values = getattr(np.random.default_rng(0), shape)(size=rows).astype(float)
    groups = {"wide": values * 10, "missing": values + 3}
    frame = pl.DataFrame(
        {"x": [*groups["wide"], *groups["missing"], None, np.nan, np.inf], "g": ["wide"] * rows + [None] * (rows + 3)}
    )
    chart = frame.lazy().fe.plot.distribution("x", by="g", density=True)
    (data,) = tables(chart)
    for name, sample in groups.items():
        curve = data.filter(group=name)
        expected = gaussian_kde(sample)(curve["x"].to_numpy())
        assert curve["density"].to_numpy() == pytest.approx(expected, abs=expected.max() / 1000)
    assert f"{frame.height:,} rows, of which 3 missing or infinite" in texts(chart)


def test_a_far_outlier_does_not_hide_the_peak_of_a_density():
    values = np.append(np.random.default_rng(0).normal(size=50_000), [-3333, 1e6])
    (data,) = tables(pl.DataFrame({"x": values}).fe.plot.distribution("x", density=True))
    assert data["density"].max() == pytest.approx(gaussian_kde(values)(0)[0], rel=0.01)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_density_follows_the_unit(unit):
    (data,) = tables(pl.DataFrame({"x": np.array([1, 2, 4.5]) * unit}).fe.plot.distribution("x", density=True))
    assert data["density"].to_numpy() * unit == pytest.approx(gaussian_kde([1, 2, 4.5])(data["x"].to_numpy() / unit))


def test_the_density_of_dates_is_per_day():
    frame = pl.DataFrame({"x": [0, 3, 10]}).cast(pl.Date)
    (data,) = tables(frame.fe.plot.distribution("x", density=True))
    assert data["density"].to_numpy() == pytest.approx(gaussian_kde([0, 3, 10])(data["x"].to_numpy() / 86_400_000))


def test_a_density_needs_two_different_numbers():
    plot = pl.DataFrame({"flat": [0.1] * 3, "x": [1, 2, 4], "text": list("abc")}).fe.plot
    shown = texts(plot.distribution(["flat", "x"], density=True))
    assert "Showing 1 of 2 curves: the others lack two different values" in shown
    with pytest.raises(fe.FeatureError, match="two different values"):
        plot.distribution("flat", density=True)
    with pytest.raises(fe.FeatureError, match="text"):
        plot.distribution("text", density=True)


def test_columns_before_and_after_a_fill_share_their_bars():
    frame = pl.DataFrame({"x": [1, 1, None, 7]}).fe.impute_mean("x", suffix="_filled")
    chart = frame.lazy().fe.plot.distribution(["x", "x_filled"], bins=2)
    before, after = (table.select("group", "lower", "share").rows() for table in tables(chart))
    assert before == [("x", 0, 0.5), ("x", 5, 0.25)]
    assert after == [("x_filled", 0, 0.75), ("x_filled", 5, 0.25)]
    assert "8 values, of which 1 missing or infinite" in texts(chart)


@pytest.mark.parametrize(
    "pair",
    [
        (pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])), pl.Series(["a", "b"])),
        (
            pl.Series([date(2024, 1, 1), date(2024, 3, 1)]),
            pl.Series([datetime(2024, m, 1, tzinfo=UTC) for m in (1, 3)]),
        ),
        (pl.Series([1, 5], dtype=pl.UInt8), pl.Series([1, 5]).cast(pl.Decimal(5, 1))),
    ],
)
def test_columns_of_one_kind_may_differ_in_type(pair):
    first, second = tables(pl.DataFrame(dict(zip("ab", pair, strict=True))).fe.plot.distribution(["a", "b"]))
    assert first.drop("group").equals(second.drop("group"))


def test_several_columns_must_fit_one_chart(loans):
    with pytest.raises(fe.FeatureError, match="all numbers, all dates or all categories"):
        loans.fe.plot.distribution(["age", "job"])
    with pytest.raises(fe.FeatureError, match="24 distributions, over the limit of 12"):
        loans.fe.plot.distribution(["age", "debt"], by=["job", "month", "bad"])


def test_points_keep_their_group():
    frame = pl.DataFrame({"x": [1, 2, None, 4], "y": [5, 6, 7, 8], "group": ["b", None, "a", "a"]})
    chart = frame.fe.plot.scatter("x", "y", by="group")
    assert tables(chart)[0].rows() == [("b", 1, 5), ("missing", 2, 6), ("a", 4, 8)]
    assert {"a", "b", "missing", "4 rows, of which 1 missing or infinite"} <= set(texts(chart))


def test_grids_by_group_match_direct_counts(loans):
    grids = tables(loans.lazy().fe.plot.scatter("debt", "age", by="job"))
    assert [grid["group"][0] for grid in grids] == ["clerk", "nurse", "pilot"]
    for grid in grids:
        debt, age = loans.filter(job=grid["group"][0])["debt", "age"].to_numpy().T
        for count, x, x2, y, y2 in grid.drop("group").rows():
            assert count == ((debt >= x) & (debt < x2) & (age >= y) & (age < y2)).sum()
        assert grid["count"].sum() == np.isfinite(debt).sum()


@pytest.mark.parametrize("name", AWKWARD)
def test_any_name_can_be_in_a_legend(name):
    frame = pl.DataFrame({"x": [1, 2, 3, 5], name: [name, name, "b", "b"]})
    assert name in texts(frame.fe.plot.scatter("x", "x", by=name))
    assert name in texts(frame.fe.plot.distribution("x", by=name, density=True))
    assert name in texts(pl.DataFrame({"x": [1, 2], name: [3, 5]}).fe.plot.distribution(["x", name], density=True))
