"""Running jobs on a Dask cluster, and a fit whose rows are read there."""

import math
import pickle
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from polars_fe.dask.files import Files
from polars_fe.dask.stores import Access
from polars_fe.engine.passes import PlannedCalls
from polars_fe.engine.training import Result, Training
from polars_fe.errors import optional
from polars_fe.runtime.frames import Frame
from polars_fe.summaries.base import Summary

Client = Any
"""A `dask.distributed.Client`."""

_MERGED_AT_ONCE = 16
_TASKS_PER_THREAD = 4


class Workers:
    """Hands jobs to Dask, which schedules them and runs again whatever a lost worker held."""

    def __init__(self, client: Client, access: Access) -> None:
        self.client, self._access = client, access

    def map(self, job: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
        """`job(item)` for each item. One failure stops the rest."""
        return self._gather(self._submit(job, items))

    def map_and_merge(
        self, job: Callable[[Any], Result], items: Iterable[Any], merge: Callable[[Sequence[Result]], Result]
    ) -> Result:
        """The results are merged in a fixed tree, so that rounding does not depend on which worker was quicker."""
        parts = self._submit(job, items)
        while len(parts) > 1:
            starts = range(0, len(parts), _MERGED_AT_ONCE)
            parts = [self.client.submit(merge, parts[start : start + _MERGED_AT_ONCE], pure=False) for start in starts]
        result: Result = self._gather(parts)[0]
        return result

    def _submit(self, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """A future for each item. The job, which may hold large fitted steps, travels to each worker once."""
        pickled = optional("cloudpickle", extra="dask").dumps(partial(self._access.attempt, job))
        # A task rather than scattered data, which would be lost with its worker.
        shared = self.client.submit(pickle.loads, pickled, pure=False)
        return list(self.client.map(_run, list(items), job=shared, pure=False))

    def _gather(self, futures: Sequence[Any]) -> list[Any]:
        try:
            return list(self.client.gather(futures))
        finally:
            self.client.cancel(futures)


def _run(item: Any, job: Callable[[Any], Any]) -> Any:
    return job(item)


class ClusterTraining(Training):
    """Training rows that lie in many files, and are read by the workers. Nothing is kept between passes.

    Jobs are closures, which must not hold `self`: a client cannot travel.
    """

    def __init__(self, client: Client, files: Files, calls: PlannedCalls) -> None:
        super().__init__(files.scan(), calls)
        self._workers, self._files = Workers(client, files.access), files

    def prefers_rows(self, summaries: Sequence[Summary[Any]]) -> bool:
        return not summaries[0].by_column or (self._splits and all(each.merges for each in summaries))

    def run(self, job: Callable[[Frame], Result], names: Sequence[str]) -> Result:
        apply = self.plan.compiled(names)
        return self.of_source(lambda source: job(apply(source.lazy())))

    def of_source(self, job: Callable[[Frame], Result]) -> Result:
        files = self._files

        def with_warnings(_: None) -> tuple[Result, list[Warning | str]]:
            with warnings.catch_warnings(record=True) as raised:  # Otherwise they would reach only the worker's log.
                warnings.simplefilter("always", UserWarning)
                return job(files.scan()), [each.message for each in raised]

        [(result, raised)] = self._workers.map(with_warnings, [None])
        for warning in raised:
            warnings.warn(warning, stacklevel=2)
        return result

    def by_columns(
        self, job: Callable[[Frame, Sequence[str]], Result], columns: Sequence[str], beside: Sequence[str]
    ) -> list[Result]:
        apply = self.plan.compiled([*columns, *beside])
        return self.of_source_columns(lambda source, share: job(apply(source.lazy()), share), columns)

    def of_source_columns(self, job: Callable[[Frame, Sequence[str]], Result], columns: Sequence[str]) -> list[Result]:
        files = self._files
        threads = max(sum(self._workers.client.nthreads().values()), 1)
        size = math.ceil(len(columns) / (_TASKS_PER_THREAD * threads))
        shares = [columns[start : start + size] for start in range(0, len(columns), size)]
        return self._workers.map(lambda share: job(files.scan(), share), shares)

    def by_rows(
        self, job: Callable[[Frame], Result], merge: Callable[[Sequence[Result]], Result], names: Sequence[str]
    ) -> Result:
        if not self._splits:
            return self.run(job, names)
        apply = self.plan.compiled(names)
        return self._workers.map_and_merge(lambda file: job(apply(file.scan())), self._files.each(), merge)

    def _open(self) -> None:
        """Files can be read again."""

    @property
    def _splits(self) -> bool:
        """Whether a file alone gives the rows that it gives among the others. After cross-fitting it does not."""
        steps = [fitted.step for fitted in self.steps if not fitted.idle]
        return not any(step.traits.reads_other_rows or step.traits.differs_in_training for step in steps)
