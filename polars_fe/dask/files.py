"""The input: Parquet files that are read alike one at a time and all together."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, cast

import polars as pl
import polars.selectors as cs

from polars_fe.dask.stores import Access, is_url
from polars_fe.errors import FeatureError
from polars_fe.storage.paths import WILDCARD, data_files, folder_of, local_files, matching

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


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
        if not WILDCARD.search(source):
            wanted.append("**")
        return _matches([*folder.rstrip("/").split("/"), "part-00000.parquet"], wanted)
    path = Path(source)
    pattern = f"{glob.escape(source)}/**/" if path.is_dir() else f"{path if path.name == '**' else path.parent}/"
    return not path.is_file() and any(Path(each).resolve() == Path(folder).resolve() for each in matching(pattern))


def _expand(source: str, access: Access) -> list[str]:
    """The files of a path, a folder or a glob."""
    if not is_url(source):
        return local_files(source)
    is_pattern = bool(WILDCARD.search(source))
    folder = folder_of(source, is_pattern)
    sizes = access.sizes(folder)
    if not (sizes or is_pattern or source.endswith("/")):  # It may be one object.
        sizes = access.sizes(folder.rpartition("/")[0]) if folder.count("/") > 2 else {}
        if source in sizes:
            return [source]
    delta_tables = [url.partition("/_delta_log/")[0] for url in sizes if "/_delta_log/" in url]
    wanted = source.split("/") if is_pattern else [*folder.split("/"), "**"]
    sizes = {url: size for url, size in sizes.items() if _matches(url.split("/"), wanted)}
    return data_files(source, folder, sizes, delta_tables)


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not (parts and pattern):
        return not parts and not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern) or len(pattern) == 1
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _keys_in(path: str) -> set[str]:
    return {part.partition("=")[0] for part in path.split("/")[:-1] if "=" in part}
