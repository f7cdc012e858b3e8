"""What `.fe` is on frames, expressions and Series."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import col, free_name, plain_names
from polars_fe.columns.target import Event
from polars_fe.engine.eager import fit_and_apply
from polars_fe.engine.expressions import on_expression
from polars_fe.engine.keys import computing_options, is_computed, named_keys
from polars_fe.engine.lazy import on_plan
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.evaluation.grouping import By
from polars_fe.evaluation.ranking import Higher
from polars_fe.protocol.options import checked
from polars_fe.protocol.roles import DeclaredColumns, roles_of
from polars_fe.protocol.verb import verb
from polars_fe.runtime.frames import FrameT, check_frame, frame_of
from polars_fe.steps.join.base import JoinStep, with_keys_in_table
from polars_fe.verbs import ExpressionVerbs, FrameVerbs, Reports

_NOTHING_DECLARED = DeclaredColumns()


class FrameNamespace(FrameVerbs[FrameT], Reports):
    """The verbs of a DataFrame or LazyFrame. Each learns from the frame itself."""

    def __init__(self, frame: FrameT) -> None:
        check_frame(frame)
        self._frame: FrameT = frame

    @property
    def plot(self) -> Any:
        """Altair charts: `missing`, `distribution`, `box`, `scatter` and `correlations`."""
        from polars_fe.plot.frames import Plots

        return Plots(self._frame)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        score: str,
        target: str,
        higher: Higher,
        probability: str | Literal[False] | None = None,
        event: Event | None = None,
        weight: str | None = None,
        by: By = None,
        period: By = None,
        title: str | None = None,
        notes: str | None = None,
        limits: Mapping[str, float] | None = None,
    ) -> None:
        """Write the page of `Pipeline.report` for any score, such as a bureau's or a booster's, to the file `path`.

        `score`, `target`, `higher`, `event` and `weight` are as in `evaluate`. `by`, `period`, `title`, `notes` and
        `limits` are as in `Pipeline.report`. PSI, and a fall of the AUC, are measured from the first period.

        `probability` names the column of predicted rates, which adds the calibration. By default that is the score
        itself, if it lies from 0 to 1 and higher is riskier. False says that there is none. The first period must have
        20 scores. Rows without a score are a bin of the PSI, and are left out of performance.

        >>> df = pl.DataFrame({"bureau": range(500, 600), "bad": [1, 1, 0, 1] * 10 + [0, 0, 0, 1] * 15})
        >>> df.fe.report("bureau.html", score="bureau", target="bad", higher="safer")
        """
        with error_context("report"):
            from polars_fe.plot.report import write_for_score
            from polars_fe.plot.report.model import Score

            def check(**options: object) -> dict[str, Any]:
                return {name: checked(FrameNamespace.report, name, plain_names(each)) for name, each in options.items()}

            own = check(score=score, probability=probability, higher=higher, target=target, event=event, weight=weight)
            judged = Score(own.pop("score"), own.pop("probability") or None, **own)
            page = check(by=by, period=period, title=title, notes=notes, limits=limits)
            write_for_score(self._frame, path, judged, may_be_probability=probability is None, **page)

    def _run(self, verb: verb, first: Sequence[Any], options: Mapping[str, Any]) -> FrameT:
        if computing := computing_options(verb.step, options):
            with error_context(verb.name):
                named, keys = named_keys(computing, self._frame.collect_schema())
            keyed = self._frame.with_columns(key.alias(name) for name, key in keys.items())
            options = with_keys_in_table(options, keys) if issubclass(verb.step, JoinStep) else options
            return FrameNamespace(keyed)._run(verb, first, {**options, **named}).drop(cs.by_name(keys))
        call = verb.call(first, options, _NOTHING_DECLARED)
        return on_plan(call, self._frame) if isinstance(self._frame, pl.LazyFrame) else fit_and_apply(call, self._frame)


class ExpressionNamespace(ExpressionVerbs[pl.Expr]):
    """The verbs of an expression. Each learns from the values that it is evaluated on."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def _wrap(self, verb: verb, options: Mapping[str, Any]) -> pl.Expr:
        computing = computing_options(verb.step, options)
        # The options are checked at the call. Until the frame is known, its text stands for a computed key.
        as_text = {name: [str(x) if is_computed(x) else x for x in parts] for name, parts in computing.items()}
        return on_expression(verb.make({**options, **as_text}), self._expr, computing)


class SeriesNamespace(ExpressionVerbs[pl.Series]):
    """The verbs of an expression, on a Series. An option such as `by` or `target` takes a Series of the same length."""

    def __init__(self, values: pl.Series) -> None:
        self._values = values

    def _wrap(self, verb: verb, options: Mapping[str, Any]) -> pl.Series:
        values = self._values
        columns = {values.name: values}
        fields = values.struct.fields if values.dtype == pl.Struct else []

        def name_of(option: str, other: object) -> object:
            if isinstance(other, list | tuple):
                return [name_of(option, each) for each in other]
            if other is None or isinstance(other, pl.Expr):
                return other
            if not isinstance(other, pl.Series):
                raise FeatureError(f"on a Series, `{option}` takes a Series of the same length; got {quote([other])}")
            if other.len() != values.len():
                problem = f"has {other.len():,} rows, but the Series has {values.len():,}; give them one length"
                raise FeatureError(problem, column=other.name)
            name = free_name(other.name, [*columns, *fields])
            columns[name] = other.alias(name)
            return name

        with error_context(verb.name):
            named = {option: name_of(option, options[option]) for option in roles_of(verb.step) if option in options}
        expr = ExpressionNamespace(col(values.name))._wrap(verb, {**options, **named})
        return frame_of(columns.values()).select(expr).to_series()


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
