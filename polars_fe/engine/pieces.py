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
    untouched = set(columns) - earlier.written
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
    for name in (name for name in second.inputs if name not in between):
        raise FeatureError("is an input of the second pipeline, but the first removes it; keep it there", column=name)
    _ = chain.result_columns  # Raises if a column would be overwritten.
    _check_cards(chain, len(first.steps))
    chain.check_labels()
    return chain


def _check_cards(chain: Chain, start: int) -> None:
    """A card's points are for the bins that it was fitted on."""
    for place, fitted in enumerate(chain.steps[start:], start):
        if isinstance(fitted.state, Card):
            sources = woe_sources(chain.steps[:place])
            for name, part in fitted.state.characteristics.items():
                if name in sources and not np.array_equal(sources[name].bins.evidence, part.bins.evidence):
                    problem = "has other bins than the scorecard was fitted on"
                    raise FeatureError(f"{problem}; add `.scorecard()` to those binners, and fit", column=name)
