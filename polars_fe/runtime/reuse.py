"""Keeping expressions between calls: on few rows, building them costs more than running them."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl


class KeepsExpressions:
    """For a record that builds one list of expressions per schema. They are neither pickled nor saved."""

    def expressions(self, schema: Mapping[str, pl.DataType], build: Callable[[], list[pl.Expr]]) -> list[pl.Expr]:
        """What `build` gives, which is not called again while the schema stays the same."""
        key = list(schema.items())
        # One entry, read and replaced whole, so that threads need no lock.
        built: tuple[object, list[pl.Expr]] | None = vars(self).get("_built")
        if built is None or built[0] != key:
            built = vars(self)["_built"] = (key, build())
        return built[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).copy().items() if name != "_built"}
