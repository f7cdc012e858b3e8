"""The summary: headline figures, and what a validator should look at first."""

import math
from collections.abc import Iterator, Mapping

import polars as pl

from polars_fe.plot.report.blocks import Block, Bullets, Figures, Heading, Paragraph, shortened
from polars_fe.plot.report.model import CardStep, Model
from polars_fe.plot.report.sample import Performance, Sample
from polars_fe.plot.style import counted
from polars_fe.scorecard.card import Characteristic

PSI_TO_WATCH, PSI_SHIFTED = 0.1, 0.25
_GREATEST_P_VALUE = 0.05
_GREATEST_VIF = 5
_SUSPECT_IV = 1
_MOST_NAMED = 8
_FEW_EVENTS = 10
_LEAST_AUC = 0.6
_GREATEST_FALL = 0.05
_SLOPES = (0.8, 1.25)
_GREATEST_MISS = 0.2
_ERRORS = 2.58
"""A finding must be this many standard errors from what is expected: the 1% level."""


def summary(model: Model, samples: Mapping[str, Sample], notes: str | None) -> Iterator[Block]:
    sample = next(iter(samples.values()), None)
    yield Paragraph(" ".join(_description(model, sample)))
    if len(samples) > 1:
        yield Paragraph(f"Where no sample is named, it is {next(iter(samples))}.", "note")
    yield Figures(dict(_headlines(model, sample)))
    if notes:
        yield Heading("Notes")
        yield from (Paragraph(each) for each in notes.split("\n\n"))
    checks, in_training = dict[str, list[str]](), dict(_checks(model, None))
    for name, each in samples.items():
        for check, cases in _checks(model, each):
            own = [case for case in cases if case not in in_training.get(check, ())]
            named = [f"{case} in {name}" if len(samples) > 1 else case for case in own]
            checks.setdefault(check, list(in_training.get(check, ()))).extend(named)
    checks = checks or in_training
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
        yield f"Its scorecard predicts {event} from {counted(size, 'characteristic')};"
        yield f"higher scores are {options.higher}."
    if model.min_count > 1:
        yield f"Levels, groups and figures of under {counted(model.min_count, 'row')} are left out."
    if model.training is not None and model.training.weighted:
        yield "Training counts are sums of weights."
    if sample is None:
        yield "No sample was given, so all figures are those of training."
        return
    weighted = f", weighted by {sample.weight}" if sample.weight else ""
    yield f"The sample has {counted(sample.rows, 'row')}{weighted}."
    if isinstance(sample.performance, str):
        yield sample.performance


def _headlines(model: Model, sample: Sample | None) -> Iterator[tuple[str, str]]:
    if (training := model.training) is not None:
        yield "Training weight" if training.weighted else "Training rows", f"{training.counts.sum():,.0f}"
        if training.kind == "binary":
            yield "Training event rate", f"{training.events.sum() / training.counts.sum():.2%}"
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
        found = sample.performance if sample and isinstance(sample.performance, Performance) else None
        yield from _performance_checks(model.card, found)
        estimates = model.card.state.estimates[1:].rename({"column": "name"})
        yield "A coefficient held at 0", estimates.filter(coefficient=0)["name"].to_list()
        yield f"A p-value over {_GREATEST_P_VALUE}", _over(estimates, "p_value", _GREATEST_P_VALUE)
        yield f"A variance inflation factor over {_GREATEST_VIF}", _over(estimates, "vif", _GREATEST_VIF)
        parts = model.card.state.characteristics
        thin = [name for name, part in parts.items() if (part.bins.events[part.bins.counts > 0] < _FEW_EVENTS).any()]
        yield f"A bin with under {_FEW_EVENTS} events", thin
        yield "Neutral points for a value that training never saw", [name for name in parts if _is_open(parts[name])]
        if found is not None and found.by_group is not None and sample is not None:
            check = f"A group of {sample.groups.title} with a rate over {_GREATEST_MISS:.0%} from the predicted one"
            yield check, _misses(found.by_group)
    values = [(each.name, each.iv) for each in model.binned if each.iv is not None and (each.on_card or not model.card)]
    if values:
        table = pl.DataFrame(values, ["name", "iv"], orient="row")
        yield f"An IV over {_SUSPECT_IV}, which may mean a leaked outcome", _over(table, "iv", _SUSPECT_IV)
    if sample is not None and sample.counts is not None and sample.counts["reversed"].count():
        turned = sample.counts.filter("reversed")["column"].unique(maintain_order=True).to_list()
        yield "A column whose order of risk has turned", turned
    if sample is not None and sample.psi is not None:
        yield f"A PSI over {PSI_TO_WATCH} in the whole sample", _over(sample.psi, "psi", PSI_TO_WATCH)
        # Segments differ from the whole by design.
        if sample.by_period is not None and sample.by_period.height:
            worst = sample.psi.select("name", worst=pl.max_horizontal(pl.exclude("name", "psi")))
            yield f"A PSI over {PSI_SHIFTED} in a group of {sample.groups.title}", _over(worst, "worst", PSI_SHIFTED)


def _performance_checks(card: CardStep, found: Performance | None) -> Iterator[tuple[str, list[str]]]:
    aucs = {"training": training_auc(card)}
    aucs |= {} if found is None else {"the sample": found.overall["auc"].item()}
    yield f"An AUC under {_LEAST_AUC}", [f"{name} ({auc:.2f})" for name, auc in aucs.items() if auc < _LEAST_AUC]
    if found is None:
        return
    slope, slope_error, rate_error, events, non_events = found.calibration
    before, now = aucs.values()
    # A bound on the variance of an AUC (Birnbaum and Klose, 1957).
    fallen = before - now > max(_GREATEST_FALL, _ERRORS * math.sqrt(now * (1 - now) / min(events, non_events)))
    yield f"An AUC over {_GREATEST_FALL} under that of training", [f"{now:.2f} against {before:.2f}"] * fallen
    observed, predicted = found.overall.select("event_rate", "probability").row(0)
    missed = _is_missed(observed, predicted, rate_error)
    check = f"An event rate over {_GREATEST_MISS:.0%} from the predicted one"
    yield check, [f"{observed:.2%} against {predicted:.2%}"] * missed
    skewed = not _SLOPES[0] <= slope <= _SLOPES[1] and abs(slope - 1) > _ERRORS * slope_error
    yield f"A calibration slope outside {_SLOPES[0]} to {_SLOPES[1]}", [f"{slope:.2f}"] * skewed


def _is_missed(observed: float, predicted: float, error: float) -> bool:
    return abs(observed - predicted) > max(_GREATEST_MISS * min(predicted, 1 - predicted), _ERRORS * error)


def _misses(groups: pl.DataFrame) -> list[str]:
    rows = groups.select("group", "event_rate", "probability", "rate_error").drop_nulls().rows()
    return [f"{group} ({rates[0]:.2%} against {rates[1]:.2%})" for group, *rates in rows if _is_missed(*rates)]


def _is_open(part: Characteristic) -> bool:
    """Whether a missing value or a new level would get the points of an empty bin."""
    table = part.table()
    has_empty_bin = ((table["count"] == 0) & (table["woe"] == 0)).any()
    return part.bins.unseen == "neutral" and not part.is_flat and bool(has_empty_bin)


def training_auc(card: CardStep) -> float:
    """The AUC of the training rows, as far as the deciles of their scores tell it."""
    bands = card.state.bands
    others, events = (each / each.sum() for each in (bands.counts - bands.events, bands.events))
    auc = float(others @ (events.cumsum() - events / 2))
    return auc if card.options.higher == "safer" else 1 - auc


def _over(table: pl.DataFrame, figure: str, limit: float) -> list[str]:
    """The names whose `figure` is over the limit, each with that figure, greatest first."""
    caught = table.filter(pl.col(figure) > limit).sort(figure, descending=True, maintain_order=True)
    return [f"{shortened(name, 60)} ({value:.2f})" for name, value in caught.select("name", figure).iter_rows()]


def _listed(cases: list[str]) -> str:
    more = f" and {len(cases) - _MOST_NAMED:,} more" if len(cases) > _MOST_NAMED else ""
    return ", ".join(cases[:_MOST_NAMED]) + more
