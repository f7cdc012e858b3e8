"""The vocabulary: a line per verb."""

from polars_fe.core.report import report
from polars_fe.core.verb import columnless_verb, pipeline_verb, verb
from polars_fe.reports import bins as bin_reports
from polars_fe.reports import correlations as correlation_reports
from polars_fe.reports import evaluation, stability
from polars_fe.reports import profile as profiling
from polars_fe.reports import scores as score_reports
from polars_fe.steps.binning import optimal, supervised, trees, unsupervised
from polars_fe.steps.clean import columns as clean_columns
from polars_fe.steps.clean import values as clean_values
from polars_fe.steps.derive import calendar, formulas, leaves, products, symbolic
from polars_fe.steps.derive import groups as group_features
from polars_fe.steps.derive import rows as row_features
from polars_fe.steps.derive import text as text_features
from polars_fe.steps.encode import frequency, indicators, ordinal, target, woe
from polars_fe.steps.impute import across, missing
from polars_fe.steps.impute import knn as impute_neighbours
from polars_fe.steps.impute import models as impute_models
from polars_fe.steps.impute import multiple as impute_multiple
from polars_fe.steps.impute import ordered as ordered_fills
from polars_fe.steps.impute import random as random_fills
from polars_fe.steps.impute import statistics as impute_statistics
from polars_fe.steps.outliers import centres, density, fences, residual
from polars_fe.steps.outliers import neighbours as outlier_neighbours
from polars_fe.steps.parse import dates, numbers, timestamps
from polars_fe.steps.reduce import dictionary, tsne
from polars_fe.steps.reduce import linear as projections
from polars_fe.steps.scale import curves, linear, power
from polars_fe.steps.scale import quantile as quantile_scaler
from polars_fe.steps.scale import rows as row_scaler
from polars_fe.steps.scorecard.step import Scorecard
from polars_fe.steps.select import best, importance, redundancy, wrappers
from polars_fe.steps.select import stability as select_stability
from polars_fe.steps.window import lags
from polars_fe.steps.window import statistics as window_statistics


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
    impute_forward = verb(ordered_fills.ImputeForward)
    impute_backward = verb(ordered_fills.ImputeBackward)
    impute_interpolate = verb(ordered_fills.ImputeInterpolate)
    impute_random = verb(random_fills.ImputeRandom)
    impute_knn = verb(impute_neighbours.ImputeKnn)
    impute_model = verb(impute_models.ImputeModel)
    flag_missing = verb(missing.FlagMissing)

    # Cleaning
    set_missing = verb(clean_values.SetMissing)
    map_values = verb(clean_values.MapValues)
    round_values = verb(clean_values.RoundValues)

    # Parsing
    parse_dates = verb(dates.ParseDates)
    parse_timestamps = verb(timestamps.ParseTimestamps)
    parse_numbers = verb(numbers.ParseNumbers)

    # Outliers
    outlier_clip = verb(fences.OutlierClip)
    outlier_flag = verb(fences.OutlierFlag)
    outlier_replace = verb(fences.OutlierReplace)
    outlier_knn = verb(outlier_neighbours.OutlierKnn)
    outlier_lof = verb(density.OutlierLof)
    outlier_mahalanobis = verb(centres.OutlierMahalanobis)
    outlier_cluster = verb(centres.OutlierCluster)
    outlier_residual = verb(residual.OutlierResidual)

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
    scale_decimal = verb(linear.ScaleDecimal)
    scale_logistic = verb(curves.ScaleLogistic)
    scale_log = verb(curves.ScaleLog)
    scale_boxcox = verb(power.ScaleBoxcox)
    scale_yeojohnson = verb(power.ScaleYeojohnson)
    scale_quantile = verb(quantile_scaler.ScaleQuantile)

    # Windows
    window_diff = verb(lags.WindowDiff)
    window_pct_change = verb(lags.WindowPctChange)
    window_decay = verb(window_statistics.WindowDecay)
    window_since = verb(lags.WindowSince)

    # Construction
    derive_extract = verb(text_features.DeriveExtract)
    group_deviation = verb(group_features.GroupDeviation)


class FrameVerbs(ExpressionVerbs):
    """The verbs of frames and pipelines: also those that read or write several columns."""

    # Missing values
    impute_iterative = verb(impute_models.ImputeIterative)

    # Dropping rows and columns
    keep = verb(clean_columns.Keep)
    drop = verb(clean_columns.Drop)
    drop_constant = verb(clean_columns.DropConstant)
    drop_ids = verb(clean_columns.DropIds)
    drop_missing_rows = verb(missing.DropMissingRows)
    drop_missing_columns = verb(missing.DropMissingColumns)

    # Outliers
    outlier_drop = verb(fences.OutlierDrop)

    # Encoding
    encode_onehot = verb(indicators.EncodeOnehot)
    encode_binary = verb(indicators.EncodeBinary)

    # Models that select and construct
    select_rfe = verb(wrappers.SelectRfe)
    select_sequential = verb(wrappers.SelectSequential)
    select_model = verb(importance.SelectModel)
    select_permutation = verb(importance.SelectPermutation)
    derive_leaves = verb(leaves.DeriveLeaves)
    derive_symbolic = verb(symbolic.DeriveSymbolic)

    # Formulas, parts, products and groups
    derive = columnless_verb(formulas.Derive)
    derive_date_parts = verb(calendar.DeriveDateParts)
    derive_cyclical = verb(calendar.DeriveCyclical)
    derive_rows = verb(row_features.DeriveRows)
    derive_polynomial = verb(products.DerivePolynomial)
    derive_arithmetic = verb(products.DeriveArithmetic)
    derive_cross = verb(text_features.DeriveCross)
    group_stats = verb(group_features.GroupStats)

    # Selection by score
    select_best = verb(best.SelectBest)
    select_variance = verb(best.SelectVariance)

    # Along a row
    impute_across = verb(across.ImputeAcross)
    scale_rows = verb(row_scaler.ScaleRows)

    # Windows
    window_stats = verb(window_statistics.WindowStats)
    window_lag = verb(lags.WindowLag)

    # Selection by redundancy and stability
    select_uncorrelated = verb(redundancy.SelectUncorrelated)
    select_vif = verb(redundancy.SelectVif)
    select_stable = verb(select_stability.SelectStable)

    # Reduction
    reduce_pca = verb(projections.ReducePca)
    reduce_svd = verb(projections.ReduceSvd)
    reduce_lda = verb(projections.ReduceLda)
    reduce_dictionary = verb(dictionary.ReduceDictionary)
    reduce_tsne = verb(tsne.ReduceTsne)


class PipelineVerbs(FrameVerbs):
    """The verbs of pipelines: also those that stand on earlier steps."""

    scorecard = pipeline_verb(Scorecard)


class Reports:
    """What only frames have: these read the data when called."""

    profile = report(profiling.profile)
    bin_table = report(bin_reports.bin_table)
    multiple_imputations = report(impute_multiple.multiple_imputations)
    score_features = report(score_reports.score_features)
    correlations = report(correlation_reports.correlations)
    psi = report(stability.psi)
    evaluate = report(evaluation.evaluate)
    gains = report(evaluation.gains)
