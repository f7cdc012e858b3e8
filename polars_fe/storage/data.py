"""The DATA of a command: CSV or Parquet files, read as one table."""

import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_fe.columns.misreading import ENCODING_FLAG
from polars_fe.columns.names import Schema, absence_errors, col, scratch_name
from polars_fe.errors import FeatureError, quote, raise_all
from polars_fe.runtime.callbacks import map_columns, watched
from polars_fe.runtime.config import shows_progress
from polars_fe.runtime.frames import collect, frame_of, height, read
from polars_fe.runtime.progress import progress_bar
from polars_fe.storage.csv_values import as_value, can_hold, dtype_of, unread, why_unread
from polars_fe.storage.paths import local_files

PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_RAGGED = (
    "has a line with more cells than its header, {}. If there are lines above the header, give their number as "
    "--skip-rows. If not, check --separator, and put quotes round any value that holds one"
)


class CsvOptions(NamedTuple):
    separator: str
    encoding: str
    decimal_comma: bool
    skip_rows: int


class Data:
    """A CSV file is scanned as text, so that a column can be written again as it came."""

    def __init__(self, sources: Sequence[str], options: CsvOptions) -> None:
        self._options, self._sources = options, [Path(each).expanduser().resolve() for each in sources]
        self.files = [file for source in self._sources for file in local_files(source.as_posix())]
        for file, times in Counter(self.files).items():
            if times > 1:
                raise FeatureError(f"DATA reaches {file!r} {times} times; give each file once")
        by_ending = {Path(file).suffix.lower(): file for file in self.files}
        if len(by_ending) > 1:
            raise FeatureError(f"DATA has files that end in {quote(by_ending)}; choose with a glob, such as '*.csv'")
        ((ending, file),) = by_ending.items()
        if ending in _WORKBOOKS:
            raise FeatureError(f"{file!r} is a workbook; save its sheet as CSV")
        self.is_csv, self.rows_read = ending not in PARQUET, 0

    def reaches(self, path: Path) -> bool:
        """Whether a file at this resolved path is, or would be, part of the data."""
        if path.exists() and any(map(path.samefile, self.files)):
            return True
        return any(each in path.parents or fnmatch(str(path), str(each)) for each in self._sources)

    def scan(self, dtypes: Schema, needed: Collection[str], copies: Mapping[str, str] = {}) -> pl.LazyFrame:
        """The rows, which must have the `needed` columns.

        Those of a CSV file that are in `dtypes` get these, and the rest are text. `copies` has, for any of its columns,
        the name of one more that keeps the text.
        """
        self.check_header(needed)
        if not self.is_csv:
            rows = self._scans[self.files[0]]
        else:
            parts = [self._typed(file, dtypes, copies) for file in self.files]
            rows = pl.concat(parts, how="diagonal", parallel=False)
        if collect(rows.head(1), streaming=True).is_empty():
            raise FeatureError(f"there are no rows in {quote(each.name for each in self._sources)}")
        return rows

    def read(self, needed: Collection[str]) -> pl.DataFrame:
        """The rows in memory, where there is no model to give their dtypes."""
        rows = collect(self.scan({}, needed), streaming=True)
        if not self.is_csv:
            return rows
        comma, columns = self._options.decimal_comma, []
        for text in rows:
            value = as_value(pl.first(), dtype_of(text, decimal_comma=comma), decimal_comma=comma)
            columns.append(text.to_frame().select(value).to_series().alias(text.name))
        return frame_of(columns)

    def dtypes_of(self, names: Sequence[str]) -> dict[str, pl.DataType]:
        """Those that `read` would give these columns."""
        rows = read(self.scan({}, names), names)
        if not self.is_csv:
            return dict(rows.schema)
        return {each.name: dtype_of(each, decimal_comma=self._options.decimal_comma) for each in rows}

    @property
    def columns(self) -> list[str]:
        return next(iter(self._scans.values())).collect_schema().names()

    @contextmanager
    def counting(self, name: str, rows: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
        """The `rows` of a scan. As a query takes them, they add to `rows_read` and move a progress bar."""
        lines = sum(map(height, self._scans.values())) if shows_progress() else 0  # Far quicker than reading them.
        lock = threading.Lock()

        def count(more: int) -> None:
            with lock:
                self.rows_read += more
                bar.advance(more, max(lines, 1))

        with progress_bar(name) as bar:
            yield watched(rows, count)

    def check_header(self, needed: Collection[str], *, only_misread: bool = False) -> None:
        """With `only_misread`, a column may be absent, unless a header shows that a flag would bring it back."""
        for file, scan in self._scans.items():
            schema = scan.collect_schema()
            if self.is_csv and any("\r" in name and "\n" not in name and "\0" not in name for name in schema):
                raise FeatureError(
                    f"{file!r} has lines that end in CR alone, as on an old Mac; save it with LF or CRLF"
                )
            errors = absence_errors(needed, schema, repr(file), for_command=True)
            raise_all([each for each in errors if each.cause or not only_misread])
            for name in (name for name in needed if f"{name}_duplicated_0" in schema):
                raise FeatureError(f"is in the header of {file!r} twice; remove or rename one", column=name)
            if odd := sorted(set(self.columns).symmetric_difference(schema)):
                problem = f"{file!r} and {self.files[0]!r} differ in the columns {quote(odd)}"
                raise FeatureError(f"{problem}; give files with the same columns")

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        """polars does not say which file it failed to read. So after its error, each is read alone."""
        try:
            yield
        except pl.exceptions.PolarsError:
            for file in self.files:
                self._try(file)
            raise

    @cached_property
    def _scans(self) -> dict[str, pl.LazyFrame]:
        """One for each CSV file. Parquet files share one, under the first's name."""
        if self.is_csv:
            return {file: self._scan_csv(file) for file in self.files}
        in_folder = len(self._sources) == 1 and self._sources[0].is_dir()
        return {self.files[0]: pl.scan_parquet(self.files, glob=False, hive_partitioning=in_folder)}

    def _scan_csv(self, file: str) -> pl.LazyFrame:
        separator, encoding, _, skip_rows = self._options
        try:  # polars scans only UTF-8. This is what its `read_csv` does with any other encoding.
            source = file if encoding.startswith("utf-8") else Path(file).read_bytes().decode(encoding).encode()
        except UnicodeError as error:
            raise FeatureError(f"{file!r} is not in {encoding}. {ENCODING_FLAG}") from error
        return pl.scan_csv(source, separator=separator, skip_rows=skip_rows, infer_schema=False, glob=False)

    def _typed(self, file: str, dtypes: Schema, copies: Mapping[str, str]) -> pl.LazyFrame:
        rows, comma = _without_blank_lines(self._scans[file]), self._options.decimal_comma
        names = rows.collect_schema().names()
        dtypes = {name: dtypes[name] for name in names if name in dtypes and can_hold(dtypes[name])}
        texts = {name: scratch_name(f"text{place}", names) for place, name in enumerate(dtypes)} | dict(copies)
        rows = rows.with_columns(col(name).alias(copy) for name, copy in texts.items())
        if dtypes:
            rows = rows.with_columns(
                as_value(col(name), each, decimal_comma=comma).alias(name) for name, each in dtypes.items()
            )
            lost = {name: unread(col(texts[name]), col(name)) for name in dtypes}
            refuse = partial(self._refuse, file, dtypes)
            # As a filter, it also runs for a column that the query leaves out.
            rows = rows.filter(map_columns("", refuse, lost, pl.Boolean(), rowwise=True))
        return rows.select(cs.by_name([*names, *copies.values()]))

    def _refuse(self, file: str, dtypes: Schema, lost: pl.DataFrame) -> pl.Series:
        """True in every row, unless some text was lost."""
        for values, (name, dtype) in zip(lost, dtypes.items(), strict=True):
            if values.count():
                problem = why_unread(values.drop_nulls().alias(name), dtype, decimal_comma=self._options.decimal_comma)
                raise FeatureError(problem, verb=repr(file), column=name)
        return pl.repeat(True, lost.height, eager=True)

    def _try(self, file: str) -> None:
        scan = self._scan_csv(file) if self.is_csv else pl.scan_parquet(file, glob=False)
        try:
            collect(scan.null_count(), streaming=True)
        except pl.exceptions.PolarsError as error:
            raise FeatureError(f"{file!r} {self._explained(error, scan)}") from error

    def _explained(self, error: Exception, scan: pl.LazyFrame) -> str:
        said = str(error).partition("\n")[0][:200]
        if not self.is_csv:
            return f"is damaged, or is not Parquet ({said})"
        if isinstance(error, pl.exceptions.NoDataError):
            return "has no header and no rows" + ", after --skip-rows" * bool(self._options.skip_rows)
        if "utf-8" in said.lower():
            return f"is not in UTF-8. {ENCODING_FLAG}"
        if "more fields" in said:
            return _RAGGED.format(quote(scan.collect_schema()))
        return f"cannot be read as CSV; check --separator, and that its quotes are in pairs ({said})"


def _without_blank_lines(text: pl.LazyFrame) -> pl.LazyFrame:
    """Also without lines of only separators, as a spreadsheet writes them."""
    first, *others = (col(name).str.strip_chars().fill_null("") == "" for name in text.collect_schema())
    # polars skips a branch that no row takes, so rows that all have their first cell pay for one test.
    return text.filter(pl.when(first).then(~pl.all_horizontal(first, *others)).otherwise(True))
