"""A pipeline as an ONNX graph. Text is a string, with "" for missing, and all else a double, with NaN."""

import itertools
import math
import os
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from onnx import NodeProto, TensorProto, ValueInfoProto, checker, helper, numpy_helper

from polars_fe.columns.levels import by_spelling
from polars_fe.columns.names import free_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import in_order
from polars_fe.errors import FeatureError
from polars_fe.export.graph import Graph, as_double, changes_nothing, in_doubles, is_text, translate
from polars_fe.ops.core import FLOAT, TEXT, Apply, Case, Cast, Constant, Fail, Field, Op
from polars_fe.ops.dates import Calendar, Moment
from polars_fe.ops.tables import Bucketize, Lookup, Pick, Table
from polars_fe.ops.text import Matches, Text
from polars_fe.ops.walk import Lowering
from polars_fe.storage.file import write_atomically
from polars_fe.version import VERSION

_OPSETS = {"": 20, "ai.onnx.ml": 2}
_IR_VERSION = 9
_NO_TEXT = "\uffff\uffff"
"""Missing text inside the graph, where a formula may need "" itself. Unicode keeps this character for such use."""
_DIRECT = {"negate": "Neg", "abs": "Abs", "floor": "Floor", "ceil": "Ceil", "sqrt": "Sqrt", "ln": "Log", "exp": "Exp"}
_DIRECT |= {"sin": "Sin", "cos": "Cos"}
_TESTS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "=": "Equal", "<>": "Equal"}
_SPACES = r"[\t-\r\x{85}\p{Z}\x{200b}\x{feff}]*"
_FULL_WIDTH = 0xFEE0


def to_onnx(chain: Chain, path: str | os.PathLike[str]) -> None:
    """See `Pipeline.to_onnx`."""
    nodes = _Nodes({*chain.columns, *chain.result_columns})
    graph = _with_untouched(chain, translate(chain, chain.lineage_for(chain.inputs), nodes, "ONNX"))
    if not (graph.inputs and graph.made):
        raise FeatureError("a graph needs an input and an output, but this pipeline makes no column from another")
    if "" in {*graph.inputs, *graph.made}:
        raise FeatureError("is no name in ONNX; rename it", column="")
    rows, outputs = nodes.add("Shape", next(iter(graph.inputs))), []
    for name, op in graph.made.items():
        # In a graph each name is given once.
        output = free_name(f"{name}_out", nodes.taken) if name in graph.inputs else name
        nodes.taken.add(output)
        result = nodes.swapped(nodes(op), _NO_TEXT, "") if is_text(op.dtype) else nodes(op)
        nodes.nodes.append(helper.make_node("Expand", [result, rows], [output]))
        outputs.append(_column(output, op))
    inputs = [_column(name, x) for name, x in graph.inputs.items()]
    used = set(_names_read(nodes.nodes))
    constants = [each for each in nodes.constants if each.name in used]  # onnxruntime warns of any other.
    model = helper.make_model(
        helper.make_graph(nodes.nodes, "polars_fe", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="polars_fe",
        producer_version=VERSION,
    )
    checker.check_model(model)
    write_atomically(path, model.SerializeToString())


def _names_read(nodes: Iterable[NodeProto]) -> Iterable[str]:
    for node in nodes:
        yield from node.input
        yield from _names_read(inner for each in node.attribute for inner in each.g.node)


def _with_untouched(chain: Chain, graph: Graph) -> Graph:
    """A feature that no step writes goes in and comes out, so that a model finds all its columns in the outputs."""
    inputs, made = dict(graph.inputs), dict(graph.made)
    for name in chain.untouched_inputs:
        if chain.dtypes and name not in chain.dtypes:
            raise FeatureError("is a feature, but no tensor can hold its dtype; `drop` it", column=name)
        inputs[name] = Field(name=name, dtype=chain.dtypes.get(name, FLOAT))  # An old file has no dtypes.
    if not chain.has_card:
        made |= {name: inputs[name] for name in chain.features if name not in made and name in inputs}
    return Graph(
        {name: inputs[name] for name in chain.in_order(inputs)},
        {name: made[name] for name in in_order(made, chain.result_columns)},
    )


def _column(name: str, op: Op) -> ValueInfoProto:
    kind = TensorProto.STRING if is_text(op.dtype) else TensorProto.DOUBLE
    return helper.make_tensor_value_info(name, kind, ["rows"])


class _Nodes(Lowering[str]):
    """Adds the nodes that compute each operation, and gives the name of the tensor that holds it."""

    def __init__(self, taken: set[str]) -> None:
        super().__init__()
        self.taken = taken
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._numbers = itertools.count()

    def add(self, kind: str, *inputs: str | float, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(np.array(each)) for each in inputs]
        output = self._new_name()
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def swapped(self, text: str, old: str, new: str) -> str:
        is_old = self.add("Equal", text, self._listed([old], pl.String()))
        return self.add("Where", is_old, self._listed([new], pl.String()), text)

    def form(self, op: Op, operands: Sequence[str]) -> str | None:
        match op:
            case Field() if operands:
                return operands[0]
            case Field():
                return self.swapped(op.name, "", _NO_TEXT) if is_text(op.dtype) else op.name
            case Constant():
                return self._listed([op.item], op.dtype)
            case Apply():
                return self._function(op, *operands)
            case Cast():
                return self._cast(op, operands[0])
            case Case():
                result = operands[-1]
                for place in reversed(range(0, len(operands) - 1, 2)):
                    result = self.add("Where", self.add("Equal", operands[place], 1.0), operands[place + 1], result)
                return result
            case Table():
                places, values = self._places(op, operands[0])
                return self.add("Gather", self._listed(values, op.dtype), places)
            case Fail():
                # A graph cannot raise an error, but it can be asked for a place that does not exist.
                wrong = self.add("Cast", self.add("Equal", operands[1], 1.0), to=TensorProto.INT64)
                name = f"{len(self.nodes)}: column {op.column!r}: {op.problem.replace('{}', 'a value', 1)}"
                sound = self.add("Gather", self._constant(np.array([True])), wrong, name=name)
                return self.add("Where", sound, operands[0], self._listed([None], op.dtype))
            case Calendar() | Moment() if (plain := in_doubles(op)) is not None:
                return self(plain)
            case Matches():
                found = self.add("RegexFullMatch", operands[0], pattern=op.pattern.regex)
                return self._if_present(op, self._double(found))
            case Text() if (text := self._text(op, operands[0])) is not None:
                return self._if_present(op, text)
        return None

    def _text(self, op: Text, x: str) -> str | None:
        match op.function:
            case "before" | "after":
                return self.add("Gather", self._pieces(x, op.old, maxsplit=1)[0], int(op.function == "after"), axis=1)
            case "trim" if op.old == " ":  # Without a mark, a split drops the spaces around its pieces.
                return self.add("Gather", self._pieces(x, "", maxsplit=0)[0], 0, axis=1)
            case "replace":
                return self._rejoined(*self._pieces(x, op.old), op.new)
            case "number":
                return self._double(self.swapped(x, _NO_TEXT, "0"))
            case "digits":
                return self.add("Cast", self.add("Cast", x, to=TensorProto.INT64), to=TensorProto.STRING)
        return None

    def _pieces(self, x: str, mark: str, **limit: Any) -> tuple[str, str]:
        """The text between the marks, in at least two columns, and the number of pieces in each row."""
        padded = self.add("Concat", x, self._listed([f"0{mark}0"], TEXT), axis=0)
        names = [self._new_name(), self._new_name()]
        self.nodes.append(helper.make_node("StringSplit", [padded], names, delimiter=mark, **limit))
        ends = [self._constant(np.array([each])) for each in (0, -1, 0)]
        return self.add("Slice", names[0], *ends), self.add("Slice", names[1], *ends)

    def _rejoined(self, pieces: str, counts: str, mark: str) -> str:
        """A loop adds each further column of pieces to the rows that have so many."""
        further = self.add("Sub", self.add("Gather", self.add("Shape", pieces), 1), 1)
        turn, goes_on, text = self._new_name(), self._new_name(), self._new_name()
        start, place = len(self.nodes), self.add("Add", turn, 1)
        piece = self.add("StringConcat", self._listed([mark], TEXT), self.add("Gather", pieces, place, axis=1))
        longer = self.add("Where", self.add("Less", place, counts), self.add("StringConcat", text, piece), text)
        still, info = self.add("Identity", goes_on), helper.make_tensor_value_info
        given = [info(turn, TensorProto.INT64, []), info(goes_on, TensorProto.BOOL, [])]
        made = [info(still, TensorProto.BOOL, []), info(longer, TensorProto.STRING, [None])]
        body = helper.make_graph(self.nodes[start:], turn, [*given, info(text, TensorProto.STRING, [None])], made)
        del self.nodes[start:]
        return self.add("Loop", further, True, self.add("Gather", pieces, 0, axis=1), body=body)

    def _function(self, op: Apply, x: str, *others: str) -> str | None:
        function = op.function
        if function in _DIRECT:
            return self.add(_DIRECT[function], x)
        if function in _TESTS:
            passes = self.add(_TESTS[function], x, *others)
            return self._if_present(op, self._double(self.add("Not", passes) if function == "<>" else passes))
        match function:
            case "value":
                return x
            case "+" | "-":
                # onnxruntime drops an Add of what is 0 in Float32, and a Mul or Div by what is 1.
                return self.add("Sum", x, self.add("Neg", *others) if function == "-" else others[0])
            case "*" | "/":
                return self._product(op, x, *others)
            case "%":
                return self.add("Mod", x, *others, fmod=1)
            case "pow":
                return self._if_present(op, self.add("Pow", x, *others))
            case "concat":
                return self._if_present(op, self.add("StringConcat", x, *others))
            case "missing":
                return self._double(self._is_missing(op.operands[0]))
            case "not":
                return self.add("Sub", 1.0, x)
            case "and" | "or":
                decisive = float(function == "or")
                decided = self.add("Or", *(self.add("Equal", each, decisive) for each in (x, *others)))
                return self.add("Where", decided, decisive, self._if_present(op, x))
            case "fill":
                result = self(op.operands[-1])
                for each in reversed(op.operands[:-1]):
                    result = self.add("Where", self._is_missing(each), result, self(each))
                return result
        return None

    def _product(self, op: Apply, left: str, right: str) -> str:
        kind, sides = "Mul" if op.function == "*" else "Div", [left, right]
        near_one = [isinstance(each, Constant) and abs((each.item or 0) - 1) < 1e-6 for each in op.operands]
        if any(near_one):
            sides[near_one.index(True)] = self.add("Neg", sides[near_one.index(True)])
        result = self.add("Neg", self.add(kind, *sides)) if any(near_one) else self.add(kind, *sides)
        if kind == "Mul" or op.operands[1].is_never_zero:
            return result
        return self.add("Where", self.add("Equal", right, 0.0), np.nan, result)

    def _cast(self, op: Cast, x: str) -> str | None:
        source = op.operands[0].dtype
        if source == pl.Null:
            return self._listed([None], op.dtype)
        if changes_nothing(op):
            return x
        if op.dtype == pl.Float32 and not (is_text(source) or source.is_temporal()):
            return self._double(self.add("Cast", x, to=TensorProto.FLOAT))
        if op.dtype.is_integer() and source.is_numeric():
            return self.add("Where", self.add("Less", x, 0.0), self.add("Ceil", x), self.add("Floor", x))
        return None

    def _places(self, op: Table, x: str) -> tuple[str, list[Any]]:
        """The place of each row's value, and the list of values. ONNX-ML's own tables would round to Float32."""
        if isinstance(op, Pick):
            values = [*op.values.to_list(), None]
            places = self.add("Cast", self.add("Where", self.add("IsNaN", x), -1.0, x), to=TensorProto.INT64)
            return places, values
        if isinstance(op, Bucketize):
            ordinary, special, if_missing = op.entries()
            places = self._count_below(x, list(map(as_double, op.cuts)), or_equal=op.closed == "left")
            for place, code in enumerate(special, len(ordinary)):
                places = self.add("Where", self.add("Equal", x, as_double(code)), place, places)
            return self.add("Where", self.add("IsNaN", x), -1, places), [*ordinary, *special.values(), if_missing]
        assert isinstance(op, Lookup)
        by_level, if_missing, otherwise = op.entries()
        if is_text(op.operands[0].dtype):
            by_level[_NO_TEXT] = if_missing
            table = {"keys_strings": list(by_level), "values_int64s": list(range(len(by_level))), "default_int64": -1}
            places = self.add("LabelEncoder", x, domain="ai.onnx.ml", **table)
            return self._by_spelling(x, list(by_level), places), [*by_level.values(), otherwise]
        by_number = dict(sorted((as_double(level), value) for level, value in by_level.items()))
        places = self._count_below(x, list(by_number), or_equal=False)
        matches = self.add("Equal", self.add("Gather", self._constant(np.array([*by_number, np.nan])), places), x)
        places = self.add("Where", matches, places, self.add("Where", self.add("IsNaN", x), -1, -2))
        return places, [*by_number.values(), otherwise, if_missing]

    def _by_spelling(self, x: str, levels: Sequence[str], places: str) -> str:
        """`places`, where text that is no level takes the place of the one that is spelled alike.

        ONNX cannot trim, and its change of case needs a locale, so this goes by patterns. The spellings lie in a square
        with a pattern for each row and each column, as a pattern for each would be too many.
        """
        place_of = {level: place for place, level in enumerate(levels) if level != _NO_TEXT}
        spellings = list(by_spelling(place_of).items())
        if not spellings:
            return places
        rows = self.add("Reshape", self.add("NonZero", self.add("Equal", places, -1)), self._constant(np.array([-1])))
        text, side = self.add("Gather", x, rows), math.ceil(math.sqrt(len(spellings)))
        lines = [(spellings[start : start + side], start + 1) for start in range(0, len(spellings), side)]
        lines += [(spellings[start::side], start) for start in range(1, side)]
        number = self._constant(np.array(0))
        for members, worth in lines:
            matches = self.add("RegexFullMatch", text, pattern=_any_spelling(members))
            number = self.add("Add", number, self.add("Where", matches, worth, 0))
        numbered = self._constant(np.array([-1, *(place_of[level] for _, level in spellings)]))
        return self.add("ScatterElements", places, rows, self.add("Gather", numbered, number))

    def _count_below(self, x: str, ascending: Sequence[float], *, or_equal: bool) -> str:
        """A binary search, with a round for each bit of the count."""
        rounds = len(ascending).bit_length()
        padded = self._constant(np.array([np.nan, *ascending, *[np.nan] * (2**rounds - 1 - len(ascending))]))
        count = self._constant(np.array([0]))
        for bit in reversed(range(rounds)):
            trial = self.add("Add", count, 2**bit)
            passed = self.add("GreaterOrEqual" if or_equal else "Greater", x, self.add("Gather", padded, trial))
            count = self.add("Where", passed, trial, count)
        return count

    def _if_present(self, op: Op, result: str) -> str:
        for each in op.operands:
            if not (isinstance(each, Constant) and each.item is not None):
                result = self.add("Where", self._is_missing(each), self._listed([None], op.dtype), result)
        return result

    def _is_missing(self, op: Op) -> str:
        if is_text(op.dtype):
            return self.add("Equal", self(op), self._listed([None], op.dtype))
        return self.add("IsNaN", self(op))

    def _double(self, x: str) -> str:
        return self.add("Cast", x, to=TensorProto.DOUBLE)

    def _listed(self, values: Iterable[Any], dtype: pl.DataType) -> str:
        if is_text(dtype):
            return self._constant(np.array([_NO_TEXT if each is None else each for each in values], object))
        return self._constant(np.array([np.nan if each is None else as_double(each) for each in values], np.float64))

    def _constant(self, array: np.ndarray[Any, Any]) -> str:
        self.constants.append(numpy_helper.from_array(array, self._new_name()))
        return self.constants[-1].name

    def _new_name(self) -> str:
        return free_name(f"fe{next(self._numbers)}", self.taken)


def _any_spelling(levels: Iterable[tuple[str, str]]) -> str:
    """An RE2 pattern that matches the levels despite case, outer spaces, width and decomposed accents.

    Each level is a pair of its plain spelling and itself.
    """
    patterns = []
    for plain, level in levels:
        patterns.append("".join(map(_character, plain)))
        if "SS" in plain and "ß" in level.lower():  # RE2 changes the case of one letter only into one letter.
            patterns.append("".join(map(_character, level.strip())))
    return f"(?i){_SPACES}(?:{'|'.join(patterns)}){_SPACES}"


def _character(character: str) -> str:
    own = _escaped(character)
    if character == "|":  # `derive_cross` joins levels with it.
        return f"{_SPACES}{own}{_SPACES}"
    if character == " ":
        return r"[ \x{a0}\x{3000}]"
    if "!" <= character <= "~":
        return f"[{own}{chr(ord(character) + _FULL_WIDTH)}]"
    parts = unicodedata.normalize("NFD", character)
    return own if parts == character else f"(?:{own}|{_escaped(parts)})"


def _escaped(text: str) -> str:
    return "".join(each if each.isalnum() else rf"\x{{{ord(each):x}}}" for each in text)
