"""Pooling rare levels, so that no bin can be learned from a handful of rows."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT
from polars_fe.columns.levels import plain_word
from polars_fe.columns.names import Schema, as_list
from polars_fe.columns.target import Labels
from polars_fe.columns.weights import inflation
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.step import Context
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.bins import BinsByColumn
from polars_fe.steps.binning.evidence import chance
from polars_fe.steps.binning.tally import Tally
from polars_fe.summaries.base import Found
from polars_fe.summaries.values import Values

_FEW_LEVELS = 10
_NOISE_LEVEL = 0.05
_LEVELS_READ = 1000
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CNY|RMB|JPY|INR|CHF|CAD|AUD|BRL|MXN"
_NUMBER = r"-?(?:\d[\d,.' ]*|\.\d+)"
_AMOUNT = re.compile(rf"[-+(]?(?:(?:{_CURRENCY}) ?{_NUMBER}[KMB]?|{_NUMBER} ?(?:[%‰元]|{_CURRENCY})?)\)?")
_CODE = re.compile(r"[-+]?[\d ]+|\d+(?:\.\d+){2,}")


class Pooled(NamedTuple):
    levels: list[Any]
    """The common levels in order, then `...` for the pool if there is one."""
    totals: Floats


class Pooling(BinningStep, accepts=NUMBERS_AND_FLAGS | TEXT):
    """A verb that learns from the levels of a column.

    Options:

    - `target`: The column of outcomes that the bins are learned from. WOE needs it to be binary.
    - `rare`: Levels with under this share of the rows are pooled in one. The WOE of a missing, special or pooled bin is
      shrunk towards 0 if the bin is under both this share and `min_count`.
    - `min_count`: Levels with fewer rows than this are pooled too, whatever their share.
    - `noise_test`: Whether a column of over ten levels gets only one bin when chance could explain how its levels
      differ. An Enum that keeps its order is neither pooled nor tested.
    """

    noise_test: bool = True

    supervised = True

    def inflation_in(self, x: Values, labels: Labels) -> float:
        has_means = labels.kind == "continuous" and x.levels is not None and len(x.array) <= x.levels.len() + 1
        return 1.0 if self.weight is None or has_means else inflation(labels, x.array)

    def is_noise(self, pooled: Pooled, tally: Tally) -> bool:
        """Whether there are many levels, and chance would explain how they differ. Ordering them would then overfit."""
        if not self.noise_test or len(pooled.levels) <= _FEW_LEVELS:
            return False
        return chance(pooled.totals, tally.kind, tally.variance, tally.inflation) >= _NOISE_LEVEL

    def pool(self, levels: pl.Series, tally: Tally) -> Pooled:
        """The levels and their totals, with the rare levels as one."""
        from polars_fe.kernels.constraints import TOLERANCE

        common = tally.sizes * (1 + TOLERANCE) >= max(self.rare * tally.size, self.min_count)
        is_declared = tally.name in as_list(getattr(self, "categorical", ()))
        if not is_declared and (not common.all() or len(common) > _FEW_LEVELS):
            _refuse_amounts(levels, tally)
        kept = levels[tally.values[common].astype(np.int64)].to_list()
        if common.all():
            return Pooled(kept, tally.totals)
        return Pooled([*kept, ...], np.vstack([tally.totals[common], tally.totals[~common].sum(axis=0)]))

    def finish(self, found: Found, schema: Schema, columns: Sequence[str], context: Context) -> BinsByColumn:
        state = super().finish(found, schema, columns, context)
        for name, bins in state.items():
            if bins.partition.cuts == [[...]] and bins.counts[0] and self.option_for("cuts", name) is None:
                context.warn(
                    f"column {name!r}: every level is under rare={self.rare} of the rows or under "
                    f"min_count={self.min_count}, so all share one bin. Drop an id, bin a quantity, "
                    "and use encode_target for many levels"
                )
        return state


def _refuse_amounts(levels: pl.Series, tally: Tally) -> None:
    """Refuse text that is plainly a quantity. Digits alone may be codes, and an Enum declares that it has levels."""
    if levels.dtype != pl.String or isinstance(tally.dtype, pl.Enum):
        return
    sample = slice(None, None, len(tally.values) // _LEVELS_READ + 1)
    texts = [plain_word(text) for text in levels[tally.values[sample].astype(np.int64)]]
    amounts = [text for text in texts if _AMOUNT.fullmatch(text)]
    marked = [text for text in amounts if not _CODE.fullmatch(text)]
    # A few words, such as "N/A", may stand among them.
    if len(amounts) > 2 and len(texts) - len(amounts) <= max(1, len(texts) / 10) and len(marked) >= len(amounts) / 20:
        problem = f"holds amounts as text, such as {quote(marked, 3)}, which would be taken for unrelated levels"
        raise FeatureError(f"{problem}; read them with parse_numbers first or, if they are codes, cast them to an Enum")
