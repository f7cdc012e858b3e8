"""Fitting and applying a pipeline over many Parquet files, on a Dask cluster whose machines can all reach them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from polars_fe.dask.cluster import Client, ClusterTraining, Workers
from polars_fe.dask.files import Files, PathLike, Paths, full_paths
from polars_fe.dask.output import write_to_folder, write_to_store
from polars_fe.dask.stores import Access, is_url
from polars_fe.engine.tables import Tables
from polars_fe.errors import FeatureError, error_context, optional, quote
from polars_fe.monitoring.baselines import fit_with_baselines
from polars_fe.pipeline import Pipeline
from polars_fe.runtime.progress import progress_bar

__all__ = ["fit", "transform"]


def fit(
    pipe: Pipeline,
    paths: Paths,
    *,
    client: Client,
    storage_options: Mapping[str, Any] | None = None,
    tables: Tables = None,
) -> Pipeline:
    """`pipe.fit(pl.scan_parquet(paths))`, with the reading done by the workers. A fit that fails changes nothing.

    `paths` is a file, a folder, a glob or a list of those: paths that every worker has mounted, or URLs of an object
    store. `storage_options` are those of polars. `tables` are sent to the workers, so give a large one as a scan.

    `pipe` is the pipeline to fit, and `client` is the Dask client whose workers read the files.
    """
    with error_context("dask.fit"):
        _check(pipe, client, storage_options)
        sources = full_paths(paths)
        access = Access(storage_options, any(map(is_url, sources)))
        files = access.attempt(Files.find, sources, access)
    with progress_bar("fit"):
        if pipe._recipe.frozen is not None:
            raise FeatureError("has frozen steps; fit the others on a LazyFrame, with `pipe.fit`")
        dry_run = pipe._recipe.dry_run(files.scan(), tables)
        chain = fit_with_baselines(ClusterTraining(client, files, dry_run.calls), dry_run)
        pipe._recipe = pipe._recipe.fitted_as(chain)
    return pipe


def transform(
    pipe: Pipeline,
    paths: Paths,
    out: PathLike,
    *,
    client: Client,
    storage_options: Mapping[str, Any] | None = None,
    tables: Tables = None,
) -> list[Path] | list[str]:
    """Write `pipe.transform` of each file to the folder `out`, and give the new files in the order of their sources.

    `out` is a path or a URL, and must be new or empty. A run that fails leaves no file. Ordered verbs are refused, as a
    file does not hold the rows before it.

    `pipe` is a fitted pipeline. `paths`, `client`, `storage_options` and `tables` are as in `fe.dask.fit`.
    """
    with error_context("dask.transform"):
        _check(pipe, client, storage_options)
        for fitted in pipe.steps:
            if fitted.step.traits.reads_other_rows and not fitted.idle:
                problem = "a row's result depends on other rows, which may be in other files"
                remedy = "apply it with `pipe.transform` on one machine, and distribute the other steps"
                raise FeatureError(f"{problem}; {remedy}", verb=fitted.step.verb)
        sources, [folder] = full_paths(paths), full_paths([out])
        access = Access(storage_options, any(map(is_url, [*sources, folder])))
        files = access.attempt(Files.find, sources, access)
        apply = partial(pipe.transform, tables=tables)
        apply(files.scan()).collect_schema()  # Raises what the schema shows.
        workers = Workers(client, files.access)
        if is_url(folder):
            return write_to_store(apply, files, folder, sources, workers)
        return write_to_folder(apply, files, Path(folder).resolve(), sources, workers)


def _check(pipe: object, client: object, storage_options: object) -> None:
    if not isinstance(client, optional("distributed", extra="dask").Client):
        raise FeatureError(f"`client` must be a dask.distributed.Client; got {quote([client])}")
    if not isinstance(pipe, Pipeline):
        raise FeatureError(f"needs an fe.Pipeline; got {quote([pipe])}")
    if not isinstance(storage_options, Mapping | None):
        raise FeatureError(f"`storage_options` must be a dict; got a {type(storage_options).__name__}")
