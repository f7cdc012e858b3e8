import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import f_classif
from statsmodels.stats.outliers_influence import variance_inflation_factor

import polars_fe as fe

X, Y = load_breast_cancer(return_X_y=True)
CANCER = pl.DataFrame(X, schema=[f"x{place:02}" for place in range(30)])


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("target", [None, "y"])
def test_uncorrelated_is_the_greedy_choice(target, method):
    strength, kept = CANCER.to_pandas().corr(method).abs().to_numpy(), []
    for place in np.argsort(-f_classif(X, Y)[0]) if target else range(30):
        if all(strength[place, kept] <= 0.9):
            kept.append(place)
    result = CANCER.with_columns(y=Y).fe.select_uncorrelated(cs.float(), target=target, method=method)
    assert result.columns == [*(CANCER.columns[place] for place in sorted(kept)), "y"]


def test_two_shared_rows_are_no_evidence():
    frame = pl.DataFrame({"a": [*range(12), *[None] * 10], "b": [*[None] * 10, *range(12)]})
    assert frame.fe.select_uncorrelated(cs.all()).columns == ["a", "b"]


def test_vif_agrees_with_statsmodels():
    names, expected = CANCER.columns, {}
    while True:
        design = np.column_stack([CANCER[names], np.ones(len(X))])
        found = {name: variance_inflation_factor(design, place) for place, name in enumerate(names)}
        expected |= found
        if max(found.values()) <= 10:
            break
        names.remove(max(found, key=found.get))
    table = fe.Pipeline().select_vif(cs.all()).fit(CANCER.lazy()).steps[0].table()
    assert sorted(table.filter("selected")["column"]) == names
    assert dict(table.select("column", "score").rows()) == pytest.approx(expected)


def test_vif_of_exact_copies_and_constants():
    frame = CANCER.select(copy="x01", a="x01", b="x04", flat=1)
    table = fe.Pipeline().select_vif(cs.all()).fit(frame).steps[0].table()
    assert table.select("column", "selected").rows() == [("flat", True), ("a", True), ("b", True), ("copy", False)]
    assert table["score"][[0, 3]].to_list() == [0, np.inf]
    assert frame.fe.select_vif("flat").equals(frame)
