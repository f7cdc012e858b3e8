"""Reading older formats: for each record that has changed, what its older fields become."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from polars_fe.engine.chain import Chain
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Context
from polars_fe.steps.binning.base import BinningStep
from polars_fe.steps.binning.pooling import Pooling
from polars_fe.steps.parse.dates import ParseTimes
from polars_fe.steps.parse.numbers import NumberHabits, ParseNumbers
from polars_fe.steps.parse.timestamps import ParseTimestamps
from polars_fe.storage.codec import class_of, decode

Parts = dict[str, Any]


def from_format_1(steps: list[Any]) -> Chain:
    fitted = tuple(
        decode(step, lambda tag, parts: upgrade_format_2(tag, _upgrade_format_1(tag, parts))) for step in steps
    )
    columns = steps[0]["received"] if steps else []
    return Chain(steps=fitted, columns=columns, declared=DeclaredColumns())


def upgrade_format_2(tag: str, parts: Parts) -> Parts:
    """Parsers knew no shapes. Those of numbers held just their currencies, and those of times nothing."""
    if tag != "Fitted" or parts.get("idle"):
        return parts
    step, columns, state = parts["step"], parts["columns"], parts["state"]
    if isinstance(step, ParseNumbers):
        state = {name: NumberHabits(currency=state.get(name, ())) for name in columns}
    elif isinstance(step, ParseTimes | ParseTimestamps):
        state = step.finish({}, parts["schema"], columns, Context())
    return {**parts, "state": state}


def _upgrade_format_1(tag: str, parts: Parts) -> Parts:
    """Format 1 held counts, from which release 0.1 computed the rest. Its formulas are kept here, and never change."""
    if tag in _FORMAT_1:
        return _FORMAT_1[tag](parts)
    # The options that describe how release 0.1 fitted.
    if issubclass(class_of(tag), Pooling):
        return {**parts, "noise_test": False}
    return {**parts, "min_count": 0} if issubclass(class_of(tag), BinningStep) else parts


def _bins(parts: Parts) -> Parts:
    totals, kind = parts.pop("totals"), parts["kind"]
    counts = totals[:, 0].copy() if kind == "continuous" else np.einsum("ij->i", totals)
    sums = totals[:, 1].copy() if kind in ("binary", "continuous") else None
    parts = {"bin_of_slot": parts.pop("rows"), **parts, "counts": counts, "sums": sums, "population": counts}
    if kind != "binary":
        return {**parts, "woe": None, "iv": None}
    lacking = totals == 0
    shares = (totals + 0.5 * lacking.any(axis=1, keepdims=True)) / totals.sum(axis=0)
    woe = np.log(shares[:, 1] / shares[:, 0])
    woe = woe.clip(np.where(lacking[:, 0], 0, -np.inf), np.where(lacking[:, 1], 0, np.inf))
    iv = (shares[:, 1] - shares[:, 0]) * woe + 0.0
    woe = np.where(counts > 0, woe, woe[counts > 0].max() if parts["unseen"] == "worst" else 0.0)
    return {**parts, "woe": woe, "iv": iv}


def _characteristic(parts: Parts) -> Parts:
    bins = parts["bins"]
    return {**parts, "best_woe": float(bins.evidence[bins.counts > 0].min())}


def _lof_scorer(parts: Parts) -> Parts:
    return {**parts, "ks": [parts["k"]], "radii": parts["radii"][None], "densities": parts["densities"][None]}


def _select_best(parts: Parts) -> Parts:
    """The options of bins must keep their defaults unless the method bins."""
    return {**parts, "noise_test": False} if parts["method"] == "iv" else {**parts, "min_bin_size": "auto"}


_FORMAT_1: Mapping[str, Callable[[Parts], Parts]] = {
    "Fitted": lambda parts: {name: part for name, part in parts.items() if name != "received"},
    "Bins": _bins,
    "Characteristic": _characteristic,
    "LofScorer": _lof_scorer,
    "Scorecard": lambda parts: {**parts, "folds": None},
    "SelectBest": _select_best,
}
