"""Bases that carry what verbs share, so that a verb is one small class."""

from polars_fe.core.bases.column import ColumnStep, StatelessStep
from polars_fe.core.bases.kernel import KernelStep, Values
from polars_fe.core.bases.matrix import MatrixStep, as_matrix
from polars_fe.core.bases.statistic import Statistics, StatisticStep

__all__ = [
    "ColumnStep",
    "KernelStep",
    "MatrixStep",
    "StatelessStep",
    "StatisticStep",
    "Statistics",
    "Values",
    "as_matrix",
]
