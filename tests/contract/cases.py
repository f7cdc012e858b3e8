"""How the contract suite calls each verb. A verb that is not listed is called once, with defaults."""

from tests.contract.harness import Case, discover

LISTED = [
    # Missing values
    Case("impute_mean"),
    Case("impute_mean", ["a", "t"], by=["g", "h"], min_count=30),
    Case("impute_median", ["a", "t"]),
    Case("impute_mode", ["n", "c", "flag"]),
    Case("impute_group_mode", ["n", "c"], by=["g", "h"]),
    Case("impute_constant", value=0.5),
    Case("impute_constant", ["c"], value="unknown"),
    # Outliers
    Case("outlier_clip", by=["g", "h"]),
    Case("outlier_clip", method="sigma", factor=1, by="g"),
    Case("outlier_clip", method="mad", factor=1, by="g", fallback=False),
    Case("outlier_clip", method="quantile"),
    Case("outlier_clip", method="range", between=(0.1, None)),
    Case("outlier_knn"),
    Case("outlier_knn", ["a", "n", "flag"], k=3, aggregate="mean", metric="mahalanobis"),
    Case("outlier_knn", metric="manhattan", standardize=False),
    # Binning
    Case("bin_custom", cuts=[0, 0.5], output="label"),
    Case("bin_custom", ["c"], cuts=[["high", "low"], [...]], target="y", output="woe"),
    Case("bin_width", bins=40, closed="right"),
    Case("bin_quantile", special=[1], target="y", weight="w", output="woe"),
    Case("bin_chimerge", ["a", "n", "c", "flag"], target="y", monotonic="auto", output="label"),
    Case("bin_optimal", ["a", "n", "c"], target="y", weight="w", output="woe"),
    Case("bin_entropy", ["a", "n", "c"], target="y", max_bins=4),
    Case("bin_ks", ["a", "n", "c"], target="y", special=[1], unseen="worst", output="woe"),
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
    Case("encode_woe", ["c", "n", "flag"], target="y", min_count=2),
    # Scaling
    Case("scale_standard"),
    Case("scale_standard", by=["g", "h"], min_count=30),
    Case("scale_minmax", between=(-1, 1), by="h", fallback=False),
    # Scorecards
    Case("scorecard", ["a", "n", "c"], reasons=1, naming=["reason_1"], after=Case("bin_ks", output="woe", min_count=0)),
]

CASES = discover(LISTED)
