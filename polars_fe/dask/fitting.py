"""One step's fit on the workers: by file where what it learns merges, and otherwise by column."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import itemgetter
from typing import Any, TypeVar

import polars as pl

from polars_fe.columns.names import scratch_name
from polars_fe.columns.target import Labels
from polars_fe.dask.counts import count_tables, merge_counts
from polars_fe.dask.routes import Route, learns_from_counts, route_of
from polars_fe.dask.tasks import Client, Future, gather, merged, spread
from polars_fe.dask.training import Training
from polars_fe.numerics.moments import Moments, MomentTotals, moments_of, total_moments
from polars_fe.runtime.frames import Frame
from polars_fe.step.bases.kernel import Values, learn_columns
from polars_fe.step.bases.removing import DroppedColumns
from polars_fe.step.protocol import Context, Step
from polars_fe.summaries.aggregates import Aggregation
from polars_fe.summaries.groups import Groups

Learned = TypeVar("Learned")


class Workers:
    """The `Cluster` of a Dask client. Jobs are closures, which must not hold `self`: a client cannot travel."""

    def __init__(self, client: Client, training: Training) -> None:
        self._client, self._training = client, training

    def fit(self, step: Step[Any], frame: Frame, columns: Sequence[str], context: Context) -> Any:
        route, training, places = route_of(step), self._training, list(context.received)
        if route is Route.CLIENT:
            return step.fit(frame, columns, context)
        remote = replace(context, received={}, report=Context.report, cluster=None)

        def fit_whole(plan: pl.LazyFrame, _: None) -> tuple[Any, list[Warning | str]]:
            received = {place: Training(training.files, training.earlier[:place]).plan() for place in places}
            return _with_warnings(step.fit, plan, columns, replace(remote, received=received))

        if route is Route.EACH_COLUMN:
            return _joined(self._whole(lambda plan, name: step.fit(plan, [name], remote), columns))
        [(state, raised)] = self._whole(fit_whole, [None])
        for warning in raised:
            warnings.warn(warning, stacklevel=2)
        return state

    def aggregate(
        self, aggregation: Aggregation, columns: Sequence[str], keys: Sequence[str]
    ) -> tuple[Groups, dict[str, pl.DataFrame]]:
        if aggregation.merges and self._training.splits:
            parts = self._by_file(lambda plan: aggregation.summarize(plan, columns, keys))
            return aggregation.finish(self._merged(partial(aggregation.merge, keys=keys), parts), columns, keys)
        learned = self._whole(lambda plan, name: aggregation.learn(plan, [name], keys), columns)
        return learned[0][0], _joined([tables for _, tables in learned])

    def moments_of(self, columns: Sequence[str]) -> Moments:
        if not self._training.splits:
            return self._whole(lambda plan, _: moments_of(plan, columns), [None])[0]
        parts = self._by_file(lambda plan: total_moments(plan, columns, None))
        totals: MomentTotals = self._merged(partial(reduce, MomentTotals.merge), parts)
        return totals.checked(columns)[0]

    def learn_columns(
        self,
        step: Step[Any],
        columns: Sequence[str],
        learn: Callable[[Values, Labels], Learned],
        as_levels: Callable[[pl.DataType], bool],
    ) -> dict[str, Learned]:
        def learn_one(reader: Step[Any], frame: Frame, name: str) -> dict[str, Learned]:
            return learn_columns(reader, frame, [name], Context(), learn, as_levels)

        if not (learns_from_counts(step) and self._training.splits):
            return dict(_joined(self._whole(partial(learn_one, step), columns)))
        client, total = self._client, scratch_name("weight", self._training.plan().collect_schema())
        files, weighted = self._by_file(partial(count_tables, step, columns, total)), step.changed(weight=total)
        tables = [merged(client, merge_counts, client.map(itemgetter(name), files, pure=False)) for name in columns]
        learned = spread(client, lambda table: learn_one(weighted, table, table.columns[0]), tables)
        del files, tables  # Dask keeps a result for as long as the client holds its future.
        return dict(_joined(gather(client, learned)))

    def _by_file(self, job: Callable[[pl.LazyFrame], Any]) -> list[Future]:
        training = self._training
        return spread(self._client, lambda files: job(training.plan(files)), training.files.each())

    def _whole(self, job: Callable[[pl.LazyFrame, Any], Learned], items: Sequence[Any]) -> list[Learned]:
        """`job` of all the rows, once for each item."""
        training = self._training
        return gather(self._client, spread(self._client, lambda item: job(training.plan(), item), items))

    def _merged(self, merge: Callable[[Sequence[Any]], Any], parts: Sequence[Future]) -> Any:
        return gather(self._client, [merged(self._client, merge, parts)])[0]


def _joined(states: Sequence[Any]) -> Any:
    """The state of all the columns, from that of each."""
    if states[0] is None:
        return None
    if isinstance(states[0], DroppedColumns):
        evidence = {key: [value for each in states for value in each.evidence[key]] for key in states[0].evidence}
        return DroppedColumns(dropped=[name for each in states for name in each.dropped], evidence=evidence)
    return {name: learned for each in states for name, learned in each.items()}


def _with_warnings(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[Warning | str]]:
    """Otherwise they would reach only the worker's log."""
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        return function(*arguments), [each.message for each in raised]
