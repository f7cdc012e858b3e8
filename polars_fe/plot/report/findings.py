"""The summary: headline figures, and what a validator should look at first."""

from collections.abc import Iterator

import polars as pl

from polars_fe.plot.report.blocks import Block, Bullets, Figures, Heading, Paragraph, shortened
from polars_fe.plot.report.model import Model
from polars_fe.plot.report.sample import Performance, Sample
from polars_fe.plot.text import counted

PSI_TO_WATCH, PSI_SHIFTED = 0.1, 0.25
_GREATEST_P_VALUE = 0.05
_GREATEST_VIF = 5
_SUSPECT_IV = 1
_MOST_NAMED = 8


def summary(model: Model, sample: Sample | None) -> Iterator[Block]:
    yield Paragraph(" ".join(_description(model, sample)))
    yield Figures(dict(_headlines(model, sample)))
    checks = dict(_checks(model, sample))
    if not checks:
        return
    yield Heading("Points to review")
    found = [f"{check}: {_listed(cases)}." for check, cases in checks.items() if cases]
    yield Bullets(found) if found else Paragraph("None of the checks found anything.")
    if passed := [check[0].lower() + check[1:] for check, cases in checks.items() if not cases]:
        yield Paragraph(f"Checked and not found: {'; '.join(passed)}.", "note")


def _description(model: Model, sample: Sample | None) -> Iterator[str]:
    yield f"A pipeline of {counted(len(model.steps), 'step')}."
    if model.card:
        options, size = model.card.options, len(model.card.state.characteristics)
        event = f"{options.target} = {1 if options.event is None else options.event}"
        yield f"Its scorecard predicts {event} from {counted(size, 'characteristic')}; higher scores are safer."
    if model.training is not None and model.training.weighted:
        yield "Training counts are sums of weights."
    if sample is None:
        yield "No sample was given, so all figures are those of training."
        return
    yield f"The sample has {counted(sample.rows, 'row')}" + (
        f", weighted by {sample.weight}." if sample.weight else "."
    )
    if isinstance(sample.performance, str):
        yield sample.performance


def _headlines(model: Model, sample: Sample | None) -> Iterator[tuple[str, str]]:
    if (training := model.training) is not None:
        yield "Training weight" if training.weighted else "Training rows", f"{training.counts.sum():,.0f}"
        if training.kind == "binary":
            yield "Training event rate", f"{training.totals[:, 1].sum() / training.counts.sum():.2%}"
    if model.binned and not (model.card and sample):
        yield "Binned columns", f"{len(model.binned):,}"
    if sample is None:
        return
    if isinstance(sample.performance, Performance):
        for name, title in {"auc": "AUC", "gini": "Gini", "ks": "KS"}.items():
            yield f"Sample {title}", f"{sample.performance.overall[name].item():.3f}"
    if sample.psi is not None:
        psi = sample.psi["psi"].to_numpy()
        yield ("Score PSI", f"{psi[0]:.3f}") if model.card else ("Greatest PSI", f"{psi.max():.3f}")


def _checks(model: Model, sample: Sample | None) -> Iterator[tuple[str, list[str]]]:
    """Each check that applies, with the columns that it catches."""
    if model.card:
        estimates = model.card.state.estimates[1:].rename({"column": "name"})
        yield "A coefficient held at 0", estimates.filter(coefficient=0)["name"].to_list()
        yield f"A p-value over {_GREATEST_P_VALUE}", _over(estimates, "p_value", _GREATEST_P_VALUE)
        yield f"A variance inflation factor over {_GREATEST_VIF}", _over(estimates, "vif", _GREATEST_VIF)
    values = [(each.name, each.iv) for each in model.binned if each.iv is not None and (each.on_card or not model.card)]
    if values:
        table = pl.DataFrame(values, ["name", "iv"], orient="row")
        yield f"An IV over {_SUSPECT_IV}, which may mean a leaked outcome", _over(table, "iv", _SUSPECT_IV)
    if sample is not None and sample.psi is not None:
        yield f"A PSI over {PSI_TO_WATCH} in the whole sample", _over(sample.psi, "psi", PSI_TO_WATCH)
        if sample.groups.title:
            worst = sample.psi.select("name", worst=pl.max_horizontal(pl.exclude("name", "psi")))
            yield f"A PSI over {PSI_SHIFTED} in a group of {sample.groups.title}", _over(worst, "worst", PSI_SHIFTED)


def _over(table: pl.DataFrame, figure: str, limit: float) -> list[str]:
    caught = table.filter(pl.col(figure) > limit).sort(figure, descending=True, maintain_order=True)
    return [f"{shortened(name, 60)} ({value:.2f})" for name, value in caught.select("name", figure).iter_rows()]


def _listed(cases: list[str]) -> str:
    more = f" and {len(cases) - _MOST_NAMED:,} more" if len(cases) > _MOST_NAMED else ""
    return ", ".join(cases[:_MOST_NAMED]) + more
