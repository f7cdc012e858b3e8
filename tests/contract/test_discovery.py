"""A new verb comes under the contract with no entry in `cases.py`. Listed verbs stand in for new ones here."""

import pytest

from tests.contract.cases import CASES
from tests.contract.discovery import discover
from tests.contract.harness import JOINS, VERBS


def found(name):
    """The case that the verb would get if it were not listed."""
    return discover([case for case in CASES if case.name != name])[-1]


def test_every_verb_has_a_case():
    assert {case.name for case in CASES} | JOINS == set(VERBS)


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        ("scale_standard", ["a", "n"], {}),
        ("derive_cyclical", ["a", "n"], {"period": 24}),
        ("window_decay", ["a", "n"], {"time": "day", "half_life": 1}),
        ("impute_constant", ["c"], {"value": "unknown"}),
        ("derive_elapsed", ["t"], {"until": "until_column"}),
    ],
)
def test_the_required_options_come_from_the_example(name, columns, options):
    case = found(name)
    assert (case.columns, case.options) == (columns, options)
    assert not case.result().equals(case.table)


def test_a_parser_gets_the_text_of_its_example():
    assert found("parse_times").result()["c"].count() > 100


@pytest.mark.parametrize(
    ("name", "refuses", "exports"),
    [
        ("impute_median", [], True),
        ("scale_log", ["infinite", "overflow"], True),
        ("outlier_lof", ["constant", "weight"], False),
        ("impute_backward", [], False),
    ],
)
def test_the_verb_tells_what_it_refuses_and_whether_it_exports(name, refuses, exports):
    case = found(name)
    assert (case.refuses, case.exports) == (refuses, exports)
