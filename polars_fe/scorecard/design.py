"""The rows that a card's regression learns from: out of fold, and with what it takes to judge their significance."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

from polars_fe.columns.row_finder import RowFinder
from polars_fe.columns.sampling import is_table_of_counts
from polars_fe.columns.target import Labels
from polars_fe.errors import FeatureError
from polars_fe.kernels.arrays import Integers
from polars_fe.protocol.roles import Role
from polars_fe.protocol.step import Context, Step
from polars_fe.runtime.frames import collect, read
from polars_fe.scorecard.cross_fit import CrossFit, can_fold
from polars_fe.scorecard.logistic import Design
from polars_fe.steps.numerics.draws import Keys
from polars_fe.steps.numerics.folds import Dealt, deal_entities, deal_rows, entity_keys


def folded_design(
    card: Step[Any], published: Design, labels: Labels, cross_fit: CrossFit, folds: int, seed: int, context: Context
) -> tuple[Design, str]:
    """The design and how it was made. With too few events to fold, it has the `published` WOE."""
    ids, fingerprints = read(cross_fit.frame, card.roles.named(Role.FOLD)), cache(cross_fit.fingerprints)
    entities = _repeated_entities(ids, labels) if ids.width else None
    dealt = deal_entities(ids, folds, seed) if ids.width else deal_rows(fingerprints().keys(labels, seed), folds)
    if ids.width and dealt.min() == dealt.max():
        problem = "has one value, so every row is in one fold; give `fold_by` a column with more, or None"
        raise FeatureError(problem, column=ids.columns[0])
    are_counts = labels.weights is not None and entities is None and is_table_of_counts(labels, fingerprints().named)
    is_sample = labels.weights is not None and not are_counts
    if not can_fold(labels, dealt):
        return published._replace(is_sample=is_sample, entities=entities), "in sample: too few events to fold"
    if are_counts and card.roles.weight is not None:
        rows, dealt, counts = _split_counts(labels, fingerprints().keys(labels, seed), folds, seed)
        weights = {card.roles.weight, *cross_fit.copies_of(card.roles.weight)}
        split = collect(cross_fit.frame, streaming=True)[rows]
        cross_fit.frame = split.with_columns(counts.alias(name) for name in weights)
        labels = card.read_labels(cross_fit.frame)
    columns = cross_fit.woe(dealt, lambda share: context.report(share / 2))
    design = Design.of([codes for codes, _ in columns], [woe for _, woe in columns], labels)
    return design._replace(is_sample=is_sample, entities=entities), "out of fold"


def _repeated_entities(ids: pl.DataFrame, labels: Labels) -> Integers | None:
    """A number for the entity of each row that has a target, unless no entity has two."""
    firsts = RowFinder(entity_keys(ids, 0)[labels.used(ids.height), None]).firsts
    return None if (firsts == np.arange(len(firsts))).all() else firsts


def _split_counts(labels: Labels, keys: Keys, folds: int, seed: int) -> tuple[Integers, Dealt, pl.Series]:
    """Deal out the rows that each line of a table of counts stands for. Gives each part's line, fold and count.

    A line that stayed whole would be held out together with all the evidence of its kind.
    """
    assert labels.weights is not None
    lines = np.argsort(keys)
    lines = lines[labels.used(len(keys))[lines]]
    generator = np.random.RandomState(seed)  # Its draws are the same in every version of numpy.
    left, parts = labels.weights[lines].astype(np.int64), []
    for fold in range(folds):
        parts.append(generator.binomial(left, 1 / (folds - fold)))
        left = left - parts[-1]
    dealt, places = np.nonzero(parts)
    return lines[places], dealt.astype(np.uint8), pl.Series(np.array(parts)[dealt, places])
