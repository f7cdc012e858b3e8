"""Means by bin and the card for an amount, against group means, statsmodels and folds made by hand."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal

import polars_fe as fe


def losses(seed=0, rows=3000):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows)).round(2)
    job, gone = rng.choice(["clerk", "nurse", "driver"], rows), rng.random(rows) < 0.1
    loss = 5000 + 900 * a - 400 * b + 700 * (job == "driver") + 500 * gone + rng.normal(0, 800, rows)
    return pl.DataFrame({"a": np.where(gone, np.nan, a), "b": b, "noise": noise, "job": job, "loss": loss}).fill_nan(
        None
    )


LOSSES, NEW = losses(), losses(1)
BINS = fe.Pipeline(target="loss").bin_optimal(cs.all(), max_bins=6, output="mean")
CARD = BINS.scorecard(reasons=1, points=True).fit(LOSSES)


@pytest.mark.parametrize("verb", ["bin_optimal", "bin_tree", "bin_quantile", "bin_width", "bin_kmeans"])
def test_a_binner_gives_the_mean_of_each_bin(verb):
    rows = LOSSES.with_columns(pl.col("loss").cast(pl.Int64), w=pl.int_range(pl.len()) % 3 + 1)
    found = getattr(rows.fe, verb)("a", target="loss", weight="w", output="mean")["a"]
    bins = getattr(rows.with_columns(pl.col("loss") * 1.0).fe, verb)("a", target="loss", weight="w")
    expected = bins.select(((pl.col("loss") * pl.col("w")).sum() / pl.sum("w")).over("a"))
    assert found.to_list() == pytest.approx(expected.to_series().to_list())


def test_a_bin_of_few_rows_or_none_gets_little_or_nothing_of_its_own():
    rows = pl.DataFrame({"x": [1.0] * 500 + [2.0] * 499 + [-9.0], "y": [10.0] * 500 + [20.0] * 499 + [1000.0]})
    mean, new = rows["y"].mean(), pl.DataFrame({"x": [-9.0, None]})
    pipe = fe.Pipeline(target="y").bin_custom("x", cuts=[1.5], special=[-9], output="mean").fit(rows)
    assert pipe.transform(new)["x"].to_list() == pytest.approx([mean + (1000 - mean) / 10, mean])
    worst = fe.Pipeline(target="y").bin_custom("x", cuts=[1.5], output="mean", unseen="worst").fit(rows[:-1])
    assert worst.transform(new)["x"][1] == 20


def test_the_textbook_fit_is_least_squares():
    means = BINS[:].fit_transform(LOSSES)
    expected = sm.OLS(means["loss"].to_numpy(), sm.add_constant(means.drop("loss").to_numpy())).fit(cov_type="HC0")
    pipe = BINS.scorecard(folds=None, l2=0).fit(LOSSES)
    found = pipe.steps[-1].coefficients()
    assert found["coefficient"].to_list() == pytest.approx(expected.params, rel=1e-7)
    assert found["std_error"][1:].to_list() == pytest.approx(expected.bse[1:], rel=0.02)
    assert pipe.transform(LOSSES)["prediction"].to_list() == pytest.approx(expected.fittedvalues)


def test_noise_earns_nothing_out_of_fold():
    rng = np.random.default_rng(0)
    rows, new = (each.hstack(pl.DataFrame(rng.normal(size=(each.height, 30)))) for each in (LOSSES[:400], NEW))
    errors = {}
    for folds in (5, None):
        pipe = BINS.scorecard(folds=folds).fit(rows)
        assert pipe.transform(rows)["prediction"].mean() == pytest.approx(rows["loss"].mean())
        errors[folds] = (pipe.transform(new)["prediction"] - new["loss"]).std()
    assert errors[5] < 0.98 * errors[None]
    assert BINS.scorecard(select="stepwise", max_pvalue=0.001).fit(rows).inputs == ["a", "b", "job"]


def test_the_unit_of_the_amount_changes_nothing():
    moved = BINS.scorecard().fit(LOSSES.with_columns(pl.col("loss") / 1e6 + 1)).transform(NEW)["prediction"]
    assert ((moved - 1) * 1e6).to_list() == pytest.approx(CARD.transform(NEW)["prediction"].to_list(), rel=1e-6)


def test_a_weight_is_so_many_rows():
    rows = LOSSES.with_columns(w=pl.int_range(pl.len()) % 3)
    weighted = (fe.Pipeline(weight="w") + BINS.scorecard(folds=None)).fit(rows)
    repeated = BINS.scorecard(folds=None).fit(LOSSES[np.repeat(np.arange(rows.height), rows["w"])])
    assert_frame_equal(weighted.transform(NEW), repeated.transform(NEW))


def test_the_prediction_is_the_sum_of_the_table(tmp_path):
    CARD.save(tmp_path / "card.json")
    card = fe.Pipeline.load(tmp_path / "card.json")
    scored, table = card.transform(NEW), card.steps[-1].table()
    assert "score" not in scored and "probability" not in scored
    total = scored.select(pl.sum_horizontal(cs.ends_with("_points"))).to_series()
    assert total.to_list() == pytest.approx(scored["prediction"].to_list())
    assert sorted(scored["a_points"].unique()) == pytest.approx(sorted(table.filter(column="a")["points"]))
    assert scored.sort("prediction")["reason_1"][-1] == "a"  # It adds most to the greatest loss.
    assert card.monitor(NEW).filter(column="prediction")["count"].sum() == NEW.height
    apart = BINS.scorecard(base_apart=True, points=True).fit(LOSSES).transform(LOSSES)
    assert apart["base_points"][0] == pytest.approx(LOSSES["loss"].mean())
    assert apart["prediction"].to_list() == pytest.approx(card.transform(LOSSES)["prediction"].to_list())


def test_it_can_be_recalibrated_and_overridden():
    later = NEW.with_columns(pl.col("loss") * 1.3 + 200)
    line = np.polyfit(before := CARD.transform(later)["prediction"], later["loss"], 1)
    after = CARD.recalibrated(later).transform(later)["prediction"]
    assert after.to_list() == pytest.approx(np.polyval(line, before))
    record = NEW.row(0, named=True) | {"job": None}
    assert CARD.with_points({"job": {"missing": 9000}}).transform_one(record)["job_points"] == 9000


def test_its_table_enters_the_same_card():
    table = CARD.steps[-1].table()
    for given, options in [(table, {}), (table.drop("mean", "estimate"), {"predicts": "amount"})]:
        same = fe.Pipeline(target="loss").with_card(given, LOSSES, **options)
        assert same.transform(NEW)["prediction"].to_list() == pytest.approx(CARD.transform(NEW)["prediction"].to_list())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: BINS.scorecard(pdo=30), "`pdo` is for a card of events"),
        (lambda: BINS.scorecard(predicts="event"), "is of the other kind"),
        (lambda: fe.Pipeline(target="loss").bin_ks("a", output="mean"), "use bin_optimal or bin_tree"),
        (lambda: fe.Pipeline().bin_width("a", output="mean"), "needs a continuous target"),
        (lambda: LOSSES.cast({"loss": int}).fe.encode_woe("job", target="loss"), "compare it with a threshold"),
        (lambda: CARD.recalibrated(NEW, event_rate=0.1), "has no `event_rate`"),
    ],
)
def test_what_is_for_events_is_refused(build, message):
    with pytest.raises(fe.FeatureError, match=message):
        build().fit(LOSSES)
