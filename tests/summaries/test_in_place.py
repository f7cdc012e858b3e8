"""The kernels that read columns where polars keeps them, against numpy and plain polars."""

import datetime
import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import polars_fe as fe
from polars_fe.columns.numbers import as_array, moved
from polars_fe.kernels import tiers
from polars_fe.steps.scale.fixed import ScaleLogistic
from polars_fe.summaries.aggregates import COUNT, MEDIAN_DEVIATION, Aggregates, quantile
from polars_fe.summaries.base import summarize
from polars_fe.summaries.extremes import extremes
from polars_fe.summaries.groups import group_rows

SHARES = [0, 0.01, 0.25, 0.5, 0.999, 1]


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setattr(tiers, "rows_left", -1)


def in_odd_chunks(frame):
    """The same rows, in chunks that begin inside a byte of Arrow's bits."""
    cuts = [0, frame.height // 3 | 1, frame.height // 3 | 1, frame.height - 5, frame.height]
    return pl.concat([frame[start:stop] for start, stop in itertools.pairwise(cuts)], rechunk=False)


@pytest.mark.parametrize(
    "dtype", [pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.UInt8, pl.UInt64, pl.Boolean, pl.Date]
)
def test_a_column_is_read_whatever_its_dtype_chunks_and_offset(dtype):
    rng = np.random.default_rng(0)
    whole = pl.Series("x", rng.integers(0, 2 if dtype == pl.Boolean else 200, 30_011))
    whole = whole.scatter(np.flatnonzero(rng.random(30_011) < 0.3), None)
    frame = whole.cast(dtype).to_frame()
    for start, part in [(0, frame), (13, frame[13:]), (3, in_odd_chunks(frame[3:])), (30_000, frame[30_000:])]:
        assert_array_equal(as_array(part["x"]), whole[start:].cast(pl.Float64).to_numpy())


def shapes(rows):
    rng = np.random.default_rng(rows)
    yield "normal", rng.normal(size=rows)
    yield "ascending", np.arange(rows) / 7
    yield "ties", np.floor(np.exp(rng.normal(size=rows)))
    yield "pile", np.where(rng.random(rows) < 0.99, 0.0, rng.normal(size=rows))
    yield "zeros", rng.choice([0.0, -0.0, 5e-324], rows)
    yield "huge", rng.normal(size=rows) * 10.0 ** rng.integers(-300, 300, rows)
    yield "wild", rng.choice([np.nan, np.inf, -np.inf, 1.5, 2.5, -3.0], rows)
    yield "runs", np.repeat(rng.normal(size=rows // 4000 + 1), 4000)[:rows]
    yield "rare", np.where(rng.random(rows) < 0.998, np.nan, rng.normal(size=rows))


@pytest.mark.parametrize("rows", [1, 2, 300, 40_000])
@pytest.mark.parametrize("by", [[], ["g", "h"]])
@pytest.mark.parametrize("deviation", [False, True])
def test_quantiles_are_those_of_a_sort(rows, by, deviation):
    rng, columns = np.random.default_rng(1), dict(shapes(rows))
    frame = pl.DataFrame({**columns, "g": rng.integers(0, 3, rows), "h": rng.integers(0, 2, rows)})
    wanted = {str(share): quantile(share) for share in SHARES} | ({"mad": MEDIAN_DEVIATION} if deviation else {})
    found = summarize(frame, Aggregates(list(columns), by, {"count": COUNT, **wanted}, as_numbers=True))
    members = [np.ones(rows, bool)]
    for keys in found["normal"].groups.table():
        members += [(frame.select(keys.columns).to_numpy() == row).all(axis=1) for row in keys.to_numpy()]
    for name, values in columns.items():
        for member, row in zip(members, found[name].table.drop("count").to_numpy(), strict=True):
            own = values[member & np.isfinite(values)]
            expected = [*np.quantile(own, SHARES), np.median(abs(own - np.median(own)))] if len(own) else [np.nan] * 7
            assert_allclose(row, expected[: len(row)], rtol=1e-12, atol=1e-323, err_msg=name)


KEYS = {
    "short text": pl.Series(["", "a", "B", "twelve bytes", "twelve bytez", "é", None]),
    "long text": pl.Series(["a", "a text of many bytes, 1", "a text of many bytes, 2", None]),
    "many texts": pl.Series(np.arange(60_000).astype(str)),
    "negative": pl.Series([-128, -3, 0, 127, None], dtype=pl.Int8),
    "far from 0": pl.Series([2**40, 2**40 + 5, None]),
    "far apart": pl.Series([0, 2**64 - 1, None], dtype=pl.UInt64),
    "dates": pl.Series([datetime.date(1960, 1, 1), datetime.date(2024, 2, 29), None]),
    "flags": pl.Series([True, False, None]),
    "floats": pl.Series([0.5, -1.0, None]),
    "enum": pl.Series(["z", "a", None], dtype=pl.Enum(["z", "unused", "a"])),
    "only null": pl.Series([None], dtype=pl.Int32),
}


@pytest.mark.parametrize("kind", KEYS)
def test_each_row_is_put_in_the_group_of_its_keys(kind):
    rng = np.random.default_rng(0)
    first, second = (each[rng.integers(0, each.len(), 30_000)] for each in (KEYS[kind], KEYS["short text"]))
    frame = pl.DataFrame({"^a$": first, "b": second})
    for rows in (frame[7:], in_odd_chunks(frame)):
        groups, places = group_rows(rows, ["^a$", "b"])
        keys = groups.table()[-1]
        assert keys[places].rows() == rows.rows()
        assert (
            keys.rows() == pl.DataFrame(rows.get_columns(), ["a", "b"]).unique().sort("a", "b", nulls_last=True).rows()
        )


VERBS = [
    ("impute_mean", {}),
    ("impute_mode", {}),
    ("scale_standard", {}),
    ("scale_minmax", {"between": (-1, 2)}),
    ("outlier_clip", {}),
    ("outlier_flag", {"method": "sigma", "factor": 1}),
]


@pytest.mark.parametrize(("verb", "options"), VERBS)
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int32])
def test_a_frame_verb_gives_the_bits_of_a_pipelines_expressions(verb, options, by, dtype):
    rng, columns = np.random.default_rng(0), dict(shapes(5_003))
    del columns["huge"], columns["zeros"]
    frame = pl.DataFrame(columns).cast(dtype, strict=False).with_columns(g=rng.integers(0, 40, 5_003))
    frame = frame.with_columns(pl.when(pl.col("g") % 7 > 0).then(pl.col("normal", "wild")))
    pipe = getattr(fe.Pipeline(), verb)(list(columns), by=by, **options).fit(frame)
    result = getattr(frame.fe, verb)(list(columns), by=by, **options)
    assert_frame_equal(result, pipe.transform(frame.lazy()).collect(), check_exact=True)


@pytest.mark.parametrize("options", [{}, {"by": "h"}, {"by": "h", "fallback": False}, {"weight": "w"}])
@pytest.mark.parametrize("verb", ["impute_median", "impute_mode", "scale_standard"])
def test_under_over_no_group_learns_from_another(verb, options):
    rng = np.random.default_rng(0)
    g = np.repeat([0, 1, 2, 3], [3, 2, 30, 200])
    x = np.where((g == 1) | (rng.random(235) < 0.2), np.nan, rng.integers(0, 9, 235) + 1e200 * (g == 0))
    frame = pl.DataFrame({"g": g, "h": rng.integers(0, 4, 235), "w": rng.integers(1, 4, 235), "x": x})
    apart = pl.concat(getattr(part.fe, verb)("x", **options) for part in frame.partition_by("g"))
    assert_frame_equal(frame.with_columns(getattr(pl.col("x").fe, verb)(**options).over("g")), apart)


def test_a_median_that_overflows_is_refused():
    with pytest.raises(fe.FeatureError, match="overflows Float64"):
        pl.DataFrame({"x": [-1.7e308, 1.7e308]}).fe.outlier_clip("x", method="mad")


def test_a_step_reads_the_columns_that_the_step_before_computed():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), schema=["a", "b"])
    pipe = fe.Pipeline().impute_mean(["a", "b"]).scale_standard(["a", "b"])
    assert_frame_equal(pipe.fit_transform(frame), pipe.fit(frame).transform(frame), check_exact=True)


def gappy(rows, width):
    rng = np.random.default_rng(width)
    values = np.where(
        rng.random((rows, width)) < 0.2, np.nan, rng.normal(size=(rows, width)) * 10.0 ** np.arange(width)
    )
    return pl.DataFrame(values).fill_nan(None), rng


@pytest.mark.parametrize("width", [1, 3, 4, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_columns_that_are_added_side_by_side_keep_their_own_totals(width, weighted):
    frame, rng = gappy(70_001, width)
    groups, weights = rng.integers(0, 7, frame.height), rng.integers(0, 3, frame.height) if weighted else None
    rows = in_odd_chunks(frame.with_columns(g=groups, w=weights))
    wanted = {"mean": fe.MEAN, "std": fe.STD, "min": fe.MIN, "max": fe.MAX}
    found = summarize(rows, Aggregates(frame.columns, ["g"], wanted, as_numbers=True, weight="w" if weighted else None))
    for name, group in itertools.product(frame.columns, range(7)):
        values = frame[name].to_numpy()[groups == group].repeat(weights[groups == group] if weighted else 1)
        expected = [each(values) for each in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)]
        assert_allclose(found[name].table.row(group + 1), expected, rtol=1e-10)


@pytest.mark.parametrize("verb", ["scale_standard", "scale_robust", "scale_minmax"])
@pytest.mark.parametrize("options", [{}, {"by": "g"}, {"weight": "w"}, {"by": "g", "weight": "w"}])
def test_python_gives_the_bits_of_the_compiled_kernels(verb, options, monkeypatch):
    frame, rng = gappy(2_100, 5)
    rows = frame.with_columns(g=rng.integers(0, 3, frame.height), w=rng.random(frame.height))[3:]
    compiled = getattr(rows.fe, verb)(frame.columns, **options)
    monkeypatch.setattr(tiers, "rows_left", 10**9)
    assert_frame_equal(getattr(rows.fe, verb)(frame.columns, **options), compiled, check_exact=True)


@pytest.mark.parametrize("rows", [1, 63, 64, 65, 100_003])
@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("impute_constant", {"value": 7}),
        ("flag_missing", {}),
        ("outlier_replace", {}),
        ("outlier_replace", {"value": 0}),
    ],
)
def test_columns_that_share_memory_are_those_of_a_pipelines_expressions(rows, verb, options):
    frame, _ = gappy(rows, 7)
    frame = frame.with_columns(pl.nth(1).fill_null(np.nan), pl.nth(2).fill_null(np.inf))
    expected = getattr(fe.Pipeline(), verb)(frame.columns, **options).fit(frame).transform(frame.lazy()).collect()
    result = getattr(frame.fe, verb)(frame.columns, **options)
    assert_frame_equal(result, expected, check_exact=True)
    assert result.null_count().equals(expected.null_count())


def test_long_columns_are_moved_as_polars_gathers_them():
    frame, rng = gappy(140_000, 3)
    frame = frame.with_columns(
        pl.nth(1).fill_null(np.nan), text=pl.nth(0).cast(pl.String), whole=pl.int_range(pl.len())
    )
    sources = rng.permutation(frame.height)
    assert_frame_equal(moved(in_odd_chunks(frame), sources, sources.argsort()), frame[sources], check_exact=True)


def test_reading_in_place_leaves_the_frames_chunks_alone():
    frame = in_odd_chunks(gappy(5_000, 2)[0])
    chunks = frame.n_chunks("all")
    frame.fe.impute_mean(frame.columns)
    assert frame.n_chunks("all") == chunks


@pytest.mark.parametrize("rows_left", [-1, 10**9], ids=["compiled", "in numpy"])
def test_extremes_count_infinities_as_values_and_nan_as_missing(rows_left, monkeypatch):
    monkeypatch.setattr(tiers, "rows_left", rows_left)
    frame = pl.DataFrame({"a": [1, np.inf, np.nan, None, -3] * 50, "b": [None] * 250, "c": range(250)}, strict=False)
    assert extremes(frame, frame.columns) == {"a": (-3, np.inf, 100), "b": (np.inf, -np.inf, 250), "c": (0, 249, 0)}


def test_express_wins_over_an_inherited_operation_for_alike_columns():
    class Hundredfold(ScaleLogistic):
        def express(self, x):
            return x.number * 100

    assert fe.Pipeline().add(Hundredfold(), "a").fit_transform(pl.DataFrame({"a": [1.0, 3.0]})).rows() == [
        (100,),
        (300,),
    ]
