"""A pipeline as one SELECT."""

from collections.abc import Sequence

from polars_fe.columns.names import as_list
from polars_fe.engine.chain import Chain
from polars_fe.errors import FeatureError, quote, raise_all
from polars_fe.export.graph import result_names, translate
from polars_fe.export.sql.dialects import DIALECTS
from polars_fe.export.sql.lowering import InSql
from polars_fe.export.sql.query import Query
from polars_fe.protocol.options import SqlDialect


def to_sql(chain: Chain, table: str | Sequence[str], dialect: SqlDialect, columns: Sequence[str] | None) -> str:
    """See `Pipeline.to_sql`."""
    sql, parts = DIALECTS[dialect], table.split(".") if isinstance(table, str) else list(table)
    if not 1 <= len(parts) <= 3 or not all(parts) or any(map(sql.cannot_quote, parts)):
        problem = "`table` must be a name, 'schema.name' or a list of up to three parts"
        raise FeatureError(f"{problem}, which {dialect} can quote; got {quote([table])}")
    names = _usual_columns(chain) if columns is None else list(dict.fromkeys(columns))
    problem = "is one of the pipeline's `inputs`; add it to `columns`"
    raise_all([FeatureError(problem, column=name) for name in chain.inputs if name not in names])
    lineage, query = chain.lineage_for(names), Query(parts, sql)
    lowering = InSql(query)
    ids = [name for name in as_list(chain.declared.ids) if name in names]
    graph, results = translate(chain, lineage, lowering, "SQL", ids=ids), result_names(chain, lineage, names)
    if not results:
        raise FeatureError("the query would have no column; name some of the table's in `columns`")
    sql.check_names(graph.inputs)
    sql.check_names(results)
    terms = {name: lowering(graph.made[name]) if name in graph.made else query.passed(name) for name in results}
    return query.select(terms)


def _usual_columns(chain: Chain) -> list[str]:
    """The columns of the fitted frame, but for the labels, which a table of new rows does not have."""
    labels = chain.labels[0] - set(chain.inputs)
    return [name for name in chain.columns if name not in labels]
