"""The sections that measure the pipeline on a sample."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from polars_fe.plot import look
from polars_fe.plot.look import BLUE, GREY, Chart
from polars_fe.plot.report.blocks import Block, Cell, Form, Heading, Paragraph, Together, drawing, table
from polars_fe.plot.report.findings import PSI_SHIFTED, PSI_TO_WATCH
from polars_fe.plot.report.model import Model
from polars_fe.plot.report.sample import Performance, Sample
from polars_fe.plot.text import counted

_GROUPS_A_TABLE = 8
_ROWS_UNFOLDED = 50

RANKING: dict[str, tuple[str, Form]] = {
    "count": ("Count", ",.0f"),
    "events": ("Events", ",.0f"),
    "event_rate": ("Event rate", ".2%"),
    "probability": ("Predicted rate", ".2%"),
    "auc": ("AUC", ".3f"),
    "gini": ("Gini", ".3f"),
    "ks": ("KS", ".3f"),
}
_GAINS: dict[str, tuple[str, Form]] = {
    "band": ("Band", ""),
    "lower": ("Least score", ".1f"),
    "upper": ("Greatest score", ".1f"),
    **{name: RANKING[name] for name in ("count", "events", "event_rate")},
    "lift": ("Lift", ".2f"),
    "gain": ("Events so far", ".1%"),
    "ks": ("KS", ".3f"),
}
_CALIBRATION: dict[str, tuple[str, Form]] = {
    "band": ("Band", ""),
    **{name: RANKING[name] for name in ("count", "events")},
    "predicted": ("Predicted rate", ".2%"),
    "event_rate": ("Event rate", ".2%"),
    "rate_lower": ("95% from", ".2%"),
    "rate_upper": ("to", ".2%"),
}
_CUTOFFS: dict[str, tuple[str, Form]] = {
    "cutoff": ("Cut-off", ".1f"),
    "approval_rate": ("Approved", ".1%"),
    "event_rate": ("Event rate among them", ".2%"),
    "events_avoided": ("Events avoided", ".1%"),
}


def performance(model: Model, sample: Sample | None) -> Iterator[Block]:
    if sample is None or not isinstance(found := sample.performance, Performance):
        return
    yield Paragraph(
        "Measured on the rows of the sample whose outcome is known. "
        "If the pipeline was fitted on any of them, these figures flatter it."
    )
    lines = found.overall.with_columns(group=pl.lit("Whole sample"))
    lines = lines if found.by_group is None else pl.concat([lines, found.by_group], how="diagonal")
    yield table(lines, {"group": (sample.groups.title, ""), **RANKING})
    chart = drawing(_gains_chart(found), "The gains curve, and the event rate of each band in the table below")
    yield Together([Heading("Gains", "riskiest band first"), chart, table(found.deciles, _GAINS)])
    yield Together(
        [
            Heading("Calibration", f"Brier score {found.calibrated['brier'][0]:.4f}"),
            table(found.calibrated, _CALIBRATION),
        ]
    )
    yield Together([Heading("Cut-offs", "a score on the cut-off is approved"), table(found.cutoffs, _CUTOFFS)])


def stability(model: Model, sample: Sample | None) -> Iterator[Block]:
    if sample is None or sample.psi is None or sample.counts is None:
        return
    yield Paragraph(
        "The population stability index (PSI) compares the sample with training, on the saved bins of "
        "the columns that the result uses. By convention, "
        f"up to {PSI_TO_WATCH} is stable, over {PSI_TO_WATCH} (△) is worth watching, and over {PSI_SHIFTED} (▲) is a "
        "shift. Small groups score high by chance."
    )
    if model.card:
        bands = sample.counts.filter(step=model.card.step)
        filled = bands.filter(pl.col("share").ne_missing(0) | pl.col("expected_share").ne_missing(0))
        chart = drawing(_bands_chart(filled), "The share of rows in each score band, in training and in the sample")
        yield Together([Heading("Score bands", f"PSI {bands['psi'].sum():.3f}"), chart])
    yield Heading("PSI by column" + (f" and {sample.groups.title}" if sample.groups.title else ""))
    first = 1 if model.card else 0
    score, columns = sample.psi[:first], sample.psi[first:]
    psi = pl.concat([score, columns.sort("psi", descending=True, maintain_order=True)])
    yield from _psi_tables(psi[:_ROWS_UNFOLDED], sample)
    if (rest := psi[_ROWS_UNFOLDED:]).height:
        yield Together(list(_psi_tables(rest, sample)), f"The other {counted(rest.height, 'column')}, with lower PSI")


def _psi_tables(psi: pl.DataFrame, sample: Sample) -> Iterator[Block]:
    """As many tables as it takes to fit the groups on a page."""
    titles = [("psi", "Whole sample"), *((str(place), name) for place, name in enumerate(sample.groups.table["group"]))]
    titles = [each for each in titles if each[0] in psi]
    counts = [sample.rows, *sample.groups.table["rows"]]
    for start in range(0, len(titles), _GROUPS_A_TABLE):
        columns = {name: (title, _psi_cell) for name, title in titles[start : start + _GROUPS_A_TABLE]}
        body = table(psi, {"name": ("Column", ""), **columns})
        sizes = [Cell("Rows", "note"), *(Cell(f"{rows:,}", "number note") for rows in counts[start:][: len(columns)])]
        yield body._replace(rows=[sizes, *body.rows])


def _psi_cell(psi: float) -> Cell:
    mark, style = ("▲ ", "shifted") if psi > PSI_SHIFTED else ("△ ", "watched") if psi > PSI_TO_WATCH else ("", "")
    return Cell(f"{mark}{psi:.3f}", f"number {style}")


def _gains_chart(found: Performance) -> Chart:
    origin = pl.DataFrame({"cumulative_share": 0.0, "gain": 0.0})
    percent = alt.Axis(format="~%")
    curve = alt.Chart(pl.concat([origin, found.curve.select(origin.columns)]), width=300, height=220)
    curve = curve.encode(
        x=alt.X(
            "cumulative_share:Q", title="Share of rows, riskiest first", axis=percent, scale=alt.Scale(domain=[0, 1])
        )
    )
    chance = curve.mark_line(color=GREY, strokeDash=[4, 4]).encode(y="cumulative_share:Q")
    caught = curve.mark_line().encode(y=alt.Y("gain:Q", title="Share of events", axis=percent))
    rates = alt.Chart(found.deciles.select("band", "event_rate"), width=300, height=220).mark_bar()
    rates = rates.encode(
        x=alt.X("band:O", title="Band", axis=alt.Axis(labelAngle=0)),
        y=alt.Y("event_rate:Q", title="Event rate", axis=percent),
    )
    return alt.HConcatChart(hconcat=[alt.layer(caught, chance), rates])


def _bands_chart(bands: pl.DataFrame) -> Chart:
    data = bands.select("label", Training="expected_share", Sample="share").unpivot(index="label")
    sides = ["Training", "Sample"]
    chart: Chart = (
        alt.Chart(data, width=look.WIDTH, height=24 * bands.height)
        .mark_bar()
        .encode(
            x=look.across("value", "Share of rows", "~%"),
            y=look.rows(bands["label"].to_list()),
            yOffset=alt.YOffset("variable:N", scale=alt.Scale(domain=sides)),
            color=alt.Color("variable:N", title=None, scale=alt.Scale(domain=sides, range=[GREY, BLUE])),
        )
    )
    return chart
