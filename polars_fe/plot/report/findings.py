"""The summary: headline figures, and what a validator should look at first."""

from collections.abc import Iterator, Mapping

import polars as pl

from polars_fe.monitoring.disclosure import held_at_zero
from polars_fe.plot.report.blocks import Block, Bullets, Figures, Heading, Paragraph
from polars_fe.plot.report.limits import SLOPES
from polars_fe.plot.report.model import CardStep, Model
from polars_fe.plot.report.sample import Performance, Sample, Split, psi_of
from polars_fe.plot.style import counted
from polars_fe.scorecard.card import Characteristic

_FEW_EVENTS = 10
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
    found = [f"{check}: {', '.join(cases)}." for check, cases in checks.items() if cases]
    yield Bullets(found) if found else Paragraph("None of the checks found anything.")
    if passed := [check[0].lower() + check[1:] for check, cases in checks.items() if not cases]:
        yield Paragraph(f"Checked and not found: {'; '.join(passed)}.", "note")


def _description(model: Model, sample: Sample | None) -> Iterator[str]:
    score = model.score
    if not model.is_score_alone:
        yield f"A pipeline of {counted(len(model.steps), 'step')}."
    if score:
        event = f"{score.target} = {1 if score.event is None else score.event}"
        if model.card:
            size = len(model.card.state.characteristics)
            yield f"Its scorecard predicts {event} from {counted(size, 'characteristic')};"
        else:
            yield f"The score {score.name} is tested against {event};"
        yield f"higher scores are {score.higher}."
        if model.card and (model.card.state.event_rate or model.card.options.prior):
            yield f"It is calibrated to {model.card.options.calibrated_to(model.card.state)}."
    elif model.card:
        size = len(model.card.state.characteristics)
        yield f"Its scorecard predicts the amount {model.card.options.target} from {counted(size, 'characteristic')}."
    if score and not model.card:
        if score.probability:
            yield f"The column {score.probability} is read as the probability of the event."
        else:
            yield "It is not read as a probability, so it has no predicted rate or calibration."
        yield (
            f"PSI is measured from {model.reference}."
            if model.steps
            else "Without a period of scores as its reference, there is no PSI."
        )
    if model.min_count > 1:
        yield f"Levels, groups and figures of under {counted(model.min_count, 'row')} are left out."
    if model.training is not None and model.training.weighted:
        yield "Training counts are sums of weights."
    if sample is None:
        yield "No sample was given, so all figures are those of training."
        return
    weighted = f", weighted by {sample.weight}" if sample.weight else ""
    yield f"The sample has {counted(sample.rows, 'row')}{weighted}."
    if sample.unscored:
        yield f"The score is missing in {sample.unscored:,} of them ({sample.unscored / sample.rows:.1%})."
    if isinstance(sample.performance, str):
        yield sample.performance
    elif (known := sample.performance.overall["known"].item()) < sample.rows:
        needed = "a score, a weight" if weighted else "a score"
        yield f"Performance is measured on the {known:,} that have {needed} and an outcome."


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
    if sample.amounts is not None and (r2 := sample.amounts.overall["r2"].item()) is not None:
        yield "Sample R²", f"{r2:.3f}"
    if sample.counts is not None:
        psi = psi_of(model, sample.counts)["psi"].to_numpy()
        yield ("Score PSI", f"{psi[0]:.3f}") if model.total else ("Greatest PSI", f"{psi.max():.3f}")


def _checks(model: Model, sample: Sample | None) -> Iterator[tuple[str, list[str]]]:
    """Each check that applies, with the cases that it catches."""
    limits = model.limits
    yield from _performance_checks(model, sample)
    if model.card:
        estimates = model.card.state.estimates[1:].rename({"column": "name"})
        held = held_at_zero(model.card.state)
        yield "A coefficient held at 0", [f"{name} ({reason})" for name, reason in held.items()]
        yield f"A p-value over {limits.p_value:g}", _over(estimates, "p_value", limits.p_value)
        yield f"A variance inflation factor over {limits.vif:g}", _over(estimates, "vif", limits.vif)
        parts = model.card.state.characteristics
        if model.score:
            fewest = {name: part.bins.events[part.bins.counts > 0].min() for name, part in parts.items()}
            yield f"A bin with under {_FEW_EVENTS} events", [name for name in parts if fewest[name] < _FEW_EVENTS]
        yield "Neutral points for a value that training never saw", [name for name in parts if _is_open(parts[name])]
    values = [(each.name, each.iv) for each in model.binned if each.iv is not None and (each.on_card or not model.card)]
    if values:
        table = pl.DataFrame(values, ["name", "iv"], orient="row")
        yield f"An IV over {limits.iv:g}, which may mean a leaked outcome", _over(table, "iv", limits.iv)
    if sample is None:
        return
    for split in sample.splits:
        yield from _group_checks(model, sample, split)
    if sample.counts is None:
        return
    if sample.counts["reversed"].count():
        turned = sample.counts.filter("reversed")["column"].unique(maintain_order=True).to_list()
        yield "A column whose order of risk has turned", turned
    whole = _over(psi_of(model, sample.counts), "psi", limits.psi_watch)
    yield f"A PSI over {limits.psi_watch:g} in the whole sample", whole
    # Segments differ from the whole by design.
    if sample.periods is not None and sample.periods.counts is not None and sample.periods.counts.height:
        shifted = psi_of(model, sample.periods.counts).filter(pl.col("psi") > limits.psi_shift)
        cases = []
        for (name,), own in shifted.group_by("name", maintain_order=True):
            groups = "; ".join(f"{group}: {psi:.2f}" for group, psi in own["group", "psi"].rows())
            cases.append(f"{name} ({groups})")
        yield f"A PSI over {limits.psi_shift:g} in a group of {sample.periods.title}", cases


def _performance_checks(model: Model, sample: Sample | None) -> Iterator[tuple[str, list[str]]]:
    limits, found = model.limits, sample.performance if sample and isinstance(sample.performance, Performance) else None
    aucs = {"training": training_auc(model.card)} if model.card and model.score else {}
    aucs |= {} if found is None else {"the sample": found.overall["auc"].item()}
    if aucs:
        low = [f"{name} ({auc:.3f})" for name, auc in aucs.items() if auc < limits.auc]
        yield f"An AUC under {limits.auc:g}", low
    if found is None:
        return
    if model.card:
        before, now = aucs.values()
        fallen = before - now > max(limits.auc_fall, _ERRORS * found.overall["auc_error"].item())
        yield f"An AUC over {limits.auc_fall:g} under that of training", [f"{now:.2f} against {before:.2f}"] * fallen
    if found.calibrated is None:
        return
    rates = found.overall.filter(_is_missed(limits.rate_gap))["event_rate", "probability"].rows()
    check = f"An event rate over {100 * limits.rate_gap:g}% from the predicted one"
    yield check, [f"{observed:.2%} against {predicted:.2%}" for observed, predicted in rates]
    slope, error = found.calibrated["slope"][0], found.slope_error
    skewed = [f"{slope:.2f}"] if error is not None and abs(slope - 1) > _ERRORS * error else []
    yield f"A calibration slope outside {SLOPES[0]} to {SLOPES[1]}", skewed


def _group_checks(model: Model, sample: Sample, split: Split) -> Iterator[tuple[str, list[str]]]:
    limits, table, subject = model.limits, split.table, f"A group of {split.title} with"
    if "auc" not in table:
        return

    def aucs(where: pl.Expr) -> list[str]:
        return [f"{group} ({auc:.3f})" for group, auc in table.filter(where)["group", "auc"].rows()]

    yield f"{subject} an AUC under {limits.auc:g}", aucs(pl.col("auc") < limits.auc)
    # Within a segment the scores are more alike, so its AUC is lower by design.
    if split is sample.periods and (reference := reference_auc(model, split)):
        before, error = reference
        by_chance = _ERRORS * (pl.col("auc_error") ** 2 + error**2).sqrt()
        fallen = aucs(before - pl.col("auc") > by_chance.clip(lower_bound=limits.auc_fall))
        yield f"{subject} an AUC over {limits.auc_fall:g} under the {before:.3f} of {model.reference}", fallen
    if "probability" in table:
        missed = table.filter(_is_missed(limits.rate_gap))["group", "event_rate", "probability"].rows()
        cases = [f"{group} ({observed:.2%} against {predicted:.2%})" for group, observed, predicted in missed]
        yield f"{subject} a rate over {100 * limits.rate_gap:g}% from the predicted one", cases


def reference_auc(model: Model, periods: Split) -> tuple[float, float] | None:
    """The AUC that periods are compared with, and its error: that of training, or else of the first period."""
    if model.card:
        return training_auc(model.card), 0.0
    first = periods.table.filter(pl.col("group").eq_missing(pl.lit(model.first_period)))
    return next(first["auc", "auc_error"].drop_nulls().iter_rows(), None)


def allowed_gap(limit: float) -> pl.Expr:
    """How far the event rate may be from the `probability`. The limit is a share of the rarer outcome's rate."""
    return limit * pl.min_horizontal("probability", 1 - pl.col("probability"))


def _is_missed(limit: float) -> pl.Expr:
    gap = (pl.col("event_rate") - pl.col("probability")).abs()
    return (gap > allowed_gap(limit)) & (gap > _ERRORS * pl.col("rate_error"))


def _is_open(part: Characteristic) -> bool:
    """Whether a missing value or a new level would get the points of an empty bin."""
    table = part.table()
    has_empty_bin = ((part.bins.counts == 0) & (part.bins.evidence == part.bins.neutral))[: table.height].any()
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
    return [f"{name} ({value:.2f})" for name, value in caught.select("name", figure).iter_rows()]
