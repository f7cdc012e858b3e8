"""A verb as an expression: in its native form where it has one, and otherwise as a call of the frame verb."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import SCALARS, kind_of
from polars_fe.columns.names import Schema, as_list, as_selector, col, free_name, scratch_name
from polars_fe.engine.eager import fit_and_apply
from polars_fe.engine.keys import KeyOptions, named_keys
from polars_fe.errors import error_context
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.bases.column import ColumnStep
from polars_fe.protocol.call import Call
from polars_fe.protocol.outputs import unplanned_error
from polars_fe.protocol.roles import Role, choices
from polars_fe.protocol.step import Step, changed, learns
from polars_fe.runtime.callbacks import CHECK, map_columns
from polars_fe.runtime.frames import frame_of
from polars_fe.runtime.unstable import is_scalar, keeps_length, with_dtype

_NATIVE_LIMIT = 400
"""How many times a native expression may name columns. Each verb of a chain multiplies that number."""
_FIELD = "pl.field("
"""How polars prints a field of a struct, which `Expr.meta` overlooks."""
_ELEMENT = "element()"
_UNREPEATABLE = re.compile(
    r"\.(sample|shuffle|rank|sort_by|arg_sort\w*|(arg_)?unique\w*|value_counts|(top|bottom)_k\w*|approx_\w+|set_\w+)\("
    rf'|\.mode\(\)(?!\.min\()|\.python_udf\(\)(?!\.alias\("{CHECK}"\))'
)
"""What is random, leaves its order or its ties open, or runs Python other than our own checks."""


def on_expression(step: Step[Any], expr: pl.Expr, computing: KeyOptions) -> pl.Expr:
    """`computing` are the step's options that compute a key, which is named once the frame's columns are known."""
    wildcard = expr.meta.has_multiple_outputs()
    if not computing:
        return with_dtype(expr, partial(_on_column, step, {}, wildcard))
    # In `.agg()`, the keys of the groups are matched only by name.
    read = [name for parts in computing.values() for part in parts for name in _names_read(part)]
    everything = [cs.all() | cs.by_name(read, require_all=False)]

    def build(x: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        def with_keys(_: str, schema: Schema) -> pl.Expr:
            with error_context(step.verb):
                named, keys = named_keys(computing, schema)
            return _on_column(changed(step, **named), keys, wildcard, x, dtype)

        return _with_name_and_schema(x, everything, with_keys)

    return with_dtype(expr, build)


def _names_read(part: object) -> list[str]:
    return part.meta.root_names() if isinstance(part, pl.Expr) else []


def _on_column(step: Step[Any], keys: Mapping[str, pl.Expr], wildcard: bool, x: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """`keys` are the computed ones. With `wildcard`, `x` is one of the columns that a selector matched."""
    is_alone = not (step.traits.reads_whole_rows or any(choices(step, role) for role in Role))
    if is_alone and x.meta.is_column():  # Asking polars for the schema would take longer than all the rest.
        return _expression(step, Column(x.meta.output_name(), x, dtype), {}, keys)
    others = as_selector([*step.roles.keys, *step.roles.fit_only])
    for choice in [*choices(step, Role.INPUT).values(), *choices(step, Role.KEY).values()]:
        others |= as_selector(choice)
    others = cs.all() if step.traits.reads_whole_rows else others

    def named(name: str, schema: Schema) -> pl.Expr:
        # As on a frame, a selector passes over the step's keys and labels.
        with error_context(step.verb):
            roles = Call(step, []).resolve(schema)[0].roles if wildcard else None
        if roles is not None and name not in keys and name in [*roles.keys, *roles.fit_only]:
            return x
        return _expression(step, Column(name, x, dtype), schema, keys)

    return _with_name_and_schema(x, [others, *(key.alias(name) for name, key in keys.items())], named)


def _expression(step: Step[Any], x: Column, others: Schema, keys: Mapping[str, pl.Expr]) -> pl.Expr:
    # A computed input may bear the name of a key without being that key.
    is_no_key = x.name in keys or (x.name in step.roles.keys and not x.expr.meta.is_column())
    name = free_name(x.name, others) if is_no_key else x.name
    fields = x.dtype.to_schema() if isinstance(x.dtype, pl.Struct) and not isinstance(step, ColumnStep) else None
    own = pl.Schema(fields or {name: x.dtype})
    schema = {**others, **own}
    step, columns = Call(step.narrowed(columns=own), list(own)).bind(schema)
    output = step.outputs(schema, columns, None)[0]
    result_name = step.output_name(x.name) if isinstance(step, ColumnStep) else output.name
    read = [*step.roles.inputs(columns), *step.roles.fit_only]
    if step.traits.reads_whole_rows:
        read = [other for other, dtype in others.items() if kind_of(dtype) in SCALARS]
    beside = [other for other in read if other not in own]
    with error_context(step.verb, x.name):
        native = step.native(x) if isinstance(step, ColumnStep) else None
        if native is not None and _may_repeat(x.expr, native):
            return native.cast(output.dtype).alias(result_name)
        is_learning = step.traits.ordered or learns(step, schema, columns)
    slot, inputs = free_name("input", schema), {other: keys.get(other, col(other)) for other in beside}

    def apply(step: Step[Any], batch: pl.DataFrame, apart: bool = False) -> pl.Series:
        values = batch.drop_in_place(slot)
        frame = frame_of([*(values.struct.unnest() if fields else [values.alias(name)]), *batch])
        result = fit_and_apply(Call(step, columns), frame, streaming=False, apart=apart)
        planned = step.outputs(frame.schema, columns, None)[0].name
        if planned not in result.columns:
            raise unplanned_error([each for each in result.columns if each not in frame.columns], step.verb)
        return result[planned]

    in_groups = getattr(type(step), "in_groups", ColumnStep.in_groups) is not ColumnStep.in_groups and not beside
    # In `struct.with_fields`, polars takes only what it knows to keep the rows, which `explode` is not.
    if (step.traits.fits_apart or in_groups) and _FIELD not in (text := str(x.expr)):
        result = _all_groups_at_once(step, apply, {slot: x.expr, **inputs}, output.dtype)
        result = _for_arrays(result, x.expr) if _ELEMENT in text else result
    else:
        result = map_columns(
            step.verb, partial(apply, step), {slot: x.expr, **inputs}, output.dtype, rowwise=not is_learning
        )
    return (result.first() if not beside and is_scalar(x.expr) else result).alias(result_name)


def _may_repeat(x: pl.Expr, native: pl.Expr) -> bool:
    """Whether polars may repeat the input: that must be cheap, and give the same values in the same order each time."""
    text = str(x)
    fields = str(native).count(_FIELD) if _FIELD in text else 0
    return len(native.meta.root_names()) + fields <= _NATIVE_LIMIT and not _UNREPEATABLE.search(text)


def _all_groups_at_once(
    step: Step[Any], apply: Callable[..., pl.Series], inputs: Mapping[str, pl.Expr], dtype: pl.DataType
) -> pl.Expr:
    """Under `.over()` and `.agg()`, Python is called once with a list for each group."""
    group = scratch_name("group", [*inputs, *step.roles.named(*Role)])

    def call(lists: pl.DataFrame) -> pl.Series:
        sizes, values = _unpacked(lists.to_series())
        rows = values.struct.unnest() if len(inputs) > 1 else values.to_frame()
        rows.columns = list(inputs)
        result = apply(step, rows) if len(sizes) == 1 or rows.is_empty() else of_groups(rows, sizes[sizes > 0])
        return _in_lists(result.cast(dtype), sizes)

    def of_groups(rows: pl.DataFrame, sizes: Integers) -> pl.Series:
        groups = pl.Series(group, np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes))
        if step.traits.fits_apart:
            return apply(changed(step, by=[group, *as_list(cast(Any, step).by)]), rows.hstack([groups]), apart=True)
        if (result := cast(ColumnStep[Any], step).in_groups(rows.to_series().alias(""), groups)) is not None:
            return result
        starts = np.cumsum(sizes) - sizes
        return pl.concat(apply(step, rows.slice(*part)) for part in zip(starts.tolist(), sizes.tolist(), strict=True))

    fields = [expr.alias(str(index)) for index, expr in enumerate(inputs.values())]
    packed = (pl.struct(fields) if len(fields) > 1 else fields[0]).implode()
    return map_columns(step.verb, call, {"rows": packed}, pl.List(dtype), rowwise=True).explode(empty_as_null=False)


def _for_arrays(result: pl.Expr, x: pl.Expr) -> pl.Expr:
    """`arr.eval` also takes only what it knows to keep the rows, and it knows that of `gather`."""
    rows = pl.element().is_null().cum_count() - 1
    # polars cannot tell for the result of an earlier verb, which holds `pl.element()` in a struct.
    is_gathered = re.search(rf'\.gather\(\[?{re.escape(str(rows))}\]?\)(\.alias\("[^"]*"\))*$', str(x))
    return result.gather(rows) if not x.meta.root_names() and (is_gathered or keeps_length(x)) else result


def _unpacked(lists: pl.Series) -> tuple[Integers, pl.Series]:
    """The length of each list, and all their values."""
    if lists.len() == 1:
        return np.array([(values := lists[0]).len()]), values
    return lists.list.len().to_numpy().astype(np.int64), lists.explode(empty_as_null=False)


def _in_lists(values: pl.Series, sizes: Integers) -> pl.Series:
    if len(sizes) == 1:
        return values.alias("").implode()
    import pyarrow as pa

    is_foreign = values.dtype in (pl.Int128, pl.UInt128)  # Arrow has no such integers.
    flat = (values.cast(pl.String) if is_foreign else values).rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    return pl.Series(pa.LargeListArray.from_arrays(np.append(0, np.cumsum(sizes)), flat)).cast(pl.List(values.dtype))


def _with_name_and_schema(x: pl.Expr, columns: Sequence[pl.Expr], build: Callable[[str, Schema], pl.Expr]) -> pl.Expr:
    """`build(name, schema)`, once polars knows what `x` is called and which of `columns` exist."""

    def unpack(_: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        own, *others = cast(pl.Struct, dtype).fields
        (name,) = cast(pl.Struct, own.dtype).to_schema()
        return build(name, {field.name: field.dtype for field in others})  # type: ignore[misc]

    return with_dtype(pl.struct(pl.struct(x).alias("__fe_input"), *columns), unpack)
