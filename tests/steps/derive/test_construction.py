import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import product

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

import polars_fe as fe


@pytest.mark.parametrize(("pattern", "expected"), [(r"(\d+)-(\d)", "12"), (r"\d+-\d", "12-3"), (r"(?i)(?:A)(\d)", "1")])
def test_extract_takes_the_first_group_or_the_match(pattern, expected):
    frame = pl.DataFrame({"s": ["a12-3", "", None]})
    assert frame.select(pl.col("s").fe.derive_extract(pattern=pattern, name="n"))["n"].to_list() == [
        expected,
        None,
        None,
    ]


def test_date_parts_follow_the_zone_at_fit_or_the_one_given():
    utc = pl.DataFrame({"t": [datetime(2023, 12, 31, 20, tzinfo=UTC)]})
    local = utc.with_columns(pl.col("t").dt.convert_time_zone("Asia/Shanghai"))
    assert utc.fe.derive_date_parts("t").row(0)[1:] == (2023, 12, 7, 20)
    assert utc.fe.derive_date_parts("t", time_zone="Asia/Shanghai").row(0)[1:] == (2024, 1, 1, 4)
    assert fe.Pipeline().derive_date_parts("t").fit(local).transform(utc).row(0)[1:] == (2024, 1, 1, 4)
    assert pl.DataFrame({"t": [time(9)]}).fe.derive_date_parts("t").row(0)[1:] == (9,)


def test_cycles():
    result = pl.DataFrame({"x": [-1.0, 6, 3.5, math.inf]}).fe.derive_cyclical("x", period=7)
    assert result.row(0)[1:] == result.row(1)[1:] == pytest.approx((math.sin(-math.tau / 7), math.cos(math.tau / 7)))
    assert result["x_cos"][2:].to_list() == [-1, None]


def test_row_statistics_agree_with_pandas():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((200, 5)) < 0.5, np.nan, rng.normal(size=(200, 5)) + 1e6)
    frame, stats = pl.DataFrame(values), ["mean", "median", "min", "max", "sum", "std", "var", "count"]
    result = frame.fe.derive_rows(cs.all(), stats=[*stats, "slope", "missing"])
    for stat in stats:
        assert_allclose(result[f"row_{stat}"], getattr(frame.to_pandas(), stat)(axis=1), rtol=1e-6)
    seen = ~np.isnan(values)
    lines = [(np.flatnonzero(at), row[at] - 1e6) for row, at in zip(values, seen, strict=True)]
    assert_allclose(
        result["row_slope"], [np.polyfit(x, y, 1)[0] if len(x) > 1 else np.nan for x, y in lines], atol=1e-8
    )
    assert_allclose(result["row_missing"], (~seen).sum(axis=1))


@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("degree", [1, 2, 4])
def test_polynomials_agree_with_scikit_learn(degree, interaction_only):
    values = np.random.default_rng(0).integers(-100, 100, (20, 3), dtype=np.int8)
    options = {"degree": degree, "interaction_only": interaction_only}
    expected = PolynomialFeatures(include_bias=False, **options).fit_transform(values.astype(float))
    result = pl.DataFrame(values).fe.derive_polynomial(cs.all(), max_columns=max(expected.shape[1] - 3, 1), **options)
    assert_allclose(result.to_numpy(), expected)


def test_arithmetic_neither_wraps_nor_divides_by_zero():
    frame = pl.DataFrame({"a": [200, 0], "b": [250, 5]}).cast(pl.UInt8)
    assert frame.fe.derive_arithmetic(["a", "b"]).drop("a", "b").to_dict(as_series=False) == {
        "a_plus_b": [450, 5],
        "a_minus_b": [-50, -5],
        "a_times_b": [50000, 0],
        "a_over_b": [0.8, 0],
        "b_over_a": [1.25, None],
    }


def test_crosses_never_collide():
    levels = [None, "", "null", "\\N", "|", "\\", "\\|", "a", "a|", "|a", "a\\"]
    frame = pl.DataFrame(list(product(levels, repeat=3)), schema=dict.fromkeys("abc", pl.String), orient="row")
    assert frame.fe.derive_cross(cs.all())["a_x_b_x_c"].n_unique() == len(levels) ** 3


def test_crosses_write_equal_numbers_alike():
    def cross(values):
        return pl.DataFrame({"a": values, "b": "k"}).fe.derive_cross(["a", "b"], name="ab")["ab"].to_list()

    assert cross([100, 0]) == cross([100.0, -0.0]) == cross([Decimal("100.00"), Decimal("0.00")]) == ["100|k", "0|k"]
    assert len(set(cross([2**53, 2**53 + 1]))) == 2


@pytest.mark.parametrize(
    ("verb", "columns", "options", "message"),
    [
        ("derive_polynomial", cs.numeric(), {"degree": 50}, "max_columns=5000"),
        ("derive_arithmetic", cs.numeric(), {}, "24,750 columns"),
        ("derive_arithmetic", "x1", {}, "at least two"),
        ("derive_extract", "s", {"pattern": "(a"}, "regular expression"),
        ("derive_date_parts", "d", {"parts": ["hour"]}, "no hour"),
        ("derive_date_parts", "d", {"time_zone": "Mars"}, "`time_zone`"),
        ("derive_rows", "x1", {"stats": []}, "at least one"),
        ("group_stats", "s", {"by": "d"}, "no mean"),
    ],
)
def test_refusals(verb, columns, options, message):
    frame = pl.LazyFrame({"s": ["a"], "d": [date(2020, 1, 1)], **{f"x{place}": [1] for place in range(100)}})
    with pytest.raises(fe.FeatureError, match=f"{verb}.*{message}"):
        getattr(frame.fe, verb)(columns, **options)


def test_the_shared_statistics_of_rows_agree_with_pandas():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((300, 6)) < 0.4, np.nan, rng.gamma(2, size=(300, 6)).round(1) + 1)
    values[:2] = [[0.1], [np.nan]]
    rows = pl.DataFrame(values).to_pandas()
    flat, size = rows.nunique(axis=1) == 1, rows.count(axis=1)
    expected = {
        "n_unique": rows.nunique(axis=1),
        "q0": rows.min(axis=1),
        "q90": rows.quantile(0.9, axis=1),
        "iqr": rows.quantile(0.75, axis=1) - rows.quantile(0.25, axis=1),
        "cv": rows.std(axis=1) / rows.mean(axis=1),
        "skew": rows.skew(axis=1).mask(flat & (size >= 3), 0),
        "kurtosis": rows.kurt(axis=1).mask(flat & (size >= 4), 0),
    }
    for unit in (1, 1e150):
        result = pl.DataFrame(values * unit).fe.derive_rows(cs.all(), stats=list(expected))
        for stat, figures in expected.items():
            scale = unit if stat in ("q0", "q90", "iqr") else 1
            assert_allclose(result[f"row_{stat}"] / scale, figures, atol=1e-9, err_msg=stat)


def test_distinct_values_of_a_row_include_infinities_and_large_integers():
    for row in ([2**60, 2**60 + 1, None], [1.0, math.inf, math.nan]):
        assert pl.DataFrame([row], orient="row").fe.derive_rows(cs.all(), stats=["n_unique"])[0, -1] == 2
