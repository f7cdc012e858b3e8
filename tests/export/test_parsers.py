"""An exported parser gives what `transform` does, or fails and names the column and the value."""

import random
from functools import cache

import polars as pl
import pytest

import polars_fe as fe
from tests.export.engines import SQLite
from tests.export.runtimes import Onnx, Records, assert_agrees

DAYS = [
    "25/12/2019",
    "1/2/2020",
    "29/02/2020",
    "2019-07-20",
    "20190720",
    "20 Jul 2019",
    "July 4th, 2021",
    "2019年7月20日",
]
COLUMNS = {
    "amounts": (
        "parse_numbers",
        {},
        ["$1,234.56", "$5", "-$0.10", "($1,200)", "17", ".5", "1e-05", " 3 ", "$1,23,456"],
    ),
    "shares": ("parse_numbers", {}, ["12.3%", "-0.7%", "1.2万", "3亿", "1 234.5", "0.30000000000000004"]),
    "commas": ("parse_numbers", {"decimal": ","}, ["1.234,5 €", "12,5 €", "1 234,56", "7"]),
    "units": ("parse_numbers", {"units": {"m": 100, "in": 2.54}, "multipliers": True}, ["1.1m", "70 in", "5k", "3 bn"]),
    "bands": ("parse_numbers", {"ranges": "middle"}, ["10+ ", "< 1", "735-739", "1 to 5", "7", "over 65"]),
    "days": ("parse_dates", {}, DAYS),
    "SAS": ("parse_dates", {"first_year": 1950}, ["20JUL2019", "01OCT49", "3-Feb-50"]),
    "months": (
        "parse_dates",
        {"months": True, "first_year": 1950},
        ["2019-07", "201907", "Dec-11", "7/2019", "2019.10"],
    ),
    "moments": (
        "parse_dates",
        {"with_time": True},
        ["12/25/2019 1:05 PM", "2019-07-20T10:30:15.25", "20190720103015", "2019-07-20 23:59:59+00:00", "1/2/2020"],
    ),
    "offsets": ("parse_dates", {"with_time": True}, ["2019-07-20T01:30:00+08:00", "2019-07-20 22:30-0330"]),
    "local": ("parse_dates", {"with_time": True, "local": True}, ["2019-07-20T01:30:00+08:00", "2019-07-20 10:30"]),
    "zone": (
        "parse_dates",
        {"with_time": True, "time_zone": "America/New_York"},
        ["2021-03-14 03:30", "2021-11-07 00:30", "2021-11-07 02:00", "2021-11-07T05:30:00Z"],
    ),
    "times": ("parse_times", {}, ["13:45", "1:45 pm", "12am", "09:05:30.5", "下午1点45分", "上午11点"]),
    "stamps": (
        "parse_timestamps",
        {},
        ["1563580800", "1563580800123", "1563580800123456", "1563580800.5", "0", "FFFF"],
    ),
    "nanoseconds": ("parse_timestamps", {}, ["1563580800123456999"]),
}
NOT_IN_ONNX = {"SAS", "nanoseconds"}


def mistyped(texts, count=150):
    """The texts with other digits, and with a character lost, doubled or changed."""
    rng, signs = random.Random(0), [*"0123456789" * 2, *"-+.,:/ $%eTZ\n", "pm", "万", "１"]
    for text in rng.choices(texts, k=count):
        text = "".join(rng.choice("0011223459") if each.isdigit() and rng.random() < 0.3 else each for each in text)
        place = rng.randrange(len(text))
        yield text if rng.random() < 0.5 else text[:place] + rng.choice(["", *signs]) + text[place + rng.randrange(2) :]


@cache
def fitted(name, strict):
    """The pipeline, the texts that its export reads, and those that it does not."""
    verb, options, texts = COLUMNS[name]
    pipe = getattr(fe.Pipeline(), verb)("x", strict=strict, **options).fit(pl.DataFrame({"x": texts}))
    scorer, read, refused = Records().scorer(pipe), [*texts, "", " ", None], []
    for text in dict.fromkeys([*mistyped(texts), "N/A", "inf", "noon"]):
        try:
            scorer({"x": text})
            read.append(text)
        except TypeError:  # It asked for a frame.
            refused.append(text)
    assert len(read) > len(texts) + 20 and len(refused) > 5
    return pipe, pl.DataFrame({"x": read}), refused


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("name", COLUMNS)
def test_what_is_read_has_the_value_of_transform(name, strict, runtime):
    if isinstance(runtime, Onnx) and name in NOT_IN_ONNX:
        pytest.skip("ONNX cannot say it")
    pipe, rows, _ = fitted(name, strict)
    if isinstance(runtime, Onnx) and name == "stamps":  # It fails on a count that a double would round.
        rows = rows.remove(pl.col("x").cast(pl.Int64, strict=False) >= 2**53)
    assert_agrees(runtime, pipe, rows, exact=not (isinstance(runtime, SQLite) and name in ("amounts", "shares")))


@pytest.mark.parametrize("name", COLUMNS)
def test_the_globs_of_sqlite_refuse_all_the_rest(name):
    pipe, _, refused = fitted(name, True)
    query = pipe.to_sql("t", "sqlite")
    for text in refused[:40]:
        with pytest.raises(SQLite.error, match=r"column ''?x''?: has"):
            SQLite().run(query, pl.DataFrame({"x": [text]}), "t")


@pytest.mark.parametrize(("name", "text"), [("amounts", "1,5"), ("days", "31/02/2019"), ("times", "13:45\n")])
def test_a_query_fails_with_the_column_and_the_value(engine, name, text):
    with pytest.raises(engine.error, match=f"column.*x.*{text.strip()}"):
        engine.columns(fitted(name, True)[0], pl.DataFrame({"x": [text]}), "t")


def test_sqlite_reads_a_decimal_to_the_last_bit():
    rng = random.Random(0)
    rows = pl.DataFrame({"x": [f"{rng.random() * 10 ** rng.randrange(6):.{rng.randrange(9)}f}%" for _ in range(3000)]})
    assert_agrees(SQLite(), fe.Pipeline().parse_numbers("x").fit(rows), rows, exact=True)


def test_a_record_in_a_new_shape_goes_to_the_full_parser():
    pipe = fitted("shares", True)[0]
    assert pipe.transform_one({"x": "百分之五十"}) == {"x": 0.5}
    with pytest.raises(fe.FeatureError, match=r"column 'x': cannot read 'lots'"):
        pipe.transform_one({"x": "lots"})


@pytest.mark.parametrize(
    ("verb", "options", "values"),
    [
        ("parse_dates", {"months": True, "strict": False}, [20190720, 201907, 0, 99999999, 20190230, None]),
        ("parse_dates", {"with_time": True}, [20190720103015.0, 20190720.0, None]),
        ("parse_timestamps", {}, [1563580800, 1563580800123, 0, None]),
        ("parse_timestamps", {"unit": "s"}, [-1.5, 0.0000005, 0.0000015, 1563580800.25, None]),
    ],
)
def test_numbers_that_stand_for_dates(runtime, verb, options, values):
    rows = pl.DataFrame({"x": values})
    assert_agrees(runtime, getattr(fe.Pipeline(), verb)("x", **options).fit(rows), rows, exact=True)


def test_the_table_shows_the_shapes_and_a_saved_file_keeps_them(tmp_path):
    rows = pl.DataFrame({"day": ["25/12/2019", "1/2/2020 9:30"], "sum": ["$12,000", "7%"]})
    fe.Pipeline().parse_dates("day").parse_numbers("sum").fit(rows).save(tmp_path / "pipe.json")
    pipe = fe.Pipeline.load(tmp_path / "pipe.json")
    shapes = [step.table()["shapes"][0].to_list() for step in pipe.steps]
    assert shapes == [["%d/%m/%Y", "%d/%m/%Y %H:%M"], ["$1,234.5", "1,234.5", "1,234.5%"]]
    assert_agrees(Records(), pipe, rows)


def test_a_shape_that_comes_late_is_learned_too():
    rows = pl.DataFrame({"x": ["5"] * 5000 + ["(5)"]})
    assert_agrees(Records(), fe.Pipeline().parse_numbers("x").fit(rows), rows.tail(2))


@pytest.mark.parametrize("verb", ["parse_numbers", "parse_dates", "parse_times"])
def test_no_rare_text_is_saved(verb, tmp_path):
    rows = pl.DataFrame({"x": ["221 Baker Street", "Jane Doe", "三万五", "12 Feb 1961 Doe", *["n.k."] * 5]})
    getattr(fe.Pipeline(), verb)("x", strict=False).fit(rows).save(tmp_path / "pipe.json")
    saved = (tmp_path / "pipe.json").read_text(encoding="utf-8")
    assert "n.k." in saved and not any(word in saved for word in ("Baker", "Doe", "三", "u4e09"))


def test_a_time_may_come_without_its_fraction():
    pipe = fe.Pipeline().parse_dates("x", with_time=True).fit(pl.DataFrame({"x": ["2024-03-01T09:30:00.250000"]}))
    assert_agrees(SQLite(), pipe, pl.DataFrame({"x": ["2024-03-01T09:30:01"]}))


def test_spaces_at_the_ends_need_no_shape_of_their_own(runtime):
    pipe = (
        fe.Pipeline().parse_numbers("x").parse_dates("day").fit(pl.DataFrame({"x": ["62,711"], "day": ["25/12/2019"]}))
    )
    assert_agrees(runtime, pipe, pl.DataFrame({"x": ["62,711 ", " 7"], "day": [" 25/12/2019", "1/2/2020 "]}))
