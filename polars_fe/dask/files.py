"""The input: Parquet files that are read alike one at a time and all together."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from polars_fe.errors import FeatureError, quote

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class Files:
    """Absolute paths, since workers have their own working folders, and the options that hold them to one schema."""

    def __init__(self, paths: list[Path], options: dict[str, Any]) -> None:
        self.paths, self._options = paths, options

    @classmethod
    def find(cls, paths: Paths) -> "Files":
        sources = local_paths(paths)
        found = [file for source in sources for file in _expand(source)]
        if not found:
            raise FeatureError("`paths` is empty; give a file, a folder, a glob or a list of those")
        for file, times in Counter(file.resolve() for file in found).items():
            if times > 1:
                raise FeatureError(f"`paths` reaches {str(file)!r} {times} times; give each file once")
        schema = pl.scan_parquet(found[0], glob=False, hive_partitioning=False).collect_schema()
        options = {"schema": schema, "hive_partitioning": False}
        if len(sources) == 1 and sources[0].is_dir():  # As in polars, only then do folders like year=2024 count.
            whole = pl.scan_parquet(found, glob=False, hive_partitioning=True).collect_schema()
            keys = {part.partition("=")[0] for part in found[0].parent.relative_to(sources[0]).parts if "=" in part}
            if keys - set(schema):
                hive_schema = {name: dtype for name, dtype in whole.items() if name in keys or name not in schema}
                options |= {"hive_partitioning": True, "hive_schema": hive_schema}
        return cls(found, options)

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.paths, glob=False, **self._options)

    def each(self) -> list["Files"]:
        return [Files([path], self._options) for path in self.paths]


def local_paths(paths: Paths) -> list[Path]:
    given = paths if isinstance(paths, list | tuple) else [paths]
    for path in given:
        if not isinstance(path, str | os.PathLike) or "://" in os.fspath(path):
            raise FeatureError(f"needs paths on a file system that every worker has mounted; got {quote([path])}")
    return [Path(path).expanduser().absolute() for path in given]  # type: ignore[arg-type]


def searched_folders(paths: Paths) -> Iterator[Path]:
    """Those in which a new file could become part of the input."""
    for source in local_paths(paths):
        if source.is_dir():
            yield from _matches(f"{glob.escape(str(source))}/**/")
        elif not source.exists():
            yield from _matches(f"{source if source.name == '**' else source.parent}/")


def _expand(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if source.is_dir():
        # Names such as _SUCCESS and _temporary are other tools' own.
        inside = _matches(f"{glob.escape(str(source))}/**")
        matches = [each for each in inside if not any(part[0] == "_" for part in each.relative_to(source).parts)]
    else:
        matches = _matches(str(source))
    if not (files := [each for each in matches if not each.is_dir()]):
        raise FeatureError(f"found no file at {str(source)!r}; give a Parquet file, a folder or a glob")
    return files


def _matches(pattern: str) -> list[Path]:
    """Sorted as text, as by polars: the order of the rows decides their folds."""
    return list(map(Path, sorted(glob.glob(pattern, recursive=True))))  # noqa: PTH207 (the pattern is absolute)
