"""Fitting and applying a pipeline over many Parquet files, on a Dask cluster whose machines share those files."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from polars_fe.dask.files import Files, PathLike, Paths
from polars_fe.dask.fitting import Workers
from polars_fe.dask.output import publish, staging, write_draft
from polars_fe.dask.routes import needs_other_rows, route_of
from polars_fe.dask.tasks import Client, gather, spread
from polars_fe.dask.training import Training
from polars_fe.engine.fitting import fit_chain
from polars_fe.errors import FeatureError, error_context, optional, quote
from polars_fe.pipeline import Pipeline
from polars_fe.step.protocol import Fitted

__all__ = ["fit", "transform"]


def fit(pipe: Pipeline, paths: Paths, *, client: Client) -> Pipeline:
    """`pipe.fit(pl.scan_parquet(paths))`, with the reading done by the workers. A fit that fails changes nothing.

    `paths` is a file, a folder, a glob or a list of those. A step that needs all its columns in one memory, such as
    a search for neighbours, is refused before any work starts.
    """
    with error_context("dask.fit"):
        _check(pipe, client)
        for call in pipe._calls:
            route_of(call.step)
        files = Files.find(paths)

    def workers_after(steps: Sequence[Fitted[Any]]) -> Workers:
        return Workers(client, Training(files, steps))

    pipe._fitted, _ = fit_chain(pipe._calls, pipe._declared, files.scan(), cluster_after=workers_after)
    return pipe


def transform(pipe: Pipeline, paths: Paths, out: PathLike, *, client: Client) -> list[Path]:
    """Write `pipe.transform` of each file to the folder `out`, and give the new files in the order of their sources.

    `out` must be new or empty. The files appear once all are written, and a run that fails leaves none.
    Ordered verbs are refused, as a file does not hold the rows before it.
    """
    with error_context("dask.transform"):
        _check(pipe, client)
        for fitted in filter(needs_other_rows, pipe.steps):
            problem = "a row's result depends on other rows, which may be in other files"
            remedy = "apply it with `pipe.transform` on one machine, and distribute the other steps"
            raise FeatureError(f"{problem}; {remedy}", verb=fitted.step.verb)
        files = Files.find(paths)
        pipe.transform(files.scan()).collect_schema()  # Raises what the schema shows.
        with staging(out, paths) as drafts:
            job = partial(write_draft, pipe, drafts)
            return publish(gather(client, spread(client, job, files.each())), drafts.parent)


def _check(pipe: object, client: object) -> None:
    if not isinstance(client, optional("distributed", extra="dask").Client):
        raise FeatureError(f"`client` must be a dask.distributed.Client; got {quote([client])}")
    if not isinstance(pipe, Pipeline):
        raise FeatureError(f"needs an fe.Pipeline; got {quote([pipe])}")
