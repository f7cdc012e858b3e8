"""A first look at every column."""

from typing import Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.evaluation.kinds import judge
from polars_fe.runtime.frames import Frame, read
from polars_fe.runtime.memory import column_batches
from polars_fe.runtime.store import Store, is_plain
from polars_fe.steps.derive.groups import MEAN_DEVIATION
from polars_fe.steps.outliers.fences import Fenced
from polars_fe.summaries.aggregates import MAX, MEAN, MEDIAN, MIN, STD, Aggregate, Aggregates, quantile
from polars_fe.summaries.base import summarize

_STATISTICS = {
    "mean": MEAN,
    "std": STD,
    "min": MIN,
    "q25": quantile(0.25),
    "median": MEDIAN,
    "q75": quantile(0.75),
    "max": MAX,
    "skew": Aggregate(lambda x: pl.when(x.min() < x.max()).then(x.skew())),
    "kurtosis": Aggregate(lambda x: pl.when(x.min() < x.max()).then(x.kurtosis())),
    "mean_deviation": MEAN_DEVIATION,
}
_SCHEMA = {
    **dict.fromkeys(["column", "dtype", "kind"], pl.String()),
    "missing": pl.Int64(),
    "missing_share": pl.Float64(),
    "distinct": pl.Int64(),
    **dict.fromkeys(["mean", "std", "min", "q25", "median", "q75", "max", "skew"], pl.Float64()),
    **dict.fromkeys(["infinite", "outliers"], pl.Int64()),
    **dict.fromkeys(["range", "iqr", "mean_deviation", "cv", "kurtosis"], pl.Float64()),
}


def profile(frame: Frame) -> pl.DataFrame:
    """A row per column: its `kind`, and what may need cleaning. A LazyFrame is read a few columns at a time.

    `kind` is what `fe.auto` takes the column for: "constant", "id", "time", "quantitative" (numbers other than 0/1
    flags), "text" or "qualitative". Numbers and dates count as such also when saved as text. `missing` counts null and
    NaN, and `distinct` the other values. Numbers also get counts of the `infinite` values, and of the `outliers` by the
    default of `outlier_clip`. Their finite values give the `mean`, `std`, `min`, quartiles, `max`, `range`, `iqr`,
    `mean_deviation` (the mean distance from the mean), `cv` (std / mean), `skew` and excess `kurtosis`. These describe
    the rows as they are: `std` divides by n, and nothing is corrected for bias.

    An "id" is as in `drop_ids`, or has over 40 distinct values and a name that says so: `order_id` if 90% are distinct,
    and `customer_id` also if they repeat. Text of times or amounts is no id. "text" has over 40 distinct values of at
    least 2.5 words on average, and most rows have a value that occurs under five times.

    >>> frame = pl.DataFrame({"x": [1, 2, 3, 4, 100], "job": ["a", "b", "a", None, "a"]})
    >>> frame.fe.profile().select("column", "kind", "missing", "distinct", "median", "outliers").rows()
    [('x', 'quantitative', 0, 5, 3.0, 1), ('job', 'qualitative', 1, 2, None, None)]
    """
    frame = Store().keep(frame) if isinstance(frame, pl.LazyFrame) and not is_plain(frame) else frame
    batches = column_batches(frame, frame.collect_schema().names())
    return pl.DataFrame([_describe(each) for batch in batches for each in read(frame, batch)], schema=_SCHEMA)


def _describe(values: pl.Series) -> dict[str, Any]:
    kind, _, census, _ = judge(values)
    numbers = _describe_numbers(values) if values.dtype.is_numeric() else {}
    return {
        "column": values.name,
        "dtype": str(values.dtype.base_type()),
        "kind": kind,
        "missing": census.missing,
        "missing_share": census.missing / max(values.len(), 1),
        "distinct": census.distinct,
        **numbers,
    }


def _describe_numbers(values: pl.Series) -> dict[str, Any]:
    alone = values.alias("x").to_frame()
    x = Column.of("x", alone.schema)
    finite = alone.select(x.finite.number.drop_nulls())
    stats = summarize(finite, Aggregates(["x"], [], _STATISTICS, as_numbers=True))["x"].table.fill_nan(None)
    stats = stats.row(0, named=True)
    quartiles = {"low": pl.lit(stats["q25"], pl.Float64), "high": pl.lit(stats["q75"], pl.Float64)}
    fences = Fenced().parameters(quartiles, x.dtype)
    far = finite.select((~pl.col("x").is_between(fences["lower"], fences["upper"])).sum()).item()
    infinite = alone.select(x.number.is_infinite().sum()).item()
    if stats["min"] is not None:
        stats["range"] = stats["max"] - stats["min"]
        stats["iqr"] = None if None in (stats["q25"], stats["q75"]) else stats["q75"] - stats["q25"]
        stats["cv"] = stats["std"] / stats["mean"] if stats["mean"] and stats["std"] is not None else None
    return {**stats, "infinite": infinite, "outliers": far + infinite}
