"""How well a score ranks: AUC, Gini, KS and the lift table."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS, NUMBERS_AND_FLAGS, SCALARS
from polars_fe.columns.names import as_list, check_kinds, check_present
from polars_fe.columns.target import Event, read_labels
from polars_fe.kernels.arrays import Floats
from polars_fe.reports.grouping import By, Grouping
from polars_fe.runtime.frames import Frame, read
from polars_fe.step.options import Within
from polars_fe.steps.binning.counts import CountTable, count_table
from polars_fe.steps.binning.evidence import sum_between

Higher = Literal["safer", "riskier"]


def evaluate(
    frame: Frame,
    score: str,
    *,
    target: str,
    higher: Higher,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """The `count`, `events`, `auc`, `gini` and `ks` of a score, for each group of `by`.

    `higher` says which way the score points. Tied scores count half. Rows without a score or a target are left out,
    and a group that lacks a class has null figures.

    >>> df = pl.DataFrame({"score": [500, 550, 600, 650], "bad": [1, 0, 1, 0]})
    >>> df.fe.evaluate("score", target="bad", higher="safer").row(0, named=True)
    {'count': 4, 'events': 2, 'auc': 0.75, 'gini': 0.5, 'ks': 0.5}
    """

    def summarize(table: CountTable) -> dict[str, Floats]:
        whole, passed = table.weights.sum(axis=0), _shares_passed(table.weights)
        auc = ks = np.nan
        if whole.all():
            auc = np.trapezoid(np.append(0, passed[:, 1]), np.append(0, passed[:, 0]))
            ks = np.abs(passed[:, 1] - passed[:, 0]).max()
        figures = {"count": whole.sum(), "events": whole[1], "auc": auc, "gini": 2 * auc - 1, "ks": ks}
        return {name: np.array([figure]) for name, figure in figures.items()}

    return _ranked(summarize, frame, score, target, higher, event, weight, by)


def gains(
    frame: Frame,
    score: str,
    *,
    target: str,
    higher: Higher,
    bins: Annotated[int, Within(1, 100_000)] = 10,
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """The lift table: at most `bins` bands of about equal count, riskiest first. Equal scores share a band.

    `lower` and `upper` are a band's least and greatest score. `lift` is its event rate over that of all rows, and
    `gain` is the share of all events in it and the bands before. The other options are those of `evaluate`.

    >>> df = pl.DataFrame({"score": [500, 550, 600, 650], "bad": [1, 1, 0, 0]})
    >>> df.fe.gains("score", target="bad", higher="safer", bins=2).select("upper", "lift", "gain").rows()
    [(550.0, 2.0, 1.0), (650.0, 0.0, 1.0)]
    """

    def summarize(table: CountTable) -> dict[str, Floats]:
        sizes = table.weights.sum(axis=1)
        # A score goes to the band that holds the middle of its rows.
        band = (bins * (sizes.cumsum() - sizes / 2) / sizes.sum()).astype(np.int64).clip(max=bins - 1)
        starts = np.unique(band, return_index=True)[1]
        totals = sum_between(table.weights, starts[1:])[: len(starts)]
        counts, events, passed = totals.sum(axis=1), totals[:, 1], _shares_passed(totals)
        share = counts / counts.sum()
        return {
            "band": np.arange(1, len(starts) + 1),
            "lower": np.minimum.reduceat(table.values, starts),
            "upper": np.maximum.reduceat(table.values, starts),
            "count": counts,
            "share": share,
            "events": events,
            "event_rate": events / counts,
            "lift": events / events.sum() / share,
            "cumulative_share": share.cumsum(),
            "gain": passed[:, 1],
            "cumulative_lift": passed[:, 1] / share.cumsum(),
            "ks": np.abs(passed[:, 1] - passed[:, 0]),
        }

    return _ranked(summarize, frame, score, target, higher, event, weight, by)


def _shares_passed(totals: Floats) -> Floats:
    """The share of non-events and of events in each row and those before."""
    passed = totals.cumsum(axis=0)
    return np.asarray(passed / passed[-1:])


def _ranked(
    summarize: Callable[[CountTable], dict[str, Floats]],
    frame: Frame,
    score: str,
    target: str,
    higher: Higher,
    event: Event | None,
    weight: str | None,
    by: By,
) -> pl.DataFrame:
    """Summarize each group's count table of scores, riskiest first."""
    schema, grouping = frame.collect_schema(), Grouping.of(frame, by)
    for names, kinds in [([score], NUMBERS_AND_FLAGS), ([target], SCALARS), (as_list(weight), NUMBERS)]:
        check_present(names, schema)
        check_kinds(names, schema, kinds)
    rows = read(grouping.plan, [score, target, *as_list(weight), *grouping.keys])
    labels = read_labels(rows, target=target, event=event, weight=weight, kinds={"binary"})
    arrays = {"score": rows[score].cast(pl.Float64), "code": labels.codes, "weight": labels.weights}

    def of_group(part: pl.DataFrame) -> pl.DataFrame:
        weights = None if weight is None else part["weight"].to_numpy()
        table = count_table(part["score"].to_numpy(), part["code"].to_numpy(), 2, weights)
        if higher == "riskier":
            table = CountTable(table.values[::-1], table.weights[::-1])
        with np.errstate(invalid="ignore", divide="ignore"):
            summary = pl.DataFrame(summarize(table), nan_to_null=True)
        return summary if weight else summary.cast({"count": pl.Int64, "events": pl.Int64})

    return grouping.each(pl.DataFrame(arrays | {key: rows[key] for key in grouping.keys}), of_group)
