"""A binner's table, in one call."""

from typing import Any

import polars as pl

from polars_fe.core.call import Call
from polars_fe.core.columns import Columns, check_choice
from polars_fe.core.errors import FeatureError, quote
from polars_fe.core.frames import Frame
from polars_fe.core.records import RECORDS
from polars_fe.core.step import Context
from polars_fe.steps.binning.base import Binner


def bin_table(
    frame: Frame, /, columns: Columns, *, target: str | None = None, method: str = "optimal", **options: Any
) -> pl.DataFrame:
    """A row per bin of the verb `bin_{method}`, which takes the `options`: its count, event rate, WOE and IV.

    >>> df = pl.DataFrame({"x": range(6), "bad": [0, 0, 0, 1, 0, 1]})
    >>> df.fe.bin_table("x", target="bad", method="ks", max_bins=2).select("label", "count", "events").rows()
    [('(-inf, 2.5)', 3, 0), ('[2.5, inf)', 3, 2), ('missing', 0, 0)]
    """
    binners = {
        name.removeprefix("Bin").lower(): cls
        for name, cls in RECORDS.items()
        if issubclass(cls, Binner) and name.startswith("Bin") and name[3].isupper()
    }
    if method not in binners:
        raise FeatureError(f"`method` must be one of {quote(sorted(binners), len(binners))}; got {method!r}")
    step = binners[method](target=target, **options)
    return Call(step, check_choice(columns)).fit(frame, Context()).table()
