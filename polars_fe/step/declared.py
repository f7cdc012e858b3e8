"""The columns that a pipeline declares once, for all its steps."""

from collections.abc import Collection, Mapping
from typing import Any

from polars_fe.columns.names import as_list
from polars_fe.columns.target import Event
from polars_fe.errors import FeatureError
from polars_fe.records import Record, contents
from polars_fe.step.options import Names, allows, checked
from polars_fe.step.protocol import Step
from polars_fe.step.roles import Role, options_with


def left_open(cls: type[Step[Any]], given: Collection[str]) -> frozenset[str]:
    """The options of a step that a pipeline may fill."""
    options = {"event"} if hasattr(cls, "event") else set()
    for role in (Role.TARGET, Role.WEIGHT, Role.TIME, Role.FOLD):
        options.update(options_with(cls, role))
    return frozenset(options.difference(given))


class DeclaredColumns(Record):
    """See `Pipeline`."""

    target: str | None = None
    event: Event | None = None
    weight: str | None = None
    ids: Names | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        for name, value in contents(self).items():
            object.__setattr__(self, name, checked(type(self), name, value))
        if self.target is not None and self.target in [self.weight, *self.identifiers]:
            raise FeatureError("is the target, so it cannot also be the weight, an id or the time", column=self.target)

    @property
    def identifiers(self) -> list[str]:
        """The ids and the time: no labels, but no features either."""
        return [*as_list(self.ids), *as_list(self.time)]

    @property
    def names(self) -> list[str]:
        return [*as_list(self.target), *as_list(self.weight), *self.identifiers]

    def options_for(self, cls: type[Step[Any]], given: Mapping[str, Any]) -> dict[str, Any]:
        """The options that a step takes from here: those that it has, and that are not among `given`."""
        taken: dict[str, Any] = {}
        for role, name in [(Role.TARGET, self.target), (Role.WEIGHT, self.weight), (Role.TIME, self.time)]:
            taken |= dict.fromkeys(options_with(cls, role), name)
        for option in options_with(cls, Role.FOLD) if self.ids else ():
            # A user's option may hold only one name, or only a list.
            forms = [self.ids, as_list(self.ids), as_list(self.ids)[0]]
            taken[option] = next(form for form in forms if allows(cls, option, form))
        # The event is a value of the declared target, so it says nothing of another.
        targets = [given.get(option, self.target) for option in options_with(cls, Role.TARGET)]
        if hasattr(cls, "event") and any(each is not None and self.target in (None, each) for each in targets):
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
