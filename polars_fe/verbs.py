"""The vocabulary: a line per verb."""

from polars_fe.core.report import report
from polars_fe.core.verb import pipeline_verb, verb
from polars_fe.reports import bins as bin_reports
from polars_fe.reports import evaluation, stability
from polars_fe.steps.binning import optimal, supervised, trees, unsupervised
from polars_fe.steps.encode import frequency, indicators, ordinal, target, woe
from polars_fe.steps.impute import statistics as impute_statistics
from polars_fe.steps.outliers import fences
from polars_fe.steps.outliers import neighbours as outlier_neighbours
from polars_fe.steps.scale import linear
from polars_fe.steps.scorecard.step import Scorecard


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
    bin_kmeans = verb(unsupervised.BinKmeans)
    bin_mixture = verb(unsupervised.BinMixture)
    binarize = verb(unsupervised.Binarize)
    bin_chimerge = verb(supervised.BinChimerge)
    bin_ks = verb(supervised.BinKs)
    bin_tree = verb(trees.BinTree)
    bin_mdlp = verb(trees.BinMdlp)
    bin_optimal = verb(optimal.BinOptimal)
    bin_entropy = verb(optimal.BinEntropy)

    # Encoding
    encode_ordinal = verb(ordinal.EncodeOrdinal)
    encode_frequency = verb(frequency.EncodeFrequency)
    encode_rare = verb(frequency.EncodeRare)
    encode_target = verb(target.EncodeTarget)
    encode_woe = verb(woe.EncodeWoe)

    # Scaling
    scale_standard = verb(linear.ScaleStandard)
    scale_robust = verb(linear.ScaleRobust)
    scale_minmax = verb(linear.ScaleMinmax)
    scale_maxabs = verb(linear.ScaleMaxabs)


class FrameVerbs(ExpressionVerbs):
    """The verbs of frames and pipelines: also those that read or write several columns."""

    # Encoding
    encode_onehot = verb(indicators.EncodeOnehot)
    encode_binary = verb(indicators.EncodeBinary)


class PipelineVerbs(FrameVerbs):
    """The verbs of pipelines: also those that stand on earlier steps."""

    scorecard = pipeline_verb(Scorecard)


class Reports:
    """What only frames have: these read the data when called."""

    bin_table = report(bin_reports.bin_table)
    psi = report(stability.psi)
    evaluate = report(evaluation.evaluate)
    gains = report(evaluation.gains)
