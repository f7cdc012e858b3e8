"""The section that sets the samples and training side by side."""

from collections.abc import Iterator, Mapping

import altair as alt
import polars as pl

from polars_fe.plot.look import GREY, Chart, heading
from polars_fe.plot.report.blocks import Block, Form, Heading, Together, drawing, table
from polars_fe.plot.report.findings import training_auc
from polars_fe.plot.report.model import Model, Scoring
from polars_fe.plot.report.sample import Performance, Sample
from polars_fe.plot.report.sample_sections import RANKING
from polars_fe.plot.text import labels

_COLUMNS_A_TABLE = 7
_MOST_BINS = 2000


def samples(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    if model.card is None or not measured:
        return
    found = {name: each.performance for name, each in measured.items() if isinstance(each.performance, Performance)}
    lines = [_training(model.card)] if model.training is not None else []
    for name, each in measured.items():
        line = found[name].overall if name in found else pl.DataFrame({"count": each.rows})
        lines.append(line.with_columns(sample=pl.lit(name), psi=None if each.psi is None else each.psi["psi"][0]))
    columns: dict[str, tuple[str, Form]] = {"sample": ("Sample", ""), **RANKING, "psi": ("Score PSI", ".3f")}
    columns |= {"auc_lower": ("AUC from", ".3f"), "auc_upper": ("to", ".3f")}
    compared = table(pl.concat(lines, how="diagonal_relaxed"), columns)
    yield compared._replace(
        note="The AUC of training is that of its deciles, which is a little lower than the exact one"
    )
    if found:
        yield drawing(_curves(found), "The ROC curve, the KS curve and the calibration of each sample")
    yield from _event_rates(model, measured)
    for name, each in measured.items():
        if each.reasons is not None:
            shares: dict[str, tuple[str, Form]] = {"first": ("Given first", ".1%"), "anywhere": ("Given at all", ".1%")}
            yield Together([Heading("Reasons", name), table(each.reasons, {"reason": ("Reason", ""), **shares})])


def _training(card: Scoring) -> pl.DataFrame:
    count, events, auc = card.state.bands.counts.sum(), card.state.bands.events.sum(), training_auc(card)
    figures = {"count": count, "events": events, "event_rate": events / count, "auc": auc, "gini": 2 * auc - 1}
    return pl.DataFrame({"sample": "training", **figures})


def _event_rates(model: Model, measured: Mapping[str, Sample]) -> Iterator[Block]:
    parts: dict[str, pl.DataFrame] = {}
    for name, each in measured.items():
        if each.counts is not None and each.counts["event_rate"].count():
            parts[name] = each.counts
            for group in each.groups.table["group"] if each.by_period is not None else ():
                assert each.by_period is not None
                parts[f"{name}, {group}"] = each.by_period.filter(group=group)
    if not parts:
        return
    rates, keys = next(iter(parts.values())), ["column", "label"]
    on_card = pl.col("column").is_in([each.name for each in model.binned if each.on_card])
    rates = rates.filter(on_card).filter(pl.col("expected_share").ne_missing(0)).select(*keys, "expected_event_rate")
    for place, part in enumerate(parts.values()):
        rates = rates.join(
            part.select(*keys, pl.col("event_rate").alias(str(place))), keys, "left", maintain_order="left"
        )
    rates = rates.with_columns(pl.when(pl.col("column").is_first_distinct()).then("column").otherwise(pl.lit("")))
    first: dict[str, tuple[str, Form]] = {"column": ("Characteristic", ""), "label": ("Bin", "")}
    first["expected_event_rate"] = ("training", ".1%")
    titles = [(str(place), (name, ".1%")) for place, name in enumerate(parts)]
    yield Heading("Event rate by bin")
    for start in range(0, len(titles), _COLUMNS_A_TABLE):
        yield table(rates, {**first, **dict(titles[start : start + _COLUMNS_A_TABLE])}, most=_MOST_BINS)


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
