"""The step of `fe.segmented`: it fits a pipeline on each segment, and sends each row through that of its own."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import repeat
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
import polars.selectors as cs

from polars_fe.columns.column import Column
from polars_fe.columns.dtypes import ANYTHING, kind_of
from polars_fe.columns.levels import levels_of
from polars_fe.columns.names import Schema, as_list, col, scratch_name
from polars_fe.columns.plan import Plan, Results
from polars_fe.columns.scalars import as_series
from polars_fe.columns.target import Event
from polars_fe.engine import scoring
from polars_fe.engine.chain import Chain
from polars_fe.engine.labels import CutOff, Link
from polars_fe.engine.recipe import Recipe
from polars_fe.engine.training import Training
from polars_fe.errors import FeatureError
from polars_fe.monitoring.baselines import fit_with_baselines
from polars_fe.ops.core import Fail, Field, Op, Opaque, as_op, case, named
from polars_fe.ops.in_polars import expression
from polars_fe.ops.walk import Lowering
from polars_fe.protocol.bases.final import FinalStep
from polars_fe.protocol.bases.table import TableStep
from polars_fe.protocol.call import Call
from polars_fe.protocol.options import Names
from polars_fe.protocol.outputs import Output, schema_of
from polars_fe.protocol.roles import DeclaredColumns, Role
from polars_fe.protocol.step import Context, Fitted, Step
from polars_fe.protocol.traits import Reach
from polars_fe.records import contents
from polars_fe.runtime.frames import Frame, collect, column_of, height, read
from polars_fe.runtime.memory import column_batches
from polars_fe.scorecard.cross_fit import refits_for
from polars_fe.scorecard.step import Scorecard
from polars_fe.segments.state import Router, Segment, Segments, in_segment, values_in

MOST_SEGMENTS = 100


class Recipes:
    """The unfitted pipeline of each segment. With `for_each`, the one under `...` is copied for every value."""

    def __init__(self, by_key: Mapping[Any, Recipe], *, for_each: bool) -> None:
        self.by_key, self.for_each = by_key, for_each

    def __repr__(self) -> str:
        shown = {key: [each.step.verb for each in recipe.members] for key, recipe in self.by_key.items()}
        return repr(shown[...] if self.for_each else shown).replace("Ellipsis: [", "...: [")

    @property
    def declared(self) -> DeclaredColumns:
        return reduce(DeclaredColumns.merged, (recipe.declared for recipe in self.by_key.values()))

    @property
    def steps(self) -> list[Step[Any]]:
        return [each.step for recipe in self.by_key.values() for each in recipe.members]


def _in_any_step(trait: str) -> Callable[["Segmented"], bool]:
    def holds(step: "Segmented") -> bool:
        steps = step.pipelines.steps if isinstance(step.pipelines, Recipes) else []
        return any(getattr(each.traits, trait) for each in steps)

    return holds


class Segmented(
    Step[Segments],
    accepts=ANYTHING,
    takes_label_sources=True,
    matches_values=True,
    drops_for_good=True,
    reach=Reach.OWN,
    differs_in_training=lambda step: _in_any_step("differs_in_training")(step) or _in_any_step("drops_rows")(step),
    drops_rows=_in_any_step("drops_rows"),
    cross_fits=_in_any_step("cross_fits"),
    learns_from_target=_in_any_step("learns_from_target"),
):
    """See `fe.segmented`. It hands the roles that its own pipeline declares on to those of the segments."""

    by: str
    pipelines: Any
    target: str | None = None
    event: Event | None = None
    weight: str | None = None
    fold_by: Names | None = None
    time: str | None = None
    step_targets: Annotated[Names, Role.TARGET] = ()
    """This and the next are what single steps name, so that the pipeline around them knows those to be labels."""
    step_weights: Annotated[Names, Role.WEIGHT] = ()

    object_options = ("pipelines",)

    @property
    def verb(self) -> str:
        return "segmented"

    def fits_when_called(self, schema: Schema, columns: Sequence[str]) -> bool:
        return True

    def outputs(self, schema: Schema, columns: Sequence[str], state: Segments | None) -> list[Output]:
        return [] if state is None else state.outputs

    def dropped(self, present: Collection[str], columns: Sequence[str], state: Segments | None) -> Collection[str]:
        return () if state is None else state.dropped.intersection(present)

    def needed(self, columns: Sequence[str], state: Segments) -> list[str]:
        read = {name for output in state.outputs for name in output.reads or ()}
        read.update(name for each in state.segments for name in each.chain.whole.inputs)
        return list(dict.fromkeys([self.by, *(name for name in state.segments[0].columns if name in read)]))

    def fit(self, frame: Frame, columns: Sequence[str], context: Context) -> Segments:
        tasks, recipes = context.tasks, self.pipelines
        rows = tasks.start(partial(_loaded, frame, list(dict.fromkeys([*columns, *self.roles.named(*Role)]))))
        [levels] = tasks.results([tasks.start(partial(levels_of, name=self.by), rows)])
        if recipes.for_each and levels.len() > MOST_SEGMENTS:
            problem = f"has {levels.len():,} values, but the limit is {MOST_SEGMENTS} segments; bin or pool it first"
            raise FeatureError(problem, column=self.by)
        by_key = dict.fromkeys(levels.to_list(), recipes.by_key[...]) if recipes.for_each else recipes.by_key
        if not by_key:
            raise FeatureError("the frame has no rows, and so no segments")
        router = _router(self.by, list(by_key), levels.dtype)
        # To its pipeline, the steps before this one are as those that a slice has cut off.
        before = [Link(each.step, each.columns, each.outputs, each.passed) for each in context.earlier]
        jobs = [(place, key, self._under_roles(recipe, before)) for place, (key, recipe) in enumerate(by_key.items())]
        segments = tasks.results(tasks.spread(lambda job, held: _fitted(held, router, *job), jobs, repeat(rows)))
        _check_folds(segments, context.earlier, self.by)
        return Segments(router=router, segments=segments, carried=sorted(context.carried))

    def build(self, plan: Plan, fitted: Fitted[Segments]) -> Results:
        """Each segment's rows go through its own plan, so a row costs no more than in a pipeline of its own."""
        state, roles = fitted.state, self.roles
        training = plan.training and self.traits.differs_in_training
        names = [*roles.inputs(fitted.columns), *roles.fit_only] if training else list(fitted.schema)
        place, kept = (scratch_name(stem, [*names, *plan.schema]) for stem in ("segment", "kept"))
        inputs = {name: plan.column(name).expr for name in names}
        inputs[place] = expression(state.router.checked_place(Field.of(plan.column(self.by))), plan, self.verb)
        dtypes = schema_of(fitted.outputs)
        apply = partial(_in_order, state.segments, dtypes, place, kept, training)
        results = plan.call(self.verb, apply, inputs, {**dtypes, kept: pl.Boolean()}, rowwise=not training)
        if training and self.traits.drops_rows:
            plan.write(results)
            return plan.through(lambda rows: rows.filter(kept), list(dtypes))
        return {name: results[name] for name in dtypes}

    def operations(self, inputs: Mapping[str, Field], fitted: Fitted[Segments]) -> Mapping[str, Op]:
        """Every segment's results, of which each row takes its own."""
        place = named("segment", fitted.state.router.checked_place(inputs[self.by]))
        branches = []
        for number, segment in enumerate(fitted.state.segments):
            inside = named(f"in {segment.name}", place.eq(number))
            with in_segment(segment.key):
                results = _results(segment.chain, inputs)
            branches.append((inside, results, _Within(inside, inputs.values())))
        ops = {}
        for name, dtype, *_ in fitted.outputs:
            dtype = pl.String() if kind_of(dtype) == "text" else dtype
            chosen = [(inside, within(own[name]).cast(dtype)) for inside, own, within in branches if name in own]
            ops[name] = case(chosen, as_op(None).cast(dtype))
        return ops

    def learned_table(self, fitted: Fitted[Segments]) -> pl.DataFrame:
        """That of each segment's last step."""
        segments = [each for each in fitted.state.segments if each.steps]
        tables = [each.steps[-1].table().select(pl.lit(each.name).alias("segment"), pl.all()) for each in segments]
        return pl.concat(tables, how="diagonal_relaxed")

    def _under_roles(self, recipe: Recipe, before: Sequence[Link]) -> Recipe:
        """What one segment declares is its own. Only what the pipeline around them adds goes to all."""
        roles: dict[str, Any] = contents(self) | {"ids": self.fold_by}
        inner = contents(self.pipelines.declared)
        added = {role: roles[role] for role in inner if roles[role] != inner[role]}
        recipe = Recipe(DeclaredColumns(**added)).plus(recipe)
        return recipe._replace(cut_off=CutOff(tuple(before)).merged(recipe.cut_off, ()))


class SegmentedCards(Segmented, FinalStep[Segments]):
    """Segments that each have a card. As after any card, the result has the columns as they were given."""

    def completed(self, columns: Sequence[str], context: Context) -> Self:
        return self

    def copies_wanted(self, earlier: Sequence[Fitted[Any]]) -> Collection[tuple[int, str]]:
        return ()

    def carried(self, state: Segments) -> Collection[str]:
        return state.carried

    def check_earlier(self, earlier: Sequence[Fitted[Any]], state: Segments) -> None:
        pass  # Each card has its binners with it.


def segmented_recipe(by: str, recipes: Recipes) -> Recipe:
    """A pipeline of this one step, with the roles that those of the segments declare."""
    if not 0 < len(recipes.by_key) <= MOST_SEGMENTS:
        raise FeatureError(f"takes from 1 to {MOST_SEGMENTS} pipelines; got {len(recipes.by_key)}")
    for step in recipes.steps:
        if step.traits.reads_other_rows or isinstance(step, TableStep | Segmented):
            remedy = "put it first, as in `before + fe.segmented(...)`"
            remedy = "derive one column for both keys" if isinstance(step, Segmented) else remedy
            raise FeatureError(f"{step.verb} cannot run inside a segment, which has only some of the rows; {remedy}")
    events: dict[str, Event] = {}
    for card in (step for step in recipes.steps if isinstance(step, Scorecard)):
        event = 1 if card.event is None else card.event
        if events.setdefault(card.target, event) != event:
            problem = f"one card is for the event {events[card.target]!r} and another for {event!r}"
            raise FeatureError(f"{problem}; give all the same `event`", column=card.target)
    declared, has_cards = recipes.declared, True
    for recipe in recipes.by_key.values():
        has_cards &= any(isinstance(each.step, FinalStep) for each in recipe.members)
    labels: dict[str, Any] = {}
    for option, role in [("step_targets", Role.TARGET), ("step_weights", Role.WEIGHT)]:
        named_by_steps = {name for step in recipes.steps for name in step.roles.named(role)}
        labels[option] = tuple(sorted(named_by_steps.difference(declared.names)))
    step = (SegmentedCards if has_cards else Segmented)(by=by, pipelines=recipes, **labels)
    open_roles = ("target", "event", "weight", "fold_by", "time")
    return Recipe(declared, (Call(step, cs.all(), open_roles).under(declared),))


def _router(column: str, keys: Sequence[Any], dtype: pl.DataType) -> Router:
    places: dict[Any, int] = {}
    for place, key in enumerate(keys):
        for value in values_in(key):
            if places.setdefault(value, place) != place:
                raise FeatureError(f"{value!r} is in two segments; leave it in one", column=column)
    rest = places.pop(..., -1)
    missing = [places.pop(None)] if None in places else []
    levels = as_series("pipelines", list(places), dtype) if places else pl.Series(dtype=dtype)
    levels = levels.extend_constant(None, len(missing)).alias("")
    return Router(column=column, levels=levels, places=pl.Series([*places.values(), *missing, rest], dtype=pl.Int32))


def _loaded(frame: Frame, names: Sequence[str]) -> Frame:
    """In memory if they fit there. Otherwise each segment scans the rows."""
    return read(frame, names) if len(column_batches(frame, names)) == 1 else frame.select(cs.by_name(names))


def _fitted(frame: Frame, router: Router, place: int, key: Any, recipe: Recipe) -> Segment:
    rows = router.rows(frame, place)
    with in_segment(key):
        counts = _rows_by_value(rows, router.column, key) if isinstance(key, tuple) else None
        if not (count := height(rows)):
            if key is not ... and recipe.calls:
                raise FeatureError("no row is in it; correct its spelling, or leave it out")
            rows, count = frame, height(frame)  # What is kept for new values learns from all rows.
        # Selectors skip the key, as they do an id.
        declared = recipe.declared
        recipe = recipe._replace(declared=replace(declared, ids=[*as_list(declared.ids), router.column]))
        rows = recipe.past_frozen(rows, None)
        dry_run = recipe.dry_run(rows, None)
        chain = recipe.fitted_as(fit_with_baselines(Training(rows, dry_run.calls), dry_run)).chain
    known = {name: getattr(chain, name) for name in ("steps", "columns", "dtypes", "baselines")}
    # Frozen steps were fitted on other rows, which may have been more.
    counts = counts or [max([count, *(each.rows for each in chain.baselines.values())])]
    return Segment(key=key, rows=counts, frozen=len(chain.steps) - len(recipe.calls), declared=declared, **known)


def _rows_by_value(rows: Frame, column: str, values: Sequence[Any]) -> list[int]:
    x = Column.of(column, rows.collect_schema())
    places = column_of(rows, expression(_router(column, values, x.dtype).checked_place(Field.of(x))))
    return list(map(int, np.bincount(places.to_numpy(), minlength=len(values))))


def _check_folds(segments: Sequence[Segment], earlier: Sequence[Fitted[Any]], key: str) -> None:
    """A card fits again, in each fold, every step that saw the target. It cannot reach those before its segment."""
    for segment in segments:
        fitted = [each.step for each in segment.steps[segment.frozen :]]
        if any(isinstance(each, Scorecard) and each.folds for each in fitted):
            for step in (each.fitted.step for each in refits_for(earlier, segment.chain.whole.inputs - {key})):
                if step.traits.learns_from_target and not step.traits.cross_fits:
                    problem = f"{step.verb} has seen the outcomes of the cards' folds, so noise would earn points"
                    raise FeatureError(f"{problem}; put it inside the segments, or fit it on other rows and freeze it")


def _in_order(
    segments: Sequence[Segment], dtypes: Schema, place: str, kept: str, training: bool, batch: pl.DataFrame
) -> pl.DataFrame:
    """The outputs for each row, from the pipeline of the segment at its `place`, and whether a step has `kept` it."""
    row = scratch_name("row", batch.schema)
    plans = [pl.LazyFrame(schema={row: pl.get_index_type(), **dtypes, kept: pl.Boolean})]
    for (number,), rows in batch.with_row_index(row).partition_by(place, as_dict=True).items():
        chain, frozen = segments[number].chain, segments[number].frozen
        with in_segment(segments[number].key):
            if training:
                earlier, steps = replace(chain, steps=chain.steps[:frozen]), chain.steps[frozen:]
                plan = scoring.transform_training(chain, earlier, steps, rows, [row, place])
            else:
                plan = scoring.transform(chain, rows, hidden=[row])
        made = [col(name).cast(dtype) for name, dtype in dtypes.items() if name in chain.result_columns]
        plans.append(plan.select(row, *made, pl.lit(True).alias(kept)))
    results = collect(pl.concat(plans, how="diagonal", rechunk=True))
    # A row that was dropped takes the line of nulls at the end.
    sources = np.full(batch.height, results.height, np.uint32)
    sources[results[row].to_numpy()] = np.arange(results.height)
    return (results if results.height == batch.height else pl.concat([results, results.clear(1)]))[sources]


def _results(chain: Chain, inputs: Mapping[str, Field]) -> dict[str, Op]:
    """The columns that a chain makes of these."""
    given: dict[str, Op] = dict(inputs)
    columns = dict(given)
    for stage in chain.lineage_for(inputs).stages:
        if not stage.fitted.idle:
            columns |= {name: named(name, op.value) for name, op in stage.operations(columns).items()}
        if stage.final_result is not None:
            given = stage.final_result.result(given, columns)
            columns = dict(given)
    return {name: columns[name] for name in chain.result_columns if name in columns}


class _Within(Lowering[Op]):
    """Rewrites a segment's operations, down to its `inputs`, so that they refuse no row of another segment."""

    def __init__(self, inside: Op, inputs: Collection[Op]) -> None:
        super().__init__()
        self._inside = inside
        self.take_as_they_are(inputs)

    def form(self, op: Op, operands: Sequence[Op]) -> Op:
        if isinstance(op, Fail):
            operands = operands[0], self._inside & operands[1], operands[2]
        if isinstance(op, Opaque) and (meaning := op.meaning) is not None:

            def within(given: Sequence[Op]) -> Op:
                self.take_as_they_are(given)
                return self(meaning(given))

            return replace(op, operands=tuple(operands), meaning=within)
        return op if tuple(operands) == op.operands else replace(op, operands=tuple(operands))

    def take_as_they_are(self, ops: Collection[Op]) -> None:
        self._forms |= {op: op for op in ops}
        self._depths |= dict.fromkeys(ops, 0)
