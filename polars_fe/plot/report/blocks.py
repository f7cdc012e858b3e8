"""What a section of the page is made of. The template has a case for each class, by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_fe.errors import optional
from polars_fe.plot import style
from polars_fe.plot.style import figure


class Heading(NamedTuple):
    text: str
    aside: str = ""


class Part(NamedTuple):
    """The heading of what would be a section, within that of a segment."""

    text: str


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


Block = Heading | Part | Paragraph | Bullets | Figures | Table | Drawing | Together
Sections = dict[str, list[Block]]
Form = str | Callable[[Any], Cell]
"""A format specification, or a function of the value."""
TableColumn = str | tuple[str, str, Form]
"""The name of one of `_USUAL_COLUMNS`, or else a column's name, heading and form."""

_USUAL_COLUMNS: dict[str, tuple[str, Form]] = {
    "auc": ("AUC", ".3f"),
    "auc_lower": ("AUC from", ".3f"),
    "auc_upper": ("to", ".3f"),
    "band": ("Band", ""),
    "column": ("Characteristic", ""),
    "count": ("Count", ",.0f"),
    "event_rate": ("Event rate", ".2%"),
    "events": ("Events", ",.0f"),
    "gini": ("Gini", ".3f"),
    "ks": ("KS", ".3f"),
    "label": ("Bin", ""),
    "mae": ("Mean absolute error", ""),
    "mean": ("Mean of the target", ""),
    "observed": ("Mean outcome", ""),
    "predicted": ("Mean prediction", ""),
    "r2": ("R²", ".3f"),
    "rmse": ("RMSE", ""),
    "probability": ("Predicted rate", ".2%"),
    "share": ("Share", ".1%"),
    "vif": ("VIF", ".2f"),
    "woe": ("WOE", "z.3f"),
}


def drawing(chart: style.Chart, description: str) -> Drawing:
    vl_convert = optional("vl_convert", extra="plot")
    specification = style.finished(chart).to_dict(validate=False)
    return Drawing(vl_convert.vegalite_to_svg(specification, allowed_base_urls=[]), description)


def table(data: pl.DataFrame, *columns: TableColumn, most: int | None = None) -> Table:
    """Those of the `columns` that `data` has, down to `most` rows."""
    kept = data if most is None else data.head(most)
    head, cells = [], []
    for column in columns:
        name, heading, form = (column, *_USUAL_COLUMNS[column]) if isinstance(column, str) else column
        if name in data:
            alignment = "number" if data.schema[name].is_numeric() else ""
            head.append(Cell(heading, alignment))
            cells.append([_cell(value, form, alignment) for value in kept[name].to_list()])
    return Table(head, list(zip(*cells, strict=True)), style.shown(kept.height, data.height, "rows"))


def _cell(value: Any, form: Form, alignment: str) -> Cell:
    if value is None:
        return Cell("–", alignment)
    if not isinstance(form, str):
        return form(value)
    text = figure(value) if isinstance(value, float) and not form else format(value, form)
    return Cell(text, alignment)
