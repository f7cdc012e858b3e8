"""A segmented pipeline on a frame, one segment at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.names import check_present, free_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import transform
from polars_fe.errors import FeatureError
from polars_fe.monitoring.check import check
from polars_fe.monitoring.disclosure import RARE
from polars_fe.monitoring.monitor import bins_of
from polars_fe.ops.core import Field
from polars_fe.ops.in_polars import expression
from polars_fe.runtime.frames import Frame, column_of, like
from polars_fe.segments.state import Segment, in_segment, last_segments
from polars_fe.steps.binning.labels import distinct

Frames = Mapping[str, Frame]


def by_segment(chain: Chain, frames: Frames, history: Frame | None) -> list[tuple[Segment, Frames]]:
    """Each segment, if there are any, with its rows of those frames that have some, as the steps before leave them."""
    if (found := last_segments(chain)) is None:
        return []
    place, state = found
    before, router = replace(chain, steps=chain.steps[:place]), state.router
    parts: list[dict[str, Frame]] = [{} for _ in state.segments]
    for name, frame in frames.items():
        rows = like(frame, transform(before, frame, history)) if place else frame  # type: ignore[type-var]
        check_present([router.column], rows.collect_schema())
        key = Field.of(Column.of(router.column, rows.collect_schema()))
        # A frame with no rows at all goes to every segment, so that it is met as any pipeline would meet it.
        for number in column_of(rows, expression(router.checked_place(key)).unique()).to_list() or range(len(parts)):
            parts[number][name] = router.rows(rows, number)
    return list(zip(state.segments, parts, strict=True))


def shown_names(segments: Sequence[Segment], min_count: int) -> list[str]:
    """For a report or a workbook, which name no level of few rows."""
    return distinct([each.name if each.rows >= min_count else RARE for each in segments])


def bin_counts(
    chain: Chain, frames: Frames, history: Frame | None, count: Callable[[Chain, Frames, Frame | None], pl.DataFrame]
) -> pl.DataFrame:
    """`count` of the pipeline's own bins, and of each segment's under a first column `segment`."""
    tables = {}
    for segment, own in by_segment(chain, frames, history):
        if own and any(map(bins_of, segment.steps)):
            with in_segment(segment.key):
                tables[segment.name] = count(segment.chain, own, None)
    if not tables:
        return count(chain, frames, history)
    return stacked(count(chain, frames, history) if any(map(bins_of, chain.steps)) else None, tables)


def checks(chain: Chain, frame: Frame) -> pl.DataFrame:
    """`check`. A column that the segments read is compared within each, unless their rows cannot be found."""
    whole = check(chain, frame)
    if (found := last_segments(chain)) is None:
        return whole
    key = found[1].router.column
    try:
        tables = {each.name: check(each.chain, own[""]) for each, own in by_segment(chain, {"": frame}, None) if own}
    except FeatureError as error:
        refused = pl.DataFrame([{"column": error.column or key, "problem": "refused", "examples": [str(error)]}])
        return stacked(pl.concat([whole, refused], how="diagonal_relaxed"), {})
    is_key = pl.col("column").eq_missing(key)
    tables = {name: table.filter(~is_key, pl.col("column").is_not_null()) for name, table in tables.items()}
    inside = {name for table in tables.values() for name in table["column"]}
    return stacked(whole.filter(~pl.col("column").is_in(inside).fill_null(False)), tables)


def stacked(whole: pl.DataFrame | None, tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """The tables one below the other, with their names under `segment`."""
    parts = []
    for name, table in [*([] if whole is None else [(None, whole)]), *tables.items()]:
        table = table.rename({"segment": free_name("segment", table.columns)}, strict=False)
        parts.append(table.select(pl.lit(name, pl.String).alias("segment"), pl.all()))
    return pl.concat(parts, how="diagonal_relaxed")
