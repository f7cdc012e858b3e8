"""Keys that an expression computes, as in `by=pl.col("age") > 30`. A step knows only names, so each key gets one."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import (
    Schema,
    check_present,
    free_name,
    is_choice,
    is_expression,
    is_selector,
    names_in,
    parts_of_choice,
    single_outputs,
)
from polars_fe.errors import FeatureError
from polars_fe.protocol.roles import Role, options_with

KeyOptions = Mapping[str, Sequence[str | pl.Expr]]


def computing_options(cls: type, options: Mapping[str, Any]) -> KeyOptions:
    """The options for a step of this class that compute a key, each as a list."""
    found = {}
    for option in options_with(cls, Role.KEY):
        if is_expression(options.get(option)) and any(map(is_computed, parts := parts_of_choice(options[option]))):
            found[option] = parts
    return found


def is_computed(part: object) -> bool:
    return isinstance(part, pl.Expr) and not is_choice(part)


def named_keys(options: KeyOptions, schema: Schema) -> tuple[KeyOptions, dict[str, pl.Expr]]:
    """The options with a new name in place of each computed key, and those keys by name.

    The name is the one that polars gives the expression, with underscores added until no column has it.
    """
    named: dict[str, list[str | pl.Expr]] = {option: [] for option in options}
    keys: dict[str, pl.Expr] = {}
    for option, parts in options.items():
        for part in parts:
            if isinstance(part, pl.Expr) and is_computed(part):
                check_present(part.meta.root_names(), schema)
                for own_name, key in single_outputs(part, schema).items():
                    name = free_name(own_name, {*schema, *keys})
                    keys[name] = key
                    named[option].append(name)
            else:  # A selector chooses now, or it might also match a computed key.
                named[option].append(cs.by_name(names_in(part, schema)) if is_selector(part) else part)
        if not named[option]:
            raise FeatureError(f"`{option}`, {parts[0]}, matches no column; choose at least one")
    return named, keys
