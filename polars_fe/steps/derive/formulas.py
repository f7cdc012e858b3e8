"""Columns from the user's own formulas."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import ANYTHING, float_dtype, kind_of
from polars_fe.columns.levels import exactly
from polars_fe.columns.names import Schema, check_present
from polars_fe.columns.plan import Plan
from polars_fe.errors import FeatureError, error_context, quote
from polars_fe.ops.core import Field, Op, named
from polars_fe.ops.in_polars import expression
from polars_fe.ops.simpler import NoForm
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Roles
from polars_fe.protocol.step import Fitted, Step, changed
from polars_fe.runtime.callbacks import raise_where
from polars_fe.runtime.frames import collect
from polars_fe.runtime.unstable import is_row_wise
from polars_fe.steps.derive.base import without_nan
from polars_fe.steps.derive.sql_arithmetic import formula_operation
from polars_fe.steps.derive.sql_parser import short_pieces

_CONVERSION = re.compile("strict_cast|strptime")
"""What can fail on a value. Such a formula is run from Python, batch by batch, so that its error can be explained."""

_SUBQUERY = re.compile(r"\((?=\s*(?:(?:--|/\*).*)?\b(?:select|from|with|values)\b)", re.IGNORECASE | re.DOTALL)
"""A bracket that opens a subquery, unless it is within quotes."""


class Derive(Step[None], lists_outputs=True, accepts=ANYTHING):
    """Add a column for each formula, written in SQL or as a polars expression.

    A formula may use those before it, and replaces a column only if it reads that column. In SQL, arithmetic is in
    Float64, so nothing wraps and 7 / 2 is 3.5; a division by zero is null. Sums, products and comparisons of Decimals
    are exact, and only the result is a float. An expression keeps polars' own arithmetic, on integers widened to 64
    bits. In both, NaN is read and written as null.

    A formula sees one row at a time: aggregates and windows are refused.

    The result is Float32 if all the numeric columns are. `%` and `div` are exact on integers, and `coalesce(n, 0)`
    keeps them. `//` and `div` give Int64, or null beyond its range. Decimals are exact up to 15 places. `date(text)`
    needs a format, as it would guess one from the batch. An expression must name its columns without selectors.

    Options:

    - `formulas`: `{name: formula}` for each new column. SQL text can be saved with a pipeline, and a polars expression
      cannot.

    >>> frame = pl.DataFrame({"fare": [30, 8], "sibsp": [1, 0], "parch": [1, 0]})
    >>> frame.fe.derive({"family": "sibsp + parch + 1", "each": "fare / family"})["each"].to_list()
    [10.0, 8.0]
    """

    formulas: Mapping[str, str | pl.Expr] = field(kw_only=False)

    def check_options(self) -> None:
        for name in self.formulas:
            if self._parsed(name).meta.has_multiple_outputs():
                raise FeatureError("its formula has a wildcard or selector; name each column it reads", column=name)

    @cached_property
    def roles(self) -> Roles:
        inputs: dict[str, None] = {}
        made: set[str] = set()
        for name in self.formulas:
            inputs |= dict.fromkeys(each for each in self.reads(name) if each not in made)
            made.add(name)
        return replace(Roles.of({}), beside=list(inputs))

    def check_schema(self, schema: Schema, columns: Sequence[str]) -> None:
        check_present(self.roles.inputs(columns), schema)

    def _untyped_outputs(self) -> list[Output]:
        outputs: dict[str, Output] = {}
        for name in self.formulas:
            reads = self.reads(name)
            after = tuple(each for each in reads if each in outputs)
            roots: list[str] = []
            for each in reads:
                roots += (outputs[each].reads or ()) if each in after else [each]
            replaces = name if name in reads else None
            outputs[name] = Output(name, pl.Null(), replaces, reads=tuple(dict.fromkeys(roots)), after=after)
        return list(outputs.values())

    def outputs(self, schema: Schema, columns: Sequence[str], state: None) -> list[Output]:
        if not schema and self.roles.beside:
            return self._untyped_outputs()
        known, outputs = dict(schema), []
        for output in self._untyped_outputs():
            dtype = self._dtype(output.name, {each: known[each] for each in self.reads(output.name)})
            known[output.name] = dtype
            outputs.append(output._replace(dtype=pl.Float64() if dtype.is_decimal() else dtype))
        return outputs

    def narrowed(self, *, columns: Collection[str] | None = None, outputs: Collection[str] | None = None) -> Self:
        if outputs is None:
            return self
        needed, kept = set(outputs), set()
        for name in reversed(list(self.formulas)):
            if name in needed:
                kept.add(name)
                needed.update(self.reads(name))
        return changed(self, formulas={name: formula for name, formula in self.formulas.items() if name in kept})

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[None]) -> Mapping[str, Op]:
        known = dict(inputs)
        for name, dtype, *_ in fitted.outputs:
            formula, readable = self.formulas[name], _as_read(known[each] for each in self.reads(name))
            if not isinstance(formula, str):
                raise NoForm(f"column {name!r}: a polars expression, unlike SQL text,")
            result = formula_operation(formula, readable)
            is_decimal = result.dtype.is_decimal() and any(x.dtype.is_decimal() for x in readable.values())
            known[name] = named(name, result if is_decimal else result.cast(dtype).value)
        return {output.name: known[output.name].cast(output.dtype) for output in fitted.outputs}

    def build(self, plan: Plan, fitted: Fitted[None]) -> Mapping[str, pl.Expr]:
        """Unlike `operations`, it may be given other dtypes than those of the fit."""
        at_fit, known = dict(fitted.schema), {name: plan.column(name) for name in fitted.schema}
        results = {}
        for name, dtype, *_ in fitted.outputs:
            inputs = {each: at_fit[each] for each in self.reads(name)}
            known[name] = self._as_at_fit(plan, name, [known[each] for each in inputs], inputs, dtype)
            results[name] = (known[name].cast(dtype) if dtype.is_float() else known[name]).expr
            has_decimal = any(each.is_decimal() for each in inputs.values())
            at_fit[name] = self._dtype(name, inputs) if has_decimal else dtype
        return results

    def learned_table(self, fitted: Fitted[None]) -> pl.DataFrame:
        rows = [(name, str(formula)) for name, formula in self.formulas.items()]
        return pl.DataFrame(rows, schema={"column": pl.String, "formula": pl.String}, orient="row")

    def _parsed(self, name: str) -> pl.Expr:
        formula = self.formulas[name]
        remedy = 'write one SQL expression, with "double quotes" around unusual column names'
        with self._explaining(name, remedy), error_context(column=name):
            return _from_sql(formula) if isinstance(formula, str) else formula

    def reads(self, name: str) -> list[str]:
        """The columns that a formula names, those of earlier formulas included."""
        return list(dict.fromkeys(self._parsed(name).meta.root_names()))

    def _dtype(self, name: str, inputs: Schema) -> pl.DataType:
        """The dtype of a formula's result on such inputs. A formula that cannot run on them is refused."""
        with self._explaining(name, _dtype_advice(inputs)):
            if not is_row_wise(self._parsed(name), {each: _readable_dtype(inputs[each]) for each in inputs}):
                problem = f"{quote([str(self.formulas[name])])} is not a function of one row, so a row's value would"
                remedy = "first make that part with `group_stats`, a window verb or, for dates in text, `parse_dates`"
                raise FeatureError(f"{problem} depend on its batch; {remedy}", column=name)
            # On no rows, because polars finds some faults only when it runs.
            dtype = self._on_rows(pl.DataFrame(schema=inputs), name).dtype
        numbers = [each for each in inputs.values() if each.is_numeric()]
        if dtype.is_decimal() and any(each.is_decimal() for each in numbers):
            return dtype  # Later formulas read it as it is.
        return float_dtype(*numbers or [dtype]) if dtype.is_decimal() or dtype == pl.Float64 else dtype

    def _as_at_fit(self, plan: Plan, name: str, inputs: list[Column], at_fit: Schema, dtype: pl.DataType) -> Column:
        """A formula's result. Rows are converted to the dtypes of the fit wherever that loses nothing.

        The same formula may mean something else in another dtype, so only the other rows are read as they come.
        """
        converted = {}
        for x, then in zip(inputs, at_fit.values(), strict=True):
            if then.is_numeric() and x.dtype.is_numeric() and _readable_dtype(then) != _readable_dtype(x.dtype):
                converted[x.name] = plan.kept(x.name, exactly(x._replace(expr=x.value), then), then)
        exact = self._as_received(plan, name, [converted.get(x.name, x) for x in inputs], at_fit, dtype)
        if not converted:
            return exact
        same = (converted[x.name].expr.is_not_null() | x.missing for x in inputs if x.name in converted)
        lossless = plan.keep(pl.all_horizontal(same), pl.Boolean())
        others = [plan.kept(x.name, pl.when(~lossless).then(x.expr), x.dtype) for x in inputs]
        try:
            rest = self._as_received(plan, name, others, at_fit, dtype).expr
        except FeatureError as error:  # The formula takes only the dtypes of the fit.
            rest = pl.when(raise_where(self.verb, lossless, ~lossless, partial(_same, error))).then(exact.expr)
        return plan.kept(name, pl.when(lossless).then(exact.expr).otherwise(rest))

    def _as_received(self, plan: Plan, name: str, inputs: list[Column], at_fit: Schema, dtype: pl.DataType) -> Column:
        """A formula's result on the inputs in the dtypes that they have. `dtype` is that of the result at fit."""
        schema = {x.name: x.dtype for x in inputs}
        # A formula that picked integers at fit may now be given fractions, which must not be cut.
        if schema != at_fit or any(each.is_decimal() for each in schema.values()):
            found = self._dtype(name, schema)
            dtype = dtype if dtype.is_float() and not found.is_decimal() else found

        def converted(batch: pl.DataFrame) -> pl.DataFrame:
            with self._explaining(name, "convert the column first with a `parse_` verb, or use try_cast"):
                return self._on_rows(batch, name).to_frame("result")

        if inputs and _CONVERSION.search(str(self._parsed(name))):
            with self._explaining(name, _dtype_advice(schema)):
                found = self._on_rows(pl.DataFrame(schema=schema), name).dtype
            exprs = {x.name: x.expr for x in inputs}
            result = plan.call(self.verb, converted, exprs, {"result": found}, rowwise=True)["result"]
        else:
            result = self._computed(plan, name, inputs)
        return plan.kept(name, without_nan(plan.keep(result), dtype), dtype)

    def _on_rows(self, rows: pl.DataFrame, name: str) -> pl.Series:
        plan = Plan(rows.schema)
        plan.write({"result": self._computed(plan, name, [plan.column(each) for each in rows.columns])})
        return collect(plan.apply(rows, ["result"])).to_series()

    def _computed(self, plan: Plan, name: str, inputs: Sequence[Column]) -> pl.Expr:
        formula, readable = self.formulas[name], _as_read(map(Field.of, inputs))
        if isinstance(formula, str):
            return expression(formula_operation(formula, readable), plan)
        columns = [plan.kept(each, expression(x, plan), x.dtype) for each, x in readable.items()]
        made = pl.LazyFrame(schema={x.name: x.dtype for x in columns}).select(formula).collect_schema()
        return plan.keep_by_name(formula, columns, made.dtypes()[0])

    @contextmanager
    def _explaining(self, name: str, remedy: str) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            problem = f"cannot compute {quote([str(self.formulas[name])])}: {reason}"
            raise FeatureError(f"{problem}; {remedy}", column=name) from None


@lru_cache(4096)
def _from_sql(formula: str) -> pl.Expr:
    """An expression that tells what the formula reads, and whether it works row by row. It is never run."""
    parsed = []
    for piece in short_pieces(formula):
        _refuse_subqueries(piece)
        parsed.append(pl.sql_expr(piece))
    return pl.all_horizontal(each.is_null() for each in parsed) if len(parsed) > 1 else parsed[0]


def _refuse_subqueries(formula: str) -> None:
    """polars opens the files that a subquery names as it parses. A semicolon parses only within quotes."""
    blocked, count = _SUBQUERY.subn("(;", formula)
    try:
        if count:
            pl.sql_expr(blocked)
    except pl.exceptions.PolarsError:
        problem = f"{quote([formula])} has a subquery, but a formula reads only its own row"
        raise FeatureError(f'{problem}; join that table first, or put "quotes" around a name') from None


def _as_read(inputs: Iterable[Field]) -> dict[str, Op]:
    return {x.name: x.value.cast(_readable_dtype(x.dtype)) for x in inputs}


def _readable_dtype(dtype: pl.DataType) -> pl.DataType:
    """The dtype in which a formula gets an input: text as String, and integers with room to grow."""
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        return pl.Int128() if dtype == pl.UInt64 else pl.Int64()
    if isinstance(dtype, pl.Decimal):
        return pl.Decimal(38, dtype.scale)
    return pl.String() if kind_of(dtype) == "text" else dtype


def _same(error: FeatureError, values: pl.Series) -> FeatureError:
    return error


def _dtype_advice(inputs: Schema) -> str:
    received = ", ".join(f"{name!r} is {dtype}" for name, dtype in list(inputs.items())[:5])
    return f"correct the formula or convert its columns ({received})" if inputs else "correct the formula"
