"""Pieces of a PMML document. All but text is a double, in which a test is 1 or 0."""

import math
import re
from typing import Any
from xml.etree.ElementTree import Element

import polars as pl

from polars_fe.errors import quote
from polars_fe.export.numbers import as_double, is_text
from polars_fe.ops.core import FLOAT
from polars_fe.ops.simpler import NoForm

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
    if isinstance(value, str) and re.search("[<>&\r]", value):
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
