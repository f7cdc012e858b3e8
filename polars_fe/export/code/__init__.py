"""A pipeline as the Python expression that builds it."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.engine.dry_run import needs_cut_off
from polars_fe.engine.labels import CutOff, Link
from polars_fe.errors import FeatureError, error_context
from polars_fe.export.code.expressions import expression_code
from polars_fe.export.code.values import scalar_code
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import lost_options
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Step
from polars_fe.protocol.verb import columnless_verb
from polars_fe.records import contents
from polars_fe.scorecard.card import Card
from polars_fe.verbs import PipelineVerbs

_WIDTH = 100
_INDENT = "    "
_VERBS = {name: each for cls in PipelineVerbs.__mro__ for name, each in vars(cls).items()}


class _Group(NamedTuple):
    """Items between brackets."""

    opening: str
    items: Sequence["_Group | str"]
    closing: str


def to_code(declared: DeclaredColumns, calls: Sequence[Call], cut_off: CutOff[Call | Link], chain: Chain | None) -> str:
    """See `Pipeline.to_code`."""
    for fitted in chain.steps if chain else ():
        if isinstance(fitted.state, Card) and _was_changed(fitted.state):
            raise FeatureError("its card was changed after the fit, which code would not repeat; use `save`")
    # A slice is written with the steps that were cut off, if it needs them to know its labels.
    is_needed = any(cut_off) and (chain.needs_cut_off if chain else needs_cut_off(calls, declared, cut_off))
    before, after = cut_off if is_needed else CutOff()
    roles = [_named(f"{role}=", value) for role, value in contents(declared).items() if value is not None]
    lines = [_laid_out(_Group("fe.Pipeline(", roles, ")"), _INDENT)]
    for call in [*before, *calls, *after]:
        with error_context(call.step.verb):
            lines.append(_laid_out(_call(call, declared), _INDENT))
    cut = f"[{len(before) or ''}:{-len(after) or ''}]" if before or after else ""
    return "\n".join(["(", *lines, f"){cut}"])


def _was_changed(card: Card) -> bool:
    by_hand = any(part.overrides for part in card.characteristics.values())
    return by_hand or ("fit" in card.estimates and card.estimates["fit"][0] in ("given", "recalibrated"))


def _call(call: Call | Link, declared: DeclaredColumns) -> _Group:
    step, verb = call.step, _VERBS.get(call.step.verb)
    if getattr(verb, "step", None) is not type(step):
        problem = "is a step of your own, which code in `fe` alone cannot build"
        raise FeatureError(f"{problem}; write the other steps, as in pipe[:2].to_code(), and `add` this one by hand")
    for option in lost_options(step):
        raise FeatureError(f"was loaded without its `{option}`, {getattr(step, option)!r}; write this step by hand")
    options = _given_options(step, declared)
    arguments = [_named("", options.pop(each.name)) for each in fields(step) if not each.kw_only]
    if not (isinstance(verb, columnless_verb) or (call.columns is None and isinstance(step, FinalStep))):
        arguments.append(_named("", call.columns))
    for option, value in options.items():
        try:
            arguments.append(_named(f"{option}=", value))
        except FeatureError as error:
            raise FeatureError(f"in `{option}`, {error.problem}") from None
    return _Group(f".{step.verb}(", arguments, ")")


def _given_options(step: Step[Any], declared: DeclaredColumns) -> dict[str, Any]:
    """Those that would not come by default, or from what the pipeline declares."""
    values, roles = contents(step), declared.options_for(type(step), {})
    defaults = {each.name: each.default for each in fields(step)}
    given = {name: value for name, value in values.items() if not _same(value, roles.get(name, defaults[name]))}
    # What a step takes from its pipeline depends on its other options.
    while True:
        taken = defaults | declared.options_for(type(step), given)
        wrong = {name: value for name, value in values.items() if name not in given and not _same(value, taken[name])}
        if not wrong:
            return {name: value for name, value in values.items() if name in given}
        given |= wrong


def _same(value: object, other: object) -> bool:
    return other is not MISSING and type(value) is type(other) and repr(value) == repr(other)


def _named(prefix: str, value: object) -> _Group | str:
    match value:
        case pl.Expr():
            return prefix + expression_code(value)
        case Mapping():
            return _Group(prefix + "{", [_named(f"{_flat(_named('', key))}: ", value[key]) for key in value], "}")
        case tuple() if len(value) == 1:
            return f"{prefix}({_flat(_named('', value[0]))},)"
        case list() | tuple():
            opening, closing = "[]" if isinstance(value, list) else "()"
            return _Group(prefix + opening, [_named("", each) for each in value], closing)
    return prefix + scalar_code(value)


def _flat(code: _Group | str) -> str:
    return code if isinstance(code, str) else code.opening + ", ".join(map(_flat, code.items)) + code.closing


def _laid_out(code: _Group | str, indent: str) -> str:
    """On one line if it fits. Otherwise a list fills its lines, and any other item has a line of its own."""
    line = indent + _flat(code)
    if isinstance(code, str) or len(line) < _WIDTH:
        return line
    lines: list[str] = []
    fills = code.closing == "]" and all(isinstance(item, str) for item in code.items)
    for item in code.items:
        if fills and lines and len(lines[-1]) + len(_flat(item)) + 2 <= _WIDTH:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{_laid_out(item, indent + _INDENT)},")
    return "\n".join([indent + code.opening, *lines, indent + code.closing])
