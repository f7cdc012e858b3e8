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
from polars_fe.kernels.lanes import ACROSS, LANES, QUARTER

_FLOAT, _FLAG, _PLACE, _WHOLE = ir.DoubleType(), ir.IntType(1), ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(_FLOAT, LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, is_mask: bool, width: int) -> None:
        super().__init__(f"{'Mask' if is_mask else 'Lanes'}{width}")
        self.is_mask, self.width = is_mask, width


_LANES, _MASK = partial(_Vector, False), partial(_Vector, True)


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLAG if kind.is_mask else _FLOAT, kind.width))


def _define(function: Callable[..., Any], result: Any, wanted: list[Any], generate: Callable[..., Any]) -> None:
    """`generate` gets the builder and the `wanted` arguments, and then any dtype as LLVM's type.

    `_LANES` and `_MASK` are as wide as the vectors that are given, and a number is spread over them.
    """
    is_operator = not function.__module__.startswith("polars_fe")

    def width_of(given: Any) -> int:
        return next((each.width for each in given if isinstance(each, _Vector)), 0)

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, given: Any, keywords: Any) -> Any:
            if is_operator and not width_of(given):
                return None  # An operator on other types is numba's own.
            own = result(width_of(given) or LANES) if result in (_LANES, _MASK) else result
            return own(*map(types.unliteral, given))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for value, given, kind in zip(values, signature.args, [*wanted, None], strict=False):
            if kind is None:
                value = context.get_value_type(given.dtype)
            elif kind is types.int64:
                value = context.cast(builder, value, given, kind)
            elif not isinstance(given, _Vector):
                number = context.cast(builder, value, given, types.float64)
                value = _vector_of(builder, [number] * (width_of(signature.args) or LANES))
            arguments.append(value)
        made = generate(builder, *arguments)
        return context.get_dummy_value() if result is types.void else made

    infer_global(function)(Typing)
    pairs = [[_Vector, _Vector], [_Vector, types.Number], [types.Number, _Vector]]
    for sides in [[types.VarArg(types.Any)]] if not is_operator else [[_Vector]] if len(wanted) == 1 else pairs:
        lower_builtin(function, *sides)(lower)


def _vector_of(builder: Any, numbers: list[Any]) -> Any:
    vector = ir.VectorType(numbers[0].type, len(numbers))(ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, _PLACE(lane))
    return vector


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _load(builder: Any, address: Any, element: Any = _FLOAT) -> Any:
    kind = ir.VectorType(element, LANES)
    values = builder.load(builder.inttoptr(address, kind.as_pointer()), align=1, typ=kind)
    return (builder.sitofp if isinstance(element, ir.IntType) else builder.fpext)(values, _FLOATS)


def _load_across(builder: Any, address: Any, step: Any) -> Any:
    first = builder.inttoptr(address, _FLOAT.as_pointer())
    places = [builder.gep(first, [builder.mul(step, _WHOLE(lane))]) for lane in range(ACROSS)]
    return _vector_of(builder, [builder.load(each, typ=_FLOAT) for each in places])


def _store(builder: Any, values: Any, address: Any, element: Any = _FLOAT) -> None:
    kind = ir.VectorType(element, values.type.count)
    builder.store(builder.fptrunc(values, kind), builder.inttoptr(address, kind.as_pointer()), align=1)


def _quarter(builder: Any, values: Any, at: Any) -> Any:
    """The selects fold away once `at` is a constant, as it is in an unrolled loop."""
    found = None
    for each in range(4):
        places = ir.VectorType(_PLACE, QUARTER)(list(range(each * QUARTER, (each + 1) * QUARTER)))
        own = builder.shuffle_vector(values, values, places)
        found = own if found is None else builder.select(builder.icmp_signed("==", at, _WHOLE(each)), own, found)
    return found


def _mask_of(builder: Any, bits: Any) -> Any:
    """A test in each lane, since only AVX-512 is quick to take bits for a mask as they are."""
    own = ir.VectorType(_WHOLE, LANES)([1 << lane for lane in range(LANES)])
    return builder.icmp_unsigned("==", builder.and_(_vector_of(builder, [bits] * LANES), own), own)


def _bits_of(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _WHOLE)


def _fetch_early(builder: Any, address: Any) -> None:
    for_reading, into_every_cache, as_data = map(_PLACE, (0, 3, 1))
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
_define(lanes.load_across, _LANES(ACROSS), [types.int64] * 2, _load_across)
_define(lanes.store, types.void, [_LANES, types.int64], _store)
_define(lanes.spread, _LANES, [_LANES], lambda builder, values: values)
_define(lanes.quarter, _LANES(QUARTER), [_LANES, types.int64], _quarter)
_define(lanes.where, _LANES, [_MASK, _LANES, _LANES], ir.IRBuilder.select)
_define(lanes.mask_of, _MASK, [types.int64], _mask_of)
_define(lanes.ones, types.int64, [types.int64], ir.IRBuilder.ctpop)
_define(lanes.bits_of, types.int64, [_MASK], _bits_of)
_define(lanes.count, types.int64, [_MASK], lambda builder, mask: builder.ctpop(_bits_of(builder, mask)))
_define(abs, _LANES, [_LANES], lambda builder, x: _call(builder, f"fabs.v{x.type.count}f64", x.type, x))
for _name in ("and_", "or_"):
    _define(getattr(operator, _name), _MASK, [_MASK] * 2, getattr(ir.IRBuilder, _name))
for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _LANES, [_LANES] * 2, getattr(ir.IRBuilder, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define(getattr(operator, _name), _MASK, [_LANES] * 2, partial(_compare, _sign))
