"""Turning a step class into a method of every surface, with its own signature and help.

A class describes its options in its docstring, in a list under `Options:`. A verb takes each description from the
nearest class that has one, and otherwise from `COMMON`.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, wraps
from typing import Any, NamedTuple, get_type_hints

from polars_fe.columns.names import Columns, check_choice, plain_names
from polars_fe.errors import error_context
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import bound, checked
from polars_fe.protocol.roles import DeclaredColumns, left_open
from polars_fe.protocol.step import Step


class verb:
    """`scale_standard = verb(ScaleStandard)`. On frames and pipelines it takes `columns`, and then the options.

    The method hands its arguments to its surface: to `_wrap` of an expression or a Series, and else to `_run`.
    """

    def __init__(self, step: type[Step[Any]]) -> None:
        self.step = step

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, surface: object, owner: type) -> Any:
        method = self._on_values if hasattr(owner, "_wrap") else self._on_frames
        return method.__get__(surface, owner)

    def make(self, options: Mapping[str, Any], *first: Any) -> Step[Any]:
        """The step with these options."""
        try:
            return self.step(*first, **options)
        except TypeError:
            with error_context(self.name):
                bound(self.step, *first, **options)  # Names the option that is unknown or absent.
            raise

    def call(self, first: Sequence[Any], options: Mapping[str, Any], declared: DeclaredColumns) -> Call:
        """The call, from the arguments that came by position, the options, and the roles of its pipeline."""
        (columns,) = first
        with error_context(self.name):
            is_optional = columns is None and issubclass(self.step, FinalStep)
            return self._call(None if is_optional else check_choice(columns), options, declared)

    def _call(
        self, columns: Columns | None, options: Mapping[str, Any], declared: DeclaredColumns, *first: Any
    ) -> Call:
        step = self.make({**options, **declared.options_for(self.step, options)}, *first)
        return Call(step, columns, left_open(self.step, options))

    @cached_property
    def _on_values(self) -> Callable[..., Any]:
        def method(surface: Any, /, **options: Any) -> Any:
            return surface._wrap(self, options)

        return self._documented(method)

    @cached_property
    def _on_frames(self) -> Callable[..., Any]:
        def method(surface: Any, /, columns: Columns | None, **options: Any) -> Any:
            return surface._run(self, [columns], options)

        if issubclass(self.step, FinalStep):  # Without `columns` it takes its `default_columns`.
            method.__defaults__ = (None,)
        return self._documented(method)

    def _documented(self, method: Callable[..., Any]) -> Callable[..., Any]:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        leading = [each for each in inspect.signature(method).parameters.values() if each.kind is kind]
        leading = [each.replace(annotation=each.empty) for each in leading]
        # A verb's own options come before those that it inherits.
        order = [name for cls in inspect.getmro(self.step) for name in inspect.get_annotations(cls)]
        options = list(inspect.signature(self.step).parameters.values())
        options.sort(key=lambda each: (each.kind, order.index(each.name)))
        hints = get_type_hints(self.step)  # Without the ranges, which would clutter `help`.
        parameters = [*leading, *(each.replace(annotation=hints[each.name]) for each in options)]
        method.__signature__ = inspect.Signature([inspect.Parameter("self", kind), *parameters])  # type: ignore[attr-defined]
        method.__name__ = method.__qualname__ = self.name
        method.__doc__ = verb_help(self.step, [each.name for each in parameters])
        return method


class columnless_verb(verb):
    """A verb whose options name its inputs. It takes no `columns`, so its first option may come by position."""

    def call(self, first: Sequence[Any], options: Mapping[str, Any], declared: DeclaredColumns) -> Call:
        return self._call(None, options, declared, *first)

    @cached_property
    def _on_frames(self) -> Callable[..., Any]:
        def method(surface: Any, /, *first: Any, **options: Any) -> Any:
            return surface._run(self, first, options)

        return self._documented(method)


def report(function: Callable[..., Any]) -> Any:
    """`psi = report(psi)`: a function of a frame as a method of `.fe`. Its arguments are checked as options are."""

    @wraps(function)
    def method(namespace: Any, /, *arguments: Any, **options: Any) -> Any:
        with error_context(function.__name__):
            call = bound(function, namespace._frame, *arguments, **options)
            for name, value in call.arguments.items():
                # Text names a column in every argument but the event, which is a value.
                call.arguments[name] = checked(function, name, value if name == "event" else plain_names(value))
            return function(*call.args, **call.kwargs)

    return method


COMMON = {
    "columns": "The columns to work on: a name, a selector, or a list of either.",
    "suffix": "Keep the column, and add the result beside it as `{column}{suffix}`. By default the result replaces it.",
    "target": "The column of outcomes to learn from. A pipeline may declare it once for all its steps.",
    "event": "The value of a two-valued target that counts as the event. By default it is 1, or True.",
    "weight": "The column that says how many rows each row counts for in the fit.",
    "by": (
        "The column or columns whose groups each get their own statistics. It takes names and selectors, and\n"
        "  outside a pipeline any expression."
    ),
    "min_count": (
        "A group with fewer values than this at fit uses a wider group. The keys of `by` are dropped from the\n"
        "  right, down to the whole column."
    ),
    "fallback": (
        "Whether small and unseen groups use a wider group. If False, a small group uses its own values, and the\n"
        "  statistics of an unseen group are null."
    ),
    "fold_by": (
        "The column or columns, such as a customer id, whose rows stay together in one fold. By default they are the\n"
        "  `ids` that the pipeline declares."
    ),
    "seed": "The random seed. The same seed and the same rows give the same result.",
    "max_columns": "The greatest number of columns that the step may add. More are an error.",
}
"""The options that mean the same in several families of verbs."""

HEADING = "Options:"


class Docstring(NamedTuple):
    prose: str
    options: dict[str, str]
    """Each description keeps its line breaks."""
    example: str

    @classmethod
    def read(cls, text: str | None) -> "Docstring":
        before, prompt, example = inspect.cleandoc(text or "").partition(">>>")
        prose, _, listing = before.partition(f"\n{HEADING}\n")
        options = re.findall(r"^- `(\w+)`: (.+(?:\n  .+)*)", listing, re.MULTILINE)
        return cls(prose.strip(), dict(options), prompt + example)

    def __str__(self) -> str:
        listing = "\n".join(f"- `{name}`: {text}" for name, text in self.options.items())
        parts = [self.prose, listing and f"{HEADING}\n\n{listing}", self.example]
        return "\n\n".join(part for part in parts if part)


def verb_help(step: type, parameters: Iterable[str]) -> str:
    """A parameter without a description is left out, as most are under `python -OO`."""
    described = dict(COMMON)
    for cls in reversed(step.__mro__):
        if HEADING in (cls.__doc__ or ""):
            described |= Docstring.read(cls.__doc__).options
    options = {name: described[name] for name in parameters if name in described}
    return str(Docstring.read(step.__doc__)._replace(options=options))
