"""Named working columns, and the chain of common table expressions that computes each of them once."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from polars_fe.errors import FeatureError
from polars_fe.export.sql.dialects import BREAK, Dialect, Term, indented, reads_of

_SOURCE = "fe_source"
_JOINS_PER_LAYER = 8  # Engines limit them, and plan many of them slowly.
_FEWER_LEVELS = "pool levels with encode_rare, or split the pipeline"


class _Working(NamedTuple):
    term: Term
    layer: int
    joined: str | None = None
    """The list that it is found in, by the one column that it reads."""


class Query:
    """A column goes into the first layer after those that it reads. One that the result does not need is left out."""

    def __init__(self, table: Sequence[str], dialect: Dialect) -> None:
        self.dialect = dialect
        self._table = ".".join(map(dialect.identifier, table))
        self._working: dict[str, _Working] = {}
        self._lists: dict[str, list[tuple[str, str]]] = {}
        self._joins: Counter[int] = Counter()
        self._prefix = "fe_"
        while table[-1].lower().startswith(self._prefix):  # A layer of the table's name would hide it.
            self._prefix += "_"

    def source(self, name: str) -> Term:
        """A column of the table, to `bind` before any other use. Unqualified, SQLite could take it for a string."""
        return Term(f"{_SOURCE}.{self.dialect.identifier(name)}")

    def passed(self, name: str) -> Term:
        return self.bind(self.source(name), name)

    def bind(self, term: Term, name: str = "part") -> Term:
        """`term` as a working column, so that it may be used often at no cost."""
        return term if term.text in self._working else self._add(name, _Working(term, self._layer_after(term)))

    def joined(self, x: Term, by_level: Mapping[Any, Any]) -> Term:
        """The value for `x`, or null."""
        name, literal, x = f"{self._prefix}list_{len(self._lists) + 1}", self.dialect.literal, self.bind(x)
        self._lists[name] = [(literal(level).text, literal(value).text) for level, value in by_level.items()]
        layer = self._layer_after(x)
        while self._joins[layer] == _JOINS_PER_LAYER:
            layer += 1
        self._joins[layer] += 1
        return self._add("found", _Working(Term(f"{name}.fe_value", x.reads), layer, name))

    def select(self, columns: Mapping[str, Term]) -> str:
        """The whole query."""
        wanted = set(reads_of(columns.values()))
        last = max((self._working[name].layer for name in wanted), default=0)
        by_layer: dict[int, list[str]] = defaultdict(list)
        for name, working in self._working.items():
            by_layer[working.layer].append(name)
        layers, lists = [], []
        for layer in range(last, -1, -1):
            own = {name: self._working[name] for name in by_layer[layer] if name in wanted}
            wanted.difference_update(own)
            layers.append(self._layer(layer, sorted(wanted), own))
            lists += [self._list(each.joined) for each in own.values() if each.joined]
            wanted.update(reads_of(each.term for each in own.values()))
        self._check_width(len(columns))
        results = [f"{term.text} AS {self.dialect.identifier(name)}" for name, term in columns.items()]
        parts = ", ".join([*lists, *reversed(layers)])
        text = f"WITH {parts}{BREAK}{_select(results, f'{self._prefix}{last}')}".replace(BREAK, "\n")
        if len(text) > self.dialect.most_characters:
            limit = f"{self.dialect.name} takes {self.dialect.most_characters:,}"
            raise FeatureError(f"the query has {len(text):,} characters, but {limit}; {_FEWER_LEVELS}")
        return text

    def _layer_after(self, term: Term) -> int:
        return 1 + max((self._working[each].layer for each in term.reads), default=-1)

    def _add(self, name: str, working: _Working) -> Term:
        # Short, plain and numbered, these names need no quotes, and are distinct whatever an engine does about case.
        stem = re.sub("[^a-z0-9]+", "_", name.lower())[:30].strip("_")
        alias = f"{stem if stem[:1].isalpha() else 'c' + stem}_{len(self._working) + 1}"
        self._working[alias] = working
        return Term(alias, frozenset([alias]))

    def _layer(self, layer: int, carried: Sequence[str], own: Mapping[str, _Working]) -> str:
        self._check_width(len(carried) + len(own))
        columns = [BREAK.join(textwrap.wrap(", ".join(carried), 110))] if carried else []
        columns += [f"{each.term.text} AS {name}" for name, each in own.items()]
        source = f"{self._prefix}{layer - 1}" if layer else f"{self._table} AS {_SOURCE}"
        for each in own.values():
            if each.joined:
                source += f"{BREAK}LEFT JOIN {each.joined} ON {min(each.term.reads)} = {each.joined}.fe_key"
        if layer and self.dialect.inlines:
            source += f"{BREAK}{'LIMIT -1 ' if self.dialect.name == 'sqlite' else ''}OFFSET 0"
        return _named(f"{self._prefix}{layer}", _select(columns or ["1 AS fe_nothing"], source))

    def _list(self, name: str) -> str:
        rows = self._lists[name]
        if len(rows) > self.dialect.most_rows:
            limit = f"{self.dialect.name} takes {self.dialect.most_rows:,}"
            raise FeatureError(f"the query has a list of {len(rows):,} levels, but {limit}; {_FEWER_LEVELS}")
        pairs = f",{BREAK}".join(f"({level}, {value})" for level, value in rows)
        if self.dialect.name == "bigquery":  # It has no VALUES, and takes the names from the first row.
            first = "STRUCT({} AS fe_key, {} AS fe_value),".format(*rows[0])
            return _named(name, f"SELECT * FROM UNNEST([{BREAK}{first}{BREAK}{pairs.partition(BREAK)[2]}{BREAK}])")
        return _named(name, f"SELECT * FROM (VALUES{BREAK}{pairs}{BREAK}) AS pairs(fe_key, fe_value)")

    def _check_width(self, count: int) -> None:
        if count > self.dialect.most_columns:
            limit = f"{self.dialect.name} takes {self.dialect.most_columns:,}"
            problem = f"the query needs {count:,} columns at once, but {limit}"
            raise FeatureError(f"{problem}; end the pipeline with `keep` or a selector, or pass fewer `columns`")


def _select(columns: Iterable[str], source: str) -> str:
    return "SELECT" + indented(BREAK + f",{BREAK}".join(columns)) + f"{BREAK}FROM {source}"


def _named(name: str, select: str) -> str:
    return f"{name} AS ({indented(BREAK + select)}{BREAK})"
