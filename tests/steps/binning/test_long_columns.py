"""A long column, counted in cells or sorted and read in parts, gives the bins that a plain sort gives."""

import numpy as np
import polars as pl
import pytest

from polars_fe.columns.target import Labels
from polars_fe.kernels import counts, running
from polars_fe.steps.binning import cells, sorted_rows, tally
from polars_fe.steps.binning.folds import FoldedLabels, bins_out_of_fold
from polars_fe.steps.binning.stability import Psi
from polars_fe.steps.binning.supervised import BinKs, BinMdlp, BinOptimal, BinTree
from polars_fe.steps.binning.tables import CountedRows, CountTable
from polars_fe.steps.binning.unsupervised import BinQuantile
from polars_fe.summaries.values import Values

ROWS = 1500
COLUMNS = {
    "distinct": lambda z, luck: z,
    "ties": lambda z, luck: z.round(2),
    "signed zeros": lambda z, luck: np.where(luck < 0.3, np.copysign(0.0, z), z),
    "huge range": lambda z, luck: np.sign(z) * 10.0 ** (200 * np.abs(z) - 323).clip(max=308),
    "piles": lambda z, luck: np.where(luck < 0.4, 0.25, np.where(luck > 0.9, -9.0, z)),
    "integers": lambda z, luck: (300 * z).round(),
    "in order": lambda z, luck: np.arange(ROWS) // 3 - 200.0,
    "infinities": lambda z, luck: np.where(luck < 0.02, np.copysign(np.inf, z), z),
    "last bits": lambda z, luck: 1 + (300 * z).round() * 2.0**-52,
}
BINNERS = [
    BinKs(target="y"),
    BinKs(target="y", monotonic="auto", min_bin_size=0, special=[-9, 0], closed="right"),
    BinTree(target="y", min_bin_size=0.01),
    BinTree(target="y", criterion="gini", monotonic="descending"),
    BinTree(target="y", criterion="gain_ratio", monotonic="ascending", max_pvalue=0.1),
    BinMdlp(target="y"),
    BinOptimal(target="y", special=[0.25]),
    BinQuantile(target="y", bins=37, closed="right"),
    Psi(target="y"),
]


@pytest.fixture(autouse=True)
def short_columns_count_as_long(monkeypatch):
    monkeypatch.setattr(counts, "MOST_HASHED", 8)
    monkeypatch.setattr(cells, "_ROWS_A_CELL", 8)
    monkeypatch.setattr(cells, "_FEW_CELLS", 16)
    monkeypatch.setattr(cells, "_SAMPLE", 200)
    monkeypatch.setattr(running, "_MOST_MARKS", 200)
    monkeypatch.setattr(sorted_rows, "_LONG", 16)
    monkeypatch.setattr(sorted_rows, "_SPACING", 16)


def sample(column, *, weighted=False):
    rng = np.random.default_rng(list(COLUMNS).index(column))
    z = rng.normal(size=ROWS)
    array = np.where(rng.random(ROWS) < 0.05, np.nan, COLUMNS[column](z, rng.random(ROWS)))
    codes = np.where(rng.random(ROWS) < 0.05, -1, rng.random(ROWS) < 1 / (1 + np.exp(1 - z))).astype(np.int8)
    weights = rng.integers(0, 9, ROWS) / 4 if weighted else None
    return Values("x", pl.Float64(), array, None), Labels("binary", pl.Series([0, 1]), codes, weights=weights)


def plain_count(values, labels, **_):
    weights = np.ones(len(values)) if labels.weights is None else labels.weights
    kept = ~np.isnan(values) & (labels.codes < labels.label_count) & (weights > 0)
    distinct, rows = np.unique(values[kept] + 0.0, return_inverse=True)
    totals = np.zeros((len(distinct), labels.label_count))
    np.add.at(totals, (rows, labels.codes[kept]), weights[kept])
    return CountedRows(CountTable(distinct, totals), labels.classes)


def described(bins):
    return bins.partition.cuts, bins.labels, bins.counts.tolist(), bins.woe.tolist(), bins.note


@pytest.mark.parametrize("table", [cells.CellTable, sorted_rows.SortedTable, CountTable])
@pytest.mark.parametrize("column", COLUMNS)
def test_bins_equal_those_of_a_plain_sort(monkeypatch, column, table):
    x, labels = sample(column, weighted=table is CountTable)
    if table is cells.CellTable:
        monkeypatch.setattr(tally, "_MANY_ROWS", 0)
    assert isinstance(BINNERS[0].count(x, labels).table, table)
    found = [described(binner.learn(x._replace(array=x.array.copy(), is_spare=True), labels)) for binner in BINNERS]
    monkeypatch.setattr(tally, "_count", plain_count)
    assert found == [described(binner.learn(x, labels)) for binner in BINNERS]


@pytest.mark.parametrize("in_cells", [False, True])
@pytest.mark.parametrize("labelled", [0, 1, 5])
def test_many_values_of_which_few_have_a_target(monkeypatch, labelled, in_cells):
    x, labels = sample("distinct")
    gaps, rows = np.isnan(x.array), np.arange(ROWS)
    labels = labels._replace(codes=np.where(gaps | (rows < labelled), rows % 2, -1).astype(np.int8))
    if in_cells:
        monkeypatch.setattr(tally, "_MANY_ROWS", 0)
    found = [described(binner.learn(x, labels)) for binner in BINNERS]
    monkeypatch.setattr(tally, "_count", plain_count)
    assert found == [described(binner.learn(x, labels)) for binner in BINNERS]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("column", COLUMNS)
def test_woe_out_of_fold_equals_a_fit_on_the_other_rows(monkeypatch, column, weighted):
    x, labels = sample(column, weighted=weighted)
    dealt = np.random.default_rng(0).choice([0, 1, 3], ROWS).astype(np.uint8)
    folded, binners = FoldedLabels(labels, dealt), [BINNERS[1], BINNERS[6]]
    found = [bins_out_of_fold(binner, binner.learn(x, labels), x, folded) for binner in binners]
    monkeypatch.setattr(tally, "_count", plain_count)
    for binner, by_fold in zip(binners, found, strict=True):
        for fold, bins in zip((0, 1, 3), by_fold, strict=True):
            others = dealt != fold
            expected = binner.learn(x._replace(array=x.array[others]), labels.at(others))
            assert list(bins.partition.cuts) == list(expected.partition.cuts)
            assert bins.woe[bins.bin_of_slot].tolist() == expected.woe[expected.bin_of_slot].tolist()
