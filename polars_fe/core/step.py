"""The step protocol: what a verb must say about itself to work on every surface."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import polars as pl

from polars_fe.core.cluster import Cluster
from polars_fe.core.columns import Column, Columns, Schema, as_list, check_choice
from polars_fe.core.dtypes import NUMBERS, Kind
from polars_fe.core.errors import FeatureError, blame
from polars_fe.core.frames import Frame
from polars_fe.core.options import checked
from polars_fe.core.records import Record, contents
from polars_fe.core.roles import Reach, Role, options_with
from polars_fe.core.target import Labels, TargetKind, read_labels

if TYPE_CHECKING:
    from polars_fe.core.fitted import Fitted

State = TypeVar("State")


class Output(NamedTuple):
    """A column that a step writes."""

    name: str
    dtype: pl.DataType
    replaces: str | None = None
    """The column whose place it takes. Without one it is added at the end."""
    source: str | None = None
    """The one of the step's `columns` that it is made from. Without one it is made from them all."""
    reads: tuple[str, ...] | None = None
    """In place of `source`, for an output of several columns: every input that it depends on."""
    after: tuple[str, ...] = ()
    """The earlier outputs of the same step that it is made from. `reads` then covers their inputs too."""


@dataclass(frozen=True)
class Context:
    """What a step may know of the pipeline around it."""

    earlier: Sequence["Fitted[Any]"] = ()
    received: Mapping[int, Frame] = field(default_factory=dict)
    """The training rows as they reached those of the `earlier` steps that say `refitted_later`, by position."""
    labels: Collection[str] = ()
    """What a selector skips: the targets, the columns that those are made from, weights, ids and the time."""
    carried: Collection[str] = ()
    """The `labels` that must go on past this step: not the sources of a target that has been made."""
    empty: Collection[str] = ()
    """The columns in which every value is missing."""
    in_pipeline: bool = False
    """Whether the fitted step will meet other rows."""
    report: Callable[[float], None] = lambda share: None
    """Tells the progress bar which share of this step is done."""
    cluster: Cluster | None = None
    """The machines that read the frame, if this one does not."""


class NotSaved(Record):
    """What a loaded step holds in place of a Python object."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, not saved>"


class Step(Record, Generic[State]):
    """A verb: its fields are its options, and `State` is the plain data that it learns.

    Options are checked against their annotations. Those that name columns have a `Role`.
    """

    accepts: ClassVar[frozenset[Kind]] = NUMBERS
    """The kinds of column that `columns` may be."""
    targets: ClassVar[frozenset[TargetKind]] = frozenset({"binary"})
    """The kinds of target that it takes, if it has that option."""
    per_column: ClassVar[tuple[str, ...]] = ()
    """The options that may be a dict by column."""
    object_options: ClassVar[tuple[str, ...]] = ()
    """The options that may hold a Python object, such as an estimator. Only `fit` may use it, as it is not saved."""
    sorts_columns: ClassVar[bool] = False
    """Whether it takes `columns` in the order of their names, because another order could break a tie otherwise."""
    ordered: ClassVar[bool] = False
    """Whether a row's result depends on the rows before or after it."""
    drops_rows: ClassVar[bool] = False
    """Whether `transform_training` does."""
    drops_others: ClassVar[bool] = False
    """Whether it removes columns that are not among its `columns`; `removed` says which."""
    cross_fits: ClassVar[bool] = False
    """Whether a training row's output is made from the labels of other rows."""
    refits_earlier: ClassVar[bool] = False
    """Whether its fit wants `Context.received`."""
    fills: ClassVar[bool] = False
    """Whether it fills gaps with what it learned, and so leaves a column that was empty at fit as it is."""
    parses: ClassVar[bool] = False
    """Whether `transform` takes every kind that it `accepts`, whichever the fit saw."""
    matches_values: ClassVar[bool] = False
    """Whether it only matches `columns` with levels or cuts, which it does at the precision that they come in."""

    # What a verb supplies.

    def check(self) -> None:
        """Refuse options that do not hold together."""

    def default_columns(self, schema: Schema, context: Context) -> list[str] | None:
        """The columns to take when a pipeline gives none."""
        return None

    @classmethod
    def uses_weight(cls, options: Mapping[str, Any]) -> bool:
        """Whether a step with these options can take the weight that its pipeline declares."""
        return True

    def skipped(self, context: Context) -> Collection[str]:
        """The columns of the pipeline that its selectors leave out."""
        return context.labels

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        """This step with the options that it takes from earlier ones."""
        return self

    def check_no_columns(self) -> None:
        """Refuse a choice that matches no column, if it would be wrong to do nothing then."""

    @property
    def reach(self) -> Reach:
        return Reach.NEARBY if self.ordered or self.named(Role.KEY) else Reach.OWN

    @property
    def refitted_later(self) -> bool:
        """Whether a later step may want the rows that this one was fitted on, to fit it again by folds."""
        return False

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        """Refuse options that do not suit these columns, whose presence and kinds have been checked."""

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        """The columns written. `state` is None before the fit, which only happens unless `fits_when_called`."""
        return []

    def planned_outputs(self, schema: Schema, columns: Sequence[str]) -> list[Output]:
        """The outputs as far as they are known before the fit. Their dtypes need not be right."""
        return [] if self.fits_when_called(schema, columns) else self.outputs(schema, columns, None)

    def passed(self, columns: Sequence[str], state: State | None) -> Sequence[str]:
        """The columns that it chooses, and leaves as they are."""
        return ()

    def dropped(self, columns: Sequence[str], state: State | None) -> Collection[str]:
        """The columns removed, besides those that an output replaces."""
        return ()

    def removed(self, schema: Schema, columns: Sequence[str], state: State) -> Collection[str]:
        """`dropped`, once fitted, for the frame that `transform` receives."""
        return self.dropped(columns, state)

    def needed(self, columns: Sequence[str], state: State) -> list[str]:
        """Those of `input_columns` that `transform` still demands after the fit: not one that it only drops."""
        return self.input_columns(columns)

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether the columns of its result depend on the data, so that a LazyFrame must be fitted at once."""
        return False

    def learns(self, schema: Schema, columns: Sequence[str]) -> bool:
        """Whether its fit reads rows, outside a pipeline."""
        return True

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> State:
        """Learn plain data: records, lists, dicts, scalars, arrays, Series and DataFrames."""
        raise NotImplementedError

    def transform(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """Add the outputs to the plan. Arranging and dropping columns, working ones included, is done afterwards."""
        return frame

    def transform_training(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        """`transform` for the rows that were fitted, where they differ. They may now come in another order."""
        return self.transform(frame, fitted)

    def inverse(self, frame: pl.LazyFrame, fitted: "Fitted[State]") -> pl.LazyFrame:
        raise FeatureError("has no inverse; call `inverse_transform` on just the steps that do, as `pipe.steps[i]`")

    def table(self, fitted: "Fitted[State]") -> pl.DataFrame:
        """What was learned, for people."""
        return pl.DataFrame({"column": fitted.columns}, schema={"column": pl.String})

    def native(self, x: Column, schema: Schema) -> pl.Expr | None:
        """Learning and applying as one polars expression, if there is one. `schema` holds the keys."""
        return None

    # What every verb gets.

    def __post_init__(self) -> None:
        with blame(self.verb):
            for name, value in contents(self).items():
                if name not in self.lost_options:
                    object.__setattr__(self, name, checked(type(self), name, value))
            for choice in self.choices(Role.INPUT).values():
                check_choice(choice)
            if not self.lost_options:
                self.check()

    @property
    def verb(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    def choices(self, role: Role) -> dict[str, Columns]:
        """The options of this role that hold names or a selector."""
        options = {option: getattr(self, option) for option in options_with(type(self), role)}
        return {option: value for option, value in options.items() if isinstance(value, str | list | tuple | pl.Expr)}

    def named(self, *roles: Role) -> list[str]:
        """The columns that have these roles."""
        choices = [choice for role in roles for choice in self.choices(role).values()]
        return list(dict.fromkeys(name for each in choices if not isinstance(each, pl.Expr) for name in as_list(each)))

    @property
    def target_column(self) -> str | None:
        return next(iter(self.named(Role.TARGET)), None)

    @property
    def weight_column(self) -> str | None:
        return next(iter(self.named(Role.WEIGHT)), None)

    @property
    def key_columns(self) -> list[str]:
        return self.named(Role.KEY, Role.TIME)

    @property
    def label_columns(self) -> list[str]:
        return self.named(Role.TARGET, Role.WEIGHT)

    @property
    def fit_only_columns(self) -> list[str]:
        return self.named(Role.TARGET, Role.WEIGHT, Role.FOLD)

    @property
    def lost_options(self) -> list[str]:
        """The options whose objects were left behind by `save`."""
        return [name for name in self.object_options if isinstance(getattr(self, name), NotSaved)]

    def without_objects(self) -> Self:
        """This step as it is saved. An expression stays, so that saving refuses it."""
        options = {name: getattr(self, name) for name in self.object_options}
        return self.changed(
            **{
                name: NotSaved(name=getattr(value, "__name__", type(value).__name__))
                for name, value in options.items()
                if not isinstance(value, str | int | float | pl.Expr | NotSaved | None)
            }
        )

    def input_columns(self, columns: Sequence[str]) -> list[str]:
        """What `transform` reads."""
        return list(dict.fromkeys([*columns, *self.named(Role.INPUT, Role.KEY, Role.TIME)]))

    def sources(self, output: Output, columns: Sequence[str]) -> Sequence[str]:
        """The columns that an output is made from."""
        if output.reads is not None:
            return output.reads
        return self.input_columns(columns if output.source is None else [output.source])

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        """The target and weights of a frame that holds `label_columns`."""
        event = getattr(self, "event", None) if self.target_column else None
        return read_labels(frame, target=self.target_column, event=event, weight=self.weight_column, kinds=self.targets)

    def options_by_column(self) -> dict[str, Mapping[str, Any]]:
        return {name: value for name in self.per_column if isinstance(value := getattr(self, name), Mapping)}

    def only_for(self, columns: Collection[str]) -> Self:
        """This step without the options that are meant for other columns."""
        options = self.options_by_column().items()
        return self.changed(**{name: {key: each[key] for key in each if key in columns} for name, each in options})

    def only_making(self, outputs: Collection[str]) -> Self:
        """This step without the options that serve other outputs, if it can leave them out."""
        return self

    def changed(self, **options: Any) -> Self:
        return replace(self, **options) if options else self

    def describe(self, columns: object = None) -> str:
        """The call that makes this step, without the options left at their defaults."""
        defaults = {entry.name: entry.default for entry in fields(self)}
        options = [
            f"{name}={value!r}"
            for name, value in contents(self).items()
            if defaults[name] is MISSING or repr(value) != repr(defaults[name])
        ]
        return f"{self.verb}({', '.join(options if columns is None else [repr(columns), *options])})"

    def __repr__(self) -> str:
        return self.describe()
