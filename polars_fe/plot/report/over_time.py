"""The section that follows each sample from period to period."""

from collections.abc import Iterator, Mapping
from typing import Any

import altair as alt
import polars as pl

from polars_fe.plot import style
from polars_fe.plot.report.amounts import FIGURES
from polars_fe.plot.report.blocks import Block, Heading, Paragraph, Together, drawing, table
from polars_fe.plot.report.findings import allowed_gap, reference_auc
from polars_fe.plot.report.model import Model
from polars_fe.plot.report.sample import Sample, Split, psi_of
from polars_fe.plot.style import BLUE, GREY, RUST, Chart, counted

_MOST_LABELS = 15


def monitoring(model: Model, samples: Mapping[str, Sample]) -> Iterator[Block]:
    for name, sample in samples.items():
        if (periods := sample.periods) is None:
            continue
        heading, lines = Heading(f"Periods of {periods.title}", name), periods.table
        few = f"Left out: {counted(periods.left_out, 'period')} of under {model.min_count} rows"
        if lines.is_empty():
            yield Together([heading, Paragraph(f"{few}.", "note")])
            continue
        title = "Score PSI" if model.total else "Greatest PSI"
        if periods.counts is not None:
            psi = psi_of(model, periods.counts)
            psi = psi.filter(name=model.total) if model.total else psi
            lines = lines.join(psi.group_by("group").agg(pl.max("psi")), "group", "left", maintain_order="left")
        chart = drawing(_chart(model, periods, lines, title), f"The periods of {name}, as in the table below")
        yield Together([heading, chart])
        first = ("group", "Period", ""), ("rows", "Rows", ",.0f"), ("psi", title, model.limits.psi_cell)
        outcomes = (
            ("count", "Outcomes" if model.score else "Count", ",.0f"),
            "events",
            "event_rate",
            "probability",
            "auc",
            "auc_lower",
            "auc_upper",
        )
        yield table(lines, *first, *outcomes, *FIGURES)._replace(note=few if periods.left_out else "")


def _chart(model: Model, periods: Split, lines: pl.DataFrame, psi_title: str) -> Chart:
    """A panel for each figure that the periods have, with its limits as dashed lines."""
    limits, names = model.limits, lines["group"].to_list()
    axis = alt.Axis(labelAngle=-45, values=names[:: -(-len(names) // _MOST_LABELS)])
    x = alt.X("group:O", title=None, scale=alt.Scale(domain=names), axis=axis)

    def marks(values: pl.Expr, form: str = "~g", *, zero: bool = True) -> alt.Chart:
        y = alt.Y("value:Q", title=None, axis=alt.Axis(format=form), scale=alt.Scale(zero=zero))
        chart: alt.Chart = alt.Chart(lines.select("group", value=values)).encode(x=x, y=y)
        return chart

    def course(name: str, form: str = "~g", colour: str = BLUE, *, zero: bool = True) -> Any:
        return marks(pl.col(name), form, zero=zero).mark_line(color=colour, point={"color": colour, "size": 20})

    def levels(*values: float) -> Any:
        rules = alt.Chart(pl.DataFrame({"value": values}, {"value": pl.Float64}))
        return rules.mark_rule(color=RUST, strokeDash=[4, 4]).encode(y=alt.Y("value:Q", title=None))

    def panel(title: str, note: str, *layers: alt.Chart) -> Chart:
        return alt.LayerChart(layer=list(layers), title=style.heading(title, note), width=340, height=130)

    panels = [panel("Rows", "With an outcome or not", marks(pl.col("rows"), ",.0f").mark_bar(color=GREY))]
    if "psi" in lines:
        note = f"From {'training' if model.binned else 'the first period'}"
        note += f"; limits {limits.psi_watch:g} and {limits.psi_shift:g}"
        panels.append(panel(psi_title, note, course("psi"), levels(limits.psi_watch, limits.psi_shift)))
    if "auc" in lines and lines["auc"].count():
        floors, note = [limits.auc], f"With its 95% interval; limit {limits.auc:g}"
        if reference := reference_auc(model, periods):
            floors.append(reference[0] - limits.auc_fall)
            note += f", and {floors[-1]:.3f} for a fall of {limits.auc_fall:g}"
        spans = alt.Chart(lines.select("group", value="auc_lower", upper="auc_upper")).mark_rule(color=GREY)
        spans = spans.encode(x=x, y=alt.Y("value:Q", title=None), y2="upper:Q")
        panels.append(panel("AUC", note, course("auc", zero=False), spans, levels(*floors)))
    if "event_rate" in lines and lines["event_rate"].count():
        layers, note = [course("event_rate", "~%", zero=False)], "Observed"
        if "probability" in lines:
            layers.insert(0, course("probability", "~%", GREY, zero=False))
            for side in (-1, 1):
                bound = marks(pl.col("probability") + side * allowed_gap(limits.rate_gap), "~%", zero=False)
                # A line needs two periods.
                layers.append(bound.mark_line(color=RUST, strokeDash=[4, 4], strokeWidth=1, point=len(names) == 1))
            note = f"Observed in blue, predicted in grey; limits {100 * limits.rate_gap:g}% from it"
        panels.append(panel("Event rate", note, *layers))
    if "observed" in lines and lines["observed"].count():
        layers = [course("predicted", ",~r", GREY, zero=False), course("observed", ",~r", zero=False)]
        panels.append(panel("Mean amount", "Observed in blue, predicted in grey", *layers))
    return alt.ConcatChart(concat=panels, columns=2)
