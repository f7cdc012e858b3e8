"""The rows of a card's fit. They are coded by shares of the columns, and then regressed by blocks of rows.

One machine has one share and one block.
"""

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Integers
from polars_fe.runtime.tasks import Held, Parts, Tasks
from polars_fe.scorecard.logistic import Coded, Design
from polars_fe.steps.numerics.folds import Dealt


class Outcomes(NamedTuple):
    """What a card knows of its rows apart from their features."""

    labels: Labels
    dealt: Dealt | None = None
    entities: Integers | None = None
    """This and the next are as in a `Design`."""
    is_sample: bool = False
    lines: Integers | None = None
    """The line that each row is a part of, if a table of counts was split among the folds."""

    def rows_of(self, block: int, blocks: int) -> slice | Integers:
        """An entity's rows stay together, since its scores are summed before they are squared."""
        size = self.labels.size
        if self.entities is None or blocks == 1:
            return slice(size * block // blocks, size * (block + 1) // blocks)
        return np.compress(self.entities % blocks == block, np.flatnonzero(self.labels.used(size)))


class Block(NamedTuple):
    """Some rows, with all the card's columns."""

    columns: list[Coded]
    outcomes: Outcomes

    def design(self) -> Design:
        labels, _, entities, is_sample, _ = self.outcomes
        return Design.of(self.columns, labels)._replace(is_sample=is_sample, entities=entities)


def in_blocks(tasks: Tasks, outcomes: Held, shares: Sequence[Held]) -> Parts[Block]:
    """Each of the `shares` is a list of whole columns, each of which starts with its codes and their values."""
    cuts = [(block, tasks.count) for block in range(tasks.count)]
    columns = [tasks.spread(partial(_columns_of, cut), shares, repeat(outcomes)) for cut in cuts]
    own = [tasks.start(partial(_outcomes_of, cut), outcomes) for cut in cuts]
    return Parts(tasks, tasks.spread(_block, columns, own))


def _columns_of(cut: tuple[int, int], columns: Sequence[Any], outcomes: Outcomes) -> list[Coded]:
    rows = outcomes.rows_of(*cut)
    return [(codes[rows], values) for codes, values, *_ in columns]


def _outcomes_of(cut: tuple[int, int], outcomes: Outcomes) -> Outcomes:
    (block, blocks), entities = cut, outcomes.entities
    if entities is not None and blocks > 1:
        entities = entities[entities % blocks == block] // blocks
    return Outcomes(outcomes.labels.at(outcomes.rows_of(*cut)), None, entities, outcomes.is_sample)


def _block(shares: Sequence[list[Coded]], outcomes: Outcomes) -> Block:
    return Block([column for share in shares for column in share], outcomes)
