"""What `.fe` is on frames, expressions and Series."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, overload

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import col, free_name, is_choice, is_expression, parts_of_choice
from polars_fe.engine.eager import fit_and_apply
from polars_fe.engine.expressions import on_expression
from polars_fe.engine.lazy import on_plan
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.roles import DeclaredColumns, Role, options_with, roles_of
from polars_fe.protocol.verb import verb
from polars_fe.runtime.frames import Frame, FrameT, check_frame, collect, frame_of
from polars_fe.verbs import ExpressionVerbs, FrameVerbs, Reports

_NOTHING_DECLARED = DeclaredColumns()


class FrameNamespace(FrameVerbs, Reports, Generic[FrameT]):
    """The verbs of a DataFrame or LazyFrame. Each learns from the frame itself."""

    def __init__(self, frame: FrameT) -> None:
        check_frame(frame)
        self._frame: FrameT = frame

    @property
    def plot(self) -> Any:
        """Altair charts: `missing`, `distribution`, `box`, `scatter` and `correlations`."""
        from polars_fe.plot.frames import Plots

        return Plots(self._frame)

    def _run(self, verb: verb, first: Sequence[Any], options: Mapping[str, Any]) -> FrameT:
        options, keys = _with_computed_keys(verb, options, self._frame)
        frame = self._frame.with_columns(expr.alias(name) for name, expr in keys.items()) if keys else self._frame
        call = verb.call(first, options, _NOTHING_DECLARED)
        result = on_plan(call, frame) if isinstance(frame, pl.LazyFrame) else fit_and_apply(call, frame)
        return result.drop(cs.by_name(keys)) if keys else result


class ExpressionNamespace(ExpressionVerbs):
    """The verbs of an expression. Each learns from the values that it is evaluated on."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def _wrap(self, verb: verb, options: Mapping[str, Any]) -> pl.Expr:
        options, keys = _with_computed_keys(verb, options, self._expr)
        return on_expression(verb.make(options), self._expr, keys)


class SeriesNamespace(ExpressionVerbs):
    """The verbs of an expression, on a Series. An option such as `by` or `target` takes a Series of the same length."""

    def __init__(self, values: pl.Series) -> None:
        self._values = values

    def _wrap(self, verb: verb, options: Mapping[str, Any]) -> pl.Series:
        columns, named = {self._values.name: self._values}, dict(options)

        def name_of(other: object) -> object:
            if isinstance(other, list | tuple):
                return [name_of(each) for each in other]
            if not isinstance(other, pl.Series):
                return other
            if other.len() != self._values.len():
                problem = f"has {other.len():,} rows, but the Series has {self._values.len():,}; give them one length"
                raise FeatureError(problem, verb=verb.name, column=other.name)
            name = free_name(other.name, columns)
            columns[name] = other.alias(name)
            return name

        for option in options.keys() & roles_of(verb.step):
            named[option] = name_of(options[option])
        expr = ExpressionNamespace(col(self._values.name))._wrap(verb, named)
        return collect(frame_of(columns.values()).lazy().select(expr)).to_series()


def _with_computed_keys(
    verb: verb, options: Mapping[str, Any], subject: Frame | pl.Expr
) -> tuple[Mapping[str, Any], dict[str, pl.Expr]]:
    """The options with a name in place of each expression that computes a key, and those expressions by name."""
    keys: dict[str, pl.Expr] = {}
    for option in options_with(verb.step, Role.KEY):
        if not is_expression(options.get(option)):
            continue
        parts = list(parts_of_choice(options[option]))
        taken = {part for part in parts if isinstance(part, str)}
        taken.update(subject.meta.root_names() if isinstance(subject, pl.Expr) else subject.collect_schema())
        for place, part in enumerate(parts):
            if isinstance(part, pl.Expr) and not is_choice(part):
                if part.meta.has_multiple_outputs():
                    problem = f"`{option}` has an expression that gives several columns, {quote([part])}"
                    raise FeatureError(f"{problem}; list one expression for each key", verb=verb.name)
                parts[place] = name = free_name(part.meta.output_name(), {*taken, *keys, *part.meta.root_names()})
                keys[name] = part
        options = {**options, option: parts}
    return options, keys


@overload
def on(subject: pl.Expr) -> ExpressionNamespace: ...
@overload
def on(subject: pl.Series) -> SeriesNamespace: ...
@overload
def on(subject: FrameT) -> FrameNamespace[FrameT]: ...
def on(subject: Any) -> Any:
    """`subject.fe` of a frame, expression or Series `subject`, in a form that type checkers and editors can follow.

    >>> fe.on(pl.DataFrame({"x": [1, None, 3]})).impute_mean("x")["x"].to_list()
    [1.0, 2.0, 3.0]
    """
    return namespace_of(type(subject))(subject)


def namespace_of(owner: type) -> Any:
    if issubclass(owner, pl.Expr):
        return ExpressionNamespace
    return SeriesNamespace if issubclass(owner, pl.Series) else FrameNamespace
