"""The output folder: every file whole and there once, or no file at all."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from polars_fe.dask.files import Files, PathLike, Paths, local_paths, searched_folders
from polars_fe.errors import FeatureError, quote
from polars_fe.pipeline import Pipeline


@contextmanager
def staging(out: PathLike, sources: Paths) -> Iterator[Path]:
    """A hidden folder for drafts inside `out`, which must hold nothing: so no input or older result can be touched."""
    folder = local_paths([out])[0].resolve()
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        found = f"holds {quote(sorted(each.name for each in folder.iterdir()))}" if folder.is_dir() else "is a file"
        raise FeatureError(f"`out` must be a new or empty folder, but {str(folder)!r} {found}; choose another")
    drafts = folder / ".drafts"
    drafts.mkdir(parents=True)  # Of two runs into one folder, the second fails here.
    try:
        if any(each.resolve() == folder for each in searched_folders(sources)):
            raise FeatureError(f"{str(folder)!r} is within `paths`, so results would join the input; move `out`")
        yield drafts
    finally:
        # Renamed first, so that a task that is still running can start no file in it.
        shutil.rmtree(drafts.rename(folder / ".discarded"))
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def write_draft(pipe: Pipeline, drafts: Path, source: Files) -> Path:
    """Each attempt has its own name, so one that was given up for dead cannot spoil the next."""
    draft = drafts / f"{secrets.token_hex(8)}.tmp"
    pipe.transform(source.scan()).sink_parquet(draft, sync_on_close="data")
    return draft


def publish(drafts: Sequence[Path], folder: Path) -> list[Path]:
    """Numbered, so that names sort in the order of the input."""
    digits = max(5, len(str(len(drafts))))
    files = [folder / f"part-{number:0{digits}}.parquet" for number in range(len(drafts))]
    try:
        return [draft.rename(file) for draft, file in zip(drafts, files, strict=True)]
    except BaseException:
        for file in files:
            file.unlink(missing_ok=True)
        raise
