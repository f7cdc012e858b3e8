"""The sections that measure the pipeline on samples: side by side, and then the first one in full."""

from collections.abc import Iterator, Mapping, Sequence

import altair as alt
import polars as pl

from polars_fe.plot import style
from polars_fe.plot.report.blocks import Block, Cell, Heading, Paragraph, Together, drawing, table
from polars_fe.plot.report.findings import training_auc
from polars_fe.plot.report.model import CardStep, Model
from polars_fe.plot.report.sample import Performance, Sample, Split, psi_of
from polars_fe.plot.style import BLUE, GREY, Chart, counted, heading, labels

_GROUPS_A_TABLE = 8
_ROWS_UNFOLDED = 50
_SAMPLES_A_TABLE = 7
_MOST_BINS = 2000
_RANKING = ("count", "events", "event_rate", "probability", "auc", "gini", "ks")


def comparison(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    if model.score is not None and measured:
        yield from _ranking(model, measured)
    for name, each in measured.items():
        if each.grades is not None:
            limit, rates = ("limit", "Probability up to", ".2%"), (("predicted", "Predicted rate", ".2%"), "event_rate")
            lines = table(each.grades, ("grade", "Grade", ""), limit, "count", "share", *rates)
            yield Together([Heading("Grades", name), lines])
        if each.reasons is not None:
            shares = ("first", "Given first", ".1%"), ("anywhere", "Given at all", ".1%")
            yield Together([Heading("Reasons", name), table(each.reasons, ("reason", "Reason", ""), *shares)])


def _ranking(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    found = {name: each.performance for name, each in measured.items() if isinstance(each.performance, Performance)}
    lines = [_training(model.card)] if model.card and model.training is not None else []
    for name, each in measured.items():
        line = found[name].overall if name in found else pl.DataFrame({"count": each.rows})
        line = line.with_columns(sample=pl.lit(name))
        lines.append(line if each.counts is None else line.with_columns(psi=psi_of(model, each.counts)["psi"][0]))
    columns = *_RANKING, ("psi", "Score PSI", model.limits.psi_cell), "auc_lower", "auc_upper"
    notes = ["The interval of the AUC is at 95%"] * bool(found)
    if model.card:
        notes.append("The AUC of training is that of its deciles, which is a little lower than the exact one")
    for name, each in list(measured.items())[1:]:
        notes += [f"The score is missing in {counted(each.unscored, 'row')} of {name}"] * bool(each.unscored)
    compared = table(pl.concat(lines, how="diagonal_relaxed"), ("sample", "Sample", ""), *columns)
    yield compared._replace(note=". ".join(notes))
    if found:
        yield drawing(_curves(found), "The ROC curve, the KS curve and any calibration of each sample")
    yield from _event_rates(model, measured)


def _training(card: CardStep) -> pl.DataFrame:
    count, events, auc = card.state.bands.counts.sum(), card.state.bands.events.sum(), training_auc(card)
    figures = {"count": count, "events": events, "event_rate": events / count, "auc": auc, "gini": 2 * auc - 1}
    return pl.DataFrame({"sample": "training", **figures})


def _event_rates(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    parts: dict[str, pl.DataFrame] = {}
    for name, each in measured.items():
        if each.counts is not None and each.counts["event_rate"].count():
            parts[name] = each.counts
            if each.periods is not None and (counts := each.periods.counts) is not None:
                parts |= {f"{name}, {group}": counts.filter(group=group) for group in each.periods.table["group"]}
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
        if each.calibrated is not None:
            calibrated.append(each.calibrated.select("predicted", "event_rate", sample=pl.lit(name)))

    def panel(parts: list[pl.DataFrame], title: str, x: tuple[str, str], y: tuple[str, str]) -> Chart:
        percent = alt.Axis(format="~%", tickCount=4)
        base = alt.Chart(pl.concat(parts), width=185, height=185).encode(x=alt.X(f"{x[0]}:Q", title=x[1], axis=percent))
        colour = alt.Color("sample:N", title=None, sort=names, legend=alt.Legend(orient="bottom", direction="vertical"))
        lines = base.mark_line().encode(y=alt.Y(f"{y[0]}:Q", title=y[1], axis=percent), color=colour)
        diagonal = base.mark_line(color=GREY, strokeDash=[4, 4]).encode(y=f"{x[0]}:Q")
        return alt.LayerChart(layer=[lines] if title == "KS" else [lines, diagonal], title=heading(title))

    panels = [
        panel(curves, "ROC", ("others", "Share of non-events"), ("gain", "Share of events")),
        panel(curves, "KS", ("cumulative_share", "Share of rows, riskiest first"), ("ks", "Gap between the classes")),
    ]
    if calibrated:
        panels.append(panel(calibrated, "Calibration", ("predicted", "Predicted rate"), ("event_rate", "Event rate")))
    return alt.HConcatChart(hconcat=panels)


def performance(model: Model, sample: Sample | None) -> Iterator[Block]:
    if sample is None or not isinstance(found := sample.performance, Performance):
        return
    yield Paragraph(
        "Measured on the rows of the sample whose outcome is known. "
        f"If the {'pipeline' if model.card else 'score'} was fitted on any of them, these figures flatter it."
    )
    lines, segments = found.overall.with_columns(group=pl.lit("Whole sample")), sample.segments
    if segments is not None and "auc" in segments.table:
        lines = pl.concat([lines, segments.table.drop_nulls("count")], how="diagonal_relaxed")
    yield table(lines, ("group", segments.title if segments else "", ""), *_RANKING)

    chart = drawing(_gains_chart(found), "The gains curve, and the event rate of each band in the table below")
    is_safer = model.score is not None and model.score.higher == "safer"
    digits = ".1f" if model.card else ".7g"
    scores = ("lower", "Least score", digits), ("upper", "Greatest score", digits)
    gained = ("lift", "Lift", ".2f"), ("gain", "Events so far", ".1%")
    gains = table(
        _without_extremes(model, found.deciles, "lower", "upper"),
        "band",
        *scores,
        "count",
        "events",
        "event_rate",
        *gained,
        "ks",
    )
    yield Together([Heading("Gains", "riskiest band first"), chart, gains])

    if (bands := found.calibrated) is not None:
        predicted = ("predicted", "Predicted rate", ".2%")
        limits = ("rate_lower", "95% from", ".2%"), ("rate_upper", "to", ".2%")
        calibration = table(bands, "band", "count", "events", predicted, "event_rate", *limits)
        slope = "" if bands["slope"][0] is None else f" · slope {bands['slope'][0]:.2f}"
        yield Together([Heading("Calibration", f"Brier score {bands['brier'][0]:.4f}{slope}"), calibration])

    cutoffs = table(
        _without_extremes(model, found.cutoffs, *(("cutoff", None) if is_safer else (None, "cutoff"))),
        ("cutoff", "Cut-off", digits),
        ("approval_rate", "Approved", ".1%"),
        ("event_rate", "Event rate among them", ".2%"),
        ("events_avoided", "Events avoided", ".1%"),
    )
    yield Together([Heading("Cut-offs", "a score on the cut-off is approved"), cutoffs])


def _without_extremes(model: Model, lines: pl.DataFrame, least: str | None, greatest: str | None) -> pl.DataFrame:
    """A card's extremes follow from its points, but those of another score are one person's value."""
    ends = {name: end(name) for name, end in [(least, pl.min), (greatest, pl.max)] if name and not model.card}
    return lines.with_columns(pl.when(pl.col(name) != end).then(name) for name, end in ends.items())


def stability(model: Model, sample: Sample | None) -> Iterator[Block]:
    if sample is None or sample.counts is None:
        return
    limits = model.limits
    bins = "its deciles of the score" if model.is_score_alone else "the saved bins of the columns that the result uses"
    yield Paragraph(
        f"The population stability index (PSI) compares the sample with {model.reference}, on {bins}. "
        f"Up to {limits.psi_watch:g} is stable, over {limits.psi_watch:g} (△) is worth watching, and over "
        f"{limits.psi_shift:g} (▲) is a shift. Small groups score high by chance."
    )
    if model.total:
        bands = sample.counts.filter(column=model.total)
        filled = bands.filter(pl.col("share").ne_missing(0) | pl.col("expected_share").ne_missing(0))
        chart = _bands_chart(filled, "Training" if model.card else "First period")
        drawn = drawing(chart, f"The share of rows in each score band, in {model.reference} and in the sample")
        yield Together([Heading("Score bands", f"PSI {bands['psi'].sum():.3f}"), drawn])
    whole, first = psi_of(model, sample.counts), 1 if model.total else 0
    whole = pl.concat([whole[:first], whole[first:].sort("psi", descending=True, maintain_order=True)])
    # A score alone has its periods under Monitoring.
    splits: Sequence[Split | None] = [sample.segments] if model.is_score_alone else sample.splits or [None]
    for split in splits:
        if split is None and model.is_score_alone:
            return
        yield Heading("PSI by column" + (f" and {split.title}" if split else ""))
        psi, groups = whole, [("psi", "Whole sample", sample.rows)]
        if split is not None and split.counts is not None:
            by_group = psi_of(model, split.counts)
            for place, (group, rows) in enumerate(split.table["group", "rows"].rows()):
                own = by_group.filter(group=group).select("name", pl.col("psi").alias(str(place)))
                psi = psi.join(own, "name", "left", maintain_order="left")
                groups.append((str(place), group, rows))
        yield from _psi_tables(model, psi[:_ROWS_UNFOLDED], groups)
        if (rest := psi[_ROWS_UNFOLDED:]).height:
            summary = f"The other {counted(rest.height, 'column')}, with lower PSI"
            yield Together(list(_psi_tables(model, rest, groups)), summary)


def _psi_tables(model: Model, psi: pl.DataFrame, groups: list[tuple[str, str, int]]) -> Iterator[Block]:
    """As many tables as it takes to fit the groups on a page. Each has its column of `psi`, its title and its rows."""
    for start in range(0, len(groups), _GROUPS_A_TABLE):
        own = groups[start : start + _GROUPS_A_TABLE]
        body = table(psi, ("name", "Column", ""), *((name, title, model.limits.psi_cell) for name, title, _ in own))
        sizes = [Cell("Rows", "note"), *(Cell(f"{rows:,}", "number note") for _, _, rows in own)]
        yield body._replace(rows=[sizes, *body.rows])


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


def _bands_chart(bands: pl.DataFrame, reference: str) -> Chart:
    data = bands.select("label", pl.col("expected_share").alias(reference), Sample="share").unpivot(index="label")
    sides = [reference, "Sample"]
    bars = alt.Chart(data, width=style.WIDTH, height=24 * bands.height).mark_bar()
    chart: Chart = bars.encode(
        x=style.across("value", "Share of rows", "~%"),
        y=style.rows(bands["label"].to_list()),
        yOffset=alt.YOffset("variable:N", scale=alt.Scale(domain=sides)),
        color=alt.Color("variable:N", title=None, scale=alt.Scale(domain=sides, range=[GREY, BLUE])),
    )
    return chart
