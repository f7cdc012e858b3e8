"""Slices, sums, and steps found by name."""

import pickle
import sqlite3
from html.parser import HTMLParser

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import polars_fe as fe
from tests.contract.harness import TABLE

LOANS = TABLE.select("a", "b", "c", late=pl.col("z") * 50)


def card():
    filled = fe.Pipeline(target="y", weight="w", ids="t").impute_median(["a", "n"]).derive({"ab": "a * b"}).drop("z")
    return filled.bin_optimal(["ab", "n", "c"], output="woe").scorecard()


def making_target():
    start = fe.Pipeline(target="bad").derive({"bad": "late > 30"})
    return start.impute_mean(cs.float()).scale_standard(cs.float())


def reloaded(pipe, folder):
    pipe.save(folder / "pipe.json")
    return fe.Pipeline.load(folder / "pipe.json")


@pytest.mark.parametrize("cut", range(6))
def test_two_pieces_do_what_the_whole_does(cut, tmp_path):
    pipe = card().fit(TABLE)
    expected, by_hand = pipe.transform(TABLE), TABLE
    for step in pipe.steps[:cut]:
        by_hand = step.transform(by_hand)
    by_hand = expected if cut == len(pipe) else by_hand
    assert_frame_equal(pipe[:cut].transform(TABLE), by_hand)
    own = expected.select("score", "probability")
    assert_frame_equal(pipe[cut:].transform(by_hand), by_hand.drop("z", strict=False).with_columns(own))
    for whole in (pipe[:cut] + pipe[cut:], reloaded(pipe[:cut], tmp_path) + reloaded(pipe[cut:], tmp_path)):
        assert_frame_equal(whole.transform(TABLE), expected)
        assert (whole.inputs, whole.features, repr(whole)) == (pipe.inputs, pipe.features, repr(pipe))
        assert_frame_equal(whole.with_points({"n": {"missing": 1}}).monitor(TABLE)[:3], pipe.monitor(TABLE)[:3])
    assert_frame_equal((card()[:cut] + card()[cut:]).fit(TABLE).transform(TABLE), expected)
    assert (card()[:cut] + card()[cut:]).to_code() == (pipe[:cut] + pipe[cut:]).to_code() == pipe.to_code()


def test_a_step_is_found_by_place_or_by_the_name_that_scikit_learn_gives_it():
    pipe = fe.Pipeline().scale_standard("a").impute_mean("a").scale_standard("b")
    assert "scale_standard-2__columns" in pipe.to_sklearn().get_params()
    assert pipe["scale_standard-2"].columns == "b"
    pipe.fit(TABLE)
    assert [pipe["scale_standard-1"], pipe["impute_mean"], pipe[-1]] == list(pipe) == list(pipe.steps)
    assert list(pipe[:"impute_mean"]) == [pipe[0]]
    assert ["scale_standard" in pipe, "scale_standard-2" in pipe, "drop" in pipe] == [True, True, False]
    for key in ("scale_standard", 3, -4, 1.0, None):
        with pytest.raises(fe.FeatureError, match=r"has no step .*choose from 'scale_standard-1', 'impute_mean'"):
            pipe[key]
    with pytest.raises(fe.FeatureError, match="add two slices"):
        pipe[::2]
    assert len(pipe[2:1]) == len(pipe[9:]) == 0


def test_whole_pipelines_can_be_searched_over():
    pipes = [fe.Pipeline().impute_mean("a"), fe.Pipeline().impute_median("a")]
    model = make_pipeline(pipes[0].to_sklearn(), DecisionTreeClassifier(max_depth=1))
    search = GridSearchCV(model, {"transformer__pipeline": pipes}, cv=2).fit(TABLE.select("a"), TABLE["y"])
    assert list(search.cv_results_["param_transformer__pipeline"]) == pipes


@pytest.mark.parametrize("state", ["unfitted", "fitted", "loaded", "pickled", "code", "in a sum"])
def test_a_slice_knows_what_the_target_was_made_from(state, tmp_path):
    rows = making_target()[:1].fit_transform(LOANS)
    piece = making_target()[1:] if state == "unfitted" else making_target().fit(LOANS)[1:]
    if state == "loaded":
        piece = reloaded(piece, tmp_path)
    elif state == "pickled":
        piece = pickle.loads(pickle.dumps(piece))
    elif state == "code":
        piece = eval(piece.to_code())
    elif state == "in a sum":
        piece = fe.Pipeline().impute_mode("c").fit(LOANS) + piece
    if state in ("fitted", "loaded", "pickled", "in a sum"):
        assert piece.features == ["a", "b", "c"]
    longer = piece.scale_minmax(cs.float())
    assert longer.fit_transform(rows)["late"].equals(rows["late"])
    assert longer.features == ["a", "b", "c"]
    with pytest.raises(fe.FeatureError, match="'late': is what the target 'bad' is made from"):
        piece.derive({"leak": "late * 2"}).fit(rows)


def test_a_slice_knows_the_labels_of_later_steps(tmp_path):
    whole = fe.Pipeline().scale_standard(cs.float()).derive({"bad": "late > 30"}).bin_ks("a", target="bad")
    fitted = whole[:].fit(LOANS)
    for piece in (whole[:1].fit(LOANS), fitted[:1], reloaded(fitted[:1], tmp_path)):
        assert piece.features == ["a", "b", "c"]
        assert piece.transform(LOANS)["late"].equals(LOANS["late"])


def test_a_slice_knows_which_columns_hold_other_rows_labels():
    pipe = fe.Pipeline(target="y").encode_target("c").impute_mean("a").fit(TABLE)
    with pytest.raises(fe.FeatureError, match="holds the labels of other rows"):
        pipe[1:].group_stats("c", by="g").fit(pipe[:1].transform(TABLE))


def test_a_sum_refuses_a_leak_that_neither_half_has():
    first, second = making_target()[:1], fe.Pipeline().derive({"leak": "late * 2"})
    with pytest.raises(fe.FeatureError, match="would leak"):
        (first + second).fit(LOANS)
    with pytest.raises(fe.FeatureError, match="would leak"):
        first.fit(LOANS) + second.fit(LOANS)
    with pytest.raises(fe.FeatureError, match="would leak"):
        fe.Pipeline(target="late") + second


def test_a_sum_has_the_roles_of_both():
    total = fe.Pipeline(target="y", ids="g").impute_mean("a") + fe.Pipeline(weight="w", ids=["g", "h"], target="y")
    assert repr(total).startswith("Pipeline (not fitted, target='y', weight='w', ids=['g', 'h'])")
    for role in ("target", "event", "weight", "time"):
        with pytest.raises(fe.FeatureError, match=f"the first declares {role}='a' and the second {role}='b'"):
            fe.Pipeline(**{role: "a"}) + fe.Pipeline(**{role: "b"})
    with pytest.raises(fe.FeatureError, match="'y': is the target, so it cannot also be"):
        fe.Pipeline(target="y") + fe.Pipeline(ids="y")
    with pytest.raises(TypeError):
        total + 1


def test_halves_that_do_not_fit_together_are_refused():
    scaling = fe.Pipeline().scale_standard("a", suffix="_z").fit(TABLE)
    with pytest.raises(fe.FeatureError, match="'a': is an input of the second pipeline, but the first removes it"):
        fe.Pipeline().drop("a").fit(TABLE) + scaling
    with pytest.raises(fe.FeatureError, match="'a_z': would be overwritten"):
        scaling + scaling
    with pytest.raises(fe.FeatureError, match="has other bins than the scorecard was fitted on"):
        card().fit(TABLE[:150])[:-1] + card().fit(TABLE)[-1:]


def test_only_frozen_steps_survive_another_fit():
    old, new = pl.DataFrame({"x": [0, 10]}), pl.DataFrame({"x": [0, 5]})
    first, second = fe.Pipeline().scale_minmax("x").fit(old), fe.Pipeline().scale_maxabs("x", suffix="_max")
    assert (first + second).fit_transform(new).row(1) == (1.0, 1.0)
    total = first.frozen() + second
    assert total.fit_transform(new).row(1) == (0.5, 1.0)
    assert total[:1].fit_transform(new).row(1) == (0.5,)
    assert total[1:].fit_transform(new).row(1) == (5, 1.0)
    assert (first + total[1:].frozen()).fit_transform(new).row(1) == (0.5, 1.0)
    with pytest.raises(fe.FeatureError, match="frozen steps cannot follow steps that are not fitted"):
        fe.Pipeline().impute_mean("x") + first.frozen()


def test_a_card_without_its_binners_scores_and_refuses_the_rest(tmp_path):
    pipe = card().fit(TABLE)
    alone, rows = pipe[-1:], pipe[:-1].transform(TABLE)
    assert alone.transform_one(rows.row(0, named=True))["score"] == pipe.transform(TABLE)["score"][0]
    assert "SELECT" in alone.to_sql("woe")
    assert alone.monitor(rows)["column"].unique().to_list() == ["score"]
    for call in (
        lambda: alone.with_points({"n": {"missing": 1}}),
        lambda: alone.recalibrated(rows),
        lambda: alone.report(tmp_path / "card.html"),
        lambda: alone.to_excel(tmp_path / "card.xlsx"),
    ):
        with pytest.raises(fe.FeatureError, match="its binner is not in this pipeline"):
            call()
    with pytest.raises(fe.FeatureError, match="no WOE column reaches it"):
        alone.fit(rows)


def test_the_steps_after_a_join_export_to_sql(tmp_path):
    loans = pl.DataFrame({"id": [1, 2, 3], "day": [5, 5, 5]})
    tables = {"pay": pl.DataFrame({"id": [1, 1, 2, 3], "day": [1, 2, 3, 9], "paid": [4.0, 6.0, 30.0, 1.0]})}
    start = fe.Pipeline(ids="id", time="day").join_outcome(table="pay", by="id", horizon=4)
    pipe = start.join_stats("paid", table="pay", by="id", stats=["mean"]).impute_mean(cs.float())
    pipe.fit(loans, tables=tables)
    joined, rest = pipe[:2].transform(loans, tables=tables), reloaded(pipe[2:], tmp_path)
    assert (rest.tables, rest.features) == ({}, pipe.features)
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE joined ({', '.join(joined.columns)})")
    database.executemany("INSERT INTO joined VALUES (?, ?, ?)", joined.rows())
    found = database.execute(rest.to_sql("joined", "sqlite")).fetchall()
    database.close()
    assert found == pipe.transform(loans, tables=tables).rows() == [(1, 5, 5.0), (2, 5, 30.0), (3, 5, 17.5)]


def test_decisions_stay_with_the_pipeline():
    pipe = card()
    with pytest.raises(fe.FeatureError, match=r"only a pipeline from `fe\.auto`"):
        _ = pipe.decisions
    table = pl.DataFrame({"column": ["a"]})
    pipe._recipe = pipe._recipe._replace(decisions=table)
    others = [pipe.fit(TABLE), pipe.drop("a"), pipe[1:], fe.Pipeline() + pipe, pipe.recalibrated(TABLE)]
    assert all(each.decisions is table for each in others)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_notebook_shows_names_as_text():
    name, level = "<script>alert(1)</script>", '"><img src=x>&amp;'
    frame = pl.DataFrame({name: [level, None], "<b>": [0, 1], "gone": 1})
    pipe = fe.Pipeline(target="<b>").impute_constant(name, value=level).drop("gone")
    for page in (Page(pipe._repr_html_()), Page(pipe.fit(frame)._repr_html_())):
        assert page.tags <= {"div", "p", "strong", "table", "tr", "th", "td", "details", "summary", "code"}
        assert all(text in " ".join(page.texts) for text in (name, level, "<b>", "impute_constant"))
    assert page.texts[-8:] == ["1", "drop", "gone", "gone", "Inputs: 1", name, "Features: 1", name]


def test_a_wide_pipeline_shows_briefly():
    frame = pl.DataFrame({f"x{number}": [0.0, 1.0] for number in range(500)})
    html = fe.Pipeline().impute_constant(cs.all(), value=0).fit(frame)._repr_html_()
    assert "and 488 more" in html
    assert len(html) < 5000
