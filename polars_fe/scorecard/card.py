"""What a scorecard learns, how it scores rows, and how its points are rounded."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Flags, Floats
from polars_fe.ops import models
from polars_fe.ops.core import FLOAT, Op, as_op, case
from polars_fe.ops.tables import each_value
from polars_fe.records import Record
from polars_fe.runtime.tasks import Parts
from polars_fe.scorecard.logistic import Design, p_value, row_totals
from polars_fe.scorecard.table import BASE, contents_of
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import LevelGroups

Woe = TypeVar("Woe", Floats, Op, float)


_USUAL_SHARE = 0.05
"""The least that an ordinary bin holds by default."""
_PAST_HALF = 1e-7


class Characteristic(Record):
    """One column of the card. Its points are `base + slope × WOE`, unless they are rounded or overridden."""

    bins: Bins
    base: float
    slope: float
    best_woe: float
    """What reasons are measured from, unless there is a `reference`."""
    rounded: bool = False
    overrides: Sequence[tuple[float, float]] = ()
    """Pairs of a WOE and its points."""
    reference: float | None = None
    """The WOE of the mean or of a profile."""
    from_mean: bool = False
    sign: int = 1
    """-1 where fewer points are safer."""
    usual_share: float | None = None
    """The share of the rows from which a missing or special bin can be the best one. With None it never is."""
    lists_contents: bool = False
    """Whether its table says what each bin `holds`. The bins of a pair hold no values of a column."""

    @classmethod
    def of(cls, bins: Bins, base: float, slope: float) -> "Characteristic":
        best_woe = float(bins.evidence[_attainable(bins, _USUAL_SHARE)].min())
        return cls(bins=bins, base=base, slope=slope, best_woe=best_woe, usual_share=_USUAL_SHARE)

    @property
    def is_flat(self) -> bool:
        return not (self.slope or self.overrides)

    @property
    def baseline(self) -> float:
        """The points that reasons are measured from."""
        by_bin = self.points(self.bins.evidence)
        if self.from_mean and (self.rounded or self.overrides):
            return float(np.average(by_bin, weights=self.bins.counts))
        if self.reference is None and self.overrides:
            given = self.bins.ordinary & np.isin(self.bins.evidence, [own for own, _ in self.overrides])
            return self.sign * float((self.sign * by_bin[_attainable(self.bins, self.usual_share) | given]).max())
        return float(self.points(self.best_woe if self.reference is None else self.reference))

    def points(self, woe: Woe) -> Woe:
        points: Any = self.base + self.slope * woe
        if isinstance(woe, Op):
            points = (points + 0.5).floor() if self.rounded else points
            return case([(woe.eq(own), given) for own, given in self.overrides], points)
        points = np.floor(points + 0.5) if self.rounded else points
        for own, given in self.overrides:
            points = np.where(woe == own, given, points)
        result: Any = points if isinstance(woe, np.ndarray) else float(points)
        return result  # type: ignore[no-any-return]

    def shortfall(self, woe: Op) -> Op:
        """The points lost beside the baseline."""
        if self.rounded or self.overrides:
            return (self.baseline - each_value(woe, self.points)) * self.sign
        return self.sign * self.slope * ((self.best_woe if self.reference is None else self.reference) - woe)

    def table(self) -> pl.DataFrame:
        """The binner's table with `points`, and with a line for unseen levels if no bin takes them."""
        partition = self.bins.partition
        unlisted = isinstance(partition, LevelGroups) and (partition.pool is None or not partition.pools_new)
        table = self.bins.table(unlisted=unlisted)
        evidence = self.bins.shown_evidence[: table.height]
        points = pl.Series("points", self.points(evidence), nan_to_null=True)
        table = table.with_columns(points.cast(pl.Int64) if self.rounded else points)
        if self.lists_contents:
            table = table.with_columns(holds=pl.Series(contents_of(self.bins)[: table.height], dtype=pl.String))
        if not self.overrides:
            return table
        return table.with_columns(overridden=pl.Series(np.isin(evidence, [own for own, _ in self.overrides])))


def _attainable(bins: Bins, usual_share: float | None) -> Flags:
    """The bins that reasons may be measured from: the ordinary ones, and any other that many applicants are in.

    Having no default on record is a usual state. A rare code is not, and its points would give everyone that reason.
    """
    filled, usual = bins.counts > 0, bins.ordinary
    if usual_share is not None:
        usual = usual | (bins.counts >= usual_share * bins.counts.sum())
    return filled & usual if (filled & usual).any() else filled


class Card(Record):
    """The state of a scorecard."""

    characteristics: dict[str, Characteristic]
    estimates: pl.DataFrame
    bands: Bins
    """The deciles of the training scores, for monitoring."""
    base_points: float | None = None
    """The base points, if they are shown apart from those of the columns."""
    path: pl.DataFrame | None = None
    carried: Sequence[str] | None = None
    """See `FinalStep.carried`."""
    event_rate: float | None = None
    """The rate that it was last recalibrated to, if one was given."""

    @property
    def fit(self) -> str | None:
        """How its points came about. Early files do not say."""
        return self.estimates["fit"][0] if "fit" in self.estimates else None

    @property
    def total(self) -> str:
        """The name of the sum of the points."""
        return "prediction" if self.bands.kind == "continuous" else "score"

    def selection(self) -> pl.DataFrame:
        if self.path is None:
            raise FeatureError("this card takes all its columns; give the scorecard `select=`")
        return self.path.clone()

    def coefficients(self) -> pl.DataFrame:
        """The intercept and each column's `coefficient`, `std_error`, `p_value` and `vif`, and how the `fit` was made.

        A coefficient held at 0 has no standard error or p-value, and a constant column has no VIF.
        """
        return self.estimates.clone()

    def points(self, woe: Mapping[str, Op]) -> dict[str, Op]:
        """Each column's points, and then the base points."""
        points = {name: each_value(woe[name], part.points) for name, part in self.characteristics.items()}
        return points if self.base_points is None else {**points, BASE: as_op(self.base_points, FLOAT)}

    def score(self, points: Mapping[str, Op]) -> Op:
        """The sum of the points, in the same order as in `row_totals`, so that a score is the same to the last bit."""
        baselines = [part.baseline for part in self.characteristics.values()]
        baselines += [] if self.base_points is None else [self.base_points]
        return models.Scorecard(dtype=FLOAT, operands=tuple(points.values()), names=list(points), baselines=baselines)


def estimates_table(names: list[str], coefficients: Floats, std_errors: Floats, vifs: Floats, fit: str) -> pl.DataFrame:
    p_values = np.array([p_value(z) for z in coefficients / std_errors])
    figures = {"coefficient": coefficients, "std_error": std_errors, "p_value": p_values, "vif": vifs}
    return pl.DataFrame({"column": ["(intercept)", *names], **figures, "fit": fit}).fill_nan(None)


def whole_points(
    parts: Mapping[str, Characteristic],
    base_points: float | None,
    rows: Parts[Design],
    scale: tuple[float, float],
    rate: float | None = None,
) -> tuple[dict[str, Characteristic], float | None]:
    """These columns and base points, rounded so that the mean probability of `rows` stays, or comes to `rate`.

    `rows` have each column's WOE, and `scale` is the score at even odds and the points per unit of log-odds. The errors
    of plain rounding add up, so the points that are nearest to a half go the other way until the errors cancel. Every
    bin gets one of the two whole numbers beside its points, and a column's bins keep their order.
    """
    from scipy.special import expit

    even_score, factor = scale

    def totals(block: Design) -> tuple[list[Floats], Floats, Floats]:
        pairs = zip(parts.values(), block.values, strict=True)
        exact, codes = [replace(part, rounded=False).points(woe) for part, woe in pairs], list(block.codes)
        if base_points is not None:
            exact.append(np.array([base_points]))
            codes.append(np.zeros(len(block.weights), np.uint8))
        rounded = [np.floor(each + 0.5) for each in exact]
        unrounded, nearest = (expit((even_score - row_totals(codes, each)) / factor) for each in (exact, rounded))
        # How far the expected events fall for one more point in a row.
        slopes = block.weights * nearest * (1 - nearest) / abs(factor)
        effects = [np.bincount(own, slopes, len(each)) for each, own in zip(exact, codes, strict=True)]
        return exact, np.array([np.sum(block.weights * each) for each in (1, unrounded, nearest)]), np.hstack(effects)

    (exact, *_), sums, by_bin = zip(*rows.map(totals).results(), strict=True)
    weight, unrounded, nearest = np.sum(sums, axis=0)
    effects = np.split(sum(by_bin), np.cumsum([*map(len, exact)])[:-1])
    excess = float(nearest - (unrounded if rate is None else rate * weight))
    shifts = _shifts(exact, effects, abs(excess), 1 if excess * factor > 0 else -1)

    rounded = {}
    for (name, part), shift in zip(parts.items(), shifts, strict=False):
        overrides = [(woe, _whole(given + shift)) for woe, given in part.overrides]
        rounded[name] = replace(part, base=part.base + shift, overrides=overrides, rounded=True)
    return rounded, None if base_points is None else _whole(base_points + shifts[-1])


def _whole(points: float) -> float:
    return float(np.floor(points + 0.5))


def _shifts(exact: list[Floats], effects: list[Floats], error: float, direction: int) -> list[float]:
    """For each column, what to add to its points before they are rounded: under a half, in this direction.

    `effects` say how much of the `error` goes when a bin is rounded the other way.
    """
    moves = []
    for column, points in enumerate(exact):
        distances = 0.5 - direction * (points - np.floor(points + 0.5))
        distinct, places = np.unique(distances.round(8), return_inverse=True)
        for distance, effect in zip(distinct, np.bincount(places, effects[column]), strict=True):
            if distance + _PAST_HALF < 0.5 and effect > 0:
                moves.append((float(distance), column, float(effect)))
    shifts = [0.0] * len(exact)
    too_far: dict[int, tuple[float, float]] = {}
    for distance, column, effect in sorted(moves):
        if column in too_far or effect > error:
            too_far.setdefault(column, (effect, distance))
        else:
            shifts[column], error = direction * (distance + _PAST_HALF), error - effect
    if too_far:
        column = min(too_far, key=too_far.__getitem__)
        effect, distance = too_far[column]
        if effect - error < error:
            shifts[column] = direction * (distance + _PAST_HALF)
    return shifts
