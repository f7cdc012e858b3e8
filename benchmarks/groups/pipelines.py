"""Pipelines beside those of polars-ds and gators, on each job that they share. Each is fitted, and then applied.

Answers are compared where all define the job alike. They differ in the degrees of freedom of a standard deviation, in
how a quantile is interpolated, in the order of levels, and in how a mean of the target is smoothed.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

import polars_fe as fe
from benchmarks.data import KEYS, LOANS, NUMERIC, Table
from benchmarks.jobs import Call, Faster, Job

TABLE = LOANS.with_rows(2_000_000)
X = NUMERIC[:8]
POSITIVE = NUMERIC[1::4] + NUMERIC[2::4][:3]
TEXT = [*KEYS, "branch"]
TARGET = "bad"

# The name of a method or, for gators, of a class; and its options.
Step = tuple[str, dict[str, Any]]


def step(name: str, **options: Any) -> list[Step]:
    return [(name, options)]


@dataclass(frozen=True)
class Shared:
    title: str
    ours: list[Step]
    polars_ds: list[Step] | None
    gators: list[Step] | None
    columns: tuple[str, ...] = tuple(X)
    same_answer: bool = False

    def load(self, table: Table) -> pl.DataFrame:
        # The plugin of polars-ds cannot read Int8.
        return table.polars(list(dict.fromkeys([*self.columns, "region", TARGET]))).cast({TARGET: pl.Int32})

    def answer(self, result: pl.DataFrame) -> pl.DataFrame:
        return result.select(self.columns) if self.same_answer else result


def ours(job: Shared, table: Table) -> Call:
    frame = job.load(table)

    def run() -> pl.DataFrame:
        pipeline = fe.Pipeline()
        for verb, options in job.ours:
            pipeline = getattr(pipeline, verb)(list(job.columns), **options)
        return job.answer(pipeline.fit_transform(frame))

    return run


def polars_ds(job: Shared, table: Table) -> Call:
    from polars_ds.pipeline import Blueprint

    frame = job.load(table)

    def run() -> pl.DataFrame:
        blueprint = Blueprint(frame, target=TARGET)
        for method, options in job.polars_ds:
            blueprint = getattr(blueprint, method)(list(job.columns), **options)
        return job.answer(blueprint.materialize().transform(frame))

    return run


def gators(job: Shared, table: Table) -> Call:
    from gators.pipeline import Pipeline

    def transformer(path: str, options: dict[str, Any]) -> Callable[[], Any]:
        module, name = path.split(".")
        cls = getattr(importlib.import_module(f"gators.{module}"), name)
        subset = {"subset": list(job.columns)} if "subset" in cls.model_fields else {}
        return partial(cls, **subset, **options)

    frame = job.load(table)
    transformers = {path: transformer(path, options) for path, options in job.gators}

    def run() -> pl.DataFrame:
        pipeline = Pipeline(steps=[(path, make()) for path, make in transformers.items()])
        return job.answer(pipeline.fit_transform(frame, frame[TARGET]))

    return run


def fill(centre: str) -> Shared:
    theirs = step("impute", method=centre), step("imputers.NumericImputer", strategy=centre)
    return Shared(f"`impute_{centre}`", step(f"impute_{centre}"), *theirs, same_answer=True)


def with_gators(verb: list[Step], transformer: list[Step], **options: Any) -> Shared:
    ((name, given),) = verb
    method = f", {given['method']}" if "method" in given else ""
    return Shared(f"`{name}`{method}", verb, None, transformer, **options)


MEAN, MEDIAN = fill("mean"), fill("median")
STANDARD = Shared(
    "`scale_standard`", step("scale_standard"), step("scale", method="standard"), step("scalers.StandardScaler")
)
CLIP = Shared(
    "`outlier_clip`, quantile",
    step("outlier_clip", method="quantile"),
    step("winsorize", q_low=0.01, q_high=0.99, method="linear"),
    step("clippers.QuantileClipper"),
)
ON_TEXT = {"columns": tuple(TEXT)}
POWERS = dict.fromkeys(X, 0.5)


def chain(title: str, *jobs: Shared) -> Shared:
    steps = ([each for job in jobs for each in getattr(job, library)] for library in ("ours", "polars_ds", "gators"))
    return Shared(title, *steps)


SHARED = [
    MEAN,
    MEDIAN,
    # The mode fill of polars-ds 0.13 raises an error on polars 2.
    with_gators(step("impute_mode"), step("imputers.NumericImputer", strategy="most_frequent")),
    with_gators(
        step("impute_constant", value=0), step("imputers.NumericImputer", strategy="constant"), same_answer=True
    ),
    with_gators(step("impute_forward"), step("imputers.NumericImputer", strategy="forward"), same_answer=True),
    *(
        with_gators(
            step(f"impute_group_{name}", by="region"),
            step("imputers.GroupByImputer", group_by_column="region", strategy=name),
            same_answer=True,
        )
        for name in ("mean", "median")
    ),
    with_gators(step("flag_missing"), step("feature_generation.IsNull")),
    STANDARD,
    Shared(
        "`scale_minmax`",
        step("scale_minmax"),
        step("scale", method="min_max"),
        step("scalers.MinmaxScaler"),
        same_answer=True,
    ),
    Shared("`scale_maxabs`", step("scale_maxabs"), step("scale", method="abs_max"), None, same_answer=True),
    Shared(
        "`scale_robust`",
        step("scale_robust"),
        step("robust_scale", q_low=0.25, q_high=0.75),
        step("scalers.RobustScaler"),
    ),
    with_gators(step("scale_log"), step("scalers.Log1pScaler"), columns=tuple(POSITIVE), same_answer=True),
    with_gators(
        step("scale_yeojohnson", power=0.5, standardize=False),
        step("scalers.YeoJohnson", lambdas=POWERS),
        same_answer=True,
    ),
    CLIP,
    with_gators(step("outlier_clip", method="iqr"), step("clippers.IQRClipper")),
    with_gators(step("outlier_clip", method="sigma"), step("clippers.GaussianClipper")),
    with_gators(step("outlier_clip", method="mad"), step("clippers.MADClipper")),
    chain("mean fill and standard scale", MEAN, STANDARD),
    chain("median fill, clip and standard scale", MEDIAN, CLIP, STANDARD),
    with_gators(step("bin_width"), step("discretizers.EqualLengthDiscretizer", num_bins=10, as_numerics=True)),
    with_gators(step("bin_quantile"), step("discretizers.EqualSizeDiscretizer", num_bins=10, as_numerics=True)),
    Shared(
        "`encode_onehot`", step("encode_onehot"), step("one_hot_encode"), step("encoders.OneHotEncoder"), tuple(KEYS)
    ),
    Shared(
        "`encode_ordinal`", step("encode_ordinal"), step("ordinal_encode"), step("encoders.OrdinalEncoder"), **ON_TEXT
    ),
    with_gators(step("encode_frequency", normalize=False), step("encoders.CountEncoder"), same_answer=True, **ON_TEXT),
    with_gators(step("encode_rare"), step("encoders.RareCategoryEncoder", min_count=0.01), **ON_TEXT),
    with_gators(step("encode_binary"), step("encoders.BinaryEncoder"), **ON_TEXT),
    Shared(
        "`encode_woe`", step("encode_woe", target=TARGET), step("woe_encode"), step("encoders.WOEEncoder"), **ON_TEXT
    ),
    Shared(
        "`encode_target`, which alone is cross-fitted",
        step("encode_target", target=TARGET),
        step("target_encode"),
        step("encoders.TargetEncoder"),
        **ON_TEXT,
    ),
    Shared(
        "`derive_polynomial`",
        step("derive_polynomial"),
        step("polynomial_features", degree=2, interaction_only=False),
        step("feature_generation.PolynomialFeatures"),
    ),
    with_gators(step("round_values", digits=1), step("data_cleaning.RoundDigits", n_digits=1)),
    with_gators(step("drop_constant"), step("data_cleaning.DropConstantColumns")),
    with_gators(step("drop_missing_columns"), step("data_cleaning.DropHighNaNRatio", max_ratio=0.8)),
    with_gators(step("select_variance"), step("data_cleaning.VarianceFilter", min_std_dev=0.0)),
    with_gators(step("select_uncorrelated"), step("data_cleaning.CorrelationFilter", max_corr=0.9)),
]


def job_of(shared: Shared) -> Job:
    libraries = [("polars-ds", polars_ds, shared.polars_ds), ("gators", gators, shared.gators)]
    peers = {name: partial(contender, shared) for name, contender, steps in libraries if steps}
    title = f"a pipeline of {shared.title}, {{rows}} × {len(shared.columns)}"
    return Job(title, TABLE, partial(ours, shared), peers, [Faster(1)], shared.same_answer)


JOBS = [job_of(shared) for shared in SHARED]
