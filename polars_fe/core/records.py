"""Plain, immutable data that can be saved: the options of a step and what it learns."""

from dataclasses import dataclass, field, fields
from typing import Any, dataclass_transform

RECORDS: dict[str, type["Record"]] = {}
"""The only classes that loading a file may build, by saved name."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False, field_specifiers=(field,))
class Record:
    """Every subclass is a frozen, keyword-only dataclass. Its name and fields are part of the saved format."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        name = saved_name(cls)
        # A module may define its class again, as a notebook does when a cell is run twice.
        if name in RECORDS and RECORDS[name].__module__ != cls.__module__:
            raise TypeError(f"{RECORDS[name].__module__} already has a record saved as {name!r}; choose another name")
        RECORDS[name] = cls

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in contents(self).items())})"


def saved_name(cls: type) -> str:
    """Our own classes may move between modules; users' classes must not shadow them."""
    return cls.__name__ if cls.__module__.startswith("polars_fe.") else f"{cls.__module__}.{cls.__qualname__}"


def contents(record: Record) -> dict[str, Any]:
    """The fields of a record, by name."""
    return {entry.name: getattr(record, entry.name) for entry in fields(record)}  # type: ignore[arg-type]
