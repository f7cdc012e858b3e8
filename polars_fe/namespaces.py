"""What `.fe` is on frames and expressions."""

from typing import Any, Generic, overload

import polars as pl

from polars_fe.engine.expressions import on_expression
from polars_fe.engine.fitting import fit_and_apply
from polars_fe.engine.lazy import on_plan
from polars_fe.runtime.frames import FrameT, check_frame
from polars_fe.step.call import Call
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.protocol import Step
from polars_fe.verbs import ExpressionVerbs, FrameVerbs, Reports


class FrameNamespace(FrameVerbs, Reports, Generic[FrameT]):
    """The verbs of a DataFrame or LazyFrame. Each learns from the frame itself."""

    _declared = DeclaredColumns()

    def __init__(self, frame: FrameT) -> None:
        check_frame(frame)
        self._frame: FrameT = frame

    @property
    def plot(self) -> Any:
        """Altair charts: `missing`, `distribution`, `box`, `scatter` and `correlations`."""
        from polars_fe.plot.frames import Plots

        return Plots(self._frame)

    def _run(self, call: Call) -> FrameT:
        if isinstance(self._frame, pl.LazyFrame):
            return on_plan(call, self._frame)
        return fit_and_apply(call, self._frame)


class ExpressionNamespace(ExpressionVerbs):
    """The verbs of an expression. Each learns from the values that it is evaluated on."""

    def __init__(self, expr: pl.Expr) -> None:
        self._expr = expr

    def _wrap(self, step: Step[Any]) -> pl.Expr:
        return on_expression(step, self._expr)


@overload
def on(subject: pl.Expr) -> ExpressionNamespace: ...
@overload
def on(subject: FrameT) -> FrameNamespace[FrameT]: ...
def on(subject: Any) -> Any:
    """`subject.fe` of a frame or expression `subject`, in a form that type checkers and editors can follow.

    >>> fe.on(pl.DataFrame({"x": [1, None, 3]})).impute_mean("x")["x"].to_list()
    [1.0, 2.0, 3.0]
    """
    return ExpressionNamespace(subject) if isinstance(subject, pl.Expr) else FrameNamespace(subject)
