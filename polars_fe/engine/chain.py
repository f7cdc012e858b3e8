"""The fitted steps of a pipeline, with what its fit knew of the frame."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import polars as pl

from polars_fe.engine.final_result import FinalResult, final_results, followed
from polars_fe.engine.labels import CutOff, Link, graph_of, labels_within, tells_of_labels
from polars_fe.engine.lineage import Lineage
from polars_fe.errors import FeatureError
from polars_fe.protocol.bases.final import FinalStep, spare_columns
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.outputs import schema_of
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record, contents
from polars_fe.summaries.baselines import Baseline, kept_dtypes


class Chain(Record):
    steps: Sequence[Fitted[Any]]
    columns: Sequence[str]
    """Those of the fitted frame."""
    declared: DeclaredColumns
    dtypes: Mapping[str, pl.DataType] = field(default_factory=dict)
    """Those of `columns`, as far as they are known."""
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    """Of the columns that are `checked`, as far as they are known."""
    cut_off: CutOff[Link] = field(default_factory=CutOff)

    @cached_property
    def result_columns(self) -> list[str]:
        """Those that the steps make of the fitted frame."""
        given: dict[str, pl.DataType] = dict.fromkeys(self.columns, pl.Null())
        schema = given
        for place, fitted in enumerate(self.steps):
            schema = fitted.layout(schema)
            if final_result := self.final_results.get(place):
                final_result.check_names(given)
                given = schema = final_result.result(given, schema)
        return list(schema)

    @cached_property
    def final_results(self) -> dict[int, FinalResult]:
        return final_results(self.steps, self.declared)

    @property
    def features(self) -> list[str]:
        others = {*self.labels[-1], *self.declared.identifiers}
        if self.final_results:  # The other columns only come back with the scores.
            others |= set(self.columns) - self.made - (set(self.inputs) - self.labels[0])
        return [name for name in self.result_columns if name not in others]

    @cached_property
    def written(self) -> set[str]:
        return {output.name for fitted in self.steps for output in fitted.outputs}

    @cached_property
    def made(self) -> set[str]:
        """Those of `written` that do not come back as they were given."""
        return set(followed({}, self.steps, self.final_results, _with_outputs))

    @property
    def has_card(self) -> bool:
        """Whether any step concludes, also one of an old file."""
        return any(isinstance(fitted.step, FinalStep) and not fitted.idle for fitted in self.steps)

    @property
    def untouched_inputs(self) -> list[str]:
        """The features that no step reads or writes. A model that follows needs them, but a card does not."""
        others = self.written.union(self.inputs)
        return [] if self.has_card else [name for name in self.features if name not in others]

    @cached_property
    def read_again(self) -> dict[str, str]:
        """The given columns from which steps after the first final step make others, each with such a step's verb."""
        found: dict[str, str] = {}
        for place, final_result in list(self.final_results.items())[:1]:
            written = set(final_result.own)
            for fitted in self.steps[place + 1 :]:
                found = dict.fromkeys(sorted(fitted.sources(fitted.outputs) - written), fitted.step.verb) | found
                written.update(output.name for output in fitted.outputs)
        return found

    @property
    def checked(self) -> list[str]:
        """The inputs, and the columns that become features as they are."""
        return self.in_order({*self.inputs, *(name for name in self.features if name not in self.written)})

    def dtypes_after(self, steps: int) -> dict[str, pl.DataType]:
        """Those that are known after so many steps. An old file has only the dtypes that its steps read."""
        dtypes: dict[str, pl.DataType] = {}
        written: set[str] = set()
        for fitted in self.steps:
            dtypes |= {name: dtype for name, dtype in fitted.schema.items() if name not in written}
            written.update(output.name for output in fitted.outputs)
        dtypes |= self.dtypes
        return kept_dtypes(followed(dtypes, self.steps[:steps], self.final_results, _with_outputs))

    @cached_property
    def labels(self) -> list[set[str]]:
        """The names of the labels as each step begins, and then after the last."""
        return labels_within(self.cut_off, self.links, self.declared)

    @cached_property
    def inputs(self) -> list[str]:
        """The columns without which there is no result."""
        return self.in_order(self.least.inputs)

    @cached_property
    def whole(self) -> Lineage:
        """For a frame that has every column, labels too."""
        return Lineage.of(self.scored, declared=self.declared)

    @cached_property
    def least(self) -> Lineage:
        """For a frame that has no label beyond what a feature reads."""
        if not any(self._optional):
            return self.whole
        return Lineage.of(self.scored, optional=self._optional, declared=self.declared)

    @cached_property
    def scored(self) -> list[Fitted[Any]]:
        """The steps as scoring runs them. A label from another table is made only if that has been lent."""
        scored = []
        for fitted in self.steps:
            unmade = fitted.step.traits.made_labels and _lacks_table(fitted)
            scored.append(replace(fitted, schema={}, idle=True) if unmade else fitted)
        return scored

    @cached_property
    def _optional(self) -> list[set[str]]:
        """After each step, the columns that the result can do without."""
        optional, spare = [], set[str]()
        for fitted, labels in zip(self.steps[::-1], self.labels[:0:-1], strict=True):
            spare = spare | spare_columns(fitted)
            optional.append(labels | spare)
        return optional[::-1]

    def lineage_for(self, present: Collection[str], *, history: bool = False) -> Lineage:
        """For a frame with these columns. A label is prepared if the frame has all that it takes."""
        self._check_read_again()
        absent = frozenset(name for name in self.whole.inputs if name not in present)
        if not (absent or any(map(_lacks_table, self.scored))):
            return self.whole
        lineage: Lineage | None = self.remembered("lineage", (absent, history))
        if lineage is None:
            lineage = Lineage.of(
                self.scored, optional=self._unavailable(absent), history=history, declared=self.declared
            )
            self.remember("lineage", (absent, history), lineage)
        return lineage

    def remember(self, kind: str, key: object, value: object) -> None:
        """The last value of each kind is kept. It is read and replaced whole, so threads need no lock."""
        vars(self)[f"_last_{kind}"] = (key, value)

    def remembered(self, kind: str, key: object) -> Any:
        last_key, value = vars(self).get(f"_last_{kind}", (None, None))
        return value if last_key == key else None

    def __getstate__(self) -> dict[str, Any]:
        return contents(self)

    def in_order(self, names: Collection[str]) -> list[str]:
        """Those columns in the order of the fitted frame."""
        return [name for name in dict.fromkeys([*self.columns, *sorted(names)]) if name in names]

    @property
    def links(self) -> list[Link]:
        return [Link(each.step, each.columns, each.outputs, each.passed) for each in self.steps]

    @property
    def needs_cut_off(self) -> bool:
        """Whether a saved slice must keep the steps that were cut off, to know which columns are labels."""
        return any(self.cut_off) and tells_of_labels(self.cut_off, self.links, self.declared)

    def check_labels(self) -> None:
        graph_of(self.cut_off, self.links, self.declared).check(len(self.cut_off.before) + len(self.steps))

    def _check_read_again(self) -> None:
        """A card that was cut from its binners is given WOE, which a later step must not take for the values."""
        for final_result in list(self.final_results.values())[:1]:
            *before, last = final_result.steps
            cut_off = set(last.columns).difference(output.name for each in before for output in each.outputs)
            for name in sorted(cut_off & self.read_again.keys()):
                problem = "is read as it was before its binner, which is not in this pipeline"
                remedy = f"start the slice at that binner, or end it after the {last.step.verb}"
                raise FeatureError(f"{problem}; {remedy}", verb=self.read_again[name], column=name)

    def _unavailable(self, absent: Collection[str]) -> list[set[str]]:
        """For each step, the optional columns that it cannot make without those inputs."""
        lacking, unavailable = set(absent), []
        for fitted, labels in zip(self.scored, self._optional, strict=True):
            lost = {output.name for output in fitted.outputs if not lacking.isdisjoint(fitted.sources([output]))}
            lost.update(output.name for output in fitted.outputs if _lacks_table(fitted))
            lacking = (lacking - {output.name for output in fitted.outputs}) | lost
            unavailable.append(labels & lacking)
        return unavailable


def _with_outputs(fitted: Fitted[Any], dtypes: dict[str, pl.DataType]) -> dict[str, pl.DataType]:
    return dtypes | schema_of(fitted.outputs)


def _lacks_table(fitted: Fitted[Any]) -> bool:
    return isinstance(fitted.step, TableStep) and fitted.step.rows is None and not fitted.idle
