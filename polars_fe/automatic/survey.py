"""Looking at a frame: what its target is, and what each other column holds."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.automatic.leaks import codes_of, leak_in
from polars_fe.columns.column import present
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.target import Event, TargetKind, read_labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.numerics.draws import splitmix64
from polars_fe.reports.kinds import FEW_LEVELS, GAP_WORDS, ColumnKind, Parsing, judge, parsing_of
from polars_fe.runtime.frames import Frame, read
from polars_fe.runtime.memory import column_batches
from polars_fe.steps.encode.levels import as_text

_MOST_INTEGER_CLASSES = 10
_ROWS_FOR_LEAKS = 100_000


class Target(NamedTuple):
    kind: TargetKind
    event: Event | None
    """For two classes that are not 0 and 1: as given, or else the rarer."""
    is_whole: bool
    """Whether it is a quantity in integers, which the verbs would take for classes."""
    y: Floats

    @classmethod
    def of(cls, values: pl.Series, event: Event | None) -> "Target":
        known = present(values).drop_nulls()
        if kind_of(values.dtype) not in ("number", "boolean", "text", "null"):
            raise FeatureError(f"is {values.dtype}, but a target must be numbers, flags or text", column=values.name)
        distinct = known.n_unique()
        is_whole = event is None and values.dtype.is_integer() and distinct > _MOST_INTEGER_CLASSES
        rows = (values.cast(pl.Float64) if is_whole else values).to_frame()
        labels = read_labels(
            rows, target=values.name, event=event, weight=None, kinds=("binary", "classes", "continuous")
        )
        if labels.kind == "classes" and distinct == 2:
            assert labels.classes is not None and labels.codes is not None
            return cls.of(values, labels.classes[int((labels.codes == 1).sum() <= (labels.codes == 0).sum())])
        assert labels.kind is not None
        return cls(labels.kind, event, is_whole, labels.numbers())


class Finding(NamedTuple):
    """All that the recipes need of a column."""

    name: str
    kind: ColumnKind | Literal["leak", "unusable"]
    reason: str
    dtype: pl.DataType
    """Once it is parsed."""
    parsing: Parsing | None = None
    distinct: int = 0
    has_gaps: bool = False
    is_skewed: bool = False
    levels: tuple[str, ...] = ()
    """As text, if they are few."""
    strength: float = 0.0
    """For many levels: the share of the target's variance that they explain, beyond chance."""


def survey(frame: Frame, names: list[str], target: Target | None, kinds: Mapping[str, ColumnKind]) -> Iterator[Finding]:
    """The user's `kinds` are taken on trust, even where a column seems to leak."""
    rows = np.empty(0, np.int64) if target is None else np.flatnonzero(~np.isnan(target.y))
    rows = rows[np.argsort(splitmix64(len(rows), 0))[:_ROWS_FOR_LEAKS]]
    for batch in column_batches(frame, names):
        for values in read(frame, batch):
            finding, parsed = _examine(values, kinds.get(values.name))
            if target is not None and values.name not in kinds and finding.kind not in ("constant", "id", "unusable"):
                leak = leak_in(
                    _without_gap_words(parsed.gather(rows)), target.y[rows], classes=target.kind != "continuous"
                )
                finding = finding if leak is None else finding._replace(kind="leak", reason=leak)
            if target is not None and finding.kind in ("qualitative", "text") and finding.distinct > FEW_LEVELS:
                finding = finding._replace(strength=_strength(parsed.gather(rows), target, rows))
            yield finding


def _examine(values: pl.Series, given: ColumnKind | None) -> tuple[Finding, pl.Series]:
    """Also the values, parsed."""
    name, dtype = values.name, values.dtype
    if kind_of(dtype) not in SCALARS:
        is_tags = isinstance(dtype, pl.List) and kind_of(dtype.inner) == "text"  # type: ignore[arg-type]
        if is_tags and given not in ("id", "constant"):
            return Finding(name, "qualitative", "it holds lists of tags", dtype), values.list.join("|")
        return Finding(name, "unusable", f"no verb reads {dtype.base_type()}", dtype), values
    kind, reason, _, parsing = judge(values)
    if given is not None and given != kind:
        parsing = _as_told(values, given)
    if given is not None:
        kind, reason = given, "it was given in `kinds`"
    parsed = present(values if parsing is None else parsing.values)
    distinct, is_skewed = parsed.drop_nulls().n_unique(), False
    if parsed.dtype.is_numeric():
        numbers = parsed.cast(pl.Float64)
        is_skewed = abs(numbers.filter(numbers.is_finite()).skew() or 0) > 1
    levels = tuple(as_text(parsed.unique()).fill_null("null")) if distinct <= FEW_LEVELS else ()
    parsing = parsing and parsing._replace(values=parsed.clear())
    return Finding(name, kind, reason, parsed.dtype, parsing, distinct, parsed.has_nulls(), is_skewed, levels), parsed


def _as_told(values: pl.Series, kind: ColumnKind) -> Parsing | None:
    own = kind_of(values.dtype)
    if kind in ("id", "constant", "qualitative") or (kind, own) in [("text", "text"), ("quantitative", "number")]:
        return None
    if own == "text" and (parsing := parsing_of(values, numbers=kind == "quantitative", times=kind == "time")):
        return parsing
    remedy = "convert it first; a `parse_` verb will name the values that are at fault"
    raise FeatureError(f"cannot be read as {kind!r}; {remedy}", column=values.name)


def _without_gap_words(values: pl.Series) -> pl.Series:
    if kind_of(values.dtype) != "text":
        return values
    text = values.cast(pl.String)
    return text.scatter(text.str.strip_chars().str.to_lowercase().is_in(GAP_WORDS).arg_true(), None)


def _strength(levels: pl.Series, target: Target, rows: Integers) -> float:
    y = target.y[rows]
    y = (y == np.bincount(y.astype(np.int64)).argmax()) * 1.0 if target.kind == "classes" else y / np.abs(y).max()
    codes = codes_of(levels)
    counts = np.bincount(codes)
    freedom = len(y) - np.count_nonzero(counts)
    within = ((y - np.bincount(codes, y)[codes] / counts[codes]) ** 2).sum()
    return float(1 - within / freedom / y.var(ddof=1)) if freedom and y.var() else 0.0
