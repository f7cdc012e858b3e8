"""Hashes of values, which are the same on any machine and in any version of polars."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, Words, fetch_early
from polars_fe.kernels.jit import inlined, kernel

_AHEAD = 16
_NOISY_BITS = np.uint64(24)
"""The last bits of a fraction, in which two runs of an earlier step may differ."""


@inlined
def _scrambled(word: np.uint64) -> np.uint64:
    """SplitMix64's output function."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def _word_of_float(number: float) -> np.uint64:
    """A whole number gets the word that it has as an integer. NaN gets any."""
    half = np.uint64(1) << (_NOISY_BITS - np.uint64(1))
    bits = (np.float64(number).view(np.uint64) + half) >> _NOISY_BITS << _NOISY_BITS
    value = number if number == np.floor(number) else np.uint64(bits).view(np.float64)
    is_whole = (value == np.floor(value)) & (abs(value) < 2.0**63)
    return np.uint64(np.int64(value)) if is_whole else bits


@kernel
def words_of_texts(ends: NDArray[np.int64], data: NDArray[np.uint8], words: Words) -> None:
    """FNV-1a of each run of bytes. `ends` starts with where the first begins."""
    for row in range(len(words)):
        word = np.uint64(0xCBF29CE484222325)
        for at in range(ends[row], ends[row + 1]):
            word = (word ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        words[row] = word


@inlined
def _terms(word: np.uint64, is_present: bool, salt: np.uint64) -> tuple[np.uint64, np.uint64]:
    """What a value adds to its row's two sums. The terms have 48 bits, so that the sums do not wrap."""
    term = _scrambled(word) * np.uint64(is_present)
    return term >> np.uint64(16), (term * salt) >> np.uint64(16)


@kernel
def add_words(words: Words, missing: NDArray[np.bool_], salt: np.uint64, plain: Words, named: Words) -> None:
    """Add a column to each row's two sums."""
    for row in range(len(words)):
        to_plain, to_named = _terms(words[row], not missing[row], salt)
        plain[row] += to_plain
        named[row] += to_named


@kernel
def add_floats(values: Floats, salt: np.uint64, plain: Words, named: Words) -> None:
    """`add_words` for floats. NaN is missing."""
    for row in range(len(values)):
        value = values[row]
        to_plain, to_named = _terms(_word_of_float(value), value == value, salt)
        plain[row] += to_plain
        named[row] += to_named


@kernel
def spread(sums: Words, offset: np.uint64, keys: Words) -> None:
    for row in range(len(sums)):
        keys[row] = _scrambled(sums[row] + offset)


@kernel
def tell_apart(
    keys: Words,
    named: Words,
    targets: NDArray[Any],
    weights: Floats | None,
    by_key: Words,
    by_labels: Words,
    apart: Words,
) -> bool:
    """Give each row that shares its key another: by its labels, and by its number among the rows still alike.

    `by_key` is a `new_table` for the keys, and `by_labels` one for the pairs of a key and labels. Returns whether any
    rows that were numbered together differ in `named`.
    """
    shares, differ, last = np.empty(len(keys), np.bool_), False, len(keys) - 1
    for row in range(len(keys)):
        _fetch_slot(by_key, keys[min(row + _AHEAD, last)])
        by_key[_slot(by_key, keys[row]), 1] += np.uint64(1)
    for row in range(len(keys)):
        _fetch_slot(by_key, keys[min(row + _AHEAD, last)])
        key = _scrambled(keys[row] + _scrambled(np.float64(targets[row] + 0.0).view(np.uint64)))
        if weights is not None and weights[row] != 1:
            key = _scrambled(key + np.float64(weights[row]).view(np.uint64))
        shares[row] = by_key[_slot(by_key, keys[row]), 1] > 1
        apart[row] = key if shares[row] else keys[row]
    for row in range(len(keys)):
        _fetch_slot(by_labels, apart[min(row + _AHEAD, last)])
        if shares[row]:
            slot = _slot(by_labels, apart[row])
            copies = by_labels[slot, 1]
            differ |= copies > 0 and by_labels[slot, 2] != named[row]
            by_labels[slot, 1], by_labels[slot, 2] = copies + np.uint64(1), named[row]
            apart[row] = _scrambled(apart[row] + copies)
    return differ


def new_table(keys: int, words: int) -> Words:
    """A hash table with room for so many keys. Each line has a key, its count and any more `words`."""
    return np.zeros((2 ** (2 * keys - 1).bit_length(), 2 + words), np.uint64)


@inlined
def _fetch_slot(table: Words, key: np.uint64) -> None:
    fetch_early(table.ctypes.data + table.strides[0] * int(np.int64(key) & (len(table) - 1)))


@inlined
def _slot(table: Words, key: np.uint64) -> int:
    """The line of a key, which is random already. A new key takes a line whose count is 0."""
    slot = np.int64(key) & (len(table) - 1)
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + 1) & (len(table) - 1)
    table[slot, 0] = key
    return int(slot)
