"""Statistics of the recent past."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from datetime import timedelta
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from polars_fe.core.bases.ordered import Timeline
from polars_fe.core.bases.widening import Widening
from polars_fe.core.columns import Schema
from polars_fe.core.options import check_listed
from polars_fe.core.threads import parallel_map
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.steps.window.base import WindowStep, finite_numbers, numbers, taken
from polars_fe.steps.window.spans import Length, Span

Statistic = Literal["count", "sum", "mean", "min", "max", "std", "median", "q25", "q75"]

_QUANTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}


class WindowStats(WindowStep, Widening[None]):
    """Add `{column}_{stat}_{window}`: a statistic of the rows in [t - window, t), within each `by` entity.

    A row sees neither itself, nor rows of the same `time`, nor later ones, and rows need not be sorted.
    `include_current=True` adds the row, and those of its time that come before it in the input. `gap` moves the window
    back, for outcomes that are known late. Lengths are text such as "12h", "7d" or "3mo" (by the calendar, at most 100
    years), or numbers if `time` is a number. With `by`, names end in `_by_{keys}`; `suffix` comes last.

    Missing values are skipped, and only `count` takes in infinities. An empty window counts and sums to 0, and is
    otherwise null; so is that of a row with a missing key or time. `std` divides by n - 1, and quantiles are linear.

    >>> frame = pl.DataFrame({"day": [1, 2, 3, 9], "spent": [10, 20, 60, 5]})
    >>> frame.fe.window_stats("spent", time="day", windows=[7], stats=["mean"])["spent_mean_7"].to_list()
    [None, 10.0, 15.0, 40.0]
    """

    time: str = field()
    windows: Length | Sequence[Length] = ("7d",)
    stats: Statistic | Sequence[Statistic] = ("mean",)

    def spans(self) -> list[Span]:
        windows = [self.windows] if isinstance(self.windows, str | timedelta | int | float) else self.windows
        return [Span.of("windows", window) for window in windows]

    def check(self) -> None:
        super().check()
        check_listed("windows", [span.given for span in self.spans()])
        check_listed("stats", self._stats)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        self.check_width(len(columns) * len(self.spans()) * len(self._stats), "take fewer columns, windows or stats")
        super().check_schema(schema, columns)

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {
            f"{stat}_{span.given}": pl.Int64() if stat == "count" else self.output_dtype(dtype)
            for span in self.spans()
            for stat in self._stats
        }

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        from polars_fe.kernels.timeline import locate

        horizon = self.horizon(timeline)
        edges = [
            (horizon, self.include_current),
            *((span.before(horizon, timeline.dtype), False) for span in self.spans()),
        ]
        highs, *windows = parallel_map(lambda edge: locate(timeline.times, timeline.starts, *edge), edges)

        def jobs() -> Iterator[Callable[[], Floats | Integers]]:
            for name in columns:
                compute = partial(_statistic, finite_numbers(arranged[name]), ~np.isnan(numbers(arranged[name])))
                yield from (partial(compute, timeline, stat, lows, highs) for lows in windows for stat in self._stats)

        return [pl.Series(each, nan_to_null=True) for each in parallel_map(lambda job: job(), jobs())]

    @property
    def _stats(self) -> Sequence[Statistic]:
        return [self.stats] if isinstance(self.stats, str) else self.stats


class WindowDecay(WindowStep):
    """Add `{column}_decay_{half_life}`: the mean of all earlier values, whose weights halve with each `half_life`.

    `half_life` is a fixed length such as "30d", or a number if `time` is one. Missing and infinite values are skipped.
    `by`, `time`, `include_current` and `gap` are as in `window_stats`.

    >>> frame = pl.DataFrame({"day": [0, 1, 2], "spent": [30, 60, 0]})
    >>> frame.fe.window_decay("spent", time="day", half_life=1)["spent_decay_1"].to_list()
    [None, 30.0, 50.0]
    """

    time: str = field()
    half_life: Length

    def spans(self) -> list[Span]:
        return [Span.of("half_life", self.half_life)]

    def check(self) -> None:
        super().check()
        self.spans()[0].check_fixed()

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {f"decay_{self.spans()[0].given}": self.output_dtype(dtype)}

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        from polars_fe.kernels.windows import decayed_means

        half_life, latest = float(self.spans()[0].ticks(timeline.dtype)), self.ends(timeline) - 1
        for name in columns:
            means = decayed_means(finite_numbers(arranged[name]), timeline.times, timeline.starts, half_life)
            yield taken(means, latest, timeline.starts)


def _statistic(
    values: Floats, present: Flags, timeline: Timeline, stat: Statistic, lows: Integers, highs: Integers
) -> Floats | Integers:
    from polars_fe.kernels import windows

    if stat == "count":
        return _count(present, lows, highs)
    if stat == "std":
        return windows.window_deviations(values, lows, highs)
    if stat in _QUANTILES:
        return windows.window_quantiles(values, timeline.stops, lows, highs, _QUANTILES[stat])
    operation = {"min": windows.MIN, "max": windows.MAX}.get(stat, windows.SUM)
    result = windows.reduce_windows(values, lows, highs, operation)
    if stat == "mean":
        with np.errstate(invalid="ignore"):
            result /= _count(~np.isnan(values), lows, highs)
    elif stat != "sum":
        result[np.isinf(result)] = np.nan
    return result


def _count(flags: Flags, lows: Integers, highs: Integers) -> Integers:
    before = np.zeros(len(flags) + 1, np.int64)
    np.cumsum(flags, out=before[1:])
    return np.subtract(before[highs], before[lows])
