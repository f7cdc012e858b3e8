"""The output folder: every file whole and there once, or no file at all."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from polars_fe.columns.plan import Apply
from polars_fe.dask.cluster import Workers
from polars_fe.dask.files import Files, reaches
from polars_fe.errors import FeatureError, quote


def write_to_folder(apply: Apply, files: Files, folder: Path, sources: Sequence[str], workers: Workers) -> list[Path]:
    """Write a draft for each file, and rename the drafts once all are written."""
    with _staging(folder, sources) as drafts:
        written = workers.map(partial(_write_draft, apply, drafts), files.each())
        parts = [folder / name for name in _part_names(len(written))]
        try:
            return [draft.rename(part) for draft, part in zip(written, parts, strict=True)]
        except BaseException:
            for part in parts:
                part.unlink(missing_ok=True)
            raise


def write_to_store(apply: Apply, files: Files, folder: str, sources: Sequence[str], workers: Workers) -> list[str]:
    """A store cannot rename, but shows an object only once it is whole. A second attempt writes the same one again."""
    access, folder = files.access, folder.rstrip("/")
    if found := access.attempt(access.sizes, folder).keys() - {folder}:
        raise _not_empty(folder, f"holds {quote(sorted(url.removeprefix(f'{folder}/') for url in found))}")
    _check_apart(folder, sources)
    parts = [f"{folder}/{name}" for name in _part_names(len(files.paths))]
    try:
        workers.map(lambda job: _write(apply, *job), zip(files.each(), parts, strict=True))
    except BaseException:
        with suppress(FeatureError):
            access.attempt(access.delete, parts)
        raise
    return parts


@contextmanager
def _staging(folder: Path, sources: Sequence[str]) -> Iterator[Path]:
    """A hidden folder for drafts. `folder` must hold nothing, so that no input or older result can be touched."""
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        found = f"holds {quote(sorted(each.name for each in folder.iterdir()))}" if folder.is_dir() else "is a file"
        raise _not_empty(str(folder), found)
    drafts = folder / ".drafts"
    drafts.mkdir(parents=True)  # Of two runs into one folder, the second fails here.
    try:
        _check_apart(str(folder), sources)
        yield drafts
    finally:
        # Renamed first, so that a task that is still running can start no file in it.
        shutil.rmtree(drafts.rename(folder / ".discarded"))
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def _write_draft(apply: Apply, drafts: Path, source: Files) -> Path:
    """Each attempt has its own name, so one that was given up for dead cannot spoil the next."""
    draft = drafts / f"{secrets.token_hex(8)}.tmp"
    apply(source.scan()).sink_parquet(draft, sync_on_close="data")
    return draft


def _write(apply: Apply, source: Files, url: str) -> None:
    apply(source.scan()).sink_parquet(url, **source.access.for_polars(url))


def _part_names(count: int) -> list[str]:
    """Numbered, so that they sort in the order of the input."""
    return [f"part-{number:0{max(5, len(str(count)))}}.parquet" for number in range(count)]


def _not_empty(folder: str, found: str) -> FeatureError:
    return FeatureError(f"`out` must be a new or empty folder, but {folder!r} {found}; choose another")


def _check_apart(folder: str, sources: Sequence[str]) -> None:
    if any(reaches(source, folder) for source in sources):
        raise FeatureError(f"{folder!r} is within `paths`, so results would join the input; move `out`")
