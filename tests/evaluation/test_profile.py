import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_fe as fe
from polars_fe.evaluation import profile
from polars_fe.runtime import frames
from tests.contract.harness import TABLE

EVERY_DTYPE = {
    "quantitative": [
        pl.Series([1, 2, None], dtype=dtype) for dtype in (pl.UInt8, pl.Int128, pl.UInt128, pl.Float16, pl.Float32)
    ]
    + [pl.Series([Decimal("1.5"), Decimal(2), None]), pl.Series([1e308, -1e308, None])],
    "time": [
        pl.Series([make(1), make(2), None])
        for make in (time, timedelta, date.fromordinal, lambda day: datetime(2020, 1, day))
    ],
    "qualitative": [
        *(pl.Series([*pair, None]) for pair in ([0, 1], [True, False], [b"a", b"b"], [[1], [2]], [{"a": 1}, {"a": 2}])),
        pl.Series([[1], [2], None], dtype=pl.Array(pl.Int8, 1)),
        pl.Series([["a"], ["b"], None], dtype=pl.List(pl.Categorical)),
        pl.Series(["a", "b", None], dtype=pl.Enum(["a", "b", "c"])),
        pl.Series([object(), object(), None], dtype=pl.Object),
    ],
}


@pytest.mark.parametrize(("kind", "values"), [(kind, each) for kind in EVERY_DTYPE for each in EVERY_DTYPE[kind]])
def test_every_dtype(kind, values):
    frame = pl.DataFrame({"^a$": values, "*": [None] * 3})
    distinct = None if values.dtype == pl.Object else 2
    rows = frame.fe.profile().select("column", "kind", "missing", "distinct").rows()
    assert rows == [("^a$", kind, 1, distinct), ("*", "constant", 3, 0)]
    assert frame.clear().fe.profile()["missing"].to_list() == [0, 0]
    pipe = fe.Pipeline().drop_missing_columns(cs.all()).drop_constant(cs.all()).drop_ids(cs.all())
    assert pipe.drop_missing_rows(cs.all()).flag_missing(cs.all()).fit_transform(frame).shape == (2, 2)


def test_figures_agree_with_numpy_and_scipy():
    x = np.random.default_rng(0).lognormal(size=500)
    row = pl.DataFrame({"x": [*x, math.nan, math.inf, None]}).fe.profile().row(0, named=True)
    low, median, high = np.quantile(x, [0.25, 0.5, 0.75])
    far = np.sum((x < low - 1.5 * (high - low)) | (x > high + 1.5 * (high - low)))
    assert list(row.values())[3:-5] == pytest.approx(
        [2, 2 / 503, 501, x.mean(), x.std(), x.min(), low, median, high, x.max(), stats.skew(x), 1, far + 1]
    )
    assert [row[name] for name in ("range", "iqr", "mean_deviation", "cv", "kurtosis")] == pytest.approx(
        [np.ptp(x), stats.iqr(x), np.abs(x - x.mean()).mean(), stats.variation(x), stats.kurtosis(x)]
    )


def test_figures_that_do_not_exist_are_null():
    frame = pl.DataFrame({"flat": [3, 3], "centred": [-1, 1], "empty": [math.nan, math.inf]})
    rows = frame.fe.profile().select("range", "cv", "kurtosis").rows()
    assert rows == [(0, 0, None), (2, None, -2), (None, None, None)]


def test_a_mostly_zero_column_has_no_outliers():
    assert pl.DataFrame({"x": [0] * 18 + [1, 2]}).fe.profile()["outliers"].item() == 0


def test_parquet_is_read_a_few_columns_at_a_time(tmp_path, monkeypatch):
    expected, widths = TABLE.fe.profile(), []
    TABLE.write_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(profile, "read", lambda frame, names: widths.append(len(names)) or frames.read(frame, names))
    with fe.Config(memory_mb=3 * 32 * TABLE.height / 2**20):
        assert_frame_equal(pl.scan_parquet(tmp_path / "table.parquet").fe.profile(), expected)
    assert (max(widths), sum(widths)) == (3, TABLE.width)
