"""The correlation matrix."""

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS
from polars_fe.columns.names import Columns, as_list, check_kinds, check_present, free_name, resolve_some
from polars_fe.runtime.frames import Frame, frame_of
from polars_fe.steps.numerics.pairwise import Correlation, correlate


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
