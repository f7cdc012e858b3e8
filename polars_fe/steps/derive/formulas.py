"""Columns from the user's own formulas."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import partial
from typing import ClassVar, Self

import polars as pl

from polars_fe.columns.callbacks import with_struct
from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import ANYTHING, Kind, float_dtype, kind_of
from polars_fe.columns.levels import exactly
from polars_fe.columns.names import Schema, check_present, col, scratch_name
from polars_fe.errors import FeatureError, quote
from polars_fe.runtime.callbacks import raise_where
from polars_fe.runtime.frames import collect
from polars_fe.runtime.unstable import is_row_wise
from polars_fe.step.bases.column import FixedStep
from polars_fe.step.layout import Output
from polars_fe.step.protocol import Fitted
from polars_fe.steps.derive.base import without_nan
from polars_fe.steps.derive.safe_arithmetic import safe_arithmetic

_CONVERSION = re.compile("strict_cast|strptime")
"""What can fail on a value. Such a formula is run from Python, batch by batch, so that its error can be explained."""

_SUBQUERY = re.compile(r"\((?=\s*(?:(?:--|/\*).*)?\b(?:select|from|with|values)\b)", re.IGNORECASE | re.DOTALL)
"""A bracket that opens a subquery, unless it is within quotes."""


class Derive(FixedStep):
    """Add a column for each formula: SQL text, which can be saved, or a polars expression, which cannot.

    A formula may use those before it, and replaces a column only if it reads that column. In SQL, arithmetic is in
    Float64, so nothing wraps and 7 / 2 is 3.5; a division by zero is null. Sums, products and comparisons of Decimals
    are exact, and only the result is a float. An expression keeps polars' own arithmetic, on integers widened to 64
    bits. In both, NaN is read and written as null.

    A formula sees one row at a time: aggregates and windows are refused.

    >>> frame = pl.DataFrame({"fare": [30, 8], "sibsp": [1, 0], "parch": [1, 0]})
    >>> frame.fe.derive({"family": "sibsp + parch + 1", "each": "fare / family"})["each"].to_list()
    [10.0, 8.0]
    """

    formulas: Mapping[str, str | pl.Expr] = field(kw_only=False)

    accepts: ClassVar[frozenset[Kind]] = ANYTHING

    def check(self) -> None:
        for name in self.formulas:
            if self._parsed(name).meta.has_multiple_outputs():
                raise FeatureError("its formula has a wildcard or selector; name each column it reads", column=name)

    def input_columns(self, columns: Sequence[str]) -> list[str]:
        inputs: dict[str, None] = {}
        made: set[str] = set()
        for name in self.formulas:
            inputs |= dict.fromkeys(each for each in self.reads(name) if each not in made)
            made.add(name)
        return list(inputs)

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_present(self.input_columns(columns), schema)

    def planned_outputs(self, schema: Schema, columns: Sequence[str]) -> list[Output]:
        outputs: dict[str, Output] = {}
        for name in self.formulas:
            reads = self.reads(name)
            after = tuple(each for each in reads if each in outputs)
            roots = (root for each in reads for root in (outputs[each].reads or () if each in after else [each]))
            replaces = name if name in reads else None
            outputs[name] = Output(name, pl.Null(), replaces, reads=tuple(dict.fromkeys(roots)), after=after)
        return list(outputs.values())

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        known, outputs = dict(schema), []
        for output in self.planned_outputs(schema, columns):
            known[output.name] = self._dtype(output.name, {each: known[each] for each in self.reads(output.name)})
            outputs.append(output._replace(dtype=_stored(known[output.name])))
        return outputs

    def only_making(self, outputs: Collection[str]) -> Self:
        needed, kept = set(outputs), set()
        for name in reversed(list(self.formulas)):
            if name in needed:
                kept.add(name)
                needed.update(self.reads(name))
        return self.changed(formulas={name: formula for name, formula in self.formulas.items() if name in kept})

    def transform(self, frame: pl.LazyFrame, fitted: Fitted[None]) -> pl.LazyFrame:
        at_fit = dict(fitted.schema)
        for output in fitted.outputs:
            inputs = {each: at_fit[each] for each in self.reads(output.name)}
            frame = self._written(frame, output.name, inputs, output.dtype)
            exact = any(dtype.is_decimal() for dtype in inputs.values())
            at_fit[output.name] = self._dtype(output.name, inputs) if exact else output.dtype
        return frame.with_columns(col(each.name).cast(each.dtype) for each in fitted.outputs if each.dtype.is_float())

    def table(self, fitted: Fitted[None]) -> pl.DataFrame:
        rows = [(name, str(formula)) for name, formula in self.formulas.items()]
        return pl.DataFrame(rows, schema={"column": pl.String, "formula": pl.String}, orient="row")

    def _parsed(self, name: str) -> pl.Expr:
        formula = self.formulas[name]
        if isinstance(formula, str):
            _refuse_subqueries(formula, name)
        with self._explaining(name, 'write one SQL expression, with "double quotes" around unusual column names'):
            return pl.sql_expr(formula) if isinstance(formula, str) else formula

    def reads(self, name: str) -> list[str]:
        """The columns that a formula names, those of earlier formulas included."""
        return list(dict.fromkeys(self._parsed(name).meta.root_names()))

    def _dtype(self, name: str, inputs: Schema) -> pl.DataType:
        with self._explaining(name, _dtype_advice(inputs)):
            self._check_rowwise(name, inputs)
            # On no rows, because polars finds some faults only when it runs.
            dtype = collect(self._computed(pl.LazyFrame(schema=inputs), name)).schema[name]
        numbers = [each for each in inputs.values() if each.is_numeric()]
        if dtype.is_decimal() and any(each.is_decimal() for each in numbers):
            return dtype  # Later formulas read it as it is.
        return float_dtype(*numbers or [dtype]) if dtype.is_decimal() or dtype == pl.Float64 else dtype

    def _check_rowwise(self, name: str, inputs: Schema) -> None:
        if not is_row_wise(self._parsed(name), _readable(inputs)):
            problem = f"{quote([str(self.formulas[name])])} is not a function of one row, so a row's value would"
            remedy = "first make that part with `group_stats`, a window verb or, for dates in text, `parse_dates`"
            raise FeatureError(f"{problem} depend on its batch; {remedy}", column=name)

    def _written(self, frame: pl.LazyFrame, name: str, at_fit: Schema, result_at_fit: pl.DataType) -> pl.LazyFrame:
        """A formula may mean something else in another dtype, so a row is read as at fit if that loses nothing."""
        schema = frame.collect_schema()
        changed = [
            Column.of(each, schema)
            for each, dtype in at_fit.items()
            if dtype.is_numeric()
            and schema[each].is_numeric()
            and _readable_dtype(dtype) != _readable_dtype(schema[each])
        ]
        if not changed:
            return self._written_as_received(frame, name, at_fit, result_at_fit)
        spares = {each: scratch_name(f"received{place}_", schema) for place, each in enumerate(at_fit)}
        converted = {x.name: exactly(x._replace(expr=x.value), at_fit[x.name]) for x in changed}
        lossless, exact = scratch_name("lossless", schema), scratch_name("exact", schema)
        frame = frame.with_columns(
            pl.all_horizontal(converted[x.name].is_not_null() | x.missing for x in changed).alias(lossless),
            *(col(each).alias(spare) for each, spare in spares.items()),
            *(expr.alias(each) for each, expr in converted.items()),
        )
        frame = self._written_as_received(frame, name, at_fit, result_at_fit).with_columns(col(name).alias(exact))
        frame = frame.with_columns(
            pl.when(~pl.col(lossless)).then(col(spare)).alias(each) for each, spare in spares.items()
        )
        try:
            frame = self._written_as_received(frame, name, at_fit, result_at_fit)
        except FeatureError as error:  # The formula takes only the dtypes of the fit.
            sound = raise_where(self.verb, pl.col(lossless), ~pl.col(lossless), partial(_same, error))
            frame = frame.with_columns(pl.when(sound).then(pl.col(exact)).alias(name))
        restored = (col(spare).alias(each) for each, spare in spares.items() if each != name)
        return frame.with_columns(pl.when(lossless).then(pl.col(exact)).otherwise(col(name)).alias(name), *restored)

    def _written_as_received(
        self, frame: pl.LazyFrame, name: str, at_fit: Schema, result_at_fit: pl.DataType
    ) -> pl.LazyFrame:
        schema = frame.collect_schema()
        inputs = {each: schema[each] for each in self.reads(name)}
        # A formula that picked integers at fit may now be given fractions, which must not be cut.
        dtype = result_at_fit
        if inputs != at_fit or any(each.is_decimal() for each in inputs.values()):
            found = self._dtype(name, inputs)
            dtype = result_at_fit if result_at_fit.is_float() and not found.is_decimal() else found

        def finished(plan: pl.LazyFrame) -> pl.LazyFrame:
            return self._computed(plan, name).with_columns(without_nan(col(name), dtype))

        def converted(batch: pl.DataFrame) -> pl.DataFrame:
            with self._explaining(name, "convert the column first with a `parse_` verb, or use try_cast"):
                return collect(finished(batch.lazy()))

        if inputs and _CONVERSION.search(str(self._parsed(name))):
            return with_struct(frame, self.verb, converted, {x: col(x) for x in inputs}, {name: dtype}, rowwise=True)
        return finished(frame)

    def _computed(self, frame: pl.LazyFrame, name: str) -> pl.LazyFrame:
        """The formula reads its inputs by name, so they are swapped for their readable forms and then put back."""
        schema, parsed = frame.collect_schema(), self._parsed(name)
        readable = _readable({each: schema[each] for each in self.reads(name)})
        parts, result = safe_arithmetic(parsed, readable) if isinstance(self.formulas[name], str) else ([], parsed)
        spares = {each: scratch_name(f"input{place}_", schema) for place, each in enumerate(readable)}
        frame = frame.with_columns(
            *(col(each).alias(spare) for each, spare in spares.items()),
            *(Column.of(each, schema).value.cast(dtype) for each, dtype in readable.items()),
        )
        for part in parts:
            frame = frame.with_columns(part)
        restored = (pl.col(spare).alias(each) for each, spare in spares.items() if each != name)
        return frame.with_columns(result.alias(name), *restored).drop(spares.values())

    @contextmanager
    def _explaining(self, name: str, remedy: str) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            problem = f"cannot compute {quote([str(self.formulas[name])])}: {reason}"
            raise FeatureError(f"{problem}; {remedy}", column=name) from None


def _refuse_subqueries(formula: str, name: str) -> None:
    """polars opens the files that a subquery names as it parses. A semicolon parses only within quotes."""
    blocked, count = _SUBQUERY.subn("(;", formula)
    try:
        if count:
            pl.sql_expr(blocked)
    except pl.exceptions.PolarsError:
        problem = f"{quote([formula])} has a subquery, but a formula reads only its own row"
        raise FeatureError(f'{problem}; join that table first, or put "quotes" around a name', column=name) from None


def _readable(inputs: Schema) -> dict[str, pl.DataType]:
    """The dtypes in which a formula gets its inputs: text as String, and integers with room to grow."""
    return {name: _readable_dtype(dtype) for name, dtype in inputs.items()}


def _readable_dtype(dtype: pl.DataType) -> pl.DataType:
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        return pl.Int128() if dtype == pl.UInt64 else pl.Int64()
    if isinstance(dtype, pl.Decimal):
        return pl.Decimal(38, dtype.scale)
    return pl.String() if kind_of(dtype) == "text" else dtype


def _stored(dtype: pl.DataType) -> pl.DataType:
    return pl.Float64() if dtype.is_decimal() else dtype


def _same(error: FeatureError, values: pl.Series) -> FeatureError:
    return error


def _dtype_advice(inputs: Schema) -> str:
    received = ", ".join(f"{name!r} is {dtype}" for name, dtype in list(inputs.items())[:5])
    return f"correct the formula or convert its columns ({received})" if inputs else "correct the formula"
