"""What a pipeline holds, and how it is sliced, added to another and frozen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from polars_fe.columns.names import as_list
from polars_fe.engine import scoring
from polars_fe.engine.chain import Chain
from polars_fe.engine.dry_run import DryRun, dry_run_of
from polars_fe.engine.labels import CutOff, Link
from polars_fe.engine.tables import Tables, calls_with, chain_with, without_tables
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError, quote
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.call import Call, step_names
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Fitted, learns
from polars_fe.runtime.frames import Frame, like, schema_in


class Recipe(NamedTuple):
    """The state of a `Pipeline`. Every method gives a changed copy."""

    declared: DeclaredColumns
    calls: tuple[Call, ...] = ()
    frozen: Chain | None = None
    """The steps that come before the calls, and that no fit changes."""
    fitted: Chain | None = None
    """The frozen steps and then the calls, once those have been fitted."""
    cut_off: CutOff[Any] = CutOff()
    """The calls that a slice has cut off, or their links if they were fitted."""
    decisions: pl.DataFrame | None = None
    """What `fe.auto` did with each column."""

    @classmethod
    def of(cls, chain: Chain) -> "Recipe":
        """For steps that were loaded from a file."""
        chain = without_tables(chain)
        calls = tuple(Call(each.step, each.columns or ([] if each.idle else None)) for each in chain.steps)
        return cls(chain.declared, calls, None, chain, chain.cut_off)

    @property
    def chain(self) -> Chain:
        if self.fitted is None:
            raise FeatureError("this pipeline is not fitted; call `fit` or `fit_transform` first")
        return self.fitted

    @property
    def members(self) -> Sequence[Fitted[Any] | Call]:
        """Each step: fitted, or else as it was called."""
        if self.fitted is not None:
            return self.fitted.steps
        return [*(self.frozen.steps if self.frozen else ()), *self.calls]

    def place_of(self, key: object) -> int:
        """The place of the step with this name or place."""
        names = step_names([each.step for each in self.members])
        if isinstance(key, str) and key in names:
            return names.index(key)
        if hasattr(key, "__index__") and -len(names) <= (place := int(key.__index__())) < len(names):
            return place
        choice = f"choose from {quote(names, 20)}, or a place from 0 to {len(names) - 1}" if names else "it has none"
        raise FeatureError(f"this pipeline has no step {quote([key])}; {choice}")

    def with_calls(self, calls: Sequence[Call]) -> "Recipe":
        return self._replace(calls=tuple(calls), fitted=None)

    def then(self, call: Call) -> "Recipe":
        if isinstance(call.step, TableStep) and not isinstance(call.step.table, str):
            remedy = 'write table="pay", and give `fit` and `transform` tables={"pay": frame}'
            raise FeatureError(f"in a pipeline `table` is a name; {remedy}", verb=call.step.verb)
        return self.with_calls([*self.calls, call])

    def frozen_as(self, chain: Chain) -> "Recipe":
        chain = without_tables(chain)
        return self._replace(calls=(), frozen=chain, fitted=chain)

    # The parts of a fit.

    def past_frozen(self, frame: Frame, tables: Tables) -> Frame:
        """The rows as they reach the calls."""
        if self.frozen is None:
            return frame
        plan = scoring.transform(chain_with(self.frozen, tables, labels=True), frame)
        return like(frame, plan)  # type: ignore[type-var]

    def dry_run(self, rows: Frame, tables: Tables) -> DryRun:
        """Of the calls, on the rows that are `past_frozen`."""
        declared, frozen = _declared_after(self.frozen, self.declared), self.frozen.links if self.frozen else ()
        return dry_run_of(calls_with(self.calls, tables), declared, schema_in(rows), self.cut_off, frozen)

    def fitted_as(self, chain: Chain) -> "Recipe":
        """`chain` is what a fit has made of the calls."""
        whole = chain if self.frozen is None else _joined(self.frozen, chain, self.declared, chain.cut_off)
        return self._replace(fitted=whole)

    def training_rows(self, training: Training, frame: Frame, tables: Tables) -> Frame:
        """The result of `fit_transform`."""
        # A final step gives back the columns from before any frozen steps, which `training` does not hold.
        if isinstance(frame, pl.DataFrame) and not (self.frozen is not None and self.chain.final_results):
            return training.result()
        frozen = self.frozen and chain_with(self.frozen, tables, labels=True)
        return like(frame, scoring.transform_training(self.chain, frozen, training.steps, frame))  # type: ignore[type-var]

    # Slices and sums.

    def sliced(self, start: int, stop: int) -> "Recipe":
        first_call = len(self.members) - len(self.calls)
        calls = self.calls[max(start - first_call, 0) : max(stop - first_call, 0)]
        frozen = _sliced(self.frozen, start, min(stop, first_call)) if self.frozen and start < first_call else None
        if self.fitted is not None:
            fitted = _sliced(self.fitted, start, stop)
            return self._replace(calls=calls, frozen=frozen, fitted=fitted, cut_off=fitted.cut_off)
        known = [*(self.frozen.links if self.frozen else ()), *self.calls]
        return self._replace(calls=calls, frozen=frozen, cut_off=self.cut_off.with_cut(known[:start], known[stop:]))

    def plus(self, other: "Recipe") -> "Recipe":
        declared = self.declared.merged(other.declared)
        # A step may have been cut off as it was called, or as it was fitted.
        cut_off = self.cut_off.merged(other.cut_off, [*self.calls, *self.members, *other.calls, *other.members])
        if other.frozen is None:
            calls, frozen = (*self.calls, *other.calls), _both(self.frozen, None, declared)
        elif self.calls and self.fitted is None:
            raise FeatureError("frozen steps cannot follow steps that are not fitted; fit the first pipeline")
        else:
            calls, frozen = other.calls, _both(self.fitted or self.frozen, other.frozen, declared)
        calls = tuple(call.under(declared) for call in calls)
        is_fitted = all(each.fitted is not None or not each.members for each in (self, other))
        fitted = _both(self.fitted, other.fitted, declared) if is_fitted else None
        decisions = other.decisions if self.decisions is None else self.decisions
        return Recipe(declared, calls, frozen, fitted, cut_off, decisions)


def _both(first: Chain | None, second: Chain | None, declared: DeclaredColumns) -> Chain | None:
    """One after the other, under these roles."""
    if first is not None and second is not None:
        return _joined(first, second, declared, first.cut_off.merged(second.cut_off, [*first.steps, *second.steps]))
    if (alone := first or second) is not None:
        alone = replace(alone, declared=declared)
        alone.check_labels()
    return alone


def _declared_after(frozen: Chain | None, declared: DeclaredColumns) -> DeclaredColumns:
    """So that selectors go on skipping the labels of the frozen steps."""
    if frozen is None:
        return declared
    labels = frozen.labels[-1].intersection(frozen.result_columns) - {declared.target, declared.weight}
    return replace(declared, ids=list(dict.fromkeys([*as_list(declared.ids), *sorted(labels)])))


def _sliced(chain: Chain, start: int, stop: int) -> Chain:
    """These steps, which take the output of those before them."""
    earlier, links = replace(chain, steps=chain.steps[:start]), chain.links
    dtypes, columns = chain.dtypes_after(start), earlier.result_columns
    untouched = set(columns) - earlier.made
    return Chain(
        steps=tuple(chain.steps[start:stop]),
        columns=columns,
        declared=chain.declared,
        dtypes={name: dtypes[name] for name in columns if name in dtypes},
        baselines={name: each for name, each in chain.baselines.items() if name in untouched},
        cut_off=chain.cut_off.with_cut(links[:start], links[stop:]),
    )


def _joined(first: Chain, second: Chain, declared: DeclaredColumns, cut_off: CutOff[Link]) -> Chain:
    """`first` and then `second`, unless they do not fit together or a label would leak."""
    new = [name for name in second.columns if name not in first.written]
    chain = Chain(
        steps=(*first.steps, *second.steps),
        columns=list(dict.fromkeys([*first.columns, *new])),
        declared=declared,
        dtypes={name: second.dtypes[name] for name in new if name in second.dtypes} | dict(first.dtypes),
        baselines={name: second.baselines[name] for name in new if name in second.baselines} | dict(first.baselines),
        cut_off=cut_off,
    )
    between = set(replace(chain, steps=first.steps).result_columns)
    between.update(second.read_again.keys() & first.columns)
    for name in (name for name in second.inputs if name not in between):
        raise FeatureError("is an input of the second pipeline, but the first removes it; keep it there", column=name)
    _ = chain.result_columns  # Raises if a column would be overwritten.
    for place, fitted in enumerate(second.steps, len(first.steps)):
        if isinstance(fitted.step, FinalStep) and not fitted.idle:
            fitted.step.check_earlier(chain.steps[:place], fitted.state)
    _check_read_again(first, second)
    chain.check_labels()
    return chain


def _check_read_again(first: Chain, second: Chain) -> None:
    """In the sum, the steps after a card get the columns as `first` was given them, and not as it leaves them."""
    if not second.final_results or second.cut_off.before:  # A slice was fitted on those.
        return
    later = second.steps[min(second.final_results) + 1 :]
    if any(fitted.outputs and learns(fitted.step, fitted.schema, fitted.columns) for fitted in later):
        changed = first.made - (first.final_results[max(first.final_results)].own if first.final_results else set())
        for name in sorted((second.read_again.keys() & changed) - first.labels[-1]):
            problem = "was fitted as the earlier pipeline leaves it, but after a scorecard it is as it was given"
            remedy = "fit the steps up to the scorecard, freeze them, and then add the others"
            raise FeatureError(f"{problem}; {remedy}", verb=second.read_again[name], column=name)
