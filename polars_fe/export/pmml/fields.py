"""Operations as PMML expressions and derived fields."""

import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

import polars as pl

from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import by_spelling
from polars_fe.columns.names import free_name
from polars_fe.export.graph import changes_nothing, in_doubles, is_text
from polars_fe.export.pmml.elements import (
    NOT_IN_XML,
    apply,
    constant,
    element,
    field_type,
    holds,
    if_present,
    mapped,
    table,
    written,
)
from polars_fe.ops.core import FLOAT, TEXT, Apply, Case, Cast, Constant, Fail, Field, Op, case, is_null
from polars_fe.ops.dates import Calendar, Moment
from polars_fe.ops.models import Scorecard
from polars_fe.ops.simpler import NoForm, rounded_to_float32
from polars_fe.ops.tables import Lookup, Table
from polars_fe.ops.text import Matches, Text, by_replacement, escaped
from polars_fe.ops.walk import Lowering

_EXTREMES = {"greatest": "max", "least": "min"}
_TESTS = {
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "=": "equal",
    "<>": "notEqual",
}


class Fields(Lowering[Element]):
    def __init__(self, taken: set[str]) -> None:
        super().__init__()
        self._taken = taken
        self.failures: dict[str, None] = {}
        """The fields that are 1 where `transform` would raise an error."""
        self._derived: dict[str, Element] = {}
        self._respelled: dict[tuple[str, tuple[str, ...]], str] = {}

    def name_of(self, op: Op) -> str:
        """The name of the field that holds the result of `op`."""
        return self._derive(self.kept(op), op.dtype).attrib["field"]

    def key_of(self, table: Table) -> str:
        """The field that chooses among a table's values. Text in another case, or padded, becomes its level."""
        x = table.operands[0]
        if not (isinstance(table, Lookup) and is_text(x.dtype)):
            return self.name_of(x)
        key = self.name_of(x), tuple(table.entries().by_level)
        if key not in self._respelled:
            text = self.kept(x)
            plain = self._derive(if_present(apply("uppercase", apply("trimBlanks", text)), text), x.dtype, "spelling")
            spellings = by_spelling(key[1])
            level = self._derive(mapped(plain.attrib["field"], spellings, None, None, x.dtype), x.dtype, "level")
            found = apply("if", apply("isMissing", level), text, level)
            self._respelled[key] = self._derive(found, x.dtype, key[0]).attrib["field"] if spellings else key[0]
        return self._respelled[key]

    def used_by(self, elements: Iterable[Element]) -> list[Element]:
        """The derived fields that these read, each after those that it reads."""
        wanted = {part.get("field") for each in elements for part in each.iter()}
        for name, derived in reversed(self._derived.items()):
            if name in wanted:
                wanted.update(part.get("field") for part in derived.iter())
        return [derived for name, derived in self._derived.items() if name in wanted]

    def keep(self, op: Op, form: Element) -> Element:
        return form if isinstance(op, Constant) else self._derive(form, op.dtype)

    def form(self, op: Op, operands: Sequence[Element]) -> Element | None:
        if not isinstance(op, Field):  # In pypmml, the result of a table equals no number until it is in a field.
            operands = [self.kept(each) if isinstance(each, Table) else self(each) for each in op.operands]
        match op:
            case Field():
                return self._derive(operands[0], op.dtype, op.name) if operands else self._read(op)
            case Constant(item=""):
                raise NoForm("the text '', which some engines read as missing,")
            case Constant():
                return constant(op.item, op.dtype)
            case Apply():
                return self._function(op, operands)
            case Cast():
                return self._cast(op, operands[0])
            case Case():
                result = [] if is_null(op.operands[-1]) else [operands[-1]]
                for place in reversed(range(0, len(operands) - 1, 2)):
                    result = [apply("if", self._is(op.operands[place], 1.0), operands[place + 1], *result)]
                    result = [self.keep(op, result[0])] if place and not place % 32 else result
                return result[0]
            case Table():
                return table(op, self.key_of(op))
            case Scorecard():
                return constant(None, op.dtype)  # It is the model, and no field.
            case Fail():
                self.failures[self.name_of(op.operands[1])] = None
                return operands[0]
            case Calendar() | Moment() if (plain := in_doubles(op)) is not None:
                return self(plain)
            case Matches() | Text():
                return self._text(op, self.kept(op.operands[0]))
        return None

    def _text(self, op: Matches | Text, x: Element) -> Element | None:
        """Each function gets a working field, which is not missing."""

        def replaced(x: Element, pattern: str, new: str) -> Element:
            # No constant may be empty, but a group can.
            new = re.sub(r"[\\$]", r"\\\g<0>", new) + "$1"
            return if_present(apply("replace", x, constant(f"(){pattern}", TEXT), constant(new, TEXT)), x)

        if isinstance(op, Matches):  # In Java, `$` also matches before a last line break.
            whole, broken = (apply("matches", x, constant(each, TEXT)) for each in (f"^({op.pattern.regex})$", r"\n$"))
            return if_present(apply("if", apply("and", whole, apply("not", broken)), 1.0, 0.0), x)
        match op.function:
            case "before":
                return replaced(x, rf"{escaped(op.old)}[\s\S]*", "")
            case "after":
                return replaced(x, rf"^[\s\S]*?{escaped(op.old)}", "")
            case "replace":
                return replaced(x, escaped(op.old), op.new)
            case "strike":
                return replaced(x, f"[{op.old}]", op.new)
            case "translate":
                for new, olds in by_replacement(op).items():
                    x = self._derive(replaced(x, f"({'|'.join(map(escaped, olds))})", new), TEXT)
                return x
            case "trim":
                return replaced(x, r"(^\s+|\s+$)", "")
            case "extract":
                group = apply("replace", x, constant(f"^.*?(?:{op.old}).*$|^.*$", TEXT), constant("$1", TEXT))
                group = self._derive(if_present(group, x), TEXT)
                return if_present(apply("if", apply("matches", group, constant("^.+$", TEXT)), group), group)
            case "length":
                return if_present(apply("stringLength", x), x)
            case "number":
                return self._derive(if_present(x, x), FLOAT)
            case "digits":
                return if_present(self._digits(op.operands[0]), x)
        return None

    def _digits(self, whole: Op) -> Element:
        """Eight digits at a time, as pypmml cannot format a number and an integer may have only 32 bits."""
        upper = (abs(whole) / 1e8).floor()
        halves = [self._derive(self(each + 1e8), FLOAT) for each in (upper, abs(whole) - upper * 1e8)]
        for half in halves:
            self._derived[half.attrib["field"]].set("dataType", "integer")
        text = apply("concat", *halves)
        for padding in ("^1([0-9]{8})1", "^0+([0-9])"):
            text = apply("replace", text, constant(padding, TEXT), constant("$1", TEXT))
        text = self._derive(if_present(text, *halves), TEXT)
        return apply("if", self._is(whole < 0, 1.0), apply("concat", constant("-", TEXT), text), text)

    def _read(self, x: Field) -> Element:
        if not x.name:
            raise NoForm("the empty name")
        field = element("FieldRef", field=written(x.name))
        if x.dtype == pl.Boolean:
            return self._derive(if_present(apply("if", field, 1.0, 0.0), field), FLOAT, x.name)
        return field

    def _derive(self, form: Element, dtype: pl.DataType, name: str = "part") -> Element:
        if form.tag == "FieldRef":
            return form
        name = free_name(f"{NOT_IN_XML.sub('', name)} ({len(self._derived) + 1})", self._taken)
        self._derived[name] = element("DerivedField", form, name=name, **field_type(dtype))
        return element("FieldRef", field=name)

    def _is(self, test: Op, answer: float) -> Element:
        """Whether a test is true, for 1, or false, for 0. Never missing."""
        if answer and isinstance(test, Apply) and test.function in _TESTS:
            return holds(_TESTS[test.function], *map(self, test.operands))
        return holds("equal", self(test), answer)

    def _function(self, op: Apply, operands: Sequence[Element]) -> Element | None:
        function, x = op.function, operands[0]
        if function in ("+", "-", "*") or (function == "/" and op.operands[1].is_never_zero):
            return apply(function, *operands, **({"invalidValueTreatment": "asMissing"} if op.may_be_nan else {}))
        if function in _EXTREMES and not is_text(op.dtype):
            return apply(_EXTREMES[function], *operands)
        if function in _TESTS:
            sides = [self.kept(each) for each in op.operands]
            return if_present(apply("if", apply(_TESTS[function], *sides), 1.0, 0.0), *sides)
        match function:
            case "value":
                return x
            case "negate":
                return apply("*", x, -1.0)
            case "not":
                return apply("-", 1.0, x)
            case "missing":
                return apply("if", apply("isMissing", x), 1.0, 0.0)
            case "and" | "or":
                decisive, (left, right) = float(function == "or"), map(self.kept, op.operands)
                decided = apply("or", holds("equal", left, decisive), holds("equal", right, decisive))
                return apply("if", decided, decisive, apply("if", apply("isNotMissing", left), right))
            case "fill":
                result = operands[-1]
                for each in map(self.kept, reversed(op.operands[:-1])):
                    result = apply("if", apply("isMissing", each), result, each)
                return result
        return self._guarded(function, *map(self.kept, op.operands))

    def _guarded(self, function: str, x: Element, *others: Element) -> Element | None:
        """The functions that would be invalid for some values, or whose result is an integer, which could overflow."""
        match function, others:
            case "/", (y,):
                return apply("if", holds("notEqual", y, 0.0), apply("/", x, y, invalidValueTreatment="asMissing"))
            case "%", (y,):
                size = apply("modulo", apply("abs", x), apply("abs", y))
                sign = apply("if", apply("lessThan", x, 0.0), -1.0, 1.0)
                return apply("if", holds("notEqual", y, 0.0), if_present(apply("*", size, sign), x))
            case "sqrt" | "ln", ():
                return apply("if", holds("greaterOrEqual", x, 0.0), apply(function, x))
            case "abs" | "exp" | "sin" | "cos", ():
                return if_present(apply(function, x), x)
            case "floor", ():
                return self._floor(x)
            case "ceil", ():
                return apply("*", self._floor(self._derive(apply("*", x, -1.0), FLOAT)), -1.0)
            case "pow" | "concat", (y,):
                return if_present(apply(function, x, y, invalidValueTreatment="asMissing"), x, y)
        return None

    def _floor(self, x: Element) -> Element:
        """Adding and taking away 2^52 rounds to a whole number."""
        large = apply("if", holds("lessThan", x, 0.0), -(2.0**52), 2.0**52)
        nearest = self._derive(apply("-", apply("+", x, large), large), FLOAT)
        lower = apply("if", apply("greaterThan", nearest, x), apply("-", nearest, 1.0), nearest)
        return if_present(apply("if", apply("lessThan", apply("abs", x), 2.0**52), lower, x), x)

    def _cast(self, op: Cast, x: Element) -> Element | None:
        source = op.operands[0]
        if source.dtype == pl.Null:
            return constant(None, op.dtype)
        if changes_nothing(op):
            return x
        if kind_of(source.dtype) not in ("number", "boolean"):
            return None
        if op.dtype == pl.Float32:
            return self(rounded_to_float32(source.cast(FLOAT)))
        return self(case([(source < 0, source.ceil())], source.floor())) if op.dtype.is_integer() else None


class Inline(Fields):
    """For an output, which comes after the derived fields."""

    def keep(self, op: Op, form: Element) -> Element:
        return form
