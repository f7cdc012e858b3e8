"""The options that turn lost points into reasons for a decline letter."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Annotated, Literal

import numpy as np
import polars as pl

from polars_fe.columns.names import as_list
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops import models
from polars_fe.ops.core import Field, Op, case, named
from polars_fe.ops.in_polars import evaluate
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.options import Names, NonNegative, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.step import Context
from polars_fe.scorecard.card import Card, Characteristic
from polars_fe.steps.binning.bins import Bins
from polars_fe.steps.binning.partitions import Intervals, LevelGroups, as_numbers, as_times


class GivingReasons(FinalStep[Card]):
    """The options with which a scorecard says why a row lost points.

    Options:

    - `reasons`: How many reasons to add. 3 adds `reason_1` to `reason_3`: the columns that cost the row most points.
    - `baseline`: What the lost points are measured from: each column's `"best"` bin, its `"mean"` points, or the bins
      of the values in a dict by column. Give those values as the binners receive them. A missing or special bin can be
      the best only if it holds 5% of the rows, so that a rare code does not give everyone else a reason.
    - `min_shortfall`: The least number of lost points that counts as a reason.
    - `shortfalls`: Whether to add the points lost for each reason, as `reason_1_shortfall` and so on.
    - `reason_codes`: `{code: columns}` gives your own codes in place of the columns' names. Columns under one code add
      their losses.
    - `missing_codes`: `{column: code}` gives the code to use when that column is missing. It applies if missing values
      have their own WOE.
    - `reason_texts`: `{code: text}` adds the text of each reason, as `reason_1_text` and so on.
    """

    reasons: Annotated[int, Within(0, 100)] = 0
    baseline: Literal["best", "mean"] | Mapping[str, float | str | bool | date | timedelta | None] = "best"
    min_shortfall: NonNegative = 0
    shortfalls: bool = False
    reason_codes: Mapping[str, Names] | None = None
    missing_codes: Mapping[str, str] | None = None
    reason_texts: Mapping[str, str] | None = None

    def check_reasons(self, columns: Sequence[str]) -> None:
        grouped = [name for names in (self.reason_codes or {}).values() for name in as_list(names)]
        profile = self.baseline if isinstance(self.baseline, Mapping) else {}
        for option, names in [("reason_codes", grouped), ("missing_codes", self.missing_codes), ("baseline", profile)]:
            for name in set(names or ()).difference(columns):
                raise FeatureError(f"is in `{option}`, but not among the card's columns {quote(columns)}", column=name)
        for name in (name for name in grouped if grouped.count(name) > 1):
            raise FeatureError("is under two of `reason_codes`; leave it under one", column=name)
        codes = {*map(self.code_of, columns), *(self.missing_codes or {}).values()}
        if unknown := sorted(set(self.reason_texts or ()) - codes):
            raise FeatureError(f"`reason_texts` has {quote(unknown)}, but the reasons are {quote(sorted(codes))}")

    def code_of(self, column: str) -> str:
        return next((code for code, names in (self.reason_codes or {}).items() if column in as_list(names)), column)

    def reference(self, column: str, bins: Bins) -> float | None:
        """The WOE that reasons are measured from, unless that is the best bin's."""
        if self.baseline == "mean":
            return float(np.average(bins.evidence, weights=bins.counts))
        if isinstance(self.baseline, str) or column not in self.baseline:
            return None
        value, partition = self.baseline[column], bins.partition
        with error_context(column=column):
            given = pl.Series([value])
            if isinstance(partition, Intervals) and value is None:
                given = given.cast(partition.time or pl.Float64())
            elif isinstance(partition, Intervals) and partition.time is not None:
                given = pl.Series(as_times(as_numbers([value], partition.time), partition.time))
            elif isinstance(partition, Intervals) and not given.dtype.is_numeric():
                raise FeatureError(f"holds numbers, but `baseline` has {value!r}; give a number")
            place = evaluate(bins.place, given).item()
            if not bins.counts[place]:
                raise FeatureError(f"`baseline` has {value!r}, but no training row was in its bin; give another value")
        return float(bins.evidence[place])

    def warn_of_missing_codes(self, parts: Mapping[str, Characteristic], context: Context) -> None:
        for name, part in parts.items():
            if name in (self.missing_codes or {}) and _woe_of_missing(part.bins) is None:
                problem = f"a missing {name!r} has the WOE of other values"
                context.warn(f"{problem}, so it gets their reason and not its own code")

    def reason_outputs(self) -> list[Output]:
        parts: dict[str, pl.DataType] = {"": pl.String()}
        parts |= {"_text": pl.String()} if self.reason_texts else {}
        parts |= {"_shortfall": pl.Float64()} if self.shortfalls else {}
        ranks = range(1, self.reasons + 1)
        return [Output(f"reason_{rank}{end}", dtype) for rank in ranks for end, dtype in parts.items()]

    def reason_operations(self, card: Card, woe: Mapping[str, Op]) -> list[Op]:
        """The codes that cost each row most, ties by name; null once no other costs anything."""
        costs, results = self._costs(card, woe), []
        for rank, reason in enumerate(models.reasons(list(costs), list(costs.values()), self.reasons), 1):
            code: Field = named(f"reason_{rank}", reason)
            results.append(code if self.reason_texts or self.shortfalls else reason)
            if texts := self.reason_texts:
                results.append(case([(code.eq(each), text) for each, text in texts.items()], code))
            if self.shortfalls:
                results.append(case([(code.eq(each), cost) for each, cost in costs.items()]))
        return results

    def _costs(self, card: Card, woe: Mapping[str, Op]) -> dict[str, Op]:
        """The points that each row loses under each reason code."""
        by_code: dict[str, list[Op]] = {}
        for name, part in card.characteristics.items():
            cost, of_missing = part.shortfall(woe[name]), _woe_of_missing(part.bins)
            if of_missing is not None and (code := (self.missing_codes or {}).get(name)):
                by_code.setdefault(code, []).append(case([(woe[name].eq(of_missing), cost)], 0.0))
                cost = case([(woe[name].eq(of_missing), 0.0)], cost)
            by_code.setdefault(self.code_of(name), []).append(cost)
        costs = {code: sum(parts[1:], parts[0]) for code, parts in sorted(by_code.items())}
        if not self.min_shortfall:
            return costs
        return {code: case([(cost >= self.min_shortfall, cost)], 0.0) for code, cost in costs.items()}


def _woe_of_missing(bins: Bins) -> float | None:
    """The WOE of a missing value, or None if other values share it. The card sees only the WOE."""
    by_slot, missing = bins.evidence[bins.bin_of_slot], bins.partition.slots.missing
    reachable = by_slot if isinstance(bins.partition, LevelGroups) else by_slot[: missing + 1]
    return float(by_slot[missing]) if np.count_nonzero(reachable == by_slot[missing]) == 1 else None
