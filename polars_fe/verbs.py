"""The vocabulary: a line per verb."""

from polars_fe.core.verb import verb
from polars_fe.steps.binning import supervised, unsupervised
from polars_fe.steps.encode import woe
from polars_fe.steps.impute import statistics as impute_statistics
from polars_fe.steps.outliers import fences
from polars_fe.steps.outliers import neighbours as outlier_neighbours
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
    outlier_knn = verb(outlier_neighbours.OutlierKnn)

    # Binning
    bin_custom = verb(unsupervised.BinCustom)
    bin_width = verb(unsupervised.BinWidth)
    bin_quantile = verb(unsupervised.BinQuantile)
    bin_chimerge = verb(supervised.BinChimerge)
    bin_ks = verb(supervised.BinKs)

    # Encoding
    encode_woe = verb(woe.EncodeWoe)

    # Scaling
    scale_standard = verb(linear.ScaleStandard)
    scale_robust = verb(linear.ScaleRobust)
    scale_minmax = verb(linear.ScaleMinmax)
    scale_maxabs = verb(linear.ScaleMaxabs)


class FrameVerbs(ExpressionVerbs):
    """The verbs of frames and pipelines: also those that read or write several columns."""


class Reports:
    """What only frames have: these read the data when called."""
