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
    Case("bin_ks", ["a", "n", "c"], target="y", special=[1], unseen="worst", output="woe"),
    # Encoding
    Case("encode_woe", ["c", "n", "flag"], target="y", min_count=2),
    # Scaling
    Case("scale_standard"),
    Case("scale_standard", by=["g", "h"], min_count=30),
    Case("scale_minmax", between=(-1, 1), by="h", fallback=False),
]

CASES = discover(LISTED)
