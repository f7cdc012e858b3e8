"""Cutting a chain into pieces, and putting chains one after the other."""

from dataclasses import replace

import numpy as np

from polars_fe.columns.names import as_list
from polars_fe.engine.around import Around
from polars_fe.engine.chain import Chain
from polars_fe.engine.labels import Link
from polars_fe.errors import FeatureError
from polars_fe.step.declared import DeclaredColumns
from polars_fe.steps.scorecard.card import Card
from polars_fe.steps.scorecard.sources import woe_sources


def declared_after(frozen: Chain | None, declared: DeclaredColumns) -> DeclaredColumns:
    """So that selectors go on skipping the labels of the frozen steps."""
    if frozen is None:
        return declared
    labels = frozen.labels[-1].intersection(frozen.result_columns) - {declared.target, declared.weight}
    return replace(declared, ids=list(dict.fromkeys([*as_list(declared.ids), *sorted(labels)])))


def sliced(chain: Chain, start: int, stop: int) -> Chain:
    """These steps, which take the output of those before them."""
    earlier, links = replace(chain, steps=chain.steps[:start]), chain.links
    dtypes, columns = chain.dtypes_after(start), earlier.result_columns
    untouched = set(columns) - earlier.made
    return Chain(
        steps=tuple(chain.steps[start:stop]),
        columns=columns,
        declared=chain.declared,
        dtypes={name: dtypes[name] for name in columns if name in dtypes},
        baselines={name: each for name, each in chain.baselines.items() if name in untouched},
        around=chain.around.with_cut(links[:start], links[stop:]),
    )


def joined(first: Chain, second: Chain, declared: DeclaredColumns, around: Around[Link]) -> Chain:
    """`first` and then `second`, unless they do not fit together or a label would leak."""
    new = [name for name in second.columns if name not in first.written]
    chain = Chain(
        steps=(*first.steps, *second.steps),
        columns=list(dict.fromkeys([*first.columns, *new])),
        declared=declared,
        dtypes={name: second.dtypes[name] for name in new if name in second.dtypes} | dict(first.dtypes),
        baselines={name: second.baselines[name] for name in new if name in second.baselines} | dict(first.baselines),
        around=around,
    )
    between = set(replace(chain, steps=first.steps).result_columns)
    between.update(second.read_again.keys() & first.columns)
    for name in (name for name in second.inputs if name not in between):
        raise FeatureError("is an input of the second pipeline, but the first removes it; keep it there", column=name)
    _ = chain.result_columns  # Raises if a column would be overwritten.
    _check_cards(chain, len(first.steps))
    _check_read_again(first, second)
    chain.check_labels()
    return chain


def _check_read_again(first: Chain, second: Chain) -> None:
    """In the sum, the steps after a card get the columns as `first` was given them, and not as it leaves them."""
    if not second.conclusions or second.around.before:  # A slice was fitted on those.
        return
    later = second.steps[min(second.conclusions) + 1 :]
    if any(fitted.outputs and fitted.step.learns(fitted.schema, fitted.columns) for fitted in later):
        changed = first.made - (first.conclusions[max(first.conclusions)].own if first.conclusions else set())
        for name in sorted((second.read_again.keys() & changed) - first.labels[-1]):
            problem = "was fitted as the earlier pipeline leaves it, but after a scorecard it is as it was given"
            remedy = "fit the steps up to the scorecard, freeze them, and then add the others"
            raise FeatureError(f"{problem}; {remedy}", verb=second.read_again[name], column=name)


def _check_cards(chain: Chain, start: int) -> None:
    """A card's points are for the bins that it was fitted on."""
    for place, fitted in enumerate(chain.steps[start:], start):
        if isinstance(fitted.state, Card):
            sources = woe_sources(chain.steps[:place])
            for name, part in fitted.state.characteristics.items():
                if name in sources and not np.array_equal(sources[name].bins.evidence, part.bins.evidence):
                    problem = "has other bins than the scorecard was fitted on"
                    raise FeatureError(f"{problem}; add `.scorecard()` to those binners, and fit", column=name)
