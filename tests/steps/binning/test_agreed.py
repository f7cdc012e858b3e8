"""Bins that were agreed come back whole, and a misspelt level is refused."""

import pickle
from copy import deepcopy

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

START = fe.Pipeline(target="bad")


def loans(rows=3000):
    rng = np.random.default_rng(0)
    x, code = rng.integers(-3, 12, rows), rng.integers(1, 7, rows)
    home = rng.choice(["own", "rent", "parents", "n/a"], rows)
    bad = rng.logistic(size=rows) < x / 5 + code % 2 + (home == "rent") - 3
    frame = pl.DataFrame({"x": x, "code": code, "home": home, "bad": bad})
    return frame.with_columns(pl.when(pl.int_range(rows) % 11 > 0).then(cs.exclude("bad")))


LOANS = loans()
COLUMNS = ["x", "code", "home"]


@pytest.mark.parametrize(
    "options",
    [
        {"merge": {"x": {None: "worst"}, "home": {None: "best"}}},
        {"special": {"x": [-1, -2], "home": ["n/a"]}, "merge": {"x": {-2: 1}, "home": {"n/a": 0}}},
        {"special": {"x": {"no file": [-1, -2], "refused": [-3]}}},
        {"closed": "right", "round_cuts": 1},
        {"categorical": "code", "special": {"code": [6]}},
    ],
)
def test_cuts_make_the_same_bins_again(options, tmp_path):
    first = START.bin_optimal(COLUMNS, output="woe", **options).fit(LOANS)
    first.save(tmp_path / "first.json")
    cuts, table = fe.Pipeline.load(tmp_path / "first.json").steps[0].cuts, first.steps[0].table()
    plain = {name: list(each) for name, each in cuts.items()}
    assert cuts == plain and repr(cuts) == repr(plain)
    same = {name: options[name] for name in options.keys() - {"round_cuts"}}
    for given in (cuts, deepcopy(cuts), pickle.loads(pickle.dumps(cuts))):
        for second in (START.bin_custom(COLUMNS, cuts=given), START.bin_ks(COLUMNS, cuts=given, **same)):
            assert_frame_equal(second.fit(LOANS).steps[0].table(), table)
    second = START.bin_custom(COLUMNS, cuts=cuts, output="woe").fit(LOANS)
    second.save(tmp_path / "second.json")
    for again in (fe.Pipeline.load(tmp_path / "second.json"), eval(second.to_code())):
        assert_frame_equal(again.fit_transform(LOANS), first.transform(LOANS))
    assert_frame_equal(LOANS.fe.bin_table("x", target="bad", method="custom", cuts=cuts["x"]), table.filter(column="x"))


def test_a_merge_follows_its_bin_through_an_edit_and_yields_to_an_option():
    merge = {"x": {None: 2}, "home": {None: 1}}
    cuts = START.bin_custom(["x", "home"], cuts={"x": [2, 6], "home": [["own"], ["rent"], [...]]}, merge=merge)
    cuts = cuts.fit(LOANS).steps[0].cuts
    cuts["x"].insert(0, 0)
    del cuts["home"][0]

    def merged(cuts, **options):
        labels = START.bin_custom(["x", "home"], cuts=cuts, **options).fit(LOANS).steps[0].table()["label"]
        return [label for label in labels if "missing" in label]

    assert merged(cuts) == ["6+ or missing", "rent or missing"]
    assert merged(cuts, merge={"x": {None: 0}}) == ["up to -1 or missing", "rent or missing"]
    assert merged({name: list(each) for name, each in cuts.items()}) == ["missing", "missing"]


@pytest.mark.parametrize(("column", "cut", "code"), [("x", 5, 0), ("x", 5, -1), ("home", ..., "n/a")])
def test_one_code_after_the_cuts_is_a_list_of_one(column, cut, code):
    def table(special):
        return START.bin_custom(column, cuts=[cut, {"special": special}]).fit(LOANS).steps[0].table()

    assert table(code).filter(bin=-1)["count"].item() == (LOANS[column] == code).sum()
    assert_frame_equal(table(code), table([code]))
    assert_frame_equal(table({"refused": code}), table({"refused": [code]}))


@pytest.mark.parametrize("settings", [{"merg": {None: 0}}, {"closed": "both"}, {"merge": {None: -1}}])
def test_wrong_settings_after_the_cuts_are_refused(settings):
    with pytest.raises(fe.FeatureError, match=next(iter(settings))):
        START.bin_custom("x", cuts=[1, settings]).fit(LOANS)


@pytest.mark.parametrize(
    ("typed", "meant"), [("rnet", "rent"), ("onw", "own"), ("Parent", "parents"), ("remt", "rent")]
)
@pytest.mark.parametrize("rest", [[...], ["n/a"]])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["own", "rent", "parents", "n/a"])])
def test_a_misspelt_level_is_refused(typed, meant, rest, dtype):
    with pytest.raises(fe.FeatureError, match=f"'home'.*'{typed}'.*did you mean '{meant}'"):
        START.bin_custom("home", cuts=[[typed], rest]).fit(LOANS.cast({"home": dtype}))


@pytest.mark.parametrize(
    ("absent", "present"),
    [("boat", "rent"), ("A1", "A2"), ("grade b", "grade c"), ("region 12", "region 21"), ("northeast", "southeast")],
)
def test_a_level_may_be_absent_from_a_sample(absent, present):
    frame = LOANS.with_columns(pl.col("home").replace("rent", present))
    pipe = START.bin_custom("home", cuts=[["own", absent], [...]]).fit(frame)
    assert pipe.transform(pl.DataFrame({"home": [absent, present]}))["home"].to_list() == [0, 1]


def test_levels_that_look_alike_can_both_be_listed():
    frame = LOANS.with_columns(pl.col("home").replace("rent", "Iraq"))
    pipe = START.bin_custom("home", cuts=[["Iran"], ["Iraq", ...]]).fit(frame)
    assert pipe.transform(pl.DataFrame({"home": ["Iran", "Iraq"]}))["home"].to_list() == [0, 1]


def test_a_level_that_a_fit_saw_is_not_misspelt():
    first = START.bin_optimal("home", output="woe").scorecard().fit(LOANS)
    cuts, month = first.steps[0].cuts, LOANS[:100].with_columns(pl.col("home").replace("rent", "tent"))
    assert START.bin_custom("home", cuts=cuts).fit(month).steps[0].cuts == cuts
    assert (
        START.with_card(first.steps[-1].table(), month)
        .transform(LOANS)["score"]
        .equals(first.transform(LOANS)["score"])
    )
    cuts["home"].append(["tnet"])
    with pytest.raises(fe.FeatureError, match="did you mean 'tent'"):
        START.bin_custom("home", cuts=cuts).fit(month)


@pytest.mark.parametrize(
    ("typed", "rest"), [("rented", [[...]]), ("rennnt", [[...]]), ("tenant", [["own", "parents"]])], ids=str
)
def test_a_level_that_is_far_off_is_refused_if_it_is_alike_or_leaves_rows_in_no_bin(typed, rest):
    with pytest.raises(fe.FeatureError, match=f"'{typed}'.*'rent'"):
        START.bin_custom("home", cuts=[[typed], *rest]).fit(LOANS)
