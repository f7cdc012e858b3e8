"""Looking at a frame: what each column holds, and whether it may be a feature."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from polars_fe.automatic.calendar import are_periods, days_of, extent
from polars_fe.automatic.leaks import codes_of, derived_leaks, leak_in, standard_ranks
from polars_fe.automatic.target import Sample
from polars_fe.columns.column import present
from polars_fe.columns.dtypes import DATES, SCALARS, kind_of
from polars_fe.engine.eager import fit_and_apply
from polars_fe.errors import FeatureError
from polars_fe.evaluation.kinds import FEW_LEVELS, GAP_WORDS, ColumnKind, Parsing, judge, names_a_party, parsing_of
from polars_fe.kernels.arrays import Floats
from polars_fe.protocol.call import Call
from polars_fe.runtime.frames import Frame, frame_of, read
from polars_fe.runtime.memory import column_batches
from polars_fe.steps.clean.columns import Census
from polars_fe.steps.encode.levels import as_text
from polars_fe.steps.text.characters import CleanText

Kinds = Mapping[str, ColumnKind]

ALONE = "it is kept as the only column there is, but may be a leak"

_FOLLOWS_TIME = 0.98
_LONGEST_CODE = 3


class Finding(NamedTuple):
    """What a column was found to be. The pipeline is written from this alone."""

    name: str
    kind: ColumnKind | Literal["leak", "calendar", "unusable"]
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
    extent: tuple[float, float] = (0.0, 0.0)
    """For dates: the first and the last, in days since 1970."""
    respelling: CleanText | None = None
    """For levels that come in several spellings."""


def repeating_ids(frame: Frame, names: list[str], kinds: Kinds) -> list[str]:
    """The columns that say whose each row is, where one customer may have several rows."""
    found = []
    for name in names:
        if kinds.get(name, "id") == "id" and (name in kinds or names_a_party(name)):
            values = read(frame, [name]).to_series()
            if kind_of(values.dtype) in SCALARS and (name in kinds or judge(values).kind == "id"):
                census = Census.of(values)
                # The rows without an id would all be in one fold.
                if FEW_LEVELS < (census.distinct or 0) < census.present and census.missing <= census.present / 4:
                    found.append(name)
    return found


def findings_of(
    frame: Frame,
    names: list[str],
    time: str | None,
    kinds: Kinds,
    sample: Sample | None,
    weights: Floats | None,
    *,
    for_card: bool,
) -> dict[str, Finding]:
    """A finding for each of these columns and the `time`. `kinds` are trusted, even where a column seems to leak."""
    findings, ordered = dict[str, Finding](), dict[str, pl.Series]()
    for batch in column_batches(frame, names if time is None else [*names, time]):
        for values in read(frame, batch):
            name = values.name
            finding, parsed = _examine(values, kinds.get(name), weights)
            if sample is not None and finding.kind not in ("constant", "id", "unusable"):
                sampled = parsed.gather(sample.rows)
                if name != time and name not in kinds:
                    finding = _tested(finding, sampled, sample, is_alone=len(names) == 1)
                    if for_card and finding.kind != "leak" and are_periods(parsed):
                        finding = finding._replace(kind="calendar", reason="later rows will have later periods")
                if finding.kind in ("qualitative", "text") and finding.distinct > FEW_LEVELS:
                    finding = finding._replace(strength=_strength(sampled, sample))
                if finding.kind in ("quantitative", "time"):
                    ordered[name] = sampled.gather(sample.few)
            findings[name] = finding
    if sample is not None:
        for name, leak in derived_leaks(ordered, time, kinds, sample.smaller()).items():
            findings[name] = findings[name]._replace(kind="leak", reason=leak)
    if for_card and time in ordered:
        clock = standard_ranks(ordered.pop(time))
        for name, values in ordered.items():
            is_judged = findings[name].kind == "quantitative" and name not in kinds
            if is_judged and abs(standard_ranks(values) @ clock) >= _FOLLOWS_TIME:
                findings[name] = findings[name]._replace(kind="calendar", reason=f"it only follows {time!r}")
    return findings


def _tested(finding: Finding, sampled: pl.Series, sample: Sample, *, is_alone: bool) -> Finding:
    leak = leak_in(_without_gap_words(sampled), sample)
    if leak is None:
        return finding
    # A table of one quantity against another, such as a tariff, is there for that curve.
    if is_alone and finding.kind == "quantitative" and not sample.has_classes:
        return finding._replace(reason=f"{ALONE}: {leak}")
    return finding._replace(kind="leak", reason=leak)


def _examine(values: pl.Series, given: ColumnKind | None, weights: Floats | None) -> tuple[Finding, pl.Series]:
    """The finding for a column by itself, and its parsed values."""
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
    respelling = _respelling(parsed) if kind == "qualitative" and dtype in (pl.String, pl.Categorical) else None
    if respelling is not None:
        parsed = _respelled(parsed, respelling)
        reason += f", or {parsed.drop_nulls().n_unique():,} once they are in one spelling"
    distinct = parsed.drop_nulls().n_unique()
    is_skewed = parsed.dtype.is_numeric() and abs(_skew(parsed.cast(pl.Float64), weights)) > 1
    levels = tuple(as_text(parsed.unique()).fill_null("null")) if distinct <= FEW_LEVELS else ()
    parsing = parsing and parsing._replace(values=parsed.clear())
    finding = Finding(name, kind, reason, parsed.dtype, parsing, distinct, parsed.has_nulls(), is_skewed, levels)
    finding = finding._replace(respelling=respelling)
    return finding._replace(extent=extent(days_of(parsed))) if kind_of(parsed.dtype) in DATES else finding, parsed


def _respelling(text: pl.Series) -> CleanText | None:
    """The mildest cleaning that makes one level of all its spellings. In many short codes, "Ab" is not "AB"."""
    levels = text.drop_nulls().unique()
    spaced = _respelled(levels, CleanText(lowercase=False)).unique()
    are_codes = spaced.len() > FEW_LEVELS and (spaced.str.len_chars() <= _LONGEST_CODE).all()
    if not are_codes and spaced.str.to_lowercase().n_unique() < spaced.len():
        return CleanText()
    return CleanText(lowercase=False) if spaced.len() < levels.len() else None


def _respelled(text: pl.Series, step: CleanText) -> pl.Series:
    return fit_and_apply(Call(step, [text.name]), frame_of([text])).to_series()


def _skew(numbers: pl.Series, weights: Floats | None) -> float:
    finite = numbers.is_finite().fill_null(False)
    if weights is None:
        return numbers.filter(finite).skew() or 0.0
    x, w = pl.col("x"), pl.col("w") / pl.col("w").sum()
    centred = x - (x * w).sum()
    rows = pl.DataFrame({"x": numbers, "w": weights}).filter(finite)
    return float(rows.select((centred**3 * w).sum() / (centred**2 * w).sum() ** 1.5).item() or 0)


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


def _strength(levels: pl.Series, sample: Sample) -> float:
    """The adjusted R² of the levels' means, for Kish's effective number of rows."""
    y, weights, codes = sample.y, sample.weights, codes_of(levels)
    if sample.has_classes:
        y = (y == np.bincount(y.astype(np.int64), weights).argmax()) * 1.0
    y = y / (np.abs(y).max() or 1)
    sizes = np.bincount(codes, weights)
    within = weights @ (y - np.bincount(codes, y * weights)[codes] / sizes[codes]) ** 2
    total = weights @ (y - np.average(y, weights=weights)) ** 2
    rows = weights.sum() ** 2 / (weights**2).sum() * sample.seen.mean()
    freedom = rows - np.count_nonzero(sizes)
    return float(1 - within / freedom / total * (rows - 1)) if freedom >= 1 and total else 0.0
