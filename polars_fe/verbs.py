"""The vocabulary: a line per verb. Editors read verbs.pyi instead, which `python docs/write_stub.py` writes."""

from typing import Any, Generic, TypeVar

from polars_fe.evaluation.associations import bin_table, correlations, score_features
from polars_fe.evaluation.bands import calibration, gains, grades
from polars_fe.evaluation.multiple_imputation import multiple_imputations
from polars_fe.evaluation.profile import profile
from polars_fe.evaluation.ranking import compare_scores, evaluate
from polars_fe.evaluation.strategy import cutoffs, swaps
from polars_fe.monitoring.monitor import psi
from polars_fe.protocol.verb import columnless_verb, report, verb
from polars_fe.scorecard.step import Scorecard
from polars_fe.steps.binning.joint import BinJoint
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.binning.supervised import BinChimerge, BinEntropy, BinKs, BinMdlp, BinOptimal, BinTree
from polars_fe.steps.binning.unsupervised import Binarize, BinCustom, BinKmeans, BinMixture, BinQuantile, BinWidth
from polars_fe.steps.clean.columns import CleanNames, Drop, DropConstant, DropIds, Keep
from polars_fe.steps.clean.values import MapValues, RoundValues, SetMissing
from polars_fe.steps.derive.dates import DeriveCyclical, DeriveDateParts, DeriveElapsed
from polars_fe.steps.derive.formulas import Derive
from polars_fe.steps.derive.groups import GroupDeviation, GroupStats
from polars_fe.steps.derive.leaves import DeriveLeaves
from polars_fe.steps.derive.products import DeriveArithmetic, DerivePolynomial
from polars_fe.steps.derive.rows import DeriveRows
from polars_fe.steps.derive.search import DeriveSearch
from polars_fe.steps.derive.splines import DeriveSplines
from polars_fe.steps.derive.symbolic import DeriveSymbolic
from polars_fe.steps.derive.text import DeriveCross, DeriveExtract
from polars_fe.steps.encode.codes import EncodeBinary, EncodeOnehot, EncodeOrdinal
from polars_fe.steps.encode.frequency import EncodeFrequency, EncodeRare
from polars_fe.steps.encode.target import EncodeTarget
from polars_fe.steps.encode.woe import EncodeWoe
from polars_fe.steps.impute.adjacent import ImputeAcross, ImputeBackward, ImputeForward, ImputeInterpolate
from polars_fe.steps.impute.knn import ImputeKnn
from polars_fe.steps.impute.missing import DropMissingColumns, DropMissingRows, FlagMissing
from polars_fe.steps.impute.models import ImputeIterative, ImputeModel
from polars_fe.steps.impute.random import ImputeRandom
from polars_fe.steps.impute.statistics import (
    ImputeConstant,
    ImputeGroupMean,
    ImputeGroupMedian,
    ImputeGroupMode,
    ImputeMean,
    ImputeMedian,
    ImputeMode,
)
from polars_fe.steps.join.outcome import JoinOutcome
from polars_fe.steps.join.past import JoinLatest, JoinStats
from polars_fe.steps.outliers.fences import OutlierClip, OutlierDrop, OutlierFlag, OutlierReplace
from polars_fe.steps.outliers.neighbours import OutlierKnn, OutlierLof
from polars_fe.steps.outliers.scores import OutlierCluster, OutlierMahalanobis, OutlierResidual
from polars_fe.steps.parse.dates import ParseDates, ParseTimes
from polars_fe.steps.parse.numbers import ParseNumbers
from polars_fe.steps.parse.timestamps import ParseTimestamps
from polars_fe.steps.reduce.dictionary import ReduceDictionary
from polars_fe.steps.reduce.linear import ReduceLda, ReducePca, ReduceSvd
from polars_fe.steps.reduce.tsne import ReduceTsne
from polars_fe.steps.scale.fixed import ScaleLog, ScaleLogistic, ScaleRows
from polars_fe.steps.scale.linear import ScaleDecimal, ScaleMaxabs, ScaleMinmax, ScaleRobust, ScaleStandard
from polars_fe.steps.scale.power import ScaleBoxcox, ScaleYeojohnson
from polars_fe.steps.scale.quantile import ScaleQuantile
from polars_fe.steps.select.importance import SelectModel, SelectPermutation
from polars_fe.steps.select.redundancy import SelectUncorrelated, SelectVif
from polars_fe.steps.select.stability import SelectStable
from polars_fe.steps.select.univariate import SelectBest, SelectVariance
from polars_fe.steps.select.wrappers import SelectRfe, SelectSequential
from polars_fe.steps.text.characters import CleanText, DeriveLengths
from polars_fe.steps.text.encoders import EncodeHash, EncodeTags, EncodeWords
from polars_fe.steps.text.ngrams import EncodeNgrams
from polars_fe.steps.window.lags import WindowDiff, WindowLag, WindowPctChange, WindowSince
from polars_fe.steps.window.statistics import WindowDecay, WindowStats

Result = TypeVar("Result")
"""What a verb returns."""


class ExpressionVerbs(Generic[Result]):
    """The verbs of expressions, frames and pipelines."""

    # Missing values
    impute_mean = verb(ImputeMean)
    impute_median = verb(ImputeMedian)
    impute_mode = verb(ImputeMode)
    impute_group_mean = verb(ImputeGroupMean)
    impute_group_median = verb(ImputeGroupMedian)
    impute_group_mode = verb(ImputeGroupMode)
    impute_constant = verb(ImputeConstant)
    impute_forward = verb(ImputeForward)
    impute_backward = verb(ImputeBackward)
    impute_interpolate = verb(ImputeInterpolate)
    impute_random = verb(ImputeRandom)
    impute_knn = verb(ImputeKnn)
    impute_model = verb(ImputeModel)
    flag_missing = verb(FlagMissing)

    # Cleaning
    parse_dates = verb(ParseDates)
    parse_times = verb(ParseTimes)
    parse_timestamps = verb(ParseTimestamps)
    parse_numbers = verb(ParseNumbers)
    clean_text = verb(CleanText)
    set_missing = verb(SetMissing)
    map_values = verb(MapValues)
    round_values = verb(RoundValues)

    # Outliers
    outlier_clip = verb(OutlierClip)
    outlier_flag = verb(OutlierFlag)
    outlier_replace = verb(OutlierReplace)
    outlier_knn = verb(OutlierKnn)
    outlier_lof = verb(OutlierLof)
    outlier_mahalanobis = verb(OutlierMahalanobis)
    outlier_cluster = verb(OutlierCluster)
    outlier_residual = verb(OutlierResidual)

    # Binning
    bin_custom = verb(BinCustom)
    bin_width = verb(BinWidth)
    bin_quantile = verb(BinQuantile)
    bin_kmeans = verb(BinKmeans)
    bin_mixture = verb(BinMixture)
    binarize = verb(Binarize)
    bin_chimerge = verb(BinChimerge)
    bin_ks = verb(BinKs)
    bin_tree = verb(BinTree)
    bin_mdlp = verb(BinMdlp)
    bin_entropy = verb(BinEntropy)
    bin_optimal = verb(BinOptimal)
    bin_pair = verb(BinPair)

    # Encoding
    encode_target = verb(EncodeTarget)
    encode_ordinal = verb(EncodeOrdinal)
    encode_frequency = verb(EncodeFrequency)
    encode_rare = verb(EncodeRare)
    encode_woe = verb(EncodeWoe)

    # Scaling
    scale_standard = verb(ScaleStandard)
    scale_robust = verb(ScaleRobust)
    scale_minmax = verb(ScaleMinmax)
    scale_maxabs = verb(ScaleMaxabs)
    scale_decimal = verb(ScaleDecimal)
    scale_logistic = verb(ScaleLogistic)
    scale_log = verb(ScaleLog)
    scale_boxcox = verb(ScaleBoxcox)
    scale_yeojohnson = verb(ScaleYeojohnson)
    scale_quantile = verb(ScaleQuantile)

    # Construction
    derive_extract = verb(DeriveExtract)
    group_deviation = verb(GroupDeviation)

    # Windows
    window_diff = verb(WindowDiff)
    window_pct_change = verb(WindowPctChange)
    window_decay = verb(WindowDecay)
    window_since = verb(WindowSince)


class FrameVerbs(ExpressionVerbs[Result]):
    """The verbs of frames and pipelines: also those that read or write several columns."""

    # Missing values
    impute_across = verb(ImputeAcross)
    impute_iterative = verb(ImputeIterative)
    drop_missing_rows = verb(DropMissingRows)
    drop_missing_columns = verb(DropMissingColumns)

    # Cleaning
    keep = verb(Keep)
    drop = verb(Drop)
    drop_constant = verb(DropConstant)
    drop_ids = verb(DropIds)
    clean_names = verb(CleanNames)

    # Outliers
    outlier_drop = verb(OutlierDrop)

    # Binning
    bin_joint = verb(BinJoint)

    # Encoding
    encode_onehot = verb(EncodeOnehot)
    encode_binary = verb(EncodeBinary)

    # Text
    encode_ngrams = verb(EncodeNgrams)
    encode_words = verb(EncodeWords)
    encode_tags = verb(EncodeTags)
    encode_hash = verb(EncodeHash)
    derive_lengths = verb(DeriveLengths)

    # Scaling
    scale_rows = verb(ScaleRows)

    # Construction
    derive = columnless_verb(Derive)
    derive_date_parts = verb(DeriveDateParts)
    derive_elapsed = verb(DeriveElapsed)
    derive_rows = verb(DeriveRows)
    derive_cyclical = verb(DeriveCyclical)
    derive_polynomial = verb(DerivePolynomial)
    derive_splines = verb(DeriveSplines)
    derive_arithmetic = verb(DeriveArithmetic)
    derive_cross = verb(DeriveCross)
    derive_leaves = verb(DeriveLeaves)
    derive_symbolic = verb(DeriveSymbolic)
    derive_search = verb(DeriveSearch)
    group_stats = verb(GroupStats)

    # Windows
    window_stats = verb(WindowStats)
    window_lag = verb(WindowLag)

    # Other tables
    join_stats = columnless_verb(JoinStats)
    join_latest = columnless_verb(JoinLatest)
    join_outcome = columnless_verb(JoinOutcome)

    # Selection
    select_best = verb(SelectBest)
    select_variance = verb(SelectVariance)
    select_uncorrelated = verb(SelectUncorrelated)
    select_stable = verb(SelectStable)
    select_vif = verb(SelectVif)
    select_rfe = verb(SelectRfe)
    select_sequential = verb(SelectSequential)
    select_model = verb(SelectModel)
    select_permutation = verb(SelectPermutation)

    # Reduction
    reduce_pca = verb(ReducePca)
    reduce_svd = verb(ReduceSvd)
    reduce_lda = verb(ReduceLda)
    reduce_dictionary = verb(ReduceDictionary)
    reduce_tsne = verb(ReduceTsne)


class PipelineVerbs(FrameVerbs[Any]):
    """The verbs of pipelines: also those that stand on earlier steps."""

    scorecard = verb(Scorecard)


class Reports:
    """What only frames have: these read the data when called."""

    profile = report(profile)
    bin_table = report(bin_table)
    multiple_imputations = report(multiple_imputations)
    score_features = report(score_features)
    correlations = report(correlations)
    psi = report(psi)
    evaluate = report(evaluate)
    gains = report(gains)
    compare_scores = report(compare_scores)
    calibration = report(calibration)
    grades = report(grades)
    cutoffs = report(cutoffs)
    swaps = report(swaps)
