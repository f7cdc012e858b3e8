"""The page of a segmented pipeline: all rows together, and then a section for each segment."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from polars_fe.engine.chain import Chain
from polars_fe.engine.scoring import transform
from polars_fe.monitoring.disclosure import min_count_of
from polars_fe.plot.report import model_sections
from polars_fe.plot.report.blocks import Block, Bullets, Figures, Heading, Paragraph, Part, Sections, table
from polars_fe.plot.report.model import Model, Score
from polars_fe.plot.style import counted
from polars_fe.runtime.frames import Frame
from polars_fe.segments.samples import Frames, by_segment, shown_names
from polars_fe.segments.state import in_segment, last_segments, with_inner


def sections(
    model: Model,
    frames: Frames,
    history: Frame | None,
    notes: str | None,
    sections_on: Callable[[Model, Frames], Sections],
) -> Sections:
    found = last_segments(model.chain)
    assert found is not None
    place, state = found
    model = model._replace(min_count=max(map(min_count_of, with_inner(model.chain))))
    names, models, parts = shown_names(state.segments, model.min_count), [], {}
    for name, (segment, own) in zip(names, by_segment(model.chain, frames, history), strict=True):
        with in_segment(segment.key):
            models.append(Model.of(segment.chain, model.limits)._replace(renamed=model.renamed))
            parts[name] = sections_on(models[-1], own)
    page = {"Summary": _summary(state.router.column, parts, notes)}
    if frames and (score := _shared_score(models)) is not None:
        through = replace(model.chain, steps=model.chain.steps[: place + 1])
        scored = {name: transform(through, frame, history) for name, frame in frames.items()}
        no_steps = Chain(steps=(), columns=(), declared=model.chain.declared)
        together = sections_on(model._replace(chain=no_steps, card=None, binned=[], score=score), scored)
        page["All segments"] = _as_parts({name: blocks for name, blocks in together.items() if name != "Summary"})
    page |= {f"Segment {name}": _as_parts(own) for name, own in parts.items()}
    around = {"Scorecard": model_sections.scorecard, "Bins": model_sections.bins, "Steps": model_sections.steps}
    return page | {name: blocks for name, section in around.items() if (blocks := list(section(model)))}


def _summary(column: str, parts: dict[str, Sections], notes: str | None) -> list[Block]:
    """The headline figures and the findings of every segment."""
    lines, findings = [], []
    for name, own in parts.items():
        for block in own["Summary"]:
            if isinstance(block, Figures):
                lines.append({"": name, **block.values})
            elif isinstance(block, Bullets):
                findings += [f"In {name}. {item}" for item in block.items]
    figures = pl.DataFrame(lines, infer_schema_length=None)
    blocks: list[Block] = [
        Paragraph(f"A pipeline with {counted(len(parts), 'segment')} by {column}. Each has a section of its own."),
        table(figures, *((name, name or column, "") for name in figures.columns)),
    ]
    blocks += [Heading("Notes"), *map(Paragraph, notes.split("\n\n"))] if notes else []
    return [*blocks, Heading("Points to review"), Bullets(findings)] if findings else blocks


def _shared_score(models: Sequence[Model]) -> Score | None:
    """What ranks all rows, if every segment has a card for the same event. On unlike scales it is the probability."""
    scores = [each.score for each in models if each.score is not None]
    if len(scores) < len(models) or len({(each.target, each.event) for each in scores}) > 1:
        return None
    weights = {each.weight for each in scores}
    score = scores[0]._replace(weight=weights.pop() if len(weights) == 1 else None)
    is_alike = len({each.card.options.scale for each in models if each.card}) == 1
    return score if is_alike else score._replace(name="probability", higher="riskier")


def _as_parts(sections: Sections) -> list[Block]:
    return [block for name, blocks in sections.items() for block in (Part(name), *blocks)]
