"""A column's rows as entries that sort by value: a code for the value in the high bits, and a label in the low ones.

numpy sorts numbers several times faster than it sorts row numbers, so the label travels inside the number. There is
room for it because a column uses few of the 2,048 exponents of a float, and those are numbered afresh. An entry is
sorted as a float, and read as an integer.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from polars_fe.kernels.arrays import Bytes, Floats, Integers, Words, fetch_early
from polars_fe.kernels.jit import inlined, kernel

EXPONENTS = 1 << 11
LEFT_OUT = 128
"""The class of a label that is not counted."""

_MANTISSA_BITS = 52
_MANTISSA = (1 << _MANTISSA_BITS) - 1
_SIGN = -(1 << 63)
_NO_VALUE = _SIGN  # The bits of -0.0, which no entry has.
_AHEAD = 4096


@inlined
def _exponent(bits: np.int64) -> np.int64:
    return (bits >> _MANTISSA_BITS) & (EXPONENTS - 1)


@kernel
def exponent_range(values: Floats) -> tuple[int, int]:
    """The exponents just under and just over those of all ordinary values. They stand for 0 and for infinity."""
    low, high = EXPONENTS - 1, 0
    for row in range(len(values)):
        exponent = int(_exponent(np.float64(values[row]).view(np.int64)))
        # The exponents of 0 and of infinity wrap round to the other end, and so move no limit.
        low, high = min(low, (exponent - 1) & (EXPONENTS - 1)), max(high, (exponent + 1) & (EXPONENTS - 1))
    return min(low, high - 1), high


@kernel
def pack(values: Floats, labels: Bytes, count: int, label_bits: int, low: int, high: int, entries: Integers) -> int:
    """Write an entry for each row that has a value and a label under `count`, and return how many there are.

    `low` and `high` are the `exponent_range`. `entries` may lie where `values` does. It goes from the last row to the
    first, so that the entry which fills a gap is never a gap itself.
    """
    found, block = len(values), np.empty(64, np.int64)
    for start in range((len(values) - 1) // 64 * 64, -1, -64):
        own_values, own_labels, own_entries, gaps = values[start : start + 64], labels[start:], entries[start:], 0
        for line in range(0, 512, 64):
            fetch_early(values.ctypes.data + 8 * start - _AHEAD + line)
        for row in range(len(own_values)):
            value, label = own_values[row] + 0.0, own_labels[row]  # Adding 0.0 turns -0.0 into 0.0.
            bits = np.float64(value).view(np.int64)
            number = min(max(int(_exponent(bits)), low), high) - low + 1
            block[row] = bits & _SIGN | (number << _MANTISSA_BITS | bits & _MANTISSA) << label_bits | label
            gaps |= int((value != value) | (label >= count)) << (63 - row)  # The last row is the lowest bit.
        for row in range(len(own_values)):
            own_entries[row] = block[row]
        while gaps:  # Their order is of no account, so the last entry fills each gap.
            found -= 1
            own_entries[np.uint64(63 - trailing_zeros(gaps))] = entries[np.uint64(found)]
            gaps &= int(np.int64(np.uint64(gaps) - np.uint64(1)))
    return found


@kernel
def unpack(entries: Integers, label_bits: int, low: int, high: int) -> None:
    """Replace each entry by the bits of its value."""
    for at in range(len(entries)):
        size = (entries[at] & ~_SIGN) >> label_bits
        exponent = int(_exponent(size)) + low - 1
        exponent = 0 if exponent == low else EXPONENTS - 1 if exponent == high else exponent
        entries[at] = entries[at] & _SIGN | exponent << _MANTISSA_BITS | size & _MANTISSA


@kernel
def split_into_bits(entries: Integers, planes: Words) -> None:
    """Write a bit for each entry: in the last plane whether its value is new, and in the others those of its label."""
    label_bits = len(planes) - 1
    for word in range((len(entries) + 63) // 64):
        block, before = entries[64 * word : 64 * word + 64], entries[max(64 * word - 1, 0) :]
        for line in range(0, 512, 64):
            fetch_early(entries.ctypes.data + 512 * word + _AHEAD + line)
        for plane in range(label_bits):
            bits = 0
            for lane in range(len(block)):
                bits |= (block[lane] >> plane & 1) << lane
            planes[plane, word] = bits
        bits, later = 0, block if word else block[1:]
        for lane in range(len(later)):
            bits |= int((later[lane] ^ before[lane]) >> label_bits != 0) << lane
        planes[label_bits, word] = bits if word else bits << 1 | 1


@kernel
def keep_firsts(new: Words, kept: Words) -> None:
    """Move the bit of each `new` value on to its first entry that is `kept`. A value without one loses it."""
    waiting = np.uint64(0)
    for word in range(len(new)):
        gaps, starts = ~kept[word], new[word] | waiting
        carried = gaps + (starts & gaps)  # The sum carries a bit over the gaps.
        new[word], waiting = (carried | starts) & kept[word], np.uint64(carried < gaps)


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
