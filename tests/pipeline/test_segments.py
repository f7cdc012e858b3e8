"""`fe.segmented` against the same pipelines, fitted by hand on each segment's rows."""

import pickle
import re
from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe


def book(seed=0, rows=3000):
    """Risk rises with `x` on cards, and falls with it on loans. Only cards have a `used` share."""
    rng = np.random.default_rng(seed)
    product, (x, used) = rng.choice(["card", "loan", "lease"], rows), rng.normal(size=(2, rows)).round(2)
    job = rng.choice(["clerk", "nurse", "driver"], rows)
    risk = np.where(product == "card", x + used, -x) + (job == "driver") - 1.5
    late = np.where(rng.random(rows) < 1 / (1 + np.exp(-risk)), 120, 0)
    used = np.where(product == "card", used, np.nan)
    columns = {"id": range(rows), "product": product, "x": x, "used": used, "job": job, "w": rng.integers(1, 4, rows)}
    return pl.DataFrame({**columns, "bad": late > 90}).fill_nan(None)


BOOK, NEW = book(), book(1, 600)
START = fe.Pipeline(target="bad", ids="id")
CARD = START.bin_optimal(["x", "used", "job"], output="woe").scorecard(reasons=1, grades={"A": 0.1, "B": 1})
CARDS = fe.segmented("product", CARD).fit(BOOK)
PIPELINES = {
    "card": CARD,
    "selected": START.bin_optimal(["x", "used", "job", "w"], output="woe").scorecard(select="forward", points=True),
    "weighted": fe.Pipeline(target="bad", weight="w").bin_tree(["x", "job"], output="woe").scorecard(round_points=True),
    "own target": fe.Pipeline().encode_woe("job", target="bad").scorecard(target="bad"),
    "features": START.impute_median("x").scale_standard("x").encode_onehot("job"),
    "kept": START.keep(["product", "x", "used"]).scale_standard("x"),
    "cross-fitted": START.encode_target("job").derive({"both": "job * x"}),
    "drops rows": START.outlier_drop("x", factor=0.5).encode_target("job").scale_minmax("x"),
}


def by_hand(call, frame, pipes):
    parts = [call(pipe, key, frame.filter(product=key)) for key, pipe in pipes.items()]
    return pl.concat(parts, how="diagonal_relaxed").sort("id")


def copies(pipe):
    return {"card": pipe[:], "lease": pipe[:], "loan": pipe[:]}


@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.parametrize("lazy", [False, True])
def test_it_gives_what_each_segment_would_alone(name, lazy, tmp_path):
    pipes, whole = copies(PIPELINES[name]), fe.segmented("product", PIPELINES[name])
    trained = by_hand(lambda pipe, _, rows: pipe.fit_transform(rows), BOOK, pipes)
    found = whole.fit_transform(BOOK.lazy() if lazy else BOOK).lazy().collect()
    assert_frame_equal(found, trained, check_column_order=False)
    expected = by_hand(lambda pipe, _, rows: pipe.transform(rows), NEW.drop("bad"), pipes)
    whole.save(tmp_path / "saved.json")
    for pipe in (whole, fe.Pipeline.load(tmp_path / "saved.json"), pickle.loads(pickle.dumps(whole))):
        found = pipe.transform(NEW.drop("bad").lazy() if lazy else NEW.drop("bad")).lazy().collect()
        assert_frame_equal(found, expected, check_column_order=False)
        assert "bad" not in pipe.features and "bad" not in pipe.inputs
        for record, row in zip(NEW.drop("bad").head(20).to_dicts(), found.to_dicts(), strict=False):
            assert pipe.transform_one(record) == pytest.approx(row)


def test_a_dict_gives_each_its_own_and_the_rest_one():
    small = START.bin_optimal("x", output="woe").scorecard(base_score=700)
    scored = fe.segmented("product", {"card": CARD, ...: small}).fit(BOOK).transform(NEW)
    is_card = pl.col("product") == "card"
    for pipe, inside in [(CARD, is_card), (small, ~is_card)]:
        expected = pipe[:].fit(BOOK.filter(inside)).transform(NEW.filter(inside))
        assert_frame_equal(scored.filter(inside).select(expected.columns), expected)
    assert scored.filter(~is_card)["grade"].is_null().all()
    shared = fe.segmented("product", {"card": CARD, ("loan", "lease"): small}).fit(BOOK)
    assert_frame_equal(shared.transform(NEW), scored)
    assert shared.steps[0].table()["segment"].unique(maintain_order=True).to_list() == ["card", "loan, lease"]


def test_what_one_segment_declares_is_its_own():
    plain, weighted = (fe.Pipeline(weight=each).scale_standard("x") for each in (None, "w"))
    pipes = {"card": weighted, "loan": plain, "lease": plain}
    expected = by_hand(lambda pipe, _, rows: pipe.fit_transform(rows), BOOK, pipes)
    assert_frame_equal(fe.segmented("product", pipes).fit_transform(BOOK), expected)


def test_the_roles_of_the_pipeline_around_it_reach_the_segments():
    inner = fe.Pipeline().scale_standard(cs.numeric())
    roles = fe.Pipeline(target="bad", weight="w", ids="id")
    expected = fe.segmented("product", roles + inner).fit_transform(BOOK)
    assert_frame_equal((roles + fe.segmented("product", inner)).fit_transform(BOOK), expected)
    assert expected["w"].equals(BOOK["w"]) and not expected["x"].equals(BOOK["x"])


def test_an_unknown_segment_is_an_error_unless_there_is_one_for_the_rest():
    for value in ("boat", None):
        other = NEW.with_columns(product=pl.lit(value, pl.String))
        for call in (CARDS.transform, CARDS.monitor, lambda rows: CARDS.transform_one(rows.row(0, named=True))):
            with pytest.raises(fe.FeatureError, match=f"'product': {value!r} is none of the segments"):
                call(other)
    # No training row is left for it, so it learns from all.
    ready = fe.segmented("product", {**copies(CARD), ...: CARD}).fit(BOOK)
    assert_frame_equal(ready.transform(other), CARD[:].fit(BOOK).transform(other))


@pytest.mark.parametrize("keys", [(1, 2, None), (True, False, None), (date(2020, 1, 1), date(2021, 1, 1), None)])
def test_any_value_can_be_a_key_and_selectors_skip_it(keys, tmp_path):
    rows = pl.DataFrame({"k": [*keys, *keys], "x": [1, 10, 100, 3, 30, 300]})
    scale = fe.Pipeline().scale_minmax(cs.numeric())
    for pipelines in (scale, dict.fromkeys(keys, scale)):
        fe.segmented("k", pipelines).fit(rows).save(tmp_path / "saved.json")
        found = fe.Pipeline.load(tmp_path / "saved.json").transform(rows)
        assert_frame_equal(found, rows.with_columns(x=pl.Series([0.0, 0, 0, 1, 1, 1])))


def test_steps_come_before_and_after_it():
    raw = BOOK.with_columns(pl.col("x").cast(pl.String), late=pl.col("bad") * 120).drop("bad")
    before = START.derive({"bad": "late > 90"}).parse_numbers("x")
    inner = START.bin_optimal(cs.exclude("w"), output="woe").scorecard()
    pipe = (before + fe.segmented("product", inner)).bin_quantile("score", bins=4, suffix="_band").fit(raw)
    scored = pipe.transform(raw.drop("late"))
    assert pipe.inputs == ["product", "x", "used", "job"]  # `late` makes the label.
    assert scored["x"].equals(raw["x"]) and scored["score_band"].n_unique() == 4
    assert scored["score"].to_list() == pytest.approx(CARDS.transform(BOOK)["score"].to_list())
    inside = fe.segmented("product", before + inner).fit(raw)
    assert inside.inputs == pipe.inputs and "late" not in inside.features
    assert inside.transform(raw.drop("late"))["score"].to_list() == pytest.approx(scored["score"].to_list())
    assert inside.transform(raw)["bad"].equals(BOOK["bad"])


def test_one_segment_is_changed_and_put_back():
    cards = CARDS.segments
    cards["loan"] = cards["loan"].recalibrated(NEW.filter(product="loan"), event_rate=0.03)
    before, after = CARDS.transform(NEW), fe.segmented("product", cards).fit(NEW).transform(NEW)
    assert after.filter(product="loan")["probability"].mean() == pytest.approx(0.03)
    assert_frame_equal(after.filter(pl.col("product") != "loan"), before.filter(pl.col("product") != "loan"))
    with pytest.raises(fe.FeatureError, match=r"one for each segment; call it on one of `pipe\.segments`"):
        CARDS.recalibrated(NEW)


def test_each_segment_is_monitored_against_its_own_training_rows():
    moved = NEW.with_columns(x=pl.when(product="loan").then(pl.col("x") + 2).otherwise("x"))
    for key, card in CARDS.segments.items():
        rows = moved.filter(product=key)
        assert_frame_equal(CARDS.monitor(moved).filter(segment=key).drop("segment"), card.monitor(rows))
        found = CARDS.validate({"new": moved.lazy()}).filter(segment=key).drop("segment")
        assert_frame_equal(found, card.validate({"new": rows}))
    checked = CARDS.check(moved)
    assert checked.filter(pl.col("psi") > 0.5).select("segment", "column").rows() == [("loan", "x")]
    assert checked["problem"].is_null().all()
    assert "refused" in CARDS.check(moved.with_columns(pl.col("product").replace("lease", "boat")))["problem"]
    assert ("x", "absent") in CARDS.check(moved.drop("x")).select("column", "problem").rows()


def test_a_column_goes_only_if_every_segment_drops_it():
    pipes = {"card": START.keep(["x", "used"]), ...: START.keep("x")}
    assert_frame_equal(fe.segmented("product", pipes).fit(BOOK).transform(NEW), NEW.drop("job", "w"))


def test_rows_that_do_not_fit_in_memory_give_the_same_cards(tmp_path):
    BOOK.write_parquet(tmp_path / "book.parquet")
    with fe.Config(memory_mb=0.02):
        cards = fe.segmented("product", CARD).fit(pl.scan_parquet(tmp_path / "book.parquet"))
    assert_frame_equal(cards.transform(NEW), CARDS.transform(NEW))


def test_a_month_may_lack_a_segment_or_any_row():
    loans = NEW.filter(product="loan")
    assert_frame_equal(CARDS.transform(loans), CARDS.transform(NEW).filter(product="loan"))
    assert CARDS.transform(NEW.clear()).schema == CARDS.transform(NEW).schema
    assert set(CARDS.monitor(loans)["segment"]) == {"loan"}
    assert set(CARDS.check(loans)["segment"]) == {None, "loan"}


@pytest.mark.parametrize(
    ("by", "pipelines", "message"),
    [
        ("product", {"cards": CARD, ...: CARD}, "in the segment 'cards': no row is in it"),
        ("product", {"card": CARD}, "'(loan|lease)'.* is none of the segments"),
        ("product", {"card": CARD, ("card", "loan"): CARD}, "'card' is in two segments"),
        ("id", START.scale_standard("x"), "has 3,000 values, but the limit is 100"),
        ("produce", CARD, "'produce'"),
        ("bad", CARD, "'bad'"),
        ("product", {"card": START.encode_ordinal("job"), ...: START}, "'job': would be Int32 in card, String in"),
        ("product", START.impute_forward("x"), "impute_forward cannot run inside a segment"),
        ("product", {}, "takes from 1 to 100 pipelines"),
        ("product", {"card": "CARD"}, "needs an fe.Pipeline"),
    ],
)
def test_what_cannot_work_says_why(by, pipelines, message):
    with pytest.raises(fe.FeatureError, match=message):
        fe.segmented(by, pipelines).fit(BOOK)


@pytest.mark.parametrize(
    "before", [START.bin_optimal("x"), START.select_best(["x", "used"], k=2).derive({"x": "x * 2"})]
)
def test_a_step_that_saw_the_outcomes_cannot_feed_the_cards(before):
    with pytest.raises(fe.FeatureError, match=r"has seen the outcomes of the cards' folds.*inside the segments"):
        (before + fe.segmented("product", CARD)).fit(BOOK)
    frozen = (before[:].fit(NEW).frozen() + fe.segmented("product", CARD)).fit(BOOK)
    assert frozen.transform(NEW)["score"].null_count() == 0


def test_the_key_may_be_learned_from_the_outcomes():
    card = START.bin_optimal(["used", "job"], output="woe").scorecard()
    pipe = (START.bin_optimal("w", cuts={"w": [2]}) + fe.segmented("w", card)).fit(BOOK)
    assert list(pipe[1:].segments) == [0, 1]
    with pytest.raises(fe.FeatureError, match=r"take `pipe\[1:\].segments`, and give them `pipe\[:1\].transform"):
        pipe.segments  # noqa: B018
    with pytest.raises(AttributeError, match=r"pipe\.segments"):
        pipe[1].coefficients()


def test_groups_are_those_of_the_frame_as_it_was_given():
    pipe = (START.scale_standard("w").encode_ordinal("job") + fe.segmented("product", CARD)).fit(BOOK)
    for frame in (NEW, NEW.lazy()):
        for table in (pipe.monitor(frame, by=["w", "job"]), pipe.validate({"new": frame}, by=["w", "job"])):
            found = table.filter(column="score").group_by("w", "job").agg(len=pl.sum("count"))
            assert_frame_equal(found, NEW.group_by("w", "job").len(), check_row_order=False, check_dtypes=False)


def test_cards_for_one_target_need_one_event():
    other = START.bin_optimal("x", output="woe", event=False).scorecard(event=False)
    with pytest.raises(fe.FeatureError, match="one card is for the event 1 and another for False"):
        fe.segmented("product", {"card": CARD, ...: other})


def test_cards_for_two_targets_are_no_classifier():
    other = fe.Pipeline().bin_optimal("x", output="woe", target="late").scorecard(target="late")
    assert not hasattr(fe.segmented("product", {"card": CARD, ...: other}).to_sklearn(), "predict_proba")


def page(pipe, tmp_path, *frames, **options):
    pipe.report(tmp_path / "report.html", *frames, **options)
    return (tmp_path / "report.html").read_text("utf-8")


def test_a_report_groups_by_the_given_values_and_names_each_sample(tmp_path):
    pipe = (START.map_values("job", mapping={"nurse": "carer"}) + fe.segmented("product", CARD)).fit(BOOK)
    samples = {"spring": NEW.filter(product="loan"), "autumn": NEW}
    text = page(pipe, tmp_path, samples, by="job", period="w")
    assert text.count("<td>nurse</td>") >= 3
    summary = text[text.index("A pipeline with 3 segments") :].split("</table>")[0]
    assert re.findall("spring|autumn", summary) == ["autumn", "autumn", "spring"]


def test_a_card_after_the_segments_is_validated(tmp_path):
    pipe = (START + fe.segmented("product", START.scale_standard("x")) + CARD).fit(BOOK)
    auc = pipe.transform(NEW).fe.evaluate("score", target="bad", higher="safer")["auc"].item()
    text = page(pipe, tmp_path, NEW)
    assert "Sample AUC" in text and f"{auc:.3f}" in text and "Segment lease" in text


def test_a_report_names_no_rare_key_and_shows_no_small_segment(tmp_path):
    rows = BOOK.with_columns(BOOK["product"].clone().scatter([0, 1], ["Ms Ode", "Mr Ng"]))
    fill = fe.Pipeline().bin_quantile("x")
    pipe = fe.segmented("product", {("card", "Ms Ode"): fill, "Mr Ng": fill, ...: fill}).fit(rows)
    text = page(pipe, tmp_path, rows)
    assert "Ms Ode" not in text and "Mr Ng" not in text
    assert "Segment card, (rare)" in text and "but for 1 of under" in text


def test_frozen_segments_keep_their_names_when_few_rows_join_them(tmp_path):
    assert "Segment lease" in page(fe.segmented("product", CARDS.segments).fit(BOOK.unique("product")), tmp_path)


def test_a_workbook_takes_segments_with_other_grades_or_of_amounts(tmp_path):
    other = START.bin_optimal("x", output="woe").scorecard(grades={"low": 0.2, "high": 1})
    fe.segmented("product", {"card": CARD, ...: other}).fit(BOOK).to_excel(tmp_path / "a.xlsx", {"new": NEW})
    assert set(pl.read_excel(tmp_path / "a.xlsx", sheet_name="Grades", engine="openpyxl")["grade"]) >= {
        "A",
        "B",
        "low",
        "high",
    }
    amounts = fe.Pipeline(target="x").bin_optimal(["job", "w"], output="mean").scorecard()
    fe.segmented("product", amounts).fit(BOOK).to_excel(tmp_path / "b.xlsx", {"new": NEW})
    assert pl.read_excel(tmp_path / "b.xlsx", sheet_name="Bands", engine="openpyxl")["segment"].n_unique() == 3
