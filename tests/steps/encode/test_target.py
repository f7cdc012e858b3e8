"""Target encoding against direct sums and scikit-learn, and what must not leak."""

import itertools

import numpy as np
import polars as pl
import pytest
from pytest import approx

import polars_fe as fe
from polars_fe.numerics.draws import splitmix64


def sample(rows=300):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "c": pl.Series(rng.integers(0, 40, rows)).cast(pl.String).scatter(range(10), None),
            "y": rng.integers(0, 2, rows),
            "z": rng.normal(size=rows),
            "w": rng.integers(0, 4, rows),
            "id": rng.integers(0, 30, rows),
        }
    )


def test_the_hash_gives_the_published_splitmix64_values():
    assert splitmix64(3, 1234567).tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize("target", ["y", "z"])
def test_transform_agrees_with_scikit_learn(target):
    from sklearn.preprocessing import TargetEncoder

    frame, new = sample(), pl.DataFrame({"c": ["3", "17", None, "new"]})
    theirs = TargetEncoder(smooth=20).fit(frame[["c"]].to_numpy(), frame[target].to_numpy())
    ours = fe.Pipeline().encode_target("c", target=target).fit(frame)
    assert ours.transform(new)["c"].to_numpy() == approx(theirs.transform(new.to_numpy()).ravel())


@pytest.mark.parametrize("smoothing", [0, 7])
@pytest.mark.parametrize("target", ["y", "z"])
def test_cross_fitting_equals_direct_sums_over_the_other_folds(target, smoothing):
    frame = sample()
    frame = frame.with_columns(frame[target].scatter([4, 50, 51], None))
    y, w, c = frame[target].to_numpy(), frame["w"].to_numpy(), frame["c"].fill_null("").to_numpy()
    folds, expected = splitmix64(frame.height, 9) % 3, []
    for row in range(frame.height):
        others = (folds != folds[row]) & ~np.isnan(y)
        prior, same = np.average(y[others], weights=w[others]), others & (c == c[row])
        count = w[same].sum()
        expected.append((y[same] @ w[same] + smoothing * prior) / (count + smoothing) if count else prior)
    result = frame.fe.encode_target("c", target=target, weight="w", smoothing=smoothing, folds=3, seed=9)
    assert result["c"].to_list() == approx(expected)


def test_a_huge_own_label_leaves_no_trace_even_in_rounding():
    frame = sample()
    changed = frame.with_columns(frame["z"].clone().scatter(20, 1e18))
    before, after = (each.fe.encode_target("c", target="z")["c"] for each in (frame, changed))
    assert before[20] == after[20]
    assert (before != after).any()


def test_an_entity_never_sees_its_own_labels():
    frame, own = sample(), pl.col("id") == 3
    changed = frame.with_columns(z=pl.when(own).then(99.0).otherwise("z"))
    before, after = (each.fe.encode_target("c", target="z", fold_by="id") for each in (frame, changed))
    assert before.filter(own)["c"].equals(after.filter(own)["c"])
    assert not before["c"].equals(after["c"])


def test_two_entities_learn_from_each_other_and_one_is_refused():
    frame = pl.DataFrame({"c": ["a"] * 4, "y": [0, 1, 1, 1], "id": [None, None, "x", "x"]})
    for seed in range(10):
        assert frame.fe.encode_target("c", target="y", fold_by="id", seed=seed)["c"].to_list() == [1, 1, 0.5, 0.5]
    with pytest.raises(fe.FeatureError, match=r"encode_target.*'id'.*one fold"):
        frame.with_columns(id=1).fe.encode_target("c", target="y", fold_by="id")


def test_noise_stays_noise_when_each_scan_shuffles_the_rows():
    rng, seeds = np.random.default_rng(0), itertools.count()
    frame = pl.DataFrame({"c": rng.integers(0, 4000, 20_000), "y": rng.integers(0, 2, 20_000)})
    source = pl.defer(lambda: frame.sample(fraction=1, shuffle=True, seed=next(seeds)), schema=frame.schema)
    result = fe.Pipeline().encode_target("c", target="y").fit_transform(source).collect()
    assert abs(np.corrcoef(result["c"], result["y"])[0, 1]) < 0.04


def test_reading_one_column_cross_fits_only_that_one():
    plan = fe.Pipeline().encode_target(["c", "id"], target="y").fit_transform(sample().lazy())
    assert plan.explain().count("python_udf") == 2
    assert plan.select("c").explain().count("python_udf") == 1


def test_a_named_event_is_taken_and_classes_are_refused():
    frame = sample()
    named = frame.with_columns(y=pl.col("y").replace_strict({0: "good", 1: "bad"}))
    assert named.fe.encode_target("c", target="y", event="bad")["c"].equals(
        frame.fe.encode_target("c", target="y")["c"]
    )
    with pytest.raises(fe.FeatureError, match=r"'w'.*4 classes"):
        frame.fe.encode_target("c", target="w")
