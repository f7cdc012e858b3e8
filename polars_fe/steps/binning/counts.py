"""The first stage of every binner: a column becomes its distinct values and their weight in each class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.runtime.memory import large_array


class CountTable(NamedTuple):
    """Sorted distinct `values`, and `weights` with a row per value and a column per class.

    With a binary target, column 0 holds the non-events and column 1 the events. With no target there is one column.
    """

    values: Floats
    weights: Floats


def count_table(
    values: Floats,
    codes: NDArray[np.int8] | None,
    classes: int,
    weights: Floats | None,
    *,
    overwrite: bool = False,
) -> CountTable:
    """Count each distinct value by class, leaving out rows with a NaN value, a negative code or no weight.

    Codes are below `classes`; with no codes every row is in class 0. It may `overwrite` the values.
    """
    from polars_fe.kernels.counts import count_by_hashing

    space = values if overwrite and values.flags.writeable else None
    values = frozen(np.ascontiguousarray(values))
    codes = frozen(np.zeros(len(values), np.int8) if codes is None else np.ascontiguousarray(codes))
    weights = None if weights is None else frozen(np.ascontiguousarray(weights))
    # The kernels check no bounds.
    if len(codes) != len(values) or (weights is not None and len(weights) != len(values)):
        raise ValueError("values, codes and weights differ in length")
    if codes.max(initial=0) >= classes:
        raise ValueError(f"class codes must be below {classes}")

    complete, distinct, totals = count_by_hashing(values, codes, classes, weights)
    if complete:
        order = np.argsort(distinct)
        return CountTable(distinct[order], totals[order])
    if weights is None:
        return (
            _count_two_by_sorting(values, codes, space) if classes == 2 else _count_by_sorting(values, codes, classes)
        )
    return _weigh_by_sorting(values, codes, classes, weights)


def _sort(values: Floats) -> None:
    """In place. numpy takes as long over values that are in order, and the first few show most that are not."""
    if not all((part[:-1] <= part[1:]).all() for part in (values[:100], values)):
        values.sort()


def _count_by_sorting(values: Floats, codes: NDArray[np.int8], classes: int) -> CountTable:
    """Sort each class apart and merge them: numpy sorts values several times faster than it sorts row numbers."""
    from polars_fe.kernels.counts import merge_classes, split_by_class

    grouped = large_array(len(values) + 1)
    spans = split_by_class(values, codes, classes, grouped)
    parts = [grouped[start:end] for start, end in spans]
    for part in parts:
        _sort(part)
    most = _most_distinct(parts)
    distinct, totals = large_array(most), large_array(most, classes)
    found = merge_classes(grouped, spans, distinct, totals)
    return CountTable(distinct[:found], totals[:found])


def _count_two_by_sorting(values: Floats, codes: NDArray[np.int8], space: Floats | None) -> CountTable:
    from polars_fe.kernels.counts import merge_two_classes, split_two_classes

    distinct = large_array(len(values)) if space is None else space
    events = large_array(int(np.count_nonzero(codes)) + 1)
    start, end = split_two_classes(values, codes, distinct, events)
    non_events, events = distinct[start:], events[:end]
    _sort(non_events)
    _sort(events)
    totals = large_array(_most_distinct([non_events, events]), 2)
    found = merge_two_classes(non_events, events, distinct, totals)
    return CountTable(distinct[:found], totals[:found])


def _most_distinct(parts: Sequence[Floats]) -> int:
    """An upper bound, for sorted parts."""
    from polars_fe.kernels.counts import count_runs

    return sum(map(count_runs, parts))


def _weigh_by_sorting(values: Floats, codes: NDArray[np.int8], classes: int, weights: Floats) -> CountTable:
    kept = ~np.isnan(values) & (codes >= 0) & (weights > 0)
    distinct, rows = np.unique(values[kept] + 0.0, return_inverse=True)
    totals = np.zeros((len(distinct), classes))
    np.add.at(totals.reshape(-1), rows * classes + codes[kept], weights[kept])
    return CountTable(distinct, totals)
