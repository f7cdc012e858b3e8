"""Bins that go through a spreadsheet, and come back as `cuts`."""

import io
import re
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import polars_fe as fe
from tests.steps.binning.loans import fit, loans

LOANS = loans()
ODD = ["", " a", "a ", "a", "missing", "other", "007", "7", "1,5", "=1+1", "TRUE", "NA", "MAR1", "1/2", '"q"', "é\nb"]


def _every_kind():
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=1600), rng.integers(0, len(ODD), 1600)
    ticks = pl.Series(x * 4e6).cast(pl.Int64)
    moment = (ticks * 10**6 + 17 * 10**14).cast(pl.Datetime("us"))
    frame = pl.DataFrame(
        {
            "long": x + 1e6,
            "tiny": x * 1e-9,
            "007": pl.Series(x, dtype=pl.Float32),
            "whole": (x * 3).astype(int),
            "day": moment.dt.date(),
            "moment": moment,
            "zoned": moment.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Paris").dt.cast_time_unit("ns"),
            "span": (ticks * 1001).cast(pl.Duration("ms")),
            "flag": x > 0,
            "odd": [ODD[each] for each in level],
            "enum": pl.Series([ODD[each] for each in level], dtype=pl.Enum([*ODD[::-1], "absent"])),
            "job": LOANS["job"].head(1600),
            "code": level + 10**17,
            "share": pl.Series(level / 10, dtype=pl.Float32),
            "price": pl.Series(level / 4).cast(pl.Decimal(8, 2)),
            "constant": 1.0,
            "empty": None,
        }
    )
    frame = frame.select(pl.when(pl.int_range(pl.len()) % 13 > 0).then(pl.all()))
    return frame.with_columns(y=rng.random(1600) < 1 / (1 + np.exp(1 - x - level % 3)))


KINDS = _every_kind()


def as_text(sheet):
    return pl.read_csv(io.StringIO(sheet.write_csv()), infer_schema=False)


def as_typed(cell):
    """What Excel makes of the text in a CSV file."""
    if cell is None or cell.upper() in ("TRUE", "FALSE"):
        return cell and cell.upper() == "TRUE"
    if re.fullmatch(r"\d{4}-\d\d-\d\d[ \d:]*", cell):
        return datetime.fromisoformat(cell)
    if re.fullmatch(r"\d+/\d+|MAR\d", cell):
        return datetime(2024, 3, 1)
    try:
        return float(f"{float(cell):.10g}")
    except ValueError:
        return "#NAME?" if cell[:1] in "=+-" else cell.strip()


def through_excel(sheet):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [sheet.columns, *as_text(sheet).rows()]:
        book.active.append(list(map(as_typed, row)))
    book.save(file)
    names, *rows = openpyxl.load_workbook(file).active.values
    cells = [[repr(cell * 1.0) if type(cell) is int else cell for cell in row] for row in rows]
    return pl.DataFrame([[None if cell is None else str(cell) for cell in row] for row in cells], names, orient="row")


def untidy(sheet):
    sheet = pl.concat([as_text(sheet), as_text(sheet).clear(3)]).sample(fraction=1, shuffle=True, seed=0)
    return sheet.select(sheet.columns[::-1]).rename(lambda name: f"{name.title()} ").with_columns(note=pl.lit("ok"))


TRIPS = [lambda sheet: sheet, as_text, through_excel, untidy, lambda sheet: pl.read_csv(sheet.write_csv().encode())]


def assert_comes_back(frame, verb, columns, trips=TRIPS, **options):
    shown = {} if verb == "encode_woe" else {"output": "label"}
    first = fit(frame, verb, columns, target="y", **shown, **options)
    for trip in trips:
        again = "encode_woe" if verb == "encode_woe" else "bin_custom"
        second = fit(frame, again, columns, target="y", cuts=trip(first.bin_sheet()), **shown)
        assert_frame_equal(second.table(), first.table().drop("note", strict=False), check_exact=True)
        assert_frame_equal(second.transform(frame), first.transform(frame), check_exact=True)
        assert_frame_equal(second.bin_sheet(), first.bin_sheet())


@pytest.mark.parametrize("options", [{}, {"closed": "right", "unseen": "worst"}])
def test_every_kind_of_column_comes_back(options):
    assert_comes_back(KINDS, "bin_optimal", cs.all(), categorical=["code", "share", "price"], **options)


BINNERS = [name for name in dir(fe.Pipeline) if name.startswith("bin") and name not in ("bin_pair", "bin_custom")]


def test_joint_bins_come_back_with_their_shares_fitted_again():
    first = fit(LOANS, "bin_joint", ["x", "job"], target="y")
    for verb in ("bin_joint", "bin_custom"):
        found, expected = (
            fit(LOANS, verb, ["x", "job"], target="y", cuts=cuts) for cuts in (as_text(first.bin_sheet()), first.cuts)
        )
        assert_frame_equal(found.table(), expected.table())
        assert_frame_equal(found.table().drop("woe"), first.table().drop("woe"))


@pytest.mark.parametrize("verb", [*(name for name in BINNERS if name != "bin_joint"), "encode_woe"])
def test_every_binner_gives_a_sheet_and_takes_one(verb):
    frame = LOANS.with_columns(pl.col("x").round())
    assert_comes_back(frame, verb, "x", [as_text], special=[-9])
    other = fit(frame, "encode_woe", "x", target="y") if verb == "encode_woe" else fit(frame, "bin_width", "x", bins=3)
    assert fit(frame, verb, "x", target="y", cuts=other.bin_sheet()).cuts == other.cuts


def test_special_codes_keep_their_names_order_and_merges():
    special = {
        "whole": {"no file": [3, -3], "1": [0], "refused": [1, 2], "late": [5]},
        "long": [float("inf"), -1],
        "odd": ["007", "", "missing"],
        "day": [date(2023, 11, 14)],
        "moment": [datetime(2023, 11, 14)],
        "span": [timedelta(0), timedelta(microseconds=-1000)],
        "price": [Decimal("0.25")],
    }
    merge = {"whole": {"refused": 1, None: "worst"}, "odd": {"": 0, None: 1}}
    assert_comes_back(KINDS, "bin_optimal", list(special), special=special, merge=merge, categorical="price")


def test_levels_keep_an_order_that_was_given_by_hand():
    assert_comes_back(LOANS, "bin_custom", "job", cuts=[["f", "a", "absent"], ["e", "d", "c", "b"]])


AGREED = {"x": [-1, 0, 1], "job": [["a", "b"], ["c", "d", ...], ["e", "f"]]}
SHEET = as_text(fit(LOANS, "bin_custom", ["x", "job"], cuts=AGREED, special={"x": [-9]}, target="y").bin_sheet())
"""Rows 2 to 5 are intervals, 6 is special, 7 missing; 8 to 14 are a, b, c, d, other, e and f, and 15 is missing."""


def edited(changes, sheet=SHEET):
    """`changes` has new cells by the row's number. None empties the row, and a number past the end adds one."""
    rows = dict(enumerate(sheet.to_dicts(), 2))
    for number, cells in changes.items():
        rows[number] = {} if cells is None else rows.get(number, {}) | cells
    return pl.DataFrame(list(rows.values()), sheet.schema)


def fitted(sheet, frame=LOANS):
    return fit(frame, "bin_custom", ["x", "job"], cuts=sheet, target="y")


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({4: {"bin": "1"}}, {"x": [-1, 1]}),
        ({3: None, 4: {"lower": "-1"}, 7: {"bin": "3"}}, {"x": [-1, 1], "merge": {"x": {None: 2}}}),
        ({3: {"upper": "0.25"}, 4: {"lower": " 0.25"}}, {"x": [-1, 0.25, 1]}),
        (
            {3: {"upper": "0,25"}, 4: {"lower": "0,25", "upper": "1,125"}, 5: {"lower": "1,125"}},
            {"x": [-1, 0.25, 1.125]},
        ),
        ({5: {"upper": "2"}, 16: {"column": "x", "holds": "Interval", "lower": "2"}}, {"x": [-1, 0, 1, 2]}),
        ({2: {"lower": "-inf"}, 5: {"upper": "inf"}}, {}),
        ({row: {"includes": "upper"} for row in range(2, 6)}, {"closed": "right"}),
        ({6: {"bin": "0"}, 15: {"bin": "2.0"}}, {"merge": {"x": {-9: 0}, "job": {None: 2}}}),
        ({6: {"name": "no file"}}, {"special": {"x": {"no file": [-9]}}}),
        ({6: None}, {"special": None}),
        ({9: {"bin": "2"}}, {"job": [["a"], ["c", "d", ...], ["b", "e", "f"]]}),
        ({8: {"bin": "10"}, 9: None}, {"job": [["c", "d", ...], ["e", "f"], ["a"]]}),
        (
            {16: {"column": "job", "holds": "level", "value": "“rare40”", "bin": "0"}},
            {"job": [["a", "b", "rare40"], *AGREED["job"][1:]]},
        ),
        (
            {16: {"column": "job", "holds": "level", "value": "pilot", "bin": "0", "key": "new"}},
            {"job": [["a", "b", "pilot"], *AGREED["job"][1:]]},
        ),
    ],
)
def test_an_edit_is_the_same_as_its_options(changes, options):
    cuts = {name: options.get(name, agreed) for name, agreed in AGREED.items()}
    options = {"special": {"x": [-9]}} | {name: value for name, value in options.items() if name not in cuts}
    expected = fit(LOANS, "bin_custom", ["x", "job"], cuts=cuts, target="y", **options)
    assert_frame_equal(fitted(edited(changes)).table(), expected.table())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({3: None}, "'x': has a gap or an overlap .* row 2 ends at -1, and row 4 starts at 0; start each"),
        ({3: {"upper": "0.5"}}, "row 3 ends at 0.5, and row 4 starts at 0;"),
        ({3: {"upper": None}}, "row 3 ends at inf, and row 4"),
        ({2: None}, "row 3 of the sheet leaves a gap below -1; empty its `lower`"),
        ({5: None}, "row 4 of the sheet leaves a gap above 1"),
        ({3: {"upper": "-1"}, 4: {"lower": "-1"}}, "row 3 .* not under its `upper`"),
        ({4: {"bin": "0"}}, "row 4 .* not next to it"),
        ({4: {"includes": "upper"}}, "row 4 .* but row 2 has 'lower'"),
        ({3: {"upper": "1,000"}}, 'row 3 .* mark between thousands; write 1000 or, in double quotes, "1.000"'),
        ({3: {"upper": "0,5"}, 5: {"lower": "1.000"}}, "row 5 .* mark between thousands"),
        ({3: {"upper": "01-May"}}, "row 3 of the sheet under `upper` has '01-May'; write a number"),
        ({3: {"upper": "nan"}}, "row 3 .* write a number"),
        ({7: {"bin": "4"}}, "row 7 .* which no interval or level has"),
        ({7: {"value": "5"}}, "row 7 .* has no `value`; empty that cell"),
        ({6: {"holds": "missing", "value": None}}, "row 7 .* and so has row 6"),
        ({6: {"holds": "level", "bin": "0"}}, "row 6 .* both intervals and levels"),
        ({6: {"holds": "code"}}, "row 6 .* write one of 'interval'"),
        ({6: {"column": None}}, "row 6 .* names no `column`"),
        ({9: {"bin": None}}, "row 9 .* has no `bin`"),
        ({13: {"value": "a"}}, "'job': row 13 of the sheet has 'a', and so has row 8; delete one"),
        ({13: {"value": "7"}}, "row 13 .* in double quotes, since a spreadsheet may have changed it"),
        ({13: {"value": "ee"}}, "'job': row 13 of the sheet has the level 'ee', which the data lack; did you mean 'e'"),
        ({13: {"value": "zzz"}}, "row 13 .* the data lack; correct it"),
        ({12: None}, "no row of the sheet has the level 'rare0', .* add a row"),
        (
            {6: {"name": "n"}, 16: {"column": "x", "holds": "special", "value": "5", "name": "n", "bin": "0"}},
            "row 16 .* the `name` of row 6, but another `bin`",
        ),
    ],
)
def test_a_faulty_edit_names_its_row(changes, message):
    with pytest.raises(fe.FeatureError, match=f"^bin_custom: .*{message}"):
        fitted(edited(changes))


def test_times_that_are_typed():
    def cuts(column, cell):
        sheet = as_text(fit(KINDS, "bin_tree", column, target="y", max_bins=2).bin_sheet())
        return fit(KINDS, "bin_custom", column, cuts=edited({2: {"upper": cell}, 3: {"lower": cell}}, sheet)).cuts[
            column
        ]

    assert cuts("day", "2023-11-02 00:00:00") == cuts("day", "2023/11/02") == [date(2023, 11, 2)]
    assert cuts("moment", "2023-11-02") == [datetime(2023, 11, 2)]
    assert cuts("zoned", "2023-11-02T10:00")[0].isoformat() == "2023-11-02T10:00:00+01:00"
    assert cuts("span", "2 days") == cuts("span", "48:00:00") == [timedelta(2)]
    for column, cell in [("day", "02/11/2023"), ("day", "45232"), ("day", "2023-11-02 10:00"), ("span", "2")]:
        with pytest.raises(fe.FeatureError, match=f"row 2 of the sheet under `upper` has '{cell}'; write a"):
            cuts(column, cell)


def test_other_rows_may_lack_a_fitted_level_or_have_a_new_one():
    common = LOANS.filter(~pl.col("job").str.starts_with("rare"))
    sheet = fit(common, "encode_woe", "job", target="y").bin_sheet()
    later = LOANS.filter(pl.col("job") != "a")
    table = fit(later, "encode_woe", "job", target="y", cuts=sheet).table()
    assert table.filter(label="a")["count"].item() == 0
    assert table.filter(label="unlisted")["count"].item() == 50
    with pytest.raises(fe.FeatureError, match="no row of the sheet has the level 'a'"):
        fit(common, "encode_woe", "job", target="y", cuts=sheet[1:])
    assert fit(common, "encode_woe", "job", target="y", cuts=sheet.drop("key")).bin_sheet().equals(sheet)


def test_a_sheet_that_does_not_suit_the_step():
    of_x = SHEET.filter(column="x")
    assert fit(LOANS, "bin_optimal", ["x", "job"], target="y", cuts=of_x).cuts == {
        "x": AGREED["x"],
        "job": fit(LOANS, "bin_optimal", "job", target="y").cuts["job"],
    }
    for verb, columns, sheet, message in [
        ("bin_custom", ["x", "job"], of_x, "'job': is not in `cuts`"),
        ("bin_custom", "x", SHEET, "'job': is in `cuts` but not among this step's columns"),
        ("bin_optimal", ["x", "job"], edited({8: {"column": "JOB"}}), "'JOB': is in `cuts` but not among"),
        ("bin_custom", "x", of_x.to_pandas(), "must be a polars DataFrame; convert it"),
        ("encode_woe", "x", of_x, "is read as levels, but its `cuts` are intervals"),
        ("bin_custom", "x", of_x.drop("bin"), "has no heading 'bin'"),
        ("bin_custom", "x", of_x.clear(2), "has no rows"),
    ]:
        with pytest.raises(fe.FeatureError, match=message):
            fit(LOANS, verb, columns, target="y", cuts=sheet)
    with pytest.raises(fe.FeatureError, match="bin_pair: has no sheet"):
        fit(LOANS, "bin_pair", ["x", "job"], target="y").bin_sheet()


def test_a_cards_table_names_the_rows_of_a_gap_too():
    table = pl.DataFrame({"column": "x", "lower": [2, 0, None], "upper": [3, 1, None], "points": [1, 2, 3]})
    with pytest.raises(fe.FeatureError, match=r"'x': has a gap .* row 3 ends at 1, and row 2 starts at 2"):
        fe.Pipeline(target="y").with_card(table, LOANS)


def test_frames_take_a_sheet():
    expected = fitted(SHEET).transform(LOANS)
    assert_frame_equal(LOANS.fe.bin_custom(["x", "job"], cuts=SHEET), expected)
    assert_frame_equal(LOANS.lazy().fe.bin_custom(["x", "job"], cuts=SHEET).collect(), expected)
    assert LOANS.fe.bin_table(["x", "job"], target="y", cuts=SHEET)["count"].equals(fitted(SHEET).table()["count"])


def test_the_pipeline_is_like_any_other(tmp_path):
    sheet = as_text(fit(KINDS, "bin_optimal", cs.all(), target="y", categorical=["code", "price"]).bin_sheet())
    typed = edited({sheet.height + 2: {"column": "job", "holds": "level", "value": "rare40", "bin": "0"}}, sheet)
    pipe = fe.Pipeline(target="y").bin_custom(cs.all(), cuts=typed, output="woe").scorecard().fit(KINDS)
    expected = pipe.transform(KINDS)
    pipe.save(tmp_path / "card.json")
    loaded = fe.Pipeline.load(tmp_path / "card.json")
    assert_frame_equal(loaded.transform(KINDS), expected)
    assert_frame_equal(loaded.steps[0].bin_sheet(), pipe.steps[0].bin_sheet())
    for again in (loaded, eval(pipe.to_code(), {"fe": fe, "pl": pl, "cs": cs}), clone(pipe.to_sklearn()).pipeline):
        assert_frame_equal(again.fit(KINDS).transform(KINDS), expected)
    assert "bin_custom(" in repr(pipe)
    pipe.report(tmp_path / "page.html")
    assert "rare40" not in (tmp_path / "page.html").read_text()


def test_a_typed_level_may_be_absent_from_a_fold_of_the_card():
    sheet = edited({16: {"column": "job", "holds": "level", "value": "rare40", "bin": "0"}})
    pipe = fe.Pipeline(target="y").encode_target("w").bin_optimal(["x", "job", "w"], cuts=sheet, output="woe")
    assert pipe.scorecard().fit(LOANS).steps[1].cuts["job"][0] == ["a", "b", "rare40"]
