"""The command gives what the library gives, and names the cause of whatever it cannot read."""

import csv
import io
import shlex
import sqlite3
import subprocess
import sys
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import polars_fe as fe
from polars_fe import cli
from polars_fe.automatic.held_out import judged_card
from polars_fe.runtime import progress
from polars_fe.storage.data import CsvOptions, Data

RNG = np.random.default_rng(0)
AGE, DAYS, RATE = RNG.integers(18, 80, 600), RNG.integers(0, 300, 600), RNG.integers(0, 8, 600) / 8
LOANS = pl.DataFrame(
    {
        "id": range(600),
        "applied": [date(2024, 1, 1) + timedelta(int(day)) for day in DAYS],
        "age": AGE,
        "rate": RATE,
        "job": RNG.choice(["clerk", "gérant", "nurse"], 600),
        "bad": RNG.random(600) < (80 - AGE) / 130 + RATE / 2,
    }
)
CARD = fe.Pipeline(target="bad", ids="id").bin_optimal(["age", "rate", "job"], output="woe").scorecard().fit(LOANS)
SCORES = CARD.transform(LOANS)["score"].to_list()
TEXT = LOANS.write_csv()
HEADER, FIRST, *_ = TEXT.splitlines(keepends=True)
BODY = TEXT.removeprefix(HEADER)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CARD.save("card.json")
    LOANS.write_csv("new.csv")


@pytest.fixture
def run(capsys):
    def call(line, status=0):
        """What it printed, or else its error."""
        found, printed = cli.main(shlex.split(line)), capsys.readouterr()
        assert found == status, printed
        return printed.err if status == 2 else printed.out

    return call


def cells(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def scores(path="out.csv"):
    return [float(row["score"]) for row in cells(path)]


FORMS = {
    "blank lines": (f"\n{HEADER}\n{BODY},,,,,\n  \n\n".encode(), None, ""),
    "windows": (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), None, ""),
    "padded values": ((HEADER + BODY.replace(",", " , ")).encode(), None, ""),
    "from pandas": (LOANS.cast({"id": float, "age": float}).to_pandas().to_csv().encode(), None, ""),
    "young outcomes": (TEXT.replace("false", "pending").encode(), None, ""),
    "semicolons": (TEXT.replace(",", ";").encode(), '--separator ";"', '--separator ";"'),
    "tabs": (TEXT.replace(",", "\t").encode(), r'--separator "\t"', r'--separator "\t"'),
    "decimal comma": (LOANS.write_csv(decimal_comma=True).encode(), "give --decimal-comma", "--decimal-comma"),
    "cp1252": (TEXT.encode("cp1252"), "--encoding", "--encoding cp1252"),
    "utf-16": (TEXT.encode("utf-16"), "--encoding", "--encoding utf-16"),
    "title": (f"Loans of May\n\n{TEXT}".encode(), "--skip-rows", "--skip-rows 2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_the_clean_scores_or_names_the_flag(form, run):
    content, hint, flags = FORMS[form]
    Path("new.csv").write_bytes(content)
    if hint:
        for line in ("score card.json new.csv --output out.csv", "check card.json new.csv"):
            message = run(line, 2)
            assert message.count(hint) == message.count("\n") == 1 and "new.csv" in message
    assert "600 rows" in run(f"score card.json new.csv --output out.csv {flags}")
    assert scores() == SCORES
    run(f"check card.json new.csv {flags}")


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (TEXT + "600,2024-01-01,old,1,clerk,true\n", "", "column 'age': must be a number, as at fit, but has 'old'"),
        (TEXT + "Total,,30000,,,\n", "", "'Total'"),
        (TEXT + TEXT, "", "header that is repeated"),
        (TEXT + FIRST.strip() + ",more\n", "", "more cells than its header"),
        (TEXT.replace("applied", "age"), "", "twice"),
        (TEXT.replace("rate", "Rate"), "", "another case"),
        (TEXT, "--decimal-comma", "leave --decimal-comma out"),
        (TEXT, "--encoding ascii", "is not in ascii"),
        (TEXT.replace("\n", "\r"), "", "CR alone"),
        (BODY, "", "Add a header"),
        (HEADER + "\n", "", "no rows"),
        ("", "", "no header"),
    ],
    ids=range(12),
)
def test_a_run_that_fails_names_the_cause_and_leaves_the_old_file(text, flags, cause, run):
    Path("new.csv").write_text(text, "utf-8")
    Path("out.parquet").write_text("last month")
    assert cause in run(f"score card.json new.csv --output out.parquet {flags}", 2)
    assert Path("out.parquet").read_text() == "last month"
    assert sorted(each.name for each in Path().iterdir()) == ["card.json", "new.csv", "out.parquet"]


def test_columns_reach_the_scores_as_they_were_written(run):
    Path("new.csv").write_text("zip,rate,id,age,job,^a$\n02134,0.50,007,NA,clerk,1e3\n")
    given = cells("new.csv")[0]
    expected = CARD.transform_one({"id": 7, "age": None, "rate": 0.5, "job": "clerk"})["score"]
    run("score card.json new.csv --output out.csv")
    assert cells("out.csv")[0].items() >= given.items() and scores() == [expected]
    run("score card.json new.csv --output out.parquet")
    row = pl.read_parquet("out.parquet").row(0, named=True)
    assert row.items() >= (given | {"rate": 0.5, "age": None, "score": expected}).items()


def test_features_are_those_of_transform_in_any_dtype(run):
    moments = [datetime(2024, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 123456), None]
    rows = pl.DataFrame({"at": moments, "flag": [True, None, False], "price": [Decimal("1.25"), None, Decimal(3)]})
    rows = rows.with_columns(
        day=pl.col("at").dt.date(),
        clock=pl.col("at").dt.time(),
        zoned=pl.col("at").dt.replace_time_zone("Asia/Tokyo"),
        kind=pl.Series(["a", None, "b"], dtype=pl.Categorical),
        gone=1,
    )
    pipe = fe.Pipeline().drop("gone").impute_mean("price").fit(rows)
    pipe.save("pipe.json")
    rows.write_csv("new.csv")
    run("score pipe.json new.csv --output out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet"), pipe.transform(rows))
    assert pl.read_parquet("out.parquet")["zoned"][0] == datetime(2023, 12, 31, 15, tzinfo=UTC)
    for name, form in [("day", "%m/%d/%Y"), ("day", "%y-%m-%d"), ("at", "%m/%d/%Y")]:
        rows.with_columns(pl.col(name).dt.to_string(form)).write_csv("new.csv")
        assert "write it as 2024-01-31" in run("score pipe.json new.csv --output out.parquet", 2)


def test_the_rows_of_a_parquet_file_are_counted_whatever_its_first_column(run):
    LOANS.select(pl.lit("north").alias("branch"), pl.all()).write_parquet("loans.parquet")
    assert f"Wrote {LOANS.height:,} rows" in run("score card.json loans.parquet --output out.csv")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_folder_a_glob_and_a_list_are_one_table(ending, run):
    Path("months").mkdir()
    Path("months/_SUCCESS").touch()
    for name, part in [("1", LOANS[:200]), ("2", LOANS[200:].select(LOANS.columns[::-1]))]:
        getattr(part, f"write_{ending}")(f"months/{name}.{ending}")
    for data in ("months", f"months/*.{ending}", f"months/1.{ending} months/2.{ending}"):
        run(f"score card.json {data} --output out.csv")
        assert scores() == SCORES
    assert "would become part of it" in run(f"score card.json months --output months/3.{ending}", 2)
    Path(f"months/2.{ending}").write_bytes(TEXT.encode("cp1252"))
    assert f"2.{ending}" in run("score card.json months --output out.csv", 2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("score card.json new.csv --output ./new.csv", "is DATA"),
        ("report card.json new.csv --output card.json", "is MODEL"),
        ("score card.json new.csv --output absent/out.csv", "a folder that exists"),
        ("score card.json new.csv --output out.xlsx", ".csv or .parquet"),
        ("score card.json absent.csv --output out.csv", "found no file"),
        ("check absent.json new.csv", "absent.json"),
        ("check new.csv card.json", "not a saved pipeline"),
        ("export card.json --to sql --dialect oracle", "postgres"),
        ("card new.csv --target Bad --output out", "did you mean 'bad'"),
        ("card new.csv --target bad --event yes --output out", "'yes'"),
        ("card new.csv --target bad --time job --output out", "cannot be read as times"),
    ],
)
def test_a_wrong_argument_is_one_message(line, cause, run):
    before = {each: each.read_bytes() for each in Path().iterdir()}
    message = run(line, 2)
    assert cause in message and message.count("\n") == 1
    assert {each: each.read_bytes() for each in Path().iterdir()} == before


def test_check_exits_with_1_on_a_problem(run):
    assert "No problem" in run("check card.json new.csv")
    LOANS.drop("rate").with_columns(age=None).write_csv("new.csv")
    assert "Problems: 'age' (empty), 'rate' (absent)." in run("check card.json new.csv", 1)


def test_card_prints_the_auc_of_the_latest_rows_and_its_card_scores_the_file(run):
    raw = LOANS.with_columns(
        pl.col("applied").dt.to_string("%d/%m/%Y"),
        pl.col("id").cast(pl.String).str.zfill(5),
        born=pl.col("applied") - pl.duration(days=pl.col("age") * 365),
        bad=pl.when("bad").then(pl.lit("late")).otherwise(pl.lit("paid")),
        recovered=pl.when("bad").then("rate"),
    )
    raw.write_csv("new.csv")
    line = "card new.csv --target bad --time applied --ignore job --output out"
    assert "--event" in run(line, 2)
    printed = run(f"{line} --event late")
    assert "Left out 'recovered'" in printed and "'job'" not in printed
    assert sorted(each.name for each in Path("out").iterdir()) == ["card.json", "card.xlsx", "report.html"]
    assert not {"recovered", "job"} & fe.Pipeline.load("out/card.json").schema.keys()
    run("score out/card.json new.csv --output out.csv")
    assert all(row.items() >= given.items() for row, given in zip(cells("out.csv"), cells("new.csv"), strict=True))
    is_late = np.sort(DAYS)[480] <= DAYS
    auc = roc_auc_score(LOANS["bad"].filter(is_late), -np.array(scores())[is_late])
    assert f"Held out: AUC {auc:.3f}" in printed and f"on {is_late.sum()} rows" in printed


@pytest.mark.parametrize("ids", [[], ["customer_id"]])
def test_a_customer_is_held_out_whole_and_never_fitted(ids):
    rows = LOANS.select("age", "bad", customer_id=pl.col("id") // 3, score=pl.col("id"))
    pipe, samples, *_ = judged_card(rows, target="bad", event=None, weight=None, ids=ids, time=None)
    held, training = samples["held out"], samples["training"]
    assert held.height == 120 and set(held["customer_id"]).isdisjoint(training["customer_id"])
    alone = fe.auto(training, target="bad", model="scorecard").fit(training)
    assert pipe.transform(held)["score"].equals(alone.transform(held)["score"])


def test_without_a_model_codes_stay_text():
    Path("new.csv").write_text("a;b;c;d;e;f;g\n1;1,5;02134;TRUE;2024-01-31;01/02/2024;1.234\nNA;2;10001;false;;;5\n")
    rows = Data(["new.csv"], CsvOptions(";", "utf-8", True, 0)).read([])
    assert rows.row(0) == (1, 1.5, "02134", True, date(2024, 1, 31), "01/02/2024", "1.234")


def test_a_missing_extra_is_named_before_the_fit(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "altair", None)
    assert "polars_fe[plot]" in run("card new.csv --target bad --output out", 2)


def test_report_takes_the_periods_of_a_date_in_any_form(run, monkeypatch):
    found = []
    monkeypatch.setattr(
        fe.Pipeline, "report", lambda _, path, rows, period: found.append(rows.select(period).collect())
    )
    LOANS.with_columns(iso="applied", typed=pl.col("applied").dt.to_string("%d/%m/%Y")).write_csv("new.csv")
    for name in ("applied", "iso", "typed"):
        run(f"report card.json new.csv --period {name} --every quarter --output report.html")
        assert found[-1][name].to_list() == [date(2024, day.month - (day.month - 1) % 3, 1) for day in LOANS["applied"]]


def test_report_shows_each_month(run):
    run("report card.json new.csv --period applied --output report.html")
    assert "2024-10-01" in Path("report.html").read_text("utf-8")


def test_export(run):
    database = sqlite3.connect(":memory:")
    LOANS.drop("bad").cast({cs.date(): pl.String}).to_pandas().to_sql("loans", database)
    query = run("export card.json --to sql --dialect sqlite --table loans")
    assert pl.read_database(query, database).sort("id")["score"].to_list() == pytest.approx(SCORES)
    database.close()
    for kind, name in [("onnx", "card.onnx"), ("pmml", "card.pmml"), ("excel", "card.xlsx")]:
        assert name in run(f"export card.json --to {kind}") and Path(name).stat().st_size


def test_a_terminal_is_shown_the_share_of_the_rows(run, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def until_drawn(_):
        for _ in range(600):
            if "score: 100%" not in screen.getvalue():
                time.sleep(0.05)

    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWING", 0.01)
    monkeypatch.setattr("os.fsync", until_drawn)
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    run("score card.json new.csv --output out.csv")
    assert "score: 100%" in screen.getvalue()


def test_help_has_examples_that_parse_and_loads_no_verb():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "polars_fe", "-h"], capture_output=True, text=True
    )
    examples = [line.split()[1:] for line in shown.stdout.splitlines() if line.startswith("  polars-fe ")]
    assert len({cli._parser().parse_args(words).command for words in examples}) == 5
    assert "numpy" not in shown.stderr and "polars_fe.steps" not in shown.stderr


def test_replacing_keeps_the_old_file_and_the_error_of_another():
    with pytest.raises(FileNotFoundError, match="absent"), fe.replacing("new.csv") as file:
        file.write(b"half")
        Path("absent").read_bytes()
    assert Path("new.csv").read_text("utf-8") == TEXT
