"""What a section of the page is made of. The template has a case for each class, by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.plot import look, style
from polars_fe.plot.text import figure

_LONGEST_CELL = 200


class Heading(NamedTuple):
    text: str
    aside: str = ""


class Paragraph(NamedTuple):
    text: str
    style: str = ""


class Bullets(NamedTuple):
    items: Sequence[str]


class Figures(NamedTuple):
    values: Mapping[str, str]


class Cell(NamedTuple):
    text: str
    style: str = ""


class Table(NamedTuple):
    head: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    note: str = ""


class Drawing(NamedTuple):
    svg: str
    description: str


class Together(NamedTuple):
    """Blocks to keep on one printed page or, with a `summary`, folded away until it is clicked."""

    blocks: Sequence[Any]
    summary: str = ""


Block = Heading | Paragraph | Bullets | Figures | Table | Drawing | Together
Form = str | Callable[[Any], Cell]
"""A format specification, or a function of the value."""


def drawing(chart: look.Chart, description: str) -> Drawing:
    import vl_convert

    return Drawing(vl_convert.vegalite_to_svg(style.finished(chart).to_dict(), allowed_base_urls=[]), description)


def table(data: pl.DataFrame, columns: Mapping[str, tuple[str, Form]], *, most: int | None = None) -> Table:
    """Those of `columns` that `data` has, each with its heading and form, down to `most` rows."""
    present = {name: each for name, each in columns.items() if name in data}
    head = [Cell(title, "number" if data.schema[name].is_numeric() else "") for name, (title, _) in present.items()]
    kept = data if most is None else data.head(most)
    cells = [
        [_cell(value, form, top.style) for value in kept[name].to_list()]
        for top, (name, (_, form)) in zip(head, present.items(), strict=True)
    ]
    return Table(head, list(zip(*cells, strict=True)), look.shown(kept.height, data.height, "rows"))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _cell(value: Any, form: Form, style: str) -> Cell:
    if value is None:
        return Cell("–", style)
    if not isinstance(form, str):
        return form(value)
    text = figure(value) if isinstance(value, float) and not form else format(value, form)
    return Cell(shortened(text, _LONGEST_CELL), style)
