"""A card's result holds the columns as they were given, and then its own. A blank row gets none of its own."""

import sqlite3
import uuid
from datetime import date, timedelta

import duckdb
import numpy as np
import onnxruntime
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal, assert_series_equal

import polars_fe as fe

OWN = ["score", "probability"]


def applicants(rows=900):
    rng = np.random.default_rng(0)
    debt, income, home = rng.random(rows) * 900, rng.random(rows) * 500 + 500, rng.choice(["own", "rent"], rows)
    risk = 1 / (1 + np.exp(3 - 3 * debt / income - (home == "rent")))
    frame = pl.DataFrame(
        {
            "id": range(rows),
            "phone no": [f"555-{row}" for row in range(rows)],
            "debt": debt,
            "income": income,
            "home": home,
            "noise": rng.integers(0, 9, rows),
            "bad": rng.random(rows) < risk,
        }
    )
    return frame.with_columns(debt=pl.when(pl.col("id") % 10 > 0).then("debt"))


LOANS = applicants()
START = fe.Pipeline(target="bad", ids="id")
PREPARED = START.impute_median("debt").derive({"ratio": "debt / income"}).scale_log("debt", shift=1)
BINNED = PREPARED.bin_optimal(["debt", "ratio", "home", "noise"], output="woe")
SELECTED = BINNED.select_best(["debt", "ratio", "home", "noise"], method="iv", k=3)
LOSS = {"loss": "probability * debt"}


@pytest.fixture(scope="module")
def card():
    return SELECTED.scorecard(reasons=1, points=True).fit(LOANS)


@pytest.fixture(scope="module")
def expected(card):
    """The rows beside what the card's step alone makes of their WOE."""
    own = card["scorecard"].transform(card[:"scorecard"].transform(LOANS))
    return LOANS.hstack(own.select(output.name for output in card["scorecard"].outputs))


def test_every_way_to_score_gives_the_columns_back(card, expected, tmp_path):
    card.save(tmp_path / "card.json")
    for pipe in (card, card.frozen(), fe.Pipeline.load(tmp_path / "card.json")):
        assert_frame_equal(pipe.transform(LOANS), expected)
    assert_frame_equal(card.transform(LOANS.lazy()).collect(), expected)
    assert [card.transform_one(row) for row in LOANS.head(12).to_dicts()] == expected.head(12).to_dicts()
    assert list(card.transform_one(LOANS.row(0, named=True))) == expected.columns
    for frame in (LOANS, LOANS.lazy()):
        assert_frame_equal(card[:].fit_transform(frame).lazy().collect(), expected)
    loans = LOANS.drop("bad")  # noqa: F841
    assert_frame_equal(duckdb.sql(card.to_sql("loans")).pl().sort("id"), expected.drop("bad"))


def test_scoring_streams(card):
    graph = card.transform(LOANS.lazy()).show_graph(engine="streaming", plan_stage="physical", raw_output=True)
    assert "in-memory-map" not in graph and "columnar-function" not in graph


def test_the_slice_before_the_card_gives_the_woe(card):
    assert set(card[:"scorecard"].transform(LOANS)["home"]) <= set(card["bin_optimal"].table()["woe"])


def test_a_changed_card_gives_the_columns_back(card):
    table = pl.DataFrame({"column": "debt", "lower": [0, 400, None], "points": [560, 500, 480]})
    entered = START.impute_median("debt").with_card(table, LOANS)
    for pipe in (card.with_points({"home": {"own": 99}}), card.recalibrated(LOANS), entered):
        assert_frame_equal(pipe.transform(LOANS).select(LOANS.columns), LOANS)


def test_the_lists_of_columns(card, expected):
    assert card.inputs == ["debt", "income", "home"]
    assert card.features == [*card.inputs, *expected.columns[LOANS.width :]]
    assert card.transform(LOANS.select(card.inputs)).columns == card.features
    assert card.categorical_features == ["home", "reason_1"]
    assert (card.sources["debt"], card.sources["score"]) == (["debt"], card.inputs)


def test_a_column_that_does_not_feed_the_score_is_never_read(card):
    pipe = BINNED.scorecard(["home"]).fit(LOANS)
    assert pipe.inputs == ["home"]
    rows = LOANS.with_columns(debt=pl.lit("unknown"))
    assert_frame_equal(pipe.transform(rows).drop(OWN), rows)
    text = b"id,debt,income,home,noise\n1,2,3,own,4.5"
    assert card.transform(pl.read_csv(text, schema_overrides=card.schema))["noise"].item() == 4.5


def test_text_comes_back_unparsed():
    days = pl.Series([str(date(2024, 1, 1) + timedelta(row)) for row in range(LOANS.height)])
    raw = LOANS.with_columns(income=pl.format("${}", pl.col("income").round()), day=days)
    pipe = fe.Pipeline(target="bad", time="day").parse_dates("day").set_missing("income", values=["n/a"])
    pipe = pipe.parse_numbers("income").bin_optimal("income", output="woe").scorecard()
    assert_frame_equal(pipe.fit_transform(raw).drop(OWN), raw)
    for rows in (raw, raw.with_columns(income=LOANS["income"])):
        assert_frame_equal(pipe.transform(rows).drop(OWN), rows)


def test_labels_stay_as_they_were_made_or_prepared():
    raw = LOANS.with_columns(bad=pl.when("bad").then(pl.lit("B")).otherwise(pl.lit("G")))
    pipe = fe.Pipeline(target="bad", weight="w").derive({"bad": "bad = 'B'", "w": "1 + noise % 2"})
    pipe = pipe.bin_optimal("debt", output="woe").scorecard()
    for scored in (pipe.fit_transform(raw), pipe.transform(raw)):
        assert_frame_equal(scored.drop(OWN), LOANS.with_columns(w=1 + pl.col("noise") % 2), check_dtypes=False)
    assert pipe.transform(raw.select("debt")).columns == ["debt", *OWN]


@pytest.mark.parametrize(
    ("start", "gone"),
    [
        (START.drop("phone no"), ["phone no"]),
        (START.drop_ids("phone no"), ["phone no"]),
        (START.clean_names(cs.all()).drop("phone_no"), ["phone no"]),
        (START.clean_names(cs.all()), []),
        (START.derive({"debt": "debt / income"}).drop("income"), ["income"]),
        (START.select_best(["income", "noise"], k=1).keep("debt"), ["phone no", "income", "home", "noise", "new"]),
    ],
)
def test_what_was_dropped_stays_dropped(start, gone):
    pipe, rows = start.bin_optimal("debt", output="woe").scorecard(), LOANS.with_columns(new=1)
    assert_frame_equal(pipe.fit_transform(LOANS).drop(OWN), LOANS.drop(gone, strict=False))
    assert_frame_equal(pipe.transform(rows).drop(OWN), rows.drop(gone))
    assert set(pipe.transform_one(rows.row(1, named=True))) == {*rows.drop(gone).columns, *OWN}


def test_a_given_column_is_not_lost_under_the_score():
    rows = LOANS.rename({"noise": "score"})
    with pytest.raises(fe.FeatureError, match=r"'score'.*overwritten"):
        START.select_best(["debt", "score"], k=1).bin_optimal("debt", output="woe").scorecard().fit(rows)


@pytest.mark.parametrize("kind", ["eager", "lazy", "run once"])
def test_later_steps_see_the_given_columns(kind, expected):
    frame = {"eager": LOANS, "lazy": LOANS.lazy(), "run once": LOANS.lazy().filter(pl.col("id") >= 0)}[kind]
    pipe = SELECTED.scorecard().derive(LOSS).scale_minmax(["debt", "noise"], suffix="_unit")
    wanted = expected.select(*LOANS.columns, *OWN).fe.derive(LOSS).fe.scale_minmax(["debt", "noise"], suffix="_unit")
    assert_frame_equal(pipe.fit_transform(frame).lazy().collect(), wanted)
    assert_frame_equal(pipe.transform(LOANS), wanted)
    assert pipe.inputs == ["debt", "income", "home", "noise"]
    assert pipe.transform_one(LOANS.row(1, named=True)) == pytest.approx(wanted.row(1, named=True))
    assert_frame_equal(duckdb.sql(pipe.to_sql("LOANS", columns=LOANS.columns)).pl().sort("id"), wanted)


def test_a_window_after_the_card_reads_the_given_history():
    pipe = SELECTED.scorecard().window_stats(["debt", "score"], time="id", windows=[5], stats=["sum"]).fit(LOANS)
    whole = pipe.transform(LOANS)
    assert_series_equal(
        whole["debt_sum_5"], LOANS.fe.window_stats("debt", time="id", windows=[5], stats=["sum"])["debt_sum_5"]
    )
    for history in (LOANS[:600], whole[:600]):
        assert_frame_equal(pipe.transform(LOANS[600:], history=history), whole[600:])


def test_dropped_training_rows_take_their_given_values_with_them():
    pipe = START.scale_log("debt", shift=1).drop_missing_rows("debt").bin_optimal("debt", output="woe").scorecard()
    assert_frame_equal(pipe.fit_transform(LOANS).drop(OWN), LOANS.drop_nulls("debt"))
    features = pipe.to_sklearn().fit_transform(LOANS.drop("bad"), LOANS["bad"])
    assert_frame_equal(features, pipe.transform(LOANS).select("debt", *OWN))


def test_scikit_learn_gets_the_inputs_and_the_scores(expected):
    transformer, x = SELECTED.scorecard().to_sklearn(), LOANS.drop("bad")
    wanted = expected.select("debt", "income", "home", *OWN)
    assert_frame_equal(transformer.fit_transform(x, LOANS["bad"]), wanted)
    assert_frame_equal(pl.from_pandas(transformer.transform(x.to_pandas())), wanted)


def test_the_sum_of_two_slices_is_the_whole():
    pipe = SELECTED.scorecard().derive(LOSS).scale_minmax("noise").fit(LOANS)
    for cut in range(len(pipe) + 1):
        total = pipe[:cut] + pipe[cut:]
        assert_frame_equal(total.transform(LOANS), pipe.transform(LOANS))
        assert (total.inputs, total.features, total.sources) == (pipe.inputs, pipe.features, pipe.sources)
    with pytest.raises(fe.FeatureError, match=r"derive.*'debt'.*before its binner"):
        pipe["scorecard":].transform(pipe[:"scorecard"].transform(LOANS))


def test_a_card_after_frozen_steps_gives_back_what_those_were_given():
    frozen = PREPARED.fit(LOANS).frozen().bin_optimal(["debt", "ratio"], output="woe").scorecard()
    wanted = PREPARED.bin_optimal(["debt", "ratio"], output="woe").scorecard().derive(LOSS).fit_transform(LOANS)
    pipe = frozen.derive(LOSS)
    for frame in (LOANS, LOANS.lazy()):
        assert_frame_equal(pipe.fit_transform(frame).lazy().collect(), wanted)
    assert_frame_equal(pipe.transform(LOANS), wanted)
    with pytest.raises(fe.FeatureError, match=r"scale_minmax.*'debt'.*freeze"):
        frozen.scale_minmax("debt").fit(LOANS)
    scaled = frozen.fit(LOANS).frozen().scale_minmax("debt").fit_transform(LOANS)
    assert_series_equal(scaled["debt"], LOANS.fe.scale_minmax("debt")["debt"])


def test_a_second_card_bins_the_given_columns():
    first = START.bin_optimal("debt", output="woe").scorecard()

    def second(start):
        return start.bin_quantile(["debt", "income"], bins=4, output="woe").scorecard()

    both = second(first.derive({"first": "score"}).drop(OWN))
    wanted = second(START).fit_transform(LOANS.with_columns(first=first.fit_transform(LOANS)["score"]))
    assert_frame_equal(both.fit_transform(LOANS), wanted)
    assert_frame_equal(both.transform(LOANS), wanted)
    assert both.transform_one(LOANS.row(1, named=True)) == pytest.approx(wanted.row(1, named=True))


def test_onnx_gives_only_the_cards_own_columns(card, expected, tmp_path):
    card.to_onnx(tmp_path / "card.onnx")
    model = onnxruntime.InferenceSession(tmp_path / "card.onnx")
    assert [each.name for each in model.get_inputs()] == card.inputs
    assert [each.name for each in model.get_outputs()] == expected.columns[LOANS.width :]


NEW = pl.DataFrame(
    {
        "id": [1, 2, None, None, None],
        "debt": [800.0, None, 800.0, None, float("nan")],
        "income": pl.Series([None] * 5, dtype=pl.Float64),
        "home": pl.Series([None] * 5, dtype=pl.String),
        "noise": [1, 2, 3, 4, 5],
    }
)
IS_BLANK = [False, False, False, True, True]


def test_a_row_without_id_and_inputs_gets_nothing_from_the_card(card):
    own = [output.name for output in card["scorecard"].outputs]
    without_id = card.transform(NEW.drop("id")).select(own)
    assert without_id["score"].null_count() == 0
    wanted = without_id.select(pl.when(~pl.Series(IS_BLANK)).then(pl.all()))
    assert_frame_equal(card.transform(NEW).select(own), wanted)
    assert_frame_equal(card.transform(NEW.lazy()).select(own).collect(), wanted)
    assert_frame_equal(pl.DataFrame(map(card.transform_one, NEW.to_dicts())).select(own), wanted)
    for columns, scored in [(NEW.columns, wanted), (NEW.columns[1:], without_id)]:
        assert_frame_equal(duckdb.sql(card.to_sql("NEW", columns=columns)).pl().sort("noise").select(own), scored)
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE new (id, debt, income, home, noise)")
    database.executemany(
        "INSERT INTO new VALUES (?, ?, ?, ?, ?)", NEW.with_columns(pl.format("A{}", "id").alias("id")).rows()
    )
    scores = database.execute(f"SELECT score FROM ({card.to_sql('new', 'sqlite', columns=NEW.columns)}) ORDER BY noise")
    assert [score is None for (score,) in scores] == IS_BLANK
    database.close()


def test_any_value_is_an_id_in_a_record(card):
    gaps = dict.fromkeys(card.inputs)
    assert card.transform_one(gaps | {"id": float("nan")})["score"] is None
    for given in (0, "A17", uuid.UUID(int=7)):
        for debt in (None, np.float16("nan"), 2**60):  # The last goes through a frame.
            result = card.transform_one(gaps | {"id": given, "debt": debt})
            assert result["id"] == given and result["score"] is not None


def test_without_a_declared_id_every_row_is_scored():
    pipe = fe.Pipeline(target="bad").bin_optimal("debt", output="woe").scorecard().fit(LOANS)
    assert pipe.transform(NEW)["score"].null_count() == 0
    assert (pipe + START).transform(NEW)["score"].is_null().to_list() == IS_BLANK


def test_a_blank_row_is_known_though_its_id_is_dropped_and_its_gaps_filled():
    pipe = START.impute_median("debt").bin_optimal("debt", output="woe").drop("id").scorecard(folds=None, fold_by=None)
    rows = pl.concat([LOANS, LOANS.clear(1)])
    for frame in (rows, rows.lazy()):
        assert pipe.fit_transform(frame).lazy().collect()["score"].is_null().arg_true().to_list() == [LOANS.height]
    assert pipe.transform(NEW)["score"].is_null().to_list() == IS_BLANK


def test_reports_pass_over_a_blank_row(card, tmp_path):
    rows = pl.concat([LOANS, LOANS.clear(1)])
    assert_frame_equal(card.recalibrated(rows)["scorecard"].table(), card.recalibrated(LOANS)["scorecard"].table())
    figures = [card.transform(each).fe.evaluate("score", target="bad", higher="safer") for each in (rows, LOANS)]
    assert figures[0]["auc"].item() == figures[1]["auc"].item()
    assert card.monitor(rows).filter(column="score", label="missing")["count"].item() == 1
    card.report(tmp_path / "report.html", rows)
    card.to_excel(tmp_path / "card.xlsx", {"test": rows})
