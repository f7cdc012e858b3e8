"""The rows on which `fe.auto` compares columns with the target. Their order in the frame changes nothing."""

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.runtime.frames import Frame, read
from polars_fe.runtime.memory import column_batches
from polars_fe.steps.numerics.draws import Fingerprints, Keys, branch
from polars_fe.steps.numerics.folds import entity_keys

_MOST_ROWS = 100_000
_MOST_ROWS_FOR_PAIRS = 10_000
_FEWEST_TO_BE_COPIES = 500


class Sample(NamedTuple):
    """Rows that have a target. Rates go by their `weights`, and what is beyond chance by how many were `seen`."""

    rows: Integers
    y: Floats
    has_classes: bool
    weights: Floats
    seen: Floats
    """What each row adds to the number of independent outcomes: 1, or less if it repeats that of its id
    or is a copy."""
    few: Integers
    """The places of a smaller sample, for tests that are made on pairs of columns."""

    @classmethod
    def of(cls, frame: Frame, features: list[str], ids: list[str], labels: Labels) -> "Sample":
        y = labels.numbers()
        rows = np.flatnonzero(~np.isnan(y))
        keys = entity_keys(read(frame, ids), 0) if ids else _keys_by_contents(frame, features, labels)
        rows = rows[_least(keys[rows], _MOST_ROWS)]
        weights = np.ones(len(rows)) if labels.weights is None else labels.weights[rows]
        seen = _seen(keys[rows], y[rows])
        return cls(rows, y[rows], labels.kind != "continuous", weights, seen, _least(keys[rows], _MOST_ROWS_FOR_PAIRS))

    def smaller(self) -> "Sample":
        few = self.few
        return Sample(
            self.rows[few], self.y[few], self.has_classes, self.weights[few], self.seen[few], np.arange(len(few))
        )


def _keys_by_contents(frame: Frame, features: list[str], labels: Labels) -> Keys:
    """Copies of a row share a key, unless the columns can hold so little that rows are alike by chance."""
    columns = (column for batch in column_batches(frame, features) for column in read(frame, batch))
    prints = Fingerprints.of(columns, len(labels.numbers()))
    if pl.Series(prints.named).n_unique() < _FEWEST_TO_BE_COPIES:
        return prints.keys(labels, 0)
    return branch(prints.named, 0)


def _least(keys: Keys, count: int) -> Integers:
    """The places of the least keys. Equal keys stay together, so there may be more than `count`."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])


def _seen(entities: Keys, y: Floats) -> Floats:
    """An entity counts once for its usual outcome, and once for each row that has another."""
    if pl.Series(entities).n_unique() == len(entities):
        return np.ones(len(entities))
    rows = pl.DataFrame({"entity": entities, "y": y}).with_columns(alike=pl.len().over("entity", "y"))
    shares = rows.select(((pl.len() - pl.max("alike") + 1) / pl.len()).over("entity"))
    return shares.to_series().to_numpy()
