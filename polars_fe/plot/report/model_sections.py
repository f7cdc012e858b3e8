"""The sections that need only the fitted pipeline."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from polars_fe.monitoring.disclosure import bin_lines, card_levels, card_lines, held_at_zero
from polars_fe.plot import steps as charts
from polars_fe.plot import style
from polars_fe.plot.report.blocks import (
    Block,
    Cell,
    Heading,
    Paragraph,
    Table,
    TableColumn,
    Together,
    drawing,
    table,
)
from polars_fe.plot.report.model import Binned, Model
from polars_fe.plot.report.redaction import shown_call, shown_table
from polars_fe.plot.style import counted
from polars_fe.protocol.step import Fitted
from polars_fe.scorecard.card import Card
from polars_fe.scorecard.sources import is_joint
from polars_fe.segments.state import Segments
from polars_fe.steps.binning.bins import BinsByColumn
from polars_fe.steps.reduce.linear import Projection
from polars_fe.steps.select.base import Selection

MAX_CHARTS = 40
_MOST_BINS = 100
_MOST_ROWS, _MOST_COLUMNS = 25, 9


def scorecard(model: Model) -> Iterator[Block]:
    if model.card is None:
        return
    options, card = model.card.options, model.card.state
    step = f"{options.pdo:g}" + ("" if options.higher == "safer" else " fewer")
    scale = f"Odds of {options.base_odds:g} to 1 against the event score {options.base_score:g}, and every {step} "
    scale += "points double them. The coefficients are those of a logistic regression on the WOE"
    if options.is_for_amount:
        scale = f"Points are in the unit of {options.target}. The coefficients are those of least squares on the means"
    yield Paragraph(
        f"A {card.total} is the sum of one line of points for each characteristic. {scale}, held at 0 or above, "
        f"under a ridge penalty of {options.l2:g}."
        + ("" if card.fit in (None, "given", "recalibrated") else f" It was fitted {card.fit}.")
        + f" It is calibrated to {options.calibrated_to(card)}."
    )
    lines = model.steps[model.card.step].table()
    totals = lines.group_by("column").agg(pl.sum("^iv$"), least=pl.min("points"), most=pl.max("points"))
    strength = pl.col("iv") if "iv" in totals else pl.col("most") - pl.col("least")
    estimates = card.estimates[1:].join(totals, on="column").sort(strength, "column", descending=[True, False])
    yield Heading("Coefficients")
    yield table(
        pl.concat([card.estimates[:1], estimates], how="diagonal"),
        "column",
        ("coefficient", "Coefficient", ".4f"),
        ("std_error", "Std. error", ".4f"),
        ("p_value", "p-value", lambda p: Cell("< 0.001" if p < 0.001 else f"{p:.3f}", "number")),
        "vif",
        ("iv", "IV", ".3f"),
        ("least", "Least points", "" if options.is_for_amount else ".1f"),
        ("most", "Most points", "" if options.is_for_amount else ".1f"),
    )
    for name, reason in held_at_zero(card).items():
        yield Paragraph(f"The coefficient of {name} is held at 0: {reason}.", "note")
    if card.path is not None:
        yield Heading("Selection")
        moves = [(name, name.capitalize(), "") for name in ("step", "column", "action")]
        yield table(card.path, *moves, ("p_value", "p-value", ".4f"), "vif", ("reason", "Because", ""))
    yield Heading("Points", "" if card.base_points is None else f"beside {card.base_points:g} base points")
    lines = card_lines(model.steps[model.card.step], model.min_count)
    yield _points(estimates.select("column").join(lines, on="column", maintain_order="left_right"))
    # A long label ends in "and 12 more", so such bins are spelled out.
    levels = card_levels(model.chain).filter(pl.col("label").cast(pl.String).str.contains(r" and \d+ more"))
    if levels.height:
        listed = levels.group_by("column", "label", maintain_order=True).agg(pl.col("level").str.join(", "))
        yield Heading("Levels", "of the bins whose label names only some")
        yield table(listed, "column", "label", ("level", "Levels", ""))


def _points(lines: pl.DataFrame) -> Table:
    """The whole card, however long. A characteristic is named on its first line."""
    by_hand = ("overridden", "Set by hand", lambda is_set: Cell("yes" if is_set else ""))
    points = "points", "Points", "" if "mean" in lines else ".2f"
    plain = table(lines, "column", "label", "share", "mean", "event_rate", "woe", points, by_hand)
    rows = [
        [Cell(row[0].text, "first") if first else Cell(""), *row[1:]]
        for row, first in zip(plain.rows, lines["column"].is_first_distinct(), strict=True)
    ]
    note = "A level that no bin lists scores as unlisted, or other"
    note += "" if lines["points"].dtype.is_integer() else ". Points are rounded here, but not in scoring"
    return plain._replace(rows=rows, note=note)


def bins(model: Model) -> Iterator[Block]:
    if not model.binned:
        return
    woe = " WOE is ln(share of events / share of non-events), so higher is riskier; "
    woe += "the information value (IV) of a column is the sum over its bins."
    yield Paragraph("Counts are those of training." + woe * any(each.iv is not None for each in model.binned))
    if any(is_joint(each.step) for each in model.steps):
        yield Paragraph(
            "Where columns were binned together, a bin's WOE is instead its effect on the log-odds with the other "
            "columns held fixed. It may run against the event rate. The IV is still that of the column alone."
        )
    charted, rest = model.binned[:MAX_CHARTS], model.binned[MAX_CHARTS:]
    for each in charted:
        lines = bin_lines(each.bins, model.min_count)
        chart = drawing(charts.bins_chart(each.bins, lines), f"The bins of {each.name}, as in the table below")
        left_out = charts.bins_left_out(each.bins)
        notes = [Paragraph(left_out, "note")] if left_out else []
        yield Together([_bins_heading(model, each), chart, *notes, _bins_table(model, each)])
    if rest:
        blocks = [Together([_bins_heading(model, each), _bins_table(model, each)]) for each in rest]
        yield Together(blocks, f"The other {counted(len(rest), 'column')}, without charts")


def _bins_heading(model: Model, each: Binned) -> Heading:
    notes = [] if each.iv is None else [f"IV {each.iv:.3f}"]
    notes.append(f"step {each.step}, {model.steps[each.step].step.verb}")
    if model.card and not each.on_card:
        notes.append("not on the card")
    return Heading(each.column, " · ".join(notes))


def _bins_table(model: Model, each: Binned) -> Table:
    outcome: list[TableColumn] = ["mean", "events", "event_rate", "woe", ("iv", "IV", ".4f")]
    return table(bin_lines(each.bins, model.min_count), "label", "count", "share", *outcome, most=_MOST_BINS)


def steps(model: Model) -> Iterator[Block]:
    for place, fitted in enumerate(model.steps):
        size = counted(len(fitted.columns), "column") if fitted.columns else ""
        heading = Heading(f"Step {place}: {fitted.step.verb}", size)
        call = Paragraph(shown_call(fitted), "code")
        names = [Paragraph(f"Columns: {', '.join(fitted.columns)}", "note")] if fitted.columns else []
        yield Together([heading, call, *names, *_learned(fitted, place, model)])


def _learned(fitted: Fitted[Any], place: int, model: Model) -> Iterator[Block]:
    if fitted.idle:
        yield Paragraph("It matched no column, and does nothing.", "note")
        return
    if isinstance(fitted.state, BinsByColumn | Segments) or (model.card and model.card.step == place):
        return  # It has a section of its own.
    if isinstance(fitted.state, Selection):
        ranking = fitted.state.ranking
        ranking = ranking.with_columns(column=pl.Series([model.renamed(name) for name in ranking["column"]]))
        fitted = replace(fitted, state=replace(fitted.state, ranking=ranking))
    if isinstance(fitted.state, Selection | Projection):
        yield drawing(charts.unstyled(fitted), f"What {fitted.step.verb} learned, as in the table below")
    whole = fitted.table()
    if whole.columns == ["column"]:
        return
    is_card = isinstance(fitted.state, Card)
    if is_card:
        learned = card_lines(fitted, model.min_count).drop("holds", strict=False)
    else:
        learned = shown_table(fitted, whole, model.chain)
    shown = table(learned, *((name, name, "") for name in learned.columns[:_MOST_COLUMNS]), most=_MOST_ROWS)
    notes = [note for note in (shown.note, style.shown(_MOST_COLUMNS, learned.width, "columns")) if note]
    if learned.shape != whole.shape and not is_card:
        notes.append("Whatever could tell of a few rows is left out")
    note = ". ".join([*notes, f"pipe.steps[{place}].table() has all"]) if notes else ""
    if learned.height and learned.width > 1:
        yield shown._replace(note=note)
    else:
        yield Paragraph(f"{note}." if note else "", "note")
