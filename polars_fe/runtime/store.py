"""Keeping the result of a plan, so that it runs only once: in memory while that lasts, and then in temporary files."""

import io
import mmap
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import cast

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.runtime.frames import Frame, collect, height, read, stream
from polars_fe.runtime.memory import budget, is_too_long, temporary_file
from polars_fe.runtime.unstable import source

_BATCH_CELLS = 2**21
_MAPPED: set[type] = {pl.Float64, pl.Float32, pl.Boolean, pl.String, pl.Date, pl.Datetime}
_MAPPED |= {pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8}
_PLAIN_LINE = re.compile(
    r"(Parquet|Ipc) SCAN |DF \[|PROJECT |ESTIMATED ROWS|simple π |SELECT \[(col\(\"[^\"]*\"\)(, )?)*\]$|FROM$"
)


def is_plain(plan: pl.LazyFrame) -> bool:
    """Whether it only reads Parquet, IPC or a DataFrame, and so gives any column cheaply and in the same order."""
    return all(_PLAIN_LINE.match(line.strip()) for line in plan.explain().splitlines() if line.strip())


def batch_rows(width: int) -> int:
    return min(max(_BATCH_CELLS // max(width, 1), 2**10), 2**18)


class Store:
    """What it keeps in memory stays within half the budget."""

    def __init__(self) -> None:
        self._room = budget() / 2

    def keep(self, plan: pl.LazyFrame) -> pl.LazyFrame:
        held, rest = self.begin(plan)
        return pl.concat(held).lazy() if rest is None else spill(once(held, rest))

    def begin(
        self, plan: pl.LazyFrame, change: Callable[[pl.DataFrame], pl.DataFrame] = lambda batch: batch
    ) -> tuple[list[pl.DataFrame], Iterator[pl.DataFrame] | None]:
        """The batches that fit in memory and, if there are more, the running plan. Each goes through `change`."""
        received = plan.collect_schema()
        schema = change(pl.DataFrame(schema=received)).schema
        if pl.Object in schema.dtypes():  # No file can hold these.
            return [change(collect(plan, streaming=True))], None
        held, size, batches = [pl.DataFrame(schema=schema)], 0.0, map(change, stream(plan, batch_rows(len(received))))
        for batch in batches:
            held.append(batch)
            size += batch.estimated_size() + 16 * batch.height * schema.dtypes().count(pl.String())
            if size > self._room:
                return held, batches
        self._room -= size
        return held, None


def once(held: list[pl.DataFrame], rest: Iterator[pl.DataFrame]) -> pl.LazyFrame:
    """A plan of these batches that can be run one time. It empties `held` as it goes."""
    unread = [rest]

    def produce(columns: list[str], _: int | None) -> Iterator[pl.DataFrame]:
        for batch in chain((held.pop(0) for _ in range(len(held))), unread.pop()):
            yield batch.select(cs.by_name(columns))

    return source(produce, held[0].schema)


def spill(plan: pl.LazyFrame) -> pl.LazyFrame:
    """The result, in a temporary file. Columns of the usual dtypes are then read where they lie, without a copy."""
    import pyarrow as pa

    schema = plan.collect_schema()
    with temporary_file() as file:
        plan.sink_ipc(file)
        file.seek(0)
        if not _MAPPED.issuperset(map(type, schema.dtypes())):
            return pl.scan_ipc(file)
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    table = pa.ipc.open_file(pa.py_buffer(mapped)).read_all().rename_columns(list(map(str, range(len(schema)))))
    rows = cast(pl.DataFrame, pl.from_arrow(table, rechunk=False))
    rows.columns = schema.names()
    return rows.lazy()


def read_or_map(frame: Frame, names: Sequence[str]) -> pl.DataFrame:
    """`read`. A column of numbers that would take half the budget is mapped from a temporary file.

    In memory it would lie beside the column before it, which the allocator keeps for a while after its last use.
    """
    is_alone = isinstance(frame, pl.LazyFrame) and len(names) == 1
    if is_alone and is_too_long(height(frame)) and frame.collect_schema()[names[0]].is_numeric():
        return collect(spill(frame.lazy().select(cs.by_name(names))))
    return read(frame, names)


def in_parts(plan: pl.LazyFrame, part: str, parts: int) -> Iterator[pl.DataFrame]:
    """The rows whose `part` is 0, then 1 and so on, in order and without that column.

    The plan runs once, into a temporary file.
    """
    schema = plan.drop(part).collect_schema()
    pieces: list[list[tuple[int, int]]] = [[] for _ in range(parts)]
    with temporary_file() as file:
        for batch in stream(plan, batch_rows(len(schema))):
            # numpy orders small integers in a quarter of the time that `partition_by` takes.
            numbers = batch.drop_in_place(part).to_numpy().astype(np.min_scalar_type(parts))
            order, sizes = numbers.argsort(kind="stable").astype(np.uint32), np.bincount(numbers)
            ordered, starts = batch.rechunk()[pl.Series(order)], sizes.cumsum() - sizes
            for number in np.flatnonzero(sizes).tolist():
                # `write_ipc` and `read_ipc` would each start a query, which takes longer than the copy.
                ordered.slice(int(starts[number]), int(sizes[number])).write_ipc_stream(content := io.BytesIO())
                pieces[number].append((file.tell(), file.write(content.getbuffer())))
        for places in pieces:
            frames = [pl.DataFrame(schema=schema)]
            for start, size in places:
                file.seek(start)
                frames.append(pl.read_ipc_stream(file.read(size)))
            yield pl.concat(frames)
