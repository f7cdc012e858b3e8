"""The case of a verb that `cases.py` does not list. It is made from the example in the verb's docstring."""

import numpy as np
import polars as pl

import polars_fe as fe
from benchmarks.surfaces.examples import example_call
from tests.contract.harness import HARDSHIPS, JOINS, TABLE, USUAL, VERBS, Case, required_options

NUMBERS = ["a", "n", "b", "z"]


def discover(listed):
    """The listed cases, and one for each other verb."""
    named = {case.name for case in listed} | JOINS
    return [*listed, *(with_refusals(from_example(name)) for name in VERBS if name not in named)]


def from_example(name):
    """A call of the verb on the kind of column that its example has, with those of the options that it needs."""
    frame, columns, options = example_call(name, VERBS[name].step)
    needed = {option: options[option] for option in required_options(VERBS[name].step) if option in options}
    if error_of(lambda: VERBS[name].step(**needed)):  # It needs one of several options.
        needed = options

    first = frame[columns[0]]
    if first.dtype.is_temporal():
        ours, given = ["t"], {}
    elif first.dtype == pl.String:  # The options may suit only the example's own text.
        ours, given = ["c"], {"c": repeated(first, missing=TABLE["c"].is_null())}
    else:
        ours, given = NUMBERS[: max(2, len(columns))], {}

    for option, value in needed.items():
        if option == "time" and frame[value].dtype.is_numeric():  # Its lengths of time are then plain numbers.
            needed[option], given["day"] = "day", TABLE["t"].to_physical()
        elif option in USUAL:
            needed[option] = USUAL[option]
        elif isinstance(value, str) and value in frame.columns:
            needed[option] = f"{option}_column"
            given[f"{option}_column"] = repeated(frame[value], missing=TABLE["g"].is_null())
    case = Case(name, ours, given=given, **needed)
    case.is_listed = False
    return case


def repeated(values, *, missing):
    """The example's few values, as a column of `TABLE`."""
    places = np.random.default_rng(0).integers(0, len(values), TABLE.height)
    return values.gather(places).scatter(missing.arg_true(), None)


def with_refusals(case):
    """Note what the verb refuses. The tests then demand a clear error for that, and a sound result for the rest."""
    calls = {hardship: lambda hardship=hardship: case.on(case.hard_table(hardship)) for hardship in HARDSHIPS}
    if "a" not in case.columns:
        del calls["infinite"], calls["overflow"]
    if case.has("weight"):
        calls["weight"] = lambda: case.but(weight="w").result()

    case.refuses = [name for name, call in calls.items() if isinstance(error_of(call), fe.FeatureError)]
    case.exports = "has no SQL form" not in str(error_of(lambda: case.fitted().to_sql("loans")))
    return case


def error_of(call):
    """Any error is returned, so that a broken verb fails its own tests and does not stop pytest from collecting."""
    try:
        call()
    except Exception as error:
        return error
    return None
