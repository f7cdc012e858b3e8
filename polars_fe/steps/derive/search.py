"""The verb `derive_search`: it samples the rows, runs the search, and learns the formulas that were kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated

import numpy as np
import polars as pl

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import NUMBERS_AND_FLAGS, TEXT, kind_of
from polars_fe.columns.levels import levels_of, position
from polars_fe.columns.names import Schema
from polars_fe.columns.rounding import flattened
from polars_fe.columns.target import Event, Labels
from polars_fe.columns.weights import by_effective_size, inflation
from polars_fe.kernels.arrays import Floats, Integers
from polars_fe.ops.core import Field, Op
from polars_fe.protocol.options import Names, Seed, Within
from polars_fe.protocol.outputs import Output
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.records import Record
from polars_fe.runtime.frames import Frame, column_of, read
from polars_fe.runtime.memory import column_batches
from polars_fe.steps.derive.search_candidates import Feature, Term, level_means
from polars_fe.steps.derive.search_trials import LossTest, QuickModel, search
from polars_fe.steps.encode.levels import as_text, with_missing
from polars_fe.steps.numerics.draws import Fingerprints, Keys, branch
from polars_fe.steps.numerics.folds import deal_entities, deal_rows, entity_keys

_FOLDS = 3
_PARTS = 4
"""Each fold is dealt into so many parts, and proposals never see one of them."""
_FEWEST_ROWS = 100
_ROWS_TO_A_LEVEL = 5
_MANY_IDS = 1000
_BEYOND_CHANCE = 4


class FoundFormulas(Record):
    terms: list[Term]
    gains: list[float]


class DeriveSearch(
    Step[FoundFormulas],
    accepts=NUMBERS_AND_FLAGS | TEXT,
    targets=frozenset({"binary", "continuous"}),
    sorts_columns=True,
):
    """Search for formulas of the columns that help a tree model, and add them as `{name}_0` onward.

    It tries sums, differences, products, ratios, the least and the greatest of two numbers; crosses of two text
    columns; and a key's count, and its mean of a number. A formula that is kept may become part of a later one.
    A formula is kept only if it lowers a quick model's loss on held-out rows, so on noise, or under 100 rows, it adds
    nothing. The table has each `formula` and its `gain`: the share of that loss which it removed.

    A result is null where a number that it uses is missing. On a LazyFrame it fits when called.

    Options:

    - `target`: The column to predict, binary or continuous.
    - `n`: The greatest number of formulas to add.
    - `name`: The text that the new columns' names begin with.
    - `max_rows`: The search reads a random sample of at most this many rows. Counts and means are still of all rows.
    - `weight`: The column that says how many rows each row counts for, in the model and in counts and means. Where it
      follows from the target, as when one class was undersampled, no count is tried, since it would show the target.

    >>> frame = pl.select(debt=pl.int_range(999) * 37 % 101 + 1, income=pl.int_range(999) % 97 + 1)
    >>> frame = frame.with_columns(burden=pl.col("debt") / pl.col("income") > 0.7)
    >>> fe.Pipeline().derive_search(["debt", "income"], target="burden", n=1).fit(frame).steps[0].table()["formula"][0]
    'debt / income'
    """

    target: str
    n: Annotated[int, Within(1, 100)] = 10
    name: str = "search"
    event: Event | None = None
    weight: str | None = None
    max_rows: Annotated[int, Within(_FEWEST_ROWS, 10**9)] = 50_000
    fold_by: Names | None = None
    seed: Seed = 0

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def outputs(self, schema: Schema, columns: Sequence[str], state: FoundFormulas | None) -> list[Output]:
        assert state is not None
        outputs = []
        for place, term in enumerate(state.terms):
            dtype = pl.String() if term.function == "cross" else pl.Float64()
            outputs.append(Output(f"{self.name}_{place}", dtype, reads=tuple(term.columns)))
        return outputs

    def needed(self, columns: Sequence[str], state: FoundFormulas) -> list[str]:
        return sorted({name for term in state.terms for name in term.columns})

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> FoundFormulas:
        beside = read(frame, self.roles.fit_only)
        labels = self.read_labels(beside)
        ids = read(beside, self.roles.named(Role.FOLD))
        row_keys = Fingerprints.of(chain(_each_column(frame, columns), ids), beside.height).keys(labels, self.seed)
        labelled = np.flatnonzero(labels.used(beside.height))
        places, parts, entities = self._sample(row_keys[labelled], ids[labelled] if ids.width else None)
        rows = labelled[places]
        sample = labels.at(rows)
        y = sample.numbers()
        if len(rows) < _FEWEST_ROWS or np.ptp(parts % _FOLDS) == 0 or y.min() == y.max():
            return FoundFormulas(terms=[], gains=[])
        if labels.kind != "binary":
            y = y / np.abs(y).max()
            y = (y - y.mean()) / y.std()
        weights = _weights_as_seen(sample)
        features = [_feature(each.gather(rows)) for each in _each_column(frame, columns)]
        keys = [str(each.term) for each in features if each.codes is not None and _is_key(each.codes)]
        model = QuickModel(y, labels.kind == "binary", parts % _FOLDS, weights)
        test = LossTest(entities, weights, parts // _FOLDS == _PARTS - 1)
        no_counts = _weights_show_target(sample.weights, y)
        barred = [str(Term(function="count", operands=[key])) for key in keys if no_counts]
        with np.errstate(all="ignore"):
            kept = search(features, keys, model, test, barred, self.n, context.report)
        kept.sort(key=lambda each: -each[1])
        terms = [_learned(feature.term, frame, labels) for feature, _ in kept if isinstance(feature.term, Term)]
        return FoundFormulas(terms=terms, gains=[gain for _, gain in kept])

    def _sample(self, row_keys: Keys, ids: pl.DataFrame | None) -> tuple[Integers, Integers, Integers]:
        """The numbers of up to `max_rows` rows in random order; the part of each; and the number of its entity."""
        draws = branch(row_keys, 1)
        if ids is None:
            places = np.argsort(draws)[: self.max_rows]
            return places, deal_rows(row_keys[places], _FOLDS * _PARTS).astype(np.int64), np.arange(len(places))
        entities = np.unique(branch(entity_keys(ids, self.seed), 1), return_inverse=True)[1]
        # Whole ids are drawn, unless so few would fit that the sample would say little of the others.
        whole = (entities.max() + 1) * self.max_rows >= _MANY_IDS * len(entities)
        places = (np.lexsort((draws, entities)) if whole else np.argsort(draws))[: self.max_rows]
        places = places[np.argsort(draws[places])]
        return places, deal_entities(ids, _FOLDS * _PARTS, self.seed)[places].astype(np.int64), entities[places]

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[FoundFormulas]) -> Mapping[str, Op]:
        return {
            output.name: term.operation(inputs) for output, term in zip(fitted.outputs, fitted.state.terms, strict=True)
        }

    def learned_table(self, fitted: Fitted[FoundFormulas]) -> pl.DataFrame:
        columns = [[each.name for each in fitted.outputs], list(map(str, fitted.state.terms)), fitted.state.gains]
        return pl.DataFrame(columns, {"column": pl.String, "formula": pl.String, "gain": pl.Float64}, orient="col")


def _each_column(frame: Frame, columns: Sequence[str]) -> Iterator[pl.Series]:
    for batch in column_batches(frame, columns):
        yield from read(frame, batch)


def _feature(values: pl.Series) -> Feature:
    rows = values.to_frame()
    numbers = None if kind_of(values.dtype) == "text" else _numbers(rows, values.name)
    # Whole numbers may be codes or counts, in any dtype.
    is_whole = numbers is None or bool((numbers[~np.isnan(numbers)] % 1 == 0).all())
    return Feature(values.name, numbers, _codes(rows, values.name)[1] if is_whole else None)


def _is_key(codes: Integers) -> bool:
    return 1 < len(np.unique(codes)) <= len(codes) / _ROWS_TO_A_LEVEL


def _weights_as_seen(sample: Labels) -> Floats:
    """The weights, scaled to the rows really seen. Otherwise an undersampled class would drown the other."""
    if sample.weights is None:
        return np.ones(len(sample.numbers()))
    if sample.codes is not None:
        return by_effective_size(sample.codes, sample.weights)
    return sample.weights / inflation(sample, sample.weights)


def _weights_show_target(weights: Floats | None, y: Floats) -> bool:
    """Whether the weights say something of the target, beyond chance."""
    if weights is None or not np.ptp(weights):
        return False
    return bool(abs(np.corrcoef(weights, y)[0, 1]) * np.sqrt(len(y)) > _BEYOND_CHANCE)


def _numbers(rows: pl.DataFrame, name: str) -> Floats:
    x = Column.of(name, rows.schema)
    return flattened(column_of(rows, x.finite.number).to_numpy(writable=True), x.dtype)


def _codes(rows: pl.DataFrame, name: str) -> tuple[pl.Series, Integers]:
    levels = with_missing(levels_of(rows, name).drop_nulls())
    return levels, column_of(rows, position(Column.of(name, rows.schema), levels)).to_numpy().astype(np.int64)


def _learned(term: Term, frame: Frame, labels: Labels) -> Term:
    """The term with its counts, means or crossed levels, learned from all the rows that have a target."""
    if term.function not in ("count", "mean", "cross"):
        operands = [each if isinstance(each, str) else _learned(each, frame, labels) for each in term.operands]
        return replace(term, operands=operands)
    names = list(map(str, term.operands))
    rows = read(frame, names)
    labelled = np.flatnonzero(labels.used(rows.height))
    rows, weights = rows[labelled], labels.at(labelled).weights
    levels, codes = _codes(rows, names[-1])
    if term.function == "cross":
        firsts = _codes(rows, names[0])[0]
        pairs = [f"{a!r}, {b!r}" for a in as_text(firsts) for b in as_text(levels)]
        return replace(term, levels=[firsts, levels], values=pl.Series(pairs))
    if term.function == "count":
        values = np.bincount(codes, weights, levels.len() + 1) * 1.0
    else:
        values = level_means(codes, _numbers(rows, names[0]), levels.len() + 1, weights)
    return replace(term, levels=[levels], values=pl.Series(values))
