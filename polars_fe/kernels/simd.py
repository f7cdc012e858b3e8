"""The innermost loop of a search by cells, written as vector instructions: LLVM would not keep it in registers itself.

It compares a tile of queries with a block of points, in Float32.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK = 32
TILE = 8 if binding.get_host_cpu_features().get("avx512f") else 3
"""As many queries as leave every sum of a tile in a register."""

_FLOAT, _BITS = ir.FloatType(), ir.IntType(BLOCK)
_VECTOR = ir.VectorType(_FLOAT, BLOCK)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{BLOCK}f32"), vectors)


def _spread(builder: Any, array: Any, index: Any) -> Any:
    """A vector whose every lane is `array[index]`."""
    empty, lanes = ir.Constant(_VECTOR, ir.Undefined), ir.VectorType(ir.IntType(32), BLOCK)
    first = builder.insert_element(empty, builder.load(builder.gep(array, [index])), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(lanes, None))


def _compare_with(add_term: Callable[[Any, Any, Any, Any], Any]) -> Any:
    def compare(_: Any, planes: Any, block: Any, weights: Any, limits: Any, sums: Any, masks: Any) -> Any:
        """Whether any sum over `planes[block]` is within its query's limit. If so it writes `sums`, and their bits.

        `planes` is (blocks, planes, BLOCK), `weights` (planes, TILE) and `sums` (TILE, BLOCK).
        """

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            places = (0, 2, 3, 4, 5)
            arrays = [context.make_array(signature.args[at])(context, builder, arguments[at]) for at in places]
            planes, weights, limits, sums, masks = (array.data for array in arrays)
            count = builder.extract_value(arrays[0].shape, 1)
            integer, first = count.type, builder.mul(arguments[1], count)
            vectors, sums = (builder.bitcast(each, _VECTOR.as_pointer()) for each in (planes, sums))
            slots = [cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for _ in range(TILE)]
            with cgutils.for_range(builder, count) as loop:
                points = builder.load(builder.gep(vectors, [builder.add(first, loop.index)]), align=4, typ=_VECTOR)
                row = builder.mul(loop.index, integer(TILE))
                for query, slot in enumerate(slots):
                    weight = _spread(builder, weights, builder.add(row, integer(query)))
                    builder.store(add_term(builder, builder.load(slot), points, weight), slot)
            totals, bits, found = [builder.load(slot) for slot in slots], [], _BITS(0)
            for query, total in enumerate(totals):
                within = builder.fcmp_ordered("<=", total, _spread(builder, limits, integer(query)))
                bits.append(builder.bitcast(within, _BITS))
                found = builder.or_(found, bits[-1])
            found = builder.icmp_unsigned("!=", found, _BITS(0))
            with builder.if_then(found, likely=False):
                for query, total in enumerate(totals):
                    builder.store(total, builder.gep(sums, [integer(query)]), align=4)
                    builder.store(bits[query], builder.gep(masks, [integer(query)]))
            return found

        return types.boolean(planes, types.int64, weights, limits, sums, masks), generate

    return intrinsic(compare)


products_within = _compare_with(lambda builder, total, points, weight: _call(builder, "fmuladd", points, weight, total))
gaps_within = _compare_with(
    lambda builder, total, points, value: builder.fadd(total, _call(builder, "fabs", builder.fsub(points, value)))
)
