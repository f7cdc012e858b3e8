import subprocess
import sys

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso

import polars_fe as fe
from tests.plot.reading import AWKWARD, tables, texts


def test_columns_kept_are_drawn_against_the_penalty():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), ["a", "b"])
    pipe = fe.Pipeline().select_model(["a", "b"], target="y", estimator=Lasso(), penalties=[0.1, 2, 9])
    chart = pipe.fit(frame.with_columns(y=4 * pl.col("a") + pl.col("b"))).steps[0].plot()
    (path,) = (table for table in tables(chart) if "penalty" in table)
    assert path.select("penalty", "kept").rows() == [(0.1, 2), (2, 1), (9, 0)]
    assert {"alpha", "Columns kept"} <= set(texts(chart))


def test_bins_match_direct_counts(loans):
    chart = fe.Pipeline().bin_custom("debt", cuts=[0], target="bad").fit(loans).steps[0].plot()
    (table,) = tables(chart)
    debt, bad = loans["debt"].to_numpy(), loans["bad"].to_numpy()
    assert table["label"].to_list() == ["(-inf, 0)", "[0, inf)", "missing"]
    shown = texts(chart)
    for row, inside in zip(table.iter_rows(named=True), [debt < 0, debt >= 0, np.isnan(debt)], strict=True):
        woe = np.log((bad[inside].sum() / bad.sum()) / ((1 - bad[inside]).sum() / (1 - bad).sum()))
        assert (row["share"], row["event_rate"], row["woe"]) == pytest.approx((inside.mean(), bad[inside].mean(), woe))
        assert f"{bad[inside].mean():.1%}" in shown


@pytest.mark.parametrize(("target", "panel"), [(None, None), ("job", None), ("debt", "Mean of the target")])
def test_bins_without_a_binary_target(loans, target, panel):
    shown = texts(fe.Pipeline().bin_quantile("age", bins=3, target=target).fit(loans).steps[0].plot())
    assert {"Share of rows", "Event rate", "Mean of the target"} & set(shown) == {"Share of rows", panel} - {None}


def test_points_are_those_of_the_card(card):
    (table,) = tables(card.steps[-1].plot("job"))
    scored = card.transform(pl.DataFrame({"job": table["label"].str.split(", ").list.first(), "debt": 0, "age": 30}))
    assert np.diff(table["points"]) == pytest.approx(np.diff(scored["score"]))
    assert {"debt", "age", "job", f"{table['points'][0]:.1f}"} <= set(texts(card.steps[-1].plot()))


def test_scores_of_a_selector(loans):
    (table,) = tables(fe.Pipeline().select_variance(["age", "bad"], threshold=1).fit(loans).steps[0].plot())
    assert table.select("label", "outcome").rows() == [("age", "kept"), ("bad", "dropped")]
    assert table["score"].to_list() == pytest.approx([loans["age"].var(0), loans["bad"].var(0)])


def test_an_infinite_score_is_written_out(loans):
    step = fe.Pipeline().select_vif(["age", "twin"]).fit(loans.with_columns(twin="age")).steps[0]
    assert "inf" in texts(step.plot())


def test_scree_matches_scikit_learn():
    values = np.random.default_rng(0).normal(size=(200, 4)) * [1, 2, 3, 4]
    chart = fe.Pipeline().reduce_pca(cs.all()).fit(pl.DataFrame(values)).steps[0].plot()
    assert tables(chart)[0]["share"].to_list() == pytest.approx(PCA().fit(values).explained_variance_ratio_)
    assert "Variance by component" in texts(chart)


def test_names_and_levels_stay_text():
    frame = pl.DataFrame(dict.fromkeys(AWKWARD[:3], AWKWARD * 4)).with_columns(bad=pl.int_range(60) % 7 < 3)
    pipe = (
        fe.Pipeline()
        .encode_woe(cs.string(), target="bad", min_count=1, noise_test=False)
        .scorecard(target="bad")
        .fit(frame)
    )
    for step in pipe.steps:
        assert set(AWKWARD) <= set(texts(step.plot()))


def test_a_wide_step_says_what_it_leaves_out():
    frame = pl.DataFrame({f"x{n}": range(120) for n in range(25)})
    step = fe.Pipeline().bin_quantile(cs.all(), bins=60).fit(frame).steps[0]
    assert step.plot().title.subtitle == ["Showing 24 of 25 columns; name others in plot([...])"]
    assert {"x24", "Showing 50 of 60 bins: the fullest"} <= set(texts(step.plot("x24")))


@pytest.mark.parametrize(
    ("pipe", "columns", "message"),
    [
        (fe.Pipeline().impute_mean("debt"), None, r"impute_mean: has no chart.*table\(\)"),
        (fe.Pipeline().bin_width(cs.date()), None, "matched no column"),
        (fe.Pipeline().bin_width("age"), "debt", "column 'debt': is not among"),
        (fe.Pipeline().bin_width("age"), [], "`columns` must be"),
        (fe.Pipeline().reduce_pca("age"), "age", "components"),
    ],
)
def test_refusals(loans, pipe, columns, message):
    with pytest.raises(fe.FeatureError, match=message):
        pipe.fit(loans).steps[0].plot(columns)


def test_a_missing_extra_names_its_install_command(tmp_path):
    script = """
import sys
sys.modules["altair"] = sys.modules["jinja2"] = sys.modules["vl_convert"] = None
import polars as pl, polars_fe as fe
frame = pl.DataFrame({"x": [1]})
pipe = fe.Pipeline().drop("x").fit(frame)
for call in (lambda: frame.fe.plot, pipe.steps[0].plot, lambda: pipe.report("report.html")):
    try:
        call()
    except fe.FeatureError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.count('polars_fe[plot]; run: pip install "altair>=') == 3


def test_a_long_label_is_drawn_whole():
    levels = ["a level whose name is far too long for one line of an axis of a chart", "x" * 90, "short"]
    frame = pl.DataFrame({"job": levels * 40, "flat": 1.0, "bad": [0, 1] * 60})
    pipe = fe.Pipeline(target="bad").bin_custom("job", cuts=[[each] for each in levels], output="woe")
    pipe = pipe.bin_optimal("flat", output="woe").scorecard().fit(frame)
    for chart in (pipe.steps[0].plot(), pipe.steps[2].plot(), frame.fe.plot.distribution("job")):
        assert all(each.replace(" ", "") in "".join(texts(chart)).replace(" ", "") for each in levels)
    assert all("any value" in texts(step.plot()) for step in pipe.steps[1:])


def test_the_score_of_an_elimination_is_drawn_against_the_number_of_columns(loans):
    rows = loans.with_columns(noise=pl.col("age") % 7)
    step = fe.Pipeline(target="bad").select_rfe(["debt", "age", "noise"], cv=3).fit(rows).steps[0]
    (curve,) = (table for table in tables(step.plot()) if "low" in table)
    assert curve["size", "score"].rows() == step.table().sort("size")["size", "cv_score"].rows()
    assert curve["size"].to_list() == [1, 2, 3] and "Number of columns" in texts(step.plot())
