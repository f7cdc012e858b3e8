"""A newcomer's likely mistakes get an error that names the way out."""

import tomllib
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import polars_fe as fe
from polars_fe.errors import EXTRAS, optional

RAW = pl.DataFrame({"at": ["2013-01-01T06:00:00Z"], "size": ["N/A"], "n": [1], "day": [date(2013, 1, 1)]})


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: RAW.fe.scale_standard("size"), "with parse_numbers or an encoder"),
        (lambda: RAW.fe.window_lag("n", lags=[1], time="at"), "with parse_dates"),
        (lambda: RAW.fe.derive_cyclical("day", period=12), "with derive_date_parts"),
        (lambda: RAW.fe.parse_timestamps("at"), "use parse_dates"),
        (lambda: RAW.fe.parse_numbers("size"), "set_missing"),
        (lambda: RAW.fe.parse_dates("at").fe.derive_date_parts("at", parts=["hour"]), "with_time=True"),
        (lambda: optional("not_installed", extra="onnx"), r'run: pip install "onnx>=[\d.]+"$'),
    ],
)
def test_the_remedy_is_named(mistake, remedy):
    with pytest.raises(fe.FeatureError, match=remedy):
        mistake()


def test_install_commands_name_what_the_extras_hold():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    assert {extra: project["optional-dependencies"][extra] for extra in EXTRAS} == EXTRAS
