"""Turning a step class into a method of every surface, with its own signature and docstring."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, get_type_hints, overload

import polars as pl

from polars_fe.columns.names import Columns, check_choice
from polars_fe.engine.help import verb_help
from polars_fe.errors import error_context
from polars_fe.step.call import Call
from polars_fe.step.declared import DeclaredColumns, left_open
from polars_fe.step.options import bound
from polars_fe.step.protocol import Step

Options = ParamSpec("Options")
Result = TypeVar("Result", covariant=True)


class ExpressionSurface(Protocol):
    def _wrap(self, step: Step[Any]) -> pl.Expr: ...


class FrameSurface(Protocol[Result]):
    _declared: DeclaredColumns

    def _run(self, call: Call) -> Result: ...


class ColumnsFirst(Protocol[Options, Result]):
    def __call__(self, columns: Columns, *args: Options.args, **options: Options.kwargs) -> Result: ...


class OptionalColumnsFirst(Protocol[Options, Result]):
    def __call__(self, columns: Columns | None = None, *args: Options.args, **options: Options.kwargs) -> Result: ...


class verb(Generic[Options]):
    """`scale_standard = verb(ScaleStandard)`. Expressions get the options alone; the rest get `columns` first."""

    _columns_default: Any = inspect.Parameter.empty

    def __init__(self, step: Callable[Options, Step[Any]]) -> None:
        self.step: Callable[..., Step[Any]] = step

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, surface: ExpressionSurface, owner: type) -> Callable[Options, pl.Expr]: ...
    @overload
    def __get__(self, surface: FrameSurface[Result], owner: type) -> ColumnsFirst[Options, Result]: ...
    @overload
    def __get__(self, surface: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, surface: object, owner: type) -> Any:
        method = self._on_expressions if hasattr(owner, "_wrap") else self._on_frames
        return method.__get__(surface, owner)

    @cached_property
    def _on_expressions(self) -> Callable[..., Any]:
        def method(surface: ExpressionSurface, /, **options: Any) -> pl.Expr:
            return surface._wrap(self._build(**options))

        return self._documented(method)

    @cached_property
    def _on_frames(self) -> Callable[..., Any]:
        def method(surface: FrameSurface[Result], /, columns: Columns, **options: Any) -> Result:
            with error_context(self.name):
                call = self._call(surface, check_choice(columns), options)
            return surface._run(call)

        return self._documented(method, "columns")

    def _call(
        self, surface: FrameSurface[Result], columns: Columns | None, options: dict[str, Any], *first: Any
    ) -> Call:
        inherited = surface._declared.options_for(self.step, options)  # type: ignore[arg-type]
        step = self._build(*first, **options, **inherited)
        return Call(step, columns, left_open(type(step), options))

    def _build(self, /, *first: Any, **options: Any) -> Step[Any]:
        with error_context(self.name):
            bound(self.step, *first, **options)
        return self.step(*first, **options)

    def _documented(self, method: Callable[..., Any], *leading: str) -> Callable[..., Any]:
        first = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in ("self", *leading)]
        first[1:] = [each.replace(default=self._columns_default) for each in first[1:]]
        # A verb's own options come before those that it inherits.
        order = [name for cls in inspect.getmro(self.step) for name in inspect.get_annotations(cls)]  # type: ignore[arg-type]
        options = sorted(
            inspect.signature(self.step).parameters.values(), key=lambda each: (each.kind, order.index(each.name))
        )
        hints = get_type_hints(self.step)  # Without the ranges, which would clutter `help`.
        options = [each.replace(annotation=hints[each.name]) for each in options]
        method.__signature__ = inspect.Signature([*first, *options])  # type: ignore[attr-defined]
        method.__name__ = method.__qualname__ = self.name
        method.__doc__ = verb_help(self.step, [*leading, *(each.name for each in options)])  # type: ignore[arg-type]
        return method


class pipeline_verb(verb[Options]):
    """A verb that stands on earlier steps. Without `columns` it takes the step's `default_columns`."""

    _columns_default = None

    def __get__(self, surface: FrameSurface[Result], owner: type) -> OptionalColumnsFirst[Options, Result]:  # type: ignore[override]
        bound: OptionalColumnsFirst[Options, Result] = self._on_frames.__get__(surface, owner)
        return bound

    @cached_property
    def _on_frames(self) -> Callable[..., Any]:
        def method(surface: FrameSurface[Result], /, columns: Columns | None = None, **options: Any) -> Result:
            with error_context(self.name):
                call = self._call(surface, None if columns is None else check_choice(columns), options)
            return surface._run(call)

        return self._documented(method, "columns")


class columnless_verb(verb[Options]):
    """A verb whose options name its inputs. It takes no columns of the frame, so its first may come by position."""

    def __get__(self, surface: FrameSurface[Result], owner: type) -> Callable[Options, Result]:  # type: ignore[override]
        bound: Callable[Options, Result] = self._on_frames.__get__(surface, owner)
        return bound

    @cached_property
    def _on_frames(self) -> Callable[..., Any]:
        def method(surface: FrameSurface[Result], /, *first: Any, **options: Any) -> Result:
            return surface._run(self._call(surface, None, options, *first))

        return self._documented(method)
