"""Statistics of the recent past."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from itertools import cycle

import numpy as np
import polars as pl

from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.timeline import Timeline, Times
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.bases.ordered import Seen
from polars_fe.protocol.bases.widening import Widening
from polars_fe.protocol.options import Names, check_listed
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.threads import parallel_map
from polars_fe.steps.numerics.statistics import IN_TIME, check_statistics, statistic_dtype
from polars_fe.steps.window.base import WindowStep, finite_numbers, taken
from polars_fe.steps.window.spans import Length, Span, listed_lengths
from polars_fe.steps.window.sweep import Sweep


class WindowStats(WindowStep, Widening[Seen]):
    """Add `{column}_{stat}_{window}`: a statistic of the rows in [t - window, t), within each `by` entity.

    By default a row sees neither itself, nor rows of the same `time`, nor later ones.

    Missing values are skipped, and infinities are too in all arithmetic. An empty window counts and sums to 0, and is
    otherwise null; so is that of a row with a missing key or time. `std` divides by n - 1, and quantiles are linear.

    Options:

    - `windows`: One length or a list. Lengths are text such as "12h", "7d" or "3mo" (by the calendar, at most 100
      years), or numbers if `time` is a number.
    - `stats`: One or a list of count, n_unique, sum, mean, median, min, max, range, iqr, std, var, cv, skew, kurtosis,
      percentiles such as q90, first, last, since (the days since the last value) and slope (the trend per day).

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
        self.check_width(
            len(columns) * len(self.spans()) * len(as_list(self.stats)), "take fewer columns, windows or stats"
        )
        super().check_schema(schema, columns)

    def features(self, dtype: pl.DataType) -> dict[str, pl.DataType]:
        return {
            f"{stat}_{span.given}": statistic_dtype(stat, dtype)
            for span in self.spans()
            for stat in as_list(self.stats)
        }

    def written(self, received: Schema, fitted: Fitted[Seen]) -> list[Output]:
        """`first` and `last` keep the dtype that is received."""
        picks = [stat in ("first", "last") for stat in as_list(self.stats)]
        pairs = zip(cycle(picks), self.outputs(received, fitted.columns, None), fitted.outputs)
        return [now if picked else then for picked, now, then in pairs]

    def along(self, arranged: pl.DataFrame, timeline: Timeline, columns: Sequence[str]) -> Iterable[pl.Series]:
        edges = [(self.horizon(timeline), self.include_current), *((each, False) for each in self._openings(timeline))]
        highs, *lows = parallel_map(lambda edge: timeline.locate(edge[0], inclusive=edge[1]), edges)
        for name in columns:
            yield from Sweep(timeline, timeline.rows, timeline.times).statistics(
                arranged[name], as_list(self.stats), lows, highs
            )

    def oldest(self, timeline: Timeline) -> Times:
        oldest: Times = np.minimum.reduce(self._openings(timeline))
        return oldest

    def ranges(self, timeline: Timeline) -> list[tuple[Integers, Integers]]:
        return [(timeline.locate(self.oldest(timeline)), self.ends(timeline))]

    def _openings(self, timeline: Timeline) -> list[Times]:
        """For each window, the time at which each row's begins."""
        return [span.before(timeline, gap=None if self._gap.is_zero else self._gap) for span in self.spans()]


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
            yield taken(means, latest, timeline.starts)
