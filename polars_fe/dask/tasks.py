"""Handing work to Dask, which schedules it and runs again whatever a lost worker held."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from polars_fe.errors import optional

Client = Any
"""A `dask.distributed.Client`."""
Future = Any

_MERGED_AT_ONCE = 16


def spread(client: Client, job: Callable[[Any], Any], items: Iterable[Any]) -> list[Future]:
    """`job(item)` for each item. The job, which may hold large fitted steps, travels to each worker once."""
    # A task rather than scattered data, which would be lost with its worker.
    shared = client.submit(pickle.loads, optional("cloudpickle", extra="dask").dumps(job), pure=False)
    return list(client.map(_run, list(items), job=shared, pure=False))


def merged_in_tree(client: Client, merge: Callable[[Sequence[Any]], Any], parts: Sequence[Future]) -> Future:
    """Merge in a fixed tree, so that rounding does not depend on which worker was quicker."""
    while len(parts) > 1:
        starts = range(0, len(parts), _MERGED_AT_ONCE)
        parts = [client.submit(merge, parts[start : start + _MERGED_AT_ONCE], pure=False) for start in starts]
    return parts[0]


def gather(client: Client, futures: Sequence[Future]) -> list[Any]:
    """The results. One failure stops the rest."""
    try:
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


def _run(item: Any, job: Callable[[Any], Any]) -> Any:
    return job(item)
