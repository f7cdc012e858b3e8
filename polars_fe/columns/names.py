"""Naming, choosing and reading columns. Names are always literal."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any, TypeGuard

import polars as pl
import polars.selectors as cs

from polars_fe.columns.dtypes import Kind, kind_of
from polars_fe.columns.misreading import Header
from polars_fe.errors import FeatureError, quote, raise_all
from polars_fe.runtime.frames import no_rows

Columns = str | pl.Expr | Sequence[str | pl.Expr]
"""A name, a polars selector, or a list of either."""

Schema = Mapping[str, pl.DataType]

_CONVERSIONS: dict[tuple[Kind, Kind], str] = {
    ("text", "date"): "parse_dates",
    ("text", "number"): "parse_numbers or an encoder",
    ("boolean", "number"): "`.cast(pl.Int8)`",
    ("date", "number"): "derive_date_parts",
    ("datetime", "number"): "derive_date_parts",
    ("zoned datetime", "number"): "derive_date_parts",
    ("duration", "number"): "`.dt.total_days()` or the like",
}

_MOST_HINTS = 20


def col(name: str) -> pl.Expr:
    """`pl.col`, except that `*` and `^a$` are names rather than patterns."""
    return cs.by_name(name).as_expr() if is_pattern(name) else pl.col(name)


def is_pattern(name: str) -> bool:
    return name == "*" or name.startswith("^")


def as_list(names: str | Iterable[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def free_name(name: str, taken: Container[str]) -> str:
    """`name`, with underscores added until it is not taken."""
    while name in taken:
        name += "_"
    return name


def as_selector(columns: Columns) -> cs.Selector:
    """The selector of those columns that exist."""
    parts = parts_of_choice(columns)
    selector = cs.by_name([part for part in parts if isinstance(part, str)], require_all=False)
    for part in parts:
        if isinstance(part, pl.Expr):
            selector |= part.meta.as_selector()
    return selector


def plain_names(choice: Any) -> Any:
    """The value of an option that names columns, with "x" in place of each `pl.col("x")`."""
    if isinstance(choice, list | tuple) and is_expression(choice):
        return [plain_names(part) for part in choice]
    return choice.meta.output_name() if isinstance(choice, pl.Expr) and choice.meta.is_column() else choice


def is_expression(choice: object) -> bool:
    """Whether it is a polars expression, or a list with one."""
    if isinstance(choice, list | tuple):
        return any(issubclass(kind, pl.Expr) for kind in set(map(type, choice)))
    return isinstance(choice, pl.Expr)


def parts_of_choice(columns: Columns) -> Sequence[str | pl.Expr]:
    return [columns] if isinstance(columns, str | pl.Expr) else columns


def is_choice(part: object) -> TypeGuard[str | pl.Expr]:
    """Whether it is a name or a selector, rather than an expression that computes something."""
    return isinstance(part, str) or (isinstance(part, pl.Expr) and part.meta.is_column_selection())


def check_choice(columns: object) -> Columns:
    """Refuse what is not a choice of columns, and copy a list so that the caller may change theirs."""
    if is_choice(columns):
        return columns
    if isinstance(columns, Iterable) and not isinstance(columns, pl.DataFrame | Mapping):
        parts = list(columns)
        if all(map(is_choice, parts)):
            return parts
    raise FeatureError(f"columns must be a name, a list of names or a selector; got {quote([columns])}")


def resolve(columns: Columns, schema: Schema, *, skip: Collection[str] = ()) -> list[str]:
    """The names that `columns` stands for, which must exist. Only a selector leaves out `skip`."""
    chosen = names_in(columns, schema, skip=skip)
    check_present(chosen, schema)
    return chosen


def is_selector(columns: Columns | None) -> bool:
    """Whether the columns are found by a rule, rather than named."""
    return is_expression(plain_names(columns))


def names_in(columns: Columns, schema: Schema, *, skip: Collection[str] = ()) -> list[str]:
    """`resolve`, except that a named column may be absent."""
    chosen: list[str] = []
    named: list[str] = []
    for part in plain_names(parts_of_choice(columns)):
        if isinstance(part, str):
            chosen.append(part)
            named.append(part)
        else:
            chosen += [name for name in _expand(part, schema) if name not in skip]
    if len(set(named)) < len(named):
        ((name, times),) = Counter(named).most_common(1)
        raise FeatureError(f"is listed {times} times; name it once", column=name)
    return list(dict.fromkeys(chosen))


def resolve_some(columns: Columns, schema: Schema, *, skip: Collection[str] = ()) -> list[str]:
    """`resolve` for a report or a chart, which has nothing to show without a column."""
    names = resolve(check_choice(columns), schema, skip=skip)
    if not names:
        raise FeatureError(f"{columns} matches no column; choose at least one")
    return names


_last_expansion: tuple[pl.Expr, object, Sequence[str]] = cs.empty(), None, ()
"""A fit asks for the columns of one selector and schema several times, and so does a loop over frames."""


def _expand(selector: pl.Expr, schema: Schema) -> list[str]:
    global _last_expansion
    rows, (last_selector, last_rows, names) = no_rows(schema), _last_expansion
    try:
        if rows is not last_rows or not selector.meta.eq(last_selector):
            names = rows.select(selector).collect_schema().names()
            _last_expansion = selector, rows, names
        return list(names)
    except pl.exceptions.ColumnNotFoundError as error:
        check_present(re.findall(r'^"(.*)" not found', str(error)), schema)
        raise FeatureError(f"the selector names a column that is not in the frame: {error}".splitlines()[0]) from None


def single_outputs(expr: pl.Expr, schema: Schema) -> dict[str, pl.Expr]:
    """An expression for each column that `expr` gives, by the name of that column."""
    if not expr.meta.has_multiple_outputs():
        return {expr.meta.output_name(raise_if_undetermined=False) or "": expr}
    names = _expand(expr, schema)
    if is_choice(expr):
        return {name: col(name) for name in names}
    return {name: pl.struct(expr).struct[place] for place, name in enumerate(names)}


def check_present(names: Iterable[str], schema: Schema) -> None:
    raise_all(absence_errors(names, schema))


def check_kinds(names: Iterable[str], schema: Schema, accepted: Collection[Kind]) -> None:
    raise_all(kind_errors(names, schema, accepted))


def absence_errors(
    names: Iterable[str], schema: Schema, frame: str = "the frame", *, for_command: bool = False
) -> list[FeatureError]:
    absent = [name for name in dict.fromkeys(names) if name not in schema]
    if not absent:
        return []
    header = Header(schema)
    errors: list[FeatureError] = []
    for name in absent:
        # Finding a likely name is slow in a wide frame.
        close = difflib.get_close_matches(name, schema, n=1) if len(errors) < _MOST_HINTS else []
        misread = header.misreading_of(name) or (None if close else header.doubt)
        others = "" if errors else f", or choose from {quote(schema, 10)}"
        hint = f"did you mean {close[0]!r}?" if close else f"add it{others}"
        if misread:
            hint = f"{misread.sign} {misread.command_remedy if for_command else misread.remedy}"
        errors.append(FeatureError(f"is not in {frame}; {hint}", column=name))
        errors[-1].cause = misread.cause if misread else None
    return errors


def kind_errors(names: Iterable[str], schema: Schema, accepted: Collection[Kind]) -> list[FeatureError]:
    errors = []
    for dtype, alike in by_dtype([name for name in names if name in schema], schema).items():
        if kind_of(dtype) not in accepted:
            wanted = " or ".join(sorted(set(accepted) - {"null"}))
            remedy = f"convert it{_conversion(kind_of(dtype), accepted)} or leave it out"
            errors += [FeatureError(f"is {dtype}, but must be {wanted}; {remedy}", column=name) for name in alike]
    return errors


def by_dtype(names: Iterable[str], schema: Schema) -> dict[pl.DataType, list[str]]:
    """The columns in groups of one dtype, so that what depends on the dtype alone is done once for each group."""
    groups: dict[pl.DataType, list[str]] = {}
    group: list[str] = []
    last = None
    for name in names:
        if schema[name] is not last:
            last = schema[name]
            group = groups.setdefault(last, [])
        group.append(name)
    return groups


def _conversion(kind: Kind, accepted: Collection[Kind]) -> str:
    ways = [way for (source, result), way in _CONVERSIONS.items() if source == kind and result in accepted]
    return f" with {' or '.join(ways)}," if ways else ""


def scratch_name(purpose: str, taken: Container[str]) -> str:
    """A name for a working column."""
    return free_name(f"__fe_{purpose}", taken)


def quoted_name(name: str) -> str:
    """As a formula of `derive` names the column."""
    return '"' + name.replace('"', '""') + '"'
