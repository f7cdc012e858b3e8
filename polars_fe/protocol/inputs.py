"""Reading a step's inputs as they were at fit, whichever dtypes a reader has guessed since."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import Kind, kind_of
from polars_fe.columns.levels import as_written, exactly, pick
from polars_fe.columns.names import Schema, absence_errors, kind_errors
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, quote, raise_all
from polars_fe.protocol.roles import Roles
from polars_fe.protocol.traits import Traits
from polars_fe.runtime.callbacks import map_columns, raise_where

CONVERTIBLE: set[tuple[Kind, Kind]] = {("date", "datetime"), ("datetime", "date"), ("number", "boolean")}
"""From the first to the second, for the values that this does not change. Booleans also become integers."""


class Mismatch(NamedTuple):
    """An input of another kind than at fit, which is allowed only if it has no values."""

    verb: str
    x: Column
    fitted: pl.DataType

    def error(self, values: pl.Series | None = None) -> FeatureError:
        examples = "" if values is None else f" ({quote(values)})"
        problem = f"was {self.fitted} at fit but is now {self.x.dtype}{examples}; convert it"
        if kind_of(self.fitted) == "text" and self.x.dtype.is_numeric():
            problem += ". To keep leading zeros, read the file with schema_overrides=pipe.schema"
        return FeatureError(problem, verb=self.verb, column=self.x.name)

    @property
    def shown(self) -> pl.Expr:
        """The values for a message. polars cannot pack objects in a struct."""
        return pl.when(~self.x.missing).then(pl.lit("...")) if self.x.dtype == pl.Object else self.x.value


def no_values(mismatches: Sequence[Mismatch]) -> pl.Expr:
    """True on every row, unless the plan meets values in those columns: then it raises one error for all."""

    def call(batch: pl.DataFrame) -> pl.Series:
        columns = zip(mismatches, (each.drop_nulls() for each in batch), strict=True)
        raise_all([mismatch.error(values) for mismatch, values in columns if values.len()])
        return pl.repeat(True, batch.height, eager=True)

    inputs = {str(place): each.shown for place, each in enumerate(mismatches)}
    return map_columns("transform", call, inputs, pl.Boolean(), rowwise=True)


class Readings(NamedTuple):
    """How a step reads the inputs whose dtypes differ from those of its fit."""

    converted: dict[str, pl.Expr]
    mismatched: list[Mismatch]
    left: list[str]
    """Those that a fill leaves as they are."""

    @property
    def expressions(self) -> dict[str, pl.Expr]:
        if not self.mismatched:
            return self.converted
        first_row = (~no_values(self.mismatched)).cast(pl.UInt32)
        nulls = {each.x.name: pick(pl.Series([None], dtype=each.fitted), first_row) for each in self.mismatched}
        return self.converted | nulls


class Reader(Protocol):
    """A step, as far as reading its inputs goes."""

    @property
    def verb(self) -> str: ...
    @property
    def traits(self) -> Traits: ...
    @property
    def roles(self) -> Roles: ...
    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None: ...


class Inputs(NamedTuple):
    """What a fitted step reads."""

    step: Reader
    columns: Sequence[str]
    schema: Schema
    empty: Collection[str]
    """Those without a value at fit, so that their dtypes then say nothing."""
    learned: bool

    def read(self, plan: Plan) -> Readings:
        """They must all be present."""
        readings = self.read_present(plan, self.schema)
        if errors := absence_errors(self.schema, plan.schema):
            raise_all(errors + [each.error() for each in readings.mismatched if each.x.dtype != pl.Null])
        return readings

    def read_present(self, plan: Plan, names: Iterable[str]) -> Readings:
        readings, received = Readings({}, [], []), plan.schema
        # Dtypes are slow to compare, and are often the same object.
        others = [name for name in names if name in received and received[name] is not self.schema[name]]
        changed = [name for name in others if received[name] != self.schema[name]]
        own = set(self.columns) if changed else set()
        for x in map(plan.column, changed):
            fitted = self.schema[x.name]
            parsed = self.step.traits.parses and x.name in own and kind_of(x.dtype) in self.step.traits.accepts
            if parsed:
                self.step.check_schema(received, [x.name])
            if kind_of(x.dtype) == kind_of(fitted):
                matched = x.name in self.step.roles.keys or (self.step.traits.matches_values and x.name in own)
                expr = None if matched and x.dtype.is_numeric() else self._of_same_kind(x, fitted)
                readings.converted.update({} if expr is None else {x.name: expr})
            elif parsed:
                continue
            elif x.dtype != pl.Null and (x.name in self.empty or fitted == pl.Null):
                self._read_once_empty(x, fitted, readings)
            elif (kind_of(x.dtype), kind_of(fitted)) in CONVERTIBLE or (x.dtype == pl.Boolean and fitted.is_integer()):
                readings.converted[x.name] = self._converted(x, fitted)
            else:
                readings.mismatched.append(Mismatch(self.step.verb, x, fitted))
        return readings

    def _of_same_kind(self, x: Column, fitted: pl.DataType) -> pl.Expr | None:
        """None where the step should have the column as it is."""
        if isinstance(fitted, pl.Datetime) and fitted.time_zone:
            return x.expr.dt.convert_time_zone(fitted.time_zone)
        if x.dtype == pl.Float32 and (fitted == pl.Float64 or fitted.is_decimal()):
            return as_written(x.expr)
        if fitted == pl.Float32 and x.dtype == pl.Float64 and not self.step.traits.moves_values:
            narrow = x.expr.cast(pl.Float32)
            return pl.when(as_written(narrow) == x.expr).then(narrow).otherwise(x.expr).cast(pl.Float64)
        return x.expr.cast(fitted) if _holds(fitted, x.dtype) else None

    def _converted(self, x: Column, fitted: pl.DataType) -> pl.Expr:
        given = x.cast(pl.Float64()) if x.dtype.is_decimal() else x  # polars casts no Boolean to a Decimal.
        converted = exactly(given._replace(expr=given.value), fitted)
        mismatch = Mismatch(self.step.verb, x, fitted)
        return pl.when(raise_where(mismatch.verb, x.expr, converted.is_null() & ~x.missing, mismatch.error)).then(
            converted
        )

    def _read_once_empty(self, x: Column, fitted: pl.DataType, readings: Readings) -> None:
        """The step learned nothing of this column, so it takes whatever it can."""
        nulls = pl.lit(None, fitted)
        if self.step.traits.fills and x.name in self.columns:
            if not (x.dtype.is_numeric() and fitted == pl.Null):
                readings.converted[x.name] = nulls
                readings.left.append(x.name)
        elif self._suits(x):
            return
        elif kind_of(fitted) == "text" and kind_of(x.dtype) != "other":
            readings.converted[x.name] = x.value.dt.to_string() if x.dtype == pl.Duration else x.value.cast(pl.String)
        elif self.learned:
            readings.converted[x.name] = nulls
        else:
            readings.mismatched.append(Mismatch(self.step.verb, x, fitted))

    def _suits(self, x: Column) -> bool:
        """Whether a fit would have taken the column in this dtype."""
        schema: Mapping[str, pl.DataType] = {**self.schema, x.name: x.dtype}
        if x.name in self.columns and kind_errors([x.name], schema, self.step.traits.accepts):
            return False
        try:
            self.step.check_schema(schema, [name for name in self.columns if name in schema])
        except FeatureError:
            return False
        return True


def _holds(wide: pl.DataType, narrow: pl.DataType) -> bool:
    """Whether a numeric dtype holds every value of an integer one."""
    if not (narrow.is_integer() and (wide.is_integer() or wide == pl.Float64)):
        return False
    least, greatest = pl.select(least=narrow.min(), greatest=narrow.max()).row(0)  # type: ignore[attr-defined]
    if wide == pl.Float64:
        return bool(greatest <= 2**53)
    return not pl.Series([least, greatest], dtype=narrow).cast(wide, strict=False).has_nulls()
