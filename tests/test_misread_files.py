"""A file that was read in the wrong way is told the cause, once."""

import csv
import io

import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

TEXT = "income,age,rate\n1.5,30,0.1\n2.5,40,0.3\n"
LOANS = pl.read_csv(TEXT.encode())
PIPE = fe.Pipeline().impute_mean("income").scale_standard(["age", "rate"]).fit(LOANS)


def read(text, **options):
    return pl.read_csv(text.encode(), **options)


MISREAD = {
    "semicolons": (read(TEXT.replace(",", ";")), "separator=';'"),
    "tabs": (read(TEXT.replace(",", "\t")), "separator='\\t'"),
    "spaces": (read(TEXT.replace(",", " ")), "separator=' '"),
    "commas": (read(TEXT, separator=";"), "separator=','"),
    "semicolons and capitals": (read(TEXT.upper().replace(",", "; ")), "separator=';'"),
    "capitals": (read(TEXT.upper()), ".rename(str.lower)"),
    "padded": (read(TEXT.replace(",", " , ")), ".rename(str.strip)"),
    "padded capitals": (read(TEXT.upper().replace(",", " , ")), "case, spaces and quotes"),
    "title": (read("Loans,,\n" + TEXT), "skip_lines"),
    "title alone": (read("Loans of May\n" + TEXT, truncate_ragged_lines=True), "skip_lines"),
    "fence": (read("```csv\n" + TEXT, truncate_ragged_lines=True), "skip_lines"),
    "no header": (read(TEXT.partition("\n")[2]), "has_header=False"),
    "header as a row": (read(TEXT, has_header=False), "has_header=True"),
    "utf-16": (pl.read_csv(TEXT.encode("utf-16"), encoding="utf8-lossy"), "`encoding`"),
}
CALLS = {
    "transform": PIPE.transform,
    "lazy": lambda frame: PIPE.transform(frame.lazy()),
    "record": lambda frame: PIPE.transform_one(frame.row(0, named=True)),
    "fit": lambda frame: fe.Pipeline().impute_mean(LOANS.columns).fit(frame),
    "target": lambda frame: fe.Pipeline(target="rate").impute_mean(cs.numeric()).fit(frame),
    "verb": lambda frame: frame.fe.impute_mean(LOANS.columns),
    "selector": lambda frame: frame.fe.impute_mean(cs.by_name(LOANS.columns)),
    "reference": lambda frame: LOANS.fe.psi(cs.all(), reference=frame),
}


def message_of(call, *arguments):
    with pytest.raises(fe.FeatureError) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("misread", MISREAD)
def test_the_cause_is_named_once(misread, call):
    frame, remedy = MISREAD[misread]
    message = message_of(CALLS[call], frame)
    assert message.count(remedy) == message.count("is not in") == 1


def test_the_columns_of_every_step_are_named_beside_other_faults():
    assert message_of(PIPE.transform, LOANS.rename(str.upper)).endswith(
        "column 'income': is not in the frame; did you mean 'INCOME'? The name is in another case: "
        "change it, as with `.rename(str.lower)`. The same goes for 'age', 'rate'"
    )
    lines = message_of(PIPE.transform, LOANS.select(INCOME="income", AGE="age")).splitlines()
    assert len(lines) == 3 and "3 columns" in lines[0] and "'rate': is not in the frame; add it" in lines[2]


def test_a_byte_order_mark_in_a_record_is_named():
    record = next(csv.DictReader(io.StringIO("\ufeff" + TEXT)))
    assert "byte order mark" in message_of(PIPE.transform_one, {name: float(text) for name, text in record.items()})


def test_garbled_names_point_to_the_encoding():
    for garbled in ("收入".encode("gbk").decode(errors="replace"), "收入".encode().decode("cp1252", "replace")):
        assert "`encoding`" in message_of(pl.DataFrame({garbled: [1]}).fe.impute_mean, "收入")


@pytest.mark.parametrize(
    ("names", "absent"),
    [
        (["annual income"], "anual income"),
        (["income, net", "age"], "income"),
        (["", "age"], "income"),
        (["2021", "2022"], "2023"),
        (["column_1", "column_2"], "column_3"),
        (["job"], "income"),
        ([], "income"),
    ],
)
def test_a_sound_header_is_not_blamed(names, absent):
    message = message_of(pl.DataFrame({name: [1] for name in names}).fe.impute_mean, absent)
    assert "add it" in message or message.endswith("?")
