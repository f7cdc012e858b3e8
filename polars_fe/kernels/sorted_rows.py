"""A column's rows as entries that sort by value: a code for the value in the high bits, and a label in the low ones.

numpy sorts numbers several times faster than it sorts row numbers, so the label travels inside the number. There is
room for it because a column uses few of the 2,048 exponents of a float, and those are numbered afresh. An entry is
sorted as a float, and read as an integer.
"""

import numpy as np

from polars_fe.kernels.arrays import Bytes, Flags, Floats, Integers
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.jit import inlined, kernel

EXPONENTS = 1 << 11
LEFT_OUT = 128
"""The class of a label that is not counted."""

_MANTISSA_BITS = 52
_MANTISSA = (1 << _MANTISSA_BITS) - 1
_SIGN = -(1 << 63)
_NO_VALUE = _SIGN  # The bits of -0.0, which no entry has.
_Marks = tuple[Integers, Integers, Floats]


@inlined
def _exponent(bits: np.int64) -> np.uint64:
    return np.uint64((bits >> _MANTISSA_BITS) & (EXPONENTS - 1))


@kernel
def find_exponents(values: Floats, used: Flags) -> None:
    for row in range(len(values)):
        used[_exponent(np.float64(values[row]).view(np.int64))] = True


def moves_of(used: Flags, label_bits: int) -> Integers:
    """For each sign and exponent, what turns a value's shifted bits into its entry. The `used` ones count from 1."""
    tops = np.arange(2 * EXPONENTS) << _MANTISSA_BITS
    numbers = np.tile(used.cumsum(), 2) << _MANTISSA_BITS
    return np.asarray((tops & _SIGN | numbers << label_bits) - (tops << label_bits))


@kernel
def pack(values: Floats, labels: Bytes, label_count: int, label_bits: int, moves: Integers, entries: Integers) -> int:
    """Write an entry for each row that has a value and a label, and return how many there are.

    `moves` is what `moves_of` gives. `entries` may lie where `values` does.
    """
    found = np.uint64(0)
    for row in range(len(values)):
        value, label = values[row] + 0.0, labels[row]  # Adding 0.0 turns -0.0 into 0.0.
        bits = np.float64(value).view(np.int64)
        # An unwanted entry is overwritten by the next, which is cheaper than a branch that cannot be predicted.
        entries[found] = (bits << label_bits) + moves[np.uint64(bits) >> np.uint64(_MANTISSA_BITS)] + label
        found += np.uint64((value == value) & (label < label_count))
    return int(found)


@kernel
def unpack(entries: Integers, label_bits: int, exponents: Integers) -> None:
    """Replace each entry by the bits of its value. `exponents` has the exponent of each number."""
    for at in range(len(entries)):
        size = (entries[at] & ~_SIGN) >> label_bits
        entries[at] = entries[at] & _SIGN | exponents[_exponent(size)] << _MANTISSA_BITS | size & _MANTISSA


@kernel
def mark(entries: Integers, label_bits: int, spacing: int, places: Integers, counts: Integers, values: Integers) -> int:
    """Set a mark at the first new value after every `spacing` entries, and one at each end. Returns how many.

    A mark has its place, the `counts` of each label since the mark before, and the number of `values` since then.
    """
    mask, at, marks = (1 << label_bits) - 1, 0, 1
    while at < len(entries):
        end = min(at + spacing, len(entries))
        while end < len(entries) and entries[end] >> label_bits == entries[end - 1] >> label_bits:
            end += 1
        # These loops run on vectors, which is quicker than one loop that counts in memory.
        block, later, repeats, left = entries[at:end], entries[at + 1 : end], 0, end - at
        for place in range(len(later)):
            repeats += (block[place] ^ later[place]) & ~mask == 0
        for label in range(1, counts.shape[1]):
            count = 0
            for place in range(len(block)):
                count += block[place] & mask == label
            counts[marks, label] = count
            left -= count
        places[marks], counts[marks, 0], values[marks] = end, left, len(block) - repeats
        at, marks = end, marks + 1
    return marks


@kernel
def count_lone_values(entries: Integers, label_bits: int, places: Integers, values: Integers, lone: Integers) -> None:
    """From the rows of each fold since the mark before, make the number of values that are in that fold alone.

    The labels must be those of two classes.
    """
    mask = (1 << label_bits) - 1
    for mark in range(1, len(places)):
        block, own = entries[places[mark - 1] : places[mark]], lone[mark]
        if values[mark] == len(block):
            continue
        for fold in range(len(own)):
            own[fold] = 0
        # A value's rows are in order of their labels, so it is in one fold if its first and its last are.
        first = block[0]
        for place in range(len(block) - 1):
            entry, following = block[place], block[place + 1]
            is_last = -np.int64((entry ^ following) & ~mask != 0)
            own[np.uint64(entry & mask) >> np.uint64(1)] += is_last & ((entry ^ first) & ~1 == 0)
            first += is_last & (following - first)
        own[(first & mask) >> 1] += (block[-1] ^ first) & ~1 == 0


@kernel
def read_at(
    entries: Integers,
    label_bits: int,
    class_of: Bytes,
    marks: _Marks,
    edges: Integers,
    firsts: Integers,
    before: Floats,
) -> None:
    """For each edge, write the totals of the values `before` it, and the first entry after it.

    An edge is a number of distinct values. `marks` has the place, the edge and the totals of each mark. There are one
    or two classes, and a label of the class `LEFT_OUT` is not counted.
    """
    places, mark_edges, mark_totals = marks
    mask, last_mark = (1 << label_bits) - 1, len(places) - 1
    at = nearest = passed = rows = events = 0
    for index, edge in enumerate(edges):
        if edge < passed:
            nearest, passed = 0, -1
        while nearest < last_mark and mark_edges[nearest + 1] <= edge:
            step = 1
            while nearest + 2 * step <= last_mark and mark_edges[nearest + 2 * step] <= edge:
                step *= 2
            nearest += step
        if passed < mark_edges[nearest]:
            at, passed = places[nearest], mark_edges[nearest]
            events = int(mark_totals[nearest, 1]) if before.shape[1] > 1 else 0
            rows = int(mark_totals[nearest, 0]) + events
        last = _NO_VALUE
        while at < len(entries):
            entry = entries[np.uint64(at)]
            code, value = int(class_of[np.uint64(entry & mask)]), entry & ~mask
            is_kept = 1 - (code >> 7)
            is_new = is_kept & (value != last)
            if passed + is_new > edge:
                break
            # Arithmetic stands in for a branch that cannot be predicted.
            passed, rows, events, at = passed + is_new, rows + is_kept, events + (code & 1), at + 1
            last ^= (last ^ value) & -is_kept
        firsts[index], before[index, -1] = entries[min(at, len(entries) - 1)], events
        before[index, 0] = rows - events


@kernel
def find_edges(entries: Integers, bits: int, class_of: Bytes, marks: _Marks, sizes: Floats, found: Integers) -> None:
    """Replace each block in `found` by its first edge that has so many rows before it. The rest is as in `read_at`."""
    places, mark_edges, mark_totals = marks
    mask = (1 << bits) - 1
    for index, block in enumerate(found):
        at, passed, last = places[block], mark_edges[block], _NO_VALUE
        rows = mark_totals[block, 0] + mark_totals[block, 1]
        while passed < mark_edges[block + 1] and rows * (1 + TOLERANCE) < sizes[index]:
            value, is_kept = entries[at] & ~mask, 1 - (int(class_of[entries[at] & mask]) >> 7)
            passed, rows, at = passed + (is_kept & (value != last)), rows + is_kept, at + 1
            last ^= (last ^ value) & -is_kept
        found[index] = passed


@kernel
def count_values(
    entries: Integers, label_bits: int, class_of: Bytes, weights: Floats | None, firsts: Integers, totals: Floats
) -> int:
    """Write an entry of each distinct value, and add its rows to its `totals`. Returns how many there are."""
    mask, found, last = (1 << label_bits) - 1, -1, _NO_VALUE
    for at in range(len(entries)):
        code, value = class_of[np.uint64(entries[at] & mask)], entries[at] & ~mask
        if code != LEFT_OUT:
            found += value != last
            firsts[np.uint64(found)] = last = value
            totals[np.uint64(found), code] += 1.0 if weights is None else weights[at]
    return found + 1
