"""Time a verb of every family at ten times the rows and ten times the columns, and print the ratios in Markdown."""

import argparse
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import repeat

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks import report

FACTOR = 10
QUICK_ROWS = 3_000
FEATURES = cs.starts_with("x")
INPUTS = FEATURES | cs.by_name("u", "v")
TARGET = {"target": "bad"}
METHOD = (
    "Each cell is fit / transform: the time at ten times the size over the time at the base size. Under a hard shape, "
    "both tables have that shape and the rows grow. Bold is over the limit; a dash is a stage too short to judge."
)
# Under this, at the larger size, a stage is only its fixed costs.
SHORTEST_SECONDS = 0.02

# Each shape rewrites the plain table, whose values repeat and whose rows fall into a thousand groups.
SHAPES: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "plain": lambda frame: frame.with_columns(INPUTS.round(2)),
    "all distinct": lambda frame: frame,
    "99% one value": lambda frame: frame.with_columns(INPUTS ** (pl.col("time") % 100 == 0).cast(int)),
    "sorted": lambda frame: frame.sort("x0").with_columns(INPUTS.sort(), pl.col("time").sort()),
    "2 rows a group": lambda frame: frame.with_columns(group=pl.col("time") // 2),
    "piles": lambda frame: frame.with_columns(INPUTS.ceil()),
}
VALUES = ("all distinct", "99% one value", "sorted")
GROUPS = ("2 rows a group",)
POINTS = (*VALUES, "piles")


@dataclass(frozen=True)
class Case:
    """A verb, its options and its base size."""

    verb: str
    options: dict[str, object]
    rows: int
    shapes: tuple[str, ...] = VALUES
    columns: int = 2
    searches: bool = False
    # Why the job itself is more than linear in columns, which squares the limit on its fit, and on a search.
    quadratic: str = ""
    text: bool = False

    @property
    def limit(self) -> int:
        return 16 if self.searches else 13

    @property
    def column_limits(self) -> tuple[int, int]:
        fit = self.limit**2 if self.quadratic else self.limit
        return fit, fit if self.searches else self.limit

    def table(self, shape: str, rows: int, columns: int) -> pl.DataFrame:
        frame = SHAPES[shape](generate(rows, columns))
        return frame.with_columns(FEATURES.cast(pl.String) if self.text else []).rechunk()

    def stages(self, frame: pl.DataFrame) -> list[Callable[[], object]]:
        """Fit, then transform. A report has one stage."""
        if self.verb == "profile":
            return [fe.on(frame.select(FEATURES)).profile]
        if self.verb == "score_features":
            return [partial(getattr(fe.on(frame), self.verb), FEATURES, **self.options)]
        pipeline = fe.Pipeline()
        if self.verb == "scorecard":
            pipeline = pipeline.bin_quantile(FEATURES, target="bad", output="woe")
        pipeline = getattr(pipeline, self.verb)(FEATURES, **self.options)
        return [partial(pipeline.fit, frame, progress=False), partial(pipeline.transform, frame)]


class Yardstick(Case):
    """Group means in plain polars, which show what outgrowing the processor's caches costs any program."""

    def stages(self, frame: pl.DataFrame) -> list[Callable[[], object]]:
        means = frame.lazy().group_by("group").agg(FEATURES.mean())
        return [means.collect, frame.lazy().join(means.collect().lazy(), on="group", maintain_order="left").collect]


CASES = [
    Yardstick("polars group_by / join", {}, 200_000, GROUPS),
    Case("impute_median", {}, 500_000),
    Case("impute_group_mean", {"by": "group"}, 200_000, GROUPS),
    Case("impute_interpolate", {"by": "group", "time": "time"}, 100_000, ("sorted", *GROUPS)),
    Case("impute_knn", {"using": ["u", "v"]}, 30_000, POINTS, searches=True),
    Case("impute_model", {"using": ["u", "v"]}, 100_000, ("99% one value",)),
    Case("parse_numbers", {}, 50_000, text=True),
    Case("outlier_clip", {}, 300_000),
    Case("outlier_knn", {}, 30_000, POINTS, searches=True, quadratic="no tree helps in many dimensions"),
    Case("outlier_lof", {}, 10_000, POINTS, searches=True, quadratic="no tree helps in many dimensions"),
    Case("bin_quantile", {}, 200_000),
    Case("bin_chimerge", TARGET, 200_000),
    Case("bin_ks", TARGET, 300_000),
    Case("bin_optimal", TARGET, 300_000),
    Case("encode_target", TARGET, 50_000, text=True),
    Case("scale_standard", {}, 1_000_000, ()),
    Case("scale_boxcox", {}, 100_000),
    Case("derive_rows", {"stats": ["mean", "std", "max"], "name": "row"}, 200_000, ()),
    Case("group_stats", {"by": "group", "stats": ["mean", "median"]}, 200_000, GROUPS),
    Case("window_stats", {"by": "group", "time": "day", "windows": ["30d"]}, 100_000, ("sorted", *GROUPS)),
    Case("score_features", {**TARGET, "method": "spearman"}, 100_000),
    Case("select_best", {**TARGET, "method": "iv", "k": 1}, 200_000, ("all distinct",)),
    Case("select_uncorrelated", {}, 100_000, (), columns=5, quadratic="a correlation for each pair"),
    Case("reduce_pca", {"components": 2}, 100_000, (), columns=5, quadratic="a covariance for each pair"),
    Case("scorecard", TARGET, 100_000, (), columns=3, quadratic="a Hessian entry for each pair"),
    Case("profile", {}, 200_000),
]


@lru_cache(maxsize=1)
def generate(rows: int, columns: int) -> pl.DataFrame:
    """Positive, distinct features with a few gaps; two predictors; a target; a group; a shuffled time."""
    rng = np.random.default_rng(0)
    u, v = rng.standard_normal((2, rows))
    order = rng.permutation(rows)
    frame = pl.DataFrame({"u": u, "v": v, "time": order, "group": rng.integers(0, 1000, rows)})
    features = {f"x{i}": np.exp(0.4 * u + rng.random(rows)) for i in range(columns)}
    for values in features.values():
        values[rng.integers(0, rows, rows // 100)] = np.nan
    return frame.with_columns(
        *(pl.Series(name, values, nan_to_null=True) for name, values in features.items()),
        bad=pl.Series(u + rng.logistic(size=rows) > 2),
        day=(pl.col("time") * 365 // rows).cast(pl.Date),
    )


def best_times(stages: list[Callable[[], object]], clock: Callable[[], float], repeats: int) -> list[float]:
    def seconds(stage: Callable[[], object]) -> float:
        start = clock()
        stage()
        return clock() - start

    # Every transform follows a new fit, so that an index built on first use is counted at both sizes.
    runs = [[seconds(stage) for stage in stages] for _ in range(repeats)]
    return [min(times) for times in zip(*runs, strict=True)]


def cell(small: list[float], large: list[float], limits: Iterable[int]) -> str:
    def ratio(before: float, after: float, limit: int) -> str:
        if after < SHORTEST_SECONDS:
            return "-"
        return f"**{after / before:.1f}**" if after > limit * before else f"{after / before:.1f}"

    return " / ".join(map(ratio, small, large, limits))


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def measure(case: Case, rows: int, clock: Callable[[], float], repeats: int) -> str:
    def times(shape: str, rows: int, columns: int, repeats: int) -> list[float]:
        return best_times(case.stages(case.table(shape, rows, columns)), clock, repeats)

    # The extra run at the base size warms the kernels, whose loading would flatter every ratio.
    small = {shape: times(shape, rows, case.columns, repeats + 1) for shape in ("plain", *case.shapes)}
    longer = {
        shape: cell(before, times(shape, FACTOR * rows, case.columns, repeats), repeat(case.limit))
        for shape, before in small.items()
    }
    wider = cell(small["plain"], times("plain", rows, FACTOR * case.columns, repeats), case.column_limits)
    milliseconds = " / ".join(f"{1000 * seconds:.0f}" for seconds in small["plain"])
    start = [f"`{case.verb}`", f"{rows:,} x {case.columns}", milliseconds, str(case.limit)]
    return line([*start, wider + " †" * bool(case.quadratic), *(longer.get(shape, "") for shape in SHAPES)])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke run on small tables, whose figures mean nothing")
    parser.add_argument("--cpu", action="store_true", help="compare CPU time, for tuning on a busy machine")
    parser.add_argument("--repeats", type=int, default=3, help="runs at the larger size, of which the best counts")
    parser.add_argument("--scale", type=int, default=1, help="start from this many times the base rows")
    parser.add_argument("-k", dest="keyword", default="", help="run only the verbs whose name has this text")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.keyword in case.verb]
    if not cases:
        parser.error(f"no verb has {arguments.keyword!r} in its name")
    clock = time.process_time if arguments.cpu else time.perf_counter
    titles = ["verb", "base size", "base ms", "limit", "columns", "rows", *list(SHAPES)[1:]]
    print(report.machine(), METHOD, line(titles), sep="\n\n")
    print(line("---" for _ in titles))
    for case in cases:
        rows, repeats = (QUICK_ROWS, 1) if arguments.quick else (case.rows * arguments.scale, arguments.repeats)
        print(measure(case, rows, clock, repeats), flush=True)
    if notes := [f"`{case.verb}`: {case.quadratic}" for case in cases if case.quadratic]:
        print(f"\n† The job itself is more than linear in columns, so the limit there is squared. {'; '.join(notes)}.")


if __name__ == "__main__":
    main()
