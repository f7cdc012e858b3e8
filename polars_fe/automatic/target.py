"""What kind of target `fe.auto` was given."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import present
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.target import Event, Labels, read_labels
from polars_fe.errors import FeatureError
from polars_fe.evaluation.kinds import is_code
from polars_fe.evaluation.parsers import Parsing, parsing_of

_MOST_INTEGER_CLASSES = 10
_MOST_CLASSES_IN_DIGITS = 20


class Target(NamedTuple):
    name: str
    labels: Labels
    event: Event | None
    """For two classes that are not 0 and 1: as given, or else the rarer."""
    is_whole: bool
    """Whether it is a quantity in integers, which the verbs would take for classes."""
    parsing: Parsing | None
    """For a quantity that was saved as text."""

    @classmethod
    def of(cls, rows: pl.DataFrame, name: str, event: Event | None, weight: str | None) -> "Target":
        values = rows[name]
        if kind_of(values.dtype) not in ("number", "boolean", "text", "null"):
            raise FeatureError(f"is {values.dtype}, but a target must be numbers, flags or text", column=name)
        distinct = present(values).drop_nulls().n_unique()
        is_whole = event is None and values.dtype.is_integer() and distinct > _MOST_INTEGER_CLASSES
        parsing = _as_amounts(values, distinct) if event is None and kind_of(values.dtype) == "text" else None
        if is_whole or parsing:
            rows = rows.with_columns((parsing.values if parsing else values).cast(pl.Float64).alias(name))
        labels = read_labels(rows, target=name, event=event, weight=weight, kinds=("binary", "classes", "continuous"))
        if labels.kind == "classes" and labels.classes is not None and labels.classes.len() == 2:
            first, second = (np.average(labels.codes == code, weights=labels.weights) for code in (0, 1))
            return cls.of(rows, name, labels.classes[int(second <= first)], weight)
        return cls(name, labels, event, is_whole, parsing)


def _as_amounts(text: pl.Series, distinct: int) -> Parsing | None:
    """Bands, codes and a few labels in plain digits stay classes."""
    if distinct <= 2 or is_code(text.unique(), text.name):
        return None
    if distinct <= _MOST_CLASSES_IN_DIGITS and not text.cast(pl.String).str.contains(r"[\p{Sc}%元万亿]|\d[.,]\d").any():
        return None
    parsing = parsing_of(text, times=False)
    if parsing is None or parsing.options.get("ranges") == "lower" or parsing.values.drop_nulls().n_unique() <= 2:
        return None
    return parsing
