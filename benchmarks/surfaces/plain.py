"""What a skilled user would write in plain polars, wherever a few lines do a verb's job on the generated tables."""

import math
from collections.abc import Callable
from itertools import combinations, combinations_with_replacement

import polars as pl

from benchmarks.surfaces.calls import FORMULAS, Call
from benchmarks.surfaces.tables import ROLES

Frame = pl.DataFrame | pl.LazyFrame
# `per(statistic)` takes the statistic within each group, if the call has groups.
Per = Callable[[pl.Expr], pl.Expr]
WEIGHT = pl.col(ROLES["weight"])


def quantile(x: pl.Expr, share: float) -> pl.Expr:
    return x.quantile(share, "linear")


def fences(x: pl.Expr, per: Per) -> tuple[pl.Expr, pl.Expr]:
    low, high = quantile(x, 0.25), quantile(x, 0.75)
    return per(2.5 * low - 1.5 * high), per(2.5 * high - 1.5 * low)


def weighted_mean(x: pl.Expr, weighed: pl.Expr) -> pl.Expr:
    return (weighed * WEIGHT).sum() / (x.is_not_null() * WEIGHT).sum()


def weighted_standard(x: pl.Expr, per: Per) -> pl.Expr:
    mean = weighted_mean(x, x)
    return (x - per(mean)) / per(weighted_mean(x, (x - mean) ** 2).sqrt())


def named_by(per: Per, values: pl.Expr, suffix: str) -> pl.Expr:
    """A new column whose name says whether it was computed within groups."""
    grouped = per(values)
    return grouped.name.suffix(suffix if grouped is values else f"{suffix}_by_{ROLES['by']}")


def bin_index(x: pl.Expr, cuts: list) -> pl.Expr:
    return sum((x >= cut).cast(pl.Int32) for cut in cuts).name.keep()


def equal_widths(x: pl.Expr, per: Per) -> pl.Expr:
    """The small term keeps a value that lies on a cut from being rounded below it."""
    x = x.cast(pl.Float64)
    return ((x - x.min()) / (x.max() - x.min()) * 10 + 1e-9).floor().clip(upper_bound=9).cast(pl.Int32)


# One column from each column. These also stand beside the verb's expression.
COLUMNS: dict[str, Callable[[pl.Expr, Per], pl.Expr]] = {
    "impute_mean": lambda x, per: x.fill_null(per(x.mean())),
    "impute_median": lambda x, per: x.fill_null(per(x.median())),
    "impute_mode": lambda x, per: x.fill_null(per(x.drop_nulls().mode().min())),
    "impute_constant": lambda x, per: x.fill_null(0),
    "impute_forward": lambda x, per: per(x.forward_fill()),
    "impute_backward": lambda x, per: per(x.backward_fill()),
    "impute_interpolate": lambda x, per: per(x.interpolate()),
    "flag_missing": lambda x, per: x.is_null().name.suffix("_missing"),
    "parse_dates": lambda x, per: x.cast(pl.String).str.to_date("%Y-%m-%d"),
    "parse_times": lambda x, per: x.cast(pl.String).str.to_time("%H:%M:%S"),
    "parse_timestamps": lambda x, per: pl.from_epoch(x.cast(pl.Int64), "s").dt.replace_time_zone("UTC"),
    "parse_numbers": lambda x, per: x.cast(pl.String).cast(pl.Float64),
    "clean_text": lambda x, per: (
        x.cast(pl.String).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    ),
    "set_missing": lambda x, per: pl.when((x != 1) & (x != 45)).then(x),
    "map_values": lambda x, per: x.cast(pl.String).replace({"level 0": "none", "level 1": "one", "level -1": "one"}),
    "round_values": lambda x, per: x.round(),
    "outlier_clip": lambda x, per: x.cast(pl.Float64).clip(*fences(x, per)),
    "outlier_flag": lambda x, per: (~x.is_between(*fences(x, per))).fill_null(False).name.suffix("_outlier"),
    "outlier_replace": lambda x, per: pl.when(x.is_between(*fences(x, per))).then(x),
    "bin_custom": lambda x, per: bin_index(x, [2, 45, 500, 3_000]),
    "bin_width": equal_widths,
    "binarize": lambda x, per: (x > 0).cast(pl.Int32),
    "encode_ordinal": lambda x, per: x.cast(pl.String).rank("dense") - 1,
    "encode_frequency": lambda x, per: x.len().over(x) / pl.len(),
    "encode_rare": lambda x, per: pl.when(x.is_null() | (x.len().over(x) >= 0.01 * pl.len())).then(x).otherwise(OTHER),
    "scale_standard": lambda x, per: (x - per(x.mean())) / per(x.std(ddof=0)),
    "scale_robust": lambda x, per: (x - per(x.median())) / per(quantile(x, 0.75) - quantile(x, 0.25)),
    "scale_minmax": lambda x, per: (x - per(x.min())) / per(x.max() - x.min()),
    "scale_maxabs": lambda x, per: x / per(x.abs().max()),
    "scale_decimal": lambda x, per: x / per(10 ** (x.abs().max().log10().floor() + 1)),
    "scale_logistic": lambda x, per: (1 / (1 + (-x).exp())).name.keep(),
    "scale_log": lambda x, per: x.log1p(),
    "derive_extract": lambda x, per: x.cast(pl.String).str.extract(r", (\w+)\."),
    "group_deviation": lambda x, per: x - per(x.mean()),
    "window_diff": lambda x, per: named_by(per, x.diff().shift(), "_diff_1"),
}
OTHER = pl.lit("other")
COLUMNS |= {f"impute_group_{name}": COLUMNS[f"impute_{name}"] for name in ("mean", "median", "mode")}

WEIGHTED: dict[str, Callable[[pl.Expr, Per], pl.Expr]] = {
    "impute_mean": lambda x, per: x.fill_null(per(weighted_mean(x, x))),
    "impute_group_mean": lambda x, per: x.fill_null(per(weighted_mean(x, x))),
    "group_deviation": lambda x, per: x - per(weighted_mean(x, x)),
    "scale_standard": weighted_standard,
    # Weights over 0 do not move an extreme.
    **{name: COLUMNS[name] for name in ("scale_minmax", "scale_maxabs", "scale_decimal", "scale_log")},
}


def drop_outliers(frame: Frame, columns: list[str], per: Per) -> Frame:
    x = pl.col(columns)
    return frame.filter(pl.all_horizontal(x.is_between(*fences(x, per)).fill_null(True)))


def one_hot(frame: Frame, columns: list[str], per: Per) -> Frame:
    return frame.lazy().collect().to_dummies(columns, drop_nulls=True)


def scale_rows(frame: Frame, columns: list[str], per: Per) -> Frame:
    x = pl.col(columns)
    return frame.with_columns(norm=pl.sum_horizontal(x * x).sqrt()).with_columns(x / pl.col("norm")).drop("norm")


def date_parts(frame: Frame, columns: list[str], per: Per) -> Frame:
    x, parts = pl.col(columns), ("year", "month", "weekday")
    return frame.with_columns(getattr(x.dt, part)().name.suffix(f"_{part}") for part in parts)


def cyclical(frame: Frame, columns: list[str], per: Per) -> Frame:
    angle = pl.col(columns) * (2 * math.pi / 24)
    return frame.with_columns(angle.sin().name.suffix("_sin"), angle.cos().name.suffix("_cos"))


def products(frame: Frame, columns: list[str], per: Per) -> Frame:
    pairs = combinations_with_replacement(columns, 2)
    return frame.with_columns(
        (pl.col(a) * pl.col(b)).alias(f"{a}_pow2" if a == b else f"{a}_times_{b}") for a, b in pairs
    )


def arithmetic(frame: Frame, columns: list[str], per: Per) -> Frame:
    operators = {"plus": pl.Expr.add, "minus": pl.Expr.sub, "times": pl.Expr.mul, "over": pl.Expr.truediv}
    return frame.with_columns(
        operator(pl.col(a), pl.col(b)).alias(f"{a}_{word}_{b}")
        for a, b in combinations(columns, 2)
        for word, operator in operators.items()
    )


def lengths(frame: Frame, columns: list[str], per: Per) -> Frame:
    text = pl.col(columns).cast(pl.String).str
    return frame.with_columns(
        text.len_chars().name.suffix("_characters"), text.count_matches(r"\w+").name.suffix("_words")
    )


def drop_where(is_dropped: Callable[[pl.Expr], pl.Expr]) -> Callable[[Frame, list[str], Per], Frame]:
    def drop(frame: Frame, columns: list[str], per: Per) -> Frame:
        found = frame.lazy().select(is_dropped(pl.col(columns))).collect().row(0, named=True)
        return frame.drop(name for name in columns if found[name])

    return drop


def adding(new: Callable[[pl.Expr, Per], pl.Expr]) -> Callable[[Frame, list[str], Per], Frame]:
    return lambda frame, columns, per: frame.with_columns(new(pl.col(columns), per))


FRAMES: dict[str, Callable[[Frame, list[str], Per], Frame]] = {
    "impute_across": adding(lambda x, per: x.fill_null(pl.mean_horizontal(x))),
    "drop_missing_rows": lambda frame, columns, per: frame.drop_nulls(columns),
    "drop_missing_columns": drop_where(lambda x: x.null_count() > 0.8 * pl.len()),
    "drop_constant": drop_where(lambda x: (x.min() == x.max()) & (x.null_count() == 0)),
    "select_variance": drop_where(lambda x: x.var() == 0),
    "outlier_drop": drop_outliers,
    "encode_onehot": one_hot,
    "scale_rows": scale_rows,
    "derive": lambda frame, columns, per: frame.with_columns(**{k: pl.sql_expr(v) for k, v in FORMULAS.items()}),
    "derive_date_parts": date_parts,
    "derive_elapsed": adding(lambda x, per: (-(x - pl.col("today"))).dt.total_days().name.suffix("_days_to_today")),
    "derive_rows": adding(lambda x, per: pl.mean_horizontal(x).alias("row_mean")),
    "derive_cyclical": cyclical,
    "derive_polynomial": products,
    "derive_arithmetic": arithmetic,
    "derive_lengths": lengths,
    "group_stats": adding(lambda x, per: named_by(per, x.mean(), "_mean")),
    "window_lag": adding(lambda x, per: named_by(per, x.shift(), "_lag_1")),
}


def by_hand(call: Call, frame: pl.DataFrame, *, over: bool) -> list[Callable[[], pl.DataFrame]]:
    """The eager and the lazy form of the call's job, or nothing if that takes more than a few lines."""
    columns, by = call.columns(frame), call.options.get("by")
    forms = WEIGHTED if "weight" in call.options else {**COLUMNS, **FRAMES}
    if call.verb not in forms:
        return []
    form = forms[call.verb]

    def per(statistic: pl.Expr) -> pl.Expr:
        return statistic.over(by) if by else statistic

    def run(start: Frame) -> Frame:
        if call.verb in FRAMES:
            return form(start, columns, per)
        new = form(pl.col(columns), per)
        return start.with_columns(new.over(ROLES["by"]) if over else new)

    return [lambda: run(frame), lambda: run(frame.lazy()).lazy().collect()]
