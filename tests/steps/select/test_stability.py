from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import polars_fe as fe


def loans(rows):
    rng = np.random.default_rng(0)
    day = rng.integers(0, 365, rows)
    return pl.DataFrame(
        {
            "day": np.datetime64("2021-01-01") + day,
            "steady": rng.normal(size=rows),
            "branch": rng.integers(0, 200, rows).astype(str),
            "drifting": rng.normal(size=rows) + day / 120,
            "vanishing": np.where(day > 250, np.nan, rng.normal(size=rows)),
            "renamed": np.where(day > 250, "new", "old"),
        }
    )


@pytest.mark.parametrize("rows", [200, 3000, 50_000])
def test_daily_dates_drop_only_what_moves(rows):
    assert loans(rows).fe.select_stable(cs.all(), time="day").columns == ["day", "steady", "branch"]


def test_the_score_is_the_greatest_psi_against_the_first_period():
    frame = loans(6000).with_columns(pl.col("day").dt.truncate("1q")).drop("branch")
    table = fe.Pipeline().select_stable(cs.all(), time="day").fit(frame.lazy()).steps[0].table()
    psi = frame.fe.psi(cs.all(), reference=frame.filter(day=date(2021, 1, 1)), by="day")
    expected = dict(psi.group_by("column").agg(pl.col("psi").max()).rows())
    assert dict(table.select("column", "score").rows()) == pytest.approx(expected)
    assert table.filter(column="drifting")["period"].item() == date(2021, 10, 1)


def test_one_time_is_refused():
    with pytest.raises(fe.FeatureError, match=r"'day'.*two different times"):
        loans(50).with_columns(day=1).fe.select_stable("steady", time="day")
