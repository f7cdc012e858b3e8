"""From pandas to polars and back, without damage to dtypes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl
import polars.selectors as cs


def is_pandas(data: object) -> bool:
    return hasattr(data, "iloc")


def from_pandas(table: Any) -> pl.DataFrame:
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
