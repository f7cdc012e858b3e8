"""How each verb is called on the generated tables. A new verb needs no entry: it is called as its example is."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

import polars_fe as fe
from benchmarks.surfaces import tables
from benchmarks.surfaces.examples import example_call
from benchmarks.surfaces.tables import ROLES, Kind
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.step import stated_traits
from polars_fe.protocol.verb import verb
from polars_fe.verbs import ExpressionVerbs, FrameVerbs

VERBS = {name: each for cls in fe.Pipeline.__mro__ for name, each in vars(cls).items() if isinstance(each, verb)}
SURFACES = ("frame", "lazy", "pipeline", "expression", "over")
# The option that each variant sets. The plain one has nulls, no groups and no weights.
VARIANTS = {"plain": None, "no nulls": None, "groups": "by", "weights": "weight"}


class Skip(Exception):
    """Why a case is not timed."""


@dataclass(frozen=True)
class Call:
    verb: str
    kind: Kind = tables.numbers
    options: dict[str, Any] = field(default_factory=dict)
    most_columns: int | None = None
    """For a verb that takes so many columns and no more, or whose work grows with their square."""

    def has(self, option: str) -> bool:
        return option in _parameters(self.verb)

    def variant(self, name: str) -> "Call":
        option = VARIANTS[name]
        if option is None:
            return self
        if not self.has(option) or option in self.options:
            raise Skip(f"`{option}` is not an option, or is always given")
        return replace(self, options={**self.options, option: ROLES[option]})

    def columns(self, frame: pl.DataFrame) -> list[str]:
        return [name for name in frame.columns if name.startswith("x")][: self.most_columns]

    def on(self, surface: str, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        """The call to be timed. It includes building the expression, the plan or the pipeline."""
        columns = self.columns(frame)
        first = FORMULAS if self.verb == "derive" else columns

        def call(subject: Any) -> Any:
            return getattr(subject, self.verb)(first, **self.options)

        def expression() -> pl.Expr:
            scores_rows = self.has("name") and not issubclass(VERBS[self.verb].step, ColumnStep)
            x = pl.struct(columns) if scores_rows else pl.col(columns)
            return getattr(fe.on(x), self.verb)(**self.options)

        if surface in ("expression", "over") and not hasattr(ExpressionVerbs, self.verb):
            raise Skip("not a verb of expressions")
        return {
            "frame": lambda: call(fe.on(frame)),
            "lazy": lambda: call(fe.on(frame.lazy())).collect(),
            "pipeline": lambda: call(fe.Pipeline()).fit_transform(frame),
            "expression": lambda: frame.with_columns(expression()),
            "over": lambda: frame.with_columns(expression().over(ROLES["by"])),
        }[surface]


FORMULAS = {"ratio": "x0 / x1", "total": "x0 + x1 + x2"}
TARGET = {"target": ROLES["target"]}
TIME = {"time": ROLES["time"]}

# The verbs whose example is no single call on a frame, or has values or options that cannot stand for real data.
LISTED = [
    Call("impute_constant", options={"value": 0}),
    Call("impute_across"),
    Call("impute_interpolate"),
    Call("impute_iterative", most_columns=8),
    Call("parse_dates", tables.as_text(tables.dates, "%Y-%m-%d")),
    Call("parse_times", tables.as_text(tables.moments, "%H:%M:%S")),
    Call("parse_timestamps", lambda z, position: tables.moments(z, position).dt.epoch("s")),
    Call("parse_numbers", tables.as_text(lambda z, position: tables.numbers(z, position).round(2))),
    Call("map_values", tables.levels, {"mapping": {"level 0": "none", "level 1": "one", "level -1": "one"}}),
    Call("set_missing", options={"values": [1, 45]}),
    Call("bin_custom", options={"cuts": [2, 45, 500, 3_000]}),
    Call("bin_optimal", options=TARGET),
    Call("bin_pair", options=TARGET, most_columns=2),
    Call("encode_target", tables.levels, TARGET),
    Call("encode_onehot", lambda z, position: tables.levels(z, 0)),
    *(Call(name, tables.phrases) for name in ("clean_text", "derive_lengths")),
    *(Call(name, tables.phrases, most_columns=2) for name in ("encode_ngrams", "encode_words", "encode_tags")),
    Call("encode_hash", tables.levels, most_columns=8),
    Call("derive_extract", tables.phrases, {"pattern": r", (\w+)\."}),
    Call("derive"),
    Call("derive_cross", tables.levels, most_columns=2),
    *(Call(name, most_columns=4) for name in ("derive_arithmetic", "derive_polynomial")),
    Call("derive_search", options=TARGET, most_columns=8),
    Call("derive_symbolic", options={**TARGET, "population": 100, "generations": 2}, most_columns=8),
    Call("window_pct_change", options={**TIME, "period": 1}),
    Call("window_stats", options={**TIME, "windows": [1_000]}),
    Call("select_best", options={**TARGET, "k": 2}),
    Call("select_stable", options={"time": ROLES["by"]}),
    Call("select_model", options=TARGET),
    Call("select_permutation", options={**TARGET, "cv": 2, "repeats": 1}, most_columns=4),
    *(Call(name, options={**TARGET, "k": 2}, most_columns=4) for name in ("select_rfe", "select_sequential")),
    Call("reduce_tsne", options={"max_rows": 500, "iterations": 300}, most_columns=8),
]


def call_of(name: str) -> Call:
    """The listed call, or one on the kind of column that the example has, with the options that the verb needs."""
    step = VERBS[name].step
    if issubclass(step, TableStep):
        raise Skip("needs a second table; see `python -m benchmarks tables`")
    if not hasattr(FrameVerbs, name):
        raise Skip("stands on earlier steps; see `python -m benchmarks scorecards`")
    if listed := [call for call in LISTED if call.verb == name]:
        return listed[0]

    frame, columns, given = example_call(name, step)
    required = [option for option, each in _parameters(name).items() if each.default is each.empty]
    options = {option: ROLES.get(option, given.get(option)) for option in required}
    try:
        step(**options)
    except fe.FeatureError:  # It needs one of several options.
        options = {option: ROLES.get(option, value) for option, value in given.items()}
    return Call(name, _kind_like(frame[columns[0]], step), options)


def _kind_like(example: pl.Series, step: type) -> Kind:
    if example.dtype.is_temporal():
        return tables.dates
    if example.dtype != pl.String:
        return tables.numbers
    takes_any_levels = "number" in stated_traits(step).get("accepts", fe.Traits.accepts)
    return tables.levels if takes_any_levels else tables.drawn_from(example)


def _parameters(name: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(VERBS[name].step).parameters)
