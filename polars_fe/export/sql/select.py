"""From a pipeline's stages to the text of its query."""

from collections.abc import Iterable, Sequence

import polars as pl
from sqlglot import ErrorLevel

from polars_fe.engine.chain import Chain
from polars_fe.engine.lineage import Stage
from polars_fe.errors import FeatureError, error_context, quote, raise_all
from polars_fe.export.sql.columns import no_sql_form
from polars_fe.export.sql.query import Query
from polars_fe.export.sql.scope import Scope
from polars_fe.export.sql.steps import translate
from polars_fe.export.sql.terms import Dialect
from polars_fe.step.options import SqlDialect

_CASE_SENSITIVE = ("postgres", "snowflake")
_POSTGRES_NAME_BYTES = 63


def to_sql(chain: Chain, table: str | Sequence[str], dialect: SqlDialect, columns: Sequence[str] | None) -> str:
    """See `Pipeline.to_sql`."""
    parts = table.split(".") if isinstance(table, str) else list(table)
    if not 1 <= len(parts) <= 3 or not all(parts) or "\0" in "".join(parts):
        raise FeatureError(
            f"`table` must be a name, 'schema.name' or a list of up to three parts; got {quote([table])}"
        )
    names = _usual_columns(chain) if columns is None else list(dict.fromkeys(columns))
    problem = "is one of the pipeline's `inputs`; add it to `columns`"
    raise_all([FeatureError(problem, column=name) for name in chain.inputs if name not in names])
    lineage = chain.lineage_for(names)
    sql = Dialect(dialect)
    scope = Scope(Query(parts, sql), names)
    for stage in lineage.stages:
        if not stage.fitted.idle:
            with error_context(stage.fitted.step.verb):
                _advance(scope, stage)
    if not scope.columns:
        raise FeatureError("the query would have no column; name some of the table's in `columns`")
    _check_names(chain.in_order(lineage.inputs), sql)
    _check_names(scope.columns, sql)
    result = {name: scope.columns[name] for name in [*chain.result_columns, *scope.columns] if name in scope.columns}
    return scope.query.select(result).sql(sql.name, pretty=True, unsupported_level=ErrorLevel.RAISE)


def _usual_columns(chain: Chain) -> list[str]:
    """Those of the fitted frame, but for the labels, which a table of new rows does not have."""
    labels = chain.labels[0] - set(chain.inputs)
    return [name for name in chain.columns if name not in labels]


def _advance(scope: Scope, stage: Stage) -> None:
    fitted, written = stage.fitted, {}
    if stage.live or not fitted.outputs:
        # A user's subclass may compute something else than the verb that it extends.
        if not type(fitted.step).__module__.startswith("polars_fe."):
            raise no_sql_form()
        for output, term in zip(fitted.outputs, translate(fitted.step, fitted, scope, stage.live), strict=True):
            if term is not None and output.name in stage.live:
                written[output.name] = scope.stored(output.name, term, output.dtype).term
    scope.advance(fitted.layout(dict.fromkeys(scope.columns, pl.Null())), written)


def _check_names(names: Iterable[str], sql: Dialect) -> None:
    """Refuse the names that the engine would confuse or change."""
    seen: dict[str, str] = {}
    for name in names:
        if not name or "\0" in name or (sql.name == "postgres" and len(name.encode()) > _POSTGRES_NAME_BYTES):
            raise FeatureError(f"is empty, too long or unwritable as a name in {sql.name}; rename it", column=name)
        twin = seen.setdefault(name if sql.name in _CASE_SENSITIVE else name.lower(), name)
        if twin != name:
            problem = f"differs from {twin!r} only by case, which {sql.name} ignores"
            raise FeatureError(f"{problem}; rename one, or merge such levels with map_values", column=name)
