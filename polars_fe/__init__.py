"""Feature engineering for polars. Importing this module adds `.fe` to frames and expressions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_fe.core.errors import FeatureError

if TYPE_CHECKING:
    from polars_fe.core.bases import KernelStep, MatrixStep, StatelessStep, StatisticStep
    from polars_fe.core.columns import Column
    from polars_fe.core.fitted import Fitted
    from polars_fe.core.records import Record
    from polars_fe.core.roles import Role
    from polars_fe.core.step import Output, Step
    from polars_fe.namespaces import on
    from polars_fe.pipeline import Pipeline
    from polars_fe.steps.impute.multiple import pool

__version__ = "0.1.0"
__all__ = [
    "Column",
    "FeatureError",
    "Fitted",
    "KernelStep",
    "MatrixStep",
    "Output",
    "Pipeline",
    "Record",
    "Role",
    "StatelessStep",
    "StatisticStep",
    "Step",
    "on",
    "pool",
]

# The vocabulary and numpy load on first use, so that the import costs little more than polars' own.
_HOMES = {
    "core.bases": ("KernelStep", "MatrixStep", "StatelessStep", "StatisticStep"),
    "core.columns": ("Column",),
    "core.fitted": ("Fitted",),
    "core.records": ("Record",),
    "core.roles": ("Role",),
    "core.step": ("Output", "Step"),
    "namespaces": ("on",),
    "pipeline": ("Pipeline",),
    "steps.impute.multiple": ("pool",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "dask":
            return import_module(f"{__name__}.dask")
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
