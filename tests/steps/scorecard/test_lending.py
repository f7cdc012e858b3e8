"""What a lender reads from a card: its reasons, its whole points and its grades."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_fe as fe

START = fe.Pipeline(target="bad")


def applicants(seed=0, rows=5000):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    frame = pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(
        bad=rng.logistic(size=rows) < x @ [0.8, 0.5, 0.3] - 2.2, w=rng.integers(1, 6, rows)
    )
    return frame.with_columns(**{f"noise{place}": rng.integers(0, 2, rows) * 1.0 for place in range(12)})


ROWS = applicants()


def with_records(none):
    """A tenth have defaulted before, and do so again far more often. The others have `none` for the months since."""
    rng = np.random.default_rng(1)
    has = pl.Series(rng.random(ROWS.height) < 0.1)
    months = pl.when(has).then(pl.Series(rng.integers(1, 80, ROWS.height))).otherwise(none)
    return ROWS.with_columns(months=months, bad=pl.col("bad") | (has & pl.Series(rng.random(ROWS.height) < 0.6))), has


@pytest.mark.parametrize("none", [None, -1])
@pytest.mark.parametrize("options", [{}, {"round_points": True}, {"higher": "riskier"}])
def test_a_past_default_is_a_reason_where_most_have_none(none, options):
    frame, has = with_records(none)
    binned = START.bin_optimal(["b", "c", "months"], special=[-1], output="woe")
    pipe = binned.scorecard(reasons=1, shortfalls=True, points=True, **options).fit(frame)
    first = pipe.steps[-1].table().filter(column="months").row(0, named=True)
    for each in (pipe, pipe.with_points({"months": {first["label"]: first["points"] + 1}})):
        scored = each.transform(frame)
        lost = (scored.filter(~has)["months_points"][0] - scored.filter(has)["months_points"]).abs()
        given = scored.filter(has)["reason_1"] == "months"
        assert given.mean() > 0.9
        np.testing.assert_allclose(scored.filter(has)["reason_1_shortfall"].filter(given), lost.filter(given))
        assert "months" not in scored.filter(~has)["reason_1"]


@pytest.mark.parametrize("base_score", [600, 603, 606, 609])
@pytest.mark.parametrize(
    "options", [{}, {"base_apart": True}, {"weight": "w"}, {"higher": "riskier"}, {"prior": 0.02}, {"pdo": 8}]
)
def test_whole_points_keep_the_mean_probability(base_score, options):
    binned = START.bin_quantile(cs.float(), bins=6, output="woe")
    whole, exact = (
        binned.scorecard(round_points=each, base_score=base_score, folds=None, **options).fit(ROWS)
        for each in (True, False)
    )
    weights = ROWS["w"] if "weight" in options else None
    means = [np.average(each.transform(ROWS)["probability"], weights=weights) for each in (whole, exact)]
    assert means[0] == pytest.approx(means[1], rel=0.01 if "pdo" in options else 0.005)
    if "prior" not in options:
        assert means[1] == pytest.approx(np.average(ROWS["bad"], weights=weights))
    lines = whole.steps[-1].table().with_columns(exact=exact.steps[-1].table()["points"])
    assert (lines["points"] - lines["exact"]).abs().max() < 1
    assert lines.sort("exact").select(pl.col("points").diff().over("column").min()).min().item() >= 0


@pytest.mark.parametrize("base_score", [600, 603, 606])
@pytest.mark.parametrize("base_apart", [False, True])
def test_recalibrated_whole_points_have_the_new_event_rate(base_score, base_apart):
    options = {"round_points": True, "base_score": base_score, "base_apart": base_apart}
    pipe = START.bin_optimal(cs.float(), output="woe").scorecard(**options).fit(ROWS)
    later = applicants(1).filter(pl.col("bad") | (pl.col("w") > 2))
    for each in (pipe, pipe.with_points({"a": {"missing": 3}})):
        changed = each.recalibrated(later.select(*each.inputs, "bad"))
        assert changed.transform(later)["probability"].mean() == pytest.approx(later["bad"].mean(), rel=0.005)
        assert changed.steps[-1].table()["points"].dtype == pl.Int64


@pytest.mark.parametrize("higher", ["safer", "riskier"])
def test_grades_take_their_own_cutoffs(higher):
    scored = START.bin_optimal(["a", "b"], output="woe").scorecard(higher=higher).fit_transform(ROWS)
    grades = scored.fe.grades("score", target="bad", higher=higher)
    assert grades.height > 2
    assert scored.fe.grades("score", target="bad", higher=higher, edges=grades["cutoff"]).equals(grades)


def varied():
    """Columns of every kind, each with a bearing on the outcome."""
    rng, rows = np.random.default_rng(2), ROWS.height
    names = [f"a long name, number {place}" for place in range(8)] + ["missing", "a or b", 'say "no"']
    texts = [f"rare {row}" if row < 300 else names[row % 11] for row in range(rows)]
    frame = ROWS.select("bad", "a", home=pl.Series(texts), n=(pl.col("b") * 2).round().cast(pl.Int32))
    frame = frame.with_columns(
        day=pl.date(2022, 1, 1) + pl.duration(days=(ROWS["c"] * 30).round()),
        code=pl.Series(rng.integers(1, 6, rows)),
        flag=ROWS["noise0"] > 0,
        price=ROWS["w"].cast(pl.Decimal(5, 1)),
    )
    frame = frame.with_columns(moment=pl.col("day").cast(pl.Datetime("us", "Asia/Tokyo")), wait=pl.col("day").diff())
    risky = pl.col("home").is_in(names[:6]) | (pl.col("code") == 2) | pl.col("flag") | (pl.col("price") == 3)
    frame = frame.with_columns(bad=pl.col("bad") | (risky & pl.Series(rng.random(rows) < 0.3)))
    return frame.with_columns(pl.when(pl.int_range(rows) % 13 > 0).then(pl.col("a", "home", "n", "day", "code")))


VARIED = varied()
NEW = pl.concat([VARIED, VARIED[1:2].with_columns(home=pl.lit("never seen"), code=pl.lit(99, pl.Int64), flag=None)])


@pytest.mark.parametrize(
    ("binning", "scoring"),
    [
        ({}, {}),
        ({"closed": "right", "round_cuts": 1}, {"base_apart": True}),
        ({"special": {"n": {"codes": [-1, 1]}, "home": ["a or b"]}}, {"round_points": True, "base_apart": True}),
        ({"special": {"n": [0]}, "merge": {"n": {0: 0, None: 1}, "home": {None: "worst"}, "day": {None: 0}}}, {}),
        ({"unseen": "worst"}, {"higher": "riskier"}),
    ],
)
def test_a_card_is_entered_from_its_own_table(binning, scoring, tmp_path):
    binned = START.bin_optimal(cs.all(), output="woe", categorical=["code", "price"], **binning)
    pipe = binned.scorecard(folds=None, reasons=2, **scoring).fit(VARIED)
    pipe.steps[-1].table().write_csv(tmp_path / "card.csv")
    table = pl.read_csv(tmp_path / "card.csv", infer_schema_length=None)
    entered = START.with_card(
        table, VARIED, reasons=2, **{name: scoring[name] for name in scoring.keys() - {"base_apart"}}
    )
    results = ["score", "probability", "reason_1", "reason_2"]
    assert_frame_equal(entered.transform(NEW)[results], pipe.transform(NEW)[results])
    again = START.with_card(entered.steps[-1].table(), VARIED)
    assert again.transform(NEW)["score"].to_list() == pytest.approx(pipe.transform(NEW)["score"].to_list())


def test_an_entered_card_refuses_what_the_fitted_one_does():
    pipe = START.bin_optimal(["a", "home", "flag"], output="woe", unseen="error").scorecard().fit(VARIED)
    entered = START.with_card(pipe.steps[-1].table(), VARIED)
    assert_series_equal(entered.transform(VARIED)["score"], pipe.transform(VARIED)["score"])
    with pytest.raises(fe.FeatureError, match="no training row"):
        entered.transform(NEW)
    with pytest.raises(fe.FeatureError, match="'flag': has no points for 'missing'"):
        START.with_card(pipe.steps[-1].table(), NEW)


def test_names_of_bins_do_not_decide_their_bounds():
    binned = START.bin_custom("n", cuts=[0, 2], labels=["up to 0", "1 to 2", "more"], output="woe")
    pipe = binned.scorecard().fit(VARIED)
    entered = START.with_card(pipe.steps[-1].table(), VARIED)
    assert_series_equal(entered.transform(VARIED)["score"], pipe.transform(VARIED)["score"])


def test_the_table_of_a_pair_is_refused():
    pipe = START.bin_pair(["a", "n"]).scorecard().fit(VARIED)
    with pytest.raises(fe.FeatureError, match="'a_x_n': has no clear bins"):
        START.with_card(pipe.steps[-1].table(), VARIED)
