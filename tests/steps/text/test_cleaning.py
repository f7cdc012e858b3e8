"""Clean text, and lengths."""

import string
from typing import get_args

import polars as pl
import pytest

import polars_fe  # noqa: F401
from polars_fe.steps.text.characters import Length


@pytest.mark.parametrize(
    ("typed", "options", "clean"),
    [
        ("\ufeff Ｈead\t\n NURSE\u00a0", {}, "head nurse"),
        ("Cafe\u0301\tso\u00adft", {"lowercase": False}, "Café soft"),
        (" \u200b ", {}, None),
        ("Ñandú ガス мой 한국", {"remove": ["accents"]}, "nandu ガス мой 한국"),
        ("O'Brien & Sons, Ltd.", {"remove": ["punctuation"]}, "obrien sons ltd"),
        ("北京（１２号），店", {"remove": ["punctuation", "digits"]}, "北京 号 店"),
    ],
)
def test_clean_text(typed, options, clean):
    assert pl.DataFrame({"x": [typed]}).fe.clean_text("x", **options).item() == clean


@pytest.mark.parametrize("text", ["", "Don't PAY $20 now!", "two\r\nlines é"])
def test_lengths_agree_with_python(text):
    tests = [str.isalpha, str.isupper, str.isdigit, string.punctuation.__contains__]
    expected = len(text), len(text.split()), *(sum(map(test, text)) for test in tests), len(text.splitlines())
    assert pl.DataFrame({"x": [f" {text} "]}).fe.derive_lengths("x", stats=get_args(Length)).row(0)[1:] == expected
