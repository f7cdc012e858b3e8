"""Which files of data a path, a folder or a glob stands for."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from polars_fe.errors import FeatureError

WILDCARD = re.compile(r"[*?\[]")
_HIDDEN = re.compile("/[_.][^/=]*(/|$)")
_WORKING_FOLDER = re.compile("/[_.][^/=]*/")
"""Such as Spark's `_temporary`, whose rows are unfinished or are there twice. A partition has an `=`."""


def local_files(source: str) -> list[str]:
    """The files at an absolute path."""
    if Path(source).is_file():
        return [source]
    is_pattern = bool(WILDCARD.search(source)) and not Path(source).is_dir()
    folder = folder_of(source, is_pattern)
    matches = map(Path, matching(source if is_pattern else f"{glob.escape(source)}/**"))
    sizes = {each.as_posix(): each.stat().st_size for each in matches if each.is_file()}
    parents = {Path(folder), *(parent for each in sizes for parent in Path(each).parents)}
    delta_tables = [parent.as_posix() for parent in parents if (parent / "_delta_log").is_dir()]
    return data_files(source, folder, sizes, delta_tables)


def folder_of(source: str, is_pattern: bool) -> str:
    return WILDCARD.split(source)[0].rpartition("/")[0] if is_pattern else source.rstrip("/")


def data_files(source: str, folder: str, sizes: Mapping[str, int], delta_tables: Iterable[str]) -> list[str]:
    """Those of the files in `sizes` that hold rows, sorted as by polars: the order of the rows decides their folds."""
    files = _without_markers(sorted(file for file, size in sizes.items() if size), folder)
    for table in set(delta_tables):
        if any(file.startswith(f"{table}/") for file in files):
            problem = f"{table!r} is a Delta table, whose files include rows that were deleted"
            raise FeatureError(f"{problem}; list its live files, or use pl.scan_delta with `pipe.fit`")
    if not files:
        raise FeatureError(f"found no file at {source!r}; give a file, a folder or a glob")
    return files


def matching(pattern: str) -> Iterator[str]:
    return glob.iglob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207 (the pattern is absolute)


def _without_markers(files: Sequence[str], folder: str) -> list[str]:
    """Without other tools' own files, such as `.a.parquet.crc`. Like polars, it keeps `_a.parquet`."""
    plain = [file for file in files if not _HIDDEN.search(file.removeprefix(folder))]
    extensions = {Path(file).suffix for file in plain} or {".parquet"}
    finished = [file for file in files if not _WORKING_FOLDER.search(file.removeprefix(folder))]
    return [file for file in finished if Path(file).suffix in extensions]
