"""Running jobs on a Dask cluster, and a fit whose rows are read there."""

import io
import pickle
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any

import polars as pl

from polars_fe.dask.files import Files
from polars_fe.dask.stores import Access
from polars_fe.engine.passes import PlannedCalls
from polars_fe.engine.training import Result, Training
from polars_fe.errors import optional
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.call import Bound
from polars_fe.protocol.step import Fitted
from polars_fe.runtime.frames import Frame
from polars_fe.runtime.tasks import Held, Tasks, shares_of
from polars_fe.summaries.base import Summary

Client = Any
"""A `dask.distributed.Client`."""

_MERGED_AT_ONCE = 16
_TASKS_PER_THREAD = 4


class Workers(Tasks):
    """Hands jobs to Dask, which schedules them and runs again whatever a lost worker held."""

    def __init__(self, client: Client, access: Access) -> None:
        self.client, self._access = client, access

    @cached_property
    def _threads(self) -> list[str | None]:
        """The worker of each thread. A cluster that scales up on demand may have none yet."""
        return [worker for worker, threads in self.client.nthreads().items() for _ in range(threads)] or [None]

    @property
    def count(self) -> int:
        return len(self._threads)

    def start(self, job: Callable[..., Any], *arguments: Held) -> Held:
        return self.client.submit(self._task(job), *arguments, pure=False)

    def spread(self, job: Callable[..., Any], *arguments: Iterable[Held]) -> list[Held]:
        # Dask would leave short tasks with the one worker that has their input.
        submit = partial(self.client.submit, self._task(job), pure=False)
        calls = zip(cycle(self._threads), *arguments)
        return [submit(*own, workers=worker, allow_other_workers=worker is not None) for worker, *own in calls]

    def results(self, held: Sequence[Held]) -> list[Any]:
        return list(map(_unpacked, self.client.gather(held)))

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

    def _task(self, job: Callable[..., Any]) -> Callable[..., Any]:
        access = self._access
        return lambda *arguments: _packed(access.attempt(job, *map(_unpacked, arguments)))

    def _gather(self, futures: Sequence[Any]) -> list[Any]:
        try:
            return self.results(futures)
        finally:
            self.client.cancel(futures)


class HeldFrame:
    """A frame that Dask may send to another worker while a query runs.

    polars pickles a frame of several chunks with the GIL held, and then waits for threads that may be waiting for it.
    """

    def __init__(self, rows: pl.DataFrame | bytes) -> None:
        self.rows = pl.read_ipc_stream(rows) if isinstance(rows, bytes) else rows

    def __reduce__(self) -> tuple[Any, ...]:
        self.rows.clone().write_ipc_stream(content := io.BytesIO())
        return HeldFrame, (content.getvalue(),)

    def __sizeof__(self) -> int:
        return int(self.rows.estimated_size())


def _packed(result: Any) -> Any:
    return HeldFrame(result) if isinstance(result, pl.DataFrame) and result.width else result


def _unpacked(held: Any) -> Any:
    if type(held) is list:
        return list(map(_unpacked, held))
    return held.rows if isinstance(held, HeldFrame) else held


def _run(item: Any, job: Callable[[Any], Any]) -> Any:
    return job(item)


class ClusterTraining(Training):
    """Training rows that lie in many files, and are read by the workers. Nothing is kept between passes.

    Jobs are closures, which must not hold `self`: a client cannot travel.
    """

    def __init__(self, client: Client, files: Files, calls: PlannedCalls) -> None:
        super().__init__(files.scan(), calls)
        self._client, self._files = client, files

    @property
    def _workers(self) -> Workers:
        """Those that the cluster has by now."""
        return Workers(self._client, self._files.access)

    def prefers_rows(self, summaries: Sequence[Summary[Any]]) -> bool:
        return not summaries[0].by_column or (self._splits and all(each.merges for each in summaries))

    def run(self, job: Callable[[Frame], Result], names: Sequence[str]) -> Result:
        apply = self.plan.compiled(names)
        return self.of_source(lambda source: job(apply(source.lazy())))

    def own_fit(self, member: Bound) -> Fitted[Any]:
        if not isinstance(member.step, FinalStep):
            return super().own_fit(member)
        rows = self.plan.compiled(member.fit_columns)(self._files.scan())
        return member._replace(context=replace(member.context, tasks=self._workers)).fitted_on(rows)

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
        files, shares = self._files, shares_of(columns, _TASKS_PER_THREAD * self._workers.count)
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
