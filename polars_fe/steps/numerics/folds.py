"""Dealing rows into folds, for cross-fitting. The order of the rows changes no fold."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.row_finder import RowFinder
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.options import Within
from polars_fe.runtime.frames import column_of
from polars_fe.steps.numerics.draws import Fingerprints, Keys, branch, splitmix64

Folds = Annotated[int, Within(2, 100)]
Dealt = NDArray[np.uint8]
"""Each row's fold."""

_FEW_ENTITIES = 10_000


def deal_folds(features: Iterable[pl.Series], ids: pl.DataFrame, labels: Labels, folds: int, seed: int) -> Dealt:
    """Each row's fold. Rows that share one of the `ids` stay together; without ids, the `features` decide."""
    if ids.width:
        return deal_entities(ids, folds, seed)
    return deal_rows(Fingerprints.of(features, len(labels.numbers())).keys(labels, seed), folds)


def deal_rows(keys: Keys, folds: int) -> Dealt:
    """Each row's fold, from its own random key."""
    dealt = keys >> np.uint64(32)
    dealt *= np.uint64(folds)
    dealt >>= np.uint64(32)
    return dealt.astype(np.uint8)


def deal_entities(ids: pl.DataFrame, folds: int, seed: int) -> Dealt:
    """Each row's fold, from its ids. Few entities are dealt out in turn, so that chance cannot empty a fold."""
    keys = entity_keys(ids, seed)
    if not len(keys) or np.count_nonzero(np.diff(np.sort(keys))) > _FEW_ENTITIES:
        return deal_rows(keys, folds)
    named = ids if ids.width == 1 else pl.DataFrame({"key": keys})
    key = Column.of(named.columns[0], named.schema)
    value = key.expr.cast(pl.String) if kind_of(key.dtype) in ("text", "null") else key.value
    ranks = column_of(named, value.rank("dense").fill_null(0)).to_numpy()
    entities = ranks - ranks.min()
    shuffled = np.argsort(splitmix64(int(entities.max()) + 1, seed))
    return np.asarray((shuffled % folds).astype(np.uint8)[entities])


def entity_keys(ids: pl.DataFrame, seed: int) -> Keys:
    """A random key for each row, the same for rows that share a value in any of these columns.

    A column such as a month would join nearly all rows, and is then left out. Rows without any id are one entity.
    """
    columns = [Fingerprints.of([column], ids.height).plain for column in ids]
    if len(columns) == 1 or not ids.height:
        return branch(columns[0], seed)
    links, rows = [], np.arange(ids.height)
    for name, keys in zip(ids.columns, columns, strict=True):
        firsts = RowFinder(keys[:, None]).firsts
        missing = column_of(ids, Column.of(name, ids.schema).missing).to_numpy()
        links.append((np.count_nonzero(firsts == rows), name, np.where(missing, rows, firsts), keys))
    links.sort(key=lambda link: link[:2])  # The column with the fewest distinct values is the first to be left out.
    while True:
        entities = _connected([linked_rows for _, _, linked_rows, _ in links])
        if len(links) == 1 or np.bincount(entities).max() <= ids.height / 2:
            break
        del links[0]
    least = np.full(entities.max() + 1, 2**64 - 1, np.uint64)
    np.minimum.at(least, entities, np.sum([keys for *_, keys in links], axis=0))
    return branch(least[entities], seed)


def _connected(links: list[Integers]) -> Integers:
    """The number of each row's group, where each array joins every row to another."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = len(links[0])
    edges = np.tile(np.arange(rows), len(links)), np.concatenate(links)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(rows, rows))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
