"""Feature engineering for polars. Importing this module adds `.fe` to frames, expressions and Series."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.version import VERSION

if TYPE_CHECKING:
    from polars_fe.automatic import auto
    from polars_fe.columns.column import Column
    from polars_fe.evaluation.multiple_imputation import pool
    from polars_fe.fitted_step import FittedStep
    from polars_fe.namespaces import on
    from polars_fe.ops.core import Op, case
    from polars_fe.ops.tables import bucketize, interpolate, look_up
    from polars_fe.pipeline import Pipeline, segmented
    from polars_fe.protocol.bases.column import ColumnStep, StatelessStep
    from polars_fe.protocol.bases.kernel import KernelStep
    from polars_fe.protocol.bases.matrix import MatrixStep
    from polars_fe.protocol.bases.ordered import OrderedStep
    from polars_fe.protocol.bases.removing import DroppedColumns, Dropping
    from polars_fe.protocol.bases.statistic import StatisticStep
    from polars_fe.protocol.outputs import Output
    from polars_fe.protocol.roles import Role
    from polars_fe.protocol.step import Fitted, Step
    from polars_fe.protocol.traits import Traits
    from polars_fe.records import Record
    from polars_fe.runtime.config import Config
    from polars_fe.steps.binning.binner import Binner
    from polars_fe.steps.binning.supervised import SupervisedBinner
    from polars_fe.storage.file import replacing
    from polars_fe.summaries.aggregates import MAX, MEAN, MEDIAN, MIN, MODE, STD, SUM, Aggregate, quantile

__version__ = VERSION
__all__ = [
    "MAX",
    "MEAN",
    "MEDIAN",
    "MIN",
    "MODE",
    "STD",
    "SUM",
    "Aggregate",
    "Binner",
    "Column",
    "ColumnStep",
    "Config",
    "DroppedColumns",
    "Dropping",
    "FeatureError",
    "Fitted",
    "FittedStep",
    "KernelStep",
    "MatrixStep",
    "Op",
    "OrderedStep",
    "Output",
    "Pipeline",
    "Record",
    "Role",
    "StatelessStep",
    "StatisticStep",
    "Step",
    "SupervisedBinner",
    "Traits",
    "auto",
    "bucketize",
    "case",
    "interpolate",
    "look_up",
    "on",
    "pool",
    "quantile",
    "replacing",
    "segmented",
]

# The vocabulary and numpy load on first use, so that the import costs little more than polars' own.
_HOMES = {
    "automatic": ("auto",),
    "columns.column": ("Column",),
    "evaluation.multiple_imputation": ("pool",),
    "fitted_step": ("FittedStep",),
    "namespaces": ("on",),
    "ops.core": ("Op", "case"),
    "ops.tables": ("bucketize", "interpolate", "look_up"),
    "pipeline": ("Pipeline", "segmented"),
    "protocol.bases.column": ("ColumnStep", "StatelessStep"),
    "protocol.bases.kernel": ("KernelStep",),
    "protocol.bases.matrix": ("MatrixStep",),
    "protocol.bases.ordered": ("OrderedStep",),
    "protocol.bases.removing": ("DroppedColumns", "Dropping"),
    "protocol.bases.statistic": ("StatisticStep",),
    "protocol.outputs": ("Output",),
    "protocol.roles": ("Role",),
    "protocol.step": ("Fitted", "Step"),
    "protocol.traits": ("Traits",),
    "records": ("Record",),
    "runtime.config": ("Config",),
    "steps.binning.binner": ("Binner",),
    "steps.binning.supervised": ("SupervisedBinner",),
    "storage.file": ("replacing",),
    "summaries.aggregates": ("MAX", "MEAN", "MEDIAN", "MIN", "MODE", "STD", "SUM", "Aggregate", "quantile"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("dask", "testing"):
            return import_module(f"{__name__}.{name}")
        for module, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _Accessor:
    """`.fe`. polars' own registration caches the namespace on the frame, and that cycle keeps dead frames in memory."""

    def __get__(self, subject: Any, owner: type) -> Any:
        from polars_fe.namespaces import namespace_of

        namespace = namespace_of(owner)
        return namespace if subject is None else namespace(subject)


for _owner in (pl.DataFrame, pl.LazyFrame, pl.Expr, pl.Series):
    setattr(_owner, "fe", _Accessor())  # noqa: B010
