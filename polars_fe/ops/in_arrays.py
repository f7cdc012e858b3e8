"""Operations on columns in memory, as a program for one kernel. It gives the bits of `in_polars`.

polars makes a whole column of every partial result, and each column costs it an expression.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_fe.columns.numbers import Numbers
from polars_fe.kernels import program as codes
from polars_fe.kernels.arrays import Floats, frozen
from polars_fe.kernels.spans import FLOAT32, FLOAT64
from polars_fe.kernels.tiers import numba_is_loaded
from polars_fe.ops.core import FLAG, FLOAT, Alike, Apply, Case, Cast, Constant, Op
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.walk import Lowering

_CODES = {"+": codes.ADD, "-": codes.SUBTRACT, "*": codes.MULTIPLY, "/": codes.DIVIDE, "abs": codes.ABS}
_CODES |= {"<": codes.LESS, "=": codes.EQUAL, "or": codes.OR, "fill": codes.FILL, "clip": codes.CLIP}
_KINDS = {pl.Float64: FLOAT64, pl.Float32: FLOAT32, pl.Boolean: codes.FLAGS}
_BYTES_SHARED = 2**21
"""Short columns share their memory up to this size, since each piece takes a while to hand to polars."""
_NO_PLACES = frozen(np.empty(0, np.uint32))


def computed(op: Op, columns: pl.DataFrame, places: pl.Series | None, first: int) -> list[pl.Series] | None:
    """An operation whose `Alike` leaves stand for these columns, or None where polars should compute it.

    `places` has each row's group, which counts from the `first` of a column's learned values.
    """
    (rows, width), kind = columns.shape, _KINDS.get(type(op.dtype))
    if kind is None or op.may_be_nan or not rows or not numba_is_loaded():
        return None
    program = _Program(width, first)
    try:
        if not program(op.operands[0] if kind == FLOAT32 and isinstance(op, Cast) else op):
            return None
    except NoForm:
        return None
    tables = np.empty((len(program.tables), width, max((each.shape[1] for each in program.tables), default=1)))
    for table, values in zip(tables, program.tables, strict=True):
        table[:] = values
    made, groups = _NewColumns(rows, width, kind), _NO_PLACES if places is None else frozen(places.to_numpy())
    Numbers(columns).run(codes.run_program, np.array(program.instructions), tables, groups, kind, made.addresses)
    return made.columns()


class _NewColumns:
    """Memory in which a kernel writes columns: at their `addresses`, Arrow's bits and values."""

    def __init__(self, rows: int, width: int, kind: int) -> None:
        import pyarrow as pa

        self._dtype = {FLOAT64: pa.float64, FLOAT32: pa.float32, codes.FLAGS: pa.bool_}[kind]()
        self._rows, self._stride = rows, (rows + 63) // 64 * 64
        bits, size = self._stride // 8, self._stride // 8 * self._dtype.bit_width
        most, addresses = max(_BYTES_SHARED // size, 1), (list[int](), list[int]())
        self._buffers = []
        for start in range(0, width, most):
            count = min(most, width - start)
            # Arrow's pool hands back memory that was used before. New memory costs more than the arithmetic.
            valid, values = pa.allocate_buffer(count * bits), pa.allocate_buffer(count * size)
            self._buffers.append((valid, values))
            addresses[0].extend(range(valid.address, valid.address + valid.size, bits))
            addresses[1].extend(range(values.address, values.address + values.size, size))
        self.addresses = np.array(addresses)

    def columns(self) -> list[pl.Series]:
        import pyarrow as pa

        columns = []
        for valid, values in self._buffers:
            length = 8 * valid.size - self._stride + self._rows
            shared = pl.Series(pa.Array.from_buffers(self._dtype, length, [valid, values]))
            columns += [shared.slice(start, self._rows) for start in range(0, length, self._stride)]
        return columns


class _Program(Lowering[int]):
    """The form of an operation is its register."""

    def __init__(self, columns: int, first: int) -> None:
        super().__init__()
        self._columns, self._first = columns, first
        self.instructions: list[tuple[int, int, int, int]] = []
        self.tables: list[Floats] = []

    def form(self, op: Op, operands: Sequence[int]) -> int | None:
        match op:
            case Alike(values=None):
                return 0
            case Apply(function="value"):
                return operands[0]
            case _ if op.dtype != FLOAT and op.dtype != FLAG:
                raise NoForm("")
            case Cast(dtype=pl.Float64()):
                return operands[0]
            case Alike(values=pl.Series() as values) if op.dtype == FLOAT:
                table = values.to_numpy().reshape(self._columns, -1)
                return (
                    self._learned(codes.CONSTANT, table)
                    if op.is_constant
                    else self._learned(codes.PICK, table[:, self._first :])
                )
            case Constant():
                return self._learned(codes.CONSTANT, np.array([[op.item]], np.float64))
            case Case():
                result = operands[-1]
                for condition, chosen in zip(operands[-3::-2], operands[-2::-2], strict=True):
                    result = self._add(codes.CHOOSE, condition, chosen, result)
                return result
            case Apply() if op.operands[0].dtype not in (FLOAT, FLAG):
                raise NoForm("")
            case Apply(function="missing"):
                no, yes = (self._learned(codes.CONSTANT, np.array([[flag]])) for flag in (0.0, 1.0))
                return self._add(codes.CHOOSE, self._add(codes.EQUAL, operands[0], operands[0]), no, yes)
            case Apply(function=">"):
                return self._add(codes.LESS, operands[1], operands[0])
            case Apply() if op.function in _CODES and (op.function == "clip" or len(operands) < 3):
                return self._add(_CODES[op.function], *operands)
        raise NoForm("")

    def _learned(self, code: int, table: Floats) -> int:
        self.tables.append(table)
        return self._add(code, len(self.tables) - 1)

    def _add(self, code: int, a: int, b: int = 0, c: int = 0) -> int:
        self.instructions.append((code, a, b, c))
        return len(self.instructions)
