"""Plain, immutable data that can be saved: the options of a step and what it learns."""

from dataclasses import dataclass, field, fields
from typing import Any, dataclass_transform

USERS_RECORDS: dict[str, type["Record"]] = {}
"""The records that are defined outside the library, by `full_name`. Ours are in `storage/tags.py`."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False, field_specifiers=(field,))
class Record:
    """Every subclass is a frozen, keyword-only dataclass. Its fields are part of the saved format."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)
        if not is_ours(cls):
            USERS_RECORDS[full_name(cls)] = cls

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in contents(self).items())})"


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("polars_fe.")


def full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def contents(record: Record) -> dict[str, Any]:
    """The fields of a record, by name."""
    return {entry.name: getattr(record, entry.name) for entry in fields(record)}  # type: ignore[arg-type]
