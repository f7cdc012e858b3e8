"""Reading the target and the weights."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.columns.levels import by_spelling, levels_of, plain_spelling, plain_word, position
from polars_fe.errors import FeatureError, quote
from polars_fe.kernels.arrays import Flags, Floats, Integers

TargetKind = Literal["binary", "classes", "continuous"]
Event = str | int | float | bool

MAX_CLASSES = 100
_FEW_CLASSES = 20


class Labels(NamedTuple):
    """The target and weights of some rows. The fit ignores a row whose target is missing, or whose weight is 0."""

    kind: TargetKind | None = None
    """None without a target."""
    classes: pl.Series | None = None
    """The value that each code stands for."""
    codes: NDArray[np.int8] | None = None
    """For binary (1 is the event) and classes; -1 where the row is ignored."""
    values: Floats | None = None
    """For continuous; NaN where the row is ignored."""
    weights: Floats | None = None

    def at(self, rows: Integers | Flags | slice) -> "Labels":
        return self._replace(
            codes=None if self.codes is None else self.codes[rows],
            values=None if self.values is None else self.values[rows],
            weights=None if self.weights is None else self.weights[rows],
        )

    @property
    def size(self) -> int:
        """The number of rows, if there is a target."""
        return len(self.numbers() if self.codes is None else self.codes)

    @property
    def complete(self) -> bool:
        """Whether every row that has any weight has a target."""
        if self.kind is None or (self.codes is not None and self.codes.min(initial=0) >= 0):
            return True
        unknown = np.isnan(self.numbers()) if self.codes is None else self.codes < 0
        return not (unknown if self.weights is None else self.weights[unknown]).any()

    def used(self, rows: int) -> Flags:
        """Which of the rows a fit learns from."""
        if self.kind is None:
            return np.ones(rows, bool) if self.weights is None else self.weights > 0
        return ~np.isnan(self.numbers()) if self.codes is None else self.codes >= 0

    def numbers(self) -> Floats:
        """The values, or else the codes; NaN where the row is ignored."""
        if self.codes is None:
            assert self.values is not None, "there is no target"
            return self.values
        return np.where(self.codes < 0, np.nan, self.codes)


def read_labels(
    frame: pl.DataFrame, *, target: str | None, event: Event | None, weight: str | None, kinds: Collection[TargetKind]
) -> Labels:
    """The labels of `frame`, whose target must be of one of `kinds`. Binary counts as classes too."""
    weights = None if weight is None else _read_weights(frame[weight])
    if target is None:
        return Labels(weights=weights)
    y = Column.of(target, frame.schema)
    used = y.finite.expr if weights is None else pl.when(pl.lit(pl.Series(weights > 0))).then(y.finite.expr)
    frame = frame.select(used.alias(target))
    is_amount = set(kinds) == {"continuous"} and y.dtype.is_numeric() and _varies(frame[target].alias(""))
    if event is None and (is_amount or _is_continuous(frame[target].alias(""))):
        labels = Labels("continuous", values=frame[target].cast(pl.Float64).to_numpy())
    else:
        labels = _read_classes(frame, y, event, takes_amounts="continuous" in kinds)
    if labels.kind not in kinds and not (labels.kind == "binary" and "classes" in kinds):
        if labels.kind == "binary" and "continuous" in kinds:
            return Labels("continuous", values=labels.numbers(), weights=weights)
        wanted = " or ".join(sorted(kinds))
        raise FeatureError(f"this target must be {wanted}, but {_advice(labels, kinds)}", column=target)
    return labels._replace(weights=weights)


def _read_weights(column: pl.Series) -> Floats:
    weights = column.cast(pl.Float64).to_numpy()
    wrong = ~(np.isfinite(weights) & (weights >= 0))
    if wrong.any():
        problem = f"weights must be finite and not negative; got {quote(column.filter(wrong))}. Fill or drop those rows"
        raise FeatureError(problem, column=column.name)
    return weights


def _varies(y: pl.Series) -> bool:
    return y.min() != y.max()


def _is_continuous(y: pl.Series) -> bool:
    is_number = (y.dtype.is_float() or y.dtype.is_decimal()) and y.count() > 0
    return is_number and bool(((y != y.min()) & (y != y.max())).any())


def _read_classes(frame: pl.DataFrame, y: Column, event: Event | None, *, takes_amounts: bool) -> Labels:
    given = frame.to_series().alias("")
    if (y.dtype.is_integer() or y.dtype == pl.Boolean) and (given.min(), given.max()) == (0, 1):
        classes = pl.Series([0, 1]).cast(y.dtype)  # The usual target needs no hashing.
    else:
        classes = levels_of(frame, y.name).drop_nulls()
    remedy = "cast it to Float64" if takes_amounts else "compare it with a threshold"
    if classes.len() < 2:
        found = f"only the value {quote(classes)}" if classes.len() else "no value"
        raise FeatureError(f"the target has {found}; fit on rows that hold at least two", column=y.name)
    if classes.len() > MAX_CLASSES:
        problem = f"the target has {classes.len()} classes, over the limit of {MAX_CLASSES}"
        raise FeatureError(f"{problem}; if it is a quantity, {remedy}", column=y.name)
    if y.dtype.is_integer() and classes.len() > max(_FEW_CLASSES, frame[y.name].count() / 2):
        problem = f"the target has {classes.len()} whole numbers in {frame[y.name].count()} rows, too many for classes"
        raise FeatureError(f"{problem}; if it is a quantity, {remedy}, and if not, cast it to text", column=y.name)
    values = classes.to_list()
    event = spelled_as(event, values)
    if event is not None and (len(values) != 2 or event not in values):
        raise FeatureError(
            f"`event` must be one of the target's two values; got {event!r} and {quote(values)}", column=y.name
        )
    binary = event is not None or (kind_of(y.dtype) in ("number", "boolean") and values == [0, 1])
    if event is not None and event == values[0]:
        classes = classes.reverse()
    # A 0/1 target is its own code, which spares a search.
    code = y.value.cast(pl.Int8) if binary and event is None else position(y, classes).cast(pl.Int8)
    codes = frame.select(code.fill_null(-1)).to_series().to_numpy()
    return Labels("binary" if binary else "classes", classes, codes)


def spelled_as(event: Event | None, values: list[Any]) -> Event | None:
    """The event as the target's `values` spell it."""
    if not isinstance(event, str) or event in values:
        return event
    return by_spelling(value for value in values if isinstance(value, str)).get(plain_word(event), event)


def _advice(labels: Labels, kinds: Collection[TargetKind]) -> str:
    if labels.classes is None:
        return "is continuous; compare it with a threshold or, if its values are classes, cast it to an integer"
    if labels.classes.len() == 2:
        first, second = labels.classes
        return f"holds {quote(labels.classes)}; say which is the event, with event={first!r} or event={second!r}"
    found = f"has {labels.classes.len()} classes ({quote(labels.classes)})"
    as_amount = " or, if it is a quantity, cast it to Float64" if "continuous" in kinds else ""
    return f"{found}; compare it with one of them{as_amount}"


def is_event(outcomes: pl.Series, event: Event | None, non_event: Event | None = None) -> pl.Series:
    """Null where the outcome is not known. Unlike a fit, a young month may well hold one class or none.

    Only a `non_event` that is known from the fit can tell a sample without events from one that misspells them.
    """
    values = outcomes.drop_nulls().unique().sort().to_list()
    if len(values) > 2 and kind_of(outcomes.dtype) == "text" and isinstance(event, str):
        outcomes, event = (
            outcomes.to_frame("y").select(plain_spelling(pl.col("y").cast(pl.String)))["y"],
            plain_word(event),
        )
        values = outcomes.drop_nulls().unique().sort().to_list()
    wanted = 1 if event is None else spelled_as(event, values)
    others = [value for value in values if value != wanted]
    if len(others) > 1 or any(value != 0 if event is None else _is_text(value) != _is_text(event) for value in others):
        allowed = "0 and 1, or Booleans" if event is None else f"the event {event!r} and one other value"
        raise FeatureError(f"the target must hold {allowed}, as at fit; got {quote(values)}")
    found = [value for value in values if value == wanted]
    if others and not found and non_event is not None and others[0] != spelled_as(non_event, values):
        raise FeatureError(f"the target must hold {event!r} or {non_event!r}, as at fit; got {quote(values)}")
    return outcomes == found[0] if found else outcomes != outcomes


def _is_text(value: object) -> bool:
    return isinstance(value, str)
