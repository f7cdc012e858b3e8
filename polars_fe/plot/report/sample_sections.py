"""The sections that measure the pipeline on samples: side by side, and then the first one in full."""

from collections.abc import Iterator, Mapping

import altair as alt
import polars as pl

from polars_fe.plot import style
from polars_fe.plot.report.blocks import Block, Cell, Heading, Paragraph, Together, drawing, table
from polars_fe.plot.report.findings import PSI_SHIFTED, PSI_TO_WATCH, training_auc
from polars_fe.plot.report.model import CardStep, Model
from polars_fe.plot.report.sample import Performance, Sample
from polars_fe.plot.style import BLUE, GREY, Chart, counted, heading, labels

_GROUPS_A_TABLE = 8
_ROWS_UNFOLDED = 50
_SAMPLES_A_TABLE = 7
_MOST_BINS = 2000
_RANKING = ("count", "events", "event_rate", "probability", "auc", "gini", "ks")


def comparison(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    if model.card is None or not measured:
        return
    found = {name: each.performance for name, each in measured.items() if isinstance(each.performance, Performance)}
    lines = [_training(model.card)] if model.training is not None else []
    for name, each in measured.items():
        line = found[name].overall if name in found else pl.DataFrame({"count": each.rows})
        lines.append(line.with_columns(sample=pl.lit(name), psi=None if each.psi is None else each.psi["psi"][0]))
    limits = ("auc_lower", "AUC from", ".3f"), ("auc_upper", "to", ".3f")
    figures = pl.concat(lines, how="diagonal_relaxed")
    compared = table(figures, ("sample", "Sample", ""), *_RANKING, ("psi", "Score PSI", ".3f"), *limits)
    note = "The AUC of training is that of its deciles, which is a little lower than the exact one"
    yield compared._replace(note=note)
    if found:
        yield drawing(_curves(found), "The ROC curve, the KS curve and the calibration of each sample")
    yield from _event_rates(model, measured)
    for name, each in measured.items():
        if each.reasons is not None:
            shares = ("first", "Given first", ".1%"), ("anywhere", "Given at all", ".1%")
            yield Together([Heading("Reasons", name), table(each.reasons, ("reason", "Reason", ""), *shares)])


def _training(card: CardStep) -> pl.DataFrame:
    count, events, auc = card.state.bands.counts.sum(), card.state.bands.events.sum(), training_auc(card)
    figures = {"count": count, "events": events, "event_rate": events / count, "auc": auc, "gini": 2 * auc - 1}
    return pl.DataFrame({"sample": "training", **figures})


def _event_rates(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    parts: dict[str, pl.DataFrame] = {}
    for name, each in measured.items():
        if each.counts is not None and each.counts["event_rate"].count():
            parts[name] = each.counts
            if each.by_period is not None:
                parts |= {
                    f"{name}, {group}": each.by_period.filter(group=group) for group in each.groups.table["group"]
                }
    if not parts:
        return
    rates, keys = next(iter(parts.values())), ["column", "label"]
    on_card = pl.col("column").is_in([each.name for each in model.binned if each.on_card])
    rates = rates.filter(on_card).filter(pl.col("expected_share").ne_missing(0)).select(*keys, "expected_event_rate")
    for place, part in enumerate(parts.values()):
        own = part.select(*keys, pl.col("event_rate").alias(str(place)))
        rates = rates.join(own, keys, "left", maintain_order="left")
    rates = rates.with_columns(pl.when(pl.col("column").is_first_distinct()).then("column").otherwise(pl.lit("")))
    training = ("expected_event_rate", "training", ".1%")
    columns = [(str(place), name, ".1%") for place, name in enumerate(parts)]
    yield Heading("Event rate by bin")
    for start in range(0, len(columns), _SAMPLES_A_TABLE):
        yield table(rates, *keys, training, *columns[start : start + _SAMPLES_A_TABLE], most=_MOST_BINS)


def _curves(found: Mapping[str, Performance]) -> Chart:
    names, others = labels(found), pl.col("count") - pl.col("events")
    curves, calibrated = [], []
    for name, each in zip(names, found.values(), strict=True):
        curve = each.curve.select("cumulative_share", "gain", "ks", others=others.cum_sum() / others.sum())
        origin = pl.DataFrame(dict.fromkeys(curve.columns, 0.0))
        curves.append(pl.concat([origin, curve]).with_columns(sample=pl.lit(name)))
        calibrated.append(each.calibrated.select("predicted", "event_rate", sample=pl.lit(name)))

    def panel(parts: list[pl.DataFrame], title: str, x: tuple[str, str], y: tuple[str, str]) -> Chart:
        percent = alt.Axis(format="~%", tickCount=4)
        base = alt.Chart(pl.concat(parts), width=185, height=185).encode(x=alt.X(f"{x[0]}:Q", title=x[1], axis=percent))
        colour = alt.Color("sample:N", title=None, sort=names, legend=alt.Legend(orient="bottom"))
        lines = base.mark_line().encode(y=alt.Y(f"{y[0]}:Q", title=y[1], axis=percent), color=colour)
        diagonal = base.mark_line(color=GREY, strokeDash=[4, 4]).encode(y=f"{x[0]}:Q")
        return alt.LayerChart(layer=[lines] if title == "KS" else [lines, diagonal], title=heading(title))

    panels = [
        panel(curves, "ROC", ("others", "Share of non-events"), ("gain", "Share of events")),
        panel(curves, "KS", ("cumulative_share", "Share of rows, riskiest first"), ("ks", "Gap between the classes")),
        panel(calibrated, "Calibration", ("predicted", "Predicted rate"), ("event_rate", "Event rate")),
    ]
    return alt.HConcatChart(hconcat=panels)


def performance(model: Model, sample: Sample | None) -> Iterator[Block]:
    if sample is None or not isinstance(found := sample.performance, Performance):
        return
    yield Paragraph(
        "Measured on the rows of the sample whose outcome is known. "
        "If the pipeline was fitted on any of them, these figures flatter it."
    )
    lines = found.overall.with_columns(group=pl.lit("Whole sample"))
    lines = lines if found.by_group is None else pl.concat([lines, found.by_group], how="diagonal")
    yield table(lines, ("group", sample.groups.title, ""), *_RANKING)

    chart = drawing(_gains_chart(found), "The gains curve, and the event rate of each band in the table below")
    scores = ("lower", "Least score", ".1f"), ("upper", "Greatest score", ".1f")
    gained = ("lift", "Lift", ".2f"), ("gain", "Events so far", ".1%")
    gains = table(found.deciles, "band", *scores, "count", "events", "event_rate", *gained, "ks")
    yield Together([Heading("Gains", "riskiest band first"), chart, gains])

    predicted = ("predicted", "Predicted rate", ".2%")
    limits = ("rate_lower", "95% from", ".2%"), ("rate_upper", "to", ".2%")
    calibration = table(found.calibrated, "band", "count", "events", predicted, "event_rate", *limits)
    yield Together([Heading("Calibration", f"Brier score {found.calibrated['brier'][0]:.4f}"), calibration])

    cutoffs = table(
        found.cutoffs,
        ("cutoff", "Cut-off", ".1f"),
        ("approval_rate", "Approved", ".1%"),
        ("event_rate", "Event rate among them", ".2%"),
        ("events_avoided", "Events avoided", ".1%"),
    )
    yield Together([Heading("Cut-offs", "a score on the cut-off is approved"), cutoffs])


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
        columns = [(name, title, _psi_cell) for name, title in titles[start : start + _GROUPS_A_TABLE]]
        body = table(psi, ("name", "Column", ""), *columns)
        sizes = [Cell("Rows", "note"), *(Cell(f"{rows:,}", "number note") for rows in counts[start:][: len(columns)])]
        yield body._replace(rows=[sizes, *body.rows])


def _psi_cell(psi: float) -> Cell:
    mark, level = ("▲ ", "shifted") if psi > PSI_SHIFTED else ("△ ", "watched") if psi > PSI_TO_WATCH else ("", "")
    return Cell(f"{mark}{psi:.3f}", f"number {level}")


def _gains_chart(found: Performance) -> Chart:
    origin = pl.DataFrame({"cumulative_share": 0.0, "gain": 0.0})
    percent = alt.Axis(format="~%")
    curve = alt.Chart(pl.concat([origin, found.curve.select(origin.columns)]), width=300, height=220)
    whole = alt.Scale(domain=[0, 1])
    curve = curve.encode(
        x=alt.X("cumulative_share:Q", title="Share of rows, riskiest first", axis=percent, scale=whole)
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
    bars = alt.Chart(data, width=style.WIDTH, height=24 * bands.height).mark_bar()
    chart: Chart = bars.encode(
        x=style.across("value", "Share of rows", "~%"),
        y=style.rows(bands["label"].to_list()),
        yOffset=alt.YOffset("variable:N", scale=alt.Scale(domain=sides)),
        color=alt.Color("variable:N", title=None, scale=alt.Scale(domain=sides, range=[GREY, BLUE])),
    )
    return chart
