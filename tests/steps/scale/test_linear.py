import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn import datasets, preprocessing

import polars_fe as fe

WINE = datasets.load_wine().data


@pytest.mark.parametrize(
    ("verb", "options", "peer"),
    [
        ("scale_standard", {}, preprocessing.StandardScaler()),
        ("scale_standard", {"center": False}, preprocessing.StandardScaler(with_mean=False)),
        ("scale_standard", {"scale": False}, preprocessing.StandardScaler(with_std=False)),
        ("scale_robust", {"quantiles": (0.1, 0.8)}, preprocessing.RobustScaler(quantile_range=(10, 80))),
        ("scale_minmax", {"between": (-2, 5)}, preprocessing.MinMaxScaler((-2, 5))),
        ("scale_maxabs", {}, preprocessing.MaxAbsScaler()),
    ],
)
def test_scalers_equal_scikit_learn(verb, options, peer):
    data = WINE - 3
    data[::7, 0] = np.nan
    pipe = getattr(fe.Pipeline(), verb)(cs.all(), **options).fit(pl.DataFrame(data[::2]))
    np.testing.assert_allclose(pipe.transform(pl.DataFrame(data)), peer.fit(data[::2]).transform(data), atol=1e-12)


def test_merged_moments_survive_a_large_offset():
    x = 1.7e9 + np.random.default_rng(0).normal(size=1000)
    frame = pl.DataFrame({"x": x, "g": np.arange(1000) // 10})
    scaled = frame.fe.scale_standard("x", by="g")["x"]  # Every group is too small, so all use the merged whole.
    np.testing.assert_allclose(scaled, (x - x.mean()) / x.std(), atol=1e-5)


def test_integers_do_not_wrap():
    frame = pl.DataFrame({"x": [-128, 127]}, schema={"x": pl.Int8})
    assert frame.fe.scale_minmax("x")["x"].to_list() == [0, 1]
    assert frame.fe.scale_maxabs("x")["x"][0] == -1


def test_infinities_pass_through_and_teach_nothing():
    assert pl.DataFrame({"x": [0.0, 2, np.inf]}).fe.scale_standard("x")["x"].to_list() == [-1, 1, np.inf]


def test_the_inverse_of_a_suffixed_column_is_its_source():
    pipe = fe.Pipeline().scale_standard("x", suffix="_z").fit(pl.DataFrame({"x": [0, 4]}))
    assert pipe.inverse_transform(pl.DataFrame({"x_z": [0.5]})).to_dicts() == [{"x": 3}]


def test_a_row_alone_gets_the_same_bits():
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=40)})
    pipe = fe.Pipeline().scale_standard("x").fit(frame)
    assert pl.concat(map(pipe.transform, frame.iter_slices(1))).equals(pipe.transform(frame))


@pytest.mark.parametrize("verb", ["scale_standard", "scale_robust", "scale_minmax", "scale_maxabs", "scale_decimal"])
@pytest.mark.parametrize("options", [{}, {"by": "group", "min_count": 1}])
def test_a_boolean_is_scaled_as_zero_or_one(verb, options):
    flags = pl.DataFrame({"flag": [True, False, None, False, True, False], "group": [1, 1, 1, 2, 2, 2]})
    expected = getattr(flags.cast({"flag": pl.Float64}).fe, verb)("flag", **options)["flag"].to_list()
    assert getattr(flags.fe, verb)("flag", **options)["flag"].to_list() == pytest.approx(expected)
    on_expression = flags.select(getattr(pl.col("flag").fe, verb)(**options))
    assert on_expression["flag"].to_list() == pytest.approx(expected)
