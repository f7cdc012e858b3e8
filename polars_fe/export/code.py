"""A pipeline as the Python expression that builds it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from types import EllipsisType
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs

from polars_fe.engine.chain import Chain
from polars_fe.engine.dry_run import needs_cut_off
from polars_fe.engine.labels import CutOff, Link
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import lost_options
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Step
from polars_fe.protocol.verb import columnless_verb
from polars_fe.records import contents
from polars_fe.runtime.unstable import from_tree, tree_of
from polars_fe.scorecard.card import Card
from polars_fe.segments.step import Segmented
from polars_fe.verbs import PipelineVerbs

_WIDTH = 100
_INDENT = "    "
_VERBS = {name: each for cls in PipelineVerbs.__mro__ for name, each in vars(cls).items()}
_SET_OPERATORS = {"Union": "|", "Intersect": "&", "Difference": "-", "ExclusiveOr": "^"}
_PLAIN_SELECTORS = (
    "all empty numeric integer signed_integer unsigned_integer float decimal boolean string categorical enum binary "
    "temporal date datetime time duration list array struct nested object first last alpha alphanumeric digit"
)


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
    return by_hand or card.fit in ("given", "recalibrated")


def _call(call: Call | Link, declared: DeclaredColumns) -> _Group:
    step, verb = call.step, _VERBS.get(call.step.verb)
    if isinstance(step, Segmented):
        raise FeatureError("holds other pipelines; call `to_code` on each of those that you gave to `fe.segmented`")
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
    """The options that must be written: those that come neither by default nor from what the pipeline declares."""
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
    """The code of `value` after `prefix`, which may be an option's name or a dict's key."""
    match value:
        case pl.Expr():
            return prefix + _choice(value)
        case Mapping():
            return _Group(prefix + "{", [_named(f"{_flat(_named('', key))}: ", value[key]) for key in value], "}")
        case tuple() if len(value) == 1:
            return f"{prefix}({_flat(_named('', value[0]))},)"
        case list() | tuple():
            opening, closing = "[]" if isinstance(value, list) else "()"
            return _Group(prefix + opening, [_named("", each) for each in value], closing)
    return prefix + _scalar_code(value)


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


# Columns and selectors.


def _choice(expr: pl.Expr) -> str:
    """The code of a `pl.col` or a selector. An expression that computes something is refused."""
    # polars raises many kinds of error for a Python function inside an expression.
    with suppress(Exception):
        tree = tree_of(expr)
        code = f"pl.col({_text_code(tree['Column'])})" if "Column" in tree else _selector(tree["Selector"])
        # polars may change its tree in any release, so the code is taken only if it builds the same expression.
        if _built(code).meta.eq(expr):
            return code[1:-1] if code.startswith("(") else code
    raise FeatureError(f"{quote([str(expr)])} cannot be written as code; give it as SQL text or column names")


def _selector(node: Any) -> str:
    """The code of a node of polars' tree. An operation on selectors is in brackets."""
    for code, known in _plain_selectors():
        if known == node:
            return code
    ((kind, inner),) = node.items()
    match kind, inner:
        case "Difference", ["Wildcard", other]:
            return f"(~{_selector(other)})"
        case _, [left, right] if kind in _SET_OPERATORS:
            return f"({_selector(left)} {_SET_OPERATORS[kind]} {_selector(right)})"
        case "Matches", str():
            return f"cs.matches({_text_code(inner)})"
        case "ByName" | "ByIndex", {"strict": strict}:
            listed = [*map(_scalar_code, inner.get("names") or inner.get("indices") or [])] or ["[]"]
            function = "by_name" if kind == "ByName" else "by_index"
            return f"cs.{function}({', '.join(listed if strict else [*listed, 'require_all=False'])})"
        case "ByDType", {"AnyOf": dtypes}:
            return f"cs.by_dtype({', '.join(map(_dtype, dtypes))})"
        case "ByDType", {"List": held}:
            return f"cs.list({_selector({'ByDType': held})})"
        case "ByDType", {"Duration": units}:
            return f"cs.duration({_units(units)})"
        case "ByDType", {"Datetime": [units, zones]}:
            return f"cs.datetime({_units(units)}{_zones(zones)})"
    raise ValueError(f"unknown selector {node}")


def _units(flags: str) -> str:
    names = {"NANO_SECONDS": '"ns"', "MICRO_SECONDS": '"us"', "MILLI_SECONDS": '"ms"'}
    return f"[{', '.join(names[each] for each in flags.split(' | '))}]"


def _zones(zones: Any) -> str:
    if isinstance(zones, str):
        return {"Any": "", "AnySet": ', "*"', "Unset": ", None"}[zones]
    ((kind, listed),) = zones.items()
    names = [_text_code(each["inner"]) for each in listed]
    return f", [{', '.join(names if kind == 'AnyOf' else [*names, 'None'])}]"


@cache
def _plain_selectors() -> list[tuple[str, Any]]:
    codes = [*(f"cs.{name}()" for name in _PLAIN_SELECTORS.split()), "cs.string(include_categorical=True)"]
    return [(code, tree_of(_built(code))["Selector"]) for code in codes]


def _dtype(node: Any) -> str:
    cast = from_tree({"Cast": {"expr": {"Column": "x"}, "dtype": {"Literal": node}, "options": "Strict"}})
    return _dtype_code(pl.LazyFrame({"x": [None]}).select(cast).collect_schema()["x"])


def _dtype_code(dtype: pl.DataType) -> str:
    name = f"pl.{dtype.base_type().__name__}"
    match dtype:
        case pl.Datetime():
            return f"{name}({', '.join(map(_text_code, filter(None, [dtype.time_unit, dtype.time_zone])))})"
        case pl.Duration():
            return f"{name}({_text_code(dtype.time_unit)})"
        case pl.Decimal():
            return f"{name}({dtype.precision}, {dtype.scale})"
        case pl.Enum():
            return f"{name}([{', '.join(map(_text_code, dtype.categories))}])"
        case pl.List():
            return f"{name}({_dtype_code(dtype.inner)})"  # type: ignore[arg-type]
    return name


def _built(code: str) -> pl.Expr:
    """Only code from this module comes here, and in that a user's text is always a quoted literal."""
    expr: pl.Expr = eval(code, {"pl": pl, "cs": cs, "__builtins__": {}})
    return expr


# Plain values. Dates and decimals go through polars, so that the code needs no import.


def _text_code(text: str) -> str:
    """In double quotes, unless it has one."""
    code = str.__repr__(text)  # Not the `repr` of a subclass, which could be any code.
    return code if '"' in text else f'"{code[1:-1]}"'


def _scalar_code(value: object) -> str:
    match value:
        case None | bool():
            return repr(value)
        case EllipsisType():
            return "..."
        case str():
            return _text_code(value)
        case int():
            return int.__repr__(value)
        case float():
            return float.__repr__(value) if math.isfinite(value) else f'float("{float(value)}")'
        case date() | time() | timedelta() | Decimal():
            return f"pl.select({_in_polars(value)}).item()"
    problem = f"an object of type {type(value).__name__} cannot be written as code"
    raise FeatureError(f"{problem}; write the other steps, as in pipe[:2].to_code(), and this one by hand")


def _in_polars(value: date | time | timedelta | Decimal) -> str:
    match value:
        case datetime() if value.tzinfo is not None:
            # From UTC, because a local time may come twice.
            code = _in_polars(value.astimezone(UTC).replace(tzinfo=None))
            zone = getattr(value.tzinfo, "key", None)
            in_utc = f'{code.removesuffix(")")}, time_zone="UTC")'
            return in_utc if zone in (None, "UTC") else f"{in_utc}.dt.convert_time_zone({_text_code(str(zone))})"
        case datetime():
            return f"pl.datetime({value.year}, {value.month}, {value.day}, {_clock(value.time())})"
        case date():
            return f"pl.date({value.year}, {value.month}, {value.day})"
        case time():
            return f"pl.time({_clock(value)})"
        case timedelta():
            parts = {"days": value.days, "seconds": value.seconds, "microseconds": value.microseconds}
            return f"pl.duration({', '.join(f'{unit}={size}' for unit, size in parts.items() if size) or 'days=0'})"
    return f'pl.lit("{value:f}").cast(pl.Decimal(38, {max(-int(value.as_tuple().exponent), 0)}))'


def _clock(value: time) -> str:
    rest = [value.second, value.microsecond] if value.second or value.microsecond else []
    return ", ".join(map(str, [value.hour, value.minute, *rest]))
