"""Unusual names, dtypes, magnitudes and input expressions."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_fe as fe

ROWS = pl.DataFrame(
    {
        "x": [1.0, 2.0, None, 7.0] * 10,
        "text": ["a", "a", "b", "b"] * 10,
        "day": [date(2020, 1, 1), date(2020, 1, 1), None, date(2020, 1, 5)] * 10,
        "bad": [0.0, 1.0, 1.0, 1.0] * 10,
        "weight": [1, 2, 1, 2] * 10,
    }
)


@pytest.mark.parametrize("odd", ["^a$", "*", ""])
@pytest.mark.parametrize("renamed", ROWS.columns)
def test_any_name_serves_in_any_role(odd, renamed, tmp_path):
    def run(names):
        x, text, day, bad, weight = names
        frame = pl.DataFrame(dict(zip(names, ROWS, strict=True)))
        pipe = (
            fe.Pipeline()
            .impute_mean(x, by=[text, day])
            .impute_median(day, by=text)
            .impute_mode(text)
            .encode_woe(text, target=bad, weight=weight)
            .bin_chimerge(x, target=bad, weight=weight)
        )
        pipe.fit(frame).save(tmp_path / "pipe.json")
        loaded = fe.Pipeline.load(tmp_path / "pipe.json")
        return loaded.transform(frame).rows(), [step.table().drop("column").rows() for step in loaded.steps]

    assert run([odd if name == renamed else name for name in ROWS.columns]) == run(ROWS.columns)


@pytest.mark.parametrize(
    ("verb", "options"), [("impute_mean", {}), ("impute_mode", {}), ("scale_standard", {}), ("bin_width", {"bins": 2})]
)
def test_each_list_is_a_column_of_its_own(verb, options):
    frame = pl.DataFrame({"x": [[1.0, None, 3.0], [5.0, 9.0], [], None]})
    result = frame.select(pl.col("x").list.eval(getattr(pl.element().fe, verb)(**options)))["x"].to_list()
    alone = [getattr(each.to_frame("x").fe, verb)("x", **options)["x"].to_list() for each in frame["x"][:3]]
    assert result == [*alone, None]


def test_a_scalar_stays_a_scalar():
    binned = pl.col("x").max().fe.bin_custom(cuts=[5])
    assert ROWS.group_by("text", maintain_order=True).agg(binned)["x"].to_list() == [0, 1]
    assert ROWS.with_columns(binned)["x"].to_list() == [1] * 40
    assert ROWS.with_columns(z=pl.lit(3).fe.bin_width())["z"].to_list() == [0] * 40


@pytest.mark.parametrize("by", [None, "g"])
def test_a_spread_that_overflows_gives_no_number(by):
    frame = pl.DataFrame({"x": [1.0, 2.0, 1e300], "g": 1})
    with pytest.raises(fe.FeatureError, match=r"scale_standard: column 'x'.*overflows"):
        frame.fe.scale_standard("x", by=by)
    with pytest.raises(fe.FeatureError, match="overflows"):
        frame.fe.outlier_clip("x", method="sigma", by=by)
    with pytest.raises(fe.FeatureError, match=r"scale_standard: column 'x'.*overflows"):
        frame.select(pl.col("x").fe.scale_standard(by=by))


@pytest.mark.parametrize(("dtype", "value"), [(pl.Float16, 1e6), (pl.Float32, 1e300)])
def test_a_fill_too_large_for_a_narrow_float_widens_it(dtype, value):
    narrow = pl.Series("x", [1.0, None]).cast(dtype).to_frame()
    expected = pl.DataFrame({"x": [1.0, value]})
    assert_frame_equal(narrow.fe.impute_constant("x", value=value), expected)
    assert_frame_equal(fe.Pipeline().impute_mode("x").fit(expected[1:]).transform(narrow), expected)


def test_widening_a_datetime_keeps_its_zone():
    frame = pl.Series("x", [None], pl.Datetime("ms", "Asia/Tokyo")).to_frame()
    moment = datetime(2020, 1, 1, microsecond=5, tzinfo=UTC)
    result = frame.fe.impute_constant("x", value=moment)["x"]
    assert (result.dtype, result.item()) == (pl.Datetime("us", "Asia/Tokyo"), moment)


def test_dates_never_come_out_as_counts():
    pipe = fe.Pipeline().impute_mean("day").fit(pl.DataFrame({"day": [None]}))
    assert_frame_equal(pipe.transform(ROWS), ROWS, check_column_order=False)


def test_a_table_shows_fills_of_different_kinds_as_text():
    frame = pl.DataFrame({"number": [1.5], "day": [date(2020, 1, 1)], "span": [timedelta(days=2)]})
    table = fe.Pipeline().impute_mean(cs.all()).fit(frame).steps[0].table()
    assert table["fill"].to_list() == ["1.5", "2020-01-01", "2d"]


def test_an_inverse_refuses_keys_of_another_kind():
    pipe = fe.Pipeline().scale_standard("x", by="g", min_count=1).fit(pl.DataFrame({"x": [1, 9], "g": ["01", "02"]}))
    with pytest.raises(fe.FeatureError, match="column 'g': was String"):
        pipe.inverse_transform(pl.DataFrame({"x": [0.0], "g": [1]}))


def test_paths_are_read_as_polars_reads_them(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    pipe = fe.Pipeline().impute_mean("x").fit(ROWS)
    pipe.save("~/pipe.json")
    assert (tmp_path / "pipe.json").exists()
    assert_frame_equal(fe.Pipeline.load("~/pipe.json").transform(ROWS), pipe.transform(ROWS))
    with pytest.raises(FileNotFoundError, match=r"pipe\.json"):
        pipe.save(tmp_path / "absent" / "pipe.json")


def test_the_empty_name_is_kept():
    frame = pl.DataFrame({"": [1, 1, 9], "x": [1, None, 3]})
    assert frame.select(pl.col("").fe.bin_width(bins=2)).to_dict(as_series=False) == {"": [0, 0, 1]}
    assert fe.Pipeline().impute_mean("x", by="").fit(frame).steps[0].table().columns[:2] == ["column", ""]


def test_a_kernel_verb_follows_grouped_verbs_in_one_expression():
    chain = pl.col("x").fe.impute_mean(by="text").fe.scale_standard(by="text").fe.bin_width()
    expected = ROWS.fe.impute_mean("x", by="text").fe.scale_standard("x", by="text").fe.bin_width("x")
    assert_frame_equal(ROWS.with_columns(chain), expected)


def test_the_spread_of_a_row_of_huge_values_is_right():
    frame = pl.DataFrame({"x": [1e200], "y": [0.0]}).fe.derive_rows(["x", "y"], stats=["std"])
    assert frame["row_std"].item() == pytest.approx(1e200 / 2**0.5)
