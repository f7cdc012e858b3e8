"""A step's options: checked against their annotations, with the roles of the columns that they name."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, fields, replace
from typing import Any, ClassVar, Self

import polars as pl

from polars_fe.columns.dtypes import NUMBERS, Kind
from polars_fe.columns.names import Columns, Schema, as_list, check_choice
from polars_fe.columns.target import Labels, TargetKind, read_labels
from polars_fe.errors import error_context
from polars_fe.records import Record, contents
from polars_fe.step.options import checked
from polars_fe.step.roles import Delay, Role, options_with


class NotSaved(Record):
    """What a loaded step holds in place of a Python object."""

    name: str

    def __repr__(self) -> str:
        return f"<{self.name}, not saved>"


class Settings(Record):
    """What a step says of itself before it meets rows. Its fields are its options."""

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
    """Whether it drops training rows."""
    cross_fits: ClassVar[bool] = False
    """Whether a training row's output is made from the labels of other rows."""
    by_column: ClassVar[bool] = False
    """Whether it can be fitted and applied on some of its columns, apart from the rest."""
    costly: ClassVar[bool] = False
    """Whether a fit should keep its outputs, rather than compute them for each read."""
    fills: ClassVar[bool] = False
    """Whether it fills gaps with what it learned, and so leaves a column that was empty at fit as it is."""
    parses: ClassVar[bool] = False
    """Whether `transform` takes every kind that it `accepts`, whichever the fit saw."""
    matches_values: ClassVar[bool] = False
    """Whether it only matches `columns` with levels or cuts, which it does at the precision that they come in."""

    def check(self) -> None:
        """Refuse options that do not hold together."""

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        """Refuse options that do not suit these columns, whose presence and kinds have been checked."""

    def __post_init__(self) -> None:
        with error_context(self.verb):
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
    def made_labels(self) -> list[str]:
        """The outputs that are outcomes, whether or not a step takes them as its target."""
        return []

    @property
    def delay(self) -> Delay | None:
        """When its `made_labels` are known, if that is after their row's time."""
        return None

    @property
    def reads_whole_rows(self) -> bool:
        """Whether its training outputs depend on every column, since it tells rows apart by what they hold."""
        return False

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
