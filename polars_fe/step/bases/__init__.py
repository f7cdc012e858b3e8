"""Bases that carry what verbs share, so that a verb is one small class."""

from polars_fe.step.bases.column import ColumnStep, StatelessStep
from polars_fe.step.bases.kernel import KernelStep
from polars_fe.step.bases.matrix import MatrixStep, as_matrix
from polars_fe.step.bases.statistic import Statistics, StatisticStep
from polars_fe.summaries.values import Values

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
