"""A query that steps add columns to.

A chain of `with_columns` and `collect_schema` takes time in the square of its length. Here a new column costs only its
own size: it becomes a working column, and the polars plan is built once, at the end, from those that are used.
"""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from operator import methodcaller
from typing import NamedTuple, cast

import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.names import Schema, col, free_name, is_pattern, scratch_name
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import Frame, collect, frame_of, no_rows, read, side_by_side, with_columns
from polars_fe.runtime.unstable import is_row_wise

Apply = Callable[[pl.LazyFrame], pl.LazyFrame]
Results = Mapping[str, pl.Expr | pl.Series]
"""A Series is what a step has computed of the plan's `values`."""

_FEW_FIELDS = 16


class Plan:
    """The columns of a frame after some steps. A step reads one with `column`, and computes a part once with `keep`.

    `hidden` columns pass through every step unseen, for those who run the steps.
    A plan that is given its `rows` can be applied only to those, and a step may compute on their `values` at once.
    """

    def __init__(self, schema: Schema, hidden: Collection[str] = (), rows: Frame | None = None) -> None:
        self.schema: MutableMapping[str, pl.DataType] = dict(schema)
        self.hidden = list(hidden)
        self.drop(hidden)
        self.training = False
        """Whether the step that is being added meets the rows that it was fitted on."""
        self.finite: Collection[str] = ()
        """The columns that the step which is being added may take to hold no NaN and no infinity."""
        self._readable: Collection[str] | None = None
        self._refusal: Callable[[str], Exception] = KeyError
        self._earlier: list[Apply] = []
        self._frame, self._made = rows if isinstance(rows, pl.DataFrame) else None, dict[str, pl.Series]()
        self._start_from(schema)
        self._first_places = dict(self._places)

    # What a step calls.

    def column(self, name: str) -> Column:
        if self._readable is not None and name not in self._readable and name not in self.hidden:
            raise self._refusal(name)
        place = self._places[name]
        return Column(name, pl.col(place), self._layers.dtype(place))

    @property
    def height(self) -> int | None:
        """The number of its rows, if it has them."""
        return None if self._frame is None or self._earlier else self._frame.height

    def values(self, names: Sequence[str]) -> pl.DataFrame | None:
        """Those columns, if the plan has its rows and no expression is needed to make them."""
        places = [self._places[name] for name in names]
        if self._frame is None or self._earlier or not self._layers.working.keys().isdisjoint(places):
            return None
        if places == names:
            return self._frame[:, places]
        columns = [self._made[place] if place in self._made else self._frame.get_column(place) for place in places]
        return side_by_side(list(map(pl.Series.alias, columns, names)))

    def keep(self, expr: pl.Expr, dtype: pl.DataType | None = None) -> pl.Expr:
        """`expr` as a working column, so that it is computed once however often it is used."""
        return pl.col(self._place(expr, dtype))

    def kept(self, name: str, expr: pl.Expr, dtype: pl.DataType | None = None) -> Column:
        """`keep`, with the dtype."""
        place = self._place(expr, dtype)
        return Column(name, pl.col(place), self._layers.dtype(place))

    def keep_by_name(self, expr: pl.Expr, columns: Iterable[Column], dtype: pl.DataType) -> pl.Expr:
        """`keep` for a user's expression, which reads these columns by their names."""
        bound = {x.name: self._place(x.expr, x.dtype) for x in columns}
        return pl.col(self._layers.add(expr, list(bound.values()), dtype, bound))

    def call(
        self,
        verb: str,
        function: Callable[[pl.DataFrame], pl.DataFrame],
        inputs: Mapping[str, pl.Expr],
        outputs: Schema,
        *,
        rowwise: bool,
    ) -> dict[str, pl.Expr]:
        """The `outputs` that one call of Python gives; otherwise as `map_columns`."""
        fields = {str(index): dtype for index, dtype in enumerate(outputs.values())}

        def packed(batch: pl.DataFrame) -> pl.Series:
            result = function(batch)
            return frame_of(result[name].alias(key) for key, name in zip(fields, outputs, strict=True)).to_struct()

        struct = map_columns(verb, packed, inputs, pl.Struct(fields), rowwise=rowwise)
        if len(fields) > _FEW_FIELDS:
            return dict(zip(outputs, map(pl.col, self._layers.add_fields(struct, list(fields.values()))), strict=True))
        struct = self.keep(struct, pl.Struct(fields))
        return {
            name: self.keep(struct.struct.field(key), fields[key]) for key, name in zip(fields, outputs, strict=True)
        }

    def through(self, function: Apply, results: Collection[str]) -> dict[str, pl.Expr]:
        """The `results` that `function` writes in a LazyFrame of the columns. It must keep the rows and their order."""
        if self._readable is not None:
            self._readable = {*self._readable, *results}
        self._then(function)
        return {name: self.column(name).expr for name in results}

    def filter(self, condition: pl.Expr) -> None:
        name = scratch_name("kept", self._places)
        self.hide(name, condition)
        self._then(lambda frame: frame.filter(pl.col(name)))
        self.hidden.remove(name)

    # What those who run the steps call.

    def write(self, results: Mapping[str, pl.Expr]) -> None:
        """As `with_columns`."""
        self.put(self.placed(results))

    def placed(self, results: Results, dtypes: Schema | None = None) -> dict[str, str]:
        """The first half of `write`: the place of a working column for each. Any `dtypes` spare a query."""
        known = dtypes or {}
        return {name: self._place(expr, known.get(name)) for name, expr in results.items()}

    def put(self, places: Mapping[str, str]) -> None:
        """The second half of `write`."""
        self.schema.update(zip(places, self._layers.dtypes(places.values()), strict=True))
        self._places.update(places)

    def hide(self, name: str, expr: pl.Expr | pl.Series, dtype: pl.DataType | None = None) -> None:
        """Add a hidden column, or replace it."""
        self._places[name] = self._place(expr, dtype)
        if name not in self.hidden:
            self.hidden.append(name)

    def arrange(self, names: Iterable[str]) -> None:
        """As `select`."""
        self.schema = {name: self.schema[name] for name in names}
        if self._made and not self._earlier:  # One that was replaced goes, unless a working column reads it.
            used = self._layers.read.union(self._places.values())
            self._made = {place: values for place, values in self._made.items() if place in used}

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self.schema.pop(name, None)

    def reading(self, others: Mapping[str, pl.Expr]) -> "Plan":
        """A view of the plan in which these columns are other ones."""
        view = copy(self)
        view.schema, view._places = ChainMap({}, self.schema), ChainMap({}, self._places)
        view.write(others)
        return view

    @contextmanager
    def for_step(
        self,
        others: Mapping[str, pl.Expr],
        readable: Collection[str] | None,
        refusal: Callable[[str], Exception],
        *,
        training: bool,
    ) -> Iterator[None]:
        """While one step is added, `others` stand in for those columns, and one that is not `readable` is refused."""
        spares = {name: scratch_name(f"received_{name}_", self._places) for name in others}
        for name, spare in spares.items():
            self.hide(spare, self.column(name).expr)
        if others:
            self.write(others)
        self._readable, self._refusal, self.training = readable, refusal, training
        try:
            yield
        finally:
            self._readable, self.training, self.finite = None, False, ()
        for name, spare in spares.items():
            self.put({name: self._places[spare]})
            self.hidden.remove(spare)

    def is_untouched(self, name: str) -> bool:
        """Whether it is the first frame's column of that name, with all its rows."""
        return not self._earlier and self._places[name] == self._first_places.get(name)

    def is_row_wise(self) -> bool:
        """Whether it may be applied to one slice of rows at a time."""
        return not self._earlier and self._layers.is_row_wise()

    def compiled(self, names: Iterable[str] | None = None) -> Apply:
        """What makes these columns, or else all that are not hidden, of a frame with the first schema."""
        results = {name: self._places[name] for name in (self.schema if names is None else names)}
        return partial(_in_turn, [*self._earlier, *self._layers.calls(results)])

    def apply(self, frame: Frame, names: Iterable[str] | None = None) -> pl.LazyFrame:
        return self.compiled(names)(self._with_made(frame).lazy())

    def result(self, names: Iterable[str] | None = None, *, streaming: bool) -> pl.DataFrame:
        """`apply` to its rows, collected. A call from within a polars plan must not ask for `streaming`."""
        assert self._frame is not None
        places = {name: self._places[name] for name in (self.schema if names is None else names)}
        if self._made and places and (columns := self.values(list(places))) is not None:
            return columns
        if streaming or self._earlier or (written := self._layers.one_layer(places)) is None:
            return collect(self.apply(self._frame, places), streaming=streaming)
        frame = cast(pl.DataFrame, self._with_made(self._frame))
        return read(with_columns(frame, written), list(places))  # There is nothing for polars to optimize.

    def _with_made(self, frame: Frame) -> Frame:
        made = [each.alias(place) for place, each in self._made.items()]
        return cast(pl.DataFrame, frame).hstack(made) if made else frame

    def _start_from(self, schema: Schema) -> None:
        self._layers = _Layers(schema)
        self._places: MutableMapping[str, str] = {name: name for name in schema}
        # An expression does not tell which column it reads if polars could take that name for a pattern.
        for name in filter(is_pattern, schema):
            self._places[name] = self._layers.add(col(name), [name], schema[name])

    def _then(self, function: Apply) -> None:
        """Go on from what `function` makes of the frame so far, hidden columns included."""
        places = {name: self._places[name] for name in [*self.schema, *self.hidden]}
        before = dict(zip(places, self._layers.dtypes(places.values()), strict=True))
        schema = function(no_rows(before)).collect_schema()
        self._earlier += [*self._layers.calls(places), function]
        self.schema = {name: dtype for name, dtype in schema.items() if name not in self.hidden}
        self._start_from(schema)

    def _place(self, expr: pl.Expr | pl.Series, dtype: pl.DataType | None = None) -> str:
        if isinstance(expr, pl.Series):
            if self._frame is None or self._earlier:
                return self._layers.add(pl.lit(expr), [], expr.dtype)
            place = self._layers.add_to_source(expr.dtype if dtype is None else dtype)
            self._made[place] = expr
            return place
        meta = expr.meta
        reads = meta.root_names()
        if self._readable is not None and (named := self._read_by_name(reads, self._readable)):
            bound = {name: self._places[name] if name in named else name for name in reads}
            inputs = pl.LazyFrame(schema={name: self._layers.dtype(place) for name, place in bound.items()})
            return self._layers.add(expr, list(bound.values()), inputs.select(expr).collect_schema().dtypes()[0], bound)
        return reads[0] if meta.is_column() else self._layers.add(expr, reads, dtype)

    def _read_by_name(self, reads: Sequence[str], readable: Collection[str]) -> list[str]:
        """The columns that a step's expression names with `pl.col`, although earlier steps have changed them."""
        named = []
        for name in reads:
            if (name in readable and self._places.get(name) == name) or name in self._layers.working:
                continue
            if name in map(self._places.get, [*self.hidden, *readable]):  # A column that was only renamed.
                continue
            if name not in readable:
                raise self._refusal(name)
            named.append(name)
        return named


def _in_turn(calls: Sequence[Apply], frame: pl.LazyFrame) -> pl.LazyFrame:
    for call in calls:
        frame = call(frame)
    return frame


class _Working(NamedTuple):
    expr: pl.Expr
    reads: Sequence[str]
    depth: int
    bound: Mapping[str, str] | None = None
    """For an expression that reads other names: the column that each stands for."""
    fields: Sequence[str] = ()
    """For a struct that is unpacked: the columns that it becomes."""


class _Layers:
    """Working columns, each computed as early as its inputs allow. A column's place is its name in the polars plan."""

    def __init__(self, schema: Schema) -> None:
        self._source = dict.fromkeys(schema)
        self._dtypes = dict(schema)
        self.working: dict[str, _Working] = {}
        self.read: set[str] = set()
        """All that the working columns read."""

    def add(
        self, expr: pl.Expr, reads: Sequence[str], dtype: pl.DataType | None, bound: Mapping[str, str] | None = None
    ) -> str:
        place, depth = free_name(f"__fe_{len(self.working)}", self._source), 0
        for name in reads:
            if name in self.working:
                depth = max(depth, self.working[name].depth + 1)
        self.working[place] = _Working(expr, reads, depth, bound)
        self.read.update(reads)
        if dtype is not None:
            self._dtypes[place] = dtype
        return place

    def add_to_source(self, dtype: pl.DataType) -> str:
        place = free_name(f"__fe_made_{len(self._source)}", self._source)
        self._source[place], self._dtypes[place] = None, dtype
        return place

    def add_fields(self, struct: pl.Expr, dtypes: Sequence[pl.DataType]) -> list[str]:
        """A column for each field. Taking them one by one would cost the square of their number."""
        packed = self.add(struct, struct.meta.root_names(), pl.Null())
        places = [free_name(f"{packed}.{index}", self._source) for index in range(len(dtypes))]
        working = self.working[packed]._replace(expr=struct.struct.rename_fields(places), fields=places)
        self.working |= dict.fromkeys([packed, *places], working)
        self._dtypes |= zip(places, dtypes, strict=True)
        return places

    def dtype(self, place: str) -> pl.DataType:
        return self._dtypes[place] if place in self._dtypes else self.dtypes([place])[0]

    def dtypes(self, places: Collection[str]) -> list[pl.DataType]:
        unknown = [place for place in places if place not in self._dtypes]
        for layer in self._needed(unknown, self._dtypes) if unknown else ():
            inputs = {name: self._dtypes[name] for place in layer for name in self.working[place].reads}
            exprs = [self.working[place].expr.alias(place) for place in layer]
            self._dtypes |= no_rows(inputs).select(exprs).collect_schema()
        return [self._dtypes[place] for place in places]

    def is_row_wise(self) -> bool:
        self.dtypes(self.working)
        return all(each.bound is None and is_row_wise(each.expr, self._dtypes) for each in self.working.values())

    def one_layer(self, results: Mapping[str, str]) -> list[pl.Expr] | None:
        """The `results` that are not yet in the source, if one `with_columns` can write them all."""
        written = []
        for name, place in results.items():
            if place in self.working:
                if self.working[place].depth or not self._is_plain(place):
                    return None
                written.append(self.working[place].expr.alias(name))
            elif place != name:
                written.append(col(place).alias(name))
        return written

    def calls(self, results: Mapping[str, str]) -> list[Apply]:
        """The calls that turn the source into `results`, which has the place of each name."""
        layers, wanted = self._needed(results.values(), self._source), set(results.values())
        # The last layer is written straight under the names of the results.
        is_direct = layers and len(wanted) == len(results) and all(map(self._is_plain, layers[-1]))
        last = {place: self.working[place].expr for place in (layers.pop() if is_direct else ())}
        for place in last if layers else ():
            wanted.update(self.working[place].reads)
        finished: list[list[str]] = [[] for _ in layers]
        last_use: dict[str, int] = {}
        for at, layer in enumerate(layers):
            # The fields of a struct share one `_Working`, which may read thousands of columns.
            for working in {id(self.working[place]): self.working[place] for place in layer}.values():
                last_use.update(dict.fromkeys(working.reads, at))
        for name in last_use.keys() - wanted:
            finished[last_use[name]].append(name)

        calls: list[Apply] = []
        present = dict(self._source)
        for at, layer in enumerate(layers):
            calls += self._calls_of(layer, present)
            present |= dict.fromkeys(layer)
            if finished[at] and (last or at + 1 < len(layers)):
                calls.append(methodcaller("drop", cs.by_name(sorted(finished[at]))))
                for name in finished[at]:
                    del present[name]
        named = []
        for name, place in results.items():
            if place != name:
                named.append((last[place] if place in last else col(place)).alias(name))
        calls += [methodcaller("with_columns", named)] if named else []
        if layers or list(present | dict.fromkeys(results)) != list(results):
            calls.append(methodcaller("select", cs.by_name(list(results))))
        return calls

    def _is_plain(self, place: str) -> bool:
        return self.working[place].bound is None and not self.working[place].fields

    def _needed(self, places: Iterable[str], known: Collection[str]) -> list[list[str]]:
        """Those of `places`, and of the columns that they are made from, that are not `known`, layer by layer."""
        layers: dict[int, dict[str, None]] = defaultdict(dict)
        pending, seen = list(places), set()
        for place in pending:
            if place not in known:
                working = self.working[place]
                layers[working.depth][place] = None
                if id(working) not in seen:
                    seen.add(id(working))
                    pending += working.reads
        return [list(layers[depth]) for depth in sorted(layers)]

    def _calls_of(self, layer: Sequence[str], present: Collection[str]) -> list[Apply]:
        plain: list[pl.Expr] = []
        later: dict[str, Apply] = {}
        for place in layer:
            working = self.working[place]
            if working.bound is not None:
                taken = {name for name in working.bound if name in present}
                later[place] = partial(_with_bound, working.expr, working.bound, place, taken)
            elif not working.fields:
                plain.append(working.expr.alias(place))
            elif (packed := f"{working.fields[0]}.packed") not in later:
                plain.append(working.expr.alias(packed))
                later[packed] = methodcaller("unnest", packed)
        return [methodcaller("with_columns", plain), *later.values()]


def _with_bound(
    expr: pl.Expr, bound: Mapping[str, str], place: str, taken: set[str], frame: pl.LazyFrame
) -> pl.LazyFrame:
    """The names that the expression reads stand for other columns while it runs."""
    spares = {name: f"{place}.spare{index}" for index, name in enumerate(sorted(taken))}
    frame = frame.with_columns(
        *(col(name).alias(spare) for name, spare in spares.items()),
        *(col(source).alias(name) for name, source in bound.items()),
    )
    frame = frame.with_columns(expr.alias(place), *(col(spare).alias(name) for name, spare in spares.items()))
    return frame.drop(cs.by_name([*spares.values(), *(bound.keys() - taken)]))
