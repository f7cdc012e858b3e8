"""Binners that grow a decision tree on the column."""

import math
from typing import Literal

from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.options import Count
from polars_fe.steps.binning.limits import Limits
from polars_fe.steps.binning.supervised import SupervisedBinner
from polars_fe.steps.binning.tally import Tally


class BinTree(SupervisedBinner, targets=frozenset({"binary", "classes", "continuous"})):
    """Cut as a decision tree does, always making the cut that gains most, until there are `max_bins`.

    Only cuts that keep `min_bin_size` and `monotonic` are searched. Levels are ordered as in `bin_chimerge`, and the
    time that it takes without limits is as in `bin_ks`.

    Options:

    - `criterion`: How a cut is judged: `"entropy"` (information gain), `"gini"` or `"gain_ratio"`. A continuous target
      is always cut by squared error.
    - `max_depth`: The greatest depth of the tree, which limits how often a bin is cut again. None is no limit.

    >>> df = pl.DataFrame({"x": range(6), "grade": ["a", "a", "b", "b", "b", "c"]})
    >>> df.fe.bin_tree("x", target="grade")["x"].to_list()
    [0, 0, 1, 1, 1, 2]
    """

    criterion: Literal["entropy", "gini", "gain_ratio"] = "entropy"
    max_depth: Count | None = None

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.kernels.tree import grow_tree

        criterion = "squared_error" if tally.kind == "continuous" else self.criterion
        depth = self.max_depth or math.inf
        return grow_tree(tally.totals, criterion, depth, limits.max_bins, limits.min_size, limits.direction)


class BinMdlp(SupervisedBinner):
    """Cut by information gain for as long as a cut saves more bits than it takes to describe (Fayyad and Irani).

    A column that says nothing of the target stays one bin. The published method is `max_bins=None, min_bin_size=0`.
    Weights count as rows. Levels are ordered as in `bin_chimerge`.

    >>> df = pl.DataFrame({"x": range(10), "bad": [0] * 5 + [1] * 5})
    >>> df.fe.bin_mdlp("x", target="bad")["x"].to_list()
    [0, 0, 0, 0, 0, 1, 1, 1, 1, 1]
    """

    def split(self, tally: Tally, limits: Limits) -> Integers:
        from polars_fe.kernels.tree import mdlp

        return mdlp(tally.totals, limits.max_bins, limits.min_size, limits.direction)
