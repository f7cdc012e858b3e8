"""Plain, immutable data that can be saved: the options of a step and what it learns."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, TypeVar, dataclass_transform

Value = TypeVar("Value")

RECORDS: dict[str, type["Record"]] = {}
"""Every record that has been defined, by its tag. Loading a file builds no other class."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False, field_specifiers=(field,))
class Record:
    """Every subclass is a frozen, keyword-only dataclass. Its name and its fields are part of the saved format."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        RECORDS[tag_of(cls)] = cls

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in contents(self).items())})"


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("polars_fe.")


def tag_of(cls: type) -> str:
    """What stands for a class in a saved file. Ours have their bare names, so that they may move between modules."""
    return cls.__name__ if is_ours(cls) else f"{cls.__module__}.{cls.__qualname__}"


def contents(record: Record) -> dict[str, Any]:
    """The fields of a record, by name."""
    return {name: getattr(record, name) for name in _field_names(type(record))}


def once_for_each_class(function: Callable[[Any], Value]) -> Callable[[Any], Value]:
    """`functools.cache`, whose annotations refuse the class of a record."""
    return cache(function)


@once_for_each_class
def _field_names(cls: Any) -> list[str]:
    return [entry.name for entry in fields(cls)]
