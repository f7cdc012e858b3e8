"""Times one verb on one table, on each surface, beside its yardstick."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl
from polars.testing import assert_frame_equal

import polars_fe as fe
from benchmarks.surfaces.calls import Call, Skip
from benchmarks.surfaces.plain import COLUMNS, FRAMES, by_hand
from benchmarks.surfaces.tables import DTYPES, Size, generate

PLAIN, FRAME = "plain polars", "its frame form"
# A call is repeated until its runs have taken this long.
ENOUGH_SECONDS = 0.03
MOST_RUNS = 3
# A verb gets no table on which a call is expected to take longer.
SLOW_SECONDS = 0.15
COMPARED_ROWS = 5_000
TARGETS = {"frame": 1.5, "lazy": 1.5, "expression": 1.5, "pipeline": 2, "over": 2}

Run = Callable[[], pl.DataFrame]


@dataclass(frozen=True)
class Timing:
    seconds: float
    answer: pl.DataFrame


@dataclass(frozen=True)
class Result:
    verb: str
    variant: str
    table: str
    surface: str
    size: Size
    seconds: float
    yardstick: str = ""
    ratio: float | None = None
    agrees: bool | None = None

    @property
    def target(self) -> float | None:
        """The greatest ratio that a fill, a fence or a scaler may have on the tall table."""
        is_judged = self.table == "tall" and self.yardstick == PLAIN and _has_target(self.verb, self.variant)
        if not is_judged or (self.surface == "over" and not self.verb.startswith("scale_")):
            return None
        return TARGETS[self.surface]


@dataclass(frozen=True)
class Bench:
    clock: Callable[[], float]
    dtype: str | None
    most_runs: int = MOST_RUNS
    shrinks: bool = True

    def time(self, run: Run) -> Timing:
        """The best of a few runs. The caller has warmed the call up."""
        times: list[float] = []
        while len(times) < self.most_runs and sum(times) < ENOUGH_SECONDS:
            start = self.clock()
            result = run()
            times.append(self.clock() - start)
        return Timing(min(times), result.gather_every(max(1, result.height // COMPARED_ROWS)))

    def table(self, call: Call, size: Size, variant: str) -> pl.DataFrame:
        if self.dtype:
            own = generate(call.kind, Size(1, 1), None, nulls=False).dtypes[0]
            if not (own.is_numeric() if DTYPES[self.dtype].is_numeric() else own == pl.String):
                raise Skip(f"its columns cannot be {self.dtype}")
        return generate(call.kind, size, self.dtype, nulls=variant != "no nulls")

    def affordable(self, call: Call, size: Size, variant: str) -> Size:
        """The whole size if the verb has a target or is quick, and otherwise a tenth, a hundredth or a thousandth."""
        sizes = list(dict.fromkeys(size.divided(factor) for factor in (1_000, 100, 10, 1)))
        if not self.shrinks or (_has_target(call.verb, variant) and call.verb in {**COLUMNS, **FRAMES}):
            sizes = [size]
        before = None
        for each in sizes:
            run = call.on("frame", self.table(call, each, variant))
            seconds = replace(self, most_runs=1).time(run).seconds
            if each == size:
                break
            if self._would_be_slow(seconds, before):  # The first run may have loaded a kernel.
                seconds = replace(self, most_runs=1).time(run).seconds
            if self._would_be_slow(seconds, before):
                break
            before = seconds
        return each

    @staticmethod
    def _would_be_slow(seconds: float, before: float | None) -> bool:
        """Whether a call on the next table would be. `before` is the time on the last, which shows the fixed cost."""
        growth = 0 if before is None else max(seconds - before, 0)
        return seconds + 10 * growth > SLOW_SECONDS

    def surfaces(
        self, call: Call, variant: str, table: str, size: Size, surfaces: Sequence[str]
    ) -> Iterator[Result | tuple[str, str]]:
        """For each surface a result, or else the surface and the reason that it was skipped."""
        size = self.affordable(call, size, variant)
        frame = self.table(call, size, variant)
        yardsticks: dict[bool, tuple[str, Timing]] = {}
        for surface in surfaces:
            over = surface == "over"
            # Under `.over()` the groups multiply the cost of each column.
            own = replace(call, most_columns=min(call.most_columns or 2, 2)) if over else call
            try:
                if over and ("by" in call.options or table == "wide" or variant != "plain"):
                    raise Skip("`.over()` is timed on two columns, with nulls, and without `by` or weights")
                run = own.on(surface, frame)
                if over not in yardsticks:
                    yardsticks[over] = self._yardstick(own, frame, over=over)
                name, other = yardsticks[over]
                is_yardstick = (name, surface) == (FRAME, "frame")
                if self.shrinks and name == FRAME and not is_yardstick and other.seconds > 3 * SLOW_SECONDS:
                    raise Skip("its own work hides the cost of a surface; `--full` times it all the same")
                timing = other if is_yardstick else self.time(run)
                if timing.seconds > max(ENOUGH_SECONDS, 2 * other.seconds):  # Its only run may have loaded a kernel.
                    timing = min(timing, self.time(run), key=lambda each: each.seconds)
            except (Skip, fe.FeatureError) as reason:
                yield surface, str(reason)
                continue
            shape = replace(size, columns=len(own.columns(frame)))
            result = Result(call.verb, variant, table, surface, shape, timing.seconds)
            if not is_yardstick:
                agrees = None if over and name == FRAME else _agree(timing.answer, other.answer)
                ratio = timing.seconds / other.seconds if other.seconds else math.inf
                result = replace(result, yardstick=name, ratio=ratio, agrees=agrees)
            yield result

    def _yardstick(self, call: Call, frame: pl.DataFrame, *, over: bool) -> tuple[str, Timing]:
        if forms := by_hand(call, frame, over=over):
            return PLAIN, min(map(self.time, forms), key=lambda timing: timing.seconds)
        return FRAME, self.time(call.on("frame", frame))


def _agree(ours: pl.DataFrame, other: pl.DataFrame) -> bool:
    """Whether the new and the changed columns are the same. An expression cannot drop the columns that it read."""
    if not set(other.columns) <= set(ours.columns):
        return False
    is_single = pl.Float32 in [*ours.dtypes, *other.dtypes]
    tolerance = 1e-3 if is_single else 1e-7
    try:
        assert_frame_equal(ours[other.columns], other, check_dtypes=False, rel_tol=tolerance, abs_tol=tolerance)
    except AssertionError:
        return False
    return True


def _has_target(verb: str, variant: str) -> bool:
    """Plain polars fills a column without nulls in no time, as it does not look for NaN. So that is not judged."""
    if verb.startswith("impute_"):
        return variant in ("plain", "groups")
    return verb.startswith(("outlier_", "scale_")) and variant != "weights"
