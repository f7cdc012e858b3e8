"""The facts about a step that the engine goes by, in place of knowing any verb."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from polars_fe.columns.dtypes import NUMBERS, Kind
from polars_fe.columns.target import TargetKind


class Reach(Enum):
    """The rows whose values make a row's output."""

    OWN = auto()
    EARLIER = auto()
    """Only those of strictly earlier times."""
    OWN_AND_EARLIER = auto()
    NEARBY = auto()
    """Its own and some others, later ones too: its group, or its neighbours."""


class Delay(NamedTuple):
    """When a label is known: once these lengths of time have passed, one after the other, since its row's `time`."""

    time: str
    lengths: tuple[str | float, ...]
    is_open_ended: bool = False
    """Whether it may be known later still."""


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What the engine must know of a step. A class states its traits beside its bases, and inherits the others.

    A trait that depends on the options is stated as a function of the step.

    >>> class Shout(fe.StatelessStep, accepts={"text"}, costly=lambda step: step.slowly):
    ...     slowly: bool = False
    >>> Shout(slowly=True).traits.costly
    True
    """

    # What it takes.
    accepts: Set[Kind] = NUMBERS
    """The kinds of column that `columns` may be."""
    targets: frozenset[TargetKind] = frozenset({"binary"})
    """The kinds of target that it takes, if it has that option."""
    per_column: tuple[str, ...] = ()
    """The options that may be a dict by column."""
    sorts_columns: bool = False
    """Whether it takes `columns` in the order of their names, because another order could break a tie differently."""
    takes_label_sources: bool = False
    """Whether its selector also takes the columns that a target was made from."""

    # What it does with the values.
    reads_values: bool = True
    """False for a step that only renames, chooses or drops."""
    moves_values: bool = False
    """Whether it only moves values around, so that its result has the dtype that it is given, not that of the fit."""
    keeps_codes: bool = False
    """Whether integer codes are still codes after it. They are by default if it `moves_values`."""
    matches_values: bool = False
    """Whether it only matches `columns` with levels or cuts, which it does at the precision that they come in."""
    encodes: bool = False
    """Whether it reads every column as levels, also one of integers."""
    fills: bool = False
    """Whether it fills gaps with what it learned, and so leaves a column that was empty at fit as it is."""
    parses: bool = False
    """Whether `transform` takes every kind of column that it `accepts`, whichever the fit saw."""

    # Which columns it leaves.
    lists_outputs: bool = False
    """Whether its options name its outputs. Its `outputs` may then get an empty schema, if no dtype is wanted."""
    selects: bool = False
    """Whether it chooses among its columns, and leaves those that are `needed` as they are."""
    drops_for_good: bool = False
    """Whether a column that it drops stays away after a `FinalStep`, which gives the other columns back."""
    drops_others: bool = False
    """Whether it drops every column but some, also one that its fit never saw."""

    # Which rows it reads.
    ordered: bool = False
    """Whether a row's result depends on the rows before or after it."""
    reach: Reach = Reach.OWN
    """By default `NEARBY` for a step that is `ordered` or has keys."""
    reads_other_rows: bool = False
    """Whether `transform` of a row needs the rest of its frame. By default it does if the step is `ordered`."""
    drops_rows: bool = False
    """Whether it drops training rows."""
    differs_in_training: bool = False
    """Whether its `build` treats the training rows differently. It may then read the columns of the fit."""
    reads_whole_rows: bool = False
    """Whether its training outputs depend on every column, because it tells rows apart by what they hold."""

    # Labels.
    learns_from_target: bool = False
    """Whether a training row's own target has a part in what becomes of that row. By default, if it has a target."""
    cross_fits: bool = False
    """Whether a training row's output is made from the labels of other rows."""
    made_labels: Sequence[str] = ()
    """The outputs that are outcomes, whether or not a step takes them as its target."""
    delay: Delay | None = None
    """When its `made_labels` are known, if that is after their row's time."""

    # How a fit may run it.
    by_column: bool = False
    """Whether it can be fitted and applied on some of its columns, apart from the rest."""
    columns_alike: bool = False
    """Of a `StatelessStep` or `StatisticStep`: whether `operate` goes by a column's dtype, and never its name."""
    fits_apart: bool = False
    """Whether one fit can serve all the groups of `.over()`. They come as one more key of `by`; see `Context.apart`."""
    costly: bool = False
    """Whether a fit should keep its outputs, rather than compute them for each read."""
