"""How each step may be spread over a cluster."""

from enum import Enum, auto
from typing import Any

from polars_fe.errors import FeatureError
from polars_fe.step.bases import KernelStep, StatisticStep
from polars_fe.step.bases.column import FixedStep
from polars_fe.step.bases.ordered import OrderedStep
from polars_fe.step.protocol import Fitted, Step
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.pooling import Pooling
from polars_fe.steps.clean.columns import Drop, DropConstant, DropIds, Keep
from polars_fe.steps.derive.base import Construction
from polars_fe.steps.derive.formulas import Derive
from polars_fe.steps.derive.groups import GroupStats
from polars_fe.steps.encode.frequency import CountingEncoder
from polars_fe.steps.encode.indicators import IndicatorEncoder
from polars_fe.steps.encode.ordinal import EncodeOrdinal
from polars_fe.steps.encode.target import EncodeTarget
from polars_fe.steps.impute.missing import DropMissingColumns, DropMissingRows
from polars_fe.steps.impute.random import ImputeRandom
from polars_fe.steps.outliers.fences import OutlierDrop
from polars_fe.steps.parse.dates import ParseDates
from polars_fe.steps.parse.numbers import ParseNumbers
from polars_fe.steps.parse.timestamps import ParseTimestamps
from polars_fe.steps.reduce.linear import Projecting, ReduceLda
from polars_fe.steps.scale.curves import ScaleLog
from polars_fe.steps.scorecard.step import Scorecard
from polars_fe.steps.select.best import SelectVariance
from polars_fe.steps.select.redundancy import SelectUncorrelated, SelectVif
from polars_fe.steps.select.scores.step import ScoreFeatures
from polars_fe.steps.select.stability import SelectStable


class Route(Enum):
    CLIENT = auto()
    """The fit runs on the client: it reads nothing, or only through the context's cluster."""
    EACH_COLUMN = auto()
    """A worker fits each column, and the states are joined."""
    ONE_WORKER = auto()
    """One worker fits all the columns, which it streams or holds a few at a time."""


_READS_NOTHING = (FixedStep, Construction, Derive, Keep, Drop, DropMissingRows, ParseTimestamps)
_AGGREGATES = (StatisticStep, OutlierDrop, GroupStats)
_KERNELS = (KernelStep, BinningStep, Pooling, ScoreFeatures, SelectVariance)
_MOMENTS = (Projecting, SelectVif)
_CLASSES: dict[Route, tuple[type[Step[Any]], ...]] = {
    Route.CLIENT: (*_READS_NOTHING, *_AGGREGATES, *_KERNELS, *_MOMENTS),
    Route.EACH_COLUMN: (
        *(CountingEncoder, EncodeOrdinal, ParseDates, ParseNumbers, ScaleLog),
        *(DropConstant, DropIds, DropMissingColumns),
    ),
    Route.ONE_WORKER: (OrderedStep, IndicatorEncoder, ImputeRandom, SelectUncorrelated, SelectStable, Scorecard),
}
# By `fit` rather than by class: a subclass with a `fit` of its own may read its frame in any way.
_ROUTES = {cls.fit: route for route, classes in _CLASSES.items() for cls in classes}


def route_of(step: Step[Any]) -> Route:
    if type(step).fit not in _ROUTES:
        problem = "cannot be fitted on a cluster, as what it learns neither merges across files nor splits by column"
        raise FeatureError(f"{problem}; use `pipe.fit` on one machine, and then `dask.transform`", verb=step.verb)
    # These two read a frame of their own making.
    if isinstance(step, ReduceLda) or (isinstance(step, GroupStats) and "frequency" in step.stats):
        return Route.ONE_WORKER
    return _ROUTES[type(step).fit]


def learns_from_counts(step: Step[Any]) -> bool:
    """Whether equal rows may stand as one row with their total weight."""
    return isinstance(step, BinningStep | EncodeTarget) or (isinstance(step, ScoreFeatures) and step.method == "iv")


def needs_other_rows(fitted: Fitted[Any]) -> bool:
    """Whether `transform` of a row does."""
    step = fitted.step
    return step.ordered and not fitted.idle and not (isinstance(step, ImputeRandom) and step.using)


def trains_row_by_row(fitted: Fitted[Any]) -> bool:
    """Whether `transform_training` of a row depends on that row alone."""
    plain = (Step.transform_training, DropMissingRows.transform_training, OutlierDrop.transform_training)
    return fitted.idle or (type(fitted.step).transform_training in plain and not needs_other_rows(fitted))
