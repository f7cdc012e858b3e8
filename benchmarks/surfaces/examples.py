"""How a verb is called in its docstring. The contract tests start from the same call."""

import ast
import doctest
import inspect
from typing import Any

import polars as pl
import polars.selectors as cs

import polars_fe as fe


def example_call(name: str, step: type) -> tuple[pl.DataFrame, list[str], dict[str, Any]]:
    """The frame, the columns and the options of the first `frame.fe.name(...)` in the docstring of the verb's class."""
    variables = {"pl": pl, "cs": cs, "fe": fe}

    def value_of(node: ast.expr) -> Any:
        return eval(ast.unparse(node), variables)

    for example in doctest.DocTestParser().get_examples(inspect.getdoc(step)):
        for node in ast.walk(ast.parse(example.source)):
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(f".fe.{name}"):
                frame = value_of(node.func.value.value)
                if isinstance(frame, pl.DataFrame):
                    options = {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
                    return frame, frame.select(value_of(node.args[0])).columns, options
        exec(example.source, variables)
    raise LookupError(f"give {name} an example on a DataFrame in its docstring")
