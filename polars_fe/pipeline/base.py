"""What a pipeline holds, and how it makes changed copies of itself."""

from collections.abc import Sequence
from typing import Any, Self

import polars as pl

from polars_fe.columns.target import Event
from polars_fe.engine.around import Around
from polars_fe.engine.chain import Chain
from polars_fe.engine.tables import Tables, chain_with, without_tables
from polars_fe.errors import FeatureError, error_context
from polars_fe.records import contents
from polars_fe.step.call import Call
from polars_fe.step.declared import DeclaredColumns
from polars_fe.step.kinds import Joining
from polars_fe.step.options import Names
from polars_fe.step.protocol import Fitted
from polars_fe.verbs import PipelineVerbs


class Base(PipelineVerbs):
    """The state that every part of `Pipeline` shares."""

    def __init__(
        self,
        *,
        target: str | None = None,
        event: Event | None = None,
        weight: str | None = None,
        ids: Names | None = None,
        time: str | None = None,
    ) -> None:
        with error_context("Pipeline"):
            self._declared = DeclaredColumns(target=target, event=event, weight=weight, ids=ids, time=time)
        self._calls: tuple[Call, ...] = ()
        self._frozen: Chain | None = None
        """The steps that come before the calls, and that no fit changes."""
        self._fitted: Chain | None = None
        self._around: Around[Any] = Around()
        """The calls that a slice has cut off, or their links if they were fitted."""
        self._decisions: pl.DataFrame | None = None

    def frozen(self) -> Self:
        """A copy whose steps stay as they are through a later `fit`, which learns only the verbs added after them.

        >>> signed = fe.Pipeline().scale_minmax("x").fit(pl.DataFrame({"x": [0, 10]})).frozen()
        >>> graded = signed.bin_quantile("x", bins=2).fit(pl.DataFrame({"x": [0, 2, 4]}))
        >>> graded.steps[1].cuts
        {'x': [0.2]}
        """
        return self._frozen_as(self._chain)

    def _frozen_as(self, chain: Chain) -> Self:
        other = self._with_calls([])
        other._frozen = other._fitted = without_tables(chain)
        return other

    @classmethod
    def _of(cls, chain: Chain) -> Self:
        chain = without_tables(chain)
        calls = [Call(each.step, each.columns or ([] if each.idle else None)) for each in chain.steps]
        pipeline = cls(**contents(chain.declared))._with_calls(calls)
        pipeline._fitted, pipeline._around = chain, chain.around
        return pipeline

    def __len__(self) -> int:
        return len(self._calls) + (len(self._frozen.steps) if self._frozen else 0)

    @property
    def _chain(self) -> Chain:
        if self._fitted is None:
            raise FeatureError("this pipeline is not fitted; call `fit` or `fit_transform` first")
        return self._fitted

    @property
    def _members(self) -> Sequence[Fitted[Any] | Call]:
        """Each step: fitted, or else as it was called."""
        if self._fitted is not None:
            return self._fitted.steps
        return [*(self._frozen.steps if self._frozen else ()), *self._calls]

    def _with_tables(self, tables: Tables) -> Chain:
        """For a call that wants outcomes too."""
        return chain_with(self._chain, tables, labels=True)

    def _run(self, call: Call) -> Self:
        if isinstance(call.step, Joining) and not isinstance(call.step.table, str):
            remedy = 'write table="pay", and give `fit` and `transform` tables={"pay": frame}'
            raise FeatureError(f"in a pipeline `table` is a name; {remedy}", verb=call.step.verb)
        return self._with_calls([*self._calls, call])

    def _with_calls(self, calls: Sequence[Call]) -> Self:
        """An unfitted pipeline that declares the same."""
        other = type(self)()
        other._declared, other._calls, other._frozen = self._declared, tuple(calls), self._frozen
        other._around, other._decisions = self._around, self._decisions
        return other
