"""A binner's table, in one call."""

from collections.abc import Callable
from typing import Any

import polars as pl

from polars_fe.columns.names import Columns, check_choice
from polars_fe.engine.fitting import fit_alone
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.call import Call
from polars_fe.protocol.step import Step
from polars_fe.runtime.frames import Frame
from polars_fe.steps.binning.pairs import BinPair
from polars_fe.steps.binning.supervised import BinChimerge, BinEntropy, BinKs, BinMdlp, BinOptimal, BinTree
from polars_fe.steps.binning.unsupervised import BinCustom, BinKmeans, BinMixture, BinQuantile, BinWidth

_BINNERS: dict[str, Callable[..., Step[Any]]] = {
    "chimerge": BinChimerge,
    "custom": BinCustom,
    "entropy": BinEntropy,
    "kmeans": BinKmeans,
    "ks": BinKs,
    "mdlp": BinMdlp,
    "mixture": BinMixture,
    "optimal": BinOptimal,
    "pair": BinPair,
    "quantile": BinQuantile,
    "tree": BinTree,
    "width": BinWidth,
}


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
    if method not in _BINNERS:
        raise FeatureError(f"`method` must be one of {quote(sorted(_BINNERS), len(_BINNERS))}; got {method!r}")
    step = _BINNERS[method](target=target, **options)
    return fit_alone(Call(step, check_choice(columns)), frame).table()
