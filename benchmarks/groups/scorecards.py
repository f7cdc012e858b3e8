"""Coarse classing, cards, selection and two-way bins."""

from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

import polars_fe as fe
from benchmarks.data import LOANS, NUMERIC, Table
from benchmarks.groups.binning import SORT, sort
from benchmarks.jobs import Call, Faster, Job, Quality, Within


def candidates(rows: int) -> pl.DataFrame:
    """A hundred columns, of which twenty matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, rows))
    risk = np.linspace(0.05, 0.5, 20) @ x[:20] - 2.5
    columns = {f"x{place}": column for place, column in enumerate(x)}
    return pl.DataFrame({**columns, "bad": (rng.random(rows) < 1 / (1 + np.exp(-risk))).astype(np.int8)})


def crossed(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, rows))
    return pl.DataFrame(
        {"a": a, "b": b, "bad": (rng.random(rows) < 1 / (1 + np.exp(2 - a / 2 - a * b / 2))).astype(np.int8)}
    )


def our_bins(limits: dict[str, float], table: Table) -> Call:
    frame = table.polars([*NUMERIC, "bad"])
    return lambda: fe.Pipeline().bin_optimal(NUMERIC, target="bad", **limits).fit(frame, progress=False)


def woe_bins(verb: str = "bin_optimal") -> fe.Pipeline:
    return getattr(fe.Pipeline(target="bad"), verb)(cs.all(), output="woe")


def our_card(table: Table, verb: str = "bin_optimal") -> Call:
    frame = table.polars([*NUMERIC, "bad"])
    return lambda: woe_bins(verb).scorecard().fit(frame, progress=False)


def our_stepwise(table: Table) -> Call:
    """It includes the bins, out of fold too. The peer is given the WOE."""
    frame = table.polars()
    return lambda: woe_bins().scorecard(select="stepwise").fit(frame, progress=False)


def toad_stepwise(table: Table) -> Call:
    from toad.selection import stepwise

    frame = woe_bins().fit_transform(table.polars(), progress=False).to_pandas()
    return lambda: stepwise(frame, target="bad")


def our_pair(table: Table) -> Call:
    frame = table.polars()
    return lambda: frame.fe.bin_pair(["a", "b"], target="bad")["a_x_b"]


def optbinning_pair(table: Table) -> Call:
    from optbinning import OptimalBinning2D

    a, b, bad = (column.to_numpy() for column in table.polars())
    return lambda: OptimalBinning2D(max_n_bins=10, min_bin_size=0.05).fit(a, b, bad).transform(a, b)


def information_value(table: Table, woe: np.ndarray) -> float:
    counts = table.polars(["bad"]).group_by(bin=pl.Series(np.ravel(woe))).agg(events=pl.sum("bad"), rows=pl.len())
    events, others = counts["events"].to_numpy(), (counts["rows"] - counts["events"]).to_numpy()
    events, others = events / events.sum(), others / others.sum()
    return float((events - others) @ np.log(events / others))


JOBS = [
    Job(
        "`bin_optimal` fit with `min_events`, `max_pvalue` and `round_cuts`, {rows} × 20",
        LOANS,
        partial(our_bins, {"min_events": 50, "max_pvalue": 0.05, "round_cuts": 2}),
        {"without them": partial(our_bins, {})},
        [Within(1.5)],
    ),
    Job("bins and a default `scorecard`, five folds, {rows} × 20", LOANS, our_card, {SORT: sort}, [Within(7)]),
    Job(
        "`bin_joint` and a default `scorecard`, {rows} × 20",
        LOANS.with_rows(1_000_000),
        partial(our_card, verb="bin_joint"),
        {"with `bin_optimal`": our_card},
    ),
    Job(
        "bins and stepwise selection, {rows} × 100",
        Table(candidates, 200_000),
        our_stepwise,
        {"toad": toad_stepwise},
        [Faster(60)],
        run_once=True,
    ),
    Job(
        "`bin_pair`, {rows} rows",
        Table(crossed, 1_000_000),
        our_pair,
        {"optbinning": optbinning_pair},
        [Faster(10), Quality("IV", information_value, 0.322)],  # 99% of optbinning's, which is shown too.
    ),
]
