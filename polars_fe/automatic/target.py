"""The target that `fe.auto` was given, and the sample of rows on which columns are compared with it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import present
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.target import Event, Labels, read_labels
from polars_fe.errors import FeatureError
from polars_fe.evaluation.kinds import Parsing, is_code, parsing_of
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.frames import Frame, read
from polars_fe.runtime.memory import column_batches
from polars_fe.steps.numerics.draws import Fingerprints, Keys, branch
from polars_fe.steps.numerics.folds import entity_keys

_MOST_INTEGER_CLASSES = 10
_MOST_CLASSES_IN_DIGITS = 20
_MOST_ROWS = 100_000
_MOST_ROWS_FOR_PAIRS = 10_000
_FEWEST_TO_BE_COPIES = 500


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
    """How to parse a target that is a quantity saved as text. Bands, codes and a few plain digits stay classes."""
    if distinct <= 2 or is_code(text.unique(), text.name):
        return None
    if distinct <= _MOST_CLASSES_IN_DIGITS and not text.cast(pl.String).str.contains(r"[\p{Sc}%元万亿]|\d[.,]\d").any():
        return None
    parsing = parsing_of(text, times=False)
    if parsing is None or parsing.options.get("ranges") == "lower" or parsing.values.drop_nulls().n_unique() <= 2:
        return None
    return parsing


class Sample(NamedTuple):
    """Rows that have a target. Their order in the frame changes nothing.

    Rates go by their `weights`, and what is beyond chance by how many were `seen`.
    """

    rows: Integers
    y: Floats
    has_classes: bool
    weights: Floats
    seen: Floats
    """What each row adds to the number of independent outcomes: 1, or less for a copy or a repeated id."""
    few: Integers
    """The places of a smaller sample, for tests that are made on pairs of columns."""

    @classmethod
    def of(cls, frame: Frame, features: list[str], ids: list[str], labels: Labels) -> "Sample":
        y = labels.numbers()
        rows = np.flatnonzero(~np.isnan(y))
        keys = entity_keys(read(frame, ids), 0) if ids else keys_by_contents(frame, features, labels)
        rows = rows[least_keys(keys[rows], _MOST_ROWS)]
        weights = np.ones(len(rows)) if labels.weights is None else labels.weights[rows]
        seen = _seen(keys[rows], y[rows])
        return cls(
            rows, y[rows], labels.kind != "continuous", weights, seen, least_keys(keys[rows], _MOST_ROWS_FOR_PAIRS)
        )

    def smaller(self) -> "Sample":
        few = self.few
        return Sample(
            self.rows[few], self.y[few], self.has_classes, self.weights[few], self.seen[few], np.arange(len(few))
        )


def keys_by_contents(frame: Frame, features: list[str], labels: Labels) -> Keys:
    """A key for each row. Copies share one, unless the columns hold so little that rows are alike by chance."""
    columns = (column for batch in column_batches(frame, features) for column in read(frame, batch))
    prints = Fingerprints.of(columns, len(labels.numbers()))
    if pl.Series(prints.named).n_unique() < _FEWEST_TO_BE_COPIES:
        return prints.keys(labels, 0)
    return branch(prints.named, 0)


def least_keys(keys: Keys, count: int) -> Integers:
    """The places of the least keys. Equal keys stay together, so there may be more than `count`."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])


def _seen(entities: Keys, y: Floats) -> Floats:
    """`Sample.seen`. An entity counts once for its usual outcome, and once for each row that has another."""
    if pl.Series(entities).n_unique() == len(entities):
        return np.ones(len(entities))
    rows = pl.DataFrame({"entity": entities, "y": y}).with_columns(alike=pl.len().over("entity", "y"))
    shares = rows.select(((pl.len() - pl.max("alike") + 1) / pl.len()).over("entity"))
    return shares.to_series().to_numpy()
