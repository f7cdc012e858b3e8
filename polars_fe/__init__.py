"""Feature engineering for polars. Importing this module adds `.fe` to frames and expressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_fe.errors import FeatureError
from polars_fe.version import VERSION

if TYPE_CHECKING:
    from polars_fe.automatic import auto
    from polars_fe.columns.column import Column
    from polars_fe.namespaces import on
    from polars_fe.ops.core import Op, case
    from polars_fe.pipeline import Pipeline
    from polars_fe.records import Record
    from polars_fe.reports.multiple import pool
    from polars_fe.runtime.config import Config
    from polars_fe.step.bases import KernelStep, MatrixStep, StatelessStep, StatisticStep
    from polars_fe.step.layout import Output
    from polars_fe.step.protocol import Fitted, Step
    from polars_fe.step.roles import Role

__version__ = VERSION
__all__ = [
    "Column",
    "Config",
    "FeatureError",
    "Fitted",
    "KernelStep",
    "MatrixStep",
    "Op",
    "Output",
    "Pipeline",
    "Record",
    "Role",
    "StatelessStep",
    "StatisticStep",
    "Step",
    "auto",
    "case",
    "on",
    "pool",
]

# The vocabulary and numpy load on first use, so that the import costs little more than polars' own.
_HOMES = {
    "step.bases": ("KernelStep", "MatrixStep", "StatelessStep", "StatisticStep"),
    "automatic": ("auto",),
    "columns.column": ("Column",),
    "runtime.config": ("Config",),
    "ops.core": ("Op", "case"),
    "records": ("Record",),
    "step.roles": ("Role",),
    "step.protocol": ("Fitted", "Step"),
    "step.layout": ("Output",),
    "namespaces": ("on",),
    "pipeline": ("Pipeline",),
    "reports.multiple": ("pool",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("dask", "testing"):
            return import_module(f"{__name__}.{name}")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


class _Accessor:
    """`.fe`. polars' own registration caches the namespace on the frame, and that cycle keeps dead frames in memory."""

    def __get__(self, subject: Any, owner: type) -> Any:
        from polars_fe.namespaces import ExpressionNamespace, FrameNamespace

        namespace: Any = ExpressionNamespace if issubclass(owner, pl.Expr) else FrameNamespace
        return namespace if subject is None else namespace(subject)


for _owner in (pl.DataFrame, pl.LazyFrame, pl.Expr):
    setattr(_owner, "fe", _Accessor())  # noqa: B010
