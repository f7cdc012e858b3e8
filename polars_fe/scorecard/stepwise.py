"""Choosing a card's columns one at a time."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.kernels.arrays import Flags
from polars_fe.scorecard.logistic import Regression, Rows, entry_statistics, p_value, regress

Direction = Literal["stepwise", "forward", "backward"]

_SCHEMA = {"column": pl.String, "action": pl.String, "p_value": pl.Float64, "vif": pl.Float64, "reason": pl.String}
_WRONG_SIGN = "its coefficient would not be over 0"
_CHANCE = "its p-value is over max_pvalue"
_COLLINEAR = "a VIF would be over max_vif"
_FULL = "the card has max_columns"
_CONSTANT = "it has one WOE in all rows"
_NEGATIVE = "its coefficient would be negative, so that its riskier bins would score as safer"


def why_held(vif: float | None) -> str:
    """Why a column's coefficient is held at 0. Only a constant column has no VIF."""
    return _CONSTANT if vif is None or math.isnan(vif) else _NEGATIVE


class Rules(NamedTuple):
    max_pvalue: float
    max_columns: float
    max_vif: float
    keep: Collection[str]


class _Verdict(NamedTuple):
    p_value: float
    vif: float
    reason: str | None = None


class Stepwise:
    """The search. A score test says which column to try next, and the Wald test decides. No column gets two tries."""

    def __init__(self, design: Rows, names: Sequence[str], allowed: Flags, l2: float, rules: Rules) -> None:
        self._design, self._names, self._allowed, self._l2, self._rules = design, names, allowed, l2, rules
        self._path: list[tuple[str, str, float, float, str | None]] = []
        self._fitted: tuple[list[int], Regression] | None = None
        self.chosen = [place for place, name in enumerate(names) if name in rules.keep]
        self._waiting = [place for place, name in enumerate(names) if name not in rules.keep]
        for place in self.chosen:
            self._note(place, "kept", _Verdict(math.nan, math.nan, "it is in keep"))
        varies = design.varying() & allowed
        for place in [place for place in self._waiting if not varies[place]]:
            self._leave_out(place, _Verdict(math.nan, math.nan, _CONSTANT))

    def run(self, direction: Direction) -> None:
        if direction == "backward":
            self.chosen, self._waiting = sorted([*self.chosen, *self._waiting]), []
            self._prune()
        while self._waiting:
            if self._try_next() and direction == "stepwise":
                self._prune()
        for place, verdict in zip(self.chosen, self._verdicts(self.chosen), strict=True):
            if verdict.reason == _WRONG_SIGN:
                self._note(place, "held at 0", verdict._replace(reason=why_held(verdict.vif)))

    def table(self) -> pl.DataFrame:
        table = pl.DataFrame(self._path, _SCHEMA, orient="row").fill_nan(None)
        return table.select(pl.int_range(1, pl.len() + 1).alias("step"), pl.all())

    def _try_next(self) -> bool:
        """Try the waiting columns, the strongest first, and return whether one joined."""
        coefficients = np.zeros(len(self._names) + 1)
        coefficients[[0, *(place + 1 for place in self.chosen)]] = self._fit(self.chosen).coefficients
        z = entry_statistics(self._design, coefficients, self._l2)
        # Statistics that differ only by rounding are tied, so that the order of columns cannot part them.
        ranked = sorted(self._waiting, key=lambda place: (-round(float(z[place]), 6), self._names[place]))
        for place in ranked:
            if reason := self._bar_to_entry(z[place]):
                for each in ranked[ranked.index(place) :]:
                    self._leave_out(each, _Verdict(p_value(z[each]), math.nan, self._bar_to_entry(z[each]) or reason))
                return False
            before, trial = self._verdicts(self.chosen), self._verdicts([*self.chosen, place])
            inflates = any(
                new.vif > self._rules.max_vif and not old.vif > self._rules.max_vif
                for old, new in zip(before, trial, strict=False)
            )
            verdict = trial[-1]._replace(reason=_COLLINEAR) if inflates else trial[-1]
            if verdict.reason is None:
                self._waiting.remove(place)
                self.chosen.append(place)
                self._note(place, "added", verdict)
                return True
            self._leave_out(place, verdict)
        return False

    def _bar_to_entry(self, z: float) -> str | None:
        if z <= 0 or p_value(z) > self._rules.max_pvalue:
            return _CHANCE if z >= 0 else _WRONG_SIGN
        return _FULL if len(self.chosen) >= self._rules.max_columns else None

    def _prune(self) -> None:
        """Remove the worst column until none breaks a rule."""
        while True:
            verdicts = dict(zip(self.chosen, self._verdicts(self.chosen), strict=True))
            free = {place: each for place, each in verdicts.items() if self._names[place] not in self._rules.keep}
            if not any(each.reason for each in free.values()) and len(self.chosen) > self._rules.max_columns:
                free = {place: each._replace(reason=_FULL) for place, each in free.items()}
            for reason in (_WRONG_SIGN, _CHANCE, _COLLINEAR, _FULL):
                if failing := [place for place, each in free.items() if each.reason == reason]:
                    break
            else:
                return
            figures = {place: free[place].vif if reason == _COLLINEAR else free[place].p_value for place in failing}
            worst = max(failing, key=lambda place: (float(f"{np.nan_to_num(figures[place]):.6g}"), self._names[place]))
            for place in failing if reason == _WRONG_SIGN else [worst]:
                self.chosen.remove(place)
                self._note(place, "removed", free[place])

    def _verdicts(self, places: list[int]) -> list[_Verdict]:
        coefficients, std_errors, vifs, _ = self._fit(places)
        verdicts = []
        for coefficient, error, vif in zip(coefficients[1:], std_errors[1:], vifs[1:], strict=True):
            chance = p_value(coefficient / error)
            faults = {
                _WRONG_SIGN: coefficient <= 0,
                _CHANCE: chance > self._rules.max_pvalue,
                _COLLINEAR: vif > self._rules.max_vif,
            }
            verdicts.append(_Verdict(chance, float(vif), next((fault for fault in faults if faults[fault]), None)))
        return verdicts

    def _fit(self, places: list[int]) -> Regression:
        if self._fitted is None or self._fitted[0] != places:
            near = None
            if self._fitted is not None and not self._fitted[1].separated:
                known = dict(zip([-1, *self._fitted[0]], self._fitted[1].coefficients, strict=True))
                near = np.array([known.get(place, 0.0) for place in [-1, *places]])
            self._fitted = list(places), regress(self._design.only(places), self._l2, self._allowed[places], near)
        return self._fitted[1]

    def _leave_out(self, place: int, verdict: _Verdict) -> None:
        self._waiting.remove(place)
        self._note(place, "left out", verdict)

    def _note(self, place: int, action: str, verdict: _Verdict) -> None:
        self._path.append((self._names[place], action, *verdict))
