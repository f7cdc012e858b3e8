"""All that the manual offers for a step of one's own is in `fe`, and the step in its example keeps every promise."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe

rng = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "a": pl.Series(rng.uniform(0, 90, 60)).scatter([3, 40], None),
        "b": pl.Series(rng.integers(-3, 9, 60)).scatter([5], None),
        "grade": pl.Series(rng.choice(["A", "B", "C"], 60)).scatter([7], None),
        "month": rng.permutation(60),
    }
)
BASES = ["ColumnStep", "Dropping", "KernelStep", "MatrixStep", "OrderedStep", "StatelessStep", "StatisticStep", "Step"]


def step_in_example(name):
    names = {"__name__": __name__, "pl": pl, "cs": cs, "fe": fe}
    exec(doctest.script_from_examples(getattr(fe, name).__doc__), names)
    (step,) = (each for each in names.values() if isinstance(each, type) and issubclass(each, fe.Step))
    return step


@pytest.mark.parametrize(
    "name", [*BASES, "Aggregate", "quantile", "Column", "case", "bucketize", "interpolate", "look_up"]
)
def test_the_step_in_an_example_keeps_every_promise(name):
    step = step_in_example(name)
    assert name not in BASES or step.__bases__ == (getattr(fe, name),)
    options = {"by": "grade", "time": "month"} if name == "OrderedStep" else {}
    fe.testing.check_step(step(**options), ROWS, "grade" if name == "look_up" else ["a", "b"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("MEAN", 4), ("STD", 9.2**0.5), ("SUM", 20), ("MIN", 1), ("MAX", 9), ("MEDIAN", 2), ("MODE", 2)],
)
def test_an_aggregate(name, expected):
    class Statistic(fe.StatisticStep):
        def aggregates(self):
            return {"found": getattr(fe, name)}

        def operate(self, x, stats):
            return x.fill(stats["found"])

    rows = pl.DataFrame({"x": [1.0, 2, 2, 6, 9, None]})
    assert fe.Pipeline().add(Statistic(), "x").fit_transform(rows)["x"][-1] == pytest.approx(expected)
    fe.testing.check_step(Statistic(), ROWS, ["a", "b"])


def test_the_manual_names_only_what_is_exported():
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    named = set(re.findall(r"`fe\.(\w+)", manual))
    assert set(BASES) <= named <= {*fe.__all__, "testing"}


def test_the_exports_load_neither_numba_nor_scipy():
    code = "import sys; from polars_fe import *; print({'numba', 'scipy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
