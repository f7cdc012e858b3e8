"""A column's rows as entries that sort by value: a code for the value in the high bits, and a label in the low ones.

numpy sorts numbers several times faster than it sorts row numbers, so the label travels inside the number. There is
room for it because a column uses few of the 2,048 exponents of a float, and those are numbered afresh. An entry is
sorted as a float, and read as an integer.
"""

import numpy as np

from polars_fe.kernels.arrays import Bytes, Flags, Floats, Integers
from polars_fe.kernels.jit import inlined, kernel

EXPONENTS = 1 << 11
_MANTISSA_BITS = 52
_MANTISSA = (1 << _MANTISSA_BITS) - 1
_SIGN = -(1 << 63)
_NO_VALUE = _SIGN  # The bits of -0.0, which no entry has.


@inlined
def _exponent(bits: int) -> np.uint64:
    return np.uint64((bits >> _MANTISSA_BITS) & (EXPONENTS - 1))


@kernel
def find_exponents(values: Floats, used: Flags) -> None:
    for row in range(len(values)):
        used[_exponent(np.float64(values[row]).view(np.int64))] = True


@kernel
def pack(values: Floats, labels: Bytes, label_count: int, label_bits: int, numbers: Integers, entries: Integers) -> int:
    """Write an entry for each row that has a value and a label, and return how many there are.

    `numbers` has the new number of each exponent. `entries` may lie where `values` does.
    """
    found = 0
    for row in range(len(values)):
        value, label = values[row] + 0.0, labels[row]  # Adding 0.0 turns -0.0 into 0.0.
        bits = np.float64(value).view(np.int64)
        size = numbers[_exponent(bits)] << _MANTISSA_BITS | bits & _MANTISSA
        # An unwanted entry is overwritten by the next, which is cheaper than a branch that cannot be predicted.
        entries[np.uint64(found)] = bits & _SIGN | size << label_bits | label
        found += (value == value) & (label < label_count)
    return found


@kernel
def unpack(entries: Integers, label_bits: int, exponents: Integers) -> None:
    """Replace each entry by the bits of its value. `exponents` has the exponent of each number."""
    for at in range(len(entries)):
        size = (entries[at] & ~_SIGN) >> label_bits
        entries[at] = entries[at] & _SIGN | exponents[_exponent(size)] << _MANTISSA_BITS | size & _MANTISSA


@kernel
def mark(
    entries: Integers,
    label_bits: int,
    fold_of: Bytes,
    spacing: int,
    places: Integers,
    counts: Integers,
    alone: Integers,
) -> int:
    """Set a mark at the first new value after every `spacing` entries, and one at each end. Returns how many.

    A mark has its place, the `counts` of each label before it, and how many values before it are in one fold `alone`.
    The last column of `alone` is for the values that are in several folds. All must start as 0.
    """
    several, mask = np.uint8(alone.shape[1] - 1), (1 << label_bits) - 1
    at, marks = 0, 1
    while at < len(entries):
        own_counts, own_alone = counts[marks], alone[marks]
        for label in range(len(own_counts)):
            own_counts[label] = counts[marks - 1, label]
        for fold in range(len(own_alone)):
            own_alone[fold] = alone[marks - 1, fold]
        end = min(at + spacing, len(entries))
        while end < len(entries) and entries[end] >> label_bits == entries[end - 1] >> label_bits:
            end += 1
        block = entries[at:end]
        last, only = block[0] >> label_bits, fold_of[block[0] & mask]
        for entry in block:
            label, value = np.uint64(entry & mask), entry >> label_bits
            own_counts[label] += 1
            is_new, fold = value != last, fold_of[label]
            own_alone[only] += is_new
            only = fold if is_new | (fold == only) else several
            last = value
        own_alone[only] += 1
        places[marks] = at = end
        marks += 1
    return marks


@kernel
def read_at(
    entries: Integers,
    label_bits: int,
    class_of: Bytes,
    marks: tuple[Integers, Integers, Floats],
    edges: Integers,
    firsts: Integers,
    before: Floats,
) -> None:
    """For each edge, write the totals of the values `before` it, and the first entry after it.

    An edge is a number of distinct values. `marks` has the place, the edge and the totals of each mark. A label whose
    class is past the last is left out.
    """
    places, mark_edges, mark_totals = marks
    classes, mask = before.shape[1], (1 << label_bits) - 1
    counts = np.empty(classes + 1, np.int64)
    at, passed, nearest = 0, -1, 0
    for index, edge in enumerate(edges):
        if edge < passed or mark_edges[min(nearest + 4, len(places) - 1)] <= edge:
            nearest, passed, beyond = 0, -1, len(places)
            while beyond - nearest > 1:
                middle = (nearest + beyond) // 2
                nearest, beyond = (middle, beyond) if mark_edges[middle] <= edge else (nearest, middle)
        while nearest + 1 < len(places) and mark_edges[nearest + 1] <= edge:
            nearest += 1
        if passed < mark_edges[nearest]:
            at, passed = places[nearest], mark_edges[nearest]
            for code in range(classes):
                counts[code] = mark_totals[nearest, code]
        last = _NO_VALUE
        while at < len(entries):
            entry = entries[np.uint64(at)]
            code, value = class_of[np.uint64(entry & mask)], entry >> label_bits
            is_kept = code < classes
            is_new = is_kept & (value != last)
            if passed + is_new > edge:
                break
            counts[code] += 1
            passed += is_new
            last = value if is_kept else last
            at += 1
        firsts[index] = entries[min(at, len(entries) - 1)]
        for code in range(classes):
            before[index, code] = counts[code]


@kernel
def count_values(
    entries: Integers, label_bits: int, class_of: Bytes, weights: Floats | None, firsts: Integers, totals: Floats
) -> None:
    """Write the first entry of each distinct value, and add its rows to `totals`. Labels are as in `read_at`."""
    classes, mask = totals.shape[1], (1 << label_bits) - 1
    found, last = -1, _NO_VALUE
    for at in range(len(entries)):
        entry = entries[at]
        code, value = class_of[np.uint64(entry & mask)], entry >> label_bits
        if code < classes:
            found += value != last
            firsts[np.uint64(found)], last = entry, value
            totals[np.uint64(found), code] += 1.0 if weights is None else weights[at]
