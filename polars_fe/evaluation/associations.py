"""How columns relate to the target and to each other: `score_features`, `bin_table` and `correlations`."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.names import Columns, as_list, check_choice, check_kinds, check_present, free_name, resolve_some
from polars_fe.engine.fitting import fit_alone
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.call import Call
from polars_fe.protocol.step import Step
from polars_fe.records import RECORDS
from polars_fe.runtime.frames import Frame, frame_of
from polars_fe.steps.numerics.pairwise import Correlation, correlate
from polars_fe.steps.select.scores.methods import MethodName
from polars_fe.steps.select.univariate import ScoreFeatures

_SCHEMA = {"column": pl.String(), "score": pl.Float64(), "p_value": pl.Float64()}


def score_features(
    frame: Frame,
    /,
    columns: Columns,
    *,
    target: str | None = None,
    method: MethodName | Callable[..., Any] = "f",
    **options: Any,
) -> pl.DataFrame:
    """Score each of `columns` against `target` by a `method`, and give `column, score, p_value`, best first.

    The p-value is null where the method has none. The two χ² methods add `dof`, the degrees of freedom.

    `weight` is a column that says how many rows each row stands for, so a table of counts is scored as it is. With
    other weights, a p-value goes by the rows really seen. `mic`, and `mutual_info` of a quantity, refuse a weight.

    - `variance`: over n; needs no target.
    - `pearson`, `spearman`, `kendall` (tau-b): signed, and ranked by absolute value.
    - `distance_correlation`: the sample statistic of Székely, from 0 to 1.
    - `f`: analysis of variance, or the F of a straight line if the target is continuous.
    - `chi2`: scikit-learn's, for columns of counts.
    - `chi2_independence`: of the contingency table, with Yates's correction at one degree of freedom. Numbers with
      over 100 distinct values are cut at their deciles.
    - `mutual_info`: in nats, with no limit on rows. Exact between classes and a discrete column (text, two values, or
      up to 100 whole numbers that repeat). Otherwise the 3-nearest-neighbour estimate of Ross or, between quantities,
      of Kraskov, Stögbauer and Grassberger. It is deterministic and free of row order.
    - `gain_ratio`: the information gain of splitting on the column, over the entropy of the split, from 0 to 1. Text
      and up to 20 distinct numbers give a branch each. Other numbers are cut in two where the gain is greatest.
    - `mic`: ApproxMaxMI of Reshef and others, with grids of up to n^0.6 cells and c = 15. At most 20,000 rows.
    - `iv`: missing values are a bin, up to 20 distinct values are a bin each, and other columns are binned by
      `bin_optimal`, whose `options` it takes.
    - `ks`: the greatest gap between the distributions of events and non-events.

    Text is scored by `chi2_independence`, `mutual_info`, `gain_ratio`, `iv`, `ks` and, against a continuous target,
    `f`. Missing values are skipped per column, and a constant column scores 0. `event` names the event of a two-valued
    target. `method` may also be a scikit-learn score function, as in `select_best`.

    `chi2` depends on the unit, and refuses negative values. `mic` of noise is above 0, most of all on few rows. `ks`
    pools rare levels as `iv` does, and sorts levels by event rate. `variance`, `pearson`, `f`, `chi2`, `mutual_info`
    and `distance_correlation` skip infinities. For `f` and χ², weights that average under 1 are scaled to average 1.

    >>> df = pl.DataFrame({"weak": [1, 3, 2, 4], "strong": [8, 6, 4, 2], "y": [1.0, 2.0, 3.0, 4.0]})
    >>> df.fe.score_features(cs.all(), target="y", method="pearson").select("column", pl.col("score").round(2)).rows()
    [('strong', -1.0), ('weak', 0.8)]
    """
    step = ScoreFeatures(target=target, method=method, **options)
    fitted = fit_alone(Call(step, check_choice(columns)), frame)
    schema = pl.Schema({**_SCHEMA, "dof": pl.Int64()} if step.scorer.has_dof else _SCHEMA)
    return schema.to_frame() if fitted.idle else fitted.table().select(schema.names())


def bin_table(
    frame: Frame, /, columns: Columns, *, target: str | None = None, method: str = "optimal", **options: Any
) -> pl.DataFrame:
    """A row per bin of the verb `bin_{method}`, which takes the `options`: its count, event rate, WOE and IV.

    `columns` are names or a selector. `target` is the column of outcomes. `method` is the end of a binning verb's name,
    such as `"optimal"` or `"quantile"`.

    >>> df = pl.DataFrame({"x": range(6), "bad": [0, 0, 0, 1, 0, 1]})
    >>> df.fe.bin_table("x", target="bad", method="ks", max_bins=2).select("label", "count", "events").rows()
    [('up to 2', 3, 0), ('3+', 3, 2), ('missing', 0, 0)]
    """
    binners: dict[str, Any] = {}
    for name, cls in RECORDS.items():
        if issubclass(cls, Step) and (found := re.fullmatch("Bin([A-Z][a-z]+)", name)):
            binners[found[1].lower()] = cls
    if method not in binners:
        raise FeatureError(f"`method` must be one of {quote(sorted(binners), len(binners))}; got {method!r}")
    step = binners[method](target=target, **options)
    return fit_alone(Call(step, check_choice(columns)), frame).table()


def correlations(
    frame: Frame, columns: Columns, *, method: Correlation = "pearson", weight: str | None = None
) -> pl.DataFrame:
    """The correlation matrix of `columns`, after a first column `column` that names the rows.

    `method` is `"pearson"`, `"spearman"` or `"kendall"` (tau-b). Each pair uses every row where both values are finite.
    It has 0 if either is constant there, and null if there are under two such rows. Pearson streams. The others hold
    the columns in memory, and are refused past 2 × 10¹⁰ pairs × rows; Spearman counts only the pairs whose gaps differ.
    `weight` is a column that says how many rows each row counts for.

    >>> frame = pl.DataFrame({"a": [1, 2, 3, 4], "b": [9, 4, 1, None]})
    >>> frame.fe.correlations(["a", "b"], method="spearman").rows()
    [('a', 1.0, -1.0), ('b', -1.0, 1.0)]
    """
    schema = frame.collect_schema()
    names = resolve_some(columns, schema, skip=as_list(weight))
    check_kinds(names, schema, NUMBERS_AND_FLAGS)
    check_present(as_list(weight), schema)
    check_kinds(as_list(weight), schema, NUMBERS_AND_FLAGS)
    pairs = correlate(frame, names, method, weight)
    matrix = np.where(pairs.shared < 2, np.nan, pairs.correlation)
    values = (pl.Series(name, each, nan_to_null=True) for name, each in zip(names, matrix, strict=True))
    return frame_of([pl.Series(free_name("column", names), names), *values])
