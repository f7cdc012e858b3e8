"""Working columns, each computed once and as early as its inputs allow.

A chain of `with_columns` and `collect_schema` takes time in the square of its length. Here a new column costs only its
own size, and the polars plan is built at the end from the columns that are used.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import methodcaller
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from polars_fe.columns.names import Schema, col, free_name


class _Working(NamedTuple):
    expr: pl.Expr
    reads: Sequence[str]
    depth: int
    bound: Mapping[str, str] | None = None
    """For an expression that reads other names: the column that each stands for."""
    fields: Sequence[str] = ()
    """For a struct that is unpacked: the columns that it becomes."""


class Layers:
    """Columns are known by their places: the names of the source's columns, and of working columns."""

    def __init__(self, schema: Schema) -> None:
        self._source = set(schema)
        self._dtypes = dict(schema)
        self._made: dict[str, _Working] = {}

    def add(self, expr: pl.Expr, dtype: pl.DataType | None = None) -> str:
        return self._add(expr, expr.meta.root_names(), dtype)

    def add_alias(self, place: str) -> str:
        return self._add(col(place), [place], self.dtype(place))

    def add_bound(self, expr: pl.Expr, bound: Mapping[str, str], dtype: pl.DataType) -> str:
        return self._add(expr, list(bound.values()), dtype, bound)

    def add_fields(self, struct: pl.Expr, dtypes: Sequence[pl.DataType]) -> list[str]:
        """A column for each field. Taking them one by one would cost the square of their number."""
        packed = self._add(struct, struct.meta.root_names(), None)
        places = [free_name(f"{packed}.{index}", self._source) for index in range(len(dtypes))]
        working = self._made[packed]._replace(expr=struct.struct.rename_fields(places), fields=places)
        self._made |= dict.fromkeys([packed, *places], working)
        self._dtypes |= zip(places, dtypes, strict=True)
        return places

    def reads(self, place: str) -> Sequence[str]:
        return self._made[place].reads if place in self._made else ()

    def dtype(self, place: str) -> pl.DataType:
        self.find_dtypes([place])
        return self._dtypes[place]

    def find_dtypes(self, places: Iterable[str]) -> None:
        for layer in self._by_depth(self._needed(places, self._dtypes)):
            inputs = {name: self._dtypes[name] for place in layer for name in self._made[place].reads}
            exprs = [self._made[place].expr.alias(place) for place in layer]
            self._dtypes |= pl.LazyFrame(schema=inputs).select(exprs).collect_schema()

    def compiled(self, results: Mapping[str, str]) -> Callable[[pl.LazyFrame], pl.LazyFrame]:
        """What turns the source into `results`, which has the place of each name."""
        layers = self._by_depth(self._needed(results.values(), self._source))
        last_use = {name: at for at, layer in enumerate(layers) for place in layer for name in self._made[place].reads}
        finished: list[list[str]] = [[] for _ in layers]
        for name in last_use.keys() - set(results.values()):
            finished[last_use[name]].append(name)
        calls: list[Callable[[pl.LazyFrame], pl.LazyFrame]] = []
        present = set(self._source)
        for at, layer in enumerate(layers):
            calls += self._calls(layer, present)
            present.update(layer)
            if finished[at] and at + 1 < len(layers):
                calls.append(methodcaller("drop", cs.by_name(sorted(finished[at]))))
                present.difference_update(finished[at])
        calls.append(methodcaller("select", [_named(place, name) for name, place in results.items()]))
        return partial(reduce, lambda frame, call: call(frame), calls)

    def _add(
        self, expr: pl.Expr, reads: Sequence[str], dtype: pl.DataType | None, bound: Mapping[str, str] | None = None
    ) -> str:
        place, reads = free_name(f"__fe_{len(self._made)}", self._source), list(dict.fromkeys(reads))
        depth = 1 + max((self._made[name].depth for name in reads if name in self._made), default=0)
        self._made[place] = _Working(expr, reads, depth, bound)
        if dtype is not None:
            self._dtypes[place] = dtype
        return place

    def _needed(self, places: Iterable[str], known: Collection[str]) -> list[str]:
        """Those of `places`, and of the columns that they are made from, that are not `known`."""
        found: dict[str, None] = {}
        pending, seen = list(places), set()
        for place in pending:
            if place not in known and place not in found:
                found[place] = None
                if id(working := self._made[place]) not in seen:
                    seen.add(id(working))
                    pending += working.reads
        return list(found)

    def _by_depth(self, places: Iterable[str]) -> list[list[str]]:
        layers: dict[int, list[str]] = defaultdict(list)
        for place in places:
            layers[self._made[place].depth].append(place)
        return [layers[depth] for depth in sorted(layers)]

    def _calls(self, layer: Sequence[str], present: set[str]) -> list[Callable[[pl.LazyFrame], pl.LazyFrame]]:
        plain: list[pl.Expr] = []
        later: dict[str, Callable[[pl.LazyFrame], pl.LazyFrame]] = {}
        for place in layer:
            working = self._made[place]
            if working.bound is not None:
                later[place] = partial(_with_bound, working, place, working.bound.keys() & present)
            elif not working.fields:
                plain.append(working.expr.alias(place))
            elif (packed := f"{working.fields[0]}.packed") not in later:
                plain.append(working.expr.alias(packed))
                later[packed] = methodcaller("unnest", packed)
        return [methodcaller("with_columns", plain), *later.values()]


def _named(place: str, name: str) -> pl.Expr:
    return col(place) if place == name else col(place).alias(name)


def _with_bound(working: _Working, place: str, taken: set[str], frame: pl.LazyFrame) -> pl.LazyFrame:
    """The names that the expression reads stand for other columns while it runs."""
    assert working.bound is not None
    spares = {name: f"{place}.spare{index}" for index, name in enumerate(sorted(taken))}
    frame = frame.with_columns(
        *(col(name).alias(spare) for name, spare in spares.items()),
        *(col(source).alias(name) for name, source in working.bound.items()),
    )
    frame = frame.with_columns(working.expr.alias(place), *(col(spare).alias(name) for name, spare in spares.items()))
    return frame.drop(cs.by_name([*spares.values(), *(working.bound.keys() - taken)]))
