"""Bins and cards leave no worker with all the work, and send back nothing that grows with the rows."""

import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest

import polars_fe as fe
from polars_fe.dask import fit
from polars_fe.runtime import frames
from polars_fe.scorecard import logistic
from tests.contract.harness import assert_close
from tests.dask.test_dask import assert_same_fit, write
from tests.steps.join.tables import KEYS, loans_and_payments

FEATURES = ["a", "b", "c", "noise", "job"]


@cache
def loans(rows=1500):
    """A customer has two rows in a row. Some rows are there twice, and some have no target or no weight."""
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, rows))
    job, customer = rng.integers(0, 5, rows), np.arange(rows) // 2
    bad = a + b / 2 + c / 3 + job / 4 + 2 * rng.normal(size=rows)[customer] + rng.logistic(size=rows) > 1.5
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "noise": noise, "job": job, "customer": customer, "bad": bad})
    row = pl.int_range(rows)
    frame = frame.with_columns(
        a=pl.when(row % 13 == 0).then(-999).otherwise("a"),
        b=pl.when(row % 11 > 0).then("b"),
        job=pl.col("job").cast(pl.String),
        bad=pl.when(row % 29 > 0).then("bad"),
        w=pl.Series(rng.integers(0, 7, rows) / 3),
    )
    return pl.concat([frame, frame[:100]]).with_row_index("id")


def bins(**declared):
    return fe.Pipeline(target="bad", **declared).bin_optimal(FEATURES, special={"a": [-999]}, output="woe")


def assert_same_card(make, frame, client, tmp_path):
    ours, theirs = assert_same_fit(make, frame, write(frame, tmp_path / "in"), client).steps[-1], make().fit(frame)
    assert_close(ours.coefficients(), theirs.steps[-1].coefficients())
    assert_close(ours.state.bands.table(), theirs.steps[-1].state.bands.table())
    if ours.step.select:
        assert_close(ours.selection(), theirs.steps[-1].selection())
    return ours.coefficients()["fit"][0]


CARDS = {
    "plain": lambda: bins().scorecard(),
    "weights and ids": lambda: bins(weight="w", ids="id").scorecard(select="backward"),
    "customers": lambda: bins(weight="w").scorecard(fold_by="customer", select="stepwise"),
    "empty folds": lambda: bins().select_best(FEATURES, method="iv", k=3).scorecard(fold_by="job", folds=7),
    "whole points": lambda: bins(weight="w").scorecard(round_points=True, base_apart=True, prior=0.05),
    "joint bins": lambda: fe.Pipeline(target="bad", weight="w").bin_joint(FEATURES, output="woe").scorecard(),
    "a pair": lambda: bins().bin_pair(["id", "customer"], output="woe").scorecard(),
}


@pytest.mark.parametrize("make", CARDS.values(), ids=CARDS)
def test_a_card_is_that_of_one_machine(make, client, tmp_path):
    assert assert_same_card(make, loans(), client, tmp_path) == "out of fold"


@pytest.mark.filterwarnings("ignore:.*all share one bin")
def test_a_block_may_have_no_target_one_class_or_one_bin(client, tmp_path):
    frame = loans().sort("bad").with_columns(c=pl.int_range(pl.len()) // 800)
    assert_same_card(lambda: bins().scorecard(folds=None), frame, client, tmp_path / "sorted")
    frame = pl.concat([loans()[:40], loans()[40:].with_columns(bad=None)])
    how = assert_same_card(lambda: bins().scorecard(fold_by="customer"), frame, client, tmp_path / "few")
    assert how == "in sample: too few events to fold"


def test_a_table_of_counts_is_split_among_the_folds(client, tmp_path):
    frame = loans(20_000).group_by(pl.col("a", "b", "c", "noise").sign(), "job", "bad", maintain_order=True).len()
    assert_same_card(lambda: bins(weight="len").scorecard(), frame, client, tmp_path)


def test_a_card_follows_a_join(client, tmp_path):
    frame, payments = loans_and_payments()
    frame, tables = frame.with_columns(bad=pl.int_range(pl.len()) % 3 == 0), {"pay": payments}
    pipe = fe.Pipeline(target="bad").join_stats("amount", table="pay", **KEYS)
    pipe = pipe.bin_quantile(pl.selectors.float(), output="woe").scorecard()
    expected = pipe.fit(frame, tables=tables).steps[-1].table()
    assert_close(fit(pipe, write(frame, tmp_path / "in"), client=client, tables=tables).steps[-1].table(), expected)


def test_an_error_in_a_task_names_the_card(client, tmp_path):
    with pytest.raises(fe.FeatureError, match=r"^scorecard: column 'one': has one value"):
        fit(bins().scorecard(fold_by="one"), write(loans().with_columns(one=1), tmp_path / "in"), client=client)


def test_what_comes_back_does_not_grow_with_the_rows(client, tmp_path, monkeypatch):
    gather, sizes = client.gather, []

    def measured(futures):
        results = gather(futures)
        sizes[-1].append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", measured)
    for rows in (15_000, 60_000):
        sizes.append([])
        # No file alone has too many distinct values in the shorter table.
        source = write(loans(rows), tmp_path / str(rows), range(0, rows, rows // 3))
        pipe = fit(bins().scorecard(), source, client=client)
    assert_close(pipe.steps[-1].table(), bins().scorecard().fit(loans(rows)).steps[-1].table())
    assert sum(sizes[1]) < 1.2 * sum(sizes[0])
    assert max(sizes[1]) < rows


class Watch:
    """Notes on a worker the shape of each query's result, and that of each design whose derivatives are taken."""

    def __init__(self):
        self.read, self.regressed = [], []
        self.collect, self.derivatives = pl.LazyFrame.collect, logistic._derivatives

    @classmethod
    def start(cls):
        watch = frames.watch = cls()

        def collect(plan, **options):
            result = watch.collect(plan, **options)
            watch.read.append(result.shape)
            return result

        def derivatives(design, *others):
            watch.regressed.append(len(design.events))
            return watch.derivatives(design, *others)

        pl.LazyFrame.collect, logistic._derivatives = collect, derivatives

    @staticmethod
    def stop():
        watch = vars(frames).pop("watch")
        pl.LazyFrame.collect, logistic._derivatives = watch.collect, watch.derivatives
        return watch.read, watch.regressed


@pytest.mark.parametrize("options", [{}, {"folds": None}, {"select": "stepwise", "fold_by": "customer"}], ids=str)
def test_no_task_has_all_rows_of_all_columns(options, client, tmp_path):
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(8)]
    frame = pl.DataFrame(rng.normal(size=(12_000, 8)), names).with_columns(customer=pl.int_range(12_000) // 2)
    source = write(
        frame.with_columns(bad=pl.sum_horizontal(names[:2]) > rng.logistic(size=12_000)), tmp_path / "in", [0, 6000]
    )
    client.run(Watch.start)
    try:
        fit(fe.Pipeline(target="bad").bin_ks(names, output="woe").scorecard(**options), source, client=client)
    finally:
        seen = client.run(Watch.stop)
    # Half of the columns, and perhaps the target.
    assert max(width for read, _ in seen.values() for height, width in read if height == frame.height) in (4, 5)
    assert [set(regressed) for _, regressed in seen.values()] == [{frame.height / 2}] * 2
