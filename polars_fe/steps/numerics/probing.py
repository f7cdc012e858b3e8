"""Approximate search: the options of the verbs that offer it, and choosing how many cells to read."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.options import Count, Seed
from polars_fe.protocol.step import Step
from polars_fe.records import Record
from polars_fe.steps.numerics.draws import sample_of
from polars_fe.steps.numerics.neighbours import NeighbourIndex
from polars_fe.steps.numerics.points import row_order

Index = TypeVar("Index", bound=NeighbourIndex)

ADVICE = 'search="approximate" is quicker'
_SAMPLE = 1000


class Probing(Record):
    """What an approximate search has learned."""

    centres: Floats
    probes: int
    agreement: float
    """With the exact search, on a sample."""

    def __post_init__(self) -> None:
        if self.probes < 1:
            raise ValueError("a search needs a probe")


class Goal(NamedTuple):
    """How well an approximate search must agree with the exact one."""

    measure: Callable[[Floats, Floats], float]
    """The agreement of each query's distances with its exact ones."""
    least: float


def _recall(distances: Floats, exact: Floats) -> float:
    """The share of the neighbours found that are as near as the true ones."""
    return float((distances <= exact[:, -1:]).mean())


RECALL_GOAL = Goal(_recall, 0.98)


class Searching(Step[Any]):
    """A verb that searches for neighbours.

    Options:

    - `search`: `"exact"`, or `"approximate"`, which is faster for many rows of many columns. It groups the rows in
      cells by k-means, and reads only the cells that are nearest to each row.
    - `probes`: How many cells an approximate search reads; more are slower, and agree better with the exact search. By
      default it takes the fewest that agree well enough on a sample.
    - `seed`: The random seed for the cells and the sample of an approximate search.
    """

    search: Literal["exact", "approximate"] = "exact"
    probes: Count | None = None
    seed: Seed = 0

    def check_options(self) -> None:
        if self.probes is not None and self.search == "exact":
            raise FeatureError('`probes` needs search="approximate"')

    def learn_probing(
        self, index: Index, k: int, goal: Goal, queries: Floats | None = None
    ) -> tuple[Index, Probing | None]:
        """The index to search. Without `probes`, it reads the fewest cells that reach the goal on a sample.

        The sample is of `queries`, or else of the indexed points.
        """
        if self.search == "exact":
            return index, None
        centres = index.learn_centres(self.seed)
        index = index.probing(centres, None)
        # Another seed, or the sample would be the very points that the centres began as.
        if queries is None:
            points, rows = None, index.sample(_SAMPLE, self.seed + 1)
        else:
            points, rows = queries[row_order(queries)[sample_of(len(queries), _SAMPLE, self.seed + 1)]], None
        probes, agreement = len(centres), 1.0
        if len(centres) > 1:
            exact = index.query(k, points, rows=rows).distances
            for probes in _trials(len(centres)) if self.probes is None else [min(self.probes, len(centres))]:
                agreement = goal.measure(index.probing(centres, probes).query(k, points, rows=rows).distances, exact)
                if agreement >= goal.least:
                    break
        return index.probing(centres, probes), Probing(centres=centres, probes=probes, agreement=agreement)


def _trials(cells: int) -> Iterator[int]:
    """The numbers of probes to try, each a quarter more than the last."""
    probes = 2
    while probes < cells:
        yield probes
        probes += -(-probes // 4)
    yield cells


def as_learned(index: Index, probing: Probing | None) -> Index:
    """The index, set to the approximate search that a fit has learned, if there is one."""
    return index if probing is None else index.probing(probing.centres, probing.probes)


def with_probing(table: pl.DataFrame, probings: list[Probing | None]) -> pl.DataFrame:
    """A step's table, with what the search of each of its rows has learned."""
    rows = [(None,) * 3 if each is None else (len(each.centres), each.probes, each.agreement) for each in probings]
    schema = {"cells": pl.Int64, "probes": pl.Int64, "agreement": pl.Float64}
    return table.hstack(pl.DataFrame(rows, schema, orient="row"))
