"""A card and its validation as a workbook."""

import io
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from polars_fe.columns.column import Column
from polars_fe.columns.names import col
from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError
from polars_fe.evaluation.ranking import evaluate
from polars_fe.monitoring.disclosure import (
    card_lines,
    min_count_of,
    renaming,
    wide_cutoffs,
    without_figures,
    without_rare_labels,
)
from polars_fe.monitoring.monitor import validate
from polars_fe.runtime.frames import Frame, read
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.samples import card_cases, check_samples, through_card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import last_card
from polars_fe.scorecard.table import contents_of
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.storage.file import write_atomically

_MOST_ROWS, _LONGEST_TEXT = 1_048_575, 32_767
_PERCENT = ("share", "expected_share", "event_rate", "expected_event_rate", "approval_rate", "events_avoided")
_FORMATS = {
    **dict.fromkeys(_PERCENT, "0.00%"),
    **dict.fromkeys(["count", "events"], "#,##0"),
    **dict.fromkeys(["woe", "expected_woe", "iv", "psi", "coefficient", "std_error", "p_value"], "0.0000"),
    **dict.fromkeys(["auc", "auc_lower", "auc_upper", "gini", "ks"], "0.000"),
    **dict.fromkeys(["points", "vif"], "0.00"),
}
_MOST_CHARTS, _CHART_ROWS = 40, 16
_CHARTS = {
    "Bins": ("column", "label", {"type": "column"}),
    "Cut-offs": ("sample", "approval_rate", {"type": "scatter", "subtype": "straight"}),
}
"""By sheet: the column whose values each get a chart of the event rate, the column across, and the kind of chart."""


def to_excel(
    chain: Chain, path: str | os.PathLike[str], samples: Mapping[str, Frame] | None, history: Frame | None
) -> None:
    """See `Pipeline.to_excel`."""
    tables, written = dict(_tables(without_rare_labels(chain), samples, history)), io.BytesIO()
    renamed = renaming(chain)
    with Workbook(written, {"in_memory": True}) as book:
        for name, table in tables.items():
            sheet = _sheet(book, name, table, renamed)
            if name in _CHARTS:
                _charts(book, sheet, table, *_CHARTS[name])
    write_atomically(path, written.getvalue())


def _tables(
    chain: Chain, samples: Mapping[str, Frame] | None, history: Frame | None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """The name and the table of each sheet."""
    place, _, card = last_card(chain)
    table = card_lines(chain.steps[place], min_count_of(chain)).drop("holds", strict=False)
    pairs = [name for name, source in woe_sources(chain.steps[:place]).items() if len(source.columns) > 1]
    included = {
        name: "lower" if part.bins.partition.closed == "left" else "upper"
        for name, part in card.characteristics.items()
        if isinstance(part.bins.partition, Intervals)
    }
    includes = pl.col("column").replace_strict(included, default=None, return_dtype=pl.String)
    bounds = table.with_columns(includes=pl.when(pl.col("lower").is_not_null()).then(includes))
    bounds = bounds.select("column", "label", "lower", "upper", "includes", "points", "^overridden$")
    yield "Card", bounds.with_columns(holds=_contents(card, pairs))
    yield "Bins", table.drop("lower", "upper")
    if (levels := _levels(card, pairs)).height:
        yield "Levels", levels
    yield "Coefficients", card.coefficients()
    if card.path is not None:
        yield "Selection", card.path
    if samples is not None:
        yield from _sample_tables(chain, samples, history)
    yield "Test cases", card_cases(chain)


def _sample_tables(
    chain: Chain, samples: Mapping[str, Frame], history: Frame | None
) -> Iterator[tuple[str, pl.DataFrame]]:
    check_samples(samples)
    step, min_count = last_card(chain)[1], min_count_of(chain)
    figures, strategies = [], []
    for name, frame in samples.items():
        plan = through_card(chain, frame, history)
        target, weight = (each if each in plan.collect_schema() else None for each in (step.target, step.weight))
        rows = read(plan, ["score", *filter(None, [target, weight])])
        rows = rows if target else rows.with_columns(pl.lit(None, pl.Boolean).alias(step.target))
        rows, scores = _counted(rows, step.target, weight, min_count)
        options: dict[str, Any] = {"target": step.target, "higher": step.higher, "event": step.event, "weight": weight}
        sample = pl.lit(name).alias("sample")
        figures.append(evaluate(rows, "score", **options).select(sample, pl.all()))
        strategies.append(wide_cutoffs(rows, scores, min_count, **options).select(sample, pl.all()))
    yield "Performance", pl.concat(figures, how="vertical_relaxed")
    by_bin = validate(chain, samples, None, None, None, history, min_count)
    # A bin's part of the PSI would give its share away.
    is_hidden = by_bin["share"].is_null() | by_bin["expected_share"].is_null()
    yield "Validation", without_figures(by_bin, is_hidden.to_numpy(), ["psi"])
    yield "Cut-offs", pl.concat(strategies, how="vertical_relaxed")


def _counted(rows: pl.DataFrame, target: str, weight: str | None, min_count: int) -> tuple[pl.DataFrame, pl.Series]:
    """The rows, with no outcomes if they have only a few, and the scores of those that the figures rest on."""
    counted = rows.drop_nulls("score").filter(True if weight is None else col(weight) > 0)
    known = counted.filter(~Column.of(target, rows.schema).missing)
    if known.height >= min_count and known.height:
        return rows, known["score"]
    return rows.with_columns(pl.lit(None, pl.Boolean).alias(target)), counted["score"]


def _contents(card: Card, pairs: Collection[str]) -> pl.Series:
    """The column `holds`, without rare levels or more than fit in a cell."""
    texts: list[str | None] = []
    for name, part in card.characteristics.items():
        partition = part.bins.partition
        own = contents_of(part.bins, set(partition.rare) if isinstance(partition, LevelGroups) else ())
        for text in own[: part.table().height]:
            texts.append(None if name in pairs else '{"withheld": true}' if len(text or "") > _LONGEST_TEXT else text)
    return pl.Series(texts + [None] * (card.base_points is not None), dtype=pl.String)


def _levels(card: Card, pairs: Collection[str]) -> pl.DataFrame:
    """A row for each common level, as a label names only a few."""
    rows = []
    for name, part in card.characteristics.items():
        bins, partition = part.bins, part.bins.partition
        if isinstance(partition, LevelGroups) and name not in pairs:
            hidden = {..., *partition.rare}
            for slot, group in enumerate(partition.cuts):
                place = bins.bin_of_slot[slot]
                label, points = bins.labels[place], part.points(float(bins.evidence[place]))
                rows += [(name, str(level), label, points) for level in group if level not in hidden]
    return pl.DataFrame(rows, ["column", "level", "label", "points"], orient="row")


class _AllDigits(float):
    """XlsxWriter formats a number with 16 digits, and a float may need 17 to be read back as itself."""

    def __format__(self, spec: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def _sheet(book: Any, name: str, table: pl.DataFrame, renamed: Callable[[str], str]) -> Any:
    if table.height > _MOST_ROWS:
        raise FeatureError(f"the sheet {name!r} would have {table.height:,} rows, over Excel's limit; use fewer bins")
    sheet, head = book.add_worksheet(name), book.add_format({"bold": True, "bottom": 1})
    sheet.freeze_panes(1, 0)
    for place, column in enumerate(table):
        is_plain = name == "Test cases" or (column.name == "points" and column.dtype.is_integer())
        form = "General" if is_plain else _FORMATS.get(column.name, "General")
        style, longest = book.add_format({"num_format": form}), len(column.name)
        sheet.write_string(0, place, renamed(column.name), head)
        # By type, as `write` would take some text for a formula or a link.
        for row, value in enumerate(column.to_list(), 1):
            if isinstance(value, bool):
                sheet.write_boolean(row, place, value)
            elif isinstance(value, int | float) and math.isfinite(value) and float(value) == value:
                sheet.write_number(row, place, _AllDigits(value), style)
            elif value is not None:
                if len(text := renamed(str(value))) > _LONGEST_TEXT:
                    raise FeatureError(f"the sheet {name!r} has text too long for a cell: {text[:40]!r}; shorten it")
                sheet.write_string(row, place, text)
                longest = max(longest, len(text))
        sheet.set_column(place, place, min(max(longest, 10) + 2, 50))
    return sheet


def _charts(book: Any, sheet: Any, table: pl.DataFrame, by: str, x: str, kind: Mapping[str, str]) -> None:
    """Put a chart of the event rate against `x` beside the table, for each value of `by`."""
    rows = table.with_row_index("row", 1).drop_nulls(x)
    runs = rows.group_by(by, maintain_order=True).agg(first=pl.min("row"), last=pl.max("row"))
    title, across, up = map(table.columns.index, [by, x, "event_rate"])
    for number, (_, first, last) in enumerate(runs.head(_MOST_CHARTS).rows()):
        chart = book.add_chart(dict(kind))
        cells = {"categories": [sheet.name, first, across, last, across], "values": [sheet.name, first, up, last, up]}
        chart.add_series(cells)
        chart.set_title({"name": [sheet.name, first, title], "name_font": {"size": 11}})
        chart.set_x_axis({"name": x.replace("_", " ")})
        chart.set_y_axis({"name": "event rate", "num_format": "0%"})
        chart.set_legend({"none": True})
        sheet.insert_chart(1 + number * _CHART_ROWS, table.width + 1, chart)
