"""The table that every verb is tried on, and one way to call any verb on any surface."""

import inspect
import math
import pickle
from collections import Counter
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.roles import roles_of
from polars_fe.protocol.step import options_by_column, stated_traits
from polars_fe.protocol.verb import columnless_verb, verb

VERBS = {name: each for cls in fe.Pipeline.__mro__ for name, each in vars(cls).items() if isinstance(each, verb)}
JOINS = {name for name, each in VERBS.items() if issubclass(each.step, TableStep)}
"""These need a second table, and have their contract in `tests/steps/join`."""
HARDSHIPS = ("constant", "all missing", "infinite", "overflow")
USUAL = {"target": "y", "by": "g", "time": "t", "using": ["b", "z"]}


def make_table(rows=240):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, rows))

    def gappy(values):
        return pl.Series(values).scatter(np.flatnonzero(rng.random(rows) < 0.08), None)

    return pl.DataFrame(
        {
            "a": gappy(np.exp(a)),
            "b": np.exp(0.3 * a + 0.5 * b),
            "n": gappy(rng.poisson(np.exp(1 + b / 2)).astype(np.int32) + 1),
            "c": gappy(
                np.where(a > 0.5, "high", rng.choice(["low", "null", "mid", "rare"], rows, p=[0.5, 0.2, 0.28, 0.02]))
            ),
            "flag": gappy(b > 0),
            "g": gappy(rng.choice(["north", "south", "east"], rows)),
            "h": rng.integers(0, 3, rows),
            "t": gappy([date(2020, 1, 1) + timedelta(int(day)) for day in rng.permutation(rows)]),
            "y": (a + b + noise > 0.5).astype(np.int8),
            "k": np.digitize(a - b + noise, [-0.7, 0.7]),
            "z": a - b + noise,
            "w": rng.integers(0, 4, rows),
        }
    )


TABLE = make_table()


class Case:
    """One call of a verb on `TABLE`.

    `given` adds or replaces columns, for a verb that needs special input. `positional` marks a result that follows the
    row order by design (folds, random draws). `refuses` names what gets a FeatureError: any of `HARDSHIPS`, "weight"
    or "save".
    `not_in` names the dialects and formats that cannot say a call which has operations.
    `after` is the case that must come before a verb of pipelines only; it gets the same columns, target and weight.
    `several` marks a call of a column's verb that does not give one column for each, and so is no expression.
    `naming` lists the outputs whose values are column names. In `formulas`, `{0}` and `{1}` stand for the columns.
    """

    exports = True
    is_listed = True

    def __init__(
        self,
        name,
        columns=None,
        *,
        given=None,
        positional=False,
        refuses=(),
        not_in=(),
        after=None,
        naming=(),
        several=False,
        **options,
    ):
        self.name, self.given, self.refuses = name, given or {}, refuses
        self.several, self.not_in = several, not_in
        self.cls, self.after, self.naming = VERBS[name].step, after, naming
        self.options = {option: USUAL[option] for option in required_options(self.cls) if option in USUAL} | options
        self.columns = columns or (
            ["a", "n"] if "number" in stated_traits(self.cls).get("accepts", fe.Traits.accepts) else ["c"]
        )
        self.positional = positional or stated_traits(self.cls).get("ordered", False)

    @property
    def step(self):
        return self.cls(**self.options) if self.takes_columns else self.cls(self.first_argument)

    @property
    def takes_columns(self):
        return not isinstance(VERBS[self.name], columnless_verb)

    @property
    def first_argument(self):
        if self.takes_columns:
            return self.columns
        quoted = [f'"{name}"' for name in self.columns]
        return {name: formula.format(*quoted) for name, formula in self.options["formulas"].items()}

    def call(self, surface):
        return getattr(surface, self.name)(self.first_argument, **(self.options if self.takes_columns else {}))

    @property
    def table(self):
        return TABLE.with_columns(**self.given)

    def hard_table(self, hardship):
        """`table`, with one of `HARDSHIPS` in one of the verb's columns."""
        table, name = self.table, self.columns[0]
        if hardship == "constant":
            return table.with_columns(pl.col(name).drop_nulls().first())
        if hardship == "all missing":
            return table.with_columns(pl.lit(None, table.schema[name]).alias(name))
        if hardship == "overflow":
            return table.with_columns(table["a"].clone().scatter([3, 4, 5], [1.7e308, 1.7e308, -1.7e308]))
        number = next(name for name in self.columns if table.schema[name].is_numeric())
        return table.with_columns(table[number].cast(pl.Float64).scatter([3, 4], [math.inf, -math.inf]))

    @property
    def first_verb(self):
        """The verb that meets the input, and so names its faults."""
        return (self.after or self).name

    @property
    def on_frames(self):
        return hasattr(TABLE.fe, self.name)

    @property
    def on_expressions(self):
        return hasattr(pl.col("a").fe, self.name) and not self.several

    @property
    def drops_others(self):
        return self.step.traits.drops_others

    @property
    def column_wise(self):
        return issubclass(self.cls, ColumnStep) and not self.several

    def has(self, option):
        return option in inspect.signature(self.cls).parameters

    def but(self, columns=None, **options):
        changed = object.__new__(Case)
        vars(changed).update(vars(self), options={**self.options, **options})
        changed.columns = self.columns if columns is None else columns
        return changed

    def indexed(self):
        """This case and its table with a row index, which a verb that drops other columns is told to keep."""
        return self.but([*self.columns, "index"]) if self.drops_others else self, self.table.with_row_index()

    def renamed(self, names):
        def rename(value):
            return names[value] if isinstance(value, str) else [names[each] for each in value]

        roles = {role: rename(self.options[role]) for role in roles_of(self.cls) if self.options.get(role) is not None}
        by_column = options_by_column(self.step).items()
        keyed = {option: {names[column]: each[column] for column in each} for option, each in by_column}
        return self.but(rename(self.columns), **roles, **keyed)

    def on(self, frame):
        if not self.on_frames:
            return self.pipeline().fit_transform(frame)
        return self.call(frame.fe)

    @cache  # noqa: B019 (the cases last as long as the process)
    def result(self):
        """What the verb makes of `table`. It is computed once, for all tests."""
        return self.on(self.table)

    @cache  # noqa: B019
    def fitted(self):
        """The pipeline, fitted on `table`. All tests share it, so one that fits it again must use `pipeline`."""
        return self.pipeline().fit(self.table)

    @cache  # noqa: B019
    def scored(self):
        """What `fitted` makes of `table`."""
        return self.fitted().transform(self.table)

    def pipeline(self):
        labels = {role: self.options[role] for role in ("target", "weight") if role in self.options}
        start = self.after.but(self.columns, **labels).pipeline() if self.after else fe.Pipeline()
        return self.call(start)

    @property
    def saves(self):
        return "save" not in self.refuses

    def reloaded(self, pipe, path):
        """From its saved file, or by pickle where `save` refuses it."""
        if not self.saves:
            return pickle.loads(pickle.dumps(pipe))
        pipe.save(path)
        return fe.Pipeline.load(path)

    def expressions(self):
        exact = [pl.selectors.by_name(name).as_expr() for name in self.columns]
        return [getattr(x.fe, self.name)(**self.options) for x in (exact if self.column_wise else [pl.struct(exact)])]


class PolarsOnly(Case):
    """A call that has no operations, so that SQL, ONNX and PMML refuse it."""

    exports = False


def required_options(cls):
    return [name for name, option in inspect.signature(cls).parameters.items() if option.default is option.empty]


def each_of(cases, where=lambda case: True):
    seen = Counter()
    ids = [f"{case.name}-{seen.update([case.name]) or seen[case.name]}" for case in cases]
    return pytest.mark.parametrize("case", [pytest.param(c, id=i) for c, i in zip(cases, ids, strict=True) if where(c)])


def assert_close(left, right, **options):
    assert_frame_equal(left, right, rel_tol=1e-6, abs_tol=1e-8, categorical_as_str=True, **options)


def assert_same_outputs(pipe, result, expected):
    """Also the same columns and number of rows, which is all that a verb without outputs decides."""
    assert (result.columns, result.height) == (expected.columns, expected.height)
    assert_close(result.select(written(pipe)), expected.select(written(pipe)))


def written(pipe):
    return [output.name for output in pipe.steps[-1].outputs]
