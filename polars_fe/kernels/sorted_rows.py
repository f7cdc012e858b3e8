"""A column's rows as entries that sort by value: a code for the value in the high bits, and a label in the low ones.

numpy sorts numbers several times faster than it sorts row numbers, so the label travels inside the number. There is
room for it because a column uses few of the 2,048 exponents of a float, and those are numbered afresh. An entry is
sorted as a float, and read as an integer.
"""

import numpy as np

from polars_fe.kernels.arrays import Bytes, Flags, Floats, Integers, fetch_early
from polars_fe.kernels.constraints import TOLERANCE
from polars_fe.kernels.jit import inlined, kernel
from polars_fe.kernels.lanes import LANES, ones

EXPONENTS = 1 << 11
LEFT_OUT = 128
"""The class of a label that is not counted."""

_MANTISSA_BITS = 52
_MANTISSA = (1 << _MANTISSA_BITS) - 1
_SIGN = -(1 << 63)
_NO_VALUE = _SIGN  # The bits of -0.0, which no entry has.
_WORD, _AHEAD = (1 << LANES) - 1, 2048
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
            own = 0
            for place in range(len(block)):
                own += block[place] & mask == label
            counts[marks, label] = own
            left -= own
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
    mask, last_mark, nearest = (1 << label_bits) - 1, len(places) - 1, 0
    classes, first_left_out = before.shape[1], len(class_of) + 1
    for label in range(len(class_of) - 1, -1, -1):
        first_left_out = label if class_of[label] == LEFT_OUT else first_left_out
    for index, edge in enumerate(edges):
        nearest = 0 if edge < mark_edges[nearest] else nearest
        while nearest < last_mark and mark_edges[nearest + 1] <= edge:
            step = 1
            while nearest + 2 * step <= last_mark and mark_edges[nearest + 2 * step] <= edge:
                step *= 2
            nearest += step
        at, ahead, waiting = places[nearest], edge - mark_edges[nearest], 1
        events = int(mark_totals[nearest, 1]) if classes > 1 else 0
        rows = int(mark_totals[nearest, 0]) + events
        while at < len(entries):
            kept, odd, ends = _bits_from(entries, at, mask, first_left_out, classes)
            # A value is new at its first row that is kept. The sum carries its start over the rows that are not.
            gaps, starts = ~kept & _WORD, ends << 1 & _WORD | waiting
            carried = gaps + (starts & gaps)
            new, waiting, size = (carried | starts) & kept, (carried | ends << 1) >> LANES, LANES
            if ones(new) > ahead:
                size = 0
                for half in (16, 8, 4, 2, 1):
                    size += half * (ones(new & (1 << size + half) - 1) <= ahead)
            passed = kept & (1 << size) - 1
            rows, events = rows + ones(passed), events + ones(passed & odd) * (classes - 1)
            at, ahead = at + size, ahead - ones(new)
            if size < LANES:
                break
        firsts[index], before[index, -1] = entries[min(at, len(entries) - 1)], events
        before[index, 0] = rows - events


@inlined
def _bits_from(entries: Integers, at: int, mask: int, first_left_out: int, classes: int) -> tuple[int, int, int]:
    """A bit for each of the next entries: whether it is kept, whether its label is odd, and whether it ends a value."""
    kept = odd = ends = 0
    for lane in range(min(LANES, len(entries) - at)):
        entry = entries[np.uint64(at + lane)]
        kept |= int(np.uint64((entry & mask) - first_left_out) >= np.uint64(classes)) << lane
        odd |= (entry & 1) << lane
    for lane in range(min(LANES, len(entries) - at - 1)):
        ends |= int((entries[np.uint64(at + lane)] ^ entries[np.uint64(at + lane + 1)]) & ~mask != 0) << lane
    for line in range(0, 8 * LANES, 64):
        fetch_early(entries.ctypes.data + 8 * at + _AHEAD + line)
    return kept, odd, ends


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
