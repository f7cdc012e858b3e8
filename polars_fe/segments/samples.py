"""A segmented pipeline on a frame, one segment at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.names import check_present, free_name
from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import transform
from polars_fe.errors import FeatureError
from polars_fe.evaluation.grouping import By, Grouping
from polars_fe.monitoring.check import check
from polars_fe.monitoring.disclosure import RARE
from polars_fe.monitoring.monitor import bins_of
from polars_fe.ops.core import Field
from polars_fe.ops.in_polars import expression
from polars_fe.runtime.frames import Frame, column_of, like
from polars_fe.segments.state import Segment, in_segment, last_segments, name_of, values_in
from polars_fe.steps.binning.labels import distinct

Frames = Mapping[str, Frame]


def with_keys(frames: Frames, by: By) -> tuple[Frames, list[str], By]:
    """The frames with a copy of each key of `by`, the copies' names, and a `by` of those. Steps may change the keys."""
    if by is None:
        return frames, [], None
    groupings = {name: Grouping.of(frame, by) for name, frame in frames.items()}
    _, keys, names = next(iter(groupings.values()))
    copied = {name: like(frames[name], each.plan) for name, each in groupings.items()}  # type: ignore[type-var]
    return copied, keys, [pl.col(key).alias(name) for key, name in zip(keys, names, strict=True)]


def by_segment(
    chain: Chain, frames: Frames, history: Frame | None, hidden: Sequence[str] = ()
) -> list[tuple[Segment, Frames]]:
    """Each segment, if there are any, with its rows of those frames that have some, as the steps before leave them."""
    if (found := last_segments(chain)) is None:
        return []
    place, state = found
    before, router = replace(chain, steps=chain.steps[:place]), state.router
    parts: list[dict[str, Frame]] = [{} for _ in state.segments]
    for name, frame in frames.items():
        rows = like(frame, transform(before, frame, history, hidden)) if place else frame  # type: ignore[type-var]
        check_present([router.column], rows.collect_schema())
        key = Field.of(Column.of(router.column, rows.collect_schema()))
        # A frame with no rows at all goes to every segment, so that it is met as any pipeline would meet it.
        for number in column_of(rows, expression(router.checked_place(key)).unique()).to_list() or range(len(parts)):
            parts[number][name] = router.rows(rows, number)
    return list(zip(state.segments, parts, strict=True))


def shown(parts: Sequence[tuple[Segment, Frames]], min_count: int) -> dict[str, tuple[Segment, Frames]]:
    """By name, the segments of a report or a workbook. Those name no level, and show no figure, of few rows."""
    large, names = [part for part in parts if sum(part[0].rows) >= min_count], []
    for segment, _ in large:
        values = zip(values_in(segment.key), segment.rows, strict=True)
        common = [name_of(each) if rows >= min_count or each in (None, ...) else RARE for each, rows in values]
        names.append(", ".join(dict.fromkeys(common)))
    return dict(zip(distinct(names), large, strict=True))


def bin_counts(
    chain: Chain,
    frames: Frames,
    by: By,
    history: Frame | None,
    count: Callable[[Chain, Frames, By, Frame | None], pl.DataFrame],
) -> pl.DataFrame:
    """`count` of the pipeline's own bins, and of each segment's under a first column `segment`."""
    tables = {}
    if last_segments(chain) is not None:
        keyed, keys, by_copies = with_keys(frames, by)
        for segment, own in by_segment(chain, keyed, history, keys):
            if own and any(map(bins_of, segment.steps)):
                with in_segment(segment.key):
                    tables[segment.name] = count(segment.chain, own, by_copies, None)
    if not tables:
        return count(chain, frames, by, history)
    return stacked(count(chain, frames, by, history) if any(map(bins_of, chain.steps)) else None, tables)


def checks(chain: Chain, frame: Frame) -> pl.DataFrame:
    """`check`. A column that the segments read is compared within each, unless their rows cannot be found."""
    whole = check(chain, frame)
    if (found := last_segments(chain)) is None:
        return whole
    key = found[1].router.column
    try:
        tables = {each.name: check(each.chain, own[""]) for each, own in by_segment(chain, {"": frame}, None) if own}
    except FeatureError as error:
        if "absent" in whole["problem"]:  # That says why.
            return stacked(whole, {})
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
        table = table.with_columns(cs.enum().cast(pl.String))  # Each segment has levels of its own.
        parts.append(table.select(pl.lit(name, pl.String).alias("segment"), pl.all()))
    return pl.concat(parts, how="diagonal_relaxed")
