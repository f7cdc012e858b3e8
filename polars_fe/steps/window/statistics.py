"""Statistics of the recent past. `Sweep` computes them for many windows at once, here and in the joins."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.column import present
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, SCALARS
from polars_fe.columns.names import Schema, as_list, check_kinds
from polars_fe.columns.rounding import is_rounding_error
from polars_fe.columns.timeline import Timeline, Times
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.protocol.bases.ordered import Seen
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Names, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.threads import Item, Result, parallel_map
from polars_fe.steps.numerics.statistics import (
    IN_TIME,
    PICKED,
    check_statistics,
    quantile_share,
    statistic_dtype,
    suits,
)
from polars_fe.steps.window.base import (
    WindowStep,
    count_between,
    finite_numbers,
    in_decimals_of,
    numbers,
    values_at_rows,
)
from polars_fe.steps.window.spans import Length, Span, listed_lengths, ticks_per_day

_HUGE = 1e70
"""The fourth power of a larger value could overflow."""
_ROWS_FOR_THREADS = 10_000
_NO_ROWS = np.empty(0, np.int64)


class WindowStats(WindowStep, Widening[Seen], accepts=SCALARS):
    """Add `{column}_{stat}_{window}`: a statistic of the rows in [t - window, t), within each `by` entity.

    By default a row sees neither itself, nor rows of the same `time`, nor later ones.

    Missing values are skipped, and infinities are too in all arithmetic. An empty window counts and sums to 0, and is
    otherwise null; so is that of a row with a missing key or time. `std` divides by n - 1, and quantiles are linear.

    In a time zone, "1d" is 23 or 25 hours when the clocks change. A numeric time is exact for integers, Decimals and
    floats of up to nine decimals. A huge value leaves no rounding error once it is out of the window.

    Options:

    - `windows`: One length or a list. Lengths are text such as "12h", "7d" or "3mo" (by the calendar, at most 100
      years), or numbers if `time` is a number.
    - `stats`: One or a list of count, n_unique, sum, mean, median, mode, min, max, range, iqr, std, var, cv, skew,
      kurtosis, percentiles such as q90, first, last, since (the days since the last value) and slope (the trend per
      day). Of values that are equally common, the mode is the least. Text and dates take count, n_unique, mode,
      first, last and since.

    >>> frame = pl.DataFrame({"day": [1, 2, 3, 9], "spent": [10, 20, 60, 5]})
    >>> frame.fe.window_stats("spent", time="day", windows=[7], stats=["mean"])["spent_mean_7"].to_list()
    [None, 10.0, 15.0, 40.0]
    """

    time: str = field()
    windows: Length | Sequence[Length] = ("7d",)
    stats: Names = ("mean",)

    def spans(self) -> list[Span]:
        return [Span.of("windows", window) for window in listed_lengths(self.windows)]

    def check_options(self) -> None:
        super().check_options()
        check_listed("windows", [span.given for span in self.spans()])
        check_statistics(as_list(self.stats), IN_TIME)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        if not all(suits(stat, pl.String()) for stat in as_list(self.stats)):
            check_kinds(columns, schema, NUMBERS_AND_FLAGS)
        count = len(columns) * len(self.spans()) * len(as_list(self.stats))
        self.check_width(count, "take fewer columns, windows or stats")
        super().check_schema(schema, columns)

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        pairs = product(self.spans(), as_list(self.stats))
        return {f"{stat}_{span.given}": statistic_dtype(stat, dtype) for span, stat in pairs}

    def written(self, received: Schema, fitted: Fitted[Seen]) -> list[Output]:
        """`first`, `last` and `mode` keep the dtype that is received."""
        picks = [stat in PICKED for stat in as_list(self.stats)]
        pairs = zip(cycle(picks), self.outputs(received, fitted.columns, None), fitted.outputs)
        return [now if picked else then for picked, now, then in pairs]

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        edges = [(self.horizon(timeline), self.include_current), *((each, False) for each in self._openings(timeline))]
        highs, *lows = parallel_map(lambda edge: timeline.locate(edge[0], inclusive=edge[1]), edges)
        sweep = Sweep(timeline, timeline.rows, timeline.times)
        for name in columns:
            yield from sweep.statistics(arranged[name], as_list(self.stats), lows, highs)

    def oldest(self, timeline: Timeline) -> Times:
        oldest: Times = np.minimum.reduce(self._openings(timeline))
        return oldest

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        return [(timeline.locate(self.oldest(timeline)), self.ends(timeline))]

    def _openings(self, timeline: Timeline) -> list[Times]:
        """For each length in `windows`, the time at which each row's window begins."""
        return [span.before(timeline, gap=self._gap) for span in self.spans()]


class WindowDecay(WindowStep):
    """Add `{column}_decay_{half_life}`: the mean of all earlier values, whose weights halve with each `half_life`.

    Missing and infinite values are skipped.

    Options:

    - `half_life`: The time in which a value's weight halves: a fixed length such as "30d", or a number if `time` is
      one.

    >>> frame = pl.DataFrame({"day": [0, 1, 2], "spent": [30, 60, 0]})
    >>> frame.fe.window_decay("spent", time="day", half_life=1)["spent_decay_1"].to_list()
    [None, 30.0, 50.0]
    """

    time: str = field()
    half_life: Length

    def spans(self) -> list[Span]:
        return [Span.of("half_life", self.half_life)]

    def check_options(self) -> None:
        super().check_options()
        self.spans()[0].check_fixed()

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {f"decay_{self.spans()[0].given}": self.output_dtype(dtype)}

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        from polars_fe.kernels.windows import decayed_means

        half_life, latest = float(self.spans()[0].ticks(timeline)), self.ends(timeline) - 1
        for name in columns:
            means = decayed_means(finite_numbers(arranged[name]), timeline.times, timeline.starts, half_life)
            yield values_at_rows(means, latest, timeline.starts)


class Sweep(NamedTuple):
    """Events that are arranged by entity and time, and the rows that ask for statistics of windows over them.

    In a window verb the events are the asking rows themselves. In a join they are the rows of the other table.
    """

    asking: Timeline
    """The rows that ask. Their `starts` and `stops` are those of their entity among the events."""
    rows: Integers
    """The place of each event in its own frame."""
    times: Times
    arrivals: Integers = _NO_ROWS
    """If events become known late: the events in the order in which they did."""
    arrived: Integers = _NO_ROWS
    """For each asking row, how many of the `arrivals` were known."""

    def locate(self, targets: Times, *, inclusive: bool = False) -> Integers:
        """For each asking row, one past its entity's last event before the target time (or at it)."""
        from polars_fe.kernels.timeline import locate

        return locate(self.times, self.asking.starts, self.asking.stops, targets, inclusive)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`parallel_map`, unless there are so few rows that threads would take longer to start."""
        is_small = len(self.times) + len(self.asking.times) < _ROWS_FOR_THREADS
        return [function(item) for item in items] if is_small else parallel_map(function, items)

    def days(self) -> Floats:
        """For each event, the days since its entity's first. Counted from there, large times lose no precision."""
        firsts = np.zeros(len(self.times) + 1, np.int64)
        firsts[self.asking.starts] = self.asking.starts
        days: Floats = (self.times - self.times[np.maximum.accumulate(firsts[:-1])]) / ticks_per_day(self.asking)
        return days

    def statistics(
        self, column: pl.Series, stats: Sequence[str], lows: Sequence[Integers], highs: Integers
    ) -> list[pl.Series]:
        """Each statistic of the events' `column`, for the windows from each of `lows` to `highs` in turn."""
        values = _Values.of(column, stats)
        windows = [_Windows(self, values, each, highs) for each in lows]
        # One window's statistics build on each other, so they share a thread unless that would leave others idle.
        shares = [list(stats)] if len(lows) >= pl.thread_pool_size() else [[stat] for stat in stats]
        jobs = [(each, share) for each in windows for share in shares]
        found = self.map(lambda job: [job[0].statistic(stat) for stat in job[1]], jobs)
        results = [array for arrays in found for array in arrays]
        return [values.result(stat, array) for stat, array in zip(list(stats) * len(lows), results, strict=True)]


class _Values(NamedTuple):
    """A column, in the forms that the statistics read."""

    column: pl.Series
    present: Flags
    finite: Floats
    """The values, with NaN for infinities. Dates and times have their ranks here."""
    is_finite: Flags
    ranks: Floats
    """Empty unless a statistic needs them."""

    @classmethod
    def of(cls, column: pl.Series, stats: Sequence[str]) -> "_Values":
        is_number = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
        ranks, finite = np.empty(0), finite_numbers(column) if is_number else np.empty(0)
        is_full = is_number and not np.isnan(finite).any()  # Then no query need look for gaps.
        column = column.alias("") if is_full else present(column)
        if column.dtype == pl.Null:
            ranks = numbers(column)
        elif "mode" in stats:
            ranks = numbers((column.cast(pl.String) if column.dtype == pl.Categorical else column).rank("dense"))
        elif "n_unique" in stats or column.dtype.is_temporal():
            ranks = numbers(column.to_physical().rank("dense"))
        finite = finite if is_number else ranks
        is_finite = ~np.isnan(finite)
        return cls(column, is_finite if is_full else column.is_not_null().to_numpy(), finite, is_finite, ranks)

    def result(self, stat: str, array: Any) -> pl.Series:
        found = pl.Series(array, nan_to_null=True)
        if stat in PICKED:
            return self.column.gather(found.cast(pl.Int64))
        if stat in ("min", "max") and self.column.dtype.is_temporal():
            return self.column.drop_nulls().unique().sort().gather(found.cast(pl.Int64) - 1)
        return in_decimals_of(self.column, found) if stat in ("sum", "range") else found


class _Windows:
    """One column in the windows of one length. It runs on a kernel's thread. NaN stands for no result."""

    def __init__(self, sweep: Sweep, values: _Values, lows: Integers, highs: Integers) -> None:
        self._sweep, self._values, self._lows, self._highs = sweep, values, lows, highs
        self._known: dict[str, Any] = {}

    def statistic(self, stat: str) -> Any:
        """The statistic of each window. For one that is `PICKED` it is the number of an event with that value."""
        if stat not in self._known:
            with np.errstate(all="ignore"):
                self._known[stat] = self._find(stat)
        return self._known[stat]

    def _find(self, stat: str) -> Any:
        from polars_fe.kernels import tallies, windows

        values, get = self._values, self.statistic
        match stat:
            case "count":
                return self._count(values.present)
            case "n_unique":
                return self._tally(values.ranks, tallies.DISTINCT).astype(np.int64)
            case "mode":
                known, rows = np.flatnonzero(values.present), np.full(len(values.ranks) + 1, np.nan)
                rows[values.ranks[known].astype(np.int64)] = known
                return rows[np.nan_to_num(self._tally(values.ranks, tallies.MODE)).astype(np.int64)]
            case "sum":
                return self._without_overflow(windows.SUM)
            case "mean":
                counts = self._count(values.is_finite)
                means = get("sum") / counts
                return self._without_overflow(windows.SUM, counts) if np.isinf(means).any() else means
            case "min" | "max":
                return _finite(self._reduce(values.finite, windows.MIN if stat == "min" else windows.MAX))
            case "first" | "last":
                rows = np.where(values.present, np.arange(len(values.present)), np.nan)
                return _finite(self._reduce(rows, windows.MIN if stat == "first" else windows.MAX))
            case "since":
                return self._days_since(get("last"))
            case "range":
                return get("max") - get("min")
            case "iqr":
                return get("q75") - get("q25")
            case "std":
                deviations = self._without_overflow(windows.STD)
                return np.where(is_rounding_error(deviations, get("mean")), 0.0, deviations)
            case "var":
                return get("std") ** 2
            case "cv":
                return _finite(get("std") / get("mean"))
            case "skew" | "kurtosis":
                shapes = self._without_overflow(windows.SKEW if stat == "skew" else windows.KURTOSIS)
                enough = self._count(values.is_finite) >= (3 if stat == "skew" else 4)
                return np.where(enough & (get("std") == 0), 0.0, shapes)
            case "slope":
                return self._without_overflow(windows.SLOPE)
        share = quantile_share(stat)
        assert share is not None
        return self._tally(values.finite, share)

    def _count(self, flags: Flags) -> Integers:
        from polars_fe.kernels.windows import SUM

        if len(self._sweep.arrived):
            return self._reduce(flags.astype(np.float64), SUM).astype(np.int64)
        return self._highs - self._lows if flags.all() else count_between(flags, self._lows, self._highs)

    def _without_overflow(self, operation: int, divisors: Integers | int = 1) -> Floats:
        """A reduction of each window. Where it overflows, it is computed again in larger units."""
        from polars_fe.kernels.windows import KURTOSIS, SKEW

        values = self._values.finite
        result = self._reduce(values, operation) / divisors
        if np.isfinite(result).all() or not (np.abs(values) > _HUGE).any():
            return result
        for unit in (2.0**300, 2.0**600, 2.0**900):
            again = self._reduce(values / unit, operation) / divisors * (1 if operation in (SKEW, KURTOSIS) else unit)
            result = np.where(np.isfinite(result), result, again)
        return result

    def _reduce(self, values: Floats, operation: int) -> Floats:
        from polars_fe.kernels import windows

        asking, _, _, arrivals, arrived = self._sweep
        days = self._sweep.days() if operation == windows.SLOPE else values
        if len(arrived):
            edges = asking.starts, asking.stops, self._lows, self._highs
            return windows.late_windows(values, days, *edges, arrivals, arrived, operation)
        if operation < windows.STD:
            return windows.reduce_windows(values, self._lows, self._highs, operation)
        return windows.window_moments(values, days, self._lows, self._highs, operation)

    def _tally(self, values: Floats, share: float) -> Floats:
        from polars_fe.kernels.tallies import tally_windows

        asking, _, _, arrivals, arrived = self._sweep
        return tally_windows(values, asking.starts, asking.stops, self._lows, self._highs, arrivals, arrived, share)

    def _days_since(self, rows: Floats) -> Floats:
        asking, _, times, *_ = self._sweep
        found, days = ~np.isnan(rows), np.full(len(rows), np.nan)
        days[found] = (asking.times[found] - times[rows[found].astype(np.int64)]) / ticks_per_day(asking)
        return days


def _finite(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values)
