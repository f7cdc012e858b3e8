"""Training rows that lie in many files, and are read by the workers."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, cast

from polars_fe.dask.files import Files
from polars_fe.dask.tasks import Client, gather, merged_in_tree, spread
from polars_fe.engine.passes import Stops
from polars_fe.engine.training import Result, Training
from polars_fe.runtime.frames import Frame
from polars_fe.summaries.base import Summary

_TASKS_PER_THREAD = 4


class ClusterTraining(Training):
    """Nothing is kept between passes. Jobs are closures, which must not hold `self`: a client cannot travel."""

    def __init__(self, client: Client, files: Files, stops: Stops) -> None:
        super().__init__(files.scan(), stops)
        self._client, self._files = client, files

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

        [(result, raised)] = gather(self._client, self._spread(with_warnings, [None]))
        for warning in raised:
            warnings.warn(warning, stacklevel=2)
        return cast(Result, result)

    def by_columns(
        self, job: Callable[[Frame, Sequence[str]], Result], columns: Sequence[str], beside: Sequence[str]
    ) -> list[Result]:
        apply = self.plan.compiled([*columns, *beside])
        return self.of_source_columns(lambda source, share: job(apply(source.lazy()), share), columns)

    def of_source_columns(self, job: Callable[[Frame, Sequence[str]], Result], columns: Sequence[str]) -> list[Result]:
        files = self._files
        size = math.ceil(len(columns) / (_TASKS_PER_THREAD * max(sum(self._client.nthreads().values()), 1)))
        shares = [columns[start : start + size] for start in range(0, len(columns), size)]
        return gather(self._client, self._spread(lambda share: job(files.scan(), share), shares))

    def by_rows(
        self, job: Callable[[Frame], Result], merge: Callable[[Sequence[Result]], Result], names: Sequence[str]
    ) -> Result:
        if not self._splits:
            return self.run(job, names)
        apply = self.plan.compiled(names)
        parts = self._spread(lambda file: job(apply(file.scan())), self._files.each())
        return cast(Result, gather(self._client, [merged_in_tree(self._client, merge, parts)])[0])

    def _open(self) -> None:
        """Files can be read again."""

    def _spread(self, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return spread(self._client, partial(self._files.access.attempt, job), items)

    @property
    def _splits(self) -> bool:
        """Whether a file alone gives the rows that it gives among the others. After cross-fitting it does not."""
        steps = [fitted.step for fitted in self.steps if not fitted.idle]
        return not any(step.traits.reads_other_rows or step.traits.differs_in_training for step in steps)
