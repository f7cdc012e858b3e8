"""What holds for every verb that is a `Binner`."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_fe.steps.binning.binner import Binner
from tests.contract.cases import CASES
from tests.contract.harness import VERBS, required_options
from tests.steps.binning.loans import assert_table_counts_the_output, fit, loans

BINNERS = [name for name, verb in VERBS.items() if issubclass(verb.step, Binner)]
FRAME = loans().with_columns(other=pl.col("x") * 2 + pl.col("w"))


def case_of(verb):
    return next(case for case in CASES if case.name == verb)


def fit_any(verb, columns, **options):
    case = case_of(verb)
    required = {option: case.options[option] for option in required_options(case.cls)}
    if "cuts" in required:
        required["cuts"] = {name: [-1, 0, 1] for name in columns}
    return fit(FRAME, verb, columns, **required | {"target": "y", "special": [-9]} | options)


@pytest.mark.parametrize("verb", BINNERS)
@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("output", ["index", "label"])
def test_counting_the_output_gives_the_table(verb, closed, output):
    columns = ["x", "job"] if "text" in case_of(verb).step.traits.accepts and verb != "bin_custom" else ["x"]
    for column in columns:
        assert_table_counts_the_output(fit_any(verb, [column], closed=closed, output=output), FRAME, column)


@pytest.mark.parametrize("verb", BINNERS)
def test_moving_one_cut_changes_nothing_else(verb):
    def table(fitted):
        # A WOE that is fitted with all columns together depends on every cut.
        return fitted.table() if fitted.step.traits.by_column else fitted.table().drop("woe")

    before = fit_any(verb, ["x", "other"])
    assert_frame_equal(table(fit_any(verb, ["x", "other"], cuts=before.cuts)), table(before))

    cuts = before.cuts
    cuts["x"][-1] += 0.25
    last = len(cuts["x"])
    beside = ((pl.col("column") == "x") & pl.col("bin").is_in([last - 1, last])).fill_null(False)
    for given in [cuts] if verb == "bin_custom" or not before.step.traits.by_column else [cuts, {"x": cuts["x"]}]:
        after = fit_any(verb, ["x", "other"], cuts=given)
        assert after.cuts == cuts
        assert_frame_equal(table(after).filter(~beside), table(before).filter(~beside))
        assert after.table().filter(beside)["count"].to_list() != before.table().filter(beside)["count"].to_list()
