"""Sets of rows, at a bit for each row: how many members lie before a row, and which row is the n-th member."""

from typing import NamedTuple

import numpy as np

from polars_fe.kernels.arrays import Integers, Words
from polars_fe.kernels.jit import inlined, kernel
from polars_fe.kernels.lanes import ones


class BitSet(NamedTuple):
    words: Words
    """Row `r` is bit `r % 64` of word `r // 64`. The last word is empty."""
    before: Integers
    """The number of members before each word."""

    @classmethod
    def of(cls, words: Words) -> "BitSet":
        before = np.empty(len(words), np.int64)
        _count_before(words, before)
        return cls(words, before)

    @property
    def size(self) -> int:
        return int(self.before[-1])

    def count_before(self, rows: Integers) -> Integers:
        found = np.array(rows, np.int64)
        _rank(self.words, self.before, found)
        return found

    def rows_of(self, members: Integers) -> Integers:
        """Members count from 0, and it is quickest if they ascend. One beyond the last gives a row beyond all."""
        found = np.array(members, np.int64)
        _select(self.words, self.before, found)
        return found


@kernel
def _count_before(words: Words, before: Integers) -> None:
    total = 0
    for at in range(len(words)):
        before[at], total = total, total + ones(words[at])


@inlined
def _ones_below(word: np.uint64, bit: int) -> int:
    return ones(int(np.int64(word)) & ~(-1 << bit))


@kernel
def _rank(words: Words, before: Integers, rows: Integers) -> None:
    for at in range(len(rows)):
        word = np.uint64(rows[at] >> 6)
        rows[at] = before[word] + _ones_below(words[word], rows[at] & 63)


@kernel
def _select(words: Words, before: Integers, members: Integers) -> None:
    word, last = 0, len(words) - 1
    for at in range(len(members)):
        member, step, bit = members[at], 1, 0
        word = 0 if member < before[word] else word
        while word + step <= last and before[word + step] <= member:
            word, step = word + step, 2 * step
        while step := step // 2:
            word += step * (before[min(word + step, last)] <= member)
        word = min(word, last)
        for half in (32, 16, 8, 4, 2, 1):
            bit += half * (before[word] + _ones_below(words[word], bit + half) <= member)
        members[at] = 64 * word + bit
