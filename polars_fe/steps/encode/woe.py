"""Weight of evidence, level by level."""

from dataclasses import field
from typing import Any

import polars as pl

from polars_fe.ops.core import Field, Op
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.pooling import Pooling
from polars_fe.steps.binning.tally import Tally


class EncodeWoe(Pooling, encodes=True):
    """Replace each level with its weight of evidence, ln(share of events / share of non-events): higher is riskier.

    Numbers are levels too; give quantities to a binner with `output="woe"`. Rare levels are pooled, so that an id
    cannot reveal the label, and by default unseen levels join that pool. Missing is a level of its own.

    >>> df = pl.DataFrame({"job": list("aaabbb"), "bad": [0, 0, 1, 0, 1, 1]})
    >>> df.fe.encode_woe("job", target="bad", min_count=1)["job"].round(2).to_list()
    [-0.69, -0.69, -0.69, 0.69, 0.69, 0.69]
    """

    target: str = field()

    def as_levels(self, dtype: pl.DataType) -> bool:
        return True

    def find_groups(self, levels: pl.Series, tally: Tally) -> list[list[Any]]:
        pooled = self.pool(levels, tally)
        return [pooled.levels] if self.is_noise(pooled, tally) else [[level] for level in pooled.levels]

    def output_dtype(self, dtype: pl.DataType) -> pl.DataType:
        return pl.Float64()

    def operate(self, x: Field, learned: Bins) -> Op:
        return learned.score(x)
