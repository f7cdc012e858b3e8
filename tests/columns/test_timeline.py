"""Rows are arranged as a plain stable sort arranges them, whether or not they come in order."""

import numpy as np
import polars as pl
import pytest

from polars_fe.columns.timeline import Timeline


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
@pytest.mark.parametrize("count", [0, 1, 2, 300])
@pytest.mark.parametrize("order", ["sorted", "by entity alone", "first row last", "shuffled"])
def test_rows_are_arranged_and_restored(order, count, dtype):
    rng = np.random.default_rng(count)
    pairs = list(zip(rng.integers(0, 4, count).tolist(), rng.integers(-9, 9, count).tolist(), strict=True))
    if order != "shuffled":
        pairs.sort(key=lambda pair: pair[0] if order == "by entity alone" else pair)
    if order == "first row last":
        pairs = pairs[1:] + pairs[:1]
    entities, times = [entity for entity, _ in pairs], [time for _, time in pairs]

    timeline = Timeline.of_codes(np.array(entities, np.int64), np.array(times, dtype), pl.Int64())

    rows = sorted(range(count), key=pairs.__getitem__)
    assert timeline.rows.tolist() == rows
    assert timeline.times.tolist() == [times[row] for row in rows]
    assert timeline.starts.tolist() == [sum(other < entities[row] for other in entities) for row in rows]
    assert timeline.stops.tolist() == [sum(other <= entities[row] for other in entities) for row in rows]
    restored = timeline.restore([pl.Series("x", timeline.rows), pl.Series("x", timeline.times)])
    assert [(each.name, each.to_list()) for each in restored] == [("x", list(range(count))), ("x", times)]
