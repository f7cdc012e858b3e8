"""What scikit-learn gives (pandas frames, arrays) as polars frames, and back, without damage to dtypes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.levels import levels_of
from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError, optional, quote
from polars_fe.runtime.frames import Frame, collect, frame_of, read
from polars_fe.steps.binning.bins import BinsByColumn


def is_pandas(data: object) -> bool:
    return hasattr(data, "iloc")


def _from_pandas(table: Any) -> pl.DataFrame:
    """An ordered category is an Enum. Labels become text, and so does a column of mixed objects."""
    import pandas as pd

    table = table.set_axis([str(label) for label in table.columns], axis=1)
    enums: dict[str, pl.Enum] = {}
    for name, dtype in table.dtypes.items():
        if isinstance(dtype, pd.SparseDtype):
            table[name] = table[name].sparse.to_dense()
        elif pd.api.types.infer_dtype(table[name]) == "mixed-integer":
            table[name] = table[name].astype("string")
        elif isinstance(dtype, pd.CategoricalDtype) and (dtype.ordered or dtype.categories.dtype.kind in "OU"):
            levels = [str(level) for level in dtype.categories]
            table[name] = table[name].cat.rename_categories(levels)
            enums |= {name: pl.Enum(levels)} if dtype.ordered else {}
    frame = pl.DataFrame(pl.from_pandas(table))
    return frame.with_columns(frame[name].cast(pl.String).cast(dtype) for name, dtype in enums.items())


def to_pandas(
    result: pl.DataFrame, source: Any, untouched: Collection[str], categories: Mapping[str, Sequence[Any]]
) -> Any:
    """`source` is the pandas frame that gave the result, if any. Its `untouched` columns come back as they are.

    A categorical column has the `categories` of the fit, so that its codes are alike in every batch. Any other value
    comes after those.
    """
    import pandas as pd

    given = {} if source is None else {str(label): column for label, column in source.items()}
    kept = given.keys() & set(untouched)
    made = result.drop(cs.by_name(list(kept), require_all=False)).to_pandas()
    columns = {}
    for name, dtype in result.schema.items():
        column = given[name].reset_index(drop=True) if name in kept else made[name]
        was_nullable = name in given and getattr(given[name].dtype, "na_value", None) is pd.NA
        if name not in kept and was_nullable and (dtype.is_integer() or dtype == pl.Boolean):
            column = pd.Series(result[name].to_list(), dtype="boolean" if dtype == pl.Boolean else str(dtype))
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = list(dict.fromkeys([*categories.get(name, ()), *column.cat.categories]))
            ordered = column.cat.ordered or isinstance(dtype, pl.Enum)
            same = levels == list(column.cat.categories) and ordered == column.cat.ordered
            column = column if same else column.cat.set_categories(levels, ordered=ordered)
        columns[name] = column
    table = pd.DataFrame(columns, index=pd.RangeIndex(result.height if source is None else len(source)))
    return table if source is None else table.set_axis(source.index)


def categories_of(chain: Chain, X: Any, plan: pl.LazyFrame | None) -> dict[str, list[Any]]:
    """The categories of each categorical feature: those of `X`, a binner's labels, or else the values in `plan`."""
    found: dict[str, list[Any]] = {}
    for label, column in X.items() if is_pandas(X) else ():
        if hasattr(column, "cat"):
            found[str(label)] = list(column.cat.categories)
    for fitted in chain.steps:
        for output in fitted.outputs:
            if output.name not in chain.made:
                continue
            found.pop(output.name, None)
            if output.dtype == pl.Categorical and isinstance(fitted.state, BinsByColumn) and output.source:
                found[output.name] = fitted.state[output.source].shown_labels.drop_nulls().to_list()
    features = chain.features
    found = {name: levels for name, levels in found.items() if name in features}
    if plan is None:
        return found
    schema = plan.collect_schema()
    others = [name for name in features if schema[name] == pl.Categorical and name not in found]
    seen = read(plan, others)
    return found | {name: levels_of(seen, name).drop_nulls().to_list() for name in others}


def as_frame(X: Any) -> pl.DataFrame:
    if isinstance(X, Frame):
        return collect(X, streaming=True)
    if is_pandas(X) and X.ndim == 2:
        return _from_pandas(X)
    remedy = 'after another transformer, call its set_output(transform="polars")'
    raise FeatureError(f"X must be a polars or pandas frame, as steps name columns; got {type(X).__name__}. {remedy}")


def with_label(frame: pl.DataFrame, argument: str, values: Any, names: Sequence[str]) -> pl.DataFrame:
    """`frame` with `values` as the columns `names`. If there are several, `values` must be a frame with those names."""
    given = as_columns(values)
    if given.height != frame.height:
        raise FeatureError(f"`{argument}` has {given.height:,} rows but X has {frame.height:,}; give one for each")
    if given.width == len(names) == 1:
        return frame.with_columns(given.to_series().alias(names[0]))
    if not set(names) <= set(given.columns):
        problem = f"the steps name {quote(names)}, but `{argument}` has {given.width} column(s)"
        raise FeatureError(f"{problem}; give it as a frame with those names")
    return frame.with_columns(given[name] for name in names)


def as_columns(values: Any) -> pl.DataFrame:
    if hasattr(values, "isna") and not is_pandas(values):  # An array of pandas' own, which may hold NA.
        values = optional("pandas", extra="models").Series(values)
    if isinstance(values, pl.Series) or (is_pandas(values) and values.ndim == 1):
        values = values.to_frame()
    if isinstance(values, Frame) or is_pandas(values):
        return as_frame(values)
    array = np.asarray(values)
    columns = array.T if array.ndim == 2 else [array]
    return frame_of(pl.Series(str(place), _without_objects(each)) for place, each in enumerate(columns))


def _without_objects(array: Any) -> Any:
    """pandas leaves NaN or NA for the missing values of an array of objects, and neither equals itself."""
    if array.dtype != object:
        return array
    return [value if isinstance(same := value == value, bool | np.bool_) and same else None for value in array]
