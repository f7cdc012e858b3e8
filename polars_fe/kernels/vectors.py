"""Teaching numba the lanes of `lanes.py` and the addresses of `arrays.py`, in LLVM's instructions for any processor."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

from polars_fe.kernels import arrays, lanes
from polars_fe.kernels.lanes import LANES

_FLOATS, _FLAGS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(1), LANES)
_BITS, _WHOLE = ir.IntType(LANES), ir.IntType(64)


class _Vector(types.Type):  # type: ignore[misc]
    pass


_LANES, _MASK = _Vector("Lanes"), _Vector("Mask")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _LANES else _FLAGS)


def _define(function: Callable[..., Any], result: Any, wanted: list[Any], generate: Callable[..., Any]) -> None:
    """`generate` gets the builder and the `wanted` arguments. A number is spread over the lanes.

    A dtype may follow them, which `generate` gets as the vector type.
    """

    is_operator = not function.__module__.startswith("polars_fe")

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, keywords: Any) -> Any:
            if is_operator and not any(isinstance(each, _Vector) for each in given):
                return None  # An operator on other types is numba's own.
            return result(*map(types.unliteral, given))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for value, given, kind in zip(values, signature.args, [*wanted, None], strict=False):
            if kind is None:
                arguments.append(ir.VectorType(context.get_value_type(given.dtype), LANES))
            elif kind == _LANES and given != _LANES:
                arguments.append(_spread(builder, context.cast(builder, value, given, types.float64)))
            else:
                arguments.append(context.cast(builder, value, given, kind))
        made = generate(builder, *arguments)
        return context.get_dummy_value() if result == types.void else made

    infer_global(function)(Typing)
    if not is_operator:
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return
    for sides in [[_Vector]] if len(wanted) == 1 else [[_Vector] * 2, [_Vector, types.Number], [types.Number, _Vector]]:
        lower_builtin(function, *sides)(lower)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _load(builder: Any, address: Any, kind: Any = _FLOATS) -> Any:
    values = builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)
    return (builder.sitofp if isinstance(kind.element, ir.IntType) else builder.fpext)(values, _FLOATS)


def _store(builder: Any, values: Any, address: Any, kind: Any = _FLOATS) -> None:
    builder.store(builder.fptrunc(values, kind), builder.inttoptr(address, kind.as_pointer()), align=1)


def _bits_of(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, _BITS), _WHOLE)


def _fetch_early(builder: Any, address: Any) -> None:
    for_reading, into_every_cache, as_data = map(ir.IntType(32), (0, 3, 1))
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    _call(builder, "prefetch.p0", ir.VoidType(), pointer, for_reading, into_every_cache, as_data)


@type_callable(arrays.array_at)  # type: ignore[untyped-decorator]
def _type_of_array(context: Any) -> Any:
    return lambda address, count, dtype: types.Array(dtype.dtype, 1, "C")


@lower_builtin(arrays.array_at, types.Integer, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _array_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, count = (context.cast(builder, values[at], signature.args[at], types.intp) for at in (0, 1))
    array, size = context.make_array(signature.return_type)(context, builder), signature.return_type.dtype.bitwidth // 8
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=[count], strides=[count.type(size)], itemsize=size, meminfo=None)
    return array._getvalue()


def _compare(comparison: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(comparison, left, right)


_define(arrays.fetch_early, types.void, [types.int64], _fetch_early)
_define(lanes.load, _LANES, [types.int64], _load)
_define(lanes.store, types.void, [_LANES, types.int64], _store)
_define(lanes.spread, _LANES, [_LANES], lambda builder, values: values)
_define(lanes.where, _LANES, [_MASK, _LANES, _LANES], ir.IRBuilder.select)
_define(lanes.mask_of, _MASK, [types.int64], lambda builder, bits: builder.bitcast(builder.trunc(bits, _BITS), _FLAGS))
_define(lanes.bits_of, types.int64, [_MASK], _bits_of)
_define(lanes.count, types.int64, [_MASK], lambda builder, mask: builder.ctpop(_bits_of(builder, mask)))
_define(abs, _LANES, [_LANES], lambda builder, values: _call(builder, f"fabs.v{LANES}f64", _FLOATS, values))
_define(operator.invert, _MASK, [_MASK], ir.IRBuilder.not_)
for _name in ("and_", "or_"):
    _define(getattr(operator, _name), _MASK, [_MASK] * 2, getattr(ir.IRBuilder, _name))
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _LANES, [_LANES] * 2, getattr(ir.IRBuilder, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _MASK, [_LANES] * 2, partial(_compare, _sign))
