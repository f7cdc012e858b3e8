"""Statistics of the recent past."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import is_rounding_error
from polars_fe.columns.timeline import Timeline, Times
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.runtime.threads import parallel_map
from polars_fe.step.bases.ordered import Seen
from polars_fe.step.bases.widening import Widening
from polars_fe.step.options import check_listed
from polars_fe.steps.window.base import WindowStep, count_between, finite_numbers, in_decimals_of, numbers, taken
from polars_fe.steps.window.spans import Length, Span

Statistic = Literal["count", "sum", "mean", "min", "max", "std", "median", "q25", "q75"]

_QUANTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}
_LARGE_UNIT = 2.0**600


class WindowStats(WindowStep, Widening[Seen]):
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

        edges = [(self.horizon(timeline), self.include_current), *((each, False) for each in self._openings(timeline))]
        highs, *windows = parallel_map(lambda edge: locate(timeline.times, timeline.starts, *edge), edges)

        def jobs() -> Iterator[Callable[[], Floats | Integers]]:
            for name in columns:
                compute = partial(_without_overflow, finite_numbers(arranged[name]), ~np.isnan(numbers(arranged[name])))
                yield from (partial(compute, timeline, stat, lows, highs) for lows in windows for stat in self._stats)

        made = [(name, stat) for name in columns for _ in windows for stat in self._stats]
        for (name, stat), values in zip(made, parallel_map(lambda job: job(), jobs()), strict=True):
            result = pl.Series(values, nan_to_null=True)
            yield in_decimals_of(arranged[name], result) if stat == "sum" else result

    def oldest(self, timeline: Timeline) -> Times:
        oldest: Times = np.minimum.reduce(self._openings(timeline))
        return oldest

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        from polars_fe.kernels.timeline import locate

        return [(locate(timeline.times, timeline.starts, self.oldest(timeline), False), self.ends(timeline))]

    def _openings(self, timeline: Timeline) -> list[Times]:
        """For each window, the time at which each row's begins."""
        return [span.before(timeline, gap=None if self._gap.is_zero else self._gap) for span in self.spans()]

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

        half_life, latest = float(self.spans()[0].ticks(timeline)), self.ends(timeline) - 1
        for name in columns:
            means = decayed_means(finite_numbers(arranged[name]), timeline.times, timeline.starts, half_life)
            yield taken(means, latest, timeline.starts)


def _without_overflow(values: Floats, present: Flags, timeline: Timeline, stat: Statistic, *edges: Integers) -> Any:
    """`_statistic`, taken again in larger units for the windows in which it overflowed."""
    result = _statistic(values, present, timeline, stat, *edges)
    if (
        stat in ("std", "mean", "sum")
        and max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)) > 1e150
    ):
        with np.errstate(over="ignore"):
            again = _statistic(values / _LARGE_UNIT, present, timeline, stat, *edges) * _LARGE_UNIT
        result = np.where(np.isfinite(result), result, again)
    return result


def _statistic(
    values: Floats, present: Flags, timeline: Timeline, stat: Statistic, lows: Integers, highs: Integers
) -> Floats | Integers:
    from polars_fe.kernels import windows

    if stat == "count":
        return count_between(present, lows, highs)
    if stat == "std":
        deviations = windows.window_deviations(values, lows, highs)
        return np.where(is_rounding_error(deviations, values[highs - 1]), 0.0, deviations)
    if stat in _QUANTILES:
        return windows.window_quantiles(values, timeline.stops, lows, highs, _QUANTILES[stat])
    operation = {"min": windows.MIN, "max": windows.MAX}.get(stat, windows.SUM)
    result = windows.reduce_windows(values, lows, highs, operation)
    if stat == "mean":
        with np.errstate(invalid="ignore"):
            result /= count_between(~np.isnan(values), lows, highs)
    elif stat != "sum":
        result[np.isinf(result)] = np.nan
    return result
