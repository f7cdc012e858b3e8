"""Named working columns, and the chain of common table expressions that computes each of them once."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from polars_fe.export.sql.terms import Dialect, Term

_SOURCE = "source"
_JOINS_PER_LAYER = 8  # Engines limit them, and plan many of them slowly.
_INLINING = ("sqlite", "postgres")
"""These paste a working column into each use, multiplying the work at every step, unless an OFFSET stops them."""


class _Working(NamedTuple):
    tree: exp.Expr
    reads: set[str]
    layer: int
    join: exp.Join | None


class Query:
    """A column goes into the first layer after those that it reads. One that the result does not need is left out."""

    def __init__(self, table: Sequence[str], sql: Dialect) -> None:
        self.sql = sql
        self._table = table
        self._working: dict[str, _Working] = {}
        self._lists: dict[str, exp.CTE] = {}
        self._joins: Counter[int] = Counter()
        self._prefix = "fe_"
        while table[-1].lower().startswith(self._prefix):  # A layer of the table's name would hide it.
            self._prefix += "_"

    def source(self, name: str) -> Term:
        """A column of the table. Unqualified, a name that SQLite does not find would become a string."""
        return self._add(name, _Working(_column(name, _SOURCE), set(), 0, None))

    def bind(self, term: Term, name: str = "part") -> Term:
        """`term` as a working column, so that it may be used often at no cost."""
        return term if isinstance(term.tree, exp.Column | exp.Literal) else self._computed(name, term.tree, None)

    def joined(self, x: Term, by_level: Mapping[object, object]) -> Term:
        """The value for `x`, or null."""
        name = f"{self._prefix}list_{len(self._lists) + 1}"
        rows = [exp.Tuple(expressions=[self.sql.term(each).tree for each in pair]) for pair in by_level.items()]
        alias = exp.TableAlias(this=_identifier(name), columns=[_identifier("level"), _identifier("found")])
        listed = exp.Select(expressions=[exp.Star()], from_=exp.From(this=exp.Values(expressions=rows, alias=alias)))
        self._lists[name] = exp.CTE(this=listed, alias=exp.TableAlias(this=_identifier(name)))
        matches = self.bind(x).eq(Term(_column("level", name), self.sql))
        join = exp.Join(this=exp.Table(this=_identifier(name)), side="LEFT", on=matches.tree)
        return self._computed("found", _column("found", name), join)

    def select(self, columns: Mapping[str, Term]) -> exp.Select:
        """The whole query."""
        wanted = {name for term in columns.values() for name in _reads(term.tree)}
        last = max((self._working[name].layer for name in wanted), default=0)
        layers, lists = [], []
        for layer in range(last, -1, -1):
            own = {name: each for name, each in self._working.items() if name in wanted and each.layer == layer}
            trees = [
                _named(own[name].tree, name) if name in own else _column(name)
                for name in self._working
                if name in wanted
            ]
            joins = [each.join for each in own.values() if each.join]
            lists += [self._lists[join.this.name] for join in joins]
            layers.append(self._layer(layer, trees or [_named(exp.null(), "nothing")], joins))
            wanted = (wanted - own.keys()).union(*(each.reads for each in own.values()))
        return exp.Select(
            expressions=[_named(term.tree, name) for name, term in columns.items()],
            from_=self._from(last),
            with_=exp.With(expressions=[*lists, *reversed(layers)]),
        )

    def _computed(self, name: str, tree: exp.Expr, join: exp.Join | None) -> Term:
        reads = _reads(join or tree)
        layer = 1 + max((self._working[each].layer for each in reads), default=0)
        while join and self._joins[layer] == _JOINS_PER_LAYER:
            layer += 1
        self._joins[layer] += join is not None
        return self._add(name, _Working(tree, reads, layer, join))

    def _add(self, name: str, working: _Working) -> Term:
        # Short, plain and numbered, these names are distinct whatever an engine does about case and length.
        alias = f"{re.sub('[^a-z0-9]+', '_', name.lower())[:30]}_{len(self._working) + 1}"
        self._working[alias] = working
        return Term(_column(alias), self.sql)

    def _layer(self, layer: int, trees: list[exp.Expr], joins: list[exp.Join]) -> exp.CTE:
        select = exp.Select(expressions=trees, from_=self._from(layer - 1), joins=joins)
        if layer and self.sql.name in _INLINING:
            select.set("offset", exp.Offset(expression=exp.Literal.number(0)))
        return exp.CTE(this=select, alias=exp.TableAlias(this=_identifier(f"{self._prefix}{layer}")))

    def _from(self, layer: int) -> exp.From:
        if layer >= 0:
            return exp.From(this=exp.Table(this=_identifier(f"{self._prefix}{layer}")))
        parts = dict(zip(("this", "db", "catalog"), map(_identifier, reversed(self._table)), strict=False))
        return exp.From(this=exp.Table(**parts, alias=exp.TableAlias(this=_identifier(_SOURCE))))


def _reads(tree: exp.Expr) -> set[str]:
    return {column.name for column in tree.find_all(exp.Column) if not column.table}


def _identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def _column(name: str, table: str | None = None) -> exp.Expr:
    return exp.Column(this=_identifier(name), table=None if table is None else _identifier(table))


def _named(tree: exp.Expr, name: str) -> exp.Expr:
    return exp.Alias(this=tree, alias=_identifier(name))
