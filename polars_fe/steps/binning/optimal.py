"""Binners that find the best of all partitions."""

from collections.abc import Mapping, Sequence
from typing import Literal

from polars_fe.kernels.arrays import Integers
from polars_fe.steps.binning.limits import Limits
from polars_fe.steps.binning.supervised import Monotonic, SupervisedBinner
from polars_fe.steps.binning.tally import Tally

Shape = Literal[Monotonic, "peak", "valley"]


class PartitionBinner(SupervisedBinner):
    """A verb supplies `objective`, a sum over the bins."""

    def objective(self, tally: Tally) -> int:
        """One of those in `kernels.partition`."""
        raise NotImplementedError

    def split(self, tally: Tally, limits: Limits) -> Integers:
        return self._search(tally, limits, [limits.trend])

    def split_either_way(self, tally: Tally, limits: Limits) -> Integers:
        return self._search(tally, limits, ["ascending", "descending"])

    def _search(self, tally: Tally, limits: Limits, trends: Sequence[str | None]) -> Integers:
        from polars_fe.steps.binning.search import Search

        return Search(tally, limits, self.objective(tally)).best(trends)


class BinOptimal(PartitionBinner, targets=frozenset({"binary", "continuous"})):
    """Find the bins of greatest IV or, for a continuous target, of least squared error.

    Where no cut meets the limits there is one bin. The IV is the one that the table reports. Up to 256 distinct values
    the result is the best of all partitions. Beyond that it is the best over candidate cuts, refined around those
    chosen, and has at most 256 bins. Levels are ordered as in `bin_chimerge`.

    Options:

    - `monotonic`: The trend that the event rate (or mean) must strictly follow, or a dict by column: `"ascending"`,
      `"descending"`, `"auto"` (the better of the two), `"peak"` (up, then down), `"valley"` or None. A peak or valley
      may lie at either end.

    >>> df = pl.DataFrame({"x": [1] * 4 + [2] * 4 + [3] * 4, "bad": [0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 1, 1]})
    >>> fe.Pipeline().bin_optimal("x", target="bad").fit(df).steps[0].cuts
    {'x': [1.5]}
    >>> fe.Pipeline().bin_optimal("x", target="bad", monotonic="peak").fit(df).steps[0].cuts
    {'x': [1.5, 2.5]}
    """

    monotonic: Shape | Mapping[str, Shape | None] | None = "auto"  # type: ignore[assignment]

    def objective(self, tally: Tally) -> int:
        from polars_fe.kernels.partition import INFORMATION_VALUE, SQUARED_ERROR

        return SQUARED_ERROR if tally.kind == "continuous" else INFORMATION_VALUE


class BinEntropy(PartitionBinner):
    """Find the bins that leave the least entropy in a binary target or in classes.

    It makes any cut that lowers the entropy and keeps within the limits; `bin_mdlp` stops by itself. The search is that
    of `bin_optimal`, exact up to 256 distinct values. Levels are ordered as in `bin_chimerge`.

    >>> df = pl.DataFrame({"x": range(6), "kind": ["a", "a", "b", "b", "b", "c"]})
    >>> df.fe.bin_entropy("x", target="kind")["x"].to_list()
    [0, 0, 1, 1, 1, 2]
    """

    def objective(self, tally: Tally) -> int:
        from polars_fe.kernels.partition import ENTROPY

        return ENTROPY
