"""How well a score ranks the outcomes, group by group. Every table on a score starts from `by_group`."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.dtypes import NUMBERS, NUMBERS_AND_FLAGS, SCALARS
from polars_fe.columns.names import as_list, check_kinds, check_present
from polars_fe.columns.target import Event, is_event, read_labels
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.kernels.arrays import Flags, Floats, Integers
from polars_fe.runtime.frames import Frame, read
from polars_fe.steps.binning.partitions import rounded
from polars_fe.steps.binning.tables import CountTable
from polars_fe.steps.binning.tally import count_table

Higher = Literal["safer", "riskier"]
Figures = Mapping[str, Any]
"""A report's columns, as arrays or single numbers. NaN becomes null."""

Z_95 = 1.959963984540054


class Scored(NamedTuple):
    """The rows of one group: its scores and other numbers, its outcomes and its weights."""

    numbers: list[Floats]
    codes: NDArray[np.int8]
    """1 for an event, 0 for a non-event, and -1 where the outcome is not known."""
    given_weights: Floats | None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.codes)) if self.given_weights is None else self.given_weights

    def where(self, rows: Flags) -> "Scored":
        weights = None if self.given_weights is None else self.given_weights[rows]
        return Scored([each[rows] for each in self.numbers], self.codes[rows], weights)

    def complete(self) -> "Scored":
        """The rows that have an outcome, a weight and every number."""
        return self.where((self.codes >= 0) & (self.weights > 0) & ~np.isnan(self.numbers).any(axis=0))

    def counted(self, higher: Higher, place: int = 0) -> CountTable:
        """The non-events and events at each value of a score, riskiest first."""
        table = count_table(self.numbers[place], self.codes, 2, self.given_weights)
        return CountTable(table.values[::-1], table.weights[::-1]) if higher == "riskier" else table

    def places_in(self, table: CountTable, higher: Higher, place: int = 0) -> Integers:
        """For each row, the place of its score in the table that `counted` gave."""
        return np.searchsorted(-risk_sign(higher) * table.values, -risk_sign(higher) * self.numbers[place])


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

    `score` and `target` name the columns of scores and of binary outcomes. `higher` says what a higher score means:
    `"safer"` or `"riskier"`. `event` is the value of the target that counts as the event, by default 1 or True.
    `weight` is the column that says how many rows each row counts for.

    `auc_lower` and `auc_upper` are DeLong's 95% interval. Tied scores count half. Rows without a score or a target are
    left out, and a group that lacks a class has null figures.

    >>> df = pl.DataFrame({"score": [500, 550, 600, 650], "bad": [1, 0, 1, 0]})
    >>> df.fe.evaluate("score", target="bad", higher="safer").select("count", "auc", "gini", "ks").row(0)
    (4, 0.75, 0.5, 0.5)
    """

    def summarize(rows: Scored) -> Figures:
        totals = rows.counted(higher).weights
        whole, passed = totals.sum(axis=0), shares_passed(totals)
        auc = ks = error = math.nan
        if whole.all():
            auc = float(np.trapezoid(np.append(0, passed[:, 1]), np.append(0, passed[:, 0])))
            ks = np.abs(passed[:, 1] - passed[:, 0]).max()
            error = _standard_error(_placements(totals), totals)
        lower, upper = np.clip([auc - Z_95 * error, auc + Z_95 * error], 0, 1)
        figures = {"count": whole.sum(), "events": whole[1], "auc": auc, "gini": 2 * auc - 1, "ks": ks}
        return {**figures, "auc_lower": lower, "auc_upper": upper}

    return by_group(summarize, frame, [score], target, event, weight, by)


def compare_scores(
    frame: Frame,
    scores: Sequence[str],
    *,
    target: str,
    higher: Higher | tuple[Higher, Higher],
    event: Event | None = None,
    weight: str | None = None,
    by: By = None,
) -> pl.DataFrame:
    """DeLong's test of the two columns in `scores`, on the rows that have both. `higher` may be a pair.

    The `difference` is `auc_second` less `auc_first`. It has a 95% interval, `lower` to `upper`, and a two-sided
    `p_value`. `target`, `event`, `weight` and `by` are as in `evaluate`.

    >>> df = pl.DataFrame({"old": [1, 2, 3, 4], "new": [1, 3, 2, 4], "bad": [1, 0, 1, 0]})
    >>> df.fe.compare_scores(["old", "new"], target="bad", higher="safer").select("auc_first", "difference").row(0)
    (0.75, 0.25)
    """
    ways = both_ways(scores, higher)

    def summarize(rows: Scored) -> Figures:
        rows = rows.complete()
        totals = rows.weights[:, None] * (rows.codes[:, None] == [0, 1])
        whole, placed = totals.sum(axis=0), []
        for place, way in enumerate(ways):
            table = rows.counted(way, place)
            placed.append(_placements(table.weights)[rows.places_in(table, way, place)])
        first, second = (each[:, 1] @ totals[:, 1] / whole[1] if whole.all() else math.nan for each in placed)
        difference, error = np.float64(second - first), _standard_error(placed[1] - placed[0], totals)
        return {
            "count": whole.sum(),
            "events": whole[1],
            "auc_first": first,
            "auc_second": second,
            "difference": difference,
            "lower": difference - Z_95 * error,
            "upper": difference + Z_95 * error,
            "p_value": 1.0 if difference == 0 else math.erfc(abs(difference) / error / math.sqrt(2)),
        }

    return by_group(summarize, frame, scores, target, event, weight, by)


def by_group(
    summarize: Callable[[Scored], Figures],
    frame: Frame,
    numbers: Sequence[str],
    target: str | None,
    event: Event | None,
    weight: str | None,
    by: By,
) -> pl.DataFrame:
    """A table of the figures that `summarize` gives for each group. `numbers` name the scores and any other amounts."""
    schema, grouping = frame.collect_schema(), Grouping.of(frame, by)
    for names, kinds in [(numbers, NUMBERS_AND_FLAGS), (as_list(target), SCALARS), (as_list(weight), NUMBERS)]:
        check_present(names, schema)
        check_kinds(names, schema, kinds)
    rows = read(grouping.plan, list(dict.fromkeys([*numbers, *as_list(target), *as_list(weight), *grouping.keys])))
    codes, weights = _outcomes(rows, target, event, weight)
    arrays = {f"number {place}": rows[name].cast(pl.Float64) for place, name in enumerate(numbers)}

    def of_group(part: pl.DataFrame) -> pl.DataFrame:
        own = None if weight is None else part["weight"].to_numpy()
        with np.errstate(invalid="ignore", divide="ignore"):
            figures = summarize(Scored([part[name].to_numpy() for name in arrays], part["code"].to_numpy(), own))
        columns = np.broadcast_arrays(*map(np.atleast_1d, figures.values()))
        summary = pl.DataFrame(dict(zip(figures, columns, strict=True)), nan_to_null=True)
        return summary if weight else summary.cast({name: pl.Int64 for name in ("count", "events") if name in summary})

    keys = {key: rows[key] for key in grouping.keys}
    return grouping.each(pl.DataFrame({**arrays, "code": codes, "weight": weights, **keys}), of_group)


def risk_sign(higher: Higher) -> int:
    """The factor that turns a score into one that rises with the risk."""
    return 1 if higher == "riskier" else -1


def both_ways(scores: Sequence[str], higher: Higher | tuple[Higher, Higher]) -> tuple[Higher, Higher]:
    """Which way each of two scores points."""
    if len(scores) != 2:
        raise FeatureError(f"`scores` must name two columns; got {quote(scores)}")
    return (higher, higher) if isinstance(higher, str) else higher


def _outcomes(
    rows: pl.DataFrame, target: str | None, event: Event | None, weight: str | None
) -> tuple[Any, Floats | None]:
    """The `codes` and weights of the rows. Unlike a fit, a table takes a sample with one class or none."""
    outcomes = pl.repeat(None, rows.height, dtype=pl.Boolean, eager=True) if target is None else rows[target].alias("")
    outcomes = outcomes.fill_nan(None) if outcomes.dtype.is_float() else outcomes
    if outcomes.drop_nulls().n_unique() > 1:
        labels = read_labels(rows, target=target, event=event, weight=weight, kinds={"binary"})
        return labels.codes, labels.weights
    with error_context(column=target):
        codes = is_event(outcomes, event).cast(pl.Int8).fill_null(-1).to_numpy()
    return codes, read_labels(rows, target=None, event=None, weight=weight, kinds=()).weights


def as_held(frame: Frame, score: str, numbers: float | Sequence[float]) -> Floats:
    """The numbers at the precision of the score's column, so that a score on a cut-off equals it."""
    return rounded(np.atleast_1d(numbers), float32=frame.collect_schema().get(score) == pl.Float32)


def shares_passed(totals: Floats) -> Floats:
    """The share of non-events and of events in each row and those before."""
    passed = totals.cumsum(axis=0)
    return np.asarray(passed / passed[-1:])


def _placements(totals: Floats) -> Floats:
    """For a non-event and an event at each score, the share of the other class that it is rightly ranked against."""
    middles = shares_passed(totals) - totals / totals.sum(axis=0) / 2
    return np.column_stack([middles[:, 1], 1 - middles[:, 0]])


def _standard_error(placements: Floats, totals: Floats) -> float:
    whole = totals.sum(axis=0)
    squares = (totals * (placements - (totals * placements).sum(axis=0) / whole) ** 2).sum(axis=0)
    return float(np.sqrt((squares / (whole - 1) / whole).sum())) if (whole > 1).all() else math.nan
