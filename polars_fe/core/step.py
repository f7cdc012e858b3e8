"""The step protocol: what a verb must say about itself to work on every surface."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import polars as pl

from polars_fe.core.cluster import Cluster
from polars_fe.core.columns import Column, Columns, Schema, as_list, check_choice
from polars_fe.core.dtypes import NUMBERS, Kind
from polars_fe.core.errors import FeatureError, blame
from polars_fe.core.frames import Frame
from polars_fe.core.options import checked
from polars_fe.core.records import Record, contents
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


@dataclass(frozen=True)
class Context:
    """What a step may know of the pipeline around it."""

    earlier: Sequence["Fitted[Any]"] = ()
    labels: Collection[str] = ()
    """Every target and weight column of the pipeline."""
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

    Options are checked against their annotations. These names mean the same on every verb: `by` and `time` are keys;
    `using` are further inputs; `target`, `event`, `weight` and `fold_by` are read only at fit.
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

    # What a verb supplies.

    def check(self) -> None:
        """Refuse options that do not hold together."""

    def default_columns(self, schema: Schema, context: Context) -> list[str] | None:
        """The columns to take when a pipeline gives none."""
        return None

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        """Refuse options that do not suit these columns, whose presence and kinds have been checked."""

    def outputs(self, schema: Schema, columns: Sequence[str], state: State | None) -> list[Output]:
        """The columns written. `state` is None before the fit, which only happens unless `fits_when_called`."""
        return []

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
        """Whether a LazyFrame is fitted at once: because the outputs depend on the data, or the fit reads none."""
        return False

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
            if self.using_option is not None:
                check_choice(self.using_option)
            if not self.lost_options:
                self.check()

    @property
    def verb(self) -> str:
        return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower()

    @property
    def key_columns(self) -> list[str]:
        return self._columns_in("by", "time")

    @property
    def label_columns(self) -> list[str]:
        return self._columns_in("target", "weight")

    @property
    def fit_only_columns(self) -> list[str]:
        return self._columns_in("target", "weight", "fold_by")

    @property
    def using_option(self) -> Columns | None:
        return getattr(self, "using", None)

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
        return list(dict.fromkeys([*columns, *self._columns_in("using"), *self.key_columns]))

    def read_labels(self, frame: pl.DataFrame) -> Labels:
        """The target and weights of a frame that holds `label_columns`."""
        options = {name: getattr(self, name, None) for name in ("target", "event", "weight")}
        return read_labels(frame, kinds=self.targets, **options)

    def options_by_column(self) -> dict[str, Mapping[str, Any]]:
        return {name: value for name in self.per_column if isinstance(value := getattr(self, name), Mapping)}

    def only_for(self, columns: Collection[str]) -> Self:
        """This step without the options that are meant for other columns."""
        options = self.options_by_column().items()
        return self.changed(**{name: {key: each[key] for key in each if key in columns} for name, each in options})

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

    def _columns_in(self, *options: str) -> list[str]:
        return list(dict.fromkeys(name for option in options for name in as_list(getattr(self, option, None))))
