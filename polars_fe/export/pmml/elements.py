"""Pieces of a PMML document. All but text is a double, in which a test is 1 or 0."""

import math
import re
import sys
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import polars as pl

from polars_fe.errors import quote
from polars_fe.export.graph import as_double, is_text
from polars_fe.ops.core import FLOAT
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.tables import Bucketize, Lookup, Table

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def element(tag: str, *children: Element, **attributes: str) -> Element:
    made = Element(tag, attributes)
    made.extend(children)
    return made


def written(value: Any) -> str:
    if not isinstance(value, str):
        number = as_double(value) + 0.0  # Java orders -0.0 before 0.0.
        if math.isinf(number):
            return "1e999" if number > 0 else "-1e999"  # Not all engines read INF.
        return repr(number)
    if NOT_IN_XML.search(value):
        raise NoForm(f"the text {quote([value])}")
    return value


def field_type(dtype: pl.DataType, *, is_input: bool = False) -> dict[str, str]:
    if is_text(dtype) or (is_input and dtype == pl.Boolean):
        return {"optype": "categorical", "dataType": "string" if is_text(dtype) else "boolean"}
    return {"optype": "continuous", "dataType": "double"}


def apply(function: str, *arguments: Element | float, **attributes: str) -> Element:
    children = (each if isinstance(each, Element) else constant(each, FLOAT) for each in arguments)
    return element("Apply", *children, function=function, **attributes)


def constant(value: Any, dtype: pl.DataType) -> Element:
    if isinstance(value, str) and re.search(r"[]<>&\r]|^\s|\s$", value):
        # pypmml cuts a constant's text at such a character, but reads an attribute whole.
        return apply("trimBlanks", constant(None, dtype), mapMissingTo=written(value))
    made = element("Constant", dataType=field_type(dtype)["dataType"], **({"missing": "true"} if value is None else {}))
    made.text = None if value is None else written(value)
    return made


def holds(test: str, *arguments: Element | float) -> Element:
    """False where an argument is missing, which would make a whole `if` missing."""
    return apply(test, *arguments, mapMissingTo="false")


def if_present(result: Element, *operands: Element) -> Element:
    """Missing where an operand is. For such an argument, most functions raise an error in some engines."""
    for each in operands:
        if each.tag != "Constant" or each.text is None:
            result = apply("if", apply("isNotMissing", each), result)
    return result


# Learned tables: MapValues for text, and Discretize for numbers, which no engine compares as text.


def table(op: Table, field: str) -> Element:
    if isinstance(op, Bucketize):
        ordinary, points, if_missing = op.entries()
        cuts, points = list(map(as_double, op.cuts)), {as_double(code): value for code, value in points.items()}
        on_cuts = dict(zip(cuts, ordinary[1:], strict=True))
        if op.closed == "right":  # Of equal cuts, the first counts.
            on_cuts = dict(reversed(list(zip(cuts, ordinary, strict=False))))
        result = _discretized(field, on_cuts | points, cuts, ordinary, op.dtype)
    elif isinstance(op, Lookup):
        by_level, if_missing, otherwise = op.entries()
        if is_text(op.operands[0].dtype):
            return mapped(field, by_level, if_missing, otherwise, op.dtype)
        points = {as_double(level): value for level, value in by_level.items()}
        result = _discretized(field, points, [], [otherwise], op.dtype)
    else:
        return _discretized(field, dict(enumerate(op.values.to_list())), [], [None], op.dtype)
    # pypmml confuses the attributes that Discretize has for a missing value and for any other.
    is_missing = apply("isMissing", element("FieldRef", field=field))
    return result if if_missing is None else apply("if", is_missing, constant(if_missing, op.dtype), result)


def mapped(field: str, by_level: Mapping[str, Any], if_missing: Any, otherwise: Any, dtype: pl.DataType) -> Element:
    rows = element("InlineTable")
    for level, value in by_level.items():
        if value is not None:
            rows.append(element("row", element("level"), element("value")))
            rows[-1][0].text, rows[-1][1].text = written(level), written(value)
    given = {"mapMissingTo": if_missing, "defaultValue": otherwise}
    defaults = {key: written(value) for key, value in given.items() if value is not None}
    pair, kind = element("FieldColumnPair", field=field, column="level"), field_type(dtype)["dataType"]
    result = element("MapValues", pair, rows, outputColumn="value", dataType=kind, **defaults)
    if not len(rows):  # A table must have a row.
        is_missing = apply("isMissing", element("FieldRef", field=field))
        result = apply("if", is_missing, constant(if_missing, dtype), constant(otherwise, dtype))
    if otherwise is None or None not in by_level.values():
        return result
    blanked = mapped(field, {level: 1 for level, value in by_level.items() if value is None}, None, None, pl.Float64())
    return apply("if", apply("isMissing", blanked), result)


def _discretized(
    field: str, points: Mapping[Any, Any], cuts: Sequence[float], between: Sequence[Any], dtype: pl.DataType
) -> Element:
    """A value at each of `points`, and one `between` each pair of `cuts`, which are among them. No bins overlap."""
    pieces: list[list[Any]] = []

    def add(low: float, has_low: bool, high: float, has_high: bool, value: Any) -> None:
        if pieces and pieces[-1][-1] == value:
            pieces[-1][2:4] = high, has_high
        else:
            pieces.append([low, has_low, high, has_high, value])

    low = -math.inf
    for place, point in enumerate(sorted(points)):
        if low < point:
            add(low, not place, point, False, between[bisect_right(cuts, low)])
        add(point, True, point, True, points[point])
        low = point
    if low < math.inf:
        add(low, not points, math.inf, True, between[-1])
    bins = []
    for *ends, value in pieces:
        if value is not None:
            bins += [element("DiscretizeBin", each, binValue=written(value)) for each in _intervals(*ends)]
    return element("Discretize", *bins, field=field, dataType=field_type(dtype)["dataType"])


def _intervals(low: float, has_low: bool, high: float, has_high: bool) -> list[Element]:
    """A margin must be finite, and an interval needs at least one. A side without a margin takes in its infinity."""
    if (low, has_low, high, has_high) == (-math.inf, True, math.inf, True):
        return [*_intervals(low, True, 0.0, False), *_intervals(0.0, True, high, True)]
    if low == math.inf or (low == -math.inf and not has_low):
        low, has_low = math.copysign(sys.float_info.max, low), low < 0
    if high == -math.inf or (high == math.inf and not has_high):
        high, has_high = math.copysign(sys.float_info.max, high), high > 0
    ends = {"leftMargin": low, "rightMargin": high}
    margins = {side: written(end) for side, end in ends.items() if math.isfinite(end)}
    closure = ("closed" if has_low else "open") + ("Closed" if has_high else "Open")
    return [element("Interval", closure=closure, **margins)]
