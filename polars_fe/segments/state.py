"""What a segmented step learns: a fitted pipeline for each segment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import kind_of
from polars_fe.engine.chain import Chain
from polars_fe.engine.features import categorical_features, sources_by_column
from polars_fe.errors import FeatureError, quote
from polars_fe.ops.core import Field, Op, fail, named
from polars_fe.ops.in_polars import expression
from polars_fe.ops.tables import look_up
from polars_fe.protocol.outputs import Output, schema_of
from polars_fe.protocol.roles import DeclaredColumns
from polars_fe.protocol.step import Fitted
from polars_fe.records import Record, contents
from polars_fe.runtime.frames import Frame
from polars_fe.steps.binning.labels import MISSING, OTHER, level_text
from polars_fe.summaries.baselines import Baseline


class Segment(Record):
    """One segment, with the parts of its `Chain`."""

    key: Any
    """A value, a tuple of values, or `...` for the rest."""
    rows: Sequence[int]
    """How many each value of the key was fitted on."""
    frozen: int
    """How many of the steps the fit left as they were."""
    steps: Sequence[Fitted[Any]]
    columns: Sequence[str]
    declared: DeclaredColumns
    dtypes: Mapping[str, pl.DataType]
    baselines: Mapping[str, Baseline]

    @cached_property
    def chain(self) -> Chain:
        return Chain(**{name: value for name, value in contents(self).items() if name not in ("key", "rows", "frozen")})

    @property
    def name(self) -> str:
        return name_of(self.key)


def values_in(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def name_of(key: Any) -> str:
    return ", ".join(OTHER if each is ... else MISSING if each is None else level_text(each) for each in values_in(key))


@contextmanager
def in_segment(key: Any) -> Iterator[None]:
    """Name the segment in errors raised inside."""
    try:
        yield
    except FeatureError as error:
        raise FeatureError(f"in the segment {name_of(key)!r}: {error}") from None


class Router(Record):
    """Finds the segment of a row."""

    column: str
    levels: pl.Series
    places: pl.Series
    """The segment of each level, and then that of all others: -1 if there is none."""

    def checked_place(self, x: Field) -> Op:
        """It is an error if a row is in no segment."""
        place = named("segment place", look_up(x, self.levels, self.places))
        if self.places[-1] >= 0:
            return place
        problem = f"{{}} is none of the segments {quote(self.levels)}; give `segmented` a dict with `...` for the rest"
        return fail(place, place < 0, x, problem)

    def rows(self, frame: Frame, place: int) -> Frame:
        """Those of one segment."""
        x = Field.of(Column.of(self.column, frame.collect_schema()))
        rows = frame.filter(expression(self.checked_place(x)) == place)
        return rows.rechunk() if isinstance(rows, pl.DataFrame) else rows


class Segments(Record):
    router: Router
    segments: Sequence[Segment]
    carried: Sequence[str]
    """See `FinalStep.carried`."""

    @cached_property
    def outputs(self) -> list[Output]:
        """The columns that any segment makes. A row whose segment leaves such a column as it is reads it too."""
        chains = [each.chain for each in self.segments]
        made = dict.fromkeys(name for chain in chains for name in chain.result_columns if name in chain.made)
        sources = [sources_by_column(chain, chain.result_columns) for chain in chains]
        dtypes = [_result_dtypes(chain) for chain in chains]
        codes = {name for chain in chains for name in categorical_features(chain)}
        outputs = []
        for name in made:
            reads = dict.fromkeys([self.router.column, *(read for own in sources for read in own.get(name, ()))])
            by_segment = {each.name: own[name] for each, own in zip(self.segments, dtypes, strict=True) if name in own}
            replaces = name if any(name in chain.columns for chain in chains) else None
            dtype = _shared(by_segment, name)
            outputs.append(Output(name, dtype, replaces, None, tuple(reads), (), name in codes and dtype.is_integer()))
        return outputs

    @cached_property
    def dropped(self) -> set[str]:
        """The columns that every segment removes."""
        chains = [each.chain for each in self.segments]
        return set.intersection(*(set(chain.columns).difference(chain.result_columns) for chain in chains))


def last_segments(chain: Chain) -> tuple[int, Segments] | None:
    """The place and the state of a pipeline's last segmented step."""
    found = [(place, each.state) for place, each in enumerate(chain.steps) if isinstance(each.state, Segments)]
    return found[-1] if found else None


def with_inner(chain: Chain) -> list[Chain]:
    """The chain, and then those of all its segments."""
    states = [each.state for each in chain.steps if isinstance(each.state, Segments)]
    return [chain, *(segment.chain for state in states for segment in state.segments)]


def _result_dtypes(chain: Chain) -> dict[str, pl.DataType]:
    written = schema_of([output for fitted in chain.steps for output in fitted.outputs])
    given = {name: pl.String() if isinstance(dtype, pl.Enum) else dtype for name, dtype in chain.dtypes.items()}
    return {name: written[name] if name in chain.made else given.get(name, pl.Null()) for name in chain.result_columns}


def _shared(by_segment: Mapping[str, pl.DataType], column: str) -> pl.DataType:
    dtypes = [dtype for dtype in by_segment.values() if dtype != pl.Null] or [pl.Null()]
    if all(dtype == dtypes[0] for dtype in dtypes):
        return dtypes[0]
    if all(kind_of(dtype) == "text" for dtype in dtypes):
        return pl.String()
    if all(dtype.is_numeric() for dtype in dtypes):
        return pl.Int64() if all(dtype.is_integer() for dtype in dtypes) else pl.Float64()
    found = ", ".join(f"{dtype} in {name}" for name, dtype in by_segment.items())
    raise FeatureError(f"would be {found}; treat it alike in all segments, or give a `suffix`", column=column)
