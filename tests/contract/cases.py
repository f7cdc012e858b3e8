"""How the contract suite calls each verb.

A new verb needs no entry: `discovery.py` calls it as its docstring does, and finds out what it refuses. List it to try
more of its options, or to hold it to what it takes and exports.
"""

from typing import get_args

import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Lasso
from sklearn.tree import DecisionTreeRegressor

from polars_fe.steps.derive.rows import RowStat
from polars_fe.steps.numerics.statistics import SHARED
from tests.contract.discovery import discover
from tests.contract.harness import Case, PolarsOnly

TREE = {"estimator": DecisionTreeRegressor(max_depth=2), "refuses": ["infinite", "overflow"]}
LASSO = Lasso(alpha=0.01)
BINS = Case("bin_ks", output="woe", min_count=0)
PHRASES = {"c": pl.format("{} risk, {}, 第{}组", "c", "g", "h")}
CLASSES = {"k": pl.format("grade {}", "k")}
DUE = {"due": pl.date(2021, pl.col("h") + 1, 15)}

LISTED = [
    # Missing values
    Case("impute_mean", refuses=["overflow"]),
    Case("impute_mean", ["a", "t"], by=["g", "h"], min_count=30),
    Case("impute_median", ["a", "t"]),
    Case("impute_mode", ["n", "c", "flag"]),
    Case("impute_group_mean", refuses=["overflow"]),
    Case("impute_group_median"),
    Case("impute_group_mode", ["n", "c"], by=["g", "h"]),
    Case("impute_constant", value=0.5),
    Case("impute_constant", ["c"], value="unknown"),
    PolarsOnly("impute_across", ["a", "n", "b"]),
    PolarsOnly("impute_across", ["a", "n", "b"], method="mode"),
    PolarsOnly("impute_across", ["a", "n", "b"], method="interpolate"),
    PolarsOnly("impute_forward", ["n", "c", "flag"], by=["g", "h"], time="t", limit=1),
    PolarsOnly("impute_backward"),
    PolarsOnly("impute_interpolate", by="g", time="t", degree=2),
    PolarsOnly("impute_random", ["a", "n", "c", "flag"]),
    PolarsOnly("impute_random", ["n", "c"], by=["g", "h"], min_count=25, using=["b", "t"]),
    PolarsOnly("impute_knn", ["a", "n", "c", "flag"]),
    PolarsOnly("impute_knn", ["a", "c"], search="approximate"),
    PolarsOnly("impute_knn", ["n", "c"], using=["a", "g", "flag"], k=3),
    Case("flag_missing", ["a", "c", "t"]),
    Case("drop_missing_rows", ["a", "c"]),
    Case("drop_missing_rows", how="all"),
    Case("drop_missing_columns", ["a", "b", "c"], threshold=0.01),
    Case("drop_missing_columns", ["a", "b", "c"], threshold=0.01, flag=True),
    # Cleaning
    Case("set_missing", values=[2, 3], between=(0.5, 6)),
    Case("set_missing", ["c", "n"], allowed=["low", "null", 1, 2]),
    PolarsOnly("set_missing", ["c"], pattern="l.w|high"),
    Case("map_values", ["n"], mapping={1: 10, 2: None, None: 0}),
    Case("map_values", ["c"], mapping={"low": "mid", "rare": "other"}),
    Case("map_values", ["c"], mapping={"low": 1, "high": 2.5}, default=0),
    Case("map_values", ["flag"], mapping={True: "yes", False: "no"}),
    PolarsOnly("round_values", digits=1),
    PolarsOnly("round_values", significant=2),
    Case("keep"),
    Case("drop"),
    Case("drop_constant", given={"a": 1.5}),
    Case("clean_names", ["a", "c"]),
    Case("drop_ids", ["n", "a", "c"], threshold=0.01),
    # Parsing
    PolarsOnly("parse_dates", ["c", "t"], given={"c": pl.col("t").dt.to_string("%d %b %Y")}),
    PolarsOnly(
        "parse_dates", ["c"], given={"c": pl.col("t").dt.to_string("%m/%d/%Y 9:30")}, with_time=True, day_first=False
    ),
    PolarsOnly("parse_numbers", ["c", "a", "n"], given={"c": pl.format("{},250.5", "n")}),
    PolarsOnly("parse_numbers", ["c"], given={"c": pl.format("{},5 M", "n")}, units={"m": 100}, decimal=","),
    PolarsOnly("parse_numbers", ["c"], given={"c": pl.format("{}-99%", "n")}, ranges="middle"),
    PolarsOnly("parse_times", given={"c": pl.format("{}:45 pm", pl.col("n") % 12 + 1)}),
    PolarsOnly("parse_timestamps", ["c", "t"], given={"c": pl.col("t").dt.epoch("ms").cast(pl.String)}),
    PolarsOnly("parse_timestamps", ["a", "n"], unit="s", strict=False),
    PolarsOnly("impute_model", ["a", "n", "c", "flag"], using=["b", "g", "t", "n"]),
    PolarsOnly("impute_model", ["c", "a"], using=["b", "g", "n"], model="forest", trees=3),
    PolarsOnly("impute_model", ["n", "flag"], using=["a", "c"], model="proximity", trees=3),
    PolarsOnly("impute_iterative", ["a", "n", "c", "flag", "b"], rounds=3),
    PolarsOnly("impute_iterative", ["c", "a", "n"], draw=True, rounds=2, positional=True),
    PolarsOnly("impute_iterative", ["a", "c"], model="forest", draw=True, trees=2, rounds=2, positional=True),
    PolarsOnly("impute_model", ["a", "c"], using=["b", "g", "n"], model=TREE["estimator"], refuses=["save"]),
    PolarsOnly("impute_iterative", ["a", "flag"], model=TREE["estimator"], rounds=2, refuses=["save", "overflow"]),
    # Outliers
    Case("outlier_clip", by=["g", "h"]),
    Case("outlier_clip", method="sigma", factor=1, by="g", refuses=["overflow"]),
    Case("outlier_clip", method="mad", factor=1, by="g", fallback=False),
    Case("outlier_clip", method="quantile"),
    Case("outlier_clip", method="range", between=(0.1, None)),
    Case("outlier_flag", by=["g", "h"]),
    Case("outlier_flag", method="range", between=(0.1, 3)),
    Case("outlier_drop", method="sigma", factor=2, by="g", refuses=["overflow"]),
    Case("outlier_replace"),
    Case("outlier_replace", value=0.5, method="quantile"),
    Case("outlier_replace", value="mean", method="sigma", factor=1, by=["g", "h"], refuses=["overflow"]),
    Case("outlier_replace", value="median", method="range", between=(0.1, 3), by="g"),
    Case("outlier_replace", value="mode", method="mad", factor=1, by="g", fallback=False),
    PolarsOnly("outlier_lof", k=5, refuses=["weight"]),
    PolarsOnly("outlier_lof", ["n", "h", "flag"], k=3, metric="manhattan", refuses=["weight"]),
    PolarsOnly("outlier_mahalanobis"),
    PolarsOnly("outlier_residual"),
    PolarsOnly("outlier_knn"),
    PolarsOnly("outlier_knn", search="approximate"),
    PolarsOnly("outlier_lof", k=[3, 5], search="approximate", refuses=["weight"]),
    PolarsOnly("outlier_cluster", clusters=[2, 3]),
    PolarsOnly("outlier_knn", ["a", "n", "flag"], k=3, aggregate="mean", metric="mahalanobis"),
    PolarsOnly("outlier_knn", metric="manhattan", standardize=False),
    # Binning
    Case("bin_custom", cuts=[0, 0.5], output="label"),
    Case("bin_custom", ["c"], cuts=[["high", "low"], [...]], target="y", output="woe"),
    Case("bin_width", bins=40, closed="right"),
    Case("bin_width", bins=5, between=(0, 4)),
    Case("binarize"),
    Case("bin_kmeans", bins="auto"),
    Case("bin_mixture", bins="auto"),
    Case("bin_chimerge", target="y", threshold=2.7),
    Case("bin_quantile", special=[1], target="y", weight="w", output="woe"),
    Case("bin_chimerge", ["a", "n", "c", "flag"], target="y", monotonic="auto", output="label"),
    Case("bin_optimal", ["a", "n", "c"], target="y", weight="w", output="woe"),
    Case("bin_entropy", ["a", "n", "c"], target="y", max_bins=4),
    Case("bin_ks", ["a", "n", "c"], target="y", special=[1], unseen="worst", output="woe"),
    Case("bin_pair", ["a", "c"], target="y", weight="w"),
    Case("bin_tree", ["a", "n", "c"], target="y", weight="w", monotonic="auto"),
    Case("bin_tree", target="y", criterion="gain_ratio", max_depth=2, output="woe"),
    Case("bin_mdlp", ["a", "n", "c"], target="y"),
    # Encoding
    Case("encode_ordinal", ["c", "n", "flag", "t"]),
    Case("encode_ordinal", ["c"], order=["rare", "low", "mid", "high", "null"]),
    Case("encode_onehot", ["c", "n", "flag"]),
    Case("encode_onehot", ["c"], levels=["mid", "null", None], drop_first=True),
    Case("encode_binary", ["n", "c", "flag"]),
    Case("encode_frequency", ["n", "c", "flag"]),
    Case("encode_rare", ["c", "flag"], rare=0.1),
    Case("encode_rare", ["n"], rare=0.1, other=-1),
    Case("encode_target", ["c", "n", "flag"], target="y", positional=True),
    Case("encode_target", ["n", "c"], target="z", weight="w", fold_by="g", smoothing=0),
    Case("encode_target", ["c", "n"], target="z", weight="w", time="t"),
    Case("encode_target", ["c", "n"], target="y", time="t", fold_by="g"),
    Case("encode_target", ["c", "n"], given=CLASSES, target="k", weight="w", fold_by="h", several=True),
    Case("encode_target", ["n", "c", "flag"], target="y", weight="w", combine=True, fold_by="h", several=True),
    Case("encode_woe", ["c", "n", "flag"], target="y", min_count=2),
    # Text
    PolarsOnly("encode_ngrams", ["c", "g"]),
    PolarsOnly("encode_ngrams", given=PHRASES, components=3),
    PolarsOnly("encode_words", given=PHRASES, max_words=8),
    PolarsOnly("encode_tags", given=PHRASES, min_count=20),
    PolarsOnly("encode_hash", ["c", "n", "flag", "t"], buckets=3),
    PolarsOnly("encode_hash", ["c"], given=PHRASES, buckets=20, words=True),
    PolarsOnly("clean_text", given=PHRASES, remove=["accents", "punctuation", "digits"]),
    PolarsOnly(
        "derive_lengths", given=PHRASES, stats=["characters", "words", "letters", "digits", "punctuation", "lines"]
    ),
    # Scaling
    Case("scale_standard", refuses=["overflow"]),
    Case("scale_standard", by=["g", "h"], min_count=30, refuses=["overflow"]),
    Case("scale_minmax", between=(-1, 1), by="h", fallback=False, refuses=["overflow"]),
    Case("scale_robust"),
    Case("scale_maxabs"),
    Case("scale_logistic"),
    Case("scale_rows"),
    Case("scale_decimal", by="g", refuses=["overflow"]),
    Case("scale_log", base=10, refuses=["infinite", "overflow"]),
    Case("scale_boxcox", refuses=["infinite", "overflow"]),
    Case("scale_boxcox", power=0.5, refuses=["infinite", "overflow"]),
    Case("scale_yeojohnson", ["a", "n", "z"]),
    Case("scale_quantile", distribution="normal", refuses=["overflow"]),
    # Windows
    PolarsOnly("window_stats", by="g", windows=["9d", "2mo"], stats=["count", "sum", "mean", "min", "std", "median"]),
    PolarsOnly("window_stats", windows="20d", stats=["q90", "iqr", "cv", "skew", "first", "last", "since", "slope"]),
    PolarsOnly("window_lag", ["n", "c", "flag"], by=["g", "h"], time="t", lags=[1, 3]),
    PolarsOnly("window_diff", order=2, include_current=True),
    PolarsOnly("window_lag", ["n", "c"], by="g", time="t", lags=["1d", "1mo", 2]),
    PolarsOnly("window_diff", time="t", period="1d", include_current=True),
    PolarsOnly("window_pct_change"),
    PolarsOnly("window_decay", by="g", half_life="10d", gap="1w"),
    PolarsOnly("window_since", ["n", "c", "flag"], by="g"),
    # Models that select and construct
    Case("select_rfe", ["a", "n", "flag"], cv=2, refuses=["infinite", "overflow"]),
    Case("select_sequential", k=1, cv=2, **TREE),
    Case("select_model", target="z", **TREE),
    Case(
        "select_model", ["b", "h"], target="z", estimator=LASSO, penalties=[0.1, 9], refuses=["infinite", "all missing"]
    ),
    Case("select_permutation", k=1, cv=2, repeats=2, **TREE),
    PolarsOnly("derive_leaves", trees=2, refuses=["infinite", "overflow"]),
    PolarsOnly("derive_leaves", ["n", "b"], target="z", model=TREE["estimator"], output="onehot", refuses=["infinite"]),
    PolarsOnly("derive_symbolic", ["b", "h"], n=2, population=20, generations=1, refuses=["infinite", "all missing"]),
    PolarsOnly(
        "derive_leaves", target="z", model=HistGradientBoostingRegressor(max_iter=2, max_depth=2), output="path"
    ),
    PolarsOnly(
        "derive_symbolic",
        ["b", "h"],
        n=1,
        metric="mae",
        functions=["exp", "mul"],
        population=20,
        generations=1,
        refuses=["infinite", "all missing"],
    ),
    # Formulas, parts, products and groups
    Case("derive", ["a", "n"], formulas={"ratio": "{0} / ({1} - 2)", "large": "ratio * 2 > {0}"}),
    Case("derive", ["c", "n"], formulas={"picked": "case when {0} = 'low' then {1} + 1 else 0 end"}),
    PolarsOnly("derive_extract", pattern="([aeiou])."),
    Case("derive_date_parts", ["t"], parts=["year", "week", "weekday"]),
    Case("derive_elapsed", ["t"], given=DUE, until="due"),
    Case("derive_elapsed", ["t"], given=DUE, until="due", unit="months"),
    Case("derive_cyclical", period=7),
    PolarsOnly("derive_rows", ["a", "n", "b", "flag"], stats=[*SHARED, "q90", *get_args(RowStat)]),
    Case("derive_arithmetic"),
    Case("derive_polynomial", ["a", "n", "flag"], degree=3),
    Case("derive_splines", refuses=["overflow"]),
    Case("derive_splines", knots=3, degree=1, refuses=["overflow"]),
    PolarsOnly("derive_cross", ["c", "n", "flag", "t"]),
    Case("group_stats", by=["g", "h"], stats=[*SHARED, "q25", "q90", "mode", "mean_deviation"], refuses=["overflow"]),
    Case("group_stats", ["c", "n", "t"], stats=["mode", "count", "n_unique", "frequency"], fallback=False),
    Case("group_stats", ["a", "flag"], by=["g", "h"], stats=["sum", "cv", "range"], min_count=25, refuses=["overflow"]),
    Case("group_deviation", refuses=["overflow"]),
    Case(
        "derive_search",
        ["b", "n", "c"],
        target="z",
        n=2,
        given={"z": (pl.col("n") / pl.col("b")).log()},
        positional=True,
    ),
    Case("group_deviation", by=["g", "h"], center="median", min_count=25),
    # Scores
    Case("select_best", ["a", "n", "c", "flag"], target="y", method="iv", k=2, max_bins=4),
    Case("select_best", ["a", "n", "b"], target="k", method="f", alpha=0.01, refuses=["overflow"]),
    Case("select_best", ["a", "n", "c"], target="z", method="mutual_info", share=0.5, refuses=["weight"]),
    Case("select_best", ["a", "n", "flag"], target="z", method="kendall", threshold=0.2),
    Case("select_variance", ["a", "n", "flag"], threshold=0.5, refuses=["overflow"]),
    Case("select_variance", ["a", "n", "flag"], threshold="median", refuses=["overflow"]),
    Case("select_best", ["a", "n", "c", "flag"], target="k", method="gain_ratio", k=2),
    Case("select_best", ["a", "n", "c", "flag"], target="k", method="chi2_independence", k=2),
    Case("select_best", ["n", "flag"], target="k", method="chi2", k=1, refuses=["infinite"]),
    # Redundancy and stability
    Case("select_uncorrelated", ["a", "b", "n"], target="y", threshold=0.3, refuses=["overflow"]),
    Case("select_uncorrelated", ["a", "b", "flag"], method="kendall", threshold=0.3),
    Case("select_vif", ["a", "b", "n", "z"], threshold=1.5, refuses=["all missing", "overflow"]),
    Case("select_stable", ["a", "n", "c", "flag"], threshold=0.05),
    # Reduction. Only complete columns, with every component kept, can come back from the inverse.
    Case("reduce_pca", ["k", "z", "h"], standardize=True, refuses=["all missing"]),
    Case("reduce_svd", ["k", "z", "h"], components=3, refuses=["all missing"]),
    Case("reduce_lda", ["a", "n", "flag"], target="k", components=2, refuses=["all missing", "overflow"]),
    Case("reduce_lda", ["a", "b"], target="y", refuses=["all missing", "overflow"]),
    PolarsOnly("reduce_dictionary", ["a", "b"], algorithm="lasso", split_sign=True, refuses=["all missing"]),
    PolarsOnly(
        "reduce_dictionary", ["a", "b"], components=3, iterations=5, tol=0, fit_rows=99, refuses=["all missing"]
    ),
    PolarsOnly("reduce_tsne", ["flag", "h"], iterations=300, refuses=["all missing", "weight"]),
    # Scorecards
    Case("scorecard", ["a", "n", "c"], reasons=1, folds=None, naming=["reason_1"], after=BINS),
    Case("scorecard", ["a", "n", "c"], positional=True, after=BINS),
    Case("scorecard", ["a", "n", "c"], folds=3, fold_by="h", after=BINS),
]

CASES = discover(LISTED)
