"""The input: Parquet files that are read alike one at a time and all together."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, cast

import polars as pl
import polars.selectors as cs

from polars_fe.dask.stores import Access, is_url
from polars_fe.errors import FeatureError

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

_WILDCARD = re.compile(r"[*?\[]")
_HIDDEN = re.compile("/[_.][^/=]*(/|$)")
_WORKING_FOLDER = re.compile("/[_.][^/=]*/")
"""Such as Spark's `_temporary`, whose rows are unfinished or are there twice. A partition has an `=`."""


class Files(NamedTuple):
    paths: list[str]
    """URLs or absolute paths, since workers have their own working folders."""
    access: Access
    options: dict[str, Any]
    """The options of `scan_parquet` that hold the files to one schema."""
    unwanted: Sequence[str] = ()
    """The columns that polars makes of folders above the one that was given."""

    @classmethod
    def find(cls, sources: Sequence[str], access: Access) -> "Files":
        if not sources:
            raise FeatureError("`paths` is empty; give a file, a folder, a glob or a list of those")
        found = [file for source in sources for file in _expand(source, access)]
        for file, times in Counter(each if is_url(each) else str(Path(each).resolve()) for each in found).items():
            if times > 1:
                raise FeatureError(f"`paths` reaches {file!r} {times} times; give each file once")
        schema = cls(found[:1], access, {"hive_partitioning": False}).scan().collect_schema()
        files = cls(found, access, {"schema": schema, "hive_partitioning": False})
        folder = f"{sources[0].rstrip('/')}/"
        # As in polars, folders like year=2024 count only under a single folder.
        return files._with_partitions(folder) if len(sources) == 1 and found[0].startswith(folder) else files

    def scan(self) -> pl.LazyFrame:
        plan = pl.scan_parquet(self.paths, glob=False, **self.options, **self.access.for_polars(self.paths[0]))
        return plan.drop(cs.by_name(self.unwanted)) if self.unwanted else plan

    def each(self) -> list["Files"]:
        return [self._replace(paths=[path]) for path in self.paths]

    def _with_partitions(self, folder: str) -> "Files":
        schema, above, keys = self.options["schema"], _keys_in(folder), _keys_in(self.paths[0].removeprefix(folder))
        if keys <= schema.keys():
            return self
        for name in above & {*schema, *keys}:
            raise FeatureError("is also the name of a folder above `paths`; rename that folder", column=name)
        whole = self._replace(options={"hive_partitioning": True}).scan().collect_schema()
        hive_schema = {name: dtype for name, dtype in whole.items() if name in keys or name not in schema}
        options = self.options | {"hive_partitioning": True, "hive_schema": hive_schema}
        return self._replace(options=options, unwanted=sorted(above))


def full_paths(paths: Paths) -> list[str]:
    given = paths if isinstance(paths, list | tuple) else [paths]
    for path in given:
        if not isinstance(path, str | os.PathLike):
            raise FeatureError(f"needs paths or URLs; got a {type(path).__name__}")
    texts = [os.fspath(path) for path in cast(Sequence[PathLike], given)]
    return [text if is_url(text) else Path(text).expanduser().absolute().as_posix() for text in texts]


def reaches(source: str, folder: str) -> bool:
    """Whether a new file in `folder` could become part of the input."""
    if is_url(source) or is_url(folder):
        wanted = source.rstrip("/").split("/")
        if not _WILDCARD.search(source):
            wanted.append("**")
        return _matches([*folder.rstrip("/").split("/"), "part-00000.parquet"], wanted)
    path = Path(source)
    pattern = f"{glob.escape(source)}/**/" if path.is_dir() else f"{path if path.name == '**' else path.parent}/"
    return not path.is_file() and any(Path(each).resolve() == Path(folder).resolve() for each in _glob(pattern))


def _expand(source: str, access: Access) -> list[str]:
    """The files of a path, a folder or a glob, sorted as by polars: the order of the rows decides their folds."""
    if not is_url(source) and Path(source).is_file():
        return [source]
    is_pattern = bool(_WILDCARD.search(source)) and (is_url(source) or not Path(source).is_dir())
    folder = _WILDCARD.split(source)[0].rpartition("/")[0] if is_pattern else source.rstrip("/")
    if is_url(source):
        sizes = access.sizes(folder)
        if not (sizes or is_pattern or source.endswith("/")):  # It may be one object.
            sizes = access.sizes(folder.rpartition("/")[0]) if folder.count("/") > 2 else {}
            if source in sizes:
                return [source]
        delta_tables = [url.partition("/_delta_log/")[0] for url in sizes if "/_delta_log/" in url]
        wanted = source.split("/") if is_pattern else [*folder.split("/"), "**"]
        sizes = {url: size for url, size in sizes.items() if _matches(url.split("/"), wanted)}
    else:
        matches = map(Path, _glob(source if is_pattern else f"{glob.escape(source)}/**"))
        sizes = {each.as_posix(): each.stat().st_size for each in matches if each.is_file()}
        parents = {Path(folder), *(parent for each in sizes for parent in Path(each).parents)}
        delta_tables = [parent.as_posix() for parent in parents if (parent / "_delta_log").is_dir()]
    files = _without_markers(sorted(file for file, size in sizes.items() if size), folder)
    for table in set(delta_tables):
        if any(file.startswith(f"{table}/") for file in files):
            problem = f"{table!r} is a Delta table, whose files include rows that were deleted"
            raise FeatureError(f"{problem}; list its live files in `paths`, or use pl.scan_delta with `pipe.fit`")
    if not files:
        raise FeatureError(f"found no file at {source!r}; give a Parquet file, a folder or a glob")
    return files


def _without_markers(files: Sequence[str], folder: str) -> list[str]:
    """Without other tools' own files, such as `.a.parquet.crc`. Like polars, it keeps `_a.parquet`."""
    plain = [file for file in files if not _HIDDEN.search(file.removeprefix(folder))]
    extensions = {Path(file).suffix for file in plain} or {".parquet"}
    finished = [file for file in files if not _WORKING_FOLDER.search(file.removeprefix(folder))]
    return [file for file in finished if Path(file).suffix in extensions]


def _glob(pattern: str) -> Iterator[str]:
    return glob.iglob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207 (the pattern is absolute)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not (parts and pattern):
        return not parts and not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern) or len(pattern) == 1
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _keys_in(path: str) -> set[str]:
    return {part.partition("=")[0] for part in path.split("/")[:-1] if "=" in part}
