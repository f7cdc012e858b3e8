"""Random numbers that follow from a seed and a position, or from a seed and what a row holds.

They are the same on any machine and with any library version. Those of a row do not depend on the order of the rows.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.codes import MANY_ROWS, numbered_texts
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.numbers import as_array
from polars_fe.columns.target import Labels
from polars_fe.kernels.arrays import Flags, Floats, Integers, frozen
from polars_fe.runtime.threads import map_rows

Keys = NDArray[np.uint64]
"""A hash for each row, from which its draws follow."""

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BLOCK = 2**14  # Stays in the processor's cache through all the passes.
_SLICE = 2**18  # The fewest rows that are worth a thread.


def splitmix64(count: int, seed: int) -> NDArray[np.uint64]:
    """The first `count` outputs of SplitMix64 (Steele, Lea and Flood, 2014): a hash of each position and the seed."""
    return splitmix64_at(np.arange(count, dtype=np.uint64), seed)


def splitmix64_at(positions: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """The outputs of SplitMix64 at these positions, counted from 0."""
    hashes = positions + np.uint64(1)
    for start in range(0, len(hashes), _BLOCK):
        block = hashes[start : start + _BLOCK]
        block *= _GOLDEN_RATIO
        block += np.uint64(seed)
        _scramble(block)
    return hashes


def sample_of(size: int, count: int, seed: int) -> Integers:
    """Up to `count` different positions under `size`, in random order."""
    hashes = splitmix64(size, seed)
    chosen = np.argpartition(hashes, count)[:count] if count < size else np.arange(size)
    return chosen[np.argsort(hashes[chosen])]


def _scramble(states: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function, in place."""
    states ^= states >> np.uint64(30)
    states *= np.uint64(0xBF58476D1CE4E5B9)
    states ^= states >> np.uint64(27)
    states *= np.uint64(0x94D049BB133111EB)
    states ^= states >> np.uint64(31)
    return states


def branch(keys: Keys, number: int | Integers) -> Keys:
    """New keys, independent of the old ones and of those for any other `number`."""
    return _scramble(keys + (np.array(number, np.uint64, ndmin=1) + np.uint64(1)) * _GOLDEN_RATIO)


def uniform(keys: Keys) -> Floats:
    """A random number for each key, strictly between 0 and 1."""
    return ((keys >> np.uint64(12)) + 0.5) / 2.0**52


class Fingerprints(NamedTuple):
    """Two hashes of each row. Both are sums over its columns, so the columns' order and dtypes do not count."""

    plain: Keys
    """It ignores the columns' names too, so it cannot tell the row (1, 2) from (2, 1)."""
    named: Keys

    @classmethod
    def of(cls, columns: Iterable[pl.Series], rows: int) -> "Fingerprints":
        """Hash the rows, without nested and object columns. It runs queries, so no kernel's thread may call it."""
        found = cls(*np.zeros((2, rows), np.uint64))
        for column in columns:
            if kind_of(column.dtype) in SCALARS:
                found._add(column)
        return found

    def _add(self, column: pl.Series) -> None:
        from polars_fe.kernels.fingerprints import add_floats, add_words

        dtype, length = column.dtype, column.len()
        salt = branch(np.array([zlib.crc32(column.name.encode())], np.uint64), 0)[0] | np.uint64(1)

        def add_part(rows: slice) -> None:
            add_floats(frozen(as_array(column[rows])), salt, self.plain[rows], self.named[rows])

        if dtype.is_float() or dtype.is_decimal() or dtype == pl.Null:
            map_rows(add_part, length, _SLICE)
        else:
            words, missing = _words(column.alias(""))
            map_rows(lambda at: add_words(words[at], missing[at], salt, self.plain[at], self.named[at]), length, _SLICE)

    def keys(self, labels: Labels, seed: int) -> Keys:
        """A key for each row, as good as drawn at random. Shuffled rows keep theirs, though equal rows may swap.

        Labels and names count only among rows that are otherwise alike. A row that a fit ignores moves no other key.
        """
        from polars_fe.kernels.fingerprints import spread

        used, keys = labels.used(len(self.plain)), np.empty_like(self.plain)
        rows = slice(None) if used.all() else used
        # Measured from the least, a sum is the same with or without a constant column.
        offset = int(splitmix64(1, seed)[0]) - int(self.plain[rows].min(initial=2**64 - 1))
        spread(frozen(self.plain), np.uint64(offset % 2**64), keys)
        keys[rows] = _told_apart(keys[rows], self.named[rows], labels.at(rows))
        return keys


def _told_apart(keys: Keys, named: Keys, labels: Labels) -> Keys:
    """The keys, with other ones for the rows that share one. A sort is the quickest way to learn that none do."""
    from polars_fe.kernels.fingerprints import new_table, tell_apart

    apart = np.sort(keys)
    distinct = 1 + int(np.count_nonzero(apart[1:] != apart[:-1]))
    if distinct >= len(keys):
        return keys
    targets = labels.codes if labels.values is None else labels.values
    targets = np.zeros(len(keys), np.int8) if targets is None else targets
    has_classes_only = labels.values is None and labels.weights is None
    kinds = min(distinct * (int(targets.max()) + 1), len(keys)) if has_classes_only else len(keys)

    def in_order(rows: slice | Integers) -> bool:
        weights = None if labels.weights is None else frozen(labels.weights[rows])
        own = frozen(keys[rows]), frozen(named[rows]), frozen(targets[rows])
        return tell_apart(*own, weights, new_table(distinct, 0), new_table(kinds, 1), apart)

    if in_order(slice(None)):  # Some rows are only each other's mirror image, so their names must order them.
        in_order(order := np.argsort(named))
        apart[order] = apart.copy()
    return apart


def _words(column: pl.Series) -> tuple[Keys, Flags]:
    """Each value of a column that is not of floats in 64 bits, and whether it is missing."""
    from polars_fe.kernels.fingerprints import words_of_texts

    if column.len() > MANY_ROWS and (numbered := numbered_texts([column])[0]):
        words = _words(column[numbered.firsts])[0].take(numbered.codes)  # Each distinct text is hashed once.
    elif kind_of(column.dtype) == "text":
        words = np.empty(column.len(), np.uint64)
        texts = column.cast(pl.String).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        _, ends, data = texts.buffers()
        words_of_texts(
            frozen(np.frombuffer(ends, np.int64)[texts.offset :]), frozen(np.frombuffer(data, np.uint8)), words
        )
    else:
        words = column.to_physical().cast(pl.Int64, wrap_numerical=True).fill_null(0).to_numpy().view(np.uint64)
    return frozen(words), frozen(column.is_null().to_numpy())
