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
from polars_fe.kernels.tiers import would_compile
from polars_fe.ops.core import FLAG, FLOAT, Alike, Apply, Case, Cast, Constant, Op
from polars_fe.ops.simpler import NoForm
from polars_fe.ops.walk import Lowering

_CODES = {"+": codes.ADD, "-": codes.SUBTRACT, "*": codes.MULTIPLY, "/": codes.DIVIDE, "abs": codes.ABS}
_CODES |= {"<": codes.LESS, "=": codes.EQUAL, "or": codes.OR, "fill": codes.FILL, "clip": codes.CLIP}
_KINDS = {pl.Float64: FLOAT64, pl.Float32: FLOAT32, pl.Boolean: codes.FLAGS}
_LONG = 2**17
_NO_PLACES = frozen(np.empty(0, np.uint32))


def computed(op: Op, columns: Sequence[pl.Series], places: pl.Series | None, first: int) -> list[pl.Series] | None:
    """An operation whose `Alike` leaves stand for these columns, or None where polars should compute it.

    `places` has each row's group, which counts from the `first` of a column's learned values.
    """
    import pyarrow as pa

    rows, kind, program = columns[0].len(), _KINDS.get(type(op.dtype)), _Program(len(columns), first)
    if kind is None or op.may_be_nan or not rows or not would_compile(rows * len(columns)):
        return None
    if places is None and rows > _LONG:  # There polars is as fast, and takes memory that it has just freed.
        return None
    try:
        if not program(op.operands[0] if kind == FLOAT32 and isinstance(op, Cast) else op):
            return None
    except NoForm:
        return None
    tables = np.empty((len(program.tables), len(columns), max((each.shape[1] for each in program.tables), default=1)))
    for table, values in zip(tables, program.tables, strict=True):
        table[:] = values
    dtype = {FLOAT64: pa.float64, FLOAT32: pa.float32, codes.FLAGS: pa.bool_}[kind]()
    # Arrow's pool hands back memory that was used before. New memory costs more than the arithmetic.
    sizes = (rows + 63) // 64 * 8, (rows + 63) // 64 * 8 * dtype.bit_width
    buffers = [(pa.allocate_buffer(sizes[0]), pa.allocate_buffer(sizes[1])) for _ in columns]
    addresses = np.array([(bits.address, values.address) for bits, values in buffers])
    nulls = np.zeros(len(columns), np.int64)
    groups = _NO_PLACES if places is None else frozen(places.to_numpy())
    Numbers(columns).run(codes.run_program, np.array(program.instructions), tables, groups, kind, addresses, nulls)
    arrays = [pa.Array.from_buffers(dtype, rows, *each) for each in zip(buffers, nulls.tolist(), strict=True)]
    # As one struct they leave Arrow in half the time.
    return pl.Series(pa.StructArray.from_arrays(arrays, map(str, range(len(arrays))))).struct.unnest().get_columns()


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
