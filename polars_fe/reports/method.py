"""Turning a function of a frame into a method of `.fe`, with its own signature and docstring."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from polars_fe.errors import error_context
from polars_fe.runtime.frames import Frame
from polars_fe.step.options import bound, checked

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class report(Generic[Arguments, Result]):
    """`psi = report(stability.psi)`. Arguments are checked against their annotations, as a step's options are."""

    def __init__(self, function: Callable[Concatenate[Frame, Arguments], Result]) -> None:
        @wraps(function)
        def method(namespace: Any, /, *arguments: Any, **options: Any) -> Result:
            with error_context(function.__name__):
                call = bound(function, namespace._frame, *arguments, **options)
                call.arguments.update({name: checked(function, name, each) for name, each in call.arguments.items()})
                return function(*call.args, **call.kwargs)

        self._method: Any = method

    def __get__(self, namespace: object, owner: type) -> Callable[Arguments, Result]:
        bound: Callable[Arguments, Result] = self._method.__get__(namespace, owner)
        return bound
