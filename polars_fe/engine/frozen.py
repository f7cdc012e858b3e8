"""Fitting further steps after some that must stay as they are."""

from dataclasses import replace

from polars_fe.columns.names import as_list
from polars_fe.engine.chain import Chain
from polars_fe.step.declared import DeclaredColumns


def declared_after(frozen: Chain | None, declared: DeclaredColumns) -> DeclaredColumns:
    """So that selectors go on skipping the labels of the frozen steps."""
    if frozen is None:
        return declared
    labels = frozen.labels[-1].intersection(frozen.result_columns) - {declared.target, declared.weight}
    return replace(declared, ids=list(dict.fromkeys([*as_list(declared.ids), *sorted(labels)])))


def joined(frozen: Chain | None, later: Chain) -> Chain:
    if frozen is None:
        return later
    new = [name for name in later.columns if name not in frozen.result_columns]
    columns = list(dict.fromkeys([*frozen.columns, *new]))
    chain = Chain(steps=(*frozen.steps, *later.steps), columns=columns, declared=frozen.declared)
    chain.label_graph().check()
    return chain
