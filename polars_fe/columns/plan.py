"""A query that steps add columns to."""

from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping, MutableMapping
from copy import copy
from functools import partial, reduce

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.layers import Layers
from polars_fe.columns.names import Schema, is_pattern, scratch_name
from polars_fe.runtime.callbacks import map_columns
from polars_fe.runtime.frames import Frame, frame_of

Apply = Callable[[pl.LazyFrame], pl.LazyFrame]

_FEW_FIELDS = 16


class Plan:
    """The columns of a frame after some steps. A step reads them through `column`, never by their names.

    `hidden` columns pass through every step unseen, for those who run the steps.
    """

    def __init__(self, schema: Schema, hidden: Collection[str] = ()) -> None:
        self.schema: MutableMapping[str, pl.DataType] = {name: schema[name] for name in schema if name not in hidden}
        self.hidden = list(hidden)
        self._earlier: list[Apply] = []
        self._start_from(schema)
        self._first_places = dict(self._places)

    def column(self, name: str) -> Column:
        place = self._places[name]
        return Column(name, pl.col(place), self._layers.dtype(place))

    def is_untouched(self, name: str) -> bool:
        """Whether it is the first frame's column of that name, with all its rows."""
        return not self._earlier and self._places[name] == self._first_places.get(name)

    def keep(self, expr: pl.Expr, dtype: pl.DataType | None = None) -> pl.Expr:
        """`expr` as a working column, so that it is computed once however often it is used."""
        return pl.col(self._place(expr, dtype))

    def kept(self, name: str, expr: pl.Expr, dtype: pl.DataType | None = None) -> Column:
        """`keep`, with the dtype."""
        place = self._place(expr, dtype)
        return Column(name, pl.col(place), self._layers.dtype(place))

    def keep_by_name(self, expr: pl.Expr, columns: Iterable[Column], dtype: pl.DataType) -> pl.Expr:
        """`keep` for a user's expression, which reads these columns by their names."""
        return pl.col(self._layers.add_bound(expr, {x.name: self._place(x.expr, x.dtype) for x in columns}, dtype))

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

    def write(self, results: Mapping[str, pl.Expr]) -> None:
        """As `with_columns`."""
        places = {name: self._place(expr) for name, expr in results.items()}
        self._layers.find_dtypes(places.values())
        self._places.update(places)
        self.schema.update({name: self._layers.dtype(place) for name, place in places.items()})

    def hide(self, name: str, expr: pl.Expr) -> None:
        """Add a hidden column, or replace it."""
        self._places[name] = self._place(expr)
        if name not in self.hidden:
            self.hidden.append(name)

    def arrange(self, names: Iterable[str]) -> None:
        """As `select`."""
        self.schema = {name: self.schema[name] for name in names}

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self.schema.pop(name, None)

    def reading(self, others: Mapping[str, pl.Expr]) -> "Plan":
        """A view for one step, in which these columns are other ones."""
        view = copy(self)
        view.schema, view._places = ChainMap({}, self.schema), ChainMap({}, self._places)
        view.write(others)
        return view

    def filter(self, condition: pl.Expr) -> None:
        name = scratch_name("kept", self._places)
        self.hide(name, condition)
        self.then(lambda frame: frame.filter(pl.col(name)))
        self.hidden.remove(name)

    def then(self, function: Apply) -> None:
        """Go on from what `function` makes of the frame so far, hidden columns included."""
        names = [*self.schema, *self.hidden]
        self._layers.find_dtypes(self._places[name] for name in names)
        schema = function(pl.LazyFrame(schema={name: self.column(name).dtype for name in names})).collect_schema()
        self._earlier += [self._layers.compiled({name: self._places[name] for name in names}), function]
        self.schema = {name: dtype for name, dtype in schema.items() if name not in self.hidden}
        self._start_from(schema)

    def through(
        self, function: Apply, others: Mapping[str, pl.Expr], unseen: Collection[str], results: Collection[str]
    ) -> dict[str, pl.Expr]:
        """The `results` of a function of the frame, which gets `others` for those columns, and none `unseen`."""
        spares = {name: scratch_name(f"received_{name}_", self._places) for name in [*others, *unseen]}
        for name, spare in spares.items():
            self.hide(spare, self.column(name).expr)
        self.write(others)
        self.drop(unseen)
        self.then(function)
        made = {name: self.column(name).expr for name in results}
        self.write({name: self.column(spare).expr for name, spare in spares.items()})
        self.hidden = [name for name in self.hidden if name not in spares.values()]
        return made

    def compiled(self, names: Iterable[str] | None = None) -> Apply:
        """What makes these columns, or else all that are not hidden, of a frame with the first schema."""
        results = {name: self._places[name] for name in (self.schema if names is None else names)}
        return partial(reduce, lambda frame, call: call(frame), [*self._earlier, self._layers.compiled(results)])

    def apply(self, frame: Frame, names: Iterable[str] | None = None) -> pl.LazyFrame:
        return self.compiled(names)(frame.lazy())

    def _start_from(self, schema: Schema) -> None:
        self._layers = Layers(schema)
        # An expression does not tell which column it reads if polars could take that name for a pattern.
        self._places: MutableMapping[str, str] = {
            name: self._layers.add_alias(name) if is_pattern(name) else name for name in schema
        }

    def _place(self, expr: pl.Expr, dtype: pl.DataType | None = None) -> str:
        return expr.meta.output_name() if expr.meta.is_column() else self._layers.add(expr, dtype)
