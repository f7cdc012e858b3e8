"""What the columns that a step's options name are for, and the roles that a pipeline declares for all its steps."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum, auto
from typing import Annotated, Any, get_args, get_origin

from polars_fe.columns.names import Columns, as_list, is_expression, plain_names
from polars_fe.columns.target import Event
from polars_fe.errors import FeatureError
from polars_fe.protocol.options import Names, allows, checked, hints_of
from polars_fe.records import Record, contents, once_for_each_class


class Role(Enum):
    """Marks an option that names columns: `exposure: Annotated[str, fe.Role.WEIGHT]`.

    The options `target`, `weight`, `by`, `time`, `using` and `fold_by` have their roles unmarked, if they hold names.
    """

    TARGET = auto()
    """The outcome. Only the fit reads it."""
    WEIGHT = auto()
    """How many rows a row stands for. Only the fit reads it."""
    KEY = auto()
    """The row's group."""
    TIME = auto()
    """The order of the rows."""
    INPUT = auto()
    """Further columns that the outputs are made from."""
    FOLD = auto()
    """Keeps rows together in cross-fitting. Only the fit reads it."""

    __hash__ = object.__hash__  # That of an Enum runs in Python.


_BY_NAME = {
    "target": Role.TARGET,
    "weight": Role.WEIGHT,
    "by": Role.KEY,
    "time": Role.TIME,
    "using": Role.INPUT,
    "fold_by": Role.FOLD,
}


@dataclass(frozen=True)
class Roles:
    """The columns that one step's options name, by what they are for."""

    by_role: Mapping[Role, list[str]]
    keys: list[str]
    """The columns of the groups, and then the time."""
    beside: list[str]
    """What `transform` reads besides the step's `columns`."""
    labels: list[str]
    """The target and the weight."""
    fit_only: list[str]
    """The labels and the ids of the folds, which `transform` does not read."""

    @classmethod
    def of(cls, by_role: Mapping[Role, list[str]]) -> "Roles":
        def named(*roles: Role) -> list[str]:
            return _distinct(by_role, roles)

        keys, labels = named(Role.KEY, Role.TIME), named(Role.TARGET, Role.WEIGHT)
        beside, fit_only = named(Role.INPUT, Role.KEY, Role.TIME), named(Role.TARGET, Role.WEIGHT, Role.FOLD)
        return cls(by_role, keys, beside, labels, fit_only)

    @property
    def target(self) -> str | None:
        return next(iter(self.by_role.get(Role.TARGET, ())), None)

    @property
    def weight(self) -> str | None:
        return next(iter(self.by_role.get(Role.WEIGHT, ())), None)

    def named(self, *roles: Role) -> list[str]:
        """The columns that have any of these roles."""
        return _distinct(self.by_role, roles)

    def inputs(self, columns: Sequence[str]) -> list[str]:
        """What `transform` reads, if the step works on these `columns`."""
        return list(dict.fromkeys([*columns, *self.beside]))


def _distinct(by_role: Mapping[Role, list[str]], roles: Sequence[Role]) -> list[str]:
    names: list[str] = []
    for role in roles:
        names += by_role.get(role, ())
    return list(dict.fromkeys(names))


def names_by_role(step: Record) -> dict[Role, list[str]]:
    """The columns that a step's options name. A selector names none until the step meets a frame."""
    found: dict[Role, list[str]] = {}
    for option, role in roles_of(type(step)).items():
        choice = getattr(step, option)
        if isinstance(choice, str | list | tuple):
            found.setdefault(role, []).extend(name for name in as_list(choice) if isinstance(name, str))
    return found


def choices(step: Record, role: Role) -> dict[str, Columns]:
    """The step's options of this role that hold names or a selector."""
    found = {}
    for option in options_with(type(step), role):
        value = getattr(step, option)
        if isinstance(value, str | list | tuple) or is_expression(value):
            found[option] = value
    return found


def options_with(cls: Any, role: Role) -> list[str]:
    """The options of a step's class that have this role."""
    return _options_by_role(cls).get(role, [])


@once_for_each_class
def _options_by_role(cls: Any) -> dict[Role, list[str]]:
    found: dict[Role, list[str]] = {}
    for option, role in roles_of(cls).items():
        found.setdefault(role, []).append(option)
    return found


@once_for_each_class
def roles_of(cls: Any) -> dict[str, Role]:
    """The role of each option of a step's class that has one."""
    found = {}
    for option in fields(cls):
        role = next(_marks(hints_of(cls)[option.name]), None)
        if role is None and allows(cls, option.name, ["a name"]) | allows(cls, option.name, "a name"):
            role = _BY_NAME.get(option.name)
        if role is not None:
            found[option.name] = role
    return found


def _marks(hint: Any) -> Iterator[Role]:
    for part in get_args(hint):
        if isinstance(part, Role) and get_origin(hint) is Annotated:
            yield part
        else:
            yield from _marks(part)


def left_open(cls: Any, given: Collection[str]) -> tuple[str, ...]:
    """The options of a step that a pipeline may fill."""
    options = [option for option, role in roles_of(cls).items() if role not in (Role.KEY, Role.INPUT)]
    return tuple(option for option in [*options, *["event"] * hasattr(cls, "event")] if option not in given)


class DeclaredColumns(Record):
    """See `Pipeline`."""

    target: str | None = None
    event: Event | None = None
    weight: str | None = None
    ids: Names | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        for name, value in contents(self).items():
            if value is not None:
                object.__setattr__(self, name, checked(type(self), name, plain_names(value)))
        if self.target is not None and self.target in [self.weight, *self.identifiers]:
            raise FeatureError("is the target, so it cannot also be the weight, an id or the time", column=self.target)

    @property
    def identifiers(self) -> list[str]:
        """The ids and the time: no labels, but no features either."""
        return [*as_list(self.ids), *as_list(self.time)]

    @property
    def names(self) -> list[str]:
        return [*as_list(self.target), *as_list(self.weight), *self.identifiers]

    def options_for(self, cls: Any, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options that a step takes from here: those that it has, and that are not among `given`."""
        taken: dict[str, Any] = {}
        if not self.names and self.event is None:
            return taken
        for role, name in [(Role.TARGET, self.target), (Role.WEIGHT, self.weight), (Role.TIME, self.time)]:
            taken |= dict.fromkeys(options_with(cls, role), name)
        for option in options_with(cls, Role.FOLD) if self.ids else ():
            # A user's option may hold only one name, or only a list.
            forms = [self.ids, as_list(self.ids), as_list(self.ids)[0]]
            taken[option] = next(form for form in forms if allows(cls, option, form))
        # The event is a value of the declared target, so it says nothing of another.
        targets = [plain_names(given.get(option, self.target)) for option in options_with(cls, Role.TARGET)]
        targets = [each for each in targets if each is not None and not is_expression(each)]
        if hasattr(cls, "event") and targets and self.target in (None, *targets):
            taken["event"] = self.event
        return {option: value for option, value in taken.items() if value is not None and option not in given}

    def merged(self, other: "DeclaredColumns") -> "DeclaredColumns":
        """What either declares, and the ids of both."""
        roles = contents(self)
        for role, theirs in contents(other).items():
            ours = roles[role]
            if ours is None or theirs is None or ours == theirs:
                roles[role] = theirs if ours is None else ours
            elif role == "ids":
                roles[role] = list(dict.fromkeys([*as_list(ours), *as_list(theirs)]))
            else:
                problem = f"the first declares {role}={ours!r} and the second {role}={theirs!r}"
                raise FeatureError(f"{problem}; declare one, and give the other to the steps that need it")
        return DeclaredColumns(**roles)

    def describe(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in contents(self).items() if value is not None)
