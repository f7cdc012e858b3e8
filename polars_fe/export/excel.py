"""A card and its validation as a workbook."""

import io
import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date
from typing import Any

import polars as pl
from xlsxwriter import Workbook

from polars_fe.columns.column import Column
from polars_fe.columns.names import col
from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError
from polars_fe.evaluation.bands import calibration
from polars_fe.evaluation.ranking import evaluate
from polars_fe.monitoring.disclosure import (
    card_levels,
    card_lines,
    held_at_zero,
    min_count_of,
    pooled,
    renaming,
    wide_bands,
    wide_cutoffs,
    without_rare_labels,
)
from polars_fe.monitoring.monitor import validate
from polars_fe.monitoring.outcomes import agreement, grade_lines, scored_rows
from polars_fe.runtime.frames import Frame, read
from polars_fe.scorecard.applicants import card_cases
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.samples import check_samples, through_card
from polars_fe.scorecard.sources import woe_sources
from polars_fe.scorecard.step import Scorecard, last_card
from polars_fe.scorecard.table import contents_of
from polars_fe.segments.samples import Frames, by_segment, shown, stacked
from polars_fe.segments.state import in_segment, last_segments, with_inner
from polars_fe.steps.binning.partitions import Intervals, LevelGroups
from polars_fe.storage.file import saved_checksum, write_atomically
from polars_fe.version import VERSION

_MOST_ROWS, _LONGEST_TEXT = 1_048_575, 32_767
_PERCENT = ("share", "expected_share", "event_rate", "expected_event_rate", "approval_rate", "events_avoided")
_FORMATS = {
    **dict.fromkeys([*_PERCENT, "predicted", "rate_lower", "rate_upper"], "0.00%"),
    **dict.fromkeys(["count", "events"], "#,##0"),
    **dict.fromkeys(["woe", "expected_woe", "iv", "psi", "coefficient", "std_error", "p_value", "brier"], "0.0000"),
    **dict.fromkeys(["auc", "auc_lower", "auc_upper", "gini", "ks", "slope"], "0.000"),
    **dict.fromkeys(["points", "vif"], "0.00"),
}
_OF_EVENTS = ("events", "event_rate", "expected_event_rate", "woe", "expected_woe", "iv", "reversed")
_WIDEST = 70
_MOST_CHARTS, _CHART_ROWS = 40, 16
_CHARTS = {
    "Bins": ("column", "label", {"type": "column"}),
    "Calibration": ("sample", "predicted", {"type": "scatter"}),
    "Cut-offs": ("sample", "approval_rate", {"type": "scatter", "subtype": "straight"}),
}
"""By sheet: the column whose values each get a chart of the event rate, the column across, and the kind of chart."""


def to_excel(
    chain: Chain, path: str | os.PathLike[str], samples: Mapping[str, Frame] | None, history: Frame | None
) -> None:
    """See `Pipeline.to_excel`."""
    if samples is not None:
        check_samples(samples)
    checksum, renamed, written = saved_checksum(chain), renaming(*with_inner(chain)), io.BytesIO()
    if last_segments(chain) is None or any(isinstance(each.state, Card) for each in chain.steps):
        tables = dict(card_tables(chain, samples, history, checksum))
    else:
        tables = _of_segments(chain, samples or {}, history, checksum)
    with Workbook(written, {"in_memory": True}) as book:
        for name, table in tables.items():
            sheet = _sheet(book, name, table, renamed)
            if name in _CHARTS and "event_rate" in table:
                _charts(book, sheet, table, *_CHARTS[name])
    write_atomically(path, written.getvalue())


def _of_segments(chain: Chain, samples: Frames, history: Frame | None, checksum: str | None) -> dict[str, pl.DataFrame]:
    """Each sheet has the tables of all segments."""
    parts, sheets = by_segment(chain, samples, history), dict[str, dict[str, pl.DataFrame]]()
    min_count = max(map(min_count_of, with_inner(chain)))
    if len(large := shown(parts, min_count)) < len(parts):
        raise FeatureError(f"a segment has under {min_count} rows, too few to show; join it to another, and fit again")
    for name, (segment, own) in large.items():
        with in_segment(segment.key):
            for sheet, table in card_tables(segment.chain, own or None, None, checksum):
                sheets.setdefault(sheet, {})[name] = table
    return {sheet: stacked(None, tables) for sheet, tables in sheets.items()}


def card_tables(
    chain: Chain, samples: Mapping[str, Frame] | None, history: Frame | None, checksum: str | None
) -> Iterator[tuple[str, pl.DataFrame]]:
    """The name and the table of each sheet. The card comes first, as that is the sheet that readers of files take."""
    chain = without_rare_labels(chain)
    place, step, card = last_card(chain)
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
    items, values = zip(*_summary(chain, checksum), strict=True)
    yield "Summary", pl.DataFrame({"item": items, "value": pl.Series(values, dtype=pl.Object)})
    yield "Bins", table.drop("lower", "upper")
    if (levels := card_levels(chain)).height:
        yield "Levels", levels
    notes = {name: f"held at 0: {reason}" for name, reason in held_at_zero(card).items()}
    note = pl.Series("note", [notes.get(name) for name in card.estimates["column"]], pl.String)
    yield "Coefficients", card.estimates.with_columns(note) if notes else card.estimates
    if card.path is not None:
        yield "Selection", card.path
    if samples is not None:
        yield from (_amount_tables if step.is_for_amount else _sample_tables)(chain, samples, history)
    if samples is not None and step.grades:
        lines = {name: grade_lines(chain, frame, history, min_count_of(chain)) for name, frame in samples.items()}
        yield "Grades", _by_sample(lines)
    yield "Test cases", card_cases(chain)


def _summary(chain: Chain, checksum: str | None) -> Iterator[tuple[str, Any]]:
    _, step, card = last_card(chain)
    yield from [("Amount", step.target)] if step.is_for_amount else _scale(step)
    yield "Fit", card.fit
    yield "Calibrated to", step.calibrated_to(card)
    for name, part in card.characteristics.items():
        if part.overrides and card.fit != "given":
            yield "Points set by hand", name
    for name, reason in held_at_zero(card).items():
        yield "Coefficient held at 0", f"{name}: {reason}"
    yield "Fewest rows behind a figure", min_count_of(chain)
    yield "SHA-256 of the saved file", checksum or "none: this pipeline cannot be saved"
    yield "Written", f"{date.today().isoformat()} by polars_fe {VERSION}"


def _scale(step: Scorecard) -> Iterator[tuple[str, Any]]:
    yield "Event", f"{step.target} = {1 if step.event is None else step.event}"
    yield "Higher scores are", step.higher
    yield "Base score", step.base_score
    yield "Base odds (non-events to one event)", step.base_odds
    yield "Points to double the odds (PDO)", step.pdo
    yield "Probability of the event", "1 / (1 + exp((score - offset) / factor))"
    yield "Offset", step.even_score
    yield "Factor", step.factor
    for grade in step.master_scale:
        yield f"Grade {grade}: probability up to", (step.grades or {})[grade]


def _amount_tables(chain: Chain, samples: Frames, history: Frame | None) -> Iterator[tuple[str, pl.DataFrame]]:
    min_count = min_count_of(chain)
    rows = {name: scored_rows(chain, frame, history) for name, frame in samples.items()}
    for sheet, keys in [("Performance", []), ("Bands", ["band"])]:
        yield sheet, _by_sample({name: agreement(own, keys, min_count) for name, own in rows.items()})
    lines = [each for name, frame in samples.items() for each in _validated(chain, name, frame, history, 0)]
    yield "Validation", pl.concat(lines, how="diagonal_relaxed").select(pl.exclude(_OF_EVENTS))


def _by_sample(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(table.select(pl.lit(name).alias("sample"), pl.all()) for name, table in tables.items())


def _validated(chain: Chain, name: str, frame: Frame, history: Frame | None, known: float) -> list[pl.DataFrame]:
    """A sample's lines for each column. `known` is as in `pooled`."""
    whole, shown = (
        validate(chain, {name: frame}, None, None, None, history, least).partition_by("column")
        for least in (0, min_count_of(chain))
    )
    return [pooled(*lines, known) for lines in zip(whole, shown, strict=True)]


def _sample_tables(
    chain: Chain, samples: Mapping[str, Frame], history: Frame | None
) -> Iterator[tuple[str, pl.DataFrame]]:
    step, min_count = last_card(chain)[1], min_count_of(chain)
    sheets: dict[str, list[pl.DataFrame]] = {"Performance": [], "Calibration": [], "Validation": [], "Cut-offs": []}
    for name, frame in samples.items():
        plan = through_card(chain, frame, history)
        target, weight = (each if each in plan.collect_schema() else None for each in (step.target, step.weight))
        rows = read(plan, ["score", "probability", *filter(None, [target, weight])])
        no_outcomes = pl.lit(None, pl.Boolean).alias(step.target)
        rows = rows if target else rows.with_columns(no_outcomes)
        scored = rows.drop_nulls("score").filter(True if weight is None else col(weight) > 0)
        known = scored.filter(~Column.of(step.target, rows.schema).missing)
        labels: dict[str, Any] = {"target": step.target, "event": step.event, "weight": weight}
        if known.height < max(min_count, 1):
            rows, known = rows.with_columns(no_outcomes), known.clear()
        sample = pl.lit(name).alias("sample")
        figures = evaluate(rows, "score", higher=step.higher, **labels).select(sample, pl.all(), rows=rows.height)
        if known.height:
            bands = wide_bands(calibration, known, "probability", "riskier", min_count, **labels)
            sheets["Calibration"].append(bands.select(sample, pl.exclude("slope", "brier")))
            rates = ((pl.col(rate) * pl.col("share")).sum() for rate in ("event_rate", "predicted"))
            figures = figures.hstack(bands.select(*rates, pl.first("slope", "brier")))
        sheets["Performance"].append(figures)
        sheets["Validation"] += _validated(chain, name, frame, history, figures["count"].item())
        scores = (known if known.height else scored)["score"]
        strategy = wide_cutoffs(rows, scores, min_count, higher=step.higher, **labels)
        sheets["Cut-offs"].append(strategy.select(sample, pl.all()))
    for name, tables in sheets.items():
        if tables:
            yield name, pl.concat(tables, how="diagonal_relaxed")


def _contents(card: Card, pairs: Collection[str]) -> pl.Series:
    """The column `holds`, without rare levels or more than fit in a cell."""
    texts: list[str | None] = []
    for name, part in card.characteristics.items():
        partition = part.bins.partition
        own = contents_of(part.bins, set(partition.rare) if isinstance(partition, LevelGroups) else ())
        for text in own[: part.table().height]:
            texts.append(None if name in pairs else '{"withheld": true}' if len(text or "") > _LONGEST_TEXT else text)
    return pl.Series(texts + [None] * (card.base_points is not None), dtype=pl.String)


class _AllDigits(float):
    """XlsxWriter formats a number with 16 digits, and a float may need 17 to be read back as itself."""

    def __format__(self, spec: str) -> str:
        return repr(float(self)).upper().removesuffix(".0")


def _sheet(book: Any, name: str, table: pl.DataFrame, renamed: Callable[[str], str]) -> Any:
    if table.height > _MOST_ROWS:
        raise FeatureError(f"the sheet {name!r} would have {table.height:,} rows, over Excel's limit; use fewer bins")
    sheet, head = book.add_worksheet(name), book.add_format({"bold": True, "bottom": 1})
    wrapped = book.add_format({"text_wrap": True})
    sheet.freeze_panes(1, 0)
    for place, column in enumerate(table):
        is_plain = name == "Test cases" or (column.name == "points" and column.dtype.is_integer())
        is_plain |= column.name == "predicted" and "observed" in table  # An amount.
        form = "General" if is_plain else _FORMATS.get(column.name, "General")
        style, longest = book.add_format({"num_format": form}), len(column.name)
        if column.dtype == pl.Object:  # Numbers among text.
            style.set_align("left")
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
                sheet.write_string(row, place, text, wrapped if len(text) > _WIDEST else None)
                longest = max(longest, len(text))
        sheet.set_column(place, place, max(min(longest, _WIDEST), len(column.name), 10) * 1.1 + 2)
    return sheet


def _charts(book: Any, sheet: Any, table: pl.DataFrame, by: str, x: str, kind: Mapping[str, str]) -> None:
    """Put a chart of the event rate against `x` beside the table, for each value of `by`."""
    rows = table.with_row_index("row", 1).drop_nulls(x)
    runs = rows.group_by("^segment$", by, maintain_order=True).agg(first=pl.min("row"), last=pl.max("row"))
    title, across, up = map(table.columns.index, [by, x, "event_rate"])
    for number, (*_, first, last) in enumerate(runs.head(_MOST_CHARTS).rows()):
        chart = book.add_chart(dict(kind))
        cells = {"categories": [sheet.name, first, across, last, across], "values": [sheet.name, first, up, last, up]}
        chart.add_series(cells)
        chart.set_title({"name": [sheet.name, first, title], "name_font": {"size": 11}})
        chart.set_x_axis({"name": x.replace("_", " ")})
        chart.set_y_axis({"name": "event rate", "num_format": "0%"})
        chart.set_legend({"none": True})
        sheet.insert_chart(1 + number * _CHART_ROWS, table.width + 1, chart)
