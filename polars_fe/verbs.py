"""The vocabulary: a line per verb."""

from polars_fe.core.verb import verb
from polars_fe.steps.impute import statistics as impute_statistics
from polars_fe.steps.outliers import fences
from polars_fe.steps.scale import linear


class ExpressionVerbs:
    """The verbs of expressions, frames and pipelines."""

    # Missing values
    impute_mean = verb(impute_statistics.ImputeMean)
    impute_median = verb(impute_statistics.ImputeMedian)
    impute_mode = verb(impute_statistics.ImputeMode)
    impute_group_mean = verb(impute_statistics.ImputeGroupMean)
    impute_group_median = verb(impute_statistics.ImputeGroupMedian)
    impute_group_mode = verb(impute_statistics.ImputeGroupMode)
    impute_constant = verb(impute_statistics.ImputeConstant)

    # Outliers
    outlier_clip = verb(fences.OutlierClip)

    # Binning

    # Encoding

    # Scaling
    scale_standard = verb(linear.ScaleStandard)
    scale_robust = verb(linear.ScaleRobust)
    scale_minmax = verb(linear.ScaleMinmax)
    scale_maxabs = verb(linear.ScaleMaxabs)


class FrameVerbs(ExpressionVerbs):
    """The verbs of frames and pipelines: also those that read or write several columns."""
